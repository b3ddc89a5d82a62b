#include "pool.h"

#include <string.h>

static void *work(void *argument)
{
    struct worker *worker = argument;
    struct pool *pool = worker->pool;
    pthread_mutex_lock(&pool->lock);
    while (pool->first || !pool->stopping) {
        struct job *job = pool->first;
        if (!job) {
            pthread_cond_wait(&pool->queued, &pool->lock);
            continue;
        }
        pool->first = job->next;
        pthread_mutex_unlock(&pool->lock);
        job->run(job, worker);
        pthread_mutex_lock(&pool->lock);
        job->busy = false;
        pthread_cond_broadcast(&pool->finished);
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

static bool start_worker(struct pool *pool, size_t scratch_size)
{
    struct worker *worker = &pool->workers[pool->started];
    worker->pool = pool;
    if (!CUDA_OK(cuStreamCreate, &worker->stream, CU_STREAM_NON_BLOCKING) ||
        !CUDA_OK(cuMemAllocHost, &worker->scratch, scratch_size))
        return false;
    int error = pthread_create(&worker->thread, NULL, work, worker);
    pool->started += error == 0;
    return error == 0 || FAIL("cannot start a thread: %s", strerror(error));
}

bool pool_start(struct pool *pool, const struct device *device, int threads, size_t scratch_size)
{
    *pool = (struct pool){.device = device,
                          .lock = PTHREAD_MUTEX_INITIALIZER,
                          .queued = PTHREAD_COND_INITIALIZER,
                          .finished = PTHREAD_COND_INITIALIZER};
    if (threads < 1 || threads > MAX_THREADS)
        return FAIL("an engine has 1 to %d threads, not %d", MAX_THREADS, threads);
    if (!device_enter(device))
        return false;
    while (pool->started < threads && start_worker(pool, scratch_size))
        ;
    device_leave();
    return pool->started == threads;
}

void pool_stop(struct pool *pool)
{
    if (!pool->device)
        return;
    pthread_mutex_lock(&pool->lock);
    pool->stopping = true;
    pthread_cond_broadcast(&pool->queued);
    pthread_mutex_unlock(&pool->lock);
    for (int i = 0; i < pool->started; i++)
        pthread_join(pool->workers[i].thread, NULL);
    if (!device_enter(pool->device))
        return;
    for (struct worker *worker = pool->workers; worker < pool->workers + MAX_THREADS; worker++) {
        if (worker->scratch)
            cuMemFreeHost(worker->scratch);
        if (worker->stream)
            cuStreamDestroy(worker->stream);
    }
    device_leave();
}

void pool_submit(struct pool *pool, struct job *job)
{
    pthread_mutex_lock(&pool->lock);
    job->busy = true;
    job->next = NULL;
    *(pool->first ? &pool->last->next : &pool->first) = job;
    pool->last = job;
    pthread_mutex_unlock(&pool->lock);
    pthread_cond_signal(&pool->queued);
}

void pool_wait(struct pool *pool, struct job *job)
{
    pthread_mutex_lock(&pool->lock);
    while (job->busy)
        pthread_cond_wait(&pool->finished, &pool->lock);
    pthread_mutex_unlock(&pool->lock);
}
