/* Taking cubins and PTX out of a fatbin. The driver could choose one itself, but would not tell its symbols. */
#pragma once

#include "base/buffer.h"
#include "cuda/arch.h"

#define FATBIN_MAGIC "\x50\xed\x55\xba"

/* It points into the fatbin. */
struct fatbin_entry {
    struct arch arch;
    const char *data;
    size_t size;
    uint64_t flags, unpacked_size;
    bool is_joined; /* several cubins, as nvcc --concat packs them. kiln cannot read those. */
};

/* Appends a fatbin_entry for each cubin and each PTX. KILN_ERROR_INVALID if the fatbin is damaged. */
kiln_status fatbin_list(const void *data, size_t size, struct buffer *entries);

/* Fills an empty buffer. A compressed entry needs the system's libzstd or liblz4. */
kiln_status fatbin_unpack(const struct fatbin_entry *entry, struct buffer *out);
