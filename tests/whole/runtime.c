/* kiln in a process that uses the CUDA runtime API. Needs a GPU. */
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <pthread.h>

#include "support/check.h"

#define assert_cuda(call) assert_string_equal(cudaGetErrorName(call), "cudaSuccess")

static const char source[] = "template <int Step> __global__ void add(int *total) { *total += Step; }";
static kiln_cache *cache;
static kiln_kernel *add_one;
static int devices;

static kiln_kernel *get_kernel(const char *name)
{
    kiln_program *program;
    kiln_kernel *kernel;
    assert_ok(kiln_program_create(cache, KILN_PROGRAM_DESC(.name = "add.cu", .source = source), &program));
    assert_ok(kiln_kernel_get(program, name, &kernel));
    kiln_program_release(program);
    return kernel;
}

static kiln_status launch(kiln_kernel *kernel, int *total, cudaStream_t stream)
{
    kiln_arg args[] = {KILN_PTR(total)};
    return kiln_launch(kernel, KILN_LAUNCH_CONFIG(.target.stream = stream, .grid.x = 1, .block.x = 1), args, 1);
}

/* The runtime has no call for this, and any of its own would make a context current. */
static void *current_context(void)
{
    int (*get_current)(void **) = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuCtxGetCurrent");
    void *context;
    return get_current(&context) == 0 ? context : (void *)-1;
}

/* Left for the teardown's reset to free. */
static int *new_total(void)
{
    void *total;
    assert_cuda(cudaMalloc(&total, sizeof(int)));
    assert_cuda(cudaMemset(total, 0, sizeof(int)));
    assert_cuda(cudaDeviceSynchronize());
    return total;
}

static cudaStream_t new_stream(void)
{
    cudaStream_t stream;
    assert_cuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    return stream;
}

static int read_total(const int *total, cudaStream_t stream)
{
    int value;
    assert_cuda(cudaMemcpyAsync(&value, total, sizeof value, cudaMemcpyDeviceToHost, stream));
    assert_cuda(cudaStreamSynchronize(stream));
    return value;
}

static cudaGraphExec_t end_capture(cudaStream_t stream)
{
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    assert_cuda(cudaStreamEndCapture(stream, &graph));
    assert_cuda(cudaGraphInstantiate(&executable, graph, 0));
    assert_cuda(cudaGraphDestroy(graph));
    return executable;
}

struct errand {
    int *total; /* NULL: trim the cache, instead of launching */
    kiln_status status;
    void *context_after;
};

static void *run_errand(void *argument)
{
    struct errand *errand = argument;
    errand->status = errand->total ? launch(add_one, errand->total, NULL) : kiln_cache_trim(cache);
    errand->context_after = current_context();
    return NULL;
}

static void on_bare_thread(struct errand errand)
{
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, run_errand, &errand), 0);
    assert_int_equal(pthread_join(thread, NULL), 0);
    assert_int_equal(errand.status, KILN_OK);
    assert_null(errand.context_after);
}

static void need_devices(int count)
{
    if (devices < count) {
        print_message("This needs %d GPU(s), and there are %d.\n", count, devices);
        skip();
    }
}

TEST(launch_follows_cuda_set_device_and_changes_nothing)
{
    need_devices(1);
    for (int device = devices - 1, after; device >= 0; device--) {
        assert_cuda(cudaSetDevice(device));
        int *total = new_total();
        void *context = current_context();
        kiln_arg unmarked[] = {KILN_ARG(total)};
        assert_ok(kiln_launch(add_one, KILN_LAUNCH_CONFIG(.grid.x = 1, .block.x = 1), unmarked, 1));
        assert_ptr_equal(current_context(), context);
        assert_cuda(cudaGetDevice(&after));
        assert_int_equal(after, device);
        assert_int_equal(read_total(total, NULL), 1);
    }
}

