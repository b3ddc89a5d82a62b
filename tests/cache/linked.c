/* Kernels linked from fragments. The user's function lives in one fragment with `tag`, which the model reads too. */
#include "rigs/driver/rig.h"

#include "rigs/driver/nvcc.h"
#include "support/scratch.h"

#include <stdio.h>

static const char *const engine =
    "__device__ int user(int value);\n"
    "extern \"C\" __global__ void put(int *out, int value) { *out = user(value); }\n"
    "template <int N> __global__ void put_again(int *out, int value) { *out = user(value); }\n";

static kiln_kernel *linked(int tag, uint64_t flags, const char *name)
{
    char user[128];
    snprintf(user, sizeof user, "__device__ int tag = %d; __device__ int user(int value) { return value + tag; }", tag);
    kiln_fragment fragments[2] = {0};
    kiln_program *program;
    assert_ok(kiln_program_create(cache, KILN_PROGRAM_DESC(.source = engine), &fragments[0].program));
    assert_ok(kiln_program_create(cache, KILN_PROGRAM_DESC(.source = user), &fragments[1].program));
    assert_ok(kiln_program_link(cache, KILN_LINK_DESC(.fragments = fragments, .fragment_count = 2, .flags = flags),
                                &program));
    kiln_kernel *kernel = kernel_in(program, name);
    kiln_program_release(program);
    kiln_program_release(fragments[0].program);
    kiln_program_release(fragments[1].program);
    return kernel;
}

static void check_each_user_function_runs(uint64_t flags)
{
    assert_runs_in(linked(100, flags, "put"), 100, primary);
    assert_runs_in(linked(200, flags, "put"), 200, primary);
    assert_int_equal(stats_of(cache).compiles, 3);
    assert_int_equal(stats_of(cache).links, 2);
    assert_runs_in(linked(200, flags, "put_again<1>"), 200, primary);
}

TEST(linked_kernel_computes_with_each_user_function)
{
    check_each_user_function_runs(0);
}

TEST(kernel_linked_with_lto_computes_with_each_user_function)
{
    check_each_user_function_runs(KILN_LINK_LTO);
}

TEST(linked_kernel_gives_the_globals_of_every_fragment)
{
    uint64_t modes[] = {0, KILN_LINK_LTO};
    for (size_t i = 0; i < 2; i++) {
        kiln_kernel *kernel = linked(100, modes[i], "put");
        void *tag;
        assert_ok(kiln_kernel_global(kernel, NULL, "tag", &tag, NULL));
        CU(cuMemcpyHtoD((CUdeviceptr)tag, &(int){500}, sizeof(int)));
        assert_runs_in(kernel, 500, primary);
    }
}

TEST(linked_kernel_follows_the_target_to_another_device)
{
    kiln_kernel *kernel = linked(100, 0, "put");
    assert_runs_in(kernel, 100, primary);
    assert_runs_in(kernel, 100, primary_of(1), .target.device = KILN_DEVICE(1));
}

/* ---- Code that is read out, and libraries ---- */

static const char user_100[] = "__device__ int tag = 100; __device__ int user(int value) { return value + tag; }";

static kiln_program *new_program(const kiln_program_desc *desc)
{
    kiln_program *program;
    assert_ok(kiln_program_create(cache, desc, &program));
    return program;
}

/* Releases the fragments' programs. */
static kiln_kernel *join(kiln_fragment first, kiln_fragment second, uint64_t flags, const char *name)
{
    kiln_program *program;
    assert_ok(kiln_program_link(
        cache, KILN_LINK_DESC(.fragments = (kiln_fragment[]){first, second}, .fragment_count = 2, .flags = flags),
        &program));
    kiln_kernel *kernel = kernel_in(program, name);
    kiln_program_release(program);
    kiln_program_release(first.program);
    kiln_program_release(second.program);
    return kernel;
}

#define FRAGMENT(...) ((kiln_fragment){.program = new_program(KILN_PROGRAM_DESC(__VA_ARGS__))})

TEST(code_that_was_read_out_links_with_no_source)
{
    kiln_program *parts[] = {
        new_program(
            KILN_PROGRAM_DESC(.source = engine, .kernels = (const char *[]){"put_again<1>"}, .kernel_count = 1)),
        new_program(KILN_PROGRAM_DESC(.source = user_100))};
    for (uint32_t kind = KILN_CODE_CUBIN; kind <= KILN_CODE_LTO_IR; kind++) {
        kiln_code first = {.struct_size = sizeof first}, second = first, again = first;
        assert_ok(kiln_program_code(parts[0], NULL, kind, &first));
        assert_ok(kiln_program_code(parts[1], NULL, kind, &second));
        assert_int_equal(first.kind, kind);
        assert_ok(kiln_cache_trim(cache));
        assert_ok(kiln_program_code(parts[0], NULL, kind, &again));
        assert_ptr_equal(again.data, first.data);

        kiln_fragment data = {.data = first.data, .size = first.size, .kind = kind};
        uint64_t flags = kind == KILN_CODE_LTO_IR ? KILN_LINK_LTO : 0;
        assert_runs_in(join(data, FRAGMENT(.code = second.data, .code_size = second.size), flags, "put_again<1>"), 100,
                       primary);
        if (kind != KILN_CODE_PTX)
            assert_fails(kiln_kernel_compile(
                             kernel_of(KILN_PROGRAM_DESC(.code = first.data, .code_size = first.size), "put"), NULL),
                         KILN_ERROR_INVALID, "make it a fragment");
    }
    kiln_code code = {.struct_size = sizeof code};
    assert_fails(kiln_program_code(parts[0], NULL, KILN_CODE_FATBIN, &code), KILN_ERROR_INVALID, "kind must be");
    assert_fails(kiln_program_code(parts[0], "compute_80", KILN_CODE_CUBIN, &code), KILN_ERROR_INVALID, "name sm_80");
    kiln_program_release(parts[0]);
    kiln_program_release(parts[1]);
}

