/* Launching without waiting for a build or a load. */
#include "rigs/driver/rig.h"

#include "support/scratch.h"

static kiln_kernel *broken(void)
{
    return kernel_of(KILN_PROGRAM_DESC(.name = "broken.cu", .source = "__global__ void put(int *, int) { oops; }"),
                     "put");
}

static void build(kiln_kernel *kernel)
{
    assert_ok(kiln_kernel_code(kernel, NULL, &(kiln_code){.struct_size = sizeof(kiln_code)}));
}

TEST(no_wait_miss_launches_nothing_and_builds_in_the_background)
{
    USE_COLD_CACHE();
    kiln_kernel *kernel = tagged(100, "put");
    int *cell = cell_in(primary);
    shut_compile_gate();
    for (int i = 0; i < 3; i++) {
        assert_status(launch_put(kernel, CONFIG(.flags = KILN_LAUNCH_NO_WAIT), cell, 7), KILN_PENDING);
        await_compile_at_gate();
    }
    assert_int_equal(read_cell(primary, cell), 0);
    open_compile_gate();
    assert_eventually(launch_put(kernel, CONFIG(.flags = KILN_LAUNCH_NO_WAIT), cell, 7) == KILN_OK);
    assert_int_equal(read_cell(primary, cell), 107);
    assert_int_equal(stats_of(cache).compiles, 1);
}

TEST(no_wait_reports_a_failed_build)
{
    kiln_kernel *kernel = broken();
    kiln_status status;
    assert_eventually((status = launch_put(kernel, CONFIG(.flags = KILN_LAUNCH_NO_WAIT), NULL, 0)) != KILN_PENDING);
    assert_fails(status, KILN_ERROR_COMPILE, "oops");
}

TEST(background_build_loads_nothing_and_serves_any_context)
{
    kiln_kernel *kernel = tagged(100, "put");
    kiln_build *handle;
    CUcontext builder = new_context(0);
    CU(cuCtxPushCurrent(builder));
    assert_ok(kiln_build_start(kernel, NULL, NULL, NULL, &handle));
    destroy_context(builder);
    assert_ok(kiln_build_wait(handle, KILN_FOREVER));
    kiln_build_release(handle);
    assert_int_equal(stats_of(cache).module_loads, 0);

    struct launcher launcher = {
        .kernel = kernel, .current = primary, .config.flags = KILN_LAUNCH_NO_WAIT, .out = cell_in(primary)};
    launcher_start(&launcher);
    assert_ok(launcher_finish(&launcher));
    assert_int_equal(read_cell(primary, launcher.out), 100);
}

TEST(fallback_runs_until_the_kernel_is_ready)
{
    USE_COLD_CACHE();
    kiln_kernel *generic = tagged(100, "put"), *special = tagged(200, "put");
    kiln_status outcome = KILN_OK;
    build(generic);
    shut_compile_gate();
    for (int i = 0; i < 2; i++) {
        assert_runs_in(special, 100, primary, .fallback = generic, .outcome = &outcome);
        assert_int_equal(outcome, KILN_PENDING);
        await_compile_at_gate();
    }
    open_compile_gate();
    build(special);
    assert_runs_in(special, 200, primary, .fallback = generic, .outcome = &outcome);
    assert_int_equal(outcome, KILN_OK);
}

TEST(fallback_goes_on_after_a_failed_build_and_the_error_can_be_read)
{
    kiln_kernel *generic = tagged(100, "put"), *special = broken();
    kiln_status outcome = KILN_PENDING;
    int *cell = cell_in(primary);
    kiln_launch_config config = CONFIG(.fallback = generic, .outcome = &outcome);
    assert_eventually(launch_put(special, config, cell, 1) != KILN_OK || outcome != KILN_PENDING);
    uint64_t compiles = stats_of(cache).compiles;
    assert_ok(launch_put(special, config, cell, 7));
    assert_fails(outcome, KILN_ERROR_COMPILE, "oops");
    assert_int_equal(read_cell(primary, cell), 107);
    assert_int_equal(stats_of(cache).compiles, compiles);
}

TEST(no_wait_applies_to_the_fallback)
{
    USE_COLD_CACHE();
    shut_compile_gate();
    kiln_launch_config config = CONFIG(.fallback = tagged(100, "put"), .flags = KILN_LAUNCH_NO_WAIT);
    assert_status(launch_put(tagged(200, "put"), config, NULL, 0), KILN_PENDING);
}

