/* What nvcc gives the host code of a .cu file, for g++ to see before anything else. */
#pragma once

// The runtime's C++ overloads are for nvcc only. So is much that g++ could not read, which these guards keep out.
#include <cuda_runtime_api.h>
#include <device_launch_parameters.h>
#include <vector_functions.h>
#define __COMMON_FUNCTIONS_H__
#define __DEVICE_FUNCTIONS_H__
#define __CUDACC__
#include <cuda_runtime.h>
#undef __CUDACC__

// Without optimisation, g++ would compile hundreds of these headers' static functions for every extension.
#define unused __always_inline__
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#undef unused

// Not <cmath> and <cstdlib>: under nvcc, ::abs and ::sqrt have their overloads.
#include <assert.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

// ---- Launches. The host half turns k<<<g, b>>>(a) into push(g, b) and a call of k, whose body is launch(). ----

extern "C" unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared, void *stream);
extern "C" cudaError_t __cudaPopCallConfiguration(dim3 *grid, dim3 *block, size_t *shared, void *stream);

namespace __kiln
{

inline unsigned push(dim3 grid, dim3 block, size_t shared = 0, cudaStream_t stream = nullptr)
{
    return __cudaPushCallConfiguration(grid, block, shared, stream);
}

// The slot is filled at registration. No optimiser may look through this, or it would take the slot for empty.
__attribute__((noipa, unused)) static void start(const void **slot, void **arguments)
{
    dim3 grid, block;
    size_t shared;
    cudaStream_t stream;
    if (__cudaPopCallConfiguration(&grid, &block, &shared, &stream) == cudaSuccess)
        cudaLaunchKernel(*slot, grid, block, arguments, shared, stream);
}

// _symbols.py reads these in the stub's assembly, to see that the halves agree.
template <size_t size> __attribute__((always_inline)) inline void tell_size()
{
    asm volatile("# __kiln_size %c0" : : "i"(size));
}

template <class... A> __attribute__((always_inline)) static inline void launch(const void *&slot, const A &...argument)
{
    (tell_size<sizeof(A)>(), ...);
    void *arguments[] = {const_cast<void *>(static_cast<const volatile void *>(__builtin_addressof(argument)))..., {}};
    start(&slot, arguments);
}

} // namespace __kiln

// ---- CUDA's mathematics that the host may call too ----

#define KILN_MIN_MAX(Result, A, B)                                                                                     \
    inline Result min(A a, B b)                                                                                        \
    {                                                                                                                  \
        return static_cast<Result>(b) < static_cast<Result>(a) ? static_cast<Result>(b) : static_cast<Result>(a);      \
    }                                                                                                                  \
    inline Result max(A a, B b)                                                                                        \
    {                                                                                                                  \
        return static_cast<Result>(b) > static_cast<Result>(a) ? static_cast<Result>(b) : static_cast<Result>(a);      \
    }
#define KILN_BOTH_SIGNS(Type)                                                                                          \
    KILN_MIN_MAX(Type, Type, Type)                                                                                     \
    KILN_MIN_MAX(unsigned Type, unsigned Type, unsigned Type)                                                          \
    KILN_MIN_MAX(unsigned Type, unsigned Type, Type)                                                                   \
    KILN_MIN_MAX(unsigned Type, Type, unsigned Type)
#define KILN_FLOATING(Result, A, B)                                                                                    \
    inline Result min(A a, B b)                                                                                        \
    {                                                                                                                  \
        return fmin(static_cast<Result>(a), static_cast<Result>(b));                                                   \
    }                                                                                                                  \
    inline Result max(A a, B b)                                                                                        \
    {                                                                                                                  \
        return fmax(static_cast<Result>(a), static_cast<Result>(b));                                                   \
    }
KILN_BOTH_SIGNS(int)
KILN_BOTH_SIGNS(long)
KILN_BOTH_SIGNS(long long)
KILN_FLOATING(float, float, float)
KILN_FLOATING(double, double, double)
KILN_FLOATING(double, float, double)
KILN_FLOATING(double, double, float)
#undef KILN_MIN_MAX
#undef KILN_BOTH_SIGNS
#undef KILN_FLOATING

inline double rsqrt(double x)
{
    return 1.0 / sqrt(x);
}

inline float rsqrtf(float x)
{
    return static_cast<float>(rsqrt(static_cast<double>(x)));
}

inline float rsqrt(float x)
{
    return rsqrtf(x);
}
