/* Reading an array of any library. */
#pragma once

#include "core.h"
#include "dlpack.h"
#include "torch.h"

/* A descriptor that was looked up once. */
struct attribute {
    PyObject *descriptor;
    descrgetfunc get;
};

struct cupy_attributes {
    PyObject *current_stream; /* cupy.cuda.get_current_stream */
    struct attribute data, dtype, contiguous;
    struct attribute address, device; /* of data */
};

/* How to read the objects of one type. _arrays.py fills one in, and keeps it for as long as the type lives.
 * With none of exchange, describe, export and cupy, the objects are not arrays. */
struct reader {
    PyObject *open;   /* gives a dict or a list of what the object holds */
    PyObject *unwrap; /* gives the object that the caller says is only read */
    const struct dlpack_exchange *exchange;
    PyObject *describe; /* gives the fields of a struct array; or else, whether an export is read-only */
    PyObject *export;   /* gives a DLPack capsule that is ready on a stream, and whether it holds a copy */
    PyObject *mark_written;
    struct torch_calls torch;
    int immutable;
    struct cupy_attributes cupy;
};

enum { ANY_DEVICE = KILN_ANY_DEVICE, ON_HOST = KILN_NO_DEVICE, ASK_DRIVER = -3 };

/* Which stream the array's library works on. */
enum stream_source {
    STREAM_CURRENT, /* ask the library */
    STREAM_ASSUMED, /* the one in `stream`, unless the caller names one */
    STREAM_NAMED,   /* the one in `stream`, which must be waited for in any case */
    STREAM_HIDDEN,  /* there is no telling */
};

struct array {
    const struct reader *reader;
    PyObject *keep;                     /* owned, or NULL: what keeps the memory alive */
    const struct dlpack_tensor *tensor; /* if keep holds one */
    uint64_t address, stream;
    uint32_t dtype;
    int device;
    enum stream_source stream_source;
    bool strided, read_only, is_copy;
    bool negated, conjugate; /* such a view has the memory of its base, and only its library knows that they differ */
    bool unallocated;        /* it has elements, but no memory */
};

enum reading { READ_FAILED, READ_NO_ARRAY, READ_ARRAY, READ_NEEDS_EXPORT, READ_DICT, READ_LIST };

const struct reader *reader_for(PyObject *object);
enum reading array_read(const struct reader *reader, PyObject *object, struct array *array);
bool array_export(PyObject *object, uint64_t stream, struct array *array);
/* The device of the memory at an address, or ANY_DEVICE or ON_HOST. */
bool device_of(kiln_cache *cache, uint64_t address, int *out);
bool array_current_stream(const struct array *array, uint64_t *stream);

static inline bool array_mark_written(const struct array *array, PyObject *object)
{
    const struct reader *reader = array->reader;
    if (reader->torch.bump_version)
        torch_mark_written(&reader->torch, object);
    return !RARE(reader->mark_written) || discard(call_with(reader->mark_written, object));
}

PyObject *create_reader(PyObject *module, PyObject *args, PyObject *keywords);
/* Whether a type's __dlpack_c_exchange_api__ has a version that kiln knows. */
PyObject *speaks_exchange(PyObject *module, PyObject *capsule);
