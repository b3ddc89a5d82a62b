/* An address that passes from one module to another means the same there, or the kernel is refused. */
#include "rigs/driver/rig.h"

#include "base/file.h"
#include "base/table.h"
#include "rigs/driver/nvcc.h"
#include "store/entry.h"
#include "support/scratch.h"

#include <fcntl.h>
#include <glob.h>
#include <stdio.h>

#define CONST_TABLE "extern __device__ const int table[4] = {10, 11, 12, 13};\n"
#define CONSTANT_TABLE "__constant__ int table[4] = {10, 11, 12, 13};\n"

/* Each takes a buffer, with a result and then a pointer. */
#define KERNELS                                                                                                        \
    "#define SLOT (*(const int **)(o + 2))\n"                                                                          \
    "__device__ __noinline__ int at(const int *p, int i) { return p[i]; }\n"                                           \
    "template <int> __global__ void peek(int *o, int i) { *o = at(table, i); }\n"                                      \
    "template <int> __global__ void lend(int *o, int i) { *o = SLOT == table + i; SLOT = table + i; }\n"               \
    "template <int> __global__ void follow(int *o, int) { *o = *SLOT; }\n"                                             \
    "template <int> __global__ void place(int *o, int) { *o = SLOT - table; }\n"

enum { UNLINKED = -1 };
static const int ways[] = {UNLINKED, 0, KILN_LINK_LTO};

static CUdeviceptr buffer;
static kiln_program *links[16];
static size_t link_count;

static int setup(void **state)
{
    int result = rig_setup(state);
    CU(cuMemAlloc(&buffer, 64));
    CU(cuMemsetD32(buffer, 0, 16));
    return result;
}

static int teardown(void **state)
{
    while (link_count > 0)
        kiln_program_release(links[--link_count]);
    CU(cuMemFree(buffer));
    return rig_teardown(state);
}

static kiln_fragment source(const char *text)
{
    return (kiln_fragment){.program = program_of(KILN_PROGRAM_DESC(.source = text))};
}

static kiln_program *link_of(kiln_fragment first, kiln_fragment second, uint64_t flags)
{
    kiln_fragment fragments[] = {first, second};
    assert_ok(kiln_program_link(cache, KILN_LINK_DESC(.fragments = fragments, .fragment_count = 2, .flags = flags),
                                &links[link_count]));
    return links[link_count++];
}

static kiln_program *built(const char *text, int way)
{
    return way == UNLINKED ? source(text).program
                           : link_of(source(text), source("__device__ int spare;"), (uint64_t)way);
}

static kiln_status run(kiln_program *program, const char *name, int value)
{
    kiln_kernel *kernel;
    assert_ok(kiln_kernel_get(program, name, &kernel));
    kiln_status status = launch_put(kernel, CONFIG(), (int *)buffer, value);
    kiln_kernel_release(kernel);
    return status;
}

/* The simulator runs no code. */
static void assert_gives(kiln_program *program, const char *name, int value, int expected)
{
    assert_ok(run(program, name, value));
    assert_int_equal(read_cell(primary, (int *)buffer), sim ? 0 : expected);
}

static void *address_in(kiln_program *program, const char *kernel)
{
    void *address;
    assert_ok(kiln_kernel_global(kernel_in(program, kernel), NULL, "table", &address, NULL));
    return address;
}

static void assert_no_module_stays(void)
{
    assert_ok(kiln_cache_trim(cache));
    assert_int_equal(stats_of(cache).modules, 0);
}

/* ---- Variables ---- */

static void check_table_has_one_address(kiln_program *program)
{
    assert_ok(run(program, "lend<1>", 2));
    assert_ok(kiln_cache_trim(cache));
    unsigned long bound = sim ? sim->calls("cuModuleLoadDataEx") : 0;
    assert_gives(program, "place<1>", 0, 2);
    assert_gives(program, "lend<2>", 2, 1);
    if (sim)
        assert_int_equal(sim->calls("cuModuleLoadDataEx"), bound + 2);
    assert_gives(program, "peek<1>", 1, 11);
    assert_gives(program, "follow<1>", 0, 12);
}

