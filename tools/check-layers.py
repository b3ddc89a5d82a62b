#!/usr/bin/env python3
"""Checks that lib/, tools/ and python/ keep to the layers in docs/architecture.md, and that each file tells its job.

Usage: tools/check-layers.py [ROOT]. A source file and its header count as one file, and a subfolder is in its parent's
layer. A header with no source file may declare the steps of one job, for several files of its folder.
It reads the text, and so relies on clang-format's layout: a definition starts in the first column.
"""

import ast
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from pathlib import Path

TOPS = "lib", "tools", "python"
COMMENT_OR_LITERAL = re.compile(r"""/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'""", re.DOTALL)
ATTRIBUTE = re.compile(r"\b(?:__attribute__\(\(.*?\)\)+|PRINTF_LIKE\(\d+\)) *")
FUNCTION = re.compile(r"^(?!typedef)(\w[\w *]*?[ *])(\w+)\([^;{}]*\)(;|\n\{)", re.MULTILINE)
CALL_OR_REFERENCE = re.compile(r"(?<![\w.])(?<!->)(?<!struct )[a-z_]\w*")

# For each file, the files that it uses, each with the reason.
Uses = dict[Path, dict[Path, str]]


@dataclass
class File:
    path: Path  # from the root
    includes: list[str]
    names: set[str]
    defined: set[str]  # functions that other files can call
    private: set[str]
    declared: set[str]
    structs: list[str]
    tells_job: bool

    @property
    def stem(self) -> Path:
        return self.path.with_suffix("")


def read_file(root: Path, path: Path) -> File:
    text = path.read_text()
    code = ATTRIBUTE.sub("", COMMENT_OR_LITERAL.sub("", text))
    functions = FUNCTION.findall(code)
    private = {name for start, name, _ in functions if start.startswith(("static", "INLINE"))}
    return File(
        path=path.relative_to(root),
        includes=re.findall(r'^#include "(.*?)"', text, re.MULTILINE),
        names=set(CALL_OR_REFERENCE.findall(code)),
        defined={name for _, name, end in functions if end != ";"} - private,
        private=private,
        declared={name for _, name, end in functions if end == ";"} - private,
        structs=re.findall(r"\bstruct (\w+) \{", code),
        tells_job=text.startswith("/*"),
    )


def defined_with(file: File, files: list[File]) -> set[str]:
    """The functions of a source file, given it or its header."""
    return {name for other in files if other.stem == file.stem for name in other.defined}


def find_uses(files: list[File]) -> Uses:
    paths = {file.path for file in files}
    uses: Uses = defaultdict(dict)
    for file in files:
        for name in file.includes:
            for header in {file.path.parent / name, Path("lib") / name} & paths:
                uses[file.stem][header.with_suffix("")] = f"includes {name}"
        foreign = file.names - file.private - file.declared - defined_with(file, files)
        for other in files:
            # Any function of lib/ counts, so that a call through kiln.h does too. A tool's names are its own.
            if other.path.parts[0] == "lib" or other.path.parent == file.path.parent:
                for name in sorted(foreign & other.defined):
                    uses[file.stem].setdefault(other.stem, f"uses {name}")
        uses[file.stem].pop(file.stem, None)
    return uses


def python_imports(node: ast.AST) -> Iterator[str]:
    """Those within functions count too. Those for annotations alone do not."""
    if isinstance(node, ast.ImportFrom) and node.level == 1:
        yield from [node.module] if node.module else (alias.name for alias in node.names)
    elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from python_imports(child)


def find_python_uses(root: Path) -> Uses:
    return {
        path.relative_to(root).with_suffix(""): {
            path.relative_to(root).with_name(name): f"imports {name}"
            for name in python_imports(ast.parse(path.read_text()))
        }
        for path in sorted(root.glob("python/kiln_jit/*.py"))
    }


def check_python(uses: Uses) -> Iterator[str]:
    for user, used in uses.items():
        for other, reason in used.items():
            if user.parts[0] == "python" and other.parts[0] == "lib" and not reason.startswith("uses kiln_"):
                yield f"{user} {reason}, which is not in kiln.h"


def check_jobs(files: list[File]) -> Iterator[str]:
    for stem in sorted({file.stem for file in files} - {file.stem for file in files if file.tells_job}):
        yield f"{stem} must begin with a comment that tells its job, in its header if it has one"


def check_folders(files: list[File], uses: Uses, folders: list[Path]) -> Iterator[str]:
    for file in files:
        if file.path.parent == Path("lib"):
            yield f"{file.path} lies loose in lib/; move it into a layer"
        elif file.path.parts[0] == "lib" and file.path.parent not in folders:
            yield f"{file.path} is in a folder that the table in docs/architecture.md lacks"
    depth = {folder.parts: row for row, folder in enumerate(folders)}
    for user, used in uses.items():
        for other, reason in used.items():
            if depth.get(other.parts[:2], len(folders)) < depth.get(user.parts[:2], -1):
                yield f"{user} {reason}, which is in a layer above it"


def check_cycles(uses: Uses) -> Iterator[str]:
    uses = {user: dict(used) for user, used in uses.items()}
    while True:
        try:
            TopologicalSorter(uses).prepare()
            return
        except CycleError as error:
            cycle = error.args[1][::-1]
            yield "a cycle: " + "; ".join(f"{a} {uses[a][b]}" for a, b in pairwise(cycle))
            del uses[cycle[0]][cycle[1]]


def check_names(files: list[File]) -> Iterator[str]:
    places = defaultdict(set)
    for file in files:
        is_python = file.path.parts[0] == "python"  # which sees none of the library's names
        if file.stem.name != "main":
            places[is_python, f"the file name {file.stem.name}"].add(file.stem)
        for name in file.structs:
            places[is_python, f"struct {name}"].add(file.path)
    for (_, name), paths in places.items():
        if len(paths) > 1:
            yield f"{name} is used twice: {', '.join(sorted(map(str, paths)))}"


def check_headers(files: list[File]) -> Iterator[str]:
    for file in files:
        own = defined_with(file, files)
        for other in files:
            if not own and other.path.parts[:2] == file.path.parts[:2]:
                continue
            if names := (file.declared - own) & other.defined:
                yield f"{file.path} declares what {other.path} defines: {', '.join(sorted(names))}"


def main() -> int:
    root = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).resolve().parent.parent
    table = (root / "docs/architecture.md").read_text()
    folders = [Path(row) for row in re.findall(r"^\| `(lib/[\w/]+/)` \|", table, re.MULTILINE)]
    files = [read_file(root, path) for top in TOPS for path in sorted((root / top).rglob("*.[ch]"))]
    uses = find_uses(files)
    problems = [
        *(f"docs/architecture.md lists {path}/, which is not there" for path in folders if not (root / path).is_dir()),
        *check_folders(files, uses, folders),
        *check_cycles(uses | find_python_uses(root)),
        *check_python(uses),
        *check_jobs(files),
        *check_names(files),
        *check_headers(files),
    ]
    for problem in problems:
        print(problem, file=sys.stderr)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
