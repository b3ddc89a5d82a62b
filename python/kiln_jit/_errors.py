"""The library's errors as exceptions, and its log as `logging`'s."""

from __future__ import annotations

import os
import sys

from ._advice import advice_for

_INVALID, _NO_MEMORY, _COMPILE = 2, 3, 5
_WARNING, _INFO, _DEBUG = 1, 2, 3

# The longer of two that start alike comes first.
_IN_PYTHONS_WORDS = {
    **{f"kiln_program_desc.{name}": f"Program's {name}=" for name in ("kernels", "path", "name", "code", "options")},
    "kiln_program_desc.headers": "Program's headers=",
    "kiln_program_desc": "Program",
    "KILN_PROGRAM_AS_NVCC": 'reading="nvcc"',
    "KILN_PROGRAM_AS_NVRTC": 'reading="nvrtc"',
    "as buffers, and set KILN_TUNE_ALL_LISTED": "in writes=, which may give an empty list",
    "KILN_LINK_LTO": "lto=True",
    "KILN_LAUNCH_COOPERATIVE": "cooperative=True",
    "KILN_LAUNCH_PROGRAMMATIC": "programmatic=True",
    "KILN_CACHE_IN_PROCESS": "in_process=True",
    "name a context, a stream or a device in the kiln_target, mark an argument with KILN_PTR, or set the cache's "
    "default_device": "pass an array, device= or stream=",
    "kiln_target.device": "device=",
    "kiln_program_link": "Program.link",
    "kiln_program_write": "Program.variable(name).write",
    "kiln_kernel_global": "Kernel.variable",
    "kiln_kernel_code": "Kernel.compile",
    "kiln_preload": "Kernel.load",
    ", or call kiln_cache_forget_context if it has gone": "",
    "worker_path or ": "",
    "nvrtc_path or": "nvrtc= or",
}


class Error(RuntimeError):
    """kiln could not do what was asked. A bad argument raises TypeError, ValueError or OverflowError instead."""


class CompileError(Error):
    """The source did not compile or link. The message holds the compiler's log."""


class CompileWarning(UserWarning):
    """The compiler's warnings, given once for each program."""


def warn_of_compile(log: str) -> None:
    import warnings

    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        level, frame = level + 1, frame.f_back
    warnings.warn(log.rstrip(), CompileWarning, stacklevel=level)


def error_for(status: int, message: str) -> Exception:
    advice = advice_for(message)
    if status != _COMPILE:
        import re

        message = re.sub(r"\bargument (\d+)", lambda found: f"argument {int(found[1]) + 1}", message)  # C counts from 0
    for c_words, python_words in _IN_PYTHONS_WORDS.items():
        message = message.replace(c_words, python_words)
    kind = {_INVALID: ValueError, _NO_MEMORY: MemoryError, _COMPILE: CompileError}.get(status, Error)
    return kind(f"{message.rstrip()}\n{advice}" if advice else message)


def log_level() -> int:
    """For a new cache. With 0 the library follows KILN_LOG, and otherwise reports down to info."""
    logging = sys.modules.get("logging")
    return _DEBUG if logging and logging.getLogger("kiln_jit").isEnabledFor(logging.DEBUG) else 0


def warn(message: str) -> None:
    log([(0, _WARNING, message)])


def log(lines: list[tuple[int, int, str]]) -> None:
    asked = "KILN_LOG" in os.environ
    if not asked and "logging" not in sys.modules and all(level != _WARNING for _, level, _ in lines):
        return
    import logging

    logger = logging.getLogger("kiln_jit")
    if asked and logger.level == logging.NOTSET:
        logger.setLevel(logging.DEBUG)
        if not logger.hasHandlers():
            logger.addHandler(logging.StreamHandler())
    levels = {_WARNING: logging.WARNING, _INFO: logging.INFO, _DEBUG: logging.DEBUG}
    for _, level, message in lines:
        logger.log(levels[level], "%s", message)
