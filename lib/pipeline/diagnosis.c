#include "pipeline/diagnosis.h"

#include <stdio.h>
#include <string.h>

/* NVRTC puts the name expressions into a file of this name, one a line from line 2. */
#define NAME_MAP "__nv_name_map"

bool log_blames_name(const char *log, size_t index)
{
    char at_line[64], instantiated_at[64];
    snprintf(at_line, sizeof at_line, NAME_MAP "(%zu): error", index + 2);
    snprintf(instantiated_at, sizeof instantiated_at, "at line %zu of " NAME_MAP, index + 2);
    return strstr(log, at_line) || strstr(log, instantiated_at);
}

bool log_blames_source(const char *log)
{
    if (strstr(log, "catastrophic error"))
        return !strstr(log, "instantiation");
    return strstr(log, "): error") && !strstr(log, "instantiation") && !strstr(log, NAME_MAP);
}

static bool line_holds(const char *line, const char *text)
{
    return memmem(line, strcspn(line, "\n"), text, strlen(text)) != NULL;
}

bool log_says_undeclared(const char *log, const char *name)
{
    const char *first = strstr(log, "): error"), *in_name = strstr(log, NAME_MAP "(2): error");
    if (!in_name || first < in_name)
        return false;
    if (line_holds(first, "is undefined") || line_holds(first, "has no member")) {
        /* The last quoted word is the missing one. A template argument that is missing is a compile error. */
        const char *end = memrchr(first, '"', strcspn(first, "\n"));
        const char *start = end ? memrchr(first, '"', (size_t)(end - first)) : NULL;
        size_t length = start ? (size_t)(end - start) - 1 : 0, before_arguments = strcspn(name, "<");
        return start && length <= before_arguments && memcmp(name + before_arguments - length, start + 1, length) == 0;
    }
    const char *arguments = strchr(name, '<');
    return line_holds(first, "must be a class or namespace name") && !(arguments && strstr(arguments, "::"));
}
