/* The program that most tests run, and its models for the simulator. Programs differ by their tag, which their kernels
 * add to each result, so a value shows which code ran on either driver. All of this is thread-safe.
 *
 *     put(int *out, int value)       *out = value + tag
 *     add<N>(int *out, int value)    *out = value + tag + N, and ++runs
 *     count(int *out)                *out = ++runs
 *     touch()                        ++runs
 *     spin(struct spin *)            runs until told to stop */
#pragma once

#include "sim/sim.h"

#include <kiln.h>
#include <stdatomic.h>

/* In pinned memory. The kernel gives up after ten seconds, and then leaves `stopped` at 0. */
struct spin {
    atomic_int stop, stopped;
};

extern const char *const tagged_source; /* needs -DTAG=... */

void kernels_teach(const struct sim *simulator);
kiln_status tagged_kernel(kiln_cache *owner, int tag, const char *name, kiln_kernel **out);

/* Launches one thread of put or add. The pointer names no target. */
kiln_status launch_put(kiln_kernel *kernel, kiln_launch_config config, int *out, int value);
#define CONFIG(...) ((kiln_launch_config){.struct_size = sizeof(kiln_launch_config), __VA_ARGS__})

/* For models. */
#define MODEL_ARG(run, index, type) (*(type *)(run)->args[index])
