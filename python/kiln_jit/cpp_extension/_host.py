"""The host half of one source: preprocess it, cut the device code out, add its operators, and compile that."""

from __future__ import annotations

import os
import re
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from .. import _core
from .._errors import CompileError
from . import _install, _kept, _operators, _prelude, _real_headers
from ._prelude import Prelude
from ._refusal import Rejected, Unsupported
from ._source import Source
from ._symbols import Symbols

_MARKER = re.compile(rb'^# \d+ "((?:[^"\\\n]|\\.)*)"[ \d]*\n', re.MULTILINE)
_GENERATED = re.compile(rb"/ATen/ops/(?!from_blob\.h|tensor\.h)")
_UNSTEADY = re.compile(rb"__has_include|__DATE__|__TIME(?:STAMP)?__")
_COARSEST_CLOCK_NS = 2_000_000_000


@dataclass
class HostObject:
    key: str
    code: bytes
    kernels: dict[str, str]
    sizes: list[list[int]]
    variables: list[str]
    uses_name: bool
    """TORCH_EXTENSION_NAME occurs other than as the module's name."""


def _unescaped(path: bytes) -> str:
    return os.fsdecode(re.sub(rb"\\(.)", rb"\1", path))


def _without_generated(text: bytes) -> bytes:
    """A source may include an operator's own header. _operators.py stands for all of them."""
    if not _GENERATED.search(text):
        return text
    parts = re.split(rb'(?m)^(?=# \d+ ")', text)
    return b"".join(
        re.sub(rb"(?s)\n.*", b"\n", part) if _GENERATED.search(part.partition(b"\n")[0]) else part for part in parts
    )


