/* A program's options, sorted into what kiln acts on and what it passes on. */
#pragma once

#include "base/hash.h"

struct input_option {
    const char *text; /* as NVRTC takes it */
    uint16_t min_sm;  /* passed only when compiling for this architecture or a later one */
    /* Where kiln has cut up or unescaped what the caller wrote: that, in the first part; and "" in the others. */
    const char *whole;
};

/* A word that was taken for an option, but that could be the end of a macro's value if the program has such a name. */
struct option_doubt {
    const char *name, *message;
};

struct options {
    const struct input_option *passed;
    size_t passed_count;
    const char *const *directories; /* absolute, in search order */
    size_t directory_count;
    size_t forwarded_directory_count; /* of those, from -Xcompiler and from the rest of a comma list */
    const char *const *forced;        /* headers to include first: absolute paths, or names to look up */
    size_t forced_count;
    char suffix;    /* of the architecture that was asked for, or 0 */
    bool line_info; /* for every architecture */
    /* Unconditional options that parse to the same from any working directory. */
    const char *const *canonical;
    size_t canonical_count;
    const struct option_doubt *doubts;
    size_t doubt_count;
    /* What the dropped options would have done under nvcc: directives, and a word list of macros that they might set.
     */
    const char *macros, *unknown_macros;
    struct hash files; /* of the contents of the files that ptxas reads; 0 if there are none */
};
