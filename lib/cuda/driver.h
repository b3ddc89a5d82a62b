/* The CUDA driver, loaded at run time. These declarations stand in for cuda.h, which a build need not have;
 * tests/cuda/driver_abi.c holds them against it. */
#pragma once

#include "base/error.h"

#include <stdbool.h>

typedef struct CUctx_st *cu_context;
typedef struct CUevent_st *cu_event;
typedef struct CUfunc_st *cu_function;
typedef struct CUgraph_st *cu_graph;
typedef struct CUlinkState_st *cu_link;
typedef struct CUmod_st *cu_module;
typedef struct CUstream_st *cu_stream;
typedef struct CUuserObject_st *cu_user_object;
typedef unsigned long long cu_id;

enum {
    DRV_ERROR_INVALID_VALUE = 1,
    DRV_ERROR_OUT_OF_MEMORY = 2,
    DRV_ERROR_INVALID_IMAGE = 200,
    DRV_ERROR_INVALID_CONTEXT = 201,
    DRV_ERROR_NO_BINARY_FOR_GPU = 209,
    DRV_ERROR_INVALID_PTX = 218,
    DRV_ERROR_JIT_COMPILER_NOT_FOUND = 221,
    DRV_ERROR_UNSUPPORTED_PTX_VERSION = 222,
    DRV_ERROR_JIT_COMPILATION_DISABLED = 223,
    DRV_ERROR_INVALID_HANDLE = 400,
    DRV_ERROR_NOT_FOUND = 500,
    DRV_ERROR_NOT_READY = 600,
    DRV_ERROR_ILLEGAL_ADDRESS = 700,
    DRV_ERROR_LAUNCH_TIMEOUT = 702,
    DRV_ERROR_CONTEXT_IS_DESTROYED = 709,
    DRV_ERROR_ASSERT = 710,
    DRV_ERROR_HARDWARE_STACK_ERROR = 714,
    DRV_ERROR_LAUNCH_FAILED = 719,
    DRV_ERROR_STREAM_CAPTURE_UNSUPPORTED = 900,

    DRV_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT = 16,
    DRV_DEVICE_ATTRIBUTE_L2_CACHE_SIZE = 38,
    DRV_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75,
    DRV_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76,
    DRV_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS = 88,
    DRV_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN = 97,

    DRV_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK = 0,
    DRV_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES = 1,
    DRV_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8,
    DRV_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT = 9,
    DRV_FUNC_ATTRIBUTE_CLUSTER_SIZE_MUST_BE_SET = 10,
    DRV_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH = 11,
    DRV_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT = 12,
    DRV_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH = 13,

    DRV_POINTER_ATTRIBUTE_CONTEXT = 1,
    DRV_POINTER_ATTRIBUTE_MEMORY_TYPE = 2,
    DRV_POINTER_ATTRIBUTE_IS_MANAGED = 8,
    DRV_POINTER_ATTRIBUTE_DEVICE_ORDINAL = 9,
    DRV_POINTER_ATTRIBUTE_RANGE_START_ADDR = 11,
    DRV_POINTER_ATTRIBUTE_RANGE_SIZE = 12,
    DRV_POINTER_ATTRIBUTE_MAPPED = 13,
    DRV_MEMORYTYPE_HOST = 1,

    DRV_LAUNCH_ATTRIBUTE_COOPERATIVE = 2,
    DRV_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION = 4,
    DRV_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION = 6,
    DRV_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE = 13,

    DRV_JIT_ERROR_LOG_BUFFER = 5,
    DRV_JIT_ERROR_LOG_BUFFER_SIZE_BYTES = 6,
    DRV_JIT_GLOBAL_SYMBOL_NAMES = 17,
    DRV_JIT_GLOBAL_SYMBOL_ADDRESSES = 18,
    DRV_JIT_GLOBAL_SYMBOL_COUNT = 19,
    DRV_JIT_INPUT_PTX = 1,

