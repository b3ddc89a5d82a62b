/* What lies within a kernel's parameters and a program's variables, from the note that its compile left in the image.
 *
 * The note is a signature, a space, and then a name and a space for each of its types. Those are each parameter,
 * followed by its fields or its pointee, each followed by theirs. After the two usual facts of each come its place,
 * which is its offset + its count of elements << 32, and its tag, which is a name's number + its depth << 16 + these
 * flags. */
#pragma once

#include "base/arena.h"
#include "image/parameters.h"

enum {
    FACTS_OF_A_FIELD = 4,
    FIELD_NAME_MASK = 0xffff,
    FIELD_IS_ARRAY = 1 << 24,
    FIELD_HAS_NO_ADDRESS = 1 << 25, /* a bit-field or a reference */
    FIELD_IS_EMPTY = 1 << 26,
    FIELD_MAY_HIDE = 1 << 27, /* it may have private fields */
};

/* *out gets a kiln_field for each of the parameters, in the arena, or NULL if the image does not tell. The parameters
 * learn the size of any pointee that their signature left out. */
kiln_status fields_read(const struct image *image, const char *symbol, struct parameters *parameters,
                        struct arena *arena, const kiln_field **out);
/* *out gets an element of each variable that holds structs, under the variable's name. */
kiln_status fields_read_variables(const struct image *image, struct arena *arena, const kiln_field **out,
                                  size_t *count);

/* Appends a byte for each of the value's: the floating-point element that lies there, 1 for an integer or a pointer, or
 * 0 where that is not known or may be mere storage, as in a union or in an array of bytes. */
void fields_append_kinds(const kiln_field *value, struct buffer *out);
