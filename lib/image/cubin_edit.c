#include "image/cubin_edit.h"

#include "image/elf.h"
#include "image/symbol_list.h"

#include <stdlib.h>

static void put_symbol(char *cubin, const struct elf *elf, size_t index, const Elf64_Sym *symbol)
{
    memcpy(cubin + elf->symbols.sh_offset + index * sizeof *symbol, symbol, sizeof *symbol);
}

void cubin_undefine(char *cubin, size_t size, const struct name_table *symbols)
{
    struct elf elf;
    Elf64_Sym symbol;
    const char *name;
    if (!elf_open(&elf, cubin, size))
        return;
    for (size_t i = 0; elf_symbol(&elf, i, &symbol, &name); i++) {
        if (!name || !symbol_is_variable(&symbol) || !name_table_find(symbols, name, NULL))
            continue;
        symbol.st_shndx = SHN_UNDEF;
        symbol.st_value = 0;
        symbol.st_info = ELF64_ST_INFO(STB_GLOBAL, ELF64_ST_TYPE(symbol.st_info));
        put_symbol(cubin, &elf, i, &symbol);
    }
}

/* ---- Forgetting ---- */

struct forgetting {
    char *cubin;
    struct elf elf;
    size_t count;
    bool goes[]; /* for each symbol */
};

/* Bank 4 has the address of every variable, whether it is used or not. */
static bool fills_address_bank(const char *name)
{
    return strcmp(name, ".rela.nv.constant4") == 0 || strcmp(name, ".rel.nv.constant4") == 0;
}

/* From sm_100, a cubin has a second form of its code, with symbols of its own. */
static bool keep_what_is_named_elsewhere(struct forgetting *forgetting)
{
    Elf64_Shdr section;
    Elf64_Rel relocation;
    const char *name;
    for (size_t i = 0; (name = elf_section(&forgetting->elf, i, &section)); i++) {
        if (string_starts_with(name, ".nv.merc"))
            return false;
        if ((section.sh_type != SHT_REL && section.sh_type != SHT_RELA) || fills_address_bank(name))
            continue;
        for (size_t j = 0; elf_relocation(&forgetting->elf, &section, j, &relocation); j++)
            if (ELF64_R_SYM(relocation.r_info) < forgetting->count)
                forgetting->goes[ELF64_R_SYM(relocation.r_info)] = false;
    }
    return true;
}

static void drop_relocations(const struct forgetting *forgetting, size_t index, Elf64_Shdr section)
{
    size_t size = section.sh_type == SHT_RELA ? sizeof(Elf64_Rela) : sizeof(Elf64_Rel), kept = 0;
    Elf64_Rel relocation;
    for (size_t i = 0; elf_relocation(&forgetting->elf, &section, i, &relocation); i++) {
        char *first = forgetting->cubin + section.sh_offset;
        if (ELF64_R_SYM(relocation.r_info) >= forgetting->count || !forgetting->goes[ELF64_R_SYM(relocation.r_info)])
            memmove(first + kept++ * size, first + i * size, size);
    }
    section.sh_size = kept * size;
    memcpy(forgetting->cubin + forgetting->elf.header.e_shoff + index * sizeof section, &section, sizeof section);
}

static void forget(const struct forgetting *forgetting)
{
    Elf64_Shdr section;
    Elf64_Sym symbol;
    const char *name;
    for (size_t i = 0; (name = elf_section(&forgetting->elf, i, &section)); i++)
        if (fills_address_bank(name))
            drop_relocations(forgetting, i, section);
    for (size_t i = 0; elf_symbol(&forgetting->elf, i, &symbol, &name); i++) {
        symbol.st_info = ELF64_ST_INFO(STB_LOCAL, STT_NOTYPE);
        if (forgetting->goes[i])
            put_symbol(forgetting->cubin, &forgetting->elf, i, &symbol);
    }
}

bool cubin_forget(char *cubin, size_t size, const struct name_table *symbols)
{
    struct elf elf;
    Elf64_Sym symbol;
    const char *name;
    if (!elf_open(&elf, cubin, size) || !elf_is_whole(&elf))
        return false;
    size_t count = elf.symbols.sh_size / sizeof symbol;
    struct forgetting *forgetting = calloc(1, sizeof *forgetting + count * sizeof(bool));
    if (!forgetting)
        return false;
    *forgetting = (struct forgetting){cubin, elf, count};
    for (size_t i = 0; elf_symbol(&elf, i, &symbol, &name); i++)
        forgetting->goes[i] =
            name && symbol.st_info == ELF64_ST_INFO(STB_LOCAL, STT_OBJECT) && name_table_find(symbols, name, NULL);
    bool suits = keep_what_is_named_elsewhere(forgetting);
    if (suits)
        forget(forgetting);
    free(forgetting);
    return suits;
}
