/* Compiled code, with the names and the log that came with it. Immutable and reference-counted. */
#pragma once

#include "base/buffer.h"
#include "cuda/arch.h"
#include "image/cubin_info.h"
#include "image/symbol_list.h"
#include "image/symbol_table.h"

#include <stdatomic.h>

/* What a compile is asked to make. The numbers are part of stored keys. */
enum output {
    OUTPUT_MODULE = 0,      /* ready to load: a cubin or PTX */
    OUTPUT_RELOCATABLE = 1, /* for a plain link */
    OUTPUT_LTO_IR = 2,
};

struct lowered_name {
    const char *expression; /* as the caller wrote it */
    const char *symbol;
};

/* A lowered name whose expression starts with # is a note: something more that the compile found out. A release that
 * knows nothing of it takes it for a name that nobody asks for. */
#define SIGNATURE_PREFIX "#signature " /* then a kernel's name: its parameters; see parameters.c */
#define FIELDS_PREFIX "#fields "       /* likewise: what lies within them; see fields.h */
#define LAYOUT_PREFIX "#layout "       /* then a variable's name: what lies within it; see fields.h */
#define TYPE_PREFIX "#type "           /* then a variable's name: its type; see variable_type.c */
#define USES_PREFIX "#uses "           /* then a kernel's symbol: its variables; see globals.h */
#define POINTERS_PREFIX "#pointers "   /* likewise: what it does through its parameters; see pointer_uses.h */
#define PTX_NOTE "#ptx"                /* what a relocatable cubin was made from, for the notes of its links */

/* Hears that an image is about to be freed. */
struct image_watcher {
    void (*forget)(struct image_watcher *watcher);
};

struct image {
    uint32_t kind;    /* a KILN_CODE_ value */
    struct arch arch; /* what it was compiled for, which for PTX may be older than what was asked for */
    const void *code; /* aligned to 16, with a NUL after it that code_size leaves out */
    size_t code_size;
    const char *log;
    const struct lowered_name *names; /* the notes follow them */
    size_t name_count;

    size_t note_count;
    struct symbol_table symbols[SYMBOL_KINDS];
    struct name_table by_expression; /* from each of names, and each note, to its symbol */
    struct name_table kernel_notes;  /* from a kernel's symbol to its notes among the names */
    struct cubin_index kernels;
    struct equivalents *_Atomic equivalents[SYMBOL_KINDS]; /* NULL until symbols.c needs them */
    size_t footprint;
    struct image_watcher *watcher; /* or NULL */
    struct image *as_bundled;      /* held, if an older bundle has this code under other names; or NULL */
    atomic_size_t references;
    atomic_size_t results; /* how many arch_results keep it; a batch shares one image, whose memory counts once */
};

/* Copies all that the fields up to name_count point to, and moves the notes among the names to their end.
 * A NULL log is "". */
kiln_status image_create(const struct image *contents, struct image **out);
struct image *image_retain(struct image *image);
void image_release(struct image *image);

static inline size_t image_names_and_notes(const struct image *image)
{
    return image->name_count + image->note_count;
}

/* The bytes are part of the stored formats. Bad ones give KILN_ERROR_INVALID. */
void image_encode(const struct image *image, struct buffer *out);
kiln_status image_decode(struct reader *reader, struct image **out);
