/* Queued instantiations of one program share a compile. */
#include "rigs/jobs/rig.h"

#include "cache/objects.h"
#include "cuda/nvrtc.h"
#include "jobs/job_steps.h"
#include "support/scratch.h"

#include <glob.h>
#include <stdio.h>
#include <string.h>

enum { COUNT = 8 };

static const char source[] = "template <int N> __global__ void k(int *p) {\n"
                             "    static_assert(N != 13, \"unlucky\");\n"
                             "    __shared__ int s[N == 99 ? 1 << 20 : 32];\n"
                             "    s[p[0]] = N; __syncthreads(); p[1] = s[p[2]];\n"
                             "}\n"
                             "namespace { struct local {}; }\n"
                             "template <class T> __device__ int undefined(T);\n"
                             "template <class T> __global__ void calls(int *p) { *p = undefined(T()); }\n";

/* Queues the names behind held compiles, lets them go, and returns how many compiles they took. */
static uint64_t build_queued(unsigned compilers, const char *text, const char *const names[COUNT],
                             struct ending endings[COUNT])
{
    static const char *const blockers[] = {"__global__ void k() {}", "__global__ void k(int) {}"};
    struct rig rig;
    kiln_build *builds[COUNT];

    rig_open(&rig, compilers);
    rig_hold(&rig);
    for (unsigned i = 0; i < compilers; i++) {
        kiln_kernel *blocker = kernel_from(rig.cache, blockers[i], "k");
        assert_ok(kiln_kernel_compile_async(blocker, ARCH));
        kiln_kernel_release(blocker);
    }
    rig_await(&rig, (int)compilers);
    for (int i = 0; i < COUNT; i++) {
        kiln_kernel *kernel = kernel_from(rig.cache, text, names[i]);
        assert_ok(kiln_build_start(kernel, ARCH, note_ending, &endings[i], &builds[i]));
        kiln_kernel_release(kernel);
    }
    rig_await_queued(&rig, COUNT);
    rig_resume(&rig);
    for (int i = 0; i < COUNT; i++) {
        assert_int_not_equal(kiln_build_wait(builds[i], KILN_FOREVER), KILN_PENDING);
        kiln_build_release(builds[i]);
    }
    uint64_t compiles = stats_of(rig.cache).compiles - compilers;
    kiln_cache_destroy(rig.cache);
    return compiles;
}

static const char *const good[COUNT] = {"k<0>", "k<1>", "k<2>", "k<3>", "k<4>", "k<5>", "k<6>", "k<7>"};

TEST(queued_instantiations_share_one_compile)
{
    struct ending endings[COUNT] = {0};
    assert_int_equal(build_queued(1, source, good, endings), 1);
    for (int i = 0; i < COUNT; i++)
        assert_int_equal(endings[i].status, KILN_OK);
}

TEST(image_that_a_batch_shares_counts_once_towards_the_budget)
{
    static const char large[] = "__device__ int table[1 << 18] = {1};\n"
                                "template <int N> __global__ void k(int *p) { *p = table[*p] + N; }";
    struct rig rig;
    kiln_kernel *kernels[COUNT];

    rig_open(&rig, 1);
    rig_hold(&rig);
    for (int i = 0; i < COUNT; i++) {
        kernels[i] = kernel_from(rig.cache, large, good[i]);
        assert_ok(kiln_kernel_compile_async(kernels[i], ARCH));
        rig_await(&rig, 1);
    }
    rig_await_queued(&rig, COUNT - 1);
    rig_resume(&rig);
    for (int i = 0; i < COUNT; i++) {
        assert_ok(kiln_kernel_compile(kernels[i], ARCH));
        kiln_kernel_release(kernels[i]);
    }
    assert_in_range(stats_of(rig.cache).memory_bytes, 2 << 20, 3 << 20);
    assert_ok(kiln_cache_trim(rig.cache));
    assert_int_equal(stats_of(rig.cache).memory_bytes, 0);
    kiln_cache_destroy(rig.cache);
}

TEST(batch_is_spread_across_the_compilers)
{
    struct ending endings[COUNT] = {0};
    assert_in_range(build_queued(2, source, good, endings), 2, 4);
}