TEST(const_variable_has_one_address_where_that_matters)
{
    for (size_t i = 0; i < COUNT_OF(ways); i++)
        check_table_has_one_address(built(CONST_TABLE KERNELS, ways[i]));
}

TEST(host_gets_the_address_that_every_kernel_has_for_a_const_variable)
{
    kiln_program *program = built(CONST_TABLE KERNELS, UNLINKED);
    const int *last = (int *)address_in(program, "peek<1>") + 3;
    CU(cuMemcpyHtoD(buffer + 8, &last, sizeof last));
    assert_gives(program, "place<1>", 0, 3);
    assert_gives(program, "place<2>", 0, 3);
    assert_ptr_equal(address_in(program, "place<2>"), last - 3);
    assert_ptr_equal(address_in(program, "peek<2>"), last - 3);
}

TEST(table_that_is_only_read_and_passed_on_keeps_no_module)
{
    const char *user = "__device__ int at(const int *p, int i) { return p[i]; }";
    const char *kernel = "__device__ int at(const int *, int);\n"
                         "template <int> __global__ void peek(int *o, int i) { *o = at(table, i); }";
    kiln_program *programs[] = {
        built(CONST_TABLE KERNELS, UNLINKED), built(CONSTANT_TABLE KERNELS, UNLINKED),
        link_of(source(scratch_printf(CONST_TABLE "%s", kernel)), source(user), 0),
        link_of(source(scratch_printf(CONSTANT_TABLE "%s", kernel)), source(user), 0),
        link_of(source(scratch_printf(CONSTANT_TABLE "%s", kernel)), source(user), KILN_LINK_LTO)};
    for (size_t i = 0; i < COUNT_OF(programs); i++) {
        assert_gives(programs[i], "peek<1>", 1, 11);
        assert_gives(programs[i], "peek<2>", 2, 12);
    }
    assert_no_module_stays();
}

static void check_constant_is_refused(kiln_program *program)
{
    assert_gives(program, "peek<1>", 1, 11);
    assert_ok(run(program, "lend<1>", 2));
    assert_ok(kiln_cache_trim(cache));
    assert_gives(program, "lend<1>", 2, 1);
    assert_gives(program, "follow<1>", 0, 12);
    assert_fails(run(program, "place<1>", 0), KILN_ERROR_LIMIT, "table is __constant__, so it has another address");
    assert_fails(run(program, "lend<2>", 2), KILN_ERROR_LIMIT, "list the instantiations");
}

TEST(constant_is_refused_to_a_second_module_in_which_its_address_matters)
{
    for (size_t i = 0; i < COUNT_OF(ways); i++)
        check_constant_is_refused(built(CONSTANT_TABLE KERNELS, ways[i]));
    check_constant_is_refused(built("__constant__ const int table[4] = {10, 11, 12, 13};\n" KERNELS, UNLINKED));
}

TEST(constant_is_refused_to_a_lender_that_comes_second_and_served_in_one_module)
{
    kiln_program *program = built(CONSTANT_TABLE KERNELS, UNLINKED);
    assert_ok(run(program, "place<1>", 0));
    assert_ok(run(program, "place<2>", 0));
    assert_fails(run(program, "lend<1>", 2), KILN_ERROR_LIMIT, "compare unequal");

    program = program_of(KILN_PROGRAM_DESC(.source = CONSTANT_TABLE KERNELS,
                                           .kernels = (const char *[]){"lend<1>", "place<1>"}, .kernel_count = 2));
    assert_ok(run(program, "lend<1>", 2));
    assert_gives(program, "place<1>", 0, 2);
    assert_gives(program, "peek<1>", 3, 13);
}

