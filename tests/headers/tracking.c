/* Prepare, compile and verify one at a time, so that files can change in between, the toolkit's too. */
#include "rigs/source/build.h"

#include "headers/manifest.h"
#include "headers/manifest_check.h"
#include "headers/watch_steps.h"
#include "jobs/dispatch.h"
#include "pch/pch_prefix.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The real NVRTC, with the test's directory "toolkit" for its headers. */
static struct common common;
static struct toolkit *real_toolkit, toolkit;
static struct dispatcher *dispatcher;

struct run {
    struct source *source;
    struct watch *watch;
    struct compile_result result;
    struct buffer manifest;
    long value;
};

static int start_compiler(void **state)
{
    (void)state;
    common.options.nvrtc_path = getenv("KILN_NVRTC");
    common.options.compile_timeout_ms = 600000;
    return toolkit_find(&common, &real_toolkit) || dispatch_create(&common, &dispatcher);
}

static int stop_compiler(void **state)
{
    (void)state;
    dispatch_destroy(dispatcher);
    toolkit_free(real_toolkit);
    return 0;
}

static struct source *create(const kiln_program_desc *desc)
{
    static char *directory;
    struct source *source;
    directory = (char *)scratch_path("toolkit");
    toolkit = *real_toolkit;
    toolkit.include_directories = &directory;
    toolkit.include_directory_count = 1;
    assert_ok(source_create(&common, NULL, desc, &source));
    if (source->options.passed_count > 0 && strstr(source->options.passed[0].text, "--stand-in="))
        ((struct input_option *)source->options.passed)
            ->text = /* for an option that kiln does not know to read a file */
            scratch_printf("-Xptxas=--options-file%s", strrchr(source->options.passed[0].text, '='));
    return source;
}

static void compile(struct run *run)
{
    struct compile_input input;
    assert_ok(watch_create(run->source, &toolkit, &(struct watch_goal){0}, &run->watch));
    assert_ok(prepare_input(run->watch, &input));
    const struct options *options = source_options(run->source);
    struct compile_request request = {
        .toolkit = &toolkit,
        .input = &input,
        .watch = run->watch,
        .arch = {.sm = 80, .ptx = !options->passed_count || options->passed[0].text[1] != 'X'}};
    assert_ok(dispatch_compile(dispatcher, &request, DEMAND_UNKNOWN, &run->result));
    assert_non_null(run->result.image);
    run->value = request.arch.ptx ? stored_value(run->result.image->code) : 0;
}

static enum verdict verify(struct run *run)
{
    enum verdict verdict;
    buffer_truncate(&run->manifest, 0);
    assert_ok(verify_build(run->watch, &(struct compile_report){.log = &(struct buffer){0}}, &verdict, &run->manifest));
    watch_free(run->watch);
    compile_result_free(&run->result);
    return verdict;
}

static void finish(struct run *run, long value)
{
    compile(run);
    assert_int_equal(verify(run), VERDICT_STORABLE);
    assert_int_equal(run->value, value);
}

static void end(struct run *run)
{
    buffer_free(&run->manifest);
    source_release(run->source);
}

/* Why a new source refuses the manifest, or "". */
static const char *objection(const kiln_program_desc *desc, const struct buffer *manifest, bool has_toolkit)
{
    struct buffer why = {0};
    struct source *source = create(desc);
    bool holds = manifest_adopt(source, has_toolkit ? &toolkit : NULL, manifest->data, manifest->size, &why);
    const char *text = scratch_printf("%s", buffer_text(&why));
    assert_int_equal(holds, !text[0]);
    buffer_free(&why);
    source_release(source);
    return text;
}

static void edit_in_place(void)
{
    scratch_write("inc/v.h", "#define VALUE 2\n");
}

static void swap_directory(void)
{
    assert_int_equal(rename(scratch_path("inc"), scratch_path("old")), 0);
    assert_int_equal(rename(scratch_path("new"), scratch_path("inc")), 0);
}

static void add_shadow(void)
{
    scratch_write("first/v.h", "#define VALUE 2\n");
}

TEST(code_is_stored_under_the_headers_that_it_was_built_from_whatever_changes_meanwhile)
{
    const kiln_program_desc *desc =
        KILN_PROGRAM_DESC(.source = "#include H" KERNEL, OPTIONS("-DH=<v.h>", INCLUDE("first"), INCLUDE("inc")));
    void (*changes[])(void) = {edit_in_place, swap_directory, add_shadow};
    scratch_write("new/v.h", "#define VALUE 2\n");
    for (size_t i = 0; i < sizeof changes / sizeof *changes; i++) {
        struct run run = {.source = create(desc)};
        scratch_write("inc/v.h", "#define VALUE 1\n");
        compile(&run);
        assert_true(source_is_current(run.source));
        changes[i]();
        assert_false(source_is_current(run.source));
        assert_int_equal(verify(&run), VERDICT_STORABLE);
        assert_int_equal(run.value, 1);
        assert_contains(objection(desc, &run.manifest, true), "v.h has");

        unlink(scratch_path("first/v.h"));
        scratch_write("inc/v.h", "#define VALUE 1\n");
        assert_string_equal(objection(desc, &run.manifest, true), "");
        end(&run);
    }
}

