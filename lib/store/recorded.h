/* What the chunks of a record say. Strings point into the chunk's bytes, and arrays are allocated.
 * Each decoder's result is freed whether or not it succeeded. Bad bytes give KILN_ERROR_INVALID. */
#pragma once

#include "store/record_chunk.h"

struct recorded_program {
    kiln_program_desc desc; /* without its header sets: */
    struct hash *set_ids;
    size_t set_count;
};

struct recorded_kernel {
    const char *name;
    struct hash *part_ids;
    size_t part_count; /* 1 unless it is linked */
    bool linked;
    kiln_link_desc link; /* without its fragments */
};

kiln_status recorded_headers_decode(struct reader body, kiln_header **headers, size_t *count);
kiln_status recorded_code_decode(struct reader body, kiln_fragment *out);

/* False if the chunk is anything else. */
bool recorded_tuned_decode(const struct record_chunk *chunk, struct hash *key, struct reader *body);

kiln_status recorded_program_decode(struct reader body, struct recorded_program *out);
kiln_status recorded_ready_decode(struct reader body, struct recorded_program *out);
void recorded_program_free(struct recorded_program *program);

kiln_status recorded_kernel_decode(struct reader body, struct recorded_kernel *out);
void recorded_kernel_free(struct recorded_kernel *kernel);
