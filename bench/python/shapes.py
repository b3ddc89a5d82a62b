#!/usr/bin/env python3
"""A new variant of a CUB kernel in a new process, for each way in which sources vary, beside NVRTC alone. Needs no GPU.

Each variant has a process of its own, which times the way from text to cubin. The first three are not counted, since
kiln learns from them what stays the same. Every cubin's machine code is compared with that of a compile with no header.
"""

import argparse
import ctypes
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from report import Report

CUB = "#include <cub/block/block_reduce.cuh>\n"
KERNEL = """__global__ void sum(int *x)
{
    __shared__ cub::BlockReduce<int, 128>::TempStorage storage;
    *x = cub::BlockReduce<int, 128>(storage).Sum(x[threadIdx.x] * FACTOR);
}
"""
HOST = "#include <vector>\nvoid launch(std::vector<int *> &x) { sum<<<1, 128>>>(x.at(0)); }\n"
DECLARATIONS = "typedef unsigned long long index_t;\nstruct Row { float x, y; };\n"
PADDING = "".join(f"// line {i} of a long generated function\n" for i in range(2500))
WARM_UPS, UNSHARED_VARIANTS = 3, 20
UNSHARED = "a generated header before the include"


class Variant(NamedTuple):
    source: str
    header: str = ""
    option: str = "-DUNUSED"


def variants(factor: int) -> dict[str, Variant]:
    kernel, define = KERNEL.replace("FACTOR", str(factor)), f"#define FACTOR {factor}\n"
    generated, own = f"constexpr int FACTOR = {factor};\n" + PADDING, '#include "own.h"\n'
    return {
        "the kernel, after the includes": Variant(CUB + kernel),
        "the same in a file with host code": Variant(CUB + kernel + HOST),
        "the kernel, with declarations before the include": Variant(DECLARATIONS + CUB + kernel),
        "a -D value": Variant(CUB + KERNEL, option=f"-DFACTOR={factor}"),
        "a #define above the include": Variant(define + CUB + KERNEL),
        "a long generated header after the include": Variant(CUB + own + KERNEL, generated),
        "a header that holds the include and the kernel": Variant(own, "#pragma once\n" + CUB + kernel),
        UNSHARED: Variant(own + CUB + KERNEL, generated),
    }


def with_kiln(variant: Variant, **settings: Any) -> bytes:
    import kiln_jit as kiln

    program = kiln.Program(variant.source, options=["-I.", variant.option], cache=kiln.Cache(**settings))
    return program.kernel("sum").compile("sm_90").data


def with_nvrtc(variant: Variant, library: str, includes: list[str]) -> None:
    nvrtc, program = ctypes.CDLL(library), ctypes.c_void_p()
    words = ["-I.", variant.option, "-arch=sm_90", "--no-cache", *includes]
    options = (ctypes.c_char_p * len(words))(*(word.encode() for word in words))
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), variant.source.replace(HOST, "").encode(), b"k.cu", 0, None, None)
    if nvrtc.nvrtcCompileProgram(program, len(words), options):
        sys.exit("NVRTC alone did not compile it")


def child(way: str, shape: str, factor: str, library: str, *includes: str) -> None:
    variant = variants(int(factor))[shape]
    Path("own.h").write_text(variant.header)
    import kiln_jit  # noqa: F401 (its import is not timed)

    start = time.perf_counter()
    if way == "raw":
        with_nvrtc(variant, library, list(includes))
    else:
        settings: dict[str, Any] = {"directory": "cache"} if way == "kiln" else {"directory": "", "max_pch_bytes": 1}
        Path(f"{way}.cubin").write_bytes(with_kiln(variant, **settings))
    print(json.dumps(time.perf_counter() - start))


def toolkit() -> list[str]:
    """kiln's own NVRTC, and options for its headers."""
    doctor = subprocess.run([sys.executable, "-m", "kiln_jit", "doctor"], capture_output=True, text=True).stdout
    paths = [Path(word.rstrip(",;")) for word in doctor.split() if word.startswith("/")]
    library = next(path for path in paths if path.name.startswith("libnvrtc.so"))
    headers = next(path for path in paths if (path / "cuda_runtime_api.h").exists())
    return [str(library), f"-I{headers}", f"-I{headers}/cccl"]


def run(folder: str, *words: object) -> tuple[float, float]:
    """Seconds of the compile, and of CPU. Workers that end with the process count too, since this one adopts them."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run(
        [sys.executable, __file__, "--child", *map(str, words)], cwd=folder, stdout=subprocess.PIPE, check=True
    )
    while True:
        try:
            os.wait()
        except ChildProcessError:
            break
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return json.loads(done.stdout), after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def measure(report: Report, shape: str, trials: int, nvrtc: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        count = UNSHARED_VARIANTS if shape == UNSHARED else WARM_UPS + trials
        ours, theirs = [], []
        for factor in range(2, 2 + count):
            ours.append(run(folder, "kiln", shape, factor, *nvrtc))
            if shape == UNSHARED or len(ours) > WARM_UPS:
                theirs.append(run(folder, "raw", shape, factor, *nvrtc))
        run(folder, "plain", shape, factor, *nvrtc)
        if Path(folder, "kiln.cubin").read_bytes() != Path(folder, "plain.cubin").read_bytes():
            sys.exit(f"{shape}: the cubin differs from that of a compile with no header")
    if shape == UNSHARED:
        for column, what, target in (0, "wall time", 1.1), (1, "CPU", 1.2):
            ratio = sum(each[column] for each in ours) / sum(each[column] for each in theirs)
            report.add(f"{shape}: {what} of {count}, over raw", ratio, "x", at_most=target)
    else:
        gains = (raw[0] / own[0] for own, raw in zip(ours[WARM_UPS:], theirs, strict=True))
        report.add(f"{shape}: faster than raw by", statistics.median(gains), "x", at_least=4.5)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("shapes", nargs="*", type=int, help="their numbers, from 1 to 8; by default all")
    parser.add_argument("--trials", type=int, default=3)
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()

    pr_set_child_subreaper = 36
    ctypes.CDLL(None).prctl(pr_set_child_subreaper, 1, 0, 0, 0)
    report, nvrtc = Report("what differs between variants", arguments.json), toolkit()
    for number, shape in enumerate(variants(0), 1):
        if number in arguments.shapes or not arguments.shapes:
            measure(report, shape, arguments.trials, nvrtc)
    report.finish()


if __name__ == "__main__":
    child(*sys.argv[2:]) if sys.argv[1:2] == ["--child"] else main()