TEST(a_toolkit_upgrade_is_seen_by_the_next_cache_and_not_half_by_this_one)
{
    const kiln_program_desc *desc = KILN_PROGRAM_DESC(.source = "#include <cub/a.h>" KERNEL);
    scratch_write("toolkit/cub/a.h", "#include \"../cub/v.h\"\n");
    scratch_write("toolkit/cub/v.h", "#define VALUE 1\n");
    struct run run = {.source = create(desc)};
    finish(&run, 1);
    assert_string_equal(objection(desc, &run.manifest, true), "");
    scratch_write("toolkit/cub/v.h", "#define VALUE 2\n");
    finish(&run, 1);
    assert_contains(objection(desc, &run.manifest, true), "cub/v.h has changed");
    end(&run);
}

TEST(the_callers_header_wins_however_the_toolkit_asks_for_it)
{
    const char *askers[] = {"#include <v.h>\n",
                            "#if __has_include(<probed.h>)\n#define VALUE 2\n#else\n#include <v.h>\n#endif\n",
                            "#define H <v.h>\n#include H\n"};
    const kiln_program_desc *desc = KILN_PROGRAM_DESC(.source = "#include <cub/a.h>" KERNEL, OPTIONS(INCLUDE("inc")));
    scratch_write("toolkit/v.h", "#define VALUE 1\n");
    for (size_t i = 0; i < sizeof askers / sizeof *askers; i++) {
        scratch_write("toolkit/cub/a.h", askers[i]);
        struct run before = {.source = create(desc)}, after = {.source = create(desc)};
        finish(&before, 1);
        const char *shadow = scratch_write(i == 1 ? "inc/probed.h" : "inc/v.h", "#define VALUE 2\n");
        assert_false(source_is_current(before.source));
        assert_contains(objection(desc, &before.manifest, true), "has appeared");
        finish(&after, 2);
        assert_int_equal(unlink(shadow), 0);
        assert_contains(objection(desc, &after.manifest, true), "is missing");
        end(&before);
        end(&after);
    }
}

static struct buffer portable_manifest(const kiln_program_desc *desc, long value)
{
    struct buffer portable = {0};
    struct run run = {.source = create(desc)};
    finish(&run, value);
    assert_true(manifest_make_portable(run.manifest.data, run.manifest.size, &portable));
    end(&run);
    return portable;
}

TEST(naming_the_toolkits_directory_leaves_nvidias_headers_the_toolkits)
{
    scratch_write("toolkit/cub/v.h", "#define VALUE 1\n");
    scratch_write("toolkit/stdint.h", "#error the host's\n");
    struct buffer portable = portable_manifest(
        KILN_PROGRAM_DESC(.source = "#include <stdint.h>\n#include <cub/v.h>" KERNEL, OPTIONS(INCLUDE("toolkit"))), 1);
    assert_string_equal(objection(KILN_PROGRAM_DESC(.source = "", OPTIONS(INCLUDE("absent"))), &portable, false), "");
    buffer_free(&portable);
}

TEST(a_header_of_the_users_in_the_toolkits_directory_is_the_users)
{
    const char *source = "#include <cuda_utils.h>" KERNEL;
    const kiln_program_desc *ways[] = {
        KILN_PROGRAM_DESC(.source = source),
        KILN_PROGRAM_DESC(.source = source, OPTIONS(INCLUDE("toolkit"), INCLUDE("later")))};
    scratch_write("later/cuda_utils.h", "#define VALUE 3\n");
    for (size_t i = 0; i < sizeof ways / sizeof *ways; i++) {
        scratch_write("toolkit/cuda_utils.h", "#define VALUE 1\n");
        struct buffer portable = portable_manifest(ways[i], 1);
        struct run run = {.source = create(ways[i])};
        finish(&run, 1);
        assert_string_equal(objection(ways[i], &portable, true), "");
        assert_string_equal(objection(ways[i], &portable, false), "");

        scratch_write("toolkit/cuda_utils.h", "#define VALUE 2\n");
        assert_false(source_is_current(run.source));
        assert_contains(objection(ways[i], &portable, true), "cuda_utils.h has changed");
        buffer_free(&portable);
        end(&run);
    }
}

