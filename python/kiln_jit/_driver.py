"""The few calls of the CUDA driver that kiln.h has no reason to offer. None is on the way of a usual launch."""

from __future__ import annotations

import os
from ctypes import CDLL, addressof, byref, c_char_p, c_int, c_uint64, c_void_p

from ._errors import Error

# In place of a device's ordinal, as in core/arrays.h.
ANY_DEVICE, ON_HOST = -1, -2

_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76
_POINTER_MEMORY_TYPE, _POINTER_DEVICE_ORDINAL = 2, 9
_MEMORY_PINNED = 1
_EVENT_DISABLE_TIMING = 2

_library: CDLL | None = None
_primaries: dict[int, c_void_p] = {}  # retained for good, since releasing the last hold would destroy the context


def _check(library: CDLL, name: str, result: int) -> None:
    if result:
        text = c_char_p(b"an unknown error")
        library.cuGetErrorName(result, byref(text))
        raise Error(f"{name} failed with {(text.value or b'').decode()} ({result})")


def _load() -> CDLL:
    global _library
    if _library is None:
        try:
            library = CDLL(os.environ.get("KILN_DRIVER") or "libcuda.so.1")
        except OSError as error:
            raise Error(f"the CUDA driver was not found: {error}") from None
        _check(library, "cuInit", library.cuInit(0))
        _library = library
    return _library


def _call(name: str, *arguments: object) -> None:
    library = _load()
    _check(library, name, library[name](*arguments))


def _ask(name: str, *arguments: object) -> int:
    answer = c_int()
    _call(name, byref(answer), *arguments)
    return answer.value


def has_gpu() -> bool:
    try:
        return _ask("cuDeviceGetCount") > 0
    except Error:
        return False


def _device_handle(device: int) -> int:
    count = _ask("cuDeviceGetCount")
    if device >= count:
        raise ValueError(f"there is no device {device}; this process sees {count}")
    return _ask("cuDeviceGet", device)


def arch_of(device: int) -> str:
    handle = _device_handle(device)
    major, minor = (_ask("cuDeviceGetAttribute", what, handle) for what in (_CAPABILITY_MAJOR, _CAPABILITY_MINOR))
    return f"sm_{major}{minor}"


def current_device() -> int | None:
    context = c_void_p()
    _call("cuCtxGetCurrent", byref(context))
    return _ask("cuCtxGetDevice") if context else None


def device_of(address: int) -> int:
    """An ordinal, or ON_HOST; or ANY_DEVICE for pinned memory and the null pointer."""
    kind, ordinal = c_int(), c_int()
    questions = (c_int * 2)(_POINTER_MEMORY_TYPE, _POINTER_DEVICE_ORDINAL)
    _call(
        "cuPointerGetAttributes", 2, questions, (c_void_p * 2)(addressof(kind), addressof(ordinal)), c_uint64(address)
    )
    if not address or kind.value == _MEMORY_PINNED:
        return ANY_DEVICE
    return ordinal.value if kind.value else ON_HOST


class OnDevice:
    """Runs a block where a launch on that device would: in the current context if it is there, else in the primary."""

    def __init__(self, device: int) -> None:
        self._device = device

    def __enter__(self) -> None:
        context = c_void_p()
        _call("cuCtxGetCurrent", byref(context))
        handle = _device_handle(max(self._device, 0))
        if not context or (self._device != ANY_DEVICE and _ask("cuCtxGetDevice") != handle):
            if handle not in _primaries:
                _call("cuDevicePrimaryCtxRetain", byref(context), handle)
                _primaries[handle] = context
            context = _primaries[handle]
        _call("cuCtxPushCurrent_v2", context)

    def __exit__(self, *exception: object) -> None:
        _call("cuCtxPopCurrent_v2", byref(c_void_p()))


def is_capturing(stream: int) -> bool:
    status = c_int()
    _call("cuStreamIsCapturing", c_void_p(stream), byref(status))
    return status.value != 0


def make_wait(stream: int, other: int) -> None:
    """What is queued on the stream from now on waits for all that the other holds now."""
    event = c_void_p()
    _call("cuEventCreate", byref(event), _EVENT_DISABLE_TIMING)
    try:
        _call("cuEventRecord", event, c_void_p(other))
        _call("cuStreamWaitEvent", c_void_p(stream), event, 0)
    finally:
        _call("cuEventDestroy_v2", event)


def synchronize(stream: int) -> None:
    _call("cuStreamSynchronize", c_void_p(stream))
