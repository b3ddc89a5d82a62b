"""Background builds, Ctrl-C, pickles, forks and exits."""

import asyncio
import concurrent.futures
import contextlib
import copy
import gc
import pickle
import signal
import socket
import subprocess
import sysconfig
import threading

import kiln_jit as kiln
import pytest
import sim

ONE = {"grid": 1, "block": 1, "device": 0}
FILL = "template <class T> __global__ void fill(T *out, T value) { *out = value; }"

# Its compile takes longer than any test waits, and little memory.
ENDLESS = """
constexpr long spin(int n) { long sum = 0; for (int i = 0; i < 1000; i++) sum += i ^ n; return sum; }
template <long N, int Depth> struct Tree { static constexpr long value = spin(N) + Tree<2 * N, Depth - 1>::value % 2
                                                                       + Tree<2 * N + 1, Depth - 1>::value % 2; };
template <long N> struct Tree<N, 0> { static constexpr long value = spin(N); };
__global__ void k(float *x) { *x = Tree<1, 40>::value; }
"""
QUICK = "__global__ void quick(float *x) {}"


def test_build_is_a_future_and_can_be_awaited():
    program = kiln.Program(FILL, cache=kiln.Cache(""))
    good, bad = program.kernel("fill<int>"), program.kernel("fill<oops>")
    builds = [good.compile_async("sm_90"), bad.compile_async("sm_90")]
    assert isinstance(builds[0], kiln.Build)
    assert not concurrent.futures.wait(builds, timeout=300).not_done
    assert builds[0].result() is good
    assert isinstance(builds[1].exception(), kiln.CompileError)

    async def wait_for(kernel):
        return await kernel.compile_async("sm_90")

    assert asyncio.run(wait_for(good)) is good
    with pytest.raises(kiln.CompileError, match="oops"):
        asyncio.run(wait_for(bad))


def test_fallback_runs_while_the_kernel_builds_and_the_build_can_be_cancelled():
    cache = kiln.Cache("", max_compiles=2)
    endless, quick = kiln.Program(ENDLESS, cache=cache).kernel("k"), kiln.Program(QUICK, cache=cache).kernel("quick")
    build = endless.compile_async("sm_90")
    assert endless(sim.InterfaceArray(), **ONE, fallback=quick) is False
    assert "quick" in sim.last_launch().symbol
    with pytest.raises(concurrent.futures.TimeoutError):
        build.result(0)
    assert build.cancel() and build.cancelled()
    assert not concurrent.futures.wait([build], timeout=300).not_done
    del cache, endless, quick, build
    gc.collect()


def test_built_kernel_runs_in_place_of_its_fallback(program, saxpy):
    assert program.kernel("saxpy_too")(2.0, None, None, 1, **ONE, fallback=saxpy) is True
    assert "saxpy_too" in sim.last_launch().symbol


def test_stored_kernel_does_not_wait_for_its_fallback(tmp_path):
    kiln.Program(QUICK, cache=kiln.Cache(tmp_path / "cache")).kernel("quick").compile("sm_90")
    cache = kiln.Cache(tmp_path / "cache")
    broken = kiln.Program("__global__ void k(float *x) { oops; }", cache=cache).kernel("k")
    quick = kiln.Program(QUICK, cache=cache).kernel("quick")
    assert [quick(None, **ONE, fallback=broken) for _ in range(2)] == [True, True]
    assert cache.stats()["compiles"] == 0


def test_fallback_has_its_own_shape():
    broken = kiln.Program("__global__ void k(float *x) { oops; }").kernel("k")
    quick = kiln.Program(QUICK).kernel("quick")
    assert (
        broken(None, grid=2, block=64, device=0, fallback=quick, fallback_grid=(3, 4), fallback_shared_bytes=8) is False
    )
    launch = sim.last_launch()
    assert (launch.grid, launch.block, launch.shared_bytes) == ([3, 4, 1], [64, 1, 1], 8)


@pytest.mark.parametrize(
    ("fields", "is_alike"),
    [
        ("float a; int b;", False),
        ("unsigned c; float d;", True),
        ("alignas(4) char bytes[8];", True),
        ("int a; union { int i; float f; };", True),
    ],
)
def test_fallback_with_another_struct_of_the_same_size(fields, is_alike):
    source = (
        f"struct Own {{ int a; float b; }}; struct Its {{ {fields} }}; template <class T> __global__ void k(T) {{}}"
    )
    kernel, fallback = (kiln.Program(source).kernel("k", struct) for struct in ("Own", "Its"))
    fallback(bytes(8), grid=1, block=1, device=0)
    kernel.load(device=0)
    for _ in range(2):
        with contextlib.nullcontext() if is_alike else pytest.raises(ValueError, match="k<Its> differ at byte 0"):
            assert kernel(bytes(8), grid=1, block=1, device=0, fallback=fallback)


