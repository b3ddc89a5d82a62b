#!/usr/bin/env python3
"""Usage: python-reference.py [--check]. Writes docs/reference/python.md from the docstrings of kiln_jit."""

import ast
import re
import sys
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PACKAGE, PAGE = ROOT / "python/kiln_jit", ROOT / "docs/reference/python.md"
HEAD = """# Python reference

Every public name of `kiln_jit`. `tools/python-reference.py` writes this page from the docstrings.
[The Python guide](../guides/python.md) is the place to start.
`kiln_jit.cpp_extension` has [its own](../guides/extensions.md)."""


def prose(node: ast.ClassDef | ast.FunctionDef) -> Iterator[str]:
    text, _, arguments = (ast.get_docstring(node) or "").partition("\n\nArgs:\n")
    yield text
    entries = re.findall(r"^ {4}(\w[\w, ]*): (.*(?:\n {8}.*)*)", arguments, re.MULTILINE)
    yield "\n".join(f"- `{names}`: {' '.join(meaning.split())}" for names, meaning in entries)


def call_of(name: str, function: ast.FunctionDef) -> str:
    """Without types, which an editor shows better."""
    for argument in ast.walk(function.args):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    return f"`{name}({re.sub(r'^(self|cls)(, |$)', '', ast.unparse(function.args))})`"


def attributes_of(owner: ast.ClassDef) -> Iterator[str]:
    for node, following in pairwise([*owner.body, ast.Pass()]):
        if isinstance(node, ast.AnnAssign) and not ast.unparse(node.target).startswith("_"):
            is_text = isinstance(following, ast.Expr) and isinstance(following.value, ast.Constant)
            text = f": {ast.literal_eval(ast.unparse(following))}" if is_text else ""
            yield f"- `.{ast.unparse(node.target)}` (`{ast.unparse(node.annotation)}`){text}"


def describe(node: ast.ClassDef | ast.FunctionDef) -> Iterator[str]:
    yield f"## {node.name}"
    if isinstance(node, ast.FunctionDef):
        yield call_of(node.name, node)
        yield from prose(node)
        return
    methods = {each.name: each for each in node.body if isinstance(each, ast.FunctionDef)}
    if node.name in ("Program", "Cache", "ReadOnly", "Tuner"):  # which users make themselves
        yield call_of(node.name, methods["__init__"])
    yield from prose(node)
    yield "\n".join(attributes_of(node))
    for name, method in methods.items():
        if not name.startswith("_") and ast.get_docstring(method):
            yield f"### {node.name}.{name}"
            if "property" not in map(ast.unparse, method.decorator_list):
                yield call_of(name, method)
            yield from prose(method)


def main() -> int:
    nodes = [node for path in sorted(PACKAGE.glob("*.py")) for node in ast.parse(path.read_text()).body]
    defined = {node.name: node for node in nodes if isinstance(node, ast.ClassDef | ast.FunctionDef)}
    (listed,) = (n.value for n in nodes if isinstance(n, ast.Assign) and ast.unparse(n.targets[0]) == "__all__")
    first = ["Program", "Kernel", "Cache", "Tuner", "Tuning", "torch_op", "jax_call"]
    names = dict.fromkeys([*first, *ast.literal_eval(listed)])
    page = "\n\n".join(filter(None, [HEAD, *(part for name in names for part in describe(defined[name]))])) + "\n"
    if sys.argv[1:] != ["--check"]:
        PAGE.write_text(page)
    elif PAGE.read_text() != page:
        sys.exit(f"{PAGE} is out of date; run tools/python-reference.py")
    return 0


if __name__ == "__main__":
    sys.exit(main())
