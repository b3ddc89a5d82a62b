"""Programs, kernels and caches."""

import importlib.metadata
import logging
import struct
import subprocess
import sys
from pathlib import Path

import kiln_jit as kiln
import numpy as np
import pytest
import sim

ONE = {"grid": 1, "block": 1, "device": 0}
FILL = "template <class T, int N = 1, bool B = false> __global__ void fill(T *out, T value) { *out = value; }"
EMPTY = "__global__ void k() {}"
CALLER = "__device__ float twice(float); __global__ void k(float *x) { *x = twice(*x); }"
CALLEE = "__device__ float twice(float x) { return 2 * x; }"


def test_import_loads_no_cuda_and_no_array_library():
    sim.run("""
        import sys
        before = set(sys.modules)
        import kiln_jit
        assert not {"numpy", "torch", "cupy", "jax", "typing", "logging"} & (set(sys.modules) - before)
        maps = open("/proc/self/maps").read()
        assert "libcuda" not in maps and "nvrtc" not in maps
    """)


def test_c_kernels_from_a_macro_or_a_header_are_checked_too(tmp_path):
    (tmp_path / "more.cuh").write_text('extern "C" __global__ void included(half_t *out, int n) {}')
    source = f"""typedef short half_t;
        #include "{tmp_path}/more.cuh"
        #define FILL(T) extern "C" __global__ void fill_##T(T *out, T value) {{ *out = value; }}
        FILL(float) FILL(double)
        {FILL}"""
    cache = kiln.Cache("")
    program = kiln.Program(source, cache=cache)
    assert [parameter.type for parameter in program.kernel("included").parameters] == ["short *", "int"]
    program.kernel("fill_float")(None, 2.0, **ONE)
    with pytest.raises(TypeError, match="argument 2 .double. wants a number"):
        program.kernel("fill_double")(None, "2", **ONE)
    assert cache.stats()["compiles"] == 1


@pytest.mark.parametrize(
    "prepare",
    [
        lambda cache, kernel: cache.warm([kernel], device=0),
        lambda cache, kernel: cache.warm([kernel], arch="sm_90"),
        lambda cache, kernel: kernel.load(device=0),
        lambda cache, kernel: kernel.compile("sm_90"),
    ],
)
def test_c_kernel_from_a_macro_keeps_its_types_under_a_seal(prepare):
    cache = kiln.Cache("")
    kernel = kiln.Program('#define K(T) extern "C" __global__ void k_##T(T v) {}\nK(float)', cache=cache).kernel(
        "k_float"
    )
    prepare(cache, kernel)
    cache.seal()
    kernel(2, **ONE)
    assert (sim.last_launch().unpack("f"), cache.stats()["sealed_misses"]) == ((2,), 0)


def test_compiling_and_inspecting_need_no_driver():
    sim.run(
        f"""
        import kiln_jit as kiln, pytest
        program = kiln.Program({FILL + EMPTY!r})
        assert program.kernels == ["fill", "k"]
        fill = program.kernel("fill", "float")
        assert repr(fill) == "<kiln_jit.Kernel fill<float>(float *out, float value)>", repr(fill)
        assert fill.compile("sm_90").data.startswith(b"\\x7fELF")
        with pytest.raises(kiln.Error, match="driver"):
            fill(None, 1.0, grid=1, block=1)
        """,
        KILN_DRIVER="/no/such/libcuda.so",
    )


def test_parameters_and_code(saxpy):
    described = [(p.name, p.type, p.size) for p in saxpy.parameters]
    assert described == [("a", "float", 4), ("x", "const float *", 8), ("y", "float *", 8), ("n", "int", 4)]
    code = saxpy.compile()
    assert (code.symbol, code.log, code.shared_bytes) == ("_Z5saxpyfPKfPfi", "", 0)
    assert code.registers > 0


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        ((np.float32,), "fill<float>"),
        ((np.dtype("int64"), np.int32(4), True), "fill<long, 4, true>"),
        ((np.bool_, 1, np.False_), "fill<bool, 1, false>"),
        (("unsigned", -1), "fill<unsigned int, -1>"),
    ],
)
def test_template_arguments(arguments, name):
    program = kiln.Program(FILL)
    assert program.kernel("fill", *arguments).name == name
    assert program.kernel("fill", *arguments) is program.kernel(name)


def test_true_and_one_are_different_template_arguments():
    program = kiln.Program(FILL)
    assert [program.kernel("fill", "int", given).name for given in (1, True)] == ["fill<int, 1>", "fill<int, true>"]


@pytest.mark.parametrize("argument", [1.5, float, None, [], np.dtype("U3"), np.dtype(">f4")])
def test_bad_template_argument(argument):
    with pytest.raises(TypeError, match="a template argument is"):
        kiln.Program(FILL).kernel("fill", argument)


