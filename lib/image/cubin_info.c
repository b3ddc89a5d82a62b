#include "image/cubin_info.h"

enum { FORMAT_SIZED = 4 };

struct reader cubin_info_read(const struct elf *elf, const Elf64_Shdr *section)
{
    if (section->sh_offset > elf->size || section->sh_size > elf->size - section->sh_offset)
        return (struct reader){.failed = true};
    return (struct reader){.data = elf->data + section->sh_offset, .size = section->sh_size};
}

struct reader cubin_info_open(const struct elf *elf, const char *name)
{
    Elf64_Shdr section;
    return elf_find_section(elf, name, "", &section) ? cubin_info_read(elf, &section) : (struct reader){.failed = true};
}

bool cubin_info_next(struct reader *section, struct info_record *record)
{
    if (section->size == 0)
        return false;
    uint32_t head = reader_u32(section);
    struct reader body = {.size = (head & 0xff) == FORMAT_SIZED ? head >> 16 : 0};
    body.data = reader_take(section, body.size);
    record->attribute = head >> 8 & 0xff;
    record->value = head >> 16;
    for (size_t i = 0; !section->failed && i < 3; i++)
        record->words[i] = reader_u32(&body);
    return !section->failed;
}

kiln_status cubin_index_make(struct cubin_index *index, const void *code, size_t size)
{
    struct elf elf;
    struct info_record record;
    Elf64_Shdr header;
    Elf64_Sym entry;
    const char *name;
    if (!elf_open(&elf, code, size))
        return KILN_OK;
    for (size_t i = 0; (name = elf_section(&elf, i, &header)); i++)
        if (string_starts_with(name, KERNEL_INFO) || string_starts_with(name, KERNEL_SHARED))
            name_table_add(&index->sections, strchr(name + strlen(".nv."), '.') + 1,
                           elf.data + elf.header.e_shoff + i * sizeof header);
    struct reader section = cubin_info_open(&elf, ".nv.info");
    for (const char *start = section.data; cubin_info_next(&section, &record); start = section.data)
        if ((record.attribute == ATTRIBUTE_REGISTERS || record.attribute == ATTRIBUTE_FRAME_SIZE) &&
            elf_symbol(&elf, record.words[0], &entry, &name) && name)
            name_table_add(&index->records, name, start);
    TRY(name_table_sort(&index->sections));
    return name_table_sort(&index->records);
}

bool cubin_index_section(const struct cubin_index *index, const struct elf *elf, const char *prefix, const char *symbol,
                         Elf64_Shdr *out)
{
    const struct name_pair *pairs;
    for (size_t i = name_table_find(&index->sections, symbol, &pairs); i-- > 0;) {
        size_t number = (size_t)(pairs[i].value - (elf->data + elf->header.e_shoff)) / sizeof *out;
        if (string_starts_with(elf_section(elf, number, out), prefix))
            return true;
    }
    return false;
}
