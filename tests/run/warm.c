/* Warming a cache from a record, sealing it, and interrupting a wait. */
#include "rigs/driver/rig.h"

#include "support/scratch.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static char logged[8192];
static pthread_mutex_t log_lock = PTHREAD_MUTEX_INITIALIZER;

static void keep_log(void *user, int level, const char *message)
{
    (void)user;
    pthread_mutex_lock(&log_lock);
    if (level == KILN_LOG_WARNING)
        snprintf(logged + strlen(logged), sizeof logged - strlen(logged), "%s\n", message);
    pthread_mutex_unlock(&log_lock);
}

static int setup(void **state)
{
    logged[0] = '\0';
    return rig_setup(state);
}

static int teardown(void **state)
{
    unsetenv("KILN_WARM");
    unsetenv("KILN_SEAL");
    return rig_teardown(state);
}
#define WARM_TEST(name) cmocka_unit_test_setup_teardown(name, setup, teardown)

static kiln_status build(kiln_kernel *kernel)
{
    return kiln_kernel_code(kernel, NULL, &(kiln_code){.struct_size = sizeof(kiln_code)});
}

static kiln_kernel *linked(kiln_program **fragment)
{
    kiln_program *program;
    assert_ok(kiln_program_create(cache, KILN_PROGRAM_DESC(.source = "__global__ void whole() {}"), fragment));
    assert_ok(kiln_program_link(
        cache, KILN_LINK_DESC(.fragments = &(kiln_fragment){.program = *fragment}, .fragment_count = 1), &program));
    kiln_kernel *kernel = kernel_in(program, "whole");
    kiln_program_release(program);
    return kernel;
}

/* Of put, add<1> and add<2>, with the tag 100. */
static const char *make_record(void)
{
    static int count;
    const char *path = scratch_path(scratch_printf("record-%d", ++count));
    USE_CACHE(.record_path = path);
    assert_ok(build(tagged(100, "put")));
    assert_ok(build(tagged(100, "add<1>")));
    assert_ok(build(tagged(100, "add<2>")));
    return path;
}

/* ---- Sealing ---- */

TEST(sealed_cache_serves_memory_and_stores_and_refuses_the_rest)
{
    assert_ok(build(tagged(100, "put")));
    USE_CACHE();
    assert_ok(build(tagged(100, "add<1>")));
    uint64_t compiles = stats_of(cache).compiles;
    assert_ok(kiln_cache_seal(cache, KILN_SEAL_REFUSE));
    assert_runs_in(tagged(100, "put"), 100, primary);
    assert_runs_in(tagged(100, "add<1>"), 101, primary);

    kiln_kernel *kernel = tagged(7001, "put");
    kiln_build *handle;
    assert_fails(launch_put(kernel, CONFIG(), NULL, 0), KILN_ERROR_UNAVAILABLE,
                 "put of tagged.cu: the cache is sealed");
    assert_fails(build(tagged(7001, "count")), KILN_ERROR_UNAVAILABLE, "count of tagged.cu: the cache is sealed");
    assert_ok(kiln_build_start(kernel, NULL, NULL, NULL, &handle));
    assert_fails(kiln_build_wait(handle, KILN_FOREVER), KILN_ERROR_UNAVAILABLE, "put of tagged.cu");
    kiln_build_release(handle);
    assert_true(stats_of(cache).sealed_misses >= 3);
    assert_int_equal(stats_of(cache).compiles, compiles);

    assert_fails(kiln_cache_seal(cache, 3), KILN_ERROR_INVALID, "KILN_SEAL_");
    assert_ok(kiln_cache_seal(cache, KILN_SEAL_OFF));
    assert_runs_in(kernel, 7001, primary);
}

TEST(seal_refuses_a_link_whose_fragments_are_built)
{
    kiln_program *fragment, *other;
    USE_COLD_CACHE();
    assert_ok(build(linked(&fragment)));
    assert_ok(kiln_cache_seal(cache, KILN_SEAL_REFUSE));
    assert_ok(kiln_program_link(
        cache, KILN_LINK_DESC(.name = "other", .fragments = &(kiln_fragment){.program = fragment}, .fragment_count = 1),
        &other));
    assert_fails(build(kernel_in(other, "whole")), KILN_ERROR_UNAVAILABLE, "will not link other");
    assert_int_equal(stats_of(cache).links, 1);
    kiln_program_release(fragment);
    kiln_program_release(other);
}

