/* The records and sections in which a cubin describes its kernels. The cubin may be damaged, but a NUL must follow it.
 *
 * A .nv.info section is a run of records: a format, an attribute, and 16 bits that are a value or the size of what
 * follows. */
#pragma once

#include "image/elf.h"
#include "image/name_table.h"

enum {
    ATTRIBUTE_FRAME_SIZE = 0x11,      /* a symbol's index, then bytes */
    ATTRIBUTE_PARAMETER = 0x17,       /* 32 unused bits, its number and offset in 16 each, then its size << 18 */
    ATTRIBUTE_PARAMETERS_SIZE = 0x19, /* a value */
    ATTRIBUTE_REGISTERS = 0x2f,       /* a symbol's index, then their number */
    ATTRIBUTE_LARGE_PARAMETER = 0x45, /* as the other, but with the size in the low 16 bits */
};
enum { COMPAT_SPECIFIC = 0x09 }; /* in .nv.compat, which has the same records */

struct info_record {
    uint32_t attribute, value, words[3];
};

#define KERNEL_INFO ".nv.info."
#define KERNEL_SHARED ".nv.shared."

struct reader cubin_info_read(const struct elf *elf, const Elf64_Shdr *section);
struct reader cubin_info_open(const struct elf *elf, const char *name);
bool cubin_info_next(struct reader *section, struct info_record *record);

/* From a kernel's symbol to places in the cubin. All zero is empty. Free both tables. */
struct cubin_index {
    struct name_table sections; /* the headers of its own sections */
    struct name_table records;  /* its registers and its frame size, in .nv.info */
};

kiln_status cubin_index_make(struct cubin_index *index, const void *code, size_t size);
/* The prefix is KERNEL_INFO or KERNEL_SHARED. */
bool cubin_index_section(const struct cubin_index *index, const struct elf *elf, const char *prefix, const char *symbol,
                         Elf64_Shdr *out);