TEST(host_gets_the_address_of_a_constant_from_the_one_module_that_compares_it)
{
    kiln_program *program = built(CONSTANT_TABLE KERNELS, UNLINKED);
    assert_ok(run(program, "peek<1>", 0));
    assert_ok(run(program, "place<1>", 0));
    CU(cuMemsetD32((CUdeviceptr)address_in(program, "peek<1>"), 5, 4));
    assert_gives(program, "peek<1>", 1, 5);
    assert_fails(run(program, "place<2>", 0), KILN_ERROR_LIMIT, "compare unequal");

    program = program_of(KILN_PROGRAM_DESC(.source = CONSTANT_TABLE KERNELS, .name = "other"));
    assert_ok(run(program, "place<1>", 0));
    assert_ok(run(program, "place<2>", 0));
    assert_fails(kiln_kernel_global(kernel_in(program, "place<1>"), NULL, "table", NULL, NULL), KILN_ERROR_LIMIT,
                 "compare unequal");
}

TEST(address_that_a_variable_starts_with_is_that_of_the_first_module)
{
    const char *rest = "__device__ const int *cursor = table + 1;\n"
                       "template <int> __global__ void get(int *o, int) { *o = *cursor; }\n"
                       "template <int> __global__ void place(int *o, int) { *o = cursor - table; }\n";
    kiln_program *program = built(scratch_printf(CONST_TABLE "%s", rest), UNLINKED);
    assert_gives(program, "get<1>", 0, 11);
    assert_gives(program, "place<1>", 0, 1);
    program = built(scratch_printf(CONSTANT_TABLE "%s", rest), UNLINKED);
    assert_gives(program, "get<1>", 0, 11);
    assert_gives(program, "get<2>", 0, 11);
    assert_fails(run(program, "place<1>", 0), KILN_ERROR_LIMIT, "compare unequal");
}

TEST(address_is_followed_from_one_fragment_to_another)
{
    const char *kernels = CONSTANT_TABLE "__device__ void keep(const void *); __device__ int is_kept(const void *);\n"
                                         "__device__ int call_kept(); __device__ int seven() { return 7; }\n"
                                         "template <int> __global__ void lend(int *, int) { keep(table); }\n"
                                         "template <int> __global__ void ask(int *o, int) { *o = is_kept(table); }\n"
                                         "template <int> __global__ void give(int *, int) { keep((void *)seven); }\n"
                                         "template <int> __global__ void call(int *o, int) { *o = call_kept(); }\n";
    const char *functions = "__device__ const void *kept; __device__ void keep(const void *p) { kept = p; }\n"
                            "__device__ int is_kept(const void *p) { return p == kept; }\n"
                            "__device__ int call_kept() { return ((int (*)())kept)(); }";
    for (uint64_t flags = 0; flags <= KILN_LINK_LTO; flags++) {
        kiln_program *program = link_of(source(kernels), source(functions), flags);
        assert_ok(run(program, "lend<1>", 0));
        assert_fails(run(program, "ask<1>", 0), KILN_ERROR_LIMIT, "compare unequal");
        assert_ok(run(program, "give<1>", 0));
        assert_fails(run(program, "call<1>", 0), KILN_ERROR_LIMIT, "means nothing in another module");
    }
}

/* ---- Functions ---- */

#define OPERATIONS                                                                                                     \
    "typedef int (*op)(); __device__ int seven() { return 7; } __device__ int eight() { return 8; }\n"                 \
    "#define SLOT (*(op *)(o + 2))\n"

TEST(comparing_a_functions_address_is_as_calling_it)
{
    for (size_t i = 0; i < COUNT_OF(ways); i++) {
        kiln_program *program =
            built(OPERATIONS "template <int> __global__ void keep(int *o, int i) { SLOT = i ? seven : eight; }\n"
                             "template <int> __global__ void ask(int *o, int) { *o = SLOT == seven; }\n"
                             "template <int> __global__ void is_set(int *o, int) { *o = SLOT != nullptr; }",
                  ways[i]);
        assert_ok(run(program, "keep<1>", 1));
        assert_gives(program, "is_set<1>", 0, 1);
        assert_fails(run(program, "ask<1>", 0), KILN_ERROR_LIMIT, "means nothing in another module");
    }
}

