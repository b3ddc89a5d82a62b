/* What a compile gives, the same in a worker and in this process. */
#include "rigs/compiler/rig.h"

#include "cuda/nvrtc.h"

#define TEMPLATE "template <class T> __global__ void fill(T *p) { *p = T(1); }\n"

static const struct compile_input plain = {.name = "k.cu", .text = KERNEL};

TEST(compiles_where_it_was_asked_to)
{
    assert_int_equal(dispatch_uses_workers(rig.dispatcher, rig.toolkit), !rig_flags);
    assert_compiles(KERNEL);
    assert_int_equal(has_mapped(getpid(), "libnvrtc.so"), rig_flags != 0);
    /* The server, and one worker unless it has been idle long enough to end. */
    assert_in_range(descendants_of(getpid()).count, rig_flags ? 0 : 1, rig_flags ? 0 : 2);
    assert_int_equal(COUNTER(&rig.common, compiles), 1);
    assert_true(COUNTER(&rig.common, compile_ns) > 0);
    assert_string_equal(buffer_text(&rig.warnings), "");
}

TEST(a_cubin_comes_with_its_lowered_names)
{
    assert_ok(compile((struct compile_request){.input = &(struct compile_input){.name = "k.cu", .text = TEMPLATE},
                                               .names = (const char *[]){"fill<int>", "fill<float>"},
                                               .name_count = 2}));
    const struct image *image = rig.result.image;
    assert_int_equal(image->kind, KILN_CODE_CUBIN);
    assert_memory_equal(image->code, "\177ELF", 4);
    assert_int_equal(image->name_count, 2);
    assert_string_equal(image->names[1].expression, "fill<float>");
    assert_string_equal(image->names[1].symbol, "_Z4fillIfEvPT_");
}

TEST(ptx_is_given_when_asked_for)
{
    assert_ok(compile((struct compile_request){.input = &plain, .arch = {.sm = 80, .ptx = true}}));
    assert_int_equal(rig.result.image->kind, KILN_CODE_PTX);
    assert_contains(rig.result.image->code, ".target sm_80");
    assert_int_equal(strlen(rig.result.image->code), rig.result.image->code_size);
}

TEST(an_architecture_newer_than_nvrtc_gets_ptx)
{
    assert_ok(compile((struct compile_request){.input = &plain, .arch = {.sm = 990, .suffix = 'a'}}));
    const struct image *image = rig.result.image;
    assert_int_equal(image->kind, KILN_CODE_PTX);
    assert_in_range(image->arch.sm, 90, 989);
    assert_contains(image->code, scratch_printf(".target sm_%d\n", image->arch.sm));
}

TEST(an_architecture_older_than_nvrtc_is_refused)
{
    assert_ok(compile((struct compile_request){.input = &plain, .arch = {.sm = 20}}));
    assert_null(rig.result.image);
    assert_true(rig.result.bad_option);
    assert_contains(buffer_text(&rig.result.log), "sm_20 is too old for NVRTC 1");
    if (rig.toolkit->version >= 13000) {
        assert_ok(compile((struct compile_request){.input = &plain, .arch = {.sm = 70}}));
        assert_contains(buffer_text(&rig.result.log), "oldest architecture is sm_75; install the NVRTC of CUDA 12");
    }
}

TEST(a_new_member_of_a_family_gets_the_familys_ptx)
{
    if (rig.toolkit->version < NVRTC_WITH_FAMILIES)
        skip();
    assert_ok(compile((struct compile_request){.input = &plain, .arch = {.sm = 129, .suffix = 'f'}}));
    assert_contains(rig.result.image->code, scratch_printf(".target sm_%df\n", rig.result.image->arch.sm));
    assert_ok(compile((struct compile_request){.input = &plain, .arch = {.sm = 990, .suffix = 'f'}}));
    assert_int_equal(rig.result.image->arch.suffix, 0);
}

TEST(a_bad_option_is_told_from_bad_source)
{
    struct compile_input input = {.name = "k.cu",
                                  .text = KERNEL,
                                  .options = &(struct input_option){.text = "--no-such-thing"},
                                  .option_count = 1};
    assert_ok(compile((struct compile_request){.input = &input}));
    assert_true(rig.result.bad_option);
    assert_contains(rig.result.log.data, "no-such-thing");

    assert_ok(compile_text("\n__global__ void k() { nonsense; }"));
    assert_null(rig.result.image);
    assert_false(rig.result.bad_option);
    assert_contains(rig.result.log.data, "k.cu(2): error");
}

TEST(the_log_says_which_name_is_bad)
{
    assert_ok(compile((struct compile_request){.input = &(struct compile_input){.name = "k.cu", .text = TEMPLATE},
                                               .names = (const char *[]){"fill<int>", "fill<nothing>"},
                                               .name_count = 2}));
    assert_null(rig.result.image);
    assert_contains(rig.result.log.data, "__nv_name_map(3)");
}

TEST(warnings_stay_with_the_image)
{
    assert_ok(compile_text("__global__ void k() { int idle; }"));
    assert_contains(rig.result.image->log, "\"idle\" was declared but never referenced");
}