TEST(fallback_with_other_parameters_is_refused)
{
    USE_COLD_CACHE();
    kiln_kernel *generic = tagged(100, "count");
    build(generic);
    shut_compile_gate();
    assert_status(launch_put(tagged(200, "put"), CONFIG(.fallback = generic), NULL, 0), KILN_ERROR_INVALID);
}

static kiln_kernel *taking(const char *type)
{
    const char *source = "template <class T> __global__ void k(int *out, T value) { *out = value; }";
    return kernel_of(KILN_PROGRAM_DESC(.source = source), scratch_printf("k<%s>", type));
}

TEST(fallback_with_other_types_of_the_same_sizes_is_refused_once_both_are_known)
{
    USE_COLD_CACHE();
    kiln_kernel *generic = taking("int"), *special = taking("float"), *alike = taking("const int");
    int *cell = cell_in(primary);
    assert_ok(launch_put(generic, CONFIG(), cell, 7));
    build(special);
    build(alike);
    for (int i = 0; i < 2; i++) {
        assert_fails(launch_put(special, CONFIG(.fallback = generic), cell, 7), KILN_ERROR_INVALID, "argument 1");
        assert_ok(launch_put(alike, CONFIG(.fallback = generic), cell, 7));
    }
}

TEST(table_that_was_set_only_for_a_fallback_of_another_program_is_refused)
{
    const char *source = "__constant__ int table; __global__ void k(int *out, int) { *out = table; }";
    int *cell = cell_in(primary), three = 3;
    for (int is_loaded = 0; is_loaded < 2; is_loaded++) {
        kiln_program *generic = program_of(KILN_PROGRAM_DESC(.source = source, .name = is_loaded ? "a" : "b"));
        kiln_program *special = program_of(KILN_PROGRAM_DESC(.source = source, .name = is_loaded ? "c" : "d"));
        kiln_kernel *fallback = kernel_in(generic, "k"), *kernel = kernel_in(special, "k");
        build(kernel);
        assert_ok(launch_put(kernel, CONFIG(.fallback = fallback), cell, 0));
        assert_ok(kiln_program_write(generic, NULL, "table", &three, sizeof three, 0));
        if (is_loaded)
            assert_ok(launch_put(fallback, CONFIG(), cell, 0));
        for (int i = 0; i < 2; i++)
            assert_fails(launch_put(kernel, CONFIG(.fallback = fallback), cell, 0), KILN_ERROR_INVALID,
                         "the variable table was set only in the program of its fallback");
        assert_ok(kiln_program_write(special, NULL, "table", &three, sizeof three, 0));
        assert_ok(launch_put(kernel, CONFIG(.fallback = fallback), cell, 0));
        assert_int_equal(read_cell(primary, cell), sim ? 0 : 3);
    }
}

TEST(stored_kernel_is_not_passed_over_for_a_fallback_that_must_be_compiled)
{
    kiln_status outcome = KILN_PENDING;
    USE_CACHE(.directory = scratch_path("own cache"));
    build(tagged(200, "put"));
    USE_CACHE(.directory = scratch_path("own cache"));
    assert_runs_in(tagged(200, "put"), 200, primary, .fallback = broken(), .outcome = &outcome);
    assert_int_equal(outcome, KILN_OK);
    assert_int_equal(stats_of(cache).memory_misses, 1);
}

TEST(look_up_never_waits_for_a_compiler)
{
    USE_COLD_CACHE();
    kiln_fragment fragment = {0};
    kiln_program *linked;
    kiln_kernel *kernels[2] = {tagged(200, "put")};
    assert_ok(kiln_program_create(cache, KILN_PROGRAM_DESC(.source = "__global__ void k() {}"), &fragment.program));
    assert_ok(kiln_program_link(cache, KILN_LINK_DESC(.fragments = &fragment, .fragment_count = 1), &linked));
    assert_ok(kiln_kernel_get(linked, "k", &kernels[1]));
    shut_compile_gate();
    for (int i = 0; i < 4; i++)
        assert_status(kiln_kernel_look_up(kernels[i % 2], NULL), KILN_PENDING);
    open_compile_gate();
    build(kernels[0]);
    assert_ok(kiln_kernel_look_up(kernels[0], NULL));
    kiln_kernel_release(kernels[1]);
    kiln_program_release(linked);
    kiln_program_release(fragment.program);
}

