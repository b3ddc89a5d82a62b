/* What a launch needs to know of its kernel. Types can differ between architectures, so there is one for each device.
 */
#pragma once

#include "core.h"

#include <stdatomic.h>

/* Beside the KILN_FIELD_ flags; _parameter.py sets them. */
enum { HAS_OVERLAPS = 1 << 8, TAKES_BYTES = 1 << 9, IS_CODE = 1 << 10 /* a pointer to a function */ };

/* A parameter, a field, or what a pointer points to. */
struct parameter {
    uint32_t type, size; /* as in kiln_parameter; 0 is unknown */
    uint32_t pointee_size, pointee_alignment;
    uint32_t dtypes[2];                         /* those of the arrays that fit it; 0 if it goes by pointee_size */
    uint32_t offset, count, flags, field_count; /* as in kiln_field */
    struct parameter *fields;
    PyObject *name, *source; /* the Parameter that it was made from; the signature's source holds both */
};

/* It never changes once published, and lives as long as its launcher. */
struct signature {
    struct signature *next;
    int device;
    unsigned generation;
    kiln_cache *cache;
    kiln_kernel *kernel;
    PyObject *source; /* the Signature that it was made from, which holds the kernel and words the errors */
    Py_ssize_t count; /* -1 if even that is unknown */
    struct parameter *parameters;
};

/* The base class of Kernel. */
struct launcher {
    PyObject_HEAD vectorcallfunc call;
    _Atomic(struct signature *) signatures;
};

/* In place of a device: only the handle is wanted, so nothing is built. */
enum { HANDLE_ONLY = -2 };

extern PyObject *launcher_type;

const struct signature *signature_add(struct launcher *launcher, int device);
void signatures_free(struct launcher *launcher);

/* NULL if it has none yet. */
static inline const struct signature *signature_find(struct launcher *launcher, int device)
{
    const struct signature *signature = atomic_load_explicit(&launcher->signatures, memory_order_acquire);
    while (signature && (signature->device != device || signature->generation != generation))
        signature = signature->next;
    return signature;
}

static inline const struct signature *signature_for(struct launcher *launcher, int device)
{
    const struct signature *signature = signature_find(launcher, device);
    return RARE(!signature) ? signature_add(launcher, device) : signature;
}
