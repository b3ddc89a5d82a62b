#include "workload.h"

#include "rigs/driver/rig.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { MAX_THREADS = 16, PLACES = 5, HELD = 3, TAG_STEP = 1000 };

/* A context that threads use under the read lock, and that one of them replaces under the write lock. */
static struct place {
    pthread_rwlock_t lock;
    CUdevice device;
    unsigned sm;
    bool is_primary;
    CUcontext context;
    CUstream streams[MAX_THREADS];
    int *cells; /* one for each thread */
} places[PLACES];

struct choice {
    kiln_kernel *kernel;
    int adds;
};

static struct actor {
    pthread_t thread;
    int index;
    uint64_t random, launches;
    struct choice held[HELD];
} actors[MAX_THREADS];

static struct workload plan;
static long least_steps;
static double deadline;
static _Atomic uint64_t graphs;

/* cmocka's assertions work only on the main thread. */
#define REQUIRE(condition) require((condition), #condition, __LINE__)
#define SUCCEEDS(call) require((call) == 0, #call, __LINE__)

static void require(bool condition, const char *text, int line)
{
    if (condition)
        return;
    fprintf(stderr, "seed %" PRIu64 ", line %d: %s; kiln last said: %s\n", plan.seed, line, text, kiln_error_message());
    abort();
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static int below(struct actor *actor, int limit)
{
    actor->random = actor->random * 6364136223846793005u + 1442695040888963407u;
    return (int)((actor->random >> 33) % (uint64_t)limit);
}

static CUcontext pop(void)
{
    CUcontext context;
    SUCCEEDS(cuCtxPopCurrent(&context));
    return context;
}

/* ---- Kernels ---- */

static struct choice get_kernel(int program, int instantiation)
{
    char name[32] = "put";
    struct choice choice = {.adds = (program + 1) * TAG_STEP + instantiation};
    if (instantiation)
        snprintf(name, sizeof name, "add<%d>", instantiation);
    SUCCEEDS(tagged_kernel(cache, (program + 1) * TAG_STEP, name, &choice.kernel));
    return choice;
}

static struct choice any_kernel(struct actor *actor)
{
    int program = below(actor, plan.programs);
    return get_kernel(program, below(actor, plan.instantiations + 1));
}

static void build_program(int program)
{
    kiln_kernel *kernels[TAG_STEP] = {0};
    for (int i = 0; i <= plan.instantiations; i++) {
        kernels[i] = get_kernel(program, i).kernel;
        SUCCEEDS(kiln_kernel_compile_async(kernels[i], NULL));
    }
    for (int i = 0; i <= plan.instantiations; i++) {
        SUCCEEDS(kiln_kernel_compile(kernels[i], NULL));
        kiln_kernel_release(kernels[i]);
    }
}

/* ---- Places ---- */

static void place_open(struct place *place)
{
    if (place->is_primary) {
        SUCCEEDS(cuDevicePrimaryCtxRetain(&place->context, place->device));
        SUCCEEDS(cuCtxPushCurrent(place->context));
    } else {
        SUCCEEDS(cuCtxCreate_v4(&place->context, NULL, 0, place->device));
    }
    CUdeviceptr cells;
    SUCCEEDS(cuMemAlloc(&cells, MAX_THREADS * sizeof(int)));
    place->cells = (int *)cells;
    for (int i = 0; i < plan.threads; i++)
        SUCCEEDS(cuStreamCreate(&place->streams[i], CU_STREAM_NON_BLOCKING));
    pop();
}

static void place_close(struct place *place)
{
    if (place->is_primary) {
        SUCCEEDS(cuDevicePrimaryCtxReset(place->device));
        SUCCEEDS(cuDevicePrimaryCtxRelease(place->device));
    } else {
        SUCCEEDS(cuCtxDestroy(place->context));
    }
}

static void replace_context(struct actor *actor)
{
    struct place *place = &places[below(actor, PLACES)];
    pthread_rwlock_wrlock(&place->lock);
    if (below(actor, 3) == 0)
        SUCCEEDS(kiln_cache_forget_context(cache, place->context));
    /* A context's end comes before the reuse of its address, but the simulator hides that from ThreadSanitizer. */
    static pthread_mutex_t addresses = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&addresses);
    place_close(place);
    place_open(place);
    pthread_mutex_unlock(&addresses);
    pthread_rwlock_unlock(&place->lock);
}