TEST(fallback_has_its_own_shape)
{
    USE_COLD_CACHE();
    kiln_kernel *generic = tagged(100, "put");
    kiln_launch_shape shape = {.grid.x = 1, .block.x = 1};
    kiln_launch_config config = CONFIG(.shared_bytes = 1 << 30, .fallback = generic, .fallback_shape = &shape);
    int *cell = cell_in(primary);
    build(generic);
    shut_compile_gate();
    assert_ok(launch_put(tagged(200, "put"), config, cell, 7));
    assert_int_equal(read_cell(primary, cell), 107);
    shape.block.x = 0;
    assert_fails(launch_put(tagged(200, "put"), config, cell, 7), KILN_ERROR_INVALID, "fallback_shape");
}

TEST(no_load_is_pending_until_the_kernel_is_preloaded_into_that_context)
{
    kiln_kernel *kernel = tagged(100, "put");
    kiln_launch_config elsewhere = CONFIG(.target.context = new_context(0), .flags = KILN_LAUNCH_NO_LOAD);
    build(kernel);
    assert_status(launch_put(kernel, CONFIG(.flags = KILN_LAUNCH_NO_LOAD), NULL, 0), KILN_PENDING);
    assert_int_equal(stats_of(cache).module_loads, 0);
    assert_ok(kiln_preload(&kernel, 1, NULL));
    assert_runs_in(kernel, 100, primary, .flags = KILN_LAUNCH_NO_LOAD);
    assert_status(launch_put(kernel, elsewhere, NULL, 0), KILN_PENDING);
    assert_int_equal(stats_of(cache).module_loads, 1);
}

TEST(no_load_applies_to_both_kernels)
{
    kiln_kernel *generic = tagged(100, "put"), *special = tagged(200, "put");
    kiln_status outcome = KILN_OK;
    build(generic);
    build(special);
    assert_status(launch_put(special, CONFIG(.fallback = generic, .flags = KILN_LAUNCH_NO_LOAD), NULL, 0),
                  KILN_PENDING);
    assert_ok(kiln_preload(&generic, 1, NULL));
    assert_runs_in(special, 100, primary, .fallback = generic, .flags = KILN_LAUNCH_NO_LOAD, .outcome = &outcome);
    assert_int_equal(outcome, KILN_PENDING);
    assert_ok(kiln_preload(&special, 1, NULL));
    assert_runs_in(special, 200, primary, .fallback = generic, .flags = KILN_LAUNCH_NO_LOAD, .outcome = &outcome);
    assert_int_equal(outcome, KILN_OK);
}

TEST(preloaded_kernel_first_launches_beside_one_that_never_ends)
{
    need_no_compute_sanitizer(); /* under it, a launch waits for the kernel that is running */
    kiln_kernel *kernels[] = {tagged(100, "spin"), tagged(200, "put")}, *unloaded = tagged(100, "add<1>");
    CUstream busy = stream_in(primary), idle = stream_in(primary);
    kiln_launch_config config = CONFIG(.target.stream = idle, .flags = KILN_LAUNCH_NO_LOAD);
    int *cell = cell_in(primary);
    build(unloaded);
    assert_ok(kiln_preload(kernels, 2, NULL));
    struct spin *spin = start_spinning(kernels[0], busy);
    assert_status(launch_put(unloaded, config, cell, 0), KILN_PENDING);
    assert_ok(launch_put(kernels[1], config, cell, 7));
    CU(cuStreamSynchronize(idle));
    stop_spinning(spin, busy);
    assert_int_equal(read_cell(primary, cell), 207);
}

TEST(preload_reports_a_kernel_that_does_not_build)
{
    kiln_kernel *kernels[] = {tagged(100, "put"), broken(), NULL};
    assert_fails(kiln_preload(kernels, 2, NULL), KILN_ERROR_COMPILE, "oops");
    assert_status(kiln_preload(kernels + 2, 1, NULL), KILN_ERROR_INVALID);
    assert_ok(kiln_preload(NULL, 0, NULL));
    assert_runs_in(kernels[0], 100, primary);
}