TEST(a_portable_manifest_needs_no_toolkit_but_notices_the_callers_headers)
{
    const kiln_program_desc *desc =
        KILN_PROGRAM_DESC(.source = "#include <stdint.h>\n#include <cub/a.h>\n#include <v.h>" KERNEL,
                          OPTIONS(INCLUDE("inc")));
    scratch_write("toolkit/cub/a.h", "#include <cub/b.h>\n");
    scratch_write("toolkit/cub/b.h", "");
    scratch_write("inc/v.h", "#define VALUE 1\n");
    struct run run = {.source = create(desc)};
    finish(&run, 1);
    assert_contains(objection(desc, &run.manifest, false), "no toolkit");
    struct buffer portable = portable_manifest(desc, 1);
    assert_string_equal(objection(desc, &portable, false), "");
    const char *changes[] = {"inc/cub/b.h", "inc/stdint.h", "inc/v.h"};
    for (size_t i = 0; i < sizeof changes / sizeof *changes; i++) {
        const char *path = scratch_write(changes[i], "");
        assert_contains(objection(desc, &portable, false), path);
        assert_int_equal(unlink(path), 0);
    }
    buffer_free(&portable);
    end(&run);
}

TEST(the_bytes_of_a_manifest_never_change)
{
    static const char golden[] = "\1\0\0\0"
                                 "\3\0\0\0\0\0\0\0\5\0\0\0mma.h\0"
                                 "\4\0\0\0\0\0\0\0\3\0\0\0v.h\0"
                                 "\5\0\0\0\1\0\0\0\3\0\0\0p.h\0"
                                 "\5\0\0\0\2\0\0\0\3\0\0\0v.h\0"
                                 "\x7f\x49\x8d\x46\x24\xc3\x01\x60\xd8\x98\x47\x01\xd3\x06\xaa\x99\0\0\0\0\0\0\0\0";
    scratch_write("toolkit/mma.h", "");
    scratch_write("inc/p.h", "");
    scratch_write("inc/v.h", "");
    struct buffer portable = portable_manifest(
        KILN_PROGRAM_DESC(
                .source =
                    "#include \"v.h\"\n#include <mma.h>\n#if __has_include(<p.h>)\n#define VALUE 1\n#endif" KERNEL,
                OPTIONS(INCLUDE("inc"), INCLUDE("other"))),
        1);
    assert_int_equal(portable.size, sizeof golden - 1);
    assert_memory_equal(portable.data, golden, portable.size);
    buffer_free(&portable);
}

TEST(a_file_that_ptxas_reads_is_in_the_manifest_byte_for_byte)
{
    const char *path = scratch_write("ptxas.txt", "-O1\n");
    const kiln_program_desc *desc =
        KILN_PROGRAM_DESC(.source = "#define VALUE 1" KERNEL, OPTIONS(scratch_printf("-Xptxas=--stand-in=%s", path)));
    struct run run = {.source = create(desc)};
    finish(&run, 0);
    assert_string_equal(objection(desc, &run.manifest, true), "");
    scratch_write("ptxas.txt", "-O1\r\n");
    assert_false(source_is_current(run.source));
    assert_contains(objection(desc, &run.manifest, true), "ptxas.txt has changed");
    end(&run);
}

TEST(code_that_depends_on_a_file_in_the_working_directory_is_not_stored)
{
    char before[4096];
    scratch_write("ptxas.txt", "-O1\n");
    assert_non_null(getcwd(before, sizeof before));
    assert_int_equal(chdir(scratch_path("")), 0);
    dispatch_destroy(dispatcher);
    assert_ok(dispatch_create(&common, &dispatcher));
    struct run run = {.source = create(KILN_PROGRAM_DESC(.source = "#define VALUE 1" KERNEL,
                                                         OPTIONS("-Xptxas=--stand-in=ptxas.txt")))};
    compile(&run);
    assert_int_equal(chdir(before), 0);
    assert_int_equal(verify(&run), VERDICT_UNSTORABLE);
    assert_false(source_is_current(run.source));
    end(&run);
    dispatch_destroy(dispatcher);
    assert_ok(dispatch_create(&common, &dispatcher));
}

static struct hash last_prefix_key(const kiln_program_desc *desc, size_t count)
{
    struct pch_prefixes prefixes;
    struct source *source = create(desc);
    struct watch *watch;
    struct compile_input input;
    assert_ok(watch_create(source, &toolkit, &(struct watch_goal){0}, &watch));
    assert_ok(prepare_input(watch, &input));
    assert_ok(pch_prefixes_find(watch, &input, &prefixes));
    assert_true(prefixes.count > count); /* the first is the preamble */
    const struct pch_prefix last = prefixes.list[count];
    assert_memory_equal(last.include->name, "a.h", 3);
    watch_free(watch);
    pch_prefixes_free(&prefixes);
    source_release(source);
    return last.key;
}

