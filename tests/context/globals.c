/* All of a program's kernels see one copy of each variable in each context. cache/writes.c has the host's writes. */
#include "rigs/driver/rig.h"

#include "rigs/driver/tables.h"
#include "support/scratch.h"

#include <stdlib.h>
#include <string.h>

static kiln_program *tables(void)
{
    return program_of(KILN_PROGRAM_DESC(.source = tables_source));
}

static void assert_writable_ones_are(kiln_program *program, const char *look, int value)
{
    for (int which = TABLE_DEVICE; which < TABLE_COUNT; which++)
        assert_int_equal(result_of(program, look, which), value);
}

static void check_kernels_share(kiln_program *program)
{
    assert_int_equal(result_of(program, "look<1>", TABLE_STATIC), table_first_value(TABLE_STATIC));
    result_of(program, "fill", 40);
    assert_writable_ones_are(program, "look<1>", 40);
    result_of(program, "raise_all<1>", 2);
    assert_writable_ones_are(program, "look<1>", 42);
    assert_writable_ones_are(program, "look<2>", 42);
}

static CUdeviceptr address_in(kiln_kernel *kernel, const char *name)
{
    void *address;
    assert_ok(kiln_kernel_global(kernel, NULL, name, &address, NULL));
    return (CUdeviceptr)address;
}

static int replay(CUgraphExec graph, CUstream stream, const int *cell)
{
    CU(cuGraphLaunch(graph, stream));
    return read_cell(primary, cell);
}

/* ---- However the kernels were built ---- */

TEST(instantiations_share_every_kind_of_variable_with_the_plain_kernels)
{
    check_kernels_share(tables());
}

TEST(kernels_built_for_a_debugger_share_them)
{
    check_kernels_share(
        program_of(KILN_PROGRAM_DESC(.source = tables_source, .options = (const char *[]){"-G"}, .option_count = 1)));
}

/* With no writer in the compile, NVRTC would fold the reads. */
TEST(static_local_is_shared_when_no_compile_both_reads_and_writes_it)
{
    kiln_program *program = program_of(KILN_PROGRAM_DESC(
            .source =
                "template <class T> __device__ T slot(bool set, T to) { static T a = 1; return set ? a = to : a; }\n"
                "struct S { __device__ static int &get() { static int b(2); return b; } };\n"
                "#define ONCE(name) static int name = 3\n"
                "inline __device__ int once(bool set) { ONCE(c); return set ? c = 30 : c; }\n"
                "template <bool W> __global__ void k(int *out, int) { *out = slot(W, 10) + once(W) + S::get(); }"));
    kiln_kernel *reader = kernel_in(program, "k<false>"), *writer = kernel_in(program, "k<true>");
    assert_int_equal(address_in(reader, "_ZZ4slotIiET_bS0_E1a"), address_in(writer, "_ZZ4slotIiET_bS0_E1a"));
    assert_int_equal(address_in(reader, "_ZZ4oncebE1c"), address_in(writer, "_ZZ4oncebE1c"));
    result_in(primary, writer, 0);
    if (!sim)
        assert_int_equal(result_in(primary, reader, 0), 42);
}

TEST(linked_kernels_share_them)
{
    uint64_t modes[] = {0, KILN_LINK_LTO};
    for (size_t i = 0; i < 2; i++) {
        kiln_fragment fragments[] = {{.program = tables()},
                                     {.program = program_of(KILN_PROGRAM_DESC(.source = "__device__ int other;"))}};
        kiln_program *program;
        assert_ok(kiln_program_link(
            cache, KILN_LINK_DESC(.fragments = fragments, .fragment_count = 2, .flags = modes[i]), &program));
        check_kernels_share(program);
        assert_ok(kiln_cache_trim(cache));
        assert_writable_ones_are(program, "look<3>", 42);
        kiln_program_release(program);
    }
}

