import importlib
import subprocess
import sys
from pathlib import Path

import kiln_jit as kiln
import pytest

EXAMPLE = Path(__file__).parents[3] / "examples/operator"
ONE = {"grid": 1, "block": 32}
TABLES = """
__global__ void add_to_each(float *const *x, int n) { for (int i = 0; i < n; i++) x[i][threadIdx.x] += i + 1; }
__global__ void twice(float *x, float *y) { y[threadIdx.x] = 2 * x[threadIdx.x]; }
__global__ void thrice(float *x, float *y) { y[threadIdx.x] = 3 * x[threadIdx.x]; }
"""


@pytest.fixture(scope="module")
def example(torch):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(EXAMPLE)
        return importlib.import_module("with_torch")


@pytest.fixture(scope="module")
def tables():
    return kiln.Program(TABLES)


@pytest.fixture
def inputs(torch):
    return [torch.randn(*shape, device="cuda") for shape in ((8, 300), (300,), (300,))]


def expected(x, shift, scale):
    return (x - shift) * scale


def in_another_process(text):
    done = subprocess.run([sys.executable, "-c", text], cwd=EXAMPLE, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr


def test_example(example, capsys):
    example.main()
    assert capsys.readouterr().out.count("gradients agree") == 2


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_one_operator_serves_each_dtype_and_passes_opcheck(torch, example, inputs, dtype):
    inputs = [tensor.to(getattr(torch, dtype)).requires_grad_() for tensor in inputs]
    wanted = expected(*(tensor.float() for tensor in inputs)).to(inputs[0].dtype)
    torch.testing.assert_close(example.shift_scale(*inputs), wanted)
    assert set(torch.library.opcheck(example.shift_scale.operator, tuple(inputs)).values()) == {"SUCCESS"}


def test_on_a_side_stream_and_in_a_graph(torch, example, inputs):
    example.shift_scale(*inputs)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)
        inputs[0].add_(1)
        torch.testing.assert_close(example.shift_scale(*inputs), expected(*inputs))
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = example.shift_scale(*inputs)
    inputs[0].add_(1)
    graph.replay()
    torch.testing.assert_close(y, expected(*inputs))


def test_exported_model_runs_in_another_process(torch, example, inputs, tmp_path):
    class Model(torch.nn.Module):
        def forward(self, *arrays):
            return example.shift_scale(*arrays) + 1

    torch.export.save(torch.export.export(Model(), tuple(inputs)), tmp_path / "model.pt2")
    in_another_process(f"""if True:
        import torch, with_torch
        x, shift, scale = (torch.randn(*shape, device="cuda") for shape in ((8, 300), (300,), (300,)))
        model = torch.export.load({str(tmp_path / "model.pt2")!r}).module()
        torch.testing.assert_close(model(x, shift, scale), (x - shift) * scale + 1)
    """)


def test_kernel_in_place_has_one_name_whatever_was_made_before(torch, tables):
    tables.kernel("twice").as_torch_op()
    tables.kernel("thrice").as_torch_op()
    (name,) = (name for name in dir(torch.ops.kiln) if name.startswith("thrice"))
    in_another_process(f"""if True:
        import torch, kiln_jit
        kiln_jit.Program({TABLES!r}).kernel("thrice").as_torch_op()
        assert torch.ops.kiln.{name}
    """)


def test_no_gradient_is_dropped(torch, tables):
    @kiln.torch_op("tests::no_backward")
    def twice(x: torch.Tensor) -> torch.Tensor:
        y = torch.empty_like(x)
        tables.kernel("twice")(kiln.ReadOnly(x), y, **ONE)
        return y

    x = torch.ones(32, device="cuda", requires_grad=True)
    with pytest.raises(RuntimeError, match="no autograd formula"):
        twice(x).sum().backward()
    with pytest.raises(RuntimeError, match="no derivative"):
        tables.kernel("twice").as_torch_op(read_only=["x"])(x, torch.empty_like(x), **ONE)


def test_gradients_of_a_list_are_made_contiguous(torch, tables):
    def double_each(arrays):
        outputs = [torch.empty_like(x) for x in arrays]
        for x, y in zip(arrays, outputs, strict=True):
            tables.kernel("twice")(kiln.ReadOnly(x), y, **ONE)
        return outputs

    @kiln.torch_op("tests::double_each", backward=lambda gradients, arrays: double_each(gradients))
    def operator(arrays: list[torch.Tensor]) -> list[torch.Tensor]:
        return double_each(arrays)

    x = torch.ones(32, device="cuda", requires_grad=True)
    sum(y.sum() for y in operator([x, x])).backward()
    assert x.grad.tolist() == [4] * 32


def test_write_through_a_table_survives_compiling(torch, tables):
    @kiln.torch_op("tests::add_to_each", mutates=["arrays"])
    def add_to_each(arrays: list[torch.Tensor]) -> None:
        tables.kernel("add_to_each")(arrays, len(arrays), **ONE)

    @torch.compile(fullgraph=True)
    def function(x):
        arrays = [x * 10, x * 100]
        add_to_each(arrays)
        return arrays[0] + arrays[1]

    assert function(torch.ones(32, device="cuda")).tolist() == [113] * 32
    with pytest.raises(TypeError, match="use kiln_jit.torch_op"):
        tables.kernel("add_to_each").as_torch_op()


def test_table_in_a_graph(torch, tables):
    kernel, arrays = tables.kernel("add_to_each"), [torch.zeros(32, device="cuda") for _ in range(3)]
    kernel(arrays, 3, **ONE)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        kernel(arrays, 3, **ONE)
    kernel(arrays[::-1], 1, **ONE)
    graph.replay()
    graph.replay()
    assert [array[0].item() for array in arrays] == [3, 6, 10]
