/* A worker that has corrupted its own memory may reply with anything, and a caller may link any bytes as a cubin. */
#include "compile/findings.h"
#include "workers/messages.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void read_reply(const uint8_t *data, size_t size)
{
    struct compile_result result = {0}, again = {0};
    struct buffer frame = {0};
    if (message_get_reply(&(struct buffer){.data = (char *)data, .size = size}, &result) == KILN_OK) {
        message_put_reply(&frame, KILN_OK, &result);
        if (message_get_reply(&frame, &again) != KILN_OK || !again.image != !result.image ||
            strcmp(buffer_text(&again.log), buffer_text(&result.log)) != 0)
            abort();
    }
    compile_result_free(&result);
    compile_result_free(&again);
    buffer_free(&frame);
}

static void read_jobs(const uint8_t *data, size_t size)
{
    const struct reader start = {.data = (const char *)data, .size = size};
    struct reader reader = start;
    struct message_arrays arrays = {0};
    struct link_request link = {0};
    message_get_compile(&reader, &(struct compile_request){0}, &(struct compile_input){0}, &arrays);
    message_arrays_free(&arrays);

    reader = start;
    if (message_get_link(&reader, &link, &arrays) == KILN_OK)
        find_duplicate(&link, &(const char *){NULL});
    for (size_t i = 0; i < link.input_count; i++)
        image_release(link.inputs[i]);
    message_arrays_free(&arrays);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    read_reply(data, size);
    message_get_question(&(struct buffer){.data = (char *)data, .size = size}, &(struct file_question){0});
    read_jobs(data, size);
    return 0;
}
