/* Looks a word up in a short list of words and prefixes. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Whether the word is in a list whose entries each end with a space. An entry may end with a star. */
bool word_list_has(const char *list, const char *word, size_t size);
