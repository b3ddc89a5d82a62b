/* One try at a batch: claims its jobs, compiles or links, and saves. */
#include "jobs/job_steps.h"

#include "compile/batch_check.h"
#include "cuda/carried_headers.h"
#include "headers/watch_steps.h"
#include "jobs/dispatch.h"
#include "store/tiers.h"
#include "text/nvrtc_log.h"

#include <stdlib.h>
#include <string.h>

/* One call to the compiler, for those jobs of a batch that this process has claimed. */
struct attempt {
    struct scheduler *scheduler;
    const struct toolkit *toolkit;
    const atomic_bool *cancelled;
    struct job *jobs[MAX_BATCH];
    struct claim *claims[MAX_BATCH];
    size_t count;
    enum pch_demand demand;
    enum output output; /* the recipe's, unless a module proves to need a link */

    struct compile_result result;
    enum verdict verdict;
    struct buffer manifest;
};

/* ---- The stores ---- */

static const char *name_of(const struct job *job)
{
    return recipe_name(job->recipe);
}

/* A holder renews its claim for as long as it lives, though it may hang, or allow its compiles more time. */
static bool is_worth_waiting_for_holder(const struct scheduler *scheduler, struct job *job)
{
    uint32_t limit_ms = scheduler->common->options.compile_timeout_ms;
    if (!job->first_deferred_at)
        job->first_deferred_at = clock_now();
    if (limit_ms == 0 || clock_now() - job->first_deferred_at < limit_ms * MILLISECOND)
        return true;
    common_log(scheduler->common, KILN_LOG_WARNING,
               "another process has been building %s of %s for over %u ms, so this one builds it too", name_of(job),
               job->recipe->label, limit_ms);
    return false;
}

/* Adds the job to the attempt, unless another process is building its image or finished it while it was queued. */
static void claim(struct attempt *attempt, struct job *job)
{
    struct scheduler *scheduler = attempt->scheduler;
    struct image_id id = lookup_image_id(job, attempt->toolkit);
    struct claim *claim;

    if (!tiers_claim(scheduler->tiers, &id, &claim) && is_worth_waiting_for_holder(scheduler, job)) {
        job->deferrals++;
        job->next_stage = STAGE_LOOKUP;
        return;
    }
    if (lookup_again(scheduler, job, &id)) {
        tiers_release(scheduler->tiers, claim);
        return;
    }
    /* The holder finished and left nothing. If no result can be stored, taking turns would cost the last process all
     * the others' compiles. */
    if (claim && job->deferrals > 0 && !tiers_took_over(claim)) {
        tiers_release(scheduler->tiers, claim);
        claim = NULL;
    }
    attempt->jobs[attempt->count] = job;
    attempt->claims[attempt->count++] = claim;
}

static void deliver_image(struct attempt *attempt)
{
    for (size_t i = 0; i < attempt->count; i++) {
        struct image_id id = lookup_image_id(attempt->jobs[i], attempt->toolkit);
        if (attempt->verdict == VERDICT_STORABLE)
            tiers_save(attempt->scheduler->tiers, &id, &attempt->manifest, attempt->result.image);
        attempt->jobs[i]->image = image_retain(attempt->result.image);
    }
}

/* ---- The compiler ---- */

static struct compile_report report_on(enum output output, struct compile_result *result)
{
    const struct image *image = result->image;
    if (!image)
        return (struct compile_report){result->unwatched ? COMPILE_UNWATCHED : COMPILE_REJECTED, &result->log, NULL, 0};
    bool is_linked = output == OUTPUT_MODULE && image->kind == KILN_CODE_CUBIN;
    return (struct compile_report){COMPILE_ACCEPTED, &result->log, is_linked ? NULL : image->code, image->code_size};
}

