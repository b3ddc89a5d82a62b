/* Cuts a caller's strings into options. A string may hold several, and a value may hold spaces and commas. */
#pragma once

#include "base/arena.h"
#include "options/option_table.h"

#define OPTION_SPACE " \t\r\n"

struct option_reader {
    struct arena *arena;
    const char *string, *at;  /* the present string, and the position in it */
    const char *const *later; /* the strings after it */
    size_t later_count;
};

/* Whether the word after a value, which was read as the next option, may have been meant as more of the value. */
enum option_cut {
    CUT_IS_PLAIN,
    CUT_DEPENDS_ON_NAME, /* if the program has a name that is spelled like the word */
    CUT_IS_DOUBTFUL,
};

struct option {
    const struct option_rule *rule; /* NULL if it is unknown */
    const char *name;               /* as written */
    char *value;                    /* NULL if there is none */
    enum option_cut cut;
    const char *next_word; /* unless the cut is plain */
};

/* Moves to the next word, in this string or a later one. False at the end. */
bool option_reader_advance(struct option_reader *reader);
kiln_status option_reader_take(struct option_reader *reader, struct option *option);

/* Removes quotes from round the whole value, since no shell has been there to do it. */
char *option_unquote(char *value);
/* The first comma outside brackets and quotes that no backslash escapes, or the end of the text. */
const char *option_find_comma(const char *text);
/* Cuts the first option, with its value, from a list such as "-O3,-v" or "-maxntid=8,8 -v". NULL at the end.
 * Quotes that open an option only group the list, and are removed. Those within it keep a value whole. */
char *option_take_inner(char **list);
/* The size of the C identifier at the start of the text, or 0. */
size_t option_identifier_size(const char *text);
