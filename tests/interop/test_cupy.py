import contextlib
import os
import unittest
import uuid

from harness import main, need_gpu, need_package

need_gpu()
os.environ["CUPY_CACHE_IN_MEMORY"] = "1"
cupy = need_package("cupy")
from beside import COUNT, Beside, on_new_thread  # noqa: E402


class BesideCupy(Beside, unittest.TestCase):
    def ones(self, count):
        return cupy.ones(count, cupy.float32)

    def address(self, array):
        return array.data.ptr

    def synchronize(self):
        cupy.cuda.Device().synchronize()

    def library_state(self):
        return cupy.cuda.runtime.getDevice(), cupy.cuda.get_current_stream().ptr

    @contextlib.contextmanager
    def new_stream(self):
        with cupy.cuda.Stream(non_blocking=True) as stream:
            yield stream.ptr

    def capture(self, work):
        self.synchronize()
        with cupy.cuda.Stream(non_blocking=True) as stream:
            stream.begin_capture(cupy.cuda.runtime.streamCaptureModeGlobal)
            try:
                work(stream.ptr)
            finally:
                graph = stream.end_capture()
        return graph.launch

    def compile_and_run_own_kernel(self):
        twice = cupy.ElementwiseKernel("T x", "T y", "y = x + x", f"twice_{uuid.uuid4().hex}")
        self.assert_all(twice(self.ones(8)), 2)

    def test_array_from_the_stream_ordered_pool_works_on_a_bare_thread(self):
        with cupy.cuda.using_allocator(cupy.cuda.malloc_async):
            pooled = self.ones(COUNT)
        self.synchronize()
        on_new_thread(lambda: self.triple(pooled))
        self.assert_all(pooled, 3)

    def test_per_thread_default_stream_can_be_named(self):
        self.triple(self.values, cupy.cuda.Stream.ptds.ptr)
        self.assert_all(self.values, 3)


main()
