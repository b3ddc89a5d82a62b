/* kiln as a plug-in. This program does not link it, so dlclose can really take it away. */
#include "rigs/driver/beside.h"
#include "sim/sim.h"
#include "support/check.h"

#include <pthread.h>
#include <sys/wait.h>

static void *library;
#define CALL(function, ...) ((__typeof__(function) *)dlsym(library, #function))(__VA_ARGS__)
#define assert_zero(call) assert_int_equal(call, 0)

static void open_kiln(void)
{
    library = dlopen(beside_program("../../lib/libkiln.so.0").text, RTLD_NOW);
    assert_non_null(library);
}

/* Creates a cache, launches a kernel and destroys the cache with another build under way. */
static void use_kiln(CUstream stream)
{
    kiln_cache *cache;
    kiln_program *program;
    kiln_kernel *kernel;
    assert_zero(CALL(kiln_cache_create, KILN_CACHE_OPTIONS(.directory = ""), &cache));
    assert_zero(CALL(kiln_program_create, cache, KILN_PROGRAM_DESC(.source = "__global__ void k() {}"), &program));
    assert_zero(CALL(kiln_kernel_get, program, "k", &kernel));
    assert_zero(
        CALL(kiln_launch, kernel, KILN_LAUNCH_CONFIG(.target.stream = stream, .grid.x = 1, .block.x = 1), NULL, 0));
    assert_zero(CALL(kiln_kernel_compile_async, kernel, "sm_75"));
    CALL(kiln_kernel_release, kernel);
    CALL(kiln_program_release, program);
    CALL(kiln_cache_destroy, cache);
}

TEST(library_can_be_closed_and_opened_again)
{
    for (int round = 0; round < 3; round++) {
        open_kiln();
        use_kiln(NULL);
        assert_zero(dlclose(library));
    }
    int status = -1;
    pid_t child = fork();
    if (child == 0)
        _exit(0);
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_zero(status);
}

static pthread_barrier_t barrier;

static void *fail_and_linger(void *status)
{
    *(kiln_status *)status = CALL(kiln_cache_trim, NULL);
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    return NULL;
}

TEST(thread_that_used_kiln_can_end_after_dlclose)
{
    pthread_t thread;
    kiln_status status;
    open_kiln();
    assert_zero(pthread_barrier_init(&barrier, NULL, 2));
    assert_zero(pthread_create(&thread, NULL, fail_and_linger, &status));
    pthread_barrier_wait(&barrier);
    assert_zero(dlclose(library));
    pthread_barrier_wait(&barrier);
    assert_zero(pthread_join(thread, NULL));
    assert_int_equal(status, KILN_ERROR_INVALID);
}

TEST(graph_can_be_run_and_destroyed_after_dlclose)
{
    CUcontext context;
    CUstream stream;
    CUgraph graph;
    CUgraphExec executable;
    assert_zero(cuInit(0));
    assert_zero(cuDevicePrimaryCtxRetain(&context, 0));
    assert_zero(cuCtxSetCurrent(context));
    assert_zero(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    assert_zero(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    open_kiln();
    use_kiln(stream);
    assert_zero(dlclose(library));
    assert_zero(cuStreamEndCapture(stream, &graph));
    assert_zero(cuGraphInstantiate(&executable, graph, 0));
    assert_zero(cuGraphLaunch(executable, stream));
    assert_zero(cuStreamSynchronize(stream));
    assert_zero(cuGraphExecDestroy(executable));
    assert_zero(cuGraphDestroy(graph));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(library_can_be_closed_and_opened_again),
        cmocka_unit_test(thread_that_used_kiln_can_end_after_dlclose),
        cmocka_unit_test(graph_can_be_run_and_destroyed_after_dlclose),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
