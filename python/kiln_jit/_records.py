"""Comparing a NumPy record or a ctypes structure with a struct, field by field."""

from __future__ import annotations

import ctypes

from . import _dtypes
from ._parameter import Parameter, is_struct

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

_BYTES = "bytes"  # which stand for anything
_BYTE_TYPES = ctypes.c_char, ctypes.c_ubyte
_CData = ctypes.c_int.__mro__[-2]
_CTYPE_BY_NAME = {
    "float32": ctypes.c_float,
    "float64": ctypes.c_double,
    **dict.fromkeys(("int16", "float16", "bfloat16"), ctypes.c_int16),
    "int32": ctypes.c_int32,
    "int64": ctypes.c_int64,
}


class Leaf:
    """One number. Its kind is a dtype's name."""

    def __init__(self, offset: int, size: int, kind: str, name: str) -> None:
        self.offset, self.size, self.kind, self.name = offset, size, kind, name


class Mismatch(Exception):
    """Its text says what the record has."""


# ---- The struct's ----


def leaves_of(parameter: Parameter, count: int, offset: int = 0, name: str = "") -> Iterator[Leaf]:
    word = parameter._word
    lanes = 1 if word & _dtypes.POINTER else (word & _dtypes.LANES_MASK) >> 16 or 1
    kind = "pointer" if word & _dtypes.POINTER else _dtypes.element_name(word)
    for start in range(offset, offset + count * parameter.size, parameter.size or 1):
        if is_struct(parameter):
            for field in parameter.fields:
                yield from leaves_of(field, field.count, start + field.offset, f"{name}.{field.name}")
        elif kind:
            size = parameter.size // lanes
            yield from (Leaf(start + lane * size, size, kind, name) for lane in range(lanes))


# ---- The record's ----


def element_of(kind: Any) -> Any:
    """Without a ctypes array's bounds, unless it is of mere bytes."""
    while isinstance(kind, type) and issubclass(kind, ctypes.Array) and kind._type_ not in _BYTE_TYPES:
        kind = kind._type_
    return kind


def sole_dtype(record: Any) -> Any:
    """The NumPy dtype that all of a record's numbers have, or else the record's own."""
    if record.subdtype:
        return sole_dtype(record.base)
    inner = {sole_dtype(record[name]) for name in record.names or ()}
    return inner.pop() if len(inner) == 1 and next(iter(inner)).kind in "fiu" else record


def kind_of_numbers(word: int) -> Any:
    """A ctypes type that stands for the elements of this type word, if any does."""
    return _CTYPE_BY_NAME.get((_dtypes.element_name(word) or "").removeprefix("u"))


def kind_of(value: Any) -> Any:
    """Its NumPy dtype or its ctypes type. None for mere bytes."""
    kind = type(value) if isinstance(value, _CData) else getattr(value, "dtype", None)
    return kind if isinstance(kind, type) or (hasattr(kind, "subdtype") and kind != "uint8") else None


def _of_numpy(dtype: Any, offset: int, name: str) -> Iterator[Leaf]:
    if dtype.names:
        for field in dtype.names:
            inner, start = dtype.fields[field][:2]
            yield from _of_numpy(inner, offset + start, f"{name}.{field}")
    elif dtype.subdtype and dtype.base.name != "uint8":
        for start in range(offset, offset + dtype.itemsize, dtype.base.itemsize or 1):
            yield from _of_numpy(dtype.base, start, name)
    elif not dtype.isnative:
        raise Mismatch(f"{name[1:] or 'values'} in another byte order than the machine's")
    elif dtype.kind == "c":
        size = dtype.itemsize // 2
        yield from (Leaf(offset + part * size, size, f"float{8 * size}", name) for part in range(2))
    elif dtype.kind in "OU":
        raise Mismatch(f"{name[1:] or 'values'} of {dtype}")
    else:
        yield Leaf(offset, dtype.itemsize, _BYTES if dtype.name.startswith(("void", "bytes")) else dtype.name, name)


