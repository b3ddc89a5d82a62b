#!/usr/bin/env python3
"""Builds drawn sources with kiln and with nvcc. Usage: random_against_nvcc.py KILN [ROUNDS [FIRST SEED]]

kiln must give nvcc's values and layouts, or an error. The draws favour what it must refuse, but it must build most."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from random_sources import Drawer

SKIPPED = 77
NVCC = os.environ.get("KILN_TEST_NVCC", "nvcc")


def build(command, ptx):
    """The kernel's values, or None; and the log."""
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, check=False)
    return (re.findall(r"// value (\d+ -?\d+)", ptx.read_text()) if done.returncode == 0 else None), done.stderr


def play(kiln, seed):
    drawn = Drawer(seed).source()
    with tempfile.TemporaryDirectory() as directory:
        path, ptx = Path(directory, "k.cu"), Path(directory, "k.ptx")
        path.write_text(f"{drawn.text}template __global__ void k({drawn.for_nvcc});\n")
        theirs, _ = build([NVCC, "-ptx", "-arch=sm_90", "-w", "-o", ptx, path, *drawn.options], ptx)
        if not theirs:
            return "refused by nvcc", ""
        path.write_text(drawn.text)
        words = ["--kernel", f"k<{drawn.for_kiln}>", "--arch=compute_90", "-o", ptx, "--", "-w", *drawn.options]
        ours, log = build([kiln, "compile", path, *words], ptx)
    if ours is None:
        return "refused by kiln", next((line for line in log.splitlines() if "error" in line), log)
    if ours == theirs:
        return "same", ""
    return "different", f"k<{drawn.for_kiln}> {drawn.options}\n{drawn.text}kiln: {ours}\nnvcc: {theirs}"


def main(kiln, rounds="60", first="0"):
    if not shutil.which(NVCC):
        print("skipped: there is no nvcc")
        return SKIPPED
    os.environ["KILN_CACHE_DIR"] = ""
    seeds = range(int(first), int(first) + int(rounds))
    counts = Counter()
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for seed, (verdict, details) in zip(seeds, pool.map(lambda seed: play(kiln, seed), seeds), strict=True):
            counts[verdict] += 1
            if details:
                print(f"seed {seed}: {verdict}: {details}", flush=True)
    print(", ".join(f"{count} {verdict}" for verdict, count in counts.most_common()))
    failed = counts["different"] + (counts["refused by kiln"] >= counts["same"])
    print(f"{counts['same']} passed, {failed} failed, 0 skipped")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
