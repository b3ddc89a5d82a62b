import re
import runpy
import shutil
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import kiln_jit as kiln
import pytest
from kiln_jit import _arrays

ROOT = Path(__file__).parents[3]
ONE = {"grid": 1, "block": 32}


@pytest.fixture(params=["through libtorch", "through Python"])
def ones(request, torch, monkeypatch):
    """The second way serves versions of PyTorch that kiln does not know. A new type makes kiln choose again."""
    kind = torch.Tensor
    if request.param == "through Python":
        monkeypatch.setattr(_arrays, "_torch_calls", lambda tensor: None)
        kind = type("Slow", (torch.Tensor,), {})
    return lambda *shape, **keywords: torch.ones(shape or 32, **{"device": "cuda", **keywords}).as_subclass(kind)


def test_this_pytorch_is_read_the_quick_way(torch):
    if not hasattr(torch.Tensor, "__dlpack_c_exchange_api__"):
        pytest.skip("this PyTorch has no exchange API")
    assert _arrays._torch_calls(torch.ones(1))


@pytest.mark.parametrize("name", ["float16", "bfloat16", "float32", "float64", "uint8", "int64", "complex64"])
def test_dtypes(torch, program, ones, name):
    dtype = getattr(torch, name)
    x, y = ones(dtype=dtype), ones(dtype=dtype)
    program.kernel("saxpy", dtype)(2, x, y, 32, **ONE)
    assert y.tolist() == [3] * 32


MEANING = """#include <cstdint>
struct Row { char tag; int value; } __attribute__((packed));
template <class T> struct Lowest { static constexpr T value = 0; };
template <> struct Lowest<int64_t> { static constexpr int64_t value = INT64_MIN; };
template <class T> __global__ void largest(const T *in, const void *rows, T *out)
{
    out[0] = Lowest<T>::value;
    for (int i = 0; i < 4; i++) {
        out[0] = in[i] > out[0] ? in[i] : out[0];
        out[1] += static_cast<const Row *>(rows)[i].value;
    }
}
"""


@pytest.mark.parametrize("compiler", ["kiln", "kiln, with host code", "nvcc"])
def test_a_packed_struct_and_an_int64_specialisation(torch, tmp_path, compiler):
    values, out = torch.full((4,), -5, device="cuda"), torch.zeros(2, dtype=torch.int64, device="cuda")
    rows = torch.tensor(list(b"".join(struct.pack("<bi", 7, 1000 * i) for i in range(4))), dtype=torch.uint8).cuda()
    path = tmp_path / "k.cu"
    launcher = "#include <vector>\nvoid launch(int64_t *p) { largest<<<1, 1>>>(p, p, p); }\n"
    path.write_text(MEANING + ("" if compiler == "kiln" else launcher))
    if compiler == "nvcc":
        if not shutil.which("nvcc"):
            pytest.skip("there is no nvcc")
        subprocess.run(["nvcc", "-cubin", "-arch=native", "k.cu"], cwd=tmp_path, check=True)
        path = tmp_path / "k.cubin"
    kiln.Program(path=path).kernel("largest", values.dtype)(values, rows, out, grid=1, block=1)
    assert out.tolist() == [-5, 6000]


def test_refusals(torch, program, saxpy, ones):
    y = ones()
    for kind, words, x in [
        (TypeError, "float32, but got .* float64", ones(dtype=torch.float64)),
        (TypeError, "host memory", ones(device="cpu")),
        (ValueError, "strided", ones(64)[::2]),
        (ValueError, "strided", ones(1).expand(32)),
        (ValueError, "negated", ones()._neg_view()),
        (TypeError, r"\*x", torch.ones(32, device="cuda").to_sparse()),
        (TypeError, r"\*x", ones(device="meta")),
    ]:
        with pytest.raises(kind, match=words):
            saxpy(2, x, y, 32, **ONE)
    z = ones(dtype=torch.complex64)
    with pytest.raises(ValueError, match="conjugate"):
        program.kernel("saxpy", z.dtype)(2, z.conj(), z, 32, **ONE)
    with pytest.raises(ValueError, match="multiple of 16"):
        kiln.Program("__global__ void k(float4 *x) {}").kernel("k")(y[1:], **ONE)
    assert y.tolist() == [1] * 32


