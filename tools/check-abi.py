#!/usr/bin/env python3
"""Fails if include/kiln.h has lost or changed anything in packaging/abi.txt. --update rewrites that baseline."""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
BASELINE = ROOT / "packaging/abi.txt"
Node = dict[str, Any]


def run(*command: str | Path, text: str = "") -> str:
    return subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=True).stdout


def children(node: Node, kind: str) -> list[Node]:
    return [child for child in node.get("inner", []) if child["kind"] == kind]


def show(line: str, *values: str) -> str:
    return f'printf("{line}\\n"{"".join(f", (long long)({value})" for value in values)});'


def struct_statements(name: str, fields: list[Node]) -> Iterator[str]:
    sizes = [f"sizeof(((struct {name} *)0)->{field['name']})" for field in fields]
    for field, size in zip(fields, sizes, strict=True):
        line = f"field {name}.{field['name']}: {field['type']['qualType']}, at %lld, %lld bytes"
        yield show(line, f"offsetof(struct {name}, {field['name']})", size)
    if fields[0]["name"] != "struct_size":
        yield show(f"struct {name}: %lld bytes", f"sizeof(struct {name})")
    # An older caller leaves padding unset, so a field put there later would be read as garbage.
    yield f"if (sizeof(struct {name}) != {' + '.join(sizes)}) {show(f'padding in {name}')}"


def statements(unit: Node) -> Iterator[str]:
    """C that prints a line for each thing that the header declares."""
    for node in unit["inner"]:
        name = node.get("name", "")
        for constant in children(node, "EnumConstantDecl"):
            yield show(f"constant {constant['name']}: %lld", constant["name"])
        if not name.startswith("kiln_"):
            continue
        if fields := children(node, "FieldDecl"):
            yield from struct_statements(name, fields)
        elif "type" in node:
            yield show(f"{node['kind'].removesuffix('Decl').lower()} {name}: {node['type']['qualType']}")


def describe(header: Path) -> list[str]:
    unit = json.loads(run("clang", "-xc", "-fsyntax-only", "-Xclang", "-ast-dump=json", header))
    program = "#include <stdio.h>\nint main(void) {\n" + "\n".join(statements(unit)) + "\n}\n"
    with tempfile.TemporaryDirectory() as scratch:
        run("clang", "-xc", "-include", header, "-o", f"{scratch}/describe", "-", text=program)
        lines = run(f"{scratch}/describe").splitlines()
    macros = re.findall(r"^#define (KILN_.*\S)", run("clang", "-xc", "-dM", "-E", header), re.MULTILINE)
    return lines + [f"macro {macro}" for macro in sorted(macros)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--update", action="store_true", help="record the header as it is now")
    parser.add_argument("header", nargs="?", type=Path, default=ROOT / "include/kiln.h")
    options = parser.parse_args()

    current = describe(options.header)
    faults = [line for line in current if line.startswith("padding")]
    if options.update and not faults:
        BASELINE.write_text("\n".join(current) + "\n")
    baseline = BASELINE.read_text().splitlines()
    faults += [f"changed or gone: {line}" for line in baseline if line not in current]
    additions = [f"new, and not guarded until --update: {line}" for line in current if line not in baseline]
    for line in faults or additions:
        print(line)
    print(f"{int(not faults)} passed, {int(bool(faults))} failed, 0 skipped")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