def test_fallback_with_other_types_is_refused():
    program = kiln.Program(FILL)
    program.kernel("fill<int>").compile("sm_90")
    program.kernel("fill<float>")(sim.InterfaceArray(), 1.0, **ONE)
    with pytest.raises(ValueError, match="for argument 1 it takes .* its fallback fill<float>"):
        program.kernel("fill<int>")(sim.InterfaceArray(), 1.0, **ONE, fallback=program.kernel("fill<float>"))


def test_failed_build_falls_back_with_one_warning(caplog):
    broken, quick = (
        kiln.Program("__global__ void k(float *x) { oops; }").kernel("k"),
        kiln.Program(QUICK).kernel("quick"),
    )
    assert broken.compile_async("sm_90").exception()
    assert [broken(None, **ONE, fallback=quick) for _ in range(2)] == [False, False]
    assert ["oops" in record.message for record in caplog.records] == [True]


def test_done_callback_runs():
    called = threading.Event()
    kiln.Program(QUICK).kernel("quick").compile_async("sm_80").add_done_callback(lambda build: called.set())
    assert called.wait(300)


# Another thread says when the compile has begun, which it can only do if the GIL was released.
WAITER = f"""
import kiln_jit as kiln, signal, threading, time
signal.signal(signal.SIGINT, signal.default_int_handler)
kernel = kiln.Program({ENDLESS!r}).kernel("k")
def announce():
    while not kiln.Cache.default().stats()["memory_misses"]:
        time.sleep(0.01)
    print("compiling", flush=True)
try:
    threading.Thread(target=announce).start()
    WAIT
except KeyboardInterrupt:
    kiln.Program({QUICK!r}).kernel("quick").compile("sm_90")
    print("interrupted")
"""


def assert_ctrl_c_interrupts(wait):
    with subprocess.Popen(**sim.script(WAITER.replace("WAIT", wait)), stdout=subprocess.PIPE) as child:
        try:
            assert child.stdout.readline() == "compiling\n"
            child.send_signal(signal.SIGINT)
            assert (child.communicate(timeout=120)[0], child.returncode) == ("interrupted\n", 0)
        finally:
            child.kill()


@pytest.mark.parametrize(
    "wait", ["kernel.compile('sm_90')", "kernel(None, grid=1, block=1)", "kernel.compile_async('sm_90').result()"]
)
def test_ctrl_c_interrupts_a_compile(wait):
    assert_ctrl_c_interrupts(wait)


def test_exit_with_builds_in_flight():
    done = sim.run(f"""
        import kiln_jit as kiln, threading, time
        def endless(cache):
            return kiln.Program({ENDLESS!r}, cache=cache).kernel("k")
        caches = [kiln.Cache("") for _ in range(3)]
        build = endless(caches[0]).compile_async("sm_90")
        threading.Thread(target=endless(caches[1]).compile, args=["sm_90"], daemon=True).start()
        quick = kiln.Program({QUICK!r}, cache=caches[2]).kernel("quick")
        assert not endless(caches[2])(None, grid=1, block=1, fallback=quick)
        while not all(cache.stats()["memory_misses"] for cache in caches):
            time.sleep(0.01)
    """)
    assert done.stderr == ""


def test_pickles_keep_their_cache():
    for cache in kiln.Cache.default(), kiln.Cache(""):
        linked = kiln.Program.link(kiln.Program(FILL, cache=cache))
        copy = pickle.loads(pickle.dumps(linked.kernel("fill<int>")))
        assert (copy.name, copy.program.cache) == ("fill<int>", cache)
    error = pickle.loads(pickle.dumps(kiln.CompileError("log")))
    assert (type(error), error.args) == (kiln.CompileError, ("log",))


def test_a_copy_never_runs_an_edited_file(tmp_path):
    path = tmp_path / "k.cu"
    path.write_text(QUICK)
    kernel = kiln.Program(path=path).kernel("quick")
    saved = pickle.dumps(kernel)
    assert pickle.loads(saved).name == "quick"
    path.write_text(QUICK + "\n__global__ void later() {}")
    with pytest.raises(kiln.Error, match="has changed"):
        pickle.loads(saved)
    assert "quick" in kernel.compile("sm_90").symbol


def stored_marker(kernel):
    return b"11111" in kernel.compile("compute_90").data


def test_a_program_keeps_to_the_headers_that_it_was_made_with(tmp_path):
    header = tmp_path / "marker.h"
    header.write_text("#define MARKER 11111")
    (tmp_path / "k.cu").write_text('#include "marker.h"\ntemplate <class T> __global__ void k(int *o) { *o = MARKER; }')
    program = kiln.Program(path=tmp_path / "k.cu", cache=kiln.Cache(""))
    saved = pickle.dumps(program)
    header.write_text("#define MARKER 22222")
    assert stored_marker(program.kernel("k", "float")) and stored_marker(program.kernel("k", "__half"))
    assert stored_marker(copy.copy(program).kernel("k", "int"))
    with pytest.raises(kiln.Error, match=r"a header of .*k\.cu.* has changed"):
        pickle.loads(saved)