static void pass_own_address(kiln_program *program, const char *kernel)
{
    CU(cuMemcpyAsync(buffer + 8, (CUdeviceptr)address_in(program, kernel), 8, NULL));
}

TEST(functions_address_that_the_host_has_read_serves_only_its_own_module)
{
    const char *text = OPERATIONS "__device__ op table = seven;\n"
                                  "template <int> __global__ void call(int *o, int) { *o = SLOT(); }\n"
                                  "template <int> __global__ void idle(int *o, int i) { *o = i; }";
    kiln_program *program;
    for (size_t i = 0; i < COUNT_OF(ways); i++) {
        void *function;
        program = built(text, ways[i]);
        assert_ok(kiln_program_read(program, NULL, "table", &function, sizeof function, 0));
        assert_fails(run(program, "call<1>", 0), KILN_ERROR_LIMIT, "the host has read a function's address");
        assert_gives(program, "idle<1>", 3, 3);
    }

    program = program_of(KILN_PROGRAM_DESC(.source = text, .name = "other"));
    assert_ok(kiln_preload((kiln_kernel *[]){kernel_in(program, "call<2>")}, 1, NULL));
    pass_own_address(program, "call<1>");
    assert_gives(program, "call<1>", 0, 7);
    assert_fails(run(program, "call<2>", 0), KILN_ERROR_LIMIT, "read it from this kernel's variable");
    pass_own_address(program, "call<2>");
    assert_gives(program, "call<2>", 0, 7);

    program = program_of(KILN_PROGRAM_DESC(.source = text, .name = "read"));
    for (const char *const *name = (const char *[]){"call<1>", "call<2>", "call<1>", NULL}; *name; name++) {
        assert_ok(kiln_kernel_read(kernel_in(program, *name), NULL, "table", (void *)(buffer + 8), sizeof(void *), 0));
        assert_gives(program, *name, 0, 7);
    }
}

/* ---- Links with ready-made code ---- */

#define SHAPES                                                                                                         \
    "struct B { __device__ virtual int f() const { return 1; } };\n"                                                   \
    "struct D : B { __device__ int f() const { return 43; } };\n"                                                      \
    "typedef int (*op)();\n"

static const char library[] = SHAPES "__device__ int seven() { return 7; } __device__ op ops[] = {seven, seven};\n"
                                     "__device__ void make(B **o) { *o = new D; }\n"
                                     "__device__ int use(const B *b) { return b->f(); }\n"
                                     "__device__ void put(op *o, op f) { *o = f; }\n"
                                     "__device__ int at(const int *p, int i) { return p[i]; }\n"
                                     "__device__ void keep(const int **o, const int *p) { *o = p; }\n"
                                     "__device__ int twice(int i) { return 2 * i; }\n"
                                     "__device__ int same(const int *p, const int *q) { return p == q; }\n";

#define CALLERS                                                                                                        \
    SHAPES "__device__ void make(B **), put(op *, op); extern __device__ op ops[];\n"                                  \
           "__device__ int use(const B *), at(const int *, int), same(const int *, const int *);\n"                    \
           "__device__ void keep(const int **, const int *); __device__ int twice(int);\n"                             \
           "__device__ int eight() { return 8; }\n"                                                                    \
           "__device__ __noinline__ int use_here(const B *b) { return b->f(); }\n"                                     \
           "#define KERNEL(name) template <int> __global__ void name(int *o, int i)\n"                                 \
           "KERNEL(make_here) { *(B **)(o + 2) = new D; }   KERNEL(make_there) { make((B **)(o + 2)); }\n"             \
           "KERNEL(copy) { *(op *)(o + 2) = ops[i]; }       KERNEL(hand_over) { put((op *)(o + 2), eight); }\n"        \
           "KERNEL(ask_here) { *o = use_here(*(B **)(o + 2)); }  KERNEL(ask_there) { *o = use(*(B **)(o + 2)); }\n"    \
           "KERNEL(alone) { B b; D d; *o = use_here(i ? &b : &d); }\n"                                                 \
           "KERNEL(peek) { *o = at(table, i); }             KERNEL(lend) { *(const int **)(o + 2) = table; }\n"        \
           "KERNEL(read) { *o = twice(table[i]); }  KERNEL(lend_there) { keep((const int **)(o + 2), table); }\n"      \
           "KERNEL(compare) { *o = same(*(const int **)(o + 2), table); }\n"

