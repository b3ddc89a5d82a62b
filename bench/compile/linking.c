/* A user's function in an engine's heavy kernel: compiled as one source, linked with LTO, and linked plainly. */
#include "trial.h"

#include "base/buffer.h"
#include "base/table.h"

#include <dlfcn.h>
#include <err.h>
#include <unistd.h>

#define ENGINE                                                                                                         \
    "#include <cub/block/block_load.cuh>\n"                                                                            \
    "#include <cub/block/block_reduce.cuh>\n"                                                                          \
    "#include <cub/block/block_scan.cuh>\n"                                                                            \
    "extern __device__ int user_function(int x);\n"                                                                    \
    "__global__ void engine(const int *in, int *out) {\n"                                                              \
    "    using Load = cub::BlockLoad<int, 256, 8, cub::BLOCK_LOAD_WARP_TRANSPOSE>;\n"                                  \
    "    using Scan = cub::BlockScan<int, 256>;\n"                                                                     \
    "    using Reduce = cub::BlockReduce<int, 256>;\n"                                                                 \
    "    __shared__ Load::TempStorage load;\n"                                                                         \
    "    __shared__ Scan::TempStorage scan;\n"                                                                         \
    "    __shared__ Reduce::TempStorage reduce;\n"                                                                     \
    "    int items[8];\n"                                                                                              \
    "    Load(load).Load(in + blockIdx.x * 2048, items);\n"                                                            \
    "    for (int &item : items) item = user_function(item);\n"                                                        \
    "    Scan(scan).InclusiveSum(items, items);\n"                                                                     \
    "    int sum = Reduce(reduce).Sum(items);\n"                                                                       \
    "    if (threadIdx.x == 0) out[blockIdx.x] = sum;\n"                                                               \
    "}\n"
#define USER_FUNCTION "__device__ int user_function(int x) { return 3 * x + %d; }\n"

enum { BLOCKS = 32768, ITEMS_PER_BLOCK = 2048, LAUNCHES = 50 };

enum way { WHOLE, LTO, PLAIN, WAYS };

struct linking {
    enum way way;
    const char *directory;
};

static kiln_kernel *engine_with(kiln_cache *cache, enum way way, int constant)
{
    kiln_program *linked;
    kiln_kernel *kernel;
    if (way == WHOLE)
        return kernel_of(cache, string_printf(ENGINE USER_FUNCTION, constant), "engine");
    const kiln_fragment fragments[] = {{.program = program_of(cache, ENGINE)},
                                       {.program = program_of(cache, string_printf(USER_FUNCTION, constant))}};
    must(kiln_program_link(
        cache, KILN_LINK_DESC(.fragments = fragments, .fragment_count = 2, .flags = way == LTO ? KILN_LINK_LTO : 0),
        &linked));
    must(kiln_kernel_get(linked, "engine", &kernel));
    return kernel;
}

static struct figures raw_whole(const void *unused)
{
    (void)unused;
    return (struct figures){{raw_compile(string_printf(ENGINE USER_FUNCTION, 0), NULL, NULL)}};
}

/* Each process has a function of its own, so only the engine can be cached. */
static struct figures kiln_linked(const void *argument)
{
    const struct linking *linking = argument;
    double start = now_ns();
    kiln_cache *cache = cache_in(linking->directory);
    must(kiln_kernel_compile(engine_with(cache, linking->way, getpid()), ARCH));
    struct figures figures = {{ms_since(start)}};
    kiln_cache_destroy(cache);
    return figures;
}

/* ---- On the GPU ---- */

#define DRIVER(name, parameters, ...) check_driver(name, ((int(*) parameters)dlsym(driver, name))(__VA_ARGS__))

static void check_driver(const char *name, int result)
{
    if (result != 0)
        errx(1, "%s gave %d", name, result);
}

/* With every input 1 and a constant of 4, a block's prefix sums are 7, 14, 21 and so on. */
static double time_kernel(void *driver, kiln_kernel *kernel, void *in, void *out)
{
    int sum = 0;
    double start = 0;
    DRIVER("cuMemsetD32_v2", (void *, unsigned, size_t), out, 0, BLOCKS);
    for (int i = -1; i < LAUNCHES; i++) {
        must(kiln_launch(kernel, KILN_LAUNCH_CONFIG(.grid.x = BLOCKS, .block.x = 256),
                         (kiln_arg[]){KILN_ARG(in), KILN_ARG(out)}, 2));
        if (i < 0 || i == LAUNCHES - 1)
            DRIVER("cuMemcpyDtoH_v2", (void *, void *, size_t), &sum, (int *)out + BLOCKS - 1, sizeof sum);
        if (i < 0)
            start = now_ns();
    }
    if (sum != 7 * ITEMS_PER_BLOCK * (ITEMS_PER_BLOCK + 1) / 2)
        errx(1, "the kernel computed %d", sum);
    return ms_since(start) / LAUNCHES;
}

static struct figures time_kernels(const void *directory)
{
    struct figures figures = {{0}};
    void *driver = dlopen("libcuda.so.1", RTLD_NOW), *context, *in, *out;
    if (!driver || ((int (*)(unsigned))dlsym(driver, "cuInit"))(0) != 0) {
        warnx("skipped the kernel times, which need a GPU");
        return figures;
    }
    DRIVER("cuDevicePrimaryCtxRetain", (void **, int), &context, 0);
    DRIVER("cuCtxSetCurrent", (void *), context);
    DRIVER("cuMemAlloc_v2", (void **, size_t), &in, sizeof(int) * BLOCKS * ITEMS_PER_BLOCK);
    DRIVER("cuMemAlloc_v2", (void **, size_t), &out, sizeof(int) * BLOCKS);
    DRIVER("cuMemsetD32_v2", (void *, unsigned, size_t), in, 1, (size_t)BLOCKS * ITEMS_PER_BLOCK);
    kiln_cache *cache = cache_in(directory);
    for (enum way way = WHOLE; way < WAYS; way++)
        figures.ms[way] = time_kernel(driver, engine_with(cache, way, 4), in, out);
    kiln_cache_destroy(cache);
    return figures;
}

void report_linking(void)
{
    const char *directory = make_directory();
    const struct linking lto = {LTO, directory}, plain = {PLAIN, directory};
    struct contender ways[] = {[WHOLE] = {.run = raw_whole},
                               [LTO] = {.run = kiln_linked, .argument = &lto},
                               [PLAIN] = {.run = kiln_linked, .argument = &plain}};
    in_new_process(kiln_linked, &lto);
    in_new_process(kiln_linked, &plain);
    race(ways, COUNT_OF(ways));
    double whole = ways[WHOLE].median.ms[0];
    report_value("a new function in a heavy kernel, in a new process: whole source, raw", whole, "ms");
    report_value("  linked with LTO", ways[LTO].median.ms[0], "ms");
    report_at_least("    faster by", whole / ways[LTO].median.ms[0], "x", 8);
    report_value("  linked plainly", ways[PLAIN].median.ms[0], "ms");
    report_at_least("    faster by", whole / ways[PLAIN].median.ms[0], "x", 25);

    struct figures kernels = in_new_process(time_kernels, directory);
    remove_directory(directory);
    if (kernels.ms[WHOLE] == 0)
        return;
    report_value("that kernel on 64 Mi integers: whole source", kernels.ms[WHOLE] * 1000, "us");
    report_value("  linked with LTO", kernels.ms[LTO] * 1000, "us");
    report_value("  linked plainly", kernels.ms[PLAIN] * 1000, "us");
}
