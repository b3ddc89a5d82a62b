/* One call of kiln_tune, and what the files of this folder ask of each other. */
#pragma once

#include "cache/kernel.h"
#include "tune/rehearsal.h"
#include "tune/space.h"
#include "tune/stopwatch.h"
#include "tune/tuned.h"

/* A configuration that has been looked at. */
struct candidate {
    uint64_t index;
    UT_hash_handle hh;
    struct hash id;        /* the key of its result: of its code and values, the caller's key and the kind of GPU */
    kiln_kernel *kernel;   /* held while it may be about to run; or NULL */
    kiln_result result;    /* its state is 0 until it has one */
    char *reason;          /* the result's */
    double stored_seconds; /* 0 unless a store had its time */
    bool is_excluded, is_unsaved;
    bool is_set_aside; /* by prepare, and so only for these arguments */

    /* For the search. */
    bool is_proposed;
    kiln_build *build;
    struct candidate *prev, *next;
    size_t next_neighbour;

    uint32_t choice[];
};

struct tuning {
    kiln_cache *cache;
    const kiln_tune_desc *desc;
    struct target target;
    struct device *device;
    struct hash circumstances; /* the caller's key and the kind of GPU */
    struct hash space;
    struct checking checking;
    uint64_t size;
    uint32_t budget_ms; /* 0 if all are to be tried */
    uint64_t started;
    bool only_looks_up; /* it is sealed or captured */

    struct candidate *candidates; /* the uthash table */
    struct candidate *first;      /* the first in the order of the search that no constraint excludes */
    struct candidate *winner;
    bool has_timed; /* some configuration is known to work */
    double slowest; /* the longest time of any */
    bool is_complete;

    /* From the first trial on. */
    struct stopwatch stopwatch;
    struct data *data;
    struct rehearsal rehearsal;
    const struct candidate *first_passed; /* its checks */
    bool was_blind;                       /* those would have passed anything */
    bool has_unlisted_streams;            /* in a trial's extras */
    uint64_t trials;
};

#define FOR_EACH_CANDIDATE(tuning, name) for (struct candidate *name = (tuning)->candidates; name; name = name->hh.next)

static inline bool candidate_is_timed(const struct candidate *candidate)
{
    return candidate->result.state == KILN_RESULT_TIMED;
}

/* ---- candidates.c ---- */

kiln_status tuning_identify(struct tuning *tuning);
/* KILN_ERROR_CANCELLED if the application's hook says to stop. */
kiln_status tuning_check_interrupted(const struct tuning *tuning);

/* Asks the caller for its kernel, if it is new. *out is NULL if a constraint excludes it. */
kiln_status candidate_get(struct tuning *tuning, uint64_t index, struct candidate **out);
/* The same with no question, for one whose result is known. */
kiln_status candidate_get_known(struct tuning *tuning, uint64_t index, struct hash id, struct candidate **out);
/* Gets its kernel again, if need be. That may exclude it. */
kiln_status candidate_hold(struct tuning *tuning, struct candidate *candidate);
void candidate_let_go(struct candidate *candidate);
void candidate_exclude(struct candidate *candidate);

/* Copies all but the choice. */
kiln_status candidate_set_result(struct tuning *tuning, struct candidate *candidate, kiln_result result);
/* Into the order of the space. */
void candidates_sort(struct tuning *tuning);
void candidates_free(struct tuning *tuning);

/* ---- stored.c ---- */

/* Gives it its stored result, if there is one. */
kiln_status stored_find_result(struct tuning *tuning, struct candidate *candidate);
void stored_save_result(struct tuning *tuning, struct candidate *candidate);

/* Sets the winner and all results, if a verdict that is filed under this candidate still stands. */
kiln_status stored_find_verdict(struct tuning *tuning, const struct candidate *filed_under);
void stored_save_verdict(struct tuning *tuning);

/* ---- trial.c ---- */

enum { TRIAL_CHECKS = 1 };

/* Builds and loads it as needed, checks its outputs if asked to, and then times so many launches. The data is as it was
 * afterwards. If it fails or is excluded, *passed is false, and any result has been set and saved. */
kiln_status trial_run(struct tuning *tuning, struct candidate *candidate, unsigned flags, double *samples, size_t count,
                      bool *passed);
/* Sets and saves a result from these samples. */
kiln_status trial_conclude(struct tuning *tuning, struct candidate *candidate, double *samples, size_t count,
                           uint32_t flags);
/* After a build that ended in this status. It fails if the configuration is not to blame. */
kiln_status trial_drop_unbuilt(struct tuning *tuning, struct candidate *candidate, kiln_status status);
void trials_finish(struct tuning *tuning);

/* ---- search.c ---- */

/* Sets tuning->first. */
kiln_status search_find_first(struct tuning *tuning);
/* Gives a result to each configuration, or to as many as the budget allows. */
kiln_status search_run(struct tuning *tuning);

/* ---- race.c ---- */

/* Sets tuning->winner, unless none works. */
kiln_status race_run(struct tuning *tuning);
