"""Compile CUDA C++ once, and launch it on the arrays of any library.

    program = kiln_jit.Program(source)
    saxpy = program.kernel("saxpy", x.dtype)
    saxpy(2.0, x, y, x.numel(), grid=blocks, block=256)

Importing loads neither CUDA nor any array library, and compiling for a named architecture needs no GPU.
"""

from . import _arrays, _core, _dtypes, _errors, _streams
from ._cache import Cache
from ._errors import CompileError, Error
from ._kernel import Code, Kernel
from ._program import Program
from ._signature import Parameter
from ._variable import ProgramVariable, Variable

# typing alone takes longer to import than this package, so no module here imports it.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._build import Build
else:

    def __getattr__(name: str) -> object:
        """Build is loaded at first use, since concurrent.futures is slow to import too."""
        if name != "Build":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from ._build import Build

        return Build


__all__ = [
    "Build",
    "Cache",
    "Code",
    "CompileError",
    "Error",
    "Kernel",
    "Parameter",
    "Program",
    "ProgramVariable",
    "Variable",
]
__version__: str = _core.version

# Tracebacks and pickles name the classes as users do.
for _class in (Cache, Code, CompileError, Error, Kernel, Parameter, Program, ProgramVariable, Variable):
    _class.__module__ = __name__

_core.set_hooks(
    {
        "error_for": _errors.error_for,
        "log": _errors.log,
        "readers": _arrays.readers,
        "learn_reader": _arrays.learn_reader,
        "plain_value": _arrays.plain_value,
        "dtypes": _dtypes.words,
        "learn_dtype": _dtypes.learn,
        "stream_handle": _streams.stream_handle,
        "device_ordinal": _streams.device_ordinal,
        "before_launch": _streams.before_launch,
        "after_launch": _streams.after_launch,
    }
)
