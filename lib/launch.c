#include "base/sized.h"
#include "kernel.h"

#include <stdlib.h>

enum {
    KNOWN_FLAGS = KILN_LAUNCH_NO_WAIT | KILN_LAUNCH_ALLOW_EMPTY | KILN_LAUNCH_NO_LOAD | KILN_LAUNCH_COOPERATIVE |
                  KILN_LAUNCH_PROGRAMMATIC,
    SHORT_WAY_PARAMS = 32,
    STACK_PARAMS = 512,
};

struct launch {
    kiln_kernel *kernel;
    const kiln_launch_config *config;
    const kiln_arg *args;
    size_t arg_count;
    bool checked; /* false for kiln_launch_raw */
    void **params;
};

static kiln_status check_config(const kiln_kernel *kernel, const kiln_launch_config *config)
{
    if ((config->flags & ~KNOWN_FLAGS) || config->reserved)
        return FAIL(KILN_ERROR_INVALID, "kiln_launch_config has unknown flags, or its reserved field is not zero");
    if (config->grid.x == 0 && !(config->flags & KILN_LAUNCH_ALLOW_EMPTY))
        return FAIL(KILN_ERROR_INVALID, "grid.x is 0; for an empty input, pass KILN_LAUNCH_ALLOW_EMPTY");
    if (config->block.x == 0)
        return FAIL(KILN_ERROR_INVALID, "block.x is 0");
    if (config->cluster.x == 0 && (config->cluster.y | config->cluster.z))
        return FAIL(KILN_ERROR_INVALID, "cluster.x is 0, but cluster.y or cluster.z is set");
    if (config->fallback && config->fallback->cache != kernel->cache)
        return FAIL(KILN_ERROR_INVALID, "the fallback belongs to another cache");
    return KILN_OK;
}

static kiln_status run(const struct launch *launch, kiln_kernel *kernel, struct function *function,
                       struct target *target)
{
    if (launch->checked)
        TRY(function_check_args(function, launch->args, launch->arg_count));
    else if (!launch->params && function->signature.count > 0)
        return FAIL(KILN_ERROR_INVALID, "params is NULL, but the kernel takes %u", function->signature.count);
    TRY(target_enter(target));
    TRY(kernel_join_capture(kernel, function, target));
    return function_launch(function, target, launch->config, launch->params);
}

static kiln_status choose_and_run(const struct launch *launch, struct target *target, kiln_status *outcome)
{
    const kiln_launch_config *config = launch->config;
    kiln_kernel *kernel = launch->kernel;
    struct function *function;

    *outcome =
        kernel_function_in(kernel, target, config->flags | (config->fallback ? KILN_LAUNCH_NO_WAIT : 0), &function);
    if (*outcome != KILN_OK) {
        if (!config->fallback)
            return *outcome;
        kernel = config->fallback;
        TRY(kernel_function_in(kernel, target, config->flags, &function));
    }
    kiln_status status = run(launch, kernel, function, target);
    return status == KILN_OK ? KILN_OK : kernel_blame(kernel, status);
}

static kiln_status launch_on_target(const struct launch *launch, kiln_status *outcome)
{
    struct target target;
    kiln_status status = target_resolve(&launch->kernel->cache->devices, &launch->config->target, launch->args,
                                        launch->arg_count, &target);
    status = status == KILN_OK ? choose_and_run(launch, &target, outcome) : kernel_blame(launch->kernel, status);
    return target_leave(&target, status);
}

static kiln_status launch_in_general(struct launch launch)
{
    kiln_launch_config copy;
    kiln_status outcome = KILN_OK;

    if (!launch.config || launch.config->struct_size != sizeof copy) {
        TRY(launch_config_read(launch.config, &copy));
        launch.config = &copy;
    }
    kiln_status status = check_config(launch.kernel, launch.config);
    if (status != KILN_OK)
        return kernel_blame(launch.kernel, status);
    if (launch.config->grid.x > 0)
        TRY(launch_on_target(&launch, &outcome));
    if (launch.config->outcome)
        *launch.config->outcome = outcome;
    return KILN_OK;
}

kiln_status launch_config_read(const kiln_launch_config *given, kiln_launch_config *copy)
{
    return sized_read(copy, sizeof *copy, given, SIZE_THROUGH(kiln_launch_config, flags), "kiln_launch_config");
}