TEST(hit_does_not_wait_for_another_threads_compile)
{
    USE_COLD_CACHE();
    struct launcher slow = {.kernel = tagged(200, "put"), .current = primary, .out = cell_in(primary)};
    use_once(100);
    shut_compile_gate();
    launcher_start(&slow);
    await_compile_at_gate();
    use_once(100);
    open_compile_gate();
    assert_ok(launcher_finish(&slow));
}

TEST(load_in_progress_holds_up_neither_other_kernels_nor_a_no_load_launch)
{
    need_simulator();
    struct launcher slow = {.kernel = tagged(200, "put"), .current = primary, .out = cell_in(primary)};
    struct launcher follower = slow;
    sim->hold("cuModuleLoadData");
    launcher_start(&slow);
    sim->await_held();
    launcher_start(&follower);
    use_once(100);
    assert_status(launch_put(slow.kernel, CONFIG(.flags = KILN_LAUNCH_NO_LOAD), NULL, 0), KILN_PENDING);
    sim->resume();
    assert_ok(launcher_finish(&slow));
    assert_ok(launcher_finish(&follower));
    assert_int_equal(stats_of(cache).module_loads, 2);
}

static void assert_failing_load_is_paced(int tag, CUresult result, kiln_status expected, unsigned most_loads)
{
    kiln_kernel *kernel = tagged(tag, "put"), *fallback = tagged(100, "put");
    kiln_status outcome;
    assert_runs_in(fallback, 100, primary);
    assert_ok(kiln_kernel_compile(kernel, NULL));
    unsigned long before = sim->calls("cuModuleLoadData");
    sim->fail_calls("cuModuleLoadData", 0, 1000, result);
    for (int i = 0; i < 50; i++) {
        assert_runs_in(kernel, 100, primary, .fallback = fallback, .outcome = &outcome);
        assert_int_equal(outcome, expected);
    }
    assert_in_range(sim->calls("cuModuleLoadData") - before, 1, most_loads);

    sim->fail_calls(NULL, 0, 0, CUDA_SUCCESS);
    assert_runs_in(kernel, tag, primary);
    assert_runs_in(kernel, tag, primary, .fallback = fallback);
}

TEST(load_that_fails_is_not_repeated_by_each_launch_that_has_a_fallback)
{
    need_simulator();
    assert_failing_load_is_paced(200, CUDA_ERROR_INVALID_IMAGE, KILN_ERROR_DRIVER, 1);
    /* Two tries come at once, and eight take a minute. */
    assert_failing_load_is_paced(300, CUDA_ERROR_OUT_OF_MEMORY, KILN_ERROR_NO_MEMORY, 8);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(no_wait_miss_launches_nothing_and_builds_in_the_background),
        RIG_TEST(no_wait_reports_a_failed_build),
        RIG_TEST(background_build_loads_nothing_and_serves_any_context),
        RIG_TEST(fallback_runs_until_the_kernel_is_ready),
        RIG_TEST(fallback_goes_on_after_a_failed_build_and_the_error_can_be_read),
        RIG_TEST(no_wait_applies_to_the_fallback),
        RIG_TEST(fallback_with_other_parameters_is_refused),
        RIG_TEST(fallback_with_other_types_of_the_same_sizes_is_refused_once_both_are_known),
        RIG_TEST(table_that_was_set_only_for_a_fallback_of_another_program_is_refused),
        RIG_TEST(stored_kernel_is_not_passed_over_for_a_fallback_that_must_be_compiled),
        RIG_TEST(look_up_never_waits_for_a_compiler),
        RIG_TEST(fallback_has_its_own_shape),
        RIG_TEST(no_load_is_pending_until_the_kernel_is_preloaded_into_that_context),
        RIG_TEST(no_load_applies_to_both_kernels),
        RIG_TEST(preloaded_kernel_first_launches_beside_one_that_never_ends),
        RIG_TEST(preload_reports_a_kernel_that_does_not_build),
        RIG_TEST(hit_does_not_wait_for_another_threads_compile),
        RIG_TEST(load_in_progress_holds_up_neither_other_kernels_nor_a_no_load_launch),
        RIG_TEST(load_that_fails_is_not_repeated_by_each_launch_that_has_a_fallback),
    };
    return RIG_RUN(tests);
}
