/* Linked with examples/pipeline.c, so that the simulated driver computes what its kernels would. */
#include <stdlib.h>
#include <sys/param.h>

#include "sim/sim.h"

static bool blur(const struct sim_run *run)
{
    const int *in = *(const int **)run->args[0], *weights = run->global(run, "weights");
    int *out = *(int **)run->args[1], count = *(int *)run->args[2], radius = *(int *)run->args[3];
    for (int i = 0; i < count; i++) {
        int sum = 0;
        for (int k = -radius; k <= radius; k++)
            sum += weights[k + radius] * in[MIN(MAX(i + k, 0), count - 1)];
        out[i] = sum / (2 * radius + 1);
    }
    return true;
}

__attribute__((constructor)) static void add_model(void)
{
    const struct sim *sim = sim_find();
    if (!sim)
        abort();
    sim->model("blur", blur);
}
