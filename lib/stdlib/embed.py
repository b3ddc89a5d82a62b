#!/usr/bin/env python3
"""Writes headers as the entries of a C table, or with --names the sorted table of the names that they give.

Usage: embed.py [--names] OUTPUT FILE... A header's name is its path below include/, less any ".in".
"""

import json
import re
import sys
from pathlib import Path

NOT_NAMES_TEXT = """
    alignas bool char class const const_cast constexpr decltype define defined double else endif enum float for if
    ifdef ifndef int long namespace nullptr quot rem return short signed sizeof static_cast std struct template typedef
    typename undef unsigned using void while size_t ptrdiff_t clock clock_t printf malloc free memcpy memset"""
NOT_NAMES = set(NOT_NAMES_TEXT.split())


def name_of(path: Path) -> str:
    return path.as_posix().rpartition("include/")[2].removesuffix(".in")


def header_entry(path: Path) -> str:
    lines = path.read_text(encoding="ascii").splitlines(keepends=True)
    return '{"' + name_of(path) + '",\n' + "\n".join(map(json.dumps, lines)) + "},\n"


def name_entries(paths: list[Path]) -> list[str]:
    """A name belongs to the first header that has it."""
    entries: dict[str, str] = {}
    for path in paths:
        text = re.sub(r"""//.*|#(include|pragma).*|".*?"|L?'.*?'""", "", path.read_text(encoding="ascii"))
        parameters = re.findall(r"\w+", " ".join(re.findall(r"#define \w+(\(.*?\))", text)))
        macros = re.findall(r"#define (\w+)", text)
        for name in set(re.findall(r"(?<![\w.#])[A-Za-z]\w*", text)) - NOT_NAMES - set(parameters):
            entries.setdefault(name, f'{{"{name}", "{name_of(path)}", {json.dumps(name in macros)}}},\n')
    return [entries[name] for name in sorted(entries)]


def main(*arguments: str) -> None:
    output, *paths = (Path(argument) for argument in arguments if argument != "--names")
    entries = name_entries(paths) if "--names" in arguments else [header_entry(path) for path in paths]
    output.write_text("".join(entries), encoding="ascii")


main(*sys.argv[1:])
