/* What kiln tells of a kernel's parameters and resources, and of a program's kernels, with no GPU. */
#include "rigs/jobs/rig.h"

#include "cache/objects.h"
#include "cuda/nvrtc.h"
#include "image/parameters.h"
#include "image/types.h"
#include "jobs/scheduler_private.h"
#include "support/scratch.h"

#define POINTER KILN_TYPE_POINTER
#define TO_CONST (KILN_TYPE_POINTER | KILN_TYPE_CONST)
#define SOURCE(text, ...) KILN_PROGRAM_DESC(.name = "test.cu", .source = (text), __VA_ARGS__)
#define OPTIONS(...) .options = (const char *[]){__VA_ARGS__}, .option_count = COUNT_OF(((const char *[]){__VA_ARGS__}))

static struct rig rig;
static kiln_kernel *held[128];
static size_t held_count;

static int setup(void **state)
{
    rig_open(&rig, 1);
    return scratch_setup(state);
}

static int teardown(void **state)
{
    while (held_count > 0)
        kiln_kernel_release(held[--held_count]);
    kiln_cache_destroy(rig.cache);
    return scratch_teardown(state);
}

static kiln_program *program_of(const kiln_program_desc *desc)
{
    kiln_program *program;
    assert_ok(kiln_program_create(rig.cache, desc, &program));
    return program;
}

/* Takes over the program. */
static kiln_kernel *kernel_in(kiln_program *program, const char *name)
{
    assert_true(held_count < COUNT_OF(held));
    assert_ok(kiln_kernel_get(program, name, &held[held_count]));
    kiln_program_release(program);
    return held[held_count++];
}

static kiln_code code_of(kiln_kernel *kernel, const char *arch)
{
    kiln_code code = {.struct_size = sizeof code};
    assert_ok(kiln_kernel_code(kernel, arch, &code));
    return code;
}

static kiln_code build(const kiln_program_desc *desc, const char *name)
{
    return code_of(kernel_in(program_of(desc), name), ARCH);
}

/* As in "float *|out|8, int|n|4". */
static const char *describe(kiln_code code)
{
    const char *text = "";
    assert_non_null(code.parameters);
    for (const kiln_parameter *each = code.parameters; each < code.parameters + code.parameter_count; each++)
        text = scratch_printf("%s%s%s|%s|%u", text, *text ? ", " : "", each->spelling, each->name, each->size);
    return text;
}

static uint32_t nvrtc_version(void)
{
    kiln_compiler_info info = {.struct_size = sizeof info};
    assert_ok(kiln_cache_compiler(rig.cache, &info));
    return info.nvrtc_version;
}

/* ---- Types ---- */

