/* The configurations that a tuning has looked at: their kernels, their identities and their results. */
#include "tune/tuning.h"

#include "headers/watch_steps.h"

#include <stdlib.h>

enum { MAX_REASON = 2000 };

/* ---- Identities ---- */

kiln_status tuning_identify(struct tuning *tuning)
{
    const struct driver *driver = &tuning->cache->devices.driver;
    struct hasher hasher;
    struct arch arch;
    char name[256] = "";
    int multiprocessors;
    TRY(device_arch(&tuning->cache->devices, tuning->device, &arch));
    TRY(DRIVER_CALL(driver, cuDeviceGetName, name, sizeof name - 1, tuning->device->handle));
    TRY(DRIVER_CALL(driver, cuDeviceGetAttribute, &multiprocessors, DRV_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
                    tuning->device->handle));
    hasher_start(&hasher, "circumstances");
    hasher_number(&hasher, TUNED_VERSION);
    hasher_string(&hasher, name);
    hasher_number(&hasher, arch.sm);
    hasher_number(&hasher, (uint64_t)multiprocessors);
    hasher_bytes(&hasher, tuning->desc->key ? tuning->desc->key : "", tuning->desc->key_size);
    tuning->circumstances = hasher_finish(&hasher);
    tuning->space = space_hash(tuning->desc);
    tuning->checking = checking_of(tuning->desc);
    return KILN_OK;
}

static kiln_status hash_part(struct hasher *hasher, struct source *source_or_null, const struct image *code)
{
    struct hash files = {0};
    if (!source_or_null) {
        hasher_hash(hasher, hash_bytes(code->code, code->code_size));
        return KILN_OK;
    }
    /* What cannot be read cannot be built, and the build says why. */
    kiln_status status = user_files_hash(source_or_null, &files);
    hasher_hash(hasher, source_hash(source_or_null));
    hasher_hash(hasher, files);
    return status == KILN_ERROR_COMPILE ? KILN_OK : status;
}

/* It has no path and no compiler in it, so that a host with only a bundle comes to the same. */
static kiln_status identify(const struct tuning *tuning, const struct candidate *candidate, struct hash *out)
{
    const kiln_program *program = candidate->kernel->unit->program;
    struct hasher hasher;
    hasher_start(&hasher, "tuned result");
    hasher_hash(&hasher, tuning->circumstances);
    hasher_hash(&hasher, space_hash_choice(tuning->desc, candidate->choice));
    hasher_string(&hasher, candidate->kernel->name);
    if (program->fragments) {
        hasher_number(&hasher, program->link.flags);
        hasher_strings(&hasher, program->link.options, program->link.option_count);
    } else {
        TRY(hash_part(&hasher, program->source, program->ready));
    }
    for (size_t i = 0; program->fragments && i < program->fragment_count; i++) {
        const struct fragment *fragment = &program->fragments[i];
        TRY(hash_part(&hasher, fragment->program ? fragment->program->source : NULL, fragment->code));
    }
    *out = hasher_finish(&hasher);
    return KILN_OK;
}

/* ---- Kernels ---- */

kiln_status tuning_check_interrupted(const struct tuning *tuning)
{
    return wait_check_interrupted(interruption_of(&tuning->cache->common.options));
}

void candidate_let_go(struct candidate *candidate)
{
    kiln_build_cancel(candidate->build);
    kiln_build_release(candidate->build);
    if (candidate->kernel)
        candidate->kernel->trials--;
    kiln_kernel_release(candidate->kernel);
    candidate->kernel = NULL;
    candidate->build = NULL;
}

void candidate_exclude(struct candidate *candidate)
{
    candidate_let_go(candidate);
    candidate->is_excluded = true;
    candidate->result = (kiln_result){0};
}

