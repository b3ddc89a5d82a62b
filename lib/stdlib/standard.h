/* The C and C++ headers that NVRTC lacks. Their text is in include/, and is the same in both dialects. */
#pragma once

#include <stdbool.h>

/* They include each other below this name, which no header of the caller's can shadow. */
#define STANDARD_FOLDER "__kiln"

struct standard_header {
    const char *name, *text;
};

/* Ends with a NULL name. */
extern const struct standard_header standard_headers[];

const struct standard_header *standard_find_in(const struct standard_header *table, const char *name);
const struct standard_header *standard_find(const char *name);

/* A macro, type or function of the C headers, other than those that NVRTC has built in whole. */
struct standard_name {
    const char *name, *header;
    bool is_macro;
};

const struct standard_name *standard_name_find(const char *name);
