/* NVRTC's side effects on a host that compiles in its own process. Each test has a child, so NVRTC starts fresh. */
#include "rigs/compiler/rig.h"

#include "compile/in_process.h"
#include "cuda/nvrtc.h"

#include <dlfcn.h>
#include <locale.h>
#include <signal.h>
#include <sys/resource.h>

/* These children exit among running threads, whose storage the leak checker can crash on. */
const char *__asan_default_options(void); // NOLINT(bugprone-reserved-identifier)
const char *__asan_default_options(void)  // NOLINT(bugprone-reserved-identifier)
{
    return "detect_leaks=0";
}

static void handle(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info, (void)context;
}

static int compile_with_handlers(void)
{
    struct sigaction own = {.sa_sigaction = handle, .sa_flags = SA_SIGINFO}, after;
    struct background compiles[2];
    sigaddset(&own.sa_mask, SIGUSR1);
    sigaction(SIGINT, &own, NULL);
    sigaction(SIGTERM, &own, NULL);
    background_start_parsing(&compiles[0], slow_source(10));
    background_start(&compiles[1], KERNEL);
    assert_ok(background_finish(&compiles[0]));
    assert_ok(background_finish(&compiles[1]));
    for (int i = 0; i < 2; i++) {
        sigaction(i ? SIGINT : SIGTERM, NULL, &after);
        assert_ptr_equal(after.sa_sigaction, handle);
        assert_int_equal(after.sa_flags & (SA_SIGINFO | SA_RESTART), SA_SIGINFO);
        assert_true(sigismember(&after.sa_mask, SIGUSR1));
    }
    return 0;
}

TEST(signal_handlers_come_back_whole)
{
    assert_int_equal(exit_status_of(start_child(compile_with_handlers)), 0);
}

static int compile_with_own_settings(void)
{
    struct rlimit stack, during;
    struct background build;
    getrlimit(RLIMIT_STACK, &stack);
    assert_non_null(setlocale(LC_NUMERIC, "C.UTF-8"));
    background_start_parsing(&build, slow_source(10));
    getrlimit(RLIMIT_STACK, &during);
    assert_ok(background_finish(&build));
    assert_int_equal(during.rlim_cur, stack.rlim_cur);
    assert_string_equal(setlocale(LC_NUMERIC, NULL), "C.UTF-8");
    return 0;
}

TEST(the_locale_and_the_stack_limit_are_kept)
{
    assert_int_equal(exit_status_of(start_child(compile_with_own_settings)), 0);
}

static int exit_in_mid_compile(void)
{
    static kiln_kernel *volatile kernels[3];
    kiln_cache *cache = new_cache();
    for (size_t i = 0; i < COUNT_OF(kernels); i++) {
        kernels[i] = new_kernel(cache, slow_source(10 + (int)i), "k");
        assert_ok(kiln_kernel_compile_async(kernels[i], "sm_80"));
    }
    await_parsing_or_end(kernels[COUNT_OF(kernels) - 1]);
    exit(42);
}

static int exit_in_mid_compile_in_workers(void)
{
    rig_flags = 0;
    return exit_in_mid_compile();
}

TEST(exiting_with_builds_in_flight_is_clean)
{
    assert_int_equal(exit_status_of(start_child(exit_in_mid_compile)), 42);
    assert_int_equal(exit_status_of(start_child(exit_in_mid_compile_in_workers)), 42);
}

static struct background outlasting;

/* Registered first, so it runs after whatever NVRTC registers. */
static void finish_outlasting(void)
{
    if (background_finish(&outlasting) != KILN_OK || !outlasting.has_image)
        _exit(1);
}

static int exit_without_waiting_for_the_compile(void)
{
    in_process_exit_limit = 0;
    assert_int_equal(atexit(finish_outlasting), 0);
    background_start_parsing(&outlasting, slow_source(10));
    exit(42);
}

TEST(a_compile_that_outlasts_the_wait_at_exit_does_not_crash)
{
    assert_int_equal(exit_status_of(start_child(exit_without_waiting_for_the_compile)), 42);
}