/* The first compiler to come free makes the plan, and the source looks heavy. */
TEST(heavy_burst_on_a_busy_cache_is_parsed_once)
{
    static const char text[] = "#if 0\n#include <cub/cub.cuh>\n#endif\n"
                               "template <int N> __global__ void k(int *p) { *p = N; }\n";
    struct rig rig;
    kiln_kernel *kernels[3 + COUNT];

    rig_open(&rig, 3);
    rig_hold(&rig);
    for (int i = 0; i < 3 + COUNT; i++) {
        char blocker[64];
        snprintf(blocker, sizeof blocker, "__global__ void k() {} // %d", i);
        kernels[i] = i < 3 ? kernel_from(rig.cache, blocker, "k") : kernel_from(rig.cache, text, good[i - 3]);
        assert_ok(kiln_kernel_compile_async(kernels[i], ARCH));
        rig_await(&rig, i < 3 ? i + 1 : 3);
    }
    rig_await_queued(&rig, COUNT);
    rig_let_one_pass(&rig);
    rig_await(&rig, 4);
    assert_contains(rig.started, "in a batch of 8");
    rig_resume(&rig);
    kiln_cache_destroy(rig.cache);
    for (int i = 0; i < 3 + COUNT; i++)
        kiln_kernel_release(kernels[i]);
}

static uint64_t build_with_one_bad(const char *bad, kiln_status expected, const char *text)
{
    struct ending endings[COUNT] = {0};
    const char *names[COUNT];
    memcpy(names, good, sizeof names);
    names[5] = bad;
    uint64_t compiles = build_queued(1, source, names, endings);
    for (int i = 0; i < COUNT; i++)
        assert_int_equal(endings[i].status, i == 5 ? expected : KILN_OK);
    assert_contains(endings[5].message, text);
    return compiles;
}

TEST(one_bad_name_fails_only_itself)
{
    assert_int_equal(build_with_one_bad("absent<1>", KILN_ERROR_NOT_FOUND, "k<...>"), 3);
}

TEST(one_bad_instantiation_fails_only_itself)
{
    assert_in_range(build_with_one_bad("k<13>", KILN_ERROR_COMPILE, "unlucky"), 3, COUNT);
}

TEST(instantiation_that_the_assembler_rejects_fails_only_itself)
{
    assert_in_range(build_with_one_bad("k<99>", KILN_ERROR_COMPILE, "shared"), 3, COUNT);
}

TEST(error_that_does_not_mention_its_instantiation_fails_only_that_one)
{
    build_with_one_bad("calls<local>", KILN_ERROR_COMPILE, "not defined");
}

TEST(error_in_the_source_fails_the_batch_without_splitting_it)
{
    struct ending endings[COUNT] = {0};
    assert_int_equal(
        build_queued(1, "__device__ int x = nonesuch; template <int> __global__ void k() {}", good, endings), 2);
    for (int i = 0; i < COUNT; i++)
        assert_contains(endings[i].message, "nonesuch");
}

static void assert_same_beside(const char *arch, const char *text, const char *name, const char *sibling)
{
    struct rig rig, lone;
    kiln_code code = {.struct_size = sizeof code}, alone = code;

    rig_open(&lone, 1);
    rig_open(&rig, 1);
    kiln_kernel *kernels[] = {kernel_from(rig.cache, "__global__ void k() {}", "k"), kernel_from(rig.cache, text, name),
                              kernel_from(rig.cache, text, sibling), kernel_from(lone.cache, text, name)};
    rig_hold(&rig);
    for (int i = 0; i < 3; i++) {
        assert_ok(kiln_kernel_compile_async(kernels[i], arch));
        rig_await(&rig, 1);
    }
    rig_await_queued(&rig, 2);
    rig_resume(&rig);
    rig_await(&rig, 2);

    assert_ok(kiln_kernel_code(kernels[1], arch, &code));
    assert_ok(kiln_kernel_code(kernels[3], arch, &alone));
    assert_int_equal(code.size, alone.size);
    kiln_cache_destroy(rig.cache);
    kiln_cache_destroy(lone.cache);
    for (int i = 0; i < 4; i++)
        kiln_kernel_release(kernels[i]);
}

TEST(dynamic_shared_memory_is_not_aligned_for_another_instantiation)
{
    assert_same_beside(ARCH,
                       "template <int N> __global__ void k(int *p) {\n"
                       "    __shared__ char before[3]; extern __shared__ __align__(N) char s[];\n"
                       "    before[p[0]] = s[p[1]] = 1; __syncthreads(); p[2] = before[p[3]] + s[p[4]];\n"
                       "}\n",
                       "k<1024>", "k<16>");
}

