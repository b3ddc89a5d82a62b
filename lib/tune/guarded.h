/* One buffer or variable that a trial may write, and what is expected in it. */
#pragma once

#include "base/table.h"
#include "tune/compare.h"
#include "tune/saved.h"

/* Outputs come to the host through a chunk of this size. */
enum { CHUNK_BYTES = 8 << 20 };
struct inspection {
    const struct target *target;
    char *chunk;
};

/* Brings the aligned 64-bit words of a range to the chunk, up to `most` bytes of them. */
kiln_status inspection_fetch_words(const struct inspection *inspection, struct extent range, size_t most,
                                   size_t *count);

enum clearing { CLEARING_UNTRIED, CLEARING_HARMLESS, CLEARING_HARMFUL };

/* An element that should change by less than the tolerance, but by more than rounding. */
struct witness {
    size_t offset;
    char before[8];
};

struct guarded {
    kiln_buffer given;
    struct saved saved;
    char *expected; /* NULL until it is known, and for scratch */
    struct tolerance tolerance;
    bool is_unchanged, held_the_answer; /* what is expected is what it held: exactly, or nearly and not all zero */
    bool held_a_part;                   /* a sample found that true of a fair number of elements */
    bool stays_zero;                    /* it held only zeros, and is expected to */
    struct buffer witnesses;            /* from the sample, in order */

    unsigned reach;      /* of the present configuration */
    unsigned ever_reach; /* of all so far */
    bool is_fetched;     /* as a table, for the rehearsal of the present one */
    enum clearing clearing;
    bool was_cleared;             /* for the present configuration */
    char poison;                  /* the byte that it is filled with for that one; or 0 */
    const struct witness *missed; /* one that the present configuration left as it was; or NULL */
    size_t may_leave;             /* how many elements may stay unwritten; SIZE_MAX until that is known */

    char *label; /* what given.name points to, unless the caller gave one */
    bool is_variable;
    bool may_be_own; /* one kernel's alone, as a static local or an instantiation of a variable template may be */
    struct hash key; /* a variable's */
    UT_hash_handle hh;
    struct guarded *prev, *next;
};

/* It is saved. */
kiln_status guarded_expect(const struct inspection *inspection, struct guarded *output, uint64_t from);
void guarded_forget(struct guarded *output);
/* `why` grows if it is not as expected, and says that `authority` has another value. */
kiln_status guarded_check(const struct inspection *inspection, struct guarded *output, const char *authority,
                          bool sets_missed, struct buffer *why);
/* How many of its elements still hold its poison. */
kiln_status guarded_count_unwritten(const struct inspection *inspection, const struct guarded *output, size_t *count);