static kiln_status choose(struct tuning *tuning, struct candidate *candidate, struct hash *id)
{
    kiln_kernel *kernel = NULL;
    int answer = tuning->desc->choose(tuning->desc->user, candidate->choice, &kernel);
    if (answer != KILN_TUNE_GO || !kernel || kernel->cache != tuning->cache) {
        kiln_kernel_release(kernel);
        if (answer == KILN_TUNE_GO)
            return FAIL(KILN_ERROR_INVALID, "choose gave no kernel, or one of another cache");
        candidate_exclude(candidate);
        return answer == KILN_TUNE_EXCLUDE ? KILN_OK : KILN_ERROR_CANCELLED;
    }
    candidate->kernel = kernel;
    kernel->trials++;
    return identify(tuning, candidate, id);
}

kiln_status candidate_hold(struct tuning *tuning, struct candidate *candidate)
{
    struct hash id = candidate->id;
    if (!candidate->kernel && !candidate->is_excluded)
        TRY(choose(tuning, candidate, &id));
    return hash_equal(id, candidate->id)
               ? KILN_OK
               : FAIL(KILN_ERROR_INVALID, "a configuration's code changed while it was being tuned; tune again");
}

/* ---- The table ---- */

static void candidate_free(struct candidate *candidate)
{
    candidate_let_go(candidate);
    free(candidate->reason);
    free(candidate);
}

static kiln_status find_or_add(struct tuning *tuning, uint64_t index, const struct hash *id_or_null,
                               struct candidate **out)
{
    HASH_FIND(hh, tuning->candidates, &index, sizeof index, *out);
    if (*out)
        return KILN_OK;
    struct candidate *candidate = calloc(1, sizeof *candidate + tuning->desc->axis_count * sizeof(uint32_t));
    if (!candidate)
        return FAIL_NO_MEMORY();
    candidate->index = index;
    space_choice(tuning->desc, index, candidate->choice);
    if (id_or_null)
        candidate->id = *id_or_null;
    kiln_status status = id_or_null ? KILN_OK : choose(tuning, candidate, &candidate->id);
    /* A search may meet any number that are excluded. */
    if (status == KILN_OK && !(candidate->is_excluded && tuning->size > MAX_LISTED)) {
        HASH_ADD(hh, tuning->candidates, index, sizeof index, candidate);
        *out = HASH_ADDED(candidate) ? candidate : NULL;
        status = *out ? KILN_OK : FAIL_NO_MEMORY();
    }
    if (!*out)
        candidate_free(candidate);
    return status;
}

kiln_status candidate_get(struct tuning *tuning, uint64_t index, struct candidate **out)
{
    *out = NULL;
    TRY(tuning_check_interrupted(tuning));
    TRY(find_or_add(tuning, index, NULL, out));
    if (*out && (*out)->is_excluded)
        *out = NULL;
    return KILN_OK;
}

kiln_status candidate_get_known(struct tuning *tuning, uint64_t index, struct hash id, struct candidate **out)
{
    return find_or_add(tuning, index, &id, out);
}

kiln_status candidate_set_result(struct tuning *tuning, struct candidate *candidate, kiln_result result)
{
    size_t length = result.reason ? strnlen(result.reason, MAX_REASON) : 0;
    while (length > 0 && (result.reason[length] & 0xc0) == 0x80)
        length--;
    char *reason = length ? strndup(result.reason, length) : NULL;
    if (length && !reason)
        return FAIL_NO_MEMORY();
    free(candidate->reason);
    candidate->reason = reason;
    candidate->result = result;
    candidate->result.choice = candidate->choice;
    candidate->result.reason = reason ? reason : "";
    tuning->has_timed |= candidate_is_timed(candidate);
    tuning->slowest = result.seconds > tuning->slowest ? result.seconds : tuning->slowest;
    return KILN_OK;
}

static int compare_indices(const struct candidate *a, const struct candidate *b)
{
    return (a->index > b->index) - (a->index < b->index);
}

void candidates_sort(struct tuning *tuning)
{
    HASH_SORT(tuning->candidates, compare_indices);
}

void candidates_free(struct tuning *tuning)
{
    struct candidate *candidate = tuning->candidates;
    HASH_CLEAR(hh, tuning->candidates);
    for (struct candidate *next; candidate; candidate = next) {
        next = candidate->hh.next;
        candidate_free(candidate);
    }
}
