/* A job is the getting of one recipe's image for one architecture: who waits for it, and how it ends.
 *
 * All calls are made with the scheduler's lock held. A job that is LOOKING or BUILDING belongs to a builder thread,
 * which alone may free it. Nothing here starts or wakes a thread. */
#pragma once

#include "jobs/recipe.h"
#include "jobs/scheduler_private.h"
#include "pch/pch_demand.h"

enum { MAX_BATCH = 32 };

struct job {
    struct job *prev, *next; /* in its stage's list */
    enum stage stage;
    struct recipe *recipe;
    struct arch arch;
    bool avoid_bundles;
    struct arch_result *result; /* NULL once the job has ended, though a builder may still be at work on it */
    struct waiter *waiters;
    struct batch *batch;    /* while BUILDING */
    unsigned planned_batch; /* while QUEUED: the batch size that its burst was given, or 0 */
    unsigned blocked;       /* the sum of its waiters', and one for each caller who will block on it soon */
    bool urgent;            /* it stands ahead of background work, since `blocked` is not 0 */
    bool has_missed;        /* no store had its image, or that of one of its inputs */
    uint64_t created_at, not_before;
    unsigned seal; /* the cache's, when the job was asked for */
    char *asker;   /* under a seal, the name of the kernel that it was asked for; or NULL */

    /* The builder's own while it has the job. */
    unsigned deferrals; /* how often another process had the claim */
    uint64_t first_deferred_at;
    unsigned max_batch;
    struct image *image;
    struct failure *failure;
    enum stage next_stage;     /* if it has neither */
    struct buffer lto_options; /* see lto_options_for */

    size_t missing_inputs;
    struct waiter inputs[]; /* one for each of a link's */
};

/* Jobs that one call to the compiler serves. */
struct batch {
    struct job *jobs[MAX_BATCH];
    size_t count, live; /* live: not ended */
    atomic_bool cancelled;
    enum pch_demand demand;
    bool failed_check; /* as the attempt showed */
};

/* Finishes the waiter if the result is final. Otherwise adds it to the result's job, which it creates if need be. */
kiln_status job_join(struct scheduler *scheduler, struct recipe *recipe, struct arch_result *result,
                     const char *asker_or_null, struct waiter *waiter_or_null);
void job_move(struct scheduler *scheduler, struct job *job, enum stage stage);
/* A builder hands the job back: it ends with its image or its failure, or else goes to its next stage. */
void job_return(struct scheduler *scheduler, struct job *job);
void job_cancel(struct scheduler *scheduler, struct job *job);
/* Cancels its job too, if nobody else waits for that. */
void job_cancel_waiter(struct scheduler *scheduler, struct waiter *waiter);

/* Threads have blocked on it, or with a negative change have stopped. A link passes this on to its inputs. */
void job_count_blocked(struct scheduler *scheduler, struct job *job, int change);
void job_count_blocked_on_waiter(struct scheduler *scheduler, struct waiter *waiter, int change);

/* Drops the lock, and then calls the waiters that have finished. */
void job_unlock_and_notify(struct scheduler *scheduler);
