/* Finds and weighs the starts of a source that a precompiled header could stand for. */
#pragma once

#include "headers/watch_steps.h"
#include "text/directives.h"

enum { MAX_FREE_MACROS = 64 };

/* The program's text, or a header of the user's that a prefix may end within. */
struct pch_text {
    const char *text, *shown;
    const char *path;                 /* "" for the program's */
    const struct pch_text *includer;  /* NULL for the program's */
    const struct landmark *included;  /* by this line of that */
    const struct landmark *landmarks; /* in the watch's arena, as all of this is */
    size_t landmark_count;
    bool is_once;
};

/* All that NVRTC reads up to the end of an #include line, where no conditional or declaration is open. With -include,
 * the empty start of the text is one too. */
struct pch_prefix {
    struct watch *watch;
    const struct pch_text *file;
    const struct landmark *include; /* NULL for the empty start */
    /* Covers its text, the options and the compiler. It leaves out the headers that it includes whole, and the values
     * of macros, which the header's manifest covers. */
    struct hash key;

    /* These are what pch_prefixes_weigh has found. */
    uint64_t bytes;      /* of all the headers that it has read */
    uint64_t own_bytes;  /* of those that the prefix before it had not */
    struct hash headers; /* covers those headers, once NVRTC is past it */

    struct hash values; /* of the macros that a header of this key turned out to need; or 0 */
};

struct pch_prefixes {
    struct pch_prefix *list; /* shortest first */
    size_t count;
    size_t passed;      /* how many of them NVRTC has left behind */
    struct hash family; /* the same for sources that differ only in text and macros, and not in what they include */
};

/* Between prepare_input and the call of NVRTC. Free the result after a failure too. */
kiln_status pch_prefixes_find(struct watch *watch, const struct compile_input *input, struct pch_prefixes *out);
void pch_prefixes_free(struct pch_prefixes *prefixes);

/* The size of all the files that NVRTC has read. */
uint64_t pch_bytes_read(const struct watch *watch);
/* Shares out what NVRTC has read so far. That is an estimate, which decides only what is worth precompiling. */
void pch_prefixes_weigh(struct pch_prefixes *prefixes, const struct watch *watch);

/* The size of the name in an option -DNAME=VALUE whose value a key leaves out; else 0. */
size_t pch_macro_in_option(const struct input_option *option);
