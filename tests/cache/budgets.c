/* What is evicted, when, and that it is safe. */
#include "rigs/driver/rig.h"
#include "support/scratch.h"

#include <stdlib.h>
#include <string.h>

static bool is_loaded(int tag)
{
    kiln_kernel *kernel = tagged(tag, "put");
    kiln_status status = launch_put(kernel, CONFIG(.flags = KILN_LAUNCH_NO_LOAD), cell_in(current()), 0);
    release(kernel);
    return status == KILN_OK;
}

static void assert_modules(CUcontext context, unsigned count)
{
    assert_int_equal(stats_of(cache).modules, count);
    if (sim)
        assert_int_equal(sim->modules(context), count);
}

TEST(modules_are_evicted_least_recently_used_first)
{
    USE_CACHE(.max_modules = 3);
    int order[] = {100, 200, 300, 100, 400};
    for (size_t i = 0; i < 5; i++)
        use_once(order[i]);
    assert_modules(primary, 3);
    assert_int_equal(stats_of(cache).module_evictions, 1);
    assert_true(is_loaded(100) && is_loaded(300) && is_loaded(400));
    assert_false(is_loaded(200));

    kiln_stats before = stats_of(cache);
    use_once(200);
    assert_int_equal(stats_of(cache).module_loads, before.module_loads + 1);
    assert_int_equal(stats_of(cache).compiles + stats_of(cache).disk_hits, before.compiles + before.disk_hits);
}

TEST(each_context_has_its_own_module_budget)
{
    USE_CACHE(.max_modules = 2);
    CUcontext other = new_context(0);
    use_once(100);
    use_once(200);
    CU(cuCtxSetCurrent(NULL));
    for (int tag = 100; tag <= 400; tag += 100) {
        kiln_kernel *kernel = tagged(tag, "put");
        assert_runs_in(kernel, tag, other, .target.context = other);
        release(kernel);
    }
    assert_int_equal(stats_of(cache).modules, 4);
    if (sim)
        assert_int_equal(sim->modules(other), 2);
    CU(cuCtxSetCurrent(primary));
    assert_true(is_loaded(100) && is_loaded(200));
}

TEST(held_kernel_keeps_its_code_and_globals_past_every_budget)
{
    USE_CACHE(.max_modules = 1, .max_memory_bytes = 1);
    kiln_kernel *held = tagged(100, "add<1>");
    kiln_code before = {.struct_size = sizeof before}, after = before;
    assert_ok(kiln_kernel_code(held, NULL, &before));
    for (int tag = 100; tag <= 300; tag += 100) {
        assert_runs_in(held, 101, primary);
        use_once(tag);
    }
    assert_ok(kiln_cache_trim(cache));
    assert_modules(primary, 1);
    assert_int_equal(runs_in(held, primary), 3);
    assert_ok(kiln_kernel_code(held, NULL, &after));
    assert_ptr_equal(before.data, after.data);
}

static bool is_in_memory(int tag)
{
    uint64_t misses = stats_of(cache).memory_misses;
    use_once(tag);
    return stats_of(cache).memory_misses == misses;
}

TEST(images_are_evicted_least_recently_used_first_and_return_from_the_disk)
{
    for (int tag = 100; tag <= 400; tag += 100)
        use_once(tag);
    USE_CACHE();
    use_once(100);
    uint64_t budget = stats_of(cache).memory_bytes * 7 / 2;

    USE_CACHE(.max_memory_bytes = budget);
    int order[] = {100, 200, 300, 100, 400};
    for (size_t i = 0; i < 5; i++) {
        use_once(order[i]);
        assert_true(stats_of(cache).memory_bytes <= budget);
    }
    assert_true(stats_of(cache).memory_evictions > 0);
    assert_true(is_in_memory(100) && is_in_memory(300) && is_in_memory(400));
    assert_false(is_in_memory(200));
    assert_int_equal(stats_of(cache).disk_hits, 5);
    assert_int_equal(stats_of(cache).compiles, 0);
}

TEST(modules_of_evicted_programs_do_not_pile_up)
{
    USE_CACHE(.max_memory_bytes = 1);
    for (int i = 0; i < 20; i++)
        use_once(100 + i % 2 * 100);
    assert_modules(primary, 1);
}

