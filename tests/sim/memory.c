/* Device, pool, managed and pinned memory, all of it on the host's heap. */
#include "state.h"

enum kind { DEVICE, POOL, GRAPH, MANAGED, PINNED };

struct allocation {
    struct allocation *prev, *next;
    char *data;
    size_t size;
    enum kind kind;
    CUcontext context;
};

static struct allocation *allocations;

static struct allocation *allocation_at(CUdeviceptr address)
{
    struct allocation *allocation;
    DL_FOREACH (allocations, allocation)
        if (address - (uintptr_t)allocation->data < allocation->size)
            break;
    return allocation;
}

static CUresult allocate(CUcontext context, size_t size, enum kind kind, CUdeviceptr *out)
{
    void *data;
    if (!size)
        return CUDA_ERROR_INVALID_VALUE;
    if (posix_memalign(&data, 256, size))
        return CUDA_ERROR_OUT_OF_MEMORY;
    struct allocation *allocation = need(malloc(sizeof *allocation));
    *allocation = (struct allocation){.data = memset(data, 0, size), .size = size, .kind = kind};
    allocation->context = context->owner;
    context->device->allocated += size;
    DL_PREPEND(allocations, allocation);
    *out = (uintptr_t)data;
    return CUDA_SUCCESS;
}

static CUresult allocate_in_current(size_t size, enum kind kind, CUdeviceptr *out)
{
    CUcontext context;
    TRY(context_current(&context));
    TRY(capture_check_unsafe_call());
    return allocate(context, size, kind, out);
}

static void discard(struct allocation *allocation)
{
    allocation->context->device->allocated -= allocation->size;
    DL_DELETE(allocations, allocation);
    free(allocation->data);
    free(allocation);
}

static CUresult free_at(CUdeviceptr address)
{
    struct allocation *allocation = allocation_at(address);
    if (!allocation)
        return address ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
    device_wait(allocation->context->device);
    discard(allocation);
    return CUDA_SUCCESS;
}

void memory_drop_context(CUcontext context)
{
    struct allocation *allocation, *next;
    DL_FOREACH_SAFE (allocations, allocation, next)
        if (allocation->context == context && allocation->kind != POOL && allocation->kind != GRAPH)
            discard(allocation);
}

CUresult cuMemAlloc(CUdeviceptr *out, size_t size)
{
    ENTER();
    return allocate_in_current(size, DEVICE, out);
}

CUresult cuMemAllocManaged(CUdeviceptr *out, size_t size, unsigned flags)
{
    (void)flags;
    ENTER();
    return allocate_in_current(size, MANAGED, out);
}

CUresult cuMemAllocHost(void **out, size_t size)
{
    ENTER();
    CUdeviceptr address;
    TRY(allocate_in_current(size, PINNED, &address));
    *out = (void *)address;
    return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void **out, size_t size, unsigned flags)
{
    (void)flags;
    return cuMemAllocHost(out, size);
}

CUresult cuMemAllocAsync(CUdeviceptr *out, size_t size, CUstream handle)
{
    ENTER();
    CUstream stream;
    TRY(stream_find(handle, &stream));
    return allocate(&stream->context->device->primary, size, stream->capture.graph ? GRAPH : POOL, out);
}

CUresult cuMemFree(CUdeviceptr address)
{
    ENTER();
    return free_at(address);
}

CUresult cuMemFreeHost(void *address)
{
    return cuMemFree((uintptr_t)address);
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream handle)
{
    ENTER();
    CUstream stream;
    TRY(stream_find(handle, &stream));
    return stream->capture.graph ? CUDA_SUCCESS : free_at(address);
}

static CUresult describe(const struct allocation *allocation, CUdeviceptr address, CUpointer_attribute what, void *out)
{
    bool on_host = allocation && allocation->kind == PINNED;
    bool managed = allocation && allocation->kind == MANAGED;
    switch (what) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
        *(CUcontext *)out = allocation && allocation->kind != POOL ? allocation->context : NULL;
        return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        *(unsigned *)out = !allocation ? 0 : on_host ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
        return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
        *(CUdeviceptr *)out = allocation ? address : 0;
        return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
        *(unsigned *)out = managed;
        return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        *(int *)out = allocation ? allocation->context->device->ordinal : CU_DEVICE_INVALID;
        return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
        *(CUdeviceptr *)out = allocation ? (uintptr_t)allocation->data : 0;
        return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
        *(size_t *)out = allocation ? allocation->size : 0;
        return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_MAPPED:
        *(unsigned *)out = allocation != NULL;
        return CUDA_SUCCESS;
    default:
        violation("pointer attribute %d is not simulated", what);
    }
}

