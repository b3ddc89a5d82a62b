/* Arrays of structs that begin with an address, in the order of those. */
#pragma once

#include <stdint.h>
#include <stdlib.h>

static inline int ordered_compare(const void *a, const void *b)
{
    return (*(const uint64_t *)a > *(const uint64_t *)b) - (*(const uint64_t *)a < *(const uint64_t *)b);
}

static inline void ordered_sort(void *items, size_t count, size_t size)
{
    if (count > 0)
        qsort(items, count, size, ordered_compare);
}

static inline size_t ordered_count_below(const void *items, size_t count, size_t size, uint64_t address)
{
    size_t low = 0;
    while (low < count) {
        size_t middle = low + (count - low) / 2;
        if (ordered_compare((const char *)items + middle * size, &address) < 0)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}
