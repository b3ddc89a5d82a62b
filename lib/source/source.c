#include "source/source.h"

#include "base/file.h"
#include "base/thread.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

struct kiln_header_set {
    atomic_uint references;
    size_t count;
    kiln_header headers[];
};

struct source {
    atomic_uint references;
    kiln_program_desc desc;
    struct hash hash;
    bool includes;
    size_t block_count, size;
    void *blocks[];
};

static char *copy_text(const char *text, size_t size)
{
    return size ? strndup(text, size) : strdup(text);
}

kiln_status kiln_header_set_create(const kiln_header *headers, size_t count, kiln_header_set **out)
{
    kiln_header_set *set = *out = calloc(1, sizeof *set + count * sizeof *headers);
    if (!set)
        return FAIL_NO_MEMORY();
    set->references = 1;
    set->count = count;
    for (size_t i = 0; i < count; i++)
        set->headers[i] = (kiln_header){strdup(headers[i].name), copy_text(headers[i].text, headers[i].text_size), 0};
    return KILN_OK;
}

void kiln_header_set_release(kiln_header_set *set)
{
    if (!set || --set->references > 0)
        return;
    for (size_t i = 0; i < set->count; i++) {
        free((char *)set->headers[i].name);
        free((char *)set->headers[i].text);
    }
    free(set);
}

const kiln_header *header_set_headers(const kiln_header_set *set, size_t *count)
{
    *count = set->count;
    return set->headers;
}

struct hash header_set_hash(const kiln_header_set *set)
{
    struct hasher hasher;
    hasher_start(&hasher, "header set");
    for (size_t i = 0; i < set->count; i++) {
        hasher_string(&hasher, set->headers[i].name);
        hasher_string(&hasher, set->headers[i].text);
    }
    return hasher_finish(&hasher);
}

static void *keep(struct source *source, void *block)
{
    return source->blocks[source->block_count++] = block;
}

static void copy_headers(struct source *source, kiln_header *to, const kiln_header *from, size_t count)
{
    for (size_t i = 0; i < count; i++)
        to[source->desc.header_count++] = (kiln_header){keep(source, strdup(from[i].name)),
                                                        keep(source, copy_text(from[i].text, from[i].text_size)), 0};
}

static struct hash hash_description(const kiln_program_desc *desc)
{
    struct hasher hasher;
    hasher_start(&hasher, "source");
    hasher_string(&hasher, desc->name);
    hasher_string(&hasher, desc->source);
    hasher_strings(&hasher, desc->options, desc->option_count);
    hasher_strings(&hasher, desc->kernels, desc->kernel_count);
    hasher_number(&hasher, desc->flags);
    for (size_t i = 0; i < desc->header_count; i++) {
        hasher_string(&hasher, desc->headers[i].name);
        hasher_string(&hasher, desc->headers[i].text);
    }
    for (size_t i = 0; i < desc->arch_option_count; i++) {
        hasher_string(&hasher, desc->arch_options[i].min_arch);
        hasher_string(&hasher, desc->arch_options[i].option);
    }
    return hasher_finish(&hasher);
}

kiln_status source_create(struct env *env, const kiln_program_desc *desc, struct source **out)
{
    (void)env;
    *out = NULL;
    struct buffer file = {0};
    if (!desc->source == !desc->path)
        return FAIL(KILN_ERROR_INVALID, "set either source or path");
    int error = desc->path ? file_read(AT_FDCWD, desc->path, SIZE_MAX, &file, NULL) : 0;
    if (error)
        return FAIL(KILN_ERROR_INVALID, "cannot read %s: %s", desc->path, error_text(error));
    size_t count = desc->header_count;
    for (size_t i = 0; i < desc->header_set_count; i++)
        count += desc->header_sets[i]->count;
    struct source *source = calloc(1, sizeof *source + (8 + 2 * (count + desc->arch_option_count)) * sizeof(void *));
    if (!source)
        return FAIL_NO_MEMORY();
    kiln_header *headers = keep(source, calloc(count + 1, sizeof *headers));
    kiln_arch_option *arch_options = keep(source, calloc(desc->arch_option_count + 1, sizeof *arch_options));
    for (size_t i = 0; i < desc->arch_option_count; i++)
        arch_options[i] = (kiln_arch_option){keep(source, strdup(desc->arch_options[i].min_arch)),
                                             keep(source, strdup(desc->arch_options[i].option))};
    source->references = 1;
    source->desc = (kiln_program_desc){
        .struct_size = sizeof source->desc,
        .name = keep(source, strdup(desc->name   ? desc->name
                                    : desc->path ? desc->path
                                                 : "program.cu")),
        .source = keep(source, desc->path ? file.data : copy_text(desc->source, desc->source_size)),
        .options = keep(source, strings_copy(desc->options, desc->option_count)),
        .option_count = desc->option_count,
        .headers = headers,
        .arch_options = arch_options,
        .arch_option_count = desc->arch_option_count,
        .kernels = keep(source, strings_copy(desc->kernels, desc->kernel_count)),
        .kernel_count = desc->kernel_count,
        .flags = desc->flags,
    };
    copy_headers(source, headers, desc->headers, desc->header_count);
    for (size_t i = 0; i < desc->header_set_count; i++)
        copy_headers(source, headers, desc->header_sets[i]->headers, desc->header_sets[i]->count);
    source->hash = hash_description(&source->desc);
    source->includes = strstr(source->desc.source, "include") != NULL;
    source->size = sizeof *source + strlen(source->desc.source);
    *out = source;
    return KILN_OK;
}