TEST(reporting_seal_builds_and_names_the_kernel)
{
    USE_COLD_CACHE(.log = keep_log);
    assert_ok(kiln_cache_seal(cache, KILN_SEAL_REPORT));
    tagged(100, "count");
    assert_runs_in(tagged(100, "put"), 100, primary);
    assert_non_null(strstr(logged, "but has to compile tagged.cu"));
    assert_non_null(strstr(logged, "which put needs"));
    assert_int_equal(stats_of(cache).sealed_misses, 1);
}

TEST(build_from_before_the_seal_goes_on)
{
    USE_COLD_CACHE();
    kiln_program *fragment;
    kiln_kernel *kernel = linked(&fragment);
    shut_compile_gate();
    assert_ok(kiln_kernel_compile_async(kernel, NULL));
    await_compile_at_gate();
    assert_ok(kiln_cache_seal(cache, KILN_SEAL_REFUSE));
    open_compile_gate();
    assert_ok(build(kernel));
    assert_int_equal(stats_of(cache).sealed_misses, 0);
    kiln_program_release(fragment);
}

TEST(fallback_runs_under_a_seal_and_gives_way_as_soon_as_that_is_lifted)
{
    USE_COLD_CACHE();
    kiln_kernel *generic = tagged(100, "put"), *special = tagged(200, "put");
    kiln_status outcome = KILN_PENDING;
    kiln_launch_config config = CONFIG(.fallback = generic, .outcome = &outcome);
    int *cell = cell_in(primary);
    assert_ok(build(generic));
    assert_ok(kiln_cache_seal(cache, KILN_SEAL_REFUSE));
    /* So many refusals that a caller who polls is told to rest for a minute. */
    for (int i = 0; i < 10; i++)
        assert_status(build(special), KILN_ERROR_UNAVAILABLE);
    assert_ok(launch_put(special, config, cell, 7));
    assert_fails(outcome, KILN_ERROR_UNAVAILABLE, "sealed");
    assert_int_equal(read_cell(primary, cell), 107);

    assert_ok(kiln_cache_seal(cache, KILN_SEAL_OFF));
    assert_ok(launch_put(special, config, cell, 7));
    assert_status(outcome, KILN_PENDING);
}

/* ---- Warming ---- */

struct progress {
    size_t calls, total, failures, stop_after;
    char names[256];
};

static int note_progress(void *user, size_t done, size_t total, const char *kernel, kiln_status status,
                         const char *message)
{
    struct progress *progress = user;
    assert_int_equal(done, ++progress->calls);
    assert_int_equal(status == KILN_OK, message[0] == '\0');
    progress->total = total;
    progress->failures += status != KILN_OK;
    snprintf(progress->names + strlen(progress->names), sizeof progress->names - strlen(progress->names), "%s ",
             kernel);
    return done == progress->stop_after;
}

static kiln_status warm(const char *record, struct progress *progress)
{
    return kiln_cache_warm(cache,
                           KILN_WARM_DESC(.record_path = record, .progress = note_progress, .progress_user = progress));
}

TEST(warmed_kernels_stay_loaded_through_a_trim_and_need_no_compile)
{
    const char *record = make_record();
    struct progress progress = {0};
    USE_COLD_CACHE(.max_memory_bytes = 1, .max_modules = 1);
    assert_ok(warm(record, &progress));
    assert_int_equal(progress.calls, 3);
    assert_int_equal(progress.total, 3);
    assert_non_null(strstr(progress.names, "add<2>"));

    assert_ok(kiln_cache_seal(cache, KILN_SEAL_REFUSE));
    assert_ok(kiln_cache_trim(cache));
    assert_runs_in(tagged(100, "put"), 100, primary, .flags = KILN_LAUNCH_NO_LOAD);
    assert_runs_in(tagged(100, "add< 2 >"), 102, primary, .flags = KILN_LAUNCH_NO_LOAD);
    assert_int_equal(stats_of(cache).module_loads, 3);

    CUcontext other = new_context(0);
    assert_ok(kiln_cache_warm(cache, KILN_WARM_DESC(.record_path = record, .target.context = other)));
    assert_runs_in(tagged(100, "add<1>"), 101, other, .target.context = other, .flags = KILN_LAUNCH_NO_LOAD);
}

