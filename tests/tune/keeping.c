/* What a tuning stores, and what later calls, processes and hosts make of it.
 * The argument is the folder of golden files, which never change. */
#include "script.h"

#include "base/file.h"
#include "store/fixture.h"
#include "store/redis_server.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *golden_folder;

/* As a new process has it. */
#define RESTART(...) (kiln_tuning_free(&script.tuning), USE_CACHE(__VA_ARGS__))

static void assert_stored_winner_is(unsigned n)
{
    assert_ok(tune());
    assert_int_equal(winner(), n);
    assert_int_equal(script.runs + script.tuning.trials, 0);
    assert_int_equal(stats_of(cache).compiles, 0);
    assert_true(script.tuning.winner->flags & KILN_RESULT_STORED);
}

static void launch_winner(void)
{
    unsigned n = winner();
    kiln_arg args[] = {KILN_PTR(script.out), KILN_PTR(script.in), KILN_ARG(n), KILN_ARG(n)};
    assert_ok(kiln_launch(script.tuning.kernel, KILN_LAUNCH_CONFIG(.grid.x = 1, .block.x = 1), args, 4));
}

/* Each has a kernel of its own, and the last does not compile. */
static void write_varied_script(void)
{
    const char *kernels[] = {"add_as<0>", "add_as<1>", "add_as<2>", "add_as<3>", "add_as<13>"};
    SET_TIMES(300, 100, 105, 50, 1);
    for (size_t n = 0; n < COUNT_OF(kernels); n++)
        script.steps[n].kernel = kernels[n];
    script.steps[3].error = 1;
}

TEST(a_second_process_has_the_winner_and_the_table_with_no_trial_and_no_compile)
{
    write_varied_script();
    assert_ok(tune());
    RESTART();
    assert_stored_winner_is(1);
    assert_int_equal(script.tuning.result_count, 5);
    assert_in_range(result_for(0)->seconds * 1e6 + 0.5, 300, 300);
    assert_int_equal(result_for(3)->state, KILN_RESULT_WRONG);
    assert_contains(result_for(4)->reason, "unlucky");
}

static void assert_it_tunes_again(void)
{
    assert_ok(tune());
    for (unsigned n = 0; n < script.count; n++)
        assert_true(script.steps[n].runs > 0);
    assert_ok(tune());
    assert_int_equal(script.runs, 0);
}

TEST(results_go_by_the_key_the_code_and_the_kind_of_gpu)
{
    const char *options[] = {scratch_printf("-I%s", scratch_path("")), "-DMORE"};
    SET_TIMES(100, 200);
    assert_it_tunes_again();
    script.desc.key = "other";
    assert_it_tunes_again();
    scratch_write("mine.h", "#define MINE 1\n");
    script.program.source = scratch_printf("#include <mine.h>\n%s", script.program.source);
    script.program.options = options;
    script.program.option_count = 1;
    assert_it_tunes_again();
    script.program.option_count = 2;
    assert_it_tunes_again();
    scratch_write("mine.h", "#define MINE 22\n");
    assert_it_tunes_again();
    scratch_write("mine.h", "#define DEEPER <deeper.h>\n#include DEEPER\n");
    scratch_write("deeper.h", "#define MINE 1\n");
    assert_it_tunes_again();
    scratch_write("deeper.h", "#define MINE 333\n");
    assert_it_tunes_again();
    sim->set_attribute(0, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 114);
    assert_it_tunes_again();
    sim->set_attribute(0, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 132);

    script.steps[1] = (struct step){.kernel = "add_as<1>", .microseconds = 50};
    assert_ok(tune());
    assert_int_equal(winner(), 1);
}

TEST(adding_a_configuration_times_only_that_one_and_the_finalists)
{
    SET_TIMES(20, 300, 100, 105, 200, 50, 104);
    script.steps[0].error = script.steps[5].error = 1;
    script.first = 1;
    script.count = 5;
    assert_ok(tune());
    RESTART();
    script.count = 6;
    assert_ok(tune());
    assert_int_equal(winner(), 2);
    for (unsigned n = 1; n <= 6; n++)
        assert_int_equal(script.steps[n].runs > 0, n == 2 || n == 3 || n == 6);
    assert_int_equal(result_for(1)->flags, KILN_RESULT_STORED);

    /* In front, it is still held against those that are known to be right. */
    script.first = 0;
    script.count = 7;
    assert_ok(tune());
    assert_int_equal(winner(), 2);
    assert_int_equal(result_for(0)->state, KILN_RESULT_WRONG);
}

