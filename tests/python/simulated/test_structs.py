"""Structs as dicts, dataclasses and records, and tables of pointers as lists."""

import ctypes
import dataclasses
import gc
import re
import struct
import weakref

import kiln_jit as kiln
import numpy as np
import pytest
import sim
from sim import ExchangeArray, InterfaceArray, Tensor

ONE = {"grid": 1, "block": 1}
SOURCE = """
struct Shape { short sizes[2][2]; };
struct Params { const float *x; float *y; int n; Shape shape; double scale; };
struct Either { union { int i; float f; }; int n; };
struct Bits { int a : 3, b : 5; };
template <class T, int N> struct alignas(sizeof(T) * N) Pack { T lanes[N]; };
__global__ void run(Params p) {}
__global__ void either(Either e) {}
__global__ void bits(Bits b) {}
__global__ void table(float *const *rows, const float **others) {}
__global__ void packs(Pack<float, 4> *p) {}
__global__ void nothing() {}
"""
LAYOUT = "QQi4hd"


@pytest.fixture(scope="module")
def kernel():
    return kiln.Program(SOURCE).kernel


def params(x, y, **changes):
    return {"x": x, "y": y, "n": 3, "shape": {"sizes": [[1, 2], [3, 4]]}, "scale": 0.5, **changes}


def refuses(kind, text, kernel, *arguments):
    before = sim.calls("cuLaunchKernel")
    with pytest.raises(kind, match=".*".join(map(re.escape, text.split("..")))):
        kernel(*arguments, **ONE)
    assert sim.calls("cuLaunchKernel") == before


def test_fields_are_known(kernel):
    (parameter,) = kernel("run").parameters
    assert [(str(field), field.offset) for field in parameter.fields] == [
        *[("const float *x", 0), ("float *y", 8), ("int n", 16)],
        *[("Shape shape", 20), ("double scale", 32)],
    ]


@pytest.mark.parametrize("form", [dict, dataclasses.make_dataclass("Params", list(params(0, 0)))])
def test_arrays_in_a_struct_choose_the_device(kernel, array, form):
    x, y = array(device=1), array(device=1)
    kernel("run")(form(**params(x, y)), **ONE)
    assert sim.last_launch().unpack(LAYOUT) == (x.address, y.address, 3, 1, 2, 3, 4, 0.5)
    assert sim.last_launch().device == 1


def test_arrays_in_a_struct_choose_the_stream_and_count_as_written(kernel):
    x, y = Tensor(), Tensor()
    stream = ExchangeArray.current_streams[0] = sim.new_stream()
    kernel("run")(params(x, y), **ONE)
    assert (sim.last_launch().stream, x.version, y.version) == (stream, 0, 1)
    kernel("run")(params(x, kiln.ReadOnly(y)), **ONE)
    assert y.version == 1


def test_arrays_in_a_struct_get_every_check(kernel):
    run, x = kernel("run"), InterfaceArray()
    refuses(TypeError, "at p.y (float *)..float32..float64", run, params(x, InterfaceArray("float64")))
    refuses(ValueError, "p.y..on device 0..p.x..on device 1", run, params(x, InterfaceArray(device=1)))
    refuses(ValueError, "p.y..strided", run, params(x, InterfaceArray(strides=(1, 4))))
    refuses(ValueError, "p.y..read-only..ReadOnly", run, params(x, InterfaceArray(read_only=True)))
    run(params(x, kiln.ReadOnly(InterfaceArray(read_only=True))), **ONE)
    refuses(OverflowError, "p.shape.sizes[1][0]", run, params(x, x, shape={"sizes": [[1, 2], [1 << 20, 4]]}))


