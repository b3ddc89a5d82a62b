#include "text/nvrtc_log.h"

#include "base/buffer.h"
#include "base/table.h"

#include <string.h>

/* NVRTC puts the name expressions into a file of this name, one a line from line 2. */
#define NAME_MAP "__nv_name_map"

/* The line numbers follow NVRTC's own order of the names, so go by the line that it quotes. */
bool nvrtc_log_blames_name(const char *log, const char *name)
{
    static const char pragma[] = "#pragma nv_mangled_name ";
    size_t length = strlen(name);
    for (const char *quoted = strstr(log, pragma); quoted; quoted = strstr(quoted, pragma)) {
        quoted += sizeof pragma - 1;
        if (strncmp(quoted, name, length) == 0 && quoted[length] == '\n')
            return true;
    }
    return false;
}

bool nvrtc_log_blames_source(const char *log)
{
    if (nvrtc_log_is_catastrophe(log))
        return !strstr(log, "instantiation");
    return strstr(log, LOG_ERROR) && !strstr(log, "instantiation") && !strstr(log, NAME_MAP);
}

static bool line_holds(const char *line, const char *text)
{
    return memmem(line, strcspn(line, "\n"), text, strlen(text)) != NULL;
}

bool nvrtc_log_misses_template(const char *log, const char *name)
{
    const char *first = strstr(log, LOG_ERROR), *in_name = strstr(log, NAME_MAP "(2): error");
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

/* The first is ptxas's wording, and the second the linker's. */
bool nvrtc_log_misses_runtime(const char *log)
{
    static const char *const phrases[] = {"Unresolved extern function '", "Undefined reference to '"};
    for (size_t i = 0; i < COUNT_OF(phrases); i++)
        for (const char *at = log; (at = strstr(at, phrases[i]));) {
            at += strlen(phrases[i]);
            if (string_starts_with(at, "__cuda") || string_starts_with(at, "cuda"))
                return true;
        }
    return false;
}

bool nvrtc_log_is_catastrophe(const char *log)
{
    return strcasestr(log, "catastrophic error") != NULL;
}

bool nvrtc_log_places_error(const char *log)
{
    return strstr(log, LOG_ERROR) || strstr(log, "): catastrophic error");
}

bool nvrtc_log_speaks_past_the_text(const char *log)
{
    return strstr(log, NAME_MAP "(") || strstr(log, "At end of source");
}
