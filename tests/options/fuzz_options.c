/* Options, one to a line. Those that kiln takes must mean the same when they are read back from the description. */
#include "source/source.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct common common = {0};
    struct buffer text = {0};
    struct source *source, *again;
    const char *options[32];
    size_t count = 0;
    buffer_append(&text, data, size);
    for (char *rest = text.data; rest && count < sizeof options / sizeof *options;)
        options[count++] = strsep(&rest, "\n");
    if (source_create(&common, NULL, KILN_PROGRAM_DESC(.source = "", .options = options, .option_count = count),
                      &source) == KILN_OK) {
        if (source_create(&common, NULL, source_description(source), &again) != KILN_OK ||
            !hash_equal(source_identity(source), source_identity(again)))
            abort();
        source_release(again);
        source_release(source);
    }
    buffer_free(&text);
    return 0;
}
