/* A precompiled header on disk: NVRTC's own bytes, and after them a label. docs/internals/formats.md gives the format.
 *
 * Calls return 0 or an errno value, and set no message. EBADMSG: the file is damaged. */
#pragma once

#include "base/buffer.h"

#include <stdatomic.h>

/* Where NVRTC's memory lay when it made a header, and so must lie when it uses it. */
struct pch_addresses {
    uint64_t heap;  /* drawn at random; 0 if the addresses could not be chosen */
    uint64_t nvrtc; /* of a function of NVRTC's, which is loaded just below the heap */
};

struct pch_label {
    struct hash key;
    struct pch_addresses addresses;
    uint64_t heap_size;
    uint64_t size;          /* of NVRTC's bytes */
    struct hash checksum;   /* of the same */
    struct buffer manifest; /* see pch_manifest_write */
    struct buffer log;      /* its warnings, which NVRTC does not repeat when it uses the header */
};

void pch_label_free(struct pch_label *label);

/* Opens a header and reads its label. EPERM if it is not this user's alone, ENOTSUP if it is another release's. */
int pch_file_open(int folder, const char *name, int *file, struct pch_label *label);

/* Checks NVRTC's bytes against the label, on several threads. */
int pch_file_verify(int file, const struct pch_label *label);

/* Copies NVRTC's bytes from `file` to a new header, which appears whole or not at all. It sets the label's checksum. */
int pch_file_save(int folder, int file, struct pch_label *label, const atomic_bool *cancelled);
