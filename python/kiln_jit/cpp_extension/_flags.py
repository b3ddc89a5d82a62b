"""The flags that PyTorch would give to g++ and nvcc, sorted by which half each is for."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from ._refusal import Unsupported

_LONG = {
    "--define-macro": "-D",
    "--undefine-macro": "-U",
    "--include-path": "-I",
    "--system-include": "-isystem",
    "--pre-include": "-include",
    "--std": "-std",
    "--optimize": "-O",
    "--compiler-options": "-Xcompiler",
    "--compiler-bindir": "-ccbin",
    "--generate-code": "-gencode",
    "--gpu-architecture": "-arch",
    "--gpu-code": "-code",
    "--default-stream": "-default-stream",
    "--relocatable-device-code": "-rdc",
    "--library": "-l",
    "--library-path": "-L",
}
_JOINED = "-D", "-U", "-I", "-O", "-L"
_PATHS = "-I", "-isystem", "-iquote", "-idirafter"
_FOR_OTHER_TOOLS = "-Xptxas", "--ptxas-options", "-Xcudafe", "-Xfatbin", "-Xnvlink", "-Xlinker"

# These change only what is reported, or how the objects are packed.
_IDLE = re.compile(r"-W(?![ap],).*|-w|-pedantic.*|-f(no-)?(lto|diagnostics).*|-fPIC|-pipe|-shared")


@dataclass
class Flags:
    host: list[str] = field(default_factory=list)
    """For g++, each as one word, but for a file that is included first."""
    device: list[str] = field(default_factory=list)
    architectures: list[tuple[str, str]] = field(default_factory=list)
    """As nvcc's options and their values."""
    compiler: str | None = None


def words_of(flags: Iterable[str] | None) -> list[str]:
    """PyTorch joins them, and a shell splits them again."""
    line = " ".join(flag.strip() for flag in flags or ())
    try:
        if not re.search(r"[$`;|&]", line):
            return shlex.split(line)
    except ValueError:
        pass
    raise Unsupported(f"only a shell can read the flags {line}")


def _options(words: list[str], valued: Iterable[str]) -> Iterator[tuple[str, str]]:
    rest = iter(words)
    for word in rest:
        name, _, value = word.partition("=")
        name = _LONG.get(name, name)
        if name in valued:
            yield name, value if "=" in word else next(rest, "")
        elif word.startswith("-isystem"):
            yield "-isystem", word.removeprefix("-isystem")
        else:
            yield (word[:2], word[2:]) if word.startswith(_JOINED) else (word, "")


def _for_gcc(words: list[str], directory: str) -> Iterator[str]:
    for name, value in _options(words, (*_PATHS, "-D", "-U", "-include")):
        if name in ("-x", "-o", "-c", "-S", "-E") or name.startswith(("@", "-M", "-fprofile", "--coverage")):
            raise Unsupported(f"kiln does not take the flag {name}")
        if name == "-include":
            yield from (name, value)
        elif not _IDLE.fullmatch(name):
            yield name + (os.path.join(directory, value) if name in _PATHS else value)


def for_cpp(words: list[str], directory: str) -> Flags:
    """A relative path starts from `directory`, where PyTorch would have run the compiler."""
    return Flags(host=list(_for_gcc(words, directory)))


def for_cu(words: list[str], directory: str) -> Flags:
    flags = Flags()
    for name, value in _options(words, (*_LONG.values(), *_FOR_OTHER_TOOLS)):
        if name in ("-gencode", "-arch", "-code"):
            flags.architectures.append((name, value))
        elif name in ("-D", "-U", "-I", "-isystem", "-include"):
            for each in value.split(","):
                flags.host += _for_gcc([name, each], directory)
                flags.device += [name, os.path.join(directory, each) if name in _PATHS else each]
        elif name == "-Xcompiler":
            given = list(_for_gcc(shlex.split(value.replace(",", " ")), directory))
            flags.host += given
            flags.device += _seen_by_device_code(given)
        else:
            _sort_other(flags, name, value)
    return flags


def _seen_by_device_code(host_flags: list[str]) -> list[str]:
    """nvcc has g++ preprocess the device code too."""
    for flag in host_flags:
        if re.fullmatch(r"-f(unsigned-char|short-\w+|pack-struct.*)|-std=.*|-include", flag):
            raise Unsupported(f"-Xcompiler {flag} would change the device code too")
    return [flag for flag in host_flags if flag.startswith(("-D", "-U", "-I"))]


def _sort_other(flags: Flags, name: str, value: str) -> None:
    if name in ("-dc", "--device-c", "-dlto") or (name, value) == ("-rdc", "true"):
        raise Unsupported("the flags ask for relocatable device code")
    if name == "-std":
        flags.host.append(f"-std={value}")
        flags.device.append(f"-std={value}")
    elif name == "-O":
        flags.host.append(f"-O{value}")
    elif name in ("-g", "--debug"):
        flags.host.append("-g")
    elif name == "-ccbin":
        flags.compiler = os.path.join(value, "g++") if os.path.isdir(value) else value
    elif name == "-default-stream":
        flags.host += ["-DCUDA_API_PER_THREAD_DEFAULT_STREAM=1"] * (value == "per-thread")
    elif name in ("--extended-lambda", "--expt-extended-lambda", "-extended-lambda", "-expt-extended-lambda"):
        flags.host.append("-D__CUDACC_EXTENDED_LAMBDA__")
        flags.device.append(name)
    elif name not in ("-rdc", "-l", "-L", "-shared", "--shared") and not re.fullmatch(r"-l(?!ineinfo|to)\w+", name):
        flags.device += [name, value] if value else [name]
