"""Each argument is converted to its parameter's type, or refused in words that name it."""

import ctypes
import math
import re
import struct
from array import array as typed_array

import kiln_jit as kiln
import numpy as np
import pytest
import sim
from sim import InterfaceArray

ONE = {"grid": 1, "block": 1}
PAIR = np.dtype([("count", "i4"), ("weight", "f4")])


def refuses(kind, words, kernel, *arguments, **keywords):
    before = sim.calls("cuLaunchKernel")
    with pytest.raises(kind, match=".*".join(map(re.escape, words.split("..")))):
        kernel(*arguments, **{**ONE, **keywords})
    assert sim.calls("cuLaunchKernel") == before


def test_arrays_and_numbers_reach_the_kernel(saxpy, array):
    x, y = array(), array(offset=4)
    assert saxpy(2, x, y, 32, grid=(3, 2), block=[8, 4, 2], shared_bytes=64) is None
    launch = sim.last_launch()
    assert launch.unpack("fPPi") == (2.0, x.address, y.address, 32)
    assert (launch.grid, launch.block, launch.shared_bytes) == ([3, 2, 1], [8, 4, 2], 64)


def test_dlpack_before_version_1_is_read(saxpy):
    x = sim.OldDLPackArray()
    saxpy(2.0, x, x, 1, **ONE)
    assert sim.last_launch().unpack("fP")[1] == x.address


def test_addresses_and_none_are_pointers(saxpy):
    class Exportable(np.uint64):
        def __dlpack__(self, **keywords):
            raise AssertionError("a scalar is no array")

    address = sim.allocate(1)
    for given in address, np.uint64(address), Exportable(address), ctypes.c_void_p(address):
        saxpy(2.0, None, given, 1, **ONE)
        assert (sim.last_launch().unpack("fPP")[1:], sim.last_launch().device) == ((0, address), 1)


def test_pinned_memory_goes_with_any_device(saxpy):
    pinned = InterfaceArray()
    pinned.address = sim.allocate(0, how="cuMemAllocHost_v2")
    saxpy(2.0, pinned, InterfaceArray(device=2), 1, **ONE)
    assert sim.last_launch().device == 2


def test_wrong_count(saxpy):
    refuses(TypeError, "saxpy(float a, const float *x, float *y, int n) takes 4 arguments, but got 1", saxpy, 2.0)


def test_wrong_dtype(saxpy, array):
    words = "saxpy: argument 2 (const float *x) wants a device array of float32, but got..of float64"
    refuses(TypeError, words, saxpy, 2.0, array("float64"), array(), 1)
    refuses(TypeError, "*y..int32", saxpy, 2.0, array(), array("int32"), 1)


def test_other_byte_order(saxpy):
    refuses(TypeError, "*x..another type", saxpy, 2.0, InterfaceArray(">f4"), None, 1)


@pytest.mark.parametrize("kind", [sim.ExchangeArray, sim.DLPackArray, InterfaceArray, sim.Tensor])
def test_host_array(saxpy, kind):
    refuses(TypeError, "*x..in host memory", saxpy, 2.0, kind(device=None), kind(), 1)


def test_numpy_array_and_its_address(saxpy):
    host = np.zeros(4, "float32")
    refuses(TypeError, "*x..numpy.ndarray in host memory", saxpy, 2.0, host, InterfaceArray(), 1)
    refuses(ValueError, "host memory", saxpy, 2.0, host.ctypes.data, InterfaceArray(), 1)


def test_arrays_on_two_devices(saxpy, array):
    words = "(float *y) wants an array on device 0, to agree with argument 2 (const float *x), but got one on device 2"
    refuses(ValueError, words, saxpy, 2.0, array(device=0), array(device=2), 1)
    refuses(ValueError, "*x..device 2..device=..device 0", saxpy, 2.0, array(), array(), 1, device=2)


