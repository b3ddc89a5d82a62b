#!/usr/bin/env python3
"""kiln's load_inline beside PyTorch's, on the same sources. Needs a GPU, PyTorch, nvcc, g++ and ninja.

Each process has imported both builders and started CUDA before the clock starts. A time runs from the call of
load_inline to a checked result. Every cache starts empty. PyTorch's long series run side by side.
"""

# ruff: noqa: E402
import argparse
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

# Or importing the builder would start CUDA, and no forked child could.
os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"

import torch
from kiln_jit import cpp_extension as ours
from torch.utils import cpp_extension as theirs

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from report import Report

SOURCES = {
    "small": """
__global__ void scale(const float *x, float *y, int n)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n)
        y[i] = x[i] * FACTOR;
}

torch::Tensor run(torch::Tensor x)
{
    TORCH_CHECK(x.is_cuda() && x.is_contiguous(), "x must be contiguous, and on a GPU");
    auto y = torch::empty_like(x);
    scale<<<(x.numel() + THREADS - 1) / THREADS, THREADS>>>(x.data_ptr<float>(), y.data_ptr<float>(), x.numel());
    return y;
}
""",
    "dispatch": """
template <class T> __global__ void scale(const T *x, T *y, int n)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n)
        y[i] = x[i] * T(FACTOR);
}

torch::Tensor run(torch::Tensor x)
{
    auto y = torch::empty_like(x);
    AT_DISPATCH_FLOATING_TYPES_AND_HALF(x.scalar_type(), "run", [&] {
        scale<<<x.numel() / THREADS + 1, THREADS>>>(x.data_ptr<scalar_t>(), y.data_ptr<scalar_t>(), x.numel());
    });
    return y;
}
""",
}
SOURCES["unedited"] = SOURCES["small"]
TRIALS = 5
Version = tuple[int, int]


def build(builder: str, kind: str, version: Version) -> Any:
    source = SOURCES[kind].replace("FACTOR", str(version[0])).replace("THREADS", str(version[1]))
    load_inline: Callable[..., Any] = ours.load_inline if builder == "kiln" else theirs.load_inline
    return load_inline(f"{kind}_{builder}", "torch::Tensor run(torch::Tensor);", source, functions=["run"])


def first_results(builder: str, kind: str, versions: list[Version]) -> list[float]:
    x, times = torch.ones(1024, device="cuda"), []
    x.sum().item()
    for version in versions:
        start = time.perf_counter()
        total = build(builder, kind, version).run(x).sum().item()
        times.append(1000 * (time.perf_counter() - start))
        assert total == 1024 * version[0]
    return times


def call_costs(version: Version) -> dict[str, float]:
    x = torch.ones(1024, device="cuda")
    launchers = {builder: build(builder, "unedited", version).run for builder in ("kiln", "PyTorch")}
    times: dict[str, list[float]] = {builder: [] for builder in launchers}
    for _ in range(101):
        for builder, run in launchers.items():
            torch.cuda.synchronize()
            start = time.perf_counter()
            for _ in range(500):
                run(x)
            times[builder].append((time.perf_counter() - start) * 1e6 / 500)
    return {builder: statistics.median(each) for builder, each in times.items()}


def in_new_processes(*calls: tuple[Any, ...]) -> list[Any]:
    pools = [ProcessPoolExecutor(1, multiprocessing.get_context("fork")) for _ in calls]
    started = [pool.submit(*call) for pool, call in zip(pools, calls, strict=True)]
    for pool in pools:
        pool.shutdown()
    return [each.result() for each in started]


def kiln_times(kind: str, versions: list[Version]) -> list[float]:
    times: list[float] = in_new_processes((first_results, "kiln", kind, versions))[0]
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true")
    report = Report("PyTorch extensions", parser.parse_args().json)

    def compare(what: str, kiln: list[float], pytorch: list[float], target: float | None = None) -> None:
        report.add(f"{what}: PyTorch", statistics.median(pytorch), "ms")
        report.add(f"{what}: kiln", statistics.median(kiln), "ms")
        report.add(f"{what}: faster by", statistics.median(pytorch) / statistics.median(kiln), "times", at_least=target)

    first, edits = (1, 256), [(factor, 256) for factor in range(2, 2 + TRIALS)]
    series = {"small": [first, edits[0]], "dispatch": [first, edits[0]], "unedited": [first]}
    small, dispatch, _ = in_new_processes(*((first_results, "PyTorch", *each) for each in series.items()))
    cold = []
    for trial in range(3):
        os.environ["KILN_CACHE_DIR"] += str(trial)
        cold += kiln_times("small", [first])
    compare("an edited kernel", kiln_times("small", [first, *edits])[1:], small[1:], 150)
    compare("with AT_DISPATCH", kiln_times("dispatch", [first, *edits])[1:], dispatch[1:], 60)
    launchers = [(100 + trial, 32 << trial) for trial in range(TRIALS + 1) if 32 << trial != first[1]]
    compare("kernel and launcher edited", kiln_times("small", [first, *launchers])[1:], small[1:])
    compare("the first call on a machine", cold, small[:1], 15)
    kiln_times("unedited", [first])
    unchanged = {
        builder: [in_new_processes((first_results, builder, "unedited", [first]))[0][0] for _ in range(TRIALS)]
        for builder in ("kiln", "PyTorch")
    }
    compare("unchanged, in a new process", unchanged["kiln"], unchanged["PyTorch"], 10)
    costs = in_new_processes((call_costs, first))[0]
    for builder, cost in costs.items():
        report.add(f"a call of the launcher: {builder}", cost, "us")
    report.add("a call of the launcher: kiln over PyTorch", costs["kiln"] / costs["PyTorch"], "times", at_most=1.1)
    report.finish()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as caches:
        for variable in "KILN_CACHE_DIR", "CUDA_CACHE_PATH", "TORCH_EXTENSIONS_DIR":
            os.environ[variable] = f"{caches}/{variable}"
        os.environ["KILN_EXTENSION_FALLBACK"] = "0"
        main()