TEST(stored_times_for_other_data_do_not_decide)
{
    SET_TIMES(10, 11, 30);
    assert_ok(tune());
    SET_TIMES(100, 95, 300, 97);
    assert_ok(tune());
    assert_int_equal(winner(), 1);
    SET_TIMES(1000, 950, 3000, 970, 2000);
    assert_ok(tune());
    assert_int_equal(winner(), 1);
    SET_TIMES(10000, 9500, 30000, 9700, 20000, 9000);
    assert_ok(tune());
    assert_int_equal(winner(), 5);
}

TEST(a_constraint_that_changes_is_noticed)
{
    SET_TIMES(300, 200, 100);
    script.steps[2].is_excluded = true;
    assert_ok(tune());
    script.steps[2].is_excluded = false;
    assert_ok(tune());
    assert_int_equal(winner(), 2);
    script.steps[2].is_excluded = true;
    assert_ok(tune());
    assert_int_equal(winner(), 1);
}

TEST(an_interrupted_run_resumes)
{
    SET_TIMES(300, 200, 400, 100, 500);
    script.stop_after = 3;
    assert_status(tune(), KILN_ERROR_CANCELLED);
    assert_int_equal(script.tuning.result_count, 3);
    RESTART();
    script.stop_after = 0;
    assert_ok(tune());
    assert_int_equal(winner(), 3);
    assert_int_equal(script.steps[0].runs + script.steps[2].runs, 0);
}

TEST(a_configuration_that_kills_the_context_is_named_and_then_skipped)
{
    SET_TIMES(300, 200, 1, 100);
    script.steps[2].kills = true;
    CU(cuCtxSetCurrent(new_context(0)));
    script_allocate();
    assert_fails(tune(), KILN_ERROR_DRIVER, "n=2 killed the context");
    assert_int_equal(result_for(2)->state, KILN_RESULT_FATAL);
    /* No other is blamed for it. */
    assert_status(tune(), KILN_ERROR_DRIVER);

    CU(cuCtxSetCurrent(primary));
    RESTART();
    script_allocate();
    assert_ok(tune());
    assert_int_equal(winner(), 3);
    assert_int_equal(script.steps[2].runs, 0);
    assert_int_equal(result_for(1)->state, KILN_RESULT_TIMED);

    script.steps[2].kills = false;
    script.desc.flags = KILN_TUNE_AFRESH;
    assert_ok(tune());
    assert_int_equal(winner(), 2);
}

static int gate[2];

static void write_shared_script(void)
{
    for (int n = 0; n < 50; n++)
        script.steps[n].microseconds = 1000 - 19 * n;
    script.count = 20;
    script.desc.key = "ours";
}

/* A forked child cannot use CUDA, so this program starts again. */
static void start_a_share(int process)
{
    gate_pass(gate);
    execl("/proc/self/exe", "keeping", shared_directory(), scratch_printf("%d", 10 * process), NULL);
    abort();
}

static int tune_a_share(const char *directory, const char *first)
{
    assert_int_equal(rig_start(NULL) || script_setup(NULL), 0);
    USE_CACHE(.directory = directory);
    write_shared_script();
    script.first = (unsigned)atoi(first);
    assert_ok(tune());
    assert_int_equal(winner(), script.first + 19);
    return script_teardown(NULL) || rig_stop(NULL);
}

TEST(processes_that_tune_together_lose_nothing)
{
    pid_t children[4];
    write_shared_script();
    destroy_cache();
    gate_create(gate);
    for (int i = 0; i < 4; i++)
        children[i] = child_start(start_a_share, i);
    gate_open(gate);
    for (int i = 0; i < 4; i++)
        assert_int_equal(child_wait(children[i]), 0);

    RESTART();
    for (script.first = 0; script.first < 40; script.first += 10)
        assert_stored_winner_is(script.first + 19);
    script.first = 0;
    script.count = 50;
    script.stop_after = 50;
    assert_status(tune(), KILN_ERROR_CANCELLED);
    assert_int_equal(script.runs, 0);
}

TEST(a_sealed_cache_takes_the_stored_winner_or_says_how_to_tune_ahead)
{
    SET_TIMES(300, 100, 200);
    assert_ok(kiln_cache_seal(cache, KILN_SEAL_REFUSE));
    assert_fails(tune(), KILN_ERROR_UNAVAILABLE, "before sealing");
    assert_int_equal(script.runs, 0);
    assert_int_equal(stats_of(cache).sealed_misses, 1);

    RESTART(.log = capture_log);
    assert_ok(kiln_cache_seal(cache, KILN_SEAL_REPORT));
    assert_ok(tune());
    assert_contains(logged(), "tuning adding, though the cache is sealed");

    RESTART();
    assert_ok(kiln_cache_seal(cache, KILN_SEAL_REFUSE));
    assert_stored_winner_is(1);
    script.steps[0].is_excluded = script.steps[2].is_excluded = true;
    assert_stored_winner_is(1);
    script.steps[0].is_excluded = false;
    script.steps[1].is_excluded = true;
    assert_status(tune(), KILN_ERROR_UNAVAILABLE);
}

