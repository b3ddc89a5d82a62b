/* The function attributes that kiln_kernel_configure keeps for each kernel. They belong to the cache, and so outlast
 * the kernel's eviction and its program's.
 *
 * A context may be gone, so only a call that targets it may touch it. A new setting therefore just marks the kernel's
 * functions as unconfigured, and the next call in each context applies it. */
#pragma once

#include "cache/objects.h"

kiln_status kept_attributes_set(kiln_kernel *kernel, int attribute, int value);

/* The target may be left entered. */
kiln_status kept_attributes_apply(const kiln_kernel *kernel, struct function *function, struct target *target);

void kept_attributes_free(kiln_cache *cache);
