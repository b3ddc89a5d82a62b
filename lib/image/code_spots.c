#include "image/code_spots.h"

#include <stdlib.h>

struct spot {
    uint64_t section, offset;
};

static int compare_spots(const void *left, const void *right)
{
    const struct spot *a = left, *b = right;
    if (a->section != b->section)
        return a->section < b->section ? -1 : 1;
    return (a->offset > b->offset) - (a->offset < b->offset);
}

static void add_code_addresses(const struct elf *elf, const Elf64_Shdr *section, struct buffer *spots)
{
    const char *name;
    Elf64_Rel relocation;
    Elf64_Sym symbol;
    for (size_t i = 0; elf_relocation(elf, section, i, &relocation); i++) {
        if (elf_symbol(elf, ELF64_R_SYM(relocation.r_info), &symbol, &name) && name &&
            (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC || symbol_is_virtual_table(name)))
            buffer_append(spots, &(struct spot){section->sh_info, relocation.r_offset}, sizeof(struct spot));
    }
}

bool code_spots_is_of_first_values(const Elf64_Shdr *section, const char *name)
{
    return (section->sh_type == SHT_RELA || section->sh_type == SHT_REL) &&
           (strstr(name, ".nv.global") || strstr(name, ".nv.constant"));
}

kiln_status code_spots_find(const struct elf *elf, struct buffer *spots)
{
    Elf64_Shdr section;
    const char *name;
    for (size_t i = 0; (name = elf_section(elf, i, &section)); i++)
        if (code_spots_is_of_first_values(&section, name))
            add_code_addresses(elf, &section, spots);
    if (spots->size > sizeof(struct spot))
        qsort(spots->data, spots->size / sizeof(struct spot), sizeof(struct spot), compare_spots);
    return buffer_status(spots);
}

static int compare_place_with_spot(const void *left, const void *right)
{
    const struct symbol_place *place = left;
    const struct spot *spot = right;
    bool is_within = spot->section == place->section && spot->offset - place->offset < place->size;
    return is_within ? 0 : compare_spots(&(struct spot){place->section, place->offset}, spot);
}

bool code_spots_within(const struct buffer *spots, const struct symbol_place *place)
{
    return spots->size > 0 &&
           bsearch(place, spots->data, spots->size / sizeof(struct spot), sizeof(struct spot), compare_place_with_spot);
}
