/* The headers that NVRTC carries within itself from 13.3, for a host that has no toolkit's. */
#pragma once

#include "cuda/toolkit.h"

static inline bool carried_headers_can_serve(const struct toolkit *toolkit)
{
    return toolkit && toolkit->version >= NVRTC_WITH_HEADERS && toolkit->include_directory_count == 0;
}

/* The same toolkit with those headers, which lasts as long as the other. They are unpacked into the cache's directory
 * if they are not there yet, or else into a temporary one. Thread-safe. */
kiln_status carried_headers_get(const struct common *common, const struct toolkit *toolkit, const struct toolkit **out);
void carried_headers_free(struct carried_headers *headers);
