#include "rigs/driver/tables.h"

#include <stddef.h>

const char *const tables_source =
    "__constant__ int scale = 10;\n"
    "namespace ns { __device__ int table = 11; }\n"
    "static __device__ int hidden = 12;\n"
    "__managed__ int managed = 13;\n"
    "inline __device__ int &local() { static int value = 14; return value; }\n"
    "template <class T> __device__ T typed = 15;\n"
    "extern \"C\" __global__ void fill(int *, int v) { ns::table = hidden = managed = local() = typed<int> = v; }\n"
    "template <int N> __global__ void look(int *out, int which) {\n"
    "    int all[] = {scale, ns::table, hidden, managed, local(), typed<int>};\n"
    "    *out = all[which];\n"
    "}\n"
    "template <int N> __global__ void raise_all(int *, int by) {\n"
    "    ns::table += by, hidden += by, managed += by, local() += by, typed<int> += by;\n"
    "}\n"
    "template <int N> __global__ void echo(int *out, int value) { *out = value; }\n";

const char *const table_names[TABLE_COUNT] = {"scale",   "ns::table",         "hidden",
                                              "managed", "_ZZ5localvE5value", "typed<int>"};

static int *variable_in(const struct sim_run *run, int which)
{
    static const char *const symbols[TABLE_COUNT] = {"scale",   "_ZN2ns5tableE",     "hidden",
                                                     "managed", "_ZZ5localvE5value", "_Z5typedIiE"};
    return run->global(run, symbols[which]);
}

static bool model_fill(const struct sim_run *run)
{
    for (int which = TABLE_DEVICE; which < TABLE_COUNT; which++)
        *variable_in(run, which) = MODEL_ARG(run, 1, int);
    return true;
}

static bool model_look(const struct sim_run *run)
{
    *MODEL_ARG(run, 0, int *) = *variable_in(run, MODEL_ARG(run, 1, int));
    return true;
}

static bool model_raise_all(const struct sim_run *run)
{
    for (int which = TABLE_DEVICE; which < TABLE_COUNT; which++)
        *variable_in(run, which) += MODEL_ARG(run, 1, int);
    return true;
}

static bool model_echo(const struct sim_run *run)
{
    *MODEL_ARG(run, 0, int *) = MODEL_ARG(run, 1, int);
    return true;
}

void tables_teach(const struct sim *simulator)
{
    simulator->model("fill", model_fill);
    simulator->model("4look", model_look);
    simulator->model("raise_all", model_raise_all);
    simulator->model("4echo", model_echo);
}
