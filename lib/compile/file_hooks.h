/* Standing between NVRTC and the C library's file calls, so that a watch (headers/watch.h) answers them. */
#pragma once

#include "base/buffer.h"
#include "headers/file_question.h"

/* Included before all else. If NVRTC reports that it is missing, its file calls do not come here. */
#define CANARY_PATH MADE_UP_PATH "watched.h"
/* What NVRTC calls the precompiled header. */
#define PCH_PATH MADE_UP_PATH "header.pch"

/* The watch, or a way to reach it from another process. As watch_answer. */
struct file_server {
    struct file_answer (*answer)(void *user, const struct file_question *question, struct buffer *text);
    void *user;
};

/* Where a precompiled header is. */
struct pch_place {
    int file;      /* -1 if there is none */
    uint64_t heap; /* the address that is kept free for NVRTC's heap; 0 to leave that to the kernel */
};

/* One call of NVRTC. The caller sets the first four fields, and zeroes the rest. */
struct file_hooks {
    struct file_server server;
    const char *main_path; /* of the program's own text */
    struct pch_place pch;

    bool read_canary; /* so no precompiled header stood for it */
    bool failed;      /* for want of memory */
    struct hooked_file *files;
    struct hooked_stream *streams; /* that are open, the newest first */
};

/* Redirects the file calls of the library that holds this function, for good. So it must not be one that the
 * application uses. Outside the two calls below, they go on to the C library. */
void file_hooks_install(const void *function);

/* Between these, the calling thread's file calls from that library go to the server. */
void file_hooks_begin(struct file_hooks *hooks);
void file_hooks_end(struct file_hooks *hooks);
