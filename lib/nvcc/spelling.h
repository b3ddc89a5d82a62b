/* One spelling for each type in a kernel's name, and the names of the dtypes, such as kiln::float16. */
#pragma once

#include "base/buffer.h"

/* ---- Integer types ---- */

/* The keywords of one, in any order. All zero is none. */
struct integer_words {
    unsigned char longs;
    bool has_any, is_unsigned, is_signed, is_char, is_short;
};

/* False if the word is no such keyword. */
bool integer_words_add(struct integer_words *words, const char *word, size_t size);
/* Such as "unsigned int" or "long"; NULL for none. */
const char *integer_words_spell(struct integer_words words);
/* What a standard name such as int64_t means on the host; or NULL. */
const char *integer_of_host(const char *name);

/* ---- The types that depend on the program ---- */

struct type_alias {
    const char *name;
    const char *for_nvcc, *for_nvrtc; /* what it means, unless the program says otherwise */
};

enum { TYPE_ALIAS_COUNT = 34, MAX_TYPE_SPELLING = 64 };
extern const struct type_alias type_aliases[TYPE_ALIAS_COUNT];
/* Its index, or -1. */
int type_alias_find(const char *name, size_t size);

/* What each means in one program. */
struct own_types {
    struct own_type {
        char spelling[MAX_TYPE_SPELLING]; /* "" leaves the name as it is */
        bool is_refused;                  /* then the spelling is the rival that the program uses */
    } of[TYPE_ALIAS_COUNT];
};

/* Those of a program that says nothing of them. */
void own_types_init(struct own_types *types, bool as_nvcc);

/* Both take a name from kernel_name_canonical or kernel_name_expression. */
bool spelling_needs_types(const char *name);
/* Appends the name with its types spelt out. Fails if the program's type for a dtype is not to be had. */
kiln_status spelling_resolve(const char *name, const struct own_types *types, struct buffer *out);
