/* What a hit does not do. */
#include "driver/rig.h"
#include "faults.h"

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

TEST(hit_in_the_current_context_asks_the_driver_only_for_its_id)
{
    kiln_kernel *kernel = tagged(100, "put");
    int *cell = cell_in(primary);
    assert_ok(launch_put(kernel, CONFIG(), cell, 0));
    unsigned long calls = sim->calls(NULL);
    assert_ok(kiln_kernel_function(kernel, NULL, &(CUfunction){NULL}));
    assert_int_equal(sim->calls(NULL), calls + 1);
    assert_ok(launch_put(kernel, CONFIG(), cell, 0));
    assert_int_equal(sim->calls(NULL), calls + 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(hit_takes_no_lock_and_allocates_nothing),
        RIG_TEST(hit_on_a_bare_thread_takes_no_lock_and_allocates_nothing),
        RIG_TEST(hit_in_the_current_context_asks_the_driver_only_for_its_id),
    };
    return RIG_RUN(tests);
}