static kiln_status compile_once(struct attempt *attempt, struct watch *watch, const struct watch_goal *goal)
{
    const struct job *first = attempt->jobs[0];
    struct compile_result *result = &attempt->result;
    struct compile_input input;

    TRY(prepare_input(watch, &input));
    struct compile_request request = {.toolkit = attempt->toolkit,
                                      .input = &input,
                                      .watch = watch,
                                      .arch = first->arch,
                                      .output = attempt->output,
                                      .names = goal->names,
                                      .name_count = goal->name_count,
                                      .batch = attempt->count > 1,
                                      .has_plain_kernels = !attempt->jobs[0]->recipe->instantiation,
                                      .cancelled = attempt->cancelled};
    if (request.batch && (result->must_split = batch_check_request(&request)))
        return KILN_OK;
    TRY(dispatch_compile(attempt->scheduler->dispatcher, &request, attempt->demand, result));

    struct compile_report report = report_on(attempt->output, result);
    TRY(verify_build(watch, &report, &attempt->verdict, &attempt->manifest));
    if (attempt->verdict == VERDICT_REFUSED) {
        image_release(result->image);
        result->image = NULL;
    }
    return KILN_OK;
}

/* A source that compiles without NVRTC's own headers never sees them, so they cannot change what it means. */
static bool lacks_carried_headers(const struct attempt *attempt)
{
    return carried_headers_can_serve(attempt->toolkit) && !attempt->result.image &&
           nvrtc_log_is_catastrophe(buffer_text(&attempt->result.log));
}

static kiln_status compile_watched(struct attempt *attempt)
{
    const struct recipe *recipe = attempt->jobs[0]->recipe;
    const char *names[MAX_BATCH] = {0};
    struct watch_goal goal = {names, recipe->instantiation ? attempt->count : 0,
                              recipe->instantiation && recipe->output == OUTPUT_MODULE};
    for (size_t i = 0; i < goal.name_count; i++)
        names[i] = name_of(attempt->jobs[i]);
    if (!recipe->instantiation && recipe->name_count > 0)
        goal = (struct watch_goal){recipe->names, recipe->name_count, false};

    struct watch *watch;
    kiln_status status;
    TRY(watch_create(recipe->source, attempt->toolkit, &goal, &watch));
    do {
        compile_result_free(&attempt->result);
        status = compile_once(attempt, watch, &goal);
    } while (status == KILN_OK && attempt->verdict == VERDICT_AGAIN && !attempt->result.must_split &&
             !lacks_carried_headers(attempt));
    watch_free(watch);
    return status;
}

static kiln_status compile(struct attempt *attempt)
{
    struct source *source = attempt->jobs[0]->recipe->source;
    if (!source_needs_carried_headers(source) || !carried_headers_can_serve(attempt->toolkit)) {
        TRY(compile_watched(attempt));
        if (!lacks_carried_headers(attempt))
            return KILN_OK;
        source_want_carried_headers(source);
        buffer_free(&attempt->manifest);
    }
    TRY(carried_headers_get(attempt->scheduler->common, attempt->toolkit, &attempt->toolkit));
    return compile_watched(attempt);
}

/* ---- The linker ---- */

static kiln_status link_images(struct attempt *attempt, struct image *const *inputs, size_t count)
{
    const struct job *job = attempt->jobs[0];
    const struct recipe *recipe = job->recipe;
    struct buffer options = {0};
    buffer_append(&options, recipe->link_options, recipe->link_option_count * sizeof *recipe->link_options);
    for (size_t at = 0; at < job->lto_options.size; at += strlen(job->lto_options.data + at) + 1)
        buffer_append(&options, &(const char *){job->lto_options.data + at}, sizeof(const char *));

    struct link_request request = {.toolkit = attempt->toolkit,
                                   .name = recipe->label,
                                   .inputs = inputs,
                                   .input_count = count,
                                   .options = (const char *const *)options.data,
                                   .option_count = options.size / sizeof(const char *),
                                   .arch = job->arch,
                                   .lto = recipe->lto,
                                   .cancelled = attempt->cancelled};
    kiln_status status =
        options.failed ? FAIL_NO_MEMORY() : dispatch_link(attempt->scheduler->dispatcher, &request, &attempt->result);
    buffer_free(&options);
    return status;
}

