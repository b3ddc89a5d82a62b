/* The general launch, which handles every case and makes every message. launch_fast.c comes here when it declines. */
#include "run/run.h"

#include "base/struct_size.h"
#include "context/target_choose.h"
#include "image/types.h"

#include <stdlib.h>

enum { STACK_PARAMS = 512 };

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
    if ((config->flags & ~KNOWN_LAUNCH_FLAGS) || config->reserved)
        return FAIL(KILN_ERROR_INVALID, "kiln_launch_config has unknown flags, or its reserved field is not zero");
    if (config->grid.x == 0 && !(config->flags & KILN_LAUNCH_ALLOW_EMPTY))
        return FAIL(KILN_ERROR_INVALID, "grid.x is 0; for an empty input, pass KILN_LAUNCH_ALLOW_EMPTY");
    if (config->block.x == 0)
        return FAIL(KILN_ERROR_INVALID, "block.x is 0");
    TRY(launch_attributes_check(config, &(kiln_dim3){0}));
    return config->fallback ? fallback_check_config(kernel, config) : KILN_OK;
}

static kiln_status launch_function(const struct launch *launch, kiln_kernel *kernel, struct function *function,
                                   const kiln_launch_config *config, struct target *target)
{
    bool is_captured;
    if (launch->checked)
        TRY(function_check_args(function, launch->args, launch->arg_count));
    else if (!launch->params && function->info.count > 0)
        return FAIL(KILN_ERROR_INVALID, "params is NULL, but the kernel takes %u", function->info.count);
    if (function->needs & NEEDS_CODE_CHECK)
        TRY(access_check_code(function));
    TRY(target_enter(target));
    TRY(target_is_capturing(target, &is_captured));
    if (is_captured)
        TRY(capture_hold_kernel(kernel, function, target));
    if (is_captured || (function->needs & NEEDS_CONSTANTS))
        TRY(access_copy_constants(function, target, is_captured));
    return function_launch(function, target, config, launch->params);
}

/* *outcome says why the fallback ran, or is KILN_OK. The caller leaves the target, on every path. */
static kiln_status launch_on_target(const struct launch *launch, struct target *target, kiln_status *outcome)
{
    const kiln_launch_config *config = launch->config;
    kiln_kernel *kernel = launch->kernel;
    struct function *function;

    kiln_status status =
        target_choose(&kernel->cache->devices, &config->target, launch->args, launch->arg_count, target);
    if (status != KILN_OK)
        return kernel_blame(kernel, status);

    kiln_launch_config for_fallback;
    if (config->fallback)
        TRY(fallback_choose(kernel, config, target, &function, outcome));
    else
        TRY(kernel_function_in(kernel, target, config->flags, &function));
    if (*outcome != KILN_OK) {
        kernel = config->fallback;
        for_fallback = fallback_config(config);
        config = &for_fallback;
    }
    status = launch_function(launch, kernel, function, config, target);
    return status == KILN_OK ? KILN_OK : kernel_blame(kernel, status);
}

static kiln_status launch_in_general(struct launch launch)
{
    kiln_launch_config copy;
    struct target target;
    kiln_status outcome = KILN_OK;

    if (!launch.config || launch.config->struct_size != sizeof copy) {
        TRY(launch_config_read(launch.config, &copy));
        launch.config = &copy;
    }
    kiln_status status = check_config(launch.kernel, launch.config);
    if (status != KILN_OK)
        return kernel_blame(launch.kernel, status);
    if (launch.config->grid.x > 0)
        TRY(target_leave(&target, launch_on_target(&launch, &target, &outcome)));
    if (launch.config->outcome)
        *launch.config->outcome = outcome;
    return KILN_OK;
}

kiln_status launch_config_read(const kiln_launch_config *given, kiln_launch_config *copy)
{
    return struct_size_read(copy, sizeof *copy, given, SIZE_THROUGH(kiln_launch_config, flags), "kiln_launch_config");
}

kiln_status launch_check_args(const kiln_arg *args, size_t count)
{
    if (!args && count > 0)
        return FAIL(KILN_ERROR_INVALID, "args is NULL, but arg_count is %zu", count);
    for (size_t i = 0; i < count; i++) {
        if (!args[i].value || (args[i].flags & ~(KILN_ARG_DEVICE_POINTER | TYPE_BITS)))
            return FAIL(KILN_ERROR_INVALID, "argument %zu has no value, or has unknown flags", i);
        if ((args[i].flags & KILN_ARG_DEVICE_POINTER) && args[i].size != sizeof(void *))
            return FAIL(KILN_ERROR_INVALID, "argument %zu is marked as a pointer, but has %u bytes", i, args[i].size);
    }
    return KILN_OK;
}

kiln_status launch_with_args(kiln_kernel *kernel, const kiln_launch_config *config, const kiln_arg *args,
                             size_t arg_count)
{
    void *on_stack[STACK_PARAMS];
    TRY(kernel_check(kernel));
    void **params = arg_count <= STACK_PARAMS ? on_stack : calloc(arg_count, sizeof *params);
    if (!params)
        return FAIL_NO_MEMORY();

    kiln_status status = launch_check_args(args, arg_count);
    for (size_t i = 0; i < arg_count && status == KILN_OK; i++)
        params[i] = (void *)args[i].value;
    if (status == KILN_OK)
        status = launch_in_general((struct launch){kernel, config, args, arg_count, true, params});
    else
        kernel_blame(kernel, status);
    if (params != on_stack)
        free(params);
    return status;
}

kiln_status launch_with_params(kiln_kernel *kernel, const kiln_launch_config *config, void **params)
{
    TRY(kernel_check(kernel));
    return launch_in_general((struct launch){.kernel = kernel, .config = config, .params = params});
}
