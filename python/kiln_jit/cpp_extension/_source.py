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
        return [*_install.torch_headers(), *cuda, _install.PYTHON_HEADERS]

    def host_flags(self) -> list[str]:
        beside = [f"-iquote{self.directory}"] if self.directory and self.text is not None else []
        kind = [*["-DKILN_CU"] * self.is_cu, *["-DKILN_CUDA"] * self.with_cuda]
        return [*_install.torch_macros(self.with_cuda), *kind, "-fPIC", "-w", *["-fpermissive"] * self.is_cu, *beside, *self.flags.host]
