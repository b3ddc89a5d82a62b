"""One call of load or load_inline, from its arguments to the loaded module."""

from __future__ import annotations

import os
import shutil
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

import torch
from torch.utils import cpp_extension as pytorch

from .._errors import CompileError
from . import _architectures, _blame, _device, _flags, _host, _install, _kept, _library
from ._refusal import Rejected, Unsupported
from ._source import Source

_Result = TypeVar("_Result")
_Halves = tuple[bytes, list[_device.Module]]
_SUPPORT = "runtime.cpp", "registration.cpp"

# For each name: what it was last built from, and how often that has changed.
_versions: dict[str, tuple[str, int]] = {}
_loaded: dict[str, ModuleType | str] = {}
_loading = threading.RLock()


def _lines(sources: str | list[str] | None) -> list[str]:
    return [sources] if isinstance(sources, str) else list(sources or ())


def _inline_files(given: dict[str, Any]) -> dict[str, bytes | None]:
    """Line for line as PyTorch writes them, so that a line has the same number in either's messages."""
    cpp, cuda, functions = _lines(given["cpp_sources"]), _lines(given["cuda_sources"]), given["functions"]
    if not given.get("no_implicit_headers"):
        cpp.insert(0, "#include <torch/extension.h>")
        cuda[:0] = [f"#include <{name}>" for name in ("torch/types.h", "cuda.h", "cuda_runtime.h") if cuda]
    if functions is not None:
        if not isinstance(functions, str | list | dict):
            raise ValueError(f"functions= wants a list or a dict, but got {type(functions)}")
        docs = functions if isinstance(functions, dict) else {name: name for name in _lines(functions)}
        form = "torch::wrap_pybind_function({})" if given["with_pytorch_error_handling"] else "{}"
        cpp.append("PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {")
        cpp += [*(f'm.def("{name}", {form.format(name)}, "{doc}");' for name, doc in docs.items()), "}"]
    return {name: "\n".join(lines).encode() for name, lines in (("main.cpp", cpp), ("cuda.cu", cuda)) if lines}


def _files(given: dict[str, Any]) -> dict[str, bytes | None]:
    if "sources" not in given:
        return _inline_files(given)
    return dict.fromkeys(os.path.abspath(path) for path in _lines(given["sources"]))


def _check(given: dict[str, Any], files: dict[str, bytes | None]) -> None:
    if torch.version.hip:
        raise Unsupported("this PyTorch is for ROCm")
    for name in "is_standalone", "with_sycl", "sycl_sources":
        if given.get(name):
            raise Unsupported(f"kiln does not take {name}=")
    for name in files:
        if not name.endswith((".cpp", ".cc", ".cxx", ".c", ".C", ".cu", ".cuh")):
            raise Unsupported(f"kiln does not know what kind of source {name} is")
        if _is_cu(name) and given["with_cuda"] is False:
            raise Unsupported(f"with_cuda is False, but {name} is CUDA")


def _is_cu(name: str) -> bool:
    return name.endswith((".cu", ".cuh"))


def _versioned(name: str, files: dict[str, bytes | None], given: dict[str, Any]) -> str:
    """PyTorch renames an extension each time that it changes within a process."""
    texts = [text or Path(path).read_bytes() for path, text in files.items()]
    key = _kept.key_of(*texts, [value for each, value in given.items() if each.startswith(("extra_", "with_", "is_"))])
    last, version = _versions.get(name, (key, 0))
    _versions[name] = key, (version := version + (key != last))
    return f"{name}_v{version}" if version else name