def test_a_pickle_finds_relative_directories_where_they_were(tmp_path, monkeypatch):
    for folder, marker in ("first", 11111), ("second", 22222):
        (tmp_path / folder / "include").mkdir(parents=True)
        (tmp_path / folder / "include" / "marker.h").write_text(f"#define MARKER {marker}")
    monkeypatch.chdir(tmp_path / "first")
    program = kiln.Program("#include <marker.h>\n__global__ void k(int *o) { *o = MARKER; }", options=["-Iinclude"])
    monkeypatch.chdir(tmp_path / "second")
    assert stored_marker(pickle.loads(pickle.dumps(program.kernel("k"))))


def test_a_pickle_holds_no_password():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        try:
            cache = kiln.Cache("", remote=f"redis://user:made-up@127.0.0.1:{unused.getsockname()[1]}")
        except kiln.Error as error:
            assert "without Redis" in str(error)
            pytest.skip("this kiln was built without Redis")
    assert b"made-up" not in pickle.dumps(kiln.Program(QUICK, cache=cache).kernel("quick"))


def test_the_latest_seal_holds_in_a_process_that_already_has_the_cache():
    sim.run(f"""
        import concurrent.futures, multiprocessing, pickle, kiln_jit as kiln
        cache = kiln.Cache("")
        kernels = [kiln.Program({FILL!r}, cache=cache).kernel("fill", kind) for kind in ("int", "char", "short")]
        with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
            pool.submit(kiln.Kernel.compile, kernels[0], "sm_90").result()
            cache.seal()
            sealed = pickle.dumps(cache)
            assert "sealed" in str(pool.submit(kiln.Kernel.compile, kernels[1], "sm_90").exception())
            cache.seal("off")
            pickle.loads(sealed)
            pool.submit(kiln.Kernel.compile, kernels[2], "sm_90").result()
    """)


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_children_launch_what_the_parent_compiled(method, tmp_path):
    (tmp_path / "work.py").write_text("""
import sim
def launch(kernel):
    kernel.compile_async("sm_90").result()
    kernel(sim.InterfaceArray("int32", device=2), 7, grid=1, block=1)
    stats = kernel.program.cache.stats()
    return sim.last_launch().device, sim.last_launch().unpack("Pi")[1], stats["compiles"], stats["disk_hits"]
""")
    sim.run(f"""
        import sys; sys.path.insert(0, {str(tmp_path)!r})
        import kiln_jit as kiln, multiprocessing, sim, work
        kernel = kiln.Program({FILL!r}, cache=kiln.Cache({str(tmp_path / "cache")!r})).kernel("fill<int>")
        kernel.compile_async("sm_90").result()
        kernel.program.cache.seal()
        assert kernel.parameters and not sim.view.view_initialised()
        with multiprocessing.get_context({method!r}).Pool(1) as pool:
            assert pool.apply(work.launch, [kernel]) == (2, 7, 0, 1)
    """)


def test_child_forked_during_a_build_uses_what_it_inherits():
    sim.run(f"""
        import kiln_jit as kiln, os, pytest, sim
        quick = kiln.Program({QUICK!r}).kernel("quick")
        build = kiln.Program({ENDLESS!r}).kernel("k").compile_async("sm_90")
        if os.fork() == 0:
            with pytest.raises(kiln.Error, match="parent process"):
                build.result()
            quick(sim.InterfaceArray(device=1), grid=1, block=1)
            assert sim.last_launch().device == 1
        else:
            assert os.wait()[1] == 0 and not build.done()
    """)


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="this Python is not free-threaded")
def test_import_leaves_the_gil_off():
    sim.run("import kiln_jit, sys; assert not sys._is_gil_enabled()")


def test_second_import_fails_and_leaves_the_first_working():
    sim.run("""
        import sys, kiln_jit as first, pytest
        for name in [name for name in sys.modules if name.startswith("kiln_jit")]:
            del sys.modules[name]
        with pytest.raises(ImportError, match="already imported"):
            import kiln_jit
        with pytest.raises(first.CompileError):
            first.Program("__global__ void k() { wrong; }").kernel("k").compile("sm_90")
        with pytest.raises(TypeError, match="argument 1"):
            first.Program("__global__ void k(int n) {}").kernel("k")("text", grid=1, block=1, device=0)
    """)


def test_callback_that_exits_ends_no_other_build():
    sim.run("""
        import sys, kiln_jit as kiln
        builds = [kiln.Program(f"__global__ void k{i}() {{}}").kernel(f"k{i}") for i in range(2)]
        first = builds[0].compile_async("sm_90")
        try:
            first.add_done_callback(lambda _: sys.exit(3))
        except SystemExit:  # the build had finished, so it was called here
            pass
        first.result(60)
        assert builds[1].compile_async("sm_90").result(60) is builds[1]
    """)
