#include "address_plan.h"

#include "base/table.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

/* Smaller than any NVRTC. */
#define LEAST_GAP ((size_t)32 << 20)

void address_plan_suit_stack(char **argv)
{
    struct rlimit stack;
    if (getrlimit(RLIMIT_STACK, &stack) != 0 || stack.rlim_cur <= (rlim_t)1 << 40)
        return;
    stack.rlim_cur = 8 << 20;
    if (setrlimit(RLIMIT_STACK, &stack) == 0)
        execv(argv[0], argv);
}

/* NULL unless it lands at or above `lowest`. */
static void *reserve(void *hint, size_t size, uint64_t lowest)
{
    void *start = mmap(hint, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED)
        return NULL;
    if (hint ? start == hint : (uintptr_t)start >= lowest)
        return start;
    munmap(start, size);
    return NULL;
}

/* The kernel gives a mapping the top of the highest gap that fits. So plug every large gap above the chosen place. */
bool address_plan_begin(struct address_plan *plan, uint64_t heap, uint64_t top)
{
    *plan = (struct address_plan){.heap = heap, .top = top};
    if (top > heap || !reserve((void *)top, heap + HEAP_SPACE - top, top))
        return false;
    for (size_t size = (size_t)1 << 46; size >= LEAST_GAP && plan->count < COUNT_OF(plan->plugs);) {
        void *start = reserve(NULL, size, top);
        plan->plugs[plan->count].start = start;
        plan->plugs[plan->count].size = size;
        if (start)
            plan->count++;
        else
            size /= 2;
    }
    return true;
}

bool address_plan_end(struct address_plan *plan, const void *function)
{
    for (size_t i = 0; i < plan->count; i++)
        munmap(plan->plugs[i].start, plan->plugs[i].size);
    bool is_placed = plan->top - (uintptr_t)function < (uint64_t)1 << 30;
    if (!is_placed)
        munmap((void *)plan->top, plan->heap + HEAP_SPACE - plan->top);
    return is_placed;
}
