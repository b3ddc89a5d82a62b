"""Program.variable and Kernel.variable."""

import ctypes
import pickle
import struct
from array import array as plain_array

import kiln_jit as kiln
import numpy as np
import pytest
import sim

SOURCE = """
#include <cuda_bf16.h>
#include <cuda/std/complex>
struct Pair { int count; float weight; };
__constant__ float table[4] = {1, 2, 3, 4};
__device__ short grid[2][3];
__device__ float2 points[3];
__device__ cuda::std::complex<float> waves[2];
__device__ Pair pairs[2];
__device__ __nv_bfloat16 small[2];
__device__ const char *cursor;
__managed__ bool flag;
template <class T> __global__ void k(T *y) { y[threadIdx.x] = table[threadIdx.x]; }
"""
VALUES = np.array([5, 6, 7, 8], np.float32)


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def fresh(directory):
    return kiln.Program(SOURCE, cache=kiln.Cache(directory))


def test_write_compiles_nothing_and_reaches_every_dtype_on_every_device(fresh):
    fresh.variable("table").write(VALUES)
    assert fresh.cache.stats()["compiles"] == fresh.cache.stats()["modules"] == 0
    for dtype, device in ("float", 0), ("double", 0), ("float", 1):
        assert fresh.kernel("k", dtype).variable("table", device=device).read() == VALUES.tobytes()
    assert sim.current_context() is None


def test_write_for_one_device(fresh):
    table = fresh.variable("table")
    table.write(VALUES, device=2)
    assert table.read(device=2).tolist() == [5, 6, 7, 8]
    assert table.read(device=0).tolist() == [1, 2, 3, 4]


def test_kernels_variable_stays_on_the_device_that_it_was_made_on(fresh):
    kernel = fresh.kernel("k", "float")
    with sim.on(2):
        second = kernel.variable("table")
    with sim.on(0):
        second.write(np.full(4, 7, "float32"))
        assert (struct.unpack("4f", second.read()), second.size) == ((7, 7, 7, 7), 16)
        assert struct.unpack("4f", kernel.variable("table").read()) == (1, 2, 3, 4)
        assert ctypes.string_at(second.address, 16) == second.read()


@pytest.mark.parametrize(
    ("name", "dtype", "shape"),
    [
        ("table", "float32", (4,)),
        ("grid", "int16", (2, 3)),
        ("points", "float32", (3, 2)),
        ("waves", "complex64", (2,)),
        ("pairs", "V8", (2,)),
        ("cursor", "uint64", ()),
        ("flag", "bool", ()),
    ],
)
def test_read_gives_an_array_that_a_write_takes_back(fresh, name, dtype, shape):
    variable = fresh.variable(name)
    value = variable.read(device=0)
    assert (value.dtype, value.shape) == (np.dtype(dtype), shape)
    value.reshape(-1).view(np.uint8)[:] = 1
    variable.write(value)
    assert variable.read(device=0).tobytes() == value.tobytes()


@pytest.mark.parametrize(
    "data",
    [
        VALUES.tobytes(),
        bytearray(VALUES.tobytes()),
        np.repeat(VALUES, 2)[::2],
        np.asfortranarray(VALUES.reshape(2, 2)),
        plain_array("f", VALUES),
        (ctypes.c_float * 4)(*VALUES),
    ],
)
def test_host_data_of_any_kind(fresh, data):
    fresh.variable("table").write(data)
    assert fresh.variable("table").read(device=0).tolist() == [5, 6, 7, 8]


def test_device_array_of_any_library(fresh, array):
    data = array(shape=(4,), device=1)
    ctypes.memmove(data.address, VALUES.ctypes.data, 16)
    fresh.variable("table").write(data)
    assert fresh.variable("table").read(device=0).tolist() == [5, 6, 7, 8]
    with pytest.raises(ValueError, match="table holds float, but was given int"):
        fresh.variable("table").write(array("int32", shape=(4,)))
    with pytest.raises(ValueError, match="contiguous copy"):
        fresh.variable("table").write(array(shape=(4,), strides=(2,)))


@pytest.mark.parametrize(
    ("data", "kind", "message"),
    [
        (VALUES.astype(np.int32), ValueError, "table holds float, but was given int"),
        (np.zeros(2), ValueError, "table holds float, but was given double"),
        (plain_array("i", [0] * 4), ValueError, "table holds float, but was given int"),
        (VALUES[:3], ValueError, "table has 16 bytes, but was given 12"),
        (VALUES.astype(">f4"), TypeError, "byte order"),
        (np.zeros(2, [("a", "<f4"), ("b", ">f4")]), TypeError, "byte order"),
        ((ctypes.c_float.__ctype_be__ * 4)(), TypeError, "byte order"),
        (np.zeros(2, "datetime64[s]"), TypeError, "no such type"),
        ([5, 6, 7, 8], TypeError, "table wants an array"),
    ],
)
def test_data_that_does_not_fit_is_refused_before_and_after_a_compile(fresh, data, kind, message):
    with pytest.raises(kind, match=message):
        fresh.variable("table").write(data)
    of_kernel = fresh.kernel("k", "float").variable("table", device=0)
    with pytest.raises(kind, match=message):
        of_kernel.write(data)
    assert struct.unpack("4f", of_kernel.read()) == (1, 2, 3, 4)


def test_wrong_name_lists_the_variables(fresh):
    with pytest.raises(kiln.Error, match=r'no variable "tabel".* table'):
        fresh.variable("tabel").write(VALUES)


def test_programs_variable_can_be_pickled(fresh):
    fresh.variable("table").write(VALUES)
    assert pickle.loads(pickle.dumps(fresh.variable("table"))).read(device=0).tolist() == [5, 6, 7, 8]
