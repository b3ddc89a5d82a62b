#!/usr/bin/env python3
"""Usage: kept_libraries.py KILN. `kiln compile` leaves a header for the next process, for each heavy library."""

import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

KILN = os.path.abspath(sys.argv[1])
KERNEL = "template <int N> __global__ void k(int *out) { *out = N; }\n"


class Kept(unittest.TestCase):
    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.root = Path(scratch.name)

    def kiln(self, *words):
        env = os.environ | {"KILN_CACHE_DIR": str(self.root / "cache"), "KILN_LOG": "info"}
        result = subprocess.run(
            [KILN, *words], cwd=self.root, env=env, capture_output=True, text=True, check=False
        )
        self.assertEqual(result.returncode, 0, result.stderr)
        if "needs NVRTC 12.8" in result.stderr:
            self.skipTest("this NVRTC has no precompiled headers")
        return json.loads(result.stdout)

    def assert_kept(self, includes, *options):
        (self.root / "k.cu").write_text(includes + KERNEL)
        words = ("compile", "k.cu", "--arch=sm_90", "--json")
        runs = [self.kiln(*words, f"--kernel=k<{n}>", "--", *options) for n in (1, 2)]
        self.assertEqual([run["pch_hits"] for run in runs], [0, 1])
        self.assertEqual(runs[1]["compiles"], 1)

    def test_cooperative_groups(self):
        self.assert_kept("#include <cooperative_groups.h>\n#include <cooperative_groups/reduce.h>\n")

    def test_cub_after_a_forced_include(self):
        (self.root / "first.h").write_text("#define FIRST 1\n")
        self.assert_kept("#include <cub/warp/warp_reduce.cuh>\n", "-include", "./first.h")

    def test_a_file_with_host_code(self):
        self.assert_kept("#include <cuda/atomic>\n#include <vector>\nint main() { std::vector<int> v(1); }\n")

    def test_libcudacxx_and_the_cache_command(self):
        self.assert_kept("#include <cuda/std/tuple>\n#include <cuda/std/complex>\n")
        self.assertEqual(self.kiln("cache", "stats", "--json")["precompiled_headers"], 1)
        self.assertEqual(self.kiln("cache", "verify", "--json")["damaged"], 0)
        self.assertEqual(self.kiln("cache", "clear", "--json")["removed_precompiled_headers"], 1)
        self.assertEqual(self.kiln("cache", "stats", "--json")["pch_bytes"], 0)


result = unittest.TextTestRunner(stream=sys.stdout).run(unittest.defaultTestLoader.loadTestsFromTestCase(Kept))
failed, skipped = len(result.failures + result.errors), len(result.skipped)
print(f"{result.testsRun - failed - skipped} passed, {failed} failed, {skipped} skipped")
sys.exit(failed > 0)
