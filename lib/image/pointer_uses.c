#include "image/pointer_uses.h"

#include <stdlib.h>

#define FOR_EACH_ITEM(note, item)                                                                                      \
    for (const char *item = (note), *end; item && *item && (end = strchr(item + 1, ' ')); item = end + 1)

kiln_status pointer_uses_find(const struct image *image, const char *kernel, const char **note)
{
    const struct name_pair *found;
    char *key = string_printf(POINTERS_PREFIX "%s", kernel);
    if (!key)
        return FAIL_NO_MEMORY();
    *note = name_table_find(&image->by_expression, key, &found) == 1 ? found->value : NULL;
    free(key);
    return KILN_OK;
}

unsigned pointer_uses_at(const char *note_or_null, size_t parameter, size_t offset)
{
    unsigned flags = note_or_null ? 0 : POINTER_ESCAPES;
    FOR_EACH_ITEM (note_or_null, item) {
        char *place;
        if (strtoull(item + 1, &place, 10) == parameter && (*place != '+' || strtoull(place, NULL, 10) == offset))
            flags |= (unsigned)(*item - '0');
    }
    return flags;
}

unsigned pointer_uses_anywhere(const char *note_or_null)
{
    unsigned flags = note_or_null ? 0 : POINTER_ESCAPES;
    FOR_EACH_ITEM (note_or_null, item)
        flags |= (unsigned)(*item - '0');
    return flags;
}
