/* Finding a symbol by its C++ name where no compiler can say what the name means, as in ready-made code. */
#pragma once

#include "image/name_table.h"
#include "image/symbol_table.h"

/* An index of one symbol_table. */
struct equivalents {
    struct buffer forms;
    struct name_table by_form;
};

kiln_status equivalents_create(const struct symbol_table *table, struct equivalents **out);
void equivalents_free(struct equivalents *index_or_null);

/* Appends a pointer to each symbol that fits the name best. Spaces, the place of const and the spelling of an integer
 * type never matter. If nothing fits, these stop mattering in turn: the type of a number; whether an integer is a long
 * or a long long; and a versioned inline namespace that the name leaves out. */
kiln_status equivalents_find(const struct equivalents *index, const char *name, struct buffer *symbols);
/* Whether they fit only if a long is taken for a long long. */
bool equivalents_differ_in_longs(const char *name, const char *symbol);
