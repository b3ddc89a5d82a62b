/* Compiles a template kernel once, launches it from several threads and contexts, and checks the results.
 *
 * An engine would link the driver. This opens it at run time, so that it also starts on a machine without one. */
#include <kiln.h>

#include <dlfcn.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

enum { CONTEXTS = 3, THREADS = 9, COUNT = 4096, BLOCK = 256 };

static const char source[] = "template <typename T, int Step> __global__ void ramp(T *out, T first, int count)\n"
                             "{\n"
                             "    int i = blockIdx.x * blockDim.x + threadIdx.x;\n"
                             "    if (i < count)\n"
                             "        out[i] = first + Step * i;\n"
                             "}\n";

static struct {
    int (*init)(unsigned flags);
    int (*device_count)(int *count);
    int (*create_context)(struct CUctx_st **context, unsigned flags, int device);
    int (*destroy_context)(struct CUctx_st *context);
    int (*set_context)(struct CUctx_st *context);
    int (*allocate)(void **address, size_t size);
    int (*copy_to_host)(void *host, const void *address, size_t size);
} cuda;

struct job {
    pthread_t thread;
    kiln_kernel *kernel;
    struct CUctx_st *context;
    int *out;
    int first;
};

static void check(kiln_status status)
{
    if (status != KILN_OK) {
        fprintf(stderr, "kiln: %s\n", kiln_error_message());
        exit(1);
    }
}

#define MUST(call) must(call, #call)
static void must(int error, const char *call)
{
    if (error) {
        fprintf(stderr, "%s failed with error %d\n", call, error);
        exit(1);
    }
}

static int count_devices(void)
{
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    if (!driver)
        return 0;
    cuda.init = dlsym(driver, "cuInit");
    cuda.device_count = dlsym(driver, "cuDeviceGetCount");
    cuda.create_context = dlsym(driver, "cuCtxCreate_v2");
    cuda.destroy_context = dlsym(driver, "cuCtxDestroy_v2");
    cuda.set_context = dlsym(driver, "cuCtxSetCurrent");
    cuda.allocate = dlsym(driver, "cuMemAlloc_v2");
    cuda.copy_to_host = dlsym(driver, "cuMemcpyDtoH_v2");
    int count;
    return cuda.init(0) == 0 && cuda.device_count(&count) == 0 ? count : 0;
}

/* This thread has never touched CUDA. KILN_PTR tells kiln to launch in the context that owns the pointer. */
static void *launch(void *argument)
{
    struct job *job = argument;
    int count = COUNT;
    kiln_arg args[] = {KILN_PTR(job->out), KILN_ARG(job->first), KILN_ARG(count)};
    check(kiln_launch(job->kernel, KILN_LAUNCH_CONFIG(.grid.x = COUNT / BLOCK, .block.x = BLOCK), args, 3));
    return NULL;
}

static bool result_is_right(const struct job *job)
{
    int values[COUNT];
    MUST(cuda.set_context(job->context));
    MUST(cuda.copy_to_host(values, job->out, sizeof values));
    for (int i = 0; i < COUNT; i++) {
        if (values[i] != job->first + 3 * i) {
            fprintf(stderr, "Wrong result: element %d is %d, not %d\n", i, values[i], job->first + 3 * i);
            return false;
        }
    }
    return true;
}

static bool launch_everywhere(kiln_cache *cache, kiln_kernel *kernel, int devices)
{
    struct CUctx_st *contexts[CONTEXTS];
    for (int i = 0; i < CONTEXTS; i++)
        MUST(cuda.create_context(&contexts[i], 0, i % devices));

    struct job jobs[THREADS];
    for (int i = 0; i < THREADS; i++) {
        jobs[i] = (struct job){.kernel = kernel, .context = contexts[i % CONTEXTS], .first = 1000 * (i + 1)};
        MUST(cuda.set_context(jobs[i].context));
        MUST(cuda.allocate((void **)&jobs[i].out, COUNT * sizeof(int)));
        MUST(pthread_create(&jobs[i].thread, NULL, launch, &jobs[i]));
    }
    bool right = true;
    for (int i = 0; i < THREADS; i++) {
        MUST(pthread_join(jobs[i].thread, NULL));
        right &= result_is_right(&jobs[i]);
    }

    kiln_stats stats = {.struct_size = sizeof stats};
    check(kiln_cache_stats(cache, &stats));
    printf("Launched ramp<int, 3> from %d threads in %d contexts. Compiles: %d. Module loads: %d. Results: %s.\n",
           THREADS, CONTEXTS, (int)stats.compiles, (int)stats.module_loads, right ? "all right" : "WRONG");

    for (int i = 0; i < CONTEXTS; i++)
        MUST(cuda.destroy_context(contexts[i]));
    return right;
}

static void compile_only(kiln_kernel *kernel)
{
    kiln_code code = {.struct_size = sizeof code};
    check(kiln_kernel_code(kernel, "sm_80", &code));
    printf("Compiled ramp<int, 3> for sm_80: %s, in a cubin of %zu bytes.\n", code.symbol, code.size);
    printf("There is no usable GPU here, so nothing was launched and no result was checked.\n");
}

int main(void)
{
    kiln_cache *cache;
    kiln_program *program;
    kiln_kernel *kernel;
    /* No disk cache, so that every run shows a real compile. */
    check(kiln_cache_create(KILN_CACHE_OPTIONS(.directory = ""), &cache));
    check(kiln_program_create(cache, KILN_PROGRAM_DESC(.name = "ramp.cu", .source = source), &program));
    check(kiln_kernel_get(program, "ramp<int, 3>", &kernel));

    bool right = true;
    int devices = count_devices();
    if (devices > 0)
        right = launch_everywhere(cache, kernel, devices);
    else
        compile_only(kernel);

    kiln_kernel_release(kernel);
    kiln_program_release(program);
    kiln_cache_destroy(cache);
    return right ? 0 : 1;
}
