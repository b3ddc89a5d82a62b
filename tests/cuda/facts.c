/* What kiln relies on the driver to do, asked of the driver itself. This keeps the simulator true to the real one. */
#include "rigs/driver/rig.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>

/* Goes on after a mismatch, so that one run on a GPU shows every difference. */
#define FACT(actual, expected) fact((long long)(actual), (long long)(expected), #actual, __LINE__)
#define FACT_TEST(name) cmocka_unit_test_setup_teardown(name, rig_setup, facts_teardown)

static int mismatches;

static void fact(long long actual, long long expected, const char *text, int line)
{
    if (actual != expected)
        print_error("line %d: %s is %lld, not %lld\n", line, text, actual, expected);
    mismatches += actual != expected;
}

static int facts_teardown(void **state)
{
    int count = mismatches;
    mismatches = 0;
    CU(cuDevicePrimaryCtxReset(0));
    return rig_teardown(state) || count ? -1 : 0;
}

static const void *code_of(kiln_kernel *kernel, const char *arch)
{
    kiln_code code = {.struct_size = sizeof code};
    assert_ok(kiln_kernel_code(kernel, arch, &code));
    return code.data;
}

static CUmodule load(void)
{
    CUmodule module;
    CU(cuModuleLoadData(&module, code_of(tagged(100, "put"), NULL)));
    return module;
}

static CUfunction function_of(CUmodule module, const char *name)
{
    CUfunction function;
    CU(cuModuleGetFunction(&function, module, name));
    return function;
}

static CUresult touch(CUmodule module, CUstream stream)
{
    return cuLaunchKernel(function_of(module, "touch"), 1, 1, 1, 1, 1, 1, 0, stream, NULL, NULL);
}

static unsigned long long id_of(CUcontext context)
{
    unsigned long long id = 0;
    CU(cuCtxGetId(context, &id));
    return id;
}

TEST(reset_primary_stays_current_and_comes_back_with_a_new_id)
{
    unsigned long long before = id_of(primary), id;
    CUdevice device;
    CU(cuDevicePrimaryCtxReset(0));
    FACT(current(), primary);
    FACT(primary_is_active(0), false);
    FACT(cuCtxGetId(NULL, &id), CUDA_ERROR_CONTEXT_IS_DESTROYED);
    FACT(cuCtxGetId(primary, &id), CUDA_ERROR_CONTEXT_IS_DESTROYED);
    FACT(cuCtxGetDevice(&device), CUDA_SUCCESS);
    revive_primary(0);
    FACT(primary_is_active(0), true);
    FACT(id_of(NULL) != before, true);
}

TEST(context_destroyed_by_another_thread_stays_current_and_says_so)
{
    unsigned long long id;
    CUcontext context = new_context(0);
    CU(cuCtxPushCurrent(context));
    destroy_context_on_another_thread(context);
    FACT(current(), context);
    FACT(cuCtxGetId(NULL, &id), CUDA_ERROR_CONTEXT_IS_DESTROYED);
    FACT(cuCtxPopCurrent(&context), CUDA_SUCCESS);
}

/* An earlier driver may do either, and kiln relies on neither. */
static bool launch_follows_stream(void)
{
    int version;
    CU(cuDriverGetVersion(&version));
    return version >= 13000;
}

TEST(thread_with_no_context_can_only_use_a_created_stream)
{
    const void *code = code_of(tagged(100, "put"), NULL);
    CUmodule module = load();
    CUfunction function = function_of(module, "touch");
    CUstream stream = stream_in(primary);
    CUcontext owner = NULL;
    unsigned long long id;
    CU(cuCtxSetCurrent(NULL));
    FACT(cuCtxGetId(NULL, &id), CUDA_ERROR_INVALID_CONTEXT);
    FACT(cuModuleLoadData(&module, code), CUDA_ERROR_INVALID_CONTEXT);
    FACT(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL), CUDA_ERROR_INVALID_CONTEXT);
    if (launch_follows_stream())
        FACT(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream, NULL, NULL), CUDA_SUCCESS);
    FACT(cuStreamGetCtx(stream, &owner), CUDA_SUCCESS);
    FACT(owner, primary);
    FACT(cuStreamGetCtx(CU_STREAM_PER_THREAD, &owner), CUDA_ERROR_INVALID_CONTEXT);
}

