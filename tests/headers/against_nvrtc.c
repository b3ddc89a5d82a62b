/* Random trees of headers, edited between builds. kiln must give the PTX that NVRTC itself gives, or fail as it does.
 *
 * The first three readings of a header each define a variable. So the PTX shows which headers were read, how often and
 * in which order, and what their probes found. */
#include "rigs/source/build.h"

#include "base/buffer.h"
#include "base/table.h"
#include "cuda/nvrtc.h"
#include "support/rounds.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { NAMES = 4, EDITS = 2, MAX_OPTIONS = 8 };

/* Header N includes only those after it, but for #include_next. So a tree has an end. */
static const char *const folders[] = {"src", "src/sub", "a", "a/sub", "b", "b/sub", "c"};
static const char *const searched[] = {"a", "b", "c", "a/sub", "link", "src"};

struct tree {
    const char *root, *text;
    const char *options[MAX_OPTIONS];
    size_t option_count;
    kiln_header memory; /* header NAMES - 1, or no name. It includes nothing, as kiln alone would resolve that. */
    bool heavy;
};

static struct nvrtc nvrtc;
static struct toolkit *toolkit;
static unsigned seed, serial;
static struct {
    long builds, rejected, precompiled, from_store, skipped_itself;
} counts;

static size_t below(size_t limit)
{
    return (size_t)rand_r(&seed) % limit;
}

#define ANY(array) ((array)[below(COUNT_OF(array))])

/* ---- Making a tree ---- */

static const char *spell(const struct tree *tree, size_t name)
{
    static const char *const ways[] = {"", "", "", "sub/", "./", "../", "../a/", "sub/../", "../link/"};
    /* NVRTC knows an in-memory header by its exact name only, and kiln by "./name" too. */
    const char *way = ways[below(tree->memory.name && name == NAMES - 1 ? 4 : COUNT_OF(ways))];
    if (below(16) == 0)
        way = scratch_printf("%s/%s/", tree->root, ANY(folders));
    return scratch_printf(below(2) ? "<%sh%zu.h>" : "\"%sh%zu.h\"", way, name);
}

static void put_marker(struct buffer *out)
{
    unsigned number = ++serial;
    for (int reading = 1; reading <= 3; reading++)
        buffer_printf(out, "#%sif !SEEN_%u_%d\n#define SEEN_%u_%d 1\n__device__ int seen_%u_%d;\n",
                      reading > 1 ? "el" : "", number, reading, number, reading, number, reading);
    buffer_printf(out, "#endif\n");
}

static void put_include(struct buffer *out, const struct tree *tree, size_t first, bool may_be_absent)
{
    const char *name = spell(tree, first + below(NAMES - first));
    if (below(3) == 0) {
        buffer_printf(out, "#define NAME_%u %s\n", ++serial, name);
        name = scratch_printf("NAME_%u", serial);
    }
    if (!may_be_absent) {
        buffer_printf(out, "#include %s\n", name);
    } else if (below(4) == 0) {
        buffer_printf(out, "#if HAVE(%s)\n", name);
        put_marker(out);
        buffer_printf(out, "#endif\n");
    } else {
        buffer_printf(out, "#if __has_include(%s)\n#include %s\n#endif\n", name, name);
    }
}

static const char *header_text(const struct tree *tree, size_t name, bool in_memory)
{
    static const char *const onces[] = {"",
                                        "#pragma once\n",
                                        "#pragma once\n",
                                        "#if 0\n#pragma once\n#endif\n",
                                        "ONCE\n",
                                        "#ifdef LATE\n#pragma once\n#endif\n"};
    struct buffer out = {0};
    unsigned number = ++serial;
    bool guarded = below(4) == 0;
    if (guarded)
        buffer_printf(&out, "#ifndef GUARD_%u\n#define GUARD_%u\n", number, number);
    buffer_printf(&out, "%s", ANY(onces));
    put_marker(&out);
    for (size_t count = name + 1 < NAMES ? below(3) : 0; count > 0; count--)
        put_include(&out, tree, name + 1, below(24) != 0);
    if (!in_memory && !(tree->memory.name && name == NAMES - 1) && below(5) == 0)
        buffer_printf(&out, "#if __has_include_next(<h%zu.h>)\n#include_next <h%zu.h>\n#endif\n", name, name);
    if (guarded)
        buffer_printf(&out, "#endif\n");
    const char *text = scratch_printf("%s", out.data);
    buffer_free(&out);
    return text;
}

