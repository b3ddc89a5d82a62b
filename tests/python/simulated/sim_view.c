/* The simulated driver's controls as plain functions, so that Python need not know the layout of sim.h's structs. */
#include "sim/sim.h"

#include <stdio.h>
#include <string.h>

const char *view_last_launch(unsigned char params[256]);
unsigned long view_calls(const char *call);
bool view_initialised(void);
void view_model(const char *symbol_part, sim_model model);
void view_script(unsigned threads, double microseconds, float amount);

/* As JSON. */
const char *view_last_launch(unsigned char params[256])
{
    static _Thread_local char text[1024];
    struct sim_launch last = sim_find()->last_launch();
    memcpy(params, last.params, sizeof last.params);
    snprintf(text, sizeof text,
             "{\"symbol\": \"%s\", \"sm\": %u, \"device\": %d, \"stream\": %zu, \"grid\": [%u, %u, %u], "
             "\"block\": [%u, %u, %u], \"cluster\": [%u, %u, %u], \"shared_bytes\": %u, \"cooperative\": %d, "
             "\"programmatic\": %d}",
             last.symbol, last.sm, last.device, (size_t)last.stream, last.grid[0], last.grid[1], last.grid[2],
             last.block[0], last.block[1], last.block[2], last.cluster[0], last.cluster[1], last.cluster[2],
             last.shared_bytes, last.cooperative, last.programmatic);
    return text;
}

unsigned long view_calls(const char *call)
{
    return sim_find()->calls(call);
}

bool view_initialised(void)
{
    return sim_find()->initialised();
}

void view_model(const char *symbol_part, sim_model model)
{
    sim_find()->model(symbol_part, model);
}

/* ---- Kernels to tune. These are in C, since a model runs under the driver's lock and must not wait for the GIL. ----
 */

/* By the threads of a block. A negative time kills the context. */
static struct {
    double microseconds;
    float amount;
} scripts[1025];

static bool add_to(const struct sim_run *run, float *const *arrays, int count)
{
    unsigned threads = run->launch->block[0];
    int n = *(int *)run->args[1], stride = *(int *)run->args[2];
    for (int array = 0; array < count; array++)
        for (long i = 0; i < n; i++)
            arrays[array][i * stride] += scripts[threads].amount;
    if (scripts[threads].microseconds < 0)
        run->fault(run);
    else
        run->take(run, scripts[threads].microseconds / 1e6);
    return true;
}

/* (float *x, int n, int stride), or a struct that starts with x. */
static bool add(const struct sim_run *run)
{
    return add_to(run, run->args[0], 1);
}

/* (float *const *two_arrays, int n, int stride) */
static bool add_to_two(const struct sim_run *run)
{
    return add_to(run, *(float ***)run->args[0], 2);
}

void view_script(unsigned threads, double microseconds, float amount)
{
    static bool is_modelled;
    if (!is_modelled) {
        sim_find()->model("scripted_add", add);
        sim_find()->model("scripted_two", add_to_two);
    }
    is_modelled = true;
    scripts[threads].microseconds = microseconds;
    scripts[threads].amount = amount;
}
