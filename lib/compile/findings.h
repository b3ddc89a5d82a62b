/* What kiln finds in a compiler's input and output. */
#pragma once

#include "base/buffer.h"
#include "compile/request.h"

/* ---- uses.c ---- */

/* Appends the notes that image/globals.h describes: for each, its name and its text, each with a NUL. */
kiln_status uses_find(const char *ptx, bool is_relocatable, struct buffer *notes);

/* How much of a link's code has PTX. */
enum coverage {
    COVERS_ALL,
    COVERS_PART,
    COVERS_PART_BEFORE_LTO, /* so a kernel may hold code that its PTX only calls */
};

/* The PTX is that of the fragments which have any, one after another, and may be "". */
kiln_status uses_find_in_link(const struct buffer *cubin, const char *ptx, enum coverage coverage,
                              struct buffer *notes);
/* Whether its notes name any variable but a string. */
bool uses_name_variable(const struct image *image);
/* Makes an image with such notes, which are added to the list of struct lowered_name. */
kiln_status uses_make_image(struct image contents, struct buffer *names, const struct buffer *notes,
                            struct image **out);
/* If a stored module lacks notes that its code can give, this replaces it with one that has them. */
kiln_status uses_bring_up_to_date(struct image **image);

/* ---- pointers.c ---- */

struct ptx_symbol;

/* Appends the note that image/pointer_uses.h describes. */
kiln_status pointers_note(const struct ptx_symbol *kernel, struct buffer *notes);

/* ---- inlining.c ---- */

/* Takes the remarks out of the log, and says whether two kernels reach one helper that could change them. */
kiln_status inlining_take_remarks(struct buffer *log, bool *shares_helper);

/* ---- duplicates.c ---- */

/* *name is a symbol that two of the cubins define, and points into one of them; or NULL. */
kiln_status find_duplicate(const struct link_request *request, const char **name);
