/* Running one configuration: loading it, checking its outputs and timing it, with the data restored after each launch.
 */
#include "tune/tuning.h"

#include "cache/kernel_facts.h"
#include "run/run.h"
#include "tune/checks.h"
#include "tune/hidden_addresses.h"

/* The first try at a time has one fill ahead of it. If the host was late, the next has more. */
enum { FILL_GROWTH = 4, MOST_FILLS = 16 };

#define LEAST_PATIENCE (10 * SECOND)
#define PATIENCE_FACTOR 1000 /* of the slowest's time, on top of that */

struct run {
    struct tuning *tuning;
    struct candidate *candidate;
    kiln_trial trial;
    kiln_launch_config config;
    kiln_launch_extras extras;
    uint32_t failure; /* a KILN_RESULT_ state, once the configuration is to blame for the status */
    bool has_launched;
};

/* ---- Results ---- */

static kiln_status settle(struct tuning *tuning, struct candidate *candidate, kiln_result result)
{
    bool had_timed = tuning->has_timed;
    TRY(candidate_set_result(tuning, candidate, result));
    stored_save_result(tuning, candidate);
    if (tuning->has_timed && !had_timed)
        FOR_EACH_CANDIDATE (tuning, other)
            if (other->is_unsaved)
                stored_save_result(tuning, other);
    return KILN_OK;
}

/* The thread's message is the reason. */
static kiln_status drop(struct tuning *tuning, struct candidate *candidate, uint32_t state)
{
    kiln_status status = settle(tuning, candidate, (kiln_result){.state = state, .reason = kiln_error_message()});
    candidate_let_go(candidate);
    return status;
}

kiln_status trial_conclude(struct tuning *tuning, struct candidate *candidate, double *samples, size_t count,
                           uint32_t flags)
{
    return settle(tuning, candidate,
                  (kiln_result){.state = KILN_RESULT_TIMED,
                                .flags = flags | (candidate->result.flags & RESULT_HAS_WON),
                                .seconds = samples_estimate(samples, count),
                                .samples = (uint32_t)count});
}

kiln_status trial_drop_unbuilt(struct tuning *tuning, struct candidate *candidate, kiln_status status)
{
    bool is_to_blame = status == KILN_ERROR_COMPILE || status == KILN_ERROR_NOT_FOUND || status == KILN_ERROR_LIMIT;
    return is_to_blame ? drop(tuning, candidate, KILN_RESULT_NO_BUILD) : status;
}

/* ---- Launches ---- */

static kiln_status launch(struct run *run, const kiln_trial *trial)
{
    kiln_kernel *kernel = run->candidate->kernel;
    /* It would be the fastest, and might become what the others are held to. */
    if (run->config.grid.x == 0) {
        run->failure = KILN_RESULT_NO_LAUNCH;
        return FAIL(KILN_ERROR_INVALID, "its grid is empty");
    }
    kiln_status status = trial->extras
                             ? kiln_launch_with(kernel, &run->config, trial->args, trial->arg_count, trial->extras)
                             : kiln_launch(kernel, &run->config, trial->args, trial->arg_count);
    run->has_launched = true;
    run->tuning->trials += status == KILN_OK;
    if (status != KILN_OK && status != KILN_ERROR_CANCELLED && status != KILN_ERROR_CONTEXT)
        run->failure = KILN_RESULT_NO_LAUNCH;
    return status;
}

/* Nothing can end a kernel. One that takes out of all proportion ends the tuning, so that the next can do without it.
 */
static kiln_status await_launch(struct run *run)
{
    const struct tuning *tuning = run->tuning;
    uint64_t patience = LEAST_PATIENCE + (uint64_t)(PATIENCE_FACTOR * tuning->slowest * SECOND);
    kiln_status status = stopwatch_wait_at_most(&tuning->stopwatch, patience);
    if (status != KILN_PENDING)
        return status;
    if (tuning->has_timed) {
        run->failure = KILN_RESULT_FATAL;
        return FAIL(KILN_ERROR_DRIVER, "it had not ended after %.0f s, though no other took over %.2g s",
                    (double)patience / SECOND, tuning->slowest);
    }
    struct buffer name = {0};
    space_describe(tuning->desc, run->candidate->choice, &name);
    common_log(&tuning->cache->common, KILN_LOG_WARNING, "a trial of %s with %s has run for %.0f s, and may never end",
               run->candidate->kernel->name, buffer_text(&name), (double)patience / SECOND);
    buffer_free(&name);
    return stopwatch_wait(&tuning->stopwatch);
}

