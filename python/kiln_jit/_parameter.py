"""Parameter."""

from __future__ import annotations

import sys

from . import _dtypes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator
    from typing import Any

ARRAY, PARTIAL = 1, 2  # as in kiln.h
_OVERLAPS, _TAKES_BYTES, _IS_CODE = 1 << 8, 1 << 9, 1 << 10  # as in core/signature.h


class Parameter:
    """One parameter of a kernel, or one field of a struct. What the code does not tell is "" or 0."""

    name: str
    type: str
    """As C++, with typedefs resolved: "const float *". Of one element, if it is an array."""
    size: int
    """In bytes, likewise."""
    offset: int
    """Of a field, in its struct."""
    count: int
    """Of an array's elements; otherwise 1."""
    fields: tuple[Parameter, ...]
    """Of a struct, by offset."""

    def __init__(self, name: str = "", type: str = "", *facts: Any) -> None:
        *numbers, rows = facts or (0, 0, 0, 0, 0, 1, 0, ())
        self.name, self.type = sys.intern(name), type
        self._word: int = numbers[0]
        self.size, self._pointee_size, self._pointee_alignment, self.offset, self.count, self._flags = numbers[1:]
        self._within = tuple(Parameter(*row) for row in rows)
        self.fields = () if self._word & _dtypes.POINTER else self._within

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Parameter) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash((self.name, self.type))

    def __str__(self) -> str:
        spelling = self.type or f"<{self.size} bytes>"
        bound = f"[{self.count}]" if self._flags & ARRAY else ""
        return f"{spelling}{'' if spelling.endswith('*') else ' '}{self.name}".rstrip() + bound

    def __repr__(self) -> str:
        return f"Parameter(name={self.name!r}, type={self.type!r}, size={self.size})"


def is_struct(parameter: Parameter) -> bool:
    return parameter._word & (_dtypes.ELEMENT_MASK | _dtypes.POINTER) == _dtypes.OTHER


def pointee_of(parameter: Parameter) -> Parameter | None:
    """If there is more to it than the pointer's type word tells."""
    return parameter._within[0] if parameter._word & _dtypes.POINTER and parameter._within else None


def is_table(parameter: Parameter) -> bool:
    pointee = pointee_of(parameter)
    return pointee is not None and bool(pointee._word & _dtypes.POINTER) and not pointee._flags & ARRAY


def overlap(a: Parameter, b: Parameter) -> bool:
    return a.offset < b.offset + b.size * b.count and b.offset < a.offset + a.size * a.count


def _element_words(parameter: Parameter) -> Iterator[int]:
    """0 stands for what is not known."""
    if not is_struct(parameter):
        yield parameter._word
        return
    if parameter._flags & PARTIAL:
        yield 0
    for field in parameter.fields:
        yield from _element_words(field)


def _uniform_word(words: Iterable[int]) -> int:
    """The one element of a pack of numbers. Unsigned fields are often mere storage, as for a float16 of one's own."""
    elements = {word & (_dtypes.ELEMENT_MASK | _dtypes.POINTER) for word in words}
    word = elements.pop() if len(elements) == 1 else 0
    name = "" if word & _dtypes.POINTER else _dtypes.element_name(word) or ""
    return word if name and not name.startswith("u") and name != "int8" else 0


def fitting_dtypes(parameter: Parameter) -> list[int]:
    """Of the arrays that fit a pointer. With none, it goes by the size of what it points to."""
    pointee = pointee_of(parameter)
    if pointee is None or pointee._word & _dtypes.POINTER:
        return _dtypes.fitting(parameter._word)
    if not is_struct(pointee):
        return _dtypes.fitting(pointee._word)
    word = _uniform_word(_element_words(pointee))
    return _dtypes.fitting(word | _dtypes.X2) if word else []


def layout_of(parameter: Parameter) -> tuple[Any, ...]:
    """For core/signature.c."""
    p, flags = parameter, parameter._flags
    if any(map(overlap, p.fields, p.fields[1:])):
        flags |= _OVERLAPS
    if pointee_of(p) and not is_table(p):
        flags |= _TAKES_BYTES
    if p._word == _dtypes.POINTER | _dtypes.CONST | _dtypes.OTHER and p.type.endswith((")", ") noexcept")):
        flags |= _IS_CODE
    dtypes = [*fitting_dtypes(p), 0, 0][:2]
    sizes = p.size, p._pointee_size, p._pointee_alignment
    return p, p.name, p._word, *sizes, *dtypes, p.offset, p.count, flags, tuple(map(layout_of, p._within))