TEST(kernels_that_are_ptx_share_them)
{
    const char *bundle = scratch_path("ptx.kiln"), *source = scratch_write("tables.cu", tables_source);
    skip_unless(!sim || system("command -v ptxas >/dev/null") == 0); /* NOLINT(cert-env33-c) */
    /* NOLINTNEXTLINE(cert-env33-c) */
    assert_int_equal(system(scratch_printf("\"$TEST_KILN\" bundle '%s' --arch compute_80 -o '%s' --kernel fill "
                                           "'look<1>' 'look<2>' 'raise_all<1>' >/dev/null 2>&1",
                                           source, bundle)),
                     0);
    USE_COLD_CACHE(.bundles = &(kiln_bundle){.path = bundle}, .bundle_count = 1, .nvrtc_path = scratch_path("none"));
    check_kernels_share(program_of(KILN_PROGRAM_DESC(.path = source)));
    assert_int_equal(stats_of(cache).compiles, 0);
}

TEST(variables_in_unnamed_namespaces_and_behind_pointers_are_shared)
{
    kiln_program *program = program_of(
        KILN_PROGRAM_DESC(.source = "namespace a { namespace { __device__ int cells[2]; } }\n"
                                    "__device__ int *second = &a::cells[1];\n"
                                    "template <int N> __global__ void set(int *, int value) { *second = value; }\n"
                                    "template <int N> __global__ void get(int *out, int) { *out = a::cells[N]; }"));
    kiln_kernel *get = kernel_in(program, "get<1>"), *set = kernel_in(program, "set<0>");
    assert_ok(kiln_preload((kiln_kernel *[]){get, set}, 2, NULL));
    result_in(primary, set, 7);
    if (!sim)
        assert_int_equal(result_in(primary, get, 0), 7);
    assert_int_equal(address_in(get, "a::cells"), address_in(set, "a::cells"));
}

static const char with_library[] =
    "#include <cuda/std/limits>\n#include <cuda/std/utility>\n"
    "__device__ int total;\n"
    "__device__ __noinline__ int at(const int &x, const int &y, int i) { return *(i ? &x : &y); }\n"
    "template <int N> __global__ void accrue(int *out, int i) {\n"
    "    *out = total += at(cuda::std::numeric_limits<int>::digits, *out, i); }";

static bool has_unused_constant(kiln_kernel *kernel)
{
    kiln_code code = {.struct_size = sizeof code};
    void *address;
    assert_ok(kiln_kernel_code(kernel, NULL, &code));
    const char *symbol = memmem(code.data, code.size, "8is_exactE", strlen("8is_exactE"));
    assert_non_null(symbol);
    while (symbol[-1])
        symbol--;
    return kiln_kernel_global(kernel, NULL, symbol, &address, NULL) == KILN_OK;
}

TEST(constants_of_a_library_are_hidden_from_the_driver_unless_a_kernel_uses_them)
{
    kiln_program *program = program_of(KILN_PROGRAM_DESC(.source = with_library));
    kiln_kernel *first = kernel_in(program, "accrue<1>"), *second = kernel_in(program, "accrue<2>");
    kiln_code code = {.struct_size = sizeof code};
    assert_int_equal(result_in(primary, first, 1), sim ? 0 : 31);
    assert_int_equal(result_in(primary, second, 1), sim ? 0 : 62);
    assert_int_equal(address_in(first, "total"), address_in(second, "total"));
    assert_ok(kiln_kernel_code(first, NULL, &code));
    assert_int_equal(has_unused_constant(first), memmem(code.data, code.size, ".nv.merc", 8) != NULL);
    if (!sim)
        return;
    sim->fail_calls("cuModuleLoadData", 0, 1, CUDA_ERROR_INVALID_IMAGE);
    assert_true(
        has_unused_constant(kernel_of(KILN_PROGRAM_DESC(.source = with_library, .name = "other"), "accrue<1>")));
}

