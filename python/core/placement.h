/* Choosing a launch's device and its stream, and the other streams that it keeps in order with. */
#pragma once

#include "launch.h"

/* By the arrays. */
bool placement_choose(struct launch *launch);

/* Once the arguments are converted: memory that no library speaks for may be in use on any library's current stream. */
bool placement_add_current_streams(struct launch *launch);

static inline bool placement_lacks_streams(const struct launch *launch)
{
    return (launch->has_addresses || !launch->has_library_stream) && !launch->keywords.has_stream;
}
