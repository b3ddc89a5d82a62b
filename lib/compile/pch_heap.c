/* NVRTC reserves the heap once, and empties it after each compile. It maps the header over its start, and grows the
 * rest in small blocks of a scratch file that holds only zeros. Each page of such a block is made twice, in the file
 * and as a private copy. Plain memory in huge pages serves as well. */
#include "compile/pch_heap.h"

#include <stdbool.h>
#include <sys/mman.h>
#include <sys/stat.h>

enum { HUGE_PAGE = 2 << 20, PLAIN_MEMORY = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE };

static struct {
    uint64_t start, size;
    int pch_file;
    uint64_t used_end, ready_end; /* what lies between these is mapped, and all zeros */
} heap;

void pch_heap_place(uint64_t start, uint64_t size, int pch_file)
{
    heap.start = start;
    heap.size = size;
    heap.pch_file = pch_file;
}

static bool is_scratch(int file)
{
    struct stat scratch, header;
    return fstat(file, &scratch) == 0 && scratch.st_nlink == 0 && fstat(heap.pch_file, &header) == 0 &&
           (scratch.st_ino != header.st_ino || scratch.st_dev != header.st_dev);
}

static bool make_ready(uint64_t start, uint64_t end)
{
    if (end <= heap.ready_end)
        return true;
    start = start > heap.ready_end ? start : heap.ready_end;
    end = (end + HUGE_PAGE - 1) / HUGE_PAGE * HUGE_PAGE;
    if (end > heap.start + heap.size ||
        mmap((void *)start, end - start, PROT_READ | PROT_WRITE, PLAIN_MEMORY, -1, 0) == MAP_FAILED)
        return false;
    madvise((void *)start, end - start, MADV_HUGEPAGE);
    heap.ready_end = end;
    return true;
}

void *pch_heap_map(void *address, size_t size, int access, int flags, int file, off_t offset)
{
    uint64_t start = (uintptr_t)address, end = start + size;
    if (heap.start && (!start || start == heap.start) && flags & MAP_ANONYMOUS && size == heap.size) {
        heap.used_end = heap.ready_end = heap.start;
        return mmap((void *)heap.start, size, access, PLAIN_MEMORY, -1, 0);
    }
    if (heap.used_end && end > heap.used_end && end <= heap.start + heap.size) {
        bool is_served = start >= heap.used_end && flags == (MAP_PRIVATE | MAP_FIXED) &&
                         access == (PROT_READ | PROT_WRITE) && is_scratch(file) && make_ready(start, end);
        heap.used_end = end;
        if (is_served)
            return address;
    }
    return mmap(address, size, access, flags, file, offset);
}
