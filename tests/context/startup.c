/* The first call in a process. Each test has a process of its own, and leaves its cache alive at exit. */
#include "rigs/driver/rig.h"

#include <stdlib.h>

static kiln_status touch(kiln_kernel *kernel)
{
    return kiln_launch(kernel, KILN_LAUNCH_CONFIG(.grid.x = 1, .block.x = 1), NULL, 0);
}

static void assert_only_active_primary_is(CUdevice expected)
{
    int count = 0;
    CU(cuDeviceGetCount(&count));
    for (CUdevice device = 0; device < count; device++) {
        assert_int_equal(primary_is_active(device), device == expected);
        if (sim && device != expected)
            assert_int_equal(sim->contexts_started(device), 0);
    }
}

FRESH_TEST(first_call_initialises_cuda_and_uses_device_0)
{
    USE_CACHE();
    kiln_kernel *kernel = tagged(100, "touch");
    assert_ok(touch(kernel));
    assert_null(current());
    assert_only_active_primary_is(0);
    assert_int_equal(runs_in(kernel, primary_of(0)), 1);
}

FRESH_TEST(first_call_keeps_the_callers_device_and_touches_no_other)
{
    need_devices(2);
    CUdevice device = sim ? 2 : 1;
    CU(cuCtxSetCurrent(primary_of(device)));
    USE_CACHE();
    assert_runs_in(tagged(100, "put"), 100, primary_of(device));
    assert_ok(kiln_cache_trim(cache));
    destroy_cache();
    assert_ptr_equal(current(), primary_of(device));
    assert_only_active_primary_is(device);
}

FRESH_TEST(first_call_in_a_created_context_starts_no_primary)
{
    CU(cuCtxSetCurrent(new_context(0)));
    USE_CACHE();
    assert_runs_in(tagged(100, "put"), 100, current());
    destroy_cache();
    assert_false(primary_is_active(0));
    if (sim)
        assert_int_equal(sim->contexts_started(0), 1);
}

FRESH_TEST(bare_thread_takes_the_only_active_primary)
{
    CUcontext context = primary_of(1);
    USE_CACHE();
    assert_runs_in(tagged(100, "put"), 100, context);
    assert_only_active_primary_is(1);
}

static void use_cuda(void)
{
    USE_CACHE();
    assert_runs_in(tagged(100, "put"), 100, primary_of(0));
}

FRESH_TEST(parent_that_only_compiled_can_fork_children_that_use_cuda)
{
    uint32_t modes[] = {0, KILN_CACHE_IN_PROCESS};
    for (size_t i = 0; i < 2; i++) {
        int count;
        USE_COLD_CACHE(.flags = modes[i]);
        assert_ok(kiln_kernel_compile(tagged(100, "put"), "sm_80"));
        assert_ok(kiln_kernel_code(tagged(100, "put"), "compute_80", &(kiln_code){.struct_size = sizeof(kiln_code)}));
        assert_ok(kiln_cache_trim(cache));
        destroy_cache();
        assert_int_equal(cuDeviceGetCount(&count), CUDA_ERROR_NOT_INITIALIZED);
    }
    assert_int_equal(status_of_child(use_cuda), 0);
}

FRESH_TEST(missing_driver_is_named_and_compiling_still_works)
{
    setenv("KILN_DRIVER", "/nonexistent/libcuda.so.1", 1);
    USE_CACHE();
    kiln_kernel *kernel = tagged(100, "touch");
    assert_fails(touch(kernel), KILN_ERROR_UNAVAILABLE, "/nonexistent/libcuda.so.1");
    assert_status(kiln_kernel_compile(kernel, NULL), KILN_ERROR_UNAVAILABLE);
    assert_ok(kiln_kernel_compile(kernel, "sm_90"));
}

FRESH_TEST(library_that_is_not_a_driver_is_refused)
{
    setenv("KILN_DRIVER", "libm.so.6", 1);
    USE_CACHE();
    assert_fails(touch(tagged(100, "touch")), KILN_ERROR_UNAVAILABLE, "cuInit");
}

FRESH_TEST(host_with_no_device_is_told_so)
{
    setenv("KILN_SIM_DEVICES", "", 1);
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    USE_CACHE();
    assert_fails(touch(tagged(100, "touch")), KILN_ERROR_UNAVAILABLE, "CUDA_ERROR_NO_DEVICE");
}

FRESH_TEST(failed_start_is_tried_again)
{
    need_simulator();
    USE_CACHE();
    sim->fail_calls("cuInit", 0, 1, CUDA_ERROR_OUT_OF_MEMORY);
    assert_int_not_equal(touch(tagged(100, "touch")), KILN_OK);
    assert_contains(kiln_error_message(), "CUDA_ERROR_OUT_OF_MEMORY");
    assert_ok(touch(tagged(100, "touch")));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(first_call_initialises_cuda_and_uses_device_0),
        cmocka_unit_test(first_call_keeps_the_callers_device_and_touches_no_other),
        cmocka_unit_test(first_call_in_a_created_context_starts_no_primary),
        cmocka_unit_test(bare_thread_takes_the_only_active_primary),
        cmocka_unit_test(parent_that_only_compiled_can_fork_children_that_use_cuda),
        cmocka_unit_test(missing_driver_is_named_and_compiling_still_works),
        cmocka_unit_test(library_that_is_not_a_driver_is_refused),
        cmocka_unit_test(host_with_no_device_is_told_so),
        cmocka_unit_test(failed_start_is_tried_again),
    };
    return FRESH_RUN(tests);
}