/* The restore is queued whatever has happened. */
static kiln_status restore_after(struct run *run, kiln_status status)
{
    kiln_status restored = data_restore(run->tuning->data);
    if (restored != KILN_OK)
        run->failure = 0;
    TRY(restored);
    TRY(status);
    return await_launch(run);
}

static kiln_status launch_and_judge(struct run *run, enum round round, struct buffer *why)
{
    TRY(checks_prepare(run->tuning->data, round));
    TRY(launch(run, &run->trial));
    TRY(await_launch(run));
    return checks_judge(run->tuning->data, round, why);
}

static kiln_status rehearse(struct run *run, struct buffer *why)
{
    const struct tuning *tuning = run->tuning;
    TRY(launch(run, tuning->rehearsal.trial));
    TRY(await_launch(run));
    return rehearsal_judge(&tuning->rehearsal, tuning->data, why);
}

static kiln_status find_fault(struct run *run, const struct reach *reach, struct buffer *why)
{
    struct data *data = run->tuning->data;
    TRY(hidden_addresses_check(data, reach));
    TRY(rehearsal_prepare(&run->tuning->rehearsal, data, reach));
    if (run->tuning->rehearsal.trial)
        TRY(restore_after(run, rehearse(run, why)));
    if (why->size > 0)
        return KILN_OK;
    for (enum round round = ROUND_AS_GIVEN; round != NO_MORE_ROUNDS; round = checks_after(data, round)) {
        TRY(restore_after(run, launch_and_judge(run, round, why)));
        if (why->size > 0) {
            buffer_printf(why, "%s", round == ROUND_CLEARED ? ", once the output is cleared beforehand" : "");
            return buffer_status(why);
        }
    }
    return checks_conclude(data, why);
}

static kiln_status check(struct run *run, const struct reach *reach)
{
    struct tuning *tuning = run->tuning;
    struct buffer why = {0};
    kiln_status status = find_fault(run, reach, &why);
    if (status == KILN_OK && why.size > 0) {
        run->failure = KILN_RESULT_WRONG;
        status = FAIL(KILN_ERROR_INVALID, "%s%s", why.data,
                      run->candidate == tuning->first_passed
                          ? ". It passed before, so its output differs from run to run; if it may, name that as scratch"
                          : "");
    } else if (status == KILN_OK && !tuning->first_passed) {
        tuning->first_passed = run->candidate;
    }
    buffer_free(&why);
    return status;
}

static kiln_status launch_on_the_clock(struct run *run, unsigned fills, bool *is_late)
{
    TRY(stopwatch_start(&run->tuning->stopwatch, fills));
    TRY(launch(run, &run->trial));
    return stopwatch_stop(&run->tuning->stopwatch, is_late);
}

static kiln_status take_sample(struct run *run, double *seconds)
{
    bool is_late = true;
    for (unsigned fills = 1; is_late && fills <= MOST_FILLS; fills *= FILL_GROWTH)
        TRY(restore_after(run, launch_on_the_clock(run, fills, &is_late)));
    return stopwatch_read(&run->tuning->stopwatch, seconds);
}

/* ---- Around them ---- */

static kiln_status wait_for_streams(const struct tuning *tuning, const cu_stream *streams, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct target other = tuning->target;
        bool is_capturing;
        other.stream = streams[i];
        TRY(target_is_capturing(&other, &is_capturing));
        if (is_capturing)
            return FAIL(KILN_ERROR_UNAVAILABLE, "a stream of the arguments is capturing, so tune before the capture");
        TRY(stopwatch_wait_for(&tuning->stopwatch, streams[i]));
    }
    return KILN_OK;
}

