"""Choosing how the extension reads each type of array, and the slower ways of reading one."""

from __future__ import annotations

import ctypes
import os
import sys
from itertools import islice

from . import _core, _driver, _dtypes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# The address, the device, the dtype, whether it is strided, whether it is read-only, its stream, and whether that must
# be waited for in any case. PyTorch adds whether it is negated, conjugate and unallocated.
Description = tuple[int, ...]
_ON_HOST: Description = (0, _driver.ON_HOST, 0, False, False, 0, False)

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

readers: dict[type, object] = {}


def learn_reader(example: object) -> object:
    return readers.setdefault(type(example), _core.create_reader(type(example), **_ways_to_read(example)))


def _ways_to_read(example: Any) -> dict[str, Any]:
    kind = type(example)
    bases = {(base.__module__.partition(".")[0], base.__name__) for base in kind.__mro__}
    exchange = getattr(kind, "__dlpack_c_exchange_api__", None)
    if ("torch", "Tensor") in bases:
        calls = _torch_calls(example) if exchange else None
        if calls:
            return {"exchange": exchange, "torch": calls}
        return {"describe": _describe_tensor, "mark_written": sys.modules["torch"].autograd.graph.increment_version}
    if ("cupy", "ndarray") in bases:
        attributes = [getattr(kind, name, None) for name in ("data", "dtype", "_c_contiguous")]
        attributes += [getattr(type(example.data), name, None) for name in ("ptr", "device_id")]
        if all(hasattr(attribute, "__get__") for attribute in attributes):
            return {"cupy": (sys.modules["cupy"].cuda.get_current_stream, *attributes)}
    if ("jax", "Array") in bases:
        # Its __cuda_array_interface__ waits for the array, and lacks bfloat16.
        return {"describe": _describe_if_on_host, "export": _export, "immutable": True}
    if exchange:
        return {"exchange": exchange}
    if kind.__module__ == "builtins" or ("numpy", "generic") in bases or ("_ctypes", "_CData") in bases:
        return {}
    return {"describe": _describe, **({"export": _export} if hasattr(kind, "__dlpack__") else {})}


# ---- PyTorch ----


def _torch_calls(tensor: Any) -> tuple[int | None, ...] | None:
    if ctypes.c_void_p.from_address(id(tensor) + object.__basicsize__).value != tensor._cdata:
        return None
    try:
        library = ctypes.CDLL("libtorch_cpu.so", os.RTLD_NOLOAD)
        return tuple(ctypes.cast(library[name], ctypes.c_void_p).value for name in _TORCH_CALLS)
    except (OSError, AttributeError):
        return None


def _describe_tensor(tensor: Any) -> Description:
    if not tensor.is_cuda:
        return _ON_HOST
    address, device = tensor.data_ptr(), tensor.get_device()
    dtype = _dtypes.words.get(tensor.dtype) or _dtypes.learn(tensor.dtype)
    stream = sys.modules["torch"].cuda.current_stream(device).cuda_stream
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


def _describe(array: Any) -> Description | None:
    interface = getattr(array, "__cuda_array_interface__", None)
    if interface is None:
        return _describe_if_on_host(array)
    if interface.get("mask") is not None:
        raise ValueError("it is masked, and a pointer cannot carry the mask")
    address, read_only = interface["data"]
    dtype, stream = _dtypes.from_typestr(interface["typestr"]), interface.get("stream")
    strided = _is_strided(interface["shape"], interface.get("strides"), _dtypes.item_size(dtype))
    return address or 0, _driver.device_of(address or 0), dtype, strided, read_only, stream or 0, stream is not None


def _describe_if_on_host(array: Any) -> Description | None:
    if not hasattr(array, "__dlpack_device__"):
        return None
    return None if array.__dlpack_device__()[0] in (_DLPACK_CUDA, _DLPACK_PINNED, _DLPACK_MANAGED) else _ON_HOST


def _export(array: Any, stream: int) -> object:
    ready_on = None if array.__dlpack_device__()[0] == _DLPACK_PINNED else stream
    try:
        return array.__dlpack__(stream=ready_on, max_version=(1, 0))
    except TypeError:  # it is older than DLPack 1
        return array.__dlpack__(stream=ready_on)


# ---- Values ----


def plain_value(value: Any) -> object:
    """What a scalar of NumPy, ctypes or cuda.bindings holds, or a vector's lanes. The rest comes back as it is."""
    name = type(value).__name__
    if isinstance(value, ctypes._SimpleCData) and not isinstance(value, ctypes.c_char_p | ctypes.c_wchar_p):
        return value.value
    if name in ("CUtensorMap", "CUtensorMap_st"):
        return ctypes.string_at(value.getPtr(), _TENSOR_MAP_BYTES)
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
