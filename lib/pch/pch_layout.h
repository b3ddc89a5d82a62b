/* Arranges a source so that a precompiled header can stand for one of its prefixes.
 *
 * NVRTC precompiles only the directives that a source begins with. So the prefix becomes a file, and the source one
 * #include of it, with the rest after. A header that the prefix ends within is read as two files, a head and a tail.
 * No text moves but the values of the free macros. */
#pragma once

#include "pch/pch_prefix.h"

/* A prefix's macros are those of its options and then of its text. A *free* one is left out of the header: its value
 * there is an error to expand, and it gets the true one afterwards. A set of them has a bit for each. */

/* Those that can be free at all. */
uint64_t pch_macros_all(const struct pch_prefix *prefix);
/* Those that the log of a failed compile shows to be in use. */
uint64_t pch_macros_in_log(const char *log);
/* Of the values of all the others. */
struct hash pch_macros_hash(const struct pch_prefix *prefix, uint64_t free_macros);

struct pch_layout {
    struct compile_input input; /* with the free macros' options changed */
    const char *start;          /* the text that makes the header */
    const char *whole;          /* the text that uses it */
};

/* Has the watch serve the parts that these texts include. All of *out lives as long as the watch. */
kiln_status pch_lay_out(const struct pch_prefix *prefix, uint64_t free_macros, const struct compile_input *input,
                        struct pch_layout *out);
