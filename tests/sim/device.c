/* Starting up, devices and the names of errors. */
#include "state.h"

#include <stdio.h>
#include <unistd.h>

#define DEVICE_BYTES ((size_t)16 << 30)

static struct device devices[MAX_DEVICES];
static int device_count;
static bool initialised, inherited;

static void note_fork(void)
{
    inherited = true;
}

static void describe_device(struct device *device, unsigned sm)
{
    int *attributes = device->attributes;
    device->ordinal = (CUdevice)(device - devices);
    device->sm = sm;
    device->primary = (struct CUctx_st){.device = device, .owner = &device->primary};
    attributes[CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR] = (int)sm / 10;
    attributes[CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR] = (int)sm % 10;
    attributes[CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK] = 1024;
    attributes[CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR] = 2048;
    attributes[CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT] = sm >= 90 ? 132 : 108;
    attributes[CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE] = 4096;
    attributes[CU_DEVICE_ATTRIBUTE_WARP_SIZE] = 32;
    attributes[CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK] = DEFAULT_SHARED_LIMIT;
    attributes[CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN] = (sm >= 90 ? 227 : 163) * 1024;
    attributes[CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR] = (sm >= 90 ? 228 : 164) * 1024;
    attributes[CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING] = 1;
    attributes[CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY] = 1;
    attributes[CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED] = 1;
    attributes[CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH] = 1;
    attributes[CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH] = sm >= 90;
}

CUresult cuInit(unsigned flags)
{
    ENTER_ANY_TIME();
    if (flags)
        return CUDA_ERROR_INVALID_VALUE;
    if (initialised)
        return check_initialised();
    const char *list = getenv("KILN_SIM_DEVICES");
    for (char *next = (char *)(list ? list : "90,80,90"); *next && device_count < MAX_DEVICES; next += *next == ',')
        describe_device(&devices[device_count++], (unsigned)strtoul(next, &next, 10));
    if (!device_count)
        return CUDA_ERROR_NO_DEVICE;
    initialised = true;
    pthread_atfork(NULL, NULL, note_fork);
    return CUDA_SUCCESS;
}

CUresult check_initialised(void)
{
    return initialised && !inherited ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

CUresult device_find(CUdevice ordinal, struct device **out)
{
    if (ordinal < 0 || ordinal >= device_count)
        return CUDA_ERROR_INVALID_DEVICE;
    *out = &devices[ordinal];
    return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version)
{
    ENTER_ANY_TIME();
    *version = SIM_VERSION;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count)
{
    ENTER();
    *count = device_count;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *out, int ordinal)
{
    ENTER();
    struct device *device;
    TRY(device_find(ordinal, &device));
    *out = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int size, CUdevice ordinal)
{
    ENTER();
    struct device *device;
    TRY(device_find(ordinal, &device));
    snprintf(name, (size_t)size, "Simulated sm_%u", device->sm);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice ordinal)
{
    ENTER();
    struct device *device;
    TRY(device_find(ordinal, &device));
    if (attribute < 1 || attribute >= CU_DEVICE_ATTRIBUTE_MAX)
        return CUDA_ERROR_INVALID_VALUE;
    *value = device->attributes[attribute];
    return CUDA_SUCCESS;
}

CUresult cuMemGetInfo(size_t *free_bytes, size_t *total)
{
    ENTER();
    CUcontext context;
    TRY(context_current(&context));
    *total = DEVICE_BYTES;
    *free_bytes = DEVICE_BYTES - context->device->allocated - (size_t)context->device->modules * MODULE_DEVICE_BYTES;
    return CUDA_SUCCESS;
}

#define NAME(result)                                                                                                   \
    case result:                                                                                                       \
        *name = #result;                                                                                               \
        return CUDA_SUCCESS

CUresult cuGetErrorName(CUresult result, const char **name)
{
    switch (result) {
        NAME(CUDA_SUCCESS);
        NAME(CUDA_ERROR_INVALID_VALUE);
        NAME(CUDA_ERROR_OUT_OF_MEMORY);
        NAME(CUDA_ERROR_NOT_INITIALIZED);
        NAME(CUDA_ERROR_DEINITIALIZED);
        NAME(CUDA_ERROR_NO_DEVICE);
        NAME(CUDA_ERROR_INVALID_DEVICE);
        NAME(CUDA_ERROR_INVALID_IMAGE);
        NAME(CUDA_ERROR_INVALID_CONTEXT);
        NAME(CUDA_ERROR_NO_BINARY_FOR_GPU);
        NAME(CUDA_ERROR_INVALID_PTX);
        NAME(CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
        NAME(CUDA_ERROR_INVALID_HANDLE);
        NAME(CUDA_ERROR_ILLEGAL_STATE);
        NAME(CUDA_ERROR_NOT_FOUND);
        NAME(CUDA_ERROR_NOT_READY);
        NAME(CUDA_ERROR_ILLEGAL_ADDRESS);
        NAME(CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES);
        NAME(CUDA_ERROR_CONTEXT_IS_DESTROYED);
        NAME(CUDA_ERROR_LAUNCH_FAILED);
        NAME(CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE);
        NAME(CUDA_ERROR_NOT_SUPPORTED);
        NAME(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
        NAME(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
        NAME(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
        NAME(CUDA_ERROR_INVALID_CLUSTER_SIZE);
        NAME(CUDA_ERROR_UNKNOWN);
    default:
        *name = NULL;
        return CUDA_ERROR_INVALID_VALUE;
    }
}

CUresult cuGetErrorString(CUresult result, const char **text)
{
    return cuGetErrorName(result, text);
}
