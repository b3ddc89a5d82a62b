/* A launch whose tables of pointers come from the host instead of device memory, so that their entries can be moved. */
#pragma once

#include "base/arena.h"
#include "tune/data.h"

/* All zero is an empty one. */
struct tables {
    kiln_trial trial;
    kiln_launch_extras extras;
    struct buffer uploads; /* the launch's own, and then one for each table */
    struct arena arena;
};

/* It takes each buffer that an argument points to the start of, and that is seen only to be read, for addresses. */
kiln_status tables_fetch(struct tables *out, const struct data *data, const struct reach *reach);
void tables_free(struct tables *tables);
