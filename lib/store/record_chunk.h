/* The chunks that a record of used kernels is made of. docs/internals/formats.md gives their bytes. */
#pragma once

#include "store/entry.h"

#define RECORD_MAGIC "kiln-rec"
#define MAX_RECORD_SIZE ((size_t)4 << 30)

enum record_chunk_kind { CHUNK_HEADER_SET = 1, CHUNK_PROGRAM = 2, CHUNK_CODE = 3, CHUNK_KERNEL = 4, CHUNK_READY = 5 };

/* In a CHUNK_CODE, in place of a KILN_CODE_ value: what a tuning found. No kernel refers to it, so a release that knows
 * nothing of tuning passes over it in silence. */
enum { RECORDED_TUNED = 256 };

/* Chunks refer to each other by id, in any order. Those with one id say the same. */
struct record_chunk {
    enum record_chunk_kind kind;
    struct hash id;
    struct reader body;
};

void record_chunk_encode(enum record_chunk_kind kind, struct hash id, const struct buffer *body, struct buffer *out);

/* Reads the next whole chunk of this version. What it passes over, such as what a killed writer left, is added to
 * *skipped. False at the end. */
bool record_chunk_next(struct reader *record, struct record_chunk *out, size_t *skipped);

/* Whether a file that starts with these bytes is a record, if only an empty or a torn one. */
bool starts_as_record(const void *data, size_t size);
