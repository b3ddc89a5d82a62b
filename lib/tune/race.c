/* Racing the finalists. They take turns, one launch each, so that whatever changes on the device falls on all alike. */
#include "tune/tuning.h"

#include <stdlib.h>

enum { FROM_EACH_GROUP = 16, MAX_FINALISTS = 3 * FROM_EACH_GROUP, MAX_ROUNDS = 81 };

#define CLOSE 1.15       /* of the fastest's time: what makes a finalist */
#define RACE_SECONDS 1.0 /* of timed launches, after which it ends at the next cut but the first */

/* After so many rounds, all that are this far behind leave. */
static const struct cut {
    size_t rounds;
    double factor;
} cuts[] = {{5, 1.25}, {11, 1.06}, {21, 1.03}, {41, 1.015}, {MAX_ROUNDS, 1}};

struct finalist {
    struct candidate *candidate;
    double samples[MAX_ROUNDS];
    double seconds;
};

struct race {
    struct tuning *tuning;
    struct finalist finalists[MAX_FINALISTS];
    size_t count;
    double seconds;
};

/* Stored times may be for other data under the same key, so they are held only against each other. */
static double time_in_group(const struct candidate *candidate, bool stored)
{
    return stored ? candidate->stored_seconds : candidate->result.seconds;
}

static bool is_in_group(const struct candidate *candidate, bool stored)
{
    bool is_fresh = !(candidate->result.flags & KILN_RESULT_STORED);
    return candidate_is_timed(candidate) && (stored ? !is_fresh || candidate->stored_seconds > 0 : is_fresh);
}

static bool has_entered(const struct race *race, const struct candidate *candidate)
{
    for (size_t i = 0; i < race->count; i++)
        if (race->finalists[i].candidate == candidate)
            return true;
    return false;
}

static void enter_group(struct race *race, bool stored)
{
    double best = __builtin_inf();
    FOR_EACH_CANDIDATE (race->tuning, candidate)
        if (is_in_group(candidate, stored) && time_in_group(candidate, stored) < best)
            best = time_in_group(candidate, stored);
    for (int place = 0; place < FROM_EACH_GROUP; place++) {
        struct candidate *next = NULL;
        FOR_EACH_CANDIDATE (race->tuning, candidate)
            if (is_in_group(candidate, stored) && time_in_group(candidate, stored) <= CLOSE * best &&
                (!next || time_in_group(candidate, stored) < time_in_group(next, stored)) &&
                !has_entered(race, candidate))
                next = candidate;
        if (next)
            race->finalists[race->count++].candidate = next;
    }
}

/* Whatever their times, since those that never ran again may have theirs from smaller data. */
static void enter_past_winners(struct race *race)
{
    FOR_EACH_CANDIDATE (race->tuning, candidate)
        if (candidate_is_timed(candidate) && (candidate->result.flags & RESULT_HAS_WON) &&
            race->count < FROM_EACH_GROUP)
            race->finalists[race->count++].candidate = candidate;
}

/* Those that came from a store may have no code here yet. They are built side by side. */
static kiln_status start_builds(struct race *race)
{
    struct arch arch;
    TRY(device_arch(&race->tuning->cache->devices, race->tuning->device, &arch));
    for (size_t i = 0; i < race->count; i++)
        TRY(candidate_hold(race->tuning, race->finalists[i].candidate));
    for (size_t i = 0; i < race->count; i++) {
        struct candidate *candidate = race->finalists[i].candidate;
        if (candidate->kernel && !candidate->build)
            TRY(kiln_build_start(candidate->kernel, arch_name(arch).text, NULL, NULL, &candidate->build));
    }
    return KILN_OK;
}

static void remove_dropped(struct race *race)
{
    size_t kept = 0;
    for (size_t i = 0; i < race->count; i++)
        if (race->finalists[i].candidate)
            race->finalists[kept++] = race->finalists[i];
    race->count = kept;
}

/* With no sample wanted, it checks their outputs. Each round starts one further on. */
static kiln_status run_round(struct race *race, size_t round, bool takes_sample)
{
    for (size_t i = 0; i < race->count; i++) {
        struct finalist *finalist = &race->finalists[(i + round) % race->count];
        bool passed;
        TRY(trial_run(race->tuning, finalist->candidate, takes_sample ? 0 : TRIAL_CHECKS, &finalist->samples[round],
                      takes_sample, &passed));
        if (!passed)
            finalist->candidate = NULL;
        else if (takes_sample)
            race->seconds += finalist->samples[round];
    }
    remove_dropped(race);
    return KILN_OK;
}

static kiln_status make_cut(struct race *race, const struct cut *cut, bool is_last)
{
    struct finalist *leader = race->finalists;
    size_t staying = 0;
    for (struct finalist *finalist = race->finalists; finalist < race->finalists + race->count; finalist++) {
        finalist->seconds = samples_estimate(finalist->samples, cut->rounds);
        leader = finalist->seconds < leader->seconds ? finalist : leader;
    }
    for (size_t i = 0; i < race->count; i++)
        staying += race->finalists[i].seconds <= cut->factor * leader->seconds;
    if (is_last || staying == 1)
        race->tuning->winner = leader->candidate;
    for (struct finalist *finalist = race->finalists; finalist < race->finalists + race->count; finalist++) {
        if (!race->tuning->winner && finalist->seconds <= cut->factor * leader->seconds)
            continue;
        uint32_t flags = KILN_RESULT_FINALIST | (finalist->candidate == race->tuning->winner ? RESULT_HAS_WON : 0);
        TRY(trial_conclude(race->tuning, finalist->candidate, finalist->samples, cut->rounds, flags));
        finalist->candidate = NULL;
    }
    remove_dropped(race);
    return KILN_OK;
}

static kiln_status run_heat(struct race *race)
{
    TRY(start_builds(race));
    TRY(run_round(race, 0, false));
    const struct cut *cut = cuts;
    for (size_t round = 0; race->count > 0;) {
        TRY(run_round(race, round++, true));
        if (round < cut->rounds || race->count == 0)
            continue;
        TRY(make_cut(race, cut, round == MAX_ROUNDS || (cut > cuts && race->seconds > RACE_SECONDS)));
        cut++;
    }
    return KILN_OK;
}

kiln_status race_run(struct tuning *tuning)
{
    struct race *race = calloc(1, sizeof *race);
    kiln_status status = race ? KILN_OK : FAIL_NO_MEMORY();
    /* If all that are left in a heat fail, the next has the best of the rest. */
    while (status == KILN_OK && !tuning->winner) {
        race->tuning = tuning;
        enter_past_winners(race);
        enter_group(race, true);
        enter_group(race, false);
        if (race->count == 0)
            break;
        status = run_heat(race);
    }
    free(race);
    return status;
}
