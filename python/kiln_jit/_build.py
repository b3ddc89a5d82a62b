"""Background builds as futures."""

from __future__ import annotations

import contextlib
import itertools
import logging
import math
import os
import threading
import time
from collections.abc import Callable, Generator
from concurrent.futures import Future, TimeoutError, as_completed
from typing import TYPE_CHECKING, Any

from . import _core, _errors

if TYPE_CHECKING:
    from ._kernel import Kernel

_SLICE_SECONDS = 0.05


class Build(Future["Kernel"]):
    """A background build, from `Kernel.compile_async`. It can be awaited, and its result is the kernel.

    Its callbacks run on a thread that serves all builds, so they must not wait for another.
    """

    __module__ = "kiln_jit"

    def __init__(self, kernel: Kernel) -> None:
        super().__init__()
        self._kernel, self._generation = kernel, _core.generation()
        self._handle: object = None

    def cancel(self) -> bool:
        """Stops the compiler, unless someone else waits for the same kernel."""
        if not super().cancel():
            return False
        _core.cancel_build(self._handle)
        return True

    def add_done_callback(self, fn: Callable[[Future[Kernel]], object]) -> None:
        def call(future: Future[Kernel]) -> None:
            try:
                fn(future)
            except BaseException as error:
                # Future itself logs an Exception. Any other, as from sys.exit, would end the thread of all builds.
                if isinstance(error, Exception) or threading.current_thread() is not _reporter._thread:
                    raise
                logging.getLogger("kiln_jit").exception("a callback of the build of %s raised", self._kernel.name)

        super().add_done_callback(call)

    def result(self, timeout: float | None = None) -> Kernel:
        self.exception(timeout)
        return super().result()

    def exception(self, timeout: float | None = None) -> BaseException | None:
        self._check_process()
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        # One long wait would sleep through a Ctrl-C that came just before it, or went to another thread.
        while deadline - time.monotonic() > _SLICE_SECONDS:
            with contextlib.suppress(TimeoutError):
                return super().exception(_SLICE_SECONDS)
        return super().exception(max(deadline - time.monotonic(), 0))

    def __await__(self) -> Generator[Any, None, Kernel]:
        import asyncio

        self._check_process()
        return asyncio.wrap_future(self).__await__()

    def _check_process(self) -> None:
        if self._generation != _core.generation() and not self.done():
            raise _errors.Error(f"this build of {self._kernel.name} belongs to the parent process; start another")


class _Reporter:
    """One process's unfinished builds, and the thread that ends their futures."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._numbers = itertools.count(1)
        self._builds: dict[int, Build] = {}
        self._thread: threading.Thread | None = None

    def start(self, kernel: Kernel, arch: str | None) -> Build:
        build = Build(kernel)
        with self._lock:
            number = next(self._numbers)
            if self._thread is None:
                thread = threading.Thread(target=self._run, name="kiln builds", daemon=True)
                thread.start()
                self._thread = thread
        self._builds[number] = build  # first, since it may end inside the call
        try:
            build._handle = _core.start_build(kernel._handle(), arch, number)
        except BaseException:
            self._builds.pop(number, None)
            raise
        return build

    def _run(self) -> None:
        while True:
            for event in _core.finished_builds():
                self._finish(*event)

    def _finish(self, number: int, status: int, message: str) -> None:
        build = self._builds.pop(number, None)
        if build is None or not build.set_running_or_notify_cancel():
            return
        if status:
            build.set_exception(_errors.error_for(status, message))
        else:
            build.set_result(build._kernel)


_reporter = _Reporter()
os.register_at_fork(after_in_child=lambda: _Reporter.__init__(_reporter))
start = _reporter.start


def warm(kernels: list[Kernel], arch: str | None, device: object, report: Callable[[int, int, str], object]) -> None:
    for kernel in kernels:
        if not isinstance(kernel, _core.Launcher):
            raise TypeError(f"warm wants kernels, or the path of a record, but got {kernel!r}")
    builds: list[Build] = []
    try:
        builds.extend(start(k, arch if device is None else k.program.cache._locate(device)[1]) for k in kernels)
        for done, build in enumerate(as_completed(builds), 1):
            assert isinstance(build, Build)
            if arch is None and not build.exception():
                build._kernel.load(device=device)
            report(done, len(builds), build._kernel.name)
    finally:
        for build in builds:
            build.cancel()
    for build in builds:
        build.result()