struct source *source_retain(struct source *source)
{
    source->references++;
    return source;
}

void source_release(struct source *source)
{
    if (!source || --source->references > 0)
        return;
    for (size_t i = 0; i < source->block_count; i++)
        free(source->blocks[i]);
    free(source);
}

const kiln_program_desc *source_description(const struct source *source)
{
    return &source->desc;
}

struct hash source_hash(const struct source *source)
{
    return source->hash;
}

struct hash source_identity(const struct source *source)
{
    return source->hash;
}

size_t source_footprint(const struct source *source)
{
    return source->size;
}

bool source_is_current(struct source *source)
{
    return !source->includes;
}

struct arch source_arch(const struct source *source, struct arch arch)
{
    if ((source->desc.flags & KILN_PROGRAM_ARCH_SPECIFIC) && arch.sm >= 90 && !arch.suffix)
        arch.suffix = 'a';
    return arch;
}

void source_list_kernels(const struct source *source, bool templates_only, struct buffer *out)
{
    (void)source;
    (void)templates_only;
    (void)out;
}

kiln_status source_prepare(struct source *source, const struct toolkit *toolkit, struct compile_input **out)
{
    const kiln_program_desc *desc = &source->desc;
    size_t count = desc->option_count + desc->arch_option_count + toolkit->include_directory_count;
    struct compile_input *input = *out = calloc(1, sizeof *input + desc->header_count * sizeof(struct input_header) +
                                                       count * sizeof(struct input_option));
    if (!input)
        return FAIL_NO_MEMORY();
    struct input_header *headers = (struct input_header *)(input + 1);
    struct input_option *options = (struct input_option *)(headers + desc->header_count);
    *input = (struct compile_input){desc->name, desc->source, headers, desc->header_count, options, count, NULL, 0};
    for (size_t i = 0; i < desc->header_count; i++)
        headers[i] = (struct input_header){desc->headers[i].name, desc->headers[i].text};
    for (size_t i = 0; i < desc->option_count; i++)
        options++->text = strdup(desc->options[i]);
    for (size_t i = 0; i < desc->arch_option_count; i++) {
        struct arch arch = {0};
        arch_parse(desc->arch_options[i].min_arch, &arch);
        *options++ = (struct input_option){strdup(desc->arch_options[i].option), arch.sm};
    }
    for (size_t i = 0; i < toolkit->include_directory_count; i++)
        options++->text = string_printf("-I%s", toolkit->include_directories[i]);
    return KILN_OK;
}

void compile_input_free(struct compile_input *input)
{
    for (size_t i = 0; input && i < input->option_count; i++)
        free((char *)input->options[i].text);
    free(input);
}

kiln_status source_conclude(struct source *source, const struct toolkit *toolkit, const struct compile_input *input,
                            const struct compile_trace *trace, enum conclusion *conclusion, struct buffer *manifest)
{
    (void)toolkit;
    (void)input;
    (void)trace;
    *conclusion = source->includes ? CONCLUSION_UNTRACKED : CONCLUSION_TRACKED;
    buffer_put_u32(manifest, 0);
    return buffer_status(manifest);
}

bool source_adopt(struct source *source, const struct toolkit *toolkit, const void *manifest, size_t size,
                  struct buffer *why)
{
    (void)toolkit;
    (void)manifest;
    if (source->includes || size != 4)
        buffer_printf(why, "its headers cannot be checked");
    return !source->includes && size == 4;
}

bool manifest_digest(const void *manifest, size_t size, struct hash *digest)
{
    *digest = hash_bytes(manifest, size);
    return true;
}

bool manifest_make_portable(const void *manifest, size_t size, struct buffer *out)
{
    buffer_append(out, manifest, size);
    return !out->failed;
}
