#include "context/streams.h"

bool streams_learn(struct streams *streams, const struct driver *driver, cu_stream stream, cu_id stream_id,
                   cu_id *context_id)
{
    cu_context context;
    if (driver->cuStreamGetCtx(stream, &context) != 0 || driver->cuCtxGetId(context, context_id) != 0)
        return false;
    if (*context_id >> STREAM_CONTEXT_BITS == 0 && (stream_id + 1) >> (64 - STREAM_CONTEXT_BITS) == 0)
        streams->slots[stream_id % STREAM_SLOTS] = (stream_id + 1) << STREAM_CONTEXT_BITS | *context_id;
    return true;
}
