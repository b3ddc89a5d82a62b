"""Tuner on a real GPU, with the libraries' own arrays, streams and graphs."""

import os
import subprocess
import sys
from pathlib import Path

import kiln_jit as kiln
import pytest

SOURCE = """
__device__ void idle(int cycles) { for (long long start = clock64(); clock64() - start < cycles;) continue; }

// DELAY sets its time. With 0, it is the fastest, and wrong.
template <class T, int DELAY> __global__ void add(T *x, int n, int stride)
{
    static_assert(DELAY >= 0, "no time");
    idle(DELAY * 20000);
    for (int i = threadIdx.x; i < n; i += blockDim.x)
        x[i * stride] += T(DELAY ? 1.f : 2.f);
}

struct Copy { const float *from; float *const *to; };
template <int DELAY> __global__ void spread(Copy copy)
{
    idle(DELAY * 20000);
    copy.to[blockIdx.x][threadIdx.x] += copy.from[threadIdx.x];
}

// With 0, it leaves the last element out.
template <int DELAY> __global__ void gather(int *out, int *values, int *places)
{
    idle(DELAY * 20000);
    if (DELAY || threadIdx.x < 31)
        out[threadIdx.x] = values[places[threadIdx.x]];
}

template <int DELAY> __global__ void sly(const float *x) { idle(DELAY * 20000), ((float *)x)[threadIdx.x]++; }

// A larger tile is faster, and nothing keeps it within x.
template <int TILE> __global__ void tiled(float *x) { idle(4000000 / TILE), x[blockIdx.x * TILE + threadIdx.x] *= 2; }

template <int TILE> __global__ void tiled_list(float *const *all)
{
    idle(4000000 / TILE), all[blockIdx.y][blockIdx.x * TILE + threadIdx.x] *= 2;
}

template <int TILE> __global__ void tiled_rows(float *x, int pitch, float added)
{
    idle(4000000 / TILE), x[(blockIdx.x * TILE + threadIdx.x) * (long)pitch] += added;
}

template <int TILE> __global__ void tiled_range(float *begin, float *end)
{
    idle(4000000 / TILE);
    for (; begin < end; begin += TILE)
        begin[threadIdx.x] *= 2;
}

template <int DELAY> __global__ void relax(float *x)
{
    float left = x[2 * (int)threadIdx.x - 1], middle = x[2 * threadIdx.x], right = x[2 * threadIdx.x + 1];
    if (!(middle > 0 && left >= 0 && right >= 0))
        __trap();
    idle(DELAY * 20000), x[2 * threadIdx.x] = (left + right) / 2;
}

template <int DELAY> __global__ void next_row(float *row, int width)
{
    idle(DELAY * 20000), row[threadIdx.x] += row[(int)threadIdx.x - width];
}

template <int DELAY> __global__ void tally(int *bins, const int *weights)
{
    idle(DELAY * 20000), atomicAdd(bins + threadIdx.x, weights[threadIdx.x]);
}

__device__ int total, workspace;
template <int DELAY> __global__ void sum() { idle(DELAY * 20000), total += DELAY ? 5 : 4, workspace = DELAY; }

__device__ int launches;
template <int DELAY> __global__ void count() { idle(DELAY * 20000), launches++; }
"""


@pytest.fixture(scope="module")
def tunable(tmp_path_factory):
    return kiln.Program(f"#include <cuda_fp16.h>\n{SOURCE}", cache=kiln.Cache(tmp_path_factory.mktemp("cache")))


@pytest.fixture
def make(tunable, request):
    usual = {
        "space": {"delay": [3, 1, 2]},
        "kernel": lambda c, x, *_: tunable.kernel("add", x.dtype, c.delay),
        "launch": lambda c, *_: {"grid": 1, "block": 32},
        "key": lambda *_: request.node.name,
    }
    return lambda **changes: kiln.Tuner(**{**usual, **changes})


