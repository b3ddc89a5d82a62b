/* kiln_tune: where it runs, whether it may, and what it gives back. */
#include "tune/tuning.h"

#include "base/struct_size.h"
#include "context/target_choose.h"

#include <stdlib.h>

enum { DEFAULT_BUDGET_MS = 60000, FAILURES_TOLD = 5 };

static const char *name_of(const kiln_tune_desc *desc)
{
    return desc->name ? desc->name : "the kernel";
}

/* ---- Before any trial ---- */

static kiln_status choose_target(struct tuning *tuning)
{
    const kiln_tune_desc *desc = tuning->desc;
    bool is_named = desc->target.context || desc->target.device || !stream_is_default(desc->target.stream);
    kiln_arg *pointers = calloc(desc->buffer_count + 1, sizeof *pointers);
    size_t count = 0;
    if (!pointers)
        return FAIL_NO_MEMORY();
    for (; !is_named && count < desc->buffer_count; count++)
        if (desc->buffers[count].size > 0)
            pointers[count] = (kiln_arg)KILN_PTR(desc->buffers[count].address);
    kiln_status status = target_choose(&tuning->cache->devices, &desc->target, pointers, count, &tuning->target);
    free(pointers);
    if (status != KILN_OK)
        return FAIL(status, "%s%s", count ? "with its buffers taken as arguments, " : "", kiln_error_message());
    TRY(target_find_device(&tuning->target, &tuning->device));
    return tuning->target.context
               ? KILN_OK
               : DRIVER_CALL(&tuning->cache->devices.driver, cuCtxGetCurrent, &tuning->target.context);
}

static kiln_status look_up(struct tuning *tuning)
{
    TRY(search_find_first(tuning));
    TRY(stored_find_verdict(tuning, tuning->first));
    bool asks_all = tuning->only_looks_up && tuning->size <= MAX_LISTED;
    for (uint64_t index = tuning->first->index + 1; asks_all && !tuning->winner && index < tuning->size; index++) {
        struct candidate *candidate;
        TRY(candidate_get(tuning, index, &candidate));
        if (candidate)
            TRY(stored_find_verdict(tuning, candidate));
    }
    return KILN_OK;
}

static kiln_status refuse(bool is_capturing)
{
    return FAIL(KILN_ERROR_UNAVAILABLE, "no winner is stored for this key, space and kind of GPU, and %s",
                is_capturing ? "a capturing stream cannot tune; make the same call once before the capture"
                             : "a sealed cache does not tune; make the same call before sealing, or on such a GPU with "
                               "KILN_RECORD set, and ship what `kiln bundle --record` makes of that");
}

/* ---- Tuning ---- */

#define IF_THEY_ARE_RIGHT "If they are right, give a tolerance, or name what may differ as scratch"

static kiln_status fail_for_all(struct tuning *tuning)
{
    struct buffer text = {0};
    size_t count = 0, unbuilt = 0;
    const char *last = "";
    candidates_sort(tuning);
    FOR_EACH_CANDIDATE (tuning, candidate) {
        unbuilt += candidate->result.state == KILN_RESULT_NO_BUILD;
        if (!candidate->result.state || count++ >= FAILURES_TOLD)
            continue;
        buffer_printf(&text, "\n");
        space_describe(tuning->desc, candidate->choice, &text);
        buffer_printf(&text, ": %s%s",
                      candidate->result.state == KILN_RESULT_FATAL ? "it killed a context, or hung: " : "",
                      strcmp(candidate->result.reason, last) == 0 ? "the same" : candidate->result.reason);
        last = candidate->result.reason;
    }
    if (string_starts_with(last, "element "))
        buffer_printf(&text, "\n" IF_THEY_ARE_RIGHT);
    if (count == 0)
        error_set("the constraints exclude all configurations that were asked about");
    else
        error_set("all %zu configurations failed%s%s", count, count > FAILURES_TOLD ? ", as these did:" : ":",
                  buffer_text(&text));
    buffer_free(&text);
    return count > 0 && unbuilt == count ? KILN_ERROR_COMPILE : KILN_ERROR_INVALID;
}

/* They may be right, and only the caller can tell. */
static void warn_if_most_are_wrong(const struct tuning *tuning)
{
    const struct candidate *example = NULL;
    size_t wrong = 0, timed = 0;
    FOR_EACH_CANDIDATE (tuning, candidate) {
        timed += candidate_is_timed(candidate);
        wrong += candidate->result.state == KILN_RESULT_WRONG;
        example = !example && candidate->result.state == KILN_RESULT_WRONG ? candidate : example;
    }
    if (example && wrong > timed)
        common_log(&tuning->cache->common, KILN_LOG_WARNING,
                   "tuning %s dropped %zu of %zu configurations as wrong, as in: %s. " IF_THEY_ARE_RIGHT,
                   name_of(tuning->desc), wrong, wrong + timed, example->result.reason);
}

/* Where the data shows nothing, the fastest may be one that skips its work, and only the first is trusted. */
static kiln_status settle_unchecked(struct tuning *tuning)
{
    struct candidate *first = tuning->first;
    candidates_sort(tuning);
    FOR_EACH_CANDIDATE (tuning, candidate)
        first = candidate_is_timed(first) ? first : candidate;
    if (first == tuning->winner)
        return KILN_OK;
    common_log(&tuning->cache->common, KILN_LOG_WARNING,
               "tuning %s could not check its configurations, since the kernel changed nothing that is compared, or "
               "too little. So the first wins, and not the fastest. Tune afresh on data like the real; or, if it "
               "writes only scratch, mark its inputs as read-only",
               name_of(tuning->desc));
    TRY(candidate_hold(tuning, first));
    tuning->winner = first->is_excluded ? NULL : first;
    return KILN_OK;
}

