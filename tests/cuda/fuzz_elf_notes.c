#include "cuda/build_id.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    size_t id_size;
    const uint8_t *id = build_id_in_notes(data, size, &id_size);
    if (id && (id < data || id + id_size > data + size))
        abort();
    return 0;
}
