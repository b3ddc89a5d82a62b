/* The keyword arguments of a launch. */
#pragma once

#include "core.h"

struct keywords {
    kiln_launch_config config; /* without its target and its fallback */
    uint64_t stream;
    bool has_stream;
    bool strided, wants_plan;
    int device;                                                       /* or ANY_DEVICE */
    PyObject *fallback;                                               /* or NULL */
    PyObject *fallback_grid, *fallback_block, *fallback_shared_bytes; /* each may be NULL */
};

bool keywords_read(PyObject *keys_or_null, PyObject *const *values, struct keywords *keywords);
/* What was not given for the fallback is the kernel's. */
bool keywords_read_fallback_shape(const struct keywords *keywords, kiln_launch_shape *out);
