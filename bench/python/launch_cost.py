#!/usr/bin/env python3
"""What a launch costs the calling thread, from Python, beside cuLaunchKernel from C.

Needs a GPU, cc, PyTorch, Triton, CuPy and cuda.core.

Every launcher runs the same sum, with three arrays and an integer. They take turns, and in each round each queues a
burst that is too short to fill the driver's queue. A ratio is the median of the rounds' ratios. The peers get their
best case: whatever they need besides the arrays is made before the clock starts.
"""

import argparse
import ctypes
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cupy
import kiln_jit as kiln
import numpy
import torch
import triton
import triton.language as tl
from cuda import core

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from report import Report

SOURCE = """
extern "C" __global__ void add(const float *a, const float *b, float *sum, int n)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n)
        sum[i] = a[i] + b[i];
}

struct Arrays { const float *a, *b, *unused; float *sum; };
extern "C" __global__ void add_struct(Arrays p) { p.sum[threadIdx.x] = p.a[threadIdx.x] + p.b[threadIdx.x]; }
"""
N, BURST = 128, 200
RAW, KILN, KILN_CUPY, CUPY = "cuLaunchKernel from C", "kiln, torch tensors", "kiln, CuPy arrays", "CuPy, its own arrays"
KILN_DICT, OPERATOR, TORCH = "kiln, a dict of four tensors", "kiln.torch_op", "torch.mul"
TARGETS = {KILN: 1.25, KILN_CUPY: 1.35, KILN_DICT: 1.6}
Burst = Callable[[], None]


def from_c(a: Any, b: Any, out: Any) -> Burst:
    with tempfile.TemporaryDirectory() as scratch:
        library = f"{scratch}/raw_launch.so"
        source = Path(__file__).with_name("raw_launch.c")
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", source, "-o", library], check=True)
        launch_many = ctypes.CDLL(library).launch_many
    launch = ctypes.CDLL("libcuda.so.1").cuLaunchKernel
    kernel = cupy.RawKernel(SOURCE, "add")
    stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
    pointers = [ctypes.c_void_p(tensor.data_ptr()) for tensor in (a, b, out)]

    def burst() -> None:
        if result := launch_many(launch, ctypes.c_void_p(kernel.kernel.ptr), stream, *pointers, N, BURST):
            raise RuntimeError(f"cuLaunchKernel returned {result}")

    return burst


def with_kiln(a: Any, b: Any, out: Any) -> Burst:
    add = kiln.Program(SOURCE).kernel("add")

    def burst() -> None:
        for _ in range(BURST):
            add(a, b, out, N, grid=1, block=N)

    return burst


def with_dict(a: Any, b: Any, out: Any) -> Burst:
    add, unused = kiln.Program(SOURCE).kernel("add_struct"), torch.empty_like(a)

    def burst() -> None:
        for _ in range(BURST):
            add({"a": a, "b": b, "unused": unused, "sum": out}, grid=1, block=N)

    return burst


