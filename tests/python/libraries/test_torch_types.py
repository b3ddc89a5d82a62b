"""Kernels on PyTorch's own types give what PyTorch gives."""

import struct

import kiln_jit as kiln
import pytest

SOURCE = """
#include <torch/extension.h>
#include <ATen/OpMathType.h>
#include <ATen/cuda/Atomic.cuh>

template <class T> __global__ void stepwise(const T *x, const T *y, T *out)
{
    int i = threadIdx.x;
    out[i] = x[i] * y[i] + x[i];
}

template <class T> __global__ void widened(const T *x, const T *y, T *out)
{
    int i = threadIdx.x;
    out[i] = at::opmath_type<T>(x[i]) * at::opmath_type<T>(y[i]);
}

template <class T> __global__ void narrow(const float *x, T *out) { out[threadIdx.x] = x[threadIdx.x]; }

template <class T> __global__ void total(const T *x, T *out) { gpuAtomicAdd(out, x[threadIdx.x]); }

__global__ void number(torch::PackedTensorAccessor32<float, 2, torch::RestrictPtrTraits> x)
{
    x[blockIdx.x][threadIdx.x] = blockIdx.x * x.size(1) + threadIdx.x;
}
"""
ONE = {"grid": 1, "block": 64}


@pytest.fixture(scope="module")
def kernels(torch):
    return kiln.Program(SOURCE, options=["--expt-relaxed-constexpr", "-D__CUDA_NO_HALF_OPERATORS__"])


@pytest.mark.parametrize("name", ["float16", "bfloat16"])
def test_arithmetic_rounds_as_pytorchs_does(torch, kernels, name):
    x, y, out = torch.randn(3, 64, device="cuda").to(getattr(torch, name))
    kernels.kernel("stepwise", x.dtype)(x, y, out, **ONE)
    assert torch.equal(out, x * y + x)
    kernels.kernel("widened", x.dtype)(x, y, out, **ONE)
    assert torch.equal(out, x * y)


@pytest.mark.parametrize("name", ["float8_e4m3fn", "float8_e5m2"])
def test_eight_bit_types_round_as_pytorchs_do(torch, kernels, name):
    x = torch.randn(64, device="cuda")
    out = torch.empty(64, device="cuda", dtype=getattr(torch, name))
    kernels.kernel("narrow", out.dtype)(x, out, **ONE)
    assert torch.equal(out.float(), x.to(out.dtype).float())


@pytest.mark.parametrize("name", ["float16", "bfloat16", "float64", "int64", "uint8", "complex64"])
def test_atomic_sums(torch, kernels, name):
    x = torch.ones(64, device="cuda", dtype=getattr(torch, name))
    out = torch.zeros(4, device="cuda", dtype=x.dtype)
    kernels.kernel("total", x.dtype)(x, out, **ONE)
    assert out.tolist() == [64, 0, 0, 0]


def test_an_accessor_follows_strides(torch, kernels):
    x = torch.zeros(5, 3, device="cuda").t()
    kernels.kernel("number")(struct.pack("P4i", x.data_ptr(), *x.shape, *x.stride()), grid=3, block=5)
    torch.cuda.synchronize()
    assert x.flatten().tolist() == list(range(15))
