"""Skipping and counting, for the tests in Python."""

import ctypes
import importlib
import sys
import unittest


def skip_all(reason):
    print(f"Skipped: {reason}\n0 passed, 0 failed, 1 skipped")
    sys.exit(77)


def need_gpu():
    try:
        result = ctypes.CDLL("libcuda.so.1").cuInit(0)
    except OSError:
        skip_all("there is no NVIDIA driver")
    if result != 0:
        skip_all(f"there is no usable GPU (cuInit gave {result})")


def need_package(name):
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError:
        skip_all(f"{name} is not installed")


def main():
    result = unittest.main(exit=False, verbosity=2).result
    failed = len({getattr(case, "test_case", case).id() for case, _ in result.failures + result.errors})
    skipped = len(result.skipped)
    print(f"{max(result.testsRun - failed - skipped, 0)} passed, {failed} failed, {skipped} skipped")
    sys.exit(1 if failed else 0)
