// Stands in for PyTorch's headers for the host. It declares just enough for a signature.
// clang-format off
#pragma once
#ifndef __KILN_WITHOUT_FP16
#include <cuda_fp16.h>
#endif
#ifndef __KILN_WITHOUT_BF16
#include <cuda_bf16.h>
#endif
#include <iostream>
#include <vector>
namespace c10 {
struct Half; struct BFloat16; struct Float8_e4m3fn; struct Float8_e5m2;
template <class> class ArrayRef;
typedef ArrayRef<long> IntArrayRef;
}
namespace pybind11 {}
namespace at { using namespace c10; class Tensor; class TensorBase; namespace indexing {} }
namespace torch { using namespace at; namespace indexing {} namespace autograd {} }
