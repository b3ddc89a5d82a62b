#include "jobs/job.h"

#include "base/table.h"

#include <stdlib.h>
#include <string.h>

static void job_end(struct scheduler *scheduler, struct job *job, struct image *image, struct failure *failure);

/* ---- Its place in its stage ---- */

/* Of the background jobs that are queued, the first that was asked for after this one; or NULL. */
static struct job *first_younger(const struct scheduler *scheduler, const struct job *job)
{
    struct job *younger = NULL;
    while (younger != scheduler->first_background[STAGE_QUEUED]) {
        struct job *before = (younger ? younger : scheduler->stages[STAGE_QUEUED])->prev;
        if (before->created_at <= job->created_at)
            break;
        younger = before;
    }
    return younger;
}

/* At the end of the urgent jobs, or of the others. Those queue for a compiler in the order that they were asked for,
 * however long their lookups took, and also after their batch is split. */
static void enter_stage(struct scheduler *scheduler, struct job *job, enum stage stage)
{
    struct job *successor = job->urgent             ? scheduler->first_background[stage]
                            : stage == STAGE_QUEUED ? first_younger(scheduler, job)
                                                    : NULL;
    DL_PREPEND_ELEM(scheduler->stages[stage], successor, job);
    if (!job->urgent && successor == scheduler->first_background[stage])
        scheduler->first_background[stage] = job;
    job->stage = stage;
}

static void leave_stage(struct scheduler *scheduler, struct job *job)
{
    if (scheduler->first_background[job->stage] == job)
        scheduler->first_background[job->stage] = job->next;
    DL_DELETE(scheduler->stages[job->stage], job);
}

void job_move(struct scheduler *scheduler, struct job *job, enum stage stage)
{
    ASSERT_LOCKED(&scheduler->lock);
    leave_stage(scheduler, job);
    enter_stage(scheduler, job, stage);
}

/* Back to where it would be among the background jobs had nobody blocked on it. */
static void return_to_background(struct scheduler *scheduler, struct job *job)
{
    struct job **first = &scheduler->first_background[job->stage];
    leave_stage(scheduler, job);
    struct job *successor = *first;
    while (successor && successor->created_at <= job->created_at)
        successor = successor->next;
    DL_PREPEND_ELEM(scheduler->stages[job->stage], successor, job);
    if (successor == *first)
        *first = job;
}

void job_count_blocked(struct scheduler *scheduler, struct job *job, int change)
{
    ASSERT_LOCKED(&scheduler->lock);
    ASSERT(change >= 0 || job->blocked >= (unsigned)-change);
    job->blocked += (unsigned)change;
    if (!job->result || job->urgent == (job->blocked > 0))
        return;
    job->urgent = job->blocked > 0;
    if (job->urgent)
        job_move(scheduler, job, job->stage);
    else
        return_to_background(scheduler, job);
    for (size_t i = 0; i < job->recipe->input_count; i++)
        job_count_blocked_on_waiter(scheduler, &job->inputs[i], job->urgent ? 1 : -1);
}

void job_count_blocked_on_waiter(struct scheduler *scheduler, struct waiter *waiter, int change)
{
    if (!waiter->job)
        return;
    waiter->blocked += (unsigned)change;
    job_count_blocked(scheduler, waiter->job, change);
}

/* ---- Its waiters ---- */

static void detach(struct scheduler *scheduler, struct waiter *waiter)
{
    if (!waiter->job)
        return;
    DL_DELETE(waiter->job->waiters, waiter);
    job_count_blocked(scheduler, waiter->job, -(int)waiter->blocked);
    waiter->job = NULL;
}

static void finish(struct scheduler *scheduler, struct waiter *waiter, struct image *image, struct failure *failure)
{
    detach(scheduler, waiter);
    waiter->image = image;
    if (!waiter->link) {
        waiter->failure = failure_retain(failure);
        DL_APPEND(scheduler->finished, waiter);
    } else if (failure) {
        job_end(scheduler, waiter->link, NULL, failure);
    } else if (--waiter->link->missing_inputs == 0) {
        job_move(scheduler, waiter->link, STAGE_LOOKUP);
    }
}

static void note_miss(struct scheduler *scheduler, struct job *job)
{
    struct waiter *waiter, *next;
    job->has_missed = true;
    DL_FOREACH_SAFE (job->waiters, waiter, next) {
        if (waiter->link)
            note_miss(scheduler, waiter->link);
        else if (waiter->ends_at_miss)
            finish(scheduler, waiter, NULL, NULL);
    }
}

void job_cancel_waiter(struct scheduler *scheduler, struct waiter *waiter)
{
    ASSERT_LOCKED(&scheduler->lock);
    struct job *job = waiter->job;
    if (!job)
        return;
    if (waiter->link)
        detach(scheduler, waiter);
    else
        finish(scheduler, waiter, NULL, failure_cancelled());
    if (!job->waiters)
        job_cancel(scheduler, job);
}

void job_unlock_and_notify(struct scheduler *scheduler)
{
    struct waiter *finished = scheduler->finished, *waiter, *next;
    scheduler->finished = NULL;
    mutex_unlock(&scheduler->lock);
    DL_FOREACH_SAFE (finished, waiter, next) {
        ASSERT_NO_LOCKS();
        waiter->finished(waiter);
    }
}

/* ---- Its end ---- */

static void job_free(struct scheduler *scheduler, struct job *job)
{
    ASSERT(!job->result && !job->waiters && !job->batch);
    leave_stage(scheduler, job);
    image_release(job->image);
    failure_release(job->failure);
    buffer_free(&job->lto_options);
    recipe_release(job->recipe);
    free(job->asker);
    free(job);
}

