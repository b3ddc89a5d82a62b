#!/usr/bin/env python3
"""kiln.Tuner beside Kernel Tuner with its defaults: how soon it ends, how good its winner is, and what it costs later.

Needs a GPU, PyTorch, and the packages kernel_tuner and cuda-bindings.

Each trial is a forked child that has imported every library, started CUDA and made its data before the clock starts.
Every cache is empty, the driver's too. kiln's trials have the machine to themselves. Kernel Tuner uses one core, and
its two series run side by side unless --in-turn is given.
"""

# ruff: noqa: E402
import argparse
import itertools
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

os.environ["CUDA_CACHE_DISABLE"] = "1"
CUDA_HOME = os.environ.setdefault("CUDA_HOME", "/usr/local/cuda")

import kiln_jit as kiln
import numpy
import torch

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from report import Report

SIDE, COUNT = 1024, 1 << 26
Choice = tuple[int, ...]

CUB = """
#include <cub/block/block_load.cuh>
#include <cub/block/block_reduce.cuh>
template <int THREADS, int ITEMS, int LOAD> __global__ void add_up(const int *x, int *total, int n)
{
    using Load = cub::BlockLoad<int, THREADS, ITEMS, cub::BlockLoadAlgorithm(LOAD)>;
    using Reduce = cub::BlockReduce<int, THREADS>;
    __shared__ union { typename Load::TempStorage load; typename Reduce::TempStorage reduce; } storage;
    int start = blockIdx.x * THREADS * ITEMS, mine[ITEMS];
    if (n - start >= THREADS * ITEMS)
        Load(storage.load).Load(x + start, mine);
    else
        Load(storage.load).Load(x + start, mine, n - start, 0);
    __syncthreads();
    int sum = Reduce(storage.reduce).Sum(mine);
    if (threadIdx.x == 0)
        atomicAdd(total, sum);
}
"""


