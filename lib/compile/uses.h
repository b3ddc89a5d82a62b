/* Finds in a compile's PTX which variables each kernel reaches, and what it does with them. */
#pragma once

#include "base/buffer.h"

/* Appends the notes that image/globals.h describes: for each, its name and its text, each with a NUL. */
kiln_status uses_find(const char *ptx, bool is_relocatable, struct buffer *notes);
