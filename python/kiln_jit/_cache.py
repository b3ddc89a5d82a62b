"""Cache."""

from __future__ import annotations

import gc
import os
import sys
import time
from weakref import WeakValueDictionary

from . import _core, _errors
from ._handle import HasHandle, absolute, check_arch, count, items

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any, Literal

    from ._handle import Path
    from ._kernel import Kernel

_SEALS = {"off": 0, "report": 1, "refuse": 2}
_SHARED_DIRECTORY, _IN_PROCESS = 1, 2
_BAR_WIDTH = 24
_REMOTE = 4  # its place among the settings

# All pickles of one cache give one cache in each process.
_by_identity: WeakValueDictionary[bytes, Cache] = WeakValueDictionary()
_default: dict[None, Cache] = {}


class Cache(HasHandle):
    """Where compiled code is kept: in memory, on disk, and perhaps in bundles or on a Redis server.

    A program that names no cache uses `Cache.default()`. A setting that is left out follows its environment variable,
    such as KILN_CACHE_DIR, and then the library's default.

    Args:
        directory: the disk cache. "" keeps code in memory only.
        bundles: files made by `kiln bundle`, as paths or bytes.
        remote: a redis:// or rediss:// URL. A pickle leaves out one that has a password.
        record: a file to which the kernels used are appended, for `warm` and `kiln bundle`.
        nvrtc: the NVRTC library, or a directory or toolkit that holds it.
        dump_directory: where sources are written, for debuggers and profilers.
        shared: trust the directory's other users, and share with them.
        in_process: compile on threads, not in worker processes.
    """

    def __init__(
        self,
        directory: Path | None = None,
        *,
        bundles: Iterable[Path | bytes] = (),
        remote: str | None = None,
        record: Path | None = None,
        nvrtc: Path | None = None,
        dump_directory: Path | None = None,
        shared: bool = False,
        in_process: bool = False,
        max_compiles: int | None = None,
        compile_timeout_ms: int | None = None,
        max_modules: int | None = None,
        max_memory_bytes: int | None = None,
        max_disk_bytes: int | None = None,
        max_pch_bytes: int | None = None,
    ) -> None:
        settings = (
            *map(absolute, (directory, nvrtc, dump_directory, record)),
            remote,
            tuple((None, b) if isinstance(b, bytes) else (absolute(b), None) for b in items("bundles", bundles)),
            (_SHARED_DIRECTORY if shared else 0) | (_IN_PROCESS if in_process else 0),
            _errors.log_level(),
            count("max_compiles", max_compiles),
            count("compile_timeout_ms", compile_timeout_ms),
            count("max_modules", max_modules),
            count("max_memory_bytes", max_memory_bytes, 64),
            count("max_disk_bytes", max_disk_bytes, 64),
            count("max_pch_bytes", max_pch_bytes, 64),
        )
        self._start(os.urandom(16), settings, None)
        self._handle()

    def _start(self, identity: bytes, settings: tuple[Any, ...], seal: tuple[int, int] | None) -> Cache:
        self._identity, self._settings, self._seal, self._handles = identity, settings, seal, {}
        return _by_identity.setdefault(identity, self)

    def _open(self) -> object:
        handle = _core.create_cache(*self._settings)
        if self._seal is not None:
            _core.seal_cache(handle, self._seal[1])
        return handle

    def __reduce__(self) -> tuple[Any, ...]:
        if self is _default.get(None) and self._seal is None:
            return Cache.default, ()
        settings = list(self._settings)
        if "@" in (settings[_REMOTE] or ""):  # it has a password, so another process goes by KILN_REMOTE
            settings[_REMOTE] = None
        return _unpickle, (self._identity, tuple(settings), self._seal)

    def __repr__(self) -> str:
        directory = self._settings[0]
        place = "the usual directory" if directory is None else os.fsdecode(directory) or "memory"
        return f"<kiln_jit.Cache in {place}>"

    @staticmethod
    def default() -> Cache:
        """The cache of every program that names none. It is made at first use, from the KILN_ variables."""
        return _default.get(None) or _default.setdefault(None, Cache())

    def _locate(self, device: object) -> tuple[int | None, str | None]:
        """The ordinal and the architecture of the device, or else of the current context. It starts no context."""
        return _core.locate(self._handle(), device)

    def _keep_file(self, key: bytes, path: Path) -> None:
        """Keeps a copy of the file on disk, in the place of any other under that key, if the disk cache can take it."""
        _core.keep_file(self._handle(), key, os.fsencode(path))

    def _open_file(self, key: bytes) -> tuple[int, int] | None:
        """A descriptor for the caller to close, and how many of its file's first bytes are those that were kept."""
        return _core.open_file(self._handle(), key)

    def stats(self) -> dict[str, int]:
        """This process's counters, such as "compiles", "disk_hits" and "module_loads"."""
        return _core.cache_stats(self._handle())

    def seal(self, mode: Literal["refuse", "report", "off"] = "refuse") -> None:
        """Says what becomes of any later compile or link: it raises Error, or logs a warning, or runs as usual."""
        if mode not in _SEALS:
            raise ValueError(f'a seal is "refuse", "report" or "off", but got {mode!r}')
        self._apply((max(time.time_ns(), self._seal[0] + 1 if self._seal else 0), _SEALS[mode]))

    def _apply(self, seal: tuple[int, int]) -> None:
        """A seal is when it was set, and its mode. Pickles may arrive in any order, so the latest counts."""
        if self._seal is None or seal > self._seal:
            self._seal = seal
            _core.seal_cache(self._handle(), seal[1])

    def trim(self) -> None:
        """Frees the code and the modules of programs that are no longer referred to. Waits for the device."""
        gc.collect()  # a program and its kernels refer to each other
        _core.trim_cache(self._handle())

    def warm(
        self,
        kernels: Path | Iterable[Kernel],
        *,
        arch: str | None = None,
        device: object = None,
        progress: bool | Callable[[int, int, str], object] = False,
    ) -> None:
        """Builds kernels side by side, and loads them. One that fails does not stop the others, and raises at the end.

        Args:
            kernels: the kernels, or the path of a record that `Cache(record=...)` or KILN_RECORD made.
            arch: build for this architecture, and load nothing.
            device: where to load them; by default, the current device.
            progress: True for a bar on standard error, or a function of (done, total, kernel's name).
        """
        check_arch(arch)
        if arch is not None and device is not None:
            raise ValueError("warm takes arch= or device=, but got both")
        report = progress if callable(progress) else _draw_bar if progress else lambda *_: None
        if isinstance(kernels, str | os.PathLike):
            _core.warm_cache(self._handle(), absolute(kernels) or b"", arch, device, report)
        else:
            from ._build import warm

            warm(list(items("kernels", kernels)), arch, device, report)


def _unpickle(identity: bytes, settings: tuple[Any, ...], seal: tuple[int, int] | None) -> Cache:
    cache = Cache.__new__(Cache)._start(identity, settings, seal)
    if seal is not None:
        cache._apply(seal)
    return cache


def bar_line(done: int, total: int, note: str) -> str:
    """A total of 0 is unknown."""
    bar = "#" * (_BAR_WIDTH * done // total if total else 0)
    return f"\rkiln [{bar:{_BAR_WIDTH}}] {done}/{total or '?'} {note:36.36}"


def _draw_bar(done: int, total: int, name: str) -> None:
    print(bar_line(done, total, name), end="\n" if done == total else "", file=sys.stderr, flush=True)
