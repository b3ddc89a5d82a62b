/* Random calls from many threads, each checked against what it should have done. It runs on either driver. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct workload {
    uint64_t seed;
    int threads;
    int programs, instantiations; /* each program has put, and this many of add<N> */
    int context_life;             /* about how many steps a thread takes between the contexts that it destroys */
    bool trims;
};

/* Both use the rig's cache, and the first builds every kernel into its directory. */
void workload_open(const struct workload *workload);
void workload_close(void);

/* Each thread takes this many steps, and goes on until the time is up. Returns how many launches were checked. */
uint64_t workload_run(long steps, double seconds);

/* How many graphs have been made, launched and destroyed so far. */
uint64_t workload_graphs(void);
