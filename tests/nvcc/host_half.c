/* The text of the host half. host_half/judge.sh checks what it then means. */
#include "base/buffer.h"
#include "support/check.h"

#include <stdlib.h>
#include <sys/resource.h>

#define KEPT "__attribute__((noipa, used))"
#define STUB(arguments) "{ static const void *__kiln_stub; ::__kiln::launch(__kiln_stub" arguments "); }"
#define TRAP "{ __builtin_trap(); }"
#define USED "__attribute__((used))"
#define MARK(name) "static const char __kiln_" name " " USED " = 0;"

static char *cut(const char *text)
{
    char *half;
    assert_ok(kiln_host_half(text, strlen(text), &half));
    return half;
}

static char *without_spaces(char *text)
{
    char *end = text;
    for (const char *at = text; *at; at++)
        if (*at != ' ')
            *end++ = *at;
    *end = '\0';
    return text;
}

static void assert_cut(const char *text, const char *expected)
{
    char *half = cut(text), *copy = string_printf("%s", expected);
    assert_string_equal(without_spaces(half), without_spaces(copy));
    free(copy);
    free(half);
}

static void assert_refused(const char *text, const char *message)
{
    char *half = (char *)text;
    assert_fails(kiln_host_half(text, strlen(text), &half), KILN_ERROR_COMPILE, message);
    assert_null(half);
}

TEST(host_code_is_left_as_it_is)
{
    const char *texts[] = {"", "# 1 \"a.cu\"\n#pragma pack(1)\nint  f() { return a<b<c<int>>>(1) << 2; }  \n",
                           "auto s = R\"(__global__ k<<<\n)\"; int x = operator<<<int>(a, b); V<::T> v;"};
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++) {
        char *half = cut(texts[i]);
        assert_string_equal(half, texts[i]);
        free(half);
    }
}

TEST(a_kernel_passes_all_its_parameters)
{
    assert_cut("__global__ void k(void) { x; }", KEPT "void k(void)" STUB(""));
    assert_cut("__global__ void __cluster_dims__(2) __block_size__((1, 1, 1)) k(T a);", "void k(T a);");
    assert_cut("__global__ void k(bool a = x < 1, bool b = y > 2, int c = f<1, 2>()) {}",
               KEPT "void k(bool a = x < 1, bool b = y > 2, int c = f<1, 2>())" STUB(", a, b, c"));
    assert_cut("__global__ void k(int A<T>::*, unsigned __int128, typename T::template U<V> u, T (&r)[2]) {}",
               KEPT "void k(int A<T>::*__kiln_parameter_0, unsigned __int128 __kiln_parameter_1, "
                    "typename T::template U<V> u, T (&r)[2])" STUB(", __kiln_parameter_0, __kiln_parameter_1, u, r"));
    assert_cut("template <class T> __global__ void k(T); template <> void k(int n) { x; }",
               "template <class T> void k(T); template <> void" KEPT "k(int n)" STUB(", n"));
}

TEST(an_edit_within_a_kernel_changes_nothing)
{
    char *one = cut("__global__ void k(int n) {\n#pragma unroll 2\n  a();\n# 9 \"a.cu\"\n}\nint after;\n");
    char *two = cut(
        "__global__ void k(int n) { b;\n#pragma GCC unroll 4\n        c(R\"(})\");\n# 9 \"a.cu\"\n  }\nint after;\n");
    assert_string_equal(one, two);
    assert_contains(one, "); }\n\n\n# 9 \"a.cu\"\n\nint after;\n");
    free(one);
    free(two);
    assert_cut("__device__ void f() {\n#pragma pack(1)\n}", "\n#pragma pack(1)\n");
}

TEST(a_device_function_stays_only_if_the_host_could_name_it)
{
    assert_cut("template <class T> __device__ Tile f(T);\ntemplate <class T> __device__ Tile f(T) { g(); }\n"
               "template __device__ Tile f(int); __device__ void g() {}",
               "\n\n");
    assert_cut("__device__ Tile sum() { x; } int h(T t) { int sum = t.sum() + torch::sum(t); return sum; }",
               "int h(T t) { int sum = t.sum() + torch::sum(t); return sum; }");
    assert_cut("__device__ int g() { x; } namespace n { __device__ auto f() -> decltype(g()) { x; } } A<n::f> a;",
               "int g()" TRAP "namespace n { auto f() -> decltype(g())" TRAP "} A<n::f> a;");
    assert_cut("template <class T> __device__ A(T) -> A<T>;", "template <class T> A(T) -> A<T>;");
    assert_cut("void h() { struct L { __device__ void f() { x; } }; }", "void h() { struct L { void f()" TRAP "}; }");
    assert_cut("constexpr __device__ int f() { return [] __device__ { return 1; }(); }",
               "constexpr int f() { return [] { return 1; }(); }");
}

