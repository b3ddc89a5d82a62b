/* What workers are for: a compile that goes wrong hurts nothing else. */
#include "rigs/compiler/rig.h"

#include <fcntl.h>
#include <signal.h>

static pid_t server(void)
{
    return descendants_of(getpid()).members[0];
}

/* Compiles, and gives the one worker that is left idle; 0 if it has ended by now, as it does after 3 seconds. */
static pid_t worker_of_a_compile(void)
{
    assert_compiles(KERNEL);
    struct family family = descendants_of(getpid());
    return family.count == 2 ? family.members[1] : 0;
}

TEST(the_host_never_loads_nvrtc)
{
    assert_int_equal(descendants_of(getpid()).count, 0);
    assert_compiles(KERNEL);
    assert_false(has_mapped(getpid(), "libnvrtc"));
    assert_true(has_mapped(server(), "libnvrtc"));
}

TEST(a_crash_fails_only_its_own_compile)
{
    struct background unloading, bystander;
    pid_t worker = background_start_parsing(&unloading, slow_source(ENDLESS));
    background_start(&bystander, slow_source(10));
    kill(worker, SIGSEGV);
    assert_fails(background_finish(&unloading), KILN_ERROR_COMPILE, "the compiler crashed on slow.cu");
    assert_ok(background_finish(&bystander));
    assert_true(bystander.has_image);
    assert_compiles(KERNEL);
}

TEST(a_killed_worker_points_to_memory)
{
    struct background unloading;
    kill(background_start_parsing(&unloading, slow_source(ENDLESS)), SIGKILL);
    assert_fails(background_finish(&unloading), KILN_ERROR_COMPILE, "want of memory");
}

TEST(a_worker_that_died_idle_fails_nothing)
{
    pid_t worker;
    await((worker = worker_of_a_compile()));
    kill(worker, SIGKILL);
    assert_compiles(KERNEL);
}

TEST(a_killed_server_takes_its_workers_and_is_replaced)
{
    struct background unloading;
    pid_t worker = background_start_parsing(&unloading, slow_source(ENDLESS));
    kill(server(), SIGKILL);
    assert_fails(background_finish(&unloading), KILN_ERROR_COMPILE, "killed or crashed");
    await(!is_running(worker));
    await(worker_of_a_compile());
    assert_string_equal(buffer_text(&rig.warnings), "");
}

TEST(the_time_limit_ends_a_compile)
{
    rig.common.options.compile_timeout_ms = 200;
    assert_fails(compile_text(slow_source(ENDLESS)), KILN_ERROR_LIMIT, "time limit of 200 ms");
    await(descendants_of(getpid()).count == 1);
    rig.common.options.compile_timeout_ms = 60000;
    assert_compiles(KERNEL);
}

TEST(cancelling_stops_the_parser)
{
    struct background build;
    pid_t worker = background_start_parsing(&build, slow_source(ENDLESS));
    build.cancelled = true;
    assert_status(background_finish(&build), KILN_ERROR_CANCELLED);
    await(!is_running(worker));
}

TEST(destroying_a_cache_stops_the_parser)
{
    kiln_cache *cache = new_cache();
    kiln_kernel *kernel = new_kernel(cache, slow_source(ENDLESS), "k");
    assert_ok(kiln_kernel_compile_async(kernel, "sm_80"));
    await(compiling_process(getpid()));
    kiln_cache_destroy(cache);
    assert_int_equal(descendants_of(getpid()).count, 0);
    kiln_kernel_release(kernel);
}

TEST(a_stopped_server_does_not_hang_destroy)
{
    assert_compiles(KERNEL);
    kill(server(), SIGSTOP);
    rig_restart();
    assert_int_equal(descendants_of(getpid()).count, 0);
}

TEST(the_pool_shrinks_when_idle_and_grows_again)
{
    pid_t worker;
    await((worker = worker_of_a_compile()) && worker_of_a_compile() == worker);
    await(descendants_of(getpid()).count == 1);
    assert_compiles(KERNEL);
}

TEST(workers_inherit_none_of_the_hosts_descriptors)
{
    int inheritable = open(scratch_write("held", ""), O_RDONLY);
    assert_compiles(KERNEL);
    struct family family = descendants_of(getpid());
    assert_int_equal(count_descriptors(getpid(), "/held"), 1);
    for (size_t i = 0; i < family.count; i++)
        assert_int_equal(count_descriptors(family.members[i], "/held"), 0);
    close(inheritable);
}

TEST(the_server_outlives_the_thread_that_started_it)
{
    struct background first;
    background_start(&first, KERNEL);
    assert_ok(background_finish(&first));
    pid_t original = server();
    assert_compiles(KERNEL);
    assert_int_equal(server(), original);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(the_host_never_loads_nvrtc),
        RIG_TEST(a_crash_fails_only_its_own_compile),
        RIG_TEST(a_killed_worker_points_to_memory),
        RIG_TEST(a_worker_that_died_idle_fails_nothing),
        RIG_TEST(a_killed_server_takes_its_workers_and_is_replaced),
        RIG_TEST(the_time_limit_ends_a_compile),
        RIG_TEST(cancelling_stops_the_parser),
        RIG_TEST(destroying_a_cache_stops_the_parser),
        RIG_TEST(a_stopped_server_does_not_hang_destroy),
        RIG_TEST(the_pool_shrinks_when_idle_and_grows_again),
        RIG_TEST(workers_inherit_none_of_the_hosts_descriptors),
        RIG_TEST(the_server_outlives_the_thread_that_started_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