TEST(a_prefixs_key_covers_its_directives_and_the_options_and_no_more)
{
    kiln_program_desc desc =
        *KILN_PROGRAM_DESC(.source = "#include <first.h>\n#include <a.h>\n__device__ int x;\n#include <later.h>\n");
    struct hash key = last_prefix_key(&desc, 2);
    desc.name = "other.cu";
    desc.source = "// other\n#include <first.h>\n\n#include <a.h>\n#if 1\n#include <later.h>\n#endif\n";
    assert_true(hash_equal(key, last_prefix_key(&desc, 2)));
    assert_false(hash_equal(key, last_prefix_key(KILN_PROGRAM_DESC(.source = desc.source, OPTIONS("-DX")), 2)));
    desc.source = "#define X\n#include <first.h>\n#include <a.h>\n";
    assert_false(hash_equal(key, last_prefix_key(&desc, 2)));

    desc.source = "#if __LINE__ > 1\n#define X\n#endif\n#include FIRST\n#include <a.h>\n";
    key = last_prefix_key(&desc, 2);
    desc.source = "\n#if __LINE__ > 1\n#define X\n#endif\n#include FIRST\n#include <a.h>\n";
    assert_false(hash_equal(key, last_prefix_key(&desc, 2)));
}

static void *read_and_check(void *source)
{
    const char *paths[] = {MADE_UP_PATH "5/a.h", MADE_UP_PATH "5/absent.h", MADE_UP_PATH "1/stdint.h"};
    bool sound = true;
    for (int i = 0; sound && i < 100; i++) {
        struct watch *watch;
        struct buffer text = {0}, manifest = {0};
        enum verdict verdict;
        if (watch_create(source, &toolkit, &(struct watch_goal){0}, &watch) != KILN_OK ||
            prepare_input(watch, &(struct compile_input){0}) != KILN_OK)
            return NULL;
        for (size_t j = 0; j < sizeof paths / sizeof *paths; j++)
            watch_answer(watch, &(struct file_question){FILE_READ, paths[j], ""}, &text);
        sound =
            strstr(buffer_text(&text), "the text of a.h") && source_is_current(source) &&
            verify_build(watch, &(struct compile_report){.log = &(struct buffer){0}}, &verdict, &manifest) == KILN_OK;
        watch_free(watch);
        sound =
            sound && source_is_current(source) && manifest_adopt(source, &toolkit, manifest.data, manifest.size, &text);
        buffer_free(&text);
        buffer_free(&manifest);
    }
    return sound ? source : NULL;
}

TEST(builds_of_one_source_run_side_by_side)
{
    pthread_t threads[4];
    scratch_write("inc/a.h", "// the text of a.h\n");
    struct source *source = create(KILN_PROGRAM_DESC(.source = "#include <a.h>", OPTIONS(INCLUDE("inc"))));
    for (size_t i = 0; i < 4; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, read_and_check, source), 0);
    for (size_t i = 0; i < 4; i++) {
        void *result;
        pthread_join(threads[i], &result);
        assert_ptr_equal(result, source);
    }
    source_release(source);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(code_is_stored_under_the_headers_that_it_was_built_from_whatever_changes_meanwhile),
        SCRATCH_TEST(a_toolkit_upgrade_is_seen_by_the_next_cache_and_not_half_by_this_one),
        SCRATCH_TEST(the_callers_header_wins_however_the_toolkit_asks_for_it),
        SCRATCH_TEST(naming_the_toolkits_directory_leaves_nvidias_headers_the_toolkits),
        SCRATCH_TEST(a_header_of_the_users_in_the_toolkits_directory_is_the_users),
        SCRATCH_TEST(a_portable_manifest_needs_no_toolkit_but_notices_the_callers_headers),
        SCRATCH_TEST(the_bytes_of_a_manifest_never_change),
        SCRATCH_TEST(a_file_that_ptxas_reads_is_in_the_manifest_byte_for_byte),
        SCRATCH_TEST(code_that_depends_on_a_file_in_the_working_directory_is_not_stored),
        SCRATCH_TEST(a_prefixs_key_covers_its_directives_and_the_options_and_no_more),
        SCRATCH_TEST(builds_of_one_source_run_side_by_side),
    };
    return cmocka_run_group_tests(tests, start_compiler, stop_compiler);
}
