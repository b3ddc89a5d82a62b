"""Which of the architectures that nvcc would have built the driver would choose here."""

from __future__ import annotations

import os
import re

import torch
from torch.utils import cpp_extension as pytorch

from ._refusal import Unsupported

_WITHOUT_GPU = "sm_90"


def parts_of(arch: str) -> tuple[bool, int, str]:
    """Whether it is PTX, its number, and its suffix."""
    found = re.fullmatch(r"(sm|compute)_(\d+)([af]?)", arch)
    if not found:
        raise Unsupported(f"kiln does not know the architecture {arch}")
    return found[1] == "compute", int(found[2]), found[3]


def _named(options: list[tuple[str, str]], devices: list[int]) -> list[tuple[str, str]]:
    """Each as what the code is compiled for, and what it is then made into."""
    pairs = []
    for name, value in options:
        if name == "-gencode" and (found := re.fullmatch(r"arch=(\w+),code=(.+)", value)):
            pairs += [(found[1], code) for code in re.findall(r"\w+", found[2])]
        elif name == "-gencode":
            raise Unsupported(f"kiln cannot read -gencode {value}")
    arch = dict(options).get("-arch")
    codes = [code for name, value in options if name == "-code" for code in re.findall(r"\w+", value)]
    if arch == "native":
        return pairs + [(f"compute_{device}", f"sm_{device}") for device in devices]
    if arch:
        virtual = arch.replace("sm_", "compute_")
        pairs += [(virtual, code) for code in codes or (arch, virtual)]
        pairs += [(virtual[:-1], virtual[:-1])] * (not codes and arch != virtual and not arch[-1].isdigit())
    return pairs


def _runs_on(code: str, device: int) -> bool:
    is_ptx, number, suffix = parts_of(code)
    if suffix == "a":
        return number == device
    return number <= device and (number // 10 == device // 10 or (is_ptx and not suffix))


def _rank(pair: tuple[str, str]) -> tuple[bool, int, bool]:
    is_ptx, number, suffix = parts_of(pair[1])
    return not is_ptx, number, bool(suffix)


def choose(options: list[tuple[str, str]], words: list[str]) -> tuple[list[str], str]:
    """What kiln is to compile for, and the value of __CUDA_ARCH_LIST__. `words` are the user's flags for nvcc."""
    devices = sorted({10 * major + minor for major, minor in _capabilities()})
    if os.environ.get("TORCH_CUDA_ARCH_LIST", "native") not in ("", "native"):
        options = [
            ("-gencode", flag.removeprefix("-gencode=")) for flag in pytorch._get_cuda_arch_flags(words)
        ] + options
    elif not any("arch" in word for word in words):
        options = [("-arch", f"sm_{device}") for device in devices[-1:]] + options
        options += [("-gencode", f"arch=compute_{device},code=sm_{device}") for device in devices]
    elif not options:
        raise Unsupported('a flag has "arch" in it, so PyTorch would leave the architecture to nvcc')
    pairs = _named(options or [("-arch", _WITHOUT_GPU)], devices) or _named([("-arch", _WITHOUT_GPU)], devices)
    fitting = [[pair for pair in pairs if _runs_on(pair[1], device)] for device in devices]
    # If none runs here, each launch is to fail as it would have.
    chosen = {max(each, key=_rank) for each in fitting if each} or {max(pairs, key=_rank)}
    numbers = sorted({10 * parts_of(virtual)[1] for virtual, _ in pairs})
    # NVRTC makes a cubin only of what it compiled for. The driver makes any other from the PTX.
    archs = {code if parts_of(code)[1:] == parts_of(virtual)[1:] else virtual for virtual, code in chosen}
    return sorted(archs), ",".join(map(str, numbers))


def _capabilities() -> list[tuple[int, int]]:
    return [torch.cuda.get_device_capability(index) for index in range(torch.cuda.device_count())]
