/* The options that an LTO link takes from its fragments. */
#include "rigs/source/build.h"

#include "options/lto_options.h"
#include "source/source.h"

#include <string.h>

#define MATH "extern \"C\" __global__ void k(float *p) { p[0] = p[1] * p[2] + p[3]; p[4] = p[5] / sqrtf(p[6]); }"

struct chosen {
    const char *options, *dispute;
};

/* If sm is not 0, the second fragment's options apply from sm_80. */
static struct chosen choose(const char *first, const char *second, const char *link_option, uint16_t sm)
{
    struct common common = {0};
    struct source *sources[2];
    struct buffer options = {0};
    assert_ok(source_create(&common, NULL, KILN_PROGRAM_DESC(.source = "", OPTIONS(first)), &sources[0]));
    assert_ok(source_create(&common, NULL,
                            sm ? KILN_PROGRAM_DESC(.source = "", .arch_options = &(kiln_arch_option){"sm_80", second},
                                                   .arch_option_count = 1)
                               : KILN_PROGRAM_DESC(.source = "", OPTIONS(second)),
                            &sources[1]));
    const struct options *given[] = {source_options(sources[0]), source_options(sources[1])};
    struct lto_link link = {given, 2, &link_option, 1};
    struct chosen chosen = {"", lto_options_for(&link, sm, &options)};
    for (size_t at = 0; at < options.size; at += strlen(options.data + at) + 1)
        chosen.options = scratch_printf("%s%s|", chosen.options, options.data + at);
    buffer_free(&options);
    source_release(sources[0]);
    source_release(sources[1]);
    return chosen;
}

TEST(a_link_takes_what_its_fragments_agree_on)
{
    const char *rows[][2] = {{"--fmad=true -Xptxas -v,-O3", ""},
                             {"--use_fast_math", "-ftz=1|-prec-div=0|-prec-sqrt=0|"},
                             {"--ftz=false --use_fast_math --fmad=false", "-fma=0|-prec-div=0|-prec-sqrt=0|"},
                             {"-maxrregcount 32 -Xptxas -dlcm=cg", "-maxrregcount=32|-Xptxas=-dlcm=cg|"}};
    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++) {
        struct chosen chosen = choose(rows[i][0], rows[i][0], "", 0);
        assert_string_equal(chosen.options, rows[i][1]);
        assert_null(chosen.dispute);
    }
}

TEST(a_disagreement_is_named_unless_the_link_settles_it)
{
    const char *rows[][4] = {{"--fmad=false", "", "-fma=", "-fma=1"},
                             {"", "--ftz=true", "-ftz=", "-ftz=1"},
                             {"", "-Xptxas=--fmad=false", "-Xptxas=--fmad=", "-Xptxas=--fmad=true"}};
    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++) {
        struct chosen open = choose(rows[i][0], rows[i][1], "", 0),
                      settled = choose(rows[i][0], rows[i][1], rows[i][3], 0);
        assert_string_equal(open.dispute, rows[i][2]);
        assert_string_equal(settled.options, "");
        assert_null(settled.dispute);
    }
}

TEST(fragments_may_disagree_on_what_changes_no_result)
{
    struct chosen chosen = choose("-maxrregcount=64", "-maxrregcount=32 -Xptxas=-O1", "", 0);
    assert_string_equal(chosen.options, "-maxrregcount=32|");
    assert_null(chosen.dispute);
}

TEST(arch_options_reach_the_link_from_their_architecture_up)
{
    assert_string_equal(choose("", "--fmad=false", "", 75).options, "");
    assert_string_equal(choose("--fmad=false", "--fmad=false", "", 90).options, "-fma=0|");
    assert_string_equal(choose("", "--fmad=false", "", 90).dispute, "-fma=");
}

static struct built link_with(const char *first, const char *second, const char *link_option)
{
    return build_lto_link(KILN_PROGRAM_DESC(.source = MATH, OPTIONS(first)),
                          KILN_PROGRAM_DESC(.source = "__device__ int g() { return 1; }", OPTIONS(second)),
                          link_option);
}

TEST(the_linked_code_has_its_fragments_options)
{
    assert_contains(link_with("", "", NULL).ptx, "fma.rn.f32");
    assert_contains(link_with("--fmad=false", "--fmad=false", NULL).ptx, "mul.rn.f32");
    assert_contains(link_with("--use_fast_math", "--use_fast_math", NULL).ptx, "approx.ftz");
    assert_refused(link_with("--fmad=false", "", NULL), KILN_ERROR_INVALID, "disagree on -fma=");
    assert_contains(link_with("--fmad=false", "", "-fma=1").ptx, "fma.rn.f32");
}

TEST(a_link_refuses_a_file_of_controls)
{
    assert_refused(link_with("", "", "-Xptxas=--apply-controls=k.acf"), KILN_ERROR_INVALID, "cannot track");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_link_takes_what_its_fragments_agree_on),
        SCRATCH_TEST(a_disagreement_is_named_unless_the_link_settles_it),
        SCRATCH_TEST(fragments_may_disagree_on_what_changes_no_result),
        SCRATCH_TEST(arch_options_reach_the_link_from_their_architecture_up),
        SCRATCH_TEST(the_linked_code_has_its_fragments_options),
        SCRATCH_TEST(a_link_refuses_a_file_of_controls),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