TEST(launch_on_another_devices_data_keeps_the_current_device)
{
    need_devices(2);
    assert_cuda(cudaSetDevice(1));
    int *total = new_total(), after;
    assert_cuda(cudaSetDevice(0));
    assert_ok(launch(add_one, total, NULL));
    assert_cuda(cudaGetDevice(&after));
    assert_int_equal(after, 0);
    assert_cuda(cudaSetDevice(1));
    assert_int_equal(read_total(total, NULL), 1);
}

TEST(held_kernel_is_loaded_again_after_a_device_reset)
{
    need_devices(1);
    for (int round = 1; round <= 2; round++) {
        int *total = new_total();
        assert_ok(launch(add_one, total, NULL));
        on_bare_thread((struct errand){.total = total});
        assert_int_equal(read_total(total, NULL), 2);
        assert_int_equal(stats_of(cache).module_loads, round);
        assert_cuda(cudaDeviceReset());
    }
    assert_int_equal(stats_of(cache).compiles, 1);
}

/* Until the runtime's next call, the thread's current context is a destroyed one. */
TEST(call_straight_after_a_device_reset_must_name_its_target)
{
    need_devices(1);
    assert_ok(kiln_preload(&add_one, 1, NULL));
    assert_cuda(cudaDeviceReset());
    assert_fails(kiln_preload(&add_one, 1, NULL), KILN_ERROR_CONTEXT, "destroyed or reset");
    assert_ok(kiln_preload(&add_one, 1, &(kiln_target){.device = KILN_DEVICE(0)}));
    int *total = new_total();
    assert_ok(launch(add_one, total, NULL));
    assert_int_equal(read_total(total, NULL), 1);
    assert_int_equal(stats_of(cache).module_loads, 2);
}

TEST(cache_destroyed_after_a_reset_leaves_the_new_context_alone)
{
    need_devices(1);
    assert_ok(kiln_preload(&add_one, 1, &(kiln_target){.device = KILN_DEVICE(0)}));
    assert_cuda(cudaDeviceReset());
    int *total = new_total();
    kiln_cache_destroy(cache);
    cache = NULL;
    assert_int_equal(read_total(total, NULL), 0);
}

TEST(stream_ordered_memory_works_on_its_stream_and_on_a_bare_thread)
{
    need_devices(1);
    cudaStream_t stream = new_stream();
    int *total;
    assert_cuda(cudaMallocAsync((void **)&total, sizeof *total, stream));
    assert_cuda(cudaMemsetAsync(total, 0, sizeof *total, stream));
    assert_ok(launch(add_one, total, stream));
    assert_int_equal(read_total(total, stream), 1);
    on_bare_thread((struct errand){.total = total});
    assert_int_equal(read_total(total, NULL), 2);
    assert_cuda(cudaFreeAsync(total, stream));
}

TEST(every_kind_of_runtime_stream_takes_a_launch)
{
    need_devices(1);
    int *total = new_total();
    cudaStream_t streams[] = {NULL, cudaStreamLegacy, cudaStreamPerThread, new_stream()};
    for (int i = 0; i < 4; i++) {
        assert_ok(launch(add_one, total, streams[i]));
        assert_int_equal(read_total(total, streams[i]), i + 1);
    }
}

