#include "rigs/driver/rig.h"

#include "rigs/driver/tables.h"
#include "support/scratch.h"

#include <stdlib.h>
#include <string.h>

enum { MOST = 256, MOST_DEVICES = 16 };

const struct sim *sim;
kiln_cache *cache;
CUcontext primary;

static kiln_program *programs[MOST];
static kiln_kernel *kernels[MOST];
static CUcontext contexts[MOST], primaries[MOST_DEVICES];
static size_t program_count, kernel_count, context_count;

void check_driver(CUresult result, const char *file, int line)
{
    const char *name = "an unknown error";
    if (result == CUDA_SUCCESS)
        return;
    cuGetErrorName(result, &name);
    print_error("the driver returned %s\n", name);
    _fail(file, line);
}

static int device_count(void)
{
    int count = 0;
    CU(cuInit(0));
    CU(cuDeviceGetCount(&count));
    return count;
}

void need_simulator(void)
{
    skip_unless(sim);
}

void need_devices(int count)
{
    skip_unless(device_count() >= count);
}

void need_sm(unsigned sm)
{
    skip_unless(sm_of(0) >= sm);
}

void need_no_compute_sanitizer(void)
{
    skip_unless(!getenv("UNDER_COMPUTE_SANITIZER"));
}

/* ---- The compile gate ---- */

static struct {
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    bool shut;
    unsigned waiting;
} gate = {.mutex = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};

static void stop_at_gate(void *user, int level, const char *message)
{
    (void)user, (void)level;
    if (strncmp(message, "compiling ", strlen("compiling ")) != 0)
        return;
    pthread_mutex_lock(&gate.mutex);
    gate.waiting++;
    pthread_cond_broadcast(&gate.changed);
    while (gate.shut)
        pthread_cond_wait(&gate.changed, &gate.mutex);
    gate.waiting--;
    pthread_mutex_unlock(&gate.mutex);
}

static void set_gate(bool shut)
{
    pthread_mutex_lock(&gate.mutex);
    gate.shut = shut;
    pthread_cond_broadcast(&gate.changed);
    pthread_mutex_unlock(&gate.mutex);
}

void shut_compile_gate(void)
{
    set_gate(true);
}

void open_compile_gate(void)
{
    set_gate(false);
}

void await_compile_at_gate(void)
{
    pthread_mutex_lock(&gate.mutex);
    while (!gate.waiting)
        pthread_cond_wait(&gate.changed, &gate.mutex);
    pthread_mutex_unlock(&gate.mutex);
}

/* ---- Caches and kernels ---- */

const char *shared_directory(void)
{
    static const char *directory;
    if (!directory)
        directory = scratch_path("cache");
    return directory;
}

void destroy_cache(void)
{
    kiln_cache_destroy(cache);
    cache = NULL;
}

void use_cache(kiln_cache_options options)
{
    destroy_cache();
    options.directory = options.directory ? options.directory : shared_directory();
    options.log = options.log ? options.log : stop_at_gate;
    assert_ok(kiln_cache_create(&options, &cache));
}

kiln_program *program_of(const kiln_program_desc *desc)
{
    assert_true(program_count < MOST);
    assert_ok(kiln_program_create(cache, desc, &programs[program_count]));
    return programs[program_count++];
}

void release_program(kiln_program *program)
{
    size_t at = 0;
    while (programs[at] != program)
        assert_true(++at < program_count);
    programs[at] = programs[--program_count];
    kiln_program_release(program);
}

static kiln_kernel **kernel_slot(void)
{
    assert_true(kernel_count < MOST);
    return &kernels[kernel_count++];
}

kiln_kernel *tagged(int tag, const char *name)
{
    kiln_kernel **slot = kernel_slot();
    assert_ok(tagged_kernel(cache, tag, name, slot));
    return *slot;
}

kiln_kernel *kernel_in(kiln_program *program, const char *name)
{
    kiln_kernel **slot = kernel_slot();
    assert_ok(kiln_kernel_get(program, name, slot));
    return *slot;
}

kiln_kernel *kernel_of(const kiln_program_desc *desc, const char *name)
{
    kiln_program *program;
    assert_ok(kiln_program_create(cache, desc, &program));
    kiln_kernel *kernel = kernel_in(program, name);
    kiln_program_release(program);
    return kernel;
}

