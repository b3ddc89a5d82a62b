#include "image/globals.h"

#include "image/code_spots.h"
#include "image/demangle.h"
#include "image/variable_type.h"

#include <stdlib.h>

enum { NOTED_FLAGS = GLOBAL_HIDDEN - 1 };

/* ---- Names ---- */

void global_append_name(const char *symbol, struct buffer *out)
{
    if (!demangle_visible(symbol, out))
        buffer_printf(out, "%s", symbol_without_file(symbol));
}

/* Strings, virtual tables, and the values that locals start with, as in "_Z1kPi$0". Their names are given out by
 * counting, so they mean other things in other modules. A link also adds "$2" to the second of two equal names. */
static bool is_compilers(const char *symbol)
{
    const char *mark = strchr(symbol, '$');
    return symbol[0] == '$' || symbol[0] == '.' || string_starts_with(symbol, "__unnamed_") ||
           string_starts_with(symbol, "__const") || string_starts_with(symbol, "__cudart_") ||
           string_starts_with(symbol, "_ZT") || (mark && strcmp(mark, "$0") == 0);
}

static bool starts_with_any(const char *name, const char *const *prefixes)
{
    while (*prefixes && !string_starts_with(name, *prefixes))
        prefixes++;
    return *prefixes != NULL;
}

/* NVRTC makes a variable of every constant in these, and no user declares one there. */
bool global_is_of_template_library(const char *name)
{
    return starts_with_any(name, (const char *[]){"cuda::std::", "cuda::__", "cuda::ptx::", "cuda::device::", "cub::",
                                                  "thrust::", "cute::", NULL});
}

/* The same for a member of a template, whose name takes too long to demangle. */
static bool is_template_librarys_symbol(const char *symbol)
{
    return starts_with_any(symbol, (const char *[]){"_ZN4cuda3std", "_ZN3cub", "_ZN6thrust", "_ZN4cute", NULL});
}

static bool is_librarys(const char *name)
{
    return global_is_of_template_library(name) ||
           starts_with_any(name, (const char *[]){"std::", "cooperative_groups::", "cutlass::", "nv::", "cudartError",
                                                  "__CNPRT_", "__nv_", NULL});
}

/* ---- The notes ---- */

struct uses {
    bool are_known;
    unsigned common_flags;   /* of every variable that is reached */
    unsigned constant_flags; /* of every __constant__, in the place of GLOBAL_HIDDEN */
    struct buffer text;
    struct name_table by_symbol; /* to the item's digit */
};

/* Fragments of a link each bring their own. */
static size_t append_notes(const struct image *image, const char *symbol, struct buffer *text)
{
    const struct name_pair *notes;
    char *key = string_printf(USES_PREFIX "%s", symbol);
    size_t count = key ? name_table_find(&image->by_expression, key, &notes) : 0;
    for (size_t i = 0; i < count; i++)
        buffer_printf(text, "%s", notes[i].value);
    text->failed |= !key;
    free(key);
    return count;
}

static unsigned traits_in(const char *items)
{
    unsigned traits = 0;
    for (const char *item = items; *item; item += strspn(item, " ")) {
        unsigned flags = (unsigned)(*item - '0');
        traits |= string_starts_with(item + 1, TRAITS_SYMBOL) ? flags : flags & GLOBAL_WRITTEN ? KERNEL_WRITES : 0;
        item += strcspn(item, " ");
    }
    return traits;
}

kiln_status globals_kernel_traits(const struct image *image, const char *kernel, unsigned *out)
{
    struct buffer text = {0};
    bool are_known = append_notes(image, "", &text) > 0;
    append_notes(image, kernel, &text);
    if (traits_in(buffer_text(&text)) & KERNEL_CALLS_OUT)
        append_notes(image, FUNCTIONS_SYMBOL, &text);
    *out = traits_in(buffer_text(&text));
    *out |= !are_known || (*out & KERNEL_CALLS_OUT) ? KERNEL_WRITES : 0;
    kiln_status status = buffer_status(&text);
    buffer_free(&text);
    return status;
}

static void append_every_note(const struct image *image, struct buffer *text)
{
    for (size_t i = image->name_count; i < image_names_and_notes(image); i++)
        if (string_starts_with(image->names[i].expression, USES_PREFIX))
            buffer_printf(text, "%s", image->names[i].symbol);
}

