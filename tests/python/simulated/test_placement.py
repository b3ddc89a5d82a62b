"""Where a launch runs: the three faults that kiln exists for, and streams."""

import ctypes
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import kiln_jit as kiln
import pytest
import sim
from sim import ExchangeArray, InterfaceArray

ONE = {"grid": 1, "block": 1}
TOUCH = "__global__ void touch(float *x) {}"


def test_cached_kernel_runs_on_a_new_thread_and_leaves_it_no_context(saxpy, array):
    x = array(device=2)
    with sim.on(2):
        saxpy(2.0, x, x, 1, **ONE)

    def launch():
        saxpy(2.0, x, x, 1, **ONE)
        return sim.last_launch().device, sim.current_context()

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(launch).result() == (2, None)


def test_first_call_leaves_the_caller_on_device_2():
    sim.run(f"""
        import ctypes, kiln_jit as kiln, sim
        x = sim.InterfaceArray(device=2)
        with sim.on(2):
            before = sim.current_context()
            kiln.Program({TOUCH!r}).kernel("touch")(x, grid=1, block=1)
            assert (sim.last_launch().device, sim.current_context()) == (2, before)
        flags, active = ctypes.c_uint(), ctypes.c_int()
        sim.call("cuDevicePrimaryCtxGetState", 0, ctypes.byref(flags), ctypes.byref(active))
        assert not active.value
    """)


def test_data_on_device_1_while_device_0_is_current(saxpy, array):
    x = array(device=1)
    with sim.on(0):
        before = sim.current_context()
        saxpy(2.0, x, x, 1, **ONE)
        assert (sim.last_launch().device, sim.last_launch().sm, sim.current_context()) == (1, 80, before)


def test_each_architecture_has_its_own_parameter_types():
    source = "#if __CUDA_ARCH__ < 900\n#define T float\n#else\n#define T double\n#endif\n__global__ void k(T x) {}"
    kernel = kiln.Program(source).kernel("k")
    for device, layout in (0, "d"), (1, "f"):
        kernel(1.5, **ONE, device=device)
        assert sim.last_launch().unpack(layout) == (1.5,)


def test_with_no_array_the_current_device_is_used(program):
    with sim.on(2):
        program.kernel("nothing")(**ONE)
    assert sim.last_launch().device == 2


@pytest.mark.parametrize(
    "device", [2, "cuda:2", SimpleNamespace(type="cuda", index=2), SimpleNamespace(id=2), SimpleNamespace(device_id=2)]
)
def test_device_of_any_library(program, device):
    program.kernel("nothing")(**ONE, device=device)
    assert sim.last_launch().device == 2


def test_threads_share_one_new_kernel():
    cache = kiln.Cache("")
    program = kiln.Program(TOUCH, cache=cache)

    def launch(device):
        x = InterfaceArray(device=device)
        for _ in range(200):
            program.kernel("touch")(x, **ONE)
            assert (sim.last_launch().device, sim.last_launch().unpack("P")) == (device, (x.address,))

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(launch, [0, 1, 2] * 2))
    assert (cache.stats()["compiles"], cache.stats()["module_loads"]) == (2, 3)


@pytest.mark.parametrize("kind", [ExchangeArray, sim.ndarray, sim.Tensor])
def test_launch_follows_the_current_stream_of_the_arrays_device(saxpy, kind):
    ExchangeArray.current_streams.update({0: sim.new_stream(0), 2: sim.new_stream(2)})
    waits = sim.calls("cuStreamWaitEvent")
    saxpy(2.0, kind(device=2), kind(device=2), 1, **ONE)
    assert sim.last_launch().stream == ExchangeArray.current_streams[2]
    assert sim.calls("cuStreamWaitEvent") == waits


@pytest.mark.parametrize(
    "wrap",
    [
        int,
        ctypes.c_void_p,
        lambda handle: SimpleNamespace(__cuda_stream__=lambda: (0, handle)),
        lambda handle: SimpleNamespace(cuda_stream=handle),
        lambda handle: SimpleNamespace(ptr=handle),
        lambda handle: SimpleNamespace(handle=ctypes.c_void_p(handle)),
    ],
)
def test_stream_of_any_library(saxpy, wrap):
    ExchangeArray.current_streams[0], stream = sim.new_stream(), sim.new_stream()
    for handle in stream, 0:
        saxpy(2.0, ExchangeArray(), None, 1, **ONE, stream=wrap(handle))
        assert sim.last_launch().stream == handle