TEST(each_definition_of_a_variable_gets_a_mark)
{
    assert_cut("extern __device__ int a; extern \"C\" __constant__ int b;", "extern int a; extern \"C\" int b;");
    assert_cut("extern __constant__ int a = 1;", "extern int a" USED "= 1;" MARK("constant_a"));
    assert_cut("namespace n { __device__ bool a = x < 1, b, c = y > 2; }",
               "namespace n { bool a" USED "= x < 1, b" USED ", c" USED "= y > 2;" MARK("device_a") MARK("device_b")
                   MARK("device_c") "}");
    assert_cut("extern __shared__ int s[]; __device__ __shared__ int t;", "");
}

TEST(a_launch_keeps_its_lines_and_their_markers)
{
    assert_cut("void f() { n::\n# 7 \"a.h\" 3\nk<\nT><<<g,\nb>>>\n(x); }",
               "void f() { (::__kiln::push(\n# 7 \"a.h\" 3\n\ng,\nb) ? (void)0 : n::k<T>\n(x)); }");
    assert_cut("int x = (k<<<f<A<B<int>>>(1), 2>>>(), 1);",
               "int x = ((::__kiln::push(f<A<B<int>>>(1), 2) ? (void)0 : k()), 1);");
}

TEST(what_cannot_be_cut_is_named_with_its_place)
{
    assert_refused("\n# 7 \"dir/a.cu\" 2\n\n__managed__ int m;\n# 1 \"b.h\"\n", "dir/a.cu:8: a __managed__ variable");
    assert_refused("\nvoid f() { g([=] __device__ (int) {}); }", "<source>:2: a __device__ lambda in host code");
    assert_refused("auto f = [] __host__ __device__ {};", "a __device__ lambda in host code");
    assert_refused("template <class T> __device__ T v;", "a variable template");
    assert_refused("__device__ int n::x = 1;", "outside its namespace");
    assert_refused("__device__ int (*f(int))(int) { x; }", "cannot tell what this __device__ is for");
    assert_refused("__global__ void k(int (n)) {}", "the name of this parameter");
    assert_refused("template <class T> __global__ void k(T); template <class T> void k(T, T); template <> void k(A) {}",
                   "whether this specialisation is a kernel");
    assert_refused("void f() { k<<<1, 1>>(); }", "has no >>>");
    assert_refused("void f() { <<<1, 1>>>(); }", "which kernel");
    assert_refused("void f() {\n(];\n}", ":2: this bracket is not closed");
    assert_refused("namespace {\nvoid f() {}", ":1: this bracket is not closed");
    assert_refused("}", "closes nothing");
    assert_refused("__global__ void k() <% %>", "digraph");
    char *half;
    assert_fails(kiln_host_half("a\n\0b", 4, &half), KILN_ERROR_COMPILE, ":2: a NUL");
    assert_fails(kiln_host_half(NULL, 0, &half), KILN_ERROR_INVALID, "text is NULL");
}

/* Each would take hours if its time grew with the square. */
TEST(time_is_linear)
{
    enum { COUNT = 50000 };
    static const char *const shapes[][4] = {
        {"", "__device__ int f(int) { return f(1); } decltype(f(1)) x;", "", ""},
        {"void f() {", "k<A><<<1, a < b>>>(x), ", "", "0; }"},
        {"void f() {", "k<<<1, 1>>>(", ")", "; }"},
        {"__global__ void k(", "int a = x < 1, ", "", "int) {}"},
        {"__device__ int ", "a = x < 1, b, ", "", "c;"},
        {"", "struct A { __device__ void f() { x; } ", "};", ""},
        {"", "struct a<", "", ";"},
        {"", "namespace n { template <int N, if_t<N < 2> = 0> __device__ void f() {}", "}", ""},
    };
    assert_int_equal(setrlimit(RLIMIT_CPU, &(struct rlimit){120, 120}), 0);
    for (size_t i = 0; i < sizeof shapes / sizeof *shapes; i++) {
        struct buffer text = {0};
        for (size_t part = 0; part < 4; part++)
            for (int n = part == 1 || part == 2 ? COUNT : 1; n > 0; n--)
                buffer_append(&text, shapes[i][part], strlen(shapes[i][part]));
        char *half = cut(buffer_text(&text));
        assert_null(strstr(half, "__device__"));
        free(half);
        buffer_free(&text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(host_code_is_left_as_it_is),
        cmocka_unit_test(a_kernel_passes_all_its_parameters),
        cmocka_unit_test(an_edit_within_a_kernel_changes_nothing),
        cmocka_unit_test(a_device_function_stays_only_if_the_host_could_name_it),
        cmocka_unit_test(each_definition_of_a_variable_gets_a_mark),
        cmocka_unit_test(a_launch_keeps_its_lines_and_their_markers),
        cmocka_unit_test(what_cannot_be_cut_is_named_with_its_place),
        cmocka_unit_test(time_is_linear),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
