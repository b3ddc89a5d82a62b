/* What a kernel does through the pointers in its parameters, whatever their types say.
 *
 * Each item of the note is '0' plus POINTER_ flags, a parameter's number, a place within it, and a space. The place is
 * "+" and the offset of eight bytes, or "*" for all of the parameter. */
#pragma once

#include "image/image.h"

enum {
    POINTER_READ = 1 << 0,
    POINTER_WRITTEN = 1 << 1,
    POINTER_ESCAPES = 1 << 2,  /* to where it was not followed, so anything may be done through it */
    POINTER_STEERS = 1 << 3,   /* a branch or an address depends on what is read through it */
    POINTER_MEASURED = 1 << 4, /* it is compared with another value or subtracted from one, as a range's bounds are */
    POINTER_LEADS_ON = 1 << 5, /* what is read through it is part of an address that is written, and is not scaled */
};

/* In the place of a parameter's number. */
enum {
    POINTERS_OF_VARIABLES = 65535, /* all variables. They escape if the kernel calls any function. */
    /* All pointers that the kernel loads. They are measured if one is held against a pointer from elsewhere. */
    POINTERS_LOADED = 65534,
};

/* *note lives as long as the image. It is NULL if the kernel's code was not read. */
kiln_status pointer_uses_find(const struct image *image, const char *kernel, const char **note);
unsigned pointer_uses_at(const char *note_or_null, size_t parameter, size_t offset);
/* Of all places together. */
unsigned pointer_uses_anywhere(const char *note_or_null);