@pytest.mark.parametrize(("dtype", "value"), [("float16", 1.5), ("complex64", 1 + 2j)])
def test_dtype_brings_its_header(dtype, value):
    kiln.Program(FILL).kernel("fill", np.dtype(dtype))(sim.InterfaceArray(dtype), value, **ONE)
    assert sim.last_launch().params[8:].startswith(np.array(value, dtype).tobytes())


def test_dtype_brings_its_header_past_a_comment_and_into_a_link():
    commented = kiln.Program("// #include <cuda_fp16.h>\n" + FILL)
    linked = kiln.Program.link(kiln.Program(CALLEE).code_for_linking("sm_90"), kiln.Program(FILL))
    for program in commented, linked:
        assert program.kernel("fill", np.float16).parameters[1].type == "__half"


def test_overload_is_picked_with_a_cast():
    program = kiln.Program("__global__ void fill(int *x) {} __global__ void fill(float *x) {}")
    assert program.kernel("(void (*)(int *))fill").parameters[0].type == "int *"


def test_option_can_be_a_path(tmp_path):
    (tmp_path / "k.h").write_text(EMPTY)
    assert kiln.Program("#include <k.h>", options=["-I", tmp_path]).kernels == ["k"]


def test_file_with_options_and_headers(tmp_path, monkeypatch):
    (tmp_path / "beside.h").write_text("typedef short beside;")
    source = '#include "beside.h"\r\n#include <given.h>\r\n__global__ void k(beside a, given b, DEFINED c) {}'
    (tmp_path / "my ops.cu").write_text(source, encoding="utf-8-sig")
    monkeypatch.chdir(tmp_path)
    program = kiln.Program(path="my ops.cu", options=["-DDEFINED=char"], headers={"given.h": "typedef int given;"})
    monkeypatch.chdir("/")
    assert [parameter.type for parameter in program.kernel("k").parameters] == ["short", "int", "char"]


@pytest.mark.parametrize(
    ("kind", "words", "arguments"),
    [
        (TypeError, "exactly one", {}),
        (TypeError, "exactly one", {"source": EMPTY, "path": "k.cu"}),
        (TypeError, r"Program\(path='ops.cu'\)", {"source": "ops.cu"}),
        (TypeError, r"Program\(path='ops.cubin'\)", {"code": Path("ops.cubin")}),
        (ValueError, "code= is empty", {"code": b""}),
        (ValueError, "give it as code", {"source": b"\x7fELF\2\1\1A\10\0\0\0\2"}),
        (ValueError, "a Program of compiled code takes no options", {"code": b".version 8.0", "options": ["-DA"]}),
        (TypeError, "options= wants a list", {"source": EMPTY, "options": "-O3"}),
        (TypeError, "each of options=", {"source": EMPTY, "options": [3]}),
        (TypeError, "headers= wants a dict", {"source": EMPTY, "headers": ["a.h"]}),
        (TypeError, "name= wants", {"source": EMPTY, "name": 3}),
        (TypeError, "cache= wants", {"source": EMPTY, "cache": "/tmp"}),
        (ValueError, "absent.cu", {"path": "/no/such/absent.cu"}),
    ],
)
def test_bad_program(kind, words, arguments):
    with pytest.raises(kind, match=words):
        kiln.Program(**arguments)


def test_file_of_a_pytorch_extension():
    program = kiln.Program(path=Path(__file__).parents[3] / "examples/torch_extension/swiglu.cu")
    x = sim.InterfaceArray("float64")
    program.kernel("swiglu_forward_kernel", np.float64)(x, x, x, 32, **ONE)
    assert sim.last_launch().unpack("3Pq") == (*[x.address] * 3, 32)


def test_reading_can_be_chosen():
    source = "#include <cstdint>\n__global__ void k(int64_t x) {}"
    types = [kiln.Program(source, reading=reading).kernel("k").parameters[0].type for reading in ("nvrtc", "nvcc")]
    assert types == ["long long", "long"]


def test_compile_error_holds_the_log():
    kernel = kiln.Program("__global__ void k() { oops; }", name="bad.cu").kernel("k")
    with pytest.raises(kiln.CompileError, match=r"bad.cu\(1\).*oops"):
        kernel(**ONE)
    assert repr(kernel) == "<kiln_jit.Kernel k, which does not build>"


@pytest.fixture
def wheels(monkeypatch):
    installed = {}

    def version(name):
        if name not in installed:
            raise importlib.metadata.PackageNotFoundError(name)
        return installed[name]

    monkeypatch.setattr(importlib.metadata, "version", version)
    return installed


