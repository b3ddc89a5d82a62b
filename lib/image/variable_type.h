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
