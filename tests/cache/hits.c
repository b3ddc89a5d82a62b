/* What a hit does not do, and that its holds count all the same. */
#include "cache/objects.h"
#include "rigs/driver/faults.h"
#include "rigs/driver/rig.h"

static void assert_hit_is_free(kiln_kernel *kernel, kiln_target target, int *cell)
{
    kiln_launch_config config = CONFIG(.target = target, .grid.x = 1, .block.x = 1);
    int value = 7;
    kiln_arg args[] = {KILN_PTR(cell), KILN_ARG(value)};
    CUfunction function;
    assert_ok(kiln_launch(kernel, &config, args, 2));

    unsigned long allocations = thread_allocations, locks = thread_locks;
    assert_ok(kiln_launch(kernel, &config, args, 2));
    assert_ok(kiln_launch_raw(kernel, &config, (void *[]){&cell, &value}));
    assert_ok(kiln_kernel_function(kernel, &target, &function));
    assert_int_equal(thread_allocations, allocations);
    assert_int_equal(thread_locks, locks);
}

TEST(hit_takes_no_lock_and_allocates_nothing)
{
    kiln_kernel *kernel = tagged(100, "put");
    CUcontext other = new_context(0);
    struct green green = new_green();
    assert_true(thread_allocations > 0 && thread_locks > 0);
    assert_hit_is_free(kernel, (kiln_target){0}, cell_in(primary));
    assert_hit_is_free(kernel, (kiln_target){.context = other}, cell_in(other));
    assert_hit_is_free(kernel, (kiln_target){.stream = stream_in(other)}, cell_in(other));
    assert_hit_is_free(kernel, (kiln_target){.stream = green.stream}, cell_in(primary));
    assert_hit_is_free(kernel, (kiln_target){.device = KILN_DEVICE(1)}, cell_in(primary_of(1)));
    destroy_green(green);
}

TEST(hit_on_a_bare_thread_takes_no_lock_and_allocates_nothing)
{
    CU(cuCtxSetCurrent(NULL));
    assert_hit_is_free(tagged(100, "put"), (kiln_target){0}, cell_in(primary));
}

TEST(hit_in_the_current_context_asks_the_driver_only_for_it_and_its_id)
{
    kiln_kernel *kernel = tagged(100, "put");
    int *cell = cell_in(primary);
    assert_ok(launch_put(kernel, CONFIG(), cell, 0));
    unsigned long calls = sim->calls(NULL);
    assert_ok(kiln_kernel_function(kernel, NULL, &(CUfunction){NULL}));
    assert_int_equal(sim->calls(NULL), calls + 2);
    assert_ok(launch_put(kernel, CONFIG(), cell, 0));
    assert_int_equal(sim->calls(NULL), calls + 5);
}

/* The general launch makes more queries, and asks for a stream's context every time. */
static void assert_takes_short_path(kiln_launch_config config, CUcontext context, unsigned long most_queries)
{
    kiln_kernel *kernel = tagged(100, "put");
    int *cell = cell_in(context);
    int version;
    CU(cuDriverGetVersion(&version));
    struct stack stack = context_stack();
    for (int i = 0; i < 2; i++)
        assert_ok(launch_put(kernel, config, cell, 0));

    unsigned long calls = sim->calls(NULL), streams = sim->calls("cuStreamGetCtx");
    assert_ok(launch_put(kernel, config, cell, 0));
    unsigned long to_enter = config.target.stream && version < 13000 ? 3 : 0;
    assert_in_range(sim->calls(NULL) - calls - 1, 1, most_queries + to_enter);
    assert_int_equal(sim->calls("cuStreamGetCtx"), streams);
    assert_ptr_equal(sim->last_launch().context, context);
    assert_stack_is(stack);
}

TEST(launch_that_names_a_device_or_has_attributes_takes_the_short_path)
{
    CUcontext other = new_context(0);
    CUstream stream = stream_in(other);
    assert_takes_short_path(CONFIG(.target.device = KILN_DEVICE(0)), primary, 2);
    assert_takes_short_path(CONFIG(.target.context = primary), primary, 2);
    assert_takes_short_path(CONFIG(.target = {.stream = stream, .device = KILN_DEVICE(0)}), other, 2);
    assert_takes_short_path(CONFIG(.target.stream = stream, .flags = KILN_LAUNCH_PROGRAMMATIC), other, 2);
    assert_true(sim->last_launch().programmatic);
    assert_takes_short_path(CONFIG(.target.stream = stream, .grid = {2, 2, 1}, .cluster = {2, 2, 1}), other, 2);
    assert_int_equal(sim->last_launch().cluster[1], 2);
}