TEST(dynamic_shared_memory_alone_does_not_split_a_batch)
{
    static const char text[] = "template <int N> __global__ void k(int *p) {\n"
                               "    extern __shared__ int s[]; s[p[0]] = N; __syncthreads(); p[1] = s[p[2]];\n"
                               "}\n";
    struct ending endings[COUNT] = {0};
    assert_int_equal(build_queued(1, text, good, endings), 1);
}

TEST(indirect_call_does_not_pay_for_another_instantiations_functions)
{
    assert_same_beside(ARCH,
                       "template <int N> __device__ int f(int x) {\n"
                       "    __shared__ int s[N]; s[x] = x; __syncthreads(); return s[x + 1];\n"
                       "}\n"
                       "template <int N> __global__ void k(int (**p)(int), int *q) { p[0] = f<N>; *q = p[*q](1); }\n",
                       "k<8>", "k<8000>");
}

TEST(helper_is_not_optimised_for_another_instantiations_arguments)
{
    static const char *const qualifiers[] = {"__noinline__", "", "__forceinline__"};
    for (size_t i = 0; i < COUNT_OF(qualifiers); i++) {
        char text[512];
        snprintf(text, sizeof text,
                 "template <class T> __device__ %s float f(T a, float x, float y, bool relu) {\n"
                 "    float p = a * x; if (relu) p = fmaxf(p, 0.f); return p + y;\n"
                 "}\n"
                 "template <bool Relu> __global__ void k(float *o) { o[0] = f(o[1], o[2], o[3], Relu); }\n",
                 qualifiers[i]);
        assert_same_beside(ARCH, text, "k<false>", "k<true>");
    }
}

TEST(helpers_that_no_two_kernels_share_do_not_split_a_batch)
{
    static const char text[] = "template <int N> __device__ int f(int x) { return x * N; }\n"
                               "template <int N> __global__ void k(int *p) { *p = f<N>(*p); }\n";
    struct ending endings[COUNT] = {0};
    assert_int_equal(build_queued(1, text, good, endings), 1);
}

TEST(placement_new_does_not_split_a_batch)
{
    static const char text[] = "template <int N> __global__ void k(int *p) { new (p + N) int(*p); }\n";
    struct ending endings[COUNT] = {0};
    assert_int_equal(build_queued(1, text, good, endings), 1);
}

/* Split, the first batch of 32 is older than the job that it had no room for. */
TEST(builds_start_in_the_order_that_they_were_asked_for)
{
    static const char text[] = "template <int N> __global__ void k() { printf(\"%d\", N); }\n";
    struct rig rig;
    kiln_kernel *kernels[2 * MAX_BATCH];

    rig_open(&rig, 1);
    for (size_t i = 0; i < COUNT_OF(kernels); i++)
        kernels[i] = kernel_from(rig.cache, text, scratch_printf("k<%zu>", i));
    rig_start_together(&rig, kernels, COUNT_OF(kernels), ARCH);
    rig_await(&rig, 2 + COUNT);
    kiln_cache_destroy(rig.cache);
    const char *rest = rig.started;
    for (int i = 0; i < COUNT; i++)
        assert_non_null(rest = strstr(rest, scratch_printf("k<%d> of test.cu for " ARCH ", in a batch of 1\n", i)));
    for (size_t i = 0; i < COUNT_OF(kernels); i++)
        kiln_kernel_release(kernels[i]);
}

/* Builds COUNT instantiations that cannot be batched on two compilers, and returns how many had a header. */
static uint64_t pch_hits_in_burst(struct rig *rig, int value)
{
    kiln_program *program;
    kiln_kernel *kernels[2 + COUNT];
    uint64_t hits = stats_of(rig->cache).pch_hits;
    int arrivals = rig->arrivals;

    assert_ok(kiln_program_create(
        rig->cache,
        KILN_PROGRAM_DESC(.source = "#include <cuda/std/tuple>\n#include \"value.h\"\n"
                                    "template <int N> __global__ void k() { printf(\"%d\", N + VALUE); }\n",
                          .headers = &(kiln_header){"value.h", scratch_printf("#define VALUE %d\n", value), 0},
                          .header_count = 1),
        &program));
    rig_hold(rig);
    for (int i = 0; i < 2 + COUNT; i++) {
        if (i < 2)
            kernels[i] = kernel_from(rig->cache, scratch_printf("__global__ void k() {} // %d %d", value, i), "k");
        else
            assert_ok(kiln_kernel_get(program, good[i - 2], &kernels[i]));
        assert_ok(kiln_kernel_compile_async(kernels[i], ARCH));
        rig_await(rig, arrivals + (i < 2 ? i + 1 : 2));
    }
    rig_await_queued(rig, COUNT);
    rig_resume(rig);
    for (int i = 0; i < 2 + COUNT; i++) {
        assert_ok(kiln_kernel_compile(kernels[i], ARCH));
        kiln_kernel_release(kernels[i]);
    }
    kiln_program_release(program);
    return stats_of(rig->cache).pch_hits - hits;
}

