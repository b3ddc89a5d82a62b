/* kiln-worker: a server's start. */
#include "address_plan.h"
#include "spawner.h"

#include "base/thread.h"
#include "compile/file_hooks.h"
#include "workers/channel.h"

#include <dirent.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PCH_IDLE_MS = 5 * 60 * 1000 };

static bool say_hello(struct buffer *frame)
{
    enum frame type;
    buffer_printf(frame, "%s", WORKER_VERSION);
    return channel_send(SERVER_CHANNEL, FRAME_HELLO, frame, NULL) == 0 &&
           channel_receive(SERVER_CHANNEL, &type, frame, NULL) == 0 && type == FRAME_SETUP;
}

static kiln_status set_up(struct worker_state *state, const struct buffer *frame, struct message_arrays *arrays)
{
    TRY(message_get_setup(&(struct reader){.data = frame->data, .size = frame->size}, &state->setup, arrays));
    const struct pch_setup *pch = &state->setup.pch;
    struct address_plan plan;
    if (pch->heap && channel_receive_descriptor(SERVER_CHANNEL, &state->pch.file) != 0)
        return FAIL(KILN_ERROR_UNAVAILABLE, "kiln-worker did not receive the precompiled header's file");
    bool is_placing = pch->heap && address_plan_begin(&plan, pch->heap, pch->top);
    TRY(nvrtc_load(&state->setup.toolkit, NULL, &state->nvrtc));
    if (is_placing && address_plan_end(&plan, state->nvrtc.compile))
        state->pch.heap = pch->heap;
    file_hooks_install(state->nvrtc.compile);
    return KILN_OK;
}

/* Every worker is forked from this thread, and so has its large stack. */
static void *serve(void *unused)
{
    struct worker_state state = {.pch.file = -1};
    struct message_arrays arrays = {0};
    struct buffer setup = {0}, reply = {0};
    (void)unused;
    if (!say_hello(&setup))
        _exit(1);
    kiln_status status = set_up(&state, &setup, &arrays);
    message_put_reply(
        &reply, status,
        &(struct compile_result){.pch.nvrtc_address = state.pch.heap ? (uintptr_t)state.nvrtc.compile : 0});
    if (channel_send(SERVER_CHANNEL, FRAME_REPLY, &reply, NULL) == 0 && status == KILN_OK)
        spawner_run(&state, SERVER_CHANNEL, state.setup.pch.heap ? PCH_IDLE_MS : -1);
    _exit(0);
}

/* Page faults are much of a compile's time, so the heap is kept between jobs and is in huge pages where it can be. */
static void prepare_heap(void)
{
    enum { HEAP_STEP = 384 << 20, HUGE_PAGE = 2 << 20 };
    mallopt(M_ARENA_MAX, 1);
    /* Under a tight limit, what the heap reserves would be missing for NVRTC's own mappings. */
    if (address_space_limit() / 8 < HEAP_STEP)
        return;
    mallopt(M_MMAP_THRESHOLD, 32 << 20);
    mallopt(M_TRIM_THRESHOLD, 2 * HEAP_STEP);
    mallopt(M_TOP_PAD, HEAP_STEP);

    uintptr_t start = ((uintptr_t)sbrk(0) + HUGE_PAGE) & ~(uintptr_t)(HUGE_PAGE - 1);
    void *volatile growth = malloc(HUGE_PAGE);
    free(growth);
    uintptr_t end = (uintptr_t)sbrk(0);
    if (end > start)
        madvise((void *)start, end - start, MADV_HUGEPAGE);
    mallopt(M_TOP_PAD, 8 * HUGE_PAGE);
}

/* Or the host's pipes and locks would stay open for as long as the server lives. glibc 2.28 has no closefrom. */
static void close_inherited_descriptors(void)
{
    DIR *listing = opendir("/proc/self/fd");
    if (!listing)
        return;
    for (struct dirent *entry; (entry = readdir(listing));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        if (fd > SERVER_CHANNEL && fd != dirfd(listing))
            close(fd);
    }
    closedir(listing);
}

int main(int argc, char **argv)
{
    struct stat channel;
    pthread_t thread;
    if (argc > 1 || fstat(SERVER_CHANNEL, &channel) != 0 || !S_ISSOCK(channel.st_mode)) {
        fprintf(stderr, "%s %s: the kiln library starts this program itself\n", argv[0], WORKER_VERSION);
        return 2;
    }
    address_plan_suit_stack(argv);
    close_inherited_descriptors();
    signal(SIGCHLD, SIG_DFL);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    prepare_heap();
    if (thread_start(&thread, "kiln-worker", serve, NULL) == KILN_OK)
        pthread_join(thread, NULL);
    return 1;
}
