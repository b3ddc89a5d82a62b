#!/usr/bin/env python3
"""Runs TPC-H Q6 and some projections over generated rows, and checks both kernels' answers against pyarrow's."""

import argparse
import datetime
import functools
import math
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dataframe import Engine, Error, Kernel, Query, Table


def generate(rows: int) -> pa.RecordBatch:
    """Columns of lineitem, with TPC-H's ranges but not from its generator. One receipt date in ten is null."""

    def uniform(seed: int, bounds: tuple[int, int]) -> np.ndarray:
        return np.random.default_rng(seed).integers(*bounds, rows, dtype=np.int32, endpoint=True)

    bounds = [(1, 50), (90_000, 209_900), (0, 10), (0, 8), (8036, 10561), (1, 30), (0, 9)]
    with ThreadPoolExecutor() as pool:
        quantity, cents, discount, tax, shipped, transit, lost = pool.map(uniform, range(len(bounds)), bounds)
    return pa.RecordBatch.from_pydict(
        {
            "l_orderkey": np.arange(rows, dtype=np.int64),
            "l_quantity": quantity,
            "l_extendedprice": quantity * cents / 100,
            "l_discount": discount / 100,
            "l_tax": np.divide(tax, 100, dtype=np.float32),
            "l_shipdate": pa.array(shipped).view(pa.date32()),
            "l_receiptdate": pa.array(shipped + transit, mask=lost == 0).view(pa.date32()),
        }
    )


def revenue(batch: pa.RecordBatch) -> pa.Array:
    conditions = [
        pc.greater_equal(batch["l_shipdate"], datetime.date(1994, 1, 1)),
        pc.less(batch["l_shipdate"], datetime.date(1995, 1, 1)),
        pc.greater_equal(batch["l_discount"], 0.05),
        pc.less_equal(batch["l_discount"], 0.07),
        pc.less(batch["l_quantity"], 24),
    ]
    kept = batch.select(["l_extendedprice", "l_discount"]).filter(functools.reduce(pc.and_, conditions))
    return pa.array([pc.sum(pc.multiply(*kept.columns)).as_py()], pa.float64())


def charge(batch: pa.RecordBatch) -> pa.Array:
    discounted = pc.multiply(batch["l_extendedprice"], pc.subtract(1.0, batch["l_discount"]))
    return pc.multiply(discounted, pc.add(1.0, batch["l_tax"].cast(pa.float64())))


class Case(NamedTuple):
    text: str
    expected: Callable[[pa.RecordBatch], pa.Array]


CASES = {
    "Q6": Case(
        "sum(l_extendedprice * l_discount) where l_shipdate >= date '1994-01-01' and l_shipdate < date '1995-01-01'"
        " and l_discount >= 0.05 and l_discount <= 0.07 and l_quantity < 24",
        revenue,
    ),
    "charge": Case("l_extendedprice * (1 - l_discount) * (1 + l_tax)", charge),
    "key": Case("l_orderkey * 64 + l_quantity", lambda b: pc.add(pc.multiply(b["l_orderkey"], 64), b["l_quantity"])),
    "transit": Case("l_receiptdate - l_shipdate", lambda b: pc.days_between(b["l_shipdate"], b["l_receiptdate"])),
    "bargain": Case(
        "l_discount > 0.08 or l_extendedprice < 2000",
        lambda b: pc.or_(pc.greater(b["l_discount"], 0.08), pc.less(b["l_extendedprice"], 2000.0)),
    ),
}


def agrees(answer: pa.Array, expected: pa.Array) -> bool:
    """Exactly, except that pyarrow adds up a sum in another order."""
    if len(answer) == len(expected) == 1 and answer[0].is_valid and expected[0].is_valid:
        return answer.equals(expected) or math.isclose(answer[0].as_py(), expected[0].as_py(), rel_tol=1e-12)
    return bool(answer.equals(expected))


def run(batch: pa.RecordBatch) -> bool:
    with Table(batch) as table, Engine() as engine, ExitStack() as stack:
        started = time.perf_counter()
        queries = {name: stack.enter_context(Query(engine, table, case.text)).start() for name, case in CASES.items()}
        first_kernels = {name: query.wait() for name, query in queries.items()}
        print(f"{len(queries)} queries over {len(batch):,} rows answered in {time.perf_counter() - started:.3f} s")

        all_right = True
        for name, query in queries.items():
            expected = CASES[name].expected(batch)
            first = agrees(query.fetch(), expected)
            second = agrees(query.start(Kernel.FUSED).fetch(), expected)
            verdicts = ["matches pyarrow" if right else "is WRONG" for right in (first, second)]
            print(f"{name:8} first answer ({first_kernels[name].name.lower()}) {verdicts[0]}; fused {verdicts[1]}")
            all_right &= first and second
        return all_right


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000_000)
    try:
        sys.exit(0 if run(generate(max(parser.parse_args().rows, 0))) else 1)
    except Error as error:
        sys.exit(f"tpch.py: {error}")