/* Makes one place in the tree empty, a new header, or a copy of or a link to its namesake in another folder. */
static void change_header(const struct tree *tree, const char *folder, size_t name)
{
    const char *relative = scratch_printf("%s/%s/h%zu.h", strrchr(tree->root, '/') + 1, folder, name);
    const char *path = scratch_path(relative), *other = scratch_printf("%s/%s/h%zu.h", tree->root, ANY(folders), name);
    char text[4096] = "";
    FILE *file = fopen(other, "r");
    if (file) {
        text[fread(text, 1, sizeof text - 1, file)] = '\0';
        fclose(file);
    }
    size_t kind = below(10);
    unlink(path);
    if (kind < 4)
        scratch_write(relative, header_text(tree, name, false));
    else if (kind == 4)
        scratch_write(relative, text);
    else if (kind < 7 && (kind == 5 ? symlink(other, path) : link(other, path)) != 0)
        assert_true(kind == 6);
}

static void point_link(const struct tree *tree)
{
    const char *path = scratch_printf("%s/link", tree->root);
    unlink(path);
    assert_int_equal(symlink(ANY(folders), path), 0);
}

static struct tree make_tree(void)
{
    struct tree tree = {.root = scratch_path(scratch_printf("tree%u", ++serial))};
    const char *relative = strrchr(tree.root, '/') + 1;
    tree.heavy = toolkit->version >= NVRTC_WITH_PCH && below(4) == 0;
    /* An older NVRTC's __has_include does not see in-memory headers. */
    if (toolkit->version >= 13000 && below(3) == 0)
        tree.memory.name = scratch_printf("h%d.h", NAMES - 1);
    tree.memory.text = header_text(&tree, NAMES - 1, true);

    for (size_t i = 0; i < COUNT_OF(folders); i++)
        scratch_write(scratch_printf("%s/%s/empty.h", relative, folders[i]), "");
    for (size_t i = 0; i < COUNT_OF(folders) * NAMES; i++)
        change_header(&tree, folders[i / NAMES], i % NAMES);
    point_link(&tree);

    for (size_t count = 1 + below(3); count > 0; count--)
        tree.options[tree.option_count++] = scratch_printf("-I%s/%s", tree.root, ANY(searched));
    const char *macros = "#define HAVE(name) __has_include(name)\n#define ONCE _Pragma(\"once\")\n";
    struct buffer text = {0};
    if (below(4) == 0)
        tree.options[tree.option_count++] =
            scratch_printf("--pre-include=%s", scratch_write(scratch_printf("%s/c/forced.h", relative), macros));
    else
        buffer_printf(&text, "%s", macros);

    for (size_t count = 1 + below(3); count > 0; count--) {
        const char *name = spell(&tree, below(NAMES));
        buffer_printf(&text, "#if __has_include(%s)\n#include %s\n#endif\n", name, name);
    }
    if (tree.heavy) {
        scratch_write(scratch_printf("%s/src/heavy.h", relative), scratch_printf("/*%800000s*/\n", ""));
        buffer_printf(&text, "#include \"heavy.h\"\n");
    }
    buffer_printf(&text, "__global__ void k() {}\n#define LATE\n");
    for (size_t count = 1 + below(3); count > 0; count--)
        put_include(&text, &tree, 0, below(24) != 0);
    tree.text = scratch_printf("%s", text.data);
    buffer_free(&text);
    return tree;
}

/* ---- Comparing ---- */

/* NULL if NVRTC rejects the program. */
static const char *judge(const struct tree *tree, const char *path, const char **log)
{
    nvrtc_program program;
    const char *options[MAX_OPTIONS + 2] = {"-arch=compute_80", "--no-cache"};
    size_t own = toolkit->version >= NVRTC_WITH_NO_CACHE ? 2 : 1, size;
    memcpy(options + own, tree->options, sizeof tree->options);
    assert_int_equal(
        nvrtc.create(&program, tree->text, path, tree->memory.name != NULL, &tree->memory.text, &tree->memory.name),
        NVRTC_OK);
    bool compiled = nvrtc.compile(program, (int)(own + tree->option_count), options) == NVRTC_OK;
    const struct nvrtc_output *output = compiled ? &nvrtc.ptx : &nvrtc.log;
    assert_int_equal(output->size(program, &size), NVRTC_OK);
    char *text = (char *)scratch_printf("%*s", (int)size, "");
    assert_int_equal(output->get(program, text), NVRTC_OK);
    nvrtc.destroy(&program);
    *log = compiled ? "" : text;
    return compiled ? text : NULL;
}

