/* The public calls that load a kernel into a target, and ask about it there. */
#include "run/run.h"

#include "cache/program.h"
#include "context/target_choose.h"

#include <limits.h>

/* On every path, the caller then leaves the target. */
static kiln_status locate(kiln_kernel *kernel, const kiln_target *named, struct target *target,
                          struct function **function)
{
    target->pushed = false;
    TRY(kernel_check(kernel));
    TRY(target_choose(&kernel->cache->devices, named, NULL, 0, target));
    return kernel_function_in(kernel, target, 0, function);
}

static kiln_status enter(kiln_kernel *kernel, const kiln_target *named, struct target *target,
                         struct function **function)
{
    TRY(locate(kernel, named, target, function));
    return target_enter(target);
}

kiln_status inspect_function(kiln_kernel *kernel, const kiln_target *named, cu_function *out)
{
    struct target target;
    struct function *function = NULL;
    if (!out)
        return FAIL(KILN_ERROR_INVALID, "kiln_kernel_function: out is NULL");
    kiln_status status = target_leave(&target, locate(kernel, named, &target, &function));
    if (status == KILN_OK && function && (function->needs & NEEDS_GIVING_OUT))
        status = kernel_blame(kernel, access_give_out(function));
    *out = status == KILN_OK && function ? function_give_out(function) : NULL;
    return status;
}

/* ---- Preloading ---- */

kiln_status inspect_load(kiln_kernel *kernel, const kiln_target *named)
{
    struct target target;
    struct function *function;
    return target_leave(&target, locate(kernel, named, &target, &function));
}

static kiln_status request_for(kiln_kernel *kernel, const kiln_target *named, struct image_request *out)
{
    struct arch arch;
    TRY(kernel_check(kernel));
    TRY(target_choose_arch(&kernel->cache->devices, named, &arch));
    *out = kernel_request(kernel, kernel_arch(kernel, arch));
    return KILN_OK;
}

kiln_status kiln_preload(kiln_kernel *const *kernels, size_t count, const kiln_target *named)
{
    struct image_request request;
    kiln_status status = KILN_OK;
    if (count > 0)
        REQUIRE(kernels);
    for (size_t i = 0; i < count; i++) {
        TRY(request_for(kernels[i], named, &request));
        TRY(scheduler_request_urgently(kernels[i]->cache->scheduler, request));
    }
    for (size_t i = 0; i < count && status == KILN_OK; i++)
        status = inspect_load(kernels[i], named);
    for (size_t i = 0; i < count && status == KILN_ERROR_CANCELLED; i++)
        if (request_for(kernels[i], named, &request) == KILN_OK)
            scheduler_abandon(kernels[i]->cache->scheduler, request);
    return status;
}

/* ---- Occupancy ---- */

/* From __cluster_dims__ or from its attributes. x is 0 if it has none. */
static kiln_status find_required_cluster(const struct driver *driver, cu_function handle, kiln_dim3 *cluster)
{
    int x, y = 0, z = 0;
    TRY(DRIVER_CALL(driver, cuFuncGetAttribute, &x, DRV_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH, handle));
    if (x > 0) {
        TRY(DRIVER_CALL(driver, cuFuncGetAttribute, &y, DRV_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT, handle));
        TRY(DRIVER_CALL(driver, cuFuncGetAttribute, &z, DRV_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH, handle));
    }
    *cluster = filled((kiln_dim3){(uint32_t)x, (uint32_t)y, (uint32_t)z});
    return KILN_OK;
}

/* A cluster must lie within one group of multiprocessors, so fewer blocks are resident than without. */
static kiln_status fit_clusters(const struct driver *driver, cu_function handle, kiln_dim3 cluster,
                                struct cu_launch_config *launch)
{
    struct cu_launch_attribute size;
    int count;
    attribute_set(&size, DRV_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, cluster);
    struct cu_launch_config one = {cluster, launch->block, launch->shared_bytes, NULL, &size, 1};
    TRY(DRIVER_CALL(driver, cuOccupancyMaxActiveClusters, &count, handle, &one));
    if (count == 0)
        return FAIL(KILN_ERROR_INVALID, "no cluster of %u x %u x %u blocks of %u threads fits the device", cluster.x,
                    cluster.y, cluster.z, launch->block.x);
    launch->grid = (kiln_dim3){(uint32_t)count * cluster.x, cluster.y, cluster.z};
    return KILN_OK;
}