TEST(each_kind_of_type_is_recognised)
{
    static const struct {
        const char *written, *spelling; /* NULL: as written */
        uint32_t type, size, alignment, pointee_size, pointee_alignment;
    } rows[] = {
        {"bool", NULL, KILN_TYPE_BOOL, 1, 1, 0, 0},
        {"char", NULL, KILN_TYPE_CHAR, 1, 1, 0, 0},
        {"const unsigned short", "unsigned short", KILN_TYPE_UINT16, 2, 2, 0, 0},
        {"size_t", "unsigned long", KILN_TYPE_UINT64, 8, 8, 0, 0},
        {"long long", NULL, KILN_TYPE_INT64, 8, 8, 0, 0},
        {"double", NULL, KILN_TYPE_FLOAT64, 8, 8, 0, 0},
        {"__half", NULL, KILN_TYPE_FLOAT16, 2, 2, 0, 0},
        {"__nv_bfloat162", NULL, KILN_TYPE_BFLOAT16 | KILN_TYPE_X2, 4, 4, 0, 0},
        {"__nv_fp8_e4m3", NULL, KILN_TYPE_FLOAT8_E4M3, 1, 1, 0, 0},
        {"__nv_fp8x4_e5m2 *", NULL, KILN_TYPE_FLOAT8_E5M2 | KILN_TYPE_X4 | POINTER, 8, 8, 4, 4},
        {"uint3", NULL, KILN_TYPE_UINT32 | KILN_TYPE_X3, 12, 4, 0, 0},
        {"const float4 *__restrict__", "const float4 *", KILN_TYPE_FLOAT32 | KILN_TYPE_X4 | TO_CONST, 8, 8, 16, 16},
        {"lib::complex<double>", NULL, KILN_TYPE_FLOAT64 | KILN_TYPE_X2 | KILN_TYPE_COMPLEX, 16, 8, 0, 0},
        {"void *", NULL, KILN_TYPE_VOID | POINTER, 8, 8, 0, 0},
        {"volatile int *", NULL, KILN_TYPE_INT32 | POINTER, 8, 8, 4, 4},
        {"const float *const *", "const float * const *", KILN_TYPE_ADDRESS | TO_CONST, 8, 8, 8, 8},
        {"float (*)(int)", NULL, KILN_TYPE_OTHER | POINTER | KILN_TYPE_CONST, 8, 8, 0, 0},
        {"Mode", NULL, KILN_TYPE_UINT8, 1, 1, 0, 0},
        {"Mode *", NULL, KILN_TYPE_UINT8 | POINTER, 8, 8, 1, 1},
        {"Row", NULL, KILN_TYPE_OTHER, 32, 16, 0, 0},
        {"const Row *", NULL, KILN_TYPE_OTHER | TO_CONST, 8, 8, 32, 16},
        {"Opaque *", NULL, KILN_TYPE_OTHER | POINTER, 8, 8, 0, 0},
        {"Broken<int> *", NULL, KILN_TYPE_OTHER | POINTER, 8, 8, 0, 0},
    };
    const char *list = "";
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        list = scratch_printf("%s%s%s", list, i ? ", " : "", rows[i].written);
    kiln_code code = build(SOURCE(scratch_printf("#include <cuda_fp8.h>\n"
                                                 "namespace lib { template <class T> struct complex { T re, im; }; }\n"
                                                 "enum class Mode : unsigned char { on };\n"
                                                 "struct alignas(16) Row { double a[3]; };\n"
                                                 "struct Opaque;\n"
                                                 "template <class T> struct Broken { typename T::type member; };\n"
                                                 "extern \"C\" __global__ void k(%s) {}",
                                                 list)),
                           "k");
    assert_int_equal(code.parameter_count, COUNT_OF(rows));
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        assert_string_equal(code.parameters[i].spelling, rows[i].spelling ? rows[i].spelling : rows[i].written);
        assert_int_equal(code.parameters[i].type, rows[i].type);
        assert_int_equal(code.parameters[i].size, rows[i].size);
        assert_int_equal(code.parameters[i].alignment, rows[i].alignment);
        if (rows[i].type == (KILN_TYPE_OTHER | TO_CONST) && nvrtc_version() < 12040)
            continue;
        assert_int_equal(code.parameters[i].pointee_size, rows[i].pointee_size);
        assert_int_equal(code.parameters[i].pointee_alignment, rows[i].pointee_alignment);
    }
}

static const char many_kernels[] =
    "struct P { const float *p; int n; };\n"
    "__device__ int counter;\n"
    "static __device__ __noinline__ int next() { return ++counter; }\n"
    "extern \"C\" __global__ void __launch_bounds__(64) plain(const float *in, P p) { counter = *in + p.n; }\n"
    "namespace a { namespace b { extern \"C\" { __global__ void inner(short s) { counter = s; } } } }\n"
    "namespace { __global__ void hidden(int *out) { *out = next(); } }\n"
    "static __global__ void none() {}\n"
    "__global__ void twice(int *i) {}\n"
    "__global__ void twice(float *f, char c) {}\n"
    "#ifdef ABSENT\n"
    "__global__ void absent(Unknown u) {}\n"
    "#endif\n"
    "template <class T> struct Box { typedef T type; };\n"
    "namespace a { template <class B> __global__ void dependent(typename B::type *out, unsigned n) { *out = n; } }\n"
    "template <class... T> __global__ void pack(T... all) {}\n"
    "#define MAKE(name) extern \"C\" __global__ void name(double *d, int) {}\n"
    "MAKE(made) // and no line end \\";

