"""The words for an argument that does not fit."""

from __future__ import annotations

from . import _dtypes
from ._parameter import ARRAY, PARTIAL, Parameter, fitting_dtypes, is_table

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def _wanted_array(parameter: Parameter) -> str:
    names = " or ".join(map(_dtypes.describe, fitting_dtypes(parameter)))
    size = parameter._pointee_size
    array = f"a device array of {names or f'{size}-byte items'}" if names or size else "a device array"
    return f"a list of arrays, or {array}" if is_table(parameter) else array


def _wanted_number(element: str) -> str:
    if element == "bool":
        return "a bool"
    if "int" not in element:
        return f"a number that fits {element}"
    bits = int(element.lstrip("uint"))
    low = 0 if element.startswith("u") else -(1 << bits - 1)
    return f"an integer from {low} to {low + (1 << bits) - 1}"


def _wanted(parameter: Parameter) -> str:
    word = parameter._word
    element, lanes = _dtypes.element_name(word), (word & _dtypes.LANES_MASK) >> 16
    if word & _dtypes.POINTER:
        return _wanted_array(parameter)
    if not word:
        size = f" of {parameter.size} bytes" if parameter.size else ""
        return f"an array or a sized value{size}, such as numpy.int32(1), since the code does not tell its type"
    if not element:
        as_bytes = f"{parameter.size} bytes, as a NumPy record, a ctypes structure or bytes"
        return as_bytes if parameter._flags & PARTIAL else f"a dict or a dataclass of its fields, or {as_bytes}"
    if word & _dtypes.COMPLEX:
        return f"a complex number that fits {element}"
    return f"a tuple of {lanes}, each {_wanted_number(element)}" if lanes else _wanted_number(element)


def _type_name(value: object) -> str:
    kind = type(value)
    library = kind.__module__.partition(".")[0]
    return kind.__name__ if library in ("builtins", "__main__") else f"{library}.{kind.__name__}"


def _show(value: object) -> str:
    if value is None:
        return "None"
    if isinstance(value, int) and value.bit_length() > 256:
        return f"an int of {value.bit_length()} bits"
    is_short = isinstance(value, int | float | complex | str | tuple | list) or getattr(value, "ndim", None) == 0
    return f"the {_type_name(value)} {value!r:.80}" if is_short else f"a value of type {_type_name(value)}"


def _about_array(problem: str, value: object, detail: Any) -> tuple[type[Exception], str, str]:
    """The kind of error, what was wanted if that is not the usual, and what was got."""
    got = f"a {_type_name(value)}"
    match problem:
        case "not a pointer" if hasattr(value, "__jax_stand_in__"):
            return TypeError, "", "an array of JAX's; pass a Python number, or have the kernel take a pointer"
        case "not a pointer":
            return TypeError, "", f"{got} on a device; pass its value, as from .item()"
        case "dtype":
            return TypeError, "", f"{got} of {_dtypes.describe(detail)}"
        case "host":
            return TypeError, "", f"{got} in host memory; copy it to the device"
        case "unreadable":
            return TypeError, "", f"{got} that cannot be read as one: {str(detail).partition(chr(10))[0]}"
        case "negated":
            return ValueError, "an array whose memory holds its values", "a negated view; call .resolve_neg()"
        case "conjugate":
            return ValueError, "an array whose memory holds its values", "a conjugate view; call .resolve_conj()"
        case "unallocated":
            return ValueError, "", f"{got} that has no memory of its own"
        case "strided":
            remedy = "make a contiguous copy, or pass strided=True if the kernel allows for strides"
            return ValueError, "a contiguous array, in C order", f"a strided one; {remedy}"
    got = f"{got} that gives only a copy of itself" if problem == "copy" else f"a read-only {_type_name(value)}"
    remedy = "if the kernel only reads it, make the pointer const or pass kiln_jit.ReadOnly(array)"
    return ValueError, "an array that it may write", f"{got}; {remedy}"


def _about_struct(problem: str, parameter: Parameter, detail: Any) -> tuple[str, str]:
    names = ", ".join(field.name for field in parameter.fields)
    match problem:
        case "partial":
            return "", "a dict, and kiln cannot set all its fields: some are bit-fields, private, or not known"
        case "key":
            return f"the fields {names}", f"the key {detail!r}" + " with another value than 0" * (detail is ...)
        case "missing":
            return "every field", f"none for {', '.join(detail)}; add ...: 0 to have the rest be zero"
        case "union":
            return "one field of a union", " and ".join(detail)
        case "count":
            return f"{parameter.count} values", f"{detail}; end a flat list with ... to have the rest be zero"
        case "ragged":
            return "rows of one length", "rows that differ"
    return "a record with the struct's own fields", f"one that has {detail}"


def refusal(kernel: str, label: str, parameter: Parameter, value: object, problem: str, detail: Any) -> Exception:
    kind: type[Exception] = TypeError
    wanted = ""
    match problem:
        case "type" | "range":
            kind, got = TypeError if problem == "type" else OverflowError, _show(value)
        case "size":
            got = f"{detail} bytes"
            if parameter._flags & ARRAY:
                wanted = f"a list, or a host array of {parameter.count} {parameter.type}"
        case "device":
            device, chosen, chooser = detail
            kind, wanted = ValueError, f"an array on device {chosen}, to agree with {chooser}"
            got = f"one on device {device}"
        case "alignment":
            kind, wanted, got = (
                ValueError,
                f"an address that is a multiple of {parameter._pointee_alignment}",
                hex(detail),
            )
        case "partial" | "key" | "missing" | "union" | "count" | "ragged" | "record":
            wanted, got = _about_struct(problem, parameter, detail)
        case _:
            kind, wanted, got = _about_array(problem, value, detail)
    each = "for each element " if parameter._flags & ARRAY and not wanted else ""
    error = kind(f"{kernel}: {label} wants {each}{wanted or _wanted(parameter)}, but got {got}")
    error.__cause__ = detail if problem == "unreadable" else None
    return error
