/* Exiting with a live cache. Each case is a process that must end with status 0, and in time. */
#include "rigs/driver/rig.h"

#include <stdlib.h>
#include <unistd.h>

enum { SECONDS_TO_EXIT = 60 };

static uint32_t cache_flags;
static unsigned delay_ms;

/* Any driver call from here on hangs, and so fails the test. */
static void take_driver_away(void)
{
    sim->hold(NULL);
}

FRESH_TEST(exit_with_loaded_modules_makes_no_driver_call)
{
    CU(cuCtxSetCurrent(primary_of(0)));
    USE_CACHE();
    assert_runs_in(tagged(100, "put"), 100, current(), .target.device = KILN_DEVICE(0));
    use_once(200);
    if (sim)
        assert_int_equal(atexit(take_driver_away), 0);
    alarm(SECONDS_TO_EXIT);
}

static void exit_during_builds(void)
{
    USE_COLD_CACHE(.flags = cache_flags, .max_compiles = 2);
    assert_ok(kiln_kernel_compile(tagged(100, "put"), "sm_80"));
    shut_compile_gate();
    for (int tag = 1; tag <= 100; tag++)
        assert_ok(kiln_kernel_compile_async(tagged(tag, "put"), "sm_90"));
    await_compile_at_gate();
    open_compile_gate();
    usleep(delay_ms * 1000);
    alarm(SECONDS_TO_EXIT);
}

/* There is no gate inside NVRTC, so the exit is tried at several points of a compile. */
static void check_exit_during_builds(uint32_t flags)
{
    cache_flags = flags;
    for (delay_ms = 0; delay_ms <= 40; delay_ms += 8)
        assert_int_equal(status_of_child(exit_during_builds), 0);
}

TEST(exit_with_builds_in_workers_neither_crashes_nor_hangs)
{
    check_exit_during_builds(0);
}

TEST(exit_with_builds_in_this_process_neither_crashes_nor_hangs)
{
    check_exit_during_builds(KILN_CACHE_IN_PROCESS);
}

FRESH_TEST(exit_does_not_wait_for_a_stuck_build)
{
    USE_COLD_CACHE();
    shut_compile_gate();
    assert_ok(kiln_kernel_compile_async(tagged(100, "put"), "sm_90"));
    await_compile_at_gate();
    alarm(SECONDS_TO_EXIT);
}

FRESH_TEST(cache_can_be_destroyed_from_an_exit_handler)
{
    assert_int_equal(atexit(destroy_cache), 0);
    CU(cuCtxSetCurrent(primary_of(0)));
    USE_CACHE();
    use_once(100);
    alarm(SECONDS_TO_EXIT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(exit_with_loaded_modules_makes_no_driver_call),
        cmocka_unit_test(exit_with_builds_in_workers_neither_crashes_nor_hangs),
        cmocka_unit_test(exit_with_builds_in_this_process_neither_crashes_nor_hangs),
        cmocka_unit_test(exit_does_not_wait_for_a_stuck_build),
        cmocka_unit_test(cache_can_be_destroyed_from_an_exit_handler),
    };
    return FRESH_RUN(tests);
}
