"""For mypy --strict, against the installed package. An ignore that is not needed is an error there."""

from typing import assert_type

import kiln_jit as kiln


async def use(source: str, x: object) -> None:
    program = kiln.Program(source, options=["-O3"], cache=kiln.Cache("directory"))
    kernel = program.kernel("saxpy", "float", 256)
    assert_type(program.kernels, list[str])
    assert_type(kernel.parameters[0].name, str)
    assert_type(kernel.compile("sm_90").data, bytes)
    assert_type(await kernel.compile_async(), kiln.Kernel)
    assert_type(kernel.parameters[0].fields, tuple[kiln.Parameter, ...])
    kernel({"x": kiln.ReadOnly(x)}, grid=1, block=1)
    kernel(2.0, x, grid=(4, 4), block=256)
    kernel(2.0, x, grid=4)  # type: ignore[call-arg]
    kernel(2.0, x, grid=4.0, block=256)  # type: ignore[arg-type]
    program.cache.seal("tight")  # type: ignore[arg-type]
    tuner = kiln.Tuner({"n": [1]}, lambda c, x: kernel, lambda c, x: {"grid": 1, "block": c.n}, key=lambda x: ())
    tuner(x, stream=0)
    assert_type(tuner.tune(x).kernel, kiln.Kernel)
    tuner(x, grid=1)  # type: ignore[call-arg]