/* Each field, and each way in which kiln rewrites one, since the record has the rewritten form. */
static void build_every_kind_of_description(void)
{
    const char *options[] = {"-I .", "-DA=1 -O3", "--use_fast_math", "-include", "forced.h", "-std=c++17", "-DNDEBUG"};
    kiln_header_set *set;
    kiln_program *fragment;
    assert_ok(kiln_header_set_create(&(kiln_header){"set.h", "\xEF\xBB\xBF#define SET 1\r\n", 0}, 1, &set));
    assert_ok(build(kernel_of(
        KILN_PROGRAM_DESC(.source = "#include \"own.h\"\r\n#include \"set.h\"\r\n#include <disk.h>\r\n// caf\xE9\r\n"
                                    "template <int N> __global__ void k(int *p) { *p = OWN + SET + DISK + FORCED; }",
                          .options = options, .option_count = sizeof options / sizeof *options,
                          .headers = &(kiln_header){"own.h", "#define OWN 1", 0}, .header_count = 1,
                          .header_sets = &set, .header_set_count = 1, .kernels = (const char *[]){"k< 1 >"},
                          .kernel_count = 1, .fixed_directories = (const char *[]){"."}, .fixed_directory_count = 1,
                          .arch_options = &(kiln_arch_option){"sm_80", "-DB"}, .arch_option_count = 1,
                          .flags = KILN_PROGRAM_ARCH_SPECIFIC),
        "k<1>")));
    assert_ok(build(kernel_of(KILN_PROGRAM_DESC(.path = "file.cu"), "in_file")));
    assert_ok(build(linked(&fragment)));
    kiln_program_release(fragment);
    kiln_header_set_release(set);
}

static long size_of(const char *path)
{
    struct stat status;
    assert_int_equal(stat(path, &status), 0);
    return status.st_size;
}

TEST(warmed_programs_are_the_applications_own_and_the_record_does_not_grow)
{
    char *start = getcwd(NULL, 0);
    scratch_write("disk.h", "#define DISK 1");
    scratch_write("forced.h", "#define FORCED 1");
    scratch_write("file.cu", "__global__ void in_file() {}");
    assert_int_equal(chdir(scratch_path("")), 0);
    USE_COLD_CACHE(.record_path = "record");
    build_every_kind_of_description();
    long size = size_of("record");

    USE_COLD_CACHE(.record_path = "record");
    assert_ok(warm("record", &(struct progress){0}));
    assert_ok(kiln_cache_seal(cache, KILN_SEAL_REFUSE));
    build_every_kind_of_description();
    assert_int_equal(size_of("record"), size);
    assert_int_equal(chdir(start), 0);
    free(start);
}

TEST(kernels_that_fail_do_not_stop_the_warm_up)
{
    const char *record = make_record();
    const char *gone = scratch_write("gone.cu", "__global__ void a() {}");
    const char *spoilt = scratch_write("spoilt.cu", "__global__ void b() {}");
    assert_ok(build(kernel_of(KILN_PROGRAM_DESC(.path = gone), "a")));
    assert_ok(build(kernel_of(KILN_PROGRAM_DESC(.path = spoilt), "b")));
    assert_int_equal(unlink(gone), 0);
    scratch_write("spoilt.cu", "oops");

    struct progress progress = {0};
    USE_CACHE();
    assert_fails(warm(record, &progress), KILN_ERROR_INVALID, "gone.cu");
    assert_int_equal(progress.calls, 5);
    assert_int_equal(progress.failures, 2);
    assert_int_equal(stats_of(cache).module_loads, 3);
}

TEST(progress_callback_stops_the_warm_up)
{
    const char *record = make_record();
    struct progress progress = {.stop_after = 1};
    USE_COLD_CACHE(.max_compiles = 1);
    assert_status(warm(record, &progress), KILN_ERROR_CANCELLED);
    assert_int_equal(progress.calls, 1);
    assert_int_equal(stats_of(cache).module_loads, 1);
}

TEST(warm_up_for_an_architecture_loads_nothing_and_bad_input_is_named)
{
    const char *record = make_record();
    assert_ok(kiln_cache_warm(cache, KILN_WARM_DESC(.record_path = record, .arch = "sm_75")));
    assert_int_equal(stats_of(cache).module_loads, 0);
    assert_ok(kiln_cache_seal(cache, KILN_SEAL_REFUSE));
    assert_ok(kiln_kernel_compile(tagged(100, "add<2>"), "sm_75"));
    assert_fails(kiln_cache_warm(cache, KILN_WARM_DESC(.record_path = record, .arch = "sm_87")), KILN_ERROR_UNAVAILABLE,
                 "sealed");

    assert_ok(warm(scratch_write("empty", ""), NULL));
    assert_fails(warm(NULL, NULL), KILN_ERROR_INVALID, "record_path");
    assert_fails(warm(scratch_path("absent"), NULL), KILN_ERROR_INVALID, "cannot read the record");
    assert_fails(warm(scratch_write("text", "some other file"), NULL), KILN_ERROR_INVALID, "is not a record");
    assert_fails(
        kiln_cache_warm(cache, KILN_WARM_DESC(.record_path = record, .arch = "sm_75", .target.context = primary)),
        KILN_ERROR_INVALID, "both");
}

