/* Finding the worker program, and doing without it. */
#include "rigs/compiler/rig.h"

#include "base/file.h"
#include "workers/channel.h"

#include <dlfcn.h>
#include <fcntl.h>

static const char *install(const char *from, const char *relative)
{
    struct buffer bytes = {0};
    assert_int_equal(file_read(AT_FDCWD, from, SIZE_MAX, &bytes, NULL), 0);
    const char *path = scratch_write_bytes(relative, bytes.data, bytes.size);
    assert_int_equal(chmod(path, 0755), 0);
    buffer_free(&bytes);
    return path;
}

static void install_worker(const char *relative)
{
    install(built_file("tools/worker/kiln-worker"), relative);
}

static bool server_is_from(const char *directory)
{
    struct family family = descendants_of(getpid());
    return family.count == 1 && has_mapped(family.members[0], directory);
}

/* Whether a copy of kiln, through its own functions, starts a server from the directory. */
static bool starts_server_from(const char *directory, __typeof__(kiln_cache_create) *create,
                               __typeof__(kiln_cache_compiler) *describe, __typeof__(kiln_cache_destroy) *destroy)
{
    kiln_cache *cache;
    kiln_compiler_info info = {.struct_size = sizeof info};
    bool started = create(KILN_CACHE_OPTIONS(.directory = ""), &cache) == KILN_OK &&
                   describe(cache, &info) == KILN_OK && info.workers > 0 && server_is_from(directory);
    destroy(cache);
    return started;
}

TEST(a_moved_library_finds_its_own_worker)
{
    install_worker("moved/libexec/kiln/kiln-worker");
    void *library = dlopen(install(built_file("lib/libkiln.so"), "moved/lib/some-linux-gnu/libkiln.so.0"), RTLD_NOW);
    assert_non_null(library);
    assert_true(starts_server_from("/moved/libexec/", dlsym(library, "kiln_cache_create"),
                                   dlsym(library, "kiln_cache_compiler"), dlsym(library, "kiln_cache_destroy")));
    dlclose(library);
}

static int run_moved_copy(void)
{
    return execl(scratch_path("moved/bin/engine"), "engine", "/moved/libexec/", NULL);
}

TEST(a_statically_linked_program_finds_the_worker_in_its_prefix)
{
    install_worker("moved/libexec/kiln/kiln-worker");
    install("/proc/self/exe", "moved/bin/engine");
    assert_int_equal(exit_status_of(start_child(run_moved_copy)), 0);
}

TEST(a_strangers_program_on_the_way_up_is_not_run)
{
    install_worker("moved/libexec/kiln/kiln-worker");
    install("/proc/self/exe", "moved/bin/engine");
    if (geteuid() != 0 || chown(scratch_path("moved/libexec/kiln/kiln-worker"), 12345, 12345) != 0)
        skip();
    assert_int_equal(exit_status_of(start_child(run_moved_copy)), 1);
}

TEST(the_override_wins)
{
    install_worker("elsewhere/worker");
    setenv("KILN_WORKER", scratch_path("elsewhere/worker"), 1);
    assert_true(dispatch_uses_workers(rig.dispatcher, rig.toolkit));
    assert_true(server_is_from("/elsewhere/"));
}

TEST(the_caches_option_wins_over_the_variable)
{
    kiln_cache *cache;
    kiln_compiler_info info = {.struct_size = sizeof info};
    install_worker("unpacked/worker");
    setenv("KILN_WORKER", scratch_path("missing"), 1);
    assert_ok(kiln_cache_create(KILN_CACHE_OPTIONS(.worker_path = scratch_path("unpacked/worker")), &cache));
    assert_ok(kiln_cache_compiler(cache, &info));
    assert_true(info.workers > 0 && server_is_from("/unpacked/"));
    kiln_cache_destroy(cache);
}

static void assert_falls_back(const char *worker, const char *reason)
{
    setenv("KILN_WORKER", worker, 1);
    assert_compiles(KERNEL);
    assert_contains(buffer_text(&rig.warnings), "compiling in this process");
    assert_contains(buffer_text(&rig.warnings), reason);

    buffer_truncate(&rig.warnings, 0);
    assert_false(dispatch_uses_workers(rig.dispatcher, rig.toolkit));
    assert_string_equal(buffer_text(&rig.warnings), "");
    assert_int_equal(descendants_of(getpid()).count, 0);

    kiln_cache *cache = new_cache();
    kiln_compiler_info info = {.struct_size = sizeof info};
    assert_ok(kiln_cache_compiler(cache, &info));
    assert_int_equal(info.workers, 0);
    assert_contains(info.in_process_reason, reason);
    kiln_cache_destroy(cache);
}