TEST(every_form_of_kernel_tells_its_parameters)
{
    const char *const rows[][2] = {
        {"plain", "const float *|in|8, P|p|16"},
        {"inner", "short|s|2"},
        {"hidden", "int *|out|8"},
        {"none", ""},
        {"(void (*)(float *, char))twice", "float *|f|8, char|c|1"},
        {"_Z5twicePi", "int *|i|8"},
        {"a::dependent<Box<double>>", "double *|out|8, unsigned int|n|4"},
        {"pack<int, P>", "int||4, P||16"},
        {"made", "double *||8, int||4"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        kiln_kernel *kernel = kernel_in(program_of(SOURCE(many_kernels)), rows[i][0]);
        assert_string_equal(describe(code_of(kernel, ARCH)), rows[i][1]);
        assert_string_equal(describe(code_of(kernel, "compute_80")), rows[i][1]);
    }
}

/* ---- Fields ---- */

static const char *describe_field(const kiln_field *field)
{
    const char *text = scratch_printf("%s %s@%u", field->value.spelling, field->value.name, field->offset);
    if (field->flags & KILN_FIELD_ARRAY)
        text = scratch_printf("%s[%u]", text, field->count);
    for (uint32_t i = 0; i < field->field_count; i++)
        text = scratch_printf("%s%s%s%s", text, i ? "; " : " {", describe_field(&field->fields[i]),
                              i + 1 == field->field_count ? "}" : "");
    return scratch_printf("%s%s", text, field->flags & KILN_FIELD_PARTIAL ? " partial" : "");
}

TEST(one_compile_tells_the_fields_of_every_kind_of_struct)
{
    static const char source[] =
        "#include <array>\n"
        "#define SIZES(name) int name##_rows, name##_columns;\n"
        "struct Base { using index = long; const float *__restrict__ q; index stride; };\n"
        "typedef struct { short cells[2][3]; bool flag = true; } Inner;\n"
        "struct Derived : Base { union { int i; float g; }; Inner in; float *outs[2]; static const int k = 3;\n"
        "    enum Mode : char { A } mode; __device__ int method() { return 1; } };\n"
        "template <class T, int N> struct alignas(sizeof(T) * N) Pack { T lane[N]; };\n"
        "template <class T> struct Traits { struct Params { T scale; SIZES(a) alignas(16) float2 point; }; };\n"
        "struct Bits { int whole; unsigned few : 3; };\n"
        "class Hides { char secret; public: char open; };\n"
        "class Gap { public: char open; private: char secret; public: int last; };\n"
        "struct Shape { dim3 size; std::array<int, 2> pads; };\n"
        "struct Node { Node *next; int (*call)(int); };\n"
        "struct Empty {};\n"
        "struct Tagged { enum { A, B } tag; union { float f; int i; } u; };\n"
        "__global__ void derived(Derived d) {}\n"
        "__global__ void packs(Pack<float, 4> *p) {}\n"
        "__global__ void rows(float (*r)[4]) {}\n"
        "__global__ void table(const float *const *t) {}\n"
        "template <class T> __global__ void dependent(typename Traits<T>::Params p) {}\n"
        "template <class T> __global__ void any(T x) {}\n";
    const char *const rows[][2] = {
        {"derived",
         "Derived d@0 {const float * q@0; long stride@8; float g@16; int i@16; Inner in@20 {short cells@0[6]; "
         "bool flag@12}; float * outs@40[2]; Derived::Mode mode@56}"},
        {"packs", "Pack<float, 4> * p@0 {Pack<float, 4> @0 {float lane@0[4]}}"},
        {"rows", "float (*) [4] @0 {float @0[4]}"},
        {"table", "const float * const * t@0 {const float * @0}"},
        {"dependent<double>",
         "Traits<double>::Params p@0 {double scale@0; int a_rows@8; int a_columns@12; float2 point@16}"},
        {"any<Bits>", "Bits x@0 {int whole@0} partial"},
        {"any<Hides>", "Hides x@0 {char open@1} partial"},
        {"any<Gap>", "Gap x@0 {char open@0; int last@4} partial"},
        {"any<Node>", "Node x@0 {Node * next@0 {Node @0 {Node * next@0; int (*)(int) call@8}}; int (*)(int) call@8}"},
        {"any<Empty>", "Empty x@0"},
        {"any<Tagged>", "Tagged x@0 {int tag@0; __kiln_probe::unnamed<4ull, 4ull> u@4 {float f@0; int i@0}}"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        kiln_code code = build(SOURCE(source), rows[i][0]);
        assert_non_null(code.fields);
        assert_string_equal(describe_field(code.fields), rows[i][1]);
    }
    assert_int_equal(build(SOURCE(source), "packs").parameters->pointee_alignment, 16);
    const kiln_field *shape = build(SOURCE(source), "any<Shape>").fields;
    assert_true(shape->field_count == 2 && shape->fields[0].field_count == 3 && shape->fields[1].fields->count == 2);
    assert_null(build(SOURCE("struct Unused { int a; }; __global__ void k(float *x, int n) {}"), "k").fields);
}

TEST(pointee_that_cannot_be_instantiated_costs_only_the_fields)
{
    kiln_code code = build(SOURCE("template <class T> struct Tag { static_assert(sizeof(T) == 0, \"\"); };\n"
                                  "extern \"C\" __global__ void k(Tag<int> *tag, short n) {}"),
                           "k");
    assert_string_equal(describe(code), "Tag<int> *|tag|8, short|n|2");
    assert_string_equal(code.log, "");
}

TEST(a_variable_whose_fields_cannot_be_told_costs_no_parameter_its_own)
{
    kiln_code code = build(SOURCE("template <class T> struct Tag { static_assert(sizeof(T) == 0, \"\"); };\n"
                                  "typedef Tag<int> *Handle; __device__ Handle handle;\n"
                                  "struct Pair { int a, b; }; __global__ void k(Pair pair) {}"),
                           "k");
    assert_non_null(code.fields);
    assert_int_equal(code.fields->field_count, 2);
}

TEST(constant_of_every_kind_has_its_value)
{
    kiln_program *program =
        program_of(SOURCE("template <int N> struct Traits { static constexpr int kSize = 3 * N; };\n"
                          "enum class Mode { A = -2 };\n#define TILE 32\nconstexpr float kScale = 0.1f;"));
    static const struct {
        const char *text;
        uint32_t type;
        int64_t integer;
        double real;
    } rows[] = {{"Traits<128>::kSize", KILN_TYPE_UINT64, 384, 0}, {"Mode::A", KILN_TYPE_INT64, -2, 0},
                {"TILE > sizeof(long)", KILN_TYPE_BOOL, 1, 0},    {"~0ull", KILN_TYPE_UINT64, -1, 0},
                {"kScale", KILN_TYPE_FLOAT64, 0, (double)0.1f},   {"-1.5e300", KILN_TYPE_FLOAT64, 0, -1.5e300},
                {"3e-308", KILN_TYPE_FLOAT64, 0, 3e-308},         {"0.0", KILN_TYPE_FLOAT64, 0, 0}};
    kiln_constant constant = {.struct_size = sizeof constant};
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        assert_ok(kiln_program_constant(program, ARCH, rows[i].text, &constant));
        assert_int_equal(constant.type, rows[i].type);
        assert_int_equal(constant.integer, rows[i].integer);
        assert_memory_equal(&constant.real, &rows[i].real, sizeof(double));
    }
    assert_fails(kiln_program_constant(program, ARCH, "kMissing", &constant), KILN_ERROR_COMPILE,
                 "\"kMissing\" is undefined");
    assert_fails(kiln_program_constant(program, ARCH, "1)), 2> //", &constant), KILN_ERROR_INVALID, "one expression");
    kiln_program_release(program);
}

TEST(c_kernel_tells_its_parameters_from_a_header_and_from_a_macro_with_two_definitions)
{
    kiln_header header = {.name = "h.h",
                          .text = "namespace n { extern \"C\" __global__ void from_header(short *s) {} }"};
    assert_string_equal(describe(build(SOURCE("#include <h.h>", .headers = &header, .header_count = 1), "from_header")),
                        "short *|s|8");
    const char *source = "#if __CUDA_ARCH__ >= 900\n#define MAKE(name) extern \"C\" __global__ void name(double *) {}\n"
                         "#else\n#define MAKE(name) extern \"C\" __global__ void name(float *) {}\n#endif\n"
                         "MAKE(made)\n";
    kiln_kernel *kernel = kernel_in(program_of(SOURCE(source)), "made");
    assert_string_equal(describe(code_of(kernel, "sm_90")), "double *||8");
    assert_string_equal(describe(code_of(kernel, "sm_80")), "float *||8");
}

TEST(a_file_written_for_nvcc_tells_them_too)
{
    kiln_code code = build(SOURCE("#include <vector>\n"
                                  "extern \"C\" __global__ void k(float *x, int n) { *x = n; }\n"
                                  "int main() { std::vector<float> v(1); k<<<1, 1>>>(v.data(), 1); }\n"),
                           "k");
    assert_string_equal(describe(code), "float *|x|8, int|n|4");
}

TEST(each_kernel_of_a_batch_has_its_own)
{
    const char *source = "template <class T> struct Box { typedef T type; };\n"
                         "template <class T> __global__ void k(typename Box<T>::type *p) { *p = 1; }";
    kiln_kernel *kernels[] = {kernel_in(program_of(SOURCE(source)), "k<int>"),
                              kernel_in(program_of(SOURCE(source)), "k<float>")};
    code_of(kernel_in(program_of(SOURCE(source)), "k<char>"), ARCH);
    rig_start_together(&rig, kernels, 2, ARCH);
    assert_ptr_equal(code_of(kernels[0], ARCH).data, code_of(kernels[1], ARCH).data);
    assert_string_equal(describe(code_of(kernels[0], ARCH)), "int *|p|8");
    assert_string_equal(describe(code_of(kernels[1], ARCH)), "float *|p|8");
}

/* The two fragments have the same code, so only their types keep the links apart in the store. */
TEST(a_link_keeps_its_fragments_types)
{
    nvrtc_version();
    if (!rig.cache->scheduler->toolkit->linker_path)
        skip();
    kiln_cache_destroy(rig.cache);
    rig_open_on(&rig, 1, scratch_path("cache"));
    for (int i = 0; i < 4; i++) {
        const char *type = i % 2 ? "int" : "float";
        kiln_program *linked;
        kiln_fragment fragment = {
            .program = program_of(SOURCE(scratch_printf("extern \"C\" __global__ void k(%s *p) {}", type)))};
        kiln_link_desc link = {.struct_size = sizeof link, .fragments = &fragment, .fragment_count = 1};
        link.flags = i / 2 ? KILN_LINK_LTO : 0;
        assert_ok(kiln_program_link(rig.cache, &link, &linked));
        kiln_program_release(fragment.program);
        assert_string_equal(describe(code_of(kernel_in(linked, "k"), ARCH)), scratch_printf("%s *|p|8", type));
    }
}

TEST(code_with_no_signatures_tells_what_its_symbols_do)
{
    kiln_code code = build(SOURCE("struct P { int a[3]; }; __global__ void k(const float *, P) {}"), "k");
    struct image *image;
    struct parameters found;
    assert_ok(image_create(&(struct image){.kind = code.kind, .code = code.data, .code_size = code.size}, &image));
    assert_ok(parameters_read(image, code.symbol, &found));
    code.parameters = parameters_list(&found);
    assert_string_equal(describe(code), "const float *||8, P||12");
    assert_int_equal(code.parameters[0].type, KILN_TYPE_FLOAT32 | TO_CONST);
    assert_int_equal(code.parameters[1].type, KILN_TYPE_UNKNOWN);
    parameters_free(&found);
    image_release(image);
}

TEST(arguments_fit_by_the_documented_rules)
{
    const uint32_t f = KILN_TYPE_FLOAT32, i = KILN_TYPE_INT32, u = KILN_TYPE_UINT32;
    const uint32_t rows[][3] = {
        {i, u, true},
        {i, f, false},
        {i, KILN_TYPE_INT64, false},
        {f | KILN_TYPE_X2, f | KILN_TYPE_X2 | KILN_TYPE_COMPLEX, true},
        {f | KILN_TYPE_X2, KILN_TYPE_FLOAT64, false},
        {KILN_TYPE_CHAR, KILN_TYPE_UINT8, true},
        {KILN_TYPE_BOOL, KILN_TYPE_CHAR, false},
        {KILN_TYPE_OTHER, f, true},
        {f | POINTER, f | KILN_TYPE_X4 | TO_CONST, true},
        {f | TO_CONST, f | POINTER, false},
        {i | POINTER, u | POINTER, false},
        {f | POINTER, KILN_TYPE_ADDRESS | POINTER, false},
        {KILN_TYPE_FLOAT16 | POINTER, KILN_TYPE_BFLOAT16 | POINTER, false},
        {KILN_TYPE_VOID | POINTER, f | POINTER, true},
        {POINTER, f | POINTER, true},
        {KILN_TYPE_UINT64, f | POINTER, true},
        {KILN_TYPE_INT64, f | POINTER, false},
        {f | POINTER, KILN_TYPE_UINT64, false},
        {f | POINTER, KILN_TYPE_UNKNOWN, true},
    };
    for (size_t row = 0; row < COUNT_OF(rows); row++) {
        assert_int_equal(type_fits(rows[row][0], rows[row][1]), rows[row][2]);
        assert_true(rows[row][2] || !type_fits_plainly(rows[row][0], rows[row][1]));
    }
}

/* ---- Asking does no harm ---- */

/* The macro spoils the probe, so that the second program is compiled without it. */
TEST(the_code_and_the_log_are_the_same_as_without_asking)
{
    if (nvrtc_version() < 12080)
        skip(); /* it crashes on this source without the probe */
    const char *seed = nvrtc_version() >= NVRTC_WITH_SEED ? "--frandom-seed=1" : "-DSEED";
    const char *quiet = "-diag-suppress=177"; /* of a static kernel that nothing but the probe refers to */
    const char *const options[] = {"-DPLAIN", "-lineinfo", "-G", "-std=c++11", "-default-device"};
    const char *source = scratch_printf("__global__ void warns() { 1; }\n%s", many_kernels);
    const char *const names[] = {"plain", "a::dependent<Box<int>>"};
    for (size_t i = 0; i < COUNT_OF(options) * 2; i++) {
        kiln_code with = build(SOURCE(source, OPTIONS(seed, quiet, options[i / 2], "-D__kOther=)")), names[i % 2]);
        kiln_code without = build(SOURCE(source, OPTIONS(seed, quiet, options[i / 2], "-D__kFacts=)")), names[i % 2]);
        if (nvrtc_version() >= 13000 || strcmp(options[i / 2], "-G") != 0)
            assert_true(with.parameters[0].type & KILN_TYPE_ELEMENT_MASK);
        assert_false(without.parameters[0].type & KILN_TYPE_ELEMENT_MASK);
        assert_contains(with.log, "no effect");
        assert_string_equal(with.log, without.log);
        assert_int_equal(with.size, without.size);
        /* An older NVRTC names what is internal at random. */
        if (nvrtc_version() >= NVRTC_WITH_SEED)
            assert_memory_equal(with.data, without.data, with.size);
    }
}

TEST(so_is_the_code_for_a_link)
{
    if (nvrtc_version() < NVRTC_WITH_SEED)
        skip();
    kiln_program *with = program_of(SOURCE(many_kernels, OPTIONS("--frandom-seed=1", "-D__kOther=)")));
    kiln_program *without = program_of(SOURCE(many_kernels, OPTIONS("--frandom-seed=1", "-D__kFacts=)")));
    for (uint32_t kind = KILN_CODE_CUBIN; kind <= KILN_CODE_LTO_IR; kind++) {
        kiln_code first = {.struct_size = sizeof first}, second = first;
        assert_ok(kiln_program_code(with, ARCH, kind, &first));
        assert_ok(kiln_program_code(without, ARCH, kind, &second));
        assert_int_equal(first.size, second.size);
        assert_memory_equal(first.data, second.data, first.size);
    }
    kiln_program_release(with);
    kiln_program_release(without);
}

TEST(what_the_probe_cannot_follow_still_compiles)
{
    assert_string_equal(describe(build(SOURCE("__global__ void k(int *p) {}", OPTIONS("-std=c++03")), "k")),
                        "int *|p|8");
    assert_string_equal(describe(build(SOURCE("__global__ void k(int *p) {}\n#define template )"), "k")), "int *|p|8");
    assert_string_equal(describe(build(SOURCE("__global__ void k(int *p) {}\n#define k 1"), "k")), "int *|p|8");
    kiln_code code = build(SOURCE("[[deprecated]] __global__ void k(int *p) {}"), "k");
    assert_string_equal(code.log, "");
}

TEST(what_does_not_compile_without_the_probe_does_not_with_it)
{
    const char *const endings[] = {"template <class T>", "extern \"C\"", "static", "namespace open {",
                                   "__device__ int x =", "/*",           "#if 0"};
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        kiln_program *program = program_of(SOURCE(scratch_printf("__global__ void k(int) {}\n%s", endings[i])));
        assert_fails(kiln_kernel_compile(kernel_in(program, "k"), ARCH), KILN_ERROR_COMPILE, "error");
        assert_null(strstr(kiln_error_message(), "__kiln_probe"));
    }
}