static bool lacks_device_runtime(const struct attempt *attempt)
{
    return !attempt->result.image && !attempt->jobs[0]->arch.ptx &&
           nvrtc_log_misses_runtime(buffer_text(&attempt->result.log));
}

/* The inputs have room for one more. */
static kiln_status link_with_device_runtime(struct attempt *attempt, struct image **inputs, size_t count)
{
    TRY(device_runtime_read(attempt->toolkit, &inputs[count]));
    compile_result_free(&attempt->result);
    kiln_status status = link_images(attempt, inputs, count + 1);
    image_release(inputs[count]);
    return status;
}

static kiln_status link_inputs(struct attempt *attempt)
{
    const struct job *job = attempt->jobs[0];
    size_t count = job->recipe->input_count;
    struct image **inputs = calloc(count + 1, sizeof *inputs);
    if (!inputs)
        return FAIL_NO_MEMORY();
    for (size_t i = 0; i < count; i++)
        inputs[i] = (struct image *)job->inputs[i].image;
    kiln_status status = link_images(attempt, inputs, count);
    if (status == KILN_OK && lacks_device_runtime(attempt))
        status = link_with_device_runtime(attempt, inputs, count);
    free(inputs);
    return status;
}

/* Only code that fails without the device runtime is linked with it, so all other code needs no linker. A batch is
 * left to fail, and is split. */
static kiln_status compile_and_link_if_needed(struct attempt *attempt)
{
    TRY(compile(attempt));
    if (attempt->output != OUTPUT_MODULE || attempt->count > 1 || !lacks_device_runtime(attempt))
        return KILN_OK;
    attempt->output = OUTPUT_RELOCATABLE;
    buffer_free(&attempt->manifest);
    TRY(compile(attempt));
    if (!attempt->result.image)
        return KILN_OK;
    struct image *inputs[2] = {image_retain(attempt->result.image)};
    kiln_status status = link_with_device_runtime(attempt, inputs, 1);
    image_release(inputs[0]);
    return status;
}

/* ---- Failures ---- */

static kiln_status explain_rejection(const struct attempt *attempt, const struct job *job)
{
    const struct recipe *recipe = job->recipe;
    const char *log = buffer_text(&attempt->result.log), *note = attempt->toolkit->header_note;

    if (!recipe->instantiation || !nvrtc_log_misses_template(log, recipe->names[0]))
        return FAIL(attempt->result.bad_option ? KILN_ERROR_INVALID : KILN_ERROR_COMPILE,
                    "cannot %s %s of %s for %s:\n%s%s", recipe->source ? "compile" : "link", name_of(job),
                    recipe->label, arch_name(job->arch).text, log, note && recipe->source ? note : "");

    struct buffer kernels = {0};
    source_list_kernels(recipe->source, false, &kernels);
    if (recipe->output != OUTPUT_MODULE)
        buffer_printf(&kernels, "\nAn instantiation that lies in a link's compiled code goes by its lowered name.");
    error_set("%s: there is no kernel \"%s\". The kernels are:%s", recipe->label, recipe->names[0],
              buffer_text(&kernels));
    buffer_free(&kernels);
    return KILN_ERROR_NOT_FOUND;
}

/* One bad name fails a whole batch, so the suspects go alone. With no suspect, the batch is halved.
 * With no log, all go alone. */
static void split_batch(struct attempt *attempt, const char *log_or_null)
{
    bool has_suspect = false;
    for (size_t i = 0; i < attempt->count; i++) {
        attempt->jobs[i]->next_stage = STAGE_QUEUED;
        attempt->jobs[i]->deferrals = 0; /* the last holder split its batch too, so claims are worth keeping again */
        if (!log_or_null || nvrtc_log_blames_name(log_or_null, name_of(attempt->jobs[i]))) {
            attempt->jobs[i]->max_batch = 1;
            has_suspect = true;
        }
    }
    for (size_t i = 0; i < attempt->count && !has_suspect; i++)
        attempt->jobs[i]->max_batch = (unsigned)(attempt->count + 1) / 2;
}

