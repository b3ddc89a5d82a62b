#include "image/code_spots.h"

#include <stdlib.h>

struct spot {
    uint64_t section, offset;
    const char *target;
};

static int compare_spots(const void *left, const void *right)
{
    const struct spot *a = left, *b = right;
    if (a->section != b->section)
        return a->section < b->section ? -1 : 1;
    return (a->offset > b->offset) - (a->offset < b->offset);
}

typedef bool is_wanted(const struct elf *elf, const Elf64_Sym *symbol, const char *name);

static void add_spots(const struct elf *elf, const Elf64_Shdr *section, is_wanted *wanted, struct buffer *spots)
{
    const char *name;
    Elf64_Rel relocation;
    Elf64_Sym symbol;
    for (size_t i = 0; elf_relocation(elf, section, i, &relocation); i++)
        if (elf_symbol(elf, ELF64_R_SYM(relocation.r_info), &symbol, &name) && name && wanted(elf, &symbol, name))
            buffer_append(spots, &(struct spot){section->sh_info, relocation.r_offset, name}, sizeof(struct spot));
}

static kiln_status find_spots(const struct elf *elf, is_wanted *wanted, struct buffer *spots)
{
    Elf64_Shdr section;
    const char *name;
    for (size_t i = 0; (name = elf_section(elf, i, &section)); i++)
        if ((section.sh_type == SHT_RELA || section.sh_type == SHT_REL) &&
            (strstr(name, ".nv.global") || strstr(name, ".nv.constant")))
            add_spots(elf, &section, wanted, spots);
    if (spots->size > sizeof(struct spot))
        qsort(spots->data, spots->size / sizeof(struct spot), sizeof(struct spot), compare_spots);
    return buffer_status(spots);
}

static bool is_code(const struct elf *elf, const Elf64_Sym *symbol, const char *name)
{
    (void)elf;
    return ELF64_ST_TYPE(symbol->st_info) == STT_FUNC || symbol_is_virtual_table(name);
}

kiln_status code_spots_find(const struct elf *elf, struct buffer *spots)
{
    return find_spots(elf, is_code, spots);
}

static int compare_place_with_spot(const void *left, const void *right)
{
    const struct symbol_place *place = left;
    const struct spot *spot = right;
    bool is_within = spot->section == place->section && spot->offset - place->offset < place->size;
    return is_within ? 0 : compare_spots(&(struct spot){place->section, place->offset, NULL}, spot);
}

static const struct spot *any_within(const struct buffer *spots, const struct symbol_place *place)
{
    return spots->size > 0 ? bsearch(place, spots->data, spots->size / sizeof(struct spot), sizeof(struct spot),
                                     compare_place_with_spot)
                           : NULL;
}

bool code_spots_within(const struct buffer *spots, const struct symbol_place *place)
{
    return any_within(spots, place) != NULL;
}

/* ---- Addresses of constants ---- */

static bool is_constant(const struct elf *elf, const Elf64_Sym *symbol, const char *name)
{
    (void)name;
    return symbol_is_variable(symbol) && symbol_place_in(elf, symbol).is_constant;
}

static void declare(const char *name, const struct symbol_place *place, const struct buffer *spots, struct buffer *ptx)
{
    const struct spot *first = (const struct spot *)spots->data, *end = first + spots->size / sizeof *first;
    const struct spot *spot = any_within(spots, place);
    if (!spot)
        return;
    while (spot > first && compare_place_with_spot(place, spot - 1) == 0)
        spot--;
    buffer_printf(ptx, "%s .u64 %s[] = {", place->is_constant ? ".const" : ".global", name);
    for (uint64_t offset = place->offset; spot < end && compare_place_with_spot(place, spot) == 0; spot++) {
        /* Only a __constant__'s contents are followed, and it is small. */
        for (; place->is_constant && offset + sizeof offset <= spot->offset; offset += sizeof offset)
            buffer_printf(ptx, ",");
        buffer_printf(ptx, "%s ", spot->target);
    }
    buffer_printf(ptx, "};\n");
}

kiln_status code_spots_declare_pointers(const struct elf *elf, struct buffer *ptx)
{
    struct buffer spots = {0};
    Elf64_Sym symbol;
    const char *name;
    kiln_status status = find_spots(elf, is_constant, &spots);
    for (size_t at = 0; at < spots.size; at += sizeof(struct spot))
        buffer_printf(ptx, ".const .b8 %s[];\n", ((const struct spot *)(spots.data + at))->target);
    for (size_t i = 0; spots.size > 0 && elf_symbol(elf, i, &symbol, &name); i++) {
        struct symbol_place place = symbol_place_in(elf, &symbol);
        if (name && symbol_is_variable(&symbol))
            declare(name, &place, &spots, ptx);
    }
    buffer_free(&spots);
    return status == KILN_OK ? buffer_status(ptx) : status;
}