@pytest.mark.parametrize("dtype", ["float32", "float16", "int64"])
def test_the_fastest_right_one_wins(make, torch, dtype):
    x = torch.zeros(100, dtype=getattr(torch, dtype), device="cuda")
    tuner = make(space={"delay": [0, 3, 1, 2, -1]}, reference=lambda x, *_: x.add_(1))
    tuner(x, 100, 1)
    assert x.tolist() == [1] * 100
    found = [(row["delay"], row["state"]) for row in tuner.tune(x, 100, 1)]
    assert found == [(1, "timed"), (2, "timed"), (3, "timed"), (0, "wrong"), (-1, "did not compile")]


def test_programs_with_other_options(make, torch, tunable):
    source = f"{SOURCE}\n__global__ void plain(float *x) {{ idle(WAIT * 20000), x[threadIdx.x]++; }}"
    tuner = make(
        kernel=lambda c, x: kiln.Program(source, options=[f"-DWAIT={c.delay}"], cache=tunable.cache).kernel("plain")
    )
    x = torch.zeros(32, device="cuda")
    tuner(x)
    assert tuner.best(x).delay == 1 and x.tolist() == [1] * 32


def test_a_column_of_a_tensor(make, torch):
    x = torch.zeros(50, 3, device="cuda")
    make(reference=lambda column, *_: column.add_(1))(x[:, 1], 50, 3, strided=True)
    assert x.tolist() == [[0, 1, 0]] * 50


def test_a_reversed_array(make, cupy):
    x = cupy.zeros(100, "float32")
    make()(x[::-2], 50, -2, strided=True)
    assert x.tolist() == [0, 1] * 50


def test_a_pinned_tensor(make, torch):
    x = torch.zeros(100).pin_memory()
    make()(x, 100, 1)
    assert x.tolist() == [1] * 100


def test_bare_memory(make, cupy, tunable):
    x = cupy.zeros(100, "float32")
    make(kernel=lambda c, *_: tunable.kernel("add", "float", c.delay))(x.data, 100, 1)
    assert x.tolist() == [1] * 100


def test_numba(make, numba):
    import numpy

    x = numba.to_device(numpy.zeros(100, "float32"))
    make()(x, 100, 1)
    assert x.copy_to_host().tolist() == [1] * 100


def test_a_struct_with_a_list_of_three_libraries_arrays(make, tunable, torch, cupy, jnp):
    tuner = make(kernel=lambda c, _: tunable.kernel("spread", c.delay), launch=lambda c, _: {"grid": 2, "block": 32})
    copy = {"from": jnp.full(32, 2.0), "to": [torch.ones(32, device="cuda"), cupy.zeros(32, "float32")]}
    tuner(copy)
    assert tuner.best(copy).delay == 1 and [x.tolist() for x in copy["to"]] == [[3] * 32, [2] * 32]


def test_a_programs_variable(make, tunable, torch):
    torch.zeros(1, device="cuda")
    make(kernel=lambda c: tunable.kernel("count", c.delay), launch=lambda c: {"grid": 1, "block": 1})(device=0)
    assert tunable.variable("launches").read(device=0) == 1


def test_a_variable_is_compared_unless_it_is_scratch(make, tunable, torch):
    torch.zeros(1, device="cuda")
    make(
        space={"delay": [3, 0, 1]},
        kernel=lambda c: tunable.kernel("sum", c.delay),
        launch=lambda c: {"grid": 1, "block": 1},
        scratch=lambda: tunable.variable("workspace"),
    )(device=0)
    assert [tunable.variable(name).read(device=0) for name in ("total", "workspace")] == [5, 1]


@pytest.mark.parametrize("delays", [[2, 0, 1], [0, 2, 1]])
def test_integers_that_hold_the_answer_hide_no_missing_write(make, tunable, torch, delays):
    values = torch.arange(32, dtype=torch.int32, device="cuda")
    places = (5 * values + 3) % 32  # a cleared output would hold the answer if the last were 0
    tuner = make(
        space={"delay": delays},
        kernel=lambda c, *_: tunable.kernel("gather", c.delay),
        reference=lambda out, values, places: out.copy_(values[places]),
    )
    tuning = tuner.tune(places.clone(), values, places)
    assert tuning.best.delay == 1 and "element 31 of arguments[0]" in tuning[-1]["reason"]