static kiln_status gather_params(const kiln_arg *args, size_t count, void **params)
{
    if (!args && count > 0)
        return FAIL(KILN_ERROR_INVALID, "args is NULL, but arg_count is %zu", count);
    for (size_t i = 0; i < count; i++) {
        if (!args[i].value || (args[i].flags & ~KILN_ARG_DEVICE_POINTER))
            return FAIL(KILN_ERROR_INVALID, "argument %zu has no value, or has unknown flags", i);
        if (args[i].flags && args[i].size != sizeof(void *))
            return FAIL(KILN_ERROR_INVALID, "argument %zu is marked as a pointer, but has %u bytes", i, args[i].size);
        params[i] = (void *)args[i].value;
    }
    return KILN_OK;
}

__attribute__((noinline)) static kiln_status launch_with_args(kiln_kernel *kernel, const kiln_launch_config *config,
                                                              const kiln_arg *args, size_t arg_count)
{
    void *on_stack[STACK_PARAMS];
    TRY(kernel_check(kernel));
    void **params = arg_count <= STACK_PARAMS ? on_stack : calloc(arg_count, sizeof *params);
    if (!params)
        return FAIL_NO_MEMORY();

    kiln_status status = gather_params(args, arg_count, params);
    if (status == KILN_OK)
        status = launch_in_general((struct launch){kernel, config, args, arg_count, true, params});
    else
        kernel_blame(kernel, status);
    if (params != on_stack)
        free(params);
    return status;
}

/* ---- The short way ----
 *
 * A launch in the driver runs through so much code that kiln's is cold again by the next one, and each cache line of it
 * counts. So the usual launch, of a loaded kernel in the current context, is one run of code. It only ever accepts:
 * anything unusual or wrong takes the general way above. */

static inline bool is_usual(const kiln_kernel *kernel, const kiln_launch_config *config)
{
    if (!kernel || !config || config->struct_size != sizeof *config)
        return false;
    const kiln_cache *cache = kernel->cache;
    const kiln_target *target = &config->target;
    uintptr_t unusual = (uintptr_t)target->context | (uint32_t)target->device | target->reserved[0] |
                        target->reserved[1] | target->reserved[2] | config->reserved | config->cluster.y |
                        config->cluster.z | (config->flags & ~KNOWN_FLAGS);
    return !unusual && !launch_has_attributes(config) && config->grid.x && config->block.x &&
           (!config->fallback || config->fallback->cache == cache) && !cache_is_inherited(cache) && !cache->destroyed &&
           cache->devices.ready;
}

__attribute__((always_inline)) static inline const struct function *usual_function(const kiln_kernel *kernel,
                                                                                   const kiln_launch_config *config)
{
    cu_id id;
    if (!is_usual(kernel, config) ||
        !target_is_current_and_plain(&kernel->cache->devices.driver, config->target.stream, &id))
        return NULL;
    const struct function *function = function_find(&kernel->functions, id);
    return function && function_allows_shared(function, config->shared_bytes) ? function : NULL;
}

static inline bool gather_usual_params(const struct signature *signature, const kiln_arg *args, size_t count,
                                       void **params)
{
    if (!signature->known || count != signature->count || count > SHORT_WAY_PARAMS || (!args && count > 0))
        return false;
    for (size_t i = 0; i < count; i++) {
        if (args[i].size != signature->sizes[i] || !args[i].value)
            return false;
        params[i] = (void *)args[i].value;
    }
    return true;
}

__attribute__((always_inline)) static inline kiln_status launch_usual(const kiln_kernel *kernel,
                                                                      const struct function *function,
                                                                      const kiln_launch_config *config, void **params)
{
    kiln_status status = function_launch_plain(function, &kernel->cache->devices.driver, config, params);
    if (status != KILN_OK)
        return kernel_blame(kernel, status);
    if (config->outcome)
        *config->outcome = KILN_OK;
    return KILN_OK;
}

/* Such arguments need queries of their own, so the short way's would be wasted. */
static inline bool has_pointers(const kiln_arg *args, size_t count)
{
    for (size_t i = 0; args && i < count; i++)
        if (args[i].flags)
            return true;
    return false;
}

kiln_status kiln_launch(kiln_kernel *kernel, const kiln_launch_config *config, const kiln_arg *args, size_t arg_count)
{
    void *params[SHORT_WAY_PARAMS];
    const struct function *function = has_pointers(args, arg_count) ? NULL : usual_function(kernel, config);
    if (function && gather_usual_params(&function->signature, args, arg_count, params))
        return launch_usual(kernel, function, config, params);
    return launch_with_args(kernel, config, args, arg_count);
}

kiln_status kiln_launch_raw(kiln_kernel *kernel, const kiln_launch_config *config, void **params)
{
    const struct function *function = params ? usual_function(kernel, config) : NULL;
    if (function)
        return launch_usual(kernel, function, config, params);
    TRY(kernel_check(kernel));
    return launch_in_general((struct launch){.kernel = kernel, .config = config, .params = params});
}
