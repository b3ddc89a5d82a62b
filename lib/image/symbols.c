#include "image/symbols.h"

#include "image/demangle.h"
#include "image/equivalent.h"
#include "image/globals.h"

#include <string.h>

static void append_readable(const char *symbol, struct buffer *names)
{
    buffer_append(names, " ", 1);
    if (!demangle_name(symbol, names))
        buffer_printf(names, "%s", symbol);
}

static kiln_status report_missing(const struct image *image, enum symbol_kind kind, const char *name, bool is_ready)
{
    const char *noun = kind == SYMBOL_KERNEL ? "kernel" : "variable";
    struct name_table expressions = {0};
    struct buffer names = {0};
    for (size_t i = 0; i < image->name_count; i++)
        name_table_add(&expressions, image->names[i].symbol, image->names[i].expression);
    bool sorted = name_table_sort(&expressions) == KILN_OK;
    FOR_EACH_SYMBOL (&image->symbols[kind], symbol, qualified) {
        const struct name_pair *listed;
        if (kind == SYMBOL_VARIABLE && global_is_of_template_library(qualified))
            continue;
        if (qualified[0])
            buffer_printf(&names, " %s", qualified);
        else if (sorted && name_table_find(&expressions, symbol, &listed))
            buffer_printf(&names, " %s", listed->value);
        else if (is_ready && string_starts_with(symbol_without_file(symbol), "_Z"))
            append_readable(symbol, &names);
    }
    error_set("there is no %s \"%s\". The %ss are:%s", noun, name, noun, buffer_text(&names));
    buffer_free(&names);
    buffer_free(&expressions.pairs);
    return KILN_ERROR_NOT_FOUND;
}

kiln_status image_find_symbol(const struct image *image, enum symbol_kind kind, const char *name, const char **out)
{
    const struct name_pair *listed = NULL, *found = NULL;
    name_table_find(&image->by_expression, without_ampersand(name), &listed);
    size_t count = name_table_find(&image->symbols[kind].by_name, listed ? listed->value : name, &found), matches = 0;
    for (size_t i = 0; i < count; i++) {
        /* An extern "C" kernel's lowered name is also the qualified name of its overloads. */
        if (!listed || strcmp(found[i].value, listed->value) == 0) {
            *out = found[i].value;
            matches++;
        }
    }
    if (matches > 1)
        return FAIL(KILN_ERROR_INVALID, "\"%s\" is overloaded; pick one with a cast, such as (void (*)(int *))%s", name,
                    name);
    return matches == 1 ? KILN_OK : report_missing(image, kind, name, false);
}

/* Most images are never asked, so the index is made when one is. */
static kiln_status index_of(const struct image *image, enum symbol_kind kind, struct equivalents **out)
{
    struct equivalents *_Atomic *place = &((struct image *)image)->equivalents[kind];
    struct equivalents *made;
    if ((*out = *place))
        return KILN_OK;
    TRY(equivalents_create(&image->symbols[kind], &made));
    if (atomic_compare_exchange_strong(place, out, made))
        *out = made;
    else
        equivalents_free(made);
    return KILN_OK;
}

static kiln_status report_several(const char *name, const char *const *symbols, size_t count)
{
    struct buffer list = {0};
    for (size_t i = 0; i < count; i++) {
        buffer_printf(&list, "\n  %s: ", symbols[i]);
        demangle(symbols[i], &list);
    }
    error_set("\"%s\" could be any of these; pick one by its lowered name:%s", name, buffer_text(&list));
    buffer_free(&list);
    return KILN_ERROR_INVALID;
}

kiln_status image_find_ready_symbol(const struct image *image, enum symbol_kind kind, const char *name,
                                    const char **out)
{
    const struct name_pair *found;
    struct equivalents *index;
    /* An extern "C" kernel has no other name, so it goes before its overloads. */
    for (size_t i = 0, named = name_table_find(&image->symbols[kind].by_name, name, &found); i < named; i++) {
        if (named == 1 || strcmp(found[i].value, name) == 0) {
            *out = found[i].value;
            return KILN_OK;
        }
    }
    TRY(index_of(image, kind, &index));
    struct buffer list = {0};
    kiln_status status = equivalents_find(index, without_ampersand(name), &list);
    const char *const *symbols = (const char *const *)list.data;
    size_t count = list.size / sizeof *symbols;
    if (status == KILN_OK && count == 1)
        *out = symbols[0];
    else if (status == KILN_OK)
        status = count > 1 ? report_several(name, symbols, count) : report_missing(image, kind, name, true);
    buffer_free(&list);
    return status;
}
