"""What PyTorch's whole headers would have defined, to tell where the prelude differs."""

from __future__ import annotations

import re
import tempfile
import threading
from pathlib import Path

from . import _install, _kept
from ._prelude import WITH_PYTHON, Prelude
from ._refusal import Rejected, Unsupported
from ._source import Source

_WORD = re.compile(rb"[A-Za-z_]\w*")
_DIRECTIVE = re.compile(
    rb"^[ \t]*#[ \t]*(if|elif|ifdef|ifndef|elifdef|elifndef|define)\b((?:.*\\\r?\n)*.*)", re.MULTILINE
)
_DEFINITION = re.compile(rb"^#define (\w+)(.*)", re.MULTILINE)
# The device libraries, whose headers the host half may go without.
_OF_LIBRARIES = re.compile(rb"_?(?:CUB|CCCL|THRUST|LIBCUDACXX|CG)_\w*[^H_]")
_OF_COMPILER = re.compile(
    rb"__(?:CUDA_ARCH\w*|CUDACC\w*|NVCC__|CUDA_NO_\w+|(?:host|device|global)__|cplusplus|GNUC\w*|linux\w*|x86_64__|aarch64__)"
)
# Whether these take a float as it is depends on whether anything has included <math.h> and <stdlib.h>.
_BARE_MATH = re.compile(
    rb"(?<![\w.>])(?<!std::)(?:f?abs|a?(?:sin|cos|tan)h?|atan2|(?:ld|fr)?exp\w*|log\w*|pow|(?:sq|cb)rt|hypot|erfc?|[lt]gamma"
    rb"|ceil|floor|trunc|l*round|l*rint|nearbyint|f(?:mod|ma|max|min|dim)|remainder|copysign|nextafter)\s*\("
)
_WITH_PYTHON = re.compile("|".join(WITH_PYTHON.split()).encode())
_AS_NVCC = ["-D__CUDACC__", "-D__NVCC__", "-include", "cuda_runtime_api.h", "-include", "cuda_runtime.h"]
_AS_NVCC += ["-D__CUDACC_VER_MAJOR__=(CUDART_VERSION/1000)", "-D__CUDACC_VER_MINOR__=(CUDART_VERSION%1000/10)"]
_reading = threading.Lock()


def _plain_command(source: Source) -> list[str]:
    flags = [flag for flag in source.host_flags() if not flag.startswith("-DKILN_")]
    system = [f"-isystem{folder}" for folder in source.system_folders()]
    return [source.compiler(), *_AS_NVCC * source.is_cu, *flags, *system, "-xc++"]


def vocabulary(source: Source) -> tuple[set[bytes], set[bytes]]:
    """The macros, and all words, that <torch/extension.h> and its kin bring. It takes a second or two, once."""
    with _reading:
        return _vocabulary(source)


def _vocabulary(source: Source) -> tuple[set[bytes], set[bytes]]:
    key = _kept.key_of("vocabulary", Prelude(source.compiler(), [], source.system_folders(), frozenset()).key)
    if (kept := _kept.find(key)) is None:
        headers = ["torch/extension.h", "torch/script.h"]
        headers += ["ATen/cuda/CUDAContext.h", "cuda.h", "cuda_fp16.h", "cuda_bf16.h"] * source.with_cuda
        command = [source.compiler(), _install.standard(), *_install.torch_macros(source.with_cuda), "-w"]
        command += _AS_NVCC * source.with_cuda
        command += [f"-isystem{folder}" for folder in source.system_folders()]
        with tempfile.TemporaryDirectory(prefix="kiln-") as folder:
            Path(folder, "all.cpp").write_text("".join(f"#include <{name}>\n" for name in headers))
            try:
                text = _install.run([*command, "-E", "-P", "-dD", "all.cpp"], folder)
            except Rejected as rejected:
                raise Unsupported(f"g++ cannot read PyTorch's headers: {rejected.log}") from None
        macros = {name for name, _ in _DEFINITION.findall(text)}
        kept = b" ".join(sorted(macros)) + b"\n" + b" ".join(sorted(set(_WORD.findall(text))))
        _kept.keep(key, kept)
    macro_line, _, word_line = kept.partition(b"\n")
    return set(macro_line.split()), set(word_line.split())


def _tested_in(text: bytes) -> set[bytes]:
    """With those that the source's own macros expand to."""
    tested: set[bytes] = set()
    expanded: set[bytes] = set()
    leads: dict[bytes, set[bytes]] = {}
    for directive, written in _DIRECTIVE.findall(text):
        rest = re.sub(rb"//.*|/\*.*?\*/", b"", written)
        words = _WORD.findall(rest)
        if directive == b"define" and words:
            leads.setdefault(words[0], set()).update(words[1:])
        else:
            tested.update(words)
        if directive in (b"if", b"elif"):
            expanded.update(_WORD.findall(re.sub(rb"defined\W*\w+", b"", rest)))
    waiting = list(expanded)
    while waiting:
        more = leads.pop(waiting.pop(), set())
        tested |= more
        waiting += more
    return {name for name in tested if name != b"defined" and not _OF_COMPILER.fullmatch(name)}


def check_conditions(source: Source, own_text: bytes, command: list[str], folder: Path) -> None:
    """Refuses a source whose #if asks about a macro that PyTorch's headers would have left otherwise."""
    tested = _tested_in(own_text)
    if tested:
        macros = vocabulary(source)[0]
        tested = {name for name in tested if name in macros or _OF_LIBRARIES.fullmatch(name)}
    if not source.is_cu and _BARE_MATH.search(own_text) and not _WITH_PYTHON.search(own_text):
        tested |= {b"_GLIBCXX_MATH_H", b"_GLIBCXX_STDLIB_H"}
    if not tested:
        return
    key = _kept.key_of("conditions", sorted(tested), re.findall(rb"(?m)^[ \t]*#.*", own_text), _plain_command(source))
    if _kept.find(key):
        return
    # Only the first header can be a precompiled one, and that would hide its macros.
    without_precompiled = ["-include", "stddef.h"]
    ours, theirs = (
        dict(_DEFINITION.findall(_install.run([*each, "-E", "-dM", source.name], folder)))
        for each in ([command[0], *without_precompiled, *command[1:], "-xc++"], _plain_command(source))
    )
    for name in sorted(tested):
        if ours.get(name) != theirs.get(name):
            raise Unsupported(
                f"{source.name} depends on the macro {name.decode()}, which kiln's headers do not define alike"
            )
    _kept.keep(key, b"alike")
