/* What a hit costs, beside the raw driver in the same run. Needs a GPU. */
#include "report.h"

#include <cuda.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

enum { ROUNDS = 1001, LAUNCHES = 100, CALLS = 20000, THREADS = 16, THREAD_CALLS = 2000000, THREAD_ROUNDS = 5 };

static const char source[] = "template <class T, int N> __global__ void put(T *p, T v, long n) { *p = v + N + n; }";
static const char name[] = "put<float, 256>";

static CUcontext context;
static CUstream stream;
static CUdeviceptr cell;
static CUfunction function;
static kiln_cache *cache;
static kiln_program *program;
static kiln_kernel *kernel;
static float value;
static long count;

static void must_driver(CUresult result)
{
    if (result != CUDA_SUCCESS) {
        fprintf(stderr, "the driver gave CUresult %d; this benchmark needs a GPU\n", result);
        exit(EXIT_FAILURE);
    }
}

/* ---- The operations that are timed ---- */

static void raw_launch(void)
{
    void *params[] = {&cell, &value, &count};
    must_driver(cuLaunchKernel(function, 1, 1, 1, 32, 1, 1, 0, stream, params, NULL));
}

/* The least that any cache must ask, to know the context and to see a capture. */
static void queries_and_launch(void)
{
    CUstreamCaptureStatus capturing;
    unsigned long long id;
    if (stream)
        must_driver(cuStreamIsCapturing(stream, &capturing));
    must_driver(stream ? cuStreamGetId(stream, &id) : cuCtxGetId(NULL, &id));
    raw_launch();
}

static void launch_with(kiln_arg pointer)
{
    kiln_arg args[] = {pointer, KILN_ARG(value), KILN_ARG(count)};
    kiln_status status =
        kiln_launch(kernel, KILN_LAUNCH_CONFIG(.target.stream = stream, .grid.x = 1, .block.x = 32), args, 3);
    /* The check is inline, as the raw launch's is. */
    if (status != KILN_OK)
        must(status);
}

static void checked_launch(void)
{
    launch_with((kiln_arg)KILN_ARG(cell));
}

static void pointer_launch(void)
{
    launch_with((kiln_arg)KILN_PTR(cell));
}

static void get_id(void)
{
    unsigned long long id;
    must_driver(cuCtxGetId(NULL, &id));
}

static void hit(void)
{
    CUfunction found;
    must(kiln_kernel_function(kernel, NULL, &found));
}

static void hit_by_name(void)
{
    kiln_kernel *named;
    CUfunction found;
    must(kiln_kernel_get(program, name, &named));
    must(kiln_kernel_function(named, NULL, &found));
    kiln_kernel_release(named);
}

/* ---- Timing ---- */

typedef void (*operation)(void);

/* Rounds take turns, so that drift in the clock rate or the driver falls on all alike. */
static void time_in_turn(const operation *operations, int operation_count, int calls, double *ns)
{
    static double times[4][ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        for (int turn = 0; turn < operation_count; turn++) {
            int which = (turn + round) % operation_count;
            double start = now_ns();
            for (int i = 0; i < calls; i++)
                operations[which]();
            times[which][round] = (now_ns() - start) / calls;
            must_driver(cuStreamSynchronize(stream));
        }
    }
    for (int which = 0; which < operation_count; which++)
        ns[which] = median(times[which], ROUNDS);
}

static void measure_launches(const char *where)
{
    double ns[4];
    char what[128];
    time_in_turn((operation[]){raw_launch, checked_launch, pointer_launch, queries_and_launch}, 4, LAUNCHES, ns);
    snprintf(what, sizeof what, "cuLaunchKernel, %s", where);
    report_value(what, ns[0], "ns");
    snprintf(what, sizeof what, "kiln_launch over cuLaunchKernel, %s", where);
    report_at_most(what, ns[1] / ns[0], "times", 1.03);
    snprintf(what, sizeof what, "the same with one KILN_PTR, %s", where);
    report_value(what, ns[2] / ns[0], "times");
    snprintf(what, sizeof what, "the driver's queries and cuLaunchKernel alone, %s", where);
    report_value(what, ns[3] / ns[0], "times");
}

