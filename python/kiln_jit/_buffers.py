"""The memory that a tuning restores and compares, and the check that a trial can write no other."""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from . import _dtypes
from ._arrays import tensor_map_bytes
from ._parameter import PARTIAL, Parameter, is_struct, pointee_of
from ._variable import ProgramVariable

_SCRATCH, _TOLERANCE, _READ_ONLY = 1, 2, 4  # as in kiln.h
_GROUPS = "arguments", "writes", "scratch"


class Value(NamedTuple):
    """An argument, or something in a dict or a list that is one; from core/trial.c."""

    given: Any
    path: list[Any]
    parameter: Parameter | None
    address: int
    is_array: bool  # and one that the device can reach
    is_only_read: bool
    dtype: int
    layout: tuple[tuple[int, ...], tuple[int, ...] | None] | None  # DLPack's shape and strides


def _layout(value: Value) -> tuple[Iterable[int], Iterable[int] | None, int]:
    """The shape, the strides in bytes unless it is in C order, and the bytes of an item."""
    array, item_size = value.given, _dtypes.item_size(value.dtype)
    if value.layout or hasattr(array, "is_contiguous"):
        shape, strides = value.layout or (array.shape, array.stride())
        return shape, strides and [stride * item_size for stride in strides], item_size
    if not value.dtype:  # bare memory, of CuPy's or else of cuda.core's
        return [array.mem.ptr + array.mem.size - array.ptr if hasattr(array, "mem") else array.size], None, 1
    if hasattr(array, "_c_contiguous"):
        return array.shape, array.strides, array.dtype.itemsize
    interface = array.__cuda_array_interface__
    return interface["shape"], interface.get("strides"), item_size


def span(value: Value) -> tuple[int, int]:
    """From an array's lowest byte to just past its highest."""
    shape, strides, item_size = _layout(value)
    if not strides or 0 in shape:
        return value.address, value.address + math.prod(shape) * item_size
    reaches = [(length - 1) * stride for length, stride in zip(shape, strides, strict=True)]
    below, above = sum(min(reach, 0) for reach in reaches), sum(max(reach, 0) for reach in reaches)
    return value.address + below, value.address + above + item_size


def _gap(value: Value) -> int:
    """The most bytes between two of its rows. A single row has one too, since a kernel may go on to the next."""
    shape, strides, covered = _layout(value)
    gap = 0
    for stride, length in sorted(zip(map(abs, strides or ()), shape, strict=False)):
        gap, covered = max(gap, stride - covered), covered + stride * max(length - 1, 0)
    return gap


class _Ranges:
    def __init__(self, spans: Iterable[tuple[int, int]]) -> None:
        self._starts: list[int] = []
        self._ends: list[int] = []
        for start, end in sorted(spans):
            if self._ends and start <= self._ends[-1]:
                self._ends[-1] = max(self._ends[-1], end)
            else:
                self._starts.append(start)
                self._ends.append(end)

    def cover(self, start: int, end: int) -> bool:
        index = bisect_right(self._starts, start)
        return start == end or (index > 0 and end <= self._ends[index - 1])

    def cut(self, start: int, end: int) -> Iterator[tuple[int, int, bool]]:
        """The pieces of a span, each with whether it is covered."""
        for index in range(bisect_right(self._ends, start), bisect_left(self._starts, end)):
            inside = max(start, self._starts[index]), min(end, self._ends[index])
            yield start, inside[0], False
            yield *inside, True
            start = inside[1]
        yield start, end, False


def _label(whole: str, path: list[Any]) -> str:
    return whole + "".join(f".{step}" if isinstance(step, str) else f"[{step}]" for step in path)


def _holds_writable_pointer(parameter: Parameter) -> bool:
    if not parameter._word & _dtypes.POINTER:
        return any(map(_holds_writable_pointer, parameter.fields))
    return not parameter._word & _dtypes.CONST or _points_to_writable_pointer(parameter)


def _points_to_writable_pointer(parameter: Parameter) -> bool:
    pointee = pointee_of(parameter)
    return _holds_writable_pointer(pointee) if pointee else parameter._word & _dtypes.ELEMENT_MASK == _dtypes.ADDRESS


