#include "worker.h"

#include "compile/compilers.h"
#include "precompile.h"
#include "workers/channel.h"

#include <poll.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    IDLE_MS = 3000,
    MAX_REQUESTS = 200, /* bounds whatever the compiler leaks */
};

struct task {
    int channel;
    struct reader reader;
    struct message_arrays arrays;
    struct buffer frame; /* for a question and its answer */
    struct compile_result result;
};

/* Nothing that NVRTC does without an answer is of use, so the worker ends if it gets none. */
static struct file_answer ask_host(void *user, const struct file_question *question, struct buffer *text_or_null)
{
    struct task *task = user;
    struct buffer *reply = text_or_null ? text_or_null : &task->frame;
    struct file_answer answer;
    enum frame type;
    buffer_truncate(&task->frame, 0);
    message_put_question(&task->frame, question);
    if (channel_send(task->channel, FRAME_QUESTION, &task->frame, NULL) != 0 ||
        channel_receive(task->channel, &type, reply, NULL) != 0 || message_get_answer(reply, &answer) != KILN_OK)
        _exit(1);
    return answer;
}

static kiln_status do_compile(const struct worker_state *state, struct task *task)
{
    struct compile_request request = {.toolkit = &state->setup.toolkit};
    struct compile_input input = {0};
    const struct file_server host = {ask_host, task};
    TRY(message_get_compile(&task->reader, &request, &input, &task->arrays));
    return request.pch.role == PCH_MAKE ? precompile(&state->nvrtc, &request, host, state->pch, &task->result)
                                        : run_nvrtc(&state->nvrtc, &request, host, state->pch, &task->result);
}

/* Some errors, such as a function that PTX defines a second time, nvJitLink only prints. */
static kiln_status link_and_listen(const struct nvjitlink *linker, const struct link_request *request,
                                   struct compile_result *result)
{
    char printed[4096] = "";
    int listener = memfd_create("kiln-linker", MFD_CLOEXEC);
    if (listener >= 0) {
        dup2(listener, STDERR_FILENO);
        close(listener);
    }
    TRY(run_nvjitlink(linker, request, result));
    if (pread(STDERR_FILENO, printed, sizeof printed - 1, 0) > 0 && strstr(printed, "error   :")) {
        image_release(result->image);
        result->image = NULL;
        buffer_printf(&result->log, "%s", printed);
    }
    return buffer_status(&result->log);
}

static kiln_status do_link(const struct worker_state *state, struct task *task)
{
    struct link_request request = {.toolkit = &state->setup.toolkit};
    struct nvjitlink linker;
    kiln_status status = message_get_link(&task->reader, &request, &task->arrays);
    if (status == KILN_OK)
        status = nvjitlink_load(request.toolkit, NULL, &linker);
    if (status == KILN_OK)
        status = link_and_listen(&linker, &request, &task->result);
    for (size_t i = 0; i < request.input_count; i++)
        image_release(request.inputs[i]);
    return status;
}

void worker_run(const struct worker_state *state, int channel)
{
    struct buffer request = {0};
    enum frame type;
    bool is_fit = true;
    for (int count = 0; count < MAX_REQUESTS && is_fit; count++) {
        if (poll(&(struct pollfd){.fd = channel, .events = POLLIN}, 1, IDLE_MS) <= 0 ||
            channel_receive(channel, &type, &request, NULL) != 0 ||
            channel_send(channel, FRAME_ACCEPTED, &(struct buffer){0}, NULL) != 0)
            break;

        struct task task = {.channel = channel, .reader = {.data = request.data, .size = request.size}};
        kiln_status status = type == FRAME_COMPILE ? do_compile(state, &task) : do_link(state, &task);
        buffer_truncate(&task.frame, 0);
        message_put_reply(&task.frame, status, &task.result);
        /* nvJitLink does not clean up after every error. */
        is_fit =
            channel_send(channel, FRAME_REPLY, &task.frame, NULL) == 0 && (type != FRAME_LINK || task.result.image);
        buffer_free(&task.frame);
        compile_result_free(&task.result);
        message_arrays_free(&task.arrays);
    }
    buffer_free(&request);
}
