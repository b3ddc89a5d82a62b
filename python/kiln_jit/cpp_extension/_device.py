"""The device half of one .cu file: one module for each architecture, as nvcc would make, packed as a fatbin."""

from __future__ import annotations

import re
import struct
from collections import Counter
from dataclasses import dataclass

from .. import _core
from .._errors import CompileError, Error
from .._program import Program
from . import _architectures, _install
from ._host import HostObject
from ._refusal import Rejected, Unsupported
from ._source import Source
from ._symbols import demangled, split_signature


@dataclass
class DeviceCode:
    fatbin: bytes
    symbols: list[str]
    """For each of the host object's kernels, and then for each of its variables."""
    log: str


def _program(source: Source, instantiations: list[str], uses_name: bool) -> Program:
    folders = [*[source.directory] * bool(source.directory and source.text is not None)]
    options = [*(f"-I{folder}" for folder in folders), *source.flags.device, "-DTORCH_API_INCLUDE_EXTENSION_H"]
    options += [f"-I{_install.TORCH_HEADERS}", f"-I{_install.TORCH_HEADERS}/torch/csrc/api/include"]
    # Any other name would have the same code.
    options.append(f"-DTORCH_EXTENSION_NAME={source.extension if uses_name else 'extension'}")
    if source.text is None:
        return Program(path=source.name, options=options, kernels=instantiations, reading="nvcc")
    return Program(source.text, name=source.name, options=options, kernels=instantiations, reading="nvcc")


def start_early(source: Source, archs: list[str]) -> None:
    """A file with no template need not wait for the host half to list its kernels. build() reports any failure."""
    try:
        if not re.search(rb'\btemplate\b|#\s*include\s*"', text := source.read()) and b"__global__" in text:
            program = _program(source, [], uses_name=False)
            for arch in archs:
                _core.program_kernels(program._handle(), arch)
    except (Error, ValueError, OSError):
        pass


def _names_of(kernels: list[str], casts_all: bool) -> list[str]:
    """A cast picks among overloads."""
    signatures = [split_signature(demangled(symbol)) for symbol in kernels]
    counts = Counter(name for name, _ in signatures)
    if len(set(signatures)) < len(signatures):
        raise Unsupported("two kernels differ only in an unnamed namespace")
    names = []
    for name, parameters in signatures:
        if re.search(r"&(?:, |\)$)", re.sub(r"<.*>|(?<=.)\([^()]*\)(?=.)", "", parameters)):
            raise Unsupported(f"the kernel {name} takes a reference")
        if re.search(r"\{(?:lambda|unnamed)|\)::", name):
            raise Unsupported(f"the kernel {name} is instantiated with a type that has no name outside a function")
        is_cast = counts[name] > 1 or (casts_all and parameters != "()")
        name = re.sub(r"&\((?:\S+ )?([\w:]+(?:<[^()]*>)?)\([^()]*\)\)", r"&\1", name)
        names.append(f"(void (*){parameters}){name}" if is_cast else name)
    return names


def _bare_name(symbol: str) -> str:
    """Without what differs between the halves: NVRTC's namespaces for a file's own names, and the standard library's."""
    return re.sub(r"\b(?:_\w+::|cuda::(?=std::))| ", "", split_signature(demangled(symbol))[0])


def _symbol_of_variable(name: str, code: bytes) -> str:
    """NVRTC puts a file's own variables into a namespace of its own. It drops a constant that it has folded."""
    for found in sorted(set(re.findall(rb"[\w$]{2,}|[A-Za-z]", code)), key=len):
        if name.rpartition("::")[2].encode() in found:
            symbol = found.decode()
            if _bare_name(symbol) == _bare_name(name):
                if b"\0%b\0" % found in code or re.search(rb"\.(?:global|const) [^\n;=]* %b\b" % found, code):
                    return symbol
    return ""


def _fatbin(images: dict[str, bytes]) -> bytes:
    entries = b""
    for arch, code in images.items():
        is_ptx, number, suffix = _architectures.parts_of(arch)
        padded = code + bytes(8 - len(code) % 8)
        flags = 0x11 | {"": 0, "a": 1 << 20, "f": 1 << 21}[suffix]
        version = re.search(rb"\.version (\d+)\.(\d+)", code) if is_ptx else None
        major, minor = map(int, version.groups()) if version else (1, 8)
        entries += struct.pack(
            "<HHIQ8xHHI8xQ16x", 1 if is_ptx else 2, 0x101, 64, len(padded), minor, major, number, flags
        )
        entries += padded
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(entries)) + entries


def _compile(
    source: Source, host: HostObject, archs: list[str], casts_all: bool
) -> dict[str, list[tuple[bytes, str, str]]]:
    """Each kernel's image, symbol and log."""
    names = _names_of(host.kernels, casts_all)
    try:
        program = _program(source, [name for name in names if "<" in name or "(" in name], host.uses_name)
        return {arch: [_core.kernel_code(program.kernel(name)._handle(), arch)[:3] for name in names] for arch in archs}
    except (Error, ValueError) as error:
        if not casts_all and re.search(
            r"is overloaded|which instance of overloaded|which instance of function", str(error)
        ):
            return _compile(source, host, archs, casts_all=True)
        raise (Rejected if isinstance(error, CompileError) else Unsupported)(str(error)) from None


def build(source: Source, host: HostObject, archs: list[str]) -> DeviceCode | None:
    if not host.kernels and not host.variables:
        return None
    if not host.kernels:
        raise Unsupported(f"{source.name} has device variables and no kernel")
    codes = _compile(source, host, archs, casts_all=False)
    images = {arch: each[0][0] for arch, each in codes.items()}
    symbols = {
        (*(symbol for _, symbol, _ in each), *(_symbol_of_variable(name, images[arch]) for name in host.variables))
        for arch, each in codes.items()
    }
    if len(symbols) > 1 or any(image != images[arch] for arch, each in codes.items() for image, _, _ in each):
        raise Unsupported(f"the kernels of {source.name} do not make one module that is alike on each device")
    for stub, (_, symbol, _) in zip(host.kernels, codes[archs[0]], strict=True):
        if _bare_name(stub) != _bare_name(symbol):
            raise Unsupported(f"the kernel {demangled(stub)} is {demangled(symbol)} to NVRTC")
    return DeviceCode(_fatbin(images), list(symbols.pop()), codes[archs[0]][0][2])
