/* Which context each stream is in, in one query instead of two.
 *
 * A stream's id is never used again and its context never changes, so a remembered answer cannot go stale. */
#pragma once

#include "cuda/driver.h"

#include <stdatomic.h>
#include <stdbool.h>

enum { STREAM_SLOTS = 256, STREAM_CONTEXT_BITS = 24 };

/* A slot is one word, so that it needs no lock: 1 + the stream's id, above the context's id. */
struct streams {
    _Atomic uint64_t slots[STREAM_SLOTS];
};

__attribute__((cold)) bool streams_learn(struct streams *streams, const struct driver *driver, cu_stream stream,
                                         cu_id stream_id, cu_id *context_id);

/* For a created stream that is not capturing: asking for its id would invalidate the capture.
 * False, with no message, if the driver cannot say. */
static inline bool stream_context_id(struct streams *streams, const struct driver *driver, cu_stream stream,
                                     cu_id *context_id)
{
    cu_id stream_id;
    if (!driver->cuStreamGetId || driver->cuStreamGetId(stream, &stream_id) != 0)
        return false;
    uint64_t slot = streams->slots[stream_id % STREAM_SLOTS];
    *context_id = slot & ((1U << STREAM_CONTEXT_BITS) - 1);
    return slot >> STREAM_CONTEXT_BITS == stream_id + 1 ||
           streams_learn(streams, driver, stream, stream_id, context_id);
}
