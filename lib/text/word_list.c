#include "text/word_list.h"

#include <string.h>

bool word_list_has(const char *list, const char *word, size_t size)
{
    for (const char *at = list; *word && (at = strchr(at, *word)); at++) {
        const char *end = at == list || at[-1] == ' ' ? strchr(at, ' ') : NULL;
        if (!end)
            continue;
        size_t fixed = (size_t)(end - at) - (end[-1] == '*');
        if ((end[-1] == '*' ? size >= fixed : size == fixed) && memcmp(at, word, fixed) == 0)
            return true;
    }
    return false;
}
