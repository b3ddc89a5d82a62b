"""The few of PyTorch's thousands of operators that a source names, from the installed PyTorch's generated headers.

Each is a short inline function, which calls a function that libtorch exports. So a call is the same as in any other
extension: it goes straight to the dispatcher, and Python sees nothing of it.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable

from ._install import TORCH_HEADERS

# The generator starts and ends each function at the left margin.
_FUNCTION = re.compile(rb"^inline\b[^(;{]*?(\w+)\(.*?^\}\n", re.MULTILINE | re.DOTALL)
_SYMBOLIC = re.compile(rb"^namespace symint \{\n.*\n[^(]*?(\w+)\(.*\n.*\n.*\n\}\n", re.MULTILINE)
_METHOD = re.compile(rb"^// aten::[^\n]*\n(inline [^(]*Tensor::(\w+)\([^\n]*\n[^\n]*\n\}\n)", re.MULTILINE)
_ENTRY = re.compile(rb"^struct TORCH_API (\w+) \{.*?^( +static [^\n]* call\([^\n]*\n)", re.MULTILINE | re.DOTALL)
_CALL = re.compile(rb"(?<![\w.>])(?:(\w+) ?:: ?)?(\w+)\s*\(|[.>]\s*(\w+)\s*\(|:: ?(\w+)")

Table = dict[bytes, bytes]


def _read(name: str) -> bytes:
    return (TORCH_HEADERS / name).read_bytes()


def _table(named: Iterable[tuple[bytes, bytes]]) -> Table:
    table: Table = {}
    for name, text in named:
        table[name] = table.get(name, b"") + text
    return table


@functools.cache
def _functions_in(header: str) -> Table:
    """Overloads for a list of any kind would need a heavy header."""
    text = _read(header)
    plain = _table((each[1], each[0]) for each in _FUNCTION.finditer(text) if b"(ITensorListRef t)" not in each[0])
    return plain | _table((b"symint::" + each[1], each[0]) for each in _SYMBOLIC.finditer(text))


@functools.cache
def _methods() -> Table:
    return _table((name, text) for text, name in _METHOD.findall(_read("ATen/core/TensorBody.h")))


def tensor_class() -> bytes:
    """ATen/core/TensorBody.h, which still declares every method, but no longer defines those of operators."""
    return _METHOD.sub(b"", _read("ATen/core/TensorBody.h"))


def _header_of(name: bytes, suffix: str = "") -> str | None:
    """add_, add_out and __iand__ are in the headers of add and and."""
    root = re.sub(rb"^__dispatch_|^symint::|(_symint)?(_outf?)?$", b"", name)
    for each in root, re.sub(rb"^__(?:i(?=and|or|xor|[lr]shift))?(.*)__$|^(.*)_$", rb"\1\2", root):
        if (TORCH_HEADERS / (header := f"ATen/ops/{each.decode()}{suffix}.h")).exists():
            return header
    return None


@functools.cache
def _generated(name: bytes) -> bytes:
    header = _header_of(name) if _header_of(name, "_ops") else None
    return _functions_in(header).get(name, b"") if header else b""


@functools.cache
def _entries_in(header: str) -> Table:
    return {name: b"struct %b {\n%b};\n" % (name, call) for name, call in _ENTRY.findall(_read(header))}


def names_in(text: bytes) -> tuple[set[bytes], set[bytes]]:
    """What may be functions, and what may be methods."""
    calls = _CALL.findall(text)
    functions = {name or named for scope, name, _, named in calls if scope != b"std"}
    functions.update(re.findall(rb"symint::\w+", text))
    return functions - {b""}, {method for _, _, method, _ in calls} - {b""}


def methods_among(symbols: Iterable[bytes]) -> set[bytes]:
    """Such as add, which an object needs for a + b without naming it."""
    found = (re.match(rb"_ZNK2at6Tensor(\d+)(\w+)", symbol) for symbol in symbols)
    return {each[2][: int(each[1])] for each in found if each} & _methods().keys()


class Operators:
    """Text in two parts, since PyTorch's hand-written headers use the first, and the second uses them."""

    def __init__(self, functions: set[bytes], methods: set[bytes], known: Operators | None = None) -> None:
        factories = _functions_in("torch/csrc/autograd/generated/variable_factories.h")
        by_hand = _functions_in("ATen/Functions.h") | _functions_in("ATen/DeviceGuard.h")
        in_at = b"".join(by_hand.get(name, b"") for name in sorted(functions))
        in_torch = b"".join(factories.get(name, b"") for name in sorted(functions))
        in_torch = in_torch.replace(b"autograd::make_variable", b"::__kiln::make_variable")
        self.after = b"namespace at {\n%b}\nnamespace torch {\n%b}\n" % (in_at, in_torch)
        self.functions: set[bytes] = functions - (known.functions if known else set())
        bodies = [(name, _generated(name)) for name in sorted(self.functions)]
        bodies += [(name, _methods().get(name, b"")) for name in sorted(methods)]
        self.entries: Table = {}
        for name, body in bodies:
            for entry in re.findall(rb"at::_ops::(\w+)::call", body):
                if not (known and entry in known.entries):
                    self.entries[entry] = _entries_in(_header_of(name, "_ops") or "")[entry]
        self.before = b"namespace at::_ops {\n%b}\nnamespace at {\n%b}\n" % (
            b"".join(self.entries.values()),
            b"".join(body for _, body in bodies),
        )


@functools.cache
def precompiled() -> Operators:
    """ATen/TensorOperators.h needs this one."""
    return Operators({b"empty_like"}, set())
