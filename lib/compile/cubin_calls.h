/* What a cubin's kernels may do with addresses, in the code for which there is no PTX.
 *
 * A cubin shows that a function takes another's address, calls through one, or makes a pointer to a __constant__, but
 * not where an address goes or comes from. So each that is taken counts as stored, and each that is called as given.
 * The cubin may be damaged. */
#pragma once

#include "compile/ptx_module.h"

/* Appends notes as uses_find does. `seen` has the functions of a link whose PTX is judged instead. It is NULL for an
 * older bundle's code, whose pointers to a __constant__ are not noted: most are only read through, and must be served.
 */
kiln_status cubin_calls_note(const void *cubin, size_t size, const struct ptx_module *seen_or_null,
                             struct buffer *notes);
/* Whether a plain link takes any function's address, or calls through one. */
bool cubin_calls_use_addresses(const void *cubin, size_t size);
