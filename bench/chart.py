#!/usr/bin/env python3
"""Draws a chart as SVG on standard output, from the JSON of bench-compile and bench-store, or of one in python/."""

import argparse
import json
import math
from collections.abc import Callable
from html import escape
from pathlib import Path

WIDTH, LABELS, BARS, ROW, TOP = 760, 330, 340, 30, 58


def read_rows(paths: list[Path]) -> dict[str, float]:
    """Where a name is used twice, the first row counts."""
    rows: dict[str, float] = {}
    for path in paths:
        for row in json.loads(path.read_text())["rows"]:
            rows.setdefault(row["what"].strip(), row["value"])
    return rows


def milliseconds(rows: dict[str, float]) -> dict[str, float]:
    raw = rows["a further CUB compile, raw NVRTC"]
    return {
        "NVRTC alone": rows["a CUB compile in a new process, raw NVRTC"],
        "kiln: a new instantiation, in a new process": rows["a new CUB instantiation in a new process"],
        "kiln: a further instantiation": raw / rows["kiln, a further instantiation: faster than raw by"],
        "kiln: a new function, linked with LTO": rows["linked with LTO"],
        "kiln: each of 32 instantiations, all from cold": rows["32 CUB instantiations from cold"] / 32,
        "kiln: a new function, linked plainly": rows["linked plainly"],
        "kiln: from the disk, in a new process": rows["new process to a CUB kernel, warm disk"],
    }


def draw(title: str, bars: dict[str, float], machine: str, scale: Callable[[float], float] = float) -> str:
    height = TOP + ROW * len(bars) + 10
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" font-family="sans-serif" '
        'font-size="14" fill="#222">',
        f'<rect width="{WIDTH}" height="{height}" fill="#fff"/>',
        f'<text x="12" y="24" font-size="16" font-weight="bold">{escape(title)}</text>',
        f'<text x="12" y="43" font-size="12" fill="#666">{escape(machine)}</text>',
    ]
    for index, (label, value) in enumerate(bars.items()):
        y, length = TOP + ROW * index, max(1, round(BARS * scale(value) / scale(max(bars.values()))))
        colour = "#c8501e" if "kiln" in label else "#888"
        parts += [
            f'<text x="{LABELS - 10}" y="{y + 16}" text-anchor="end">{escape(label)}</text>',
            f'<rect x="{LABELS}" y="{y}" width="{length}" height="22" fill="{colour}"/>',
            f'<text x="{LABELS + length + 8}" y="{y + 16}">{value:,.{0 if value >= 10 else 1}f} ms</text>',
        ]
    return "\n".join([*parts, "</svg>"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", nargs="+", type=Path)
    parser.add_argument("--machine", required=True, help="the hardware and the toolkit, for the caption")
    arguments = parser.parse_args()
    rows = read_rows(arguments.results)
    if "a plain kernel, cold: kiln" in rows:
        bars = dict(sorted(rows.items(), key=lambda row: ("CUB" in row[0], "warm" in row[0], row[1])))
        print(draw("From source to a first result (log scale; shorter is better)", bars, arguments.machine, math.log1p))
        return
    if "an edited kernel: kiln" in rows:
        bars = {
            what: value
            for what, value in rows.items()
            if what.endswith((": kiln", ": PyTorch")) and "call of" not in what
        }
        print(
            draw("load_inline, to a first result (log scale; shorter is better)", bars, arguments.machine, math.log1p)
        )
        return
    try:
        print(draw("Time to get a CUB kernel (shorter is better)", milliseconds(rows), arguments.machine))
    except KeyError as row:
        parser.error(f"the results have no row {row}; pass the whole output of both benchmarks")


if __name__ == "__main__":
    main()
