#!/usr/bin/env python3
"""Compiles each c, cpp and cuda block in README.md and docs/. Usage: check-docs.py KILN_COMMAND [PAGE...]"""

import os
import re
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BLOCK = re.compile(r"^( *)```(c|cpp|c\+\+|cuda|cu) *\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
WARNINGS = ["-Wall", "-Wextra", "-Werror", "-Wno-unused", "-Wno-unused-parameter"]


def host_command(language: str, toolkit_headers: str) -> list[str]:
    compiler = ["cc", "-xc", "-std=gnu11"] if language == "c" else ["c++", "-xc++", "-std=c++17"]
    header = ROOT / "include" / ("kiln.h" if language == "c" else "kiln.hpp")
    paths = [f"-I{header.parent}", "-idirafter", toolkit_headers]
    return [*compiler, *WARNINGS, *paths, "-include", str(header), "-fsyntax-only"]


def compiles(page: Path, block: re.Match[str], kiln: str, toolkit_headers: str) -> bool:
    line = block.string.count("\n", 0, block.start(3)) + 1
    code = f'#line {line} "{page}"\n{textwrap.dedent(block[3])}'
    if block[2] in ("cuda", "cu"):
        # The command wants a kernel's name, and a block may have only templates or device functions.
        code += "\n__global__ void documented_example() {}\n"
        command = [kiln, "compile", "--kernel", "documented_example", "--arch", "sm_90"]
    else:
        command = host_command(block[2], toolkit_headers)
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, "example.cu")
        source.write_text(code)
        environment = {**os.environ, "KILN_CACHE_DIR": ""}
        done = subprocess.run([*command, source], env=environment, stdout=subprocess.DEVNULL, timeout=600)
    print(f"{'FAILED' if done.returncode else 'ok':8}{page}:{line}", flush=True)
    return done.returncode == 0


def main(kiln: str, *named_pages: str) -> int:
    pages = [Path(page) for page in named_pages] or [*ROOT.glob("README.md"), *sorted(ROOT.glob("docs/**/*.md"))]
    toolkit_headers = subprocess.check_output([ROOT / "tools/find-cuda-headers.sh"], text=True).strip()
    results = [
        compiles(page, block, kiln, toolkit_headers) for page in pages for block in BLOCK.finditer(page.read_text())
    ]
    print(f"{results.count(True)} passed, {results.count(False)} failed, 0 skipped")
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if sys.argv[1:] else __doc__)
