"""One table of element types: each one's name, its DLPack dtype, its type word in kiln.h and its C++ spelling."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# kiln.h's type words.
ELEMENT_MASK, LANES_MASK, COMPLEX, POINTER, CONST = 0xFF << 8, 0xFF << 16, 1 << 24, 1 << 25, 1 << 26
OTHER, ADDRESS, X2 = 1 << 8, 22 << 8, 2 << 16
_CHAR, _INT128, _UINT128 = 4 << 8, 13 << 8, 14 << 8

_RECORD = 3
_FOREIGN = 0xFF  # a dtype that no parameter's type names


def _dtype(kind: int, bits: int, lanes: int = 1) -> int:
    """As in core/dlpack.h."""
    return kind | bits << 8 | lanes << 16


# The library knows which of a program's types a name in kiln:: stands for.
_TABLE = {
    "bool": (_dtype(6, 8), 3 << 8, "bool"),
    "int8": (_dtype(0, 8), 5 << 8, "kiln::int8"),
    "uint8": (_dtype(1, 8), 6 << 8, "unsigned char"),
    "int16": (_dtype(0, 16), 7 << 8, "short"),
    "uint16": (_dtype(1, 16), 8 << 8, "unsigned short"),
    "int32": (_dtype(0, 32), 9 << 8, "int"),
    "uint32": (_dtype(1, 32), 10 << 8, "unsigned int"),
    "int64": (_dtype(0, 64), 11 << 8, "kiln::int64"),
    "uint64": (_dtype(1, 64), 12 << 8, "kiln::uint64"),
    "float16": (_dtype(2, 16), 15 << 8, "kiln::float16"),
    "bfloat16": (_dtype(4, 16), 16 << 8, "kiln::bfloat16"),
    "float32": (_dtype(2, 32), 17 << 8, "float"),
    "float64": (_dtype(2, 64), 18 << 8, "double"),
    "float8_e4m3fn": (_dtype(10, 8), 19 << 8, "kiln::float8_e4m3fn"),
    "float8_e5m2": (_dtype(12, 8), 20 << 8, "kiln::float8_e5m2"),
    "float8_e8m0fnu": (_dtype(14, 8), 21 << 8, "kiln::float8_e8m0fnu"),
    "complex32": (_dtype(5, 32), 15 << 8 | 2 << 16 | COMPLEX, "kiln::complex32"),
    "complex64": (_dtype(5, 64), 17 << 8 | 2 << 16 | COMPLEX, "kiln::complex64"),
    "complex128": (_dtype(5, 128), 18 << 8 | 2 << 16 | COMPLEX, "kiln::complex128"),
}
_NAME_BY_DTYPE = {dtype: name for name, (dtype, _, _) in _TABLE.items()}
_NAME_BY_TYPE = {word: name for name, (_, word, _) in _TABLE.items()}

words: dict[object, int] = {}


def name_of(dtype: Any) -> str | None:
    if type(dtype).__module__ == "torch" and type(dtype).__name__ == "dtype":
        return str(dtype).removeprefix("torch.")
    if isinstance(dtype, type):  # numpy.float32 and jax.numpy.float32
        name = dtype.__name__.rstrip("_")
        return {"longlong": "int64", "ulonglong": "uint64"}.get(name, name) if hasattr(dtype, "dtype") else None
    return str(dtype.name) if getattr(dtype, "isnative", False) else None


def learn(dtype: Any) -> int:
    """The DLPack dtype for one of NumPy or PyTorch."""
    name = name_of(dtype)
    if name in _TABLE:
        word = _TABLE[name][0]
    else:
        word = _dtype(_RECORD if getattr(dtype, "kind", "") == "V" else _FOREIGN, 8, min(dtype.itemsize, 0xFFFF))
    return words.setdefault(dtype, word)


def from_typestr(typestr: str) -> int:
    order, kind, size = typestr[0], typestr[1], int(typestr[2:].partition("[")[0] or 0)
    stem = {"i": "int", "u": "uint", "f": "float", "c": "complex"}.get(kind)
    name = "bool" if kind == "b" else f"{stem}{8 * size}"
    if name in _TABLE and (order != ">" or size == 1):
        return _TABLE[name][0]
    return _dtype(_RECORD if kind == "V" else _FOREIGN, 8, min(size, 0xFFFF))


def item_size(dtype: int) -> int:
    return (dtype >> 8 & 0xFF) * (dtype >> 16) // 8


def word_of(dtype: int) -> int | None:
    """A record's is unknown, which is 0. None if no C++ type is like it."""
    name = _NAME_BY_DTYPE.get(dtype)
    return _TABLE[name][1] if name else 0 if dtype & 0xFF == _RECORD else None


def for_numpy(word: int) -> tuple[Any, tuple[int, ...]] | None:
    """The dtype, and the shape of a vector's lanes. NumPy has some only once ml_dtypes has been imported."""
    import numpy

    lanes = (word & LANES_MASK) >> 16
    as_complex = _NAME_BY_TYPE.get(word & ~CONST) if word & COMPLEX else None
    name = as_complex or ("uint64" if word & ELEMENT_MASK == ADDRESS else element_name(word))
    if name not in numpy.sctypeDict:
        return None
    return numpy.dtype(name), (lanes,) if lanes and not as_complex else ()


def describe(dtype: int) -> str:
    items = "records" if dtype & 0xFF == _RECORD else "items of another type"
    return _NAME_BY_DTYPE.get(dtype) or f"{item_size(dtype)}-byte {items}"


def element_name(word: int) -> str | None:
    """Of a number, of a vector's lane, or of what a pointer points to."""
    element = word & ELEMENT_MASK
    return _NAME_BY_TYPE.get(element) or {_CHAR: "int8", _INT128: "int128", _UINT128: "uint128"}.get(element)


def fitting(word: int) -> list[int]:
    """The dtypes of the arrays that fit a pointer. With none, it goes by the size of what it points to."""
    element = word & ELEMENT_MASK
    as_complex = _NAME_BY_TYPE.get(word & (ELEMENT_MASK | LANES_MASK) | COMPLEX)
    if word & COMPLEX and as_complex:
        names = [as_complex]
    elif element in (_CHAR, ADDRESS):
        names = ["int8", "uint8"] if element == _CHAR else ["int64", "uint64"]
    else:
        names = [name for name in (_NAME_BY_TYPE.get(element), as_complex) if name]
    return [_TABLE[name][0] for name in names]


def spell(argument: Any) -> str:
    """A template argument as C++."""
    if isinstance(argument, str):
        return argument
    name = "bool" if argument is bool else name_of(argument)
    if name in _TABLE:
        return _TABLE[name][2]
    if isinstance(argument, bool) or type(argument).__name__ in ("bool", "bool_"):
        return "true" if argument else "false"
    if hasattr(type(argument), "__index__"):
        value = argument.__index__()
        return f"{value}ull" if value >= 1 << 63 else str(value)
    raise TypeError(
        'a template argument is a dtype that CUDA has, an int, a bool, or C++ as a string such as "float", '
        f"but got {argument!r}"
    )
