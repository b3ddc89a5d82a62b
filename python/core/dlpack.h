/* The part of DLPack 1's binary interface that a consumer reads. */
#pragma once

#include <stdint.h>

enum { DLPACK_MAJOR = 1 };
enum { DLPACK_CUDA = 2, DLPACK_CUDA_PINNED = 3, DLPACK_CUDA_MANAGED = 13 }; /* kinds of device */
enum { DLPACK_READ_ONLY = 1, DLPACK_IS_COPIED = 2 };

/* A dtype is DLPack's three fields as one word: the kind, the bits in a lane, and the lanes. _dtypes.py makes them. */
enum { DTYPE_NONE = 0 /* bare memory */, DTYPE_UINT8 = 1 | 8 << 8 | 1 << 16, DTYPE_RECORD = 3, DTYPE_COMPLEX = 5 };
#define DTYPE_KIND(dtype) ((dtype)&0xff)
#define DTYPE_BYTES(dtype) (((((dtype) >> 8) & 0xff) * ((dtype) >> 16) + 7) / 8)

struct dlpack_tensor {
    char *data;
    int32_t device_kind, device;
    int32_t rank;
    uint32_t dtype;
    const int64_t *shape, *strides; /* in elements; no strides means C order */
    uint64_t byte_offset;
};

/* In a capsule named "dltensor_versioned". One named "dltensor" starts with the tensor. */
struct dlpack_versioned {
    uint32_t major, minor;
    void *manager;
    void (*deleter)(struct dlpack_versioned *self);
    uint64_t flags;
    struct dlpack_tensor tensor;
};

/* In a type's __dlpack_c_exchange_api__. A call that fails sets an exception and returns non-zero. */
struct dlpack_exchange {
    uint32_t major, minor;
    const struct dlpack_exchange *older;
    void *allocate;
    int (*export_managed)(void *array, struct dlpack_versioned **out);
    void *import_managed;
    int (*view)(void *array, struct dlpack_tensor *out); /* may be NULL */
    int (*current_stream)(int32_t device_kind, int32_t device, void **out);
};
