/* Usage: failures [only|except PATTERN]. Fails each allocation, driver call and file operation of a scenario in
 * turn. Each time there must be a right result, or a clear error and success on the next try; the caller's context and
 * capture mode as they were; and nothing left behind. Where every run compiles, a quick run fails one call in 13. */
#include "rigs/driver/faults.h"
#include "scenario.h"
#include "support/descriptors.h"
#include "support/rounds.h"
#include "support/scratch.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

struct sweep {
    const struct step *steps;
    enum fault_kind kind; /* or else: */
    CUresult driver_result;
    uint32_t cache_flags;
};

struct run {
    const struct sweep *sweep;
    struct scene scene;
    long driver_calls_to_skip;
    const char *failed_driver_call;
    bool saw_error;
    char complaint[2048];
};

static const char *fault_of(const struct run *run)
{
    return run->failed_driver_call ? run->failed_driver_call : faults_fired();
}

static kiln_status run_exposed(struct run *run, const struct step *step)
{
    unsigned long calls = sim->calls(NULL);
    bool armed = run->sweep->driver_result && !run->failed_driver_call;
    sim->fail_calls(NULL, (unsigned)run->driver_calls_to_skip, armed, run->sweep->driver_result);
    faults_on();
    kiln_status status = step->run(&run->scene);
    faults_off();
    if (armed)
        run->failed_driver_call = sim->failed_call();
    run->driver_calls_to_skip -= (long)(sim->calls(NULL) - calls);
    sim->fail_calls(NULL, 0, 0, CUDA_SUCCESS);
    return status;
}

static bool thread_is_as_it_was(void)
{
    CUcontext top = NULL, below = NULL;
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
    return !cuCtxPopCurrent(&top) && !cuCtxGetCurrent(&below) && !cuCtxPushCurrent(primary) &&
           !cuThreadExchangeStreamCaptureMode(&mode) && top == primary && !below &&
           mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
}

static bool error_is_clear(const struct run *run, kiln_status status)
{
    const char *message = kiln_error_message(), *name = "";
    if (run->sweep->driver_result && !cuGetErrorName(run->sweep->driver_result, &name))
        return strstr(message, name) != NULL;
    if (run->sweep->kind == FAULT_MEMORY)
        return strstr(message, "memory") || strstr(message, "thread");
    return status != KILN_PENDING && strlen(message) > 20;
}

static const char *take_step(struct run *run, const struct step *step)
{
    kiln_status status = step->sheltered ? step->run(&run->scene) : run_exposed(run, step);
    if (status == WRONG_RESULT)
        return "a wrong result";
    if (!thread_is_as_it_was())
        return "the thread's context or capture mode changed";
    if (status == KILN_OK)
        return NULL;
    if (!fault_of(run) || run->saw_error)
        return "an error that no fault explains";
    run->saw_error = true;
    if (!error_is_clear(run, status))
        return "an unclear error";
    status = step->run(&run->scene);
    return status == KILN_OK ? NULL : status == WRONG_RESULT ? "a wrong result next time" : "an error next time too";
}

/* On a thread of its own, so that what kiln keeps for a thread must be gone afterwards too. */
static void *take_steps(void *argument)
{
    struct run *run = argument;
    cuCtxSetCurrent(primary);
    const struct step *step = run->sweep->steps;
    for (; step[1].name && !run->complaint[0]; step++) {
        const char *problem = take_step(run, step);
        if (problem)
            snprintf(run->complaint, sizeof run->complaint, "%s in %s: %s", problem, step->name, kiln_error_message());
    }
    while (step[1].name)
        step++;
    if (take_step(run, step) && !run->complaint[0])
        snprintf(run->complaint, sizeof run->complaint, "the thread changed in %s", step->name);
    return NULL;
}

static const char *find_leak(const struct run *run, size_t descriptors)
{
    /* Nothing can make up for a release that the driver refused. */
    bool release_failed = run->failed_driver_call && strstr(run->failed_driver_call, "Release");
    unsigned spare_retains = 0;
    for (CUdevice device = 0; device < 3; device++)
        for (; sim->primary_retains(device) > (device < 2); spare_retains++)
            CU(cuDevicePrimaryCtxRelease(device));
    if (spare_retains > release_failed)
        return "a primary context was not released";
    if (sim->modules(NULL) || sim->user_objects())
        return "a module or a user object was left";
    if (count_descriptors(getpid(), "") != descriptors)
        return "a descriptor was left open";
    return faults_live_allocations() ? "memory was leaked" : "";
}

