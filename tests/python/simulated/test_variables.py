"""Program.variable and Kernel.variable."""

import ctypes
import pickle
import struct
import subprocess
import sys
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


PAIR = [("count", "i4"), ("weight", "f4")]


class CPair(ctypes.Structure):
    _fields_ = (("count", ctypes.c_int), ("weight", ctypes.c_float))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda _: np.zeros(2, PAIR[::-1]), "count at byte 4, where the struct has it at byte 0"),
        (lambda _: np.zeros(4, np.float32), "float32 at byte 0, where the struct has int32 count"),
        (lambda _: np.zeros(2), "float64 at byte 0"),
        (lambda _: (ctypes.c_int * 4)(), "int32 at byte 4, where the struct has float32 weight"),
        (lambda array: array(shape=(4,)), "float32 at byte 0"),
    ],
)
def test_a_struct_is_compared_with_what_is_written_once_it_is_known(fresh, array, make, message):
    pairs, kernel = fresh.variable("pairs"), fresh.kernel("k", "float")
    pairs.write(make(array))
    for _ in range(2):
        with pytest.raises(TypeError, match=f"earlier write must be redone: pairs holds Pair, but was given {message}"):
            kernel(None, grid=1, block=1, device=0)
    pairs.write(np.array([(1, 2), (3, 4)], PAIR))
    kernel(None, grid=1, block=1, device=0)
    with pytest.raises(TypeError, match=f"^pairs holds Pair, but was given {message}"):
        pairs.write(make(array))
    assert pairs.read(device=0).view(PAIR).tolist() == [(1, 2), (3, 4)]
    for data in (CPair * 2)(), bytes(16), np.zeros(16, np.uint8):
        pairs.write(data)


@pytest.mark.parametrize(
    "declaration",
    [
        "namespace ns { typedef struct { int count; float weight; } Pair; __constant__ Pair one; }",
        "namespace ns { __device__ struct Pair { int count; float weight; } one; }",
        "template <class T> struct Of { int count; T weight; }; namespace ns { __device__ Of<float> other, one; }",
    ],
)
def test_a_struct_is_known_however_it_is_declared(directory, declaration):
    program = kiln.Program(
        declaration + "__global__ void k(int *n) { *n = ns::one.count; }", cache=kiln.Cache(directory)
    )
    program.kernel("k").load(device=0)
    with pytest.raises(TypeError, match="count at byte 4"):
        program.variable("::ns::one").write(np.zeros((), PAIR[::-1]))


def test_a_record_is_compared_with_a_vector(fresh):
    fresh.kernel("k", "float").load(device=0)
    with pytest.raises(ValueError, match="points holds float.*, but was given int"):
        fresh.variable("points").write(np.zeros(3, [("x", "i4"), ("y", "i4")]))
    fresh.variable("points").write(np.ones(3, [("x", "f4"), ("y", "f4")]))
    assert fresh.variable("points").read(device=0).tolist() == [[1, 1]] * 3


def test_a_variable_of_an_unnamed_type_hides_no_other_type(directory):
    source = '__device__ struct { int n; } one; __device__ short two; extern "C" __global__ void k(int *n) {}'
    program = kiln.Program(source, cache=kiln.Cache(directory))
    assert program.kernel("k").parameters[0].type == "int *"
    assert program.variable("two").read(device=0).dtype == np.int16


def test_pinned_memory_is_read_once_the_device_has_filled_it(fresh):
    address = sim.allocate(how="cuMemAllocHost_v2")
    pinned = np.ctypeslib.as_array((ctypes.c_float * 8).from_address(address))
    pinned[:] = 0
    polls = []

    def fills_it_late():
        polls.append(1)
        pinned[:4] = VALUES if len(polls) > 1 else 0
        return len(polls) > 1

    sim.model("slow_fill", fills_it_late)
    kiln.Program("__global__ void slow_fill() {}", cache=fresh.cache).kernel("slow_fill")(grid=1, block=1, device=0)
    assert not pinned.any()
    fresh.variable("table").write(pinned[:4], device=0)
    assert fresh.variable("table").read(device=0).tolist() == VALUES.tolist()
    with pytest.raises(ValueError, match="contiguous copy"):
        fresh.variable("table").write(pinned[::2])


