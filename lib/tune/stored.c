/* Which stored results a tuning takes, and what it leaves in the stores and the record.
 *
 * Each result is an entry of its own, so processes that tune together overwrite nothing but another time for the same
 * thing. A *verdict* is the end of a whole tuning. It is filed under the first configuration, which any later call
 * finds with one question, and under the winner, for a sealed call whose constraints exclude the first. */
#include "tune/tuning.h"

#include "store/record.h"
#include "store/tiers.h"

struct lookup {
    struct tuning *tuning;
    struct candidate *candidate;
    kiln_status status;
};

static struct tiers *tiers_of(const struct tuning *tuning)
{
    return scheduler_tiers(tuning->cache->scheduler);
}

static bool uses_stores(const struct tuning *tuning)
{
    return !(tuning->desc->flags & KILN_TUNE_AFRESH);
}

/* Whether what passed then would pass now. */
static bool was_checked_enough(const struct tuning *tuning, struct checking then)
{
    return hash_equal(then.tolerances, tuning->checking.tolerances) &&
           (then.has_reference || !tuning->checking.has_reference);
}

static struct reader reader_of(const struct buffer *body)
{
    return (struct reader){.data = body->data, .size = body->size};
}

/* ---- Results ---- */

static bool take_result(void *user, struct reader body)
{
    struct lookup *lookup = user;
    struct checking then;
    kiln_result result;
    if (!tuned_result_decode(body, &then, &result))
        return false;
    bool was_checked = result.state == KILN_RESULT_TIMED || result.state == KILN_RESULT_WRONG;
    if ((was_checked && !was_checked_enough(lookup->tuning, then)) ||
        (result.state == KILN_RESULT_WRONG && then.has_reference != lookup->tuning->checking.has_reference))
        return false;
    result.flags &= ~(uint32_t)KILN_RESULT_FINALIST;
    lookup->candidate->stored_seconds = result.seconds;
    lookup->status = candidate_set_result(lookup->tuning, lookup->candidate, result);
    return true;
}

kiln_status stored_find_result(struct tuning *tuning, struct candidate *candidate)
{
    struct lookup lookup = {tuning, candidate, KILN_OK};
    if (uses_stores(tuning))
        tiers_find_tuned(tiers_of(tuning), candidate->id, take_result, &lookup);
    return lookup.status;
}

void stored_save_result(struct tuning *tuning, struct candidate *candidate)
{
    /* While nothing works, the fault may be the caller's launch or reference, which no key covers. */
    candidate->is_unsaved = !tuning->has_timed && candidate->result.state != KILN_RESULT_FATAL;
    if (candidate->is_unsaved)
        return;
    struct buffer body = {0};
    tuned_result_encode(tuning->checking, &candidate->result, &body);
    if (!body.failed)
        tiers_save_tuned(tiers_of(tuning), candidate->id, reader_of(&body));
    buffer_free(&body);
}

/* ---- Verdicts ---- */

static struct hash verdict_key(const struct tuning *tuning, const struct candidate *filed_under)
{
    struct hasher hasher;
    hasher_start(&hasher, "tuned verdict");
    hasher_hash(&hasher, tuning->space);
    hasher_hash(&hasher, filed_under->id);
    return hasher_finish(&hasher);
}

/* The record gets the winner's kernel first, and no other. */
static void record_verdict(struct tuning *tuning, struct reader body)
{
    struct record *record = tuning->cache->record;
    struct reader rows = body;
    struct verdict_head verdict;
    if (!record || !verdict_decode(&rows, tuning->size, &verdict))
        return;
    kernel_record(tuning->winner->kernel);
    for (uint32_t i = 0; i < verdict.row_count; i++) {
        struct verdict_row row = verdict_row_decode(&rows);
        struct buffer result = {0};
        tuned_result_encode(verdict.checking, &row.result, &result);
        if (row.result.state && !result.failed)
            record_add_tuned(record, row.id, reader_of(&result));
        buffer_free(&result);
    }
    record_add_tuned(record, verdict_key(tuning, tuning->first), body);
    record_add_tuned(record, verdict_key(tuning, tuning->winner), body);
}

