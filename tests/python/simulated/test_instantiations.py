"""An instantiation's compile leaves the plain kernels to their own module."""

import kiln_jit as kiln
import pytest

TEMPLATE = "template <int N> __global__ void small(int *p) { *p = N; }\n"


def build(source, name="small<1>", **settings):
    return kiln.Program(source, cache=kiln.Cache(""), **settings).kernel(name).compile("compute_80")


def entries(code):
    return code.data.count(b".entry")


@pytest.mark.parametrize(
    "plain",
    [
        "#define unused __attribute__((__unused__))\n__global__ void big(int *p, unused int n) { *p = 1; }",
        'extern "C" { namespace a { static __global__ void k() {} } namespace b { static __global__ void k() {} } }',
        'extern "C" { __global__ void __launch_bounds__(64) big(const __grid_constant__ int n, int *p) { *p = n; } }',
        '#define KERNEL extern "C" __global__ void\nKERNEL big(int *p) { *p = 1; }',
        "__global__ void big(int *); __global__ void big(int *p) { *p = 1; } __global__ void big(float *) {}",
        "namespace { __device__ int f() { return 1; } __global__ void big(int *p) { *p = f(); } }",
        "static __device__ int x; static __global__ void big(int *p) { *p = x; }",
        "__global__ void big(int *p) {\n#if __CUDA_ARCH__ > 700\n*p = 1;\n#endif\n}\nvoid run() { big<<<1, 1>>>(0); }",
    ],
)
def test_plain_kernel_is_not_generated_again_and_causes_no_warning(plain):
    code = build(f"{plain}\n{TEMPLATE}")
    assert (entries(code), code.log) == (1, "")


@pytest.mark.parametrize(
    "use",
    [
        "__device__ void (*table)(int *) = big;",
        "#define JOIN(x, y, z) x##y##z\n__device__ void (*table)(int *) = JOIN(b, i, g);",
        "#define CHOSEN big\n__device__ void (*table)(int *) = CHOSEN;",
    ],
)
def test_plain_kernel_that_device_code_names_is_kept(use):
    assert b"[_Z3bigPi_param_0]" in build(f"__global__ void big(int *p) {{ *p = 2; }}\n{use}\n{TEMPLATE}").data


@pytest.mark.parametrize(
    "plain",
    [
        "__global__ void big(int n, int m = 2); __global__ void big(int n = 3, int m) {}",
        '__global__ void big(const char *s = "a\\\nb") {}',
        '__global__ void big() { static_assert(sizeof __func__ == 4, ""); }',
        '__global__ void big(int) {} __device__ inline void f(long &x) { asm("mov.u64 %0, _Z3bigi;" : "=l"(x)); }',
    ],
)
def test_plain_kernel_that_cannot_be_left_out_is_kept_with_its_lines(plain):
    line = plain.count("\n") + 2
    assert entries(build(f'{plain}\nstatic_assert(__LINE__ == {line}, "");\n{TEMPLATE}')) == 2


def test_what_a_macro_hides_in_a_head_still_compiles():
    source = """#ifdef __CUDA_ARCH__
        #define FIXED __grid_constant__
        #else
        #define FIXED
        #endif
        #define OVER_TYPES template <class T>
        __global__ void big(const FIXED int n) {}
        OVER_TYPES __global__ void other(T *p) { *p = 1; }
    """
    assert entries(build(source + TEMPLATE)) == 2


def test_name_that_leads_to_a_plain_kernel_finds_it():
    source = "__global__ void big(int *p) { *p = 2; }\ntemplate <int> constexpr auto pick = &big;\n"
    assert build(source, "pick<1>").symbol == "_Z3bigPi"


def test_error_in_a_plain_kernel_is_still_an_error():
    with pytest.raises(kiln.CompileError, match=r"\(2\).*nonesuch"):
        build(f"__global__ void big(int *p) {{\n*p = nonesuch; }}\n{TEMPLATE}")


def test_variable_that_only_a_plain_kernel_uses_is_still_there():
    source = "template <class T> __device__ T total;\n__global__ void big() { total<int> = 1; }\n"
    assert b"_Z5totalIiE" in build(source + TEMPLATE).data


def test_generated_file_keeps_the_instantiation_whose_address_it_takes():
    source = """#include <vector>
        namespace lib {
        enum class Kind { Normal, Grouped };
        namespace after { struct Identity { __device__ static int apply(int x) { return x; } }; }
        template <Kind K, class T, class After> __global__ void k(T *p) { *p = After::apply(int(K)); }
        }
        using namespace lib;
        static void instantiate() {
            using Local = float;
            auto kept = reinterpret_cast<void *>(&k<Kind::Grouped, short, after::Identity>);
            auto of_a_local = &k<Kind::Normal, Local, after::Identity>;
            auto of_the_host = &k<Kind::Normal, std::vector<int>::value_type, after::Identity>;
        }
    """
    kept = [name for name in kiln.Program(source, cache=kiln.Cache("")).kernels if "<" in name]
    assert kept == ["lib::k<(lib::Kind)1, short, lib::after::Identity>"]
