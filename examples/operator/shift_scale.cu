// y = (x - shift) * scale, for each row, with a shift and a scale for each column. And its gradient.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

template <class T> struct Params {
    const T *x, *shift, *scale;
    T *y;
    int rows, columns;
};

template <class T> struct GradientParams {
    const T *d_y, *x, *shift, *scale;
    T *d_x, *d_shift, *d_scale;
    int rows, columns;
};

struct Tile {
    static constexpr int kThreads = 128;
};

template <class T> __global__ void forward(Params<T> p)
{
    int column = blockIdx.x * Tile::kThreads + threadIdx.x;
    if (column >= p.columns)
        return;
    for (int row = 0; row < p.rows; row++) {
        size_t i = size_t(row) * p.columns + column;
        p.y[i] = T((float(p.x[i]) - float(p.shift[column])) * float(p.scale[column]));
    }
}

template <class T> __global__ void backward(GradientParams<T> p)
{
    int column = blockIdx.x * Tile::kThreads + threadIdx.x;
    if (column >= p.columns)
        return;
    float scale = float(p.scale[column]), d_shift = 0, d_scale = 0;
    for (int row = 0; row < p.rows; row++) {
        size_t i = size_t(row) * p.columns + column;
        float d_y = float(p.d_y[i]);
        p.d_x[i] = T(d_y * scale);
        d_shift -= d_y * scale;
        d_scale += d_y * (float(p.x[i]) - float(p.shift[column]));
    }
    p.d_shift[column] = T(d_shift);
    p.d_scale[column] = T(d_scale);
}
