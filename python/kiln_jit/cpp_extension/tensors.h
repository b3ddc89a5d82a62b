/* What stands for <torch/extension.h> and its kin.
 *
 * The tensor and its vocabulary are the installed PyTorch's own. What makes its headers slow is left out: thousands of
 * operators, of which _operators.py brings those that a source names, and pybind11, for which bindings.h stands. */
#pragma once

#ifdef KILN_CU
// These have parts for nvcc only. The qualifiers in them still expand to nothing. What they include must not see
// __CUDACC__, or it would bring Thrust.
#define __CUDACC__
#include <c10/macros/Macros.h>
#undef __CUDACC__
#if !__has_include(<torch/headeronly/util/Half.h>)
#include <c10/util/complex.h>
#endif
#define __CUDACC__
#include <c10/util/BFloat16.h>
#include <c10/util/Half.h>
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
#include <c10/util/Logging.h>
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