@dataclass
class Work:
    """Kernel Tuner makes a macro of each axis, and takes the block from those named block_size_x and block_size_y."""

    source: str
    name: str
    space: dict[str, list[int]]
    size: tuple[int, ...]
    tile: list[list[str]]  # for each dimension, the axes whose product one block covers
    data: Callable[[Any], list[Any]]
    sooner: float
    options: tuple[str, ...] = ()  # without which Kernel Tuner cannot compile it

    def kernel(self, program: kiln.Program, c: Any) -> kiln.Kernel:
        name = self.name
        for axis in self.space:
            name = name.replace(axis, str(getattr(c, axis)))
        return program.kernel(name)

    def launch(self, c: Any) -> dict[str, Any]:
        tiles = [int(numpy.prod([getattr(c, axis) for axis in axes])) for axes in self.tile]
        grid = [-(-size // tile) for size, tile in zip(self.size, tiles, strict=True)]
        return {"grid": grid, "block": (c.block_size_x, getattr(c, "block_size_y", 1))}

    def on_host(self) -> list[Any]:
        return self.data(numpy.random.default_rng(0))

    def on_device(self) -> list[Any]:
        values = [torch.from_numpy(value).cuda() if value.ndim else int(value) for value in self.on_host()]
        torch.cuda.synchronize()
        return values


WORKS = {
    "tiled": Work(
        source=(Path(__file__).resolve().parents[2] / "examples/tuning/matmul.cu").read_text(),
        name="add_product<float, block_size_x, block_size_y, tile_y, tile_x, tile_k>",
        space={
            "block_size_x": [16],
            "block_size_y": [8, 16],
            "tile_y": [1, 2, 4, 6, 8],
            "tile_x": [1, 2, 4, 6, 8],
            "tile_k": [4, 8, 16, 24, 32],
        },
        size=(SIDE, SIDE),
        tile=[["block_size_x", "tile_x"], ["block_size_y", "tile_y"]],
        data=lambda random: [*random.standard_normal((3, SIDE, SIDE), numpy.float32), *[numpy.int32(SIDE)] * 3],
        sooner=10,
    ),
    "CUB": Work(
        source=CUB,
        name="add_up<block_size_x, per_thread, way_to_load>",
        space={"block_size_x": [64, 128, 256, 512], "per_thread": [2, 4, 8, 16], "way_to_load": [0, 2, 3, 4]},
        size=(COUNT,),
        tile=[["block_size_x", "per_thread"]],
        data=lambda random: [random.integers(-9, 10, COUNT, "int32"), numpy.zeros(1, "int32"), numpy.int32(COUNT)],
        sooner=40,
        options=("--std=c++17", f"-I{CUDA_HOME}/include/cccl"),
    ),
}


def in_child(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as child:
        return child.submit(function, *arguments, **keywords).result()


def with_kiln(title: str, sealed: bool = False, **settings: Any) -> SimpleNamespace:
    work = WORKS[title]
    arguments = work.on_device()
    marks: list[float] = []
    began = time.perf_counter()
    cache = kiln.Cache(**settings)
    if sealed:
        cache.seal()
    program = kiln.Program(work.source, cache=cache)
    tuner = kiln.Tuner(
        space=work.space,
        kernel=lambda c, *_: work.kernel(program, c),
        launch=lambda c, *_: work.launch(c),
        key=lambda *_: title,
        progress=lambda *_: marks.append(time.perf_counter() - began),
    )
    tuner(*arguments)
    torch.cuda.synchronize()
    seconds = time.perf_counter() - began
    tuning = tuner.tune(*arguments)
    if dropped := [row for row in tuning if row["state"] != "timed"]:
        raise RuntimeError(f"kiln dropped {dropped[0]}")
    return SimpleNamespace(
        seconds=seconds,
        marks=marks,
        best=tuple(vars(tuning.best).values()),
        trials=tuning.trials,
        compiles=cache.stats()["compiles"],
        arch="sm_{}{}".format(*torch.cuda.get_device_capability()),
    )


def with_kernel_tuner(title: str) -> SimpleNamespace:
    import kernel_tuner

    work = WORKS[title]
    arguments = work.on_host()
    torch.zeros(1, device="cuda").item()
    grid = dict(zip(("grid_div_x", "grid_div_y"), work.tile, strict=False))
    began = time.perf_counter()
    # NVCUDA is the back end that it picks by default. Naming it lets it take a template as it is.
    results, environment = kernel_tuner.tune_kernel(
        work.name,
        work.source,
        work.size,
        arguments,
        work.space,
        compiler_options=list(work.options),
        lang="NVCUDA",
        quiet=True,
        **grid,
    )
    seconds = time.perf_counter() - began
    if sum(isinstance(row.get("time"), float) for row in results) != numpy.prod([*map(len, work.space.values())]):
        raise RuntimeError("Kernel Tuner did not time every configuration")
    return SimpleNamespace(
        seconds=seconds,
        compiling=environment["total_compile_time"] / 1000,
        best=tuple(environment["best_config"][axis] for axis in work.space),
    )


def exhaustive(title: str, directory: str, rounds: int) -> dict[Choice, float]:
    """The median microseconds of every configuration, in turns and with a cold L2 cache, by PyTorch's events."""
    work = WORKS[title]
    arguments, program = work.on_device(), kiln.Program(work.source, cache=kiln.Cache(directory))
    choices = list(itertools.product(*work.space.values()))
    configurations = [SimpleNamespace(**dict(zip(work.space, choice, strict=True))) for choice in choices]
    launches = [(work.kernel(program, c), work.launch(c)) for c in configurations]
    program.cache.warm([kernel for kernel, _ in launches])
    flush = torch.empty(4 * torch.cuda.get_device_properties(0).L2_cache_size, dtype=torch.uint8, device="cuda")
    events = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in choices]
    times = []
    for turn in range(rounds):
        torch.cuda._sleep(2_000_000)  # so that the host is ahead of the device
        for index in numpy.random.default_rng(turn).permutation(len(choices)):
            (kernel, shape), (before, after) = launches[index], events[index]
            flush.zero_()
            before.record()
            kernel(*arguments, **shape)
            after.record()
        torch.cuda.synchronize()
        times.append([1000 * before.elapsed_time(after) for before, after in events])
    return dict(zip(choices, numpy.median(times, axis=0).tolist(), strict=True))


def call_cost(directory: str, rounds: int = 201, calls: int = 200) -> tuple[float, float]:
    """A tuned call over the same by hand, and the microseconds of the latter."""
    source = """template <class T, int ITEMS> __global__ void scale(T *x, int n) {
        for (int i = (blockIdx.x * blockDim.x + threadIdx.x) * ITEMS, end = min(n, i + ITEMS); i < end; i++) x[i] *= -1;
    }"""
    program = kiln.Program(source, cache=kiln.Cache(directory))

    def launch(c: Any, x: Any, n: int) -> dict[str, Any]:
        return {"grid": -(-n // (c.items * c.threads)), "block": c.threads}

    def key(x: Any, n: int) -> object:
        return x.dtype, n.bit_length()

    tuner = kiln.Tuner(
        space={"items": [1, 2, 4, 8], "threads": [128, 256, 512]},
        kernel=lambda c, x, n: program.kernel("scale", x.dtype, c.items),
        launch=launch,
        key=key,
        progress=False,
    )
    x, n = torch.ones(1024, device="cuda"), 1024
    c = tuner.best(x, n)
    kernel = program.kernel("scale", x.dtype, c.items)

    def tuned() -> None:
        for _ in range(calls):
            tuner(x, n)

    def by_hand() -> None:
        for _ in range(calls):
            key(x, n)
            kernel(x, n, **launch(c, x, n))

    def seconds_of(loop: Callable[[], None]) -> float:
        torch.cuda.synchronize()
        began = time.perf_counter()
        loop()
        return time.perf_counter() - began

    pairs = [(seconds_of(tuned), seconds_of(by_hand)) for _ in range(rounds)]
    return statistics.median(a / b for a, b in pairs), 1e6 * statistics.median(b for _, b in pairs) / calls


def measure_reuse(report: Report, title: str, first: SimpleNamespace, directory: str) -> None:
    bundle = f"{directory}.bundle"
    command = ["bundle", "--record", f"{directory}.record", "--arch", first.arch, "-o", bundle]
    environment = {**os.environ, "KILN_CACHE_DIR": directory}
    subprocess.run([sys.executable, "-m", "kiln_jit", *command], env=environment, check=True, stdout=sys.stderr)
    for where, later in {
        "a second process": in_child(with_kiln, title, directory=directory),
        "only the bundle, sealed": in_child(with_kiln, title, sealed=True, directory="", bundles=[bundle]),
    }.items():
        if later.best != first.best:
            raise RuntimeError(f"{where} has another winner")
        report.add(f"{title}, {where}: trials", later.trials, "", at_most=0)
        report.add(f"{title}, {where}: compiles", later.compiles, "", at_most=0)
        report.add(f"{title}, {where}: until the first result", 1000 * later.seconds, "ms")


def measure_kiln(report: Report, title: str, folder: str, runs: int, rounds: int) -> tuple[float, dict[Choice, float]]:
    directories = [f"{folder}/{title}-{run}" for run in range(runs)]
    trials = [in_child(with_kiln, title, directory=each, record=f"{each}.record") for each in directories]
    times = in_child(exhaustive, title, directories[0], rounds)
    fastest = min(times.values())
    report.add(f"{title}: the best of {len(times)} configurations, in an exhaustive run", fastest, "us")
    report.add(f"{title}: the median configuration", statistics.median(times.values()), "us")
    report.add(f"{title}: configurations within 1.02 of the best", sum(t <= 1.02 * fastest for t in times.values()), "")
    for run, trial in enumerate(trials, 1):
        report.add(f"{title}, kiln's run {run}: time to tune", trial.seconds, "s")
        report.add(f"{title}, kiln's run {run}: winner over the best", times[trial.best] / fastest, "x", at_most=1.02)
    usual = sorted(trials, key=lambda trial: trial.seconds)[(runs - 1) // 2]
    report.add(f"{title}, kiln's median run: until the first result", usual.marks[0], "s")
    report.add(f"{title}, kiln's median run: until half have one", usual.marks[len(times) // 2], "s")
    report.add(f"{title}, kiln's median run: until the race", usual.marks[-1], "s")
    report.add(f"{title}, kiln's median run: trials", usual.trials, "")
    report.add(f"{title}, kiln's median run: compiles", usual.compiles, "")
    measure_reuse(report, title, trials[0], directories[0])
    return usual.seconds, times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--works", nargs="+", choices=WORKS, default=list(WORKS))
    parser.add_argument("--runs", type=int, default=5, help="of kiln; Kernel Tuner, which takes minutes, gets one")
    parser.add_argument("--rounds", type=int, default=101, help="of the exhaustive run")
    parser.add_argument("--small", action="store_true", help="two configurations of each, to try the benchmark out")
    parser.add_argument("--alone", action="store_true", help="leave Kernel Tuner out")
    parser.add_argument("--in-turn", action="store_true", help="run Kernel Tuner's series one after the other")
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    for work in WORKS.values() if arguments.small else ():
        work.space = {axis: values[: 2 if i == 1 else 1] for i, (axis, values) in enumerate(work.space.items())}

    report = Report("tuning", arguments.json)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        ours = {
            title: measure_kiln(report, title, folder, arguments.runs, arguments.rounds) for title in arguments.works
        }
        ratio, by_hand = in_child(call_cost, f"{folder}/call")
    report.add("a launch by hand, with its key and launch called", by_hand, "us")
    report.add("a tuned call over that", ratio, "x", at_most=1.15)

    if not arguments.alone:
        with ProcessPoolExecutor(1 if arguments.in_turn else len(ours), multiprocessing.get_context("fork")) as pool:
            theirs = list(pool.map(with_kernel_tuner, ours))
        for (title, (seconds, times)), peer in zip(ours.items(), theirs, strict=True):
            report.add(f"{title}, Kernel Tuner: time to tune", peer.seconds, "s")
            report.add(f"{title}, Kernel Tuner: of that, compiling", peer.compiling, "s")
            report.add(f"{title}, Kernel Tuner: winner over the best", times[peer.best] / min(times.values()), "x")
            report.add(f"{title}: kiln's median run is sooner by", peer.seconds / seconds, "x", WORKS[title].sooner)
    report.finish()


if __name__ == "__main__":
    main()