/* A link with its own globals, which shares its code with the others. */
static kiln_program *link_with(const char *text, kiln_fragment ready, uint64_t flags)
{
    const char *name = scratch_printf("link %zu", link_count);
    return link_of((kiln_fragment){.program = program_of(KILN_PROGRAM_DESC(.source = text, .name = name))}, ready,
                   flags);
}

static void check_link_with(kiln_fragment ready, uint64_t flags)
{
    static const char *const pairs[][2] = {{"make_here<1>", "ask_there<1>"},
                                           {"make_there<1>", "ask_here<1>"},
                                           {"make_there<1>", "ask_there<1>"},
                                           {"copy<1>", "ask_here<1>"},
                                           {"hand_over<1>", "ask_here<1>"}};
    kiln_program *program;
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        program = link_with(CONSTANT_TABLE CALLERS, ready, flags);
        assert_ok(run(program, pairs[i][0], 0));
        assert_ok(kiln_cache_trim(cache));
        assert_fails(run(program, pairs[i][1], 0), KILN_ERROR_LIMIT, "means nothing in another module");
    }

    program = link_with(CONSTANT_TABLE CALLERS, ready, flags);
    assert_gives(program, "alone<1>", 0, 43);
    assert_gives(program, "alone<2>", 1, 1);
    assert_gives(program, "read<1>", 1, 22);
    assert_gives(program, "peek<1>", 1, 11);
    assert_gives(program, "read<2>", 2, 24);

    for (int i = 0; i < 2; i++) {
        program = link_with(CONSTANT_TABLE CALLERS, ready, flags);
        assert_ok(run(program, i ? "lend_there<1>" : "lend<1>", 0));
        assert_ok(kiln_cache_trim(cache));
        assert_gives(program, "read<1>", 1, 22);
        assert_fails(run(program, "compare<1>", 0), KILN_ERROR_LIMIT, "compare unequal");
    }

    program = link_with(CONSTANT_TABLE CALLERS, ready, flags);
    assert_ok(run(program, "compare<1>", 0));
    const int *known = address_in(program, "read<1>");
    CU(cuMemcpyHtoD(buffer + 8, &known, sizeof known));
    assert_gives(program, "compare<1>", 0, 1);
    assert_fails(run(program, "compare<2>", 0), KILN_ERROR_LIMIT, "compare unequal");

    program = link_with(CONST_TABLE CALLERS, ready, flags);
    assert_ok(run(program, "lend<1>", 0));
    assert_gives(program, "compare<1>", 0, 1);
}

static kiln_fragment read_out(uint32_t kind)
{
    kiln_code code = {.struct_size = sizeof code};
    assert_ok(kiln_program_code(source(library).program, NULL, kind, &code));
    return (kiln_fragment){.data = code.data, .size = code.size, .kind = kind};
}

TEST(link_with_a_cubin_lets_no_address_change_its_meaning)
{
    check_link_with(read_out(KILN_CODE_CUBIN), 0);
}

TEST(link_with_ptx_lets_no_address_change_its_meaning)
{
    check_link_with(read_out(KILN_CODE_PTX), 0);
}

TEST(link_with_a_library_and_lto_lets_no_address_change_its_meaning)
{
    struct bytes archive = nvcc(library, "-lib -rdc=true -arch=sm_@", "libshapes.a");
    check_link_with((kiln_fragment){.data = archive.data, .size = archive.size, .kind = KILN_CODE_LIBRARY},
                    KILN_LINK_LTO);
}

