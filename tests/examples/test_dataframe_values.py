"""The dataframe example's answers on a GPU, from both kernels, against pyarrow's."""

import random
import unittest

from harness import main, need_gpu, need_package

np, pa, pc = map(need_package, ("numpy", "pyarrow", "pyarrow.compute"))
need_gpu()
import tpch  # noqa: E402
from dataframe import Engine, Error, Kernel, Query, Table  # noqa: E402

ARITHMETIC = {"+": pc.add, "-": pc.subtract, "*": pc.multiply}
COMPARISONS = {
    "<": pc.less, "<=": pc.less_equal, ">": pc.greater, ">=": pc.greater_equal, "=": pc.equal, "<>": pc.not_equal
}
LOGIC = {"and": pc.and_kleene, "or": pc.or_kleene}


def awkward_batch(rows):
    rng = np.random.default_rng(1)
    reals = [0.0, -0.0, 1.0, -2.5, 0.1, 1e30, np.inf, np.nan]
    columns = {
        "i32": rng.choice(np.array([0, 1, -1, 7, 2**31 - 1, -(2**31)], np.int32), rows),
        "i64": rng.choice(np.array([0, 1, -3, 2**53 + 1, 2**63 - 1, -(2**63)], np.int64), rows),
        "f32": rng.choice(np.array(reals, np.float32), rows),
        "f64": rng.choice(np.array(reals), rows),
        "day": rng.integers(-3, 3, rows).astype("datetime64[D]"),
    }
    nullable = {f"{name}_or_null": pa.array(values, mask=rng.random(rows) < 0.3) for name, values in columns.items()}
    return pa.RecordBatch.from_pydict(columns | nullable)


def floats(array):
    return array.cast(pa.float64(), safe=False)


def days(array):
    return array.view(pa.int32()).cast(pa.int64())


class Expressions:
    """Random expressions of each type, as their text and the value that pyarrow gives them."""

    def __init__(self, batch, seed):
        self.batch, self.random = batch, random.Random(seed)

    def column(self, *names):
        name = self.random.choice(names) + self.random.choice(["", "_or_null"])
        return name, self.batch[name]

    def binary(self, functions, left, right):
        token, function = self.random.choice(list(functions.items()))
        (left_text, a), (right_text, b) = left, right
        if token == "/" or pa.float64() in (a.type, b.type):
            a, b = floats(a), floats(b)
        return f"({left_text} {token} {right_text})", function(a, b)

    def number(self, depth):
        choice = self.random.randrange(8 if depth else 3)
        if choice == 0:
            value = self.random.choice([0, 1, -7, 2**40, 0.1, -2.5])
            return repr(value), pa.repeat(value, len(self.batch))
        if choice < 3:
            name, values = self.column("i32", "i64", "f32", "f64")
            return name, floats(values) if name[0] == "f" else values.cast(pa.int64())
        if choice == 3:
            text, values = self.number(depth - 1)
            return f"(-({text}))", pc.negate(values)
        if choice == 4:
            (left, a), (right, b) = self.date(), self.date()
            return f"({left} - {right})", pc.subtract(days(a), days(b))
        return self.binary(ARITHMETIC | {"/": pc.divide}, self.number(depth - 1), self.number(depth - 1))

    def date(self):
        name, values = self.column("day")
        return self.random.choice([
            (name, values),
            (f"({name} + 2)", pc.add(days(values), 2).cast(pa.int32()).view(pa.date32())),
            ("date '1969-12-31'", pa.repeat(pa.scalar(-1, pa.date32()), len(self.batch))),
        ])

    def condition(self, depth):
        choice = self.random.randrange(7 if depth else 4)
        if choice < 2:
            return self.binary(COMPARISONS, self.number(depth), self.number(depth))
        if choice == 2:
            return self.binary(COMPARISONS, self.date(), self.date())
        if choice == 3:
            text, values = self.number(depth)
            return self.random.choice(
                [(f"({text} is null)", values.is_null()), (f"({text} is not null)", values.is_valid())]
            )
        if choice == 4:
            text, values = self.condition(depth - 1)
            return f"(not {text})", pc.invert(values)
        return self.binary(LOGIC, self.condition(depth - 1), self.condition(depth - 1))

    def query(self):
        (number, values), (condition, mask) = self.number(2), self.condition(2)
        name, function = ("sum", pc.sum) if values.type == pa.int64() else ("count", pc.count)
        total = pa.array([function(values.filter(mask)).as_py()], pa.int64())
        aggregate = (f"{name}({number}) where {condition}", total)
        return self.random.choice([(number, values), (condition, mask), aggregate, aggregate, self.date()])