def operators(a: Any, b: Any) -> dict[str, Burst]:
    """Each allocates its output."""
    kernel = kiln.Program(SOURCE).kernel("add")

    @kiln.torch_op("bench::add")
    def add(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
        out, n = torch.empty_like(a), a.numel()
        kernel(a, b, out, n, grid=(n + N - 1) // N, block=N)
        return out

    def calling(function: Callable[[Any, Any], Any]) -> Burst:
        def burst() -> None:
            for _ in range(BURST):
                function(a, b)

        return burst

    if not torch.equal(add(a, b), a + b):
        sys.exit(f"{OPERATOR} gave a wrong answer")
    return {OPERATOR: calling(add), TORCH: calling(torch.mul)}


def with_cupy(a: Any, b: Any, out: Any) -> Burst:
    add, n, block = cupy.RawKernel(SOURCE, "add"), numpy.int32(N), (N,)

    def burst() -> None:
        for _ in range(BURST):
            add((1,), block, (a, b, out, n))

    return burst


def with_cuda_core(a: Any, b: Any, out: Any) -> Burst:
    device = core.Device()
    device.set_current()
    code = core.Program(SOURCE, "c++", core.ProgramOptions(arch=f"sm_{device.arch}")).compile("cubin")
    add, config, n = code.get_kernel("add"), core.LaunchConfig(grid=1, block=N), numpy.int32(N)
    handle = torch.cuda.current_stream().cuda_stream
    stream = core.Stream.from_handle(handle) if handle else device.default_stream

    def burst() -> None:
        for _ in range(BURST):
            core.launch(stream, config, add, a.data_ptr(), b.data_ptr(), out.data_ptr(), n)

    return burst


@triton.jit
def triton_add(a, b, out, n, block: tl.constexpr):  # type: ignore[no-untyped-def]
    i = tl.program_id(0) * block + tl.arange(0, block)
    tl.store(out + i, tl.load(a + i, mask=i < n) + tl.load(b + i, mask=i < n), mask=i < n)


def with_triton(a: Any, b: Any, out: Any) -> Burst:
    add = triton_add[(1,)]

    def burst() -> None:
        for _ in range(BURST):
            add(a, b, out, N, N)

    return burst


def with_compile_kernel(a: Any, b: Any, out: Any) -> Burst:
    add, block = torch.cuda._compile_kernel(SOURCE, "add"), (N, 1, 1)

    def burst() -> None:
        for _ in range(BURST):
            add((1, 1, 1), block, [a, b, out, N])

    return burst


def checked_launchers() -> dict[str, Burst]:
    """Each has run once, and given the right answer."""
    tensors = a, b, out = [torch.rand(N, device="cuda") for _ in range(3)]
    arrays = [cupy.from_dlpack(tensor) for tensor in tensors]
    launchers = {
        RAW: from_c(*tensors),
        KILN: with_kiln(*tensors),
        KILN_CUPY: with_kiln(*arrays),
        KILN_DICT: with_dict(*tensors),
        CUPY: with_cupy(*arrays),
        "cuda.core, the tensors' addresses": with_cuda_core(*tensors),
        "Triton": with_triton(*tensors),
        "torch.cuda._compile_kernel": with_compile_kernel(*tensors),
    }
    for name, burst in launchers.items():
        out.zero_()
        burst()
        if not torch.equal(out, a + b):
            sys.exit(f"{name} gave a wrong answer")
    return launchers | operators(a, b)


def measure(report: Report, stream_name: str, rounds: int) -> None:
    launchers = checked_launchers()
    names = list(launchers)
    times: dict[str, list[float]] = {name: [] for name in names}
    for turn in range(rounds):
        first = turn % len(names)
        for name in names[first:] + names[:first]:
            torch.cuda.synchronize()
            start = time.perf_counter()
            launchers[name]()
            times[name].append((time.perf_counter() - start) / BURST * 1e6)

    def ratio(name: str, baseline: str) -> float:
        return statistics.median(ours / theirs for ours, theirs in zip(times[name], times[baseline], strict=True))

    report.add(f"{stream_name}: {RAW}", statistics.median(times[RAW]), "us")
    for name in names[1:]:
        report.add(f"{stream_name}: {name}", ratio(name, RAW), "x", at_most=TARGETS.get(name))
    report.add(f"{stream_name}: {KILN}, as a share of CuPy's", ratio(KILN, CUPY), "x", at_most=0.7)
    report.add(f"{stream_name}: {OPERATOR}, over {TORCH}", ratio(OPERATOR, TORCH), "x", at_most=1.5)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=105)
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()

    report = Report(f"launches from Python, on {torch.cuda.get_device_name()}", arguments.json)
    measure(report, "default stream", arguments.rounds)
    stream = cupy.cuda.Stream(non_blocking=True)
    with stream, torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr)):
        measure(report, "created stream", arguments.rounds)
    report.finish()


if __name__ == "__main__":
    main()
