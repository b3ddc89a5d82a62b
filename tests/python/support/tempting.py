"""Extensions that tempt a builder to differ from PyTorch's, and the calls that would show it."""

import re
import warnings

import numpy
import torch

HOST = r"""
#include <stdexcept>

using torch::Tensor;
using namespace pybind11::literals;

Tensor arithmetic(const Tensor &a, Tensor b) { return (2 - a) / (b * b + 1) + -a[0]; }
Tensor &in_place(Tensor &a) { a += 1; return a.mul_(2.5); }
Tensor by_name(Tensor a) { return torch::softmax(a.to(torch::kF64).t().contiguous(), -1).cumsum(0) + relu(a).sum(); }
std::tuple<Tensor, Tensor> largest(Tensor a) { return a.max(1, true); }
std::vector<Tensor> pieces(Tensor a) { return a.split(1); }
Tensor joined(std::vector<Tensor> all) { return torch::cat(all, 0) + torch::stack({all[0], all[0]}).mean(); }
Tensor sliced(Tensor a) { using namespace torch::indexing; return a.index({Slice(None, None, 2), -1}); }
Tensor literal() { return torch::tensor({{1, 2}, {3, 4}}); }
Tensor borrowed() { static float data[] = {1, 2, 3}; return torch::from_blob(data, {3}).clone(); }
Tensor made(at::IntArrayRef sizes, at::ScalarType type, at::Device device, at::Scalar value, bool learns)
{
    return torch::full(sizes, value, torch::dtype(type).device(device).requires_grad(learns));
}
Tensor detached(Tensor a) { return torch::zeros_like(a); }
Tensor untracked(Tensor a) { torch::NoGradGuard guard; return a * 2; }
Tensor undefined() { return {}; }
Tensor same(Tensor a) { return a; }
int64_t size_after_resize(Tensor a) { auto sizes = a.sizes(); a.resize_({7, 1}); return sizes[0]; }
int64_t size_of(Tensor a, int dim) { return a.size(dim); }
float first(Tensor a) { return a.data_ptr<float>()[0]; }
double corner(Tensor a) { return a.accessor<float, 2>()[1][1] + a[0][0].item<double>(); }
std::string described(Tensor a) { return c10::str(a.sizes(), a.dtype(), a.scalar_type(), a.device(), a.options(), a); }
std::pair<at::ScalarType, at::Device> kind(Tensor a) { return {a.scalar_type(), a.device()}; }

double dispatched(Tensor a)
{
    return AT_DISPATCH_FLOATING_TYPES_AND2(at::kHalf, at::kBFloat16, a.scalar_type(), "dispatched", [&] {
        return double(a.data_ptr<scalar_t>()[1] / scalar_t(3));
    });
}

void fail(std::string how)
{
    TORCH_CHECK(how != "bare");
    TORCH_CHECK(how != "check", "it was ", how, ' ', 1.5);
    TORCH_CHECK_INDEX(how != "index", "no such index");
    TORCH_CHECK_VALUE(how != "value", "no such value");
    TORCH_CHECK_TYPE(how != "type", "no such type");
    TORCH_CHECK_NOT_IMPLEMENTED(how != "lacking", "not yet");
    if (how == "argument") throw std::invalid_argument("an argument");
    if (how == "range") throw std::out_of_range("a range");
    if (how == "overflow") throw std::overflow_error("too much");
    if (how == "memory") throw std::bad_alloc();
    if (how == "anything") throw 1;
    TORCH_WARN("nothing failed");
}

double in_float(float x) { return exp(x) / exp(x) + abs(x / 1000); }
std::string listed(std::vector<int64_t> all) { return c10::str(all); }

int counted() { static int count; return ++count; }

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m)
{
    m.doc() = "tempting";
    m.attr("answer") = 42;
#define GIVE(f) m.def(#f, &f);
    GIVE(arithmetic) GIVE(in_place) GIVE(by_name) GIVE(largest) GIVE(pieces) GIVE(joined) GIVE(sliced) GIVE(literal)
    GIVE(borrowed) GIVE(made) GIVE(detached) GIVE(untracked) GIVE(undefined) GIVE(same) GIVE(size_after_resize)
    GIVE(size_of) GIVE(first) GIVE(corner) GIVE(described) GIVE(kind) GIVE(dispatched) GIVE(fail) GIVE(counted)
    GIVE(in_float) GIVE(listed)
    m.def("fail_wrapped", torch::wrap_pybind_function(fail));
    m.def("released", &arithmetic, py::call_guard<py::gil_scoped_release>());
    m.def("an_int", [](int x) { return x; });
    m.def("a_byte", [](uint8_t x) { return x; });
    m.def("a_size", [](size_t x) { return x; });
    m.def("a_float", [](float x) { return x; });
    m.def("a_bool", [](bool x) { return x; });
    m.def("a_string", [](const std::string &x) { return x; });
    m.def("a_list", [](const std::vector<int64_t> &x) { return x; });
    m.def("a_pair", [](std::tuple<int, double> x) { return x; });
    m.def("maybe", [](c10::optional<int> x) { return x; });
    m.def("either", [](double) { return "double"; });
    m.def("either", [](int64_t) { return "int"; });
    m.def("either", [](const Tensor &) { return "tensor"; });
    m.def("named", [](int a, double b, std::optional<Tensor> c, bool d) { return a + b + 10 * !!c + 100 * d; }, "a doc",
          py::arg("a"), "b"_a.noconvert() = 0.5, py::arg("c") = py::none(), py::kw_only(), py::arg("d") = false);
}

TORCH_LIBRARY(OWN_NAME, m)
{
    m.def("inferred", arithmetic);
    m.def("twice(Tensor a, float by=2) -> Tensor");
}
TORCH_LIBRARY_IMPL(OWN_NAME, CPU, m)
{
    m.impl("twice", [](const Tensor &a, double by) { return a * by; });
}
"""


