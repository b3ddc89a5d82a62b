/* The paths that NVRTC may ask a watch about, one to a line; and the same bytes as a precompiled header's manifest. */
#include "headers/watch_steps.h"
#include "pch/pch_manifest.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Every root is below /dev/null, so no real file is reached. */
static void ask_all(struct watch *watch, char *lines)
{
    char *includer = strdup("");
    for (char *line; (line = strsep(&lines, "\n")) && includer;) {
        struct buffer text = {0};
        char *path = string_printf(MADE_UP_PATH "%s", line);
        if (path)
            watch_answer(watch, &(struct file_question){FILE_READ, path, includer}, &text);
        buffer_free(&text);
        free(includer);
        includer = path;
    }
    free(includer);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct common common = {0};
    const struct toolkit toolkit = {0};
    const char *options = "-I/dev/null/a -I/dev/null/b -include /dev/null/c.h -include d.h";
    const kiln_header headers[] = {{"d.h", "\n", 0}, {"lib/a.h", "#include_next <lib/a.h>\n", 0}};
    struct source *source;
    struct watch *watch, *again;
    struct buffer manifest = {0}, replayed = {0};
    enum verdict verdict;
    char *lines = strndup((const char *)data, size);
    if (!lines ||
        source_create(&common, NULL,
                      KILN_PROGRAM_DESC(.source = "", .options = &options, .option_count = 1, .headers = headers,
                                        .header_count = 2),
                      &source) != KILN_OK ||
        watch_create(source, &toolkit, &(struct watch_goal){0}, &watch) != KILN_OK ||
        watch_create(source, &toolkit, &(struct watch_goal){0}, &again) != KILN_OK)
        abort();

    ask_all(watch, lines);
    struct pch_prefix made = {.watch = watch, .file = &(struct pch_text){0}},
                      used = {.watch = again, .file = made.file};
    if (!pch_manifest_write(&made, 0, &replayed) || !pch_manifest_replay(&used, &replayed) ||
        verify_build(watch, &(struct compile_report){.log = &(struct buffer){0}}, &verdict, &manifest) != KILN_OK)
        abort();
    /* Cut short, which is how a manifest on disk is most often damaged. */
    buffer_truncate(&replayed, replayed.size * (size % 16) / 16);
    pch_manifest_replay(&used, &replayed);

    buffer_free(&manifest);
    buffer_free(&replayed);
    watch_free(again);
    watch_free(watch);
    source_release(source);
    free(lines);
    return 0;
}
