"""PyTorch's `load` and `load_inline`, in a fraction of the time.

    from kiln_jit.cpp_extension import load, load_inline

Both take the arguments of PyTorch's own, and give a module that behaves the same. What kiln cannot build exactly goes
to PyTorch's builder, with a FallbackWarning.
"""

from __future__ import annotations

import inspect
import os
import warnings
from collections.abc import Callable
from typing import Any

from torch.utils import cpp_extension as _pytorch

from ._extension import Extension
from ._refusal import FallbackWarning, Unsupported

__all__ = ["FallbackWarning", "Unsupported", "load", "load_inline"]

# A caller may put kiln's functions in their place.
_ORIGINALS: dict[str, Callable[..., Any]] = {"load": _pytorch.load, "load_inline": _pytorch.load_inline}
_KNOWN = """
    name sources cpp_sources cuda_sources sycl_sources functions extra_cflags extra_cuda_cflags extra_sycl_cflags
    extra_ldflags extra_include_paths build_directory verbose with_cuda with_sycl is_python_module is_standalone
    with_pytorch_error_handling keep_intermediates use_pch no_implicit_headers
"""


def _build(which: str, arguments: tuple[Any, ...], keywords: dict[str, Any], fallback: bool | None) -> Any:
    bound = inspect.signature(_ORIGINALS[which]).bind(*arguments, **keywords)
    try:
        for name in bound.arguments.keys() - set(_KNOWN.split()):
            raise Unsupported(f"kiln does not take {name}=")
        bound.apply_defaults()
        return Extension(bound.arguments).load()
    except Unsupported as refusal:
        if fallback is False or (fallback is None and os.environ.get("KILN_EXTENSION_FALLBACK") == "0"):
            raise
        cause = str(refusal)
    builder = getattr(_pytorch, which)
    try:
        built = (_ORIGINALS[which] if builder in (load, load_inline) else builder)(*arguments, **keywords)
    except OSError as error:
        raise Unsupported(f"{cause}\nPyTorch's own builder could not stand in: {error}") from error
    # Only now is it sure that the source has no mistake, which would have its own error and no warning.
    warnings.warn(
        f"PyTorch's own builder built {bound.arguments['name']}, since {cause}", FallbackWarning, stacklevel=3
    )
    return built


def load(*arguments: Any, fallback: bool | None = None, **keywords: Any) -> Any:
    """As `torch.utils.cpp_extension.load`.

    Args:
        fallback: False raises Unsupported where PyTorch's builder would be called. So does KILN_EXTENSION_FALLBACK=0.
    """
    return _build("load", arguments, keywords, fallback)


def load_inline(*arguments: Any, fallback: bool | None = None, **keywords: Any) -> Any:
    """As `torch.utils.cpp_extension.load_inline`, with `fallback` as for `load`."""
    return _build("load_inline", arguments, keywords, fallback)
