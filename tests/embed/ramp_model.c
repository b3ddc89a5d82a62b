/* Linked to the quickstart, gives the simulated driver that example's kernel. */
#include "sim/sim.h"

static bool ramp(const struct sim_run *run)
{
    int *out = *(int **)run->args[0], first = *(int *)run->args[1], count = *(int *)run->args[2];
    for (int i = 0; i < count; i++)
        out[i] = first + 3 * i;
    return true;
}

__attribute__((constructor)) static void give_model(void)
{
    sim_find()->model("ramp", ramp);
}
