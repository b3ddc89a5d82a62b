"""What builds keep in the disk cache, and how they know that it is still true."""

from __future__ import annotations

import hashlib
import json
import os
import tempfile
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from .._cache import Cache

# So that a process with no disk cache compiles only what has changed. A loaded extension takes more, and stays too.
_remembered: dict[str, bytes] = {}
# Threads that each stat a thousand files would spend their time passing the GIL to and fro.
_looking = threading.Lock()
os.register_at_fork(before=_looking.acquire, after_in_parent=_looking.release, after_in_child=_looking.release)


def key_of(*parts: object) -> str:
    """The parts are bytes, or values whose repr is the same in every process."""
    hashed = hashlib.blake2b(digest_size=20)
    for part in parts:
        data = part if isinstance(part, bytes) else ascii(part).encode()
        hashed.update(b"%d:%b" % (len(data), data))
    return hashed.hexdigest()


def stamp_of(paths: Iterable[str | Path]) -> str:
    """Changes if one of these files or folders does, or comes or goes."""
    with _looking:
        return key_of([_state_of(path) for path in paths])


def _state_of(path: str | Path) -> tuple[int, ...]:
    try:
        status = os.stat(path)
    except OSError:
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def changed_since(paths: Iterable[str], time_ns: int) -> bool:
    return any(state and state[-1] >= time_ns for state in map(_state_of, paths))


def keep_file(key: str, path: Path) -> None:
    Cache.default()._keep_file(key.encode(), path)


def open_file(key: str) -> int | None:
    found = Cache.default()._open_file(key.encode())
    return found[0] if found else None


def keep(key: str, content: bytes) -> None:
    _remembered[key] = content
    with tempfile.NamedTemporaryFile(prefix="kiln-") as file:
        file.write(content)
        file.flush()
        keep_file(key, Path(file.name))


def find(key: str) -> bytes | None:
    found = Cache.default()._open_file(key.encode())
    if not found:
        return _remembered.get(key)
    with open(found[0], "rb") as file:
        return file.read(found[1])


def keep_record(key: str, paths: Iterable[str], **fields: object) -> None:
    """A record holds for as long as those files stay as they are now."""
    paths = sorted(paths)
    keep(key, json.dumps({**fields, "paths": paths, "stamp": stamp_of(paths)}).encode())


def find_record(key: str) -> dict[str, Any] | None:
    record: dict[str, Any] | None = json.loads(find(key) or "null")
    return record if record and record["stamp"] == stamp_of(record["paths"]) else None
