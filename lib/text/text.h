/* A source or a header, as clean UTF-8. Immutable once it is made. */
#pragma once

#include "base/buffer.h"

struct text {
    struct buffer clean;
    struct hash hash;
};

/* Takes over the bytes, on failure too. */
kiln_status text_take(struct text *text, const char *name, struct buffer *bytes);
/* A size of 0 means NUL-terminated. */
kiln_status text_copy(struct text *text, const char *name, const char *data, size_t size);
void text_free(struct text *text);
kiln_status text_refuse_size(const char *name);
