"""Choosing how the extension reads each type of array, and the slower ways of reading one."""

from __future__ import annotations

import ctypes
import os
import sys
from itertools import islice
from weakref import finalize

from . import _core, _dtypes, _streams

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# The address, the device, the dtype, whether it is strided, whether it is read-only, its stream, and whether that must
# be waited for in any case. PyTorch adds whether it is negated, conjugate and unallocated.
Description = tuple[int, ...]
ANY_DEVICE, _HOST, _ASK_DRIVER = -1, -2, -3  # in place of an ordinal, as in core/arrays.h
_ON_HOST: Description = (0, _HOST, 0, False, False, 0, False)

_DLPACK_CUDA, _DLPACK_PINNED, _DLPACK_MANAGED = 2, 3, 13
_TENSOR_MAP_BYTES = 128
_MAX_LANES = 4

# As core/torch.h has them.
_TORCH_CALLS = (
    "_ZN2at6native6is_negERKNS_6TensorE",
    "_ZN2at6native7is_conjERKNS_6TensorE",
    "_ZN5torch8autograd4impl15version_counterERKN2at6TensorE",
    "_ZN5torch8autograd4impl12bump_versionERKN2at6TensorE",
)

readers: dict[int, object] = {}
"""By the id of each type that is alive."""


class ReadOnly:
    """Says that a kernel only reads an array, though its pointer is not const. It may also hold a dict or a list.

    A read-only array can then be passed, and PyTorch does not take the tensor for changed.
    """

    __slots__ = ("value",)

    def __init__(self, value: object) -> None:
        self.value: object = value.value if isinstance(value, ReadOnly) else value


def learn_reader(example: object) -> object:
    key, reader = id(type(example)), _core.create_reader(**_ways_to_read(example))
    if readers.setdefault(key, reader) is reader:
        finalize(type(example), readers.pop, key).atexit = False
    return readers[key]


def opened(value: Any) -> dict[Any, Any] | list[Any] | None:
    """What a dict, a dataclass, a named tuple or a list holds."""
    if hasattr(type(value), "__dataclass_fields__"):
        return {field.name: getattr(value, field.name) for field in sys.modules["dataclasses"].fields(value)}
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        return dict(value._asdict())
    if isinstance(value, list | tuple):
        return list(value)
    return dict(value) if hasattr(type(value), "keys") and hasattr(type(value), "items") else None


def _ways_to_read(example: Any) -> dict[str, Any]:
    kind = type(example)
    bases = {(base.__module__.partition(".")[0], base.__name__.rpartition(".")[2]) for base in kind.__mro__}
    exchange = getattr(kind, "__dlpack_c_exchange_api__", None)
    if hasattr(kind, "__jax_stand_in__"):
        return {"describe": kind.describe, "mark_written": kind.mark_written}
    if kind is ReadOnly:
        return {"unwrap": lambda wrapper: wrapper.value}
    if ("torch", "Tensor") in bases:
        return _ways_to_read_tensor(example, exchange)
    if ("cupy", "ndarray") in bases:
        attributes = [getattr(kind, name, None) for name in ("data", "dtype", "_c_contiguous")]
        attributes += [getattr(type(example.data), name, None) for name in ("ptr", "device_id")]
        if all(hasattr(attribute, "__get__") for attribute in attributes):
            return {"cupy": (_streams.cupy_current_stream(sys.modules["cupy"]), *attributes)}
    if bases & {("cupy", "MemoryPointer"), ("cuda", "Buffer")}:
        return {"describe": _describe_memory}
    if ("jax", "Tracer") in bases:
        return {"describe": _refuse_tracer}
    if ("jax", "Array") in bases or isinstance(example, getattr(sys.modules.get("jax"), "Array", ())):
        # Its __cuda_array_interface__ waits for the array, and lacks bfloat16.
        return {"describe": _describe_if_on_host, "export": _export, "immutable": True}
    if exchange and _core.speaks_exchange(exchange):
        return {"exchange": exchange}
    # NumPy's scalars have __dlpack__ from 2.6.
    if ("numpy", "generic") in bases or not (hasattr(kind, "__cuda_array_interface__") or hasattr(kind, "__dlpack__")):
        if opened(example) is not None:
            return {"open": opened}
        if kind.__module__ == "builtins" or ("numpy", "generic") in bases or ("_ctypes", "_CData") in bases:
            return {}
    return {"describe": _describe, **({"export": _export} if hasattr(kind, "__dlpack__") else {})}


# ---- PyTorch ----


def _ways_to_read_tensor(example: Any, exchange: object) -> dict[str, Any]:
    torch = sys.modules["torch"]
    mark_written = torch.autograd.graph.increment_version
    if exchange and _core.speaks_exchange(exchange):
        # A subclass with a table of its own, such as the read-only wrapper, may answer nothing else.
        if exchange is not getattr(torch.Tensor, "__dlpack_c_exchange_api__", None):
            return {"exchange": exchange, "mark_written": mark_written}
        if calls := _torch_calls(example):
            return {"exchange": exchange, "torch": calls}
    return {"describe": _describe_tensor, "mark_written": mark_written}


def _torch_calls(tensor: Any) -> tuple[int | None, ...] | None:
    if ctypes.c_void_p.from_address(id(tensor) + object.__basicsize__).value != tensor._cdata:
        return None
    try:
        library = ctypes.CDLL("libtorch_cpu.so", os.RTLD_NOLOAD)
        return tuple(ctypes.cast(library[name], ctypes.c_void_p).value for name in _TORCH_CALLS)
    except (OSError, AttributeError):
        return None


