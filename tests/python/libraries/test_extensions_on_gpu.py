"""Builds the same kernels and launchers with kiln and with PyTorch's builder, which needs nvcc, and compares them."""

import pytest

torch = pytest.importorskip("torch")

import tempting  # noqa: E402
from kiln_jit.cpp_extension import load, load_inline  # noqa: E402
from torch.utils import cpp_extension as pytorch  # noqa: E402

SCALE = """
__global__ void scale(float *x) { x[threadIdx.x] *= %d; }
void run(torch::Tensor x) { scale<<<1, x.numel()>>>(x.data_ptr<float>()); C10_CUDA_KERNEL_LAUNCH_CHECK(); }
"""


@pytest.fixture(scope="module")
def both(gpu, tmp_path_factory):
    if not pytorch.CUDA_HOME:
        pytest.skip("PyTorch's builder needs nvcc")
    folder = tmp_path_factory.mktemp("tempting")
    sources = tempting.write_device_files(folder)
    return load("by_kiln", sources, fallback=False), pytorch.load("by_pytorch", sources, build_directory=str(folder))


@pytest.mark.parametrize("name", tempting.DEVICE_CALLS)
def test_a_call_ends_as_with_pytorchs_builder(both, name):
    ours, theirs = (tempting.outcome(tempting.DEVICE_CALLS[name], module) for module in both)
    assert ours == theirs
    is_to_fail = name in ("too large to cooperate", "a bad launch", "a tensor on the CPU", "dispatch torch.int32")
    assert (isinstance(ours[0][0], type) and issubclass(ours[0][0], Exception)) == is_to_fail


def scaled_by(factor, **keywords):
    source = "#include <c10/cuda/CUDAException.h>" + SCALE % factor
    return load_inline("scale", "void run(torch::Tensor);", source, functions="run", fallback=False, **keywords)


def test_each_version_of_an_edited_kernel_runs_its_own_code():
    x, modules = torch.ones(2, device="cuda"), [scaled_by(factor) for factor in (2, 3, 5)]
    for module in modules:
        module.run(x)
    assert x.tolist() == [30, 30]


def test_the_architectures_are_those_that_the_flags_name():
    x = torch.ones(1, device="cuda")
    scaled_by(2, extra_cuda_cflags=["-gencode=arch=compute_75,code=compute_75"]).run(x)
    assert x.item() == 2
    other = 80 if torch.cuda.get_device_capability()[0] != 8 else 90
    with pytest.raises(RuntimeError, match="no kernel image"):
        scaled_by(2, extra_cuda_cflags=[f"-gencode=arch=compute_{other},code=sm_{other}"]).run(x)
