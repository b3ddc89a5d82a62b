#include "jobs/history.h"

#include "base/table.h"

#include <string.h>

/* An instantiation of CuTe or CUTLASS often takes as long as their headers do. */
static bool is_mostly_parsing(const struct source *source)
{
    static const char *const libraries[] = {"cub/", "cuda/", "thrust/", "cooperative_groups"};
    const char *text = source_text(source);
    for (size_t i = 0; i < COUNT_OF(libraries); i++)
        if (strstr(text, libraries[i]))
            return !strstr(text, "cute/") && !strstr(text, "cutlass/");
    return false;
}

struct program_history *history_of(struct history *history, const struct source *source, struct arch arch)
{
    struct hasher hasher;
    hasher_start(&hasher, "history");
    hasher_hash(&hasher, source_identity(source));
    hasher_string(&hasher, arch_name(arch).text);
    struct hash key = hasher_finish(&hasher);

    for (size_t i = 0; i < history->count && i < COUNT_OF(history->programs); i++)
        if (hash_equal(history->programs[i].key, key))
            return &history->programs[i];
    struct program_history *program = &history->programs[history->count++ % COUNT_OF(history->programs)];
    *program = (struct program_history){.key = key, .is_mostly_parsing = is_mostly_parsing(source)};
    return program;
}