TEST(budgets_can_come_from_the_environment)
{
    setenv("KILN_MAX_MODULES", "1", 1);
    USE_CACHE();
    unsetenv("KILN_MAX_MODULES");
    use_once(100);
    use_once(200);
    assert_modules(primary, 1);

    setenv("KILN_MAX_MEMORY", "1", 1);
    USE_CACHE();
    unsetenv("KILN_MAX_MEMORY");
    use_once(100);
    assert_int_equal(stats_of(cache).memory_bytes, 0);
}

TEST(trim_evicts_all_that_nobody_holds)
{
    CUcontext other = new_context(0);
    use_once(100);
    CU(cuCtxSetCurrent(other));
    use_once(200);
    assert_ok(kiln_cache_trim(cache));
    assert_modules(NULL, 0);
    assert_int_equal(stats_of(cache).memory_bytes, 0);
    assert_int_equal(stats_of(cache).module_bytes, 0);
    use_once(200);
}

static kiln_status compile_and_release(const kiln_program_desc *desc)
{
    kiln_kernel *kernel = kernel_of(desc, "k");
    kiln_status status = kiln_kernel_compile(kernel, "sm_80");
    release(kernel);
    return status;
}

TEST(remembered_failure_counts_against_the_budget_and_is_evicted)
{
    const kiln_program_desc *desc = KILN_PROGRAM_DESC(.source = "__global__ void k() { oops; }");
    kiln_kernel *kernel = kernel_of(desc, "k");
    uint64_t before = stats_of(cache).memory_bytes;
    assert_status(kiln_kernel_compile(kernel, "sm_80"), KILN_ERROR_COMPILE);
    size_t length = strlen(kiln_error_message());
    assert_true(stats_of(cache).memory_bytes >= before + length);
    release(kernel);
    assert_fails(compile_and_release(desc), KILN_ERROR_COMPILE, "oops");
    assert_int_equal(stats_of(cache).compiles, 1);
    assert_ok(kiln_cache_trim(cache));
    assert_int_equal(stats_of(cache).memory_bytes, 0);
    assert_fails(compile_and_release(desc), KILN_ERROR_COMPILE, "oops");
    assert_int_equal(stats_of(cache).compiles, 2);
}

TEST(compile_error_is_remembered_until_an_input_changes)
{
    const char *path = scratch_write("mended/k.cu", "#include \"value.h\"\n__global__ void k(int *p) { *p = VALUE; }");
    const char *versions[] = {NULL, "#define VALUE oops\n"};
    for (size_t i = 0; i < 2; i++) {
        if (versions[i])
            scratch_write("mended/value.h", versions[i]);
        assert_status(compile_and_release(KILN_PROGRAM_DESC(.path = path)), KILN_ERROR_COMPILE);
        uint64_t compiles = stats_of(cache).compiles;
        assert_fails(compile_and_release(KILN_PROGRAM_DESC(.path = path)), KILN_ERROR_COMPILE, i ? "oops" : "value.h");
        assert_int_equal(stats_of(cache).compiles, compiles);
    }
    scratch_write("mended/value.h", "#define VALUE 1234\n");
    assert_ok(compile_and_release(KILN_PROGRAM_DESC(.path = path)));
}

TEST(load_that_runs_out_of_device_memory_evicts_and_tries_again)
{
    need_simulator();
    sim->limit_modules(2);
    kiln_kernel *held = tagged(100, "add<1>");
    assert_runs_in(held, 101, primary);
    for (int tag = 100; tag <= 400; tag += 100)
        use_once(tag);
    assert_int_equal(runs_in(held, primary), 1);

    sim->limit_modules(0);
    sim->fail_calls("cuModuleGetFunction", 0, 1, CUDA_ERROR_OUT_OF_MEMORY);
    use_once(100);
    assert_modules(primary, 2);
}

TEST(load_with_nothing_to_evict_fails_and_later_succeeds)
{
    need_simulator();
    sim->limit_modules(1);
    kiln_kernel *first = tagged(100, "put"), *second = tagged(200, "put");
    assert_runs_in(first, 100, primary);
    assert_fails(launch_put(second, CONFIG(), NULL, 0), KILN_ERROR_NO_MEMORY, "CUDA_ERROR_OUT_OF_MEMORY");
    release(first);
    assert_runs_in(second, 200, primary);
}

