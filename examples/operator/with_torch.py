#!/usr/bin/env python3
"""Makes a PyTorch operator, with a gradient, of two kernels that each take a struct."""

from pathlib import Path

import kiln_jit as kiln
import torch
from torch import Tensor

program = kiln.Program(path=Path(__file__).with_name("shift_scale.cu"))
THREADS = int(program.constant("Tile::kThreads"))


def launch(name: str, x: Tensor, **arrays: Tensor) -> None:
    rows, columns = x.shape
    params = {"x": x, **arrays, "rows": rows, "columns": columns}
    program.kernel(name, x.dtype)(params, grid=(columns + THREADS - 1) // THREADS, block=THREADS)


@kiln.torch_op("example::shift_scale_gradient")
def gradient(d_y: Tensor, x: Tensor, shift: Tensor, scale: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    d_x, d_shift, d_scale = torch.empty_like(x), torch.empty_like(shift), torch.empty_like(scale)
    launch("backward", x, d_y=d_y, shift=shift, scale=scale, d_x=d_x, d_shift=d_shift, d_scale=d_scale)
    return d_x, d_shift, d_scale


@kiln.torch_op("example::shift_scale", backward=gradient)
def shift_scale(x: Tensor, shift: Tensor, scale: Tensor) -> Tensor:
    y = torch.empty_like(x)
    launch("forward", x, shift=shift, scale=scale, y=y)
    return y


def main() -> None:
    inputs = x, shift, scale = [torch.randn(*s, device="cuda", requires_grad=True) for s in ((8, 300), (300,), (300,))]
    theirs, d_y = (x - shift) * scale, torch.randn_like(x)
    gradients = torch.autograd.grad(theirs, inputs, d_y)
    for name, function in ("eager", shift_scale), ("compiled", torch.compile(shift_scale, fullgraph=True)):
        ours = function(*inputs)
        torch.testing.assert_close(ours, theirs)
        torch.testing.assert_close(torch.autograd.grad(ours, inputs, d_y), gradients)
        print(f"{name}: the result and the gradients agree with PyTorch's")


if __name__ == "__main__":
    main()
