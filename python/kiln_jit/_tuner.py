"""Tuner. A tuned call is the extension's, and the tuning is the library's."""

from __future__ import annotations

import contextlib
import math
import os
import threading
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import partial
from itertools import islice
from numbers import Real
from typing import Any

from . import _core
from ._errors import Error
from ._fit import Fit, fit_of
from ._kernel import Kernel
from ._search import Search
from ._space import Configuration, Space
from ._tuning import Tuning

_ASKED_IF_EMPTY = 4096

# One for each device, so that threads neither tune a key twice nor time each other's trials.
_turns: dict[int, threading.RLock] = {}
os.register_at_fork(after_in_child=_turns.clear)


def _amount(keyword: str, value: float | None) -> float | None:
    if value is not None and (isinstance(value, bool) or not isinstance(value, Real)):
        raise TypeError(f"{keyword}= wants a number, but got {value!r:.80}")
    if value is not None and not 0 <= value < math.inf:
        raise ValueError(f"{keyword}= wants a finite number that is not negative, but got {value}")
    return None if value is None else float(value)


class Tuner(_core.Dispatcher):
    """Launches the fastest configuration of a kernel that gives the right output. It tunes once for each key.

        tuner(*arguments, stream=None, device=None, strided=False)

    The arguments are those of a `Kernel`, and each function below gets them too. A configuration `c` has an attribute
    for each axis. Whatever a trial writes is restored, and the results are kept in the cache's stores.

    Args:
        space: for each axis, its values: numbers, strings, dtypes, enums, and tuples or dataclasses of them.
        kernel: of (c, *arguments), gives the Kernel.
        launch: of (c, *arguments), gives a dict of a launch's keywords, from grid and block to strided. It is called
            for each launch. Under "arguments" it may give the kernel other arguments than the call's.
        key: of (*arguments), gives what decides the winner, such as dtypes and sizes.
        where: of (c, *arguments), says whether a configuration is allowed.
        reference: of (*arguments), does the kernel's work in place. By default, the first configuration that runs does.
        rtol, atol: a floating-point output may be off by atol + rtol * abs(expected). By default, its dtype says.
        budget: search for this many seconds. By default, all configurations are tried, or a minute's worth if the axes
            span over 4,096.
        writes: of (*arguments), gives all arrays that the kernel writes through bare addresses, tables or tensor maps.
            It vouches that nothing is written but those and the arguments.
        scratch: of (*arguments), gives the arrays, and each `Program.variable`, whose content may differ between
            configurations.
        progress: whether to draw a bar on standard error, or a function of (done, total, row). By default, there is a
            bar in a terminal or a notebook.
    """

    __module__ = "kiln_jit"

    def __init__(
        self,
        space: Mapping[str, Iterable[object]],
        kernel: Callable[..., Kernel],
        launch: Callable[..., dict[str, Any]],
        key: Callable[..., Hashable],
        *,
        where: Callable[..., object] | None = None,
        reference: Callable[..., object] | None = None,
        rtol: float | None = None,
        atol: float | None = None,
        budget: float | None = None,
        writes: Callable[..., object] | None = None,
        scratch: Callable[..., object] | None = None,
        progress: bool | Callable[[int, int, dict[str, Any]], object] | None = None,
    ) -> None:
        needed: dict[str, Any] = {"kernel": kernel, "launch": launch, "key": key}
        optional: dict[str, Any] = {"where": where, "reference": reference, "writes": writes, "scratch": scratch}
        for name, function in {**needed, **optional}.items():
            if isinstance(function, Kernel) or not (callable(function) or (function is None and name in optional)):
                raise TypeError(f"{name}= wants a function, but got a {type(function).__qualname__}")
        if not (callable(progress) or isinstance(progress, bool | None)):
            raise TypeError(f"progress= wants True, False or a function, but got {progress!r:.80}")
        self._space = Space(space)
        self._options: dict[str, Any] = dict(optional, rtol=rtol, atol=atol, budget=budget, progress=progress)
        rtol, atol, budget = _amount("rtol", rtol), _amount("atol", atol), _amount("budget", budget)
        self._tolerance = None if rtol is None and atol is None else (rtol or 0.0, atol or 0.0)
        self._budget_ms = 0 if budget is None else max(1, round(min(1000 * budget, 0xFFFFFFFF)))
        self._kernel, self._where, self._reference = kernel, where, reference
        self._writes, self._scratch, self._progress = writes, scratch, progress
        self._tunings: dict[tuple[Hashable, int], list[tuple[Tuning, Fit | None]]] = {}
        self._has_met_empty = False  # until then, launch= is not asked about losers, for which it might compile
        self._key, self._launch, self._latest = key, launch, {}

    def __reduce__(self) -> tuple[Any, ...]:
        """The winners come from the stores again."""
        return partial(Tuner, **self._options), (self._space.axes, self._kernel, self._launch, self._key)

    def __repr__(self) -> str:
        return f"<kiln_jit.Tuner of {', '.join(self._space.axes)}>"

    def tune(self, *arguments: object, afresh: bool = False, **keywords: Any) -> Tuning:
        """Tunes for these arguments as needed, and gives the results. It launches no winner, so it changes no data.

        Args:
            afresh: time every configuration again, and replace the stored results. They do not follow a change of
                `launch` or `reference`.
        """
        return self._tuned(arguments, keywords, self._key(*arguments), afresh)[0][0]

    def best(self, *arguments: object, **keywords: Any) -> Any:
        """The winner's configuration for these arguments, tuned as needed."""
        return self.tune(*arguments, **keywords).best

    def _kernel_of(self, configuration: Configuration, arguments: tuple[object, ...]) -> Kernel | None:
        if self._where and not self._where(configuration, *arguments):
            return None
        kernel = self._kernel(configuration, *arguments)
        if not isinstance(kernel, Kernel):
            raise TypeError(f"kernel= must give a Kernel, as Program.kernel does, but gave {kernel!r:.80}")
        return kernel

    def _first(self, arguments: tuple[object, ...]) -> tuple[Configuration, Kernel]:
        for configuration in map(self._space.at, self._space.scattered()):
            if kernel := self._kernel_of(configuration, arguments):
                return configuration, kernel
        raise ValueError("where= allows no configuration for these arguments")

    def _is_empty(self, arguments: tuple[object, ...]) -> bool:
        """Whether no configuration has a block to run, as for an empty array."""
        count = 0
        for configuration in map(self._space.at, islice(self._space.scattered(), _ASKED_IF_EMPTY)):
            if self._where and not self._where(configuration, *arguments):
                continue
            try:
                shape = self._launch(configuration, *arguments)
            except Error:
                return False
            grid = shape.get("grid") if isinstance(shape, dict) else None
            if 0 not in (grid if isinstance(grid, tuple | list) else [grid]):
                return False
            count += 1
        return count > 0

    def _find(self, arguments: tuple[object, ...], key: Hashable, device: int) -> tuple[Tuning, Fit | None] | None:
        for tuning, fit in self._tunings.get((key, device), ()):
            if fit is None or fit(tuning.best, *arguments):
                return tuning, fit
        return None

    def _tuned(
        self, arguments: tuple[object, ...], keywords: dict[str, Any], key: Hashable, afresh: bool
    ) -> tuple[tuple[Tuning, Fit | None], int]:
        try:
            hash(key)
        except TypeError:
            raise TypeError(f"key= must give what can be hashed, such as a tuple, but gave {key!r:.80}") from None
        search = Search(self, arguments, keywords, key)
        if not afresh and (found := self._find(arguments, key, search.device)):
            return found, search.device
        with _turns.setdefault(search.device, threading.RLock()):
            if afresh or not (found := self._find(arguments, key, search.device)):
                tuning, place = search.run(afresh), (key, search.device)
                found = tuning, fit_of(self._kernel, self._where, tuning.kernel, arguments)
                self._tunings[place] = [*([] if afresh else self._tunings.get(place, ())), found]
                self._latest.pop(key, None)
        return found, search.device

    def _winner(
        self, arguments: tuple[object, ...], keywords: dict[str, Any], key: Hashable, device: int | None
    ) -> tuple[Configuration, Kernel, int, Fit | None] | None:
        """For the extension, when the key is new, or its latest winner is for another device or does not fit.
        None if there is nothing to launch."""
        found = None if device is None else self._find(arguments, key, device)
        if device is None or found is None:
            if self._has_met_empty and self._is_empty(arguments):
                return None
            try:
                found, tuned_on = self._tuned(arguments, keywords, key, False)
            except (Error, ValueError):
                if not self._is_empty(arguments):
                    raise
                self._has_met_empty = True
                return None
            device = tuned_on if device is None else device
        winner = self._latest[key] = found[0].best, found[0].kernel, device, found[1]
        return winner

    def _trace(self, arguments: tuple[object, ...], *_: object) -> None:
        """PyTorch's fake tensors cannot be tuned on. Any kernel shows what is written, if its code is to be had."""
        configuration, kernel = next(iter([*self._latest.values()]), (None, None))[:2]
        if kernel is None:
            configuration, kernel = self._first(arguments)
        with contextlib.suppress(Error):
            kernel(*self._launch(configuration, *arguments).get("arguments", arguments), grid=0, block=1)
