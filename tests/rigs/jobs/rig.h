/* A cache whose compiles can be held at their start, through the log. */
#pragma once

#include "support/check.h"

#include <pthread.h>
#include <stdbool.h>

#define ARCH "sm_80"

struct rig {
    kiln_cache *cache;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool closed;
    int arrivals, passes;
    char started[4096]; /* each compile's message, in order */
};

/* What a build's callback saw. */
struct ending {
    _Atomic int calls;
    kiln_status status;
    char message[1024];
};

void rig_open(struct rig *rig, unsigned max_compiles);
void rig_open_on(struct rig *rig, unsigned max_compiles, const char *directory);
void rig_hold(struct rig *rig);
void rig_await(struct rig *rig, int arrivals);
void rig_resume(struct rig *rig);
void rig_let_one_pass(struct rig *rig);

void rig_await_queued(struct rig *rig, int count);  /* jobs that wait for a compiler */
void rig_await_waiters(struct rig *rig, int count); /* on the compiles that are held */
void rig_await_urgent(struct rig *rig);             /* a queued job that a caller has blocked on */

/* Starts the builds so that all are queued before the cache's one compiler is free. No other build is in progress. */
void rig_start_together(struct rig *rig, kiln_kernel *const *kernels, size_t count, const char *arch);

kiln_kernel *kernel_from(kiln_cache *cache, const char *source, const char *name);
void note_ending(void *ending, kiln_status status, const char *message);

/* A thread that blocks in kiln_kernel_compile. It takes over the kernel. */
struct caller {
    pthread_t thread;
    kiln_kernel *kernel;
    struct ending ending;
};

void caller_start(struct caller *caller, kiln_kernel *kernel);
kiln_status caller_finish(struct caller *caller);
