/* NVRTC reserves the heap, maps the header over its start, and grows the rest in small blocks of a scratch file. Each
 * page of such a block is made twice, in the file and as a private copy. Plain memory in huge pages serves as well. */
#include "compile/pch_heap.h"

#include <stdbool.h>
#include <sys/mman.h>
#include <sys/stat.h>

enum { HUGE_PAGE = 2 << 20, PLAIN_MEMORY = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE };

/* NVRTC has just made room for it in the file, by writing a zero past its end. */
static bool is_new_block(int pch_file, const struct map_call *call)
{
    struct stat scratch, header;
    return call->flags == (MAP_PRIVATE | MAP_FIXED) && call->access == (PROT_READ | PROT_WRITE) &&
           fstat(call->file, &scratch) == 0 && scratch.st_size == call->offset + (off_t)call->size + 1 &&
           fstat(pch_file, &header) == 0 && scratch.st_ino != header.st_ino;
}

static bool make_ready(struct pch_heap *heap, uint64_t start, uint64_t end)
{
    if (end <= heap->ready_end)
        return true;
    start = start > heap->ready_end ? start : heap->ready_end;
    end = (end + HUGE_PAGE - 1) / HUGE_PAGE * HUGE_PAGE;
    if (end > heap->start + heap->size ||
        mmap((void *)start, end - start, PROT_READ | PROT_WRITE, PLAIN_MEMORY, -1, 0) == MAP_FAILED)
        return false;
    madvise((void *)start, end - start, MADV_HUGEPAGE);
    heap->ready_end = end;
    return true;
}

void *pch_heap_map(struct pch_heap *heap, int pch_file, const struct map_call *call)
{
    uint64_t start = (uintptr_t)call->address, end = start + call->size;
    if (!start && call->flags & MAP_ANONYMOUS && call->size == heap->size) {
        heap->used_end = heap->ready_end = heap->start;
        return mmap((void *)heap->start, call->size, call->access, PLAIN_MEMORY, -1, 0);
    }
    if (heap->used_end && end > heap->used_end && end <= heap->start + heap->size) {
        bool is_served = start >= heap->used_end && is_new_block(pch_file, call) && make_ready(heap, start, end);
        heap->used_end = end;
        if (is_served)
            return call->address;
    }
    return mmap(call->address, call->size, call->access, call->flags, call->file, call->offset);
}
