/* One launch, as the steps of launcher.c hand it on. */
#pragma once

#include "arrays.h"
#include "keywords.h"
#include "signature.h"

/* An argument, or something in a dict or a list that is one. */
struct argument {
    PyObject *object, *key;            /* owned, unless it is an argument itself. The key is NULL outside a dict. */
    const struct parameter *parameter; /* that it was converted for, or NULL */
    enum reading reading;
    bool owns_object;
    bool is_only_read;               /* the caller says so */
    bool written;                    /* an array that the kernel may write */
    Py_ssize_t parent, first, count; /* the first is -1 for an argument itself; the others give what it holds */
    struct array array;              /* if reading failed, keep is the exception. A bare address is here too. */
    PyObject *bytes;                 /* owned, or NULL: a value that is too large for the room below, or a table */
    char value[64];                  /* room for any vector */
};

enum { STACK_ARGUMENTS = 24 };

struct launch {
    struct launcher *launcher;
    Py_ssize_t count; /* of the arguments themselves, which come first */
    Py_ssize_t total, capacity;
    struct argument *arguments;
    kiln_arg *converted;
    struct keywords keywords;
    const struct signature *signature;

    int device;           /* or ANY_DEVICE */
    Py_ssize_t device_by; /* the argument that chose it, or -1 */
    uint64_t stream;
    bool has_stream;
    bool has_library_stream;   /* an array has said where its library works */
    bool has_addresses;        /* that come with no library */
    kiln_launch_extras extras; /* its lists are on the heap */
};

static inline kiln_cache *launch_cache(const struct launch *launch)
{
    const struct signature *handles = signature_for(launch->launcher, HANDLE_ONLY);
    return handles ? handles->cache : NULL;
}
