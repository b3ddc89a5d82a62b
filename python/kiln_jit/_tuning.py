"""Tuning."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._kernel import Kernel

_SHOWN = 10


def _aligned(lines: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return ["  ".join(map(str.rjust, line, widths)) for line in lines]


def _gist(reason: str) -> str:
    lines = reason.splitlines() or [""]
    return next((line for line in lines if "error" in line), lines[0]).strip()


class Tuning(list[dict[str, Any]]):
    """The results for one key, from `Tuner.tune`: a list with a dict for each configuration, the winner first.

    `pandas.DataFrame(tuning)` takes it, and `print` shows the fastest and the dropped. Each dict has the axes, and:

    - "microseconds": on the device, with a cold L2 cache; None if it was dropped.
    - "state": "timed", "did not compile", "did not launch", "wrong" or "killed the context or hung".
    - "reason": why it was dropped, or "".
    - "stored": whether the result came from a store.
    - "finalist": whether the time is from the final race.
    - "samples": how many launches are behind the time.
    """

    __module__ = "kiln_jit"

    best: Any
    """The winner's configuration, which has an attribute for each axis."""
    kernel: Kernel
    """The winner's."""
    trials: int
    """How many launches the tuning made. It is 0 if the winner was stored."""

    def __init__(self, rows: list[dict[str, Any]], best: Any, kernel: Kernel, trials: int) -> None:
        super().__init__(rows)
        self.best, self.kernel, self.trials = best, kernel, trials

    def _timed(self) -> list[dict[str, Any]]:
        return [row for row in self if row["state"] == "timed"]

    def __repr__(self) -> str:
        axes, timed = list(vars(self.best)), self._timed()
        dropped = [row for row in self if row["state"] != "timed"]
        table = [[*(str(row[axis]) for axis in axes), f"{row['microseconds']:.2f}"] for row in timed[:_SHOWN]]
        lines = [f"{self.kernel.name} won, of {len(timed)} timed and {len(dropped)} dropped"]
        lines += _aligned([[*axes, "microseconds"], *table])
        lines += [f"and {len(timed) - _SHOWN} slower"] * (len(timed) > _SHOWN)
        for row in dropped[:_SHOWN]:
            lines.append(f"{', '.join(f'{axis}={row[axis]}' for axis in axes)}: {row['state']}: {_gist(row['reason'])}")
        lines += [f"and {len(dropped) - _SHOWN} more dropped"] * (len(dropped) > _SHOWN)
        return "\n".join(lines)

    def plot(self) -> Any:
        """A figure of Matplotlib's, with a panel for each axis that shows each configuration's time by its value."""
        from matplotlib import pyplot, ticker

        axes, timed = list(vars(self.best)), self._timed()
        size = 1 + 2.6 * len(axes), 3.6
        figure, (panels,) = pyplot.subplots(1, len(axes), sharey=True, squeeze=False, figsize=size, layout="tight")
        times = [row["microseconds"] for row in timed]
        for axis, panel in zip(axes, panels, strict=True):
            values = [row[axis] for row in timed]
            try:
                labels = list(dict.fromkeys(map(str, sorted(values))))
            except TypeError:
                labels = sorted(set(map(str, values)))
            place = {label: index for index, label in enumerate(labels)}
            places = [place[str(value)] for value in values]
            panel.scatter(places, times, s=14, alpha=0.45, linewidths=0)
            panel.scatter(places[0], times[0], s=120, marker="*", color="C3", label="the winner")
            panel.set_xticks(range(len(labels)), labels)
            panel.set(xlabel=axis, xlim=(-0.5, len(labels) - 0.5), yscale="log")
        panels[0].set_ylabel("microseconds")
        panels[0].yaxis.set_major_formatter(ticker.FormatStrFormatter("%g"))
        panels[0].yaxis.set_minor_formatter(ticker.LogFormatter(minor_thresholds=(2, 0.5)))
        panels[-1].legend()
        figure.suptitle(self.kernel.name.partition("<")[0])
        return figure