def test_slices_parameters_and_empty_tensors(torch, saxpy, ones):
    y = ones(4, 8)
    saxpy(torch.tensor(2.0), torch.nn.Parameter(torch.ones(8, device="cuda")), y[2], 8, **ONE)
    saxpy(2, ones(0), ones(0), 0, **ONE)
    assert y.sum(1).tolist() == [8, 8, 24, 8]


def test_autograd_notices_a_written_tensor(torch, saxpy, ones):
    weight, x, y = torch.ones(32, device="cuda", requires_grad=True), ones(), ones()
    reads_x, reads_y = (weight * x).sum(), (weight * y).sum()
    saxpy(2, x, y[:16], 16, **ONE)
    reads_x.backward()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        reads_y.backward()


def test_tensors_from_inference_mode(torch, saxpy, ones):
    with torch.inference_mode():
        y = ones()
        saxpy(2, ones(), y, 32, **ONE)
    saxpy(2, ones(), y, 32, **ONE)
    assert y.tolist() == [5] * 32


def test_current_stream_is_followed(torch, late_copy, ones):
    x, y = ones() * 2, ones()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        late_copy(x, y, **ONE)
        assert not stream.query()
        assert y.tolist() == [2] * 32


def test_named_stream_and_device(torch, late_copy):
    x, stream = torch.ones(32, device="cuda"), torch.cuda.Stream()
    late_copy(x.data_ptr(), x.data_ptr(), **ONE, stream=stream, device=x.device)
    assert not stream.query()
    stream.synchronize()


def test_new_thread(saxpy, ones):
    x, y = ones(), ones()
    saxpy(2, x, y, 32, **ONE)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(saxpy, 2, x, y, 32, **ONE).result()
    assert y.tolist() == [5] * 32


def test_data_on_another_device_than_the_current(torch, saxpy):
    if torch.cuda.device_count() < 2:
        pytest.skip("there is only one GPU")
    y = torch.ones(32, device="cuda:1")
    with torch.cuda.device(0):
        saxpy(2, y, y, 32, **ONE)
        assert torch.cuda.current_device() == 0
    assert y.tolist() == [3] * 32


