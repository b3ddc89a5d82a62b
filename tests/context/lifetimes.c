/* Contexts that die and come back, and handles that outlive things. The simulator aborts on any touch of the dead. */
#include "rigs/driver/rig.h"

TEST(kernel_is_loaded_again_after_a_device_reset)
{
    kiln_kernel *kernel = tagged(100, "add<1>");
    assert_runs_in(kernel, 101, primary);
    CU(cuDevicePrimaryCtxReset(0));
    revive_primary(0);
    assert_runs_in(kernel, 101, primary);
    assert_int_equal(runs_in(kernel, primary), 1);
    assert_int_equal(stats_of(cache).module_loads, 2);
    assert_int_equal(stats_of(cache).modules, 1);
}

TEST(reset_context_is_an_error_until_its_device_is_named)
{
    need_no_compute_sanitizer();
    kiln_kernel *kernel = tagged(100, "touch");
    kiln_launch_config config = CONFIG(.grid.x = 1, .block.x = 1, .target.device = KILN_DEVICE(0));
    for (int round = 0; round < 2; round++) {
        assert_ok(kiln_launch(kernel, &config, NULL, 0));
        CU(cuDevicePrimaryCtxReset(0));
        assert_status(kiln_launch(kernel, KILN_LAUNCH_CONFIG(.grid.x = 1, .block.x = 1), NULL, 0), KILN_ERROR_CONTEXT);
        assert_false(primary_is_active(0));
        assert_ok(kiln_launch(kernel, &config, NULL, 0));
        assert_ptr_equal(current(), primary);
        assert_int_equal(runs_in(kernel, primary), 1);
    }
}

TEST(bare_thread_survives_a_device_reset)
{
    kiln_kernel *kernel = tagged(100, "touch");
    CU(cuCtxSetCurrent(NULL));
    for (int round = 0; round < 2; round++) {
        CU(cuDevicePrimaryCtxReset(0));
        assert_ok(kiln_launch(kernel, KILN_LAUNCH_CONFIG(.grid.x = 1, .block.x = 1), NULL, 0));
        assert_null(current());
        assert_int_equal(runs_in(kernel, primary), 1);
    }
}

TEST(new_context_at_a_dead_ones_address_gets_its_own_module)
{
    kiln_kernel *kernel = tagged(100, "put");
    CUcontext last = NULL;
    for (int round = 0; round < 3; round++) {
        CUcontext context = new_context(0);
        if (sim && last)
            assert_ptr_equal(context, last);
        assert_runs_in(kernel, 100, context, .target.context = context);
        destroy_context(last = context);
    }
    assert_int_equal(stats_of(cache).module_loads, 3);
    if (sim)
        assert_int_equal(stats_of(cache).modules, 1);
}

TEST(address_that_returns_on_another_device_gets_that_devices_code)
{
    kiln_kernel *kernel = tagged(100, "put");
    for (CUdevice device = 0; device < 2; device++) {
        CUcontext context = new_context(device);
        assert_runs_in(kernel, 100, context, .target = {.context = context, .device = KILN_DEVICE(device)});
        destroy_context(context);
    }
}

TEST(context_at_a_dead_green_ones_address_is_not_taken_for_green)
{
    kiln_kernel *kernel = tagged(100, "put");
    struct green green = new_green();
    assert_runs_in(kernel, 100, green.context, .target.context = green.context);
    destroy_green(green);
    CUcontext context = new_context(0);
    assert_runs_in(kernel, 100, context, .target.context = context);
}

TEST(current_context_destroyed_by_another_thread_is_an_error)
{
    need_no_compute_sanitizer();
    kiln_kernel *kernel = tagged(100, "put");
    CUcontext context = new_context(0);
    CU(cuCtxPushCurrent(context));
    assert_runs_in(kernel, 100, context);
    destroy_context_on_another_thread(context);
    assert_status(launch_put(kernel, CONFIG(), NULL, 0), KILN_ERROR_CONTEXT);
    assert_ok(kiln_cache_trim(cache));
    assert_ptr_equal(current(), context);
    CU(cuCtxPopCurrent(&context));
    assert_runs_in(kernel, 100, primary);
}

TEST(trim_does_not_touch_a_current_context_that_another_thread_destroyed)
{
    need_no_compute_sanitizer();
    CUcontext context = new_context(0);
    CU(cuCtxPushCurrent(context));
    use_once(100);
    destroy_context_on_another_thread(context);
    assert_ok(kiln_cache_trim(cache));
    assert_int_equal(stats_of(cache).modules, 0);
    CU(cuCtxPopCurrent(&context));
}

static void load_held_and_idle_modules(CUcontext context)
{
    CU(cuCtxPushCurrent(context));
    assert_runs_in(tagged(100, "put"), 100, context);
    use_once(200);
    CU(cuCtxPopCurrent(&context));
}

TEST(trim_and_destroy_never_touch_a_dead_context)
{
    CUcontext context = new_context(0);
    load_held_and_idle_modules(context);
    destroy_context(context);
    assert_ok(kiln_cache_trim(cache));
    assert_int_equal(stats_of(cache).modules, 1);
    destroy_cache();
}

TEST(trim_and_destroy_do_not_revive_a_reset_primary)
{
    load_held_and_idle_modules(primary);
    CU(cuDevicePrimaryCtxReset(0));
    assert_ok(kiln_cache_trim(cache));
    assert_false(primary_is_active(0));
    destroy_cache();
    assert_false(primary_is_active(0));
}

