"""Any library's streams and devices."""

from __future__ import annotations

import sys
from ctypes import c_void_p

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def stream_handle(stream: Any) -> int:
    protocol = getattr(stream, "__cuda_stream__", None)
    if protocol is not None:
        return int((protocol() if callable(protocol) else protocol)[1])
    # PyTorch has the first two, CuPy the third, and Numba the last.
    found = (getattr(stream, name, None) for name in ("cuda_stream", "native_handle", "ptr", "handle"))
    handle = next((handle for handle in found if handle is not None), stream)
    if isinstance(handle, c_void_p):
        handle = handle.value or 0
    is_number = hasattr(handle, "__index__") or type(handle).__name__ in ("CUstream", "cudaStream_t")
    if not is_number or isinstance(stream, bool | str):
        raise TypeError(f"stream= wants a CUDA stream of any library, or its handle, but got {stream!r}")
    return int(handle)


def device_ordinal(device: Any) -> int:
    if isinstance(device, str):
        kind, _, number = device.partition(":")
        ordinal: Any = int(number) if kind == "cuda" and number.isdigit() else None
    elif getattr(device, "type", "cuda") != "cuda" or getattr(device, "platform", "gpu") not in ("gpu", "cuda"):
        ordinal = None
    else:
        # cuda.core, JAX, CuPy and Numba, and PyTorch.
        found = (getattr(device, name, None) for name in ("device_id", "local_hardware_id", "id", "index"))
        ordinal = next((ordinal for ordinal in found if ordinal is not None), device)
    if isinstance(ordinal, bool) or not hasattr(ordinal, "__index__"):
        raise TypeError(f"device= wants a number such as 0, or a CUDA device that has one, but got {device!r}")
    if not 0 <= ordinal < 1 << 16:
        raise ValueError(f"there is no device {ordinal}")
    return int(ordinal)


def cupy_current_stream(cupy: Any) -> Callable[[int], Any]:
    """Before CuPy 13, it can be asked only about the current device."""
    if not getattr(cupy, "__version__", "13").startswith(("10.", "11.", "12.")):
        return cupy.cuda.get_current_stream

    def current_stream(device: int) -> Any:
        if device < 0 or not hasattr(cupy.cuda, "Device"):
            return cupy.cuda.get_current_stream()
        with cupy.cuda.Device(device):
            return cupy.cuda.get_current_stream()

    return current_stream


def current_streams(device: int) -> list[int]:
    """Those of the libraries that are in use. For a negative device, each library tells that of its current one."""
    found = []
    torch_cuda, cupy = getattr(sys.modules.get("torch"), "cuda", None), sys.modules.get("cupy")
    if torch_cuda and getattr(torch_cuda, "_initialized", True):
        native: Any = getattr(sys.modules["torch"], "_C", None)
        if hasattr(native, "_cuda_getCurrentRawStream"):  # which takes a tenth of the time
            found.append(native._cuda_getCurrentRawStream(native._cuda_getDevice() if device < 0 else device))
        else:
            found.append(torch_cuda.current_stream(None if device < 0 else device).cuda_stream)
    if hasattr(cupy, "cuda"):
        found.append(cupy_current_stream(cupy)(device).ptr)
    return found
