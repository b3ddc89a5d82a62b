/* A copy of a library that is kiln's alone, with its calls redirected. */
#pragma once

#include "base/hash.h"

#include <stddef.h>

/* ---- private_library.c ---- */

/* Loads it for good, or finds the copy that an earlier call loaded. NULL if no copy can be made here, or if the file is
 * no longer the build with that id. For one thread at a time. */
void *private_library_open(const char *path, struct hash id);

/* ---- imports.c ---- */

struct import_redirect {
    const char *name;
    const void *replacement;
};

/* The library is the one that holds `function`. A name that it does not import is passed over. */
void imports_redirect(const void *function, const struct import_redirect *redirects, size_t count);