/* A call that cannot tune needs only the winner to be as it was. Any other needs that of every row, and no new one. */
static kiln_status check_rows(struct tuning *tuning, const struct verdict_head *verdict, struct reader rows,
                              bool *stands)
{
    bool looks_between = !tuning->only_looks_up && verdict->budget_ms == 0 && tuning->size <= MAX_LISTED;
    uint64_t next = 0;
    *stands = false;
    for (uint32_t i = 0; i <= verdict->row_count; i++) {
        struct verdict_row row = i < verdict->row_count ? verdict_row_decode(&rows) : (struct verdict_row){0};
        struct candidate *candidate = NULL;
        for (; looks_between && !candidate && next < (i < verdict->row_count ? row.index : tuning->size); next++)
            TRY(candidate_get(tuning, next, &candidate));
        if (candidate)
            return KILN_OK;
        next = row.index + 1;
        if (i == verdict->row_count || (tuning->only_looks_up && row.index != verdict->winner))
            continue;
        TRY(candidate_get(tuning, row.index, &candidate));
        if (candidate ? !hash_equal(candidate->id, row.id) : row.index == verdict->winner)
            return KILN_OK;
    }
    *stands = true;
    return KILN_OK;
}

static kiln_status take_rows(struct tuning *tuning, const struct verdict_head *verdict, struct reader rows)
{
    for (uint32_t i = 0; i < verdict->row_count; i++) {
        struct verdict_row row = verdict_row_decode(&rows);
        struct candidate *candidate;
        TRY(candidate_get_known(tuning, row.index, row.id, &candidate));
        if (!candidate->is_excluded)
            TRY(candidate_set_result(tuning, candidate, row.result));
        if (row.index == verdict->winner)
            tuning->winner = candidate;
    }
    return KILN_OK;
}

static bool searched_enough(const struct tuning *tuning, const struct verdict_head *verdict)
{
    return verdict->budget_ms == 0 || (tuning->budget_ms > 0 && tuning->budget_ms <= verdict->budget_ms);
}

static bool take_verdict(void *user, struct reader body)
{
    struct lookup *lookup = user;
    struct tuning *tuning = lookup->tuning;
    struct reader rows = body;
    struct verdict_head verdict;
    bool stands = false;
    if (lookup->status != KILN_OK || !verdict_decode(&rows, tuning->size, &verdict) ||
        !(tuning->only_looks_up || (was_checked_enough(tuning, verdict.checking) && searched_enough(tuning, &verdict))))
        return false;
    lookup->status = check_rows(tuning, &verdict, rows, &stands);
    if (stands)
        lookup->status = take_rows(tuning, &verdict, rows);
    if (stands && lookup->status == KILN_OK)
        record_verdict(tuning, body);
    return stands;
}

kiln_status stored_find_verdict(struct tuning *tuning, const struct candidate *filed_under)
{
    struct lookup lookup = {.tuning = tuning};
    if (uses_stores(tuning))
        tiers_find_tuned(tiers_of(tuning), verdict_key(tuning, filed_under), take_verdict, &lookup);
    return lookup.status;
}

void stored_save_verdict(struct tuning *tuning)
{
    struct verdict_head verdict = {tuning->checking, tuning->is_complete ? 0 : tuning->budget_ms, tuning->winner->index,
                                   0};
    struct buffer body = {0};
    candidates_sort(tuning);
    FOR_EACH_CANDIDATE (tuning, candidate)
        verdict.row_count += candidate->result.state || candidate->is_set_aside;
    verdict_encode(&verdict, &body);
    FOR_EACH_CANDIDATE (tuning, candidate)
        if (candidate->result.state || candidate->is_set_aside)
            verdict_row_encode(&(struct verdict_row){candidate->index, candidate->id,
                                                     candidate->is_set_aside ? (kiln_result){0} : candidate->result},
                               &body);
    if (!body.failed) {
        tiers_save_tuned(tiers_of(tuning), verdict_key(tuning, tuning->winner), reader_of(&body));
        if (tuning->first != tuning->winner)
            tiers_save_tuned(tiers_of(tuning), verdict_key(tuning, tuning->first), reader_of(&body));
        record_verdict(tuning, reader_of(&body));
    }
    buffer_free(&body);
}
