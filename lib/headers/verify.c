/* After a call of NVRTC: does its result stand, and on which files does it depend? */
#include "headers/watch_steps.h"

#include "headers/manifest.h"
#include "nvcc/wording.h"

/* Each reason can arise only once, or once for each header. */
static bool must_compile_again(struct watch *watch, enum compile_outcome outcome)
{
    struct source *source = watch->roots.source;
    if (watch->blind)
        return false;
    if (outcome == COMPILE_UNWATCHED)
        return watch->blind = true;

    if (watch->has_new_exact_name) {
        watch->has_new_exact_name = false;
        common_log(source->common, KILN_LOG_INFO,
                   "compiling %s again, since an in-memory header has the name of a file that it includes",
                   source->desc.name);
        /* The next build need not find that out again. Without memory, it will. */
        struct buffer copy = {0};
        buffer_append(&copy, watch->exact_names.data, watch->exact_names.size);
        mutex_lock(&source->lock);
        buffer_free(&source->exact_names);
        source->exact_names = copy;
        mutex_unlock(&source->lock);
        return true;
    }

    /* A header whose #include_next found that very header gets nothing from it. Where NVRTC then rejects the program,
     * the author meant the next header of that name. */
    if (outcome == COMPILE_REJECTED && watch->found_itself && !watch->skips_itself)
        return watch->skips_itself = true;
    return user_files_were_missed(watch, outcome == COMPILE_ACCEPTED);
}

kiln_status verify_build(struct watch *watch, const struct compile_report *report, enum verdict *verdict,
                         struct buffer *manifest)
{
    struct source *source = watch->roots.source;
    TRY(dependencies_note_paths(watch));
    bool again = must_compile_again(watch, report->outcome);
    if (watch->failure != KILN_OK)
        return FAIL(watch->failure, "%s", watch->failure_message);
    if (again) {
        paths_forget(watch);
        *verdict = VERDICT_AGAIN;
        return KILN_OK;
    }

    bool is_storable = !watch->blind && !watch->bypassed;
    bool calls_host = report->outcome == COMPILE_ACCEPTED && watch->reading.has_host_code && report->unlinked &&
                      wording_finds_host_call(report->unlinked, report->unlinked_size, report->log);
    *verdict = calls_host ? VERDICT_REFUSED : is_storable ? VERDICT_STORABLE : VERDICT_UNSTORABLE;
    if (calls_host || report->outcome != COMPILE_ACCEPTED)
        wording_explain_failure(report->log, watch->reading.lacks_torch);
    TRY(buffer_status(report->log));
    TRY(buffer_status(&watch->dependencies));
    if (is_storable)
        return manifest_describe(&watch->roots, &watch->dependencies, manifest);
    source->untracked = true;
    if (watch->blind)
        common_log(source->common, KILN_LOG_WARNING,
                   "%s will not be stored or reused: kiln cannot see which files %s reads. Headers must then be UTF-8, "
                   "and in-memory ones be included by their exact names; try another NVRTC",
                   source->desc.name, watch->roots.toolkit->nvrtc_path);
    else
        common_log(source->common, KILN_LOG_WARNING,
                   "%s will not be stored or reused: the compiler read %s, which kiln cannot track; name that file by "
                   "its absolute path",
                   source->desc.name, watch->bypassed);
    return KILN_OK;
}