TEST(an_option_applies_from_its_architecture_up)
{
    struct compile_input input = {.name = "k.cu",
                                  .text = "#ifdef NEW\n#error new\n#endif\n" KERNEL,
                                  .options = &(struct input_option){.text = "-DNEW", .min_sm = 86},
                                  .option_count = 1};
    assert_ok(compile((struct compile_request){.input = &input}));
    assert_non_null(rig.result.image);
    assert_ok(compile((struct compile_request){.input = &input, .arch = {.sm = 86}}));
    assert_null(rig.result.image);
}

TEST(the_same_input_gives_the_same_bytes)
{
    const char *text = "namespace { __device__ int count; }\nstatic __global__ void k() { count++; }\n";
    struct compile_request request = {.input = &(struct compile_input){.name = "k.cu", .text = text},
                                      .names = (const char *[]){"k"},
                                      .name_count = 1};
    if (rig.toolkit->version < NVRTC_WITH_SEED)
        skip();
    assert_ok(compile(request));
    struct hash first = hash_bytes(rig.result.image->code, rig.result.image->code_size);
    rig_restart();
    assert_ok(compile(request));
    assert_true(hash_equal(first, hash_bytes(rig.result.image->code, rig.result.image->code_size)));
}

TEST(deep_nesting_fits_the_stack)
{
    enum { DEPTH = 4000 };
    char opening[DEPTH + 1] = "", closing[DEPTH + 1] = "";
    struct background deep;
    memset(opening, '{', DEPTH);
    memset(closing, '}', DEPTH);
    background_start(&deep, scratch_printf("__global__ void k(int *p) %s *p = 1; %s", opening, closing));
    assert_ok(background_finish(&deep));
    assert_true(deep.has_image);
}

TEST(a_source_larger_than_a_socket_holds_arrives_whole)
{
    assert_compiles(scratch_printf("/*%*s*/" KERNEL, 4 << 20, ""));
}

TEST(compiles_run_side_by_side)
{
    struct background compiles[3];
    for (size_t i = 0; i < COUNT_OF(compiles); i++)
        background_start(&compiles[i], i == 1 ? "nonsense" : KERNEL);
    for (size_t i = 0; i < COUNT_OF(compiles); i++) {
        assert_ok(background_finish(&compiles[i]));
        assert_int_equal(compiles[i].has_image, i != 1);
    }
}

TEST(a_cancelled_request_does_not_start)
{
    atomic_bool cancelled = true;
    assert_status(compile((struct compile_request){.input = &plain, .cancelled = &cancelled}), KILN_ERROR_CANCELLED);
    assert_int_equal(COUNTER(&rig.common, compiles), 0);
}

/* False if the worker ended, idle, before it could be looked at. */
static bool linked_without_the_driver(void)
{
    struct compile_result linked = {0};
    assert_ok(compile((struct compile_request){.input = &plain, .output = OUTPUT_LTO_IR}));
    const struct link_request request = {
        .toolkit = rig.toolkit, .name = "k", .inputs = &rig.result.image, .input_count = 1, .arch = SM_80, .lto = true};
    assert_ok(dispatch_link(rig.dispatcher, &request, &linked));
    assert_non_null(linked.image);
    compile_result_free(&linked);

    struct family family = descendants_of(getpid());
    pid_t linker = family.count ? family.members[family.count - 1] : getpid();
    assert_false(has_mapped(linker, "libcuda.so"));
    return has_mapped(linker, "libnvJitLink");
}

TEST(compiling_and_linking_never_load_the_driver)
{
    skip_without_linker();
    for (int tries = 1; !linked_without_the_driver(); tries++)
        assert_in_range(tries, 1, 10);
}

TEST(nothing_is_left_after_destroy)
{
    size_t descriptors = count_descriptors(getpid(), "");
    assert_compiles(KERNEL);
    rig_restart();
    assert_int_equal(count_descriptors(getpid(), ""), descriptors);
    assert_int_equal(descendants_of(getpid()).count, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(compiles_where_it_was_asked_to),
        RIG_TEST(a_cubin_comes_with_its_lowered_names),
        RIG_TEST(ptx_is_given_when_asked_for),
        RIG_TEST(an_architecture_newer_than_nvrtc_gets_ptx),
        RIG_TEST(an_architecture_older_than_nvrtc_is_refused),
        RIG_TEST(a_new_member_of_a_family_gets_the_familys_ptx),
        RIG_TEST(a_bad_option_is_told_from_bad_source),
        RIG_TEST(the_log_says_which_name_is_bad),
        RIG_TEST(warnings_stay_with_the_image),
        RIG_TEST(an_option_applies_from_its_architecture_up),
        RIG_TEST(the_same_input_gives_the_same_bytes),
        RIG_TEST(deep_nesting_fits_the_stack),
        RIG_TEST(a_source_larger_than_a_socket_holds_arrives_whole),
        RIG_TEST(compiles_run_side_by_side),
        RIG_TEST(a_cancelled_request_does_not_start),
        RIG_TEST(compiling_and_linking_never_load_the_driver),
        RIG_TEST(nothing_is_left_after_destroy),
    };
    int failed = cmocka_run_group_tests_name("in workers", tests, NULL, NULL);
    rig_flags = KILN_CACHE_IN_PROCESS;
    return failed + cmocka_run_group_tests_name("in this process", tests, NULL, NULL);
}