static kiln_status read_trial(struct run *run)
{
    const uint32_t known_flags = KILN_LAUNCH_COOPERATIVE | KILN_LAUNCH_PROGRAMMATIC | KILN_LAUNCH_ALLOW_EMPTY;
    const kiln_trial *trial = &run->trial;
    const kiln_launch_extras *extras = &run->extras;
    if ((trial->flags & ~known_flags) || trial->reserved)
        return FAIL(KILN_ERROR_INVALID, "kiln_trial has other flags than it takes, or its reserved field is not zero");
    TRY(launch_check_args(trial->args, trial->arg_count));
    if (trial->extras) {
        TRY(launch_extras_read(trial->extras, &run->extras));
        run->trial.extras = extras;
    }
    run->config =
        *KILN_LAUNCH_CONFIG(.target = {.context = run->tuning->target.context, .stream = run->tuning->target.stream},
                            .grid = trial->shape.grid, .block = trial->shape.block, .cluster = trial->shape.cluster,
                            .shared_bytes = trial->shape.shared_bytes, .flags = trial->flags,
                            .attributes = trial->attributes, .attribute_count = trial->attribute_count);
    TRY(wait_for_streams(run->tuning, extras->streams, extras->stream_count));
    run->tuning->has_unlisted_streams |= extras->stream_count > 0;
    run->extras.stream_count = 0;
    run->extras.flags &= ~(uint64_t)KILN_THEN_WAIT;
    return KILN_OK;
}

static kiln_status take_turn(struct tuning *tuning)
{
    for (uint64_t since = clock_now(), last_asked = since; atomic_exchange(&tuning->cache->is_timing, true);)
        TRY(stopwatch_pause(&tuning->stopwatch, since, &last_asked));
    return KILN_OK;
}

static kiln_status find_reach(const struct run *run, const struct function *function, struct reach *out)
{
    const struct image *image = function->module->image;
    const struct kernel_facts *facts;
    const char *symbol;
    TRY(kernel_find_symbol(run->candidate->kernel, image, &symbol));
    TRY(kernel_facts_get(run->candidate->kernel, image, symbol, &facts));
    bool has_fields = parameters_count(&facts->parameters) == function->info.count;
    *out = (struct reach){.function = function, .fields = has_fields ? facts->fields : NULL, .trial = &run->trial};
    return pointer_uses_find(image, symbol, &out->uses);
}

static kiln_status run_in_turn(struct run *run, const struct reach *reach, unsigned flags, double *samples,
                               size_t count)
{
    struct tuning *tuning = run->tuning;
    TRY(take_turn(tuning));
    /* A fault of earlier work must not be laid at this one's door. */
    kiln_status status = stopwatch_wait(&tuning->stopwatch);
    if (status == KILN_OK)
        status = data_begin(tuning->data, tuning->cache, reach);
    if (status == KILN_OK && (flags & TRIAL_CHECKS))
        status = check(run, reach);
    for (size_t i = 0; i < count && status == KILN_OK; i++)
        status = take_sample(run, &samples[i]);
    data_end(tuning->data);
    tuning->cache->is_timing = false;
    return status;
}

/* Those that a kernel causes, as opposed to the hardware. */
static bool is_kernels_fault(int result)
{
    return result == DRV_ERROR_ILLEGAL_ADDRESS || result == DRV_ERROR_LAUNCH_TIMEOUT || result == DRV_ERROR_ASSERT ||
           (result >= DRV_ERROR_HARDWARE_STACK_ERROR && result <= DRV_ERROR_LAUNCH_FAILED);
}

static kiln_status report_fatal(struct run *run, const char *deed)
{
    struct buffer name = {0};
    TRY(drop(run->tuning, run->candidate, KILN_RESULT_FATAL));
    space_describe(run->tuning->desc, run->candidate->choice, &name);
    error_set("%s %s: %s. The next process that tunes will skip it", buffer_text(&name), deed,
              run->candidate->result.reason);
    buffer_free(&name);
    return KILN_ERROR_DRIVER;
}

/* A context that has died fails every call, so only it can tell a launch that was refused from one that killed it. */
static kiln_status judge_failure(struct run *run, kiln_status status)
{
    const struct target *target = &run->tuning->target;
    if (status == KILN_ERROR_CANCELLED || (!run->has_launched && !run->failure))
        return status;
    if (run->failure == KILN_RESULT_FATAL)
        return report_fatal(run, "hangs");
    int result = target->devices->driver.cuStreamSynchronize(target->stream);
    if (result == 0)
        return run->failure ? drop(run->tuning, run->candidate, run->failure) : status;
    status = driver_check(&target->devices->driver, "cuStreamSynchronize", result);
    return run->has_launched && is_kernels_fault(result) ? report_fatal(run, "killed the context") : status;
}

