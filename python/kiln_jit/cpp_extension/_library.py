"""Linking the halves into one shared library, and loading that."""

from __future__ import annotations

import atexit
import ctypes
import importlib.util
import os
import shutil
import tempfile
from pathlib import Path
from types import ModuleType

from . import _install, _kept
from ._device import Module
from ._install import HERE
from ._prelude import Prelude
from ._refusal import Rejected, Unsupported

_LARGE = 1 << 20  # Beside compiling so much device code, a link takes no time.


def support_object(name: str) -> bytes:
    """runtime.cpp or registration.cpp, compiled."""
    flags = ["-std=c++17", "-O2", "-fPIC", "-fvisibility=hidden", *_install.torch_macros(False)]
    flags += [f"-DKILN_PYBIND11={_install.pybind11_version()}", f"-isystem{_install.PYTHON_HEADERS}"]
    python = Path(_install.PYTHON_HEADERS, "Python.h")
    if not python.exists():
        raise Unsupported(f"there is no {python}; install Python's headers, which Debian calls python3-dev")
    key = _kept.key_of(name, Prelude(_install.compiler(), flags, [], frozenset()).key, flags, _kept.stamp_of([python]))
    if (code := _kept.find(key)) is None:
        with tempfile.TemporaryDirectory(prefix="kiln-") as folder:
            try:
                _install.run([_install.compiler(), *flags, "-c", HERE / name, "-o", "made.o"], folder)
            except Rejected as rejected:
                raise Unsupported(f"{_install.compiler()} cannot compile kiln's {name}: {rejected.log}") from None
            _kept.keep(key, code := Path(folder, "made.o").read_bytes())
    return code


def _marker(index: int) -> str:
    return f"kiln: the place of fatbin {index};"


def _room_for(code: Module) -> int:
    """An edit seldom outgrows it, and so needs no new link."""
    return 1 << max(16, len(code.fatbin).bit_length()) if len(code.fatbin) < _LARGE else len(code.fatbin)


def _device_table(codes: list[Module]) -> str:
    """As registration.cpp reads it, but with no code yet. The symbols are the compiler's, so they need no quoting."""
    lines = ['.section .data.rel.ro,"aw"', ".balign 8", ".globl __kiln_device_code", "__kiln_device_code:"]
    for i, code in enumerate(codes):
        lines += [".4byte 0x466243b1, 1", f".8byte .Lcode{i}, 0, {len(code.symbols)}, .Lsymbols{i}"]
    lines.append(".zero 40")
    for i, code in enumerate(codes):
        lines += [f".Lsymbols{i}:", *(f".8byte .Lsymbol{i}_{j}" for j in range(len(code.symbols)))]
    lines.append(".section .rodata")
    for i, code in enumerate(codes):
        lines += [f'.Lsymbol{i}_{j}: .asciz "{symbol}"' for j, symbol in enumerate(code.symbols)]
    for i, code in enumerate(codes):
        lines += [".balign 8", f'.Lcode{i}: .ascii "{_marker(i)}"', f".zero {_room_for(code) - len(_marker(i))}"]
    return "\n".join([*lines, '.section .note.GNU-stack,""', ""])


def _libraries(words: list[str], with_cuda: bool) -> list[str]:
    """libtorch_python brings the rest of PyTorch."""
    found = [str(_install.TORCH / "lib/libtorch_python.so")]
    for word in [*words, *["-lcudart"] * with_cuda]:
        found.append((_install.loaded_library(word[2:]) if word.startswith(("-lcu", "-lnv")) else None) or word)
    folders = _install.cuda_library_folders() if with_cuda else []
    paths = [flag for folder in folders for flag in (f"-L{folder}", f"-Wl,-rpath,{folder}")]
    return [*found, f"-L{_install.TORCH / 'lib'}", *paths]


def _run_linker(objects: list[bytes], table: str | None, libraries: list[str], directory: str | None) -> bytes:
    with tempfile.TemporaryDirectory(prefix="kiln-") as folder:
        files = {f"{folder}/{i}.o": code for i, code in enumerate(objects)}
        files |= {f"{folder}/device.s": table.encode()} if table else {}
        for file, content in files.items():
            Path(file).write_bytes(content)
        command = [_install.compiler(), "-shared", *files, "-Wl,--no-as-needed", *libraries, "-o", f"{folder}/made.so"]
        try:
            _install.run(command, directory or folder)
        except Rejected as rejected:
            raise Unsupported(f"the link failed: {rejected.log.strip()}") from None
        return Path(folder, "made.so").read_bytes()


def link(objects: list[bytes], codes: list[Module], words: list[str], with_cuda: bool, directory: str | None) -> bytes:
    """`words` are the user's flags. What those name may change unseen, so such a link is never kept."""
    libraries, table = _libraries(words, with_cuda), _device_table(codes) if codes else None
    is_kept = all(word.startswith(("-lcu", "-lnv")) for word in words) and all(
        len(code.fatbin) < _LARGE for code in codes
    )
    key = _kept.key_of("library", *objects, table, libraries)
    if not (is_kept and (linked := _kept.find(key))):
        linked = _run_linker(objects, table, libraries, directory)
        if is_kept:
            _kept.keep(key, linked)
    library, at = bytearray(linked), len(linked)
    for i, code in reversed(list(enumerate(codes))):
        at = linked.rindex(_marker(i).encode(), 0, at)
        library[at : at + len(code.fatbin)] = code.fatbin
    return bytes(library)


def _remove(folder: str, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)


def load(name: str, library: bytes, is_python_module: bool) -> ModuleType | str:
    """Every symbol is bound before any of the extension's code runs, so one that is missing is still a refusal."""
    folder = tempfile.mkdtemp(prefix="kiln-")
    path = os.path.join(folder, "extension.so")
    try:
        Path(path).write_bytes(library)
        try:
            loaded = ctypes.PyDLL(path, os.RTLD_NOW)
        except OSError as error:
            raise Unsupported(str(error).replace(f"{path}: ", "")) from None
        if not is_python_module:
            return path
        if hasattr(loaded, "__kiln_fill"):
            module = ModuleType(name)
            module.__file__ = path
            loaded["__kiln_fill"](ctypes.py_object(module))
            return module
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec and spec.loader
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module
    finally:
        if is_python_module:
            _remove(folder, os.getpid())
        else:
            atexit.register(_remove, folder, os.getpid())
