/* The keyword arguments of a launch. */
#pragma once

#include "core.h"

struct keywords {
    kiln_launch_config config; /* without its target and its fallback */
    uint64_t stream;
    bool has_stream;
    bool strided, wants_plan;
    bool is_tuned;      /* the kernel was chosen for tuned_device, and runs on no other */
    int tuned_device;   /* or ANY_DEVICE */
    int device;         /* or ANY_DEVICE */
    PyObject *fallback; /* or NULL */
    PyObject *fallback_grid, *fallback_block, *fallback_shared_bytes; /* each may be NULL */
};

bool keywords_read(PyObject *keys_or_null, PyObject *const *values, struct keywords *keywords);

/* A tuned launch has its keywords from two places: first the call's, and then the dict from the tuner's launch=. */
void keywords_start(struct keywords *keywords);
bool keywords_read_of_call(PyObject *key, PyObject *value, struct keywords *keywords);
/* If the dict has arguments, *arguments is set to a new tuple of them, which the caller releases on every path. */
bool keywords_read_of_tuner(PyObject *dict, struct keywords *keywords, PyObject **arguments);

/* What was not given for the fallback is the kernel's. */
bool keywords_read_fallback_shape(const struct keywords *keywords, kiln_launch_shape *out);
