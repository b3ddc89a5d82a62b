"""One tuning of one key: what the library is told, and the answers to its callbacks from core/tuning_calls.c."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

from . import _core
from ._arrays import ANY_DEVICE
from ._buffers import Buffers, Value
from ._cache import bar_line
from ._errors import CompileError, Error
from ._space import COLUMNS, Choice, spell
from ._tuning import Tuning

if TYPE_CHECKING:
    from ._kernel import Kernel
    from ._tuner import Tuner

# As in kiln.h.
_TIMED = 1
_STATES = {_TIMED: "timed", 2: "did not compile", 3: "did not launch", 4: "wrong", 5: "killed the context or hung"}
_STORED, _FINALIST = 1, 2
_AFRESH, _ALL_LISTED = 1, 2

Result = tuple[Choice, str, float, int, int, int]  # and its reason, seconds, state, flags and samples


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())


class Search:
    def __init__(self, tuner: Tuner, arguments: tuple[object, ...], keywords: dict[str, Any], key: object) -> None:
        """This builds nothing, and finds the device."""
        self._tuner, self._arguments, self._keywords = tuner, arguments, keywords
        self._key = spell(key, "what key= gives").encode()
        first = tuner._first(arguments)[1]
        self._cache, self._name = first.program.cache, first.name.partition("<")[0]

        named = [function and function(*arguments) for function in (tuner._writes, tuner._scratch)]
        self._memory, values, self.device, self._streams = _core.survey(first, (arguments, *named), keywords)
        self._buffers = Buffers([Value(*value) for value in values], tuner._tolerance, tuner._writes is not None)

        self._kernels: dict[Choice, Kernel] = {}
        self._refusals: dict[Choice, Exception] = {}
        self._results: list[Result] = []
        self._winner, self._trials, self._has_work = -1, 0, False
        self._draws = tuner._progress is True or (tuner._progress is None and _is_watched())
        self._has_drawn, self._fastest = False, float("inf")

    def run(self, afresh: bool) -> Tuning:
        try:
            self._tune(afresh)
        except (Error, ValueError):
            if self._results and all(choice in self._refusals for choice, *_ in self._results):
                raise self._refusals[self._results[0][0]] from None
            raise
        finally:
            self._refusals.clear()  # whose tracebacks lead back here, and so would keep the arrays
            if self._has_drawn:
                print(file=sys.stderr, flush=True)
        winner = self._results.pop(self._winner)
        self._results.sort(key=lambda result: result[2] if result[3] == _TIMED else float("inf"))
        rows = [self._row(result) for result in (winner, *self._results)]
        return Tuning(rows, self._tuner._space.at(winner[0]), self._kernels[winner[0]], self._trials)

    def _tune(self, afresh: bool) -> None:
        tuner, (stream, *others) = self._tuner, self._streams
        what = self._name, self._key, tuner._space.texts, self._buffers.rows, self._buffers.scratch_variables
        where = None if self.device == ANY_DEVICE else self.device, stream, tuple(others)
        flags = (_AFRESH if afresh else 0) | (0 if tuner._writes is None else _ALL_LISTED)
        how = tuner._reference is not None, tuner._budget_ms, flags
        _core.tune(self._cache._handle(), self, *what, *where, *how)

    def _row(self, result: Result) -> dict[str, Any]:
        choice, reason, seconds, state, flags, samples = result
        microseconds = 1e6 * seconds if state == _TIMED else None
        facts = microseconds, _STATES[state], reason, bool(flags & _STORED), bool(flags & _FINALIST), samples
        return {**self._tuner._space.values(choice), **dict(zip(COLUMNS, facts, strict=True))}

    # ---- The library's callbacks ----

    def choose(self, choice: Choice) -> object:
        kernel = self._kernels.get(choice) or self._tuner._kernel_of(self._tuner._space.at(choice), self._arguments)
        if kernel is None:
            return None
        if kernel.program.cache is not self._cache:
            raise ValueError(f"the kernels of one tuning must be of one Cache, but {kernel.name} is of another")
        self._kernels[choice] = kernel
        return kernel._handle()

    def prepare(self, choice: Choice) -> object:
        """A trial, or why there is none. An error in the caller's code ends the tuning, unless it is a compile's."""
        if not self._has_work and self._tuner._is_empty(self._arguments):
            raise ValueError(f"cannot tune {self._name}: for these arguments every grid is empty")
        self._has_work, kernel = True, self._kernels[choice]
        try:
            shape = self._tuner._launch(self._tuner._space.at(choice), *self._arguments)
        except CompileError as error:
            return self._drop(choice, error)
        try:
            trial, values = _core.prepare_trial(kernel, self._arguments, self._keywords, shape)
        except (TypeError, ValueError, OverflowError) as error:
            return self._drop(choice, error)
        self._buffers.check(kernel.name, (Value(*value) for value in values))
        return trial

    def _drop(self, choice: Choice, error: Exception) -> bytes:
        self._refusals[choice] = error
        return str(error).encode(errors="replace")

    def reference(self) -> None:
        assert self._tuner._reference
        self._tuner._reference(*self._arguments)

    def progress(self, done: int, total: int, result: Result) -> None:
        row = self._row(result)
        if callable(self._tuner._progress):
            self._tuner._progress(done, total, row)
        elif self._draws:
            self._has_drawn, self._fastest = True, min(self._fastest, row["microseconds"] or self._fastest)
            best = f", best {self._fastest:.1f} us" if self._fastest < float("inf") else ""
            print(bar_line(done, total, f"{self._name:.18}{best}"), end="", file=sys.stderr, flush=True)

    def finish(self, results: list[Result], winner: int, trials: int) -> None:
        self._results, self._winner, self._trials = results, winner, trials
