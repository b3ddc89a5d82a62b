import contextlib
import unittest
import uuid

from harness import main, need_gpu, need_package, skip_all

need_gpu()
torch = need_package("torch")
if not torch.cuda.is_available():
    skip_all("this PyTorch cannot use the GPU")
from beside import Beside  # noqa: E402


class BesideTorch(Beside, unittest.TestCase):
    def ones(self, count):
        return torch.ones(count, device="cuda")

    def address(self, tensor):
        return tensor.data_ptr()

    def synchronize(self):
        torch.cuda.synchronize()

    def library_state(self):
        stream = torch.cuda.current_stream().cuda_stream
        return torch.cuda.current_device(), stream, torch.cuda.is_current_stream_capturing()

    @contextlib.contextmanager
    def new_stream(self):
        with torch.cuda.stream(stream := torch.cuda.Stream()):
            yield stream.cuda_stream

    def capture(self, work):
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            work(torch.cuda.current_stream().cuda_stream)
        return graph.replay

    def compile_and_run_own_kernel(self):
        source = f"template <typename T> T twice_{uuid.uuid4().hex}(T x) {{ return x + x; }}"
        self.assert_all(torch.cuda.jiterator._create_jit_fn(source)(self.ones(8)), 2)

    def test_tensor_allocated_inside_a_capture_can_be_an_argument(self):
        def work(stream):
            self.result = self.values + 1
            self.triple(self.result, stream)

        self.capture(work)()
        self.assert_all(self.result, 6)

    def test_pinned_tensor_can_be_an_argument(self):
        pinned = torch.ones(8).pin_memory()
        self.triple(pinned)
        self.assert_all(pinned, 3)


main()
