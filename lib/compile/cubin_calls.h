/* What a cubin's kernels may do with functions' addresses, in the code for which there is no PTX.
 *
 * A cubin shows that a function takes such an address, or calls through one, but not where it goes or comes from. So
 * each that is taken counts as stored, and each that is called as given. The cubin may be damaged. */
#pragma once

#include "compile/ptx_module.h"

/* Appends notes as uses_find does. `seen` has the functions whose PTX is judged instead. */
kiln_status cubin_calls_note(const void *cubin, size_t size, const struct ptx_module *seen, struct buffer *notes);
/* Whether a plain link takes any function's address, or calls through one. */
bool cubin_calls_use_addresses(const void *cubin, size_t size);
