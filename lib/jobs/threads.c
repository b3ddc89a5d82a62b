/* The threads that look images up and see compiles through. One starts whenever work finds the others busy. */
#include "jobs/job_steps.h"

#include "base/table.h"
#include "jobs/batching.h"
#include "jobs/dispatch.h"

#include <stdlib.h>

struct builder {
    struct builder *next;
    pthread_t thread;
};

static bool has_waiting_jobs(const struct scheduler *scheduler)
{
    return scheduler->stages[STAGE_LOOKUP] || scheduler->stages[STAGE_QUEUED];
}

/* Drops the lock, and leaves another thread awake for whatever else is waiting. */
static void leave_for_work(struct scheduler *scheduler)
{
    scheduler->idle_count--;
    if (has_waiting_jobs(scheduler))
        threads_wake(scheduler);
    mutex_unlock(&scheduler->lock);
}

/* A waiter's callback may be slow, so this thread counts as busy until they have all returned. */
static void become_idle(struct scheduler *scheduler)
{
    if (scheduler->finished) {
        if (has_waiting_jobs(scheduler))
            pthread_cond_signal(&scheduler->work);
        job_unlock_and_notify(scheduler);
        mutex_lock(&scheduler->lock);
    }
    scheduler->idle_count++;
}

static void look_up(struct scheduler *scheduler, struct job *job)
{
    scheduler->lookup_count++;
    leave_for_work(scheduler);
    lookup_run(scheduler, job);
    mutex_lock(&scheduler->lock);
    scheduler->lookup_count--;
    job_return(scheduler, job);
    become_idle(scheduler);
}

/* The answer may take a look at the disk. The job stays in the queue meanwhile, and may be cancelled. */
static void ask_about_pch(struct scheduler *scheduler, const struct job *job)
{
    struct source *source = source_retain(job->recipe->source);
    struct arch arch = job->arch;
    history_of(&scheduler->history, source, arch)->pch_question = PCH_BEING_ASKED;
    leave_for_work(scheduler);
    bool has_pch = dispatch_has_pch(scheduler->dispatcher, source, scheduler->toolkit, arch);
    mutex_lock(&scheduler->lock);
    struct program_history *program = history_of(&scheduler->history, source, arch);
    program->pch_question = PCH_ANSWERED;
    program->has_pch = has_pch;
    source_release(source);
    become_idle(scheduler);
}

static void build(struct scheduler *scheduler, struct job *first)
{
    struct batch batch = {0};
    batching_fill(scheduler, first, &batch);
    scheduler->batch_count++;
    leave_for_work(scheduler);
    attempt_build(scheduler, &batch);
    mutex_lock(&scheduler->lock);
    scheduler->batch_count--;
    batching_learn(scheduler, &batch);
    for (size_t i = 0; i < batch.count; i++)
        job_return(scheduler, batch.jobs[i]);
    become_idle(scheduler);
}

static void *run(void *argument)
{
    struct scheduler *scheduler = argument;
    mutex_lock(&scheduler->lock);
    while (!scheduler->stopping) {
        uint64_t now = clock_now(), wake_at = NEVER;
        struct job *job;
        if ((job = batching_take_lookup(scheduler, now, &wake_at)))
            look_up(scheduler, job);
        else if (!(job = batching_next_to_build(scheduler, now, &wake_at)))
            condition_wait_until(&scheduler->work, &scheduler->lock, wake_at);
        else if (batching_must_ask_about_pch(scheduler, job))
            ask_about_pch(scheduler, job);
        else
            build(scheduler, job);
    }
    mutex_unlock(&scheduler->lock);
    return NULL;
}

static kiln_status add_builder(struct scheduler *scheduler)
{
    struct builder *builder = malloc(sizeof *builder);
    if (!builder)
        return FAIL_NO_MEMORY();
    kiln_status status = thread_start(&builder->thread, "kiln-build", run, scheduler);
    if (status != KILN_OK) {
        free(builder);
        return status;
    }
    LL_PREPEND(scheduler->builders, builder);
    scheduler->builder_count++;
    scheduler->idle_count++;
    return KILN_OK;
}

kiln_status threads_start_first(struct scheduler *scheduler)
{
    ASSERT_LOCKED(&scheduler->lock);
    return scheduler->builder_count > 0 || scheduler->stopping ? KILN_OK : add_builder(scheduler);
}

void threads_wake(struct scheduler *scheduler)
{
    ASSERT_LOCKED(&scheduler->lock);
    pthread_cond_signal(&scheduler->work);
    if (scheduler->idle_count == 0 && scheduler->builder_count <= scheduler->capacity + MAX_LOOKUPS &&
        !scheduler->stopping)
        (void)add_builder(scheduler);
}

void threads_join(struct scheduler *scheduler)
{
    struct builder *builder, *next;
    ASSERT_NOT_LOCKED(&scheduler->lock);
    ASSERT(scheduler->stopping);
    LL_FOREACH_SAFE (scheduler->builders, builder, next) {
        pthread_join(builder->thread, NULL);
        free(builder);
    }
}