/* It writes what the kernel does, so what would refuse the kernel must come first. */
static kiln_status run_reference(struct tuning *tuning, const struct reach *reach)
{
    const kiln_tune_desc *desc = tuning->desc;
    TRY(data_save_all(tuning->data, tuning->cache, reach));
    TRY(hidden_addresses_check(tuning->data, reach));
    TRY(stopwatch_wait(&tuning->stopwatch));
    int answer = desc->reference(desc->user);
    /* Even for an interrupt, since the restore must come after all that it queued. */
    kiln_status status = answer == KILN_TUNE_GO ? KILN_OK : KILN_ERROR_CANCELLED;
    for (size_t i = 0; i < desc->stream_count; i++) {
        kiln_status waited = DRIVER_CALL(&tuning->cache->devices.driver, cuStreamSynchronize, desc->streams[i]);
        status = status == KILN_OK ? waited : status;
    }
    if (status == KILN_OK)
        status = data_take_reference(tuning->data);
    kiln_status restored = data_restore(tuning->data);
    data_end(tuning->data);
    return status == KILN_OK ? restored : status;
}

static kiln_status open_bench(struct tuning *tuning)
{
    if (tuning->data)
        return KILN_OK;
    TRY(stopwatch_open(&tuning->stopwatch, &tuning->target, tuning->device));
    TRY(data_create(&tuning->target, tuning->desc, &tuning->data));
    TRY(wait_for_streams(tuning, tuning->desc->streams, tuning->desc->stream_count));
    return stopwatch_wait(&tuning->stopwatch);
}

static kiln_status set_aside(const struct run *run, int answer)
{
    const char *reason = run->trial.reason ? run->trial.reason : "the caller dropped it";
    kiln_status status = KILN_OK;
    run->candidate->is_set_aside = true;
    if (answer == KILN_TUNE_EXCLUDE)
        candidate_exclude(run->candidate);
    else
        status = candidate_set_result(run->tuning, run->candidate,
                                      (kiln_result){.state = KILN_RESULT_NO_LAUNCH, .reason = reason});
    candidate_let_go(run->candidate);
    return status;
}

kiln_status trial_run(struct tuning *tuning, struct candidate *candidate, unsigned flags, double *samples, size_t count,
                      bool *passed)
{
    struct run run = {.tuning = tuning, .candidate = candidate};
    struct function *function;
    *passed = false;
    TRY(tuning_check_interrupted(tuning));
    TRY(candidate_hold(tuning, candidate));
    if (candidate->is_excluded)
        return KILN_OK;

    kiln_status status = kernel_function_in(candidate->kernel, &tuning->target, 0, &function);
    run.failure = status == KILN_ERROR_DRIVER ? KILN_RESULT_NO_LAUNCH : 0;
    if (status != KILN_OK)
        return run.failure ? judge_failure(&run, status) : trial_drop_unbuilt(tuning, candidate, status);
    if (tuning->cache->record && !candidate->kernel->is_recorded)
        function->needs |= NEEDS_RECORDING;
    TRY(open_bench(tuning));

    int answer = tuning->desc->prepare(tuning->desc->user, candidate->choice, candidate->kernel, &run.trial);
    if (answer == KILN_TUNE_EXCLUDE || answer == KILN_TUNE_DROP)
        return set_aside(&run, answer);
    TRY(answer == KILN_TUNE_GO ? read_trial(&run) : KILN_ERROR_CANCELLED);
    struct reach reach;
    TRY(find_reach(&run, function, &reach));
    if (tuning->desc->reference && !tuning->data->has_reference)
        TRY(run_reference(tuning, &reach));
    status = run_in_turn(&run, &reach, flags, samples, count);
    *passed = status == KILN_OK;
    return *passed ? KILN_OK : judge_failure(&run, status);
}

void trials_finish(struct tuning *tuning)
{
    const struct driver *driver = &tuning->cache->devices.driver;
    /* After an interrupt, a restore may still be queued. */
    bool is_ordered = !tuning->has_unlisted_streams;
    for (size_t i = 0; tuning->data && is_ordered && i < tuning->desc->stream_count; i++)
        is_ordered = driver->cuEventRecord(tuning->stopwatch.idle, tuning->target.stream) == 0 &&
                     driver->cuStreamWaitEvent(tuning->desc->streams[i], tuning->stopwatch.idle, 0) == 0;
    if (!is_ordered)
        driver->cuStreamSynchronize(tuning->target.stream);
    tuning->was_blind = tuning->first_passed && checks_are_blind(tuning->data);
    rehearsal_close(&tuning->rehearsal, &tuning->target);
    data_destroy(tuning->data);
    tuning->data = NULL;
    stopwatch_close(&tuning->stopwatch);
}