    DRV_EVENT_DISABLE_TIMING = 2,
    DRV_STREAM_NON_BLOCKING = 1,
    DRV_STREAM_LEGACY = 1,
    DRV_STREAM_PER_THREAD = 2,
    DRV_STREAM_CAPTURE_STATUS_ACTIVE = 1,
    DRV_STREAM_CAPTURE_MODE_RELAXED = 2,
    DRV_USER_OBJECT_NO_DESTRUCTOR_SYNC = 1,
    DRV_GRAPH_USER_OBJECT_MOVE = 1,
};

struct cu_launch_attribute {
    int id;
    _Alignas(8) unsigned value[16];
};

struct cu_launch_config {
    kiln_dim3 grid, block;
    unsigned shared_bytes;
    cu_stream stream;
    struct cu_launch_attribute *attributes;
    unsigned attribute_count;
};

/* Name, symbol suffix and parameters of each function that every driver from 12.0 has. */
#define DRIVER_FUNCTIONS(X)                                                                                            \
    X(cuInit, "", (unsigned))                                                                                          \
    X(cuDriverGetVersion, "", (int *))                                                                                 \
    X(cuGetErrorName, "", (int, const char **))                                                                        \
    X(cuDeviceGetCount, "", (int *))                                                                                   \
    X(cuDeviceGet, "", (int *, int))                                                                                   \
    X(cuDeviceGetName, "", (char *, int, int))                                                                         \
    X(cuDeviceGetAttribute, "", (int *, int, int))                                                                     \
    X(cuDevicePrimaryCtxGetState, "", (int, unsigned *, int *))                                                        \
    X(cuDevicePrimaryCtxRetain, "", (cu_context *, int))                                                               \
    X(cuDevicePrimaryCtxRelease, "_v2", (int))                                                                         \
    X(cuCtxGetCurrent, "", (cu_context *))                                                                             \
    X(cuCtxGetId, "", (cu_context, cu_id *))                                                                           \
    X(cuCtxGetDevice, "", (int *))                                                                                     \
    X(cuCtxPushCurrent, "_v2", (cu_context))                                                                           \
    X(cuCtxPopCurrent, "_v2", (cu_context *))                                                                          \
    X(cuCtxSynchronize, "", (void))                                                                                    \
    X(cuStreamCreate, "", (cu_stream *, unsigned))                                                                     \
    X(cuStreamDestroy, "_v2", (cu_stream))                                                                             \
    X(cuStreamSynchronize, "", (cu_stream))                                                                            \
    X(cuStreamGetCtx, "", (cu_stream, cu_context *))                                                                   \
    X(cuStreamWaitEvent, "", (cu_stream, cu_event, unsigned))                                                          \
    X(cuEventCreate, "", (cu_event *, unsigned))                                                                       \
    X(cuEventRecord, "", (cu_event, cu_stream))                                                                        \
    X(cuEventQuery, "", (cu_event))                                                                                    \
    X(cuEventElapsedTime, "", (float *, cu_event, cu_event))                                                           \
    X(cuMemsetD8Async, "", (unsigned long long, unsigned char, size_t, cu_stream))                                     \
    X(cuEventDestroy, "_v2", (cu_event))                                                                               \
    X(cuMemAllocAsync, "", (unsigned long long *, size_t, cu_stream))                                                  \
    X(cuMemFreeAsync, "", (unsigned long long, cu_stream))                                                             \
    X(cuMemcpyHtoDAsync, "_v2", (unsigned long long, const void *, size_t, cu_stream))                                 \
    X(cuPointerGetAttributes, "", (unsigned, const int *, void **, unsigned long long))                                \
    X(cuMemcpyAsync, "", (unsigned long long, unsigned long long, size_t, cu_stream))                                  \
    X(cuLinkCreate, "_v2", (unsigned, int *, void **, cu_link *))                                                      \
    X(cuLinkAddData, "_v2", (cu_link, int, const void *, size_t, const char *, unsigned, int *, void **))              \
    X(cuLinkComplete, "", (cu_link, void **, size_t *))                                                                \
    X(cuLinkDestroy, "", (cu_link))                                                                                    \
    X(cuModuleLoadData, "", (cu_module *, const void *))                                                               \
    X(cuModuleLoadDataEx, "", (cu_module *, const void *, unsigned, int *, void **))                                   \
    X(cuModuleUnload, "", (cu_module))                                                                                 \
    X(cuModuleGetFunction, "", (cu_function *, cu_module, const char *))                                               \
    X(cuModuleGetGlobal, "_v2", (unsigned long long *, size_t *, cu_module, const char *))                             \
    X(cuFuncGetAttribute, "", (int *, int, cu_function))                                                               \
    X(cuFuncSetAttribute, "", (cu_function, int, int))                                                                 \
    X(cuOccupancyMaxPotentialBlockSize, "", (int *, int *, cu_function, size_t (*)(int), size_t, int))                 \
    X(cuLaunchKernel, "",                                                                                              \
      (cu_function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, cu_stream, void **,          \
       void **))                                                                                                       \
    X(cuLaunchKernelEx, "", (const struct cu_launch_config *, cu_function, void **, void **))                          \
    X(cuStreamIsCapturing, "", (cu_stream, int *))                                                                     \
    X(cuStreamGetCaptureInfo, "_v2", (cu_stream, int *, uint64_t *, cu_graph *, const void **, size_t *))              \
    X(cuThreadExchangeStreamCaptureMode, "", (int *))                                                                  \
    X(cuUserObjectCreate, "", (cu_user_object *, void *, void (*)(void *), unsigned, unsigned))                        \
    X(cuUserObjectRelease, "", (cu_user_object, unsigned))                                                             \
    X(cuGraphRetainUserObject, "", (cu_graph, cu_user_object, unsigned, unsigned))                                     \
    X(cuOccupancyMaxActiveClusters, "", (int *, cu_function, const struct cu_launch_config *))

