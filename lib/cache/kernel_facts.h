/* What a kernel takes and uses in one image. It is worked out when first asked for, and lives as long as the kernel. */
#pragma once

#include "cache/objects.h"
#include "image/fields.h"
#include "image/resources.h"

struct kernel_facts {
    struct kernel_facts *next;
    const struct image *image;
    struct parameters parameters;
    struct kernel_resources resources;
    const kiln_field *fields;    /* in the arena; or NULL */
    const kiln_field *variables; /* likewise */
    size_t variable_count;
    struct arena arena;
};

/* The image is one of the kernel's unit, and the symbol the kernel's in it. Only the first call takes the lock. */
kiln_status kernel_facts_get(kiln_kernel *kernel, const struct image *image, const char *symbol,
                             const struct kernel_facts **out);
void kernel_facts_free_all(struct kernel_facts *first);
