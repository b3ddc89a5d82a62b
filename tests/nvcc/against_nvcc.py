#!/usr/bin/env python3
"""Builds each case of against_nvcc.txt with kiln and with nvcc. Usage: against_nvcc.py KILN [NAME...]"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

SKIPPED = 77
CASES = Path(__file__).with_suffix(".txt")
NVCC = os.environ.get("KILN_TEST_NVCC", "nvcc")
KERNEL = "\n__global__ void k(int *out) { *out = VALUE; }\n"
LAUNCHER = "#include <vector>\nint main() { std::vector<int> v(1); k<<<1, 1>>>(v.data()); }\n"


def meaning(ptx):
    """The kernels with their parameters' layouts, and the constants that they store."""
    kernels = re.findall(r"\.entry (\w+)\(([^)]*)\)", ptx)
    layouts = {name: re.findall(r"\.align \d+|\[\d+\]|(?<=\.[usbf])\d+", rest) for name, rest in kernels}
    return layouts, sorted(re.findall(r"mov\.[usb]32\s+%r\d+, (-?\d+);", ptx))


def build(command, ptx):
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    return (meaning(ptx.read_text()) if done.returncode == 0 else None), done.stderr


def fault(kiln, path, verdict, options, message):
    ptx = path.with_suffix(".ptx")
    theirs, their_log = build([NVCC, "-ptx", "-arch=sm_90", "-o", ptx, path, *options], ptx)
    ours, log = build([kiln, "compile", path, "--arch=sm_90", "--emit=ptx", "-o", ptx, "--", *options], ptx)
    if (theirs is None) != (verdict == "wrong"):
        return f"nvcc does not agree that this case is {verdict}:\n{their_log}"
    if verdict == "same":
        return None if ours == theirs and theirs[1] else f"kiln gives {ours}, and nvcc {theirs}\n{log}"
    return None if ours is None and message in log else f"kiln gives {ours}, and should say {message}:\n{log}"


def main(kiln, *names):
    if not shutil.which(NVCC):
        print("skipped: there is no nvcc")
        return SKIPPED
    os.environ["KILN_CACHE_DIR"] = ""
    cases = re.findall(r"^== (\S+) (\w+)(.*?)(?:: (.*))?\n((?:(?!== ).*\n)*)", CASES.read_text(), re.MULTILINE)
    cases = [case for case in cases if not names or case[0] in names]
    failed = 0
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "k.cu")
        for name, verdict, options, message, text in cases:
            path.write_text(text + (KERNEL if "VALUE" in text else "") + LAUNCHER)
            problem = fault(kiln, path, verdict, options.split(), message)
            print(f"FAILED  {name}: {problem}" if problem else f"ok      {name}", flush=True)
            failed += problem is not None
    print(f"{len(cases) - failed} passed, {failed} failed, 0 skipped")
    return 1 if failed or not cases else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
