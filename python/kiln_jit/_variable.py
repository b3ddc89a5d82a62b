"""ProgramVariable and Variable."""

from __future__ import annotations

from ctypes import string_at
from math import prod

from . import _core, _dtypes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ._kernel import Kernel
    from ._program import Program

_ALL_CONTEXTS, _WHOLE = 1, 2  # as in kiln.h
_KIND_BY_FORMAT = {
    "?": "b",
    **dict.fromkeys("bhilqn", "i"),
    **dict.fromkeys("BHILQN", "u"),
    **dict.fromkeys("efd", "f"),
}


class ProgramVariable:
    """A __device__, __managed__ or __constant__ variable, from `Program.variable`. All its kernels see it."""

    program: Program
    name: str

    def __init__(self, program: Program, name: str) -> None:
        if not isinstance(name, str):
            raise TypeError(f"a variable's name is a str, but got {name!r}")
        self.program, self.name = program, name

    def __repr__(self) -> str:
        return f"<kiln_jit.ProgramVariable {self.name}>"

    def write(self, data: Any, *, device: object = None) -> None:
        """Sets the variable, after the work that the device has been given. It waits for no compile.

        Args:
            data: an array or a scalar of any library, on the host or on a device, with the variable's dtype and size.
                Bytes are taken as they are.
            device: by default the value is for every device, also one that is first used later.
        """
        _write(self.program, self.name, data, device, _ALL_CONTEXTS if device is None else 0)

    def read(self, *, device: object = None) -> Any:
        """Waits for the device, and returns a NumPy array of the variable's dtype and shape. Compiles as needed.

        A vector's lanes are one more axis. A struct's dtype is void, which `view` turns into a record.
        """
        import numpy

        size, word, extents = _core.describe_variable(self.program._handle(), self.name)
        content = bytearray(size)
        _core.read_variable(self.program._handle(), device, self.name, content)
        if not word:
            return numpy.frombuffer(content, numpy.uint8)
        dtype, lanes = _dtypes.for_numpy(word) or (f"V{size // prod(extents)}", ())
        return numpy.frombuffer(content, dtype).reshape((*extents, *lanes))


class Variable:
    """A variable's bytes on one device, from `Kernel.variable`. All of the program's kernels see them.

    It is also a device array of uint8, so `torch.as_tensor` and `cupy.asarray` give a view of it.
    """

    name: str
    size: int
    """In bytes."""

    def __init__(self, kernel: Kernel, name: str, device: object) -> None:
        _core.load_kernel(kernel._handle(), device)
        self._kernel = kernel  # which keeps the module loaded
        self._device = kernel.program.cache._locate(device)[0]
        self.name, self.size = name, _core.describe_variable(kernel.program._handle(), name)[0]

    def __repr__(self) -> str:
        return f"<kiln_jit.Variable {self.name}: {self.size} bytes>"

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("a Variable is an address in this process; pickle its kernel instead")

    @property
    def address(self) -> int:
        """Once that of a __constant__ has been taken, launches from the program's other modules first copy it."""
        return _core.kernel_global(self._kernel._handle(), self._device, self.name)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return {"version": 3, "shape": (self.size,), "typestr": "|u1", "data": (self.address, False)}

    def read(self) -> bytes:
        """Waits for the device, and returns the variable's bytes."""
        content = bytearray(self.size)
        _core.read_variable(self._kernel.program._handle(), self._device, self.name, content)
        return bytes(content)

    def write(self, data: Any) -> None:
        """As `ProgramVariable.write`, on this device."""
        _write(self._kernel.program, self.name, data, self._device, 0)


def _write(program: Program, name: str, data: Any, device: object, flags: int) -> None:
    on_device = _core.describe_device_array(data)
    if on_device is None:
        content, word = _from_host(name, data)
        _core.write_variable(program._handle(), device, name, content, flags | _WHOLE | word)
        return
    address, dtype, is_view, _owner = on_device
    if is_view:
        raise ValueError(f"{name} wants an array whose memory holds its elements in order; pass a contiguous copy")
    shape = data.shape if hasattr(data, "shape") else data.__cuda_array_interface__["shape"]
    size = prod(shape) * _dtypes.item_size(dtype)
    _core.write_variable(program._handle(), device, name, (address, size), flags | _WHOLE | _word_of(name, dtype))


def _word_of(name: str, dtype: int) -> int:
    word = _dtypes.word_of(dtype)
    if word is None:
        raise TypeError(f"{name} cannot be set from {_dtypes.describe(dtype)}, as CUDA has no such type or byte order")
    return word


def _from_host(name: str, data: Any) -> tuple[bytes, int]:
    """The bytes in C's order, and the type word of the elements."""
    if hasattr(data, "resolve_conj"):  # a tensor of PyTorch's, which NumPy may have no dtype for
        tensor = data.detach().resolve_conj().resolve_neg().contiguous()
        return string_at(tensor.data_ptr(), tensor.nbytes), _word_of(name, _dtypes.learn(data.dtype))
    if hasattr(data, "dtype") and hasattr(data, "tobytes"):
        if not data.dtype.isnative:
            raise TypeError(f"{name} wants the machine's byte order, but got {data.dtype}")
        return data.tobytes(), _word_of(name, _dtypes.learn(data.dtype))
    try:
        view = memoryview(data)
    except TypeError:
        wanted = "an array, a scalar with a dtype such as numpy.float32(1), a ctypes object or bytes"
        raise TypeError(f"{name} wants {wanted}, but got a value of type {type(data).__name__}") from None
    if ">" in view.format or "!" in view.format:
        raise TypeError(f"{name} wants the machine's byte order, but got the format {view.format}")
    kind = None if view.format == "B" else _KIND_BY_FORMAT.get(view.format.lstrip("@=<"))
    return view.tobytes(), _word_of(name, _dtypes.from_typestr(f"<{kind}{view.itemsize}")) if kind else 0
