#include "stdlib/standard.h"

#include "base/table.h"

#include <stdlib.h>
#include <string.h>

/* clang-format off */
#define SAME_AS(name, other) {name, "#include <" STANDARD_FOLDER "/" other ">\n"}
#define EMPTY(name) {name, "\n"}

const struct standard_header standard_headers[] = {
#include "stdlib/standard_headers.h"
    EMPTY("iso646.h"), EMPTY("ciso646"), EMPTY("version"),

    SAME_AS("cassert", "assert.h"), SAME_AS("ccomplex", "complex"), SAME_AS("cctype", "ctype.h"),
    SAME_AS("cerrno", "errno.h"), SAME_AS("cfloat", "float.h"), SAME_AS("cinttypes", "inttypes.h"),
    SAME_AS("climits", "limits.h"), SAME_AS("cmath", "math.h"), SAME_AS("cstdalign", "stdalign.h"),
    SAME_AS("cstdarg", "stdarg.h"), SAME_AS("cstdbool", "stdbool.h"), SAME_AS("cstdint", "stdint.h"),
    SAME_AS("cstdio", "stdio.h"), SAME_AS("cstdlib", "stdlib.h"), SAME_AS("cstring", "string.h"),
    SAME_AS("ctgmath", "complex"), SAME_AS("ctime", "time.h"), SAME_AS("cuchar", "stddef.h"),
    SAME_AS("cwchar", "wchar.h"), SAME_AS("memory.h", "string.h"), SAME_AS("uchar.h", "stddef.h"),
    {NULL, NULL},
};

static const struct standard_name standard_names[] = {
#include "stdlib/standard_names.h"
};
/* clang-format on */

const struct standard_header *standard_find_in(const struct standard_header *table, const char *name)
{
    while (table->name && strcmp(table->name, name) != 0)
        table++;
    return table->name ? table : NULL;
}

const struct standard_header *standard_find(const char *name)
{
    return standard_find_in(standard_headers, name);
}

static int compare_name(const void *name, const void *entry)
{
    return strcmp(name, ((const struct standard_name *)entry)->name);
}

const struct standard_name *standard_name_find(const char *name)
{
    return bsearch(name, standard_names, COUNT_OF(standard_names), sizeof *standard_names, compare_name);
}
