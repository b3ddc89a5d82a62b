/* The includes and macros of a text, as far as a precompiled header needs them. Conditionals are not evaluated. */
#pragma once

#include "base/buffer.h"

/* An #include, or a #define that has a value and no parameters. Offsets are into the text. */
struct landmark {
    bool is_include, is_quoted;
    bool is_certain;        /* no conditional is open but the text's guard, and for an include, no declaration */
    bool is_in_guard;       /* the conditional that the text begins with, as #ifndef and #define, is open */
    bool follows_code;      /* and not only directives */
    size_t start, end;      /* of its line or lines */
    size_t line, next_line; /* the numbers that its line and the following one have */
    const char *name;       /* the macro's, or the header's without quotes or brackets; NULL if a macro gives that */
    size_t name_size;
    /* Of all so far, but for comments between directives, and for the values of the macros that are certain. */
    struct hash text;
};

struct landmarks {
    struct buffer list;
    bool has_stop;   /* the list ends at #pragma nv_hdrstop */
    bool is_once;    /* #pragma once stands before all of them */
    bool is_unusual; /* it may have that pragma elsewhere, or something else that ties the text to its file */
};

/* Those up to the last include. The caller frees the list. */
struct landmarks directives_find_landmarks(const char *text);

/* As a header with an include guard does. */
bool directives_start_with_if(const char *text);

/* Appends a #line directive, on a line of its own. */
void directives_put_line(struct buffer *out, size_t line, const char *file_name);