TEST(launch_on_a_created_stream_ignores_the_current_context_from_cuda_13)
{
    CUmodule module = load();
    CUfunction function = function_of(module, "touch");
    CUstream stream = stream_in(primary);
    CU(cuCtxSetCurrent(new_context(0)));
    CUresult result = cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream, NULL, NULL);
    if (sim || launch_follows_stream())
        FACT(result, launch_follows_stream() ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE);
    FACT(cuStreamSynchronize(stream), CUDA_SUCCESS);
    CU(cuCtxSetCurrent(primary));
}

TEST(stream_id_is_never_used_again_in_any_context)
{
    enum { COUNT = 8 };
    unsigned long long ids[COUNT];
    for (int i = 0; i < COUNT; i++) {
        CUstream stream;
        if (i == 2 || i == 3) {
            CU(cuDevicePrimaryCtxReset(0));
            revive_primary(0);
        }
        CU(cuCtxSetCurrent(i < 5 ? primary : new_context(0)));
        CU(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
        CU(cuCtxSetCurrent(NULL));
        FACT(cuStreamGetId(stream, &ids[i]), CUDA_SUCCESS);
        CU(cuStreamDestroy(stream));
        CU(cuCtxSetCurrent(primary));
        for (int earlier = 0; earlier < i; earlier++)
            FACT(ids[earlier] == ids[i], false);
    }
}

TEST(function_of_another_context_is_rejected)
{
    FACT(touch(load(), stream_in(new_context(0))), CUDA_ERROR_INVALID_HANDLE);
}

TEST(cubin_of_another_architecture_is_rejected)
{
    CUmodule module;
    const void *code = code_of(tagged(100, "put"), sm_of(0) / 10 == 8 ? "sm_90" : "sm_80");
    FACT(cuModuleLoadData(&module, code), CUDA_ERROR_NO_BINARY_FOR_GPU);
}

static void check_pointer(CUdeviceptr pointer, CUcontext context, unsigned type, bool managed, int ordinal)
{
    struct {
        CUcontext context;
        unsigned type, managed;
        int ordinal;
    } actual = {0};
    CUpointer_attribute names[] = {CU_POINTER_ATTRIBUTE_CONTEXT, CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                   CU_POINTER_ATTRIBUTE_IS_MANAGED, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
    void *values[] = {&actual.context, &actual.type, &actual.managed, &actual.ordinal};
    FACT(cuPointerGetAttributes(4, names, values, pointer), CUDA_SUCCESS);
    FACT(actual.context, context);
    FACT(actual.type, type);
    FACT(actual.managed, managed);
    FACT(actual.ordinal, ordinal);
}

TEST(each_kind_of_memory_says_who_owns_it)
{
    CUdeviceptr pooled, managed, variable;
    void *pinned;
    CU(cuMemAllocAsync(&pooled, 4, NULL));
    CU(cuMemAllocManaged(&managed, 4, CU_MEM_ATTACH_GLOBAL));
    CU(cuMemAllocHost(&pinned, 4));
    CU(cuModuleGetGlobal(&variable, NULL, load(), "runs"));
    check_pointer((CUdeviceptr)cell_in(primary), primary, CU_MEMORYTYPE_DEVICE, false, 0);
    check_pointer(variable, primary, CU_MEMORYTYPE_DEVICE, false, 0);
    check_pointer(pooled, NULL, CU_MEMORYTYPE_DEVICE, false, 0);
    check_pointer(managed, primary, CU_MEMORYTYPE_DEVICE, true, 0);
    check_pointer((CUdeviceptr)pinned, primary, CU_MEMORYTYPE_HOST, false, 0);
    check_pointer((CUdeviceptr)&pinned, NULL, 0, false, CU_DEVICE_INVALID);
    CU(cuMemFreeAsync(pooled, NULL));
}

static void check_range(CUdeviceptr allocation, size_t size, bool is_known)
{
    CUdeviceptr start = 0;
    size_t length = 0;
    CUpointer_attribute names[] = {CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, CU_POINTER_ATTRIBUTE_RANGE_SIZE};
    FACT(cuPointerGetAttributes(2, names, (void *[]){&start, &length}, allocation + size / 2), CUDA_SUCCESS);
    FACT(start <= allocation && allocation + size <= start + length, is_known);
}

TEST(an_address_tells_a_range_that_holds_its_whole_allocation)
{
    enum { SIZE = 5 << 20 };
    CUdeviceptr plain, pooled;
    CU(cuMemAlloc(&plain, SIZE));
    CU(cuMemAllocAsync(&pooled, SIZE, NULL));
    check_range(plain, SIZE, true);
    check_range(pooled, SIZE, true);
    CUdeviceptr variable;
    size_t size;
    CU(cuModuleGetGlobal(&variable, &size, load(), "runs"));
    check_range(variable, size, true);
    check_range((CUdeviceptr)1 << 56, 1, false);
    CU(cuMemFree(plain));
    CU(cuMemFreeAsync(pooled, NULL));
}

static void check_function(const char *arch)
{
    const char *source = "struct odd { char bytes[3]; };\n"
                         "extern \"C\" __global__ void __launch_bounds__(128) mixed(odd a, double *b, short c)\n"
                         "{ __shared__ volatile char s[4000]; s[c] = a.bytes[1]; *b = s[0]; }\n";
    CUmodule module;
    CU(cuModuleLoadData(&module, code_of(kernel_of(KILN_PROGRAM_DESC(.source = source), "mixed"), arch)));
    CUfunction function = function_of(module, "mixed");
    size_t offset = 0, size = 0, offsets[] = {0, 8, 16}, sizes[] = {3, 8, 2};
    for (size_t i = 0; i < 3; i++) {
        CU(cuFuncGetParamInfo(function, i, &offset, &size));
        FACT(offset, offsets[i]);
        FACT(size, sizes[i]);
    }
    FACT(cuFuncGetParamInfo(function, 3, &offset, &size), CUDA_ERROR_INVALID_VALUE);

    int value = 0, grid = 1;
    CU(cuFuncGetAttribute(&value, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, function));
    FACT(value, 128);
    CU(cuFuncGetAttribute(&value, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function));
    FACT(value, 4000);
    CU(cuFuncGetAttribute(&value, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, function));
    FACT(value, 48 * 1024 - 4000);
    FACT(cuOccupancyMaxPotentialBlockSize(&grid, &value, function, NULL, 60000, 0), CUDA_SUCCESS);
    FACT(grid, 0);
    CU(cuDeviceGetAttribute(&value, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 0));
    CUfunction_attribute limit = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
    FACT(cuFuncSetAttribute(function, limit, value - 3999), CUDA_ERROR_INVALID_VALUE);
    FACT(cuFuncSetAttribute(function, limit, value - 4000), CUDA_SUCCESS);
}

TEST(function_describes_its_parameters_and_shared_memory)
{
    check_function(NULL);
    check_function("compute_75");
}

TEST(bad_launch_shapes_are_rejected)
{
    CUfunction function = function_of(load(), "touch");
    FACT(cuLaunchKernel(function, 0, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL), CUDA_ERROR_INVALID_VALUE);
    FACT(cuLaunchKernel(function, 1, 1, 1, 2048, 1, 1, 0, NULL, NULL, NULL), CUDA_ERROR_INVALID_VALUE);
    FACT(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 48 * 1024 + 1, NULL, NULL, NULL), CUDA_ERROR_INVALID_VALUE);
}

static CUresult unload_during_capture(CUstreamCaptureMode mode)
{
    CUmodule module = load();
    CUstream stream = stream_in(primary);
    CUgraph graph = NULL;
    CU(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    CU(cuThreadExchangeStreamCaptureMode(&mode));
    cuModuleUnload(module);
    CU(cuThreadExchangeStreamCaptureMode(&mode));
    CUresult result = cuStreamEndCapture(stream, &graph);
    if (graph)
        CU(cuGraphDestroy(graph));
    return result;
}

TEST(unload_invalidates_a_capture_unless_relaxed)
{
    FACT(unload_during_capture(CU_STREAM_CAPTURE_MODE_RELAXED), CUDA_SUCCESS);
    FACT(unload_during_capture(CU_STREAM_CAPTURE_MODE_GLOBAL), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
}

TEST(queries_and_loads_leave_a_capture_valid)
{
    CUstream stream;
    CUcontext context;
    CUgreenCtx green;
    CUstreamCaptureStatus status;
    CUgraph graph = NULL;
    int *cell = cell_in(primary);
    CU(cuStreamCreate(&stream, CU_STREAM_DEFAULT));
    CU(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    FACT(touch(load(), stream), CUDA_SUCCESS);
    FACT(cuStreamGetCtx(stream, &context), CUDA_SUCCESS);
    FACT(cuStreamGetCtx_v2(stream, &context, &green), CUDA_SUCCESS);
    FACT(cuStreamGetCtx_v2(CU_STREAM_PER_THREAD, &context, &green), CUDA_SUCCESS);
    FACT(cuStreamIsCapturing(NULL, &status), CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    check_pointer((CUdeviceptr)cell, primary, CU_MEMORYTYPE_DEVICE, false, 0);
    revive_primary(0);
    FACT(cuStreamEndCapture(stream, &graph), CUDA_SUCCESS);
    cuGraphDestroy(graph);
}

TEST(asking_for_the_legacy_streams_contexts_invalidates_a_blocking_capture)
{
    CUstream stream;
    CUgraph graph;
    CU(cuStreamCreate(&stream, CU_STREAM_DEFAULT));
    CU(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    FACT(cuStreamGetCtx_v2(NULL, &(CUcontext){NULL}, &(CUgreenCtx){NULL}), CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    FACT(cuStreamEndCapture(stream, &graph), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
}

TEST(asking_for_a_streams_id_invalidates_its_own_capture_only)
{
    CUstream stream, other;
    CUgraph graph;
    CUstreamCaptureStatus status;
    unsigned long long id;
    CU(cuStreamCreate(&stream, CU_STREAM_DEFAULT));
    CU(cuStreamCreate(&other, CU_STREAM_DEFAULT));
    CU(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    FACT(cuStreamGetId(other, &id), CUDA_SUCCESS);
    CU(cuStreamIsCapturing(stream, &status));
    FACT(status, CU_STREAM_CAPTURE_STATUS_ACTIVE);
    FACT(cuStreamGetId(stream, &id), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    FACT(cuStreamEndCapture(stream, &graph), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
}

static void note_destroyed(void *flag)
{
    *(atomic_bool *)flag = true;
}

TEST(executable_keeps_its_graphs_user_objects)
{
    static atomic_bool destroyed;
    CUmodule module = load();
    CUstream stream = stream_in(primary);
    CUgraph graph;
    CUgraphExec executable;
    CUuserObject object;
    CU(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    CU(touch(module, stream));
    CU(cuStreamEndCapture(stream, &graph));
    CU(cuUserObjectCreate(&object, &destroyed, note_destroyed, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC));
    CU(cuGraphRetainUserObject(graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE));
    CU(cuGraphInstantiate(&executable, graph, 0));
    CU(cuGraphDestroy(graph));
    CU(cuGraphLaunch(executable, stream));
    CU(cuStreamSynchronize(stream));
    FACT(destroyed, false);
    CU(cuGraphExecDestroy(executable));
    assert_eventually(destroyed);
}

TEST(green_context_has_its_own_identity_and_its_primarys_modules)
{
    struct green green = new_green();
    CUcontext context = NULL;
    CUgreenCtx handle = NULL;
    FACT(id_of(green.context) != id_of(primary), true);
    CU(cuStreamGetCtx(green.stream, &context));
    FACT(context, green.context);
    CU(cuStreamGetCtx_v2(green.stream, &context, &handle));
    FACT(context, primary);
    FACT(handle, green.handle);
    FACT(touch(load(), green.stream), CUDA_SUCCESS);
    check_pointer((CUdeviceptr)cell_in(green.context), primary, CU_MEMORYTYPE_DEVICE, false, 0);

    CU(cuCtxPushCurrent(green.context));
    CU(cuStreamGetCtx_v2(NULL, &context, &handle));
    FACT(context, primary);
    FACT(handle, green.handle);
    FACT(cuStreamGetCtx_v2(CU_STREAM_PER_THREAD, &context, &handle), CUDA_ERROR_INVALID_HANDLE);
    CUmodule module = load();
    CU(cuCtxPopCurrent(&context));
    destroy_green(green);
    FACT(touch(module, NULL), CUDA_SUCCESS);
}

static void *stop_soon(void *spin)
{
    for (int i = 0; i < 50; i++)
        wait_a_little();
    ((struct spin *)spin)->stop = 1;
    return NULL;
}

TEST(unload_waits_for_running_kernels)
{
    CUmodule module = load();
    pthread_t thread;
    struct spin *spin = start_spinning(tagged(100, "spin"), stream_in(primary));
    assert_int_equal(pthread_create(&thread, NULL, stop_soon, spin), 0);
    CU(cuModuleUnload(module));
    FACT(spin->stopped, true);
    assert_int_equal(pthread_join(thread, NULL), 0);
}

static void push_dead_context(void)
{
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    CU(cuInit(0));
    CUcontext dead_context = new_context(0);
    destroy_context(dead_context);
    cuCtxPushCurrent(dead_context);
}

TEST(simulator_aborts_on_use_of_a_dead_context)
{
    sim = sim_find();
    need_simulator();
    int status = status_of_child(push_dead_context);
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
}

int main(void)
{
    const struct CMUnitTest before_cuda_starts[] = {cmocka_unit_test(simulator_aborts_on_use_of_a_dead_context)};
    const struct CMUnitTest tests[] = {
        FACT_TEST(reset_primary_stays_current_and_comes_back_with_a_new_id),
        FACT_TEST(context_destroyed_by_another_thread_stays_current_and_says_so),
        FACT_TEST(thread_with_no_context_can_only_use_a_created_stream),
        FACT_TEST(launch_on_a_created_stream_ignores_the_current_context_from_cuda_13),
        FACT_TEST(stream_id_is_never_used_again_in_any_context),
        FACT_TEST(function_of_another_context_is_rejected),
        FACT_TEST(cubin_of_another_architecture_is_rejected),
        FACT_TEST(each_kind_of_memory_says_who_owns_it),
        FACT_TEST(an_address_tells_a_range_that_holds_its_whole_allocation),
        FACT_TEST(function_describes_its_parameters_and_shared_memory),
        FACT_TEST(bad_launch_shapes_are_rejected),
        FACT_TEST(unload_invalidates_a_capture_unless_relaxed),
        FACT_TEST(queries_and_loads_leave_a_capture_valid),
        FACT_TEST(asking_for_the_legacy_streams_contexts_invalidates_a_blocking_capture),
        FACT_TEST(asking_for_a_streams_id_invalidates_its_own_capture_only),
        FACT_TEST(executable_keeps_its_graphs_user_objects),
        FACT_TEST(green_context_has_its_own_identity_and_its_primarys_modules),
        FACT_TEST(unload_waits_for_running_kernels),
    };
    int failed = cmocka_run_group_tests(before_cuda_starts, NULL, NULL);
    return failed + RIG_RUN(tests);
}