class Extension:
    def __init__(self, given: dict[str, Any]) -> None:
        files = _files(given)
        _check(given, files)
        _install.compiler()  # Its absence is an error, whatever else would be refused.
        self.given = given
        self.name = _versioned(given["name"], files, given)
        self.directory = os.path.abspath(given["build_directory"]) if given["build_directory"] else None
        self.with_cuda = any(map(_is_cu, files)) if given["with_cuda"] is None else bool(given["with_cuda"])
        self.archs: list[str] = []
        start = self.directory or os.path.join(pytorch.get_default_build_root(), given["name"])
        includes = [f"-I{os.path.abspath(os.fspath(path).strip())}" for path in given["extra_include_paths"] or ()]
        cpp = _flags.for_cpp([_install.standard(), *includes, *_flags.words_of(given["extra_cflags"])], start)
        cu = self._cu_flags(includes, start) if any(map(_is_cu, files)) else cpp
        self.sources = [
            Source(name, text, _is_cu(name), self.with_cuda, cu if _is_cu(name) else cpp, self.directory, self.name)
            for name, text in files.items()
        ]

    def _cu_flags(self, includes: list[str], start: str) -> _flags.Flags:
        own = _flags.words_of(self.given["extra_cuda_cflags"])
        first, last = (_flags.words_of([os.environ.get(f"NVCC_{end}_FLAGS", "")]) for end in ("PREPEND", "APPEND"))
        standard = [] if any(word.startswith(("-std", "--std")) for word in own) else [_install.standard()]
        flags = _flags.for_cu([*first, *pytorch.COMMON_NVCC_FLAGS, *own, *standard, *last], start)
        flags.host[:0] = includes
        flags.device[:0] = includes
        if flags.compiler and not (found := shutil.which(flags.compiler)):
            raise Unsupported(f"there is no compiler {flags.compiler}")
        flags.compiler = flags.compiler and found
        self.archs, listed = _architectures.choose(flags.architectures, own)
        flags.host.append(f"-D__CUDA_ARCH_LIST__={listed}")
        return flags

    def _blaming(self, source: Source, step: Callable[[], _Result], is_host: bool) -> _Result:
        try:
            return step()
        except Rejected as rejected:
            if _blame.is_mistake(source, rejected.log, is_host):
                raise CompileError(f"Error building extension '{self.name}': {rejected.log}") from None
            raise Unsupported(_blame.first_error(rejected.log)) from CompileError(rejected.log)

    def _halves(self, source: Source, found: _host.HostObject | None) -> _Halves:
        host = found or self._blaming(source, lambda: _host.build(source), is_host=True)
        return host.code, self._blaming(source, lambda: _device.build(source, host, self.archs), is_host=False)

    def _side_by_side(self, found: list[_host.HostObject | None]) -> list[_Halves]:
        """Ctrl-C does not wait for the compiles that have begun."""
        pool = ThreadPoolExecutor(len(os.sched_getaffinity(0)) + 4, "kiln extension")
        try:
            started = [pool.submit(self._halves, *each) for each in zip(self.sources, found, strict=True)]
            for source in self.sources:
                if source.is_cu:
                    pool.submit(_device.start_early, source, self.archs)
            for name in _SUPPORT:
                _library.support_object(name)
            errors = [error for each in started if (error := each.exception())]
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        if errors:  # A mistake is worth more to the caller than a refusal.
            raise min(errors, key=lambda error: isinstance(error, Unsupported))
        return [each.result() for each in started]

    def build(self) -> bytes:
        """Runs none of the extension's code."""
        found = [_host.find(source) for source in self.sources]
        if all(found) and sum(source.is_cu for source in self.sources) < 2:
            halves = list(map(self._halves, self.sources, found))
        else:
            halves = self._side_by_side(found)
        codes = [module for _, modules in halves for module in modules]
        if self.given["verbose"]:
            print(*dict.fromkeys(code.log for code in codes), sep="", end="")
        objects = [*(code for code, _ in halves), *map(_library.support_object, _SUPPORT[: 2 if codes else 1])]
        return _library.link(
            objects, codes, _flags.words_of(self.given["extra_ldflags"]), self.with_cuda, self.directory
        )

    def load(self) -> ModuleType | str:
        """The same code under the same name is loaded once, and so keeps its variables."""
        library, is_python_module = self.build(), self.given["is_python_module"]
        key = _kept.key_of(library, self.name, is_python_module)
        with _loading:
            if key not in _loaded:
                _loaded[key] = _library.load(self.name, library, is_python_module)
            if isinstance(loaded := _loaded[key], str):
                torch.ops.load_library(loaded)
            return loaded