TEST(burst_that_cannot_be_batched_waits_for_a_header_which_the_next_program_shares)
{
    struct rig rig;
    const struct toolkit *toolkit;
    rig_open(&rig, 2);
    assert_ok(lookup_find_toolkit(rig.cache->scheduler, &toolkit));
    if (toolkit->version < NVRTC_WITH_PCH || toolkit->header_note) {
        kiln_cache_destroy(rig.cache);
        skip();
    }
    assert_in_range(pch_hits_in_burst(&rig, 1), COUNT - 1, COUNT);
    assert_int_equal(pch_hits_in_burst(&rig, 2), COUNT);
    kiln_cache_destroy(rig.cache);
}

static uint64_t compiles_for(const char *body)
{
    char text[512];
    struct ending endings[COUNT] = {0};
    snprintf(text, sizeof text,
             "__device__ int f(int x) { return x * x; }\n"
             "__global__ void plain(int *p) { printf(\"%%d\", f(*p)); }\n"
             "template <int N> __global__ void k(int *p, int n) { %s }\n",
             body);
    return build_queued(1, text, good, endings);
}

TEST(batch_that_would_plainly_be_thrown_away_is_not_compiled)
{
    assert_int_equal(compiles_for("if (threadIdx.x < n) p[N] = f(*p);"), COUNT);
    assert_int_equal(compiles_for("assert(n > N);"), COUNT);
    assert_int_equal(compiles_for("for (int i = 0; i < n; i++) printf(\"%d\", N);"), COUNT);
}

TEST(call_that_the_compiler_drops_does_not_split_a_batch)
{
    assert_int_equal(compiles_for("if constexpr (N < -9) { *p = f(n); } *p = N;"), 1);
    assert_int_equal(compiles_for("if (false) printf(\"%d\", n); *p = fmaxf(n, N);"), 1);
}

TEST(shared_memory_at_file_scope_is_not_laid_out_for_another_instantiation)
{
    assert_same_beside(ARCH,
                       "__shared__ int a[4096], b[4096];\n"
                       "template <int N> __global__ void k(int *p) {\n"
                       "    a[p[0]] = 1; if (N) b[p[1]] = 2; __syncthreads(); p[2] = a[p[3]] + (N ? b[p[4]] : 0);\n"
                       "}\n",
                       "k<0>", "k<1>");
}

TEST(line_number_in_a_name_does_not_depend_on_the_other_names)
{
    static const char text[] =
        "#define HERE __LINE__\n#define WHERE HERE\ntemplate <int N> __global__ void k(int *p) { *p = N; }\n";
    struct ending endings[COUNT] = {0};
    assert_same_beside(ARCH, source, "k<__LINE__>", "k<100>");
    assert_same_beside(ARCH, text, "k<WHERE>", "k<100>");
    assert_int_equal(build_queued(1, text, good, endings), 1);
}

TEST(program_that_cannot_be_batched_is_remembered)
{
    static const char text[] = "template <class T> __device__ __noinline__ T f(T x, int n) { return x * n; }\n"
                               "template <int N> __global__ void k(int *p) { *p = f(*p, N); }\n";
    struct rig rig;
    kiln_kernel *kernels[4];

    rig_open(&rig, 1);
    for (int i = 0; i < 4; i++)
        kernels[i] = kernel_from(rig.cache, text, good[i]);
    for (int i = 0; i < 4; i++) {
        if (i % 2 == 0)
            rig_start_together(&rig, &kernels[i], 2, ARCH);
        assert_ok(kiln_kernel_compile(kernels[i], ARCH));
        kiln_kernel_release(kernels[i]);
    }
    assert_int_equal(stats_of(rig.cache).compiles, 1 + 4);
    kiln_cache_destroy(rig.cache);
}

