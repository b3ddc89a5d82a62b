"""What kiln promises beside PyTorch and CuPy."""

import ctypes
import gc
import signal
import uuid
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_int, c_ulonglong, c_void_p
from pathlib import Path

import kiln_jit as kiln
import pytest

SOURCE = """
#include <cuda_fp16.h>
template <int Factor> __global__ void scale(float *x) { x[threadIdx.x] *= __half2float(__int2half_rn(Factor)); }
"""
ONE = {"grid": 1, "block": 32}


class Torch:
    def __init__(self, torch):
        self.torch, self.synchronize = torch, torch.cuda.synchronize

    def ones(self):
        return self.torch.ones(32, device="cuda")

    def state(self):
        return self.torch.cuda.current_device(), self.torch.cuda.current_stream().cuda_stream

    def capture(self, work):
        graph = self.torch.cuda.CUDAGraph()
        with self.torch.cuda.graph(graph):
            work()
        return graph.replay

    def double_with_a_new_kernel(self, x):
        source = f"template <typename T> T twice_{uuid.uuid4().hex}(T x) {{ return x + x; }}"
        return self.torch.cuda.jiterator._create_jit_fn(source)(x)


class CuPy:
    def __init__(self, cupy):
        self.cupy, self.synchronize = cupy, cupy.cuda.Device().synchronize

    def ones(self):
        with self.cupy.cuda.using_allocator(self.cupy.cuda.malloc_async):  # whose memory belongs to no context
            return self.cupy.ones(32, "float32")

    def state(self):
        return self.cupy.cuda.runtime.getDevice(), self.cupy.cuda.get_current_stream().ptr

    def capture(self, work):
        self.synchronize()
        with self.cupy.cuda.Stream(non_blocking=True) as stream:
            stream.begin_capture(self.cupy.cuda.runtime.streamCaptureModeGlobal)
            work()
            return stream.end_capture().launch

    def double_with_a_new_kernel(self, x):
        return self.cupy.ElementwiseKernel("T x", "T y", "y = x + x", f"twice_{uuid.uuid4().hex}")(x)


def ask(call, kind, *arguments):
    assert ctypes.CDLL("libcuda.so.1")[call](*arguments, byref(value := kind())) == 0
    return value.value


def on_new_thread(function):
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(function).result()


@pytest.fixture(params=[Torch, CuPy])
def library(request):
    """Each test must leave the library and the driver as it found them."""
    library = request.param(request.getfixturevalue(request.param.__name__.lower()))

    def state():
        assert (library.ones() + 1).tolist() == [2] * 32
        context = ask("cuCtxGetCurrent", c_void_p), ask("cuCtxGetId", c_ulonglong, None)
        is_active = ask("cuDevicePrimaryCtxGetState", c_int, 0, byref(c_int()))
        return context, is_active, library.state(), signal.getsignal(signal.SIGINT)

    before = state()
    yield library
    gc.collect()
    assert state() == before


def new_program(**settings):
    return kiln.Program(SOURCE, cache=kiln.Cache("", **settings))


def test_thread_that_never_touched_cuda_is_left_with_no_context(library):
    program, x = new_program(), library.ones()

    def launch():
        program.kernel("scale", 3)(x, **ONE, stream=0)
        return ask("cuCtxGetCurrent", c_void_p)

    library.synchronize()
    assert on_new_thread(launch) is on_new_thread(launch) is None
    assert x.tolist() == [9] * 32
    assert [program.cache.stats()[name] for name in ("compiles", "module_loads")] == [1, 1]


def test_refused_launch_leaves_the_library_working(library):
    with pytest.raises(kiln.Error, match="4096"):
        new_program().kernel("scale", 3)(library.ones(), grid=1, block=4096)


def test_graph_of_a_first_launch_outlives_the_kernel_and_the_cache(library):
    x = library.ones()
    replay = library.capture(lambda: new_program().kernel("scale", 3)(x, **ONE))
    gc.collect()
    assert x.tolist() == [1] * 32
    replay()
    replay()
    library.synchronize()
    assert x.tolist() == [9] * 32


def test_unloading_on_another_thread_does_not_break_a_capture(library):
    cache, x = kiln.Cache(""), library.ones()
    kiln.Program(SOURCE, cache=cache, name="other.cu").kernel("scale", 2)(x, **ONE)
    gc.collect()
    triple = kiln.Program(SOURCE, cache=cache).kernel("scale", 3)
    library.capture(lambda: (triple(x, **ONE), on_new_thread(cache.trim)))()
    library.synchronize()
    assert x.tolist() == [6] * 32
    assert cache.stats()["module_evictions"] == 1


def test_nvrtc_that_the_library_loaded_is_shared_in_peace(library):
    def mapped():
        paths = {Path(line.split(maxsplit=5)[-1]) for line in Path("/proc/self/maps").read_text().splitlines()}
        return {path for path in paths if path.name.startswith("libnvrtc.")}

    x = library.double_with_a_new_kernel(library.ones())
    before = mapped()
    new_program(in_process=True).kernel("scale", 3)(x, **ONE)
    assert mapped() == before
    assert library.double_with_a_new_kernel(x).tolist() == [12] * 32
