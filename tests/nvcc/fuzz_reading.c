/* Reading a program in each dialect, with the input as its text and as a header. Every line must keep its number. */
#include "nvcc/reading.h"
#include "text/declarations.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static size_t count_lines(const char *text)
{
    size_t count = 0;
    for (; *text; text++)
        count += *text == '\n';
    return count;
}

static struct found_header find(void *text, const char *name, bool quoted, const char *includer)
{
    (void)name, (void)includer;
    return quoted ? (struct found_header){text, "h.h", text, text, true, false} : (struct found_header){0};
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct arena arena = {0};
    char *text = arena_copy(&arena, data, size);
    if (!text)
        abort();
    char *header = text + strlen(text) / 2;
    struct found_header forced = find(header, "h.h", true, "");
    struct options options = {.passed = &(struct input_option){.text = "-DN=4"},
                              .passed_count = 1,
                              .macros = "",
                              .unknown_macros = "__AVX* "};
    struct reading_request request = {.options = &options,
                                      .names = "k<A, __half>\n",
                                      .main = {.text = text, .path = "", .is_users = true},
                                      .forced = &forced,
                                      .forced_count = size & 1,
                                      .find = find,
                                      .user = header};
    const char *reason;
    struct program_traits traits;
    struct buffer outline = {0};
    if (reading_try_as_nvrtc(&request, &arena, &reason, NULL) != KILN_OK ||
        reading_find_traits(&request, reason ? DIALECT_NVRTC : DIALECT_NVCC, &traits, &outline) != KILN_OK)
        abort();
    struct variable_scan variables = {.scan.at = buffer_text(&outline)};
    while (variable_scan_next(&variables))
        if (variables.scan.name.kind != TOKEN_WORD)
            abort();
    buffer_free(&variables.scan.scope);
    buffer_free(&outline);
    for (enum dialect dialect = DIALECT_NVCC; dialect <= DIALECT_RAW; dialect++) {
        struct reading reading = {0};
        if (reading_make(&request, dialect, &arena, &reading) != KILN_OK)
            abort();
        for (size_t i = 0; i < reading.file_count; i++) {
            const char *made = reading.files[i].text;
            if (made && !strstr(made, "#line") && count_lines(made) != count_lines(i == 0 ? text : header))
                abort();
        }
    }
    arena_free(&arena);
    return 0;
}