def test_pip_command_is_given_only_for_what_is_missing(tmp_path, wheels):
    kernel = kiln.Program(EMPTY, cache=kiln.Cache("", nvrtc=tmp_path)).kernel("k")
    with pytest.raises(kiln.Error, match=r"pip install 'kiln-jit\[cu13\]'"):
        kernel.compile("sm_90")
    wheels["nvidia-cuda-nvrtc-cu12"] = "12.6.77"
    with pytest.raises(kiln.Error, match="12.6.77 is installed"):
        kernel.compile("sm_90")
    with pytest.raises(kiln.CompileError, match="cub/absent.cuh") as raised:
        kiln.Program("#include <cub/absent.cuh>").kernel("k").compile("sm_90")
    assert "install" not in str(raised.value)


def test_advice_answers_words_that_the_library_still_uses(wheels):
    """A machine that runs these tests has NVRTC, and cannot hide it."""
    library = Path(kiln._core.__file__).read_bytes()
    for symptom in "NVRTC was not found", "linking needs libnvJitLink", "no headers of CUDA", "the toolkit lacks CCCL":
        assert symptom.encode() in library
        assert "pip install" in str(kiln._errors.error_for(4, symptom))


def test_compilers_warning_is_given_once_at_the_callers_line():
    kernel = kiln.Program("__global__ void k() { int unused; }").kernel("k")
    with pytest.warns(kiln.CompileWarning, match="unused") as given:
        kernel(**ONE)
        kernel(**ONE)
        kernel.compile("sm_90")
    assert [warning.filename for warning in given] == [__file__]


def test_pragma_in_code_that_is_left_out_gives_no_warning():
    source = """#include <vector>
        template <class T> struct Unused { __device__ void fill(T *p) {
        #pragma unroll
            for (int i = 0; i < 4; i++) p[i] = 1; } };
        __global__ void k() {}"""
    assert kiln.Program(source).kernel("k").compile("sm_90").log == ""


def test_fatbin_of_joined_cubins_is_refused_by_name():
    entry = struct.pack("<HHIQ48x", 0x100, 0x101, 64, 8) + bytes(8)
    fatbin = struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(entry)) + entry
    with pytest.raises(kiln.Error, match="nvcc --concat"):
        kiln.Program(code=fatbin).kernel("k").compile("sm_90")


def test_each_phrase_that_python_rewords_is_the_librarys():
    library = Path(kiln._core.__file__).read_bytes()
    for phrase in kiln._errors._IN_PYTHONS_WORDS:
        assert phrase.partition(".")[0].encode() in library
    with pytest.raises(ValueError, match="set lto=True"):
        kiln.Program.link(kiln.Program(EMPTY)).kernel("k").compile("compute_80")


def test_constants():
    program = kiln.Program("""
        template <int N> struct Traits { static constexpr size_t kSmemSize = N * 4ull << 30; };
        constexpr double half = 0.5;
        __device__ int varies;
    """)
    found = [program.constant(name) for name in ("Traits<128>::kSmemSize", "half", "-3", "sizeof(short) == 2")]
    assert found == [512 << 30, 0.5, -3, True]
    with pytest.raises(kiln.Error, match="varies"):
        program.constant("varies")


def test_wrong_name(program):
    with pytest.raises(kiln.Error, match="saxpi"):
        program.kernel("saxpi")(**ONE)
    with pytest.raises(kiln.Error, match="(?s)Program's kernels=.*A template needs its arguments"):
        kiln.Program(FILL).kernel("fill")(**ONE)


def test_architecture_is_a_string(saxpy):
    with pytest.raises(TypeError, match='such as "sm_90", but got 90'):
        saxpy.compile(90)


def test_occupancy(saxpy):
    grid, block = saxpy.occupancy(max_block=np.int64(128), device=0)
    assert grid > 0 and 0 < block <= 128


@pytest.mark.parametrize("lto", [False, True])
def test_linking(tmp_path, lto):
    (tmp_path / "twice.cu").write_text(CALLEE)
    linked = kiln.Program.link(kiln.Program(CALLER), tmp_path / "twice.cu", lto=lto)
    x = sim.InterfaceArray()
    linked.kernel("k")(x, **ONE)
    assert sim.last_launch().unpack("P") == (x.address,)


def test_linking_with_compiled_code():
    for kind in "cubin", "ptx", "lto-ir":
        callee = kiln.Program(CALLEE).code_for_linking("sm_90", kind)
        linked = kiln.Program.link(kiln.Program(CALLER), callee, lto=kind == "lto-ir")
        assert linked.kernel("k").compile("sm_90").data.startswith(b"\x7fELF")
    with pytest.raises(kiln.CompileError, match="twice"):
        kiln.Program.link(kiln.Program(CALLER)).kernel("k").compile("sm_90")