TEST(short_path_takes_a_named_device_to_mean_what_the_general_launch_does)
{
    CUcontext other = new_context(0);
    kiln_launch_config on_first = CONFIG(.target.device = KILN_DEVICE(0));
    CU(cuCtxSetCurrent(NULL));
    assert_takes_short_path(on_first, primary, 5);
    CU(cuCtxSetCurrent(primary_of(1)));
    assert_takes_short_path(on_first, primary, 8);
    CU(cuCtxSetCurrent(other));
    assert_runs_in(tagged(100, "put"), 100, other, .target.device = KILN_DEVICE(0));

    kiln_launch_config at_odds = CONFIG(.target = {.stream = stream_in(other), .device = KILN_DEVICE(1)});
    assert_status(launch_put(tagged(100, "put"), at_odds, NULL, 0), KILN_ERROR_CONTEXT);
    at_odds.target = (kiln_target){.stream = stream_in(other), .context = primary};
    assert_status(launch_put(tagged(100, "put"), at_odds, NULL, 0), KILN_ERROR_CONTEXT);
}

/* ---- By name ---- */

static kiln_program *owner_of(kiln_kernel *kernel)
{
    return kernel->unit->program;
}

/* The rig does not know of this hold. */
static kiln_kernel *get_without_lock(kiln_program *program, const char *name)
{
    kiln_kernel *kernel;
    unsigned long allocations = thread_allocations, locks = thread_locks;
    assert_ok(kiln_kernel_get(program, name, &kernel));
    assert_int_equal(thread_allocations, allocations);
    assert_int_equal(thread_locks, locks);
    return kernel;
}

static void release_without_lock(kiln_kernel *kernel)
{
    unsigned long locks = thread_locks;
    kiln_kernel_release(kernel);
    assert_int_equal(thread_locks, locks);
}

/* Gives add<1>, run once and now held by a hit alone. */
static kiln_kernel *held_by_a_hit(int tag)
{
    kiln_kernel *first = tagged(tag, "add<1>");
    kiln_program *program = owner_of(first);
    kiln_kernel *keeps_program = kernel_in(program, "wrong_name");
    assert_runs_in(first, tag + 1, primary);
    release(first);
    kiln_kernel *kernel = get_without_lock(program, "add<1>");
    release(keeps_program);
    assert_int_equal(kernel->holders, 0);
    return kernel;
}

TEST(get_and_release_by_name_take_no_lock_with_or_without_other_holders)
{
    kiln_program *program = owner_of(tagged(100, "add<1>"));
    kiln_kernel *first = kernel_in(program, "put");
    assert_runs_in(first, 100, primary);
    release_without_lock(get_without_lock(program, "put"));
    release(first);
    use_once(200);
    assert_ptr_equal(get_without_lock(program, "put"), first);
    release_without_lock(first);
}

TEST(hit_by_name_takes_no_lock_while_what_is_held_passes_the_budget)
{
    USE_CACHE(.max_modules = 1, .max_memory_bytes = 1);
    kiln_kernel *kernel = tagged(100, "put");
    assert_runs_in(kernel, 100, primary);
    use_once(200);
    release_without_lock(get_without_lock(owner_of(kernel), "put"));
}

static void *release_and_count_locks(void *kernel)
{
    kiln_kernel_release(kernel);
    return (void *)(uintptr_t)thread_locks;
}

TEST(kernel_can_be_released_on_another_thread_than_got_it)
{
    pthread_t thread;
    void *locks;
    assert_int_equal(pthread_create(&thread, NULL, release_and_count_locks, held_by_a_hit(100)), 0);
    assert_int_equal(pthread_join(thread, &locks), 0);
    assert_null(locks);
    assert_ok(kiln_cache_trim(cache));
    assert_int_equal(stats_of(cache).memory_bytes + stats_of(cache).modules, 0);
}