static struct hash hash_of_code(kiln_cache *cache, const char *option, const char *const log_part)
{
    static const char text[] = "__device__ int f(int x) { return x * x; }\n"
                               "__global__ void k(int *p, const int *q) { p[0] = f(q[0]); p[1] = q[0]; }\n";
    kiln_program *program;
    kiln_kernel *kernel;
    kiln_code code = {.struct_size = sizeof code};
    assert_ok(
        kiln_program_create(cache, KILN_PROGRAM_DESC(.source = text, .options = &option, .option_count = 1), &program));
    assert_ok(kiln_kernel_get(program, "k", &kernel));
    assert_ok(kiln_kernel_code(kernel, "compute_80", &code));
    assert_true(log_part ? strstr(code.log, log_part) != NULL : code.log[0] == '\0');
    struct hash hash = hash_bytes(code.data, code.size);
    kiln_kernel_release(kernel);
    kiln_program_release(program);
    return hash;
}

/* NVRTC keeps both of these options for the rest of its process. */
TEST(options_of_one_program_do_not_reach_the_next)
{
    struct rig rig;
    rig_open(&rig, 1);
    struct hash before = hash_of_code(rig.cache, "-DFIRST", NULL);
    assert_false(hash_equal(hash_of_code(rig.cache, "--restrict", NULL), before));
    hash_of_code(rig.cache, "--optimization-info=inline", "inlined into");
    assert_true(hash_equal(hash_of_code(rig.cache, "-DLAST", NULL), before));
    kiln_cache_destroy(rig.cache);
}

TEST(ptx_holds_no_other_instantiation_for_the_driver_to_reject)
{
    assert_same_beside("compute_80", source, "k<1>", "k<99>");
    assert_same_beside("sm_990", source, "k<1>", "k<99>");
}

TEST(link_does_not_need_what_another_instantiation_calls)
{
    static const char text[] = "__device__ int absent(); template <int N> __global__ void k(int *p) { *p = N; }\n"
                               "template <int N> __global__ void calls(int *p) { *p = absent(); }";
    struct rig rig;
    kiln_fragment fragment = {0};
    kiln_program *linked;
    kiln_kernel *sound, *unresolved;

    rig_open(&rig, 1);
    rig_hold(&rig);
    kiln_kernel *blocker = kernel_from(rig.cache, source, "k<0>");
    assert_ok(kiln_kernel_compile_async(blocker, ARCH));
    rig_await(&rig, 1);
    assert_ok(kiln_program_create(rig.cache, KILN_PROGRAM_DESC(.source = text), &fragment.program));
    assert_ok(kiln_program_link(rig.cache, KILN_LINK_DESC(.fragments = &fragment, .fragment_count = 1), &linked));
    assert_ok(kiln_kernel_get(linked, "k<1>", &sound));
    assert_ok(kiln_kernel_get(linked, "calls<1>", &unresolved));
    assert_ok(kiln_kernel_compile_async(sound, ARCH));
    assert_ok(kiln_kernel_compile_async(unresolved, ARCH));
    rig_await_queued(&rig, 2);
    rig_resume(&rig);

    assert_ok(kiln_kernel_compile(sound, ARCH));
    assert_fails(kiln_kernel_compile(unresolved, ARCH), KILN_ERROR_COMPILE, "absent");
    kiln_cache_destroy(rig.cache);
    kiln_kernel_release(blocker);
    kiln_kernel_release(sound);
    kiln_kernel_release(unresolved);
    kiln_program_release(linked);
    kiln_program_release(fragment.program);
}

TEST(each_of_a_batch_is_stored_under_its_own_key)
{
    const kiln_cache_options *options = KILN_CACHE_OPTIONS(.directory = scratch_path("cache"), .max_compiles = 1);
    kiln_kernel *kernels[COUNT];
    kiln_cache *cache;

    assert_ok(kiln_cache_create(options, &cache));
    for (int i = 0; i < COUNT; i++) {
        kernels[i] = kernel_from(cache, source, good[i]);
        assert_ok(kiln_kernel_compile_async(kernels[i], ARCH));
    }
    for (int i = 0; i < COUNT; i++) {
        assert_ok(kiln_kernel_compile(kernels[i], ARCH));
        kiln_kernel_release(kernels[i]);
    }
    kiln_cache_destroy(cache);

    for (int i = 0; i < COUNT; i++) {
        kiln_code code = {.struct_size = sizeof code};
        assert_ok(kiln_cache_create(options, &cache));
        kiln_kernel *kernel = kernel_from(cache, source, good[i]);
        assert_ok(kiln_kernel_code(kernel, ARCH, &code));
        assert_string_equal(code.symbol, scratch_printf("_Z1kILi%dEEvPi", i));
        assert_int_equal(stats_of(cache).compiles, 0);
        kiln_kernel_release(kernel);
        kiln_cache_destroy(cache);
    }
}

