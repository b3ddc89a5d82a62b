"""ProgramVariable and Variable, and the checks on what is written to them."""

from __future__ import annotations

from math import lcm, prod

from . import _core, _dtypes
from ._records import Mismatch, compare, element_of, kind_of, kind_of_numbers, size_of, sole_dtype

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

    from ._kernel import Kernel
    from ._parameter import Parameter
    from ._program import Program

    # A buffer, or an address and a size; that size; the type word of the elements; and what keeps the memory alive.
    _Source = tuple[Any, int, int, object]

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
        _core.read_variable(self._kernel.program._handle(), self._device, self.name, content, self._kernel._handle())
        return bytes(content)

    def write(self, data: Any) -> None:
        """As `ProgramVariable.write`, on this device."""
        _write(self._kernel.program, self.name, data, self._device, 0)


class StructVariables:
    """Compares what is written to a program's variables with their structs, which are known once a kernel is built."""

    def __init__(self) -> None:
        self._structs: dict[str, Parameter] = {}
        self._good: dict[str, object] = {}  # the kind that last fitted
        self._unchecked: dict[str, tuple[Any, int]] = {}

    def learn(self, structs: Iterable[Parameter]) -> None:
        self._structs.update((struct.name, struct) for struct in structs if struct.name not in self._structs)

    def check(self, name: str, kind: Any, size: int) -> None:
        """Of so many bytes, of a dtype or a ctypes type. The library checks the size."""
        struct = self._structs.get(name)
        if kind is None or struct is None or size % struct.size or self._good.get(name) is kind:
            return
        try:
            compare(kind, lcm(size_of(kind), struct.size), struct)
        except Mismatch as mismatch:
            raise TypeError(
                f"{name} holds {struct.type}, but was given {mismatch}; bytes are taken as they are"
            ) from None
        self._good[name] = kind

    def note_write(self, name: str, kind: Any, size: int) -> None:
        self._unchecked[name] = (None if name in self._structs else kind), size

    def check_earlier_writes(self) -> None:
        for name, (kind, size) in self._unchecked.copy().items():
            try:
                self.check(name, kind, size)
            except TypeError as error:
                raise TypeError(f"an earlier write must be redone: {error}") from None


def _write(program: Program, name: str, data: Any, device: object, flags: int) -> None:
    on_device = _core.describe_device_array(data)
    content, size, word, _owner = _from_device(name, data, *on_device) if on_device else _from_host(program, name, data)
    plain_name, kind = name.replace(" ", "").removeprefix("::"), element_of(kind_of(data))
    kind = kind_of_numbers(word) if kind is None else kind
    program._structs.check(plain_name, kind, size)
    _core.write_variable(program._handle(), device, name, content, flags | _WHOLE | word)
    program._structs.note_write(plain_name, kind, size)


def _refuse_view(name: str) -> ValueError:
    return ValueError(f"{name} wants an array whose memory holds its elements in order; pass a contiguous copy")


def _from_device(name: str, data: Any, address: int, dtype: int, is_view: bool, owner: object) -> _Source:
    if is_view:
        raise _refuse_view(name)
    shape = data.shape if hasattr(data, "shape") else data.__cuda_array_interface__["shape"]
    size = prod(shape) * _dtypes.item_size(dtype)
    return (address, size), size, _word_of(name, dtype), owner


def _word_of(name: str, dtype: int) -> int:
    word = _dtypes.word_of(dtype)
    if word is None:
        raise TypeError(f"{name} cannot be set from {_dtypes.describe(dtype)}, as CUDA has no such type or byte order")
    return word


def _from_host(program: Program, name: str, data: Any) -> _Source:
    """Pinned memory may still be being filled, so only the library may copy it, once it has waited."""
    if hasattr(data, "resolve_conj"):  # a tensor of PyTorch's, which NumPy may have no dtype for
        tensor = data.detach().resolve_conj().resolve_neg().contiguous()
        if tensor.data_ptr() != data.data_ptr() and _core.is_pinned(program.cache._handle(), data.data_ptr()):
            raise _refuse_view(name)
        return (tensor.data_ptr(), tensor.nbytes), tensor.nbytes, _word_of(name, _dtypes.learn(data.dtype)), tensor
    if hasattr(data, "dtype") and hasattr(data, "tobytes"):
        if not data.dtype.isnative:
            raise TypeError(f"{name} wants the machine's byte order, but got {data.dtype}")
        word = _word_of(name, _dtypes.learn(sole_dtype(data.dtype)))
        address = data.ctypes.data if hasattr(data, "ctypes") else 0
        if not _core.is_pinned(program.cache._handle(), address):
            return data.tobytes(), data.nbytes, word, None
        if not data.flags.c_contiguous:
            raise _refuse_view(name)
        return (address, data.nbytes), data.nbytes, word, data
    try:
        view = memoryview(data)
    except TypeError:
        wanted = "an array, a scalar with a dtype such as numpy.float32(1), a ctypes object or bytes"
        raise TypeError(f"{name} wants {wanted}, but got a value of type {type(data).__name__}") from None
    if ">" in view.format or "!" in view.format:
        raise TypeError(f"{name} wants the machine's byte order, but got the format {view.format}")
    kind = None if view.format == "B" else _KIND_BY_FORMAT.get(view.format.lstrip("@=<"))
    word = _word_of(name, _dtypes.from_typestr(f"<{kind}{view.itemsize}")) if kind else 0
    return view if view.c_contiguous else view.tobytes(), view.nbytes, word, None
