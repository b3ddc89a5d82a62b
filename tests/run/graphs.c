/* Stream capture, and graphs as holders. */
#include "rigs/driver/rig.h"

struct recording {
    CUstream stream;
    int *cell;
    CUgraph graph;
    CUgraphExec executable;
};

static struct recording begin_capture(CUstream stream)
{
    struct recording recording = {.stream = stream, .cell = cell_in(current())};
    CU(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    return recording;
}

static void launch_on(const struct recording *recording, int tag)
{
    kiln_kernel *kernel = tagged(tag, "put");
    int *out = recording->cell, value = 7;
    assert_ok(kiln_launch(kernel, KILN_LAUNCH_CONFIG(.target.stream = recording->stream, .grid.x = 1, .block.x = 1),
                          (kiln_arg[]){KILN_PTR(out), KILN_ARG(value)}, 2));
    release(kernel);
}

static void end_capture(struct recording *recording)
{
    CU(cuStreamEndCapture(recording->stream, &recording->graph));
    CU(cuGraphInstantiate(&recording->executable, recording->graph, 0));
}

static struct recording record(int tag)
{
    struct recording recording = begin_capture(stream_in(current()));
    launch_on(&recording, tag);
    end_capture(&recording);
    return recording;
}

static void assert_replays(const struct recording *recording, int tag)
{
    CU(cuMemsetD32Async((CUdeviceptr)recording->cell, 0, 1, recording->stream));
    CU(cuGraphLaunch(recording->executable, recording->stream));
    assert_int_equal(read_cell(current(), recording->cell), 7 + tag);
}

static void discard(const struct recording *recording)
{
    CU(cuGraphExecDestroy(recording->executable));
    CU(cuGraphDestroy(recording->graph));
}

static uint64_t modules_after_trim(void)
{
    assert_ok(kiln_cache_trim(cache));
    return stats_of(cache).modules;
}

static void assert_holds_its_module_until_discarded(const struct recording *recording, int tag)
{
    assert_int_equal(modules_after_trim(), 1);
    assert_replays(recording, tag);
    discard(recording);
    assert_eventually(modules_after_trim() == 0);
}

TEST(first_launch_inside_a_capture_works)
{
    CUstream streams[] = {stream_in(primary), CU_STREAM_PER_THREAD};
    for (size_t i = 0; i < 2; i++) {
        USE_COLD_CACHE();
        struct recording recording = begin_capture(streams[i]);
        launch_on(&recording, 100);
        end_capture(&recording);
        assert_int_equal(read_cell(primary, recording.cell), 0);
        assert_holds_its_module_until_discarded(&recording, 100);
    }
}

static void check_queries_during_a_blocking_capture(CUcontext captured, CUcontext asking)
{
    kiln_kernel *kernel = tagged(100, "put");
    CUstream stream;
    CU(cuCtxSetCurrent(captured));
    CU(cuStreamCreate(&stream, CU_STREAM_DEFAULT));
    struct recording recording = begin_capture(stream);
    CU(cuCtxSetCurrent(asking));
    assert_ok(kiln_kernel_function(kernel, NULL, &(CUfunction){NULL}));
    assert_ok(kiln_kernel_global(kernel, &(kiln_target){.device = KILN_DEVICE(0)}, "tag", NULL, NULL));
    assert_ok(kiln_preload(&kernel, 1, NULL));
    release(kernel);
    launch_on(&recording, 100);
    CU(cuCtxSetCurrent(captured));
    end_capture(&recording);
    assert_replays(&recording, 100);
    discard(&recording);
    assert_eventually(modules_after_trim() == 0);
}

TEST(first_query_with_no_stream_leaves_a_blocking_streams_capture_valid)
{
    CUcontext created = new_context(0);
    struct green green = new_green();
    check_queries_during_a_blocking_capture(primary, primary);
    check_queries_during_a_blocking_capture(created, created);
    check_queries_during_a_blocking_capture(primary, green.context);
    destroy_green(green);
}

TEST(launches_on_other_streams_leave_a_capture_valid)
{
    CUstream stream, blocking;
    CU(cuStreamCreate(&stream, CU_STREAM_DEFAULT));
    CU(cuStreamCreate(&blocking, CU_STREAM_DEFAULT));
    struct recording beside[] = {{.stream = blocking, .cell = cell_in(primary)},
                                 {.stream = stream_in(primary), .cell = cell_in(primary)},
                                 {.stream = CU_STREAM_PER_THREAD, .cell = cell_in(primary)}};
    struct recording recording = begin_capture(stream);
    for (int i = 0; i < 9; i++) /* a miss, then hits on streams that are new to kiln, then on known ones */
        launch_on(&beside[i % 3], 200);
    launch_on(&recording, 100);
    end_capture(&recording);
    assert_replays(&recording, 100);
    discard(&recording);
    for (int i = 0; i < 3; i++)
        assert_int_equal(read_cell(primary, beside[i].cell), 207);
}

TEST(memory_that_a_capture_allocates_can_be_a_marked_argument)
{
    struct recording recording = begin_capture(stream_in(primary));
    CUdeviceptr memory;
    CU(cuMemAllocAsync(&memory, sizeof(int), recording.stream));
    recording.cell = (int *)memory;
    launch_on(&recording, 100);
    CU(cuMemFreeAsync(memory, recording.stream));
    end_capture(&recording);
    CU(cuGraphLaunch(recording.executable, recording.stream));
    CU(cuStreamSynchronize(recording.stream));
    discard(&recording);
    assert_eventually(modules_after_trim() == 0);
}

TEST(captured_kernel_stays_until_its_graph_and_every_executable_are_gone)
{
    USE_CACHE(.max_modules = 1, .max_memory_bytes = 1);
    struct recording recording = record(100);
    use_once(200);
    CU(cuGraphExecDestroy(recording.executable));
    assert_int_equal(modules_after_trim(), 1);

    CUgraph clone;
    CU(cuGraphClone(&clone, recording.graph));
    CU(cuGraphDestroy(recording.graph));
    assert_int_equal(modules_after_trim(), 1);
    CU(cuGraphInstantiate(&recording.executable, clone, 0));
    CU(cuGraphDestroy(clone));
    assert_int_equal(modules_after_trim(), 1);
    assert_replays(&recording, 100);

    CU(cuGraphExecDestroy(recording.executable));
    assert_eventually(modules_after_trim() == 0);
    assert_int_equal(stats_of(cache).memory_bytes, 0);
}

TEST(capture_of_a_loaded_kernel_holds_it_too)
{
    kiln_kernel *kernel = tagged(100, "put");
    assert_runs_in(kernel, 100, primary);
    struct recording recording = begin_capture(stream_in(primary));
    assert_ok(launch_put(kernel, CONFIG(.target.stream = recording.stream), recording.cell, 7));
    end_capture(&recording);
    release(kernel);
    assert_holds_its_module_until_discarded(&recording, 100);
}

TEST(each_graph_holds_the_kernel_for_itself)
{
    struct recording first = record(100), second = record(100);
    discard(&first);
    assert_holds_its_module_until_discarded(&second, 100);
}

TEST(kernel_captured_many_times_is_held_once)
{
    struct recording recording = begin_capture(stream_in(primary));
    for (int i = 0; i < 50; i++)
        launch_on(&recording, 100);
    end_capture(&recording);
    if (sim)
        assert_int_equal(sim->user_objects(), 1);
    assert_replays(&recording, 100);
    discard(&recording);
    assert_eventually(modules_after_trim() == 0);
}

TEST(captured_fallback_is_the_kernel_that_is_held)
{
    USE_COLD_CACHE();
    use_once(100);
    kiln_kernel *generic = tagged(100, "put");
    struct recording recording = begin_capture(stream_in(primary));
    shut_compile_gate();
    assert_ok(launch_put(tagged(200, "put"),
                         CONFIG(.target.stream = recording.stream, .fallback = generic, .flags = KILN_LAUNCH_NO_WAIT),
                         recording.cell, 7));
    end_capture(&recording);
    release(generic);
    assert_holds_its_module_until_discarded(&recording, 100);
}

TEST(capture_waits_for_the_kernel_in_place_of_its_fallback)
{
    USE_COLD_CACHE();
    use_once(100);
    kiln_status outcome = KILN_PENDING;
    struct recording recording = begin_capture(stream_in(primary));
    assert_ok(launch_put(tagged(200, "put"),
                         CONFIG(.target.stream = recording.stream, .fallback = tagged(100, "put"), .outcome = &outcome),
                         recording.cell, 7));
    end_capture(&recording);
    assert_int_equal(outcome, KILN_OK);
    assert_replays(&recording, 200);
    discard(&recording);
}

TEST(capture_that_fails_lets_its_kernels_go)
{
    need_no_compute_sanitizer();
    struct recording recording = begin_capture(stream_in(primary));
    launch_on(&recording, 100);
    assert_int_not_equal(cuStreamSynchronize(recording.stream), CUDA_SUCCESS);
    kiln_kernel *kernel = tagged(100, "put");
    assert_fails(launch_put(kernel, CONFIG(.target.stream = recording.stream), recording.cell, 7), KILN_ERROR_DRIVER,
                 "CAPTURE_INVALIDATED");
    release(kernel);
    assert_int_equal(cuStreamEndCapture(recording.stream, &recording.graph), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    assert_eventually(modules_after_trim() == 0);
}

TEST(graph_outlives_the_cache_and_its_module_stays_until_the_context_goes)
{
    CU(cuCtxSetCurrent(new_context(0)));
    struct recording recording = record(100);
    use_once(200);
    destroy_cache();
    assert_replays(&recording, 100);
    discard(&recording);
    if (sim)
        assert_int_equal(sim->modules(current()), 1);
}

static void *discard_it(void *recording)
{
    discard(recording);
    return NULL;
}

TEST(cache_can_be_destroyed_while_the_driver_is_letting_a_graph_go)
{
    need_simulator();
    pthread_t thread;
    CU(cuCtxSetCurrent(new_context(0)));
    struct recording recording = record(100);
    sim->hold("destructor");
    assert_int_equal(pthread_create(&thread, NULL, discard_it, &recording), 0);
    sim->await_held();
    destroy_cache();
    sim->resume();
    assert_int_equal(pthread_join(thread, NULL), 0);
    assert_int_equal(sim->user_objects(), 0);
}

TEST(no_unload_on_any_thread_invalidates_a_capture)
{
    need_no_compute_sanitizer(); /* under it, even a relaxed unload does */
    USE_CACHE(.max_modules = 2);
    kiln_cache *second;
    kiln_kernel *kernel;
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
    assert_ok(kiln_cache_create(KILN_CACHE_OPTIONS(.directory = shared_directory()), &second));
    assert_ok(tagged_kernel(second, 100, "put", &kernel));
    assert_runs_in(kernel, 100, primary);
    kiln_kernel_release(kernel);
    use_once(200);
    use_once(300);

    struct recording recording = begin_capture(stream_in(primary));
    launch_on(&recording, 100);
    assert_int_equal(stats_of(cache).module_evictions, 1);
    start_trim();
    finish_trim();
    assert_int_equal(stats_of(cache).module_evictions, 2);
    kiln_cache_destroy(second);
    end_capture(&recording);

    CU(cuThreadExchangeStreamCaptureMode(&mode));
    assert_int_equal(mode, CU_STREAM_CAPTURE_MODE_GLOBAL);
    assert_replays(&recording, 100);
    discard(&recording);
    assert_eventually(modules_after_trim() == 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(first_launch_inside_a_capture_works),
        RIG_TEST(first_query_with_no_stream_leaves_a_blocking_streams_capture_valid),
        RIG_TEST(launches_on_other_streams_leave_a_capture_valid),
        RIG_TEST(memory_that_a_capture_allocates_can_be_a_marked_argument),
        RIG_TEST(captured_kernel_stays_until_its_graph_and_every_executable_are_gone),
        RIG_TEST(capture_of_a_loaded_kernel_holds_it_too),
        RIG_TEST(each_graph_holds_the_kernel_for_itself),
        RIG_TEST(kernel_captured_many_times_is_held_once),
        RIG_TEST(captured_fallback_is_the_kernel_that_is_held),
        RIG_TEST(capture_waits_for_the_kernel_in_place_of_its_fallback),
        RIG_TEST(capture_that_fails_lets_its_kernels_go),
        RIG_TEST(graph_outlives_the_cache_and_its_module_stays_until_the_context_goes),
        RIG_TEST(cache_can_be_destroyed_while_the_driver_is_letting_a_graph_go),
        RIG_TEST(no_unload_on_any_thread_invalidates_a_capture),
    };
    return RIG_RUN(tests);
}
