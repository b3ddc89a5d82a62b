/* What is known about a program's compiles, for planning its batches. The scheduler's lock guards it. */
#pragma once

#include "source/source.h"

/* It is asked afresh for each burst. */
enum pch_question { PCH_NOT_ASKED, PCH_BEING_ASKED, PCH_ANSWERED };

struct program_history {
    struct hash key;
    bool cannot_batch; /* a batch of it failed the check */
    enum pch_question pch_question;
    bool has_pch; /* the last answer */
    bool is_mostly_parsing;
};

/* All zero is empty. Once it is full, a new program takes the place of the oldest. */
struct history {
    struct program_history programs[256];
    size_t count;
};

/* Finds it, or adds it. The entry is good until the next call. */
struct program_history *history_of(struct history *history, const struct source *source, struct arch arch);