def test_stream_of_another_device_is_refused(saxpy):
    with pytest.raises(kiln.Error, match="must agree"):
        saxpy(2.0, ExchangeArray(), None, 1, **ONE, stream=sim.new_stream(2))


def slow_kernel(symbol, finished):
    """It finishes only for someone who waits."""
    polls = iter(range(20))

    def has_finished():
        if next(polls, None) is not None:
            return False
        finished.append(symbol)
        return True

    sim.model(symbol, has_finished)


def test_launch_keeps_its_place_in_the_stream_of_each_array(program):
    ExchangeArray.current_streams[0], other, finished = sim.new_stream(), sim.new_stream(), []
    x, y = ExchangeArray(), InterfaceArray(stream=other)
    slow_kernel("slow_writer", finished)
    slow_kernel("reader", finished)
    program.kernel("slow_writer")(y, **ONE)
    assert (sim.last_launch().stream, finished) == (other, [])
    program.kernel("reader")(x, y, **ONE)
    assert (sim.last_launch().stream, finished) == (ExchangeArray.current_streams[0], ["slow_writer", "reader"])
    assert sim.current_context() is None


def test_array_with_a_hidden_stream_is_made_ready_and_outlives_the_kernel(program):
    ExchangeArray.current_streams[0], finished = sim.new_stream(), []
    y = sim.DLPackArray()
    slow_kernel("reader", finished)
    program.kernel("reader")(ExchangeArray(), y, **ONE)
    assert (y.ready_on, finished) == (ExchangeArray.current_streams[0], ["reader"])


def test_launch_is_captured_even_beside_arrays_of_other_streams(saxpy):
    stream = ExchangeArray.current_streams[0] = sim.new_stream()
    x, y = InterfaceArray(), ExchangeArray()
    saxpy.load(device=0)
    with sim.on(0):
        sim.call("cuStreamBeginCapture_v2", ctypes.c_void_p(stream), 0)
        saxpy(2.0, x, y, 1, **ONE)
        graph = ctypes.c_void_p()
        sim.call("cuStreamEndCapture", ctypes.c_void_p(stream), ctypes.byref(graph))
        sim.call("cuGraphDestroy", graph)
    assert sim.last_launch().stream == stream


def test_capturing_stream_wins_in_either_order(saxpy):
    capturing, other = sim.new_stream(), sim.new_stream()
    arrays = InterfaceArray(stream=capturing), InterfaceArray(stream=other)
    saxpy(2.0, *arrays, 1, **ONE)
    for x, y in arrays, arrays[::-1]:
        graph = ctypes.c_void_p()
        sim.call("cuStreamBeginCapture_v2", ctypes.c_void_p(capturing), 0)
        saxpy(2.0, x, y, 1, **ONE)
        sim.call("cuStreamEndCapture", ctypes.c_void_p(capturing), ctypes.byref(graph))
        assert sim.last_launch().stream == capturing
        sim.call("cuGraphDestroy", graph)


def test_ordering_two_streams_starts_no_other_device():
    sim.run("""
        import ctypes, kiln_jit as kiln, sim
        x, y = (sim.InterfaceArray(device=2, stream=sim.new_stream(2)) for _ in range(2))
        kiln.Program("__global__ void k(float *x, float *y) {}").kernel("k")(x, y, grid=1, block=1)
        assert sim.calls("cuStreamWaitEvent") == 2
        flags, active = ctypes.c_uint(), ctypes.c_int()
        sim.call("cuDevicePrimaryCtxGetState", 0, ctypes.byref(flags), ctypes.byref(active))
        assert not active.value
    """)


def test_dlpack_orders_an_array_whose_interface_has_no_stream(saxpy):
    class Both(sim.DLPackArray):
        __cuda_array_interface__ = property(
            lambda self: {"version": 2, "data": (self.address, False), "typestr": "<f4", "shape": self.shape}
        )

    x, y = Both(), InterfaceArray(stream=sim.new_stream())
    saxpy(2.0, x, y, 1, **ONE)
    assert x.ready_on == sim.last_launch().stream == y.stream