/* ---- Resources and lists ---- */

TEST(resources_are_those_that_ptxas_reports)
{
    const char *source = "extern \"C\" __global__ void k(int *p, int n) {\n"
                         "    __shared__ int s[100]; int l[500];\n"
                         "    for (int i = 0; i < n; i++) l[i] = p[i] * i;\n"
                         "    l[*p] = 1; s[n] = l[n]; __syncthreads(); *p = s[threadIdx.x]; }\n";
    kiln_kernel *kernel = kernel_in(program_of(SOURCE(source, OPTIONS("--ptxas-options=-v"))), "k");
    const char *const archs[] = {"sm_75", "sm_90", nvrtc_version() >= 12080 ? "sm_120" : "sm_86"};
    for (size_t i = 0; i < COUNT_OF(archs); i++) {
        kiln_code code = code_of(kernel, archs[i]);
        assert_contains(code.log, scratch_printf("Used %d registers", (int)code.registers));
        assert_int_equal(code.local_bytes, 2000);
        assert_int_equal(code.shared_bytes, 400);
    }
    assert_int_equal(code_of(kernel, "compute_80").registers, 0);
}

static const char *list_of(const kiln_program_desc *desc)
{
    const kiln_kernel_name *names, *again;
    size_t count;
    const char *text = "";
    kiln_program *program = program_of(desc);
    assert_ok(kiln_program_kernels(program, ARCH, &names, &count));
    assert_ok(kiln_cache_trim(rig.cache));
    assert_ok(kiln_program_kernels(program, ARCH, &again, &count));
    assert_ptr_equal(names, again);
    for (size_t i = 0; i < count; i++) {
        text = scratch_printf("%s %s%s", text, names[i].name, names[i].flags & KILN_KERNEL_TEMPLATE ? "<>" : "");
        if (!names[i].flags)
            code_of(kernel_in(program_of(desc), names[i].name), ARCH);
    }
    kiln_program_release(program);
    return text;
}

