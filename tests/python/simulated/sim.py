"""The simulated driver, whose devices are sm_90, sm_80 and sm_90, and arrays in its memory."""

import contextlib
import ctypes
import json
import os
import struct
import subprocess
import sys
import textwrap
from ctypes import CFUNCTYPE, POINTER, byref, c_int, c_int32, c_int64, c_uint32, c_uint64, c_void_p, py_object
from types import SimpleNamespace

import numpy as np

_driver = ctypes.CDLL("libcuda.so.1")
view = ctypes.CDLL(os.environ["KILN_SIM_VIEW"])
view.view_last_launch.restype = ctypes.c_char_p
view.view_initialised.restype = ctypes.c_bool
_models = []


def call(name, *arguments):
    assert _driver.cuInit(0) == 0
    assert _driver[name](*arguments) == 0, name


def make(name, *arguments):
    handle = c_void_p()
    call(name, byref(handle), *arguments)
    return handle.value


def current_context():
    return make("cuCtxGetCurrent")


@contextlib.contextmanager
def on(device):
    call("cuCtxPushCurrent_v2", c_void_p(make("cuDevicePrimaryCtxRetain", device)))
    try:
        yield
    finally:
        make("cuCtxPopCurrent_v2")


def allocate(device=0, size=4096, how="cuMemAlloc_v2"):
    with on(device):
        return make(how, ctypes.c_size_t(size))


def new_stream(device=0):
    with on(device):
        return make("cuStreamCreate", 1)


def calls(name):
    return view.view_calls(name.encode())


def last_launch():
    params = ctypes.create_string_buffer(256)
    fields = json.loads(view.view_last_launch(params))
    return SimpleNamespace(**fields, params=params.raw, unpack=lambda layout: struct.unpack_from(layout, params.raw))


def model(symbol_part, has_finished):
    _models.append((symbol_part.encode(), CFUNCTYPE(ctypes.c_bool, c_void_p)(lambda run: has_finished())))
    view.view_model(*_models[-1])


def script(text, **environment):
    """The arguments of a subprocess call that runs the text in a new interpreter, which can import this module."""
    path = os.pathsep.join(filter(None, [os.path.dirname(__file__), os.environ.get("PYTHONPATH")]))
    env = {**os.environ, "PYTHONPATH": path, **environment}
    return {"args": [sys.executable, "-c", textwrap.dedent(text)], "env": env, "text": True}


def run(text, **environment):
    done = subprocess.run(**script(text, **environment), capture_output=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done


# ---- One array for each way of being read ----


class Array:
    def __init__(
        self, dtype="float32", *, device=0, shape=(4, 8), strides=None, offset=0, read_only=False, stream=None
    ):
        """Strides are in elements. Device None is the host."""
        self.item, self.device, self.shape, self.strides = np.dtype(dtype), device, shape, strides
        self.read_only, self.stream, self.exports = read_only, stream, []
        self._host = np.zeros(512)
        self.address = offset + (self._host.ctypes.data if device is None else allocate(device))


class InterfaceArray(Array):
    @property
    def __cuda_array_interface__(self):
        strides = self.strides and tuple(stride * self.item.itemsize for stride in self.strides)
        layout = {"shape": self.shape, "strides": strides, "typestr": self.item.str}
        return {"version": 3, "data": (self.address, self.read_only), "stream": self.stream, **layout}


class _Managed(ctypes.Structure):
    _fields_ = [
        *[("major", c_uint32), ("minor", c_uint32), ("manager", c_void_p), ("deleter", c_void_p), ("flags", c_uint64)],
        *[("data", c_void_p), ("device_kind", c_int32), ("device", c_int32), ("rank", c_int32), ("dtype", c_uint32)],
        *[("shape", POINTER(c_int64)), ("strides", POINTER(c_int64)), ("byte_offset", c_uint64)],
    ]


_capsule = ctypes.PYFUNCTYPE(py_object, c_void_p, ctypes.c_char_p, c_void_p)(("PyCapsule_New", ctypes.pythonapi))
_VERSIONED, _PLAIN, _EXCHANGE = b"dltensor_versioned", b"dltensor", b"dlpack_exchange_api"


def _managed(array):
    kind = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}[array.item.kind]
    sizes = c_int64 * len(array.shape)
    managed = _Managed(
        major=1,
        flags=array.read_only,
        data=array.address - 256,
        byte_offset=256,
        device_kind=1 if array.device is None else 2,
        device=array.device or 0,
        rank=len(array.shape),
        dtype=kind | 8 * array.item.itemsize << 8 | 1 << 16,
        shape=sizes(*array.shape),
        strides=array.strides and sizes(*array.strides),
    )
    array.exports.append(managed)
    return ctypes.addressof(managed)


class DLPackArray(Array):
    def __dlpack_device__(self):
        return (1, 0) if self.device is None else (2, self.device)

    def __dlpack__(self, *, stream, max_version):
        self.ready_on = stream
        return _capsule(_managed(self), _VERSIONED, None)


class OldDLPackArray(DLPackArray):
    def __dlpack__(self, stream):
        return _capsule(_managed(self) + _Managed.data.offset, _PLAIN, None)


@CFUNCTYPE(c_int, py_object, POINTER(c_void_p))
def _export(array, out):
    out[0] = _managed(array)
    return 0


@CFUNCTYPE(c_int, c_int32, c_int32, POINTER(c_void_p))
def _current_stream(kind, device, out):
    out[0] = ExchangeArray.current_streams.get(device)
    return 0


_exchange = (c_void_p * 7)(
    1, None, None, ctypes.cast(_export, c_void_p), None, None, ctypes.cast(_current_stream, c_void_p)
)


class ExchangeArray(Array):
    __dlpack_c_exchange_api__ = _capsule(ctypes.addressof(_exchange), _EXCHANGE, None)
    current_streams = {}


class ndarray(Array):
    """What kiln reads of a CuPy array."""

    __module__ = "cupy"
    dtype = property(lambda self: self.item)
    data = property(lambda self: self)
    ptr = property(lambda self: self.address)
    device_id = property(lambda self: self.device)
    _c_contiguous = property(lambda self: self.strides is None)

    def __init__(self, *arguments, **keywords):
        super().__init__(*arguments, **keywords)
        self.strides = self.strides and tuple(stride * self.item.itemsize for stride in self.strides)


class Tensor(Array):
    """What kiln reads of a tensor from a PyTorch that has no exchange API."""

    __module__ = "torch"
    negated = conjugate = False
    version = 0
    dtype = property(lambda self: self.item)
    is_cuda = property(lambda self: self.device is not None)

    def data_ptr(self):
        return self.address

    def get_device(self):
        return self.device

    def numel(self):
        return np.prod(self.shape)

    def is_contiguous(self):
        return self.strides is None

    def stride(self):
        return self.strides

    def is_neg(self):
        return self.negated

    def is_conj(self):
        return self.conjugate


def _library_stream(device):
    handle = ExchangeArray.current_streams.get(device, 0)
    return SimpleNamespace(ptr=handle, cuda_stream=handle)


def _increment_version(tensor):
    tensor.version += 1


LIBRARIES = {
    "cupy": SimpleNamespace(cuda=SimpleNamespace(get_current_stream=_library_stream)),
    "torch": SimpleNamespace(
        cuda=SimpleNamespace(current_stream=_library_stream),
        autograd=SimpleNamespace(graph=SimpleNamespace(increment_version=_increment_version)),
    ),
}
