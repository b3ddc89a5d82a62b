"""Kernel. The launch itself is the extension's."""

from __future__ import annotations

from . import _core, _errors, _streams
from ._arrays import ANY_DEVICE
from ._handle import HasHandle, check_arch, count, items
from ._parameter import Parameter
from ._signature import Signature
from ._variable import Variable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any

    from ._build import Build
    from ._program import Program

_HANDLE_ONLY = -2  # as in core/signature.h


class Code:
    """A kernel's compiled code."""

    data: bytes
    """A cubin, or PTX. It may hold other kernels too."""
    symbol: str
    """The kernel's lowered name."""
    log: str
    """The compiler's warnings."""
    registers: int
    """For each thread. This and the next two are 0 for PTX."""
    local_bytes: int
    """Each thread's stack and spills."""
    shared_bytes: int
    """Each block's static shared memory."""

    def __init__(self, *fields: Any) -> None:
        self.data, self.symbol, self.log, self.registers, self.local_bytes, self.shared_bytes = fields

    def __repr__(self) -> str:
        return (
            f"<kiln_jit.Code {self.symbol}: {len(self.data)} bytes, {self.registers} registers, "
            f"{self.local_bytes} local bytes, {self.shared_bytes} shared bytes>"
        )


class Kernel(_core.Launcher, HasHandle):
    """One kernel of a program, from `Program.kernel`. Calling it compiles and loads as needed, and launches.

        kernel(*arguments, grid, block, shared_bytes=0, stream=None, device=None, strided=False, fallback=None,
               fallback_grid=None, fallback_block=None, fallback_shared_bytes=None,
               cluster=None, cooperative=False, programmatic=False)

    Each argument is converted to its parameter's type, and checked. A struct takes a dict or a dataclass, and a table
    of pointers a list of arrays. The launch runs on the arrays' device and on their library's current stream, from any
    thread, and leaves the current device alone.

    Args:
        grid, block: an int, or up to three. A grid with a 0 in it launches nothing.
        shared_bytes: dynamic shared memory. The kernel's limit is raised as needed.
        stream: any library's stream, or its handle.
        device: where to run if no array says so.
        strided: allow arrays that are not contiguous. The kernel gets the address of the first element.
        fallback: a kernel with the same parameters, which runs while this one is built in the background, or if that
            failed. The call then returns whether this kernel itself ran.
        fallback_grid, fallback_block, fallback_shared_bytes: the fallback's own, where they are not this kernel's.
        cluster: the blocks in a cluster.
        cooperative: the whole grid is resident, and may synchronise.
        programmatic: the kernel may overlap the one before it in the stream.
    """

    program: Program
    name: str
    """With its template arguments, and with their types spelt out."""

    def __init__(self, program: Program, name: str) -> None:
        self.program, self.name, self._handles = program, name, {}
        self._warned = False
        spelling = _core.kernel_spelling(self._handle())
        self.name = spelling if "'" in spelling or '"' in spelling else spelling.replace(",", ", ")

    def _open(self) -> object:
        return _core.get_kernel(self.program._handle(), self.name)

    def __reduce__(self) -> tuple[Any, ...]:
        return Kernel, (self.program, self.name)

    def __repr__(self) -> str:
        try:
            return f"<kiln_jit.Kernel {self._signature_on(self.program._arch_to_inspect())}>"
        except (_errors.Error, ValueError):
            return f"<kiln_jit.Kernel {self.name}, which does not build>"

    def _signature_on(self, arch: str | None) -> Signature:
        rows, variables, log = _core.kernel_parameters(self._handle(), arch)
        self.program._warn_once(log)
        self.program._structs.learn(Parameter(*row) for row in variables)
        return Signature(self.name, self._both_handles(), None if rows is None else tuple(Parameter(*r) for r in rows))

    def _identity(self) -> bytes:
        """Sixteen bytes that are the same in every process, and differ with the code."""
        from hashlib import blake2b

        return blake2b(self.program._fingerprint() + self.name.encode(), digest_size=16).digest()

    def _both_handles(self) -> tuple[object, object]:
        return self.program.cache._handle(), self._handle()

    def _arch_of(self, device: int) -> str | None:
        return None if device == ANY_DEVICE else self.program.cache._locate(device)[1]

    def _signature(self, device: int) -> Signature:
        """The extension asks once for each device."""
        if device == _HANDLE_ONLY:
            return Signature(self.name, self._both_handles(), None)
        signature = self._signature_on(self._arch_of(device))
        self.program._structs.check_earlier_writes()
        return signature

    def _is_stored(self, device: int) -> bool:
        return _core.kernel_is_stored(self._handle(), self._arch_of(device))

    def _warn_of_fallback(self, reason: str) -> None:
        if not self._warned:
            self._warned = True
            _errors.warn(f"{self.name} cannot run, so its fallback does: {reason}")

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        """The kernel's parameters. Compiles as needed, and needs no GPU."""
        parameters = self._signature_on(self.program._arch_to_inspect()).parameters
        if parameters is None:
            raise _errors.Error(f"the code of {self.name} does not tell its parameters")
        return parameters

    def compile(self, arch: str | None = None) -> Code:
        """Builds the kernel without loading it.

        Args:
            arch: such as "sm_90", or "compute_90" for PTX, which needs no GPU and does not initialise CUDA. None builds
                for every visible device, and returns the code for the current one.
        """
        check_arch(arch)
        if arch is None:
            _core.compile_for_devices(self._handle())
        code = Code(*_core.kernel_code(self._handle(), arch))
        self.program._named_arch = arch
        self.program._warn_once(code.log)
        return code

    def compile_async(self, arch: str | None = None) -> Build:
        """Starts `compile` in the background. The result is a future, which can also be awaited, for this kernel."""
        from ._build import start

        check_arch(arch)
        build = start(self, arch)
        self.program._named_arch = arch
        return build

    def load(self, *, device: object = None) -> None:
        """Builds the kernel and loads it now, so that no launch has to. A load waits for all work on the device."""
        _core.load_kernel(self._handle(), device)
        self._signature(ANY_DEVICE if device is None else _streams.device_ordinal(device))

    def occupancy(
        self, *, max_block: int | None = None, shared_bytes: int = 0, device: object = None
    ) -> tuple[int, int]:
        """The grid and the block of the smallest launch that gives the best occupancy."""
        limits = count("max_block", max_block), count("shared_bytes", shared_bytes)
        return _core.kernel_occupancy(self._handle(), device, *limits)

    def variable(self, name: str, *, device: object = None) -> Variable:
        """Loads the kernel, and gives a variable's bytes and address on that device. See also `Program.variable`."""
        return Variable(self, name, device)

    def as_torch_op(self, *, read_only: Iterable[str | int] = ()) -> Callable[..., None]:
        """The kernel as an operator of PyTorch that works in place. For outputs and gradients, see `torch_op`.

        Call this outside the compiled function. The result is called like the kernel, with tensors and numbers, and
        with every keyword but stream, device and fallback.

        Args:
            read_only: the names or indices of pointers that are only read, though they are not const.
        """
        from ._torch_op import operator_in_place

        return operator_in_place(self, items("read_only", read_only))
