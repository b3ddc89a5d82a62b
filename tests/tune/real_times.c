/* Tuning on a real GPU, with kernels whose times are known. Every kernel that spins does so for a bounded time. */
#include "rigs/driver/rig.h"

#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { COUNT = 1 << 22, MOST = 250 };

static const char source[] =
    "__device__ unsigned calls;\n"
    "template <int N> __global__ void wait(float *out, const float *in, long long cycles, int fault) {\n"
    "    for (long long start = clock64(); clock64() - start < cycles;) {}\n"
    "    *(fault == 2 ? (float *)16 : out) += *in + fault;\n"
    "    calls++;\n"
    "}\n"
    "template <int N> __global__ void add(float *out, const float *in, long long count, int) {\n"
    "    for (int i = 0; i < N; i++) {\n"
    "        long long at = ((long long)blockIdx.x * N + i) * blockDim.x + threadIdx.x;\n"
    "        if (at < count) out[at] += in[at] * 1.5f;\n"
    "    }\n"
    "}\n";

static struct job {
    kiln_program *program;
    bool adds;
    long long cycles[MOST];
    int faults[MOST];
    float *out, *in;
    size_t count;
    uint32_t flags;
    kiln_tuning tuning;
} job;

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static int choose(void *user, const uint32_t *choice, kiln_kernel **kernel)
{
    char name[32];
    (void)user;
    snprintf(name, sizeof name, "%s<%u>", job.adds ? "add" : "wait", *choice + 1);
    return kiln_kernel_get(job.program, name, kernel) == KILN_OK ? KILN_TUNE_GO : KILN_TUNE_STOP;
}

static int prepare(void *user, const uint32_t *choice, kiln_kernel *kernel, kiln_trial *trial)
{
    static long long amount;
    static int fault;
    static const kiln_arg args[] = {KILN_PTR(job.out), KILN_PTR(job.in), KILN_ARG(amount), KILN_ARG(fault)};
    (void)user, (void)kernel;
    amount = job.adds ? COUNT : job.cycles[*choice];
    fault = job.faults[*choice];
    trial->shape.block.x = job.adds ? 128 : 1;
    trial->shape.grid.x = job.adds ? COUNT / 128 / (*choice + 1) + 1 : 1;
    trial->args = args;
    trial->arg_count = 4;
    return KILN_TUNE_GO;
}

static void start_job(size_t count)
{
    job = (struct job){.program = program_of(KILN_PROGRAM_DESC(.source = source)),
                       .count = count,
                       .tuning.struct_size = sizeof(kiln_tuning)};
    CU(cuMemAlloc((CUdeviceptr *)&job.out, sizeof(float[COUNT])));
    CU(cuMemAlloc((CUdeviceptr *)&job.in, sizeof(float[COUNT])));
    CU(cuMemsetD32((CUdeviceptr)job.out, 0x40400000, COUNT)); /* 3 */
    CU(cuMemsetD32((CUdeviceptr)job.in, 0x3f800000, COUNT));  /* 1 */
}

static kiln_status tune(const char *key)
{
    static char texts[MOST][12];
    const char *values[MOST];
    for (int i = 0; i < MOST; i++) {
        snprintf(texts[i], sizeof texts[i], "%d", i);
        values[i] = texts[i];
    }
    const kiln_buffer buffers[] = {{job.out, sizeof(float[COUNT]), .type = KILN_TYPE_FLOAT32},
                                   {job.in, sizeof(float[COUNT]), .type = KILN_TYPE_FLOAT32}};
    kiln_tuning_free(&job.tuning);
    return kiln_tune(cache,
                     KILN_TUNE_DESC(.key = key, .key_size = strlen(key), .axes = &(kiln_axis){"n", values, job.count},
                                    .axis_count = 1, .choose = choose, .prepare = prepare, .buffers = buffers,
                                    .buffer_count = 2, .flags = job.flags),
                     &job.tuning);
}

static void finish_job(void)
{
    static float values[COUNT];
    CU(cuMemcpyDtoH(values, (CUdeviceptr)job.out, sizeof values));
    for (int i = 0; i < COUNT; i++)
        assert_true(values[i] == 3);
    kiln_tuning_free(&job.tuning);
    CU(cuMemFree((CUdeviceptr)job.out));
    CU(cuMemFree((CUdeviceptr)job.in));
}

