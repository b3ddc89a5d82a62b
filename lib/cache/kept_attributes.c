#include "cache/kept_attributes.h"

#include <stdlib.h>

/* It leaves room for those of later drivers. */
enum { ATTRIBUTE_COUNT = 32 };

struct kept_attributes {
    struct hash key;
    UT_hash_handle hh;
    uint32_t is_set; /* a bit for each */
    int values[ATTRIBUTE_COUNT];
};

static struct hash key_of(const kiln_kernel *kernel)
{
    const kiln_program *program = kernel->unit->program;
    struct hasher hasher;
    hasher_start(&hasher, "kept");
    hasher_hash(&hasher, program->fragments ? program->link_contents : program->identity);
    hasher_string(&hasher, kernel->name);
    return hasher_finish(&hasher);
}

static struct kept_attributes *find(const kiln_kernel *kernel)
{
    struct kept_attributes *found;
    struct hash key = key_of(kernel);
    ASSERT_LOCKED(&kernel->cache->kept_attributes_lock);
    HASH_FIND(hh, kernel->cache->kept_attributes, &key, sizeof key, found);
    return found;
}

static struct kept_attributes *find_or_add(const kiln_kernel *kernel)
{
    struct kept_attributes *kept = find(kernel);
    if (kept || !(kept = calloc(1, sizeof *kept)))
        return kept;
    kept->key = key_of(kernel);
    HASH_ADD(hh, kernel->cache->kept_attributes, key, sizeof kept->key, kept);
    if (!HASH_ADDED(kept)) {
        free(kept);
        return NULL;
    }
    COUNTER(&kernel->cache->common, memory_bytes) += sizeof *kept;
    return kept;
}

static kiln_status check_setting(int attribute, int value)
{
    bool is_carveout = attribute == DRV_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT;
    if (attribute < DRV_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES || attribute >= ATTRIBUTE_COUNT ||
        attribute == DRV_FUNC_ATTRIBUTE_CLUSTER_SIZE_MUST_BE_SET)
        return FAIL(KILN_ERROR_INVALID, "%d is not a CUfunction_attribute that can be set", attribute);
    if (is_carveout ? value < -1 || value > 100 : value < 0)
        return FAIL(KILN_ERROR_INVALID, "function attribute %d cannot be %d", attribute, value);
    return KILN_OK;
}

/* Other spellings of the name share its functions' handles. */
static void mark_functions(const kiln_kernel *kernel)
{
    const kiln_kernel *other;
    mutex_lock(&kernel->cache->lock);
    DL_FOREACH (kernel->unit->kernels, other)
        if (strcmp(other->name, kernel->name) == 0)
            for (struct function *function = other->functions.first; function; function = function->next)
                function->needs |= NEEDS_SETTINGS;
    mutex_unlock(&kernel->cache->lock);
}

/* Whoever applied the old settings has finished before the marks are made, and whoever comes later sees the new. */
kiln_status kept_attributes_set(kiln_kernel *kernel, int attribute, int value)
{
    TRY(check_setting(attribute, value));
    mutex_lock(&kernel->cache->kept_attributes_lock);
    struct kept_attributes *kept = find_or_add(kernel);
    if (kept) {
        kept->is_set |= 1u << attribute;
        kept->values[attribute] = value;
    }
    mutex_unlock(&kernel->cache->kept_attributes_lock);
    if (!kept)
        return FAIL_NO_MEMORY();
    mark_functions(kernel);
    return KILN_OK;
}

/* A device that lacks an attribute has its default, so setting 0 undoes a setting that the driver refused. */
static kiln_status apply_one(struct function *function, struct target *target, int attribute, int value)
{
    TRY(target_enter(target));
    kiln_status status = function_set_attribute(function, target, attribute, value);
    if (status == KILN_OK || (status == KILN_ERROR_DRIVER && value == 0))
        return KILN_OK;
    return FAIL(status, "cannot set attribute %d to %d, as kiln_kernel_configure asked: %s", attribute, value,
                kiln_error_message());
}

kiln_status kept_attributes_apply(const kiln_kernel *kernel, struct function *function, struct target *target)
{
    DEFER_CANCELLATION();
    kiln_status status = KILN_OK;
    ASSERT_NO_LOCKS();
    mutex_lock(&kernel->cache->kept_attributes_lock);
    const struct kept_attributes *kept = function->needs & NEEDS_SETTINGS ? find(kernel) : NULL;
    for (int i = 0; kept && i < ATTRIBUTE_COUNT && status == KILN_OK; i++)
        if (kept->is_set >> i & 1)
            status = apply_one(function, target, i, kept->values[i]);
    if (status == KILN_OK && function->needs & NEEDS_SETTINGS)
        function->needs &= (unsigned char)~NEEDS_SETTINGS;
    mutex_unlock(&kernel->cache->kept_attributes_lock);
    return status;
}

void kept_attributes_free(kiln_cache *cache)
{
    struct kept_attributes *kept = cache->kept_attributes;
    HASH_CLEAR(hh, cache->kept_attributes);
    for (struct kept_attributes *next; kept; kept = next) {
        next = kept->hh.next;
        free(kept);
    }
    pthread_mutex_destroy(&cache->kept_attributes_lock);
}