static void measure_hits(void)
{
    double ns[3];
    time_in_turn((operation[]){get_id, hit}, 2, CALLS, ns);
    report_value("cuCtxGetId", ns[0], "ns");
    report_value("kiln_kernel_function hit", ns[1], "ns");
    report_at_most("that hit over cuCtxGetId", ns[1] / ns[0], "times", 3);

    /* With no other holder, each get and release also moves the kernel off and on the eviction list. */
    kiln_kernel_release(kernel);
    time_in_turn((operation[]){hit_by_name}, 1, CALLS, ns);
    report_at_most("kiln_kernel_get, function and release, by name", ns[0], "ns", 200);
    must(kiln_kernel_get(program, name, &kernel));
}

struct runner {
    pthread_t thread;
    pthread_barrier_t *start;
    operation run;
    double ns;
};

static void *repeat(void *argument)
{
    struct runner *runner = argument;
    must_driver(cuCtxSetCurrent(context));
    pthread_barrier_wait(runner->start);
    double start = now_ns();
    for (int i = 0; i < THREAD_CALLS; i++)
        runner->run();
    runner->ns = now_ns() - start;
    return NULL;
}

static double millions_a_second(operation run, int threads)
{
    struct runner runners[THREADS];
    pthread_barrier_t start;
    double rates[THREAD_ROUNDS] = {0};

    pthread_barrier_init(&start, NULL, (unsigned)threads);
    for (int round = 0; round < THREAD_ROUNDS; round++) {
        for (int i = 0; i < threads; i++) {
            runners[i] = (struct runner){.start = &start, .run = run};
            if (pthread_create(&runners[i].thread, NULL, repeat, &runners[i]) != 0)
                abort();
        }
        for (int i = 0; i < threads; i++) {
            pthread_join(runners[i].thread, NULL);
            rates[round] += THREAD_CALLS * 1e3 / runners[i].ns;
        }
    }
    pthread_barrier_destroy(&start);
    return median(rates, THREAD_ROUNDS);
}

static void measure_scaling(void)
{
    double driver_gain = millions_a_second(get_id, THREADS) / millions_a_second(get_id, 1);
    double rate = millions_a_second(hit, THREADS), gain = rate / millions_a_second(hit, 1);
    report_value("hits on 16 threads", rate, "M/s");
    report_value("cuCtxGetId's gain from 16 threads", driver_gain, "times");
    report_at_least("the hits' gain, as a share of that", 100 * gain / driver_gain, "%", 80);
}

static long voluntary_switches(void)
{
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw;
}

static atomic_bool compiled;

static void *compile_others(void *unused)
{
    for (int i = 0; i < 16; i++) {
        kiln_kernel *other;
        char other_name[32];
        snprintf(other_name, sizeof other_name, "put<int, %d>", i);
        must(kiln_kernel_get(program, other_name, &other));
        must(kiln_kernel_compile(other, NULL));
        kiln_kernel_release(other);
    }
    compiled = true;
    return unused;
}

/* The slowest call shows the scheduler too, so the driver's own call is the control. */
static void measure_hits_beside_compiles(void)
{
    pthread_t thread;
    double slowest_hit = 0, slowest_id = 0;
    if (pthread_create(&thread, NULL, compile_others, NULL) != 0)
        abort();
    long switches = voluntary_switches();
    while (!compiled) {
        double start = now_ns();
        hit();
        double middle = now_ns();
        get_id();
        double end = now_ns();
        slowest_hit = middle - start > slowest_hit ? middle - start : slowest_hit;
        slowest_id = end - middle > slowest_id ? end - middle : slowest_id;
    }
    switches = voluntary_switches() - switches;
    pthread_join(thread, NULL);
    report_at_most("times that hits blocked during 16 compiles", (double)switches, "", 0);
    report_value("slowest of those hits", slowest_hit / 1e3, "us");
    report_value("slowest cuCtxGetId between them", slowest_id / 1e3, "us");
}

int main(int argc, char **argv)
{
    must_driver(cuInit(0));
    must_driver(cuDevicePrimaryCtxRetain(&context, 0));
    must_driver(cuCtxSetCurrent(context));
    must_driver(cuMemAlloc(&cell, sizeof value));
    must(kiln_cache_create(KILN_CACHE_OPTIONS(.directory = ""), &cache));
    must(kiln_program_create(cache, KILN_PROGRAM_DESC(.source = source), &program));
    must(kiln_kernel_get(program, name, &kernel));
    must(kiln_kernel_function(kernel, NULL, &function));

    report_start("launch", argc, argv);
    measure_launches("default stream");
    must_driver(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    measure_launches("created stream");
    measure_hits();
    measure_scaling();
    measure_hits_beside_compiles();

    kiln_kernel_release(kernel);
    kiln_program_release(program);
    kiln_cache_destroy(cache);
    return report_finish();
}
