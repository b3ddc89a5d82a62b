/* Serves the mappings that NVRTC asks for in a worker that makes or uses a precompiled header. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

/* Before each such compile. The worker has only one at a time. */
void pch_heap_place(uint64_t start, uint64_t size, int pch_file);
/* As mmap. */
void *pch_heap_map(void *address, size_t size, int access, int flags, int file, off_t offset);
