/* An image's variables, as its module must share them with the program's other modules.
 *
 * A compile leaves a note for each kernel, with the variables that it reaches; one under no name, for those that any
 * kernel may reach; and in relocatable code one for the functions that other fragments can call. Each item is a
 * character, a symbol and a space. The character is '0' plus the first six GLOBAL_ flags, or the KERNEL_ ones.
 *
 * In code that lacks the note under no name, any kernel may read and write any variable that is not a library's. */
#pragma once

#include "image/image.h"

enum {
    GLOBAL_WRITTEN = 1 << 0, /* a kernel stores to it, or lets its address go */

    /* A function's address means nothing in another module. */
    GLOBAL_CALLED = 1 << 1,     /* a kernel calls a function that it finds through it */
    GLOBAL_HOLDS_CODE = 1 << 2, /* its first value leads to a function */

    /* A variable's address is equal only to those of the same storage. */
    GLOBAL_LENT = 1 << 3,       /* a kernel leaves its address where others can find it */
    GLOBAL_COMPARED = 1 << 4,   /* a kernel compares its address with one that it is given, or takes their difference */
    GLOBAL_POINTED_TO = 1 << 5, /* all kernels may come by its home's address, as from another variable's first value */
    GLOBAL_HIDDEN = 1 << 6,     /* code that was not read may lend or compare its address */

    GLOBAL_UNSEEN = 1 << 7,   /* nothing says whether it is written */
    GLOBAL_REPEATED = 1 << 8, /* another variable of the image has its name */
    GLOBAL_CONSTANT = 1 << 9, /* it is __constant__ */
    GLOBAL_CONST = 1 << 10,   /* its type is const */

    GLOBAL_IDENTITY = GLOBAL_LENT | GLOBAL_COMPARED | GLOBAL_POINTED_TO | GLOBAL_HIDDEN,
};

/* In place of a kernel's symbol. */
#define FUNCTIONS_SYMBOL "*"
#define PARTIAL_SYMBOL "?"  /* has what would be under no name, if only a part of the code was read */
#define IDENTITY_SYMBOL "&" /* is empty, and says that the other notes tell which addresses are lent and compared */

#define TRAITS_SYMBOL "#" /* in place of a variable's */

enum {
    KERNEL_STORES_CODE = 1 << 0,      /* it leaves a function's address where another kernel can find it */
    KERNEL_CALLS_GIVEN_CODE = 1 << 1, /* it calls or compares a function's address that another kernel may have left */
    KERNEL_LENDS = 1 << 2,            /* it leaves any address within its module there */
    KERNEL_CALLS_OUT = 1 << 3,        /* into code that was not read with it, and so may reach anything */
    KERNEL_WRITES = 1 << 4,           /* some variable; this follows from the other items */
    KERNEL_POINTS_TO_CONSTANT = 1 << 5, /* such code makes a pointer to some __constant__, and may keep it */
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
/* Of a qualified name: whether it belongs to libcu++ or its like. */
bool global_is_of_template_library(const char *name);
/* Fills an empty table with the constants of libcu++ and its like that no kernel reaches. */
kiln_status globals_list_needless(const struct image *image, struct name_table *out);

/* For messages. */
void global_append_name(const char *symbol, struct buffer *out);
