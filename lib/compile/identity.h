/* Finds the variables whose address matters to a kernel as a value, and not only as the way to their contents.
 *
 * What flow.h marks too much costs a little memory. Here it would have a program refused. So this follows each field of
 * a struct by itself, and tells an address from the distance between two. */
#pragma once

#include "compile/ptx_module.h"

/* Appends the items of a note that have GLOBAL_LENT or GLOBAL_COMPARED. `visit` is as in flow.h. */
kiln_status identity_find(struct ptx_module *module, struct ptx_symbol *kernel, size_t visit, struct buffer *items);
