/* Asking the stores for a job's image. All calls are made without the scheduler's lock. */
#include "jobs/job_steps.h"

#include "image/ready.h"
#include "jobs/dispatch.h"
#include "store/tiers.h"

kiln_status lookup_find_toolkit(struct scheduler *scheduler, const struct toolkit **out)
{
    ASSERT_NOT_LOCKED(&scheduler->lock);
    if (!scheduler->toolkit) {
        struct toolkit *found, *none = NULL;
        TRY(toolkit_find(scheduler->common, &found));
        if (!atomic_compare_exchange_strong(&scheduler->toolkit, &none, found))
            toolkit_free(found);
    }
    *out = scheduler->toolkit;
    return KILN_OK;
}

static struct hash link_hash(const struct job *job)
{
    const struct recipe *recipe = job->recipe;
    struct hasher hasher;
    hasher_start(&hasher, "link");
    hasher_number(&hasher, recipe->lto);
    hasher_strings(&hasher, recipe->link_options, recipe->link_option_count);
    for (size_t i = 0; i < recipe->input_count; i++) {
        const struct image *input = job->inputs[i].image;
        input = input->as_bundled ? input->as_bundled : input;
        hasher_number(&hasher, input->kind);
        hasher_bytes(&hasher, input->code, input->code_size);
        /* The result carries these, and equal code does not mean that a name stands for the same symbol. */
        hasher_number(&hasher, image_names_and_notes(input));
        for (size_t j = 0; j < image_names_and_notes(input); j++) {
            hasher_string(&hasher, input->names[j].expression);
            hasher_string(&hasher, input->names[j].symbol);
        }
    }
    return hasher_finish(&hasher);
}

/* A seal stops nothing that was asked for before it, and nothing once it is lifted. */
static unsigned seal_of(const struct job *job)
{
    unsigned now = job->recipe->common->seal;
    return job->seal < now ? job->seal : now;
}

struct image_id lookup_image_id(const struct job *job, const struct toolkit *toolkit_or_null)
{
    const struct recipe *recipe = job->recipe;
    struct hash bare_link = recipe->source ? (struct hash){0} : link_hash(job), link = bare_link;
    if (job->lto_options.size > 0) {
        struct hasher hasher;
        hasher_start(&hasher, "link with its fragments' options");
        hasher_hash(&hasher, bare_link);
        hasher_bytes(&hasher, job->lto_options.data, job->lto_options.size);
        link = hasher_finish(&hasher);
    }
    return (struct image_id){.label = recipe->label,
                             .source = recipe->source,
                             .link = link,
                             .bare_link = bare_link,
                             .avoid_bundles = job->avoid_bundles,
                             .is_sealed = seal_of(job) != KILN_SEAL_OFF,
                             .toolkit = toolkit_or_null,
                             .arch = job->arch,
                             .output = recipe->output,
                             .names = recipe->names,
                             .name_count = recipe->name_count};
}

bool lookup_again(struct scheduler *scheduler, struct job *job, const struct image_id *id)
{
    struct buffer why = {0};
    ASSERT_NO_LOCKS();
    job->image = tiers_find(scheduler->tiers, id, true, &why);
    buffer_free(&why);
    return job->image != NULL;
}

static void apply_seal(struct common *common, struct job *job, const char *reason)
{
    unsigned seal = seal_of(job);
    if (seal == KILN_SEAL_OFF)
        return;
    const struct recipe *recipe = job->recipe;
    const char *verb = recipe->source ? "compile" : "link";
    COUNTER(common, sealed_misses)++;
    common_log(common, KILN_LOG_WARNING, "the cache is sealed, %s %s %s for %s, which %s needs (%s)",
               seal == KILN_SEAL_REFUSE ? "and will not" : "but has to", verb, recipe->label, arch_name(job->arch).text,
               job->asker ? job->asker : "a call", reason);
    if (seal == KILN_SEAL_REPORT)
        return;
    error_set("the cache is sealed, and will not %s %s for %s (%s); build it before sealing, or put it in a store",
              verb, recipe->label, arch_name(job->arch).text, reason);
    job->failure = failure_create_refusal();
}

/* It takes no compiler, store or seal. Only a missing decompressor or a lack of memory may mend. */
static void choose_ready_code(struct job *job)
{
    kiln_status status = ready_choose(job->recipe->ready, job->arch, &job->image);
    if (status != KILN_OK)
        job->failure = failure_create(FAIL(status, "cannot use %s: %s", job->recipe->label, kiln_error_message()),
                                      status == KILN_ERROR_INVALID);
}

/* An older bundle may hold such a link, and no other store is asked. */
static void refuse_link(struct scheduler *scheduler, struct job *job, kiln_status status)
{
    const struct toolkit *toolkit = NULL;
    error_set("cannot link %s for %s: %s", job->recipe->label, arch_name(job->arch).text, kiln_error_message());
    struct failure *failure = failure_create(status, false);
    (void)lookup_find_toolkit(scheduler, &toolkit);
    struct image_id id = lookup_image_id(job, toolkit);
    job->image = tiers_find_older(scheduler->tiers, &id);
    if (job->image)
        failure_release(failure);
    else
        job->failure = failure;
}

void lookup_run(struct scheduler *scheduler, struct job *job)
{
    ASSERT_NO_LOCKS();
    if (job->recipe->ready) {
        choose_ready_code(job);
        return;
    }
    kiln_status status = job->recipe->source ? KILN_OK : fragments_settle(job->recipe, job->arch, &job->lto_options);
    if (status != KILN_OK) {
        refuse_link(scheduler, job, status);
        return;
    }
    /* A bundle needs no toolkit, so its absence matters only after a miss. */
    const struct toolkit *toolkit = NULL;
    toolkit_require_sm(scheduler->common, job->arch.sm);
    status = lookup_find_toolkit(scheduler, &toolkit);
    struct failure *no_toolkit = status == KILN_OK ? NULL : failure_create(status, false);

    struct image_id id = lookup_image_id(job, toolkit);
    struct buffer why = {0};
    bool is_repeat = job->deferrals > 0;
    job->image = tiers_find(scheduler->tiers, &id, is_repeat, &why);
    job->next_stage = STAGE_QUEUED;

    const char *name = recipe_name(job->recipe), *reason = why.size ? why.data : "not built yet";
    if (!job->image && !is_repeat) {
        common_log(scheduler->common, KILN_LOG_INFO, "miss on %s of %s for %s: %s", name, id.label,
                   arch_name(job->arch).text, reason);
        apply_seal(scheduler->common, job, reason);
    }
    bool must_build = !job->image && !job->failure;
    if (must_build && no_toolkit) {
        error_set("%s of %s must be compiled for %s (%s), but %s", name, id.label, arch_name(job->arch).text, reason,
                  no_toolkit->message);
        job->failure = failure_create(status, false);
    } else if (must_build && scheduler->capacity == 0) {
        scheduler->capacity = dispatch_capacity(scheduler->dispatcher);
    }
    buffer_free(&why);
    failure_release(no_toolkit);
}