def test_every_field_is_given_once(kernel):
    run = kernel("run")
    refuses(TypeError, "none for y, n, shape, scale", run, {"x": None})
    refuses(TypeError, "the key 'm'", run, params(None, None, m=1))
    refuses(TypeError, "4 values, but got 3", run, params(None, None, shape={"sizes": [1, 2, 3]}))
    refuses(TypeError, "rows of one length", run, params(None, None, shape={"sizes": [[1], [2, 3, 4]]}))
    run({"n": 7, "shape": {"sizes": [5, ...]}, ...: 0}, **ONE, device=0)
    assert sim.last_launch().unpack(LAYOUT) == (0, 0, 7, 5, 0, 0, 0, 0)
    refuses(TypeError, "one field of a union", kernel("either"), {"i": 1, "f": 2.0, "n": 3})
    kernel("either")({"f": 2.0, "n": 3}, **ONE, device=0)
    assert sim.last_launch().unpack("fi") == (2, 3)
    refuses(TypeError, "bit-fields", kernel("bits"), {"a": 1, "b": 2})


def test_record_is_compared_field_by_field(kernel):
    def record(**changes):
        fields = {"x": "u8", "y": "u8", "n": "i4", "sizes": "4i2", "scale": "f8", **changes}
        return np.zeros((), np.dtype(list(fields.items()), align=True))

    kernel("run")(record(), **ONE, device=0)
    refuses(TypeError, "float32 n at byte 16..int32 n", kernel("run"), record(n="f4"))
    refuses(TypeError, "scale in another byte order", kernel("run"), record(scale=">f8"))
    swapped = type("Swapped", (ctypes.Structure,), {"_fields_": [("n", ctypes.c_int), ("i", ctypes.c_int)]})
    refuses(TypeError, "i at byte 4..at byte 0", kernel("either"), swapped())
    for number in np.float64(1), ctypes.c_longlong(1), 1:
        refuses(TypeError, "wants a dict", kernel("either"), number)


def test_launch_with_no_array_follows_the_libraries_stream(kernel):
    address, stream = sim.allocate(1), sim.new_stream(1)
    ExchangeArray.current_streams[1] = stream
    for argument in struct.pack(LAYOUT, address, address, 0, 0, 0, 0, 0, 0), params(address, None):
        kernel("run")(argument, **ONE)
        assert (sim.last_launch().device, sim.last_launch().stream) == (1, stream)
    kernel("nothing")(**ONE, device=1)
    assert sim.last_launch().stream == stream


def test_table_holds_the_addresses_while_the_kernel_runs(kernel):
    rows, others, seen = [Tensor(device=2) for _ in range(40)], [Tensor(device=2)], []

    def read_tables():
        first, second = sim.last_launch().unpack("QQ")
        seen.append(struct.unpack("41Q", ctypes.string_at(first, 320) + ctypes.string_at(second, 8)))
        return True

    sim.model("table", read_tables)
    allocated, freed = sim.calls("cuMemAllocAsync"), sim.calls("cuMemFreeAsync")
    kernel("table")(rows, others, **ONE)
    assert seen == [tuple(array.address for array in rows + others)]
    assert [array.version for array in rows + others] == [1] * 40 + [0]
    assert sim.calls("cuMemAllocAsync") - allocated == sim.calls("cuMemFreeAsync") - freed == 1
    refuses(TypeError, "rows[1]..int32", kernel("table"), [Tensor(), Tensor("int32")], None)


def test_list_that_holds_itself_is_refused(kernel):
    endless = []
    endless.append(endless)
    refuses(ValueError, "hold more than", kernel("table"), endless, None)


def test_pointer_to_a_class_template(kernel):
    kernel("packs")(InterfaceArray(offset=16), **ONE)
    refuses(ValueError, "multiple of 16", kernel("packs"), InterfaceArray(offset=8))
    refuses(TypeError, "int32", kernel("packs"), InterfaceArray("int32"))


def test_classes_of_arguments_are_not_kept(kernel):
    classes = []
    for _ in range(20):
        kind = type("Either", (ctypes.Structure,), {"_fields_": [("i", ctypes.c_int), ("n", ctypes.c_int)]})
        kernel("either")(kind(), **ONE, device=0)
        classes.append(weakref.ref(kind))
    del kind
    gc.collect()
    assert classes[-1]() is None
