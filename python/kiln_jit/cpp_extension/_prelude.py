"""The headers that stand before a source and in the place of PyTorch's heavy ones, and their precompiled form."""

from __future__ import annotations

import functools
import os
import re
import tempfile
import threading
from pathlib import Path

import torch

from .. import __version__
from . import _install, _kept, _operators
from ._install import HERE, TORCH_HEADERS
from ._refusal import Rejected

END, EXTRAS_END = b"__kiln_prelude_ends", b"__kiln_extras_end"

# The prelude has all that kiln gives of these.
_COVERED = """
    ATen/ATen.h ATen/DeviceGuard.h ATen/Functions.h ATen/NativeFunctions.h ATen/Operators.h ATen/cuda/CUDAContext.h
    torch/all.h torch/script.h torch/serialize/tensor.h torch/torch.h torch/types.h
"""
# These bring Python.h, and with it the overloads of ::exp, ::abs and their kin.
WITH_PYTHON = "pybind11/pybind11.h pybind11/pytypes.h pybind11/stl.h torch/extension.h torch/python.h"

# Headers that those would have brought, by the signs that a source needs them. The heavy ones are precompiled too.
TORCH = ("kiln_own/tensors.h",)
_HEAVY = {
    TORCH: rb"""#\s*include\s*[<"](?:torch|ATen|c10|caffe2|pybind11|THC)/""",
    ("c10/cuda/CUDAGuard.h",): rb"CUDA(?:Stream|MultiStream)?Guard|CUDACachingAllocator",
    ("ATen/cuda/CUDAContextLight.h", "ATen/cuda/Exceptions.h"): (
        rb"\b(?:cublas|cusparse|cusolver)(?!_v2\.h|Lt\.h|\.h)|getCurrentCUDA(?:Blas|Sparse|Solver)|getNumGPUs"
        rb"|get(?:Current)?DeviceProperties|cuda::(?:warp_size|is_available|canDevice|getCUDADevice)|AT_CUDA_\w*CHECK"
    ),
    ("torch/library.h",): rb"TORCH_LIBRARY|torch::Library",
}
_LIGHT = {
    ("cuda.h",): rb"\bCU(?:stream|result|deviceptr|tensorMap|function|module|context)\b",
    ("Python.h",): rb"\bPy(?:Object|Arg_|Module|Long_|Err_|_[A-Z])",
    ("cuda_fp16.h", "cuda_bf16.h"): rb"\b(?:__half|(?:__)?nv_bfloat16)",
    ("chrono", "deque", "list", "queue", "thread"): rb"std::(?:chrono|deque|list|(?:priority_)?queue|(?:this_)?thread)",
    ("ATen/Context.h",): rb"globalContext|manual_seed",
    ("ATen/Parallel.h",): rb"parallel_for|parallel_reduce|et_num_threads",
    ("ATen/TensorIndexing.h",): rb"indexing::|::indexing|\.index(?:_put_)?\(\{",
    ("ATen/TensorUtils.h",): rb"TensorArg|CheckedFrom",
    ("ATen/core/IListRef.h",): rb"\bcat(?:_out)?\(",
    ("ATen/ops/from_blob.h",): rb"f(?:rom|or)_blob",
    ("ATen/ops/tensor.h", "torch/detail/TensorDataContainer.h"): rb"::tensor\s*\(",
    ("ATen/core/op_registration/op_registration.h",): rb"RegisterOperators",
    ("c10/util/accumulate.h",): rb"(?:multiply|sum)_integers",
}

# Host code seldom needs more of these than their namespaces, and some take g++ seconds.
_FOR_DEVICE = {
    "namespace cooperative_groups {}": "cooperative_groups.h cooperative_groups/memcpy_async.h "
    "cooperative_groups/reduce.h cooperative_groups/scan.h",
    "namespace nvcuda { namespace wmma {} }": "mma.h cuda_pipeline.h cuda_pipeline_primitives.h cuda_awbarrier.h",
    "namespace cuda { namespace ptx {} }": "cuda/atomic cuda/barrier cuda/pipeline cuda/ptx",
    "namespace cub {}": "cub/cub.cuh cub/block/block_load.cuh cub/block/block_store.cuh cub/block/block_reduce.cuh "
    "cub/block/block_scan.cuh cub/block/block_radix_sort.cuh cub/warp/warp_reduce.cuh cub/warp/warp_scan.cuh",
    "": "ATen/cuda/Atomic.cuh THC/THCAtomics.cuh ATen/cuda/DeviceUtils.cuh",
}
LEAN = "kiln_lean"

_precompiled: dict[str, int] = {}
_started: set[str] = set()
_room = threading.Semaphore(2)  # Each takes a core and half a gigabyte.


def needs_of(text: bytes, with_cuda: bool) -> frozenset[tuple[str, ...]]:
    usable = {headers: sign for headers, sign in (_HEAVY | _LIGHT).items() if with_cuda or "cuda" not in headers[0]}
    needs = frozenset(headers for headers, sign in usable.items() if re.search(sign, text))
    return needs if TORCH in needs else frozenset()


def _includes(needs: frozenset[tuple[str, ...]], among: dict[tuple[str, ...], bytes]) -> bytes:
    return "".join(f"#include <{name}>\n" for headers in among if headers in needs for name in headers).encode()


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


@functools.cache
def _identity() -> str:
    own = sorted(path for path in HERE.iterdir() if path.suffix in (".py", ".h", ".cpp"))
    return _kept.key_of(__version__, torch.__version__, str(_install.TORCH), _kept.stamp_of(own))