TEST(each_context_has_its_own_copy)
{
    kiln_program *program = tables();
    CUcontext contexts[] = {primary, new_context(0), new_context(0)};
    for (int i = 0; i < 3; i++)
        result_in(contexts[i], kernel_in(program, "fill"), 100 + i);
    for (int i = 0; i < 3; i++)
        for (int which = TABLE_DEVICE; which < TABLE_COUNT; which++)
            assert_int_equal(result_in(contexts[i], kernel_in(program, "look<1>"), which), 100 + i);
}

TEST(program_with_another_name_has_a_private_copy_and_needs_no_compile)
{
    USE_CACHE(.directory = scratch_path("private"));
    kiln_program *first = program_of(KILN_PROGRAM_DESC(.source = tables_source, .name = "query 1"));
    kiln_program *second = program_of(KILN_PROGRAM_DESC(.source = tables_source, .name = "query 2"));
    result_of(first, "fill", 1);
    assert_writable_ones_are(first, "look<1>", 1);
    uint64_t compiles = stats_of(cache).compiles;
    result_of(second, "fill", 2);
    assert_writable_ones_are(second, "look<1>", 2);
    assert_writable_ones_are(first, "look<1>", 1);
    assert_int_equal(stats_of(cache).compiles, compiles);
}

TEST(threads_that_load_at_once_end_up_with_one_copy)
{
    need_simulator();
    kiln_program *program = tables();
    struct launcher first = {.kernel = kernel_in(program, "raise_all<1>"), .current = primary, .value = 1};
    struct launcher second = {.kernel = kernel_in(program, "raise_all<2>"), .current = primary, .value = 2};
    first.config = second.config = CONFIG();
    assert_ok(kiln_kernel_compile(first.kernel, NULL));
    assert_ok(kiln_kernel_compile(second.kernel, NULL));
    sim->hold("cuModuleLoadData");
    launcher_start(&first);
    sim->await_held();
    unsigned long asked = sim->calls("cuCtxGetDevice");
    launcher_start(&second);
    assert_eventually(sim->calls("cuCtxGetDevice") > asked);
    sim->resume();
    assert_ok(launcher_finish(&first));
    assert_ok(launcher_finish(&second));
    assert_int_equal(result_of(program, "look<1>", TABLE_DEVICE), table_first_value(TABLE_DEVICE) + 3);
}

/* ---- The address of a __constant__ ---- */

TEST(write_to_the_address_reaches_every_kernel_in_stream_order)
{
    kiln_program *program = tables();
    kiln_kernel *early = kernel_in(program, "look<1>"), *asker = kernel_in(program, "look<2>");
    assert_int_equal(result_in(primary, early, TABLE_CONSTANT), table_first_value(TABLE_CONSTANT));
    CUdeviceptr scale = address_in(asker, "scale");
    kiln_kernel *kernels[] = {early, asker, kernel_in(program, "look<3>")};
    assert_ok(kiln_preload(kernels, 3, NULL));
    assert_int_equal(address_in(early, "scale"), scale);

    CUstream stream = stream_in(primary);
    int *values[6], *cells[6];
    for (int i = 0; i < 6; i++) {
        values[i] = cell_in(primary), cells[i] = cell_in(primary);
        CU(cuMemsetD32((CUdeviceptr)values[i], 100 + i, 1));
    }
    kiln_kernel *spin = tagged(0, "spin");
    assert_ok(kiln_preload(&spin, 1, NULL));
    CU(cuCtxSynchronize());
    struct spin *spinning = start_spinning(spin, stream);
    for (int i = 0; i < 6; i++) {
        CU(cuMemcpyAsync(scale, (CUdeviceptr)values[i], sizeof(int), stream));
        assert_ok(launch_put(kernels[i % 3], CONFIG(.target.stream = stream), cells[i], TABLE_CONSTANT));
    }
    stop_spinning(spinning, stream);
    for (int i = 0; i < 6; i++)
        assert_int_equal(read_cell(primary, cells[i]), 100 + i);
}

