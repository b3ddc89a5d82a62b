template <typename T> __global__ void fill(T *out)
{
    *out = 1;
}
