"""Calling a kernel from JAX, through XLA's foreign function interface. core/xla.h has the design."""

import functools
import os
import re
import struct
import threading
from pathlib import Path
from typing import Any

from . import _core, _dtypes, _errors
from ._arrays import ANY_DEVICE, ReadOnly, opened
from ._kernel import Kernel

_TARGET = "kiln_launch_1"  # the number is that of the plan's form
_KEYWORDS = {"grid", "block", "shared_bytes", "cluster", "cooperative", "programmatic"}
_SPACING = 1 << 12  # between the stand-ins' addresses, which suits any alignment

_known: dict[bytes, Kernel] = {}
_lock = threading.Lock()


class Array:
    """Stands in for one of JAX's while a launch is converted. Its address is a mark, to be found among the bytes."""

    __jax_stand_in__ = True
    __module__ = "jax"

    def __init__(self, value: Any, address: int, is_output: bool) -> None:
        self.value, self.address, self.is_output, self.is_written = value, address, is_output, False

    def describe(self) -> tuple[int, ...]:
        return self.address, ANY_DEVICE, _dtypes.learn(self.value.dtype), False, False, 0, False

    def mark_written(self) -> None:
        self.is_written = True


@functools.cache
def _register() -> None:
    import jax

    if not hasattr(jax, "ffi"):
        raise _errors.Error(f"jax_call needs JAX 0.5 or later, but this is {jax.__version__}")
    header = Path(jax.ffi.include_dir(), "xla/ffi/api/c_api.h").read_text()
    version = dict(re.findall(r"#define XLA_FFI_API_(MAJOR|MINOR) (\d+)", header))
    if version["MAJOR"] != "0":
        raise _errors.Error(f"JAX {jax.__version__} has a foreign function interface that this kiln does not know")
    jax.ffi.register_ffi_target(_TARGET, _core.xla_handler(int(version["MINOR"])), platform="CUDA")


def _identity_of(kernel: Kernel) -> bytes:
    """An equal kernel of another cache has other globals, and so takes the next number."""
    with _lock:
        identity = kernel._identity()
        while identity in _known and _known[identity].program.cache is not kernel.program.cache:
            identity = ((int.from_bytes(identity, "big") + 1) % (1 << 128)).to_bytes(16, "big")
        if identity not in _known:
            _register()
            _core.xla_add_kernel(identity, kernel._handle())
            _known[identity] = kernel
        return identity


def _with_stand_ins(value: Any, first_address: int, found: list[Array]) -> Any:
    import jax

    if isinstance(value, jax.Array | jax.ShapeDtypeStruct):
        found.append(Array(value, first_address + len(found) * _SPACING, isinstance(value, jax.ShapeDtypeStruct)))
        return found[-1]
    if isinstance(value, ReadOnly):
        return ReadOnly(_with_stand_ins(value.value, first_address, found))
    inner = opened(value)
    if isinstance(inner, dict):
        return {key: _with_stand_ins(item, first_address, found) for key, item in inner.items()}
    if isinstance(inner, list):
        return [_with_stand_ins(item, first_address, found) for item in inner]
    if hasattr(value, "__cuda_array_interface__") or getattr(value, "is_cuda", False):
        raise TypeError(f"jax_call takes arrays of JAX's alone, but got a {type(value).__name__}")
    return value


def _place_of(array: Array, converted: Any) -> tuple[int, ...]:
    """Its argument and its offsets. JAX sorts the keys of the dicts that it traces, so their own order would not do."""
    _, arguments, tables = converted
    mark = array.address.to_bytes(8, "little")
    for content, *place in [(content, i) for i, content in enumerate(arguments)] + tables:
        if mark in content:
            return *place, content.index(mark)
    return ()


def _encode(
    identity: bytes,
    converted: Any,
    buffer_by_address: dict[int, int],
    first_address: int,
    updates: list[tuple[int, int, int]],
) -> str:
    """As struct plan, in core/xla.c."""
    config, arguments, tables = converted
    data = bytearray()
    chunks: list[tuple[int, int, int]] = []
    for content, argument, offset in [(content, None, 0) for content in arguments] + tables:
        place = 0 if argument is None else chunks[argument][0] + offset
        chunks.append((len(data), len(content), place))
        data += content + bytes(-len(content) % 8)
    patches = []
    for mark in re.finditer(re.escape((first_address >> 32).to_bytes(4, "little")), bytes(data)):
        place = mark.start() - 4
        buffer = buffer_by_address.get(int.from_bytes(data[place : place + 8], "little"))
        if buffer is not None:
            patches.append((place, buffer))
            data[place : place + 8] = bytes(8)
    numbers = [*config, len(arguments), len(tables), len(patches), len(updates), len(data)]
    numbers += [number for row in (*chunks, *patches, *updates) for number in row]
    return (identity + struct.pack(f"<{len(numbers)}I", *numbers) + data).hex()


def jax_call(kernel: Kernel, /, *arguments: Any, vmap_method: str | None = "sequential", **keywords: Any) -> Any:
    """Launches a kernel on JAX's arrays, eagerly or under `jax.jit`, on XLA's stream, and returns what it wrote.

    Pass a `jax.ShapeDtypeStruct` for each output, which starts with no values. An array for a pointer that is not const
    is an output too: the kernel updates a copy of it. Both may lie in dicts and lists. Numbers are fixed when JAX
    traces. The outputs come back in the order of the kernel's parameters and fields: one alone, or a tuple.

    Args:
        vmap_method: as for `jax.ffi.ffi_call`. By default, `jax.vmap` launches once for each item.
        keywords: grid, block, shared_bytes, cluster, cooperative and programmatic, as for a launch.
    """
    import jax

    if not isinstance(kernel, Kernel):
        raise TypeError(f"jax_call wants a Kernel first, but got {kernel!r:.80}")
    if unknown := sorted(keywords.keys() - _KEYWORDS):
        raise TypeError(f"jax_call has no keyword {unknown[0]!r}; it takes vmap_method, {', '.join(sorted(_KEYWORDS))}")
    arrays: list[Array] = []
    first_address = (int.from_bytes(os.urandom(4), "little") | 1 << 31) << 32
    converted = kernel(*_with_stand_ins(arguments, first_address, arrays), **keywords, _plan=True)  # type: ignore[call-arg]

    if any(array.is_output and not array.is_written for array in arrays):
        raise TypeError(f"{kernel.name}: a jax.ShapeDtypeStruct stands for an output, but its pointer is only read")
    operands = [array for array in arrays if not array.is_output]
    results = sorted((array for array in arrays if array.is_written), key=lambda array: _place_of(array, converted))
    numbers = {array.address: number for number, array in enumerate(operands)}
    updates = [(numbers[a.address], i, a.value.dtype.itemsize) for i, a in enumerate(results) if not a.is_output]
    numbers.update({array.address: number for number, array in enumerate(results, len(operands))})
    call = jax.ffi.ffi_call(
        _TARGET,
        [jax.ShapeDtypeStruct(array.value.shape, array.value.dtype) for array in results],
        has_side_effect=not results,
        vmap_method=vmap_method,
    )
    plan = _encode(_identity_of(kernel), converted, numbers, first_address, updates)
    outputs = call(*(array.value for array in operands), plan=plan)
    return outputs[0] if len(results) == 1 else tuple(outputs)
