"""Tuner, on kernels with scripted times. The library's own tests have the search, the race and the stores."""

import ctypes
import dataclasses
import enum
import functools
import gc
import os
import pickle
import re
import signal
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import kiln_jit as kiln
import numpy as np
import pytest
import sim
from test_lifetime import assert_ctrl_c_interrupts
from tunable import SOURCE, TIMES, memory, script, tuner_for, tuner_in, zeros


@pytest.fixture(autouse=True)
def scripted():
    script()


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return kiln.Program(SOURCE, cache=kiln.Cache(tmp_path_factory.mktemp("cache")))


@pytest.fixture
def make(program, request):
    """Each test has keys of its own."""

    def make(name="scripted_add<1>", **changes):
        return tuner_for(program, name, **{"key": lambda x, n, *_: (request.node.name, n.bit_length()), **changes})

    return make


def states(tuning):
    return {row["threads"]: row["state"] for row in tuning}


# ---- The call ----


def test_the_fastest_runs_and_the_data_is_written_once(make, array):
    tuner, x = make(), zeros(array)
    assert tuner(x, 32, 1) is None
    assert (memory(x) == 1).all() and sim.last_launch().block == [64, 1, 1]
    assert tuner.best(x, 32, 1).threads == 64 and (memory(x) == 1).all()


def test_a_later_call_asks_only_for_the_key_and_the_launch(make, program):
    asked = []
    tuner = make(
        kernel=lambda c, *_: asked.append("kernel") or program.kernel("scripted_add<1>"),
        launch=lambda c, x, n, _: asked.append("launch") or {"grid": n, "block": c.threads},
        key=lambda x, n, _: asked.append("key") or ("later", n.bit_length()),
    )
    x = zeros()
    tuner(x, 16, 1)
    asked.clear()
    tuner(x, 31, 1)
    assert asked == ["key", "launch"] and sim.last_launch().grid == [31, 1, 1]
    assert memory(x).tolist() == [2] * 16 + [1] * 15 + [0]