static void job_end(struct scheduler *scheduler, struct job *job, struct image *image, struct failure *failure)
{
    struct arch_result *result = job->result;
    bool cancelled = failure == failure_cancelled();
    ASSERT_LOCKED(&scheduler->lock);
    if (!result)
        return;
    job->result = NULL;
    result->job = NULL;
    job->recipe->attempts--;
    if (!cancelled)
        recipe_set_result(job->recipe, result, image, failure);
    /* A caller who polls may try again at once the first time, and then after 1, 2, 4 and up to 64 seconds. */
    if (failure && !cancelled) {
        unsigned repeats = result->failed_attempts++;
        result->reported = job->waiters != NULL;
        result->retry_at = repeats == 0 ? 0 : clock_now() + (SECOND << (repeats < 7 ? repeats - 1 : 6));
    }

    for (size_t i = 0; i < job->recipe->input_count; i++) {
        if (cancelled)
            job_cancel_waiter(scheduler, &job->inputs[i]);
        else
            detach(scheduler, &job->inputs[i]);
    }
    while (job->waiters)
        finish(scheduler, job->waiters, image, failure);
    if (job->batch && --job->batch->live == 0)
        job->batch->cancelled = true;
    if (job->stage != STAGE_LOOKING && job->stage != STAGE_BUILDING)
        job_free(scheduler, job);
}

void job_cancel(struct scheduler *scheduler, struct job *job)
{
    job_end(scheduler, job, NULL, failure_cancelled());
}

void job_return(struct scheduler *scheduler, struct job *job)
{
    ASSERT(job->stage == STAGE_LOOKING || job->stage == STAGE_BUILDING);
    job->batch = NULL;
    job->planned_batch = 0;
    if (job->image || job->failure)
        job_end(scheduler, job, job->image, job->failure);
    if (!job->result) {
        job_free(scheduler, job);
        return;
    }
    note_miss(scheduler, job);
    /* Another process has the claim. Look for its result every 10 ms at first, and every 100 ms in the end. */
    if (job->next_stage == STAGE_LOOKUP)
        job->not_before = clock_now() + (job->deferrals < 10 ? job->deferrals : 10) * 10 * MILLISECOND;
    job_move(scheduler, job, job->next_stage);
}

/* ---- Its start ---- */

static kiln_status request_input(struct scheduler *scheduler, struct job *link, size_t index)
{
    const struct link_input *input = &link->recipe->inputs[index];
    struct waiter *waiter = &link->inputs[index];
    struct arch_result *result;

    *waiter = (struct waiter){.blocked = link->urgent, .image = input->code, .link = link};
    if (!input->recipe)
        return KILN_OK;
    TRY(recipe_arch_result(input->recipe, link->arch, &result));
    link->missing_inputs++;
    return job_join(scheduler, input->recipe, result, link->asker, waiter);
}

/* The job may end, and be freed, before this returns. */
static void request_inputs(struct scheduler *scheduler, const struct recipe *recipe, struct arch_result *result)
{
    result->job->missing_inputs = 1; /* so that inputs which are ready cannot start the link before all are asked for */
    for (size_t i = 0; result->job && i < recipe->input_count; i++) {
        kiln_status status = request_input(scheduler, result->job, i);
        if (status != KILN_OK) {
            struct failure *failure = failure_create(status, false);
            job_end(scheduler, result->job, NULL, failure);
            failure_release(failure);
            return;
        }
    }
    if (result->job && --result->job->missing_inputs == 0)
        job_move(scheduler, result->job, STAGE_LOOKUP);
}

static kiln_status job_create(struct scheduler *scheduler, struct recipe *recipe, struct arch_result *result,
                              const char *asker)
{
    struct job *job = calloc(1, sizeof *job + recipe->input_count * sizeof job->inputs[0]);
    if (!job)
        return FAIL_NO_MEMORY();
    job->recipe = recipe_retain(recipe);
    job->arch = result->arch;
    job->avoid_bundles = result->avoid_bundles;
    job->result = result;
    job->created_at = clock_now();
    job->seal = scheduler->common->seal;
    job->asker = job->seal && asker ? strdup(asker) : NULL; /* only a message is the poorer if this fails */
    job->max_batch = recipe_can_batch(recipe) && !job->arch.ptx ? MAX_BATCH : 1;
    enter_stage(scheduler, job, STAGE_INPUTS);

    if (recipe_can_batch(recipe))
        scheduler->last_instantiation_at = job->created_at;
    recipe_set_result(recipe, result, NULL, NULL);
    result->job = job;
    recipe->attempts++;
    COUNTER(scheduler->common, memory_misses)++;
    return KILN_OK;
}

kiln_status job_join(struct scheduler *scheduler, struct recipe *recipe, struct arch_result *result, const char *asker,
                     struct waiter *waiter)
{
    ASSERT_LOCKED(&scheduler->lock);
    if (arch_result_is_final(result)) {
        COUNTER(scheduler->common, memory_hits)++;
        if (waiter)
            finish(scheduler, waiter, result->image, result->failure);
        return KILN_OK;
    }
    if (scheduler->stopping)
        return failure_report(failure_cancelled());

    bool is_new = !result->job;
    if (is_new)
        TRY(job_create(scheduler, recipe, result, asker));
    struct job *job = result->job;
    if (waiter) {
        waiter->job = job;
        DL_APPEND(job->waiters, waiter);
        job_count_blocked(scheduler, job, (int)waiter->blocked);
    }
    if (waiter && job->has_missed && (waiter->link || waiter->ends_at_miss))
        note_miss(scheduler, job);
    if (is_new)
        request_inputs(scheduler, recipe, result);
    return KILN_OK;
}
