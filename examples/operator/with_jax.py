#!/usr/bin/env python3
"""Makes a JAX function, with a gradient, of two kernels that each take a struct."""

from pathlib import Path
from typing import Any

import jax
import kiln_jit as kiln
import numpy
from jax import Array

program = kiln.Program(path=Path(__file__).with_name("shift_scale.cu"))
THREADS = int(program.constant("Tile::kThreads"))


def launch(name: str, x: Array, **arrays: object) -> Any:
    rows, columns = x.shape
    params = {"x": x, **arrays, "rows": rows, "columns": columns}
    return kiln.jax_call(program.kernel(name, x.dtype), params, grid=(columns + THREADS - 1) // THREADS, block=THREADS)


def like(array: Array) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(array.shape, array.dtype)


@jax.custom_vjp
def shift_scale(x: Array, shift: Array, scale: Array) -> Array:
    return launch("forward", x, shift=shift, scale=scale, y=like(x))


def gradient(inputs: tuple[Array, Array, Array], d_y: Array) -> tuple[Array, Array, Array]:
    x, shift, scale = inputs
    outputs = {"d_x": like(x), "d_shift": like(shift), "d_scale": like(scale)}
    return launch("backward", x, d_y=d_y, shift=shift, scale=scale, **outputs)


shift_scale.defvjp(lambda *inputs: (shift_scale(*inputs), inputs), gradient)


def main() -> None:
    inputs = [jax.random.normal(jax.random.key(i), shape) for i, shape in enumerate([(8, 300), (300,), (300,)])]

    def results(function: Any) -> Any:
        return jax.jit(jax.value_and_grad(lambda *arrays: (function(*arrays) ** 2).mean(), (0, 1, 2)))(*inputs)

    ours, theirs = results(shift_scale), results(lambda x, shift, scale: (x - shift) * scale)
    for found, wanted in zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True):
        numpy.testing.assert_allclose(found, wanted, rtol=1e-4, atol=1e-6)
    print("the result and the gradients agree with JAX's")


if __name__ == "__main__":
    main()
