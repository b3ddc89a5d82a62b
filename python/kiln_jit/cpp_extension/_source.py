"""One source file of an extension, with all that decides how it is built."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from . import _install
from ._flags import Flags


@dataclass
class Source:
    name: str
    """An absolute path, or a bare name for text that the caller gave."""
    text: bytes | None
    is_cu: bool
    with_cuda: bool
    flags: Flags
    directory: str | None
    """The caller's build_directory, where text's quoted includes are found."""
    extension: str
    """The value of TORCH_EXTENSION_NAME."""

    def read(self) -> bytes:
        return Path(self.name).read_bytes() if self.text is None else self.text

    def compiler(self) -> str:
        return self.flags.compiler or _install.compiler()

    def system_folders(self) -> list[str]:
        cuda = _install.cuda_headers() if self.with_cuda else ()
        return [*_install.TORCH_FOLDERS, *cuda, _install.PYTHON_HEADERS]

    def is_system(self, path: str) -> bool:
        return path.startswith(("/usr/include/", "/usr/lib/gcc/", *(f"{folder}/" for folder in self.system_folders())))

    def host_flags(self) -> list[str]:
        beside = [f"-iquote{self.directory}"] if self.directory and self.text is not None else []
        kind = [*["-DKILN_CU"] * self.is_cu, *["-DKILN_CUDA"] * self.with_cuda]
        # nvcc rewrites what CUB and CUTLASS say in ways that g++ would not take.
        mode = ["-fPIC", "-w", "-fno-canonical-system-headers", *["-fpermissive"] * self.is_cu]
        return [*_install.torch_macros(self.with_cuda), *kind, *mode, *beside, *self.flags.host]
