/* The caller's data during a tuning: saving what a kernel may write, putting it back, and checking it.
 *
 * All of it is done in the order of the target's stream, and with the target entered. */
#pragma once

#include "base/buffer.h"
#include "context/target.h"

struct data;
struct function;

kiln_status data_create(const struct target *target, const kiln_tune_desc *desc, struct data **out);
/* Waits for the device only if it has to. */
void data_destroy(struct data *data_or_null);

/* Saves whatever this launch may write: the buffers that are not yet saved, and its module's variables.
 * The caller holds the kernel until data_end. */
kiln_status data_begin(struct data *data, kiln_cache *cache, const struct function *function, const kiln_trial *trial);
void data_end(struct data *data);

/* Around the caller's reference, which may write any buffer. What it leaves becomes expected. */
kiln_status data_save_all(struct data *data);
kiln_status data_take_reference(struct data *data);

kiln_status data_restore(struct data *data);

/* After a launch. `why` grows if the outputs are wrong. The first that are not become the expected ones. */
kiln_status data_check(struct data *data, struct buffer *why);

/* An output that already held the answer would pass a kernel that does not write it. So it is cleared before each
 * launch that is checked, provided that the first configuration gives the same answer that way. That is tried for one
 * buffer after another, since an input that is not const looks the same. */
bool data_wants_clearing_tried(struct data *data);
kiln_status data_clear(struct data *data);
void data_settle_clearing(struct data *data, bool is_harmless);