class _Attempt:
    def __init__(self, source: Source, folder: Path, needs: frozenset[tuple[str, ...]], is_lean: bool) -> None:
        self.source, self.folder, self.started = source, folder, time.time_ns()
        flags = source.host_flags()
        self.prelude = Prelude(source.compiler(), flags, source.system_folders(), needs)
        own = self.prelude.lay_out(folder / "kiln", is_lean)
        version = self.prelude.version()
        if version:
            self.prelude.offer_precompiled(folder / "kiln", version)
        if source.text is not None:
            (folder / source.name).write_bytes(source.text)
        self.command = [self.prelude.compiler, *own, *flags, f"-DTORCH_EXTENSION_NAME={source.extension}"]
        self.command += self.prelude.system
        whole = _install.run([*self.command, "-E", "-fpch-preprocess", "-xc++", source.name], folder)
        self.head, _, self.rest = whole.partition(_prelude.END)
        self.is_precompiled = b"#pragma GCC pch_preprocess" in self.head
        if not self.is_precompiled or not version:
            version = self.prelude.learn(self._files_in(self.head))
            self.prelude.precompile_later(version)
        self.version = version
        self.files = self._files_in(self.rest)
        self.was_lean = f"/kiln/{_prelude.LEAN}/".encode() in self.rest
        self.own_files = sorted(path for path in self.files if not source.is_system(path))
        self.own_text = b"\n".join([source.text or b"", *(Path(path).read_bytes() for path in self.own_files)])

    def _files_in(self, text: bytes) -> set[str]:
        """A #line directive may name what is no file."""
        paths = {_unescaped(path) for path in set(_MARKER.findall(text))}
        return {
            path for path in paths if path[:1] == "/" and not path.startswith(str(self.folder)) and os.path.isfile(path)
        }

    def compile(self) -> HostObject:
        _real_headers.check_conditions(self.source, self.own_text, self.command, self.folder)
        text = _without_generated(self.rest.replace(_prelude.EXTRAS_END, b";" + _prelude.EXTRAS_END + b";"))
        if self.source.is_cu:
            try:
                text = _core.host_half(text)
            except CompileError as error:
                raise Rejected(str(error)) from None
        text = text.replace(os.fsencode(self.folder), b".")
        flags = [flag for flag in self.prelude.flags if not flag.startswith(("-D", "-U", "-I", "-i"))]
        # Where the lines are matters only to a debugger and to std::source_location, and a raw string may hold any.
        keeps_lines = re.search(rb'__builtin_(?:LINE|FILE|COLUMN)|source_location|R"', text) or "-g" in "".join(flags)
        meaning = text if keeps_lines else re.sub(rb"\s*\n", b"\n", _MARKER.sub(b"", text))
        # g++ takes the precompiled prelude only if the other macros do not occur in it. Otherwise they may change it.
        others = [
            flag for flag in self.source.host_flags() if flag[:2] in ("-D", "-U") and flag not in self.prelude.flags
        ]
        key = _kept.key_of("object", self.version, meaning, [] if self.is_precompiled else others)
        record, code = _kept.find_record(key + " symbols"), _kept.find(key)
        if not record or code is None:
            symbols = self._compile(text, flags)
            record = {"kernels": symbols.kernels, "sizes": symbols.sizes, "variables": symbols.variables}
            code = (self.folder / "host.o").read_bytes()
            _kept.keep(key, code)
            _kept.keep_record(key + " symbols", (), **record)
        uses_name = b"TORCH_EXTENSION_NAME" in re.sub(rb"PYBIND11_MODULE\s*\(\s*\w+", b"", self.own_text)
        return HostObject(key, code, record["kernels"], record["sizes"], record["variables"], uses_name)

    def _compile(self, text: bytes, flags: list[str]) -> Symbols:
        has_torch = _prelude.TORCH in self.prelude.needs
        functions, methods = _operators.names_in(text if has_torch else b"")
        functions -= {b"tensor"} if not re.search(rb"::tensor\s*\(", text) else set()
        extras, _, own = text.partition(_prelude.EXTRAS_END)
        while True:
            operators = _operators.Operators(functions, methods, _operators.precompiled())
            place = b'\n# 1 "<operators>"\n'
            parts = self.head, place, operators.before * has_torch, extras, place, operators.after * has_torch, own
            (self.folder / "host.ii").write_bytes(b"".join(parts))
            assembly = _install.run([self.prelude.compiler, *flags, "-S", "host.ii", "-o", "-"], self.folder)
            symbols = Symbols(assembly)
            unnamed = _operators.methods_among(symbols.undefined) - methods
            if not unnamed:
                break
            methods |= unnamed
        (self.folder / "host.s").write_bytes(assembly + symbols.table)
        _install.run([self.prelude.compiler, "-c", "host.s", "-o", "host.o"], self.folder)
        return symbols

    def depends_on(self) -> set[str] | None:
        """The files that it read, and the folders where a new one would come first. None if those cannot tell."""
        given = [
            found[1] for flag in self.command if (found := re.fullmatch(r"-(?:I|iquote|isystem|idirafter)(.+)", flag))
        ]
        roots = {root for root in given if not root.startswith(str(self.folder))}
        roots |= set(map(os.path.dirname, self.own_files))
        within = {
            os.path.dirname(path[len(root) :]).strip("/")
            for root in roots
            for path in self.files
            if path.startswith(root + "/")
        }
        paths = self.files | {os.path.join(root, below) for root in roots for below in within | {""}}
        is_steady = not _UNSTEADY.search(self.own_text) and not _kept.changed_since(
            paths, self.started - _COARSEST_CLOCK_NS
        )
        return paths if is_steady else None


def build(source: Source) -> HostObject:
    needs, is_lean = _prelude.needs_of(source.read(), source.with_cuda), source.is_cu
    while True:
        with tempfile.TemporaryDirectory(prefix="kiln-") as folder:
            attempt = _Attempt(source, Path(folder), needs, is_lean)
            if more := _prelude.needs_of(attempt.own_text, source.with_cuda) - needs:
                needs |= more
                continue
            try:
                made = attempt.compile()
            except (Rejected, Unsupported):
                # One of PyTorch's own headers may need what the source does not name.
                more = _prelude.needs_of(attempt.own_text + attempt.rest, source.with_cuda) - needs
                if not more and not attempt.was_lean:
                    raise
                needs, is_lean = needs | more, False
                continue
            if (paths := attempt.depends_on()) is not None:
                fields = {"prelude": attempt.prelude.key, "version": attempt.version, "object": made.key}
                _kept.keep_record(
                    _key_of(source), paths, symbols=[made.kernels, made.sizes, made.variables, made.uses_name], **fields
                )
            return made


def _key_of(source: Source) -> str:
    prelude = Prelude(source.compiler(), source.host_flags(), source.system_folders(), frozenset())
    return _kept.key_of("source", prelude.key, source.name, source.text or b"", source.host_flags(), source.extension)


def find(source: Source) -> HostObject | None:
    """Without running g++, if no file has changed since it last did."""
    record = _kept.find_record(_key_of(source))
    if not record or _prelude.version_of(record["prelude"]) != record["version"]:
        return None
    code = _kept.find(record["object"])
    return HostObject(record["object"], code, *record["symbols"]) if code else None