/* A module's variable is device memory too, but what a capture allocated is not known. */
static const struct allocation *memory_at(CUdeviceptr address, struct allocation *variable)
{
    const struct allocation *allocation = allocation_at(address);
    if (allocation || !address)
        return allocation && allocation->kind == GRAPH ? NULL : allocation;
    struct placed_variable found = modules_variable_at((void *)address);
    *variable = (struct allocation){.data = found.data, .size = found.size, .kind = DEVICE, .context = found.context};
    return variable->context ? variable : NULL;
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *attributes, void **data, CUdeviceptr address)
{
    ENTER();
    struct allocation variable;
    const struct allocation *allocation = memory_at(address, &variable);
    for (unsigned i = 0; i < count; i++)
        TRY(describe(allocation, address, attributes[i], data[i]));
    return CUDA_SUCCESS;
}

CUresult cuPointerGetAttribute(void *data, CUpointer_attribute attribute, CUdeviceptr address)
{
    ENTER();
    struct allocation variable;
    const struct allocation *allocation = memory_at(address, &variable);
    return allocation ? describe(allocation, address, attribute, data) : CUDA_ERROR_INVALID_VALUE;
}

/* ---- Copies and fills. A copy within the device is queued, as is any in a capture. The rest wait for their stream,
 * which keeps them in order. ---- */

static bool is_on_device(CUdeviceptr address)
{
    struct allocation variable;
    return memory_at(address, &variable) != NULL;
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream handle)
{
    ENTER();
    CUstream stream;
    TRY(stream_find(handle, &stream));
    bool is_captured = stream->capture.status != CU_STREAM_CAPTURE_STATUS_NONE;
    if (!is_captured && !(stream->queue && is_on_device(to) && is_on_device(from)))
        TRY(stream_wait(handle));
    if (size == 0)
        return CUDA_SUCCESS;
    struct work *work = need(malloc(sizeof *work));
    *work = (struct work){.copy = {(void *)to, (const void *)from, size}};
    if (is_captured)
        return capture_add(stream, work);
    stream_submit(stream, work);
    return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t size, CUstream stream)
{
    return cuMemcpyAsync(to, (uintptr_t)from, size, stream);
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t size, CUstream stream)
{
    return cuMemcpyAsync((uintptr_t)to, from, size, stream);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream)
{
    return cuMemcpyAsync(to, from, size, stream);
}

CUresult cuMemcpyDtoD(CUdeviceptr to, CUdeviceptr from, size_t size)
{
    TRY(cuStreamSynchronize(NULL));
    return cuMemcpyAsync(to, from, size, NULL);
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t size)
{
    return cuMemcpyDtoD(to, (uintptr_t)from, size);
}

CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t size)
{
    return cuMemcpyDtoD((uintptr_t)to, from, size);
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t count, CUstream handle)
{
    ENTER();
    CUstream stream;
    TRY(stream_wait(handle));
    TRY(stream_find(handle, &stream));
    stream->is_filling = true;
    if (count)
        memset((void *)to, value, count);
    return CUDA_SUCCESS;
}

CUresult cuMemsetD32Async(CUdeviceptr to, unsigned value, size_t count, CUstream stream)
{
    ENTER();
    TRY(stream_wait(stream));
    for (size_t i = 0; i < count; i++)
        ((unsigned *)to)[i] = value;
    return CUDA_SUCCESS;
}

CUresult cuMemsetD8(CUdeviceptr to, unsigned char value, size_t count)
{
    return cuMemsetD8Async(to, value, count, NULL);
}

CUresult cuMemsetD32(CUdeviceptr to, unsigned value, size_t count)
{
    return cuMemsetD32Async(to, value, count, NULL);
}

/* No simulated device has TMA. This lets a program that uses it be linked. */
CUresult cuTensorMapEncodeTiled(CUtensorMap *tensorMap, CUtensorMapDataType tensorDataType, cuuint32_t tensorRank,
                                void *globalAddress, const cuuint64_t *globalDim, const cuuint64_t *globalStrides,
                                const cuuint32_t *boxDim, const cuuint32_t *elementStrides,
                                CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion l2Promotion, CUtensorMapFloatOOBfill oobFill)
{
    (void)tensorMap, (void)tensorDataType, (void)tensorRank, (void)globalAddress, (void)globalDim, (void)globalStrides;
    (void)boxDim, (void)elementStrides, (void)interleave, (void)swizzle, (void)l2Promotion, (void)oobFill;
    return CUDA_ERROR_NOT_SUPPORTED;
}
