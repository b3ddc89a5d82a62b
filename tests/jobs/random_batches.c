/* A kernel that kiln builds beside others is the kernel that raw NVRTC builds alone.
 * Round r uses the seed KILN_TEST_SEED + r, so runs with seeds far enough apart share no round. */
#include "cubin.h"
#include "random_template.h"
#include "rigs/jobs/rig.h"

#include "cache/objects.h"
#include "cuda/nvrtc.h"
#include "support/rounds.h"
#include "support/scratch.h"

#include <stdio.h>
#include <string.h>

struct judge {
    struct toolkit *toolkit;
    struct nvrtc nvrtc;
    long batched, different; /* rounds, and kernels */
};

static const char *replaced(const char *text, const char *old, const char *new)
{
    const char *at = strstr(text, old);
    return at ? scratch_printf("%.*s%s%s", (int)(at - text), text, new, replaced(at + strlen(old), old, new)) : text;
}

/* In kiln, other modules have the plain kernels, and share a function's static. */
static const char *as_compiled_alone(const char *source)
{
    return replaced(replaced(source, "__global__ void plain", "__device__ inline void plain"), "set) { static",
                    "set) { static __attribute__((used))");
}

static void describe_alone(const struct judge *judge, const struct random_template *template, const char *name,
                           struct buffer *out)
{
    const struct nvrtc *nvrtc = &judge->nvrtc;
    const char *options[16] = {scratch_printf("-arch=%s", template->arch), template->option}, *symbol;
    int option_count = template->option ? 2 : 1;
    struct buffer cubin = {0};
    nvrtc_program program;
    size_t size;

    for (size_t i = 0; i < judge->toolkit->include_directory_count; i++)
        options[option_count++] = scratch_printf("-I%s", judge->toolkit->include_directories[i]);
    assert_int_equal(nvrtc->create(&program, as_compiled_alone(template->source.data), "k.cu", 0, NULL, NULL),
                     NVRTC_OK);
    assert_int_equal(nvrtc->add_name(program, name), NVRTC_OK);
    assert_int_equal(nvrtc->compile(program, option_count, options), NVRTC_OK);
    assert_int_equal(nvrtc->lowered_name(program, name, &symbol), NVRTC_OK);
    assert_int_equal(nvrtc->cubin.size(program, &size), NVRTC_OK);
    assert_int_equal(nvrtc->cubin.get(program, buffer_extend(&cubin, size)), NVRTC_OK);
    cubin_describe_kernel(cubin.data, symbol, out);
    buffer_free(&cubin);
    nvrtc->destroy(&program);
}

typedef void generator(uint64_t seed, int newest_sm, struct random_template *out);

static void run_round(struct rig *rig, struct judge *judge, generator *generate, uint64_t seed)
{
    struct random_template template;
    kiln_program *program;
    kiln_kernel *kernels[MAX_INSTANTIATIONS];
    const void *first_code = NULL;

    generate(seed, judge->toolkit->version >= 12080 ? 120 : 90, &template);
    assert_ok(kiln_program_create(rig->cache,
                                  KILN_PROGRAM_DESC(.name = "k.cu", .source = template.source.data,
                                                    .options = &template.option, .option_count = !!template.option),
                                  &program));
    for (size_t i = 0; i < template.name_count; i++)
        assert_ok(kiln_kernel_get(program, template.names[i], &kernels[i]));
    rig_start_together(rig, kernels, template.name_count, template.arch);

    for (size_t i = 0; i < template.name_count; i++) {
        kiln_code code = {.struct_size = sizeof code};
        struct buffer got = {0}, alone = {0};
        if (kiln_kernel_code(kernels[i], template.arch, &code) != KILN_OK)
            fail_msg("seed %llu:\n%s%s", (unsigned long long)seed, template.source.data, kiln_error_message());
        first_code = i == 0 ? code.data : first_code;
        judge->batched += i == 1 && code.data == first_code;
        if (strstr(code.log, "inlined"))
            fail_msg("the log has remarks:\n%s", code.log);

        cubin_describe_kernel(code.data, code.symbol, &got);
        describe_alone(judge, &template, template.names[i], &alone);
        if (strcmp(got.data, alone.data) != 0) {
            judge->different++;
            printf("seed %llu: %s differs for %s, with %s\n%s\nalone:\n%s\nfrom kiln:\n%s\n", (unsigned long long)seed,
                   template.names[i], template.arch, template.option ? template.option : "no option",
                   template.source.data, alone.data, got.data);
        }
        buffer_free(&got);
        buffer_free(&alone);
    }
    for (size_t i = 0; i < template.name_count; i++)
        kiln_kernel_release(kernels[i]);
    kiln_program_release(program);
    assert_ok(kiln_cache_trim(rig->cache));
    buffer_free(&template.source);
}

static void run_rounds(generator *generate, long rounds)
{
    struct judge judge = {0};
    struct rig rig;

    rig_open(&rig, 1);
    assert_ok(toolkit_find(&rig.cache->common, &judge.toolkit));
    assert_ok(nvrtc_load(judge.toolkit, NULL, &judge.nvrtc));
    for (long round = 0; round < rounds; round++)
        run_round(&rig, &judge, generate, test_seed() + (uint64_t)round);
    printf("%ld rounds, %ld of them batched, %ld kernels differ\n", rounds, judge.batched, judge.different);
    toolkit_free(judge.toolkit);
    kiln_cache_destroy(rig.cache);

    assert_int_equal(judge.different, 0);
    assert_true(judge.batched >= (rounds + 4) / 5);
}

TEST(random_instantiations_are_the_same_batched_as_alone)
{
    run_rounds(random_template, test_rounds(10, 100));
}

TEST(random_cub_instantiations_are_the_same_batched_as_alone)
{
    run_rounds(random_cub_template, test_rounds(1, 2));
}

/* With an argument, it tests CUB. */
int main(int argc, char **argv __attribute__((unused)))
{
    const struct CMUnitTest plain[] = {SCRATCH_TEST(random_instantiations_are_the_same_batched_as_alone)};
    const struct CMUnitTest cub[] = {SCRATCH_TEST(random_cub_instantiations_are_the_same_batched_as_alone)};
    return argc > 1 ? cmocka_run_group_tests(cub, NULL, NULL) : cmocka_run_group_tests(plain, NULL, NULL);
}
