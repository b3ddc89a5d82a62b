/* A configuration's first launch, which is on stand-ins for the written buffers, each with a margin on both sides. So
 * one that writes outside them is found before it has touched the caller's memory, where that could not be undone. */
#pragma once

#include "tune/stretches.h"

/* All zero is a new one. */
struct rehearsal {
    unsigned long long room; /* for all the stand-ins; it is kept from one configuration to the next */
    uint64_t room_size;
    bool lacks_room;

    struct stretches stretches;
    struct passed passed;
    struct buffer margins;   /* what each held before the launch */
    const kiln_trial *trial; /* the caller's, with its addresses moved; NULL if there is to be no rehearsal */
    const char *obstacle;    /* why the last that could not be rehearsed could not; or NULL */
};

/* Before the launch, and after it. `why` grows if the configuration is wrong. If there can be no rehearsal, the first
 * fails, unless the caller has vouched for the buffers. */
kiln_status rehearsal_prepare(struct rehearsal *rehearsal, const struct data *data, const struct reach *reach);
kiln_status rehearsal_judge(const struct rehearsal *rehearsal, const struct data *data, struct buffer *why);
void rehearsal_close(struct rehearsal *rehearsal, const struct target *target);
