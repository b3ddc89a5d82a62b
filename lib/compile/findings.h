/* What kiln finds in a compiler's input and output. */
#pragma once

#include "base/buffer.h"
#include "compile/request.h"

/* ---- uses.c ---- */

/* Appends the notes that image/globals.h describes: for each, its name and its text, each with a NUL. */
kiln_status uses_find(const char *ptx, bool is_relocatable, struct buffer *notes);

/* ---- inlining.c ---- */

/* Takes the remarks out of the log, and says whether two kernels reach one helper that could change them. */
kiln_status inlining_take_remarks(struct buffer *log, bool *shares_helper);

/* ---- duplicates.c ---- */

/* *name is a symbol that two of the cubins define, and points into one of them; or NULL. */
kiln_status find_duplicate(const struct link_request *request, const char **name);
