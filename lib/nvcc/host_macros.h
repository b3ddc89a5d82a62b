/* Which macros the host's C and C++ libraries define, and in which headers. host_macros.txt has the names. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum { MAX_HOST_HEADERS = 256 };

/* It stands for GCC itself, and for all that nvcc includes unasked. */
#define HOST_BASELINE "nvcc"

struct host_macro;

/* Its index, or -1. */
int host_header_find(const char *name);
/* Or NULL. */
const struct host_macro *host_macro_find(const char *name);
/* What the baseline defines counts as from it alone. */
bool host_macro_is_from(const struct host_macro *macro, size_t header);
