#include "jobs/batching.h"

#include "base/table.h"
#include "jobs/burst.h"

/* Instantiations come in bursts, so one waits for a lull before it takes a compiler to itself. */
#define LULL (2 * MILLISECOND)
#define LONGEST_GATHERING (25 * MILLISECOND)

enum { JOBS_LOOKED_AT = 1024 };

static bool is_due(uint64_t time, uint64_t now, uint64_t *wake_at)
{
    if (time > now && time < *wake_at)
        *wake_at = time;
    return time <= now;
}

struct job *batching_take_lookup(struct scheduler *scheduler, uint64_t now, uint64_t *wake_at)
{
    struct job *job;
    ASSERT_LOCKED(&scheduler->lock);
    if (scheduler->lookup_count >= MAX_LOOKUPS)
        return NULL;
    DL_FOREACH (scheduler->stages[STAGE_LOOKUP], job) {
        /* A slow store may hold up every background lookup, so some threads are kept for blocked callers. */
        if (!job->urgent && scheduler->lookup_count >= MAX_BACKGROUND_LOOKUPS)
            return NULL;
        if (is_due(job->not_before, now, wake_at)) {
            job_move(scheduler, job, STAGE_LOOKING);
            break;
        }
    }
    return job;
}

/* ---- Which job ---- */

static bool have_one_source(const struct job *a, const struct job *b)
{
    return a->recipe->source == b->recipe->source && arch_equal(a->arch, b->arch);
}

/* Siblings are instantiations of one program for one architecture, which may share a compile. */
static bool are_siblings(const struct job *a, const struct job *b)
{
    return a != b && a->max_batch > 1 && b->max_batch > 1 && have_one_source(a, b);
}

static bool has_sibling_in(const struct scheduler *scheduler, const struct job *job, enum stage stage)
{
    const struct job *other;
    DL_FOREACH (scheduler->stages[stage], other)
        if (are_siblings(job, other))
            return true;
    return false;
}

/* NULL for a job that is built alone in any case. */
static struct program_history *history_if_batched(struct scheduler *scheduler, const struct job *job)
{
    if (job->max_batch == 1)
        return NULL;
    struct program_history *program = history_of(&scheduler->history, job->recipe->source, job->arch);
    return program->cannot_batch ? NULL : program;
}

/* When the job has waited long enough for company. */
static uint64_t gathered_at(struct scheduler *scheduler, const struct job *job, uint64_t now)
{
    const struct program_history *program = job->planned_batch ? NULL : history_if_batched(scheduler, job);
    uint64_t latest = job->created_at + LONGEST_GATHERING, lull = scheduler->last_instantiation_at + LULL;
    if (program && program->pch_question == PCH_BEING_ASKED)
        return NEVER; /* the thread that is asking looks at the queue when it has the answer */
    if (!program || latest <= now)
        return 0;
    if (lull > latest)
        return latest;
    if (lull <= now && (has_sibling_in(scheduler, job, STAGE_LOOKING) || has_sibling_in(scheduler, job, STAGE_LOOKUP)))
        return latest;
    return lull;
}

/* A link holds its inputs even when nobody holds the link. */
static bool is_idle(const struct job *job)
{
    const struct waiter *waiter;
    DL_FOREACH (job->waiters, waiter)
        if (!waiter->link || !waiter->link->recipe->is_idle)
            return false;
    return !job->urgent && (job->waiters || job->recipe->is_idle);
}

struct job *batching_next_to_build(struct scheduler *scheduler, uint64_t now, uint64_t *wake_at)
{
    /* A blocked caller gets one compiler more than background work does, unless the limit is the application's. */
    unsigned reserve = scheduler->common->options.max_compiles ? 0 : 1;
    bool urgent_only = scheduler->batch_count >= scheduler->capacity;
    bool has_live_job = false;
    struct job *job, *first_idle = NULL;

    ASSERT_LOCKED(&scheduler->lock);
    if (scheduler->batch_count >= scheduler->capacity + reserve)
        return NULL;
    DL_FOREACH (scheduler->stages[STAGE_QUEUED], job) {
        if (urgent_only && !job->urgent)
            return NULL;
        if (is_idle(job)) {
            first_idle = first_idle || !is_due(gathered_at(scheduler, job, now), now, wake_at) ? first_idle : job;
            continue;
        }
        if (is_due(gathered_at(scheduler, job, now), now, wake_at))
            return job;
        has_live_job = true;
        urgent_only |= job->urgent; /* background work must not take the compiler that this one is about to need */
    }
    return has_live_job ? NULL : first_idle;
}