def test_ready_made_code_is_checked_too(saxpy, tmp_path):
    cache = kiln.Cache("")
    (tmp_path / "ops.cubin").write_bytes(saxpy.compile("sm_90").data)
    ready = kiln.Program(path=tmp_path / "ops.cubin", cache=cache).kernel("saxpy")
    ready(2, sim.InterfaceArray(), None, 3, **ONE)
    assert (sim.last_launch().unpack("f"), cache.stats()["compiles"]) == ((2,), 0)
    with pytest.raises(TypeError, match="float64"):
        ready(2, sim.InterfaceArray("float64"), None, 3, **ONE)


def test_trim_frees_a_program_that_was_dropped():
    cache = kiln.Cache("")
    kiln.Program(EMPTY, cache=cache).kernel("k")(**ONE)
    assert cache.stats()["modules"] == 1
    cache.trim()
    assert cache.stats()["modules"] == 0


def test_seal_of_the_default_cache_goes_with_a_pickle():
    sealing = f"""import kiln_jit as kiln, pickle
kiln.Cache.default().seal()
print(pickle.dumps(kiln.Program({EMPTY!r}).kernel("k")))"""
    sim.run(f"""
        import kiln_jit as kiln, pickle, pytest
        with pytest.raises(kiln.Error, match="sealed"):
            pickle.loads({sim.run(sealing).stdout.strip()}).compile("sm_90")
    """)


def test_disk_serves_another_cache(tmp_path):
    for expected in (1, 0), (0, 1):
        cache = kiln.Cache(tmp_path / "cache")
        kiln.Program(EMPTY, cache=cache).kernel("k")(**ONE)
        assert (cache.stats()["compiles"], cache.stats()["disk_hits"]) == expected


def test_record_then_bundle_then_seal(tmp_path):
    record, bundle = tmp_path / "record", tmp_path / "bundle"
    kiln.Program(FILL, cache=kiln.Cache("", record=record)).kernel("fill<int>")(None, 1, **ONE)
    command = [sys.executable, "-m", "kiln_jit", "bundle", "--record", record, "--arch", "sm_90", "-o", bundle]
    subprocess.run(command, check=True)
    for given in bundle, bundle.read_bytes():
        cache = kiln.Cache("", bundles=[given])
        cache.seal()
        program = kiln.Program(FILL, cache=cache)
        program.kernel("fill", np.int32)(None, 1, **ONE)
        assert (cache.stats()["compiles"], cache.stats()["bundle_hits"]) == (0, 1)
        with pytest.raises(kiln.Error, match="fill<char>"):
            program.kernel("fill<char>")(None, 1, **ONE)


def test_warming_from_kernels_and_from_their_record(tmp_path, capsys):
    cache = kiln.Cache(tmp_path / "cache", record=tmp_path / "record")
    program = kiln.Program(FILL, cache=cache)
    cache.warm([program.kernel("fill", name) for name in ("int", "char")], device=0, progress=True)
    assert "] 2/2 fill<" in capsys.readouterr().err
    assert cache.stats()["module_loads"] == 2

    later, seen = kiln.Cache(tmp_path / "cache"), []
    later.warm(tmp_path / "record", device=0, progress=lambda *step: seen.append(step))
    assert [step[:2] for step in seen] == [(1, 2), (2, 2)]
    assert (later.stats()["compiles"], later.stats()["module_loads"]) == (0, 2)
    with pytest.raises(ZeroDivisionError):
        later.warm(tmp_path / "record", arch="sm_90", progress=lambda *step: 1 / 0)


def test_warming_goes_on_after_a_failure():
    cache = kiln.Cache("")
    program = kiln.Program(FILL, cache=cache)
    with pytest.raises(kiln.CompileError):
        cache.warm([program.kernel("fill<oops>"), program.kernel("fill<int>")], device=0)
    assert cache.stats()["module_loads"] == 1


def test_log_goes_to_logging(caplog):
    cache = kiln.Cache("")
    cache.seal("report")
    with caplog.at_level(logging.INFO, "kiln_jit"):
        kiln.Program(FILL, cache=cache).kernel("fill<int>").compile("sm_90")
    assert {r.levelname for r in caplog.records if "fill<int>" in r.message} == {"INFO", "WARNING"}


def test_log_is_quiet_unless_the_variable_asks():
    text = f"import kiln_jit; kiln_jit.Program({EMPTY!r}, name='mine.cu').kernel('k').compile('sm_90')"
    assert sim.run(text).stderr == ""
    assert "mine.cu" in sim.run(text, KILN_LOG="info").stderr


def test_bad_cache_settings():
    with pytest.raises(OverflowError, match="max_compiles"):
        kiln.Cache(max_compiles=-1)
    with pytest.raises(TypeError, match="bundles= wants a list"):
        kiln.Cache(bundles="one.bundle")
    with pytest.raises(ValueError, match="refuse"):
        kiln.Cache("").seal("tight")
