"""Against real builds of PyTorch and JAX for the CPU, and the simulated driver. frameworks.sh runs these."""

import io

import jax
import jax.numpy as jnp
import kiln_jit as kiln
import pytest
import torch
from kiln_jit import _arrays
from torch._subclasses.fake_tensor import FakeTensorMode

ONE = {"grid": 1, "block": 32}
program = kiln.Program("""
template <class T> struct Params { const T *x; T *y; };
template <class T> __global__ void copy(Params<T> p) {}
__global__ void scale(float a, const float *x, float *y) {}
""")
scale = program.kernel("scale")


@kiln.torch_op("tests::copy", backward=lambda d_y, x: d_y)
def copy(x: torch.Tensor) -> torch.Tensor:
    y = torch.empty_like(x)
    program.kernel("copy", x.dtype)({"x": x, "y": y}, **ONE)
    return y


@pytest.mark.parametrize("array", [torch.ones(4), torch.nn.Parameter(torch.ones(4)), jnp.ones(4)], ids=type)
def test_array_is_recognised_and_found_on_the_host(array):
    with pytest.raises(TypeError, match="in host memory"):
        scale(2, array, None, **ONE)


def test_tensor_is_read_with_its_stream_and_marked_when_written():
    ways = _arrays._ways_to_read(torch.ones(4))
    if hasattr(torch.Tensor, "__dlpack_c_exchange_api__"):
        assert ways.keys() == {"exchange", "torch"}
    else:
        assert ways == {"describe": _arrays._describe_tensor, "mark_written": torch.autograd.graph.increment_version}


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_array_of_jax_is_exported_for_the_launchs_stream_and_never_written(dtype):
    array = jnp.ones(4, dtype)
    ways = _arrays._ways_to_read(array)
    assert ways["immutable"] and ways["export"] is _arrays._export
    capsule, is_copy = ways["export"](array, None)
    assert "dltensor" in repr(capsule) and not is_copy


def test_dtypes_name_the_same_kernels():
    for name in "float16", "bfloat16", "float32", "int8", "uint8", "int32", "bool", "complex64":
        assert program.kernel("copy", getattr(torch, name)).name == program.kernel("copy", jnp.dtype(name)).name


def test_operator_is_exported_by_its_name():
    class Model(torch.nn.Module):
        def forward(self, x):
            return copy(x)

    saved = io.BytesIO()
    torch.export.save(torch.export.export(Model(), (torch.ones(4, dtype=torch.float16),)), saved)
    saved.seek(0)
    assert "torch.ops.tests.copy.default" in torch.export.load(saved).graph_module.code


def test_operators_run_on_fake_tensors():
    in_place = scale.as_torch_op()
    with FakeTensorMode():
        x = torch.empty(3, 5, requires_grad=True)
        assert torch.autograd.grad(copy(x).sum(), x)[0].shape == (3, 5)
        with pytest.raises(RuntimeError, match="no derivative"):
            in_place(2.0, x, x, **ONE)
        assert in_place(2.0, x.detach(), torch.empty(3, 5), **ONE) is None


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_write_that_was_not_declared_is_refused_when_it_is_traced(mode):
    @kiln.torch_op(f"tests::undeclared_{mode.__name__}")
    def overwrite(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        program.kernel("copy", x.dtype)({"x": x, "y": y[1:]}, **ONE)
        return torch.empty_like(x)

    with mode(), pytest.raises(RuntimeError, match=r"ReadOnly\(y\)"):
        torch.compile(overwrite, fullgraph=True, backend="aot_eager")(torch.ones(4), torch.ones(4))


def test_tangent_is_not_dropped():
    with pytest.raises(RuntimeError, match="no forward-mode derivative"):
        torch.func.jvp(copy, (torch.ones(4),), (torch.ones(4),))


def test_tracer_is_pointed_to_jax_call():
    with pytest.raises(TypeError, match="jax_call"):
        jax.jit(lambda x: scale(2, x, None, **ONE))(jnp.ones(4))


def test_jax_call_is_lowered_alike_each_time():
    def lowered():
        def function(x):
            return kiln.jax_call(
                program.kernel("copy", x.dtype), {"x": x, "y": jax.ShapeDtypeStruct(x.shape, x.dtype)}, **ONE
            )

        return jax.jit(jax.vmap(function)).trace(jnp.ones((2, 4), "bfloat16")).lower(lowering_platforms=("cuda",))

    assert "custom_call @kiln_launch" in lowered().as_text()
    assert lowered().as_text() == lowered().as_text()
    with pytest.raises(TypeError, match="float32.*int32"):
        jax.eval_shape(lambda x: kiln.jax_call(scale, 2, x, x, **ONE), jnp.ones(4, "int32"))
