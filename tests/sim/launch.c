/* Checking, recording and running launches. */
#include "state.h"

#include <stdio.h>

enum { MAX_MODELS = 64 };

static struct {
    const char *symbol_part;
    sim_model run;
} models[MAX_MODELS];
static size_t model_count;
static unsigned long launches;
static unsigned stalls;
static double stall_seconds;
static _Thread_local struct sim_launch last;

void launch_add_model(const char *symbol_part, sim_model model)
{
    LOCK();
    if (model_count == MAX_MODELS)
        violation("more than %d models", MAX_MODELS);
    models[model_count].symbol_part = symbol_part;
    models[model_count++].run = model;
}

struct sim_launch launch_last(void)
{
    return last;
}

unsigned long launch_count(void)
{
    LOCK();
    return launches;
}

void launch_stall(unsigned count, double seconds)
{
    LOCK();
    stalls = count;
    stall_seconds = seconds;
}

static void run_take(const struct sim_run *run, double seconds)
{
    run->launch->context->device->clock += seconds;
}

static void run_fault(const struct sim_run *run)
{
    run->launch->context->faulted_id = run->launch->context->id;
}

static void *run_global(const struct sim_run *run, const char *symbol)
{
    const struct work *work = (const struct work *)((const char *)run->launch - offsetof(struct work, launch));
    return module_global(function_find(work->function)->module, symbol);
}

bool work_run(struct work *work)
{
    if (!work->function)
        return memmove(work->copy.to, work->copy.from, work->copy.size) != NULL;
    const struct kernel *kernel = function_find(work->function)->kernel;
    void *args[MAX_PARAMS];
    for (unsigned i = 0; i < kernel->param_count; i++)
        args[i] = work->params + kernel->params[i].offset;
    for (size_t i = model_count; i--;)
        if (strstr(kernel->symbol, models[i].symbol_part))
            return models[i].run(&(struct sim_run){&work->launch, args, run_global, run_take, run_fault});
    return true;
}

struct work *work_copy(const struct work *work)
{
    return memcpy(need(malloc(sizeof *work + work->size)), work, sizeof *work + work->size);
}

void work_free_all(struct work **list)
{
    struct work *work, *next;
    DL_FOREACH_SAFE (*list, work, next)
        free(work);
    *list = NULL;
}

static struct work *work_new(const struct sim_launch *launch, CUfunction handle, void **params)
{
    const struct function *function = function_find(handle);
    const struct kernel *kernel = function->kernel;
    unsigned count = kernel->param_count;
    size_t size = count ? kernel->params[count - 1].offset + kernel->params[count - 1].size : 0;
    struct work *work = need(calloc(1, sizeof *work + size));
    work->launch = *launch;
    work->function = handle;
    work->size = size;
    for (unsigned i = 0; params && i < count; i++)
        memcpy(work->params + kernel->params[i].offset, params[i], kernel->params[i].size);
    memcpy(work->launch.params, work->params, MIN(size, sizeof launch->params));
    snprintf(work->launch.symbol, sizeof launch->symbol, "%s", kernel->symbol);
    work->launch.sm = function->module->code.sm;
    work->launch.specific = function->module->code.specific;
    work->launch.ptx = function->module->code.ptx_version != 0;
    work->launch.module = function->module->handle;
    return work;
}

static uint64_t volume(const unsigned size[3])
{
    return (uint64_t)size[0] * size[1] * size[2];
}

static CUresult check_cluster(const struct sim_launch *launch, const struct function *function)
{
    if (!launch->cluster[0] && !launch->cluster[1] && !launch->cluster[2])
        return CUDA_SUCCESS;
    if (!function->module->context->device->attributes[CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH])
        return CUDA_ERROR_NOT_SUPPORTED;
    for (int i = 0; i < 3; i++)
        if (!launch->cluster[i] || launch->grid[i] % launch->cluster[i])
            return CUDA_ERROR_INVALID_CLUSTER_SIZE;
    uint64_t most = function->attributes[CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED] ? 16 : 8;
    return volume(launch->cluster) <= most ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CLUSTER_SIZE;
}