static kiln_status find_occupancy(struct function *function, const struct target *target, kiln_launch_config *config,
                                  const kiln_launch_config *given)
{
    const struct driver *driver = &target->devices->driver;
    cu_function handle = function->info.handle;
    int grid, block, most = given->block.x <= INT_MAX ? (int)given->block.x : 0;
    kiln_dim3 cluster;
    TRY(launch_attributes_check(given, &cluster));
    if (cluster.x == 0)
        TRY(find_required_cluster(driver, handle, &cluster));
    TRY(function_allow_shared(function, target, given->shared_bytes));
    TRY(DRIVER_CALL(driver, cuOccupancyMaxPotentialBlockSize, &grid, &block, handle, NULL, given->shared_bytes, most));
    struct cu_launch_config launch = {
        .grid = {(uint32_t)grid, 1, 1}, .block = {(uint32_t)block, 1, 1}, .shared_bytes = given->shared_bytes};
    if (cluster.x > 0)
        TRY(fit_clusters(driver, handle, cluster, &launch));
    config->grid = launch.grid;
    config->block = launch.block;
    return KILN_OK;
}

kiln_status kiln_kernel_occupancy(kiln_kernel *kernel, kiln_launch_config *config)
{
    kiln_launch_config given;
    struct target target;
    struct function *function;

    TRY(launch_config_read(config, &given));
    kiln_status status = enter(kernel, &given.target, &target, &function);
    if (status == KILN_OK)
        status = kernel_blame(kernel, find_occupancy(function, &target, config, &given));
    return target_leave(&target, status);
}

/* ---- Globals ---- */

static kiln_status find_global(const kiln_program *program, const struct function *function, struct target *target,
                               const char *spelling, uint64_t *address, size_t *size)
{
    struct buffer name = {0};
    struct image_variable found;
    kiln_status status = program_spell(program, spelling, false, &name);
    if (status == KILN_OK)
        status = access_look_up(program, function->module->image, name.data, &found);
    buffer_free(&name);
    TRY(status);
    TRY(access_expose(function->module, target, &found.global, address));
    *size = found.global.size;
    return KILN_OK;
}

kiln_status kiln_kernel_global(kiln_kernel *kernel, const kiln_target *named, const char *name, void **address_out,
                               size_t *size_out)
{
    struct target target;
    struct function *function;
    uint64_t address = 0;
    size_t size = 0;

    REQUIRE(name);
    kiln_status status = enter(kernel, named, &target, &function);
    if (status == KILN_OK)
        status = kernel_blame(kernel, find_global(kernel->unit->program, function, &target, name, &address, &size));
    if (address_out)
        *address_out = (void *)(uintptr_t)address;
    if (size_out)
        *size_out = size;
    return target_leave(&target, status);
}

/* ---- Attributes ---- */

kiln_status kiln_kernel_attribute(kiln_kernel *kernel, const kiln_target *named, int attribute, int *value)
{
    struct target target;
    struct function *function;

    REQUIRE(value);
    kiln_status status = enter(kernel, named, &target, &function);
    if (status == KILN_OK)
        status = kernel_blame(
            kernel, DRIVER_CALL(&target.devices->driver, cuFuncGetAttribute, value, attribute, function->info.handle));
    return target_leave(&target, status);
}

kiln_status kiln_kernel_set_attribute(kiln_kernel *kernel, const kiln_target *named, int attribute, int value)
{
    struct target target;
    struct function *function;

    kiln_status status = enter(kernel, named, &target, &function);
    if (status == KILN_OK)
        status = kernel_blame(kernel, function_set_attribute(function, &target, attribute, value));
    return target_leave(&target, status);
}

kiln_status kiln_kernel_configure(kiln_kernel *kernel, int attribute, int value)
{
    TRY(kernel_check(kernel));
    return kernel_blame(kernel, kept_attributes_set(kernel, attribute, value));
}
