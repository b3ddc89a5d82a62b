"""load and load_inline against a real PyTorch's headers and libraries. Kernels are built, but not run."""

import os
import subprocess
import sys
import warnings
from pathlib import Path

import kiln_jit as kiln
import pytest
import tempting
import torch
from kiln_jit import cpp_extension
from kiln_jit.cpp_extension import FallbackWarning, Unsupported, _architectures, _flags, _host, _install, _library
from torch.utils import cpp_extension as pytorch


def build(name, cpp, cuda=None, **keywords):
    return cpp_extension.load_inline(name, cpp, cuda, **{"functions": "f", "fallback": False, **keywords})


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    folder = str(tmp_path_factory.mktemp("pytorch"))
    ours, theirs = (tempting.HOST.replace("OWN_NAME", name) for name in ("by_kiln", "real"))
    return build("by_kiln", ours, functions=None), pytorch.load_inline("real", theirs, build_directory=folder)


def test_each_call_ends_as_with_pytorchs_builder(both):
    ours, theirs = ({name: tempting.outcome(call, each) for name, call in tempting.HOST_CALLS.items()} for each in both)
    assert {name: (ours[name], theirs[name]) for name in ours if ours[name] != theirs[name]} == {}
    assert ours["defaults"] == ((float, 1.5), [])
    assert ours["fail no, wrapped"][1] == ["nothing failed"]


def test_both_halves_of_several_files_build(tmp_path):
    module = (
        cpp_extension.load("halves", tempting.write_device_files(tmp_path), fallback=False)
        if torch.version.cuda
        else None
    )
    if module is None:
        # Only the last step is out of reach: libtorch_cuda is not there to bind to.
        with pytest.raises(Unsupported, match=r"^undefined symbol: .*(cuda|cublas|CUDA)"):
            cpp_extension.load("halves", tempting.write_device_files(tmp_path), fallback=False)
    else:
        assert callable(module.total)


KERNEL = """
template <class T> __global__ void k(T *x) { *x = %s; }
int f(torch::Tensor x)
{
    if (x.is_cuda())
        AT_DISPATCH_FLOATING_TYPES_AND_HALF(x.scalar_type(), "f", [&] { k<<<1, 1>>>(x.data_ptr<scalar_t>()); });
    return __LINE__;
}
"""


@pytest.fixture
def compiles(monkeypatch):
    """The host objects that are compiled."""
    seen, real = [], _host._Attempt._compile
    monkeypatch.setattr(
        _host._Attempt, "_compile", lambda self, *rest: seen.append(self.source.name) or real(self, *rest)
    )
    return seen


def test_an_edit_of_a_kernel_compiles_no_host_code(compiles):
    first = build("edited", "int f(torch::Tensor);", KERNEL % 1)
    compiles.clear()
    second = build("edited", "int f(torch::Tensor);", KERNEL % 2)
    assert (first.__name__, second.__name__, compiles) == ("edited", "edited_v1", [])
    assert second.f(torch.ones(1)) == 10
    assert build("edited", "int f(torch::Tensor);", KERNEL % 2) is second


