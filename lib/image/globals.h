/* An image's variables, as its module must share them with the program's other modules.
 *
 * A compile leaves a note for each kernel, with the variables that it reaches; one under no name, for those that any
 * kernel may reach; and in relocatable code one for the functions that other fragments can call. Each item is a
 * character, a symbol and a space. The character is '0' plus the first three GLOBAL_ flags, or the KERNEL_ ones. In
 * code without such notes, any kernel may read and write any variable that is not a library's. */
#pragma once

#include "image/image.h"

/* A function's address means nothing in another module. */
enum {
    GLOBAL_WRITTEN = 1 << 0,    /* a kernel stores to it, or lets its address go */
    GLOBAL_CALLED = 1 << 1,     /* a kernel calls a function that it finds through it */
    GLOBAL_HOLDS_CODE = 1 << 2, /* its first value leads to a function */

    GLOBAL_UNSEEN = 1 << 3,   /* nothing says whether it is written */
    GLOBAL_REPEATED = 1 << 4, /* another variable of the image has its name */
    GLOBAL_CONSTANT = 1 << 5, /* it is __constant__ */
    GLOBAL_CONST = 1 << 6,    /* its type is const */
};

#define FUNCTIONS_SYMBOL "*" /* in place of a kernel's */
#define TRAITS_SYMBOL "#"    /* in place of a variable's */

enum {
    KERNEL_STORES_CODE = 1 << 0,      /* it leaves a function's address where another kernel can find it */
    KERNEL_CALLS_GIVEN_CODE = 1 << 1, /* it calls through an address that another kernel may have left */
    KERNEL_LENDS = 1 << 2,            /* it leaves any address within its module there */
    KERNEL_CALLS_OUT = 1 << 3,        /* into another fragment, and so may reach all that any does */
    KERNEL_WRITES = 1 << 4,           /* some variable; this follows from the other items */
};

struct global {
    const char *symbol; /* lives as long as the image */
    struct hash key;    /* the same in all images of a program */
    uint64_t size;
    uint64_t start; /* a hash of the bytes that it starts with; 0 if they are not known */
    unsigned flags;
};

/* Appends a struct global for each variable that the kernel reaches; with no kernel, for those that any does. */
kiln_status globals_list(const struct image *image, const char *kernel_or_null, struct buffer *out);
/* Its KERNEL_ flags. */
kiln_status globals_kernel_traits(const struct image *image, const char *kernel, unsigned *out);
/* For one of the image's variables, whether it is reached or not. */
kiln_status global_describe(const struct image *image, const char *symbol, struct global *out);

/* For messages. */
void global_append_name(const char *symbol, struct buffer *out);

/* In a copy of a cubin, turns these variables into ones that the driver has to be given the addresses of. */
void globals_undefine(char *cubin, size_t size, const struct name_table *symbols);