def _describe_tensor(tensor: Any) -> Description:
    address, device = tensor.data_ptr(), tensor.get_device() if tensor.is_cuda else _HOST  # where it may be pinned
    dtype = _dtypes.words.get(tensor.dtype) or _dtypes.learn(tensor.dtype)
    stream = sys.modules["torch"].cuda.current_stream(device).cuda_stream if tensor.is_cuda else 0
    views = tensor.is_neg(), tensor.is_conj(), not address and tensor.numel() > 0
    return address, device, dtype, not tensor.is_contiguous(), False, stream, False, *views


# ---- The protocols ----


def _is_strided(shape: tuple[int, ...], strides: tuple[int, ...] | None, item_size: int) -> bool:
    if strides is None or 0 in shape:
        return False
    for length, stride in zip(reversed(shape), reversed(strides), strict=True):
        if length > 1 and stride != item_size:
            return True
        item_size *= length
    return False


def _describe(array: Any) -> Description | bool | None:
    """If it has to be exported, this gives whether it is read-only."""
    interface = getattr(array, "__cuda_array_interface__", None)
    if interface is None:
        return _describe_if_on_host(array)
    # Before version 3 it says nothing of streams, so only DLPack can order the launch.
    if interface.get("version", 0) < 3 and hasattr(type(array), "__dlpack__") and interface["typestr"][1] != "V":
        return bool(interface["data"][1])
    if interface.get("mask") is not None:
        raise ValueError("it is masked, and a pointer cannot carry the mask")
    address, read_only = interface["data"]
    dtype, stream = _dtypes.from_typestr(interface["typestr"]), interface.get("stream")
    strided = _is_strided(interface["shape"], interface.get("strides"), _dtypes.item_size(dtype))
    return address or 0, _ASK_DRIVER, dtype, strided, read_only, stream or 0, stream is not None


def _describe_if_on_host(array: Any) -> Description | None:
    if not hasattr(array, "__dlpack_device__"):
        return None
    return None if array.__dlpack_device__()[0] in (_DLPACK_CUDA, _DLPACK_PINNED, _DLPACK_MANAGED) else _ON_HOST


def _describe_memory(memory: Any) -> Description:
    """It has no dtype, and so fits any pointer."""
    return int(memory.ptr if hasattr(memory, "ptr") else memory.handle), _ASK_DRIVER, 0, False, False, 0, False


def _refuse_tracer(tracer: Any) -> Description:
    raise TypeError("JAX is tracing it; call kiln_jit.jax_call(kernel, ...) instead")


def _export(array: Any, stream: int) -> tuple[object, bool]:
    """The capsule, and whether it holds a copy."""
    ready_on = None if array.__dlpack_device__()[0] == _DLPACK_PINNED else stream
    for keywords in {"max_version": (1, 0), "copy": False}, {"max_version": (1, 0)}:
        try:
            return array.__dlpack__(stream=ready_on, **keywords), False
        except TypeError:  # it is older than that keyword
            pass
        except BufferError:
            return array.__dlpack__(stream=ready_on, max_version=(1, 0)), True
    return array.__dlpack__(stream=ready_on), False


# ---- Values ----


def _tensor_map_in(descriptor: Any) -> int:
    """cuda.core gives its address only to Cython, as the second method of the class's table."""
    open_capsule = ctypes.PYFUNCTYPE(ctypes.POINTER(ctypes.c_void_p), ctypes.py_object, ctypes.c_char_p)
    methods = open_capsule(("PyCapsule_GetPointer", ctypes.pythonapi))(descriptor.__pyx_vtable__, None)
    address = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.py_object)(methods[1])(descriptor)
    if not 0 < address - id(descriptor) <= type(descriptor).__basicsize__ - _TENSOR_MAP_BYTES:
        raise TypeError("kiln cannot read the tensor maps of this version of cuda.core")
    return int(address)


def tensor_map_bytes(value: Any) -> bytes | None:
    name = type(value).__name__
    if name not in ("CUtensorMap", "CUtensorMap_st", "TensorMapDescriptor"):
        return None
    return ctypes.string_at(
        _tensor_map_in(value) if name == "TensorMapDescriptor" else value.getPtr(), _TENSOR_MAP_BYTES
    )


def plain_value(value: Any) -> object:
    """What a scalar of NumPy, ctypes or cuda.bindings holds, or a vector's lanes. The rest comes back as it is."""
    name = type(value).__name__
    if isinstance(value, ctypes._SimpleCData) and not isinstance(value, ctypes.c_char_p | ctypes.c_wchar_p):
        return value.value
    if name in ("TextureObject", "SurfaceObject"):
        return int(value.ptr if hasattr(value, "ptr") else value.handle)
    if name in ("CUdeviceptr", "CUtexObject", "CUsurfObject"):
        return int(value)
    if getattr(getattr(value, "dtype", None), "names", None) or isinstance(value, memoryview):
        return value
    rank = getattr(value, "ndim", None)
    if rank not in (None, 0, 1):
        return ()  # which fits nothing, where its bytes might
    if rank or isinstance(value, tuple | list | ctypes.Array) or hasattr(value, "typecode"):
        return tuple(map(plain_value, islice(value, _MAX_LANES + 1)))
    return value.item() if rank == 0 else value
