#include <cub/cub.cuh>

__global__ void other(int *data)
{
    typedef cub::BlockRadixSort<int, 32, 2> Sort;
    typedef cub::WarpReduce<int> Reduce;
    __shared__ Sort::TempStorage sorting;
    __shared__ Reduce::TempStorage reducing;
    int items[2];
    cub::LoadDirectBlocked(threadIdx.x, data, items);
    Sort(sorting).Sort(items);
    data[threadIdx.x] = Reduce(reducing).Sum(items[0] + cub::ThreadLoad<cub::LOAD_CG>(data));
}

__global__ void k(int *out)
{
    *out = cub::Log2<64>::VALUE;
}