def test_graph_with_a_kernel_that_was_never_used(torch, ones):
    add = kiln.Program("__global__ void add(const float *x, float *y) { y[threadIdx.x] += x[threadIdx.x]; }").kernel(
        "add"
    )
    y, graph = ones(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        add(y * 2, y, **ONE)
    assert y.tolist() == [1] * 32
    graph.replay()
    graph.replay()
    assert y.tolist() == [9] * 32


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_compiled_as_one_graph(torch, saxpy, backend):
    operator = saxpy.as_torch_op()

    @torch.compile(fullgraph=True, backend=backend, dynamic=True)
    def function(x):
        y = x.sin()
        operator(2.0, x, y, x.numel(), grid=(x.numel() + 255) // 256, block=256)
        return y + 1

    for size in 100, 1000:
        x = torch.rand(size, device="cuda")
        torch.testing.assert_close(function(x), 2 * x + x.sin() + 1)


def test_variable_is_an_array(torch, program):
    scale = program.kernel("apply").variable("scale", device=0)
    torch.as_tensor(scale, device="cuda").view(torch.float32).fill_(1)
    assert scale.read() == b"\0\0\x80\x3f"


TABLES = """
#include <cuda_bf16.h>
__constant__ __nv_bfloat16 weights[32];
__device__ int offsets[32];
__global__ void fill(int first) { offsets[threadIdx.x] = first + threadIdx.x; }
template <class T> __global__ void look(T *out) { int i = threadIdx.x; out[i] = T(float(weights[i]) + offsets[i]); }
"""


@pytest.mark.parametrize("where", ["cpu", "cuda"])
def test_tables_serve_every_dtype_eagerly_and_in_a_graph(torch, where):
    program = kiln.Program(TABLES, name=where)
    weights = torch.arange(32, dtype=torch.bfloat16, device=where)
    program.variable("weights").write(weights)
    program.kernel("fill")(100, grid=1, block=32, device=0)
    outs = [torch.zeros(32, dtype=dtype, device="cuda") for dtype in (torch.float32, torch.float16, torch.int64)]
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for out in outs:
            program.kernel("look", out.dtype)(out, grid=1, block=32)
    for factor in 1, 2:
        program.variable("weights").write(weights * factor)
        graph.replay()
        assert all(out.tolist() == [100 + (factor + 1) * i for i in range(32)] for out in outs)
    assert program.variable("offsets").read().tolist() == list(range(100, 132))


def test_a_write_waits_for_a_pinned_tensor_to_be_filled(torch):
    program, pinned = kiln.Program(TABLES, name="pinned"), torch.zeros(32, dtype=torch.int32).pin_memory()
    out, values = torch.zeros(32, device="cuda"), torch.arange(32, dtype=torch.int32, device="cuda")
    for data, added in (pinned, 1), (pinned.numpy(), 2):
        torch.cuda._sleep(100_000_000)
        pinned.copy_(values + added, non_blocking=True)
        program.variable("offsets").write(data)
        program.kernel("look", "float")(out, grid=1, block=32)
        assert out.tolist() == (values + added).tolist()


def test_each_kernel_calls_the_function_that_its_variable_holds(torch):
    program = kiln.Program("""
        __device__ int twice(int x) { return 2 * x; }
        __device__ int (*chosen)(int) = twice;
        template <int N> __global__ void apply(int (*function)(int), int *out) { *out = function(N); }""")
    out = torch.zeros(1, dtype=torch.int32, device="cuda")
    for number in 1, 2, 1:
        kernel = program.kernel("apply", number)
        kernel(kernel.variable("chosen").read(), out, grid=1, block=1)
        assert out.item() == 2 * number


TMA = r"""
#include <cuda.h>
__global__ void load(const __grid_constant__ CUtensorMap map, float *out)
{
    __shared__ alignas(128) float tile[32];
    __shared__ unsigned long long barrier;
    unsigned to = __cvta_generic_to_shared(tile), done = __cvta_generic_to_shared(&barrier);
    asm volatile("mbarrier.init.shared.b64 [%0], 1; fence.proxy.async;"
                 "mbarrier.arrive.expect_tx.shared.b64 _, [%0], 128;"
                 "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%1], [%2, {0, 1}], [%0];"
                 "{ .reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%0], 0; @!p bra again; }"
                 :: "r"(done), "r"(to), "l"(&map) : "memory");
    for (int i = 0; i < 32; i++)
        out[i] = tile[i];
}
"""


def test_tma_descriptor(torch, driver):
    if torch.cuda.get_device_capability() < (9, 0):
        pytest.skip("this GPU has no TMA")
    rows, out = torch.rand(4, 32, device="cuda"), torch.zeros(32, device="cuda")
    wide, narrow = (lambda *sizes, kind=kind: list(map(kind, sizes)) for kind in (driver.cuuint64_t, driver.cuuint32_t))
    result, descriptor = driver.cuTensorMapEncodeTiled(
        driver.CUtensorMapDataType.CU_TENSOR_MAP_DATA_TYPE_FLOAT32,
        *(2, rows.data_ptr(), wide(32, 4), wide(128), narrow(32, 1), narrow(1, 1)),
        *(driver.CUtensorMapInterleave(0), driver.CUtensorMapSwizzle(0)),
        *(driver.CUtensorMapL2promotion(0), driver.CUtensorMapFloatOOBfill(0)),
    )
    assert result == 0
    kiln.Program(TMA).kernel("load")(descriptor, out, grid=1, block=1)
    assert torch.equal(out, rows[1])


def python_blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


PAGES = [page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/guides/*.md"))) if python_blocks(page)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_manual(torch, page, tmp_path):
    """Its blocks marked python run as one script, after the guide's first. One marked py needs files of the user's."""
    start = python_blocks(ROOT / "docs/guides/python.md")[0]
    (tmp_path / "page.py").write_text("".join([start, *python_blocks(page)]))
    assert isinstance(runpy.run_path(str(tmp_path / "page.py"))["saxpy"], kiln.Kernel)
    torch.cuda.synchronize()


def test_extension_example(torch, capsys):
    runpy.run_path(str(ROOT / "examples/torch_extension/swiglu.py"), run_name="__main__")
    assert capsys.readouterr().out.count("both gradients agree") == 2
