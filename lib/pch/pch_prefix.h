/* The starts of a source that a precompiled header could stand for. pch_prefix.c finds and weighs them, pch_layout.c
 * arranges the source around one, and pch_manifest.c tells whether a header that was made still stands for it. */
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
    struct hash family; /* the same for sources that differ only in text, and not in what they include */
};

/* ---- pch_prefix.c ---- */

/* Between prepare_input and the call of NVRTC. Free the result after a failure too. */
kiln_status pch_prefixes_find(struct watch *watch, const struct compile_input *input, struct pch_prefixes *out);
void pch_prefixes_free(struct pch_prefixes *prefixes);

/* The size of all the files that NVRTC has read. */
uint64_t pch_bytes_read(const struct watch *watch);
/* Shares out what NVRTC has read so far. That is an estimate, which decides only what is worth precompiling. */
void pch_prefixes_weigh(struct pch_prefixes *prefixes, const struct watch *watch);

/* The size of the name in an option -DNAME=VALUE whose value a key leaves out; else 0. */
size_t pch_macro_in_option(const struct input_option *option);

/* ---- pch_layout.c ---- */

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

/* ---- pch_manifest.c ---- */

/* A precompiled header's manifest: its free macros, the others' values, and each question that NVRTC asked while making
 * it, in order, with the answer. False if the header must not be kept. */
bool pch_manifest_write(const struct pch_prefix *prefix, uint64_t free_macros, struct buffer *out);
uint64_t pch_manifest_free_macros(const struct buffer *manifest);

/* Asks the same questions for another build, which needs those files in its own manifest. True if all the answers are
 * the same. It stops at the first that is not, so the watch has seen only what NVRTC will ask for anyway.
 * The bytes are not trusted. After true, the next call of NVRTC must use that header. */
bool pch_manifest_replay(struct pch_prefix *prefix, const struct buffer *manifest);
/* After that call. False if its result may differ from a plain compile's; the source then has no more prefixes. */
bool pch_manifest_leave(struct watch *watch);
