/* A copy of one launch, in which the addresses that it passes can be moved: those in its arguments, and in its lists.
 */
#pragma once

#include "tune/reach.h"

struct passed_address {
    uint64_t anchor; /* it moves as this address does: itself, or the start of the range that it ends */
    char *place;     /* in the copy */
    bool is_fixed;   /* it is encoded in a struct that is not taken apart, as a tensor map is not */
    bool may_be_end, starts_a_buffer;
};

/* All zero is an empty one. */
struct passed {
    kiln_trial trial;
    kiln_launch_extras extras;
    void *memory;            /* of the arguments, the uploads and their bytes */
    struct buffer addresses; /* in the order of their anchors */
};

/* The trial is the reach's, perhaps with more uploads.
 * *obstacle says why the kernel might go astray if the addresses were moved apart; or is NULL. */
kiln_status passed_read(struct passed *out, const struct reach *reach, const kiln_trial *trial,
                        const kiln_tune_desc *desc, const char **obstacle);
void passed_free(struct passed *passed);

/* The first whose anchor is not below this address. */
struct passed_address *passed_from(const struct passed *passed, uint64_t address);

#define FOR_EACH_PASSED(passed, name, start, end)                                                                      \
    for (struct passed_address *name = passed_from(passed, start), *name##_end = passed_from(passed, end);             \
         name < name##_end; name++)