static void set_scene(struct run *run, const char *source_path)
{
    static int count;
    bool cold = run->sweep->steps == compiling_steps;
    CUcontext context = new_context(0);
    run->scene =
        (struct scene){.directory = cold ? scratch_path(scratch_printf("cold/%d", count++)) : shared_directory(),
                       .source_path = source_path,
                       .record_path = scratch_path("record"),
                       .dump_directory = cold ? scratch_path("dump") : "",
                       .cache_flags = run->sweep->cache_flags,
                       .context = context,
                       .stream = stream_in(context),
                       .cell = cell_in(context),
                       .remote_cell = cell_in(primary_of(1))};
    remove(run->scene.record_path);
}

/* A negative number fails nothing. Returns whether the scenario made that many calls. */
static bool run_failing(const struct sweep *sweep, const char *source_path, long number, int *errors, int *complaints)
{
    struct run run = {.sweep = sweep, .driver_calls_to_skip = number};
    pthread_t thread;
    set_scene(&run, source_path);
    size_t descriptors = count_descriptors(getpid(), "");
    faults_plan(sweep->kind, number);
    assert_int_equal(pthread_create(&thread, NULL, take_steps, &run), 0);
    assert_int_equal(pthread_join(thread, NULL), 0);
    destroy_context(run.scene.context);
    CU(cuMemFree((CUdeviceptr)run.scene.remote_cell));

    const char *complaint = run.complaint[0] ? run.complaint : number < 0 ? "" : find_leak(&run, descriptors);
    if (complaint[0])
        print_error("call %ld, %s: %s\n", number, fault_of(&run) ? fault_of(&run) : "not reached", complaint);
    *complaints += complaint[0] != '\0';
    *errors += run.saw_error;
    return fault_of(&run) != NULL;
}

static void sweep_through(struct sweep sweep)
{
    static const char *source_path;
    int errors = 0, complaints = 0;
    long number = 0;
    source_path = source_path ? source_path : scenario_write_sources();
    destroy_cache();
    /* This warms the disk, and makes whatever is kept once for a process. */
    run_failing(&sweep, source_path, -1, &errors, &complaints);
    assert_int_equal(complaints, 0);
    long of_13 = sweep.steps == compiling_steps ? test_rounds(1, 13) : 13;
    while (number % 13 >= of_13 || run_failing(&sweep, source_path, number, &errors, &complaints))
        number++;
    print_message("%ld calls; %d of the failures reached the caller\n", number, errors);
    assert_int_equal(complaints, 0);
    assert_true(number > 20);
}

TEST(each_failed_driver_call_is_survived)
{
    sweep_through((struct sweep){running_steps, .driver_result = CUDA_ERROR_UNKNOWN});
}

TEST(each_driver_call_out_of_memory_is_survived)
{
    sweep_through((struct sweep){running_steps, .driver_result = CUDA_ERROR_OUT_OF_MEMORY});
}

TEST(each_failed_allocation_is_survived)
{
    sweep_through((struct sweep){running_steps, .kind = FAULT_MEMORY});
}

TEST(each_failed_file_operation_is_survived)
{
    sweep_through((struct sweep){running_steps, .kind = FAULT_FILE});
}

TEST(each_failed_allocation_of_a_compile_is_survived)
{
    sweep_through((struct sweep){compiling_steps, .kind = FAULT_MEMORY});
}

TEST(each_failed_file_operation_of_a_compile_is_survived)
{
    sweep_through((struct sweep){compiling_steps, .kind = FAULT_FILE});
}

TEST(each_failure_of_a_compile_in_this_process_is_survived)
{
    struct sweep sweep = {compiling_steps, FAULT_MEMORY, CUDA_SUCCESS, KILN_CACHE_IN_PROCESS};
    sweep_through(sweep);
    sweep.kind = FAULT_FILE;
    sweep_through(sweep);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(each_failed_driver_call_is_survived),
        RIG_TEST(each_driver_call_out_of_memory_is_survived),
        RIG_TEST(each_failed_allocation_is_survived),
        RIG_TEST(each_failed_file_operation_is_survived),
        RIG_TEST(each_failed_allocation_of_a_compile_is_survived),
        RIG_TEST(each_failed_file_operation_of_a_compile_is_survived),
        RIG_TEST(each_failure_of_a_compile_in_this_process_is_survived),
    };
    if (argc > 2)
        (strcmp(argv[1], "only") == 0 ? cmocka_set_test_filter : cmocka_set_skip_filter)(argv[2]);
    return RIG_RUN(tests);
}