TEST(graph_with_a_first_launch_outlives_the_kernel_and_the_cache)
{
    need_devices(1);
    int *total = new_total();
    cudaStream_t stream = new_stream();
    kiln_kernel *add_ten = get_kernel("add<10>");
    assert_cuda(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    assert_ok(launch(add_ten, total, stream));
    cudaGraphExec_t graph = end_capture(stream);
    kiln_kernel_release(add_ten);
    assert_ok(kiln_cache_trim(cache));
    assert_int_equal(stats_of(cache).modules, 1);
    assert_cuda(cudaGraphLaunch(graph, stream));
    assert_int_equal(read_total(total, stream), 10);
    kiln_cache_destroy(cache);
    cache = NULL;
    assert_cuda(cudaGraphLaunch(graph, stream));
    assert_int_equal(read_total(total, stream), 20);
    assert_cuda(cudaGraphExecDestroy(graph));
}

TEST(memory_allocated_inside_a_capture_can_be_an_argument)
{
    need_devices(1);
    int *total = new_total(), *temporary;
    cudaStream_t stream = new_stream();
    assert_cuda(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    assert_cuda(cudaMallocAsync((void **)&temporary, sizeof *temporary, stream));
    assert_cuda(cudaMemsetAsync(temporary, 0, sizeof *temporary, stream));
    kiln_status status = launch(add_one, temporary, stream);
    assert_cuda(cudaMemcpyAsync(total, temporary, sizeof *total, cudaMemcpyDeviceToDevice, stream));
    assert_cuda(cudaFreeAsync(temporary, stream));
    cudaGraphExec_t graph = end_capture(stream);
    assert_ok(status);
    assert_cuda(cudaGraphLaunch(graph, stream));
    assert_int_equal(read_total(total, stream), 1);
    assert_cuda(cudaGraphExecDestroy(graph));
}

TEST(unloading_on_another_thread_does_not_break_a_capture)
{
    need_devices(1);
    int *total = new_total();
    cudaStream_t stream = new_stream();
    kiln_kernel *add_ten = get_kernel("add<10>");
    assert_ok(launch(add_ten, total, stream));
    kiln_kernel_release(add_ten);
    assert_cuda(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    assert_ok(launch(add_one, total, stream));
    on_bare_thread((struct errand){0});
    cudaGraphExec_t graph = end_capture(stream);
    assert_int_equal(stats_of(cache).module_evictions, 1);
    assert_cuda(cudaGraphLaunch(graph, stream));
    assert_int_equal(read_total(total, stream), 11);
    assert_cuda(cudaGraphExecDestroy(graph));
}

TEST(refused_launch_leaves_no_error_in_the_runtime)
{
    need_devices(1);
    int *total = new_total();
    kiln_arg args[] = {KILN_PTR(total)};
    assert_int_not_equal(kiln_launch(add_one, KILN_LAUNCH_CONFIG(.grid.x = 1, .block.x = 4096), args, 1), KILN_OK);
    assert_cuda(cudaGetLastError());
    assert_int_equal(read_total(total, NULL), 0);
}

static int setup(void **state __attribute__((unused)))
{
    if (devices > 0)
        assert_cuda(cudaSetDevice(0));
    assert_ok(kiln_cache_create(KILN_CACHE_OPTIONS(.directory = ""), &cache));
    add_one = get_kernel("add<1>");
    return 0;
}

static int teardown(void **state __attribute__((unused)))
{
    kiln_kernel_release(add_one);
    kiln_cache_destroy(cache);
    if (devices == 0)
        return 0;
    cudaError_t error = cudaGetLastError();
    assert_cuda(cudaDeviceReset());
    assert_cuda(error);
    return 0;
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, setup, teardown)

int main(void)
{
    if (cudaGetDeviceCount(&devices) != cudaSuccess)
        devices = 0;
    const struct CMUnitTest tests[] = {
        CASE(launch_follows_cuda_set_device_and_changes_nothing),
        CASE(launch_on_another_devices_data_keeps_the_current_device),
        CASE(held_kernel_is_loaded_again_after_a_device_reset),
        CASE(call_straight_after_a_device_reset_must_name_its_target),
        CASE(cache_destroyed_after_a_reset_leaves_the_new_context_alone),
        CASE(stream_ordered_memory_works_on_its_stream_and_on_a_bare_thread),
        CASE(every_kind_of_runtime_stream_takes_a_launch),
        CASE(graph_with_a_first_launch_outlives_the_kernel_and_the_cache),
        CASE(memory_allocated_inside_a_capture_can_be_an_argument),
        CASE(unloading_on_another_thread_does_not_break_a_capture),
        CASE(refused_launch_leaves_no_error_in_the_runtime),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
