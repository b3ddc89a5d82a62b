/* How to divide a burst of instantiations into batches, so that the last one ends soonest. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Every number is at least 1. */
struct burst {
    size_t count;
    unsigned max_batch;
    unsigned compilers, free_compilers;
    bool is_mostly_parsing; /* an instantiation costs little beside the headers */
    bool has_pch;
};

unsigned burst_batch_size(const struct burst *burst);
