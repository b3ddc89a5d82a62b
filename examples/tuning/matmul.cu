// A tiled matrix product. Each thread adds ROWS by COLUMNS sums to c, so a launch that ran twice would show.
#include <cuda_fp16.h>

template <class T, int THREADS_X, int THREADS_Y, int ROWS, int COLUMNS, int DEPTH>
__global__ void __launch_bounds__(THREADS_X *THREADS_Y)
    add_product(const T *a, const T *b, float *c, int m, int n, int k)
{
    constexpr int HEIGHT = THREADS_Y * ROWS, WIDTH = THREADS_X * COLUMNS, THREADS = THREADS_X * THREADS_Y;
    __shared__ float of_a[DEPTH][HEIGHT + 1], of_b[DEPTH][WIDTH];
    int top = blockIdx.y * HEIGHT, left = blockIdx.x * WIDTH, thread = threadIdx.y * THREADS_X + threadIdx.x;
    float sums[ROWS][COLUMNS] = {};

    for (int start = 0; start < k; start += DEPTH) {
        for (int i = thread; i < HEIGHT * DEPTH; i += THREADS) {
            int row = top + i / DEPTH, step = start + i % DEPTH;
            of_a[i % DEPTH][i / DEPTH] = row < m && step < k ? float(a[size_t(row) * k + step]) : 0;
        }
        for (int i = thread; i < DEPTH * WIDTH; i += THREADS) {
            int step = start + i / WIDTH, column = left + i % WIDTH;
            of_b[i / WIDTH][i % WIDTH] = step < k && column < n ? float(b[size_t(step) * n + column]) : 0;
        }
        __syncthreads();
        for (int step = 0; step < DEPTH; step++)
            for (int y = 0; y < ROWS; y++)
                for (int x = 0; x < COLUMNS; x++)
                    sums[y][x] += of_a[step][threadIdx.y + y * THREADS_Y] * of_b[step][threadIdx.x + x * THREADS_X];
        __syncthreads();
    }

    for (int y = 0; y < ROWS; y++) {
        for (int x = 0; x < COLUMNS; x++) {
            int row = top + threadIdx.y + y * THREADS_Y, column = left + threadIdx.x + x * THREADS_X;
            if (row < m && column < n)
                c[size_t(row) * n + column] += sums[y][x];
        }
    }
}