TEST(link_that_inlines_a_library_lets_no_address_change_its_meaning)
{
    struct bytes archive = nvcc(library, "-lib -rdc=true -gencode arch=compute_@,code=lto_@", "libinlined.a");
    check_link_with((kiln_fragment){.data = archive.data, .size = archive.size, .kind = KILN_CODE_LIBRARY},
                    KILN_LINK_LTO);
}

static kiln_program *link_with_cubin(const char *text, const char *ready)
{
    struct bytes cubin = nvcc(ready, "-cubin -rdc=true -arch=sm_@", "ready.cubin");
    return link_with(text, (kiln_fragment){.data = cubin.data, .size = cubin.size, .kind = KILN_CODE_CUBIN}, 0);
}

TEST(constant_that_only_ready_made_code_handles_has_one_address_or_is_refused)
{
    static const char *const owners[] = {CONSTANT_TABLE "__device__ const int *own(int i) { return table + i; }",
                                         CONSTANT_TABLE "__constant__ const int *rows[] = {table, table + 1};\n"
                                                        "__device__ const int *own(int i) { return rows[i]; }"};
    for (size_t i = 0; i < COUNT_OF(owners); i++) {
        kiln_program *program = link_with_cubin(
            "__device__ const int *own(int);\n"
            "template <int> __global__ void lend(int *o, int i) { *(const int **)(o + 2) = own(i); }\n"
            "template <int> __global__ void follow(int *o, int) { *o = **(const int **)(o + 2); }\n"
            "template <int> __global__ void ask(int *o, int i) { *o = *(const int **)(o + 2) == own(i); }",
            owners[i]);
        assert_ok(run(program, "lend<1>", 1));
        assert_ok(kiln_cache_trim(cache));
        assert_gives(program, "follow<1>", 0, 11);
        assert_fails(run(program, "ask<1>", 1), KILN_ERROR_LIMIT, "table is __constant__, so it has another address");
    }
}

TEST(pointer_that_a_ready_made_variable_starts_with_is_followed)
{
    const char *kernels = "template <int> __global__ void get(int *o, int) { *o = *cursor; }\n"
                          "template <int> __global__ void lend(int *o, int) { *(const int **)(o + 2) = cursor; }\n"
                          "template <int> __global__ void ask(int *o, int) { *o = *(const int **)(o + 2) == cursor; }\n"
                          "template <int> __global__ void place(int *o, int) { *o = cursor - table; }";
    for (int i = 0; i < 2; i++) {
        const char *space = i ? "__device__" : "__constant__";
        kiln_program *program = link_with_cubin(
            scratch_printf("extern __constant__ int table[4]; extern %s const int *cursor;\n%s", space, kernels),
            scratch_printf(CONSTANT_TABLE "%s const int *cursor = table + 1;", space));
        assert_ok(run(program, "lend<1>", 0));
        assert_gives(program, "get<1>", 0, 11);
        assert_gives(program, "get<2>", 0, 11);
        assert_fails(run(program, i ? "place<1>" : "ask<1>", 0), KILN_ERROR_LIMIT, "table is __constant__");
    }
}

TEST(pointer_to_a_constant_matters_only_if_it_gets_to_ready_made_code)
{
    const char *text =
        CONSTANT_TABLE "struct Span { int size; const int *data; }; __device__ int twice(int), first(const Span &);\n"
                       "extern __device__ int (*reader)(const int *);\n"
                       "__device__ __noinline__ int at(const int *p, int i) { return p[i]; }\n"
                       "template <int> __global__ void own(int *o, int i) { *o = twice(at(table, i)) + at(o, 1); }\n"
                       "template <int> __global__ void wrap(int *o, int i) { *o = first({4, table + i}); }\n"
                       "template <int> __global__ void indirect(int *o, int i) { *o = reader(table + i); }";
    const char *ready = "struct Span { int size; const int *data; }; __device__ int twice(int i) { return 2 * i; }\n"
                        "__device__ int first(const Span &s) { return *s.data; }\n"
                        "__device__ int get(const int *p) { return *p; } __device__ int (*reader)(const int *) = get;";
    kiln_program *program = link_with_cubin(text, ready);
    assert_gives(program, "own<1>", 1, 22);
    assert_gives(program, "own<2>", 2, 24);
    assert_gives(program, "wrap<1>", 1, 11);
    assert_fails(run(program, "wrap<2>", 0), KILN_ERROR_LIMIT, "PTX in its place");
    assert_fails(run(program, "indirect<1>", 0), KILN_ERROR_LIMIT, "table is __constant__");
}

