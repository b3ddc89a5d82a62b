#!/usr/bin/env python3
"""Tunes a matrix product, checks it against PyTorch, bundles it, and runs it sealed in a process with no cache."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import kiln_jit as kiln
import torch

program = kiln.Program(path=Path(__file__).with_name("matmul.cu"))

add_product = kiln.Tuner(
    space={"threads": [(16, 8), (16, 16), (32, 8)], "rows": [2, 4, 8], "columns": [2, 4, 8], "depth": [8, 16, 32]},
    where=lambda t, *_: t.threads[0] * t.columns <= 128,
    kernel=lambda t, a, b, c, m, n, k: program.kernel("add_product", a.dtype, *t.threads, t.rows, t.columns, t.depth),
    launch=lambda t, a, b, c, m, n, k: {
        "grid": (-(-n // (t.threads[0] * t.columns)), -(-m // (t.threads[1] * t.rows))),
        "block": t.threads,
    },
    key=lambda a, b, c, m, n, k: (a.dtype, m.bit_length(), n.bit_length(), k.bit_length()),
    reference=lambda a, b, c, m, n, k: c.addmm_(a.float(), b.float()),
)


def multiply(plot: Path | None = None) -> None:
    m, n, k = 1500, 2000, 1000
    a, b = torch.randn(m, k, dtype=torch.half, device="cuda"), torch.randn(k, n, dtype=torch.half, device="cuda")
    c = torch.randn(m, n, device="cuda")
    expected = c + a.float() @ b.float()

    add_product(a, b, c, m, n, k)

    torch.testing.assert_close(c, expected, rtol=1e-4, atol=1e-3)
    tuning = add_product.tune(a, b, c, m, n, k)
    print(f"{tuning.best} agrees with PyTorch, after {tuning.trials} trials", end=" ")
    print(f"and {program.cache.stats()['compiles']} compiles")
    if tuning.trials:
        print(tuning)
    if plot:
        tuning.plot().savefig(plot)


def ship(plot: Path | None) -> None:
    major, minor = torch.cuda.get_device_capability()
    with tempfile.TemporaryDirectory() as folder:
        record, bundle = f"{folder}/matmul.record", f"{folder}/matmul.bundle"
        building = {**os.environ, "KILN_RECORD": record}

        print("1. Tune, and record the result.", flush=True)
        command = [sys.executable, __file__, "tune", *(["--plot", str(plot)] if plot else [])]
        subprocess.run(command, env=building, check=True)

        print("2. Bundle it.", flush=True)
        options = ["--record", record, "--arch", f"sm_{major}{minor}", "-o", bundle]
        subprocess.run([sys.executable, "-m", "kiln_jit", "bundle", *options], check=True)

        print("3. Run sealed, with only the bundle.", flush=True)
        serving = {**os.environ, "KILN_BUNDLES": bundle, "KILN_CACHE_DIR": ""}
        subprocess.run([sys.executable, __file__, "serve"], env=serving, check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", nargs="?", choices=["tune", "serve"], help="only this step")
    parser.add_argument("--plot", type=Path, help="draw the results in this file; needs Matplotlib")
    arguments = parser.parse_args()
    if arguments.step == "serve":
        program.cache.seal()
    (multiply if arguments.step else ship)(arguments.plot)


if __name__ == "__main__":
    main()
