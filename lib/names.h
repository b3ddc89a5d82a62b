/* Kernel names as callers write them. */
#pragma once

#include "base/buffer.h"

/* Appends the one spelling that names share when they differ only in white space, or a plain one in its "::" or "&". */
kiln_status name_canonical(const char *name, struct buffer *out);

/* Whether it is an identifier, perhaps in a namespace, and so needs no instantiation. */
bool name_is_plain(const char *canonical);
