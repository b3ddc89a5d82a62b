/* Seeded properties of a description's keys. */
#include "rigs/source/build.h"

#include "source/source.h"

#include <stdlib.h>
#include <string.h>

enum { ROUNDS = 3000, MAX_ITEMS = 3, WORD_SIZE = 8 };
enum { MACROS, HEADER_TEXTS, KERNELS, ARCH_MACROS, LIST_COUNT };

/* Drawn from so few letters that fields often differ only in where one ends and the next starts. */
struct model {
    char text[WORD_SIZE], words[LIST_COUNT][MAX_ITEMS][WORD_SIZE];
    size_t counts[LIST_COUNT], directory_count;
    uint64_t flags;
};

struct keys {
    struct hash hash, identity;
};

static unsigned seed;

static size_t below(size_t limit)
{
    return (size_t)rand_r(&seed) % limit;
}

static void draw_word(char word[WORD_SIZE])
{
    memset(word, 0, WORD_SIZE);
    for (size_t size = 1 + below(2); size-- > 0;)
        word[size] = "ab"[below(2)];
}

static void redraw_part(struct model *model)
{
    size_t part = below(LIST_COUNT + 3);
    if (part < LIST_COUNT) {
        memset(model->words[part], 0, sizeof model->words[part]);
        model->counts[part] = below(MAX_ITEMS + 1);
        for (size_t i = 0; i < model->counts[part]; i++)
            draw_word(model->words[part][i]);
    } else if (part == LIST_COUNT) {
        draw_word(model->text);
    } else if (part == LIST_COUNT + 1) {
        model->directory_count = below(MAX_ITEMS);
    } else {
        model->flags = below(2);
    }
}

static struct keys keys_of_description(const kiln_program_desc *desc)
{
    struct common common = {0};
    struct source *source, *again;
    assert_ok(source_create(&common, NULL, desc, &source));
    assert_ok(source_create(&common, NULL, source_description(source), &again));
    struct keys keys = {source_hash(source), source_identity(source)};
    assert_true(hash_equal(keys.identity, source_identity(again)));
    source_release(again);
    source_release(source);
    return keys;
}

/* In disguise, the same program has other paths, line ends and spellings, and options that change nothing. */
static struct keys keys_of(const struct model *model, bool disguised)
{
    const char *options[3 * MAX_ITEMS + 1], *kernels[MAX_ITEMS];
    kiln_header headers[MAX_ITEMS];
    kiln_arch_option arch_options[MAX_ITEMS];
    size_t count = 0, header_count = model->counts[HEADER_TEXTS];
    for (size_t i = 0; i < model->counts[MACROS]; i++)
        options[count++] = scratch_printf(disguised ? "-O3 --define-macro %s" : "-D%s", model->words[MACROS][i]);
    for (size_t i = 0; i < model->directory_count; i++)
        options[count++] = scratch_printf(disguised ? "-isystem 'else where/%zu'" : "-I/here/%zu", i);
    for (size_t i = 0; i < MAX_ITEMS; i++) {
        size_t at = disguised && i < header_count ? header_count - 1 - i : i;
        headers[at] = HEADER(scratch_printf(disguised ? "./%zu.h" : "%zu.h", i), model->words[HEADER_TEXTS][i]);
        kernels[i] = model->words[KERNELS][i];
        arch_options[i] = (kiln_arch_option){"sm_80", scratch_printf("-D%s", model->words[ARCH_MACROS][i])};
    }
    return keys_of_description(
        KILN_PROGRAM_DESC(.name = disguised ? "/else/where.cu" : NULL,
                          .source = scratch_printf(disguised ? "\xef\xbb\xbf%s\r\n" : "%s\n", model->text),
                          .options = options, .option_count = count, .headers = headers, .header_count = header_count,
                          .kernels = kernels, .kernel_count = model->counts[KERNELS], .arch_options = arch_options,
                          .arch_option_count = model->counts[ARCH_MACROS], .flags = model->flags));
}

