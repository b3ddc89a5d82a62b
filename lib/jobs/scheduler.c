#include "jobs/scheduler.h"

#include "base/nvtx.h"
#include "base/table.h"
#include "base/wait.h"
#include "cuda/carried_headers.h"
#include "jobs/dispatch.h"
#include "jobs/job_steps.h"
#include "store/tiers.h"

#include <stdlib.h>

kiln_status scheduler_create(struct common *common, struct scheduler **out)
{
    struct scheduler *scheduler = calloc(1, sizeof *scheduler);
    if (!scheduler)
        return FAIL_NO_MEMORY();
    scheduler->common = common;
    pthread_mutex_init(&scheduler->lock, NULL);
    condition_init(&scheduler->work);

    kiln_status status = tiers_create(common, &scheduler->tiers);
    if (status == KILN_OK)
        status = dispatch_create(common, &scheduler->dispatcher);
    if (status == KILN_OK)
        *out = scheduler;
    else
        scheduler_destroy(scheduler);
    return status;
}

/* Links go first, so that ending a later job cannot free another. */
static void cancel_all(struct scheduler *scheduler)
{
    struct job *job, *next;
    while (scheduler->stages[STAGE_INPUTS])
        job_cancel(scheduler, scheduler->stages[STAGE_INPUTS]);
    for (int stage = 0; stage < STAGE_COUNT; stage++)
        DL_FOREACH_SAFE (scheduler->stages[stage], job, next)
            job_cancel(scheduler, job);
}

void scheduler_destroy(struct scheduler *scheduler)
{
    mutex_lock(&scheduler->lock);
    scheduler->stopping = true;
    cancel_all(scheduler);
    pthread_cond_broadcast(&scheduler->work);
    job_unlock_and_notify(scheduler);
    threads_join(scheduler);

    if (scheduler->dispatcher)
        dispatch_destroy(scheduler->dispatcher);
    if (scheduler->tiers)
        tiers_destroy(scheduler->tiers);
    if (scheduler->toolkit)
        carried_headers_free(scheduler->toolkit->carried);
    toolkit_free(scheduler->toolkit);
    pthread_cond_destroy(&scheduler->work);
    pthread_mutex_destroy(&scheduler->lock);
    free(scheduler);
}

struct tiers *scheduler_tiers(struct scheduler *scheduler)
{
    return scheduler->tiers;
}

kiln_status scheduler_describe(struct scheduler *scheduler, kiln_compiler_info *info)
{
    const struct toolkit *toolkit;
    TRY(lookup_find_toolkit(scheduler, &toolkit));
    info->nvrtc_path = toolkit->nvrtc_path;
    info->nvrtc_version = toolkit->version;
    info->workers =
        dispatch_uses_workers(scheduler->dispatcher, toolkit) ? dispatch_capacity(scheduler->dispatcher) : 0;
    info->in_process_reason = info->workers ? NULL : dispatch_in_process_reason(scheduler->dispatcher);
    return KILN_OK;
}

/* Starts or joins the job, and sees that a thread takes it. */
static kiln_status join(struct scheduler *scheduler, struct image_request request, struct arch_result *result,
                        struct waiter *waiter_or_null)
{
    bool is_new = !result->job && !arch_result_is_final(result);
    if (is_new)
        TRY(threads_start_first(scheduler));
    kiln_status status = job_join(scheduler, request.recipe, result, request.asker, waiter_or_null);
    /* A link may have queued some of its inputs, even if it failed. */
    if (is_new || (result->job && waiter_or_null && waiter_or_null->blocked))
        threads_wake(scheduler);
    return status;
}

kiln_status scheduler_request(struct scheduler *scheduler, struct image_request request, struct waiter *waiter_or_null)
{
    struct arch_result *result;
    mutex_lock(&scheduler->lock);
    kiln_status status = recipe_arch_result(request.recipe, request.arch, &result);
    if (status == KILN_OK)
        status = join(scheduler, request, result, waiter_or_null);
    job_unlock_and_notify(scheduler);
    return status;
}

kiln_status scheduler_request_urgently(struct scheduler *scheduler, struct image_request request)
{
    struct arch_result *result;
    mutex_lock(&scheduler->lock);
    kiln_status status = recipe_arch_result(request.recipe, request.arch, &result);
    if (status == KILN_OK)
        status = join(scheduler, request, result, NULL);
    if (status == KILN_OK && result->job) {
        job_count_blocked(scheduler, result->job, 1);
        threads_wake(scheduler);
    }
    job_unlock_and_notify(scheduler);
    return status;
}

void scheduler_abandon(struct scheduler *scheduler, struct image_request request)
{
    mutex_lock(&scheduler->lock);
    for (struct arch_result *result = request.recipe->results; result; result = result->next)
        if (arch_equal(result->arch, request.arch) && result->job && !result->job->waiters)
            job_cancel(scheduler, result->job);
    job_unlock_and_notify(scheduler);
}

struct blocked_caller {
    struct waiter waiter;
    pthread_mutex_t lock;
    pthread_cond_t woken;
    bool finished;
};