/* The comment at the end makes it a new program, but leaves the PTX as it is. */
static bool compare(kiln_cache *cache, const struct tree *tree, int comment, const char **ptx, const char **log)
{
    const char *relative = scratch_printf("%s/src/k.cu", strrchr(tree->root, '/') + 1);
    const char *path = scratch_write(relative, scratch_printf("%s// %d\n", tree->text, comment));
    if (comment == 0)
        *ptx = judge(tree, path, log);
    uint64_t hits = stats_of(cache).pch_hits;
    struct built built =
        build_in(cache, KILN_PROGRAM_DESC(.path = path, .options = tree->options, .option_count = tree->option_count,
                                          .headers = &tree->memory, .header_count = tree->memory.name != NULL));
    bool precompiled = stats_of(cache).pch_hits > hits;
    counts.builds++;
    counts.rejected += !*ptx;
    counts.precompiled += precompiled;
    counts.from_store += built.compiles == 0;

    /* Where an #include_next that finds its own header is fatal, kiln goes on to the next header. */
    if (!*ptx && built.status == KILN_OK && strstr(*log, "includes itself"))
        counts.skipped_itself++;
    else if (*ptx ? built.status != KILN_OK || strcmp(built.ptx, *ptx) != 0 : built.status != KILN_ERROR_COMPILE) {
        fprintf(stderr, "%s\nNVRTC:\n%s\nkiln:\n%s%s\n%s", tree->text, *ptx ? *ptx : *log, built.ptx, built.message,
                logged());
        return false;
    }
    /* More builds, until one has had the precompiled header. */
    bool goes_on = tree->heavy && *ptx && !precompiled && comment < 4;
    return !goes_on || compare(cache, tree, comment + 1, ptx, log); /* NOLINT(misc-no-recursion) */
}

static bool run_round(void)
{
    const char *ptx = NULL, *log = NULL;
    struct tree tree = make_tree();
    kiln_cache *cache = open_cache(NULL);
    bool agrees = compare(cache, &tree, 0, &ptx, &log);
    for (int edit = 0; edit < EDITS && agrees; edit++) {
        for (size_t count = 1 + below(3); count > 0; count--)
            change_header(&tree, ANY(folders), below(NAMES));
        if (below(4) == 0)
            point_link(&tree);
        if (!tree.heavy && below(2) == 0) {
            kiln_cache_destroy(cache);
            cache = open_cache(NULL);
        }
        agrees = compare(cache, &tree, 0, &ptx, &log);
    }
    kiln_cache_destroy(cache);
    return agrees;
}

TEST(kiln_reads_the_headers_that_nvrtc_reads)
{
    struct common common = {.options.nvrtc_path = getenv("KILN_NVRTC")};
    long rounds = test_rounds(12, 100);
    assert_ok(toolkit_find(&common, &toolkit));
    assert_ok(nvrtc_load(toolkit, NULL, &nvrtc));
    for (long round = 0; round < rounds; round++) {
        seed = (unsigned)(test_seed() + (uint64_t)round) * 2654435761u;
        serial = 0;
        scratch_setup(state);
        if (!run_round())
            fail_msg("KILN_TEST_SEED=%lu; the tree is in %s", (unsigned long)test_seed() + round, scratch_path(""));
        scratch_teardown(state);
    }
    print_message("%ld rounds, %ld builds: %ld rejected, %ld with a precompiled header, %ld with no compile, %ld past "
                  "a header that found itself\n",
                  rounds, counts.builds, counts.rejected, counts.precompiled, counts.from_store, counts.skipped_itself);
    assert_true(rounds < 12 || (counts.rejected < counts.builds / 2 && counts.from_store > 0));
    assert_true(rounds < 50 || toolkit->version < NVRTC_WITH_PCH || counts.precompiled > 0);
    toolkit_free(toolkit);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(kiln_reads_the_headers_that_nvrtc_reads)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
