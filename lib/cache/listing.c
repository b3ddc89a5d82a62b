/* The lists of a program's kernels that kiln_program_kernels gives out. */
#include "cache/program_parts.h"

#include "cache/program.h"
#include "image/demangle.h"
#include "image/symbols.h"
#include "text/declarations.h"

#include <stdlib.h>

/* A list starts as text: for each kernel one of these marks, its name and a NUL. */
static const char plain_mark[] = "k", template_mark[] = "t";

static const char *listed_name(const struct image *image, const char *symbol)
{
    for (size_t i = 0; i < image->name_count; i++)
        if (strcmp(image->names[i].symbol, symbol) == 0)
            return without_ampersand(image->names[i].expression);
    return NULL;
}

/* Overloaded templates can have instantiations of one name. */
static bool add_demangled(const struct image *image, const char *symbol, struct buffer *text)
{
    size_t start = text->size;
    const char *found;
    if (demangle_name(symbol, text) && !text->failed &&
        image_find_ready_symbol(image, SYMBOL_KERNEL, text->data + start, &found) != KILN_ERROR_INVALID)
        return true;
    buffer_truncate(text, start);
    return false;
}

/* An overload goes by its lowered name, as does an instantiation that is too long to demangle. */
static void add_compiled(const struct image *image, struct buffer *text)
{
    const struct symbol_table *kernels = &image->symbols[SYMBOL_KERNEL];
    FOR_EACH_SYMBOL (kernels, symbol, qualified) {
        bool is_unique = qualified[0] && name_table_find(&kernels->by_name, qualified, NULL) == 1;
        const char *name = is_unique ? qualified : listed_name(image, symbol);
        buffer_append(text, plain_mark, 1);
        if (name || qualified[0] || !add_demangled(image, symbol, text))
            buffer_printf(text, "%s", name ? name : symbol);
        buffer_append(text, "", 1);
    }
}

static void add_templates(const char *source, struct buffer *text)
{
    struct kernel_scan scan = {.at = source};
    while (kernel_scan_next(&scan))
        if (scan.is_template)
            buffer_printf(text, "%s%s%.*s%c", template_mark, buffer_text(&scan.scope),
                          (int)(scan.name.end - scan.name.start), scan.name.start, '\0');
    text->failed |= scan.scope.failed;
    buffer_free(&scan.scope);
}

static int compare(const void *left, const void *right)
{
    const kiln_kernel_name *a = left, *b = right;
    int order = strcmp(a->name, b->name);
    return order ? order : (int)a->flags - (int)b->flags;
}

/* Sorts, and drops the repeats that overloaded templates and the arms of an #if make. */
static kiln_status index_names(struct listing *listing)
{
    const char *at = buffer_text(&listing->text), *end = at + listing->text.size;
    for (; at < end; at += strlen(at) + 1) {
        kiln_kernel_name name = {.name = at + 1, .flags = *at == *template_mark ? KILN_KERNEL_TEMPLATE : 0};
        buffer_append(&listing->names, &name, sizeof name);
    }
    TRY(buffer_status(&listing->names));
    kiln_kernel_name *names = (kiln_kernel_name *)listing->names.data;
    size_t count = listing->names.size / sizeof *names, kept = 0;
    if (count > 1)
        qsort(names, count, sizeof *names, compare);
    for (size_t i = 0; i < count; i++)
        if (kept == 0 || compare(&names[kept - 1], &names[i]) != 0)
            names[kept++] = names[i];
    buffer_truncate(&listing->names, kept * sizeof *names);
    return KILN_OK;
}

/* Takes over the text, unless the program has an equal list. Images come and go, so they cannot be the key. */
static kiln_status keep(kiln_program *program, struct buffer *text, struct listing **out)
{
    LL_FOREACH (program->listings, *out)
        if ((*out)->text.size == text->size && memcmp(buffer_text(&(*out)->text), buffer_text(text), text->size) == 0)
            return KILN_OK;
    struct listing made = {.next = program->listings, .text = *text};
    if (index_names(&made) != KILN_OK || !(*out = malloc(sizeof made))) {
        buffer_free(&made.names);
        return FAIL_NO_MEMORY();
    }
    *(program->listings = *out) = made;
    *text = (struct buffer){0};
    return KILN_OK;
}

kiln_status listing_get(kiln_program *program, const struct image *image, const kiln_kernel_name **out, size_t *count)
{
    const kiln_program *templates = program_with_templates(program);
    struct buffer text = {0};
    struct listing *listing;
    add_compiled(image, &text);
    if (templates) {
        const kiln_program_desc *desc = source_description(templates->source);
        add_templates(source_text(templates->source), &text);
        for (size_t i = 0; i < desc->header_count; i++)
            add_templates(desc->headers[i].text, &text);
    }
    mutex_lock(&program->cache->lock);
    kiln_status status = text.failed ? FAIL_NO_MEMORY() : keep(program, &text, &listing);
    mutex_unlock(&program->cache->lock);
    buffer_free(&text);
    TRY(status);
    *out = (const kiln_kernel_name *)listing->names.data;
    *count = listing->names.size / sizeof **out;
    return KILN_OK;
}
