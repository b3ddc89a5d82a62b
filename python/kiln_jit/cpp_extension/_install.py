"""What this machine has: the compiler, and the headers and libraries of PyTorch and CUDA."""

from __future__ import annotations

import functools
import glob
import os
import re
import shutil
import subprocess
import sysconfig
from collections.abc import Sequence
from pathlib import Path

import torch
from torch.utils import cpp_extension as pytorch

from .._errors import Error
from ._refusal import Rejected, Unsupported

HERE = Path(__file__).parent
TORCH = Path(torch.__file__).parent
# Conda's PyTorch has them elsewhere than a wheel.
TORCH_FOLDERS = [os.path.normpath(folder) for folder in pytorch.include_paths() if os.path.isdir(folder)]
TORCH_HEADERS = next((Path(folder) for folder in TORCH_FOLDERS if Path(folder, "ATen").exists()), TORCH / "include")
PYTHON_HEADERS = sysconfig.get_path("include", scheme="posix_prefix")

# These change what g++ reads or runs.
_COMPILER_VARIABLES = "CPATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH", "GCC_EXEC_PREFIX", "COMPILER_PATH"


def compiler() -> str:
    name = os.environ.get("CXX") or "g++"
    if found := shutil.which(name):
        return found
    if " " in name:
        raise Unsupported(f"CXX is the command {name!r}, and not one program")
    raise Error(f"an extension's host code needs a C++ compiler, but there is no {name}; install g++, or set CXX")


def compiler_environment() -> list[str | None]:
    return [os.environ.get(name) for name in _COMPILER_VARIABLES]


def run(command: Sequence[str | Path], directory: str | Path, given: bytes = b"") -> bytes:
    """The messages are read by _blame.py, so they must be in English."""
    environment = {**os.environ, "LC_ALL": "C"}
    done = subprocess.run(command, cwd=directory, env=environment, input=given, capture_output=True)
    if done.returncode != 0:
        raise Rejected(done.stderr.decode(errors="replace") or f"{command[0]} ended with status {done.returncode}")
    return done.stdout


@functools.cache
def standard() -> str:
    """The C++ that PyTorch's builder asks for. It has no name for it."""
    found = re.search(r"-fPIC\W+-(std=c\+\+\d\d)", Path(pytorch.__file__).read_text(encoding="utf-8"))
    if not found:
        raise Unsupported(f"kiln cannot tell which C++ the builder of PyTorch {torch.__version__} uses")
    return f"-{found[1]}"


def _number(header: Path, *macros: str) -> int:
    with header.open(encoding="latin-1") as lines:
        return next(int(words[2]) for words in map(str.split, lines) if words[:1] == ["#define"] and words[1] in macros)


@functools.cache
def pybind11_version() -> int:
    """As 0x030001. Its rules for arguments differ a little between versions."""
    header = _first_with(TORCH_FOLDERS, "pybind11/detail/common.h")
    if not header:
        raise Unsupported("this PyTorch comes with no headers of pybind11")
    major, minor = (_number(header, f"PYBIND11_VERSION_{part}") for part in ("MAJOR", "MINOR"))
    return major << 16 | minor << 8 | _number(header, "PYBIND11_VERSION_MICRO", "PYBIND11_VERSION_PATCH")


@functools.cache
def cuda_headers() -> tuple[str, ...]:
    """They must be of the major version of the runtime that PyTorch has loaded, whose structs they lay out."""
    toolkit = [f"{_toolkit()}/include"] if _toolkit() else []
    major = (torch.version.cuda or "").partition(".")[0]
    wheels = {folder for site in _sites() for folder in glob.glob(f"{glob.escape(site)}/nvidia/*/include")}
    whole = sorted(folder for folder in wheels if folder.endswith(f"/cu{major}/include"))
    apart = sorted(folder for folder in wheels if not re.search(r"/cu\d+/include$", folder))
    for folders in toolkit, whole, apart:
        runtime, crt = (_first_with(folders, name) for name in ("cuda_runtime_api.h", "crt/host_defines.h"))
        if runtime and crt and major in ("", str(_number(runtime, "CUDART_VERSION") // 1000)):
            folders = [each for folder in folders for each in (folder, f"{folder}/cccl") if os.path.isdir(each)]
            return tuple(folder for folder in folders if folder != "/usr/include")
    raise Unsupported(f'the headers of PyTorch\'s CUDA are not here; pip install "kiln-jit[cu{major or 13}]"')


def _toolkit() -> str | None:
    """A PyTorch for the CPU looks for none."""
    return pytorch.CUDA_HOME or os.environ.get("CUDA_HOME")


def _sites() -> list[str]:
    return [str(TORCH.parent), sysconfig.get_path("purelib"), str(HERE.parents[1])]


def _first_with(folders: Sequence[str], name: str) -> Path | None:
    return next((Path(folder, name) for folder in folders if Path(folder, name).exists()), None)


def torch_macros(with_cuda: bool) -> list[str]:
    abi = f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}"
    # A PyTorch for the CPU has all but one of the headers for CUDA.
    lacks_one = with_cuda and not (TORCH_HEADERS / "c10/cuda/impl/cuda_cmake_macros.h").exists()
    return [abi, "-DTORCH_API_INCLUDE_EXTENSION_H", *["-DC10_CUDA_NO_CMAKE_CONFIGURE_FILE"] * lacks_one]


def loaded_library(name: str) -> str | None:
    """The file of a library that this process has loaded, by its name for -l. Wheels lack the links that -l needs."""
    with open("/proc/self/maps", encoding="utf-8", errors="surrogateescape") as maps:
        found = re.search(rf" (/.*/lib{re.escape(name)}\.so[.\d]*)$", maps.read(), re.MULTILINE)
    return found[1] if found else None


def cuda_library_folders() -> list[str]:
    home = _toolkit()
    return [folder for name in ("lib64", "lib") if home and os.path.isdir(folder := f"{home}/{name}")]
