/* The bytes of what a tuning stores. docs/internals/formats.md gives them. */
#pragma once

#include "base/buffer.h"

/* Part of each key and each body. */
enum { TUNED_VERSION = 1 };

/* Among a result's flags, but never shown: it has won some race. */
enum { RESULT_HAS_WON = 1 << 30 };

/* How the outputs were checked. */
struct checking {
    struct hash tolerances;
    bool has_reference;
};

struct checking checking_of(const kiln_tune_desc *desc);

/* One configuration's result. A decoded one has no choice, and its reason lies in the bytes. */
void tuned_result_encode(struct checking checking, const kiln_result *result, struct buffer *out);
bool tuned_result_decode(struct reader body, struct checking *checking, kiln_result *out);

/* The end of a whole tuning. Its rows follow it, in the order of the space. */
struct verdict_head {
    struct checking checking;
    uint32_t budget_ms; /* 0 if all were tried */
    uint64_t winner;
    uint32_t row_count;
};

struct verdict_row {
    uint64_t index;
    struct hash id;
    kiln_result result; /* with a state of 0 if the caller's prepare set it aside */
};

void verdict_encode(const struct verdict_head *verdict, struct buffer *out);
void verdict_row_encode(const struct verdict_row *row, struct buffer *out);

/* Checks the rows too, against the size of the space, and leaves the reader at the first. */
bool verdict_decode(struct reader *body, uint64_t space_size, struct verdict_head *out);
struct verdict_row verdict_row_decode(struct reader *body);
