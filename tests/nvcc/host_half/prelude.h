/* What tempting.cu rests on, under either compiler: a runtime that prints each launch. */
#include <cstdio>
#include <type_traits>
#include <vector_types.h>

static struct {
    dim3 grid, block;
    size_t shared;
} pushed[4];
static int depth;

static void report(int first)
{
    auto &c = pushed[--depth];
    printf("launch %u,%u %u,%u %zu: %d\n", c.grid.x, c.grid.y, c.block.x, c.block.y, c.shared, first);
}

#if defined(__NVCC__) && !defined(__CUDA_ARCH__)
extern "C" {
unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared, struct CUstream_st *)
{
    pushed[depth++] = {grid, block, shared};
    return 0;
}

void report_launch(void **arguments)
{
    report(*(int *)arguments[0]);
}
}
#elif !defined(__NVCC__)
namespace __kiln
{
inline unsigned push(dim3 grid, dim3 block, size_t shared = 0, void * = nullptr)
{
    pushed[depth++] = {grid, block, shared};
    return 0;
}

template <class... Rest> void launch(const void *&, int first, const Rest &...)
{
    report(first);
}
} // namespace __kiln
#endif