/* From this offset on, each item that has any of some flags loses and gains others. */
static void change_items(struct buffer *text, size_t start, unsigned having, unsigned lost, unsigned gained)
{
    for (size_t at = start; at < text->size; at += strcspn(text->data + at, " ") + 1) {
        unsigned flags = (unsigned)(text->data[at] - '0');
        if (flags & having)
            text->data[at] = (char)('0' + ((flags & ~lost) | gained));
    }
}

static kiln_status read_uses(const struct image *image, const char *kernel_or_null, struct uses *uses)
{
    bool tells_identity = append_notes(image, IDENTITY_SYMBOL, &uses->text) > 0;
    uses->are_known = append_notes(image, "", &uses->text) > 0;
    append_notes(image, PARTIAL_SYMBOL, &uses->text);
    if (kernel_or_null)
        append_notes(image, kernel_or_null, &uses->text);
    else
        append_every_note(image, &uses->text);
    unsigned traits = traits_in(buffer_text(&uses->text));
    uses->common_flags =
        (uses->are_known ? 0 : GLOBAL_UNSEEN) | (tells_identity && !(traits & KERNEL_CALLS_OUT) ? 0 : GLOBAL_HIDDEN);
    uses->constant_flags = !tells_identity                      ? GLOBAL_HIDDEN
                           : traits & KERNEL_POINTS_TO_CONSTANT ? GLOBAL_LENT | GLOBAL_COMPARED
                                                                : 0;
    if (!tells_identity && (traits & KERNEL_LENDS))
        change_items(&uses->text, 0, GLOBAL_WRITTEN, 0, GLOBAL_LENT);
    if (kernel_or_null && (traits & KERNEL_CALLS_OUT)) {
        size_t own_size = uses->text.size;
        append_every_note(image, &uses->text);
        change_items(&uses->text, own_size, GLOBAL_IDENTITY, GLOBAL_IDENTITY, 0);
    }
    TRY(buffer_status(&uses->text));
    for (char *item = uses->text.data, *end; item && (end = strchr(item, ' ')); item = end + 1) {
        *end = '\0';
        name_table_add(&uses->by_symbol, item + (item < end), item);
    }
    return name_table_sort(&uses->by_symbol);
}

/* False if the variable is not reached. */
static bool find_use(const struct uses *uses, const char *symbol, unsigned *flags)
{
    const struct name_pair *found;
    size_t count = name_table_find(&uses->by_symbol, symbol, &found);
    *flags = uses->common_flags;
    for (size_t i = 0; i < count; i++)
        *flags |= (unsigned)(found[i].value[0] - '0') & NOTED_FLAGS;
    return count > 0 || !uses->are_known;
}

/* ---- Listing ---- */

struct census {
    const struct image *image;
    struct buffer symbols, places, spots, name;
    struct uses uses;
};

static void census_free(struct census *census)
{
    buffer_free(&census->symbols);
    buffer_free(&census->places);
    buffer_free(&census->spots);
    buffer_free(&census->name);
    buffer_free(&census->uses.text);
    buffer_free(&census->uses.by_symbol.pairs);
}

/* They come in the order of the image's table. */
static kiln_status read_places(struct census *census)
{
    const struct image *image = census->image;
    return symbol_list_read(image->kind, image->code, image->code_size, SYMBOL_VARIABLE, &census->symbols,
                            &census->places);
}

static const char *name_of(struct census *census, const char *symbol)
{
    buffer_truncate(&census->name, 0);
    global_append_name(symbol, &census->name);
    return buffer_text(&census->name);
}

/* The second static of one name in a function ends with _0, the third with _1, and the twelfth with __10_. */
static uint64_t ordinal_of(const char *symbol)
{
    const char *end = symbol + strlen(symbol), *digits = end -= end > symbol && end[-1] == '_';
    while (digits > symbol && digits[-1] >= '0' && digits[-1] <= '9')
        digits--;
    bool has_one = string_starts_with(symbol_without_file(symbol), "_ZZ") && digits < end && digits[-1] == '_';
    return has_one ? 1 + strtoull(digits, NULL, 10) : 0;
}

static struct global describe(struct census *census, const char *symbol, const struct symbol_place *place,
                              unsigned flags)
{
    struct variable_type type;
    const char *name = name_of(census, symbol);
    struct hash key = hash_bytes(name, strlen(name));
    key.low += ordinal_of(symbol);
    census->name.failed |= variable_type_read(census->image, symbol, &type) != KILN_OK;
    flags |= (place->is_constant ? GLOBAL_CONSTANT : 0) | (type.word & KILN_TYPE_CONST ? GLOBAL_CONST : 0);
    if (place->is_constant)
        flags = (flags & ~(unsigned)GLOBAL_HIDDEN) | census->uses.constant_flags;
    if (flags & (GLOBAL_CONSTANT | GLOBAL_CONST))
        flags &= ~(unsigned)(GLOBAL_WRITTEN | GLOBAL_UNSEEN);
    return (struct global){.symbol = symbol,
                           .key = key,
                           .size = place->size,
                           .start = place->bytes ? hash_bytes(place->bytes, place->size).low : 0,
                           .flags = flags};
}

