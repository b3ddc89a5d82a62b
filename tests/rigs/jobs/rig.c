#include "rigs/jobs/rig.h"

#include "cache/objects.h"
#include "jobs/job.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

static void gate(void *user, int level, const char *message)
{
    struct rig *rig = user;
    if (level != KILN_LOG_INFO || strncmp(message, "compiling ", 10) != 0 || !strstr(message, "in a batch"))
        return;
    pthread_mutex_lock(&rig->lock);
    size_t used = strlen(rig->started);
    snprintf(rig->started + used, sizeof rig->started - used, "%s\n", message);
    int place = ++rig->arrivals;
    pthread_cond_broadcast(&rig->changed);
    while (rig->closed && place > rig->passes)
        pthread_cond_wait(&rig->changed, &rig->lock);
    pthread_mutex_unlock(&rig->lock);
}

void rig_open_on(struct rig *rig, unsigned max_compiles, const char *directory)
{
    *rig = (struct rig){.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    assert_ok(kiln_cache_create(
        KILN_CACHE_OPTIONS(.directory = directory, .log = gate, .log_user = rig, .max_compiles = max_compiles),
        &rig->cache));
}

void rig_open(struct rig *rig, unsigned max_compiles)
{
    rig_open_on(rig, max_compiles, "");
}

static void set_closed(struct rig *rig, bool closed)
{
    pthread_mutex_lock(&rig->lock);
    rig->closed = closed;
    pthread_cond_broadcast(&rig->changed);
    pthread_mutex_unlock(&rig->lock);
}

void rig_hold(struct rig *rig)
{
    set_closed(rig, true);
}

void rig_resume(struct rig *rig)
{
    set_closed(rig, false);
}

void rig_let_one_pass(struct rig *rig)
{
    pthread_mutex_lock(&rig->lock);
    rig->passes++;
    pthread_cond_broadcast(&rig->changed);
    pthread_mutex_unlock(&rig->lock);
}

void rig_await(struct rig *rig, int arrivals)
{
    pthread_mutex_lock(&rig->lock);
    while (rig->arrivals < arrivals)
        pthread_cond_wait(&rig->changed, &rig->lock);
    pthread_mutex_unlock(&rig->lock);
}

/* Nothing public tells that a job is queued or that a caller has blocked, so these look inside. */
static void await_count(struct rig *rig, int wanted, bool of_waiters)
{
    struct scheduler *scheduler = rig->cache->scheduler;
    for (int count = 0; count < wanted; usleep(100)) {
        const struct job *job;
        const struct waiter *waiter;
        count = 0;
        pthread_mutex_lock(&scheduler->lock);
        DL_FOREACH (scheduler->stages[of_waiters ? STAGE_BUILDING : STAGE_QUEUED], job) {
            count += !of_waiters;
            DL_FOREACH (job->waiters, waiter)
                count += of_waiters;
        }
        pthread_mutex_unlock(&scheduler->lock);
    }
}

void rig_await_queued(struct rig *rig, int count)
{
    await_count(rig, count, false);
}

void rig_await_waiters(struct rig *rig, int count)
{
    await_count(rig, count, true);
}

void rig_await_urgent(struct rig *rig)
{
    struct scheduler *scheduler = rig->cache->scheduler;
    for (bool found = false; !found; usleep(100)) {
        pthread_mutex_lock(&scheduler->lock);
        found = scheduler->stages[STAGE_QUEUED] && scheduler->stages[STAGE_QUEUED]->urgent;
        pthread_mutex_unlock(&scheduler->lock);
    }
}

void rig_start_together(struct rig *rig, kiln_kernel *const *kernels, size_t count, const char *arch)
{
    kiln_kernel *blocker = kernel_from(rig->cache, "__global__ void blocker() {}", "blocker");
    kiln_build *build;
    int arrivals = rig->arrivals;

    rig_hold(rig);
    assert_ok(kiln_build_start(blocker, arch, NULL, NULL, &build));
    rig_await(rig, arrivals + 1);
    for (size_t i = 0; i < count; i++)
        assert_ok(kiln_kernel_compile_async(kernels[i], arch));
    rig_await_queued(rig, (int)count);
    kiln_build_cancel(build);
    kiln_build_release(build);
    kiln_kernel_release(blocker);
    rig_resume(rig);
}

kiln_kernel *kernel_from(kiln_cache *cache, const char *source, const char *name)
{
    kiln_program *program;
    kiln_kernel *kernel;
    assert_ok(kiln_program_create(cache, KILN_PROGRAM_DESC(.name = "test.cu", .source = source), &program));
    assert_ok(kiln_kernel_get(program, name, &kernel));
    kiln_program_release(program);
    return kernel;
}

void note_ending(void *user, kiln_status status, const char *message)
{
    struct ending *ending = user;
    ending->status = status;
    snprintf(ending->message, sizeof ending->message, "%s", message);
    ending->calls++;
}

static void *compile(void *argument)
{
    struct caller *caller = argument;
    kiln_status status = kiln_kernel_compile(caller->kernel, ARCH);
    note_ending(&caller->ending, status, kiln_error_message());
    return NULL;
}

void caller_start(struct caller *caller, kiln_kernel *kernel)
{
    *caller = (struct caller){.kernel = kernel};
    assert_int_equal(pthread_create(&caller->thread, NULL, compile, caller), 0);
}

kiln_status caller_finish(struct caller *caller)
{
    pthread_join(caller->thread, NULL);
    kiln_kernel_release(caller->kernel);
    return caller->ending.status;
}
