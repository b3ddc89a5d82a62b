/* Stored manifests. */
#include "headers/manifest.h"
#include "headers/manifest_check.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_portable(const uint8_t *data, size_t size)
{
    struct buffer once = {0}, twice = {0};
    struct hash digest;
    bool sound = manifest_digest(data, size, &digest);
    if (manifest_make_portable(data, size, &once) != sound)
        abort();
    if (sound && (!manifest_make_portable(once.data, once.size, &twice) || once.size != twice.size ||
                  memcmp(once.data, twice.data, once.size) != 0))
        abort();
    buffer_free(&once);
    buffer_free(&twice);
}

static bool names_a_real_path(const uint8_t *data, size_t size)
{
    struct reader reader = {(const char *)data, size, false};
    reader_u32(&reader);
    for (uint32_t root = reader_u32(&reader); !reader.failed; root = reader_u32(&reader)) {
        uint32_t kind = reader_u32(&reader);
        if (root == ROOT_ABSOLUTE)
            return true;
        reader_string(&reader);
        if (kind == DEPENDENCY_SAME && reader_u32(&reader) == ROOT_ABSOLUTE)
            return true;
        if (kind == DEPENDENCY_SAME)
            reader_string(&reader);
        reader_take(&reader, kind == DEPENDENCY_CONTENTS ? sizeof(struct hash) + sizeof(uint64_t) : 0);
    }
    return false;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct common common = {0};
    struct source *source;
    struct buffer why = {0};
    const char *options = "-I/dev/null/a -I/dev/null/b -include /dev/null/c.h -include d.h";
    check_portable(data, size);
    if (names_a_real_path(data, size))
        return 0;
    if (source_create(&common, NULL, KILN_PROGRAM_DESC(.source = "", .options = &options, .option_count = 1),
                      &source) != KILN_OK ||
        manifest_adopt(source, &(struct toolkit){0}, data, size, &why) != (why.size == 0))
        abort();
    buffer_free(&why);
    source_release(source);
    return 0;
}