def test_misaligned_pointer(program, saxpy, array):
    refuses(ValueError, "*y..multiple of 4", saxpy, 2.0, None, array(offset=2), 1)
    refuses(ValueError, "*quads..multiple of 16", program.kernel("pointers"), array(offset=4), *[None] * 4)
    refuses(ValueError, "*y..multiple of 4", saxpy, 2.0, None, sim.allocate() + 1, 1)


def test_negated_and_conjugate_views(program, saxpy):
    negated, conjugate = sim.Tensor(), sim.Tensor("complex64")
    negated.negated = conjugate.conjugate = True
    refuses(ValueError, "*x..negated view", saxpy, 2.0, negated, None, 1)
    refuses(ValueError, "*pairs..conjugate view", program.kernel("pointers"), None, conjugate, None, None, None)


@pytest.mark.parametrize("kind", [sim.ExchangeArray, sim.DLPackArray, InterfaceArray])
def test_read_only_array_needs_a_const_pointer(saxpy, kind):
    saxpy(2.0, kind(read_only=True), kind(), 1, **ONE)
    refuses(ValueError, "*y..read-only", saxpy, 2.0, kind(), kind(read_only=True), 1)


def test_strided_array_must_be_meant(saxpy, array):
    x = array(strides=(1, 4))
    refuses(ValueError, "*x..contiguous..strided=True", saxpy, 2.0, x, None, 1)
    saxpy(2.0, x, None, 1, **ONE, strided=True)
    assert sim.last_launch().unpack("fP")[1] == x.address


@pytest.mark.parametrize("kind", [sim.ExchangeArray, InterfaceArray])
@pytest.mark.parametrize(("shape", "strides"), [((4, 8), (8, 1)), ((1, 8), (99, 1)), ((0, 8), (1, 4))])
def test_strides_that_change_nothing_are_contiguous(saxpy, kind, shape, strides):
    x = kind(shape=shape, strides=strides)
    saxpy(2.0, x, None, 1, **ONE)
    assert sim.last_launch().unpack("fP")[1] == x.address


def test_array_that_cannot_be_read(saxpy):
    class Masked:
        __cuda_array_interface__ = {**InterfaceArray().__cuda_array_interface__, "mask": object()}

    refuses(TypeError, "*x..cannot be read..masked", saxpy, 2.0, Masked(), None, 1)


@pytest.mark.parametrize("value", [2.0, True, "x", [1.0], b"12345678", object()])
def test_other_things_are_no_pointers(saxpy, value):
    refuses(TypeError, "*x..wants a device array", saxpy, 2.0, value, None, 1)


def test_written_tensor_gets_a_new_version(saxpy):
    x, y = sim.Tensor(), sim.Tensor()
    saxpy(2.0, x, y, 1, **ONE)
    assert (x.version, y.version) == (0, 1)


def test_what_fits_each_kind_of_pointer(program):
    pointers = program.kernel("pointers")
    for dtypes in ["f4", "f4", "f8", PAIR, "i1"], ["V16", "c8", "?", "i4", "u1"]:
        arrays = [InterfaceArray(dtype) for dtype in dtypes]
        pointers(*arrays, **ONE)
        assert sim.last_launch().unpack("5P") == tuple(array.address for array in arrays)
    refuses(TypeError, "*records..8-byte items..4-byte records", pointers, None, None, None, InterfaceArray("V4"), None)
    refuses(TypeError, "*pairs..float32 or complex64..complex128", pointers, None, InterfaceArray("c16"), *[None] * 3)


LIMITS = [
    (0, 1),
    (-128, 127),
    (0, 65535),
    (0, 2**32 - 1),
    (-(2**63), 2**63 - 1),
    (0, 2**64 - 1),
    (-(2**127), 2**127 - 1),
]


@pytest.mark.parametrize("values", list(zip(*LIMITS, strict=True)))
def test_integers_reach_their_limits(program, values):
    program.kernel("integers")(*values, **ONE, device=0)
    *narrow, wide = sim.last_launch().unpack("?bHIqQ8x16s")
    assert (*narrow, int.from_bytes(wide, "little", signed=True)) == values