def test_a_write_that_a_capture_refuses_is_not_kept(fresh):
    fresh.kernel("k", "float").load(device=0)
    fresh.kernel("k", "float")(None, grid=1, block=1, device=0)
    stream = sim.new_stream()
    with sim.on(0):
        sim.call("cuStreamBeginCapture_v2", ctypes.c_void_p(stream), 0)
        with pytest.raises(ValueError, match="in a capture; to write in a graph, copy to the address"):
            fresh.variable("table").write(VALUES)
        sim._driver.cuStreamEndCapture(ctypes.c_void_p(stream), ctypes.byref(ctypes.c_void_p()))
    assert fresh.variable("table").read(device=0).tolist() == [1, 2, 3, 4]


CALLING = """
typedef int (*Op)(int);
template <class T> __device__ T twice(T x) { return 2 * x; }
__device__ Op chosen = twice<int>;
__device__ const Op fixed = twice<int>;
template <class T> __device__ T (*of_type)(T) = twice<T>;
template <int N> __global__ void apply(Op op, int *out) { *out = op(N); }
"""


def test_each_kernel_takes_a_functions_address_from_its_own_variable(directory):
    program = kiln.Program(CALLING, cache=kiln.Cache(directory))
    for number in 1, 2, 1:
        kernel = program.kernel("apply", number)
        variable = kernel.variable("chosen", device=0)
        ctypes.memmove(variable.address, struct.pack("Q", 0x100 * number), 8)
        for address in variable.read(), 0x100 * number, np.uint64(0x100 * number), ctypes.c_void_p(0x100 * number):
            kernel(address, None, grid=1, block=1, device=0)
            assert bytes(sim.last_launch().params[:8]) == struct.pack("Q", 0x100 * number)


def test_a_functions_address_reads_as_a_number(directory):
    program = kiln.Program(CALLING, kernels=["apply<1>"], cache=kiln.Cache(directory))
    address = program.variable("chosen").read(device=0)
    assert address.dtype == np.uint64
    program.kernel("apply<1>")(address, None, grid=1, block=1, device=0)
    assert bytes(sim.last_launch().params[:8]) == address.tobytes()
    with pytest.raises(ValueError, match="fixed is const"):
        program.variable("fixed").write(address)


def test_a_variable_templates_function_serves_once_it_is_listed(directory):
    def call(*listed):
        kernel = kiln.Program(CALLING, kernels=listed, cache=kiln.Cache(directory)).kernel("apply<1>")
        kernel(kernel.variable("of_type<int>", device=0).read(), None, grid=1, block=1, device=0)

    with pytest.raises(kiln.Error, match=r"variable template as &name<\.\.\.>"):
        call()
    call("apply<1>", "&of_type<int>")
    assert "apply" in str(sim.last_launch().symbol)


def test_a_specialisation_is_not_taken_to_have_its_templates_type(directory):
    source = "template <class T> __constant__ T x; template <> __constant__ float x<short> = 1;"
    variable = kiln.Program(source, cache=kiln.Cache(directory)).variable("x<short>")
    variable.write(np.float32(2))
    assert variable.read(device=0).view(np.float32) == 2


def test_wrong_name_lists_the_variables(fresh):
    with pytest.raises(kiln.Error, match=r'no variable "tabel".* table') as refusal:
        fresh.variable("tabel").write(VALUES)
    assert "cuda::" not in str(refusal.value)


def test_programs_variable_can_be_pickled(fresh):
    fresh.variable("table").write(VALUES)
    assert pickle.loads(pickle.dumps(fresh.variable("table"))).read(device=0).tolist() == [5, 6, 7, 8]