/* A device may not be reset while a trim is unloading from it. */
static void trim(void)
{
    for (int i = 0; i < PLACES; i++)
        pthread_rwlock_rdlock(&places[i].lock);
    SUCCEEDS(kiln_cache_trim(cache));
    for (int i = 0; i < PLACES; i++)
        pthread_rwlock_unlock(&places[i].lock);
}

/* ---- Launches ---- */

struct call {
    struct place *place;
    CUcontext current; /* NULL for a bare thread */
    kiln_launch_config config;
    uint32_t pointer_flags;
    int value;
};

static void name_place(struct actor *actor, struct call *call)
{
    struct place *place = call->place;
    switch (below(actor, 5)) {
    case 0:
        call->config.target.context = place->context;
        break;
    case 1:
        call->config.target.stream = place->streams[actor->index];
        break;
    case 2:
        call->pointer_flags = KILN_ARG_DEVICE_POINTER;
        break;
    case 3:
        call->config.target.device = KILN_DEVICE(place->device);
        call->current = place->is_primary ? NULL : place->context;
        break;
    default:
        call->current = place->context;
    }
}

static kiln_status launch(struct actor *actor, kiln_kernel *kernel, const struct call *call)
{
    int *out = call->place->cells + actor->index;
    kiln_arg args[] = {{&out, sizeof out, call->pointer_flags}, KILN_ARG(call->value)};
    CUcontext after;
    if (call->current)
        SUCCEEDS(cuCtxPushCurrent(call->current));
    kiln_status status = kiln_launch(kernel, &call->config, args, 2);
    REQUIRE(!call->current || pop() == call->current);
    SUCCEEDS(cuCtxGetCurrent(&after));
    REQUIRE(!after);
    if (sim && status == KILN_OK)
        REQUIRE(sim->last_launch().context == call->place->context && sim->last_launch().sm == call->place->sm);
    return status;
}

static void check_result(struct actor *actor, const struct call *call, int adds)
{
    int result = -1;
    CUstream stream = call->config.target.stream;
    SUCCEEDS(cuCtxPushCurrent(call->place->context));
    SUCCEEDS(cuMemcpyDtoHAsync(&result, (CUdeviceptr)(call->place->cells + actor->index), sizeof result, stream));
    SUCCEEDS(cuStreamSynchronize(stream));
    pop();
    REQUIRE(result == call->value + adds);
    actor->launches++;
}

static void launch_some_way(struct actor *actor, struct choice choice, struct call call)
{
    static const uint32_t flags[] = {0, 0, 0, KILN_LAUNCH_NO_WAIT, KILN_LAUNCH_NO_LOAD};
    struct choice fallback = actor->held[below(actor, HELD)];
    kiln_status outcome;
    name_place(actor, &call);
    call.config.flags = flags[below(actor, 5)];
    call.config.fallback = below(actor, 4) ? NULL : fallback.kernel;
    call.config.outcome = &outcome;
    call.value = below(actor, 1 << 30);

    kiln_status status = launch(actor, choice.kernel, &call);
    if (status == KILN_PENDING && call.config.flags)
        return;
    SUCCEEDS(status);
    REQUIRE(outcome == KILN_OK || (outcome == KILN_PENDING && call.config.fallback));
    check_result(actor, &call, outcome == KILN_OK ? choice.adds : fallback.adds);
}

static void launch_and_release(struct actor *actor, struct call call)
{
    struct choice choice = any_kernel(actor);
    launch_some_way(actor, choice, call);
    kiln_kernel_release(choice.kernel);
}

