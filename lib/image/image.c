#include "image/image.h"

#include "base/invariant.h"
#include "image/equivalent.h"

#include <stdlib.h>
#include <string.h>

static size_t aligned(size_t size)
{
    return (size + 15) & ~(size_t)15;
}

static const char *place(char **next, const char *text)
{
    char *start = *next;
    *next = stpcpy(start, text) + 1;
    return start;
}

static size_t place_names(const struct image *contents, bool notes, struct lowered_name *out, char **next)
{
    size_t count = 0;
    for (size_t i = 0; i < contents->name_count; i++) {
        if ((contents->names[i].expression[0] == '#') != notes)
            continue;
        out[count].expression = place(next, contents->names[i].expression);
        out[count++].symbol = place(next, contents->names[i].symbol);
    }
    return count;
}

/* The name is a name expression or a qualified name. An extern "C" kernel's symbol leaves its namespace out. */
static const char *symbol_for(const struct image *image, const char *name)
{
    const struct name_pair *found;
    if (name_table_find(&image->by_expression, without_ampersand(name), &found))
        return found->value;
    size_t count = name_table_find(&image->symbols[SYMBOL_KERNEL].by_name, name, &found);
    if (count > 0)
        return count == 1 ? found->value : NULL;
    const char *scope_end = strrchr(name, ':');
    return scope_end ? scope_end + 1 : NULL;
}

static kiln_status index_notes(struct image *image)
{
    for (size_t i = image->name_count; i < image_names_and_notes(image); i++) {
        const char *key = image->names[i].expression;
        bool is_about_kernel = string_starts_with(key, SIGNATURE_PREFIX) || string_starts_with(key, FIELDS_PREFIX);
        const char *symbol = is_about_kernel ? symbol_for(image, strchr(key, ' ') + 1) : NULL;
        if (symbol)
            name_table_add(&image->kernel_notes, symbol, (const char *)&image->names[i]);
    }
    return name_table_sort(&image->kernel_notes);
}

static kiln_status index_names(struct image *image)
{
    for (int kind = 0; kind < SYMBOL_KINDS; kind++) {
        TRY(symbol_list_read(image->kind, image->code, image->code_size, kind, &image->symbols[kind].lowered, NULL));
        TRY(symbol_table_index(&image->symbols[kind]));
        image->footprint += symbol_table_footprint(&image->symbols[kind]);
    }
    for (size_t i = 0; i < image_names_and_notes(image); i++)
        name_table_add(&image->by_expression, without_ampersand(image->names[i].expression), image->names[i].symbol);
    TRY(name_table_sort(&image->by_expression));
    TRY(index_notes(image));
    if (image->kind == KILN_CODE_CUBIN)
        TRY(cubin_index_make(&image->kernels, image->code, image->code_size));
    image->footprint += image->by_expression.pairs.capacity + image->kernel_notes.pairs.capacity +
                        image->kernels.sections.pairs.capacity + image->kernels.records.pairs.capacity;
    return KILN_OK;
}

kiln_status image_create(const struct image *contents, struct image **out)
{
    const char *log = contents->log ? contents->log : "";
    size_t code_offset = aligned(sizeof(struct image) + contents->name_count * sizeof(struct lowered_name));
    size_t size = code_offset + contents->code_size + 1 + strlen(log) + 1;
    for (size_t i = 0; i < contents->name_count; i++)
        size += strlen(contents->names[i].expression) + strlen(contents->names[i].symbol) + 2;

    struct image *image = malloc(size);
    if (!image)
        return FAIL_NO_MEMORY();
    struct lowered_name *names = (struct lowered_name *)(image + 1);
    char *code = (char *)image + code_offset;
    char *next = code + contents->code_size + 1;

    memcpy(code, contents->code, contents->code_size);
    code[contents->code_size] = '\0';
    size_t name_count = place_names(contents, false, names, &next);
    size_t note_count = place_names(contents, true, names + name_count, &next);
    *image = (struct image){.kind = contents->kind,
                            .arch = contents->arch,
                            .code = code,
                            .code_size = contents->code_size,
                            .log = place(&next, log),
                            .names = names,
                            .name_count = name_count,
                            .note_count = note_count,
                            .footprint = size,
                            .references = 1};
    kiln_status status = index_names(image);
    if (status == KILN_OK)
        *out = image;
    else
        image_release(image);
    return status;
}

struct image *image_retain(struct image *image)
{
    ASSERT(image->references > 0);
    image->references++;
    return image;
}

void image_release(struct image *image)
{
    if (!image || --image->references > 0)
        return;
    if (image->watcher)
        image->watcher->forget(image->watcher);
    for (int kind = 0; kind < SYMBOL_KINDS; kind++) {
        symbol_table_free(&image->symbols[kind]);
        equivalents_free(image->equivalents[kind]);
    }
    buffer_free(&image->by_expression.pairs);
    buffer_free(&image->kernel_notes.pairs);
    buffer_free(&image->kernels.sections.pairs);
    buffer_free(&image->kernels.records.pairs);
    image_release(image->as_bundled);
    free(image);
}

void image_encode(const struct image *image, struct buffer *out)
{
    buffer_put_u32(out, image->kind);
    buffer_put_string(out, image->arch.sm ? arch_name(image->arch).text : "");
    buffer_put_bytes(out, image->code, image->code_size);
    buffer_put_string(out, image->log);
    buffer_put_u32(out, (uint32_t)image_names_and_notes(image));
    for (size_t i = 0; i < image_names_and_notes(image); i++) {
        buffer_put_string(out, image->names[i].expression);
        buffer_put_string(out, image->names[i].symbol);
    }
}

kiln_status image_decode(struct reader *reader, struct image **out)
{
    enum { SMALLEST_NAME = 2 * (sizeof(uint32_t) + 1) };
    struct image contents = {.kind = reader_u32(reader)};
    const char *arch = reader_string(reader);
    if (arch[0])
        TRY(arch_parse(arch, &contents.arch));
    contents.code = reader_bytes(reader, &contents.code_size);
    contents.log = reader_string(reader);
    contents.name_count = reader_count(reader, SMALLEST_NAME);

    struct lowered_name *names = calloc(contents.name_count + 1, sizeof *names);
    if (!names)
        return FAIL_NO_MEMORY();
    for (size_t i = 0; i < contents.name_count; i++) {
        names[i].expression = reader_string(reader);
        names[i].symbol = reader_string(reader);
    }
    contents.names = names;
    bool sound = !reader->failed && contents.kind >= KILN_CODE_CUBIN && contents.kind <= KILN_CODE_LIBRARY;
    kiln_status status = sound ? image_create(&contents, out) : FAIL(KILN_ERROR_INVALID, "the image is damaged");
    free(names);
    return status;
}
