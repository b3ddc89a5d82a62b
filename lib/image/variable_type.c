#include "image/variable_type.h"

#include "image/demangle.h"
#include "image/parameters.h"

#include <stdlib.h>

/* The note is the signature of a kernel with two parameters: a pointer to the variable's elements, and one to
 * __list<void, EXTENTS>. Extents past the last that there is room for are folded into it. */
static void read_extents(const char *spelling, struct variable_type *out)
{
    for (const char *at = strchr(spelling, ','); at; at = strchr(at + 1, ',')) {
        size_t extent = strtoull(at + 1, NULL, 10);
        if (out->rank < KILN_MAX_RANK)
            out->extents[out->rank++] = extent;
        else
            out->extents[KILN_MAX_RANK - 1] *= extent;
    }
}

/* Of the elements, from a pointer to them. One to functions' addresses is spelt "int (**)(int)" or "int (*
 * const*)(int)". */
static uint32_t element_word(const kiln_parameter *pointer)
{
    const char *bracket = strstr(pointer->spelling, "(*");
    if (!bracket || pointer->spelling[strlen(pointer->spelling) - 1] != ')')
        return pointer->type & ~(uint32_t)KILN_TYPE_POINTER;
    return KILN_TYPE_ADDRESS | (string_starts_with(bracket, "(* const") ? KILN_TYPE_CONST : 0);
}

kiln_status variable_type_read(const struct image *image, const char *symbol, struct variable_type *out)
{
    struct buffer key = {0};
    struct parameters parameters = {0};
    const struct name_pair *note;
    kiln_status status = KILN_OK;

    *out = (struct variable_type){0};
    buffer_printf(&key, TYPE_PREFIX);
    if (!demangle_visible(symbol, &key))
        buffer_printf(&key, "%s", symbol_without_file(symbol));
    size_t count = name_table_find(&image->by_expression, buffer_text(&key), &note);
    /* Fragments of a link may each have a static variable of this name. */
    for (size_t i = 1; i < count; i++)
        count = strcmp(note[i].value, note->value) == 0 ? count : 0;
    if (count > 0)
        status = parameters_read_signature(note->value, FACTS_OF_A_PARAMETER, &parameters);
    if (status == KILN_OK && parameters_count(&parameters) == 2) {
        out->word = element_word(parameters_list(&parameters));
        read_extents(parameters_list(&parameters)[1].spelling, out);
    }
    status = status == KILN_OK ? buffer_status(&key) : status;
    parameters_free(&parameters);
    buffer_free(&key);
    return status;
}