static CUresult check_shape(const struct sim_launch *launch, const struct function *function)
{
    uint64_t threads = volume(launch->block);
    if (!volume(launch->grid) || launch->grid[0] > INT32_MAX || launch->grid[1] > 65535 || launch->grid[2] > 65535)
        return CUDA_ERROR_INVALID_VALUE;
    if (!threads || threads > (uint64_t)function->kernel->max_threads || launch->block[2] > 64)
        return CUDA_ERROR_INVALID_VALUE;
    if (launch->shared_bytes > (unsigned)function->attributes[CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES])
        return CUDA_ERROR_INVALID_VALUE;
    if (launch->cooperative &&
        volume(launch->grid) > function_resident_blocks(function, (unsigned)threads, launch->shared_bytes))
        return CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE;
    return check_cluster(launch, function);
}

static CUresult submit(struct sim_launch *launch, CUfunction handle, void **params, void **extra)
{
    CUstream stream;
    TRY(stream_find(launch->stream, &stream));
    TRY(context_check_current_before_13(stream->context));
    if (!handle || function_find(handle)->module->context != stream->context->owner)
        return CUDA_ERROR_INVALID_HANDLE;
    const struct function *function = function_find(handle);
    if (extra || (!params && function->kernel->param_count))
        return CUDA_ERROR_INVALID_VALUE;
    TRY(check_shape(launch, function));
    TRY(context_check_fault(stream->context));
    if (stalls) {
        stalls--;
        stream->context->device->clock += stall_seconds;
        stream->is_filling = false;
    }

    launch->context = stream->context;
    launch->device = stream->context->device->ordinal;
    struct work *work = work_new(launch, handle, params);
    last = work->launch;
    launches++;
    if (stream->capture.status != CU_STREAM_CAPTURE_STATUS_NONE)
        return capture_add(stream, work);
    stream_submit(stream, work);
    return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream, void **params,
                        void **extra)
{
    ENTER();
    struct sim_launch launch = {.grid = {grid_x, grid_y, grid_z},
                                .block = {block_x, block_y, block_z},
                                .shared_bytes = shared_bytes,
                                .stream = stream};
    return submit(&launch, function, params, extra);
}

static void apply_attribute(struct sim_launch *launch, CUlaunchAttribute *attribute)
{
    enum { DEVICE_UPDATABLE_KERNEL_NODE = 13 }; /* a flag, and then the node that the driver gives */
    if (attribute->id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE)
        launch->cooperative = attribute->value.cooperative;
    else if (attribute->id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION)
        launch->programmatic = attribute->value.programmaticStreamSerializationAllowed;
    else if (attribute->id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)
        memcpy(launch->cluster, &attribute->value.clusterDim, sizeof launch->cluster);
    else if (attribute->id == CU_LAUNCH_ATTRIBUTE_PRIORITY)
        launch->priority = attribute->value.priority;
    else if ((int)attribute->id == DEVICE_UPDATABLE_KERNEL_NODE)
        attribute->value.pad[sizeof(void *)] = 1;
    else if (attribute->id != CU_LAUNCH_ATTRIBUTE_IGNORE && attribute->id != CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW)
        violation("launch attribute %d is not simulated", attribute->id);
}

static struct sim_launch launch_of(const CUlaunchConfig *config)
{
    struct sim_launch launch = {.grid = {config->gridDimX, config->gridDimY, config->gridDimZ},
                                .block = {config->blockDimX, config->blockDimY, config->blockDimZ},
                                .shared_bytes = config->sharedMemBytes,
                                .stream = config->hStream};
    for (unsigned i = 0; i < config->numAttrs; i++)
        apply_attribute(&launch, &config->attrs[i]);
    return launch;
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **params, void **extra)
{
    ENTER();
    struct sim_launch launch = launch_of(config);
    return submit(&launch, function, params, extra);
}

CUresult cuOccupancyMaxActiveClusters(int *count, CUfunction handle, const CUlaunchConfig *config)
{
    ENTER();
    CUcontext context;
    TRY(context_current(&context));
    const struct function *function = function_find(handle);
    struct sim_launch launch = launch_of(config);
    if (function->module->context != context->owner)
        return CUDA_ERROR_INVALID_HANDLE;
    TRY(volume(launch.cluster) ? check_shape(&launch, function) : CUDA_ERROR_INVALID_CLUSTER_SIZE);
    *count = (int)(function_resident_blocks(function, (unsigned)volume(launch.block), launch.shared_bytes) /
                   volume(launch.cluster));
    return CUDA_SUCCESS;
}
