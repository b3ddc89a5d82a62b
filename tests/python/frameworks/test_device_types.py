"""PyTorch's types in device code, from the headers of a real PyTorch. These only compile."""

import re

import kiln_jit as kiln
import pytest
import torch

OPTIONS = [
    "-D__CUDA_NO_HALF_OPERATORS__",
    "-D__CUDA_NO_HALF_CONVERSIONS__",
    "-D__CUDA_NO_BFLOAT16_CONVERSIONS__",
    "-D__CUDA_NO_HALF2_OPERATORS__",
    "--expt-relaxed-constexpr",
]
LAUNCHER = """
torch::Tensor same(torch::Tensor x) { TORCH_CHECK(x.is_cuda()); return x; }
PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("same", &same); }
"""


def program_of(text, *headers, options=()):
    includes = "".join(f"#include <{name}>\n" for name in ("torch/extension.h", *headers))
    return kiln.Program(includes + text + LAUNCHER, options=[*OPTIONS, *options])


def ptx_of(program, name="k"):
    return program.kernel(name).compile("compute_90").data.decode()


def ptx_for(kind, statements, *headers):
    text = "template <class T> __global__ void k(T *x, float *f) { int i = threadIdx.x; " + statements + " }"
    return ptx_of(program_of(text, *headers), f"k<{kind}>")


def value_of(expression, *headers, before="", options=()):
    text = f"{before}\n__global__ void k(int *out) {{ *out = {expression}; }}"
    return int(re.search(r"mov\.[bu]32\s+%r\d+, (-?\d+);", ptx_of(program_of(text, *headers, options=options)))[1])


@pytest.mark.parametrize(("kind", "rounding"), [("at::Half", "cvt.rn.f16.f32"), ("c10::BFloat16", "cvt.rn.bf16.f32")])
def test_sixteen_bit_types_round_each_step_with_the_devices_instruction(kind, rounding):
    assert ptx_for(kind, "x[0] = x[1] * x[2] + x[3];").count(rounding) == 2


@pytest.mark.parametrize("kind", ["Float8_e4m3fn", "Float8_e5m2", "Float8_e4m3fnuz", "Float8_e5m2fnuz"])
def test_eight_bit_types(kind):
    assert re.search(r"st\.global\.[bu]8", ptx_for(f"c10::{kind}", "x[0] = x[1] * f[i];"))


def test_complex_numbers():
    assert "ex2." in ptx_for("c10::complex<float>", "x[0] = std::exp(x[1]) * x[2]; f[0] = std::abs(x[3]);")


@pytest.mark.parametrize("standard", ["-std=c++17", "-std=c++20"])
@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("sizeof(torch::PackedTensorAccessor32<float, 3, torch::RestrictPtrTraits>)", 32),
        ("sizeof(at::PackedTensorAccessor64<at::Half, 2>)", 40),
        ("sizeof(at::acc_type<at::Half, true>) + 10 * sizeof(at::acc_type<float, false>)", 84),
        ("sizeof(at::opmath_type<at::BFloat16>)", 4),
        ("std::numeric_limits<at::Half>::max().x", 0x7BFF),
        ("int(at::kHalf) + 10 * int(torch::kFloat32)", 65),
        ("std::clamp(C10_WARP_SIZE, 1, 100) + std::is_floating_point_v<at::Half>", 32),
    ],
)
def test_constants(expression, value, standard):
    assert value_of(expression, "ATen/AccumulateType.h", "ATen/OpMathType.h", options=[standard]) == value