@pytest.fixture
def make_tiled(make, tunable):
    def make_tiled(name, grid):
        return make(
            space={"tile": [32, 64, 128]},
            kernel=lambda c, *_: tunable.kernel(name, c.tile),
            launch=lambda c, *_: {"grid": grid(-(-192 // c.tile)), "block": c.tile},
        )

    return make_tiled


def growing_ones(torch, count):
    """They lie in a reserved range of which only a part is mapped."""
    torch.cuda.empty_cache()
    torch.cuda.memory._set_allocator_settings("expandable_segments:True")
    try:
        ones = torch.ones(count, device="cuda")
    finally:
        torch.cuda.memory._set_allocator_settings("expandable_segments:False")
    assert any(segment["is_expandable"] for segment in torch.cuda.memory_snapshot())
    return ones


@pytest.mark.parametrize("memory", ["torch", "cupy", "a large pool", "a growing segment"])
def test_a_tile_that_hangs_over_the_end_is_dropped_and_harms_no_neighbour(make_tiled, torch, cupy, memory):
    whole = {
        "torch": lambda: torch.ones(256, device="cuda"),
        "cupy": lambda: cupy.ones(256, "float32"),
        "a large pool": lambda: torch.ones(1 << 30, device="cuda")[1 << 29 :][:256],
        "a growing segment": lambda: growing_ones(torch, 1 << 26)[-256:],
    }[memory]()
    tuner = make_tiled("tiled", lambda tiles: tiles)
    tuner(whole[:192])
    assert tuner.best(whole[:192]).tile == 64 and whole.tolist() == [2] * 192 + [1] * 64


def test_so_is_one_that_hangs_over_the_arrays_of_a_list(make_tiled, torch):
    rows = torch.ones(300, 256, device="cuda")
    tuner, heads = make_tiled("tiled_list", lambda tiles: (tiles, 300)), list(rows[:, :192])
    tuner(heads)
    assert tuner.best(heads).tile == 64 and rows.tolist() == [[2] * 192 + [1] * 64] * 300


def test_so_is_one_that_hangs_over_the_arrays_of_a_table(make, tunable, torch):
    rows = torch.ones(3, 256, device="cuda")
    heads = list(rows[:, :192])
    table = torch.tensor([head.data_ptr() for head in heads], device="cuda")
    tuner = make(
        space={"tile": [32, 64, 128]},
        kernel=lambda c, _: tunable.kernel("tiled_list", c.tile),
        launch=lambda c, _: {"grid": (-(-192 // c.tile), 3), "block": c.tile},
        writes=lambda _: heads,
    )
    tuner(table)
    assert tuner.best(table).tile == 64 and rows.tolist() == [[2] * 192 + [1] * 64] * 3


@pytest.mark.parametrize(("pitch", "added"), [(100_000, 1), (1, 0)])
def test_so_is_one_whose_stray_writes_are_far_off_or_add_nothing(make_tiled, torch, pitch, added):
    image = torch.ones(256, pitch, device="cuda")
    tuning = make_tiled("tiled_rows", lambda tiles: tiles).tune(image[:192, 0], pitch, added, strided=True)
    assert [row["tile"] for row in tuning if row["state"] == "wrong"] == [128] and image.min() == image.max() == 1


def test_so_is_one_that_hangs_over_a_range(make_tiled, torch):
    whole = torch.ones(256, device="cuda")
    tuner, bounds = make_tiled("tiled_range", lambda _: 1), (whole[:192], whole[192:].data_ptr())
    tuner(*bounds)
    assert tuner.best(*bounds).tile == 64 and whole.tolist() == [2] * 192 + [1] * 64


def test_a_kernel_that_checks_its_data_and_its_halo_gets_them_as_they_are(make, tunable, torch):
    x = torch.arange(65.0, device="cuda")
    x[3] += 1
    tuner = make(kernel=lambda c, _: tunable.kernel("relax", c.delay))
    tuner(x[1:64])
    assert tuner.best(x[1:64]).delay == 1 and x.tolist() == list(range(65))


def test_a_kernel_may_read_far_outside_its_view(make, tunable, torch):
    rows = torch.ones(2, 1 << 24, device="cuda")
    make(kernel=lambda c, *_: tunable.kernel("next_row", c.delay))(rows[1, :32], 1 << 24)
    assert rows[1, :33].tolist() == [2] * 32 + [1]


@pytest.mark.parametrize(("weight", "winner"), [(0, 3), (1, 1)])
def test_the_first_wins_where_the_data_shows_nothing(make, tunable, torch, weight, winner):
    bins = torch.zeros(32, dtype=torch.int32, device="cuda")
    assert make(kernel=lambda c, *_: tunable.kernel("tally", c.delay)).best(bins, bins + weight).delay == winner


def test_a_kernel_that_casts_const_away(make, tunable, torch):
    x = torch.zeros(32, device="cuda")
    make(kernel=lambda c, x: tunable.kernel("sly", c.delay))(x)
    assert x.tolist() == [1] * 32


def test_it_waits_for_each_librarys_stream(make, tunable, torch, cupy, late_copy):
    tuner = make(kernel=lambda c, _: tunable.kernel("spread", c.delay), launch=lambda c, _: {"grid": 2, "block": 32})
    ones, fives = torch.ones(32, device="cuda"), cupy.full(32, 5, "float32")
    copy = {"from": ones, "to": [torch.zeros(32, device="cuda"), cupy.zeros(32, "float32")]}
    for delay in 1, 2, 3:
        tunable.kernel("spread", delay).load(device=0)  # or else the load would wait
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()), cupy.cuda.Stream(non_blocking=True):
        late_copy(fives, copy["to"][1], grid=1, block=32)
        tuner(copy)
        assert [x.tolist() for x in copy["to"]] == [[1] * 32, [6] * 32]


def test_a_reference_on_another_stream(make, torch):
    def reference(x, *_):
        torch.cuda._sleep(50_000_000)
        x.add_(1)

    x, stream = torch.zeros(100, device="cuda"), torch.cuda.Stream()
    torch.cuda.synchronize()
    make(reference=reference)(x, 100, 1, stream=stream)
    torch.cuda.synchronize()
    assert x.tolist() == [1] * 100


def test_a_graph_takes_the_stored_winner_and_never_tunes(make, torch):
    x, graph = torch.zeros(100, device="cuda"), torch.cuda.CUDAGraph()
    make().tune(x, 100, 1)
    with torch.cuda.graph(graph):
        make()(x, 100, 1)
        with pytest.raises(kiln.Error, match="captur"):
            make(key=lambda *_: "never tuned")(x, 100, 1)
    graph.replay()
    graph.replay()
    assert x.tolist() == [2] * 100


def test_within_a_compiled_operator(make, torch):
    tuner = make()

    @kiln.torch_op("tuning::plus_one")
    def plus_one(x: torch.Tensor) -> torch.Tensor:
        out = x.clone()
        tuner(out, out.numel(), 1)
        return out

    compiled = torch.compile(lambda x: plus_one(x) * 2, fullgraph=True, backend="aot_eager")
    assert compiled(torch.ones(100, device="cuda")).tolist() == [4] * 100


def test_the_table_and_the_plot(make, torch, tmp_path):
    pandas = pytest.importorskip("pandas")
    pytest.importorskip("matplotlib").use("agg")
    tuning = make(space={"delay": [3, 1, 2, -1], "pair": [(1, 2), None]}).tune(torch.zeros(9, device="cuda"), 9, 1)
    table = pandas.DataFrame(tuning)
    assert table.shape == (8, 8) and table.groupby("delay")["microseconds"].min().idxmin() == 1
    figure = tuning.plot()
    figure.savefig(tmp_path / "plot.png")
    panels = [(panel.get_xlabel(), len(panel.collections[0].get_offsets())) for panel in figure.axes]
    assert panels == [("delay", 6), ("pair", 6)]


def test_the_example(torch, tmp_path):
    example = Path(__file__).parents[3] / "examples/tuning/matmul.py"
    environment = {**os.environ, "KILN_CACHE_DIR": str(tmp_path)}
    printed = subprocess.run([sys.executable, example], env=environment, check=True, stdout=subprocess.PIPE, text=True)
    assert "72 timed and 0 dropped" in printed.stdout
    assert printed.stdout.endswith("agrees with PyTorch, after 0 trials and 0 compiles\n")