struct driver {
    /* From CUDA 13, a launch goes to its stream's context whichever is current. Before, that one has to be current. */
    bool launch_follows_stream;
#define DECLARE(name, suffix, parameters) int(*name) parameters;
    DRIVER_FUNCTIONS(DECLARE)
#undef DECLARE
    /* NULL in a driver that lacks them. */
    int (*cuStreamGetId)(cu_stream, cu_id *);
    int (*cuFuncGetParamInfo)(cu_function, size_t, size_t *, size_t *);
    int (*cuStreamGetCtx_v2)(cu_stream, cu_context *, void **);
};

/* Loads and initialises the driver, which starts no context. KILN_ERROR_UNAVAILABLE says where it looked. */
kiln_status driver_load(const char *const *environment, struct driver *driver);

/* 1000 * major + 10 * minor, or 0 if there is no driver. It does not initialise CUDA, so a forked child still can. */
uint32_t driver_version(const char *const *environment);
/* Whether the process has it already, so that asking its version costs nothing. */
bool driver_is_loaded(const char *const *environment);

__attribute__((cold)) void driver_set_error(const struct driver *driver, const char *call, int result);

static inline kiln_status driver_check(const struct driver *driver, const char *call, int result)
{
    if (result == 0)
        return KILN_OK;
    driver_set_error(driver, call, result);
    if (result == DRV_ERROR_INVALID_CONTEXT || result == DRV_ERROR_CONTEXT_IS_DESTROYED)
        return KILN_ERROR_CONTEXT;
    return result == DRV_ERROR_OUT_OF_MEMORY ? KILN_ERROR_NO_MEMORY : KILN_ERROR_DRIVER;
}

#define DRIVER_CALL(driver, function, ...) driver_check((driver), #function, (driver)->function(__VA_ARGS__))
