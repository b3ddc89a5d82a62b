/* From a query's text to a plan. Names and literals end here: they become addresses and numbers in the plan. */
#pragma once

#include "table.h"

struct answer {
    enum op op; /* OP_STORE, OP_SUM or OP_COUNT */
    enum type type;
    bool nullable;
};

bool parse_query(const char *text, const df_table *table, struct plan *plan, struct answer *answer);