TEST(a_program_lists_its_kernels_by_names_that_get_them)
{
    assert_string_equal(list_of(SOURCE(many_kernels)),
                        " _Z5twicePfc _Z5twicePi a::dependent<> hidden inner made none pack<> plain");
    assert_string_equal(list_of(SOURCE("__device__ int nothing;")), "");
    kiln_header header = {"k.h",
                          "template <class T> __global__ void k(T);\n"
                          "template <class T> __global__ void k(T) {}\n"
                          "template <class T> __global__ void k(T, T) {}\n"
                          "template <int N> __global__ void n() {}",
                          0};
    assert_string_equal(list_of(SOURCE("#include \"k.h\"\ntemplate __global__ void n<1>();", .headers = &header,
                                       .header_count = 1, .kernels = (const char *[]){"n<1 + 1>"}, .kernel_count = 1)),
                        " k<> n<> n<1+1> n<1>");

    const kiln_kernel_name *names;
    size_t count = 1;
    kiln_program *broken = program_of(SOURCE("__global__ void k() { oops; }"));
    assert_fails(kiln_program_kernels(broken, ARCH, &names, &count), KILN_ERROR_COMPILE, "oops");
    assert_int_equal(count, 0);
    kiln_program_release(broken);
}

TEST(ready_made_code_lists_its_kernels_and_tells_what_their_symbols_do)
{
    const char *source = "namespace a { template <class T, int N> __global__ void k(const T *) {} }\n"
                         "extern \"C\" __global__ void c(short) {}";
    const char *listed = "a::k<float, 2>";
    kiln_code code = build(KILN_PROGRAM_DESC(.source = source, .kernels = &listed, .kernel_count = 1), listed);
    const kiln_program_desc *desc = KILN_PROGRAM_DESC(.code = code.data, .code_size = code.size);
    assert_string_equal(list_of(desc), " a::k<float, 2> c");
    assert_string_equal(describe(build(desc, "a::k<float, 2>")), "const float *||8");
    assert_string_equal(describe(build(desc, "c")), "||2");
}