TEST(kernel_held_by_a_hit_alone_outlasts_a_trim_in_the_middle_of_its_launch)
{
    struct launcher launcher = {.kernel = held_by_a_hit(100), .current = primary, .out = cell_in(primary)};
    sim->hold("cuLaunchKernel");
    launcher_start(&launcher);
    sim->await_held();
    assert_ok(kiln_cache_trim(cache));
    sim->resume();
    assert_ok(launcher_finish(&launcher));
    assert_int_equal(runs_in(launcher.kernel, primary), 2);

    kiln_kernel_release(launcher.kernel);
    assert_ok(kiln_cache_trim(cache));
    assert_int_equal(stats_of(cache).memory_bytes + stats_of(cache).modules, 0);
}

TEST(kernel_held_by_a_hit_alone_outlasts_the_module_budget)
{
    USE_CACHE(.max_modules = 1);
    kiln_kernel *kernel = held_by_a_hit(100);
    use_once(200);
    use_once(300);
    assert_int_equal(runs_in(kernel, primary), 1);
    kiln_kernel_release(kernel);
    use_once(200);
    assert_int_equal(stats_of(cache).modules, 1);
}

TEST(kernel_held_by_a_hit_alone_outlasts_the_memory_budget)
{
    kiln_kernel_release(held_by_a_hit(100));
    uint64_t budget = stats_of(cache).memory_bytes * 3 / 2;
    USE_CACHE(.max_memory_bytes = budget);
    kiln_kernel *kernel = held_by_a_hit(100);
    for (int tag = 200; tag <= 400; tag += 100)
        use_once(tag);
    assert_true(stats_of(cache).memory_evictions > 0);
    assert_int_equal(runs_in(kernel, primary), 1);
    kiln_kernel_release(kernel);
    assert_true(stats_of(cache).memory_bytes <= budget);
}

TEST(kernel_held_by_a_hit_alone_can_be_loaded_during_a_trim)
{
    CUcontext other = new_context(0);
    struct launcher launcher = {.kernel = held_by_a_hit(100), .current = other, .out = cell_in(other)};
    sim->hold("cuModuleLoadData");
    launcher_start(&launcher);
    sim->await_held();
    assert_ok(kiln_cache_trim(cache));
    sim->resume();
    assert_ok(launcher_finish(&launcher));
    assert_int_equal(stats_of(cache).modules, 2);
    kiln_kernel_release(launcher.kernel);
}

TEST(kernel_held_by_a_hit_alone_keeps_a_destroyed_cache_until_it_is_released)
{
    kiln_kernel *kernel = held_by_a_hit(100);
    destroy_cache();
    assert_fails(launch_put(kernel, CONFIG(), NULL, 0), KILN_ERROR_INVALID, "destroyed");
    kiln_kernel_release(kernel);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(hit_takes_no_lock_and_allocates_nothing),
        RIG_TEST(hit_on_a_bare_thread_takes_no_lock_and_allocates_nothing),
        RIG_TEST(hit_in_the_current_context_asks_the_driver_only_for_it_and_its_id),
        RIG_TEST(launch_that_names_a_device_or_has_attributes_takes_the_short_path),
        RIG_TEST(short_path_takes_a_named_device_to_mean_what_the_general_launch_does),
        RIG_TEST(get_and_release_by_name_take_no_lock_with_or_without_other_holders),
        RIG_TEST(hit_by_name_takes_no_lock_while_what_is_held_passes_the_budget),
        RIG_TEST(kernel_can_be_released_on_another_thread_than_got_it),
        RIG_TEST(kernel_held_by_a_hit_alone_outlasts_a_trim_in_the_middle_of_its_launch),
        RIG_TEST(kernel_held_by_a_hit_alone_outlasts_the_module_budget),
        RIG_TEST(kernel_held_by_a_hit_alone_outlasts_the_memory_budget),
        RIG_TEST(kernel_held_by_a_hit_alone_can_be_loaded_during_a_trim),
        RIG_TEST(kernel_held_by_a_hit_alone_keeps_a_destroyed_cache_until_it_is_released),
    };
    return RIG_RUN(tests);
}
