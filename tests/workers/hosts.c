/* Hosts that are killed, interrupted or forked, or that have their own way with children, streams, threads or limits.
 */
#include "rigs/compiler/rig.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

static volatile sig_atomic_t interrupted;

static int compile_for_ever(void)
{
    setenv("TMPDIR", scratch_path(""), 1);
    compile_text(slow_source(ENDLESS));
    return 1;
}

static void assert_killing_leaves_nothing(pid_t host, pid_t survivor)
{
    struct family family = descendants_of(host);
    assert_true(family.count >= 2);
    kill(host, SIGKILL);
    assert_int_equal(exit_status_of(host), 128 + SIGKILL);
    for (size_t i = 0; i < family.count; i++)
        await(family.members[i] == survivor || !is_running(family.members[i]));
}

TEST(a_killed_host_leaves_no_process_or_file)
{
    pid_t host = start_child(compile_for_ever);
    await(compiling_process(host));
    assert_killing_leaves_nothing(host, 0);
    assert_int_equal(rmdir(scratch_path("")), 0);
    assert_int_equal(mkdir(scratch_path(""), 0700), 0);
}

static int wait_for_ever(void)
{
    alarm(120);
    return pause();
}

static int fork_then_compile_for_ever(void)
{
    assert_true(dispatch_uses_workers(rig.dispatcher, rig.toolkit));
    start_child(wait_for_ever);
    return compile_for_ever();
}

TEST(a_forked_child_does_not_keep_a_killed_hosts_workers_alive)
{
    pid_t host = start_child(fork_then_compile_for_ever), child = 0;
    await(compiling_process(host));
    struct family family = descendants_of(host);
    for (size_t i = 0; i < family.count; i++) {
        if (!has_mapped(family.members[i], "kiln-worker"))
            child = family.members[i];
    }
    assert_true(child > 0);
    assert_killing_leaves_nothing(host, child);
    kill(child, SIGKILL);
}

static void note_interrupt(int number)
{
    interrupted = number;
}

static int interrupt_own_group_in_mid_compile(void)
{
    struct background build;
    assert_int_equal(setpgid(0, 0), 0);
    signal(SIGINT, note_interrupt);
    pid_t worker = background_start_parsing(&build, slow_source(10));
    kill(0, SIGINT);
    /* A service manager signals every process of the service. */
    kill(worker, SIGTERM);
    assert_ok(background_finish(&build));
    return !(build.has_image && interrupted == SIGINT);
}

TEST(ctrl_c_reaches_the_host_and_spares_the_build)
{
    assert_int_equal(exit_status_of(start_child(interrupt_own_group_in_mid_compile)), 0);
}

static int compile_crash_and_destroy(void)
{
    struct background unloading;
    kill(background_start_parsing(&unloading, slow_source(ENDLESS)), SIGKILL);
    assert_fails(background_finish(&unloading), KILN_ERROR_COMPILE, "SIGKILL");
    assert_compiles(KERNEL);
    kill(descendants_of(getpid()).members[0], SIGKILL);
    await(descendants_of(getpid()).count == 0);
    assert_compiles(KERNEL);
    rig_restart();
    await(descendants_of(getpid()).count == 0);
    return 0;
}

static int work_ignoring_children(void)
{
    signal(SIGCHLD, SIG_IGN);
    return compile_crash_and_destroy();
}

TEST(a_host_may_ignore_sigchld)
{
    assert_int_equal(exit_status_of(start_child(work_ignoring_children)), 0);
}

static void reap_all(int number)
{
    int saved = errno;
    (void)number;
    while (waitpid(-1, NULL, WNOHANG) > 0)
        continue;
    errno = saved;
}

static int work_reaping_children(void)
{
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = reap_all}, NULL);
    return compile_crash_and_destroy();
}

TEST(a_host_may_reap_all_children)
{
    assert_int_equal(exit_status_of(start_child(work_reaping_children)), 0);
}

static int streams_left;

static int work_without_standard_streams(void)
{
    for (int fd = 0; fd < 1024; fd++)
        close(fd);
    for (int fd = 0; fd < streams_left; fd++)
        assert_int_equal(open("/dev/null", O_RDWR), fd);
    kiln_cache *cache;
    assert_ok(kiln_cache_create(KILN_CACHE_OPTIONS(.directory = scratch_path(scratch_printf("cache%d", streams_left)),
                                                   .record_path = scratch_path("record")),
                                &cache));
    assert_ok(kiln_kernel_compile(new_kernel(cache, KERNEL, "k"), "sm_80"));
    for (int fd = streams_left; fd <= STDERR_FILENO; fd++)
        assert_int_equal(fcntl(fd, F_GETFD), -1);
    return descendants_of(getpid()).count == 0;
}

TEST(a_host_may_have_closed_its_standard_streams)
{
    for (streams_left = 0; streams_left < 3; streams_left++)
        assert_int_equal(exit_status_of(start_child(work_without_standard_streams)), 0);
}

static int log_to_a_pipe_that_nobody_reads(void)
{
    int ends[2];
    sigset_t blocked;
    assert_int_equal(pipe(ends), 0);
    dup2(ends[1], STDERR_FILENO);
    close(ends[0]);
    signal(SIGPIPE, SIG_DFL);
    common_log(&(struct common){.options.log_level = KILN_LOG_INFO}, KILN_LOG_INFO, "unheard");
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    return !ferror(stderr) || sigismember(&blocked, SIGPIPE);
}