TEST(a_capture_never_tunes_and_is_not_harmed)
{
    static CUstream stream;
    CUgraph graph;
    stream = stream_in(primary);
    SET_TIMES(300, 100, 200);
    script.desc.streams = &stream;
    for (int is_tuned = 0; is_tuned < 2; is_tuned++) {
        CU(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
        for (int is_target = 0; is_target < 2; is_target++) {
            script.desc.target.stream = is_target ? stream : stream_in(primary);
            script.desc.stream_count = !is_target;
            if (is_tuned)
                assert_ok(tune());
            else
                assert_fails(tune(), KILN_ERROR_UNAVAILABLE, "before the capture");
            assert_int_equal(script.tuning.trials, 0);
        }
        CU(cuStreamEndCapture(stream, &graph));
        CU(cuGraphDestroy(graph));
        assert_ok(tune());
    }
}

static kiln_bundle bundle_of(const char *record)
{
    const char *path = scratch_printf("%s.bundle", record);
    assert_int_equal(run_command((const char *[]){"bundle", "--record", record, "--arch", "sm_90", "-o", path, NULL}),
                     0);
    assert_int_equal(run_command((const char *[]){"bundle", "verify", path, NULL}), 0);
    return (kiln_bundle){.path = path};
}

static size_t size_of(const char *path)
{
    struct buffer bytes = read_whole(path);
    size_t size = bytes.size;
    buffer_free(&bytes);
    return size;
}

static void use_only(const kiln_bundle *bundle)
{
    RESTART(.directory = "", .nvrtc_path = scratch_path("none"), .bundles = bundle, .bundle_count = 1);
    assert_ok(kiln_cache_seal(cache, KILN_SEAL_REFUSE));
}

TEST(a_sealed_host_with_only_the_bundle_has_the_winner_and_no_loser)
{
    write_varied_script();
    scratch_write("here/mine.h", "");
    scratch_write("there/mine.h", "");
    const char *source = scratch_printf("#include <stdint.h>\n#include \"mine.h\"\n%s", script.program.source);
    script.program.source = NULL;
    /* The second record is of a run that found it all stored. */
    for (int run = 0; run < 2; run++) {
        const char *record = scratch_printf("%s%d", scratch_path("record"), run);
        script.program.path = scratch_write("here/k.cu", source);
        RESTART(.record_path = record);
        assert_ok(tune());
        size_t size = size_of(record);
        RESTART(.record_path = record);
        assert_ok(tune());
        assert_int_equal(size_of(record), size);

        kiln_bundle bundle = bundle_of(record);
        script.program.path = scratch_write("there/k.cu", source);
        use_only(&bundle);
        assert_stored_winner_is(1);
        assert_int_equal(script.tuning.result_count, 5);
        launch_winner();
        assert_status(kiln_kernel_compile(kernel_of(&script.program, "add_as<0>"), "sm_90"), KILN_ERROR_UNAVAILABLE);
        release_all_kernels();

        RESTART(.directory = "", .bundles = &bundle, .bundle_count = 1);
        script.count = 6;
        script_allocate();
        assert_ok(tune());
        assert_int_equal(script.steps[0].runs, 0);
        script.count = 5;
    }
}

TEST(a_loser_that_is_then_launched_by_hand_is_recorded)
{
    const char *record = scratch_path("by-hand");
    write_varied_script();
    RESTART(.record_path = record);
    kiln_kernel *loser = kernel_of(&script.program, "add_as<0>");
    assert_ok(tune());
    unsigned n = 0;
    kiln_arg args[] = {KILN_PTR(script.out), KILN_PTR(script.in), KILN_ARG(n), KILN_ARG(n)};
    assert_ok(kiln_launch(loser, KILN_LAUNCH_CONFIG(.grid.x = 1, .block.x = 1), args, 4));
    release(loser);
    kiln_bundle bundle = bundle_of(record);
    use_only(&bundle);
    assert_ok(kiln_kernel_compile(kernel_of(&script.program, "add_as<0>"), "sm_90"));
}

/* The application's store: a file for each key. */
static void get_file(void *folder, const char *key, void (*deliver)(void *, const void *, size_t), void *sink)
{
    struct buffer bytes = {0};
    char *path = string_printf("%s/%s", (const char *)folder, key);
    if (file_read(AT_FDCWD, path, SIZE_MAX, &bytes, NULL) == 0)
        deliver(sink, bytes.data, bytes.size);
    buffer_free(&bytes);
    free(path);
}

static void put_file(void *folder, const char *key, const void *data, size_t size)
{
    char *path = string_printf("%s/%s", (const char *)folder, key);
    write_whole(path, data, size);
    free(path);
}

TEST(the_applications_store_keeps_results_and_the_disk_gets_a_copy)
{
    kiln_store store = {sizeof store, (void *)scratch_path("kept"), get_file, put_file};
    scratch_write("kept/empty", "");
    SET_TIMES(300, 100, 200);
    RESTART(.directory = "", .store = &store);
    assert_ok(tune());
    RESTART(.store = &store);
    assert_stored_winner_is(1);
    RESTART();
    assert_stored_winner_is(1);
}

TEST(hosts_share_results_through_redis)
{
    struct redis_server server = {0};
#ifdef WITH_REDIS
    redis_server_start(&server, "--port", (const char *[]){NULL});
#endif
    skip_unless(server.pid);
    const char *url = scratch_printf("redis://127.0.0.1:%d?timeout_ms=60000", server.port);
    SET_TIMES(300, 100, 200);
    RESTART(.directory = "", .remote = url);
    assert_ok(tune());
    RESTART(.directory = "", .remote = url);
    assert_stored_winner_is(1);
    RESTART();
    redis_server_stop(&server);
}

TEST(a_damaged_result_costs_only_a_new_tuning)
{
    const char *directory = scratch_path("damaged");
    SET_TIMES(300, 100, 200);
    RESTART(.directory = directory);
    assert_ok(tune());
    for (const char **path = files_matching("damaged/*/*.index"); *path; path++) {
        struct buffer bytes = read_whole(*path);
        bytes.data[bytes.size - 20] ^= 1;
        write_whole(*path, bytes.data, bytes.size);
        buffer_free(&bytes);
    }
    RESTART(.directory = directory);
    assert_it_tunes_again();
    assert_int_equal(winner(), 1);
}

/* ---- Version 1 of the format ---- */

static void write_golden_script(void)
{
    SET_TIMES(300, 100, 110, 50);
    script.steps[3].error = 1;
    script.desc.key = "golden";
    script.desc.key_size = 6;
}

TEST(the_record_of_a_tuning_has_the_bytes_that_it_had)
{
    const char *record = scratch_path("golden.record");
    write_golden_script();
    RESTART(.directory = "", .record_path = record);
    assert_ok(tune());
    struct buffer actual = read_whole(record), golden = {0};
    file_read(AT_FDCWD, scratch_printf("%s/1/record", golden_folder), SIZE_MAX, &golden, NULL);
    bool is_same = golden.data && golden.size == actual.size && memcmp(golden.data, actual.data, actual.size) == 0;
    if (!is_same)
        write_whole("record.actual", actual.data, actual.size);
    buffer_free(&actual);
    buffer_free(&golden);
    assert_true(is_same);
}

TEST(a_bundle_that_the_first_version_wrote_has_its_winner)
{
    write_golden_script();
    use_only(&(kiln_bundle){.path = scratch_printf("%s/1/bundle", golden_folder)});
    assert_stored_winner_is(1);
    assert_int_equal(result_for(3)->state, KILN_RESULT_WRONG);
    launch_winner();
}

int main(int argc, char **argv)
{
    if (argc == 3)
        return tune_a_share(argv[1], argv[2]);
    golden_folder = argv[argc - 1];
    const struct CMUnitTest tests[] = {
        SCRIPT_TEST(a_second_process_has_the_winner_and_the_table_with_no_trial_and_no_compile),
        SCRIPT_TEST(results_go_by_the_key_the_code_and_the_kind_of_gpu),
        SCRIPT_TEST(adding_a_configuration_times_only_that_one_and_the_finalists),
        SCRIPT_TEST(stored_times_for_other_data_do_not_decide),
        SCRIPT_TEST(a_constraint_that_changes_is_noticed),
        SCRIPT_TEST(an_interrupted_run_resumes),
        SCRIPT_TEST(a_configuration_that_kills_the_context_is_named_and_then_skipped),
        SCRIPT_TEST(processes_that_tune_together_lose_nothing),
        SCRIPT_TEST(a_sealed_cache_takes_the_stored_winner_or_says_how_to_tune_ahead),
        SCRIPT_TEST(a_capture_never_tunes_and_is_not_harmed),
        SCRIPT_TEST(a_sealed_host_with_only_the_bundle_has_the_winner_and_no_loser),
        SCRIPT_TEST(a_loser_that_is_then_launched_by_hand_is_recorded),
        SCRIPT_TEST(the_applications_store_keeps_results_and_the_disk_gets_a_copy),
        SCRIPT_TEST(hosts_share_results_through_redis),
        SCRIPT_TEST(a_damaged_result_costs_only_a_new_tuning),
        SCRIPT_TEST(the_record_of_a_tuning_has_the_bytes_that_it_had),
        SCRIPT_TEST(a_bundle_that_the_first_version_wrote_has_its_winner),
    };
    return RIG_RUN(tests);
}
