"""Whether a compiler's error is surely the source's own. Any other is left to PyTorch's builder to confirm."""

from __future__ import annotations

import re

from . import _real_headers
from ._source import Source

_ERROR = re.compile(
    r"^(?:([^\s:(][^:(\n]*)[:(]\d+[:\d)]*:|ptxas) *(?:fatal |catastrophic )?error *: (.*)", re.MULTILINE
)
_UNKNOWN = re.compile(
    r"'(?:[\w:]*::)?(\w+)' (?:was not declared|has not been declared|is not a member|does not name a|in namespace)"
    r"|(?:identifier|has no member(?: named)?) ['\"](\w+)['\"]"
)
_MISSING_FILE = re.compile(r"No such file or directory|(?:could not|cannot) open source file")
_PLAIN = re.compile(
    r"expected |too (?:few|many) arguments|expression must|uses too much shared|#error|missing terminating|stray "
    r"|redeclaration of|has already been declared|static assertion failed|static_assert failed"
)
_PLAIN_FOR_HOST = re.compile(r"invalid conversion|invalid operands|assignment of read-only")
_OURS = re.compile(r"__kiln|pybind11|\bpy::|incomplete type|<operators>|IListRef|c10::List")


def first_error(log: str) -> str:
    found = _ERROR.search(log)
    return found[0] if found else log.strip().partition("\n")[0]


def is_mistake(source: Source, log: str, is_host: bool) -> bool:
    found = _ERROR.search(log)
    if not found or re.search(r"^<|/kiln/kiln_|^\./kiln/", found[1] or "") or source.is_system(found[1] or ""):
        return False
    message, quoted = found[2], "\n".join(log[found.start() :].split("\n")[:2])
    if _OURS.search(quoted):
        return False
    if unknown := _UNKNOWN.search(message):
        name = (unknown[1] or unknown[2]).encode()
        # Where it occurs again, the source may declare it in code that the other half has.
        is_lone = len(re.findall(rb"\b%b\b" % name, source.read())) == 1 and not re.search(
            rb'#\s*include\s*"', source.read()
        )
        return is_lone and not name.startswith(b"_") and name not in _real_headers.vocabulary(source)[1]
    if _MISSING_FILE.search(message):
        return is_host
    return bool(_PLAIN.search(message) or (is_host and _PLAIN_FOR_HOST.search(message)))
