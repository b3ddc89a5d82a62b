#include "image/resources.h"

#include <stdlib.h>

/* ---- Cubins ---- */

/* From sm_90 on, a loadable cubin counts what the system takes of each block's shared memory as the kernel's. */
enum { RESERVED_SHARED_BYTES = 1024, FIRST_SM_THAT_RESERVES = 90 };

/* The number moved within e_flags in the ABI's version 8. The suffix `a` was a flag until CUDA 13. */
struct arch resources_arch(const struct elf *elf)
{
    bool is_old = elf->header.e_ident[EI_ABIVERSION] < 8;
    uint16_t sm = elf->header.e_flags >> (is_old ? 0 : 8) & 0xff;
    bool specific = elf->header.e_flags & (is_old ? 0x800 : 0x8);
    struct info_record record;
    for (struct reader section = cubin_info_open(elf, ".nv.compat"); cubin_info_next(&section, &record);)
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
    for (size_t i = name_table_find(&image->kernels.records, symbol, &pairs); i-- > 0;) {
        struct reader rest = {.data = pairs[i].value, .size = elf.size - (size_t)(pairs[i].value - elf.data)};
        if (cubin_info_next(&rest, &record))
            *(record.attribute == ATTRIBUTE_REGISTERS ? &out.registers : &out.local_bytes) = record.words[1];
    }
    if (cubin_index_section(&image->kernels, &elf, KERNEL_SHARED, symbol, &shared))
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
        !cubin_index_section(&image->kernels, &elf, KERNEL_INFO, symbol, &header))
        return false;
    struct reader section = cubin_info_read(&elf, &header), again = section;
    bool has_parameters = false;
    while (cubin_info_next(&section, &record)) {
        has_parameters |= record.attribute == ATTRIBUTE_PARAMETERS_SIZE && record.value > 0;
        if (is_parameter(&record))
            buffer_append(parameters, &(kiln_parameter){0}, sizeof(kiln_parameter));
    }

    kiln_parameter *list = (kiln_parameter *)parameters->data;
    while (!parameters->failed && cubin_info_next(&again, &record)) {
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
