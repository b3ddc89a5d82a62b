#include "workers/messages.h"

#include <stdlib.h>
#include <string.h>

enum { SMALLEST_STRING = sizeof(uint32_t) + 1, ANSWER_SIZE = 2 * sizeof(uint32_t) + sizeof(uint64_t) };

void message_arrays_free(struct message_arrays *arrays)
{
    while (arrays->count > 0)
        free(arrays->arrays[--arrays->count]);
}

/* Without memory, the count is 0 and the reader fails. */
static void *get_array(struct reader *reader, size_t item_size, size_t *count, struct message_arrays *arrays)
{
    *count = reader_count(reader, SMALLEST_STRING);
    void *array = arrays->arrays[arrays->count++] = calloc(*count + 1, item_size);
    if (!array) {
        *count = 0;
        reader->failed = true;
    }
    return array;
}

static kiln_status finish(const struct reader *reader)
{
    return reader->failed ? FAIL(KILN_ERROR_NO_MEMORY, "a message between kiln and its worker could not be read")
                          : KILN_OK;
}

static void put_strings(struct buffer *out, const char *const *texts, size_t count)
{
    buffer_put_u32(out, (uint32_t)count);
    for (size_t i = 0; i < count; i++)
        buffer_put_string(out, texts[i]);
}

static const char **get_strings(struct reader *reader, size_t *count, struct message_arrays *arrays)
{
    const char **texts = get_array(reader, sizeof *texts, count, arrays);
    for (size_t i = 0; i < *count; i++)
        texts[i] = reader_string(reader);
    return texts;
}

static void put_arch(struct buffer *out, struct arch arch)
{
    buffer_put_u32(out, arch.sm | (uint32_t)arch.suffix << 16 | (uint32_t)arch.ptx << 24);
}

static struct arch get_arch(struct reader *reader)
{
    uint32_t packed = reader_u32(reader);
    return (struct arch){.sm = (uint16_t)packed, .suffix = (char)(packed >> 16), .ptx = packed >> 24};
}

static char *get_path(struct reader *reader)
{
    const char *path = reader_string(reader);
    return path[0] ? (char *)path : NULL;
}

void message_put_setup(struct buffer *out, const struct setup *setup)
{
    const struct toolkit *toolkit = &setup->toolkit;
    buffer_put_u32(out, (uint32_t)setup->host);
    buffer_put_u64(out, setup->pch.heap);
    buffer_put_u64(out, setup->pch.top);
    buffer_put_string(out, toolkit->nvrtc_path);
    buffer_put_string(out, toolkit->builtins_path ? toolkit->builtins_path : "");
    buffer_put_string(out, toolkit->linker_path ? toolkit->linker_path : "");
    buffer_put_u32(out, toolkit->version);
    buffer_put_hash(out, toolkit->compiler_id);
    buffer_put_hash(out, toolkit->linker_id);
    put_strings(out, (const char *const *)toolkit->include_directories, toolkit->include_directory_count);
}

kiln_status message_get_setup(struct reader *reader, struct setup *setup, struct message_arrays *arrays)
{
    struct toolkit *toolkit = &setup->toolkit;
    setup->host = (pid_t)reader_u32(reader);
    setup->pch.heap = reader_u64(reader);
    setup->pch.top = reader_u64(reader);
    toolkit->nvrtc_path = (char *)reader_string(reader);
    toolkit->builtins_path = get_path(reader);
    toolkit->linker_path = get_path(reader);
    toolkit->version = reader_u32(reader);
    toolkit->compiler_id = reader_hash(reader);
    toolkit->linker_id = reader_hash(reader);
    toolkit->include_directories = (char **)get_strings(reader, &toolkit->include_directory_count, arrays);
    return finish(reader);
}

void message_put_compile(struct buffer *out, const struct compile_request *request)
{
    const struct compile_input *input = request->input;
    put_arch(out, request->arch);
    buffer_put_u32(out, request->output);
    buffer_put_u32(out, request->batch);
    buffer_put_u32(out, request->has_plain_kernels);
    put_strings(out, request->names, request->name_count);
    buffer_put_string(out, input->name);
    buffer_put_string(out, input->path ? input->path : "");
    buffer_put_string(out, input->text);
    buffer_put_string(out, input->outline ? input->outline : "");
    buffer_put_string(out, input->field_names ? input->field_names : "");
    buffer_put_hash(out, input->seed);
    buffer_put_u32(out, input->watched);
    buffer_put_u32(out, request->pch.role);
    buffer_put_string(out, request->pch.text ? request->pch.text : "");
    buffer_put_u64(out, request->pch.heap_size);
    buffer_put_string(out, request->pch.log ? request->pch.log : "");
    buffer_put_u32(out, (uint32_t)input->header_count);
    for (size_t i = 0; i < input->header_count; i++) {
        buffer_put_string(out, input->headers[i].name);
        buffer_put_string(out, input->headers[i].text);
    }
    buffer_put_u32(out, (uint32_t)input->option_count);
    for (size_t i = 0; i < input->option_count; i++) {
        buffer_put_string(out, input->options[i].text);
        buffer_put_u32(out, input->options[i].min_sm);
    }
}

