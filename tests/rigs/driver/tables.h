/* A program with a global of each kind, and its models for the simulator. Launch its kernels with launch_put.
 *
 *     fill(out, value)        sets each variable but the __constant__ to the value
 *     look<N>(out, which)     *out = that variable
 *     raise_all<N>(out, by)   adds to each variable but the __constant__
 *     echo<N>(out, value)     *out = value, and uses no variable */
#pragma once

#include "rigs/driver/kernels.h"

/* Each is one int. */
enum table { TABLE_CONSTANT, TABLE_DEVICE, TABLE_STATIC, TABLE_MANAGED, TABLE_LOCAL, TABLE_TEMPLATE, TABLE_COUNT };

extern const char *const tables_source;
extern const char *const table_names[TABLE_COUNT]; /* as kiln takes them */

static inline int table_first_value(enum table which)
{
    return 10 + (int)which;
}

void tables_teach(const struct sim *simulator);
