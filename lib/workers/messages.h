/* What the frames between the host and its workers hold. Both ends are of one version. */
#pragma once

#include "compile/request.h"

#include <sys/types.h>

/* The number changes with anything in this file or in channel.h. */
#define WORKER_VERSION KILN_VERSION " (protocol 4)"

/* A decoded message points into the frame, and into arrays that are kept here. */
struct message_arrays {
    void *arrays[3];
    size_t count;
};

void message_arrays_free(struct message_arrays *arrays);

/* For a server whose workers make and use one precompiled header. */
struct pch_setup {
    int file;      /* it follows the frame */
    uint64_t heap; /* where to put the header's heap; 0 for any other server */
    uint64_t top;  /* where to have NVRTC end */
};

struct setup {
    pid_t host;
    struct toolkit toolkit;
    struct pch_setup pch;
};

void message_put_setup(struct buffer *out, const struct setup *setup);
kiln_status message_get_setup(struct reader *reader, struct setup *setup, struct message_arrays *arrays);

void message_put_compile(struct buffer *out, const struct compile_request *request);
kiln_status message_get_compile(struct reader *reader, struct compile_request *request, struct compile_input *input,
                                struct message_arrays *arrays);

void message_put_link(struct buffer *out, const struct link_request *request);
/* The caller releases the inputs, after a failure too. */
kiln_status message_get_link(struct reader *reader, struct link_request *request, struct message_arrays *arrays);

void message_put_question(struct buffer *out, const struct file_question *question);
kiln_status message_get_question(const struct buffer *frame, struct file_question *question);
/* The answer goes after the file's text, which is in the buffer already. Getting it leaves just that text. */
void message_put_answer(struct buffer *text, struct file_answer answer);
kiln_status message_get_answer(struct buffer *frame, struct file_answer *answer);

/* A failure takes the thread's message along, and brings it to the thread that decodes it. */
void message_put_reply(struct buffer *out, kiln_status status, const struct compile_result *result);
kiln_status message_get_reply(const struct buffer *frame, struct compile_result *result);