TEST(the_log_raises_no_sigpipe)
{
    assert_int_equal(exit_status_of(start_child(log_to_a_pipe_that_nobody_reads)), 0);
}

static void log_at_a_cancellation_point(void *user, int level, const char *message)
{
    (void)user, (void)level, (void)message;
    pthread_testcancel();
}

static void end_at_a_cancellation_point(void *user, kiln_status status, const char *message)
{
    (void)user, (void)status, (void)message;
    pthread_testcancel();
}

/* The request is pending throughout, so any cancellation point that kiln left open would end the thread there. */
static void *use_a_cache_while_cancelled(void *finished)
{
    kiln_cache *cache;
    kiln_build *build;
    kiln_compiler_info info = {.struct_size = sizeof info};
    scratch_write("v.h", KERNEL);
    const char *source = scratch_printf("#include \"%s\"\n", scratch_path("v.h"));
    pthread_cancel(pthread_self());
    assert_ok(kiln_cache_create(
        KILN_CACHE_OPTIONS(.directory = scratch_path("cache"), .record_path = scratch_path("record"),
                           .dump_directory = scratch_path("dump"), .log = log_at_a_cancellation_point),
        &cache));
    assert_ok(kiln_cache_compiler(cache, &info));
    kiln_kernel *kernel = new_kernel(cache, source, "k");
    assert_ok(kiln_kernel_compile(kernel, "sm_80"));
    kiln_program_release(new_program(cache, source));
    for (int i = 0; i < 2; i++) {
        assert_ok(kiln_build_start(kernel, "sm_90", end_at_a_cancellation_point, NULL, &build));
        assert_ok(kiln_build_wait(build, KILN_FOREVER));
        kiln_build_release(build);
    }
    kiln_kernel_release(kernel);
    kiln_cache_destroy(cache);
    *(bool *)finished = true;
    pthread_testcancel();
    return NULL;
}

TEST(a_cancelled_thread_ends_only_outside_kiln)
{
    pthread_t thread;
    void *result;
    bool finished = false;
    assert_int_equal(pthread_create(&thread, NULL, use_a_cache_while_cancelled, &finished), 0);
    pthread_join(thread, &result);
    assert_true(finished);
    assert_ptr_equal(result, PTHREAD_CANCELED);
}

static rlim_t limit_mib;

static int compile_under_a_limit(void)
{
    assert_int_equal(setrlimit(RLIMIT_AS, &(struct rlimit){limit_mib << 20, limit_mib << 20}), 0);
    assert_compiles(KERNEL);
    return !dispatch_uses_workers(rig.dispatcher, rig.toolkit);
}

TEST(workers_start_under_any_address_limit_that_leaves_room_for_nvrtc)
{
    skip_if_sanitized();
    for (limit_mib = 250; limit_mib < 4000; limit_mib += limit_mib < 600 ? 100 : 1400)
        assert_int_equal(exit_status_of(start_child(compile_under_a_limit)), 0);
}

static kiln_cache *inherited;

static int use_a_new_cache(void)
{
    kiln_cache_destroy(inherited);
    kiln_cache *cache = new_cache();
    assert_ok(kiln_kernel_compile(new_kernel(cache, KERNEL, "k"), "sm_80"));
    kiln_cache_destroy(cache);
    return 0;
}

static int fork_in_mid_compile(void)
{
    inherited = new_cache();
    kiln_kernel *kernel = new_kernel(inherited, slow_source(10), "k");
    await_parsing_or_end(kernel);
    assert_int_equal(exit_status_of(start_child(use_a_new_cache)), 0);
    assert_ok(kiln_kernel_compile(kernel, "sm_80"));
    return stats_of(inherited).compiles != 1;
}

static int fork_in_mid_compile_in_process(void)
{
    rig_flags = KILN_CACHE_IN_PROCESS;
    return fork_in_mid_compile();
}

TEST(a_child_forked_in_mid_compile_can_use_a_new_cache)
{
    skip_if_sanitized();
    assert_int_equal(exit_status_of(start_child(fork_in_mid_compile)), 0);
    assert_int_equal(exit_status_of(start_child(fork_in_mid_compile_in_process)), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        /* First, while no thread has left a stack or an arena in this process. */
        RIG_TEST(workers_start_under_any_address_limit_that_leaves_room_for_nvrtc),
        RIG_TEST(a_killed_host_leaves_no_process_or_file),
        RIG_TEST(a_forked_child_does_not_keep_a_killed_hosts_workers_alive),
        RIG_TEST(ctrl_c_reaches_the_host_and_spares_the_build),
        RIG_TEST(a_host_may_ignore_sigchld),
        RIG_TEST(a_host_may_reap_all_children),
        RIG_TEST(a_host_may_have_closed_its_standard_streams),
        RIG_TEST(a_child_forked_in_mid_compile_can_use_a_new_cache),
        RIG_TEST(the_log_raises_no_sigpipe),
        RIG_TEST(a_cancelled_thread_ends_only_outside_kiln),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