static int compare_keys(const void *left, const void *right)
{
    return memcmp(&((const struct global *)left)->key, &((const struct global *)right)->key, sizeof(struct hash));
}

/* Of the variables with one name, only the first stays in the list. */
static void mark_repeated(struct buffer *list)
{
    struct global *globals = (struct global *)list->data;
    size_t count = list->size / sizeof *globals, kept = 0;
    if (count > 1)
        qsort(globals, count, sizeof *globals, compare_keys);
    for (size_t i = 0; i < count; i++) {
        if (kept > 0 && compare_keys(&globals[kept - 1], &globals[i]) == 0)
            globals[kept - 1].flags |= GLOBAL_REPEATED | (globals[i].flags & NOTED_FLAGS);
        else
            globals[kept++] = globals[i];
    }
    buffer_truncate(list, kept * sizeof *globals);
}

static kiln_status list_reached(struct census *census, const char *kernel_or_null, struct buffer *out)
{
    const struct image *image = census->image;
    struct elf elf;
    TRY(read_uses(image, kernel_or_null, &census->uses));
    if (census->uses.are_known && census->uses.text.size == 0)
        return KILN_OK;
    if (!census->uses.are_known && image->kind == KILN_CODE_CUBIN && elf_open(&elf, image->code, image->code_size))
        TRY(code_spots_find(&elf, &census->spots));
    TRY(read_places(census));

    const struct symbol_place *place = (const struct symbol_place *)census->places.data;
    FOR_EACH_SYMBOL (&image->symbols[SYMBOL_VARIABLE], symbol, qualified) {
        unsigned flags;
        if (place->size > 0 && !is_compilers(symbol) && find_use(&census->uses, symbol, &flags) &&
            (census->uses.are_known || !is_librarys(name_of(census, symbol)))) {
            flags |= code_spots_within(&census->spots, place) ? GLOBAL_HOLDS_CODE : 0;
            struct global global = describe(census, symbol, place, flags);
            /* What is const is the same everywhere, but for its address. */
            if ((global.flags & (GLOBAL_CONST | GLOBAL_HOLDS_CODE | GLOBAL_IDENTITY)) != GLOBAL_CONST)
                buffer_append(out, &global, sizeof global);
        }
        place++;
    }
    TRY(buffer_status(&census->name));
    mark_repeated(out);
    return buffer_status(out);
}

kiln_status globals_list(const struct image *image, const char *kernel_or_null, struct buffer *out)
{
    struct census census = {.image = image};
    bool has_any = image->symbols[SYMBOL_VARIABLE].lowered.size > 0;
    kiln_status status = has_any ? list_reached(&census, kernel_or_null, out) : KILN_OK;
    census_free(&census);
    return status;
}

static kiln_status describe_one(struct census *census, const char *wanted, struct global *out)
{
    TRY(read_places(census));
    const struct symbol_place *place = (const struct symbol_place *)census->places.data;
    FOR_EACH_SYMBOL (&census->image->symbols[SYMBOL_VARIABLE], symbol, qualified) {
        if (strcmp(symbol, wanted) == 0) {
            *out = describe(census, symbol, place, 0);
            return buffer_status(&census->name);
        }
        place++;
    }
    return FAIL(KILN_ERROR_NOT_FOUND, "there is no variable \"%s\"", wanted);
}

kiln_status global_describe(const struct image *image, const char *symbol, struct global *out)
{
    struct census census = {.image = image};
    kiln_status status = describe_one(&census, symbol, out);
    census_free(&census);
    return status;
}

kiln_status globals_list_needless(const struct image *image, struct name_table *out)
{
    struct census census = {.image = image};
    unsigned flags;
    kiln_status status = read_uses(image, NULL, &census.uses);
    FOR_EACH_SYMBOL (&image->symbols[SYMBOL_VARIABLE], symbol, qualified)
        if (status == KILN_OK && (global_is_of_template_library(qualified) || is_template_librarys_symbol(symbol)) &&
            !find_use(&census.uses, symbol, &flags))
            name_table_add(out, symbol, NULL);
    census_free(&census);
    TRY(status);
    return name_table_sort(out);
}
