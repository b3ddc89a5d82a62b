/* Which configuration to try next, building ahead of the trials, and a first time for each.
 *
 * With no budget, all are built at once. With one, a few for each core are kept building. A third of those come from
 * all over the space, and the rest are neighbours of the fastest so far. */
#include "tune/tuning.h"

#include <unistd.h>

enum { LEADERS = 32, FIRST_SAMPLES = 2, RETAKES = 6, MORE_SAMPLES = 5, QUEUE_LOOKED_AT = 256, POLL_MS = 5 };

#define HOPELESS 1.5  /* of the fastest's time: no more than a few samples are spent on it */
#define DISTURBED 1.1 /* of its own time: if the fastest takes this long, something else is using the device */
#define LONGEST_LOOK (60 * SECOND) /* for any configuration that works, whatever the budget */

struct searching {
    struct tuning *tuning;
    uint64_t stride, position, visited; /* of the walk over the whole space */
    unsigned proposals;
    struct candidate *queue;     /* building or built, in the order of their proposal */
    struct candidate *unstarted; /* the first of those at its end whose builds have yet to start */
    size_t queued, window;
    struct candidate *leaders[LEADERS]; /* the fastest first */
    size_t leader_count;
    struct candidate *pace; /* the fastest that has run in this call. It keeps its kernel. */
    size_t done, total;
};

static bool is_out_of_time(const struct tuning *tuning)
{
    uint64_t spent = clock_now() - tuning->started;
    return tuning->budget_ms && spent >= tuning->budget_ms * MILLISECOND &&
           (tuning->has_timed || spent >= LONGEST_LOOK);
}

/* ---- Proposing ---- */

static uint64_t walk(struct searching *search)
{
    uint64_t index = search->position;
    search->position = (index + search->stride) % search->tuning->size;
    search->visited++;
    return index;
}

kiln_status search_find_first(struct tuning *tuning)
{
    /* In order where that is sure to end, so that the first does not depend on the budget. */
    struct searching search = {.tuning = tuning, .stride = tuning->size > MAX_LISTED ? space_stride(tuning->size) : 1};
    while (!tuning->first && search.visited < tuning->size &&
           (tuning->size <= MAX_LISTED || clock_now() - tuning->started < LONGEST_LOOK))
        TRY(candidate_get(tuning, walk(&search), &tuning->first));
    return tuning->first
               ? KILN_OK
               : FAIL(KILN_ERROR_INVALID, "the constraints exclude all %llu configurations that were asked about",
                      (unsigned long long)search.visited);
}

static uint64_t propose(struct searching *search)
{
    uint64_t index;
    for (size_t i = 0; search->tuning->budget_ms && search->proposals % 3 && i < search->leader_count; i++) {
        struct candidate *leader = search->leaders[i];
        if (space_next_neighbour(search->tuning->desc, leader->index, &leader->next_neighbour, &index))
            return index;
    }
    return walk(search);
}

static void rank(struct searching *search, struct candidate *candidate)
{
    size_t at = search->leader_count;
    search->leader_count += at < LEADERS;
    for (; at > 0 && search->leaders[at - 1]->result.seconds > candidate->result.seconds; at--)
        if (at < LEADERS)
            search->leaders[at] = search->leaders[at - 1];
    if (at < LEADERS)
        search->leaders[at] = candidate;
}

/* It has its result, or has been excluded. */
static kiln_status finish(struct searching *search, struct candidate *candidate)
{
    const kiln_tune_desc *desc = search->tuning->desc;
    if (candidate != search->pace)
        candidate_let_go(candidate);
    if (candidate->is_excluded) {
        search->total -= search->total > 0;
        return KILN_OK;
    }
    if (candidate_is_timed(candidate))
        rank(search, candidate);
    search->done++;
    kiln_result shown = candidate->result;
    shown.flags &= ~(uint32_t)RESULT_HAS_WON;
    return desc->progress && desc->progress(desc->user, search->done, search->total, &shown) != KILN_TUNE_GO
               ? KILN_ERROR_CANCELLED
               : KILN_OK;
}

static kiln_status admit(struct searching *search, struct candidate *candidate_or_null)
{
    struct candidate *candidate = candidate_or_null;
    if (!candidate || candidate->is_proposed)
        return KILN_OK;
    candidate->is_proposed = true;
    search->proposals++;
    TRY(stored_find_result(search->tuning, candidate));
    if (candidate->result.state)
        return finish(search, candidate);
    DL_APPEND(search->queue, candidate);
    search->queued++;
    search->unstarted = search->unstarted ? search->unstarted : candidate;
    return KILN_OK;
}

/* Many at a time, so that instantiations which can share a compile are queued together. */
static kiln_status fill_queue(struct searching *search)
{
    struct tuning *tuning = search->tuning;
    struct candidate *candidate;
    struct arch arch;
    if (search->queued > search->window / 2)
        return KILN_OK;
    while (search->queued < search->window && search->visited < tuning->size && !is_out_of_time(tuning)) {
        TRY(candidate_get(tuning, propose(search), &candidate));
        TRY(admit(search, candidate));
    }
    TRY(device_arch(&tuning->cache->devices, tuning->device, &arch));
    for (; search->unstarted; search->unstarted = candidate->next) {
        candidate = search->unstarted;
        TRY(kiln_build_start(candidate->kernel, arch_name(arch).text, NULL, NULL, &candidate->build));
    }
    return KILN_OK;
}

