/* Public structs that start with struct_size, which may come from an older or a newer header. */
#pragma once

#include "base/error.h"

#define SIZE_THROUGH(type, field) (offsetof(type, field) + sizeof(((type *)0)->field))

/* Fills all of *out from the caller's struct. min_size is the smallest size that the struct has had. */
kiln_status struct_size_read(void *out, size_t size, const void *in, size_t min_size, const char *type);

/* Fills the caller's struct from *in, up to its struct_size, which stays as it is. */
kiln_status struct_size_write(void *out, const void *in, size_t size, const char *type);
