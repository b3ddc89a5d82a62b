"""A tuner's space, its configurations, and its values and keys as text that is the same in every process."""

from __future__ import annotations

import enum
import keyword
import math
from collections.abc import Iterable, Iterator, Mapping
from types import SimpleNamespace
from typing import Any, NoReturn

from . import _dtypes
from ._arrays import opened

Choice = tuple[int, ...]
COLUMNS = "microseconds", "state", "reason", "stored", "finalist", "samples"
_MAX_SAMPLES = 1 << 20


class Configuration(SimpleNamespace):
    """Has an attribute for each axis. A winner's is used by every later call, so it cannot be changed."""

    def __setattr__(self, name: str, value: object = None) -> NoReturn:
        raise AttributeError("a configuration cannot be changed")

    __delattr__ = __setattr__


def spell(value: Any, what: str) -> str:
    if isinstance(value, enum.Enum):
        return f"{type(value).__name__}.{value.name}"
    for kind in bool, int, float, complex, str, bytes, type(None):
        if isinstance(value, kind):
            return kind.__repr__(value)  # type: ignore[call-arg]
    library = type(value).__module__.partition(".")[0]
    if library == "numpy" and not hasattr(value, "__len__") and hasattr(value, "item"):
        return spell(value.item(), what)
    if getattr(value, "names", None) and library == "numpy":  # the dtype of a record
        return str(value)
    if name := _dtypes.name_of(value):
        return name
    if library == "torch" and type(value).__name__ in ("device", "layout", "memory_format"):
        return str(value)
    if isinstance(value, frozenset):
        return f"{{{', '.join(sorted(spell(item, what) for item in value))}}}"
    within = None if isinstance(value, type) else opened(value)
    if isinstance(within, dict):
        return f"{{{', '.join(sorted(f'{spell(k, what)}: {spell(v, what)}' for k, v in within.items()))}}}"
    if within is not None:
        return f"({', '.join(spell(item, what) for item in within)})"
    raise TypeError(
        f"{what} must mean the same in every process: numbers, strings, dtypes, enums, and tuples or dataclasses of "
        f"them. It has a {type(value).__qualname__}"
    )


def _axis(name: str, values: Iterable[object]) -> dict[str, object]:
    if not isinstance(name, str) or not name.isidentifier() or keyword.iskeyword(name):
        raise ValueError(f"an axis is an attribute of the configuration, so {name!r} cannot name one")
    if name in COLUMNS:
        raise ValueError(f"{name!r} is a column of the results, so it cannot name an axis")
    if isinstance(values, str | bytes | set | frozenset) or not hasattr(values, "__iter__"):
        raise TypeError(f"the axis {name} wants a list of values, but got {values!r:.80}")
    by_text: dict[str, object] = {}
    for value in values:
        text = spell(value, f"a value of the axis {name}")
        if text in by_text:
            raise ValueError(f"the axis {name} has {text} twice")
        by_text[text] = value
    if not by_text:
        raise ValueError(f"the axis {name} has no values")
    return by_text


class Space:
    def __init__(self, axes: Mapping[str, Iterable[object]]) -> None:
        if not hasattr(axes, "items"):
            raise TypeError(f"space= wants a dict from names to lists of values, but got {axes!r:.80}")
        if not axes:
            raise ValueError("space= has no axes")
        spelt = {name: _axis(name, values) for name, values in axes.items()}
        self.axes = {name: tuple(axis.values()) for name, axis in spelt.items()}
        self.texts = tuple((name, tuple(axis)) for name, axis in spelt.items())

    def values(self, choice: Choice) -> dict[str, Any]:
        return {name: values[index] for (name, values), index in zip(self.axes.items(), choice, strict=True)}

    def at(self, choice: Choice) -> Configuration:
        return Configuration(**self.values(choice))

    def scattered(self) -> Iterator[Choice]:
        """From the first on, in steps so long that no constraint keeps out a long run. A vast space is only sampled."""
        size = math.prod(map(len, self.axes.values()))
        step = size * 618034 // 1000000
        while math.gcd(step, size) != 1:
            step += 1
        for count in range(min(size, _MAX_SAMPLES)):
            rest, choice = count * step % size, []
            for values in self.axes.values():
                rest, index = divmod(rest, len(values))
                choice.append(index)
            yield tuple(choice)
