/* Copies that have ended when the call returns. The target is entered. */
#pragma once

#include "context/target.h"

/* Either address may be the host's. */
struct memory_move {
    uint64_t to, from;
    size_t size;
};

/* They run on a stream of their own, so they wait for nothing, and disturb no capture. */
kiln_status transfers_run(struct target *target, const struct memory_move *transfers, size_t count);

/* Waits for the target's stream, or for its whole context. Refuses a stream that is capturing. */
kiln_status transfers_wait(struct target *target, bool for_whole_context);