@pytest.mark.parametrize(("body", "count"), [("*x = n;", 2), ("*x = n + counter()++;", 1)])
def test_many_instantiations_are_split_only_if_they_share_nothing(monkeypatch, body, count):
    modules, link = [], _library.link
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1})
    monkeypatch.setattr(_library, "link", lambda *given: modules.extend(given[1]) or link(*given))
    source = "__device__ int &counter() { static int count; return count; }\n"
    source += f"template <int n> __global__ void k(int *x) {{ {body} }}\n"
    source += "void f() {" + "".join(f"k<{n}><<<1, 1>>>(nullptr);" for n in range(12)) + "}"
    build("many", "void f();", source)
    assert [len(module.symbols) for module in modules] == [12 // count] * count


def test_a_macro_that_changes_only_the_prelude_gets_its_own_host_code(compiles):
    for flags in [], ["-DSTRIP_ERROR_MESSAGES"]:
        compiles.clear()
        assert build("stripped", "int f() { return 11; }", extra_cflags=flags).f() == 11
    assert compiles == ["main.cpp"]


def test_a_changed_or_newly_found_header_is_seen(tmp_path, monkeypatch):
    monkeypatch.setattr(_host, "_COARSEST_CLOCK_NS", 0)
    for folder in "near/sub", "far/sub":
        (tmp_path / folder).mkdir(parents=True)

    def value_after(header, value):
        (tmp_path / header).write_text(f"#define VALUE {value}\n")
        paths = [str(tmp_path / "near"), str(tmp_path / "far")]
        return build("stale", "#include <sub/value.h>\nint f() { return VALUE; }", extra_include_paths=paths).f()

    assert [
        value_after("far/sub/value.h", 1),
        value_after("far/sub/value.h", 2),
        value_after("near/sub/value.h", 3),
    ] == [1, 2, 3]


def test_processes_share_host_code_and_survive_its_damage(tmp_path):
    script = """
from kiln_jit.cpp_extension import _install, load_inline
runs, run = [], _install.run
_install.run = lambda *given: runs.append(1) or run(*given)
print(load_inline("shared", "int f() { return 5; }", functions="f", fallback=False).f(), bool(runs))
"""
    environment = {**os.environ, "KILN_CACHE_DIR": str(tmp_path)}

    def start():
        return subprocess.Popen([sys.executable, "-c", script], env=environment, stdout=subprocess.PIPE, text=True)

    assert [each.communicate()[0][0] for each in [start(), start()]] == ["5", "5"]
    assert start().communicate()[0] == "5 False\n"
    for file in tmp_path.rglob("*"):
        if file.is_file() and 4096 < file.stat().st_size < 10_000_000:
            file.write_bytes(bytes(64) + file.read_bytes()[64:])
    assert start().communicate()[0] == "5 True\n"


@pytest.fixture
def builder(monkeypatch):
    """Stands for PyTorch's builder, which would take a minute."""
    calls = []
    monkeypatch.setattr(pytorch, "load_inline", lambda *given, **named: calls.append((given, named)) or "PyTorch's")
    return calls


UNLIKE = "struct S {\n#ifdef __CUDA_ARCH__\nint only_there;\n#endif\n};\n"
RAN = 'static int ran = setenv("KILN_TEST_RAN", "1", 1);\n'


@pytest.mark.parametrize(
    ("cpp", "cuda", "cause"),
    [
        ("py::dict f() { return {}; }", None, "'dict'"),
        ("#ifdef TORCH_MODULE\n#define A 1\n#endif\nint f() { return 1; }", None, "macro TORCH_MODULE"),
        ("#define HAS PY_MAJOR_VERSION\n#if HAS\n#endif\nint f() { return 1; }", None, "macro PY_MAJOR_VERSION"),
        ("int elsewhere();\nint f() { return elsewhere(); }", None, "undefined symbol"),
        ("void f();", "__managed__ int m; __global__ void k() { m++; }\nvoid f() { k<<<1, 1>>>(); }", "__managed__"),
        ("void f();", UNLIKE + "__global__ void k(int, S) {}", r"sizes \[4, 1\] for g"),
        ("void f();", "__global__ void k(int &) {}\nvoid f() {}", "takes a reference"),
    ],
)
def test_what_kiln_lacks_goes_to_pytorch_before_any_of_it_runs(builder, cpp, cuda, cause):
    with pytest.warns(FallbackWarning, match=cause) as warned:
        assert build("lacking", RAN + cpp, cuda, fallback=None) == "PyTorch's"
    assert [each.filename for each in warned] == [__file__]
    assert builder == [(("lacking", RAN + cpp, cuda), {"functions": "f"})]
    assert subprocess.run(["printenv", "KILN_TEST_RAN"], check=False).returncode == 1


def test_a_macro_that_is_alike_may_be_tested():
    source = "#if TORCH_VERSION_MAJOR >= 2 && defined(M_PI) && !defined(MINE)\nint f() { return 3; }\n#endif"
    assert build("alike", source).f() == 3


def test_a_file_without_pytorch_sees_none_of_its_headers(tmp_path):
    (tmp_path / "plain.cpp").write_text("#include <cmath>\nint at = 1;\nint size() { return at * sizeof exp(1.0f); }")
    (tmp_path / "bound.cpp").write_text(
        '#include <torch/extension.h>\nint size();\nPYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("size", size); }'
    )
    assert cpp_extension.load("plain", [tmp_path / "plain.cpp", tmp_path / "bound.cpp"], fallback=False).size() == 8


def test_the_variable_makes_a_fallback_an_error(builder, monkeypatch):
    monkeypatch.setenv("KILN_EXTENSION_FALLBACK", "0")
    with pytest.raises(Unsupported, match="only a shell"):
        build("strict", "int f();", extra_cflags=["-I$HOME"], fallback=None)
    assert builder == []


@pytest.mark.parametrize(
    ("cpp", "cuda", "place"),
    [
        ("int f()\n{\n    return 1\n}", None, r"main.cpp:4:\d+: error: expected"),
        ("int f()\n{\n    return mispelt;\n}", None, r"main.cpp:4:\d+: error: 'mispelt'"),
        (
            "void f() {}",
            "__global__ void k(int *x)\n{\n    *x = mispelt;\n}",
            r'cuda.cu\(6\): error: identifier "mispelt"',
        ),
    ],
)
def test_a_mistake_has_its_own_error_and_line(builder, cpp, cuda, place):
    with warnings.catch_warnings(), pytest.raises(kiln.CompileError, match=place):
        warnings.simplefilter("error")
        build("mistaken", cpp, cuda, fallback=None)
    assert builder == []


def test_a_missing_compiler_is_named(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-g++")
    with pytest.raises(kiln.Error, match=r"there is no no-such-g\+\+; install g\+\+"):
        build("nothing", "int f();", fallback=None)


def test_a_library_that_is_no_module_gives_its_path(tmp_path):
    (tmp_path / "beside it.h").write_text("int64_t seven() { return SEVEN; }")
    source = '#include "beside it.h"\nTORCH_LIBRARY(no_module, m) { m.def("seven", seven); }'
    keywords = {"is_python_module": False, "build_directory": str(tmp_path), "extra_cflags": ["-D SEVEN='(3 + 4)' -O2"]}
    assert Path(build("no_module", source, functions=None, **keywords)).is_file()
    assert torch.ops.no_module.seven() == 7


@pytest.mark.parametrize(
    ("flags", "listed", "devices", "chosen"),
    [
        ("-O3", None, [(8, 6), (9, 0)], ["sm_86", "sm_90"]),
        ("-O3", "7.5;8.0+PTX", [(8, 6), (9, 0)], ["compute_80", "sm_80"]),
        ("-arch=sm_90a", "8.0", [(9, 0)], ["sm_90a"]),
        ("-arch sm_80", None, [(9, 0)], ["compute_80"]),
        ("-gencode arch=compute_80,code=sm_90", None, [(9, 0)], ["compute_80"]),
        (
            "-gencode=arch=compute_80,code=[sm_80,compute_80] -gencode=arch=compute_90,code=sm_90",
            None,
            [(9, 0)],
            ["sm_90"],
        ),
        ("--generate-code=arch=compute_120a,code=sm_120a", None, [(9, 0)], ["sm_120a"]),
    ],
)
def test_the_architecture_is_the_one_that_the_driver_would_choose(monkeypatch, flags, listed, devices, chosen):
    monkeypatch.setattr(_architectures, "_capabilities", lambda: devices)
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", listed or "")
    words = flags.split()
    assert _architectures.choose(_flags.for_cu(words, "/").architectures, words)[0] == chosen


def test_the_standard_is_that_of_pytorchs_builder():
    assert _install.standard() == ("-std=c++20" if torch.__version__ >= "2.12" else "-std=c++17")
