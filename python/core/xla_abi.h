/* The part of XLA's FFI, major version 0, that a handler uses. Each struct starts with its size and its extensions. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { XLA_EXTENSION_METADATA = 1, XLA_STAGE_EXECUTE = 3, XLA_ATTRIBUTE_STRING = 4, XLA_ERROR_INTERNAL = 13 };

struct xla_head {
    size_t size;
    struct xla_extension *extensions;
};

struct xla_version {
    struct xla_head head;
    int major, minor;
};

struct xla_metadata {
    size_t size;
    struct xla_version version;
    uint32_t traits;
};

struct xla_extension {
    size_t size;
    int type;
    struct xla_extension *next;
    struct xla_metadata *metadata; /* of that type only */
};

struct xla_buffer {
    struct xla_head head;
    int dtype;
    void *data;
    int64_t rank;
    const int64_t *shape;
};

struct xla_buffers {
    struct xla_head head;
    int64_t count;
    int *types;
    struct xla_buffer **list;
};

struct xla_text {
    const char *data;
    size_t size;
};

struct xla_attributes {
    struct xla_head head;
    int64_t count;
    int *types;
    struct xla_text **names;
    void **values;
};

struct xla_new_error {
    struct xla_head head;
    const char *message;
    int code;
};

struct xla_stream_question {
    struct xla_head head;
    void *context, *stream;
};

/* An error is NULL for success. */
struct xla_api {
    struct xla_head head;
    struct xla_version version;
    const void *internal;
    void *(*create_error)(struct xla_new_error *error);
    void *describe_error, *destroy_error, *register_handler;
    void *(*get_stream)(struct xla_stream_question *question);
};

struct xla_call {
    struct xla_head head;
    const struct xla_api *api;
    void *context;
    int stage;
    struct xla_buffers operands, results;
    struct xla_attributes attributes;
};