TEST(two_percent_are_told_apart_every_time_and_a_wrong_one_never_wins)
{
    unsigned calls = 5;
    start_job(12);
    for (int i = 0; i < 12; i++)
        job.cycles[i] = i == 7 ? 100000 : i == 3 ? 10 : 102000 + 1000 * i;
    job.faults[3] = 1;
    job.flags = KILN_TUNE_AFRESH;
    assert_ok(kiln_program_write(job.program, NULL, "calls", &calls, sizeof calls, 0));
    for (int run = 0; run < 5; run++) {
        assert_ok(tune("close"));
        assert_int_equal(*job.tuning.winner->choice, 7);
        assert_int_equal(job.tuning.results[3].state, KILN_RESULT_WRONG);
        print_message("%.2f us, and the next %.2f\n", job.tuning.winner->seconds * 1e6,
                      job.tuning.results[0].seconds * 1e6);
    }
    assert_ok(kiln_program_read(job.program, NULL, "calls", &calls, sizeof calls, 0));
    assert_int_equal(calls, 5);
    finish_job();
}

TEST(many_are_tuned_while_they_compile_and_each_run_agrees_with_the_others)
{
    double first_times[MOST], winners_times[5];
    start_job(MOST);
    job.adds = true;
    job.flags = KILN_TUNE_AFRESH;
    for (int run = 0; run < 5; run++) {
        double started = now();
        assert_ok(tune("many"));
        assert_int_equal(job.tuning.result_count, MOST);
        for (int i = 0; i < MOST; i++) {
            assert_int_equal(job.tuning.results[i].state, KILN_RESULT_TIMED);
            first_times[i] = run == 0 ? job.tuning.results[i].seconds : first_times[i];
        }
        winners_times[run] = job.tuning.winner->seconds;
        print_message("%.2f s and %llu trials: n=%u takes %.2f us, and took %.2f in the first run\n", now() - started,
                      (unsigned long long)job.tuning.trials, *job.tuning.winner->choice, winners_times[run] * 1e6,
                      first_times[*job.tuning.winner->choice] * 1e6);
        assert_true(winners_times[0] < 1.1 * winners_times[run]);
    }
    job.flags = 0;
    assert_ok(tune("many"));
    assert_int_equal(job.tuning.trials, 0);
    finish_job();
}

TEST(a_context_that_is_not_the_primary_can_use_the_stand_ins)
{
    CUcontext other = new_context(0);
    CU(cuCtxPushCurrent(other));
    start_job(3);
    job.adds = true;
    assert_ok(tune("another context"));
    for (int i = 0; i < 3; i++)
        assert_int_equal(job.tuning.results[i].state, KILN_RESULT_TIMED);
    finish_job();
    CU(cuCtxPopCurrent(&other));
}

static bool is_armed;

static int interrupt_while_busy(void *user)
{
    static int times_busy;
    (void)user;
    times_busy = is_armed && cuStreamQuery(NULL) == CUDA_ERROR_NOT_READY ? times_busy + 1 : 0;
    return times_busy > 2;
}

TEST(an_interrupt_does_not_wait_for_the_kernel)
{
    USE_CACHE(.interrupted = interrupt_while_busy);
    start_job(1);
    job.flags = KILN_TUNE_AFRESH;
    assert_ok(tune("long"));
    job.cycles[0] = 4000000000;
    is_armed = true;
    assert_status(tune("long"), KILN_ERROR_CANCELLED);
    is_armed = false;
    assert_int_equal(cuStreamQuery(NULL), CUDA_ERROR_NOT_READY);
    finish_job();
}

static kiln_status tune_with_a_killer(void)
{
    start_job(3);
    job.cycles[0] = 100000;
    job.faults[1] = 2;
    return tune("killer");
}

/* A fault takes all of a process's contexts with it. */
static int die_tuning(const char *directory)
{
    if (rig_start(NULL))
        return 1;
    CU(cuCtxSetCurrent(primary));
    USE_CACHE(.directory = directory);
    assert_fails(tune_with_a_killer(), KILN_ERROR_DRIVER, "n=1 killed the context");
    return rig_stop(NULL);
}

TEST(what_killed_one_process_is_skipped_by_the_next)
{
    int status;
    const char *directory = shared_directory();
    need_no_compute_sanitizer();
    pid_t child = fork();
    if (child == 0) {
        execl("/proc/self/exe", "real_times", directory, NULL);
        _exit(1);
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    assert_ok(tune_with_a_killer());
    assert_int_equal(*job.tuning.winner->choice, 2);
    assert_int_equal(job.tuning.results[1].state, KILN_RESULT_FATAL);
    finish_job();
}

int main(int argc, char **argv)
{
    if (argc > 1)
        return die_tuning(argv[1]);
    const struct CMUnitTest tests[] = {
        RIG_TEST(two_percent_are_told_apart_every_time_and_a_wrong_one_never_wins),
        RIG_TEST(many_are_tuned_while_they_compile_and_each_run_agrees_with_the_others),
        RIG_TEST(a_context_that_is_not_the_primary_can_use_the_stand_ins),
        RIG_TEST(an_interrupt_does_not_wait_for_the_kernel),
        RIG_TEST(what_killed_one_process_is_skipped_by_the_next),
    };
    return RIG_RUN(tests);
}
