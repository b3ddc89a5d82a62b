/* Listing the kernels and the variables that a cubin or PTX defines. */
#pragma once

#include "image/elf.h"

enum symbol_kind { SYMBOL_KERNEL, SYMBOL_VARIABLE, SYMBOL_KINDS };

/* Where a variable lies. */
struct symbol_place {
    uint64_t size;
    bool is_constant; /* it is __constant__ */
    /* In a cubin only. The bytes are NULL if they all start as zero. */
    uint32_t section;
    uint64_t offset;
    const char *bytes;
};

/* Appends each one's lowered name and a NUL, and perhaps each variable's symbol_place. code_kind is a KILN_CODE_ value,
 * and other kinds of code list nothing. A NUL follows the code. */
kiln_status symbol_list_read(uint32_t code_kind, const void *code, size_t size, enum symbol_kind kind,
                             struct buffer *list, struct buffer *places_or_null);

/* Whether a cubin's symbol is such a kernel or variable, or a function that is no kernel. */
bool symbol_is_kernel(const Elf64_Sym *symbol);
bool symbol_is_function(const Elf64_Sym *symbol);
bool symbol_is_variable(const Elf64_Sym *symbol);

static inline bool symbol_is_virtual_table(const char *name)
{
    return string_starts_with(name, "_ZTV");
}

/* The size is 0 for what is in neither global nor constant memory. */
struct symbol_place symbol_place_in(const struct elf *elf, const Elf64_Sym *symbol);
