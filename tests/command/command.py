#!/usr/bin/env python3
"""Usage: command.py KILN SIMULATED_DRIVER. The kiln command, run as a user would."""

import json
import os
import pty
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

KILN, DRIVER = (os.path.abspath(path) for path in sys.argv[1:3])
SOURCE = """#include "value.h"
__global__ void plain(int *p) { *p = VALUE; }
template <class T, int N> __global__ void fill(T *p) { *p = N; }
"""
PLAIN = ("k.cu", "--kernel", "plain", "--arch", "sm_80")


class Command(unittest.TestCase):
    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.root = Path(scratch.name)
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("KILN_")}
        self.env.update(KILN_CACHE_DIR=str(self.root / "cache"), KILN_DRIVER=str(self.root / "no-driver"))
        (self.root / "k.cu").write_text(SOURCE)
        (self.root / "value.h").write_text("#define VALUE 1111\n")

    def kiln(self, *words, status=0, **env):
        result = subprocess.run(
            [KILN, *words], cwd=self.root, env=self.env | env, capture_output=True, text=True, check=False
        )
        self.assertEqual(result.returncode, status, result.stdout + result.stderr)
        return result

    def json(self, *words, **options):
        return json.loads(self.kiln(*words, "--json", **options).stdout)

    def test_second_compile_is_a_disk_hit_and_an_edit_is_explained(self):
        cold, warm = self.json("compile", *PLAIN), self.json("compile", *PLAIN)
        self.assertEqual((cold["compiles"], cold["disk_hits"], warm["compiles"], warm["disk_hits"]), (1, 0, 0, 1))
        self.assertEqual(warm["kernels"][0]["symbol"], "_Z5plainPi")
        (self.root / "value.h").write_text("#define VALUE 2222\n")
        self.assertIn("value.h has changed", self.kiln("compile", *PLAIN, KILN_LOG="info").stderr)

    def test_kernels_and_architectures_are_listed_or_repeated_in_any_order(self):
        words = ("--arch", "sm_80", "sm_90", "--kernel", "plain", "fill<int, 1>", "k.cu", "--kernel=fill<char, 2>")
        self.assertEqual(len(self.json("compile", *words, "--arch=sm_80")["kernels"]), 6)

    def test_output_holds_every_kernel_and_there_is_one_for_each_architecture(self):
        self.kiln("compile", *PLAIN, "sm_90", "-o", "out.cubin")
        self.assertEqual((self.root / "out.sm_90.cubin").read_bytes()[:4], b"\x7fELF")
        self.assertNotEqual((self.root / "out.sm_80.cubin").read_bytes(), (self.root / "out.sm_90.cubin").read_bytes())
        (self.root / "value.h").write_text("#define VALUE 1111 + OFFSET\n")
        names = ("--kernel", "fill<int, 7>", "fill<char, 2>")
        ptx = self.kiln("compile", *PLAIN, *names, "--emit", "ptx", "-o", "-", "--", "-DOFFSET=5", "-O3").stdout
        self.assertIn(", 1116;", ptx)
        self.assertEqual(ptx.count(".entry"), 3)
        self.assertNotIn("\0", ptx)

    def test_diagnostics_name_file_and_line_once_and_nothing_is_written(self):
        (self.root / "k.cu").write_text(SOURCE + "__device__ int broken = ;\n")
        result = self.kiln("compile", *PLAIN, "sm_90", "-o", "out.cubin", "--json", status=1)
        self.assertEqual(result.stderr.count("k.cu(4): error"), 1, result.stderr)
        self.assertFalse(json.loads(result.stdout)["ok"])
        self.assertEqual(list(self.root.glob("out*")), [])

    def test_warnings_are_shown_on_a_hit_too(self):
        (self.root / "k.cu").write_text("__global__ void plain() { int idle; }")
        for _ in range(2):
            self.assertIn("k.cu(1): warning", self.kiln("compile", *PLAIN).stderr)

    def test_with_no_kernel_named_the_file_is_built_and_listed_for_each_architecture(self):
        (self.root / "k.cu").write_text(SOURCE + "#if __CUDA_ARCH__ >= 900\n__global__ void newer() {}\n#endif\n")
        listed = self.json("compile", "k.cu", "--arch", "sm_80", "sm_90")
        found = [(kernel["name"], kernel["arch"]) for kernel in listed["kernels"]]
        self.assertEqual(found, [("plain", "sm_80"), ("newer", "sm_90"), ("plain", "sm_90")])
        self.assertEqual((listed["templates"], listed["compiles"]), (["fill"], 2))
        self.assertEqual(self.json("compile", *PLAIN)["compiles"], 0)
        self.assertIn("fill<...> is a template", self.kiln("compile", "k.cu", "--arch", "sm_80").stdout)
        self.assertEqual(self.kiln("compile", "k.cu", "--arch", "compute_90", "-o", "-").stdout.count(".entry"), 2)

    def test_with_no_kernel_named_diagnostics_are_shown_and_an_empty_list_says_so(self):
        (self.root / "k.cu").write_text("__device__ void f() { int idle; }")
        result = self.kiln("compile", "k.cu", "--arch", "sm_80")
        self.assertIn("k.cu(1): warning", result.stderr)
        self.assertIn("no kernels", result.stdout)
        (self.root / "k.cu").write_text("__global__ void k() { oops; }")
        self.assertEqual(self.kiln("compile", "k.cu", "--arch", "sm_80", "sm_90", status=1).stderr.count("error:"), 1)

    def test_details_show_parameters_and_resources(self):
        body = "{ __shared__ float s[64]; s[n] = *in; __syncthreads(); *out = s[0]; }"
        (self.root / "k.cu").write_text('extern "C" __global__ void plain(const float *in, float *out, int n)' + body)
        kernel = self.json("compile", *PLAIN)["kernels"][0]
        self.assertEqual(kernel["parameters"][2], {"name": "n", "type": "int", "size": 4, "alignment": 4})
        self.assertEqual((kernel["shared_bytes"], kernel["local_bytes"]), (256, 0))
        shown = self.kiln("compile", *PLAIN, "--details").stdout
        self.assertIn("(const float *in, float *out, int n)", shown)
        self.assertIn(f"{kernel['registers']} registers, 0 bytes of stack and spills, 256 bytes of static", shown)
        self.assertNotIn("registers", self.kiln("compile", *PLAIN, "--details", "--emit", "ptx").stdout)

    def test_bad_input_names_its_cause(self):
        for words, status, cause in [
            ((), 2, "usage"),
            (("bake",), 2, "bake"),
            (("cache",), 2, "prune"),
            (("cache", "clear", "extra"), 2, "extra"),
            (("bundle", "k.cu", "--arch", "sm_80", "-o", "b"), 2, "--kernel"),
            (("compile", *PLAIN, "-o", "-", "--details"), 2, "standard output"),
            (("compile", *PLAIN, "--kernel"), 2, "needs a value"),
            (("compile", *PLAIN, "-DX"), 2, "after --"),
            (("compile", *PLAIN, "--emit", "sass"), 2, "sass"),
            (("compile", *PLAIN, "--arch", "hopper"), 2, "hopper"),
            (("compile", *PLAIN, "compute_80", "--emit", "cubin"), 2, "PTX"),
            (("compile", *PLAIN, "--", "--bogus"), 1, "--bogus"),
            (("compile", *PLAIN, "-o", "no/such"), 1, "no/such"),
            (("compile", *PLAIN, "-o", "./k.cu"), 2, "overwrite the input k.cu"),
            (("bundle", "--record", "value.h", "--arch", "sm_80", "-o", "value.h"), 2, "overwrite the input"),
            (("compile", "k.cu", "--kernel", "plain"), 1, "--arch"),
            (("compile", "absent.cu", *PLAIN[1:]), 1, "absent.cu"),
            (("compile", *PLAIN, "--kernel", "typo"), 1, "plain"),
            (("bundle", *PLAIN), 2, "-o"),
            (("bundle", *PLAIN, "other.cu", "-o", "b"), 1, "other.cu"),
            (("bundle", "--record", "k.cu", "--arch", "sm_80", "-o", "b"), 1, "not a record"),
            (("bundle", "verify", "k.cu"), 1, "not made by"),
        ]:
            with self.subTest(words):
                self.assertIn(cause, self.kiln(*words, status=status).stderr)

    def test_architectures_default_to_the_devices(self):
        built = self.json("compile", "k.cu", "--kernel", "plain", KILN_DRIVER=DRIVER, KILN_SIM_DEVICES="90,80,90")
        self.assertEqual([kernel["arch"] for kernel in built["kernels"]], ["sm_90", "sm_80"])

    def test_long_work_shows_progress_on_a_terminal(self):
        (self.root / "k.cu").write_text("#include <cub/block/block_reduce.cuh>\n" + SOURCE)
        reader, terminal = pty.openpty()
        with subprocess.Popen([KILN, "compile", *PLAIN], cwd=self.root, env=self.env, stderr=terminal) as run:
            os.close(terminal)
            shown = os.read(reader, 4096)
            run.terminate()
        os.close(reader)
        self.assertIn(b"of 1 done", shown)

    def test_json_holds_any_file_name(self):
        name = os.fsdecode('a "b" é\t'.encode() + b"\xff.cu")
        (self.root / name).write_text(SOURCE)
        self.json("compile", name, *PLAIN[1:])
        self.assertIn('a "b" é\tÿ.cu', self.json("cache", "list")["images"][0]["program"])

    def test_cache_is_counted_listed_verified_pruned_and_cleared(self):
        self.assertEqual(self.json("cache", "stats")["images"], 0)
        self.kiln("compile", *PLAIN, "sm_90", "--kernel", "fill<int, 1>")
        notes = self.root / "cache" / "notes.txt"
        notes.write_text("mine")
        self.assertEqual(self.json("cache", "stats")["images"], 4)
        self.assertEqual(self.kiln("cache", "list").stdout.count("fill<int"), 2)
        self.assertEqual(self.json("cache", "verify"), {"entries": 6, "damaged": 0})

        image = next(self.root.glob("cache/*/*.image"))
        image.write_bytes(image.read_bytes()[:-1])
        self.assertIn(image.name, self.kiln("cache", "verify", status=1).stderr)
        self.assertEqual(self.json("cache", "verify"), {"entries": 5, "damaged": 0})

        self.assertEqual(self.json("cache", "prune")["removed_bytes"], 0)
        self.assertIn(self.json("cache", "prune", KILN_MAX_DISK="12K")["bytes"], range(1, 12 * 1024 + 1))
        self.kiln("cache", "clear")
        self.assertEqual(list(self.root.glob("cache/*/*")), [])
        self.assertEqual(notes.read_text(), "mine")
        self.assertIn("is off", self.kiln("cache", "stats", status=1, KILN_CACHE_DIR="").stderr)

    def test_bundle_of_named_files_is_listed_verified_and_used_without_a_compiler(self):
        (self.root / "other.cu").write_text("__global__ void other() {}")
        self.kiln("compile", *PLAIN)
        built = self.json("bundle", *PLAIN, "sm_90", "other.cu", "--kernel", "other", "-o", "b", KILN_BUNDLES="b")
        self.assertEqual((built["kernels"], built["architectures"], built["disk_hits"]), (2, 2, 1))
        listed = {(Path(image["program"]).name, image["arch"]) for image in self.json("bundle", "list", "b")["images"]}
        self.assertEqual(listed, {(name, arch) for name in ("k.cu", "other.cu") for arch in ("sm_80", "sm_90")})
        self.assertEqual(self.json("bundle", "verify", "b"), {"images": 4})
        self.assertEqual(self.json("compile", *PLAIN, KILN_BUNDLES="b", KILN_NVRTC="absent")["bundle_hits"], 1)
        (self.root / "b").write_bytes((self.root / "b").read_bytes()[:-1] + b"!")
        self.assertIn("damaged", self.kiln("bundle", "verify", "b", status=1).stderr)

    def test_bundle_serves_though_it_was_built_with_dumping_on(self):
        self.kiln("bundle", *PLAIN, "-o", "b", KILN_DUMP_DIR="dump")
        self.assertEqual(self.json("compile", *PLAIN, KILN_BUNDLES="b", KILN_NVRTC="absent")["bundle_hits"], 1)

    def test_bundle_holds_one_source_with_any_number_of_different_headers(self):
        words = []
        for value in range(33):
            (self.root / str(value)).mkdir()
            (self.root / f"{value}/k.cu").write_text(SOURCE)
            (self.root / f"{value}/value.h").write_text(f"#define VALUE {value}\n")
            words += [f"{value}/k.cu", "--kernel", "plain"]
        self.kiln("bundle", *words, "--arch", "compute_80", "-o", "b")
        self.assertEqual(self.json("bundle", "verify", "b")["images"], 33)

    def test_failed_bundle_leaves_the_old_file(self):
        (self.root / "b").write_text("old")
        self.kiln("bundle", *PLAIN, "--kernel", "typo", "-o", "b", status=1)
        self.assertEqual((self.root / "b").read_text(), "old")

    def test_new_bundle_leaves_the_old_one_whole_for_those_who_have_it_open(self):
        (self.root / "link").symlink_to("b")
        for name in ("b", "link"):
            (self.root / "b").write_text("old")
            with (self.root / "b").open("rb") as old:
                self.kiln("bundle", *PLAIN, "-o", name)
                self.assertEqual(old.read(), b"old")
            self.kiln("bundle", "verify", "b")

    def test_embedded_names_and_bytes_stay_text(self):
        name, text = "sub dir/q??/x.h", b'// "??/\\\r\n\xe91 */' * 50
        for path, content in (name, text), ("empty.h", b""), (".git/index", b"\0binary"):
            (self.root / "tree" / path).parent.mkdir(parents=True, exist_ok=True)
            (self.root / "tree" / path).write_bytes(content)
        self.kiln("embed", "tree/", "--name", "tree", "-o", "tree.h", "--depfile", "tree.d")
        self.assertIn("tree/sub\\ dir ", (self.root / "tree.d").read_text())
        (self.root / "main.c").write_text("""#include "tree.h"\n#include <stdio.h>
            int main(void) { printf("%d %s %s", tree_count, tree[1].name, tree[1].text); }""")
        include = Path(__file__).parents[2] / "include"
        subprocess.run(["cc", "-std=c99", "-pedantic", "-Werror", f"-I{include}", "main.c"], cwd=self.root, check=True)
        self.assertEqual(subprocess.check_output(self.root / "a.out"), f"2 {name} ".encode() + text)

    def test_embed_refuses_what_would_fail_later(self):
        (self.root / "image.png").write_bytes(b"a\0b")
        for source, name, status, problem in (
            (".", "x", 1, "image.png"),
            ("k.cu", "x", 1, "not made by"),
            (".", "x;", 2, "x;"),
        ):
            self.assertIn(problem, self.kiln("embed", source, "--name", name, "-o", "out.h", status=status).stderr)
        self.assertFalse((self.root / "out.h").exists())

    def test_doctor_reports_what_it_finds(self):
        report = self.kiln("doctor", KILN_DRIVER=DRIVER, KILN_SIM_DEVICES="80,990").stdout
        for finding in ("driver     CUDA 1", "sm_80", "sm_990 is newer than NVRTC", "libnvrtc", "headers", "private"):
            self.assertIn(finding, report)
        self.assertIn("but not run", self.kiln("doctor").stdout)

    def test_doctor_looks_for_a_host_compiler_and_does_not_need_one(self):
        compiler = self.root / "g++"
        compiler.touch(0o755)
        for env in ({"PATH": f"/none:{self.root}", "CXX": ""}, {"CXX": f"{compiler} -m64"}):
            self.assertIn(f"host C++   {compiler}\n", self.kiln("doctor", **env).stdout)
        self.assertIn("none: absent++ is not found", self.kiln("doctor", CXX="absent++").stdout)

    def test_doctor_fails_on_each_problem_and_keeps_secrets(self):
        (self.root / "open").mkdir()
        (self.root / "open").chmod(0o777)
        for env, problem in [
            ({"KILN_NVRTC": "absent"}, "no usable NVRTC"),
            ({"KILN_CACHE_DIR": "open"}, "other users can write"),
            ({"KILN_BUNDLES": "k.cu"}, "not made by"),
            ({"KILN_REMOTE": "ftp://:hunter2@"}, "KILN_REMOTE"),
            ({"KILN_DRIVER": DRIVER, "KILN_SIM_DEVICES": "30"}, "sm_30"),
        ]:
            with self.subTest(env):
                report = self.kiln("doctor", status=1, **env).stdout
                self.assertIn(problem, report[report.index("PROBLEM") :])
                self.assertNotIn("hunter2", report)


result = unittest.TextTestRunner(stream=sys.stdout).run(unittest.defaultTestLoader.loadTestsFromTestCase(Command))
failed = len({getattr(test, "test_case", test).id() for test, _ in result.failures + result.errors})
print(f"{result.testsRun - failed} passed, {failed} failed, 0 skipped")
sys.exit(failed > 0)
