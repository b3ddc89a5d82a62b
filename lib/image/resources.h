/* What a cubin's tables, or PTX's declarations, say of one kernel. The code may be damaged. */
#pragma once

#include "image/elf.h"
#include "image/image.h"

struct kernel_resources {
    uint64_t registers, local_bytes, shared_bytes; /* as in kiln_code */
};

struct kernel_resources resources_read(const struct image *image, const char *symbol);

/* Appends a kiln_parameter for each of the kernel's, with only its size set. False if the code does not say. */
bool resources_list_parameters(const struct image *image, const char *symbol, struct buffer *parameters);

/* What a cubin was compiled for. It does not tell the suffix `f`, which makes no difference to where it runs. */
struct arch resources_arch(const struct elf *elf);
