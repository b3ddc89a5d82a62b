"""The kernels and variables in an object's assembly, and their names in C++."""

from __future__ import annotations

import re
from collections.abc import Collection

from . import _install
from ._refusal import Unsupported

_LABEL = re.compile(rb"^([A-Za-z_][\w.$]*):|^\t\.l?comm\t([\w.$]+),(\d+)|^\t\.size\t([\w.$]+), (\d+)$", re.MULTILINE)
_SIZE = re.compile(rb"^([A-Za-z_][\w.$]*):|# __kiln_size (\d+)", re.MULTILINE)
_SLOT = re.compile(r"_ZZ(.+)E11__kiln_stub")
_MARK = re.compile(r"(.*)__kiln_(device|constant)_(\w+)")


def demangled(symbols: Collection[str]) -> dict[str, str]:
    """Without unnamed namespaces, which the rest of a file can do without too. libstdc++ gives up on a long name."""
    texts = {symbol: symbol for symbol in symbols}
    if mangled := [symbol for symbol in texts if symbol.startswith("_Z")]:
        lines = _install.run(
            ["c++filt", "--no-recurse-limit", "--no-verbose"], "/", "\n".join(mangled).encode()
        ).decode()
        texts.update(
            zip(mangled, re.sub(r"\(anonymous namespace\)::|\[abi:\w+\]", "", lines).splitlines(), strict=True)
        )
    return texts


def split_signature(signature: str) -> tuple[str, str]:
    """The name with its template arguments, and the parameters."""
    signature, depth = signature.removeprefix("void "), 0
    for at in reversed(range(len(signature) if signature.endswith(")") else 0)):
        depth += (signature[at] == ")") - (signature[at] == "(")
        if depth == 0:
            return signature[:at], signature[at:]
    return signature, "()"


def _parameter_sizes(assembly: bytes) -> dict[str, list[int]]:
    sizes: dict[str, list[int]] = {}
    function = ""
    for label, size in _SIZE.findall(assembly):
        function = label.decode() or function
        if size:
            sizes.setdefault(function, []).append(int(size))
    return sizes


class Symbols:
    def __init__(self, assembly: bytes) -> None:
        sizes: dict[str, int] = {}
        for label, common, common_size, sized, size in _LABEL.findall(assembly):
            name = (label or common or sized).decode()
            sizes[name] = int(common_size or size or sizes.get(name, 0))
        self.undefined = {name for name in re.findall(rb"\b_ZNK2at6Tensor\w+", assembly) if name.decode() not in sizes}
        self.kernels: dict[str, str] = {}
        """Their signatures, by their symbols."""
        self.variables: list[str] = []
        slots = {found[0]: "_Z" + found[1] for found in map(_SLOT.fullmatch, sizes) if found}
        has_variables = any("__kiln_device_" in name or "__kiln_constant_" in name for name in sizes)
        texts = demangled([*slots.values(), *(sizes if has_variables else ())])
        rows = []
        for slot, symbol in slots.items():
            # An extern "C" function's symbol is its bare name.
            stub = symbol if symbol in sizes else split_signature(texts[symbol])[0].rpartition("::")[2]
            if stub not in sizes:
                raise Unsupported(f"g++ made no stub for the kernel {texts[symbol]}")
            self.kernels[stub] = texts[symbol]
            # Or an extension would share the slot of a template with every other in the process.
            rows.append(f".hidden {slot}\n.8byte {stub}, {slot}, 0, 0\n")
        told = _parameter_sizes(assembly)
        self.sizes = [told.get(stub, []) for stub in self.kernels]
        """Of each kernel's parameters."""
        twins = {text: symbol for symbol, text in texts.items()}
        for scope, space, name in (mark.groups() for mark in map(_MARK.fullmatch, twins) if mark):
            if scope + name not in twins:
                raise Unsupported(f"g++ made no twin for the variable {scope}{name}")
            twin = twins[scope + name]
            self.variables.append(scope + name)
            rows.append(f".8byte {twin}, 0, {sizes[twin]}, {int(space == 'constant')}\n")
        self.table = ('.section kiln_symbols,"aw"\n.balign 8\n' + "".join(rows)).encode()
        """As registration.cpp reads it."""
