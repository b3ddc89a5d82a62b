/* Builds, loads and holds the kernels of a record. */
#include "run/run.h"

#include "base/struct_size.h"
#include "base/wait.h"
#include "cache/kernel.h"
#include "cache/replay.h"
#include "context/target_choose.h"
#include "store/record.h"

#include <stdlib.h>
#include <string.h>

struct warm_kernel {
    struct warm_up *warm_up;
    struct warm_kernel *prev, *next, *next_ended;
    kiln_kernel *kernel;
    kiln_build *build;       /* NULL if it could not start */
    struct failure *failure; /* once it has ended */
    char name[];
};

struct warm_up {
    kiln_cache *cache;
    const kiln_warm_desc *desc;
    const char *arch; /* as kiln_build_start takes it */
    bool loads, from_own_record;
    struct warm_kernel *kernels;
    size_t total, done;
    struct failure *first_failure;

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t changed;
    struct warm_kernel *ended, **ended_tail; /* and not yet taken */
    bool has_ended;
};

/* ---- Starting ---- */

static kiln_status add_kernel(void *user, const char *name, kiln_program *program, kiln_status status)
{
    struct warm_up *warm_up = user;
    struct warm_kernel *entry = calloc(1, sizeof *entry + strlen(name) + 1);
    if (!entry)
        return FAIL_NO_MEMORY();
    entry->warm_up = warm_up;
    memcpy(entry->name, name, strlen(name) + 1);
    DL_APPEND(warm_up->kernels, entry);
    warm_up->total++;

    if (status == KILN_OK)
        status = kiln_kernel_get(program, name, &entry->kernel);
    if (status != KILN_OK)
        entry->failure = failure_create(status, false);
    else if (warm_up->from_own_record)
        entry->kernel->is_recorded = true;
    return KILN_OK;
}

static void note_end(void *user, kiln_status status, const char *message)
{
    struct warm_kernel *entry = user;
    struct warm_up *warm_up = entry->warm_up;
    if (status != KILN_OK)
        entry->failure = failure_create(FAIL(status, "%s", message), false);
    mutex_lock(&warm_up->lock);
    *warm_up->ended_tail = entry;
    warm_up->ended_tail = &entry->next_ended;
    warm_up->has_ended = true;
    pthread_cond_signal(&warm_up->changed);
    mutex_unlock(&warm_up->lock);
}

/* All at once, after the programs are made, so that instantiations which can share a compile are queued together. */
static void start_builds(struct warm_up *warm_up)
{
    struct warm_kernel *entry;
    DL_FOREACH (warm_up->kernels, entry) {
        kiln_status status =
            entry->kernel ? kiln_build_start(entry->kernel, warm_up->arch, note_end, entry, &entry->build) : KILN_OK;
        if (!entry->build)
            note_end(entry, status, kiln_error_message());
    }
}

/* ---- Finishing ---- */

static kiln_status take_ended(struct warm_up *warm_up, struct interruption interruption, struct warm_kernel **out)
{
    mutex_lock(&warm_up->lock);
    kiln_status status =
        wait_interruptibly(interruption, &warm_up->changed, &warm_up->lock, &warm_up->has_ended, NEVER);
    if (status == KILN_OK) {
        *out = warm_up->ended;
        warm_up->ended = (*out)->next_ended;
        warm_up->has_ended = warm_up->ended != NULL;
        if (!warm_up->ended)
            warm_up->ended_tail = &warm_up->ended;
        warm_up->done++;
    }
    mutex_unlock(&warm_up->lock);
    return status;
}

/* Loads the next kernel whose build ends, and reports it. It fails only if the warm-up is to stop. */
static kiln_status finish_next(struct warm_up *warm_up)
{
    const kiln_warm_desc *desc = warm_up->desc;
    struct interruption interruption = interruption_of(&warm_up->cache->common.options);
    struct warm_kernel *entry;

    TRY(take_ended(warm_up, interruption, &entry));
    if (!entry->failure) {
        kernel_keep_warm(entry->kernel);
        bool is_kernel = entry->kernel->found_in_image && !kernel_is_fragment(entry->kernel);
        kiln_status status = warm_up->loads && is_kernel ? inspect_load(entry->kernel, &desc->target) : KILN_OK;
        entry->failure = status == KILN_OK ? NULL : failure_create(status, false);
    }
    const struct failure *failure = entry->failure;
    if (!warm_up->first_failure)
        warm_up->first_failure = entry->failure;
    if (desc->progress && desc->progress(desc->progress_user, warm_up->done, warm_up->total, entry->name,
                                         failure ? failure->status : KILN_OK, failure ? failure->message : ""))
        return KILN_ERROR_CANCELLED;
    /* Loads may leave no time for a wait, in which the hook would be asked. */
    return warm_up->done < warm_up->total ? wait_check_interrupted(interruption) : KILN_OK;
}

