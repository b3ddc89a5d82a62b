"""Compile CUDA C++ once, and launch it on the arrays of any library.

    program = kiln_jit.Program(source)
    saxpy = program.kernel("saxpy", x.dtype)
    saxpy(2.0, x, y, x.numel(), grid=blocks, block=256)

Importing loads neither CUDA nor any array library, and compiling for a named architecture needs no GPU.
"""

from . import _arrays, _core, _dtypes, _errors, _streams
from ._arrays import ReadOnly
from ._cache import Cache
from ._errors import CompileError, CompileWarning, Error
from ._kernel import Code, Kernel
from ._parameter import Parameter
from ._program import Program
from ._variable import ProgramVariable, Variable

# typing alone takes longer to import than this package, so no module here imports it.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._build import Build
    from ._jax import jax_call
    from ._torch_op import torch_op
    from ._tuner import Tuner
    from ._tuning import Tuning
else:

    def __getattr__(name: str) -> object:
        """These are loaded at first use, since what they rest on is slow to import too."""
        module = {
            "Build": "._build",
            "Tuner": "._tuner",
            "Tuning": "._tuning",
            "jax_call": "._jax",
            "torch_op": "._torch_op",
        }.get(name)
        if module is None:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from importlib import import_module

        return globals().setdefault(name, getattr(import_module(module, __name__), name))


__all__ = [
    "Build",
    "Cache",
    "Code",
    "CompileError",
    "CompileWarning",
    "Error",
    "Kernel",
    "Parameter",
    "Program",
    "ProgramVariable",
    "ReadOnly",
    "Tuner",
    "Tuning",
    "Variable",
    "jax_call",
    "torch_op",
]
__version__: str = _core.version

# Tracebacks and pickles name the classes as users do.
for _class in (
    Cache,
    Code,
    CompileError,
    CompileWarning,
    Error,
    Kernel,
    Parameter,
    Program,
    ProgramVariable,
    ReadOnly,
    Variable,
):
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
        "current_streams": _streams.current_streams,
    }
)