@pytest.mark.parametrize(
    ("header", "kind", "statements", "instruction"),
    [
        ("ATen/cuda/Atomic.cuh", "at::Half", "gpuAtomicAdd(x, x[i]);", "atom"),
        ("ATen/cuda/Atomic.cuh", "int64_t", "gpuAtomicMax(x, x[i]); atomicAdd(x, x[i]);", "atom"),
        ("ATen/native/cuda/KernelUtils.cuh", "at::Half", "at::native::fastAtomicAdd(x, i, 9, x[1], true);", "f16x2"),
        ("ATen/cuda/detail/KernelUtils.h", "float", "CUDA_KERNEL_LOOP(j, 9) CUDA_KERNEL_ASSERT(x[j]);", "assertfail"),
        ("ATen/cuda/DeviceUtils.cuh", "at::Half", "x[i] = WARP_SHFL_DOWN(x[i], 1);", "shfl.sync.down"),
        (
            "ATen/native/cuda/block_reduce.cuh",
            "float",
            "__shared__ T room[32]; x[i] = at::native::cuda_utils::BlockReduceSum(x[i], room);",
            "bar.sync",
        ),
        ("c10/cuda/CUDAMathCompat.h", "float", "x[i] = c10::cuda::compat::rsqrt(x[i]);", "rsqrt"),
        ("ATen/NumericUtils.h", "at::BFloat16", "f[i] = at::_isnan(x[i]) + at::exp(f[i]);", "ex2.approx"),
        ("ATen/ceil_div.h", "int", "x[0] = at::ceil_div(x[1], x[2]);", "div.s32"),
        (
            "ATen/cuda/detail/IndexUtils.cuh",
            "int",
            "using namespace at::cuda::detail; x[0] = IndexToOffset<T, int, 2>::get(i, *(TensorInfo<T, int> *)f);",
            "div.s32",
        ),
        (
            "ATen/cuda/CUDAGraphsUtils.cuh",
            "uint64_t",
            "x[0] = std::get<1>(at::cuda::philox::unpack(*(at::PhiloxCudaState *)f));",
            "add.s64",
        ),
        ("ATen/cuda/CUDAApplyUtils.cuh", "at::BFloat16", "atomicAdd(x, x[i]);", "atom"),
    ],
)
def test_helpers(header, kind, statements, instruction):
    assert instruction in ptx_for(kind, statements, header)


def test_macros_before_a_function_keep_their_meaning():
    text = """
    C10_HOST_DEVICE inline float squared(float x) { return x * x; }
    C10_LAUNCH_BOUNDS_1(192)
    __global__ void k(float *x) { *x = squared(*x); }
    """
    assert ".maxntid 192" in ptx_of(program_of(text))


def test_a_condition_has_pytorchs_answer_or_is_an_error():
    choose = "#if {}\n#define CHOSEN {}\n#else\n#define CHOSEN 1000\n#endif".format
    minor = int(torch.__version__.split(".")[1])
    assert value_of("CHOSEN", before=choose("TORCH_VERSION_MAJOR == 2", "TORCH_VERSION_MINOR")) == minor
    assert value_of("CHOSEN", before=choose("defined(C10_WARP_SIZE) && CUDA_VERSION >= 12000", 7)) == 7
    with pytest.raises(kiln.CompileError, match="AT_DISPATCH_SWITCH depends on a host header"):
        value_of("CHOSEN", before=choose("defined(AT_DISPATCH_SWITCH)", 7))


def test_a_specialisation_is_found_by_another_spelling():
    before = """
    template <at::ScalarType> struct Width { static constexpr int value = 1; };
    template <> struct Width<at::kDouble> { static constexpr int value = 8; };
    """
    assert value_of("Width<at::ScalarType::Double>::value", before=before) == 8


def test_a_kernel_within_pytorchs_namespace():
    text = "namespace at { namespace native { __global__ void k(Half *x) { x[0] = x[1] + x[2]; } } }"
    assert "cvt.rn.f16.f32" in ptx_of(program_of(text), "at::native::k")


def test_cudas_sixteen_bit_types_need_no_include():
    assert value_of("sizeof(half2) + sizeof(__nv_bfloat16)") == 6


def test_the_standard_library_is_there_with_or_without_its_includes():
    expression = "std::max(1, 2) + std::plus<int>()(3, 4) + std::make_pair(5, 6).first + std::gcd(4, 6)"
    assert value_of(expression) == 16
    assert value_of(expression, "cuda.h", "algorithm", "functional", "numeric", "utility") == 16


def test_an_old_standard_builds_what_needs_no_type():
    assert value_of("3", before="using namespace at;", options=["-std=c++14"]) == 3
    with pytest.raises(kiln.CompileError, match=r"need C\+\+17"):
        value_of("sizeof(at::Half)", options=["-std=c++14"])


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("", "__half"),
        ("template <class T> __device__ void f(T) {} template <> __device__ void f(at::Half) {}", "c10::Half"),
        ("template <class T> __device__ at::opmath_type<T> widen(T x) { return x; }", "c10::Half"),
    ],
)
def test_a_dtype_is_pytorchs_type_where_that_matters(text, kind):
    program = program_of(text + "template <class T> __global__ void k(T *x) {}", "ATen/OpMathType.h")
    kernel = program.kernel("k", torch.float16)
    assert kernel.name == f"k<{kind}>"
    assert kernel.compile("sm_90").data


def test_a_number_converts_to_pytorchs_type():
    kernel = program_of("__global__ void k(at::Half a, at::BFloat16 b, c10::complex<float> z) {}").kernel("k")
    kernel(1.5, 2, 3j, grid=1, block=1)
    with pytest.raises(TypeError, match="c10::Half a"):
        kernel(1j, 2, 3j, grid=1, block=1)