@pytest.mark.parametrize("index", range(len(LIMITS)))
def test_integer_out_of_range(program, index):
    low, high = LIMITS[index]
    wanted = f"from {low} to {high}" if index else "a bool"
    for value in low - 1, high + 1:
        values = [value if i == index else 0 for i in range(len(LIMITS))]
        refuses(
            OverflowError, f"argument {index + 1}..{wanted}..{value}", program.kernel("integers"), *values, device=0
        )


def test_numbers_of_the_wrong_kind(saxpy):
    x = InterfaceArray()
    refuses(TypeError, "(int n) wants an integer..the float 1.5", saxpy, 2.0, x, x, 1.5)
    refuses(TypeError, "(int n)..None", saxpy, 2.0, x, x, None)
    refuses(TypeError, "(float a)..complex", saxpy, np.complex64(1j), x, x, 1)
    refuses(TypeError, "(float a)..the str '2'", saxpy, "2", x, x, 1)
    refuses(TypeError, "(float a)..on a device..item()", saxpy, x, x, x, 1)
    refuses(OverflowError, "(float a)..1e+39", saxpy, 1e39, x, x, 1)


@pytest.mark.parametrize(
    ("a", "n"),
    [(np.float32(1.5), np.int64(7)), (np.array(1.5), np.array(7)), (ctypes.c_double(1.5), ctypes.c_short(7))],
)
def test_wrapped_numbers_are_converted_by_value(saxpy, a, n):
    saxpy(a, None, None, n, **ONE, device=0)
    assert sim.last_launch().unpack("fPPi") == (1.5, 0, 0, 7)


def test_floats_are_rounded_as_numpy_rounds_them(program):
    random = np.random.default_rng(1)
    values = [0.0, -0.0, 65504, 2**-24, 2**-25, 1 + 2**-11, 1 + 3 * 2**-11, math.inf]
    for value in values + list(random.normal(size=200) * 10.0 ** random.integers(-8, 4, 200)):
        program.kernel("reals")(value, value, 1.00390625, -448, **ONE, device=0)
        expected = struct.pack("d", value) + np.float16(value).tobytes() + b"\x80\x3f\xfe"
        assert sim.last_launch().params[:13] == expected
    refuses(OverflowError, "(__half h)..float16..65520", program.kernel("reals"), 0, 65520, 0, 0, device=0)


def test_vectors_come_from_tuples_and_complex_numbers(program):
    vectors = program.kernel("vectors")
    vectors((1, 2, 3, 4.5), [5, 6], 7 + 8j, **ONE, device=0)
    assert sim.last_launch().unpack("4f2i2f") == (1, 2, 3, 4.5, 5, 6, 7, 8)
    refuses(TypeError, "(float4 f) wants a tuple of 4", vectors, (1, 2, 3), (5, 6), 0j, device=0)


@pytest.mark.parametrize(
    "lanes",
    [
        tuple(np.float32([1, 2, 3, 4])),
        np.float32([1, 2, 3, 4]),
        np.int32([1, 2, 3, 4]),
        np.float64([1, 2, 3, 4]),
        (ctypes.c_int * 4)(1, 2, 3, 4),
        typed_array("i", [1, 2, 3, 4]),
        struct.pack("4f", 1, 2, 3, 4),
    ],
)
def test_vector_gets_the_numbers_of_a_host_array(program, lanes):
    program.kernel("vectors")(lanes, (5, 6), 0j, **ONE, device=0)
    assert sim.last_launch().unpack("4f") == (1, 2, 3, 4)


def test_vector_refuses_other_numbers_of_the_same_size(program):
    vectors = program.kernel("vectors")
    for lanes in np.ones(2, "float64"), np.ones(8, "float16"), np.ones((2, 2), "int32"):
        refuses(TypeError, "(float4 f) wants a tuple of 4", vectors, lanes, (5, 6), 0j, device=0)
    refuses(TypeError, "(int2 i) wants a tuple of 2", vectors, (1, 2, 3, 4), np.ones(2, "float32"), 0j, device=0)


