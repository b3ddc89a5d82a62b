/* The caller's data during a tuning: saving what a kernel may write, and putting it back. checks.h compares it.
 *
 * All of it is done in the order of the target's stream, and with the target entered. */
#pragma once

#include "tune/guarded.h"
#include "tune/reach.h"

struct data {
    struct inspection inspection;
    const kiln_tune_desc *desc;
    struct guarded *outputs;   /* the buffers, and then the variables that have been met */
    struct guarded *variables; /* the uthash table of the latter */
    unsigned guesses;          /* how many buffers were tried cleared, with no telling whether they are outputs */
    bool has_reference;        /* it has run */
    bool has_passed;           /* some configuration has */
    bool is_dirty;             /* a restore has failed */
};

#define FOR_EACH_OUTPUT(data, name) for (struct guarded *name = (data)->outputs; name; name = name->next)

kiln_status data_create(const struct target *target, const kiln_tune_desc *desc, struct data **out);
/* Waits for the device only if it has to. */
void data_destroy(struct data *data_or_null);

/* Saves whatever this launch may write: the buffers that are not yet saved, and its module's variables.
 * The caller holds the kernel until data_end. */
kiln_status data_begin(struct data *data, kiln_cache *cache, const struct reach *reach);
void data_end(struct data *data);

/* Around the caller's reference, which may write any buffer, and launch kernels of this launch's program. What it
 * leaves in the buffers becomes expected. */
kiln_status data_save_all(struct data *data, kiln_cache *cache, const struct reach *reach);
kiln_status data_take_reference(struct data *data);

kiln_status data_restore(struct data *data);
