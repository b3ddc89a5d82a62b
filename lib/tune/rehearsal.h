/* A configuration's first launch, which is on stand-ins for the saved buffers, each with a margin on both sides. So one
 * that writes outside them is found before it has touched the caller's memory, where that could not be undone. */
#pragma once

#include "tune/data.h"

enum { MOST_STRETCHES = 64 };

/* Buffers that touch or overlap, and so move as one. */
struct stretch {
    uint64_t start, end;
    const struct guarded *first, *last; /* those at its two edges */
    uint64_t stand_in;
};

/* All zero is a new one. */
struct rehearsal {
    unsigned long long room; /* for all the stand-ins; it is kept from one configuration to the next */
    uint64_t room_size;
    bool lacks_room;
    struct stretch stretches[MOST_STRETCHES];
    size_t count;
    kiln_arg *args; /* the trial's, with their pointers moved; NULL if this launch cannot be rehearsed */
};

/* Before the launch, and after it. `why` grows if the configuration is wrong. */
kiln_status rehearsal_prepare(struct rehearsal *rehearsal, const struct data *data, const struct reach *reach);
kiln_status rehearsal_judge(const struct rehearsal *rehearsal, const struct data *data, struct buffer *why);
void rehearsal_close(struct rehearsal *rehearsal, const struct target *target);
