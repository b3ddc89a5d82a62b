"""A bundle and a record from a release that spelt dtypes otherwise, and included their headers through an option."""

import logging
import subprocess
import sys
from pathlib import Path

import kiln_jit as kiln
import numpy as np

GOLDEN = Path(__file__).parents[2] / "store/golden"
BUNDLE = GOLDEN / "python.bundle"
SOURCE = """#include <cstdint>
template <class T, int N> __global__ void fill(T *out, T value) { out[N] = value; }
extern "C" __global__ void plain(int64_t *out) { *out = 1; }
"""
CALLER = "__device__ float twice(float); template <class T> __global__ void call(T *out) { *out = twice(*out); }"
CALLEE = "__device__ float twice(float x) { return 2 * x; }"


def application(cache):
    """Release dd32ab5 ran this to make the golden files. They are never made again, so it must not change."""
    program = kiln.Program(SOURCE, options=["-O3", "-DLIST=1,2"], kernels=["fill<uint64_t, 1>"], cache=cache)
    kernels = [program.kernel("fill", dtype, 2) for dtype in (np.int64, np.uint64, np.int8, np.float16, np.complex64)]
    kernels += [program.kernel("plain"), program.kernel("fill<uint64_t, 1>"), program.kernel("fill<unsigned, 3>")]
    caller, callee = kiln.Program(CALLER, options=["--fmad=false"], cache=cache), kiln.Program(CALLEE, cache=cache)
    kernels.append(kiln.Program.link(caller, callee, lto=True).kernel("call", np.int64))
    return [(kernel, kernel.compile("sm_80")) for kernel in kernels]


def assert_served_whole(cache):
    built = application(cache)
    kernel, code = built[0]
    assert code.symbol == "_Z4fillIxLi2EEvPT_S0_"
    assert [parameter.type for parameter in kernel.parameters] == ["long long *", "long long"]
    assert cache.stats()["compiles"] == cache.stats()["links"] == 0


def test_it_serves_a_host_with_no_compiler(tmp_path):
    assert_served_whole(kiln.Cache("", bundles=[BUNDLE], nvrtc=tmp_path))


def test_it_serves_a_sealed_cache_and_reaches_no_other_store(tmp_path):
    cache = kiln.Cache(tmp_path / "cache", bundles=[BUNDLE])
    cache.seal()
    assert_served_whole(cache)
    assert not list(tmp_path.glob("cache/*/*.image"))


def test_elsewhere_it_is_passed_over_with_one_warning(caplog):
    cache = kiln.Cache("", bundles=[BUNDLE])
    program = kiln.Program(SOURCE, options=["-O3", "-DLIST=1,2"], kernels=["fill<uint64_t, 1>"], cache=cache)
    with caplog.at_level(logging.WARNING, "kiln_jit"):
        assert program.kernel("fill", np.int64, 2).compile("sm_80").symbol == "_Z4fillIlLi2EEvPT_S0_"
        program.kernel("plain").compile("sm_80")
    assert caplog.text.count("is passed over") == 1
    assert cache.stats()["bundle_hits"] == 0


def test_its_record_builds_again_but_for_the_link_that_is_now_refused(tmp_path):
    words = ["bundle", "--record", GOLDEN / "python.record", "--arch", "sm_80", "-o", tmp_path / "bundle"]
    done = subprocess.run([sys.executable, "-m", "kiln_jit", *words], capture_output=True, text=True, check=False)
    assert done.stderr.count("kiln: cannot") == 1
    assert "disagree on -fma=" in done.stderr