TEST(kernels_that_launch_kernels_are_not_refused)
{
    kiln_program *program = built(CONSTANT_TABLE "__global__ void child(int *o, int i) { *o = table[i]; }\n"
                                                 "template <int> __global__ void k(int *o, int i) {\n"
                                                 "    child<<<1, 1>>>(o, i); }",
                                  UNLINKED);
    assert_gives(program, "k<1>", 1, 11);
    assert_gives(program, "k<2>", 2, 12);
}

/* ---- Code that was stored with fewer notes ---- */

static void hide_notes_in(const char *path, const char *prefix)
{
    struct buffer bytes = {0};
    struct reader body;
    assert_int_equal(file_read(AT_FDCWD, path, SIZE_MAX, &bytes, NULL), 0);
    assert_true(checksum_strip(bytes.data, bytes.size, &body));
    buffer_truncate(&bytes, body.size);
    for (char *at; (at = memmem(bytes.data, bytes.size, prefix, strlen(prefix)));)
        at[1] = '-';
    checksum_append(&bytes, 0);
    FILE *file = fopen(path, "wb");
    assert_true(file && fwrite(bytes.data, 1, bytes.size, file) == bytes.size && fclose(file) == 0);
    buffer_free(&bytes);
}

/* Stores the kernels, less their notes with this prefix, and gives the program in a cache that has only read them. */
static kiln_program *stored_without(const char *prefix, const char *text, const char *const *kernels)
{
    static int count;
    const char *directory = scratch_path(scratch_printf("older%d", count++));
    glob_t found;
    USE_CACHE(.directory = directory);
    for (kiln_program *program = built(text, UNLINKED); *kernels; kernels++)
        assert_ok(kiln_kernel_compile(kernel_in(program, *kernels), NULL));
    USE_CACHE(.directory = directory);
    assert_int_equal(glob(scratch_printf("%s/*/*.image", directory), 0, NULL, &found), 0);
    for (size_t i = 0; i < found.gl_pathc; i++)
        hide_notes_in(found.gl_pathv[i], prefix);
    globfree(&found);
    return built(text, UNLINKED);
}

static const char *const table_kernels[] = {"peek<1>", "peek<2>", "lend<1>", "lend<2>", "follow<1>", "place<1>", NULL};

/* Each is alone in its module, where the compiler sees no use for the function. */
static const char *const makers[] = {"make<1>", "store<1>", "copy<1>", "ask<1>", "idle<1>", NULL};
static const char makers_source[] =
    SHAPES "__device__ int seven() { return 7; } __device__ int eight() { return 8; }\n"
           "template <int> __device__ op ops[] = {seven, eight};\n"
           "template <int> __global__ void make(int *o, int) { *(B **)(o + 2) = new D; }\n"
           "template <int> __global__ void store(int *o, int) { *(op *)(o + 2) = seven; }\n"
           "template <int N> __global__ void copy(int *o, int i) { *(op *)(o + 2) = ops<N>[i]; }\n"
           "template <int> __global__ void ask(int *o, int) { *o = (*(B **)(o + 2))->f(); }\n"
           "template <int> __global__ void idle(int *o, int i) { *o = i; }\n";

static void check_function_is_refused(kiln_program *program, const char *maker)
{
    assert_ok(run(program, maker, 0));
    assert_ok(kiln_cache_trim(cache));
    assert_fails(run(program, "ask<1>", 0), KILN_ERROR_LIMIT, "means nothing in another module");
    assert_ok(run(program, "idle<1>", 0));
}

