#!/usr/bin/env python3
"""How long kernels that lean on shared memory take to run, as built through kiln, over their time as built by nvcc.

Needs a GPU, PyTorch and nvcc. The builds take turns, and each result is compared with that of nvcc's.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import kiln_jit as kiln
import torch

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from report import Report

N, ROUNDS = 2048, 15
SOURCE = """
constexpr int N = 2048;

extern "C" __global__ void __launch_bounds__(256) product(const float *a, const float *b, float *out)
{
    __shared__ float left[128 * 8], right[8 * 128];
    int row = threadIdx.x / 16 * 8, column = threadIdx.x % 16 * 8;
    float sums[8][8] = {};
    a += blockIdx.x / 16 * 128 * N;
    b += blockIdx.x % 16 * 128;
    for (int k = 0; k < N; k += 8) {
        for (int i = threadIdx.x; i < 1024; i += 256) {
            left[i] = a[i / 8 * N + k + i % 8];
            right[i] = b[(k + i / 128) * N + i % 128];
        }
        __syncthreads();
        for (int step = 0; step < 8; step++)
            for (int i = 0; i < 8; i++)
                for (int j = 0; j < 8; j++)
                    sums[i][j] += left[(row + i) * 8 + step] * right[step * 128 + column + j];
        __syncthreads();
    }
    for (int i = 0; i < 8; i++)
        for (int j = 0; j < 8; j++)
            out[(blockIdx.x / 16 * 128 + row + i) * N + blockIdx.x % 16 * 128 + column + j] = sums[i][j];
}

extern "C" __global__ void gather(const float *a, const float *b, float *out)
{
    __shared__ float table[4096];
    for (int i = threadIdx.x; i < 4096; i += blockDim.x)
        table[i] = a[i];
    __syncthreads();
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < N * N; i += gridDim.x * blockDim.x) {
        float sum = 0, *from = table + threadIdx.x;
        for (int step = 0, count = 60 + int(8 * b[i]); step < count; step++) {
            sum += *from;
            from = from + 32 * step < table + 4096 ? from + 32 * step : table + threadIdx.x;
        }
        out[i] = sum;
    }
}
"""


def with_nvcc() -> kiln.Program:
    arch = "sm_{}{}".format(*torch.cuda.get_device_capability())
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "k.cu").write_text(SOURCE)
        subprocess.run(["nvcc", "-cubin", f"-arch={arch}", "k.cu"], cwd=folder, check=True)
        return kiln.Program(code=Path(folder, "k.cubin").read_bytes())


def time_once(kernel: kiln.Kernel, *tensors: torch.Tensor) -> float:
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    kernel(*tensors, grid=256, block=256)  # keeps the GPU busy while the next is launched
    start.record()
    kernel(*tensors, grid=256, block=256)
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("nvrtc", nargs="*", help="more compilers to try, each as KILN_NVRTC would name it")
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()

    programs = {"nvcc": with_nvcc(), "the NVRTC that kiln finds": kiln.Program(SOURCE)}
    programs.update({path: kiln.Program(SOURCE, cache=kiln.Cache("", nvrtc=path)) for path in arguments.nvrtc})
    a, b = torch.rand(2, N, N, device="cuda")
    report = Report("a kernel's time, over that of nvcc's code", arguments.json)
    for name in "product", "gather":
        outputs = {way: torch.empty_like(a) for way in programs}
        rounds = [
            {way: time_once(program.kernel(name), a, b, outputs[way]) for way, program in programs.items()}
            for _ in range(ROUNDS)
        ]
        for way in list(programs)[1:]:
            torch.testing.assert_close(outputs[way], outputs["nvcc"])
            report.add(f"{name}: {way}", statistics.median(times[way] / times["nvcc"] for times in rounds), "x")
    report.finish()


if __name__ == "__main__":
    main()
