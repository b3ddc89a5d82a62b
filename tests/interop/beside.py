"""What kiln promises beside any array library. A subclass says how to use one."""

import ctypes
import signal
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_int, c_ulonglong, c_void_p
from pathlib import Path

import kiln

COUNT = 1000
SOURCE = """
#include <cuda_fp16.h>
template <int Factor> __global__ void scale(float *values, int count)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count)
        values[i] *= __half2float(__int2half_rn(Factor));
}
"""
driver = ctypes.CDLL("libcuda.so.1")


def current_context():
    assert driver.cuCtxGetCurrent(byref(context := c_void_p())) == 0
    return context.value


def driver_state():
    assert driver.cuCtxGetId(None, byref(context_id := c_ulonglong())) == 0
    assert driver.cuDeviceGetCount(byref(devices := c_int())) == 0
    primaries = []
    for device in range(devices.value):
        assert driver.cuDevicePrimaryCtxGetState(device, byref(flags := c_int()), byref(active := c_int())) == 0
        primaries.append((flags.value, active.value))
    return current_context(), context_id.value, primaries


def on_new_thread(function):
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(function).result()


def mapped_nvrtcs():
    paths = {Path(line.split(maxsplit=5)[-1]) for line in Path("/proc/self/maps").read_text().splitlines()}
    return {path for path in paths if path.name.startswith("libnvrtc.")}


class Beside:
    def setUp(self):
        self.values = self.ones(COUNT)
        self.synchronize()
        self.cache = kiln.Cache()
        self.kernel = kiln.Kernel(self.cache, SOURCE, "scale<3>")
        self.before = self.state()

    def tearDown(self):
        self.assertEqual(self.state(), self.before)
        self.kernel.release()
        self.cache.destroy()
        self.assertEqual(self.state(), self.before)
        self.assert_all(self.ones(COUNT) + 1, 2)

    def state(self):
        return driver_state(), self.library_state(), signal.getsignal(signal.SIGINT)

    def triple(self, array, stream=None, kernel=None):
        arguments = c_void_p(self.address(array)), c_int(len(array))
        (kernel or self.kernel).launch((len(array) + 255) // 256, 256, *arguments, stream=stream)

    def assert_all(self, array, value):
        self.synchronize()
        self.assertEqual(set(array.tolist()), {value})

    def test_launch_on_a_view_changes_only_the_view(self):
        self.triple(self.values[100:200])
        self.assertEqual(self.values.tolist(), [1] * 100 + [3] * 100 + [1] * (COUNT - 200))

    def test_launch_keeps_its_place_in_the_librarys_stream(self):
        self.triple(self.values)
        large = self.ones(1 << 26)
        self.synchronize()
        with self.new_stream() as stream:
            for _ in range(5):
                large += 1
                self.triple(large, stream)
        self.synchronize()
        self.assertEqual((float(large.min()), float(large.max())), (606, 606))

    def test_thread_that_never_touched_cuda_launches_and_is_left_with_no_context(self):
        def launch(stream):
            before = current_context()
            self.kernel.launch(4, 256, c_void_p(address), c_int(COUNT), stream=stream)
            return before, current_context()

        address = self.address(self.values)
        self.assertEqual(on_new_thread(lambda: launch(None)), (None, None))
        self.assert_all(self.values, 3)
        with self.new_stream() as stream:
            self.assertEqual(on_new_thread(lambda: launch(stream)), (None, None))
            self.assert_all(self.values, 9)
        self.assertEqual((self.cache.stats().compiles, self.cache.stats().module_loads), (1, 1))

    def test_refused_launch_leaves_the_library_working(self):
        with self.assertRaisesRegex(kiln.Error, "gave 2"):
            self.kernel.launch(1, 1, c_void_p(self.address(self.values)))
        with self.assertRaises(kiln.Error):
            self.kernel.launch(1, 4096, c_void_p(self.address(self.values)), c_int(1))
        self.assert_all(self.values + 1, 2)

    def test_first_launch_can_be_captured(self):
        def work(stream):
            self.values += 1
            self.triple(self.values, stream)

        self.values += 0  # the library's own kernel is ready before the capture
        replay = self.capture(work)
        self.assert_all(self.values, 1)
        replay()
        replay()
        self.assert_all(self.values, 21)

    def test_graph_outlives_the_kernel_and_the_cache(self):
        replay = self.capture(lambda stream: self.triple(self.values, stream))
        self.kernel.release()
        self.cache.trim()
        replay()
        self.assert_all(self.values, 3)
        self.cache.destroy()
        replay()
        self.assert_all(self.values, 9)

    def test_unloading_on_another_thread_does_not_break_a_capture(self):
        def work(stream):
            self.triple(self.values, stream)
            on_new_thread(self.cache.trim)

        other = kiln.Kernel(self.cache, SOURCE, "scale<2>")
        self.triple(self.values, kernel=other)
        other.release()
        self.capture(work)()
        self.assert_all(self.values, 6)

    def test_nvrtc_that_the_library_loaded_is_the_one_used(self):
        self.compile_and_run_own_kernel()
        (loaded,) = mapped_nvrtcs()
        in_process = kiln.Cache(kiln.CACHE_IN_PROCESS)
        self.addCleanup(in_process.destroy)
        for cache in (self.cache, in_process):
            kernel = kiln.Kernel(cache, SOURCE, "scale<3>")
            self.triple(self.values, kernel=kernel)
            kernel.release()
            self.assertEqual(Path(cache.compiler().nvrtc_path.decode()).resolve(), loaded)
        self.assert_all(self.values, 9)
        self.assertEqual(mapped_nvrtcs(), {loaded})
        self.compile_and_run_own_kernel()