/* Only the graph holds the kernel, while other launches press on the budget. */
static void capture_and_replay(struct actor *actor, const struct call *surroundings)
{
    struct choice choice = any_kernel(actor);
    struct call call = *surroundings;
    CUstream stream = call.config.target.stream = call.place->streams[actor->index];
    CUgraph graph;
    CUgraphExec executable;
    call.value = below(actor, 1 << 30);

    SUCCEEDS(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
    SUCCEEDS(launch(actor, choice.kernel, &call));
    kiln_kernel_release(choice.kernel);
    SUCCEEDS(cuStreamEndCapture(stream, &graph));
    for (int i = 0; i < 4; i++)
        launch_and_release(actor, *surroundings);

    SUCCEEDS(cuCtxPushCurrent(call.place->context));
    SUCCEEDS(cuGraphInstantiate(&executable, graph, 0));
    SUCCEEDS(cuGraphDestroy(graph));
    SUCCEEDS(cuGraphLaunch(executable, stream));
    check_result(actor, &call, choice.adds);
    SUCCEEDS(cuGraphExecDestroy(executable));
    pop();
    graphs++;
}

static void work_somewhere(struct actor *actor)
{
    struct place *target = &places[below(actor, PLACES)], *other = &places[below(actor, PLACES)];
    struct place *first = target < other ? target : other, *second = target < other ? other : target;
    pthread_rwlock_rdlock(&first->lock);
    if (second != first)
        pthread_rwlock_rdlock(&second->lock);

    struct call call = {.place = target,
                        .current = below(actor, 2) ? other->context : NULL,
                        .config = CONFIG(.grid.x = 1, .block.x = 1)};
    int roll = below(actor, 20);
    if (roll == 0)
        capture_and_replay(actor, &call);
    else if (roll < 10)
        launch_some_way(actor, actor->held[below(actor, HELD)], call);
    else
        launch_and_release(actor, call);

    if (second != first)
        pthread_rwlock_unlock(&second->lock);
    pthread_rwlock_unlock(&first->lock);
}

/* ---- Threads ---- */

static void build_in_background(struct actor *actor)
{
    struct choice choice = any_kernel(actor);
    kiln_build *build;
    bool cancel = below(actor, 2);
    SUCCEEDS(kiln_build_start(choice.kernel, NULL, NULL, NULL, &build));
    kiln_kernel_release(choice.kernel);
    if (cancel)
        kiln_build_cancel(build);
    kiln_status status = kiln_build_wait(build, below(actor, 2) ? KILN_FOREVER : 0);
    REQUIRE(status == KILN_OK || status == KILN_PENDING || (cancel && status == KILN_ERROR_CANCELLED));
    kiln_build_release(build);
}

static void swap_held_kernel(struct actor *actor)
{
    struct choice *held = &actor->held[below(actor, HELD)];
    kiln_kernel_release(held->kernel);
    *held = any_kernel(actor);
}

static void step(struct actor *actor)
{
    int roll = below(actor, 100);
    if (below(actor, plan.context_life) == 0)
        replace_context(actor);
    else if (roll == 0 && plan.trims)
        trim();
    else if (roll < 5)
        build_in_background(actor);
    else if (roll < 15)
        swap_held_kernel(actor);
    else
        work_somewhere(actor);
}

static void *act(void *argument)
{
    struct actor *actor = argument;
    /* One thread's capture must not forbid another's synchronisation. */
    SUCCEEDS(cuThreadExchangeStreamCaptureMode(&(CUstreamCaptureMode){CU_STREAM_CAPTURE_MODE_THREAD_LOCAL}));
    for (int i = 0; i < HELD; i++)
        actor->held[i] = any_kernel(actor);
    for (long i = 0; i < least_steps || now() < deadline; i++)
        step(actor);
    for (int i = 0; i < HELD; i++)
        kiln_kernel_release(actor->held[i].kernel);
    return NULL;
}

uint64_t workload_run(long steps, double seconds)
{
    uint64_t launches = 0;
    least_steps = steps;
    deadline = now() + seconds;
    for (int i = 0; i < plan.threads; i++) {
        actors[i].launches = 0;
        assert_int_equal(pthread_create(&actors[i].thread, NULL, act, &actors[i]), 0);
    }
    for (int i = 0; i < plan.threads; i++) {
        assert_int_equal(pthread_join(actors[i].thread, NULL), 0);
        launches += actors[i].launches;
    }
    return launches;
}

uint64_t workload_graphs(void)
{
    return graphs;
}

void workload_open(const struct workload *workload)
{
    int devices = 1;
    plan = *workload;
    assert_true(plan.threads <= MAX_THREADS && plan.instantiations < TAG_STEP);
    CU(cuCtxSetCurrent(NULL));
    CU(cuDeviceGetCount(&devices));
    for (int i = 0; i < plan.programs; i++)
        build_program(i);
    for (int i = 0; i < PLACES; i++) {
        places[i] = (struct place){.lock = PTHREAD_RWLOCK_INITIALIZER, .device = i % devices};
        places[i].sm = sm_of(places[i].device);
        places[i].is_primary = i < devices && i < 2;
        place_open(&places[i]);
    }
    for (int i = 0; i < plan.threads; i++)
        actors[i] = (struct actor){.index = i, .random = (plan.seed * MAX_THREADS + (uint64_t)i) * 0x9e3779b97f4a7c15u};
}

void workload_close(void)
{
    for (int i = 0; i < PLACES; i++)
        place_close(&places[i]);
}