kiln_status message_get_compile(struct reader *reader, struct compile_request *request, struct compile_input *input,
                                struct message_arrays *arrays)
{
    request->input = input;
    request->arch = get_arch(reader);
    request->output = reader_u32(reader);
    request->batch = reader_u32(reader);
    request->has_plain_kernels = reader_u32(reader);
    request->names = get_strings(reader, &request->name_count, arrays);
    input->name = reader_string(reader);
    input->path = get_path(reader);
    input->text = reader_string(reader);
    input->outline = reader_string(reader);
    input->field_names = reader_string(reader);
    input->seed = reader_hash(reader);
    input->watched = reader_u32(reader);
    request->pch.role = reader_u32(reader);
    request->pch.text = reader_string(reader);
    request->pch.heap_size = reader_u64(reader);
    request->pch.log = reader_string(reader);

    struct input_header *headers = get_array(reader, sizeof *headers, &input->header_count, arrays);
    for (size_t i = 0; i < input->header_count; i++) {
        headers[i].name = reader_string(reader);
        headers[i].text = reader_string(reader);
    }
    struct input_option *options = get_array(reader, sizeof *options, &input->option_count, arrays);
    for (size_t i = 0; i < input->option_count; i++) {
        options[i].text = reader_string(reader);
        options[i].min_sm = (uint16_t)reader_u32(reader);
    }
    input->headers = headers;
    input->options = options;
    return finish(reader);
}

void message_put_link(struct buffer *out, const struct link_request *request)
{
    put_arch(out, request->arch);
    buffer_put_u32(out, request->lto);
    buffer_put_string(out, request->name);
    put_strings(out, request->options, request->option_count);
    buffer_put_u32(out, (uint32_t)request->input_count);
    for (size_t i = 0; i < request->input_count; i++)
        image_encode(request->inputs[i], out);
}

kiln_status message_get_link(struct reader *reader, struct link_request *request, struct message_arrays *arrays)
{
    request->arch = get_arch(reader);
    request->lto = reader_u32(reader);
    request->name = reader_string(reader);
    request->options = get_strings(reader, &request->option_count, arrays);
    struct image **inputs = get_array(reader, sizeof *inputs, &request->input_count, arrays);
    request->inputs = inputs;
    for (size_t i = 0; i < request->input_count; i++)
        TRY(image_decode(reader, &inputs[i]));
    return finish(reader);
}

void message_put_question(struct buffer *out, const struct file_question *question)
{
    buffer_put_u32(out, question->call);
    buffer_put_string(out, question->path);
    buffer_put_string(out, question->includer);
}

kiln_status message_get_question(const struct buffer *frame, struct file_question *question)
{
    struct reader reader = {.data = frame->data, .size = frame->size};
    question->call = reader_u32(&reader);
    question->path = reader_string(&reader);
    question->includer = reader_string(&reader);
    return finish(&reader);
}

void message_put_answer(struct buffer *text, struct file_answer answer)
{
    buffer_put_u32(text, answer.kind);
    buffer_put_u32(text, answer.report_open);
    buffer_put_u64(text, answer.number);
}

kiln_status message_get_answer(struct buffer *frame, struct file_answer *answer)
{
    size_t size = frame->size < ANSWER_SIZE ? frame->size : ANSWER_SIZE;
    struct reader reader = {.data = frame->data + frame->size - size, .size = size};
    answer->kind = reader_u32(&reader);
    answer->report_open = reader_u32(&reader);
    answer->number = reader_u64(&reader);
    buffer_truncate(frame, frame->size - size);
    return finish(&reader);
}

void message_put_reply(struct buffer *out, kiln_status status, const struct compile_result *result)
{
    buffer_put_u32(out, status);
    if (status != KILN_OK) {
        buffer_put_string(out, kiln_error_message());
        return;
    }
    buffer_put_u32(out, result->bad_option);
    buffer_put_u32(out, result->must_split);
    buffer_put_u32(out, result->unwatched);
    buffer_put_u32(out, result->pch.served);
    buffer_put_u64(out, result->pch.size);
    buffer_put_u64(out, result->pch.nvrtc_address);
    buffer_put_u64(out, result->pch.heap_size);
    buffer_put_string(out, buffer_text(&result->log));
    buffer_put_u32(out, result->image != NULL);
    if (result->image)
        image_encode(result->image, out);
}

kiln_status message_get_reply(const struct buffer *frame, struct compile_result *result)
{
    struct reader reader = {.data = frame->data, .size = frame->size};
    kiln_status status = reader_u32(&reader);
    if (status != KILN_OK)
        return FAIL(status, "%s", reader_string(&reader));
    result->bad_option = reader_u32(&reader);
    result->must_split = reader_u32(&reader);
    result->unwatched = reader_u32(&reader);
    result->pch.served = reader_u32(&reader);
    result->pch.size = reader_u64(&reader);
    result->pch.nvrtc_address = reader_u64(&reader);
    result->pch.heap_size = reader_u64(&reader);
    buffer_printf(&result->log, "%s", reader_string(&reader));
    TRY(buffer_status(&result->log));
    if (reader_u32(&reader))
        TRY(image_decode(&reader, &result->image));
    return finish(&reader);
}
