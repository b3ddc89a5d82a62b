/* Serves the mappings that NVRTC asks for while it makes or uses a precompiled header. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

/* Set the first two, and zero the rest, for each compile. */
struct pch_heap {
    uint64_t start, size;
    uint64_t used_end, ready_end; /* what lies between these is mapped, and all zeros */
};

struct map_call {
    void *address;
    size_t size;
    int access, flags, file;
    off_t offset;
};

/* Returns what mmap would. */
void *pch_heap_map(struct pch_heap *heap, int pch_file, const struct map_call *call);