static void build_singly(struct attempt *attempt)
{
    common_log(attempt->scheduler->common, KILN_LOG_INFO, "the instantiations of %s are built one by one, because %s",
               attempt->jobs[0]->recipe->label, split_reason_text(attempt->result.must_split));
    split_batch(attempt, NULL);
}

/* Some errors that one instantiation causes do not mention it, so the log alone cannot clear the names. */
static bool source_fails_alike(const struct attempt *attempt, const char *log)
{
    struct attempt bare = {.scheduler = attempt->scheduler,
                           .toolkit = attempt->toolkit,
                           .cancelled = attempt->cancelled,
                           .jobs = {attempt->jobs[0]},
                           .output = attempt->output};
    bool alike = compile(&bare) == KILN_OK && !bare.result.image && strcmp(buffer_text(&bare.result.log), log) == 0;
    compile_result_free(&bare.result);
    buffer_free(&bare.manifest);
    return alike;
}

static void deliver_rejection(struct attempt *attempt)
{
    const char *log = buffer_text(&attempt->result.log);
    if (attempt->count > 1 && lacks_device_runtime(attempt)) {
        split_batch(attempt, NULL);
        return;
    }
    if (attempt->count > 1 && !attempt->result.bad_option &&
        !(nvrtc_log_blames_source(log) && source_fails_alike(attempt, log))) {
        split_batch(attempt, log);
        return;
    }
    for (size_t i = 0; i < attempt->count; i++)
        attempt->jobs[i]->failure = failure_create(explain_rejection(attempt, attempt->jobs[i]), true);
}

static void deliver_transient_failure(struct attempt *attempt, kiln_status status)
{
    struct job *job = attempt->jobs[0];
    if (attempt->count > 1) {
        split_batch(attempt, NULL);
        return;
    }
    error_set("cannot build %s of %s for %s: %s", name_of(job), job->recipe->label, arch_name(job->arch).text,
              kiln_error_message());
    job->failure = failure_create(status, false);
}

static void build_claimed(struct attempt *attempt)
{
    const struct job *first = attempt->jobs[0];
    bool is_link = !first->recipe->source;
    attempt->output = first->recipe->output;
    common_log(attempt->scheduler->common, KILN_LOG_INFO, "%s %s of %s for %s, in a batch of %zu",
               is_link ? "linking" : "compiling", name_of(first), first->recipe->label, arch_name(first->arch).text,
               attempt->count);

    kiln_status status = *attempt->cancelled ? failure_report(failure_cancelled())
                         : is_link           ? link_inputs(attempt)
                                             : compile_and_link_if_needed(attempt);
    if (status != KILN_OK)
        deliver_transient_failure(attempt, status);
    else if (attempt->result.must_split)
        build_singly(attempt);
    else if (attempt->result.image)
        deliver_image(attempt);
    else
        deliver_rejection(attempt);
}

void attempt_build(struct scheduler *scheduler, struct batch *batch)
{
    struct attempt attempt = {
        .scheduler = scheduler, .toolkit = scheduler->toolkit, .cancelled = &batch->cancelled, .demand = batch->demand};
    ASSERT_NO_LOCKS();
    for (size_t i = 0; i < batch->count; i++)
        claim(&attempt, batch->jobs[i]);
    if (attempt.count > 0)
        build_claimed(&attempt);
    batch->failed_check = attempt.result.must_split != SPLIT_NOT_NEEDED;
    for (size_t i = 0; i < attempt.count; i++)
        tiers_release(scheduler->tiers, attempt.claims[i]);
    compile_result_free(&attempt.result);
    buffer_free(&attempt.manifest);
}
