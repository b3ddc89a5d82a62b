#include "image/resources.h"

#include <stdlib.h>

/* ---- Cubins ---- */

/* A .nv.info section is a run of records: a format, an attribute, and 16 bits that are a value or, for FORMAT_SIZED,
 * the size of what follows. */
enum { FORMAT_SIZED = 4 };
enum {
    ATTRIBUTE_FRAME_SIZE = 0x11,      /* a symbol's index, then bytes */
    ATTRIBUTE_PARAMETER = 0x17,       /* 32 unused bits, its number and offset in 16 each, then its size << 18 */
    ATTRIBUTE_PARAMETERS_SIZE = 0x19, /* a value */
    ATTRIBUTE_REGISTERS = 0x2f,       /* a symbol's index, then their number */
    ATTRIBUTE_LARGE_PARAMETER = 0x45, /* as the other, but with the size in the low 16 bits */
};
enum { COMPAT_SPECIFIC = 0x09 }; /* in .nv.compat, which has the same records */

/* From sm_90 on, a loadable cubin counts what the system takes of each block's shared memory as the kernel's. */
enum { RESERVED_SHARED_BYTES = 1024, FIRST_SM_THAT_RESERVES = 90 };

struct info_record {
    uint32_t attribute, value, words[3];
};

#define KERNEL_INFO ".nv.info."
#define KERNEL_SHARED ".nv.shared."

static struct reader read_section(const struct elf *elf, const Elf64_Shdr *section)
{
    if (section->sh_offset > elf->size || section->sh_size > elf->size - section->sh_offset)
        return (struct reader){.failed = true};
    return (struct reader){.data = elf->data + section->sh_offset, .size = section->sh_size};
}

static struct reader open_section(const struct elf *elf, const char *name)
{
    Elf64_Shdr section;
    return elf_find_section(elf, name, "", &section) ? read_section(elf, &section) : (struct reader){.failed = true};
}

static bool next_record(struct reader *section, struct info_record *record)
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

/* kernel_sections leads to the headers of a kernel's own sections, and kernel_records to its records in .nv.info. */
kiln_status resources_index(struct image *image)
{
    struct elf elf;
    struct info_record record;
    Elf64_Shdr header;
    Elf64_Sym entry;
    const char *name;
    if (image->kind != KILN_CODE_CUBIN || !elf_open(&elf, image->code, image->code_size))
        return KILN_OK;
    for (size_t i = 0; (name = elf_section(&elf, i, &header)); i++)
        if (string_starts_with(name, KERNEL_INFO) || string_starts_with(name, KERNEL_SHARED))
            name_table_add(&image->kernel_sections, strchr(name + strlen(".nv."), '.') + 1,
                           elf.data + elf.header.e_shoff + i * sizeof header);
    struct reader section = open_section(&elf, ".nv.info");
    for (const char *start = section.data; next_record(&section, &record); start = section.data)
        if ((record.attribute == ATTRIBUTE_REGISTERS || record.attribute == ATTRIBUTE_FRAME_SIZE) &&
            elf_symbol(&elf, record.words[0], &entry, &name) && name)
            name_table_add(&image->kernel_records, name, start);
    TRY(name_table_sort(&image->kernel_sections));
    return name_table_sort(&image->kernel_records);
}

static bool find_kernel_section(const struct image *image, const struct elf *elf, const char *prefix,
                                const char *symbol, Elf64_Shdr *out)
{
    const struct name_pair *pairs;
    for (size_t i = name_table_find(&image->kernel_sections, symbol, &pairs); i-- > 0;) {
        size_t index = (size_t)(pairs[i].value - (elf->data + elf->header.e_shoff)) / sizeof *out;
        if (string_starts_with(elf_section(elf, index, out), prefix))
            return true;
    }
    return false;
}

/* The number moved within e_flags in the ABI's version 8. The suffix `a` was a flag until CUDA 13. */
struct arch resources_arch(const struct elf *elf)
{
    bool is_old = elf->header.e_ident[EI_ABIVERSION] < 8;
    uint16_t sm = elf->header.e_flags >> (is_old ? 0 : 8) & 0xff;
    bool specific = elf->header.e_flags & (is_old ? 0x800 : 0x8);
    struct info_record record;
    for (struct reader section = open_section(elf, ".nv.compat"); next_record(&section, &record);)
        if (record.attribute == COMPAT_SPECIFIC)
            specific = record.value;
    return (struct arch){.sm = sm, .suffix = specific && sm >= 90 ? 'a' : 0};
}