/* ---- Timing ---- */

static kiln_status is_disturbed(struct searching *search, bool *out)
{
    double seconds;
    bool passed;
    TRY(trial_run(search->tuning, search->pace, 0, &seconds, 1, &passed));
    *out = passed && seconds > DISTURBED * search->pace->result.seconds;
    if (!passed)
        search->pace = NULL;
    return KILN_OK;
}

static bool is_behind(const struct searching *search, double seconds, double factor)
{
    return search->pace && seconds > factor * search->pace->result.seconds;
}

struct screening {
    struct candidate *candidate;
    double samples[FIRST_SAMPLES + RETAKES + MORE_SAMPLES];
    size_t count;
    bool passed;
};

static kiln_status add_samples(struct searching *search, struct screening *screening, size_t count)
{
    screening->count += count;
    return trial_run(search->tuning, screening->candidate, screening->count == count ? TRIAL_CHECKS : 0,
                     screening->samples + screening->count - count, count, &screening->passed);
}

static bool is_within(const struct searching *search, struct screening *screening, double factor)
{
    return !is_behind(search, samples_estimate(screening->samples, screening->count), factor);
}

static kiln_status screen(struct searching *search, struct candidate *candidate)
{
    struct screening screening = {.candidate = candidate};
    TRY(add_samples(search, &screening, FIRST_SAMPLES));
    /* It counts as slow only if it still is, just after the fastest has shown that the device is quiet. */
    bool again = true;
    for (int i = 0; i < RETAKES && again && screening.passed && !is_within(search, &screening, DISTURBED); i++) {
        TRY(is_disturbed(search, &again));
        TRY(add_samples(search, &screening, 1));
    }
    if (screening.passed && is_within(search, &screening, HOPELESS))
        TRY(add_samples(search, &screening, MORE_SAMPLES));
    if (!screening.passed)
        return KILN_OK;
    TRY(trial_conclude(search->tuning, candidate, screening.samples, screening.count, 0));
    if (!is_behind(search, candidate->result.seconds, 1)) {
        if (search->pace)
            candidate_let_go(search->pace);
        search->pace = candidate;
    }
    return KILN_OK;
}

/* One that an earlier call checked runs first, so that the newcomers are held against its outputs and its time. */
static kiln_status set_pace(struct searching *search)
{
    for (size_t i = 0; i < search->leader_count && !search->pace; i++)
        if (candidate_is_timed(search->leaders[i]))
            TRY(screen(search, search->leaders[i]));
    return KILN_OK;
}

/* Until one works they run in order, so that which is the first to run does not depend on the compilers. */
static kiln_status take_built(struct searching *search, struct candidate **out, kiln_status *built)
{
    struct candidate *candidate = search->queue;
    size_t left = search->tuning->has_timed ? QUEUE_LOOKED_AT : 1;
    for (; candidate && left--; candidate = candidate->next) {
        *built = kiln_build_wait(candidate->build, 0);
        if (*built != KILN_PENDING) {
            DL_DELETE(search->queue, candidate);
            search->queued--;
            *out = candidate;
            return KILN_OK;
        }
    }
    *out = NULL;
    return kiln_build_wait(search->queue->build, POLL_MS) == KILN_ERROR_CANCELLED ? KILN_ERROR_CANCELLED : KILN_OK;
}

static kiln_status try_next(struct searching *search)
{
    struct candidate *candidate;
    kiln_status built = KILN_OK;
    TRY(take_built(search, &candidate, &built));
    if (!candidate)
        return KILN_OK;
    /* Another process may have got to it meanwhile. */
    TRY(built == KILN_OK ? stored_find_result(search->tuning, candidate)
                         : trial_drop_unbuilt(search->tuning, candidate, built));
    if (!candidate->result.state) {
        TRY(set_pace(search));
        TRY(screen(search, candidate));
    }
    return finish(search, candidate);
}

static size_t window_of(const struct tuning *tuning)
{
    long cores = sysconf(_SC_NPROCESSORS_ONLN), allowed = tuning->cache->common.options.max_compiles;
    long compilers = allowed ? allowed : cores;
    return tuning->budget_ms ? 4 * (size_t)(compilers > 2 ? compilers : 2) : SIZE_MAX;
}

kiln_status search_run(struct tuning *tuning)
{
    struct searching search = {
        .tuning = tuning, .stride = tuning->budget_ms ? space_stride(tuning->size) : 1, .window = window_of(tuning)};
    struct candidate *candidate;
    for (uint64_t index = 0; tuning->size <= MAX_LISTED && index < tuning->size; index++) {
        TRY(candidate_get(tuning, index, &candidate));
        search.total += candidate != NULL;
    }
    TRY(admit(&search, tuning->first));
    for (;;) {
        TRY(fill_queue(&search));
        if (!search.queue || (tuning->has_timed && is_out_of_time(tuning)))
            break;
        TRY(try_next(&search));
    }
    tuning->is_complete = !search.queue && search.visited == tuning->size;
    /* So that the race has the machine to itself. */
    DL_FOREACH (search.queue, candidate)
        candidate_let_go(candidate);
    return KILN_OK;
}