static void wake(struct waiter *waiter)
{
    struct blocked_caller *caller = (struct blocked_caller *)waiter;
    mutex_lock(&caller->lock);
    caller->finished = true;
    pthread_cond_signal(&caller->woken);
    mutex_unlock(&caller->lock);
}

/* The waiter has finished when this returns, whatever it returns. */
static kiln_status await(struct scheduler *scheduler, struct blocked_caller *caller)
{
    mutex_lock(&caller->lock);
    kiln_status status = wait_interruptibly(interruption_of(&scheduler->common->options), &caller->woken, &caller->lock,
                                            &caller->finished, NEVER);
    mutex_unlock(&caller->lock);
    if (status == KILN_OK)
        return failure_report(caller->waiter.failure);

    scheduler_cancel(scheduler, &caller->waiter);
    mutex_lock(&caller->lock);
    while (!caller->finished)
        condition_wait_until(&caller->woken, &caller->lock, NEVER);
    mutex_unlock(&caller->lock);
    return status;
}

static kiln_status block(struct scheduler *scheduler, struct image_request request, bool ends_at_miss,
                         const struct image **out)
{
    struct blocked_caller caller = {.waiter = {wake, .blocked = 1, .ends_at_miss = ends_at_miss},
                                    .lock = PTHREAD_MUTEX_INITIALIZER};
    ASSERT_NO_LOCKS();
    condition_init(&caller.woken);
    kiln_status status = scheduler_request(scheduler, request, &caller.waiter);
    if (status == KILN_OK) {
        uint64_t start = clock_now();
        nvtx_begin("wait", request.recipe->label);
        status = await(scheduler, &caller);
        nvtx_end();
        COUNTER(scheduler->common, wait_ns) += clock_now() - start;
    }
    pthread_cond_destroy(&caller.woken);
    pthread_mutex_destroy(&caller.lock);
    failure_release(caller.waiter.failure);
    *out = caller.waiter.image;
    return status;
}

kiln_status scheduler_get(struct scheduler *scheduler, struct image_request request, const struct image **out)
{
    return block(scheduler, request, false, out);
}

static kiln_status still_building(struct image_request request)
{
    return FAIL(KILN_PENDING, "%s is still being built", request.recipe->label);
}

kiln_status scheduler_look_up(struct scheduler *scheduler, struct image_request request, const struct image **out)
{
    TRY(block(scheduler, request, true, out));
    return *out ? KILN_OK : still_building(request);
}

kiln_status scheduler_peek(struct scheduler *scheduler, struct image_request request, const struct image **out)
{
    struct arch_result *result;
    mutex_lock(&scheduler->lock);
    kiln_status status = recipe_arch_result(request.recipe, request.arch, &result);
    *out = status == KILN_OK ? result->image : NULL;
    mutex_unlock(&scheduler->lock);
    return *out || status != KILN_OK ? status : still_building(request);
}

static kiln_status poll_arch_result(struct scheduler *scheduler, struct image_request request, const struct image **out)
{
    struct arch_result *result;
    TRY(recipe_arch_result(request.recipe, request.arch, &result));
    if (!result->failure || (result->reported && clock_now() >= result->retry_at) ||
        (result->failure->refusal && scheduler->common->seal != KILN_SEAL_REFUSE))
        TRY(join(scheduler, request, result, NULL));
    if (result->job)
        return KILN_PENDING;
    result->reported = true;
    *out = result->image;
    return failure_report(result->failure);
}

kiln_status scheduler_poll(struct scheduler *scheduler, struct image_request request, const struct image **out)
{
    mutex_lock(&scheduler->lock);
    kiln_status status = poll_arch_result(scheduler, request, out);
    job_unlock_and_notify(scheduler);
    return status == KILN_PENDING ? still_building(request) : status;
}

bool scheduler_replace_bundled(struct scheduler *scheduler, struct recipe *recipe, struct arch arch,
                               const struct image *refused)
{
    const struct toolkit *toolkit = scheduler->toolkit;
    struct arch_result *result;
    if (!scheduler->common->options.bundle_count || recipe->ready || !toolkit ||
        (!recipe->source && !toolkit->linker_path))
        return false;
    mutex_lock(&scheduler->lock);
    bool replaced = recipe_arch_result(recipe, arch, &result) == KILN_OK &&
                    (result->avoid_bundles ? result->image != refused : recipe_avoid_bundles(recipe, arch) == KILN_OK);
    mutex_unlock(&scheduler->lock);
    return replaced;
}

void scheduler_begin_wait(struct scheduler *scheduler, struct waiter *waiter)
{
    mutex_lock(&scheduler->lock);
    job_count_blocked_on_waiter(scheduler, waiter, 1);
    if (waiter->job)
        threads_wake(scheduler);
    mutex_unlock(&scheduler->lock);
}

void scheduler_end_wait(struct scheduler *scheduler, struct waiter *waiter)
{
    mutex_lock(&scheduler->lock);
    job_count_blocked_on_waiter(scheduler, waiter, -1);
    mutex_unlock(&scheduler->lock);
}

void scheduler_cancel(struct scheduler *scheduler, struct waiter *waiter)
{
    mutex_lock(&scheduler->lock);
    job_cancel_waiter(scheduler, waiter);
    job_unlock_and_notify(scheduler);
}
