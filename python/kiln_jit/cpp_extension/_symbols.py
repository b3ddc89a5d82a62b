"""The kernels and variables in an object's assembly, and their names in C++."""

from __future__ import annotations

import ctypes
import functools
import re
from collections.abc import Callable

from ._refusal import Unsupported

_LABEL = re.compile(rb"^([A-Za-z_][\w.$]*):|^\t\.l?comm\t([\w.$]+),(\d+)|^\t\.size\t([\w.$]+), (\d+)$", re.MULTILINE)
_SLOT = re.compile(r"_ZZ(.+)E11__kiln_stub")
_MARK = re.compile(r"(.*)__kiln_(device|constant)_(\w+)")


@functools.cache
def _demangler() -> tuple[Callable[..., int | None], Callable[..., None]]:
    library = ctypes.CDLL("libstdc++.so.6")
    demangle, free = library["__cxa_demangle"], library["free"]
    demangle.restype, free.argtypes = ctypes.c_void_p, [ctypes.c_void_p]
    return demangle, free


def demangled(symbol: str) -> str:
    """Without unnamed namespaces, which the rest of a file can do without too."""
    demangle, free = _demangler()
    address = demangle(symbol.encode(), None, None, None) if symbol.startswith("_Z") else None
    if not address:
        return symbol
    text = ctypes.string_at(address).decode()
    free(address)
    return re.sub(r"\(anonymous namespace\)::|\[abi:\w+\]", "", text)


def split_signature(signature: str) -> tuple[str, str]:
    """The name with its template arguments, and the parameters."""
    signature, depth = signature.removeprefix("void "), 0
    for at in reversed(range(len(signature) if signature.endswith(")") else 0)):
        depth += (signature[at] == ")") - (signature[at] == "(")
        if depth == 0:
            return signature[:at], signature[at:]
    return signature, "()"


def _stub_of(encoding: str, defined: dict[str, int]) -> str:
    """An extern "C" function's symbol is its bare name."""
    for symbol in "_Z" + encoding, split_signature(demangled("_Z" + encoding))[0].rpartition("::")[2]:
        if symbol in defined:
            return symbol
    raise Unsupported(f"g++ made no stub for the kernel {demangled('_Z' + encoding)}")


class Symbols:
    def __init__(self, assembly: bytes) -> None:
        sizes: dict[str, int] = {}
        for label, common, common_size, sized, size in _LABEL.findall(assembly):
            name = (label or common or sized).decode()
            sizes[name] = int(common_size or size or sizes.get(name, 0))
        self.undefined = {name for name in re.findall(rb"\b_ZNK2at6Tensor\w+", assembly) if name.decode() not in sizes}
        self.kernels: list[str] = []
        """Their symbols."""
        self.variables: list[str] = []
        """Their names."""
        rows = []
        for found in filter(None, map(_SLOT.fullmatch, sizes)):
            self.kernels.append(_stub_of(found[1], sizes))
            # Or an extension would share the slot of a template with every other in the process.
            rows.append(f".hidden {found[0]}\n.8byte {self.kernels[-1]}, {found[0]}, 0, 0\n")
        marks = [mark for name in sizes if "__kiln_" in name and (mark := _MARK.fullmatch(demangled(name)))]
        twins = {demangled(name): name for name in sizes} if marks else {}
        for scope, space, name in (found.groups() for found in marks):
            if scope + name not in twins:
                raise Unsupported(f"g++ made no twin for the variable {scope}{name}")
            twin = twins[scope + name]
            self.variables.append(scope + name)
            rows.append(f".8byte {twin}, 0, {sizes[twin]}, {int(space == 'constant')}\n")
        self.table = ('.section kiln_symbols,"aw"\n.balign 8\n' + "".join(rows)).encode()
        """As registration.cpp reads it."""