struct kernel_resources resources_read(const struct image *image, const char *symbol)
{
    struct kernel_resources out = {0};
    struct elf elf;
    struct info_record record;
    const struct name_pair *pairs;
    Elf64_Shdr shared;
    if (image->kind != KILN_CODE_CUBIN || !elf_open(&elf, image->code, image->code_size))
        return out;
    for (size_t i = name_table_find(&image->kernel_records, symbol, &pairs); i-- > 0;) {
        struct reader rest = {.data = pairs[i].value, .size = elf.size - (size_t)(pairs[i].value - elf.data)};
        if (next_record(&rest, &record))
            *(record.attribute == ATTRIBUTE_REGISTERS ? &out.registers : &out.local_bytes) = record.words[1];
    }
    if (find_kernel_section(image, &elf, KERNEL_SHARED, symbol, &shared))
        out.shared_bytes = shared.sh_size;
    if (resources_arch(&elf).sm >= FIRST_SM_THAT_RESERVES && elf.header.e_type == ET_EXEC &&
        out.shared_bytes >= RESERVED_SHARED_BYTES)
        out.shared_bytes -= RESERVED_SHARED_BYTES;
    return out;
}

static bool is_parameter(const struct info_record *record)
{
    return record->attribute == ATTRIBUTE_PARAMETER || record->attribute == ATTRIBUTE_LARGE_PARAMETER;
}

static bool list_from_cubin(const struct image *image, const char *symbol, struct buffer *parameters)
{
    struct elf elf;
    struct info_record record;
    Elf64_Shdr header;
    if (!elf_open(&elf, image->code, image->code_size) ||
        !find_kernel_section(image, &elf, KERNEL_INFO, symbol, &header))
        return false;
    struct reader section = read_section(&elf, &header), again = section;
    bool has_parameters = false;
    while (next_record(&section, &record)) {
        has_parameters |= record.attribute == ATTRIBUTE_PARAMETERS_SIZE && record.value > 0;
        if (is_parameter(&record))
            buffer_append(parameters, &(kiln_parameter){0}, sizeof(kiln_parameter));
    }

    kiln_parameter *list = (kiln_parameter *)parameters->data;
    while (!parameters->failed && next_record(&again, &record)) {
        size_t number = record.words[1] & 0xffff;
        if (!is_parameter(&record))
            continue;
        if (number >= parameters->size / sizeof *list)
            return false;
        list[number].size = record.attribute == ATTRIBUTE_PARAMETER ? record.words[2] >> 18 : record.words[2] & 0xffff;
    }
    /* A later toolkit may describe them in records of another kind. */
    return !section.failed && has_parameters == (parameters->size > 0);
}

/* ---- PTX ---- */

static const char spaces[] = " \t\r\n";

/* What follows the kernel's name in its declaration, or NULL. */
static const char *find_entry(const char *ptx, const char *symbol)
{
    while ((ptx = strstr(ptx, ".entry"))) {
        ptx += strlen(".entry");
        ptx += strspn(ptx, spaces);
        if (strcspn(ptx, "({ \t\r\n") == strlen(symbol) && string_starts_with(ptx, symbol))
            return ptx + strlen(symbol) + strspn(ptx + strlen(symbol), spaces);
    }
    return NULL;
}

/* Such as ".param .u64 .ptr .align 1 k_param_0" or ".param .align 8 .b8 k_param_1[16]". 0 if it has no such type. */
static uint32_t size_in_ptx(const char *at, const char *end)
{
    const char *elements = memchr(at, '[', (size_t)(end - at));
    for (; at < end; at++)
        if (at[0] == '.' && at[1] && strchr("bsuf", at[1]) && at[2] >= '1' && at[2] <= '9')
            return (uint32_t)(strtoul(at + 2, NULL, 10) / 8 * (elements ? strtoul(elements + 1, NULL, 0) : 1));
    return 0;
}

static bool list_from_ptx(const char *ptx, const char *symbol, struct buffer *parameters)
{
    const char *at = find_entry(ptx, symbol);
    if (!at || find_entry(at, symbol))
        return false;
    if (*at != '(')
        return *at == '{' || *at == '.';
    if (at[1 + strspn(at + 1, spaces)] == ')')
        return true;
    /* A comment could hold anything, so a slash ends the reading. */
    while (*at == '(' || *at == ',') {
        const char *end = at + 1 + strcspn(at + 1, ",)/");
        buffer_append(parameters, &(kiln_parameter){.size = size_in_ptx(at, end)}, sizeof(kiln_parameter));
        at = end;
    }
    return *at == ')';
}

bool resources_list_parameters(const struct image *image, const char *symbol, struct buffer *parameters)
{
    bool listed = image->kind == KILN_CODE_CUBIN
                      ? list_from_cubin(image, symbol, parameters)
                      : image->kind == KILN_CODE_PTX && list_from_ptx(image->code, symbol, parameters);
    if (!listed)
        buffer_truncate(parameters, 0);
    return listed && !parameters->failed;
}
