/* One kernel in one context: all that a launch needs, found without a lock. */
#pragma once

#include "context/launch_attributes.h"
#include "context/target.h"
#include "image/image.h"

struct slot {
    uint32_t size, type; /* of one parameter */
};

/* What the driver and the image say of a function. */
struct function_info {
    cu_function handle;
    bool known; /* false on a driver before 12.4, which cannot list parameters: then the slots are the image's alone */
    bool has_kinds; /* the slots are followed by what fields_append_kinds tells of each, if a struct is known */
    uint32_t count;
    struct slot *slots;
    uint32_t shared_limit, max_shared; /* of dynamic shared memory: as loaded, and as far as it can be raised */
};

enum {
    NEEDS_SETTINGS = 1 << 0,   /* its kernel may have settings that it lacks */
    NEEDS_WRITES = 1 << 1,     /* its program may have writes that have not reached this context */
    NEEDS_CONSTANTS = 1 << 2,  /* each launch must first copy a __constant__ from its home */
    NEEDS_GIVING_OUT = 1 << 3, /* kiln_kernel_function must first see to its module's __constant__ variables */
    NEEDS_RECORDING = 1 << 4,  /* it was loaded for a trial, so its first real use has yet to be recorded */
    NEEDS_CODE_CHECK = 1 << 5, /* it calls through an address, and the host may have read another module's */
    NEEDS_OF_LAUNCH = NEEDS_SETTINGS | NEEDS_WRITES | NEEDS_CONSTANTS | NEEDS_RECORDING | NEEDS_CODE_CHECK,
};

/* It is rewritten only while its context_id is FUNCTION_VACANT, and leaves its list only when the kernel is freed. So a
 * reader who holds the kernel, and finds the id of a context that is alive, may use the rest without a lock. */
struct function {
    _Atomic cu_id context_id;
    struct function *next;
    struct function_info info;
    cu_context context; /* the module's, and its device's ordinal: copied here to save a launch three cache lines */
    int ordinal;
    atomic_bool shared_raised;
    atomic_bool is_given_out;      /* by kiln_kernel_function */
    atomic_uchar needs;            /* NEEDS_ bits, which send a call down the general path */
    _Atomic uint64_t last_capture; /* 1 + the id of the last capture whose graph was given the kernel */

    /* Under the module table's lock. */
    struct module *module;
    struct function *module_prev, *module_next;
};

#define FUNCTION_VACANT (~(cu_id)0)

struct function_list {
    struct function *_Atomic first;
};

static inline struct function *function_find(const struct function_list *list, cu_id context_id)
{
    struct function *function = list->first;
    while (__builtin_expect(function && function->context_id != context_id, 0))
        function = function->next;
    return function;
}

/* The target is entered in each call below that takes one. */

kiln_status function_info_read(const struct target *target, const struct device *device, cu_module module,
                               const struct image *image, const char *symbol, struct function_info *out);
void function_info_free(struct function_info *info);

kiln_status function_check_args(const struct function *function, const kiln_arg *args, size_t count);
kiln_status function_allow_shared(struct function *function, const struct target *target, uint32_t bytes);
kiln_status function_set_attribute(struct function *function, const struct target *target, int attribute, int value);
kiln_status function_launch(struct function *function, const struct target *target, const kiln_launch_config *config,
                            void **params);

__attribute__((cold)) kiln_status function_explain_launch(const struct function *function, const struct driver *driver,
                                                          const kiln_launch_config *config, kiln_status status);

/* ---- Inline, for run/launch_fast.c ---- */

static inline bool function_allows_shared(const struct function *function, uint32_t bytes)
{
    return bytes <= function->info.shared_limit || (function->shared_raised && bytes <= function->info.max_shared);
}

/* It writes only the first time, so that threads do not contend. */
static inline cu_function function_give_out(const struct function *function)
{
    if (!atomic_load_explicit(&function->is_given_out, memory_order_relaxed))
        ((struct function *)function)->is_given_out = true;
    return function->info.handle;
}

/* The driver's launch and nothing else: the shared memory is allowed, and the context is current if it has to be. */
__attribute__((always_inline)) static inline kiln_status function_submit(const struct function *function,
                                                                         const struct driver *driver,
                                                                         const kiln_launch_config *config,
                                                                         void **params)
{
    kiln_status status;
    if (__builtin_expect(config->attribute_count > 0, 0)) {
        status = launch_attributes_submit(driver, function->info.handle, config, params);
    } else if (config->cluster.x | (config->flags & (KILN_LAUNCH_COOPERATIVE | KILN_LAUNCH_PROGRAMMATIC))) {
        struct cu_launch_attribute own[MAX_OWN_ATTRIBUTES];
        status = launch_with_attributes(driver, function->info.handle, config, own, launch_attributes_own(config, own),
                                        params);
    } else {
        kiln_dim3 grid = filled(config->grid), block = filled(config->block);
        status = DRIVER_CALL(driver, cuLaunchKernel, function->info.handle, grid.x, grid.y, grid.z, block.x, block.y,
                             block.z, config->shared_bytes, config->target.stream, params, NULL);
    }
    return status == KILN_OK ? KILN_OK : function_explain_launch(function, driver, config, status);
}