class Spy(torch.Tensor):
    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        raise AssertionError(f"a subclass saw {function}")


class Watching(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        raise AssertionError(f"a mode saw {function}")


def watched(function, *arguments):
    with Watching():
        return function(*arguments)


def plain(value):
    if isinstance(value, torch.Tensor):
        return type(value), value.dtype, value.device, value.stride(), value.requires_grad, value.tolist()
    return type(value)(map(plain, value)) if isinstance(value, list | tuple) else (type(value), value)


def outcome(call, module):
    """The result or the exception's first line, and the warnings without their places."""
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        try:
            result = plain(call(module))
        except Exception as error:
            result = type(error), str(error).partition("\n")[0]
    return result, [str(each.message).partition(" (Triggered")[0] for each in warned if each.category is UserWarning]


def grid(**keywords):
    return torch.arange(6.0, **keywords).reshape(3, 2)


def gradient(function):
    leaf = torch.arange(6.0).reshape(3, 2).requires_grad_()
    function(leaf, leaf).sum().backward()
    return leaf.grad


def operators(module):
    return getattr(torch.ops, module.__name__)


HOST_CALLS = {
    "arithmetic": lambda m: m.arithmetic(grid(), grid()),
    "without the GIL": lambda m: m.released(grid(), grid()),
    "shapes that differ": lambda m: m.arithmetic(grid(), torch.ones(5)),
    "gradient": lambda m: gradient(m.arithmetic),
    "in place": lambda m: (lambda a: (m.in_place(a) is a, a, a._version))(grid()),
    "in place on a leaf": lambda m: m.in_place(grid().requires_grad_()),
    "by name": lambda m: m.by_name(grid()),
    "a tuple": lambda m: m.largest(grid()),
    "a list": lambda m: m.pieces(grid()),
    "cat": lambda m: m.joined((grid(), grid())),
    "index": lambda m: m.sliced(grid()),
    "tensor": lambda m: m.literal(),
    "from_blob": lambda m: m.borrowed(),
    "a factory": lambda m: m.made([2, 1], torch.float16, torch.device("cpu"), 3, True),
    "a factory's bad dtype": lambda m: m.made([2], torch.int32, torch.device("cpu"), 1.5, True)[:0],
    "a device's name": lambda m: m.made([2], torch.int32, "cpu", 1, False),
    "a factory records nothing": lambda m: m.detached(grid().requires_grad_()),
    "no_grad": lambda m: m.untracked(grid().requires_grad_()),
    "undefined": lambda m: m.undefined(),
    "identity": lambda m: (lambda a: m.same(a) is a)(torch.nn.Parameter(grid())),
    "None for a tensor": lambda m: m.same(None),
    "sizes are a view": lambda m: m.size_after_resize(grid()),
    "a dimension from the end": lambda m: m.size_of(grid(), -2),
    "no such dimension": lambda m: m.size_of(grid(), 2),
    "the wrong dtype": lambda m: m.first(grid().double()),
    "an accessor": lambda m: m.corner(grid()),
    "the wrong accessor": lambda m: m.corner(torch.ones(2)),
    "printing": lambda m: m.described(grid()),
    "dtype and device": lambda m: m.kind(grid().half()),
    "a subclass": lambda m: m.arithmetic(grid().as_subclass(Spy), grid()),
    "a mode": lambda m: watched(m.by_name, grid()),
    "a float's overloads": lambda m: (m.in_float(0.5), str(m.in_float(100.0))),
    "a printed vector": lambda m: m.listed([1, 2]),
    "statics last": lambda m: -m.counted() + m.counted(),
    "attributes": lambda m: (m.__doc__, m.answer, m.same.__name__, m.named.__doc__.endswith("\n\na doc\n")),
    "an inferred schema": lambda m: str(operators(m).inferred.default._schema).partition("::")[2],
    "an operator's gradient": lambda m: gradient(operators(m).inferred),
    "an operator's default": lambda m: operators(m).twice(grid()),
    "defaults": lambda m: m.named(1),
    "keywords": lambda m: m.named(d=True, c=grid(), a=1, b=2.0),
    "a keyword twice": lambda m: m.named(1, a=1),
    "no such keyword": lambda m: m.named(1, e=1),
    "only by keyword": lambda m: m.named(1, 1.0, None, True),
    "no conversion": lambda m: m.named(1, numpy.float32(1)),
    "too few": lambda m: m.named(),
}
for dtype in torch.half, torch.bfloat16, torch.double, torch.int32:
    HOST_CALLS[f"dispatch {dtype}"] = lambda m, dtype=dtype: m.dispatched(grid().to(dtype))
for how in [*re.findall(r'how [!=]= "(\w+)"', HOST), "no"]:
    HOST_CALLS[f"fail {how}"] = lambda m, how=how: m.fail(how)
    HOST_CALLS[f"fail {how}, wrapped"] = lambda m, how=how: m.fail_wrapped(how)
_VALUES = [1, -1, 300, 2**31, 2**63, 2**64, 1.5, True, None, "é", b"b", [1, 2], (1, 2.5), range(2), {3}, [], 1j]
_VALUES += [numpy.int64(2), numpy.float32(2.5), numpy.float64(2.5), numpy.True_, torch.tensor(2), torch.tensor(2.5)]
for name in ["an_int", "a_byte", "a_size", "a_float", "a_bool", "a_string", "a_list", "a_pair", "maybe", "either"]:
    for value in _VALUES:
        HOST_CALLS[f"{name}({value!r})"] = lambda m, name=name, value=value: getattr(m, name)(value)

DEVICE_FILES = {
    "shared.cuh": r"""
#pragma once
#include <ATen/AccumulateType.h>
#include <ATen/cuda/Atomic.cuh>

namespace deep {
enum class Sign { plus, minus };
template <class T> C10_DEVICE T signed_as(T x, Sign sign) { return sign == Sign::plus ? x : T(-x); }

template <class T, Sign sign> __global__ void total(const T *x, T *sum)
{
    gpuAtomicAdd(sum, signed_as(T(at::acc_type<T, true>(x[threadIdx.x]) / 4), sign));
}
}
#define LAUNCH(kernel, threads, ...) kernel<<<1, threads, 0, at::cuda::getCurrentCUDAStream()>>>(__VA_ARGS__)
""",
    "second.cu": r"""
#include <ATen/ATen.h>
#include <ATen/cuda/CUDAContext.h>
#include <ATen/cuda/ApplyGridUtils.cuh>
#include <cublas_v2.h>
#include "shared.cuh"

static __device__ int hidden = 2;
static __global__ void twin(int *out) { *out = hidden++; }
void second_twin(at::Tensor out) { LAUNCH(twin, 1, out.data_ptr<int>()); }

at::Tensor product(at::Tensor a, at::Tensor b)
{
    auto c = at::empty({a.size(0), b.size(1)}, a.options());
    float one = 1, zero = 0;
    int m = a.size(0), n = b.size(1), k = a.size(1);
    TORCH_CUDABLAS_CHECK(cublasSgemm(at::cuda::getCurrentCUDABlasHandle(), CUBLAS_OP_N, CUBLAS_OP_N, n, m, k, &one,
                                     b.data_ptr<float>(), n, a.data_ptr<float>(), k, &zero, c.data_ptr<float>(), n));
    return c;
}
""",
    "first.cu": r"""
#include <torch/extension.h>
#include <ATen/cuda/CUDAContext.h>
#include <c10/cuda/CUDAGuard.h>
#include <cooperative_groups.h>
#include <thread>
#include "shared.cuh"

using torch::Tensor;
namespace cg = cooperative_groups;

Tensor total(Tensor x)
{
    const at::cuda::OptionalCUDAGuard guard(device_of(x));
    auto sum = torch::zeros({2}, x.options());
    AT_DISPATCH_FLOATING_TYPES_AND2(at::kHalf, at::kBFloat16, x.scalar_type(), "total", [&] {
        auto kernel = deep::total<scalar_t, deep::Sign::minus>;
        LAUNCH(kernel, x.numel(), x.data_ptr<scalar_t>(), sum.data_ptr<scalar_t>());
        C10_CUDA_KERNEL_LAUNCH_CHECK();
    });
    return sum;
}

template <class T> __global__ void rows(torch::PackedTensorAccessor32<T, 2, torch::RestrictPtrTraits> x, T by)
{
    x[threadIdx.x][1] *= by;
}
Tensor strided(Tensor x)
{
    using T = c10::complex<float>;
    LAUNCH(rows<T>, x.size(0), x.packed_accessor32<T, 2, torch::RestrictPtrTraits>(), T(0, 1));
    return x;
}

struct Odd { char c; double d; short s[3]; };
namespace { __global__ void fill(float *x, Odd odd, at::Half h, bool) { *x = odd.c + odd.d + odd.s[2] + h; } }
__global__ void fill(int *x, int value = 7) { *x = value; }
extern "C" __global__ void bare(int *x) { *x += 1; }
Tensor overloads(Tensor f, Tensor i)
{
    fill<<<1, 1>>>(f.data_ptr<float>(), {1, 0.5, {0, 0, 4}}, at::Half(__float2half(0.25f)), true);
    fill<<<1, 1>>>(i.data_ptr<int>());
    bare<<<1, min(1, 2u)>>>(i.data_ptr<int>());
    return f + i;
}

static __device__ int hidden = 100;
static __global__ void twin(int *out) { *out = hidden++; }
void second_twin(Tensor out);
Tensor twins(Tensor out)
{
    for (int i = 0; i < 4; i += 2)
        LAUNCH(twin, 1, out[i].data_ptr<int>()), second_twin(out[i + 1]);
    return out;
}

namespace tables { __constant__ float weights[2]; __device__ float *somewhere; }
template <int i> __global__ void weigh() { tables::somewhere[i] = tables::weights[i]; }
std::tuple<Tensor, size_t, int> symbols(Tensor out)
{
    float weights[] = {3, 5}, *where = out.data_ptr<float>();
    size_t size;
    C10_CUDA_CHECK(cudaMemcpyToSymbol(tables::weights, weights, sizeof weights));
    C10_CUDA_CHECK(cudaMemcpyToSymbol(tables::somewhere, &where, sizeof where));
    C10_CUDA_CHECK(cudaGetSymbolSize(&size, tables::weights));
    weigh<0><<<1, 1>>>(), weigh<1><<<1, 1>>>();
    cudaMemcpyToSymbol(tables::weights, weights, sizeof weights, 4);
    return {out, size, cudaGetLastError()};
}

__global__ void __launch_bounds__(128) roomy(int *x) { extern __shared__ int room[]; *x = room[20000] = 9; }
static const int set_at_load = cudaFuncSetAttribute(roomy, cudaFuncAttributeMaxDynamicSharedMemorySize, 81000);
std::vector<int> errors(Tensor x)
{
    std::vector<int> seen{set_at_load};
    int shapes[][3] = {{0, 1, 81000}, {1, 2048, 81000}, {1, 256, 81000}, {1, 1, 90000}, {1, 1, 81000}};
    for (auto [grid, block, shared] : shapes) {
        roomy<<<grid, block, shared>>>(x.data_ptr<int>());
        seen.insert(seen.end(), {cudaPeekAtLastError(), cudaGetLastError(), cudaGetLastError()});
    }
    cudaFuncAttributes attributes;
    int blocks;
    cudaFuncGetAttributes(&attributes, roomy);
    cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, roomy, 128, 81000);
    seen.insert(seen.end(), {attributes.maxThreadsPerBlock, attributes.maxDynamicSharedSizeBytes});
    seen.insert(seen.end(), {blocks, x.item<int>(), at::cuda::getCurrentDeviceProperties()->warpSize});
    return seen;
}

__global__ void together(int *x)
{
    x[blockIdx.x] = blockIdx.x;
    cg::this_grid().sync();
    x[gridDim.x + blockIdx.x] = x[gridDim.x - 1 - blockIdx.x];
}
Tensor cooperative(Tensor x)
{
    int *pointer = x.data_ptr<int>();
    void *arguments[] = {&pointer};
    C10_CUDA_CHECK(cudaLaunchCooperativeKernel((void *)together, x.numel() / 2, 1, arguments));
    return x;
}

Tensor by_other_ways(Tensor x)
{
    int *pointer = x.data_ptr<int>();
    void *arguments[] = {&pointer};
    cudaGraph_t graph;
    cudaGraphNode_t node;
    cudaGraphExec_t runnable;
    cudaKernelNodeParams parameters{(void *)bare, 1, 1, 0, arguments};
    C10_CUDA_CHECK(cudaGraphCreate(&graph, 0));
    C10_CUDA_CHECK(cudaGraphAddKernelNode(&node, graph, nullptr, 0, &parameters));
    C10_CUDA_CHECK(cudaGraphInstantiate(&runnable, graph, 0));
    C10_CUDA_CHECK(cudaGraphLaunch(runnable, 0));
    cudaLaunchConfig_t config{1, 1};
    C10_CUDA_CHECK(cudaLaunchKernelEx(&config, bare, pointer));
    std::thread([=] { bare<<<1, 1>>>(pointer); }).join();
    return x;
}

__global__ void slow(int *x)
{
    for (long long start = clock64(); clock64() - start < 200000000;)
        continue;
    *x += 1;
}
void on_current_stream(Tensor x) { LAUNCH(slow, 1, x.data_ptr<int>()); }
void on_default_stream(Tensor x) { slow<<<1, 1>>>(x.data_ptr<int>()); }
void bad_launch(Tensor x) { bare<<<1, 5000>>>(x.data_ptr<int>()); C10_CUDA_KERNEL_LAUNCH_CHECK(); }

Tensor product(Tensor a, Tensor b);

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m)
{
#define GIVE(f) m.def(#f, &f);
    GIVE(total) GIVE(strided) GIVE(overloads) GIVE(twins) GIVE(symbols) GIVE(errors) GIVE(cooperative) GIVE(product)
    GIVE(by_other_ways) GIVE(on_current_stream) GIVE(on_default_stream) GIVE(bad_launch)
}
""",
}


def write_device_files(folder):
    for name, text in DEVICE_FILES.items():
        (folder / name).write_text(text)
    return [str(folder / name) for name in DEVICE_FILES if name.endswith(".cu")]


def ints(count=1):
    return torch.zeros(count, dtype=torch.int32, device="cuda")


def busy_streams(launcher):
    """Whether a side stream that is current, and the default stream, have work after the launch."""
    side, x = torch.cuda.Stream(), ints()
    launcher(x)
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        launcher(x)
    busy = not side.query(), not torch.cuda.default_stream().query()
    torch.cuda.synchronize()
    return busy, x


def replayed(launcher):
    graph, x = torch.cuda.CUDAGraph(), ints()
    with torch.cuda.graph(graph):
        launcher(x)
    graph.replay()
    graph.replay()
    return x


DEVICE_CALLS = {
    "accessors and complex": lambda m: m.strided(grid(device="cuda").to(torch.complex64).t()),
    "overloads and a struct": lambda m: m.overloads(ints().float(), ints()),
    "statics of one name": lambda m: m.twins(ints(4)),
    "symbols": lambda m: m.symbols(ints(2).float()),
    "errors and attributes": lambda m: m.errors(ints()),
    "a cooperative launch": lambda m: m.cooperative(ints(16)),
    "too large to cooperate": lambda m: m.cooperative(ints(2_000_000)),
    "a graph, a config and a thread": lambda m: m.by_other_ways(ints()),
    "cuBLAS": lambda m: m.product(grid(device="cuda"), grid(device="cuda").reshape(2, 3)),
    "the current stream": lambda m: busy_streams(m.on_current_stream),
    "the default stream": lambda m: busy_streams(m.on_default_stream),
    "a capture": lambda m: replayed(m.on_current_stream),
    "a bad launch": lambda m: m.bad_launch(ints()),
    "a tensor on the CPU": lambda m: m.total(grid()),
}
for dtype in torch.half, torch.bfloat16, torch.float, torch.double, torch.int32:
    DEVICE_CALLS[f"dispatch {dtype}"] = lambda m, dtype=dtype: m.total(grid(device="cuda").to(dtype))
