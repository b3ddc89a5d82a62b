#include <thrust/complex.h>
#include <thrust/execution_policy.h>
#include <thrust/extrema.h>
#include <thrust/reduce.h>
#include <thrust/scan.h>
#include <thrust/sort.h>

__global__ void other(thrust::complex<float> *z, thrust::complex<double> *w)
{
    z[0] = thrust::exp(z[1]) * thrust::conj(z[2]) / thrust::sqrt(z[3]) + thrust::abs(z[4]);
    w[0] = thrust::pow(w[1], 2.5) * z[0] + thrust::log(w[2]) + thrust::tanh(w[3]) + thrust::acos(w[4]);
}

__global__ void k(int *out)
{
    int keys[] = {2, 7, 7}, sums[3];
    thrust::exclusive_scan(thrust::device, keys, keys + 3, sums);
    *out = 1000 * thrust::reduce(thrust::seq, keys, keys + 3) + 100 * sums[2] +
           10 * int(thrust::minmax_element(thrust::seq, keys, keys + 3).second - keys);
}

__global__ void sorts(int *keys, float *values, int count)
{
    thrust::sort(thrust::seq, values, values + count, [](float a, float b) { return a > b; });
    thrust::stable_sort_by_key(thrust::device, keys, keys + count, values);
}