def _of_ctypes(kind: Any, offset: int, name: str) -> Iterator[Leaf]:
    size = ctypes.sizeof(kind)
    if issubclass(kind, ctypes.Structure | ctypes.Union):
        for base in kind.__mro__:
            for field, inner, *bits in vars(base).get("_fields_", ()):
                start, path = offset + getattr(kind, field).offset, f"{name}.{field}"
                yield from [Leaf(start, ctypes.sizeof(inner), _BYTES, path)] if bits else _of_ctypes(inner, start, path)
    elif issubclass(kind, ctypes.Array) and kind._type_ not in _BYTE_TYPES:
        for start in range(offset, offset + size, ctypes.sizeof(kind._type_) or 1):
            yield from _of_ctypes(kind._type_, start, name)
    elif issubclass(kind, ctypes.Array):
        yield Leaf(offset, size, _BYTES, name)
    elif size > 1 and getattr(kind, "__ctype_le__", kind) is not kind and kind.__ctype_be__ is kind:
        raise Mismatch(f"{name[1:] or 'values'} in another byte order than the machine's")
    elif getattr(kind, "_type_", None) == "O":
        raise Mismatch(f"{name[1:] or 'values'} of Python objects")
    else:
        yield Leaf(
            offset, size, f"{'float' if getattr(kind, '_type_', None) in ('f', 'd', 'g') else 'int'}{8 * size}", name
        )


def size_of(kind: Any) -> int:
    return ctypes.sizeof(kind) if isinstance(kind, type) else int(kind.itemsize)


def _given_leaves(kind: Any, size: int) -> list[Leaf]:
    leaves = _of_ctypes if isinstance(kind, type) else _of_numpy
    return [leaf for start in range(0, size, size_of(kind) or 1) for leaf in leaves(kind, start, "")]


# ---- Comparing ----


def _fits(given: Leaf, wanted: Leaf) -> bool:
    """Integers agree whatever their sign. They also stand for the floats that ctypes lacks."""
    is_integer = "int" in given.kind or given.kind == "bool"
    takes_integer = "float" not in wanted.kind or wanted.size < 4
    return given.size == wanted.size and (given.kind == wanted.kind or (is_integer and takes_integer))


def _check_names(given: list[Leaf], wanted: list[Leaf]) -> None:
    """A record may have names of its own, but must not put one of the struct's elsewhere."""
    places = {leaf.name: leaf.offset for leaf in reversed(wanted)}
    for name, offset in {leaf.name: leaf.offset for leaf in reversed(given)}.items():
        if name and places.get(name, offset) != offset:
            raise Mismatch(f"{name[1:]} at byte {offset}, where the struct has it at byte {places[name]}")


def compare(kind: Any, size: int, parameter: Parameter) -> list[int]:
    """Of a dtype or a ctypes type, repeated to fill the size. Returns the offsets of the pointers."""
    wanted = list(leaves_of(parameter, size // (parameter.size or size)))
    if kind is None:
        return [leaf.offset for leaf in wanted if leaf.kind == "pointer"]
    given = _given_leaves(kind, size)
    _check_names(given, wanted)
    at: dict[int, list[Leaf]] = {}
    for leaf in given:
        at.setdefault(leaf.offset, []).append(leaf)
    matched = [leaf for leaf in wanted if any(_fits(other, leaf) for other in at.get(leaf.offset, ()))]
    blobs = [leaf for leaf in given if leaf.kind == _BYTES]
    # Of a union's fields, one is enough.
    covered = {byte for leaf in (*matched, *blobs) for byte in range(leaf.offset, leaf.offset + leaf.size)}
    in_union = {leaf.offset for leaf in wanted} & {leaf.offset for leaf in matched}
    for leaf in wanted:
        if leaf.offset not in covered and not _follows_union(leaf, wanted, in_union):
            found = next((f"{other.kind} {other.name[1:]}".rstrip() for other in at.get(leaf.offset, ())), "no field")
            raise Mismatch(f"{found} at byte {leaf.offset}, where the struct has {leaf.kind} {leaf.name[1:]}".rstrip())
    return [leaf.offset for leaf in wanted if leaf.kind == "pointer"]


def _follows_union(leaf: Leaf, wanted: list[Leaf], matched_offsets: set[int]) -> bool:
    """Whether it is the rest of an array, whose start another field of its union has matched."""
    start = next(other for other in wanted if other.name == leaf.name)
    return start.offset in matched_offsets and any(o.offset == start.offset and o.name != leaf.name for o in wanted)
