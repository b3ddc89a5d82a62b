/* Cutting the host half. Every line must keep its number, and none of CUDA's words may be left. */
#include "text/declarations.h"
#include "text/word_list.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static size_t count_lines(const char *text, size_t size)
{
    size_t count = 0;
    for (size_t i = 0; i < size; i++)
        count += text[i] == '\n';
    return count;
}

/* Elsewhere, taking text away could change how the rest is read. */
static bool has_only_plain_tokens(const char *text)
{
    return !strpbrk(text, "\"'/#%\\");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *half;
    kiln_status status = kiln_host_half((const char *)data, size, &half);
    if (status == KILN_ERROR_COMPILE && !half)
        return 0;
    if (status != KILN_OK || count_lines(half, strlen(half)) != count_lines((const char *)data, size))
        abort();
    for (struct token token = code_at(has_only_plain_tokens(half) ? half : ""); token.kind != TOKEN_END;
         token = code_at(token.end))
        if (word_list_has("__global__ __device__ __host__ __constant__ __shared__ __managed__ __grid_constant__ ",
                          token.start, (size_t)(token.end - token.start)))
            abort();
    free(half);
    return 0;
}