TEST(graph_sees_a_write_to_an_address_that_was_taken_after_the_capture)
{
    kiln_program *program = tables();
    CUstream stream = stream_in(primary);
    int *cell = cell_in(primary);
    CUgraphExec graphs[] = {graph_of(kernel_in(program, "look<1>"), stream, cell, TABLE_CONSTANT),
                            graph_of(kernel_in(program, "look<2>"), stream, cell, TABLE_CONSTANT)};
    CUdeviceptr scale = address_in(kernel_in(program, "look<3>"), "scale");
    for (int i = 0; i < 4; i++) {
        CU(cuMemcpyHtoDAsync(scale, &(int){70 + i}, sizeof(int), stream));
        assert_int_equal(replay(graphs[i % 2], stream, cell), 70 + i);
    }
    CU(cuGraphExecDestroy(graphs[0]));
    CU(cuGraphExecDestroy(graphs[1]));
}

TEST(write_to_the_address_inside_a_graph_reaches_the_launch_after_it)
{
    kiln_program *program = tables();
    CUdeviceptr scale = address_in(kernel_in(program, "look<1>"), "scale");
    CUstream stream = stream_in(primary);
    int *value = cell_in(primary), *cell = cell_in(primary);
    CUgraph graph;
    CUgraphExec executable;
    CU(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    CU(cuMemcpyAsync(scale, (CUdeviceptr)value, sizeof(int), stream));
    assert_ok(launch_put(kernel_in(program, "look<2>"), CONFIG(.target.stream = stream), cell, TABLE_CONSTANT));
    CU(cuStreamEndCapture(stream, &graph));
    CU(cuGraphInstantiate(&executable, graph, 0));
    for (int i = 1; i < 3; i++) {
        CU(cuMemsetD32Async((CUdeviceptr)value, i, 1, stream));
        assert_int_equal(replay(executable, stream, cell), i);
    }
    CU(cuGraphExecDestroy(executable));
    CU(cuGraphDestroy(graph));
}

TEST(function_and_address_refuse_each_other_where_a_launch_would_miss_a_write)
{
    CUfunction function;
    kiln_program *program = tables();
    address_in(kernel_in(program, "look<1>"), "scale");
    assert_ok(kiln_kernel_function(kernel_in(program, "look<1>"), NULL, &function));
    assert_ok(kiln_kernel_function(kernel_in(program, "echo<1>"), NULL, &function));
    assert_fails(kiln_kernel_function(kernel_in(program, "look<2>"), NULL, &function), KILN_ERROR_LIMIT,
                 "scale is __constant__");

    program = program_of(KILN_PROGRAM_DESC(.source = tables_source, .name = "other"));
    assert_ok(kiln_kernel_function(kernel_in(program, "look<1>"), NULL, &function));
    assert_ok(kiln_kernel_function(kernel_in(program, "look<2>"), NULL, &function));
    assert_fails(kiln_kernel_global(kernel_in(program, "look<1>"), NULL, "scale", NULL, NULL), KILN_ERROR_LIMIT,
                 "use kiln_program_write");
}

TEST(launch_copies_nothing_unless_it_uses_a_constant_whose_address_is_elsewhere)
{
    need_simulator();
    kiln_program *program = tables();
    kiln_kernel *home = kernel_in(program, "look<1>"), *other = kernel_in(program, "look<2>");
    kiln_kernel *kernels[] = {other, home, kernel_in(program, "raise_all<1>")};
    int *cell = cell_in(primary);
    assert_ok(kiln_preload(kernels, 3, NULL));
    unsigned long copies = sim->calls("cuMemcpyAsync");
    assert_ok(launch_put(other, CONFIG(), cell, 0));
    address_in(home, "scale");
    assert_ok(launch_put(home, CONFIG(), cell, 0));
    assert_ok(launch_put(kernels[2], CONFIG(), cell, 0));
    assert_int_equal(sim->calls("cuMemcpyAsync"), copies);
    assert_ok(launch_put(other, CONFIG(), cell, 0));
    assert_int_equal(sim->calls("cuMemcpyAsync"), copies + 1);
}

/* ---- Eviction ---- */

TEST(table_that_a_kernel_filled_outlasts_every_eviction_while_its_program_is_held)
{
    USE_CACHE(.max_modules = 1, .max_memory_bytes = 1);
    kiln_program *program = tables();
    result_of(program, "fill", 40);
    for (int i = 0; i < 3; i++) {
        use_once(i);
        assert_ok(kiln_cache_trim(cache));
        assert_int_equal(stats_of(cache).modules, 1);
        assert_writable_ones_are(program, "look<1>", 40 + i);
        result_of(program, "raise_all<1>", 1);
    }
    release_program(program);
    assert_ok(kiln_cache_trim(cache));
    assert_int_equal(stats_of(cache).modules, 0);
    assert_int_equal(stats_of(cache).memory_bytes, 0);
}

TEST(any_kernel_keeps_the_state_even_by_a_hold_that_took_no_lock)
{
    kiln_program *program = tables();
    result_of(program, "fill", 40);
    result_of(program, "echo<1>", 0);
    kernel_in(program, "echo<1>");
    release_program(program);
    assert_ok(kiln_cache_trim(cache));
    assert_writable_ones_are(tables(), "look<1>", 40);
}

TEST(state_of_a_program_that_nobody_holds_goes_all_at_once)
{
    USE_CACHE(.max_modules = 2);
    kiln_program *program = tables();
    result_of(program, "fill", 40);
    CU(cuMemsetD32(address_in(kernel_in(program, "look<1>"), "scale"), 5, 1));
    release_program(program);
    release_all_kernels();
    use_once(1);
    program = tables();
    for (int which = 0; which < TABLE_COUNT; which++)
        assert_int_equal(result_of(program, "look<1>", which), table_first_value(which));
}

TEST(modules_with_no_state_are_evicted_as_ever)
{
    kiln_program *program = program_of(
        KILN_PROGRAM_DESC(.source = "#include <cuda/std/array>\n#include <cuda/std/utility>\n#include <stdio.h>\n"
                                    "template <int N> __global__ void k(int *out, int i) {\n"
                                    "    static const int squares[] = {N, 1, 4, 9, 16, 25};\n"
                                    "    if (i > 5) printf(\"%d\", i);\n"
                                    "    *out = squares[i] + (int)sinf(1e9f * i);\n"
                                    "}"));
    result_of(program, "k<1>", 0);
    result_of(program, "k<2>", 0);
    assert_ok(kiln_cache_trim(cache));
    assert_int_equal(stats_of(cache).modules, 0);
}

TEST(graph_keeps_the_table_that_its_kernel_reads_past_the_end_of_the_cache)
{
    CUcontext context = new_context(0);
    CU(cuCtxPushCurrent(context));
    kiln_program *program = tables();
    CUstream stream = stream_in(context);
    int *cell = cell_in(context);
    result_of(program, "fill", 40);
    CUgraphExec graph = graph_of(kernel_in(program, "look<1>"), stream, cell, TABLE_DEVICE);
    release_all_kernels();
    release_program(program);
    assert_ok(kiln_cache_trim(cache));
    destroy_cache();
    CU(cuGraphLaunch(graph, stream));
    assert_int_equal(read_cell(context, cell), 40);
    CU(cuGraphExecDestroy(graph));
}

/* ---- What cannot be shared ---- */

static const char *const calling_source =
    "typedef int (*op)(int);\n"
    "__device__ int twice(int x) { return 2 * x; }\n"
    "__device__ int thrice(int x) { return 3 * x; }\n"
    "__device__ op ops[] = {twice, thrice};\n"
    "__device__ op for_host = thrice;\n"
    "__device__ int mode = 1;\n"
    "struct Shape { __device__ virtual int sides() { return 4; } };\n"
    "__device__ Shape *shape;\n"
    "extern \"C\" __global__ void make(int *, int) { shape = new Shape; mode = 0; }\n"
    "template <int N> __global__ void ask(int *out, int) { *out = shape->sides(); }\n"
    "template <int N> __global__ void call(int *out, int x) { *out = ops[mode](x); }\n";

TEST(table_of_functions_that_nothing_writes_serves_every_instantiation)
{
    kiln_program *program = program_of(KILN_PROGRAM_DESC(.source = calling_source));
    kiln_kernel *first = kernel_in(program, "call<1>"), *second = kernel_in(program, "call<2>");
    int before = result_in(primary, first, 5);
    result_of(program, "make", 0);
    int after = result_in(primary, second, 5);
    if (!sim)
        assert_true(before == 15 && after == 10);
    assert_int_equal(address_in(first, "mode"), address_in(second, "mode"));
    assert_int_not_equal(address_in(first, "for_host"), address_in(second, "for_host"));
    assert_fails(kiln_program_write(program, NULL, "ops", &(void *){NULL}, sizeof(void *), 0), KILN_ERROR_LIMIT,
                 "ops leads to a function's address");
}

TEST(object_with_virtual_functions_is_refused_to_another_module_and_served_in_one)
{
    kiln_program *program = program_of(KILN_PROGRAM_DESC(.source = calling_source));
    result_of(program, "make", 0);
    assert_fails(launch_put(kernel_in(program, "ask<1>"), CONFIG(), cell_in(primary), 0), KILN_ERROR_LIMIT,
                 "shape leads to a function's address");

    program = program_of(
        KILN_PROGRAM_DESC(.source = calling_source, .kernels = (const char *[]){"ask<1>"}, .kernel_count = 1));
    result_of(program, "make", 0);
    assert_int_equal(result_of(program, "ask<1>", 0), sim ? 0 : 4);
}

static const char *const virtual_prefix =
    "struct B { __device__ virtual int f() const { return 1; } };\n"
    "struct D : B { __device__ int f() const { return 43; } };\n"
    "__device__ __noinline__ int use(const B *b) { return b->f(); }\n"
    "typedef int (*op)();\n"
    "__device__ int seven() { return 7; }\n"
    "__device__ __noinline__ int pick(const op *ops, int i) { return ops[i](); }\n";

/* Runs first and then k<1>, each with one buffer. The mode is 0, or a link's flags plus one. */
static kiln_status run_pair(const char *rest, const char *first, int mode, int *result)
{
    kiln_fragment fragment = {
        .program = program_of(KILN_PROGRAM_DESC(.source = scratch_printf("%s%s", virtual_prefix, rest)))};
    kiln_program *linked = NULL;
    CUdeviceptr buffer;
    if (mode)
        assert_ok(kiln_program_link(
            cache, KILN_LINK_DESC(.fragments = &fragment, .fragment_count = 1, .flags = (uint64_t)mode - 1), &linked));
    kiln_kernel *kernels[] = {kernel_in(mode ? linked : fragment.program, first),
                              kernel_in(mode ? linked : fragment.program, "k<1>")};
    kiln_program_release(linked);
    CU(cuMemAlloc(&buffer, 64));
    assert_ok(launch_put(kernels[0], CONFIG(), (int *)buffer, 0));
    kiln_status status = launch_put(kernels[1], CONFIG(), (int *)buffer, 0);
    *result = read_cell(primary, (int *)buffer);
    CU(cuMemFree(buffer));
    return status;
}

TEST(address_of_a_function_is_refused_to_another_module_by_whatever_way_it_comes)
{
    static const char *const sources[] = {"__device__ B *g; __global__ void init(int *, int) { g = new D; }\n"
                                          "template <int> __global__ void k(int *o, int) { *o = use(g); }",
                                          "__global__ void init(int *o, int) { *(B **)o = new D; }\n"
                                          "template <int> __global__ void k(int *o, int) { *o = use(*(B **)o); }",
                                          "__device__ op g; __global__ void init(int *, int) { g = seven; }\n"
                                          "template <int> __global__ void k(int *o, int i) { __shared__ op s[2]; s[i] "
                                          "= g; __syncthreads(); *o = s[0](); }"};
    int result;
    for (size_t i = 0; i < 3; i++)
        for (int mode = 0; mode <= 1 + KILN_LINK_LTO; mode++)
            assert_fails(run_pair(sources[i], "init", mode, &result), KILN_ERROR_LIMIT,
                         "means nothing in another module");
}

TEST(address_of_a_function_is_refused_though_it_is_copied_in_pieces)
{
    static const char *const sources[] = {
        "__global__ void init(int *o, int) { op f = seven; memcpy((char *)o + 1, &f, sizeof f); }\n"
        "template <int> __global__ void k(int *o, int) { op f; memcpy(&f, (char *)o + 1, sizeof f); *o = f(); }",
        "__device__ op ops[] = {seven, seven};\n"
        "__global__ void init(int *o, int i) { for (int at = 0; at < 2; at++) o[at] = ((int *)(ops + i))[at]; }\n"
        "template <int> __global__ void k(int *o, int) { *o = (*(op *)o)(); }",
        "__global__ void init(int *o, int i) { D d; memcpy(o, (void *)&d, sizeof d + i); }\n"
        "template <int> __global__ void k(int *o, int) { *o = use((B *)o); }"};
    int result;
    for (size_t i = 0; i < 3; i++)
        assert_fails(run_pair(sources[i], "init", 0, &result), KILN_ERROR_LIMIT, "means nothing in another module");
}

TEST(functions_that_each_kernel_finds_for_itself_are_not_refused)
{
    static const char *const sources[] = {
        "__device__ D d; template <int> __global__ void k(int *o, int) { *o = use(&d); }",
        "template <int> __global__ void k(int *o, int i) { D d; B b; *o = use(i ? &b : &d); }",
        "template <int> __global__ void k(int *o, int i) { B *b = i ? new B : new D; *o = use(b); delete b; }",
        ("__device__ op ops[] = {seven, seven};"
         "template <int> __global__ void k(int *o, int i) { *o = 36 + pick(ops, i); }"),
        ("__device__ op ops[] = {seven, seven};"
         "template <int> __global__ void k(int *o, int i) { o[2] = o[3]; *o = 36 + pick(ops, o[1] & 1); }")};
    int result;
    for (size_t i = 0; i < 5; i++) {
        assert_ok(run_pair(sources[i], "k<0>", 0, &result));
        assert_int_equal(result, sim ? 0 : 43);
    }
}

TEST(module_stays_while_memory_may_point_into_it_and_not_for_a_table_that_is_const)
{
    kiln_program *program = program_of(KILN_PROGRAM_DESC(
            .source = "__device__ const int squares[] = {0, 1, 4, 9};\n"
                      "template <int N> __global__ void k(int *o, int i) { *o = squares[i] + N; }\n"
                      "template <int N> __global__ void name(int *o, int i) { if (i) *(const char **)o = \"text\"; }"));
    result_of(program, "k<1>", 0);
    result_of(program, "k<2>", 0);
    assert_ok(kiln_cache_trim(cache));
    assert_int_equal(stats_of(cache).modules, 0);
    result_of(program, "name<1>", 0);
    assert_ok(kiln_cache_trim(cache));
    assert_int_equal(stats_of(cache).modules, 1);
}

TEST(static_locals_of_one_name_in_one_function_are_two_variables)
{
    int result;
    assert_ok(run_pair("__device__ int next(int which) { if (which) { static int n = 40; return ++n; }\n"
                       "                                 else { static int n = 1; return ++n; } }\n"
                       "template <int> __global__ void k(int *o, int i) { *o = next(i) + next(i + 1); }",
                       "k<0>", 0, &result));
    assert_int_equal(result, sim ? 0 : 45);
}

TEST(static_variables_of_one_name_in_two_fragments_are_refused_to_a_second_module)
{
    kiln_fragment fragments[] = {
        {.program = program_of(
             KILN_PROGRAM_DESC(.source =
                                   "static __device__ int calls; __device__ int next();\n"
                                   "template <int N> __global__ void k(int *out, int) { *out = ++calls + next(); }"))},
        {.program = program_of(
             KILN_PROGRAM_DESC(.source = "static __device__ int calls; __device__ int next() { return ++calls; }"))}};
    kiln_program *program;
    assert_ok(kiln_program_link(cache, KILN_LINK_DESC(.fragments = fragments, .fragment_count = 2), &program));
    result_of(program, "k<1>", 0);
    assert_fails(launch_put(kernel_in(program, "k<2>"), CONFIG(), cell_in(primary), 0), KILN_ERROR_LIMIT,
                 "calls has the name of another one");
    kiln_program_release(program);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(instantiations_share_every_kind_of_variable_with_the_plain_kernels),
        RIG_TEST(kernels_built_for_a_debugger_share_them),
        RIG_TEST(static_local_is_shared_when_no_compile_both_reads_and_writes_it),
        RIG_TEST(linked_kernels_share_them),
        RIG_TEST(kernels_that_are_ptx_share_them),
        RIG_TEST(variables_in_unnamed_namespaces_and_behind_pointers_are_shared),
        RIG_TEST(constants_of_a_library_are_hidden_from_the_driver_unless_a_kernel_uses_them),
        RIG_TEST(each_context_has_its_own_copy),
        RIG_TEST(program_with_another_name_has_a_private_copy_and_needs_no_compile),
        RIG_TEST(threads_that_load_at_once_end_up_with_one_copy),
        RIG_TEST(write_to_the_address_reaches_every_kernel_in_stream_order),
        RIG_TEST(graph_sees_a_write_to_an_address_that_was_taken_after_the_capture),
        RIG_TEST(write_to_the_address_inside_a_graph_reaches_the_launch_after_it),
        RIG_TEST(function_and_address_refuse_each_other_where_a_launch_would_miss_a_write),
        RIG_TEST(launch_copies_nothing_unless_it_uses_a_constant_whose_address_is_elsewhere),
        RIG_TEST(table_that_a_kernel_filled_outlasts_every_eviction_while_its_program_is_held),
        RIG_TEST(any_kernel_keeps_the_state_even_by_a_hold_that_took_no_lock),
        RIG_TEST(state_of_a_program_that_nobody_holds_goes_all_at_once),
        RIG_TEST(modules_with_no_state_are_evicted_as_ever),
        RIG_TEST(graph_keeps_the_table_that_its_kernel_reads_past_the_end_of_the_cache),
        RIG_TEST(table_of_functions_that_nothing_writes_serves_every_instantiation),
        RIG_TEST(object_with_virtual_functions_is_refused_to_another_module_and_served_in_one),
        RIG_TEST(address_of_a_function_is_refused_to_another_module_by_whatever_way_it_comes),
        RIG_TEST(address_of_a_function_is_refused_though_it_is_copied_in_pieces),
        RIG_TEST(functions_that_each_kernel_finds_for_itself_are_not_refused),
        RIG_TEST(module_stays_while_memory_may_point_into_it_and_not_for_a_table_that_is_const),
        RIG_TEST(static_locals_of_one_name_in_one_function_are_two_variables),
        RIG_TEST(static_variables_of_one_name_in_two_fragments_are_refused_to_a_second_module),
    };
    return RIG_RUN(tests);
}
