#include "jobs/burst.h"

/* Parses compete for memory. On 16 cores, 4 parses of CUB at once each took 1.1 times as long as one, and 16 took 1.1
 * to 1.8 times, by the host. So past a few batches, each must have enough instantiations to be worth its parse. */
enum { FEW_BATCHES = 4, WORTH_A_PARSE = 5, WORTH_A_PCH = 4 };

static size_t divide_up(size_t a, size_t b)
{
    return (a + b - 1) / b;
}

static size_t least(size_t a, size_t b)
{
    return a < b ? a : b;
}

unsigned burst_batch_size(const struct burst *burst)
{
    size_t batches = burst->compilers;
    if (burst->is_mostly_parsing) {
        size_t few = least(FEW_BATCHES, burst->has_pch ? burst->count : divide_up(burst->count, 2));
        size_t worthwhile = burst->count / (burst->has_pch ? WORTH_A_PCH : WORTH_A_PARSE);
        batches = least(burst->free_compilers, worthwhile > few ? worthwhile : few);
    }
    return (unsigned)least(divide_up(burst->count, batches), burst->max_batch);
}