TEST(variables_warm_and_then_seal_a_new_cache)
{
    kiln_cache *refused;
    const char *record = make_record();
    destroy_cache();
    setenv("KILN_WARM", record, 1);
    setenv("KILN_SEAL", "refuse", 1);
    USE_COLD_CACHE();
    assert_int_equal(stats_of(cache).module_loads, 0);
    assert_ok(kiln_cache_trim(cache));
    assert_runs_in(tagged(100, "add<1>"), 101, primary);
    assert_fails(build(tagged(100, "add<3>")), KILN_ERROR_UNAVAILABLE, "add<3>");

    destroy_cache();
    setenv("KILN_WARM", scratch_path("absent"), 1);
    USE_COLD_CACHE(.log = keep_log);
    assert_non_null(strstr(logged, "KILN_WARM: cannot read the record"));
    setenv("KILN_SEAL", "yes", 1);
    assert_fails(kiln_cache_create(NULL, &refused), KILN_ERROR_INVALID, "KILN_SEAL");
}

/* ---- Interrupting ---- */

static int is_set(void *flag)
{
    return *(bool *)flag;
}

TEST(every_wait_for_a_build_can_be_interrupted)
{
    const char *record = make_record();
    static bool interrupt;
    USE_COLD_CACHE(.interrupted = is_set, .interrupted_user = &interrupt);
    kiln_kernel *kernels[] = {tagged(200, "put"), tagged(300, "put")};
    kiln_build *handle;
    interrupt = true;
    shut_compile_gate();
    assert_fails(launch_put(kernels[0], CONFIG(), NULL, 0), KILN_ERROR_CANCELLED, "interrupted");
    assert_status(kiln_kernel_compile(kernels[0], NULL), KILN_ERROR_CANCELLED);
    assert_status(kiln_preload(kernels, 2, NULL), KILN_ERROR_CANCELLED);
    assert_status(warm(record, NULL), KILN_ERROR_CANCELLED);
    assert_ptr_equal(current(), primary);

    /* All that work has stopped. Work that a build waits for goes on. */
    uint64_t jobs = stats_of(cache).memory_misses;
    assert_ok(kiln_build_start(kernels[1], NULL, NULL, NULL, &handle));
    assert_true(stats_of(cache).memory_misses > jobs);
    assert_status(kiln_build_wait(handle, KILN_FOREVER), KILN_ERROR_CANCELLED);
    assert_status(build(kernels[1]), KILN_ERROR_CANCELLED);
    assert_status(kiln_build_wait(handle, 0), KILN_PENDING);
    interrupt = false;
    open_compile_gate();
    assert_ok(kiln_build_wait(handle, KILN_FOREVER));
    kiln_build_release(handle);
    assert_runs_in(kernels[0], 200, primary);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WARM_TEST(sealed_cache_serves_memory_and_stores_and_refuses_the_rest),
        WARM_TEST(seal_refuses_a_link_whose_fragments_are_built),
        WARM_TEST(reporting_seal_builds_and_names_the_kernel),
        WARM_TEST(build_from_before_the_seal_goes_on),
        WARM_TEST(fallback_runs_under_a_seal_and_gives_way_as_soon_as_that_is_lifted),
        WARM_TEST(warmed_kernels_stay_loaded_through_a_trim_and_need_no_compile),
        WARM_TEST(warmed_programs_are_the_applications_own_and_the_record_does_not_grow),
        WARM_TEST(kernels_that_fail_do_not_stop_the_warm_up),
        WARM_TEST(progress_callback_stops_the_warm_up),
        WARM_TEST(warm_up_for_an_architecture_loads_nothing_and_bad_input_is_named),
        WARM_TEST(variables_warm_and_then_seal_a_new_cache),
        WARM_TEST(every_wait_for_a_build_can_be_interrupted),
    };
    return RIG_RUN(tests);
}