/* Or else every process that had waited for the first batch would compile each of its parts. */
TEST(parts_of_a_split_batch_are_claimed_by_a_process_that_had_waited)
{
    struct rig rig;
    struct job *job;
    glob_t claims;

    rig_open_on(&rig, 1, scratch_path("cache"));
    rig_hold(&rig);
    kiln_kernel *kernels[] = {kernel_from(rig.cache, source, "k<0>"), kernel_from(rig.cache, source, "k<1>"),
                              kernel_from(rig.cache, source, "k<13>")};
    for (int i = 0; i < 3; i++) {
        assert_ok(kiln_kernel_compile_async(kernels[i], ARCH));
        rig_await(&rig, 1);
        kiln_kernel_release(kernels[i]);
    }
    rig_await_queued(&rig, 2);
    pthread_mutex_lock(&rig.cache->scheduler->lock);
    DL_FOREACH (rig.cache->scheduler->stages[STAGE_QUEUED], job)
        job->deferrals = 1;
    pthread_mutex_unlock(&rig.cache->scheduler->lock);

    rig_let_one_pass(&rig);
    rig_let_one_pass(&rig);
    rig_await(&rig, 3);
    assert_int_equal(glob(scratch_path("cache/*/*.claim"), 0, NULL, &claims), 0);
    globfree(&claims);
    rig_resume(&rig);
    kiln_cache_destroy(rig.cache);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(queued_instantiations_share_one_compile),
        cmocka_unit_test(image_that_a_batch_shares_counts_once_towards_the_budget),
        cmocka_unit_test(batch_is_spread_across_the_compilers),
        cmocka_unit_test(heavy_burst_on_a_busy_cache_is_parsed_once),
        cmocka_unit_test(one_bad_name_fails_only_itself),
        cmocka_unit_test(one_bad_instantiation_fails_only_itself),
        cmocka_unit_test(instantiation_that_the_assembler_rejects_fails_only_itself),
        cmocka_unit_test(error_that_does_not_mention_its_instantiation_fails_only_that_one),
        cmocka_unit_test(error_in_the_source_fails_the_batch_without_splitting_it),
        cmocka_unit_test(dynamic_shared_memory_is_not_aligned_for_another_instantiation),
        cmocka_unit_test(dynamic_shared_memory_alone_does_not_split_a_batch),
        cmocka_unit_test(indirect_call_does_not_pay_for_another_instantiations_functions),
        cmocka_unit_test(helper_is_not_optimised_for_another_instantiations_arguments),
        cmocka_unit_test(batch_that_would_plainly_be_thrown_away_is_not_compiled),
        cmocka_unit_test(call_that_the_compiler_drops_does_not_split_a_batch),
        cmocka_unit_test(helpers_that_no_two_kernels_share_do_not_split_a_batch),
        cmocka_unit_test(placement_new_does_not_split_a_batch),
        SCRATCH_TEST(builds_start_in_the_order_that_they_were_asked_for),
        SCRATCH_TEST(burst_that_cannot_be_batched_waits_for_a_header_which_the_next_program_shares),
        cmocka_unit_test(shared_memory_at_file_scope_is_not_laid_out_for_another_instantiation),
        cmocka_unit_test(line_number_in_a_name_does_not_depend_on_the_other_names),
        cmocka_unit_test(program_that_cannot_be_batched_is_remembered),
        cmocka_unit_test(options_of_one_program_do_not_reach_the_next),
        cmocka_unit_test(ptx_holds_no_other_instantiation_for_the_driver_to_reject),
        cmocka_unit_test(link_does_not_need_what_another_instantiation_calls),
        SCRATCH_TEST(each_of_a_batch_is_stored_under_its_own_key),
        SCRATCH_TEST(parts_of_a_split_batch_are_claimed_by_a_process_that_had_waited),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