void release(kiln_kernel *kernel)
{
    size_t at = 0;
    while (kernels[at] != kernel)
        assert_true(++at < kernel_count);
    kernels[at] = kernels[--kernel_count];
    kiln_kernel_release(kernel);
}

void release_all_kernels(void)
{
    while (kernel_count)
        release(kernels[0]);
}

void use_once(int tag)
{
    kiln_kernel *kernel = tagged(tag, "put");
    assert_runs_in(kernel, tag, current());
    release(kernel);
}

/* ---- Contexts, streams and memory ---- */

unsigned sm_of(CUdevice device)
{
    int major = 0, minor = 0;
    CU(cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device));
    CU(cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device));
    return (unsigned)(10 * major + minor);
}

CUcontext current(void)
{
    CUcontext context = NULL;
    CU(cuCtxGetCurrent(&context));
    return context;
}

static CUcontext pop(void)
{
    CUcontext context = NULL;
    CU(cuCtxPopCurrent(&context));
    return context;
}

CUcontext primary_of(CUdevice device)
{
    need_devices(device + 1);
    if (!primaries[device])
        CU(cuDevicePrimaryCtxRetain(&primaries[device], device));
    return primaries[device];
}

bool primary_is_active(CUdevice device)
{
    unsigned flags;
    int active = 0;
    CU(cuDevicePrimaryCtxGetState(device, &flags, &active));
    return active;
}

void revive_primary(CUdevice device)
{
    CUcontext context;
    CU(cuDevicePrimaryCtxRetain(&context, device));
    CU(cuDevicePrimaryCtxRelease(device));
}

CUcontext new_context(CUdevice device)
{
    need_devices(device + 1);
    assert_true(context_count < MOST);
    CU(cuCtxCreate_v4(&contexts[context_count++], NULL, 0, device));
    return pop();
}

void destroy_context(CUcontext context)
{
    size_t at = 0;
    while (contexts[at] != context)
        assert_true(++at < context_count);
    contexts[at] = contexts[--context_count];
    CU(cuCtxDestroy(context));
}

struct green new_green(void)
{
    CUdevResource all, part;
    CUdevResourceDesc desc;
    unsigned groups = 1;
    struct green green;
    CU(cuDeviceGetDevResource(0, &all, CU_DEV_RESOURCE_TYPE_SM));
    CU(cuDevSmResourceSplitByCount(&part, &groups, &all, NULL, 0, 16));
    CU(cuDevResourceGenerateDesc(&desc, &part, 1));
    CU(cuGreenCtxCreate(&green.handle, desc, 0, CU_GREEN_CTX_DEFAULT_STREAM));
    CU(cuCtxFromGreenCtx(&green.context, green.handle));
    CU(cuGreenCtxStreamCreate(&green.stream, green.handle, CU_STREAM_NON_BLOCKING, 0));
    return green;
}

void destroy_green(struct green green)
{
    CU(cuStreamDestroy(green.stream));
    CU(cuGreenCtxDestroy(green.handle));
}

