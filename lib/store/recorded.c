#include "store/recorded.h"

#include <stdlib.h>

enum { SMALLEST_STRING = sizeof(uint32_t) + 1 };

/* Room for as many items as the next count says. */
static void *take_array(struct reader *body, size_t stored_size, size_t item_size, size_t *count)
{
    *count = reader_count(body, stored_size);
    void *items = calloc(*count + 1, item_size);
    if (!items) {
        body->failed = true;
        *count = 0;
    }
    return items;
}

static const char **take_strings(struct reader *body, size_t *count)
{
    const char **texts = take_array(body, SMALLEST_STRING, sizeof *texts, count);
    for (size_t i = 0; i < *count; i++)
        texts[i] = reader_string(body);
    return texts;
}

static struct hash *take_ids(struct reader *body, size_t *count)
{
    struct hash *ids = take_array(body, sizeof *ids, sizeof *ids, count);
    for (size_t i = 0; i < *count; i++)
        ids[i] = reader_hash(body);
    return ids;
}

static kiln_header *take_headers(struct reader *body, size_t *count)
{
    kiln_header *headers = take_array(body, 2 * SMALLEST_STRING, sizeof *headers, count);
    for (size_t i = 0; i < *count; i++) {
        headers[i].name = reader_string(body);
        headers[i].text = reader_bytes(body, &headers[i].text_size);
    }
    return headers;
}

static kiln_arch_option *take_arch_options(struct reader *body, size_t *count)
{
    kiln_arch_option *options = take_array(body, 2 * SMALLEST_STRING, sizeof *options, count);
    for (size_t i = 0; i < *count; i++) {
        options[i].min_arch = reader_string(body);
        options[i].option = reader_string(body);
    }
    return options;
}

static kiln_status conclude(const struct reader *body)
{
    return body->failed || body->size ? FAIL(KILN_ERROR_INVALID, "a chunk is malformed") : KILN_OK;
}

kiln_status recorded_headers_decode(struct reader body, kiln_header **headers, size_t *count)
{
    *headers = take_headers(&body, count);
    return conclude(&body);
}

kiln_status recorded_code_decode(struct reader body, kiln_fragment *out)
{
    *out = (kiln_fragment){.kind = reader_u32(&body)};
    out->data = reader_bytes(&body, &out->size);
    return conclude(&body);
}

kiln_status recorded_ready_decode(struct reader body, struct recorded_program *out)
{
    *out = (struct recorded_program){.desc = {.struct_size = sizeof out->desc, .name = reader_string(&body)}};
    out->desc.code = reader_bytes(&body, &out->desc.code_size);
    return conclude(&body);
}

kiln_status recorded_program_decode(struct reader body, struct recorded_program *out)
{
    kiln_program_desc *desc = &out->desc;
    *desc = (kiln_program_desc){.struct_size = sizeof *desc, .name = reader_string(&body)};
    const char *path = reader_string(&body), *source = reader_bytes(&body, &desc->source_size);
    desc->path = path[0] ? path : NULL;
    desc->source = path[0] && !desc->source_size ? NULL : source;
    desc->flags = reader_u64(&body);
    desc->options = take_strings(&body, &desc->option_count);
    desc->fixed_directories = take_strings(&body, &desc->fixed_directory_count);
    desc->kernels = take_strings(&body, &desc->kernel_count);
    desc->headers = take_headers(&body, &desc->header_count);
    desc->arch_options = take_arch_options(&body, &desc->arch_option_count);
    out->set_ids = take_ids(&body, &out->set_count);
    return conclude(&body);
}

void recorded_program_free(struct recorded_program *program)
{
    free((void *)program->desc.options);
    free((void *)program->desc.fixed_directories);
    free((void *)program->desc.kernels);
    free((void *)program->desc.headers);
    free((void *)program->desc.arch_options);
    free(program->set_ids);
}

kiln_status recorded_kernel_decode(struct reader body, struct recorded_kernel *out)
{
    *out = (struct recorded_kernel){.name = reader_string(&body), .link.struct_size = sizeof out->link};
    out->part_ids = take_ids(&body, &out->part_count);
    out->linked = reader_u32(&body) != 0;
    if (out->linked) {
        const char *name = reader_string(&body);
        out->link.name = name[0] ? name : NULL;
        out->link.flags = reader_u64(&body);
        out->link.options = take_strings(&body, &out->link.option_count);
    }
    body.failed |= !out->linked && out->part_count != 1;
    return conclude(&body);
}

void recorded_kernel_free(struct recorded_kernel *kernel)
{
    free(kernel->part_ids);
    free((void *)kernel->link.options);
}

bool recorded_tuned_decode(const struct record_chunk *chunk, struct hash *key, struct reader *body)
{
    struct reader reader = chunk->body;
    if (chunk->kind != CHUNK_CODE || reader_u32(&reader) != RECORDED_TUNED)
        return false;
    *key = reader_hash(&reader);
    *body = (struct reader){0};
    body->data = reader_bytes(&reader, &body->size);
    return !reader.failed;
}