TEST(code_with_no_notes_lets_no_function_cross)
{
    for (size_t i = 0; i < 3; i++) {
        check_function_is_refused(stored_without("#uses ", makers_source, makers), makers[i]);
        assert_int_equal(stats_of(cache).compiles, 0);
    }
}

TEST(link_with_lto_lets_no_function_cross_though_it_leaves_none_out_of_line)
{
    for (size_t i = 0; i < 3; i++)
        check_function_is_refused(link_with(makers_source, source("__device__ int spare;"), KILN_LINK_LTO), makers[i]);
}

TEST(code_with_no_notes_has_one_address_for_a_const_variable)
{
    check_table_has_one_address(stored_without("#uses ", CONST_TABLE KERNELS, table_kernels));
    assert_int_equal(stats_of(cache).compiles, 0);
}

TEST(notes_that_do_not_tell_of_comparisons_are_read_for_the_worst)
{
    check_table_has_one_address(stored_without("#uses &", CONST_TABLE KERNELS, table_kernels));
    kiln_program *program = stored_without("#uses &", CONSTANT_TABLE KERNELS, table_kernels);
    assert_gives(program, "peek<1>", 1, 11);
    assert_gives(program, "peek<2>", 2, 12);
    assert_no_module_stays();
    assert_ok(run(program, "lend<1>", 0));
    assert_fails(run(program, "peek<1>", 0), KILN_ERROR_LIMIT, "compare unequal");
    assert_int_equal(stats_of(cache).compiles, 0);
}

#define ADDRESS_TEST(name) cmocka_unit_test_setup_teardown(name, setup, teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        ADDRESS_TEST(const_variable_has_one_address_where_that_matters),
        ADDRESS_TEST(host_gets_the_address_that_every_kernel_has_for_a_const_variable),
        ADDRESS_TEST(table_that_is_only_read_and_passed_on_keeps_no_module),
        ADDRESS_TEST(constant_is_refused_to_a_second_module_in_which_its_address_matters),
        ADDRESS_TEST(constant_is_refused_to_a_lender_that_comes_second_and_served_in_one_module),
        ADDRESS_TEST(host_gets_the_address_of_a_constant_from_the_one_module_that_compares_it),
        ADDRESS_TEST(address_that_a_variable_starts_with_is_that_of_the_first_module),
        ADDRESS_TEST(address_is_followed_from_one_fragment_to_another),
        ADDRESS_TEST(comparing_a_functions_address_is_as_calling_it),
        ADDRESS_TEST(functions_address_that_the_host_has_read_serves_only_its_own_module),
        ADDRESS_TEST(link_with_a_cubin_lets_no_address_change_its_meaning),
        ADDRESS_TEST(link_with_ptx_lets_no_address_change_its_meaning),
        ADDRESS_TEST(link_with_a_library_and_lto_lets_no_address_change_its_meaning),
        ADDRESS_TEST(link_that_inlines_a_library_lets_no_address_change_its_meaning),
        ADDRESS_TEST(constant_that_only_ready_made_code_handles_has_one_address_or_is_refused),
        ADDRESS_TEST(pointer_that_a_ready_made_variable_starts_with_is_followed),
        ADDRESS_TEST(pointer_to_a_constant_matters_only_if_it_gets_to_ready_made_code),
        ADDRESS_TEST(kernels_that_launch_kernels_are_not_refused),
        ADDRESS_TEST(code_with_no_notes_lets_no_function_cross),
        ADDRESS_TEST(link_with_lto_lets_no_function_cross_though_it_leaves_none_out_of_line),
        ADDRESS_TEST(code_with_no_notes_has_one_address_for_a_const_variable),
        ADDRESS_TEST(notes_that_do_not_tell_of_comparisons_are_read_for_the_worst),
    };
    return RIG_RUN(tests);
}