TEST(load_that_runs_out_of_device_memory_also_evicts_from_the_devices_primary)
{
    need_simulator();
    sim->limit_modules(1);
    use_once(100);
    CU(cuCtxSetCurrent(new_context(0)));
    use_once(200);
}

TEST(eviction_spares_a_launch_in_progress_on_another_thread)
{
    need_simulator();
    USE_CACHE(.max_modules = 1, .max_memory_bytes = 1);
    struct launcher launcher = {.kernel = tagged(100, "put"), .current = primary, .out = cell_in(primary)};
    sim->hold("cuLaunchKernel");
    launcher_start(&launcher);
    sim->await_held();
    use_once(100);
    use_once(200);
    assert_ok(kiln_cache_trim(cache));
    sim->resume();
    assert_ok(launcher_finish(&launcher));
    assert_int_equal(read_cell(primary, launcher.out), 100);
}

TEST(kernel_asked_for_during_its_unload_is_loaded_afresh)
{
    need_simulator();
    use_once(100);
    sim->hold("cuModuleUnload");
    start_trim();
    sim->await_held();
    kiln_kernel *kernel = tagged(100, "put");
    assert_runs_in(kernel, 100, primary);
    sim->resume();
    finish_trim();
    assert_runs_in(kernel, 100, primary);
    assert_modules(primary, 1);
}

TEST(eviction_waits_for_work_that_is_still_queued)
{
    kiln_kernel *kernels[] = {tagged(100, "spin"), tagged(200, "put")};
    CUstream stream = stream_in(primary);
    int *cell = cell_in(primary);
    assert_ok(kiln_preload(kernels, 2, NULL));
    struct spin *spin = start_spinning(kernels[0], stream);
    assert_ok(launch_put(kernels[1], CONFIG(.target.stream = stream), cell, 7));
    release(kernels[1]);

    unsigned long unloads = sim ? sim->calls("cuModuleUnload") : 0;
    start_trim();
    assert_eventually(sim ? sim->calls("cuModuleUnload") > unloads : polls > 100);
    assert_int_equal(stats_of(cache).module_evictions, 0);
    stop_spinning(spin, stream);
    finish_trim();
    assert_int_equal(stats_of(cache).module_evictions, 1);
    assert_int_equal(read_cell(primary, cell), 207);
}

TEST(neither_a_hit_nor_a_release_unloads)
{
    USE_CACHE(.max_modules = 1, .max_memory_bytes = 1);
    kiln_kernel *kernels[] = {tagged(100, "put"), tagged(200, "put")};
    assert_ok(kiln_preload(kernels, 2, NULL));
    release(kernels[1]);
    assert_runs_in(kernels[0], 100, primary);
    assert_modules(primary, 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(modules_are_evicted_least_recently_used_first),
        RIG_TEST(each_context_has_its_own_module_budget),
        RIG_TEST(held_kernel_keeps_its_code_and_globals_past_every_budget),
        RIG_TEST(images_are_evicted_least_recently_used_first_and_return_from_the_disk),
        RIG_TEST(modules_of_evicted_programs_do_not_pile_up),
        RIG_TEST(budgets_can_come_from_the_environment),
        RIG_TEST(trim_evicts_all_that_nobody_holds),
        RIG_TEST(remembered_failure_counts_against_the_budget_and_is_evicted),
        RIG_TEST(compile_error_is_remembered_until_an_input_changes),
        RIG_TEST(load_that_runs_out_of_device_memory_evicts_and_tries_again),
        RIG_TEST(load_with_nothing_to_evict_fails_and_later_succeeds),
        RIG_TEST(load_that_runs_out_of_device_memory_also_evicts_from_the_devices_primary),
        RIG_TEST(eviction_spares_a_launch_in_progress_on_another_thread),
        RIG_TEST(kernel_asked_for_during_its_unload_is_loaded_afresh),
        RIG_TEST(eviction_waits_for_work_that_is_still_queued),
        RIG_TEST(neither_a_hit_nor_a_release_unloads),
    };
    return RIG_RUN(tests);
}
