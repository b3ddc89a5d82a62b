/* Which memory a rehearsal moves, if a right kernel is sure to follow it. */
#pragma once

#include "tune/data.h"
#include "tune/passed.h"

/* What runs far past one stand-in goes through both margins of the next, so the ends come first. */
enum side { AFTER, BEFORE, SIDES };

/* Written buffers that move as one. */
struct moved_stretch {
    uint64_t start, end;
    const struct guarded *first, *last; /* those at its two edges */
    bool is_read, steers, stays;
    uint64_t around[SIDES]; /* bytes of its allocation that its stand-in has too */
    uint64_t gap;           /* the widest between the rows of its buffers */
    uint64_t margin;        /* on each side of its stand-in */
    uint64_t stand_in;
};

/* All zero is an empty one. */
struct stretches {
    struct moved_stretch *list; /* in order; free it */
    size_t count;
};

#define FOR_EACH_STRETCH(stretches, name)                                                                              \
    for (struct moved_stretch *name = (stretches)->list, *name##_end = name ? name + (stretches)->count : NULL;        \
         name < name##_end; name++)

/* *obstacle says why nothing may move; or is NULL. */
kiln_status stretches_find(struct stretches *out, const struct data *data, const struct passed *passed,
                           const char **obstacle);
/* Or NULL. */
const struct moved_stretch *stretch_at(const struct stretches *stretches, uint64_t address);
