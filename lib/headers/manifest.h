/* A manifest: the files and absences that a compile's result depends on. docs/internals/formats.md gives the format.
 * Stored bytes are not trusted. */
#pragma once

#include "headers/roots.h"

/* These numbers are stored. */
enum dependency_kind {
    DEPENDENCY_ABSENT = 0,
    DEPENDENCY_PRESENT = 1,
    DEPENDENCY_CONTENTS = 2,
    DEPENDENCY_SAME = 3,
    DEPENDENCY_DISTINCT = 4
};

struct dependency {
    uint32_t root, kind;
    const char *name;
    struct contents contents; /* for DEPENDENCY_CONTENTS */
    /* For DEPENDENCY_SAME: another way to the same file or directory. */
    uint32_t other_root;
    const char *other_name;
};

/* Sorts the dependencies, and leaves out those that another implies. */
void manifest_write(struct dependency *dependencies, size_t count, struct buffer *out);
/* The same for a buffer of those that a watch has found, in their shortest form. It reorders the buffer. */
kiln_status manifest_describe(const struct roots *roots, struct buffer *dependencies, struct buffer *out);

struct manifest_reader {
    struct reader reader; /* has failed if the bytes are damaged */
    struct dependency dependency;
};

struct manifest_reader manifest_open(const void *manifest, size_t size);
bool manifest_next(struct manifest_reader *manifest);

/* Covers names and contents, but no host's paths or file metadata. False if the bytes are damaged. */
bool manifest_digest(const void *manifest, size_t size, struct hash *digest);

/* The same manifest without what it says of NVIDIA's headers and kiln's own, for a bundle. */
bool manifest_make_portable(const void *manifest, size_t size, struct buffer *out);
