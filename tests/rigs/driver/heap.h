#pragma once

#include <malloc.h>

/* A sanitizer's allocator takes the place of glibc's. */
__attribute__((weak)) size_t sanitizer_heap_bytes(void) __asm__("__sanitizer_get_current_allocated_bytes");

/* In use by the whole process. */
static inline size_t heap_bytes(void)
{
    struct mallinfo2 info = mallinfo2();
    return sanitizer_heap_bytes ? sanitizer_heap_bytes() : info.uordblks + info.hblkhd;
}
