/* Threads that take jobs from one queue, each with a stream of its own. */
#pragma once

#include <pthread.h>

#include "device.h"

enum { MAX_THREADS = 64 };

struct worker {
    struct pool *pool;
    pthread_t thread;
    CUstream stream;
    void *scratch; /* pinned, so that a kernel can write to it */
};

struct job {
    void (*run)(struct job *job, const struct worker *worker);
    struct job *next;
    bool busy;
};

struct pool {
    const struct device *device;
    struct worker workers[MAX_THREADS];
    int started;
    pthread_mutex_t lock; /* guards what follows, and each job's next and busy */
    pthread_cond_t queued, finished;
    struct job *first, *last;
    bool stopping;
};

/* Stop it even if starting failed. */
bool pool_start(struct pool *pool, const struct device *device, int threads, size_t scratch_size);
void pool_stop(struct pool *pool);

void pool_submit(struct pool *pool, struct job *job);
void pool_wait(struct pool *pool, struct job *job);
