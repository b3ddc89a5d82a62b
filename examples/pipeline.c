/* A pipeline that never waits for its specialised kernel: a general one runs until that is built.
 *
 * It blurs one batch after another, checks every result, and says when it switched. Both kernels read their weights
 * from one __constant__ table, which changes as the pipeline runs. */
#include <cuda.h>
#include <kiln.h>

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum {
    COUNT = 1 << 16,
    BLOCK = 256,
    RADIUS = 4,
    TAPS = 2 * RADIUS + 1,
    BATCHES_PER_TABLE = 4,
    BATCHES_AFTER_SWITCH = 10
};

static const char source[] =
    "__constant__ int weights[33];\n"
    "// Radius 0 means that it is known only at run time. Any other lets the compiler unroll the loop.\n"
    "template <int Radius> __global__ void blur(const int *in, int *out, int count, int any_radius)\n"
    "{\n"
    "    int radius = Radius ? Radius : any_radius, i = blockIdx.x * blockDim.x + threadIdx.x, sum = 0;\n"
    "    if (i >= count)\n"
    "        return;\n"
    "    for (int k = -radius; k <= radius; k++)\n"
    "        sum += weights[k + radius] * in[min(max(i + k, 0), count - 1)];\n"
    "    out[i] = sum / (2 * radius + 1);\n"
    "}\n";

struct pipeline {
    kiln_program *program;
    kiln_kernel *general, *specialised;
    CUstream stream;
    CUdeviceptr in, out;
};

#define CUDA(call) cuda(call, #call)
static void cuda(CUresult result, const char *call)
{
    if (result != CUDA_SUCCESS) {
        fprintf(stderr, "%s failed with CUresult %d\n", call, result);
        exit(1);
    }
}

static void check(kiln_status status)
{
    if (status != KILN_OK) {
        fprintf(stderr, "kiln: %s\n", kiln_error_message());
        exit(1);
    }
}

static double now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static void verify(int batch, const int *weights, const int *in, const int *out)
{
    for (int i = 0; i < COUNT; i++) {
        int sum = 0;
        for (int k = i - RADIUS; k <= i + RADIUS; k++)
            sum += weights[k - i + RADIUS] * in[k < 0 ? 0 : k < COUNT ? k : COUNT - 1];
        if (out[i] != sum / TAPS) {
            fprintf(stderr, "Batch %d: element %d is %d, not %d\n", batch, i, out[i], sum / TAPS);
            exit(1);
        }
    }
}

/* KILN_OK if the specialised kernel ran, KILN_PENDING if it is still building, or else why it failed to build. */
static kiln_status process(const struct pipeline *p, int batch)
{
    static int weights[TAPS], in[COUNT], out[COUNT];
    if (batch % BATCHES_PER_TABLE == 0) {
        for (int i = 0; i < TAPS; i++)
            weights[i] = 1 + (i + batch) % 5;
        /* One write serves the kernel that runs now, and the one that is still being built. */
        check(kiln_program_write(p->program, &(kiln_target){.stream = p->stream}, "weights", weights, sizeof weights,
                                 KILN_TYPE_INT32));
    }
    for (int i = 0; i < COUNT; i++)
        in[i] = (i * 7919 + batch) % 1000;

    int count = COUNT, radius = RADIUS;
    kiln_arg args[] = {KILN_PTR(p->in), KILN_PTR(p->out), KILN_ARG(count), KILN_ARG(radius)};
    kiln_status outcome;
    CUDA(cuMemcpyHtoDAsync(p->in, in, sizeof in, p->stream));
    check(kiln_launch(p->specialised,
                      KILN_LAUNCH_CONFIG(.target.stream = p->stream, .grid.x = COUNT / BLOCK, .block.x = BLOCK,
                                         .fallback = p->general, .outcome = &outcome),
                      args, 4));
    CUDA(cuMemcpyDtoHAsync(out, p->out, sizeof out, p->stream));
    CUDA(cuStreamSynchronize(p->stream));
    verify(batch, weights, in, out);
    return outcome;
}

static bool run(const struct pipeline *p)
{
    double start = now_ms();
    int batch = 0;
    kiln_status outcome;
    while ((outcome = process(p, batch)) == KILN_PENDING)
        if (batch++ == 0)
            printf("Batch 0 came from the general kernel, after %.1f ms.\n", now_ms() - start);

    if (outcome == KILN_OK)
        printf("Switched to the specialised kernel at batch %d, after %.1f ms.\n", batch, now_ms() - start);
    else
        printf("Staying with the general kernel: %s\n", kiln_error_message());

    for (int last = batch + BATCHES_AFTER_SWITCH; batch < last;)
        process(p, ++batch);
    printf("All %d batches were right.\n", batch + 1);
    return outcome == KILN_OK;
}

int main(void)
{
    CUdevice device;
    CUcontext context;
    struct pipeline p;
    CUDA(cuInit(0));
    CUDA(cuDeviceGet(&device, 0));
    CUDA(cuDevicePrimaryCtxRetain(&context, device));
    CUDA(cuCtxSetCurrent(context));
    CUDA(cuStreamCreate(&p.stream, CU_STREAM_NON_BLOCKING));
    CUDA(cuMemAlloc(&p.in, COUNT * sizeof(int)));
    CUDA(cuMemAlloc(&p.out, COUNT * sizeof(int)));

    kiln_cache *cache;
    char name[32];
    snprintf(name, sizeof name, "blur<%d>", RADIUS);
    /* No disk cache, so that every run has a build to wait for. */
    check(kiln_cache_create(KILN_CACHE_OPTIONS(.directory = ""), &cache));
    check(kiln_program_create(cache, KILN_PROGRAM_DESC(.name = "blur.cu", .source = source), &p.program));
    check(kiln_kernel_get(p.program, "blur<0>", &p.general));
    check(kiln_kernel_get(p.program, name, &p.specialised));
    /* Start-up work, which a real pipeline would find on disk or in a bundle. */
    check(kiln_preload(&p.general, 1, NULL));

    bool switched = run(&p);

    kiln_kernel_release(p.specialised);
    kiln_kernel_release(p.general);
    kiln_program_release(p.program);
    kiln_cache_destroy(cache);
    CUDA(cuMemFree(p.out));
    CUDA(cuMemFree(p.in));
    CUDA(cuStreamDestroy(p.stream));
    CUDA(cuDevicePrimaryCtxRelease(device));
    return switched ? 0 : 1;
}
