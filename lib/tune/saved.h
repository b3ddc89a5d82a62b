/* A stretch of the caller's memory and its first contents. Each copy is in the order of the target's stream. */
#pragma once

#include "context/target.h"

struct saved {
    uint64_t address, size;
    unsigned long long copy; /* 0 unless it is saved */
    bool is_on_host;         /* the copy, since the device had no room */
};

kiln_status saved_make(const struct target *target, struct saved *saved);
/* These two do nothing if there is no copy. */
kiln_status saved_put_back(const struct target *target, const struct saved *saved);
void saved_discard(const struct target *target, struct saved *saved);

/* Overwrites the caller's memory. */
kiln_status saved_fill(const struct target *target, const struct saved *saved, unsigned char byte);
kiln_status saved_copy(const struct target *target, uint64_t to, uint64_t from, size_t size);
/* It has arrived when these two return. */
kiln_status saved_upload(const struct target *target, uint64_t to, const void *from, size_t size);
kiln_status saved_download(const struct target *target, void *to, uint64_t from, size_t size);

struct extent {
    uint64_t start, size;
};

/* Its size is 0 if the driver knows none at that address. */
kiln_status saved_find_allocation(const struct target *target, uint64_t address, struct extent *out);
kiln_status saved_is_mapped(const struct target *target, uint64_t address, bool *out);