/* ---- With which others ---- */

bool batching_must_ask_about_pch(struct scheduler *scheduler, const struct job *job)
{
    ASSERT_LOCKED(&scheduler->lock);
    const struct program_history *program = job->planned_batch ? NULL : history_if_batched(scheduler, job);
    return program && program->is_mostly_parsing && program->pch_question == PCH_NOT_ASKED &&
           has_sibling_in(scheduler, job, STAGE_QUEUED);
}

/* Gives one batch size to the job and to all its queued siblings. It is chosen once, since each batch that starts
 * leaves fewer compilers free, and would make the next one look better larger. */
static void plan_burst(struct scheduler *scheduler, struct job *first, struct program_history *program)
{
    struct job *job;
    struct burst burst = {.count = 1,
                          .max_batch = first->max_batch,
                          .compilers = scheduler->capacity,
                          .is_mostly_parsing = program->is_mostly_parsing,
                          .has_pch = program->has_pch};
    burst.free_compilers = scheduler->batch_count < burst.compilers ? burst.compilers - scheduler->batch_count : 1;
    DL_FOREACH (scheduler->stages[STAGE_QUEUED], job)
        burst.count += are_siblings(first, job);

    first->planned_batch = burst_batch_size(&burst);
    DL_FOREACH (scheduler->stages[STAGE_QUEUED], job)
        if (are_siblings(first, job))
            job->planned_batch = first->planned_batch;
    program->pch_question = PCH_NOT_ASKED;
}

static void add_to_batch(struct scheduler *scheduler, struct batch *batch, struct job *job)
{
    batch->jobs[batch->count++] = job;
    batch->live++;
    job->batch = batch;
    job_move(scheduler, job, STAGE_BUILDING);
}

/* Jobs that are being built count, since their batch may be split. The oldest job of a burst waits for no header, so
 * that the first result is no later than if it were alone. Nor does a batch, which needs only its one parse. */
static enum pch_demand demand_of(const struct scheduler *scheduler, const struct batch *batch)
{
    const struct job *first = batch->jobs[0];
    unsigned count = 0;
    bool is_oldest = true;
    if (!first->recipe->instantiation)
        return DEMAND_UNKNOWN;
    for (enum stage stage = STAGE_QUEUED; stage <= STAGE_BUILDING; stage++) {
        const struct job *job = scheduler->stages[stage];
        for (unsigned i = 0; job && i < JOBS_LOOKED_AT; i++, job = job->next) {
            count += have_one_source(first, job);
            is_oldest &= !have_one_source(first, job) || job->created_at >= first->created_at;
        }
    }
    if (count <= scheduler->capacity)
        return DEMAND_UNKNOWN;
    return batch->count == 1 && !is_oldest ? DEMAND_HEADER_FIRST : DEMAND_BURST;
}

void batching_fill(struct scheduler *scheduler, struct job *first, struct batch *batch)
{
    ASSERT_LOCKED(&scheduler->lock);
    struct program_history *program = history_if_batched(scheduler, first);
    if (program && !first->planned_batch)
        plan_burst(scheduler, first, program);
    size_t size = !program ? 1 : first->planned_batch < first->max_batch ? first->planned_batch : first->max_batch;
    bool urgent_only = scheduler->batch_count >= scheduler->capacity;
    struct job *job, *next;

    add_to_batch(scheduler, batch, first);
    DL_FOREACH_SAFE (scheduler->stages[STAGE_QUEUED], job, next) {
        if (batch->count == size || (urgent_only && !job->urgent))
            break;
        if (are_siblings(first, job) && job->max_batch >= size)
            add_to_batch(scheduler, batch, job);
    }
    /* One that is merely left over from its plan has no reason to wait for a header. */
    batch->demand = !program || batch->count > 1 ? demand_of(scheduler, batch) : DEMAND_UNKNOWN;
}

void batching_learn(struct scheduler *scheduler, const struct batch *batch)
{
    ASSERT_LOCKED(&scheduler->lock);
    if (batch->failed_check)
        history_of(&scheduler->history, batch->jobs[0]->recipe->source, batch->jobs[0]->arch)->cannot_batch = true;
}