static struct model first_model(void)
{
    seed = 20240229;
    return (struct model){.text = "a"};
}

TEST(descriptions_have_equal_keys_only_if_they_are_equal)
{
    static struct model models[ROUNDS];
    static struct keys keys[ROUNDS];
    struct model model = first_model();
    size_t repeats = 0;
    for (size_t i = 0; i < ROUNDS; i++) {
        redraw_part(&model);
        models[i] = model;
        keys[i] = keys_of(&model, false);
        for (size_t j = 0; j < i; j++) {
            bool equal = memcmp(&models[i], &models[j], sizeof model) == 0;
            if (equal != hash_equal(keys[i].hash, keys[j].hash) ||
                equal != hash_equal(keys[i].identity, keys[j].identity))
                fail_msg("rounds %zu and %zu", j, i);
            repeats += equal;
        }
    }
    assert_true(repeats > 0);
}

TEST(paths_and_spellings_reach_the_identity_but_not_the_hash)
{
    struct model model = first_model();
    for (size_t i = 0; i < ROUNDS; i++) {
        redraw_part(&model);
        struct keys plain = keys_of(&model, false), disguised = keys_of(&model, true);
        assert_true(hash_equal(plain.hash, disguised.hash));
        assert_false(hash_equal(plain.identity, disguised.identity));
    }
}

/* A new value orphans every bundle that has been shipped. */
TEST(the_hash_of_a_description_never_changes)
{
    char text[HASH_TEXT_SIZE];
    hash_format(keys_of_description(KILN_PROGRAM_DESC(.source = "text", HEADERS(HEADER("a.h", "header")),
                                                      OPTIONS("-DX=1", "-I/x", "-std=c++17", "-include /y/z.h"),
                                                      .kernels = (const char *[]){"k<1>"}, .kernel_count = 1))
                    .hash,
                text);
    assert_string_equal(text, "a40123a1ebe5bcc46bb1d6c1eceed014");
}

/* Each option that kiln passes on, under the last of its names. Translating one differently orphans bundles too. */
TEST(the_translation_of_options_never_changes)
{
    const char *line =
        "--define-macro A=1 --undefine-macro B -std=gnu++17 --system-include /x --include-path /y -include z.h "
        "-use-fast-math --generate-line-info --device-debug --disable-warnings --restrict "
        "--device-as-default-execution-space -extra-device-vectorization -device-int128 -device-float128 -minimal "
        "--extensible-whole-program -maxrregcount 32 -ftz=true -fmad=false -prec-div=true -prec-sqrt=true -dopt=on "
        "-Ofc=max -split-compile=2 -jtd=50 -opt-info=inline --warning-as-error=reorder -Xptxas -O2 --diag_suppress=1 "
        "--diag_warning=2 -Xcudafe --diag_error=3 -maxrregcount=64 --unknown=4 -O3 -rdc=true -arch=sm_100f";
    char text[HASH_TEXT_SIZE];
    kiln_header_set *set;
    assert_ok(kiln_header_set_create((kiln_header[]){HEADER("./b.h", "one"), HEADER("c/d.h", "two")}, 2, &set));
    hash_format(
        keys_of_description(KILN_PROGRAM_DESC(.source = "text", OPTIONS(line),
                                              .arch_options = &(kiln_arch_option){"sm_90", "-DNEW"},
                                              .arch_option_count = 1, .header_sets = &set, .header_set_count = 1))
            .hash,
        text);
    kiln_header_set_release(set);
    assert_string_equal(text, "132e9cc437620a9341aa321867db5632");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(descriptions_have_equal_keys_only_if_they_are_equal),
        SCRATCH_TEST(paths_and_spellings_reach_the_identity_but_not_the_hash),
        SCRATCH_TEST(the_hash_of_a_description_never_changes),
        SCRATCH_TEST(the_translation_of_options_never_changes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