TEST(modules_from_before_a_reset_are_not_unloaded_from_the_new_primary)
{
    load_held_and_idle_modules(primary);
    CU(cuDevicePrimaryCtxReset(0));
    revive_primary(0);
    unsigned long unloads = sim ? sim->calls("cuModuleUnload") : 0;
    assert_ok(kiln_cache_trim(cache));
    destroy_cache();
    if (sim)
        assert_int_equal(sim->calls("cuModuleUnload"), unloads);
    CU(cuCtxSynchronize());
}

TEST(notice_drops_a_contexts_records_for_held_kernels_too)
{
    CUcontext context = new_context(0);
    load_held_and_idle_modules(context);
    load_held_and_idle_modules(primary);
    assert_ok(kiln_cache_forget_context(cache, context));
    assert_int_equal(stats_of(cache).modules, 2);
    destroy_context(context);
    assert_runs_in(tagged(100, "put"), 100, primary);
    assert_int_equal(stats_of(cache).module_loads, 4);
    assert_ok(kiln_cache_forget_context(cache, new_context(0)));
}

TEST(notice_for_a_green_context_leaves_its_primarys_modules)
{
    kiln_kernel *kernel = tagged(100, "add<1>");
    struct green green = new_green();
    assert_runs_in(kernel, 101, green.context, .target.context = green.context);
    assert_ok(kiln_cache_forget_context(cache, green.context));
    destroy_green(green);
    assert_int_equal(runs_in(kernel, primary), 1);
}

TEST(primary_that_kiln_started_is_released_with_the_cache)
{
    need_devices(2);
    kiln_launch_config config = CONFIG(.grid.x = 1, .block.x = 1, .target.device = KILN_DEVICE(1));
    assert_ok(kiln_launch(tagged(100, "touch"), &config, NULL, 0));
    assert_true(primary_is_active(1));
    destroy_cache();
    assert_false(primary_is_active(1));
}

TEST(handles_can_be_released_after_their_cache)
{
    kiln_program *program;
    assert_ok(kiln_program_create(cache, KILN_PROGRAM_DESC(.source = "__global__ void idle() {}"), &program));
    kiln_kernel *kernel = tagged(100, "put");
    assert_runs_in(kernel, 100, primary);
    destroy_cache();
    if (sim)
        assert_int_equal(sim->modules(primary), 0);
    release(kernel);
    kiln_program_release(program);
}

TEST(two_caches_do_not_disturb_each_other)
{
    kiln_cache *second;
    kiln_kernel *kernel = tagged(100, "add<1>"), *twin;
    assert_ok(kiln_cache_create(KILN_CACHE_OPTIONS(.directory = shared_directory()), &second));
    assert_ok(tagged_kernel(second, 100, "add<1>", &twin));
    assert_runs_in(kernel, 101, primary, .target.device = KILN_DEVICE(0));
    assert_runs_in(twin, 101, primary, .target.device = KILN_DEVICE(0));
    assert_status(launch_put(kernel, CONFIG(.fallback = twin), NULL, 0), KILN_ERROR_INVALID);
    kiln_kernel_release(twin);
    kiln_cache_destroy(second);
    assert_runs_in(kernel, 101, primary);
    assert_int_equal(runs_in(kernel, primary), 2);
}

TEST(one_kernel_serves_many_contexts_at_once)
{
    enum { CONTEXTS = 40 };
    need_simulator();
    kiln_kernel *kernel = tagged(100, "add<1>");
    CUcontext contexts[CONTEXTS];
    for (int i = 0; i < CONTEXTS; i++)
        contexts[i] = new_context(i % 3);
    for (int i = 0; i < 2 * CONTEXTS; i++)
        assert_runs_in(kernel, 101, contexts[i % CONTEXTS], .target.context = contexts[i % CONTEXTS]);
    for (int i = 0; i < CONTEXTS; i++)
        assert_int_equal(runs_in(kernel, contexts[i]), 2);
    assert_int_equal(stats_of(cache).module_loads, CONTEXTS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(kernel_is_loaded_again_after_a_device_reset),
        RIG_TEST(reset_context_is_an_error_until_its_device_is_named),
        RIG_TEST(bare_thread_survives_a_device_reset),
        RIG_TEST(new_context_at_a_dead_ones_address_gets_its_own_module),
        RIG_TEST(address_that_returns_on_another_device_gets_that_devices_code),
        RIG_TEST(context_at_a_dead_green_ones_address_is_not_taken_for_green),
        RIG_TEST(current_context_destroyed_by_another_thread_is_an_error),
        RIG_TEST(trim_does_not_touch_a_current_context_that_another_thread_destroyed),
        RIG_TEST(trim_and_destroy_never_touch_a_dead_context),
        RIG_TEST(trim_and_destroy_do_not_revive_a_reset_primary),
        RIG_TEST(modules_from_before_a_reset_are_not_unloaded_from_the_new_primary),
        RIG_TEST(notice_drops_a_contexts_records_for_held_kernels_too),
        RIG_TEST(notice_for_a_green_context_leaves_its_primarys_modules),
        RIG_TEST(primary_that_kiln_started_is_released_with_the_cache),
        RIG_TEST(handles_can_be_released_after_their_cache),
        RIG_TEST(two_caches_do_not_disturb_each_other),
        RIG_TEST(one_kernel_serves_many_contexts_at_once),
    };
    return RIG_RUN(tests);
}