static void assert_refused_when_cut_short(kiln_fragment library)
{
    kiln_program *program;
    library.size -= 100;
    assert_fails(kiln_program_link(cache, KILN_LINK_DESC(.fragments = &library, .fragment_count = 1), &program),
                 KILN_ERROR_INVALID, "is cut short");
}

TEST(static_library_and_object_define_what_a_kernel_calls)
{
    struct bytes archive = nvcc(user_100, "-lib -rdc=true -arch=sm_@", "libuser.a");
    kiln_fragment library = {.data = archive.data, .size = archive.size, .kind = KILN_CODE_LIBRARY};
    assert_runs_in(join(FRAGMENT(.source = engine), library, 0, "put"), 100, primary);
    assert_runs_in(join(FRAGMENT(.source = engine), library, KILN_LINK_LTO, "put"), 100, primary);
    assert_runs_in(join(FRAGMENT(.path = scratch_path("libuser.a")), FRAGMENT(.source = engine), 0, "put_again<2>"),
                   100, primary);
    assert_refused_when_cut_short(library);

    struct bytes object = nvcc(user_100, "-dc -arch=sm_@", "user.o");
    library = (kiln_fragment){.data = object.data, .size = object.size, .kind = KILN_CODE_LIBRARY};
    assert_runs_in(join(FRAGMENT(.source = engine), library, 0, "put"), 100, primary);
    assert_refused_when_cut_short(library);

    nvcc(user_100, "-c -arch=sm_@", "whole.o");
    kiln_kernel *kernel = join(FRAGMENT(.source = engine), FRAGMENT(.path = scratch_path("whole.o")), 0, "put");
    assert_fails(kiln_kernel_compile(kernel, NULL), KILN_ERROR_COMPILE, "fragment 1 has no relocatable code");
}

TEST(library_that_is_none_is_refused)
{
    kiln_program *program;
    kiln_fragment library = {.data = "INPUT(-lm)", .size = 10, .kind = KILN_CODE_LIBRARY};
    assert_fails(kiln_program_link(cache, KILN_LINK_DESC(.fragments = &library, .fragment_count = 1), &program),
                 KILN_ERROR_INVALID, "fragment 0 is not a static library");
}

/* ---- Kernels that launch kernels ---- */

static const char *const parent =
    "#include <cuda_device_runtime_api.h>\n"
    "__device__ int tag = 100;\n"
    "__global__ void child(int *out, int value) { *out = value + tag; }\n"
    "static __global__ void put(int *out, int value) { child<<<1, 1>>>(out, value); }\n"
    "template <int N> __global__ void put_again(int *out, int value) { child<<<1, 1>>>(out, value); }\n";

static kiln_kernel *skip_without_device_runtime(kiln_kernel *kernel)
{
    kiln_code code = {.struct_size = sizeof code};
    skip_unless(kiln_kernel_code(kernel, NULL, &code) != KILN_ERROR_UNAVAILABLE);
    return kernel;
}

TEST(kernel_that_launches_a_kernel_is_linked_with_the_device_runtime_and_stored)
{
    const char *options[] = {"-rdc=true", "-lcudadevrt"};
    const kiln_program_desc *desc = KILN_PROGRAM_DESC(.source = parent, .options = options, .option_count = 2);
    assert_runs_in(skip_without_device_runtime(kernel_of(desc, "put")), 100, primary);
    kiln_kernel *batch[] = {kernel_of(desc, "put_again<1>"), kernel_of(desc, "put_again<2>")};
    assert_ok(kiln_preload(batch, 2, NULL));
    assert_runs_in(batch[1], 100, primary);

    USE_CACHE();
    assert_ok(kiln_cache_seal(cache, KILN_SEAL_REFUSE));
    assert_runs_in(kernel_of(desc, "put"), 100, primary);
    const kiln_kernel_name *names;
    size_t count;
    kiln_program *program = new_program(desc);
    assert_ok(kiln_program_kernels(program, NULL, &names, &count));
    assert_int_equal(count, 3);
    kiln_program_release(program);
}

TEST(link_adds_the_device_runtime_when_a_fragment_needs_it)
{
    for (uint64_t flags = 0; flags <= KILN_LINK_LTO; flags++) {
        kiln_kernel *kernel = join(FRAGMENT(.source = parent), FRAGMENT(.source = ""), flags, "put_again<1>");
        assert_runs_in(skip_without_device_runtime(kernel), 100, primary);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(linked_kernel_computes_with_each_user_function),
        RIG_TEST(kernel_linked_with_lto_computes_with_each_user_function),
        RIG_TEST(linked_kernel_gives_the_globals_of_every_fragment),
        RIG_TEST(linked_kernel_follows_the_target_to_another_device),
        RIG_TEST(code_that_was_read_out_links_with_no_source),
        RIG_TEST(static_library_and_object_define_what_a_kernel_calls),
        RIG_TEST(library_that_is_none_is_refused),
        RIG_TEST(kernel_that_launches_a_kernel_is_linked_with_the_device_runtime_and_stored),
        RIG_TEST(link_adds_the_device_runtime_when_a_fragment_needs_it),
    };
    return RIG_RUN(tests);
}
