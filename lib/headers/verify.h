/* After a call of NVRTC: does its result stand, and on which files does it depend? */
#pragma once

#include "headers/watch.h"

enum compile_outcome {
    COMPILE_ACCEPTED,
    COMPILE_REJECTED,
    COMPILE_UNWATCHED, /* NVRTC's file calls did not reach the watch */
};

struct compile_report {
    enum compile_outcome outcome;
    struct buffer *log; /* which may be reworded */
    /* The code, if it may call functions that it does not define, as PTX may; or NULL. */
    const void *unlinked;
    size_t unlinked_size;
};

enum verdict {
    VERDICT_STORABLE,   /* the result stands, and the manifest says what it depends on */
    VERDICT_UNSTORABLE, /* the result stands, but must not be stored; a warning has said why */
    VERDICT_REFUSED,    /* the code is void, and the log says why */
    VERDICT_AGAIN,      /* the result is void: prepare and compile again, with this watch. That is bounded. */
};

/* From now on the source keeps to the files that the call saw. Fails if one of them could not be served. */
kiln_status verify_build(struct watch *watch, const struct compile_report *report, enum verdict *verdict,
                         struct buffer *manifest);
