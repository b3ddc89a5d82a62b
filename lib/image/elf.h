/* Reading a cubin's sections and symbols. The bytes may be damaged: what lies outside them reads as absent. */
#pragma once

#include "base/buffer.h"

#include <elf.h>
#include <stdbool.h>
#include <stddef.h>

/* It points into the bytes, and owns nothing. */
struct elf {
    const char *data;
    size_t size;
    Elf64_Ehdr header;
    Elf64_Shdr symbols, symbol_names;
};

/* A NUL follows the bytes, as in an image, so that every name ends. False if there is no symbol table. */
bool elf_open(struct elf *elf, const void *data, size_t size);

/* False past the last one. A symbol whose name lies outside the bytes has the name NULL. */
bool elf_symbol(const struct elf *elf, size_t index, Elf64_Sym *symbol, const char **name);

/* Gives the section's name; NULL past the last one. */
const char *elf_section(const struct elf *elf, size_t index, Elf64_Shdr *out);
/* Part of a section. NULL if the file does not hold it. */
const char *elf_bytes(const struct elf *elf, const Elf64_Shdr *section, uint64_t offset, uint64_t size);

/* One of a section's, with or without an addend. False past the last one. */
bool elf_relocation(const struct elf *elf, const Elf64_Shdr *section, size_t index, Elf64_Rel *out);

/* The header of the section whose name is the prefix and then the rest. */
bool elf_find_section(const struct elf *elf, const char *prefix, const char *rest, Elf64_Shdr *out);

/* Whether every table, section, segment and name lies within the bytes. */
bool elf_is_whole(const struct elf *elf);
