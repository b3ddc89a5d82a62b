"""Whether a winner suits a later call with its key, which may leave out something that kernel= or where= reads."""

from __future__ import annotations

import dis
import inspect
from collections.abc import Callable
from itertools import pairwise
from types import FunctionType
from typing import Any

from ._kernel import Kernel

Fit = Callable[..., object]  # of (c, *arguments)


def _dtypes_read(function: Callable[..., object]) -> set[int] | None:
    """The positions of the arguments whose dtype it reads. None if it may read anything else of one."""
    is_bound = inspect.ismethod(function)
    function = getattr(function, "__func__", function)
    if not isinstance(function, FunctionType):
        return None
    code = function.__code__
    named = code.co_varnames[1 + is_bound : code.co_argcount]
    rest = (
        {code.co_varnames[code.co_argcount + code.co_kwonlyargcount]} if code.co_flags & inspect.CO_VARARGS else set()
    )
    watched, found = {*named, *rest}, set()
    if watched & {*code.co_cellvars} or {"locals", "vars", "eval"} & {*code.co_names}:
        return None
    for step, after in pairwise(dis.get_instructions(code)):
        names = step.argval if isinstance(step.argval, tuple) else (step.argval,)
        if "FAST" not in step.opname or not watched & {*names}:
            continue
        is_dtype = "STORE" not in step.opname and (after.opname, after.argval) == ("LOAD_ATTR", "dtype")
        if not is_dtype or names[-1] in rest or watched & {*names[:-1]}:
            return None
        found.add(named.index(names[-1]))
    return found


def fit_of(
    choose: Callable[..., Kernel], where: Callable[..., object] | None, winner: Kernel, arguments: tuple[Any, ...]
) -> Fit | None:
    """None if it suits every call. kernel= may make a whole Program, so it is asked again only if it has to be."""
    positions, identity = _dtypes_read(choose), winner._identity()
    dtypes = [(at, getattr(arguments[at], "dtype", None)) for at in positions or () if at < len(arguments)]

    def has_same_kernel(c: object, *given: Any) -> bool:
        kernel = choose(c, *given)
        return kernel is winner or (isinstance(kernel, Kernel) and kernel._identity() == identity)

    def has_same_dtypes(c: object, *given: Any) -> bool:
        for at, dtype in dtypes:
            now = getattr(given[at], "dtype", None)
            if now is not dtype and (type(now) is not type(dtype) or now != dtype):
                return has_same_kernel(c, *given)
        return True

    same = has_same_kernel if positions is None else has_same_dtypes if dtypes else None
    if where is None or _dtypes_read(where) == set():
        return same
    return where if same is None else lambda c, *given: where(c, *given) and same(c, *given)
