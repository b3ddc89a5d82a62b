/* The input is tried as a result and as a verdict. */
#include "store/fuzz.h"
#include "tune/tuned.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    enum { SPACE_SIZE = 100 };
    struct reader body = {.data = (const char *)data, .size = size};
    struct verdict_head verdict;
    kiln_result result;
    if (tuned_result_decode(body, &verdict.checking, &result) && strlen(result.reason) >= size)
        abort();
    if (!verdict_decode(&body, SPACE_SIZE, &verdict))
        return 0;
    for (uint32_t i = 0; i < verdict.row_count; i++)
        if (verdict_row_decode(&body).index >= SPACE_SIZE || body.failed)
            abort();
    return 0;
}
