/* What one launch may do with a tuning's buffers, by its kernel's types and by its code. */
#pragma once

#include "context/function.h"
#include "image/pointer_uses.h"

struct reach {
    const struct function *function;
    const char *uses; /* its note; or NULL */
    const kiln_trial *trial;
};

/* Beside the POINTER_ flags. */
enum {
    REACH_MAY_WRITE = 1 << 4,
    REACH_WRITABLE = 1 << 5, /* an argument is a pointer into it, and not one to const */
};

unsigned reach_of(const struct reach *reach, const kiln_buffer *buffer);
/* Fails if it is seen to write anywhere else than in the buffers. */
kiln_status reach_check_listed(const struct reach *reach, const kiln_tune_desc *desc);

/* Whether it is likely to find the buffers by the plain addresses in its arguments alone, and so would follow those
 * elsewhere. A tensor map or a table of pointers would go on leading to the buffers themselves. */
bool reach_is_by_arguments(const struct reach *reach, const kiln_tune_desc *desc);
/* How many words of the arguments are addresses in this range. */
size_t reach_count_pointers(const kiln_trial *trial, uint64_t start, uint64_t size);
uint64_t reach_word_at(const kiln_arg *arg, size_t offset);