static useconds_t delay_us;

static int exit_while_generating_code(void)
{
    static kiln_kernel *volatile kernel;
    const char *source = "__global__ void k(double *p) {\n"
                         "#pragma unroll\n"
                         "    for (int i = 0; i < 5; i++) p[i] = tgamma(p[i + 1]);\n"
                         "}\n";
    kernel = new_kernel(new_cache(), source, "k");
    assert_ok(kiln_kernel_compile_async(kernel, "sm_80"));
    while (!has_mapped(getpid(), "libnvrtc.so"))
        usleep(200);
    usleep(delay_us);
    exit(42);
}

/* No gate reaches inside NVRTC, so this tries moments throughout its loading and first compile. Any moment must pass.
 */
TEST(exiting_is_clean_in_every_phase_of_a_first_compile)
{
    for (delay_us = 1000; delay_us < 400000; delay_us *= 3)
        assert_int_equal(exit_status_of(start_child(exit_while_generating_code)), 42);
}

static kiln_kernel *late_kernel;

static void compile_late(void)
{
    assert_fails(kiln_kernel_compile(late_kernel, "sm_80"), KILN_ERROR_CANCELLED, "the process is exiting");
    assert_false(has_mapped(getpid(), "libnvrtc.so"));
}

static int exit_and_then_compile(void)
{
    late_kernel = new_kernel(new_cache(), KERNEL, "k");
    assert_int_equal(atexit(compile_late), 0);
    exit(42);
}

/* Or exit could run the library's destructors between its load and its first compile. */
TEST(the_compiler_is_not_loaded_once_exit_has_begun)
{
    assert_int_equal(exit_status_of(start_child(exit_and_then_compile)), 42);
}

#define CALL(function, ...) ((__typeof__(function) *)dlsym(library, #function))(__VA_ARGS__)

static void load_compile_and_unload(uint32_t flags)
{
    kiln_cache *cache;
    kiln_program *program;
    kiln_kernel *kernel;
    void *library = dlopen(built_file("lib/libkiln.so"), RTLD_NOW);
    assert_non_null(library);
    assert_ok(CALL(kiln_cache_create, KILN_CACHE_OPTIONS(.directory = "", .flags = flags), &cache));
    assert_ok(CALL(kiln_program_create, cache, KILN_PROGRAM_DESC(.source = KERNEL), &program));
    assert_ok(CALL(kiln_kernel_get, program, "k", &kernel));
    assert_ok(CALL(kiln_kernel_compile, kernel, "sm_80"));
    CALL(kiln_kernel_release, kernel);
    CALL(kiln_program_release, program);
    CALL(kiln_cache_destroy, cache);
    assert_int_equal(dlclose(library), 0);
    assert_false(has_mapped(getpid(), "libkiln.so"));
}

static int unload_then_exit(void)
{
    load_compile_and_unload(0);
    load_compile_and_unload(KILN_CACHE_IN_PROCESS);
    load_compile_and_unload(KILN_CACHE_IN_PROCESS);
    exit(42);
}

TEST(the_library_can_be_unloaded_after_destroy)
{
    assert_int_equal(exit_status_of(start_child(unload_then_exit)), 42);
}

static int compile_with_no_way_left(void)
{
    setenv("KILN_WORKER", scratch_path("missing"), 1);
    assert_ok(dispatch_create(&rig.common, &rig.dispatcher));
    assert_fails(compile_text(KERNEL), KILN_ERROR_UNAVAILABLE, "was forked while its parent was compiling");
    return 0;
}

static int fork_in_mid_compile(void)
{
    struct background build;
    background_start_parsing(&build, slow_source(ENDLESS));
    return exit_status_of(start_child(compile_with_no_way_left));
}

TEST(a_child_forked_in_mid_compile_with_no_worker_fails_and_does_not_hang)
{
    skip_if_sanitized();
    assert_int_equal(exit_status_of(start_child(fork_in_mid_compile)), 0);
}

