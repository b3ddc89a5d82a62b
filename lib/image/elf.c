#include "image/elf.h"

#include <string.h>

/* Copies, since a damaged offset need not be aligned. */
static bool read_item(const struct elf *elf, uint64_t table, uint64_t index, void *out, size_t size)
{
    if (table > elf->size || index >= (elf->size - table) / size)
        return false;
    memcpy(out, elf->data + table + index * size, size);
    return true;
}

static bool read_section(const struct elf *elf, size_t index, Elf64_Shdr *section)
{
    return read_item(elf, elf->header.e_shoff, index, section, sizeof *section);
}

bool elf_open(struct elf *elf, const void *data, size_t size)
{
    *elf = (struct elf){.data = data, .size = size};
    if (!read_item(elf, 0, 0, &elf->header, sizeof elf->header))
        return false;
    for (size_t i = 0; elf->symbols.sh_type != SHT_SYMTAB; i++)
        if (!read_section(elf, i, &elf->symbols))
            return false;
    return read_section(elf, elf->symbols.sh_link, &elf->symbol_names);
}

bool elf_symbol(const struct elf *elf, size_t index, Elf64_Sym *symbol, const char **name)
{
    if (index >= elf->symbols.sh_size / sizeof *symbol ||
        !read_item(elf, elf->symbols.sh_offset, index, symbol, sizeof *symbol))
        return false;
    uint64_t offset = elf->symbol_names.sh_offset + symbol->st_name;
    *name = offset < elf->size ? elf->data + offset : NULL;
    return true;
}

static bool holds(const struct elf *elf, uint64_t offset, uint64_t size)
{
    return offset <= elf->size && size <= elf->size - offset;
}

const char *elf_section(const struct elf *elf, size_t index, Elf64_Shdr *out)
{
    Elf64_Shdr names;
    if (index >= elf->header.e_shnum || !read_section(elf, elf->header.e_shstrndx, &names) ||
        !read_section(elf, index, out))
        return NULL;
    uint64_t name = names.sh_offset + out->sh_name;
    return name < elf->size ? elf->data + name : "";
}

const char *elf_bytes(const struct elf *elf, const Elf64_Shdr *section, uint64_t offset, uint64_t size)
{
    bool is_held = section->sh_type != SHT_NOBITS && holds(elf, section->sh_offset, section->sh_size) &&
                   offset <= section->sh_size && size <= section->sh_size - offset;
    return is_held ? elf->data + section->sh_offset + offset : NULL;
}

bool elf_relocation(const struct elf *elf, const Elf64_Shdr *section, size_t index, Elf64_Rel *out)
{
    size_t size = section->sh_type == SHT_RELA ? sizeof(Elf64_Rela) : sizeof(Elf64_Rel);
    const char *bytes = elf_bytes(elf, section, index * size, size);
    if (bytes)
        memcpy(out, bytes, sizeof *out);
    return bytes != NULL;
}

bool elf_find_section(const struct elf *elf, const char *prefix, const char *rest, Elf64_Shdr *out)
{
    size_t length = strlen(prefix);
    const char *name;
    for (size_t i = 0; (name = elf_section(elf, i, out)); i++)
        if (strncmp(name, prefix, length) == 0 && strcmp(name + length, rest) == 0)
            return true;
    return false;
}

/* Some of CUDA's own types of section have a size and no bytes, as SHT_NOBITS has. */
static bool sections_are_whole(const struct elf *elf)
{
    Elf64_Shdr names, section;
    if (elf->header.e_shstrndx >= elf->header.e_shnum || !read_section(elf, elf->header.e_shstrndx, &names))
        return false;
    for (size_t i = 0; i < elf->header.e_shnum; i++) {
        if (!read_section(elf, i, &section) || section.sh_name >= names.sh_size ||
            section.sh_link >= elf->header.e_shnum)
            return false;
        if (section.sh_type != SHT_NOBITS && section.sh_type <= SHT_LOPROC &&
            !holds(elf, section.sh_offset, section.sh_size))
            return false;
    }
    return true;
}

bool elf_is_whole(const struct elf *elf)
{
    const Elf64_Ehdr *header = &elf->header;
    Elf64_Phdr segment;
    Elf64_Sym symbol;
    const char *name;
    if (header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_shentsize != sizeof(Elf64_Shdr) ||
        (header->e_phnum > 0 && header->e_phentsize != sizeof segment) || !sections_are_whole(elf))
        return false;
    for (size_t i = 0; i < header->e_phnum; i++)
        if (!read_item(elf, header->e_phoff, i, &segment, sizeof segment) ||
            !holds(elf, segment.p_offset, segment.p_filesz))
            return false;
    for (size_t i = 0; elf_symbol(elf, i, &symbol, &name); i++)
        if (symbol.st_name >= elf->symbol_names.sh_size ||
            (symbol.st_shndx >= header->e_shnum && symbol.st_shndx < SHN_LORESERVE))
            return false;
    return true;
}
