#include "rigs/driver/kernels.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char *const tagged_source =
    "__device__ int tag = TAG;\n"
    "__device__ int runs;\n"
    "extern \"C\" __global__ void put(int *out, int value) { *out = value + tag; }\n"
    "template <int N> __global__ void add(int *out, int value) { *out = value + tag + N; ++runs; }\n"
    "#ifndef ONLY_PUT_AND_ADD\n"
    "extern \"C\" __global__ void count(int *out) { *out = ++runs; }\n"
    "extern \"C\" __global__ void touch() { ++runs; }\n"
    "extern \"C\" __global__ void spin(volatile int *flags) {\n"
    "    for (long long start = clock64(); !flags[0] && clock64() - start < 20000000000;) {}\n"
    "    flags[1] = flags[0];\n"
    "}\n"
    "#endif\n";

static int *global(const struct sim_run *run, const char *name)
{
    return run->global(run, name);
}

static bool model_put(const struct sim_run *run)
{
    *MODEL_ARG(run, 0, int *) = MODEL_ARG(run, 1, int) + *global(run, "tag");
    return true;
}

static bool model_touch(const struct sim_run *run)
{
    ++*global(run, "runs");
    return true;
}

static bool model_add(const struct sim_run *run)
{
    model_put(run);
    *MODEL_ARG(run, 0, int *) += (int)strtol(run->launch->symbol + strlen("_Z3addILi"), NULL, 10);
    return model_touch(run);
}

static bool model_count(const struct sim_run *run)
{
    *MODEL_ARG(run, 0, int *) = ++*global(run, "runs");
    return true;
}

static bool model_spin(const struct sim_run *run)
{
    struct spin *flags = MODEL_ARG(run, 0, struct spin *);
    int stop = flags->stop;
    flags->stopped = stop;
    return stop;
}

void kernels_teach(const struct sim *simulator)
{
    simulator->model("put", model_put);
    simulator->model("_Z3addILi", model_add);
    simulator->model("count", model_count);
    simulator->model("touch", model_touch);
    simulator->model("spin", model_spin);
}

kiln_status tagged_kernel(kiln_cache *owner, int tag, const char *name, kiln_kernel **out)
{
    char define[32];
    snprintf(define, sizeof define, "-DTAG=%d", tag);
    const char *options[] = {define};
    kiln_program *program;
    *out = NULL;
    kiln_status status = kiln_program_create(
        owner, KILN_PROGRAM_DESC(.name = "tagged.cu", .source = tagged_source, .options = options, .option_count = 1),
        &program);
    if (status == KILN_OK)
        status = kiln_kernel_get(program, name, out);
    kiln_program_release(program);
    return status;
}

kiln_status launch_put(kiln_kernel *kernel, kiln_launch_config config, int *out, int value)
{
    config.grid.x = config.grid.x ? config.grid.x : 1;
    config.block.x = config.block.x ? config.block.x : 1;
    return kiln_launch(kernel, &config, (kiln_arg[]){KILN_ARG(out), KILN_ARG(value)}, 2);
}
