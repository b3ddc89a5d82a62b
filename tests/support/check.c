#include "check.h"

#include <string.h>

void check_contains(const char *text, const char *part, const char *file, int line)
{
    if (strstr(text, part))
        return;
    print_error("\"%s\" is not in: %s\n", part, text);
    _fail(file, line);
}

void check_status(kiln_status actual, kiln_status expected, const char *text, const char *file, int line)
{
    if (actual != expected) {
        print_error("status %d, not %d; the last message: %s\n", actual, expected, kiln_error_message());
        _fail(file, line);
    }
    check_contains(kiln_error_message(), text, file, line);
}

kiln_stats stats_of(kiln_cache *cache)
{
    kiln_stats stats = {.struct_size = sizeof stats};
    assert_ok(kiln_cache_stats(cache, &stats));
    return stats;
}