static int compile_beside_the_hosts_nvrtc(void)
{
    struct nvrtc own;
    nvrtc_program program;
    const char *header = scratch_write("v.h", "\xef\xbb\xbf" KERNEL),
               *source = scratch_printf("#include \"%s\"\n", header);
    assert_ok(kiln_kernel_compile(new_kernel(new_cache(), source, "k"), "sm_80"));

    char *soname = strrchr(rig.toolkit->nvrtc_path, '/') + 1;
    assert_null(dlopen(scratch_printf("%.14s", soname), RTLD_LAZY | RTLD_NOLOAD));
    assert_ok(nvrtc_load(rig.toolkit, NULL, &own));
    assert_int_equal(own.create(&program, source, "k.cu", 0, NULL, NULL), NVRTC_OK);
    /* Only kiln's copy is served the header without its byte order mark. */
    assert_int_equal(own.compile(program, 0, NULL), NVRTC_REJECTED);
    return 0;
}

TEST(the_hosts_own_nvrtc_is_not_the_one_that_kiln_watches)
{
    assert_int_equal(exit_status_of(start_child(compile_beside_the_hosts_nvrtc)), 0);
}

static void keep_warnings(void *user, int level, const char *message)
{
    if (level == KILN_LOG_WARNING)
        buffer_printf(user, "%s\n", message);
}

/* The limit leaves no room for a copy of NVRTC. */
static int compile_unwatched(void)
{
    struct buffer warnings = {0};
    const char *option = scratch_printf("-I%s", scratch_path("inc"));
    const kiln_header header = {"memory.h", "#include <stdint.h>\n", 0};
    scratch_write("inc/disk.h", "extern \"C\" __global__ void k(uint32_t *) {}\n");
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){1 << 20, 1 << 20});
    for (int run = 0; run < 2; run++) {
        kiln_cache *cache;
        kiln_program *program;
        kiln_kernel *kernel;
        assert_ok(kiln_cache_create(KILN_CACHE_OPTIONS(.directory = scratch_path("cache"), .flags = rig_flags,
                                                       .log = keep_warnings, .log_user = &warnings),
                                    &cache));
        assert_ok(kiln_program_create(cache,
                                      KILN_PROGRAM_DESC(.source = "#include <memory.h>\n#include <disk.h>\n",
                                                        .options = &option, .option_count = 1, .headers = &header,
                                                        .header_count = 1),
                                      &program));
        assert_ok(kiln_kernel_get(program, "k", &kernel));
        assert_ok(kiln_kernel_compile(kernel, "sm_80"));
        assert_int_equal(stats_of(cache).disk_hits, 0);
        assert_contains(buffer_text(&warnings), "kiln cannot see which files");
        buffer_truncate(&warnings, 0);
    }
    return 0;
}

TEST(an_nvrtc_that_cannot_be_watched_compiles_but_nothing_is_stored)
{
    assert_int_equal(exit_status_of(start_child(compile_unwatched)), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(signal_handlers_come_back_whole),
        RIG_TEST(the_locale_and_the_stack_limit_are_kept),
        RIG_TEST(exiting_with_builds_in_flight_is_clean),
        RIG_TEST(a_compile_that_outlasts_the_wait_at_exit_does_not_crash),
        RIG_TEST(exiting_is_clean_in_every_phase_of_a_first_compile),
        RIG_TEST(the_compiler_is_not_loaded_once_exit_has_begun),
        RIG_TEST(the_hosts_own_nvrtc_is_not_the_one_that_kiln_watches),
        RIG_TEST(an_nvrtc_that_cannot_be_watched_compiles_but_nothing_is_stored),
        RIG_TEST(the_library_can_be_unloaded_after_destroy),
        RIG_TEST(a_child_forked_in_mid_compile_with_no_worker_fails_and_does_not_hang),
    };
    rig_flags = KILN_CACHE_IN_PROCESS;
    return cmocka_run_group_tests(tests, NULL, NULL);
}