static kiln_status measure(struct target *target, void *user)
{
    struct tuning *tuning = user;
    (void)target;
    kiln_status status = search_run(tuning);
    if (status == KILN_OK)
        status = race_run(tuning);
    trials_finish(tuning);
    TRY(status);
    if (tuning->winner && tuning->was_blind)
        TRY(settle_unchecked(tuning));
    if (!tuning->winner)
        return fail_for_all(tuning);
    stored_save_verdict(tuning);
    warn_if_most_are_wrong(tuning);
    if (tuning->rehearsal.obstacle)
        common_log(&tuning->cache->common, KILN_LOG_INFO, "tuning %s could not look for writes outside its buffers: %s",
                   name_of(tuning->desc), tuning->rehearsal.obstacle);
    return KILN_OK;
}

static kiln_status tune(struct tuning *tuning)
{
    const struct common *common = &tuning->cache->common;
    unsigned seal = common->seal;
    bool is_capturing;
    TRY(choose_target(tuning));
    TRY(target_is_capturing(&tuning->target, &is_capturing));
    for (size_t i = 0; i < tuning->desc->stream_count && !is_capturing; i++) {
        struct target other = tuning->target;
        other.stream = tuning->desc->streams[i];
        TRY(target_is_capturing(&other, &is_capturing));
    }
    tuning->only_looks_up = is_capturing || seal == KILN_SEAL_REFUSE;
    TRY(tuning_identify(tuning));
    TRY(look_up(tuning));
    if (tuning->winner)
        return KILN_OK;
    COUNTER(&tuning->cache->common, sealed_misses) += seal != KILN_SEAL_OFF;
    if (tuning->only_looks_up)
        return refuse(is_capturing);
    if (seal == KILN_SEAL_REPORT)
        common_log(common, KILN_LOG_WARNING, "tuning %s, though the cache is sealed", name_of(tuning->desc));
    /* In any other mode, its waits would invalidate the captures of other threads. */
    return target_relaxed(&tuning->target, measure, tuning);
}

/* ---- What it gives back ---- */

/* The rows, their choices and their reasons are one allocation. */
static kiln_status copy_results(struct tuning *tuning, kiln_tuning *out)
{
    size_t choice_size = tuning->desc->axis_count * sizeof(uint32_t), count = 0, text_size = 0;
    candidates_sort(tuning);
    FOR_EACH_CANDIDATE (tuning, candidate) {
        count += candidate->result.state != 0;
        text_size += candidate->result.state ? strlen(candidate->result.reason) + 1 : 0;
    }
    if (count == 0)
        return KILN_OK;
    kiln_result *row = malloc(count * (sizeof *row + choice_size) + text_size);
    if (!row)
        return FAIL_NO_MEMORY();
    char *choices = (char *)(row + count), *text = choices + count * choice_size;
    out->results = row;
    out->result_count = count;
    FOR_EACH_CANDIDATE (tuning, candidate) {
        if (!candidate->result.state)
            continue;
        *row = candidate->result;
        row->choice = memcpy(choices, candidate->choice, choice_size);
        row->reason = text;
        row->flags &= ~(uint32_t)RESULT_HAS_WON;
        choices += choice_size;
        text = stpcpy(text, candidate->result.reason) + 1;
        out->winner = candidate == tuning->winner ? row : out->winner;
        row++;
    }
    return KILN_OK;
}

kiln_status kiln_tune(kiln_cache *cache, const kiln_tune_desc *given, kiln_tuning *out)
{
    DEFER_CANCELLATION();
    kiln_tune_desc desc;
    kiln_tuning found = {0};
    struct tuning tuning = {.cache = cache, .desc = &desc, .started = clock_now()};
    REQUIRE(out);
    if (out->struct_size < SIZE_THROUGH(kiln_tuning, trials))
        return FAIL(KILN_ERROR_INVALID, "kiln_tuning.struct_size is %zu; set it to sizeof(kiln_tuning)",
                    out->struct_size);
    TRY(struct_size_write(out, &found, sizeof found, "kiln_tuning"));
    TRY(cache_check(cache));
    TRY(struct_size_read(&desc, sizeof desc, given, SIZE_THROUGH(kiln_tune_desc, flags), "kiln_tune_desc"));
    TRY(space_check(&desc, &tuning.size));
    tuning.budget_ms = desc.budget_ms || tuning.size <= MAX_LISTED ? desc.budget_ms : DEFAULT_BUDGET_MS;

    kiln_status status = target_leave(&tuning.target, tune(&tuning));
    if (status != KILN_OK)
        tuning.winner = NULL;
    kiln_status copied = copy_results(&tuning, &found);
    status = copied == KILN_OK ? status : copied;
    if (found.winner && tuning.winner) {
        found.kernel = tuning.winner->kernel;
        kiln_kernel_retain(found.kernel);
    }
    found.trials = tuning.trials;
    /* Cancelling a build may replace the thread's message. */
    struct failure *failure = status == KILN_OK ? NULL : failure_create(status, false);
    candidates_free(&tuning);
    (void)struct_size_write(out, &found, sizeof found, "kiln_tuning");
    if (failure)
        error_set("cannot tune %s: %s", name_of(&desc),
                  status == KILN_ERROR_CANCELLED ? "it was stopped" : failure->message);
    failure_release(failure);
    return status;
}

void kiln_tuning_free(kiln_tuning *tuning)
{
    if (!tuning || tuning->struct_size < SIZE_THROUGH(kiln_tuning, trials))
        return;
    kiln_kernel_release(tuning->kernel);
    free((void *)tuning->results);
    *tuning = (kiln_tuning){.struct_size = tuning->struct_size};
}