def _shapes_prelude(flag: str, system: set[str]) -> bool:
    """g++ itself passes over a precompiled header in which a macro of the command line occurs."""
    if flag.startswith(("-D", "-U")):
        return bool(re.match(r"-.(_|NDEBUG|(AT|C10|CUDA|KILN|TORCH|USE)_(?!EXTENSION))", flag))
    folder = re.fullmatch(r"-(?:I|isystem|iquote|idirafter)(.*)", flag, re.DOTALL)
    return not folder or (os.path.isdir(folder[1]) and not system.isdisjoint(os.listdir(folder[1])))


def version_of(key: str) -> str | None:
    """Changes with any header that a prelude reads. None if they are not known."""
    record = _kept.find_record(key)
    return _kept.key_of(key, record["stamp"]) if record else None


class Prelude:
    """For one compiler, one set of flags that bear on it, and one set of heavy headers."""

    def __init__(self, compiler: str, flags: list[str], system: list[str], needs: frozenset[tuple[str, ...]]) -> None:
        self.compiler, self.needs = compiler, needs
        self.system = [f"-isystem{folder}" for folder in system]
        forced = {at + step for at, flag in enumerate(flags) if flag == "-include" for step in (0, 1)}
        names = {"ATen", "c10", "torch", "cuda.h", "cuda_runtime.h", "cuda_fp16.h", "math.h", "string.h", "assert.h"}
        self.flags = [flag for at, flag in enumerate(flags) if at not in forced and _shapes_prelude(flag, names)]
        self.key = _kept.key_of(
            _identity(),
            _kept.stamp_of([compiler]),
            _install.compiler_environment(),
            self.flags,
            system,
            _includes(needs, _HEAVY),
        )

    def version(self) -> str | None:
        return version_of(self.key)

    def learn(self, headers: set[str]) -> str:
        _kept.keep_record(self.key, headers)
        return self.version() or _kept.key_of(os.urandom(16))

    def lay_out(self, folder: Path, is_lean: bool = False) -> list[str]:
        """Gives the flags that make g++ read it."""
        for name in _COVERED.split():
            _write(folder / name, b"#include <cassert>\n")
        for name in WITH_PYTHON.split():
            _write(folder / name, b"#include <cassert>\n#include <math.h>\n#include <stdlib.h>\n")
        for text, names in _FOR_DEVICE.items() if is_lean else ():
            for name in names.split():
                _write(folder / LEAN / name, text.encode() + b"\n")
        place = b'#line 1 "%b"' % re.sub(rb'["\\]', rb"\\\g<0>", bytes(TORCH_HEADERS / "ATen/core/TensorBody.h"))
        guarded = b"#ifndef KILN_TENSOR\n#define KILN_TENSOR\n%b\n%b\n#endif\n" % (place, _operators.tensor_class())
        _write(folder / "ATen/core/TensorBody.h", guarded)
        _write(folder / "ATen/MethodOperators.h", b"#include <ATen/core/ATen_fwd.h>\n")
        types = re.sub(rb"#include.*", b"", (TORCH_HEADERS / "torch/csrc/api/include/torch/types.h").read_bytes())
        written = _operators.precompiled().before + b"#include <ATen/TensorOperators.h>\n" + types
        _write(folder / "kiln_written.h", written + _includes(self.needs, _HEAVY))
        _write(
            folder / "kiln_prelude.h",
            b"#define KILN_TORCH\n" * (TORCH in self.needs) + b"#include <kiln_own/prelude.h>\n",
        )
        _write(folder / "kiln_extras.h", b"%b\n%b%b\n" % (END, _includes(self.needs, _LIGHT), EXTRAS_END))
        (folder / "kiln_own").symlink_to(HERE)
        return [
            f"-I{folder}",
            *[f"-I{folder / LEAN}"] * is_lean,
            "-include",
            "kiln_prelude.h",
            "-include",
            "kiln_extras.h",
        ]

    def offer_precompiled(self, folder: Path, version: str) -> None:
        descriptor = None if version in _precompiled else _kept.open_file(version)
        if descriptor is not None and _precompiled.setdefault(version, descriptor) != descriptor:
            os.close(descriptor)
        if version in _precompiled:
            (folder / "kiln_prelude.h.gch").symlink_to(f"/proc/{os.getpid()}/fd/{_precompiled[version]}")

    def precompile_later(self, version: str) -> None:
        """If there is room; a later build asks again. The process waits for this, or a script would never get one."""
        if version not in _precompiled and version not in _started and _room.acquire(blocking=False):
            _started.add(version)
            threading.Thread(target=self._precompile, args=(version,), name="kiln prelude", daemon=False).start()

    def _precompile(self, version: str) -> None:
        try:
            self._make(version)
        finally:
            _room.release()

    def _make(self, version: str) -> None:
        with tempfile.TemporaryDirectory(prefix="kiln-") as name:
            folder, made = Path(name), Path(name, "made.gch")
            command = [self.compiler, self.lay_out(folder)[0], *self.flags, *self.system, "-xc++-header"]
            try:
                _install.run(["nice", *command, "kiln_prelude.h", "-o", made], folder)
            except (Rejected, OSError):
                return  # Builds go on without it.
            if self.version() == version:
                _kept.keep_file(version, made)
                kept = _kept.open_file(version)
                _precompiled[version] = os.open(made, os.O_RDONLY) if kept is None else kept
