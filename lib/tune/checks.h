/* Whether a configuration's outputs are right. That takes a launch for each of a few *rounds*, because an output that
 * already holds a part of the answer would pass a kernel that does not write that part. */
#pragma once

#include "tune/data.h"

enum round {
    ROUND_AS_GIVEN, /* the first configuration to pass it sets what is expected */
    ROUND_TRYING,   /* whether the same answer comes of clearing one more buffer that held some of it */
    ROUND_CLEARED,  /* those for which it does */
    ROUND_POISONED, /* the buffers whose contents do not matter, to see how much of them it leaves */
    NO_MORE_ROUNDS,
};

/* Before the launch, and after it. `why` grows if the configuration is wrong. */
kiln_status checks_prepare(struct data *data, enum round round);
kiln_status checks_judge(struct data *data, enum round round, struct buffer *why);
/* The next that is needed. */
enum round checks_after(struct data *data, enum round round);
/* After the last: `why` grows if it left out an update that is smaller than the tolerance. */
kiln_status checks_conclude(const struct data *data, struct buffer *why);

/* Whether the code may write something that is compared, and yet a kernel that does nothing would pass. */
bool checks_are_blind(const struct data *data);
