/* The input is tried as a record, and as the body of each kind of chunk. */
#include "fuzz.h"

#include "store/recorded.h"

#include <stdlib.h>

static void decode_as_every_kind(struct reader body)
{
    struct recorded_program program;
    struct recorded_kernel kernel;
    kiln_header *headers;
    recorded_headers_decode(body, &headers, &(size_t){0});
    free(headers);
    recorded_code_decode(body, &(kiln_fragment){0});
    recorded_program_decode(body, &program);
    recorded_program_free(&program);
    recorded_ready_decode(body, &program);
    if (recorded_kernel_decode(body, &kernel) == KILN_OK && !kernel.linked && kernel.part_count != 1)
        abort();
    recorded_kernel_free(&kernel);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct reader record = {.data = (const char *)data, .size = size};
    size_t skipped = 0;
    decode_as_every_kind(record);
    for (struct record_chunk chunk; record_chunk_next(&record, &chunk, &skipped);) {
        decode_as_every_kind(chunk.body);
        recorded_tuned_decode(&chunk, &(struct hash){0}, &(struct reader){0});
    }
    if (skipped > size || record.size > 0)
        abort();
    return 0;
}
