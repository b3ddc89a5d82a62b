/* A variable's type, from the note that its compile left in the image. */
#pragma once

#include "image/image.h"

/* All zero is unknown. */
struct variable_type {
    uint32_t word; /* of one element, with KILN_TYPE_CONST if the variable is const */
    uint32_t rank;
    size_t extents[KILN_MAX_RANK];
};

kiln_status variable_type_read(const struct image *image, const char *symbol, struct variable_type *out);

/* The word of a variable's elements, from that of a pointer to them. */
static inline uint32_t variable_type_word(const kiln_parameter *pointer)
{
    return pointer->type & ~(uint32_t)KILN_TYPE_POINTER;
}