TEMPLATES = """
typedef float real;
enum Lattice { D2Q9, D3Q19 };
constexpr int Q = 4;
namespace units { struct Metres; }
using namespace units;
template <class T, int N = 4> __constant__ T typed[N];
template <Lattice> __device__ float counted[4];
template <int N> __constant__ float sized[N];
template <int N = 4> __constant__ float defaulted[N];
template <class> __constant__ float tagged[4];
__constant__ float plain[4];
template <int N> __global__ void k(float *y, int i)
{
    y[N] = typed<real>[i] + counted<D3Q19>[i] + sized<Q>[i] + tagged<Metres>[i] + tagged<long long>[i] + plain[i];
    y[0] = defaulted<>[i];
}
"""


def in_kernel(program, name, number=1):
    """Through the address in that kernel's own module."""
    return ctypes.string_at(program.kernel("k", number).variable(name, device=0).address, 16)


@pytest.mark.parametrize("is_loaded", [False, True])
@pytest.mark.parametrize(
    ("name", "lowered"),
    [
        ("typed<real, 4>", "_Z5typedIfLi4EE"),
        ("typed<float>", "_Z5typedIfLi4EE"),
        ("counted<D3Q19>", "_Z7countedIL7Lattice1EE"),
        ("sized<Q>", "_Z5sizedILi4EE"),
        ("sized<2 + 2>", "_Z5sizedILi4EE"),
        ("sized<4 /* taps */>", "_Z5sizedILi4EE"),
        ("defaulted<>", "_Z9defaultedILi4EE"),
        ("tagged<Metres>", "_Z6taggedIN5units6MetresEE"),
    ],
)
def test_an_instantiation_is_written_however_it_is_spelt(directory, name, lowered, is_loaded):
    program = kiln.Program(TEMPLATES, cache=kiln.Cache(directory))
    if is_loaded:
        program.kernel("k", 2).load(device=0)
    program.variable(name).write(VALUES)
    assert in_kernel(program, lowered) == VALUES.tobytes()
    assert program.variable(name).read(device=0).tolist() == VALUES.tolist()


def test_a_mistake_in_an_instantiation_is_reported_by_the_write(directory):
    program = kiln.Program(TEMPLATES, cache=kiln.Cache(directory))
    with pytest.raises(kiln.CompileError, match="flaot"):
        program.variable("tagged<flaot>").write(VALUES)
    with pytest.raises((TypeError, ValueError), match="holds float"):
        program.variable("typed<real>").write(np.arange(4, dtype=np.int32))


def test_a_built_in_type_may_be_a_macro(directory):
    program = kiln.Program(f"#define double float\n{TEMPLATES}", cache=kiln.Cache(directory))
    program.variable("typed<double, 4>").write(VALUES)
    assert in_kernel(program, "_Z5typedIfLi4EE") == VALUES.tobytes()


def test_a_long_is_not_taken_for_a_long_long(directory):
    program = kiln.Program(TEMPLATES, cache=kiln.Cache(directory))
    program.variable("tagged<long>").write(VALUES)
    assert in_kernel(program, "tagged<long long>") == bytes(16)


def test_what_was_built_for_a_variable_is_recorded(tmp_path):
    def use(cache):
        program = kiln.Program(TEMPLATES, cache=cache)
        assert not program.variable("plain").read(device=0).any()
        program.variable("typed<real>").write(VALUES)
        assert in_kernel(program, "_Z5typedIfLi4EE") == VALUES.tobytes()

    record, bundle = tmp_path / "record", tmp_path / "bundle"
    use(kiln.Cache(tmp_path / "cache", record=record))
    command = [sys.executable, "-m", "kiln_jit", "bundle", "--record", record, "--arch", "sm_90", "-o", bundle]
    subprocess.run(command, check=True)
    sealed, warmed = kiln.Cache("", bundles=[bundle]), kiln.Cache("")
    warmed.warm(record, device=0)
    for cache in sealed, warmed:
        cache.seal()
        use(cache)