CUstream stream_in(CUcontext context)
{
    CUstream stream = NULL;
    CU(cuCtxPushCurrent(context));
    CU(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    pop();
    return stream;
}

int *cell_in(CUcontext context)
{
    CUdeviceptr cell = 0;
    CU(cuCtxPushCurrent(context));
    CU(cuMemAlloc(&cell, sizeof(int)));
    CU(cuMemsetD32(cell, 0, 1));
    CU(cuStreamSynchronize(NULL));
    pop();
    return (int *)cell;
}

int read_cell(CUcontext context, const int *cell)
{
    int value = 0;
    CU(cuCtxPushCurrent(context));
    CU(cuCtxSynchronize());
    CU(cuMemcpyDtoH(&value, (CUdeviceptr)cell, sizeof value));
    pop();
    return value;
}

int runs_in(kiln_kernel *kernel, CUcontext context)
{
    void *runs;
    assert_ok(kiln_kernel_global(kernel, &(kiln_target){.context = context}, "runs", &runs, NULL));
    return read_cell(context, runs);
}

struct stack context_stack(void)
{
    struct stack stack = {0};
    while (current() && stack.depth < 8)
        stack.entries[stack.depth++] = pop();
    for (size_t i = stack.depth; i--;)
        CU(cuCtxPushCurrent(stack.entries[i]));
    return stack;
}

void assert_stack_is(struct stack expected)
{
    struct stack actual = context_stack();
    assert_int_equal(actual.depth, expected.depth);
    assert_memory_equal(actual.entries, expected.entries, sizeof actual.entries);
}

void check_runs_in(kiln_kernel *kernel, int tag, CUcontext context, kiln_launch_config config, const char *file,
                   int line)
{
    int *cell = cell_in(context);
    struct stack before = context_stack();
    check_status(launch_put(kernel, config, cell, 7), KILN_OK, "", file, line);
    assert_stack_is(before);
    if (sim)
        _assert_int_equal((uintptr_t)sim->last_launch().context, (uintptr_t)context, file, line);
    _assert_int_equal(read_cell(context, cell), 7 + tag, file, line);
}

int result_in(CUcontext context, kiln_kernel *kernel, int value)
{
    int *cell = cell_in(context);
    assert_ok(launch_put(kernel, CONFIG(.target.context = context), cell, value));
    return read_cell(context, cell);
}

int result_of(kiln_program *program, const char *name, int value)
{
    kiln_kernel *kernel = kernel_in(program, name);
    int result = result_in(current(), kernel, value);
    release(kernel);
    return result;
}

CUgraphExec graph_of(kiln_kernel *kernel, CUstream stream, int *out, int value)
{
    CUcontext context;
    CUgraph graph;
    CUgraphExec executable;
    CU(cuStreamGetCtx(stream, &context));
    CU(cuCtxPushCurrent(context));
    CU(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    assert_ok(launch_put(kernel, CONFIG(.target.stream = stream), out, value));
    CU(cuStreamEndCapture(stream, &graph));
    CU(cuGraphInstantiate(&executable, graph, 0));
    CU(cuGraphDestroy(graph));
    pop();
    return executable;
}

struct spin *start_spinning(kiln_kernel *kernel, CUstream stream)
{
    struct spin *spin;
    CU(cuMemAllocHost((void **)&spin, sizeof *spin));
    spin->stop = spin->stopped = 0;
    assert_ok(kiln_launch(kernel, KILN_LAUNCH_CONFIG(.target.stream = stream, .grid.x = 1, .block.x = 1),
                          (kiln_arg[]){KILN_PTR(spin)}, 1));
    return spin;
}

void stop_spinning(struct spin *spin, CUstream stream)
{
    spin->stop = 1;
    CU(cuStreamSynchronize(stream));
    assert_true(spin->stopped);
}

/* ---- Fixtures ---- */

int rig_start_without_cuda(void **state)
{
    sim = sim_find();
    if (sim) {
        kernels_teach(sim);
        tables_teach(sim);
    }
    print_message("on the %s driver\n", sim ? "simulated" : "real");
    return scratch_setup(state) || !shared_directory() ? -1 : 0;
}

int rig_start(void **state)
{
    if (rig_start_without_cuda(state))
        return -1;
    primary = primary_of(0);
    return 0;
}

int rig_stop(void **state)
{
    return scratch_teardown(state);
}

int rig_setup(void **state)
{
    (void)state;
    CU(cuCtxSetCurrent(primary));
    USE_CACHE();
    return 0;
}

static void assert_kiln_left_nothing(void)
{
    for (CUdevice device = 0; device < device_count(); device++) {
        assert_int_equal(sim->primary_retains(device), primaries[device] != NULL);
        if (primaries[device])
            assert_int_equal(sim->modules(primaries[device]), 0);
    }
    assert_int_equal(sim->user_objects(), 0);
}

int rig_teardown(void **state)
{
    (void)state;
    open_compile_gate();
    if (sim) {
        sim->resume();
        sim->fail_calls(NULL, 0, 0, CUDA_SUCCESS);
        sim->limit_modules(0);
    }
    release_all_kernels();
    while (program_count)
        release_program(programs[0]);
    destroy_cache();
    while (current())
        pop();
    while (context_count)
        destroy_context(contexts[0]);
    if (sim)
        assert_kiln_left_nothing();
    for (CUdevice device = 1; device < MOST_DEVICES; device++) {
        if (primaries[device])
            CU(cuDevicePrimaryCtxRelease(device));
        primaries[device] = NULL;
    }
    revive_primary(0);
    return 0;
}
