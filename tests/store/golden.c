/* The stored formats, keys included, are what they were. A change here needs a new FORMAT_VERSION.
 * The argument is the folder of golden files. On a mismatch, what was made instead is left in NAME.actual. */
#include "fixture.h"

#include "base/file.h"
#include "cache.h"
#include "record.h"
#include "store/bundle.h"

#include <fcntl.h>
#include <string.h>

static const char *golden_folder;

static const kiln_header header = {"inline.h", "#define INLINE 1\n", 0};
static const struct image image = {.kind = KILN_CODE_CUBIN,
                                   .arch = {.sm = 90, .suffix = 'a'},
                                   .code = "golden code",
                                   .code_size = 11,
                                   .log = "golden log",
                                   .names = &(struct lowered_name){"fill<7>", "_Z4fillILi7EEvPi"},
                                   .name_count = 1};

static void assert_golden(const char *name, struct buffer *actual)
{
    struct buffer golden = {0};
    file_read(AT_FDCWD, scratch_printf("%s/%s", golden_folder, name), SIZE_MAX, &golden, NULL);
    bool same =
        golden.data && golden.size == actual->size && memcmp(golden.data, buffer_text(actual), golden.size) == 0;
    if (!same)
        write_whole(scratch_printf("%s.actual", name), actual->data, actual->size);
    buffer_free(&golden);
    buffer_free(actual);
    assert_true(same);
}

static void keep_manifest(void *user, const struct query *query __attribute__((unused)), const struct buffer *manifest,
                          const struct image *built __attribute__((unused)))
{
    buffer_truncate(user, 0);
    manifest_make_portable(manifest->data, manifest->size, user);
}

/* Gives the rig a made-up compiler, and a program with a header on disk, whose manifest is from a real compile. */
static void pin_rig(struct rig *rig)
{
    scratch_write("include/disk.h", "#define DISK 2\n");
    const char *options[] = {"-DOPTION=3", scratch_printf("-I%s", scratch_path("include"))};
    const kiln_program_desc *desc =
        KILN_PROGRAM_DESC(.source = "#include <inline.h>\n#include <disk.h>\n" KERNELS, .options = options,
                          .option_count = 2, .headers = &header, .header_count = 1);
    kiln_cache *cache;
    kiln_program *program;
    kiln_kernel *kernel;
    assert_ok(kiln_cache_create(KILN_CACHE_OPTIONS(.directory = ""), &cache));
    tiers_observe(pipeline_tiers(cache->pipeline), keep_manifest, &rig->manifest);
    assert_ok(kiln_program_create(cache, desc, &program));
    assert_ok(kiln_kernel_get(program, "plain", &kernel));
    assert_ok(kiln_kernel_compile(kernel, "sm_80"));
    kiln_kernel_release(kernel);
    kiln_program_release(program);
    kiln_cache_destroy(cache);

    source_release(rig->source);
    assert_ok(source_create(&rig->env, desc, &rig->source));
    rig->toolkit->compiler_id = (struct hash){1, 2};
    rig->toolkit->linker_id = (struct hash){3, 4};
}

static struct query link_query(struct rig *rig)
{
    struct query query = rig_query(rig, 7);
    query.source = NULL;
    query.link = (struct hash){5, 6};
    return query;
}

static void save_both(struct rig *rig)
{
    struct query program = rig_query(rig, 7), link = link_query(rig);
    tiers_save(rig->tiers, &program, &rig->manifest, &image);
    tiers_save(rig->tiers, &link, &(struct buffer){0}, &image);
}

static void assert_both_are_found(struct rig *rig)
{
    struct query queries[] = {rig_query(rig, 7), link_query(rig)};
    for (size_t i = 0; i < COUNT_OF(queries); i++) {
        struct buffer why = {0};
        struct image *found = tiers_find(rig->tiers, &queries[i], false, &why);
        assert_non_null(found);
        assert_string_equal(found->code, "golden code");
        assert_string_equal(found->names[0].symbol, "_Z4fillILi7EEvPi");
        image_release(found);
        buffer_free(&why);
    }
}

TEST(disk_entries_and_their_paths_match_the_golden_file)
{
    struct rig rig;
    struct buffer all = {0};
    rig_open(&rig, KILN_CACHE_OPTIONS(.directory = scratch_path("cache")));
    pin_rig(&rig);
    save_both(&rig);
    assert_both_are_found(&rig);
    rig_close(&rig);
    for (const char **path = files_matching("cache/*/*"); *path; path++) {
        buffer_printf(&all, "%s\n", *path + strlen(scratch_path("cache/")));
        assert_int_equal(file_read(AT_FDCWD, *path, SIZE_MAX, &all, NULL), 0);
    }
    assert_golden("disk-entries", &all);
}

TEST(bundle_matches_the_golden_file_and_that_file_serves)
{
    struct rig rig;
    struct bundle_writer *writer;
    struct buffer bytes = {0};
    assert_ok(bundle_writer_create(&writer));
    rig_open(&rig, KILN_CACHE_OPTIONS());
    pin_rig(&rig);
    tiers_observe(rig.tiers, bundle_writer_add, writer);
    save_both(&rig);
    rig_close(&rig);
    assert_ok(bundle_writer_finish(writer, &bytes));
    bundle_writer_destroy(writer);
    assert_golden("bundle", &bytes);

    kiln_bundle bundle = {.path = scratch_printf("%s/bundle", golden_folder)};
    rig_open(&rig, KILN_CACHE_OPTIONS(.bundles = &bundle, .bundle_count = 1));
    pin_rig(&rig);
    assert_both_are_found(&rig);
    rig_close(&rig);
}

TEST(record_matches_the_golden_file)
{
    struct env env = {.options.record_path = scratch_path("record")};
    const char *option = "-DOPTION=3", *directory = "/opt/fixed", *kernel = "fill<7>";
    kiln_header_set *set;
    struct source *source;
    struct record *record;
    assert_ok(kiln_header_set_create(&(kiln_header){"set.h", "#define SET 4\n", 0}, 1, &set));
    assert_ok(source_create(
        &env,
        KILN_PROGRAM_DESC(.name = "k.cu", .source = KERNELS, .options = &option, .option_count = 1, .headers = &header,
                          .header_count = 1, .arch_options = &(kiln_arch_option){"sm_90", "-DNEW"},
                          .arch_option_count = 1, .header_sets = &set, .header_set_count = 1,
                          .fixed_directories = &directory, .fixed_directory_count = 1, .kernels = &kernel,
                          .kernel_count = 1, .flags = KILN_PROGRAM_ARCH_SPECIFIC),
        &source));
    const struct record_part parts[] = {{.source = source}, {.code = &image}};
    const kiln_link_desc *link =
        KILN_LINK_DESC(.name = "linked", .options = (const char *[]){"-O3"}, .option_count = 1, .flags = KILN_LINK_LTO);
    assert_ok(record_open(&env, &record));
    record_add(record, &(struct record_entry){"plain", parts, 1, NULL});
    record_add(record, &(struct record_entry){kernel, parts, 2, link});
    record_close(record);
    source_release(source);
    kiln_header_set_release(set);
    struct buffer bytes = read_whole(env.options.record_path);
    assert_golden("record", &bytes);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(disk_entries_and_their_paths_match_the_golden_file),
        SCRATCH_TEST(bundle_matches_the_golden_file_and_that_file_serves),
        SCRATCH_TEST(record_matches_the_golden_file),
    };
    golden_folder = argc > 1 ? argv[1] : "golden";
    return cmocka_run_group_tests(tests, NULL, NULL);
}