class Values(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.engine = Engine()
        cls.addClassCleanup(cls.engine.__exit__)

    def check(self, table, text, expected, kernels=(Kernel.GENERIC, Kernel.FUSED)):
        with Query(self.engine, table, text) as query:
            for kernel in kernels:
                answer, note = query.start(kernel).fetch(), f"{kernel.name}: {text}"
                answer.validate(full=True)
                self.assertEqual(answer.type, expected.type, note)
                self.assertTrue(answer.is_null().equals(expected.is_null()), note)
                actual, wanted = (array.drop_null().to_numpy(zero_copy_only=False) for array in (answer, expected))
                np.testing.assert_array_equal(actual, wanted, note)

    def test_random_queries_match_pyarrow(self):
        batch = awkward_batch(3000)
        with Table(batch) as table:
            for seed in range(1000):
                kernels = [Kernel.GENERIC, Kernel.FUSED] if seed < 40 else [Kernel.GENERIC]
                self.check(table, *Expressions(batch, seed).query(), kernels)

    def test_slices_of_every_alignment_and_empty_ones_match_pyarrow(self):
        whole = awkward_batch(2000)
        for offset, rows in enumerate([0, 1, 7, 31, 32, 33, 127, 128, 129, 1023, 1024, 1025, 0]):
            batch = whole.slice(offset, rows)
            values = batch["i32_or_null"].cast(pa.int64())
            for source in (batch, whole.to_struct_array().slice(offset, rows)):
                with self.subTest(offset=offset, rows=rows), Table(source) as table:
                    self.check(table, "i32_or_null + 1", pc.add(values, 1))
                    self.check(table, "i32_or_null > 0", pc.greater(values, 0))
                    self.check(table, "sum(i32_or_null)", pa.array([pc.sum(values).as_py()], pa.int64()))
                    self.check(table, "count(1)", pa.array([rows]))

    def test_operators_bind_as_in_sql(self):
        with Table(pa.RecordBatch.from_pydict({"x": [10]})) as table:
            self.check(table, "x - 3 - 2 * -x + 1", pa.array([28]))
            self.check(table, "x / 4 / 2", pa.array([1.25]))
            self.check(table, "x = 10 or x < 0 and not x + 1 > 3", pa.array([True]))

    def test_sum_of_no_rows_is_null(self):
        with Table(pa.RecordBatch.from_pydict({"x": [1.5, None]})) as table:
            self.check(table, "sum(x) where x > 2", pa.array([None], pa.float64()))

    def test_both_kernels_give_the_same_float_sum(self):
        with Table(tpch.generate(5_000_000)) as table, Query(self.engine, table, tpch.CASES["Q6"].text) as query:
            self.assertEqual(query.start(Kernel.GENERIC).fetch(), query.start(Kernel.FUSED).fetch())

    def test_tpch_queries_match_pyarrow(self):
        self.assertTrue(tpch.run(tpch.generate(5_000_001)))

    def test_column_of_another_type_is_refused_only_when_used(self):
        batch = pa.RecordBatch.from_pydict({"x": [1], "mode": pa.array(["AIR"]).dictionary_encode()})
        with Table(batch) as table:
            self.check(table, "x", pa.array([1]))
            with self.assertRaisesRegex(Error, 'cast column "mode"'):
                Query(self.engine, table, "mode + 1")

    def test_chunked_table_is_refused(self):
        with self.assertRaisesRegex(Error, "expected a pyarrow RecordBatch"):
            Table(pa.table({"x": [1]}))


main()
