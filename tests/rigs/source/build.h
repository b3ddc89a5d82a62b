/* Builds through the public API. A test's kernel is named k, and stores the number that shows what it was built from.
 */
#pragma once

#include "support/check.h"
#include "support/scratch.h"

#include <stdbool.h>

#define KERNEL "\n__global__ void k(int *out) { *out = VALUE; }\n"
#define COUNT(...) (sizeof((const char *[]){__VA_ARGS__}) / sizeof(const char *))
#define OPTIONS(...) .options = (const char *[]){__VA_ARGS__}, .option_count = COUNT(__VA_ARGS__)
#define HEADERS(...)                                                                                                   \
    .headers = (kiln_header[]){__VA_ARGS__}, .header_count = sizeof((kiln_header[]){__VA_ARGS__}) / sizeof(kiln_header)
#define HEADER(header_name, header_text) ((kiln_header){.name = (header_name), .text = (header_text)})
#define INCLUDE(relative) scratch_printf("-I%s", scratch_path(relative))

/* Its strings last until the teardown. */
struct built {
    kiln_status status;
    const char *message; /* the error, or the compiler's warnings */
    const char *ptx;
    long value;
    uint64_t compiles;
};

/* A cache on the test's own directory, whose log gathers in logged(). */
kiln_cache *open_cache(const char *dump_directory_or_null);
const char *logged(void);

struct built build_kernel(kiln_cache *cache, kiln_program *program, const char *kernel, const char *arch);
struct built build_in(kiln_cache *cache, const kiln_program_desc *desc);
/* In a new cache, as another run of the application would. */
struct built build(const kiln_program_desc *desc);
struct built build_lto_link(const kiln_program_desc *first, const kiln_program_desc *second,
                            const char *option_or_null);

#define assert_built(built, value, compiles) check_built((built), (value), (compiles), __FILE__, __LINE__)
#define assert_value(built, value) check_built((built), (value), -1, __FILE__, __LINE__)
#define assert_refused(built, status, text) check_refused((built), (status), (text), __FILE__, __LINE__)
void check_built(struct built built, long value, long compiles, const char *file, int line);
void check_refused(struct built built, kiln_status status, const char *text, const char *file, int line);

long stored_value(const char *ptx);
bool toolkit_has(const char *header);
