"""Program."""

from __future__ import annotations

import os

from . import _core, _dtypes, _errors
from ._cache import Cache
from ._handle import HasHandle, absolute, check_arch, text, texts
from ._kernel import Kernel
from ._variable import ProgramVariable, StructVariables

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping
    from typing import Any, Literal

    from ._handle import Path

_ARCH_SPECIFIC = _LINK_LTO = 1
_ARCH_WITHOUT_GPU = "sm_90"
_READINGS = {None: 0, "nvcc": 2, "nvrtc": 4}
_CODE_KINDS = {"cubin": 1, "ptx": 2, "lto-ir": 3}
_CODE_SUFFIXES = (".cubin", ".fatbin", ".ptx", ".a", ".o", ".ltoir")


class Program(HasHandle):
    """CUDA C++ with its options and headers, or code that is already compiled. Making one compiles nothing.

    Args:
        source: the text. Give this, path or code.
        path: a source file, whose quoted includes are found beside it; or a .cubin, .fatbin or .ptx file.
        code: a cubin, a fatbin or PTX.
        name: for diagnostics.
        options: as for nvcc or NVRTC, such as ["-DTILE=32", "--use_fast_math"].
        headers: the text of headers, by the name that #include uses.
        kernels: instantiations to compile with the kernels that are no templates, into one module.
        arch_specific: build for the device's own suffix, as sm_90a on sm_90.
        reading: by default, a source means what it means to nvcc, unless it shows that it was written for NVRTC.
            "nvcc" or "nvrtc" forces a dialect.
        cache: by default, `Cache.default()`.
    """

    cache: Cache

    def __init__(
        self,
        source: str | bytes | None = None,
        *,
        path: Path | None = None,
        code: bytes | None = None,
        name: str | None = None,
        options: Iterable[str | Path] = (),
        headers: Mapping[str, str | bytes] | None = None,
        kernels: Iterable[str] = (),
        arch_specific: bool = False,
        reading: Literal["nvcc", "nvrtc"] | None = None,
        cache: Cache | None = None,
    ) -> None:
        if sum(given is not None for given in (source, path, code)) != 1:
            raise TypeError("Program takes exactly one of source, path= and code=")
        for given in source, code:
            if isinstance(given, os.PathLike) or (isinstance(given, str) and _is_file_name(given)):
                raise TypeError(f"that is a file's name, not its content; write Program(path={os.fspath(given)!r})")
        if code is not None and not len(code):
            raise ValueError("code= is empty")
        if headers is not None and not hasattr(headers, "items"):
            raise TypeError(f"headers= wants a dict from names to text, but got {headers!r:.80}")
        if reading not in _READINGS:
            raise ValueError(f'reading= wants "nvcc", "nvrtc" or None, but got {reading!r}')
        description = {
            "name": name,
            "source": None if source is None else text("the source", source),
            "code": None if code is None else code.encode() if isinstance(code, str) else bytes(memoryview(code)),
            "path": absolute(path),
            "options": texts("options", options),
            "headers": tuple((text("a header's name", n), text(f"header {n}", t)) for n, t in (headers or {}).items()),
            "kernels": texts("kernels", kernels),
            "flags": (_ARCH_SPECIFIC if arch_specific else 0) | _READINGS[reading],
        }
        self.__setstate__((cache or Cache.default(), description))

    @classmethod
    def link(
        cls,
        *parts: Program | Path | bytes,
        name: str | None = None,
        options: Iterable[str] = (),
        lto: bool = False,
        cache: Cache | None = None,
    ) -> Program:
        """A program linked from parts, each of which is built and cached on its own.

        Args:
            parts: programs; .cu files; or cubins, fatbins, PTX, LTO-IR, objects and static libraries, as paths or
                bytes. Templates are instantiated in the first part that is source.
            options: for nvJitLink.
            lto: optimise across the parts: a slower link, and often a faster kernel.
            cache: by default, that of the programs.
        """
        cache = cache or next((part.cache for part in parts if isinstance(part, Program)), None) or Cache.default()
        fragments = tuple(_fragment(part, cache) for part in parts)
        flags = _LINK_LTO if lto else 0
        return cls._from(
            cache, {"name": name, "parts": fragments, "options": texts("options", options), "flags": flags}
        )

    @classmethod
    def _from(cls, cache: Cache, description: dict[str, Any]) -> Program:
        program = cls.__new__(cls)
        program.__setstate__((cache, description))
        return program

    def __copy__(self) -> Program:
        return self

    def __deepcopy__(self, memo: object) -> Program:
        return self

    def __getstate__(self) -> tuple[Cache, dict[str, Any]]:
        return self.cache, self._description

    def __setstate__(self, state: tuple[Cache, dict[str, Any]]) -> None:
        """The description's values are in the order in which the extension takes them."""
        self.cache, self._description = state
        if not isinstance(self.cache, Cache):
            raise TypeError(f"cache= wants a Cache, but got {self.cache!r}")
        if not isinstance(self._description["name"], str | None):
            raise TypeError(f"name= wants a str, but got {self._description['name']!r}")
        self._handles = {}
        self._kernels: dict[object, Kernel] = {}
        self._named_arch: str | None = None
        self._logs: set[str] = set()
        self._constants: dict[tuple[str, str | None], int | float | bool] = {}
        self._structs = StructVariables()
        self._handle()

    def _open(self) -> object:
        if "parts" not in self._description:
            return self._open_with_one_text()
        name, parts, options, flags = self._description.values()
        fragments = tuple(part._handle() for part in parts)
        return _core.link_program(self.cache._handle(), name, fragments, options, flags)

    def _open_with_one_text(self) -> object:
        """A forked child or a pickle opens the files again, and must find the same."""
        fields = (value for key, value in self._description.items() if key != "digest")
        handle = _core.create_program(self.cache._handle(), *fields)
        digest, options = _core.program_origin(handle)
        if self._description.setdefault("digest", digest) != digest:
            raise _errors.Error(f"the file or a header of {self!r} has changed since it was made; make a new one")
        self._description["options"] = options
        return handle

    def __repr__(self) -> str:
        name = self._description["name"] or os.fsdecode(self._description.get("path") or b"")
        return f"<kiln_jit.Program {name or hex(id(self))}>"

    def _arch_to_inspect(self) -> str | None:
        """One that has been compiled for costs nothing more, and leaves CUDA uninitialised. None is the device's."""
        return self._named_arch or self._arch_of_current_device()

    def _arch_of_current_device(self) -> str | None:
        try:
            return self.cache._locate(None)[1]
        except _errors.Error:
            return _ARCH_WITHOUT_GPU

    def _warn_once(self, log: str) -> None:
        """Each instantiation's compile repeats the program's warnings."""
        if log and log not in self._logs:
            self._logs.add(log)
            _errors.warn_of_compile(log)

    def _fingerprint(self) -> bytes:
        """Of what decides its code, and of its name. It is the same in every process."""
        fields = [
            [part._fingerprint() for part in value] if key == "parts" else value
            for key, value in self._description.items()
            if key not in ("source", "code", "path")
        ]
        return repr(fields).encode()

    def constant(self, expression: str, *, arch: str | None = None) -> int | float | bool:
        """The value of a constant expression, such as "Traits<128>::kSmemSize". It is compiled once, and cached.

        Args:
            arch: by default, that of the current device.
        """
        if not isinstance(expression, str):
            raise TypeError(f"a constant's expression is a str, but got {expression!r}")
        check_arch(arch)
        key = expression, arch or self._arch_of_current_device()
        if key not in self._constants:
            self._constants[key] = _core.program_constant(self._handle(), key[1], expression)
        return self._constants[key]

    @property
    def kernels(self) -> list[str]:
        """The names of the program's kernels and kernel templates, in order. Compiles as needed."""
        return [name for name, _ in _core.program_kernels(self._handle(), self._arch_to_inspect())]

    def code_for_linking(self, arch: str | None = None, kind: Literal["cubin", "ptx", "lto-ir"] = "cubin") -> bytes:
        """The program as relocatable code, which `link` takes as a part. By default it is for the current device."""
        check_arch(arch)
        if kind not in _CODE_KINDS:
            raise ValueError(f'kind= wants "cubin", "ptx" or "lto-ir", but got {kind!r}')
        return _core.program_code(self._handle(), arch, _CODE_KINDS[kind])

    def kernel(self, name: str, *template_arguments: object) -> Kernel:
        """The kernel of that name. This compiles nothing, so a wrong name is reported at first use.

        Args:
            name: such as "saxpy", "ns::fill" or "reduce<float, 256>".
            template_arguments: dtypes of any library, ints, bools, or C++ as a string.
        """
        key = (name, *template_arguments, *map(type, template_arguments))  # True equals 1
        try:
            return self._kernels[key]
        except (KeyError, TypeError):
            pass
        if not isinstance(name, str):
            raise TypeError(f"a kernel's name is a str, but got {name!r}")
        spelt = [_dtypes.spell(argument) for argument in template_arguments]
        whole = f"{name}<{', '.join(spelt)}>" if spelt else name
        kernel = Kernel(self, whole)
        kernel = self._kernels.setdefault(kernel.name, kernel)
        return self._kernels.setdefault(key, kernel)

    def variable(self, name: str) -> ProgramVariable:
        """A __device__, __managed__ or __constant__ variable, such as "ns::table". This compiles nothing."""
        return ProgramVariable(self, name)


def _is_file_name(source: str) -> bool:
    return source.endswith((".cu", ".cuh", *_CODE_SUFFIXES)) and not {"\n", "{", ";"} & set(source)


def _fragment(part: Program | Path | bytes, cache: Cache) -> Program:
    if isinstance(part, str | os.PathLike):
        return Program(path=part, cache=cache)
    if not isinstance(part, Program | bytes):
        raise TypeError(f"each part of a link is a Program, a path or bytes, but got {part!r:.80}")
    return Program(code=part, cache=cache) if isinstance(part, bytes) else part
