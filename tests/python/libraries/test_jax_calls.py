import importlib
from pathlib import Path

import kiln_jit as kiln
import numpy as np
import pytest

ONE = {"grid": 1, "block": 32}


@pytest.fixture(scope="module")
def jax(jnp):
    return importlib.import_module("jax")


@pytest.fixture(scope="module")
def example(jax):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(Path(__file__).parents[3] / "examples/operator")
        return importlib.import_module("with_jax")


def test_example(example, capsys):
    example.main()
    assert "gradients agree" in capsys.readouterr().out


def test_vmap(jax, jnp, example):
    x, shift = jnp.arange(2 * 3 * 5.0).reshape(2, 3, 5), jnp.arange(5.0)
    found = jax.jit(jax.vmap(example.shift_scale, (0, None, None)))(x, shift, shift + 1)
    assert found.tolist() == ((x - shift) * (shift + 1)).tolist()


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "int8", "uint32", "complex64"])
def test_array_that_is_written_comes_back_and_the_callers_is_kept(jax, jnp, program, dtype):
    x, y = jnp.arange(32).astype(dtype), jnp.ones(32, dtype)
    call = lambda x, y: kiln.jax_call(program.kernel("saxpy", x.dtype), 2, x, y, 32, **ONE)  # noqa: E731
    assert call(x, y).tolist() == jax.jit(call)(x, y).tolist() == list(range(1, 64, 2))
    assert y.tolist() == [1] * 32


def test_the_host_does_not_wait(jax, jnp, late_copy):
    call = jax.jit(lambda x: kiln.jax_call(late_copy, x + 1, jax.ShapeDtypeStruct(x.shape, x.dtype), **ONE) * 2)
    x = jnp.ones(32)
    call(x).block_until_ready()
    y = call(x)
    assert not y.is_ready()
    assert y.tolist() == [4] * 32


def test_table_of_arrays(jax, jnp):
    source = "__global__ void sum(const int **x, int *y) { int i = threadIdx.x; y[i] = x[0][i] - x[1][i]; }"
    kernel, out = kiln.Program(source).kernel("sum"), jax.ShapeDtypeStruct((32,), np.int32)
    call = jax.jit(lambda x: kiln.jax_call(kernel, [3 * x, x], out, **ONE))
    assert call(jnp.arange(32)).tolist() == list(range(0, 64, 2))


def test_arrays_that_are_updated_beside_a_slice_keep_their_values_and_their_order(jax, jnp):
    kernel = kiln.Program("""
        struct Sums { float *once, *also_ten_times; };
        __global__ void add(const float *x, Sums s)
        { int i = threadIdx.x; s.once[i] += x[i]; s.also_ten_times[i] += 10 * x[i]; }
    """).kernel("add")

    def add(x, start):
        return kiln.jax_call(kernel, x, {"also_ten_times": start, "once": start}, grid=1, block=256)

    rows, start = jnp.ones((3, 256)), jnp.full(256, 2.0)
    for call in jax.vmap(add, (0, None)), lambda rows, start: add(rows[1], start):
        assert [np.unique(sums).tolist() for sums in jax.jit(call)(rows, start)] == [[3], [12]]