TEST(a_missing_worker_means_one_warning_and_compiling_in_process)
{
    assert_falls_back(scratch_path("missing"), scratch_path("missing"));
}

TEST(a_program_that_is_no_worker_is_refused)
{
    assert_falls_back("/bin/true", "did not answer as kiln's worker does: it exited with status 0");
}

TEST(a_worker_of_another_version_is_refused)
{
    assert_falls_back(install("/proc/self/exe", "old-worker"), "is of version 0.0.1");
}

static const char *in_process_reason(kiln_cache *cache)
{
    kiln_compiler_info info = {.struct_size = sizeof info};
    assert_ok(kiln_cache_compiler(cache, &info));
    assert_int_equal(!info.workers, !!info.in_process_reason);
    return info.in_process_reason;
}

TEST(a_cause_that_passes_is_not_remembered)
{
    const char *worker = scratch_write("worker", "#!/bin/sh\nkill -KILL $$\n");
    assert_int_equal(chmod(worker, 0755), 0);
    setenv("KILN_WORKER", worker, 1);
    kiln_cache *cache = new_cache();
    const char *first = in_process_reason(cache);

    install_worker("worker");
    int writer = open(worker, O_WRONLY | O_CLOEXEC);
    const char *second = in_process_reason(cache);
    close(writer);
    assert_null(in_process_reason(cache));
    assert_contains(first, "died of signal 9");
    /* Not every kernel refuses to run a file that is being written. */
    if (second)
        assert_contains(second, "busy");
    kiln_cache_destroy(cache);
}

TEST(the_environment_is_that_of_the_caches_creation)
{
    const char *worker = scratch_write("worker", scratch_printf("#!/bin/sh\n[ \"$MARK\" = before ] && exec '%s'\n",
                                                                built_file("tools/worker/kiln-worker")));
    assert_int_equal(chmod(worker, 0755), 0);
    setenv("KILN_WORKER", worker, 1);
    setenv("MARK", "before", 1);
    kiln_cache *cache = new_cache();
    kiln_kernel *kernel = new_kernel(cache, KERNEL, "k");

    /* What a thread may see in the middle of another's setenv. Any look at it crashes. */
    char **live = environ;
    environ = (char *[]){(char *)1, NULL};
    kiln_status status = kiln_kernel_compile(kernel, "sm_80");
    environ = live;
    assert_ok(status);
    assert_null(in_process_reason(cache));
    kiln_kernel_release(kernel);
    kiln_cache_destroy(cache);
}

TEST(compiling_in_process_by_choice_says_so)
{
    kiln_cache *cache;
    assert_ok(kiln_cache_create(KILN_CACHE_OPTIONS(.flags = KILN_CACHE_IN_PROCESS), &cache));
    assert_contains(in_process_reason(cache), "KILN_CACHE_IN_PROCESS");
    kiln_cache_destroy(cache);
}

static int act_as_old_worker(void)
{
    struct buffer hello = {.data = "0.0.1", .size = 5};
    char byte;
    return channel_send(SERVER_CHANNEL, FRAME_HELLO, &hello, NULL) || read(SERVER_CHANNEL, &byte, 1);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_moved_library_finds_its_own_worker),
        RIG_TEST(a_statically_linked_program_finds_the_worker_in_its_prefix),
        RIG_TEST(a_strangers_program_on_the_way_up_is_not_run),
        RIG_TEST(the_override_wins),
        RIG_TEST(the_caches_option_wins_over_the_variable),
        RIG_TEST(a_missing_worker_means_one_warning_and_compiling_in_process),
        RIG_TEST(a_program_that_is_no_worker_is_refused),
        RIG_TEST(a_worker_of_another_version_is_refused),
        RIG_TEST(a_cause_that_passes_is_not_remembered),
        RIG_TEST(the_environment_is_that_of_the_caches_creation),
        RIG_TEST(compiling_in_process_by_choice_says_so),
    };
    if (strstr(argv[0], "old-worker"))
        return act_as_old_worker();
    if (argc > 1)
        return !starts_server_from(argv[1], kiln_cache_create, kiln_cache_compiler, kiln_cache_destroy);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
