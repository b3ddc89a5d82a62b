"""A kernel's parameters on one device, and the checks that the extension leaves to Python.

Each check takes the path to the value, its parameter, the value, a problem and a detail, from core/arguments.c.
"""

from __future__ import annotations

from ctypes import _SimpleCData
from weakref import WeakKeyDictionary

from ._arrays import tensor_map_bytes
from ._parameter import Parameter, is_struct, layout_of, overlap, pointee_of
from ._records import Mismatch, compare, kind_of
from ._refusals import refusal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_UNKNOWN = Parameter()


class Signature:
    """The extension holds this out of the garbage collector's sight, so it must not lead back to its Kernel."""

    def __init__(self, name: str, handles: tuple[object, object], parameters: tuple[Parameter, ...] | None) -> None:
        self.name, self._handles, self.parameters = name, handles, parameters
        # Where the pointers are, in each kind of record that has passed.
        self._by_dtype: dict[object, dict[tuple[int, int], list[int]]] = {}
        self._by_class: WeakKeyDictionary[type, dict[tuple[int, int], list[int]]] = WeakKeyDictionary()
        self._good_keys: set[tuple[object, ...]] = set()

    def __str__(self) -> str:
        return f"{self.name}({'...' if self.parameters is None else ', '.join(map(str, self.parameters))})"

    def layout(self) -> tuple[object, ...]:
        """For core/signature.c."""
        return *self._handles, None if self.parameters is None else tuple(map(layout_of, self.parameters))

    def wrong_count(self, count: int) -> Exception:
        wanted = len(self.parameters or ())
        return TypeError(f"{self} takes {wanted} argument{'' if wanted == 1 else 's'}, but got {count}")

    def _label(self, path: list[Any], inner: Parameter = _UNKNOWN) -> str:
        if not path:
            return "device="
        outer = self.parameters[path[0]] if self.parameters else _UNKNOWN
        label = f"argument {path[0] + 1}" + (f" ({outer})" if outer.type or outer.name else "")
        steps = "".join(f".{step}" if isinstance(step, str) else f"[{step}]" for step in path[1:])
        return f"{label}, at {outer.name}{steps}{f' ({inner.type})' if inner.type else ''}," if steps else label

    def refusal(
        self, path: list[Any], parameter: Parameter | None, value: object, problem: str, detail: Any
    ) -> Exception:
        parameter = parameter or _UNKNOWN
        if problem == "device":
            detail = *detail[:2], self._label(detail[2]).rstrip(",")
        return refusal(self.name, self._label(path, parameter), parameter, value, problem, detail)

    def check_keys(self, path: list[Any], struct: Parameter, value: object, _: str, keys: list[Any]) -> None:
        if (id(struct), *keys) in self._good_keys:
            return
        given = [field for field in struct.fields if field.name in keys]
        for index, field in enumerate(given):
            if rival := next((other for other in given[:index] if overlap(field, other)), None):
                raise self.refusal(path, struct, value, "union", (rival.name, field.name))
        missing = [field.name for field in struct.fields if not any(overlap(field, other) for other in given)]
        if missing and ... not in keys:
            raise self.refusal(path, struct, value, "missing", missing)
        self._good_keys.add((id(struct), *keys))

    def _pointers(self, path: list[Any], parameter: Parameter, value: object, kind: Any, size: int) -> list[int]:
        known = (self._by_class if isinstance(kind, type) else self._by_dtype).setdefault(kind, {})
        key = id(parameter), size
        if key not in known:
            try:
                known[key] = compare(kind, size, parameter)
            except Mismatch as mismatch:
                raise self.refusal(path, parameter, value, "record", mismatch) from None
        return known[key]

    def check_records(self, path: list[Any], parameter: Parameter | None, array: Any, *_: object) -> None:
        """For a device array of records."""
        pointee, dtype = pointee_of(parameter or _UNKNOWN), getattr(array, "dtype", None)
        if pointee and dtype is not None and getattr(dtype, "names", None):
            self._pointers(path, pointee, array, dtype, dtype.itemsize)

    def record(
        self, path: list[Any], parameter: Parameter | None, value: Any, _: str, size: int
    ) -> tuple[bytes, list[int]]:
        """Gives a copy of the value's bytes, and the addresses among them."""
        parameter = parameter or _UNKNOWN
        is_number = isinstance(value, _SimpleCData) or (
            getattr(value, "ndim", 1) == 0 and getattr(getattr(value, "dtype", None), "kind", "V") != "V"
        )
        try:
            content = (
                None if is_number and is_struct(parameter) else tensor_map_bytes(value) or bytes(memoryview(value))
            )
        except (TypeError, ValueError, BufferError):
            content = None
        if content is None:
            raise self.refusal(path, parameter, value, "type", None)
        if (size and len(content) != size) or not 0 < len(content) < 1 << 32:
            raise self.refusal(path, parameter, value, "size", len(content))
        pointers = self._pointers(path, parameter, value, kind_of(value), len(content))
        return content, [int.from_bytes(content[at : at + 8], "little") for at in pointers]