def test_a_winner_that_a_constraint_excludes_is_not_used_though_the_key_is_the_same(make):
    tuner, x = make(where=lambda c, x, n, _: n % (c.threads // 16) == 0), zeros()
    for n, threads in (16, 64), (20, 64), (18, 32), (22, 32):
        tuner(x, n, 1)
        assert sim.last_launch().block[0] == threads
    assert memory(x).tolist() == [4] * 16 + [3] * 2 + [2] * 2 + [1] * 2 + [0] * 10
    with pytest.raises(ValueError, match="allows no configuration"):
        tuner(x, 17, 1)


def choosers(program):
    def named(n):
        return program.kernel("scripted_add", n)

    class Chooser:
        def kernel(self, c, x, n, _):
            return named(n)

    return [
        lambda c, x, n, _: named(n),
        lambda c, *rest: named(rest[1]),
        lambda *all: named(all[2]),
        lambda c, x, n, _: next(named(n) for _ in "."),
        lambda c, x, n, _: kiln.Program(SOURCE, cache=program.cache).kernel("scripted_add", n),
        functools.partial(Chooser.kernel, None),
        Chooser().kernel,
    ]


@pytest.mark.parametrize("which", range(7))
def test_a_call_gets_its_own_kernel_though_the_key_is_the_same(make, program, which):
    seen, x = [], zeros()
    tuner = make(kernel=choosers(program)[which], progress=lambda *_: seen.append(1))
    for n in 16, 17, 16, 17:
        tuner(x, n, 1)
        assert f"ILi{n}E" in str(sim.last_launch().symbol)
    assert len(seen) == 2 * len(TIMES)


def test_a_dtype_that_the_key_lacks_is_noticed_without_asking_for_the_kernel(make, program):
    asked, source = [], "template <class T> __global__ void scripted_add_as(void *x, int n, int stride) {}"
    program = kiln.Program(source, cache=program.cache)
    tuner = make(kernel=lambda c, x, *_: asked.append(c) or program.kernel("scripted_add_as", x.dtype))
    arrays = {"float": zeros(), "int": zeros()}
    arrays["float"].dtype, arrays["int"].dtype = np.dtype("float32"), np.dtype("int32")
    for name, x in arrays.items():
        tuner(x, 32, 1)
        asked.clear()
        tuner(x, 32, 1)
        assert not asked and tuner.tune(x, 32, 1).kernel.name == f"scripted_add_as<{name}>"


def test_each_key_has_its_winner(make):
    tuner, x = make(), zeros()
    tuner(x, 4, 1)
    script({**TIMES, 128: 5})
    for n, threads in (32, 128), (4, 64), (32, 128):
        tuner(x, n, 1)
        assert sim.last_launch().block[0] == threads


def test_each_kind_of_gpu_has_its_winner(make):
    tuner, arrays = make(), [zeros(device=device) for device in range(3)]
    tuner(arrays[0], 32, 1)
    script({**TIMES, 128: 5})
    for device, threads in (1, 128), (2, 64), (0, 64), (1, 128):
        tuner(arrays[device], 32, 1)
        assert (sim.last_launch().device, sim.last_launch().block[0]) == (device, threads)
    assert [memory(x)[0] for x in arrays] == [2, 2, 1]
    assert tuner.tune(arrays[2], 32, 1).trials == 0


def test_the_launch_may_give_other_arguments(make):
    tuner = make(launch=lambda c, x, n: {"grid": 1, "block": c.threads, "arguments": (x, n // 2, 2)})
    x = zeros()
    tuner(x, 32)
    assert memory(x).tolist() == [1, 0] * 16


def test_an_empty_call_chooses_no_winner():
    changes = {"launch": lambda c, x, n, _: {"grid": (1, min(n, 1)), "block": c.threads}, "key": lambda *_: "any"}
    (cache, tuner), x = tuner_in("", changes), zeros()
    with pytest.raises(ValueError, match="every grid is empty"):
        tuner.tune(x, 0, 1)
    for _ in range(2):
        assert tuner(x, 0, 1) is None
    assert tuner.best(x, 32, 1).threads == 64
    cache.seal()
    assert tuner_for(kiln.Program(SOURCE, cache=cache), **{**changes, "key": lambda *_: "new"})(x, 0, 1) is None


def test_a_trace_for_pytorch_sees_a_launch_and_tunes_nothing(make):
    x, seen, calls = zeros(), [], sim.calls("cuLaunchKernel")
    previous = kiln._core.set_tracer(lambda kernel, arguments: seen.append((kernel.name, arguments)))
    try:
        make(key=lambda *_: pytest.fail("a key cannot be made of symbols"))(x, 32, 1)
    finally:
        kiln._core.set_tracer(previous)
    assert seen == [("scripted_add<1>", (x, 32, 1))] and sim.calls("cuLaunchKernel") == calls


def test_many_arguments(make):
    tuner = make(launch=lambda c, *all: {"grid": 1, "block": c.threads, "arguments": [all[0], all[1], all[-1]]})
    x = zeros()
    tuner(x, 32, *[None] * 40, 1)
    assert (memory(x) == 1).all()


def test_streams(make):
    tuner, x, current, named = make(), zeros(sim.ExchangeArray), sim.new_stream(), sim.new_stream()
    sim.ExchangeArray.current_streams[0] = current
    tuner.tune(x, 32, 1)
    assert sim.last_launch().stream == current
    tuner.tune(x, 4, 1, stream=named)
    assert sim.last_launch().stream == named
    tuner(x, 32, 1, stream=named)
    assert sim.last_launch().stream == named and (memory(x) == 1).all()


def test_the_trials_wait_for_another_librarys_stream(make):
    x, other = zeros(stream=sim.new_stream()), zeros(stream=sim.new_stream())
    waits = sim.calls("cuStreamWaitEvent")
    make("scripted_add_beside").tune(x, 32, 1, other)
    assert sim.calls("cuStreamWaitEvent") >= waits + 2


# ---- What is restored ----


@pytest.mark.parametrize("stride", [4, -4])
def test_strided_arrays(make, array, stride):
    whole = zeros()
    view = array(shape=(8,), strides=(stride,))
    view.address = whole.address + (112 if stride < 0 else 0)
    with pytest.raises(ValueError, match="strided=True"):
        make()(view, 8, stride)
    make()(view, 8, stride, strided=True)
    assert memory(whole).tolist() == [1, 0, 0, 0] * 8


def test_a_tile_that_hangs_over_the_end_is_dropped_and_harms_no_neighbour(make, array):
    whole, view = zeros(), array(shape=(20,))
    view.address = whole.address
    tuner = make(
        launch=lambda c, x, n, _: {"grid": 1, "block": c.threads, "arguments": (x, 24 if c.threads == 64 else n, 1)}
    )
    tuner(view, 20, 1)
    assert memory(whole).tolist() == [1] * 20 + [0] * 12 and sim.last_launch().block[0] == 128
    assert "it writes past the end of arguments[0]" in tuner.tune(view, 20, 1)[-1]["reason"]


def test_what_is_written_beyond_a_view_must_be_named(make):
    whole, view = zeros(), zeros(shape=(20,))
    view.address = whole.address
    with pytest.raises(ValueError, match="(?s)name the whole array.*writes="):
        make()(view, 32, 1)
    make(writes=lambda *_: whole)(view, 32, 1)
    assert (memory(whole) == 1).all()


def test_scratch_within_an_array_does_not_end_it(make):
    x, tail = zeros(), zeros(shape=(8,))
    tail.address = x.address + 96
    make("scripted_add_both", scratch=lambda *_: tail)(x, 32, 1, tail)
    assert (memory(x) == 1).all()


def test_an_address_may_mark_the_end_of_an_array(make):
    x = zeros()
    make("scripted_add_beside")(x, 32, 1, x.address + 128)
    assert (memory(x) == 1).all()


def test_structs(make):
    x = zeros()
    make("scripted_add_within")({"x": x, "y": zeros()}, 32, 1)
    assert (memory(x) == 1).all()


def test_lists_of_arrays(make):
    arrays = [zeros(), zeros(sim.DLPackArray)]
    make("scripted_two")(arrays, 32, 1)
    assert all((memory(x) == 1).all() for x in arrays)


def test_one_array_twice(make):
    x = zeros()
    make("scripted_two")([x, x], 32, 1)
    assert (memory(x) == 2).all()


def test_a_read_only_array(make):
    x = zeros()
    make("scripted_add_beside")(x, 32, 1, kiln.ReadOnly(zeros(read_only=True)))
    assert (memory(x) == 1).all()


class Holder(ctypes.Structure):
    _fields_ = [("x", ctypes.c_void_p), ("y", ctypes.c_void_p)]


def table_of(x):
    table = sim.InterfaceArray("int64", shape=(2,))
    (ctypes.c_uint64 * 2).from_address(table.address)[:] = x.address, x.address
    return table


@pytest.mark.parametrize(
    ("name", "hide", "added"),
    [
        ("scripted_add<1>", lambda x: x.address, 1),
        ("scripted_add_within", lambda x: {"x": x.address, "y": None}, 1),
        ("scripted_add_within", lambda x: Holder(x.address), 1),
        ("scripted_two", table_of, 2),
    ],
)
def test_memory_behind_an_address_must_be_named(make, name, hide, added):
    x = zeros()
    with pytest.raises(ValueError, match=r"(?s)argument( 1|s\[0\]).*could not be undone.*writes="):
        make(name)(hide(x), 32, 1, device=0)
    assert not memory(x).any()
    tuner = make(name, writes=lambda *_: [x])
    for calls in 1, 2:
        tuner(hide(x), 32, 1)
        assert (memory(x) == calls * added).all()


def test_a_table_of_integers_needs_writes_even_if_it_is_read_only(make):
    x, table = zeros(), table_of(zeros())
    for given in table, kiln.ReadOnly(table):
        with pytest.raises(ValueError, match=r"holds a device address.* in writes="):
            make("scripted_add_via")(x, 32, 1, given)
    make("scripted_add_via", writes=lambda *_: [])(x, 32, 1, table)
    assert (memory(x) == 1).all()


def test_an_array_of_pointers_in_a_struct_may_be_a_list(make):
    script(amounts={64: 0})
    x = zeros()
    memory(x)[:] = 1
    tuning = make("scripted_add_to_first").tune({"xs": [x, zeros()]}, 32, 1)
    assert states(tuning) == {32: "timed", 64: "wrong", 128: "timed"} and (memory(x) == 1).all()


def test_a_launch_that_cannot_be_rehearsed_is_refused_until_writes_vouches_for_it(make):
    x, unpassed = zeros(), zeros()
    changes = {"launch": lambda c, x, n, _: {"grid": 1, "block": c.threads, "arguments": (x, n, 1)}}
    with pytest.raises(ValueError, match="could not be caught or undone, since no argument points.* in writes="):
        make(**changes)(x, 32, unpassed)
    assert not memory(x).any()
    make(**changes, writes=lambda *_: [])(x, 32, unpassed)
    assert (memory(x) == 1).all()


def test_a_tensor_map_may_be_written_through(make):
    x = zeros()
    with pytest.raises(ValueError, match=r"argument 4.*writes="):
        make("scripted_add_mapped")(x, 32, 1, bytes(128))
    make("scripted_add_mapped")(x, 32, 1, kiln.ReadOnly(bytes(128)))
    assert (memory(x) == 1).all()


def test_an_array_that_only_the_launch_knows_is_refused(make):
    hidden = zeros()
    with pytest.raises(ValueError, match="lies in no array of the tuned call"):
        make(launch=lambda c, *_: {"grid": 1, "block": c.threads, "arguments": (hidden, 32, 1)})(zeros(), 32, 1)
    assert not memory(hidden).any()


# ---- What is dropped ----


def test_the_table_says_why(make, program):
    script({32: 30, 64: 10, 128: 20, 256: 1, 512: 1}, {64: 2})
    tuner = make(
        space={"threads": [32, 64, 128, 256, 512, 2048]},
        where=lambda c, *_: c.threads != 512,
        kernel=lambda c, *_: program.kernel("scripted_add", 13 if c.threads == 256 else 1),
        reference=lambda x, *_: memory(x).__iadd__(1),
    )
    tuning = tuner.tune(zeros(), 32, 1)
    assert states(tuning) == {128: "timed", 32: "timed", 64: "wrong", 256: "did not compile", 2048: "did not launch"}
    assert [row["microseconds"] for row in tuning] == [pytest.approx(20), pytest.approx(30), None, None, None]
    reasons = {row["threads"]: row["reason"] for row in tuning}
    assert "arguments[0]" in reasons[64] and "unlucky" in reasons[256] and reasons[2048] and not reasons[32]
    assert tuning.kernel is program.kernel("scripted_add", 1) and repr(tuning.best) == "Configuration(threads=128)"
    assert "2 timed and 3 dropped" in str(tuning) and "threads=256: did not compile" in str(tuning)


def test_the_reference_outvotes_every_configuration(make):
    x = zeros()
    with pytest.raises(ValueError, match=r"all 3 .*\n.*arguments\[0\]"):
        make(reference=lambda x, *_: memory(x).__iadd__(5))(x, 32, 1)
    assert not memory(x).any()


def test_the_reference_is_not_called_for_a_stored_winner(make):
    calls, x = [], zeros()
    for _ in range(2):
        make(reference=lambda x, *_: calls.append(memory(x).__iadd__(1)))(x, 32, 1)
    assert len(calls) == 1 and (memory(x) == 2).all()


def test_a_result_holds_only_for_its_tolerance(make):
    script(amounts={64: 1.01})
    reference = {"reference": lambda x, *_: memory(x).__iadd__(1)}
    for tolerance, threads in ({"rtol": 0.1}, 64), ({}, 128), ({"atol": 0.1}, 64), ({"atol": 0.001}, 128):
        assert make(**reference, **tolerance).best(zeros(), 32, 1).threads == threads


def test_scratch_is_restored_but_not_compared(make):
    script(amounts={32: 3, 64: 2})
    x = zeros()
    make(scratch=lambda x, *_: x)(x, 32, 1)
    assert (memory(x) == 2).all()


def test_a_part_of_an_array_can_be_scratch(make):
    script(amounts={64: 2})
    x, parts = zeros(), [sim.InterfaceArray(shape=(8,)) for _ in range(2)]
    parts[0].address, parts[1].address = x.address, x.address + 64
    tuner = make(scratch=lambda *_: parts)
    assert states(tuner.tune(x, 8, 1))[64] == "timed"
    assert "element 0 of arguments[0] from byte 32 on" in tuner.tune(x, 32, 1)[-1]["reason"]


def test_an_empty_grid_is_dropped_beside_others(make):
    tuner, x = make(launch=lambda c, x, n, _: {"grid": (1, c.threads // 128), "block": c.threads}), zeros()
    tuner(x, 32, 1)
    assert (memory(x) == 1).all()
    assert [row["reason"] for row in tuner.tune(x, 32, 1)] == ["", "its grid is empty", "its grid is empty"]


@pytest.mark.parametrize(
    ("amounts", "words"), [({32: 2}, "dropped 2 of 3 .* scratch"), (dict.fromkeys(TIMES, 0), "changed nothing")]
)
def test_a_doubtful_tuning_warns(make, caplog, amounts, words):
    script(amounts=amounts)
    make().tune(zeros(), 32, 1)
    assert re.search(words, caplog.text)


def test_a_reference_that_returns_its_result_is_told_so(make):
    with pytest.raises(ValueError, match="must work in place.*\n.*the same"):
        make(reference=lambda x, *_: memory(x) + 1)(zeros(), 32, 1)


def test_a_variable_can_be_named_as_scratch(make, program):
    tuner, x = make(scratch=lambda x, *_: [program.variable("partial")]), zeros()
    tuner(x, 32, 1)
    assert (memory(x) == 1).all()
    assert make().tune(x, 32, 1).trials > 0  # what passed then was not checked as well


def test_a_configuration_that_refuses_the_arguments_is_dropped(make, program):
    tuner = make(kernel=lambda c, *_: program.kernel("scripted_add_quads" if c.threads == 64 else "scripted_add<1>"))
    tuning = tuner.tune(zeros(offset=4), 32, 1)
    assert tuning.best.threads == 128 and states(tuning)[64] == "did not launch"
    assert "a multiple of 16" in tuning[2]["reason"]


def test_if_all_refuse_the_arguments_that_is_the_error(make):
    with pytest.raises(TypeError, match=r"argument 1.*float64"):
        make()(sim.InterfaceArray("float64"), 32, 1)


def test_a_configuration_that_kills_the_context_is_skipped_next_time(tmp_path):
    start = f"""
        import kiln_jit as kiln, pytest, tunable
        tunable.script({{32: 30, 64: -1, 128: 20}})
        tuner, x = tunable.tuner_in({str(tmp_path)!r})[1], tunable.zeros()
    """
    sim.run(f"""{start}
        with pytest.raises(kiln.Error, match="threads ?= ?64"):
            tuner(x, 32, 1)
    """)
    sim.run(f"""{start}
        assert [row["state"] for row in tuner.tune(x, 32, 1)] == ["timed", "timed", "killed the context or hung"]
    """)


# ---- What is kept ----


def test_a_new_cache_makes_no_trial_and_no_compile(tmp_path):
    assert tuner_in(tmp_path)[1].tune(zeros(), 32, 1).trials > 0
    cache, tuner = tuner_in(tmp_path)
    tuning = tuner.tune(zeros(), 32, 1)
    assert (tuning.best.threads, tuning.trials, cache.stats()["compiles"]) == (64, 0, 0)
    assert [row["stored"] for row in tuning] == [True] * 3


def test_afresh(make):
    tuner, x = make(), zeros()
    tuner(x, 32, 1)
    script({**TIMES, 32: 1})
    assert tuner.tune(x, 32, 1, afresh=True).best.threads == 32 == make().best(x, 32, 1).threads
    tuner(x, 32, 1)
    assert sim.last_launch().block[0] == 32


def test_a_mended_launch_is_not_held_to_the_old_failures(make):
    with pytest.raises(ValueError, match="all 3"):
        make(launch=lambda c, *_: {"grid": 1, "block": 100 * c.threads})(zeros(), 32, 1)
    assert make().best(zeros(), 32, 1).threads == 64


def test_a_bundle_serves_a_sealed_cache(tmp_path):
    record, bundle = tmp_path / "record", tmp_path / "bundle"
    checked = {"reference": lambda x, *_: memory(x).__iadd__(1)}
    tuner_in(tmp_path / "cache", checked, record=record)[1](zeros(), 32, 1)
    command = [sys.executable, "-m", "kiln_jit", "bundle", "--record", record, "--arch", "sm_90", "-o", bundle]
    subprocess.run(command, check=True)
    (cache, tuner), x = tuner_in("", bundles=[bundle]), zeros()
    cache.seal()
    tuner(x, 32, 1)
    assert (memory(x) == 1).all() and sim.last_launch().block[0] == 64
    assert (tuner.tune(x, 32, 1).trials, cache.stats()["compiles"]) == (0, 0)
    with pytest.raises(kiln.Error, match="sealed") as refusal:
        tuner(x, 4, 1)
    assert "kiln_tune" not in str(refusal.value)


def test_only_the_winner_is_recorded_though_a_dtype_names_it(tmp_path):
    source = "template <class T, int N> __global__ void scripted_add_as(float *x, int n, int stride) {}"
    record, bundle = tmp_path / "record", tmp_path / "bundle"

    def compiles_in(cache):
        program = kiln.Program(source, cache=cache)
        tuner = tuner_for(program, kernel=lambda c, *_: program.kernel("scripted_add_as", np.float16, c.threads))
        tuner(zeros(), 32, 1)
        return cache.stats()["compiles"]

    assert compiles_in(kiln.Cache("", record=record)) > 0
    assert record.read_bytes().count(b"scripted_add_as<") == 1
    command = [sys.executable, "-m", "kiln_jit", "bundle", "--record", record, "--arch", "sm_90", "-o", bundle]
    subprocess.run(command, check=True)
    assert compiles_in(kiln.Cache("", bundles=[bundle])) == 0


def test_a_capture_never_tunes(make):
    x, stream = zeros(), sim.new_stream()
    make().tune(x, 32, 1)
    sim.call("cuStreamBeginCapture_v2", ctypes.c_void_p(stream), 0)
    make()(x, 32, 1, stream=stream)
    with pytest.raises(kiln.Error, match="captur"):
        make()(x, 4, 1, stream=stream)
    graph = ctypes.c_void_p()
    sim.call("cuStreamEndCapture", ctypes.c_void_p(stream), ctypes.byref(graph))
    sim.call("cuGraphDestroy", graph)
    assert not memory(x).any()


class Layout(enum.Enum):
    ROWS = 1


@dataclasses.dataclass(frozen=True)
class Shape:
    rows: int


def test_keys_are_stored_by_what_they_mean(make):
    def trials(key):
        return make(key=lambda *_: ("meaning", key)).tune(zeros(), 32, 1).trials

    keys = [1, "1", 1.5, None, (1,), np.dtype("float32"), Layout.ROWS, Shape(1), Shape(2), frozenset("abc"), b"1"]
    assert all(map(trials, keys))
    assert not any(map(trials, [np.int64(1), np.float64(1.5), np.float32, Shape(1), frozenset("cba")]))


# ---- Budgets and progress ----


def test_a_vast_space_is_searched_within_its_budget(make):
    space = {"threads": list(TIMES), **{f"unused{i}": range(10) for i in range(12)}}
    tuning = make(space=space, where=lambda c, *_: c.unused0 == 9, budget=0.2).tune(zeros(), 32, 1)
    assert {row["unused0"] for row in tuning} == {9}
    assert tuning[0]["microseconds"] == pytest.approx(min(row["microseconds"] for row in tuning))


def test_progress(make, capsys):
    seen = []
    make(progress=lambda done, total, row: seen.append((done, total, row["state"])))(zeros(), 32, 1)
    assert seen == [(1, 3, "timed"), (2, 3, "timed"), (3, 3, "timed")]
    make()(zeros(), 16, 1)
    assert capsys.readouterr().err == ""
    make(progress=True)(zeros(), 8, 1)
    bar = capsys.readouterr().err
    assert "3/3 scripted_add, best 10.0 us" in bar and bar.endswith("\n") and bar.count("\n") == 1


@pytest.mark.parametrize("where", ["progress", "reference", "launch"])
def test_an_exception_ends_it_and_leaves_the_data(make, where):
    def fail(*_):
        raise ZeroDivisionError

    x = zeros()
    with pytest.raises(ZeroDivisionError):
        make(**{where: fail})(x, 32, 1)
    assert not memory(x).any()


def test_ctrl_c_during_the_trials_leaves_the_data_and_resumes(make):
    x, previous = zeros(), signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            make(progress=lambda done, *_: done == 2 and signal.raise_signal(signal.SIGINT))(x, 32, 1)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert not memory(x).any()
    seen = []
    make(progress=lambda done, total, row: seen.append(row["stored"])).tune(x, 32, 1)
    assert seen.count(False) == 1


def test_ctrl_c_during_a_compile():
    assert_ctrl_c_interrupts("import tunable; tunable.tuner_for(kernel.program, 'k', key=lambda x: 0)(tunable.zeros())")


# ---- Threads, forks and lifetimes ----


def test_threads_tune_a_key_once():
    barrier, seen = threading.Barrier(4), []
    changes = {"key": lambda *_: barrier.wait() * 0, "progress": lambda done, *_: seen.append(done)}
    tuner, arrays = tuner_in("", changes)[1], [zeros() for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda x: tuner(x, 32, 1), arrays))
    assert seen == [1, 2, 3] and all((memory(x) == 1).all() for x in arrays)


def test_forked_children_tune_together(tmp_path):
    sim.run(f"""
        import os, tunable
        tuner = tunable.tuner_in({str(tmp_path)!r})[1]
        for n in 4, 32, 32:
            if os.fork() == 0:
                tunable.script()
                os._exit(tuner.best(tunable.zeros(), n, 1).threads)
        assert [os.waitstatus_to_exitcode(os.wait()[1]) for _ in range(3)] == [64] * 3
        assert [tuner.tune(tunable.zeros(), n, 1).trials for n in (4, 32)] == [0, 0]
    """)


def test_a_child_does_not_wait_for_its_parents_turn():
    sim.run("""
        import os, threading, tunable
        from kiln_jit import _tuner
        holder = threading.Thread(target=_tuner._turns.setdefault(0, threading.RLock()).acquire)
        holder.start()
        holder.join()
        tuner = tunable.tuner_in("")[1]
        if os.fork() == 0:
            tunable.script()
            os._exit(tuner.best(tunable.zeros(), 32, 1).threads)
        assert os.waitstatus_to_exitcode(os.wait()[1]) == 64
    """)


class Functions:
    def __init__(self, program):
        self.program = program

    def kernel(self, c, *_):
        return self.program.kernel("scripted_add<1>")

    def launch(self, c, *_):
        return {"grid": 1, "block": c.threads}

    def key(self, *_):
        return "functions", os.getpid()


def test_a_pickle_finds_the_stored_winner(program):
    own = Functions(program)
    tuner = kiln.Tuner({"threads": TIMES.keys()}, own.kernel, own.launch, own.key, rtol=0.5)
    best = tuner.best(zeros(), 32, 1)
    tuning = pickle.loads(pickle.dumps(tuner)).tune(zeros(), 32, 1)
    assert (tuning.best, tuning.trials) == (pickle.loads(pickle.dumps(best)), 0)


def test_it_keeps_no_array_and_can_be_collected(program):
    own, x = Functions(program), zeros()
    own.tuner = kiln.Tuner({"threads": [32, 64]}, own.kernel, own.launch, own.key)
    own.tuner(x, 32, 1)
    array, tuner = weakref.ref(x), weakref.ref(own.tuner)
    del x
    assert array() is None
    del own
    gc.collect()
    assert tuner() is None


# ---- Bad input ----


@pytest.mark.parametrize(
    ("changes", "error", "words"),
    [
        ({"space": [1]}, TypeError, "space= wants a dict"),
        ({"space": {}}, ValueError, "no axes"),
        ({"space": {"threads": []}}, ValueError, "no values"),
        ({"space": {"threads": 4}}, TypeError, "list of values"),
        ({"space": {"threads": [32, 32]}}, ValueError, "32 twice"),
        ({"space": {"a b": [1]}}, ValueError, "cannot name"),
        ({"space": {"state": [1]}}, ValueError, "column"),
        ({"space": {"threads": [object()]}}, TypeError, "same in every process"),
        ({"key": None}, TypeError, "key= wants a function"),
        ({"key": lambda *_: [1]}, TypeError, "can be hashed"),
        ({"key": lambda x, *_: x}, TypeError, "same in every process.*InterfaceArray"),
        ({"kernel": lambda *_: "name"}, TypeError, "must give a Kernel"),
        ({"where": lambda *_: False}, ValueError, "allows no configuration"),
        ({"launch": lambda *_: (1, 1)}, TypeError, "must give a dict"),
        ({"launch": lambda *_: {"grid": 1}}, TypeError, "a grid and a block"),
        ({"launch": lambda *_: {"grid": 1, "block": 1, "stream": 0}}, TypeError, "go to the tuned call"),
        ({"launch": lambda *_: {"grid": 1, "block": 1, "arguments": 0}}, TypeError, "arguments as a tuple"),
        ({"budget": -1}, ValueError, "not negative"),
        ({"rtol": "1"}, TypeError, "wants a number"),
        ({"progress": "yes"}, TypeError, "progress="),
        ({"writes": lambda *_: [4096]}, TypeError, "writes= must give device arrays"),
    ],
)
def test_bad_input(make, changes, error, words):
    with pytest.raises(error, match=words):
        make(**changes)(zeros(), 32, 1)


def test_bad_keywords_before_and_after_tuning(make):
    tuner, x = make(), zeros()
    for _ in range(2):
        with pytest.raises(TypeError, match="no keyword 'grid'"):
            tuner(x, 32, 1, grid=1)
        with pytest.raises(TypeError, match="no keyword 'n'"):
            tuner(x, n=32)
        tuner(x, 32, 1)
    with pytest.raises(AttributeError, match="cannot be changed"):
        tuner.best(x, 32, 1).threads = 1


def test_kernels_of_two_caches(make, program):
    other = kiln.Program(SOURCE, cache=kiln.Cache(""))
    with pytest.raises(ValueError, match="one Cache"):
        make(kernel=lambda c, *_: (other if c.threads == 64 else program).kernel("scripted_add<1>"))(zeros(), 32, 1)
