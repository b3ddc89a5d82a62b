/* Stored manifests. */
#include "source/source.h"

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

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct env env = {0};
    struct source *source;
    struct buffer why = {0};
    const char *options = "-I/dev/null/a -I/dev/null/b -include /dev/null/c.h -include d.h";
    check_portable(data, size);
    /* A name with a slash could lead to a real file. */
    if (size > 0 && memchr(data, '/', size))
        return 0;
    if (source_create(&env, KILN_PROGRAM_DESC(.source = "", .options = &options, .option_count = 1), &source) !=
            KILN_OK ||
        source_adopt(source, &(struct toolkit){0}, data, size, &why) != (why.size == 0))
        abort();
    buffer_free(&why);
    source_release(source);
    return 0;
}
