"""The two ways in which a build ends early."""

from __future__ import annotations

from .._errors import Error


class Unsupported(Error):
    """kiln cannot build this extension exactly as PyTorch would. The message names the cause."""

    __module__ = __package__


class FallbackWarning(UserWarning):
    """An extension went to PyTorch's own builder. The message names the cause."""

    __module__ = __package__


class Rejected(Exception):
    """A compiler gave errors. They may be the source's fault or kiln's, and _blame.py says which."""

    def __init__(self, log: str) -> None:
        self.log = log
