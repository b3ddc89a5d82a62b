/* What one launch may do with a tuning's buffers, by its kernel's types and by its code. */
#pragma once

#include "context/function.h"
#include "image/pointer_uses.h"

struct reach {
    const struct function *function;
    const char *uses;         /* its note; or NULL */
    const kiln_field *fields; /* one for each parameter; or NULL */
    const kiln_trial *trial;
};

/* Beside the POINTER_ flags. */
enum {
    REACH_MAY_WRITE = 1 << 6,
    REACH_WRITABLE = 1 << 7, /* an argument or a field is a pointer into it, and not one to const */
};

unsigned reach_of(const struct reach *reach, const kiln_buffer *buffer);
/* Fails if it is seen to write anywhere else than in the buffers. */
kiln_status reach_check_listed(const struct reach *reach, const kiln_tune_desc *desc);

/* Whether it is null, or lies in a buffer or just past one. */
bool reach_is_listed(const kiln_tune_desc *desc, uint64_t pointer);
/* Whether its type shows that it leads to no other memory than what it points to. */
bool reach_is_plain(uint32_t type);
uint64_t reach_word_at(const void *bytes, size_t offset);
/* Of the parameter, or of its innermost field that lies there. */
uint32_t reach_type_at(const struct reach *reach, size_t index, size_t offset);
