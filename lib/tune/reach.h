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

/* Why the kernel might go astray if the addresses in its arguments were moved apart; or NULL. */
const char *reach_obstacle_to_moving(const struct reach *reach, const kiln_tune_desc *desc);
/* Whether a word of the arguments is an address in this range. */
bool reach_points_into(const kiln_trial *trial, uint64_t start, uint64_t size);
uint64_t reach_word_at(const kiln_arg *arg, size_t offset);
/* Of the parameter, or of its innermost field that lies there. */
uint32_t reach_type_at(const struct reach *reach, size_t index, size_t offset);
/* Whether this place in an argument's value will be given an upload's address. */
bool reach_is_uploaded(const kiln_trial *trial, const void *place);
