/* Holds the library's own declarations of the driver against cuda.h. */
#include "cuda/driver.h"
#include "support/check.h"

#include <cuda.h>

#define SAME(prefix, name) assert_int_equal(DRV_##name, (uintptr_t)prefix##_##name)
#define SAME_PLACE(ours, our_field, theirs, their_field)                                                               \
    assert_int_equal(offsetof(struct ours, our_field), offsetof(theirs, their_field))

TEST(driver_constants_match_cuda_h)
{
    SAME(CUDA, ERROR_INVALID_VALUE);
    SAME(CUDA, ERROR_OUT_OF_MEMORY);
    SAME(CUDA, ERROR_INVALID_CONTEXT);
    SAME(CUDA, ERROR_INVALID_HANDLE);
    SAME(CUDA, ERROR_NOT_FOUND);
    SAME(CUDA, ERROR_CONTEXT_IS_DESTROYED);
    SAME(CUDA, ERROR_NOT_READY);
    SAME(CUDA, ERROR_ILLEGAL_ADDRESS);
    SAME(CUDA, ERROR_LAUNCH_TIMEOUT);
    SAME(CUDA, ERROR_ASSERT);
    SAME(CUDA, ERROR_HARDWARE_STACK_ERROR);
    SAME(CUDA, ERROR_LAUNCH_FAILED);
    SAME(CU, DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
    SAME(CU, DEVICE_ATTRIBUTE_L2_CACHE_SIZE);
    SAME(CU, DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
    SAME(CU, DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
    SAME(CU, DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS);
    SAME(CU, DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
    SAME(CU, FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
    SAME(CU, FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
    SAME(CU, FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
    SAME(CU, FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT);
    SAME(CU, FUNC_ATTRIBUTE_CLUSTER_SIZE_MUST_BE_SET);
    SAME(CU, FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH);
    SAME(CU, FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT);
    SAME(CU, FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH);
#if CUDA_VERSION >= 12040
    SAME(CU, LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE);
#endif
    SAME(CUDA, ERROR_STREAM_CAPTURE_UNSUPPORTED);
    SAME(CU, POINTER_ATTRIBUTE_CONTEXT);
    SAME(CU, POINTER_ATTRIBUTE_MEMORY_TYPE);
    SAME(CU, POINTER_ATTRIBUTE_IS_MANAGED);
    SAME(CU, POINTER_ATTRIBUTE_DEVICE_ORDINAL);
    SAME(CU, POINTER_ATTRIBUTE_RANGE_START_ADDR);
    SAME(CU, POINTER_ATTRIBUTE_RANGE_SIZE);
    SAME(CU, POINTER_ATTRIBUTE_MAPPED);
    SAME(CU, MEMORYTYPE_HOST);
    SAME(CU, LAUNCH_ATTRIBUTE_COOPERATIVE);
    SAME(CU, LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION);
    SAME(CU, LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION);
    SAME(CUDA, ERROR_INVALID_IMAGE);
    SAME(CUDA, ERROR_NO_BINARY_FOR_GPU);
    SAME(CUDA, ERROR_INVALID_PTX);
    SAME(CUDA, ERROR_JIT_COMPILER_NOT_FOUND);
    SAME(CUDA, ERROR_UNSUPPORTED_PTX_VERSION);
    SAME(CUDA, ERROR_JIT_COMPILATION_DISABLED);
    SAME(CU, JIT_ERROR_LOG_BUFFER);
    SAME(CU, JIT_ERROR_LOG_BUFFER_SIZE_BYTES);
    SAME(CU, JIT_GLOBAL_SYMBOL_NAMES);
    SAME(CU, JIT_GLOBAL_SYMBOL_ADDRESSES);
    SAME(CU, JIT_GLOBAL_SYMBOL_COUNT);
    SAME(CU, JIT_INPUT_PTX);
    SAME(CU, EVENT_DISABLE_TIMING);
    SAME(CU, STREAM_NON_BLOCKING);
    SAME(CU, STREAM_LEGACY);
    SAME(CU, STREAM_PER_THREAD);
    SAME(CU, STREAM_CAPTURE_STATUS_ACTIVE);
    SAME(CU, STREAM_CAPTURE_MODE_RELAXED);
    SAME(CU, USER_OBJECT_NO_DESTRUCTOR_SYNC);
    SAME(CU, GRAPH_USER_OBJECT_MOVE);
}

TEST(driver_structs_match_cuda_h)
{
    assert_int_equal(sizeof(struct cu_launch_attribute), sizeof(CUlaunchAttribute));
    assert_int_equal(sizeof(struct cu_launch_config), sizeof(CUlaunchConfig));
    SAME_PLACE(cu_launch_attribute, value, CUlaunchAttribute, value);
    SAME_PLACE(cu_launch_config, block, CUlaunchConfig, blockDimX);
    SAME_PLACE(cu_launch_config, shared_bytes, CUlaunchConfig, sharedMemBytes);
    SAME_PLACE(cu_launch_config, stream, CUlaunchConfig, hStream);
    SAME_PLACE(cu_launch_config, attributes, CUlaunchConfig, attrs);
    SAME_PLACE(cu_launch_config, attribute_count, CUlaunchConfig, numAttrs);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(driver_constants_match_cuda_h),
        cmocka_unit_test(driver_structs_match_cuda_h),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