/* Their callbacks use the warm-up, so this waits for them. */
static void cancel_builds(struct warm_up *warm_up)
{
    struct warm_kernel *entry;
    DL_FOREACH (warm_up->kernels, entry)
        kiln_build_cancel(entry->build);
    while (warm_up->done < warm_up->total)
        (void)take_ended(warm_up, (struct interruption){0}, &entry);
}

static kiln_status build_all(struct warm_up *warm_up)
{
    kiln_status status = KILN_OK;
    start_builds(warm_up);
    while (status == KILN_OK && warm_up->done < warm_up->total)
        status = finish_next(warm_up);
    if (status == KILN_OK)
        return failure_report(warm_up->first_failure);
    cancel_builds(warm_up);
    return FAIL(status, "the warm-up was stopped");
}

static kiln_status warm(kiln_cache *cache, const kiln_warm_desc *desc, const char *arch, bool loads)
{
    DEFER_CANCELLATION();
    struct warm_up warm_up = {.cache = cache,
                              .desc = desc,
                              .arch = arch,
                              .loads = loads,
                              .from_own_record = record_is_at(cache->record, desc->record_path),
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .ended_tail = &warm_up.ended};
    struct warm_kernel *entry, *next;
    condition_init(&warm_up.changed);
    kiln_status status = replay_record(cache, desc->record_path, add_kernel, &warm_up);
    if (status == KILN_OK)
        status = build_all(&warm_up);

    DL_FOREACH_SAFE (warm_up.kernels, entry, next) {
        kiln_build_release(entry->build);
        kiln_kernel_release(entry->kernel);
        failure_release(entry->failure);
        free(entry);
    }
    pthread_cond_destroy(&warm_up.changed);
    pthread_mutex_destroy(&warm_up.lock);
    return status;
}

/* ---- The two ways in ---- */

kiln_status kiln_cache_warm(kiln_cache *cache, const kiln_warm_desc *given)
{
    kiln_warm_desc desc;
    struct arch arch;
    TRY(cache_check(cache));
    TRY(struct_size_read(&desc, sizeof desc, given, SIZE_THROUGH(kiln_warm_desc, progress_user), "kiln_warm_desc"));
    if (!desc.record_path)
        return FAIL(KILN_ERROR_INVALID, "kiln_warm_desc.record_path is NULL");
    if (desc.arch && memcmp(&desc.target, &(kiln_target){0}, sizeof desc.target) != 0)
        return FAIL(KILN_ERROR_INVALID, "a kiln_warm_desc takes a target or an arch, and this one has both");
    TRY(desc.arch ? arch_parse(desc.arch, &arch) : target_choose_arch(&cache->devices, &desc.target, &arch));
    return warm(cache, &desc, arch_name(arch).text, !desc.arch);
}

struct warm_log {
    const struct common *common;
    bool has_failure;
};

static int log_failure(void *user, size_t done, size_t total, const char *kernel, kiln_status status,
                       const char *message)
{
    struct warm_log *log = user;
    log->has_failure |= status != KILN_OK;
    if (status != KILN_OK)
        common_log(log->common, KILN_LOG_WARNING, "KILN_WARM cannot build %s (%zu of %zu): %s", kernel, done, total,
                   message);
    return 0;
}

kiln_status warm_visible_devices(kiln_cache *cache, const char *record_path)
{
    struct warm_log log = {.common = &cache->common};
    kiln_status status = devices_start(&cache->devices);
    if (status == KILN_OK)
        status = warm(cache, KILN_WARM_DESC(.record_path = record_path, .progress = log_failure, .progress_user = &log),
                      NULL, false);
    if (status != KILN_OK && !log.has_failure)
        common_log(&cache->common, KILN_LOG_WARNING, "KILN_WARM: %s", kiln_error_message());
    return status;
}