def test_library_counts_arguments_from_one_too(saxpy):
    host = np.zeros(4)
    refuses(ValueError, "argument 2 points to ordinary host memory", saxpy, 1, host.ctypes.data, None, 1, device=0)


class Pair(ctypes.Structure):
    _fields_ = [("count", ctypes.c_int), ("weight", ctypes.c_float)]


RECORDS = np.array([(3, 0.5)], PAIR)


@pytest.mark.parametrize("pair", [Pair(3, 0.5), struct.pack("if", 3, 0.5), RECORDS[0], RECORDS, RECORDS.reshape(())])
def test_struct(program, pair):
    program.kernel("by_value")(pair, **ONE, device=0)
    assert sim.last_launch().unpack("if") == (3, 0.5)


def test_struct_of_the_wrong_size(program):
    refuses(TypeError, "(Pair pair) wants..8 bytes..got 4 bytes", program.kernel("by_value"), b"1234", device=0)
    refuses(TypeError, "(Pair pair)..NumPy record..tuple", program.kernel("by_value"), (3, 0.5), device=0)


def test_tma_descriptor(program):
    content = bytes(range(128))

    class CUtensorMap:  # as in cuda.bindings
        def getPtr(self):
            return ctypes.cast(content, ctypes.c_void_p).value

    for descriptor in content, CUtensorMap():
        program.kernel("tma")(descriptor, **ONE, device=0)
        assert content in sim.last_launch().params


def test_more_arguments_than_the_stack_has_room_for(program):
    program.kernel("many")(*range(18), **ONE, device=0)
    assert sim.last_launch().unpack("18b") == tuple(range(18))


def test_code_that_tells_no_types_takes_sized_values():
    ptx = kiln.Program('extern "C" __global__ void k(float *x, int n) {}').kernel("k").compile("compute_80").data
    kernel, x = kiln.Program(code=ptx).kernel("k"), InterfaceArray()
    kernel(x, np.int32(5), **ONE)
    assert sim.last_launch().unpack("Pi") == (x.address, 5)
    refuses(TypeError, "argument 2..numpy.int32(1)", kernel, x, 5)


def test_bad_keywords(program):
    nothing = program.kernel("nothing")
    with pytest.raises(TypeError, match="needs grid= and block="):
        nothing(grid=1)
    refuses(TypeError, "no keyword 'threads'", nothing, threads=1)
    refuses(TypeError, "grid= wants whole numbers..1.5", nothing, grid=1.5)
    refuses(OverflowError, "grid=..-1", nothing, grid=-1)
    refuses(ValueError, "block=..at least 1", nothing, block=(1, 0))
    refuses(ValueError, "one, two or three", nothing, grid=(1, 1, 1, 1))
    refuses(TypeError, "stream=", nothing, stream="default")
    refuses(TypeError, "stream=", nothing, stream=[])
    refuses(TypeError, "device=", nothing, device="cpu")
    refuses(ValueError, "no device 7", nothing, device=7)
    refuses(TypeError, "fallback=", nothing, fallback=print)


@pytest.mark.parametrize("grid", [0, (4, 0), (4, 4, 0)])
def test_empty_grid_launches_nothing(program, grid):
    before = sim.calls("cuLaunchKernel")
    program.kernel("nothing")(grid=grid, block=1, device=0)
    assert sim.calls("cuLaunchKernel") == before


def test_launch_attributes(program):
    program.kernel("nothing")(grid=4, block=1, device=0, cluster=2, programmatic=True)
    assert (sim.last_launch().cluster, sim.last_launch().programmatic) == ([2, 1, 1], True)
    program.kernel("nothing")(**ONE, device=0, **{"".join(["co", "operative"]): True})
    assert sim.last_launch().cooperative
