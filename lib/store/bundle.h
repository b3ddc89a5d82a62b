/* Bundles: many entries in one read-only file. docs/internals/formats.md gives the bytes. */
#pragma once

#include "store/store.h"

#define BUNDLE_MAGIC "kiln-bun"

struct bundle_header {
    char magic[8];
    uint32_t version, row_count; /* the version is a CODE_VERSION */
    uint64_t size;               /* of the whole bundle */
    uint64_t captions_size;
    struct hash rows_checksum, captions_checksum;
    struct hash checksum; /* of the fields above */
};

/* Rows follow the header, in the order of bundle_row_compare; then come their captions, and then the bodies. */
struct bundle_row {
    struct hash key;
    uint32_t kind, size;
    uint64_t offset; /* rows with equal bodies share one */
    struct hash checksum;
};

int bundle_row_compare(const void *left, const void *right);

struct bundle {
    struct store store;
    const struct common *common;
    char *name;
    int fd; /* -1 for a bundle in memory */
    const char *data;
    uint64_t size;
    struct bundle_header header;
    struct buffer rows;
    atomic_bool warned;
};

/* Reads and checks the table, and no code. */
kiln_status bundle_open(const kiln_bundle *where, struct bundle **out);
void bundle_close(struct bundle *bundle_or_null);
/* Opens the bundle as a read-only store. */
kiln_status bundle_store_create(struct common *common, const kiln_bundle *where, struct store **out);

/* Reads a part of the bundle, and fails unless it has this checksum. out starts empty. */
kiln_status bundle_read(const struct bundle *bundle, uint64_t offset, uint64_t size, struct hash checksum,
                        struct buffer *out);
/* One for each row, in their order. */
kiln_status bundle_read_captions(const struct bundle *bundle, struct buffer *out);
kiln_status bundle_fail_damaged(const struct bundle *bundle, const char *how);
