/* Encodings, the list of kernels and the leading directives, with the input as a source and as a header. */
#include "headers/watch_steps.h"
#include "pch/pch_layout.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct common common = {0};
    struct source *source;
    struct pch_prefixes prefixes;
    struct buffer kernels = {0};
    kiln_header header = {"lib/a.h", size ? (const char *)data : "", size};
    if (source_create(
            &common, NULL,
            KILN_PROGRAM_DESC(.source = header.text, .source_size = size, .headers = &header, .header_count = 1),
            &source) != KILN_OK)
        return 0;
    const char *clean = source_description(source)->source;
    source_list_kernels(source, false, &kernels);
    struct toolkit toolkit = {0};
    struct watch *watch;
    struct compile_input input;
    if (strchr(clean, '\r') || watch_create(source, &toolkit, &(struct watch_goal){0}, &watch) != KILN_OK ||
        prepare_input(watch, &input) != KILN_OK || pch_prefixes_find(watch, &input, &prefixes) != KILN_OK)
        abort();
    for (size_t i = 0; i < prefixes.count; i++) {
        const struct pch_prefix *prefix = &prefixes.list[i];
        struct pch_layout layout;
        if ((prefix->include && prefix->file->text[prefix->include->end - 1] != '\n') ||
            pch_lay_out(prefix, pch_macros_all(prefix), &input, &layout) != KILN_OK)
            abort();
    }
    watch_free(watch);
    pch_prefixes_free(&prefixes);
    buffer_free(&kernels);
    source_release(source);
    return 0;
}