TEST(asking_does_not_move_a_names_line)
{
    const char *alone = "template <int> __global__ void k() {}";
    kiln_code beside = build(SOURCE(scratch_printf("%s __global__ void other(int) {}", alone)), "k<__LINE__>");
    assert_string_equal(beside.symbol, build(SOURCE(alone), "k<__LINE__>").symbol);
}

#define OWN_TEST(name) cmocka_unit_test_setup_teardown(name, setup, teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        OWN_TEST(asking_does_not_move_a_names_line),
        OWN_TEST(each_kind_of_type_is_recognised),
        OWN_TEST(every_form_of_kernel_tells_its_parameters),
        OWN_TEST(one_compile_tells_the_fields_of_every_kind_of_struct),
        OWN_TEST(pointee_that_cannot_be_instantiated_costs_only_the_fields),
        OWN_TEST(a_variable_whose_fields_cannot_be_told_costs_no_parameter_its_own),
        OWN_TEST(constant_of_every_kind_has_its_value),
        OWN_TEST(c_kernel_tells_its_parameters_from_a_header_and_from_a_macro_with_two_definitions),
        OWN_TEST(a_file_written_for_nvcc_tells_them_too),
        OWN_TEST(each_kernel_of_a_batch_has_its_own),
        OWN_TEST(a_link_keeps_its_fragments_types),
        OWN_TEST(code_with_no_signatures_tells_what_its_symbols_do),
        OWN_TEST(arguments_fit_by_the_documented_rules),
        OWN_TEST(the_code_and_the_log_are_the_same_as_without_asking),
        OWN_TEST(so_is_the_code_for_a_link),
        OWN_TEST(what_the_probe_cannot_follow_still_compiles),
        OWN_TEST(what_does_not_compile_without_the_probe_does_not_with_it),
        OWN_TEST(resources_are_those_that_ptxas_reports),
        OWN_TEST(a_program_lists_its_kernels_by_names_that_get_them),
        OWN_TEST(ready_made_code_lists_its_kernels_and_tells_what_their_symbols_do),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
