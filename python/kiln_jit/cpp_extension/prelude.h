/* What every source sees first, in the place of <torch/extension.h>. It is precompiled.
 *
 * The tensor and its vocabulary are the installed PyTorch's own. What makes its headers slow is left out: thousands of
 * operators, of which _operators.py brings those that a source names, and pybind11, for which bindings.h stands. */
#pragma once

#ifdef KILN_CU
#include "nvcc_host.h"

// These two have parts for nvcc only. The qualifiers in them still expand to nothing.
#define __CUDACC__
#include <c10/macros/Macros.h>
#undef __CUDACC__
#include <c10/util/ArrayRef.h>
#include <c10/util/irange.h>
#define __CUDACC__
#include <ATen/core/TensorAccessor.h>
#undef __CUDACC__
#endif

#include <ATen/AccumulateType.h>
#include <ATen/Dispatch.h>
#include <ATen/OpMathType.h>
#include <ATen/TracerMode.h>
#include <ATen/core/Formatting.h>
#include <ATen/core/Generator.h>
#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/core/Reduction.h>
#include <ATen/core/Tensor.h>
#include <ATen/core/grad_mode.h>
#include <c10/core/DeviceGuard.h>
#include <c10/core/InferenceMode.h>
#include <torch/version.h>

#include <algorithm>
#include <cassert>
#include <cfloat>
#include <iomanip>
#include <iostream>
#include <map>
#include <numeric>
#include <set>

#ifdef KILN_CUDA
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAStream.h>
#endif

// _prelude.py writes this: torch/types.h's names, and the heavier headers that the source needs.
#include <kiln_written.h>

#include "bindings.h"

namespace torch
{
using at::AutoGradMode;
using at::NoGradGuard;
using Deleter = std::function<void(void *)>;
} // namespace torch

// Newer PyTorch no longer takes x.type() in AT_DISPATCH, as much published code has it. Where it does, its overload
// wins.
namespace detail
{
template <class T, std::enable_if_t<std::is_same_v<T, at::DeprecatedTypeProperties>, int> = 0>
at::ScalarType scalar_type(const T &type)
{
    return type.scalarType();
}
} // namespace detail

// PyTorch's own is in a heavy header. The factories of namespace torch pass it a tensor that they have just made.
namespace __kiln
{
inline at::Tensor make_variable(at::Tensor made, bool requires_grad)
{
    if (requires_grad)
        made.set_requires_grad(true);
    return made;
}
} // namespace __kiln

#ifdef KILN_CU
// From here on the text is what nvcc would see. The qualifiers stay as words, for the cutting of the host half.
#undef __global__
#undef __device__
#undef __host__
#undef __constant__
#undef __shared__
#undef __managed__
#undef __grid_constant__
#undef __launch_bounds__
#undef __cluster_dims__
#undef __block_size__
#undef __maxnreg__
#define __global__ __global__
#define __device__ __device__
#define __host__ __host__
#define __constant__ __constant__
#define __shared__ __shared__
#define __managed__ __managed__
#define __grid_constant__ __grid_constant__
#define __launch_bounds__ __launch_bounds__

// A device lambda in host code is refused, so no type is one.
#define __nv_is_extended_device_lambda_closure_type(type) false
#define __nv_is_extended_host_device_lambda_closure_type(type) false
#define __nv_is_extended_device_lambda_with_preserved_return_type(type) false

#define __CUDACC__ 1
#define __NVCC__ 1
#define __CUDACC_RELAXED_CONSTEXPR__ 1
#define __CUDACC_VER_MAJOR__ (CUDART_VERSION / 1000)
#define __CUDACC_VER_MINOR__ (CUDART_VERSION % 1000 / 10)
#define __CUDACC_VER_BUILD__ 0
#endif