def _hides_writes(value: Value, parameter: Parameter) -> bool:
    """Whether it may lead to memory that is written, by addresses that kiln does not see."""
    is_one = parameter.count == 1 or value.is_array or isinstance(value.given, int | None)  # and not an array of them
    if parameter._word & _dtypes.POINTER and is_one:
        return bool(value.address) and _points_to_writable_pointer(parameter)
    is_opaque = is_struct(parameter) and bool(parameter._flags & PARTIAL or "tensormap" in parameter.type.lower())
    is_handle = type(value.given).__name__ in ("SurfaceObject", "CUsurfObject") or tensor_map_bytes(value.given)
    return is_opaque or bool(is_handle) or _holds_writable_pointer(parameter)


class Buffers:
    """Of the values of three arguments: the call's arguments, what writes= gave or None, and what scratch= gave."""

    def __init__(self, values: list[Value], tolerance: tuple[float, float] | None, has_writes: bool) -> None:
        self._has_writes = has_writes
        self.scratch_variables: tuple[str, ...] = ()
        for value in values:
            if _GROUPS[value.path[0]] == "scratch" and isinstance(value.given, ProgramVariable):
                self.scratch_variables += (value.given.name,)
            elif value.path[0] and not value.is_array and value.given is not None:
                keyword = _GROUPS[value.path[0]]
                raise TypeError(f"{keyword}= must give device arrays, but gave a {type(value.given).__qualname__}")
        arrays = [(value, *span(value)) for value in values if value.is_array]
        scratch = _Ranges((start, end) for value, start, end in arrays if _GROUPS[value.path[0]] == "scratch")
        self._writable = _Ranges((start, end) for value, start, end in arrays if not value.is_only_read)

        rows: dict[tuple[int, ...], tuple[Any, ...]] = {}
        for value, start, end in arrays:
            word = _dtypes.word_of(value.dtype) or 0
            compared = _TOLERANCE if tolerance and "float" in (_dtypes.element_name(word) or "") else 0
            label = _label(_GROUPS[value.path[0]], value.path[1:])
            pieces = [piece for piece in scratch.cut(start, end) if piece[1] > piece[0]]
            if len(pieces) > 1:  # the whole, as scratch, tells the library that they are one array
                pieces = [(start, end, True), *(piece for piece in pieces if not piece[2])]
            for first, last, is_scratch in pieces:
                row = (
                    first,
                    last - first,
                    word,
                    _READ_ONLY if value.is_only_read else _SCRATCH if is_scratch else compared,
                )
                piece = label if first == start else f"{label} from byte {first - start} on"
                rows.setdefault(row, (*row, *(tolerance or (0, 0)), piece, _gap(value)))
        self.rows = tuple(rows.values())

    def _is_restored(self, value: Value) -> bool:
        """A bare address may be the end of a range, just past its array."""
        at = value.address
        extents = [span(value)] if value.is_array else [(at, at + 1), (at - 1, at)]
        return any(self._writable.cover(*extent) for extent in extents)

    def check(self, kernel: str, values: Iterable[Value]) -> None:
        """Of one trial's converted arguments."""
        for value in values:
            parameter = value.parameter or Parameter()
            if value.is_only_read:
                continue
            label = f"{kernel}: {_label(f'argument {value.path[0] + 1}', value.path[1:])}"
            label += f" ({parameter})" if parameter.type or parameter.name else ""
            if value.address and not parameter._word & _dtypes.CONST and not self._is_restored(value):
                raise ValueError(
                    f"{label} may be written, but lies in no array of the tuned call, so its trials could not be "
                    "undone. Pass the array to the call, or name it in writes= or scratch="
                )
            if not self._has_writes and _hides_writes(value, parameter):
                raise ValueError(
                    f"{label} may hold addresses that the kernel writes through, as a table or a tensor map does, so "
                    "its trials could not be undone. Name those arrays in writes=, or pass it as "
                    "kiln_jit.ReadOnly(...) if there are none"
                )
