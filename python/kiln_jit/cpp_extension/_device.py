"""The device half of one .cu file: the kernels that its host half names, as fatbins."""

from __future__ import annotations

import os
import re
import struct
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from .. import _core
from .._errors import CompileError, Error
from .._parameter import Parameter
from .._program import Program
from . import _architectures, _install
from ._host import HostObject
from ._refusal import Rejected, Unsupported
from ._source import Source
from ._symbols import demangled, split_signature

_LEAST_IN_A_MODULE = 6


@dataclass
class Module:
    fatbin: bytes
    symbols: list[str]
    """For the host object's next kernels, and then for each of its variables."""
    sizes: list[list[int] | None]
    """Of each kernel's parameters, if they are known."""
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


def _names_of(kernels: dict[str, str], casts_all: bool) -> list[str]:
    """A cast picks among overloads."""
    signatures = [split_signature(signature) for signature in kernels.values()]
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


def _bare_name(signature: str) -> str:
    """Without the namespaces that differ between the halves: NVRTC's for a file, and the standard library's."""
    return re.sub(r"\b(?:_\w+::|cuda::(?=std::))| ", "", split_signature(signature)[0])


def _symbol_of_variable(name: str, code: bytes) -> str:
    """NVRTC puts a file's own variables into a namespace of its own. It drops a constant that it has folded."""
    last = re.escape(name.rpartition("::")[2].encode())
    pattern = rb"(?<=\0)(\w*%b\w*)(?=\0)" if code.startswith(b"\x7fELF") else rb"\.(?:global|const) [^\n;=]* (\w*%b\w*)"
    texts = demangled([found.decode() for found in re.findall(pattern % last, code)])
    return next((symbol for symbol, text in texts.items() if _bare_name(text) == _bare_name(name)), "")


def _fatbin(images: dict[str, bytes]) -> bytes:
    """Each entry has a header, which for PTX points to the assembler's options. There are none."""
    entries = b""
    for arch, code in images.items():
        is_ptx, number, suffix = _architectures.parts_of(arch)
        padded = code + bytes(8 - len(code) % 8)
        flags = 0x11 | {"": 0, "a": 1 << 20, "f": 1 << 21}[suffix]  # for 64-bit Linux
        version = re.search(rb"\.version (\d+)\.(\d+)", code) if is_ptx else None
        major, minor = map(int, version.groups()) if version else (1, 8)
        kind, options_at, options = (1, 64, struct.pack("<I12x", 72)) if is_ptx else (2, 0, b"")
        entries += struct.pack("<HHIQ4xI", kind, 0x101, 64 + len(options), len(padded), options_at)
        entries += struct.pack("<HHI8xQ16x", minor, major, number, flags) + options + padded
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(entries)) + entries


def _module(source: Source, host: HostObject, archs: list[str], names: list[str]) -> tuple[Module, bool]:
    """With whether all of these kernels stand alone."""
    program = _program(source, [name for name in names if "<" in name or "(" in name], host.uses_name)
    kernels = [program.kernel(name)._handle() for name in names]
    images, symbols, log = {}, set(), ""
    for arch in archs:
        places = [_core.kernel_place(kernel, arch) for kernel in kernels]
        images[arch], _, log, *_ = _core.kernel_code(kernels[0], arch)
        variables = (_symbol_of_variable(name, images[arch]) for name in host.variables)
        symbols.add((*(symbol for _, symbol in places), *variables))
        if len(symbols) > 1 or len({image for image, _ in places}) > 1:
            raise Unsupported(f"the kernels of {source.name} do not make one module that is alike on each device")
    is_part = len(names) < len(host.kernels)
    stand_alone = is_part and all(_core.kernel_stands_alone(kernel, arch) for arch in archs for kernel in kernels)
    described = (_core.kernel_parameters(kernel, archs[0])[0] for kernel in kernels)
    sizes = [None if rows is None else [Parameter(*row).size for row in rows] for rows in described]
    return Module(_fatbin(images), list(symbols.pop()), sizes, log), stand_alone


def _modules(source: Source, host: HostObject, archs: list[str], names: list[str]) -> list[Module]:
    """nvcc makes one module. Many instantiations are compiled in several at once, if nothing could tell."""
    instantiations = sum("<" in name for name in names)
    count = 1 if host.variables else min(len(os.sched_getaffinity(0)), instantiations // _LEAST_IN_A_MODULE)
    if count > 1:
        parts = [names[len(names) * i // count : len(names) * (i + 1) // count] for i in range(count)]
        with ThreadPoolExecutor(count, "kiln extension") as pool:
            built = list(pool.map(lambda part: _module(source, host, archs, part), parts))
        if all(stand_alone for _, stand_alone in built):
            return [module for module, _ in built]
    return [_module(source, host, archs, names)[0]]


def _check_agreement(host: HostObject, modules: list[Module]) -> None:
    sizes = (each for module in modules for each in module.sizes)
    for signature, ours, theirs in zip(host.kernels.values(), host.sizes, sizes, strict=True):
        if theirs not in (None, ours):
            raise Unsupported(f"the parameters of {signature} have the sizes {ours} for g++, and {theirs} for NVRTC")
    pairs = zip(host.kernels, (symbol for module in modules for symbol in module.symbols), strict=False)
    renamed = {stub: symbol for stub, symbol in pairs if stub != symbol}
    texts = demangled(renamed.values())
    for stub, symbol in renamed.items():
        if _bare_name(host.kernels[stub]) != _bare_name(texts[symbol]):
            raise Unsupported(f"the kernel {host.kernels[stub]} is {texts[symbol]} to NVRTC")


def build(source: Source, host: HostObject, archs: list[str], casts_all: bool = False) -> list[Module]:
    if not host.kernels and host.variables:
        raise Unsupported(f"{source.name} has device variables and no kernel")
    try:
        modules = _modules(source, host, archs, _names_of(host.kernels, casts_all)) if host.kernels else []
    except (Error, ValueError) as error:
        if not casts_all and re.search(r"is overloaded|which instance of", str(error)):
            return build(source, host, archs, casts_all=True)
        raise (Rejected if isinstance(error, CompileError) else Unsupported)(str(error)) from None
    _check_agreement(host, modules)
    return modules
