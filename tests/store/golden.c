/* The stored formats, keys included, are what they were. A change here needs a new version, and a folder for it.
 * The files of a version that was released never change.
 * The argument is the folder of golden files. On a mismatch, what was made instead is left in NAME.actual. */
#include "fixture.h"

#include "base/file.h"
#include "base/path.h"
#include "base/table.h"
#include "bundle_writer.h"
#include "headers/manifest.h"
#include "store/index.h"
#include "store/record.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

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
        write_whole(scratch_printf("%s.actual", path_base(name)), actual->data, actual->size);
    buffer_free(&golden);
    buffer_free(actual);
    assert_true(same);
}

static const char once[] = "#pragma once\n#include \"near.h\"\n";

/* Leads to every kind of fact, and to each of the caller's roots. */
static const char *write_tree(void)
{
    scratch_write("first/near.h", "");
    scratch_write("first/once.h", once);
    scratch_write("first/copy.h", once);
    scratch_write("second/probed.h", "");
    scratch_write("forced/forced.h", "#define FORCED 2\r\n");
    unlink(scratch_path("link"));
    assert_int_equal(symlink("first", scratch_path("link")), 0);
    return scratch_write("k.cu", "#include <inline.h>\n#include <once.h>\n#include <copy.h>\n"
                                 "#include \"link/once.h\"\n"
                                 "#if __has_include(<probed.h>) && !__has_include(<absent.h>) && "
                                 "!__has_include(\"/dev/null/absent.h\")\n" KERNELS "#endif\n");
}

/* Gives the rig a made-up compiler, and a program with the manifest that the first release wrote for it. */
static void pin_rig(struct rig *rig)
{
    const char *options[] = {"-DOPTION=3",          "-isystem", scratch_path("second"),         "-I",
                             scratch_path("first"), "-include", scratch_path("forced/forced.h")};
    const kiln_program_desc *desc =
        KILN_PROGRAM_DESC(.path = write_tree(), .options = options, .option_count = COUNT_OF(options),
                          .headers = &header, .header_count = 1);
    const struct contents in_once = {.hash = hash_bytes(once, strlen(once))};
    struct dependency read[] = {
        {.root = ROOT_ABSOLUTE, .name = "/dev/null/absent.h"},
        {.root = ROOT_SEARCH_PATH, .name = "absent.h"},
        {ROOT_BESIDE, DEPENDENCY_SAME, "link/.", .other_root = ROOT_DIRECTORY, .other_name = "."},
        {ROOT_BESIDE, DEPENDENCY_SAME, "link/once.h", .other_root = ROOT_DIRECTORY, .other_name = "once.h"},
        {ROOT_BESIDE, DEPENDENCY_CONTENTS, "link/once.h", .contents = in_once},
        {ROOT_DIRECTORY, DEPENDENCY_DISTINCT, .name = "copy.h"},
        {ROOT_DIRECTORY, DEPENDENCY_CONTENTS, "copy.h", .contents = in_once},
        {ROOT_DIRECTORY, DEPENDENCY_CONTENTS, "near.h", .contents.hash = hash_bytes("", 0)},
        {ROOT_DIRECTORY, DEPENDENCY_DISTINCT, .name = "once.h"},
        {ROOT_DIRECTORY, DEPENDENCY_CONTENTS, "once.h", .contents = in_once},
        {.root = ROOT_DIRECTORY, .name = "probed.h"},
        {ROOT_DIRECTORY + 1, DEPENDENCY_PRESENT, .name = "probed.h"},
        {ROOT_DIRECTORY + 2, DEPENDENCY_CONTENTS, "forced.h", .contents.hash = hash_bytes("#define FORCED 2\n", 17)},
    };
    buffer_truncate(&rig->manifest, 0);
    manifest_write(read, COUNT_OF(read), &rig->manifest);

    rig_use_source(rig, desc);
    rig->toolkit->compiler_id = (struct hash){1, 2};
    rig->toolkit->linker_id = (struct hash){3, 4};
}

static struct image_id link_image_id(struct rig *rig)
{
    struct image_id id = rig_image_id(rig, 7);
    id.source = NULL;
    id.link = (struct hash){5, 6};
    return id;
}

static void save_both(struct rig *rig)
{
    struct image_id program = rig_image_id(rig, 7), link = link_image_id(rig);
    tiers_save(rig->tiers, &program, &rig->manifest, &image);
    tiers_save(rig->tiers, &link, &(struct buffer){0}, &image);
}

static void assert_both_are_found(struct rig *rig, bool is_sealed)
{
    struct image_id queries[] = {rig_image_id(rig, 7), link_image_id(rig)};
    for (size_t i = 0; i < COUNT_OF(queries); i++) {
        struct buffer why = {0};
        queries[i].is_sealed = is_sealed;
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
    assert_both_are_found(&rig, false);
    rig_close(&rig);
    for (const char **path = files_matching("cache/*/*"); *path; path++) {
        buffer_printf(&all, "%s\n", *path + strlen(scratch_path("cache/")));
        assert_int_equal(file_read(AT_FDCWD, *path, SIZE_MAX, &all, NULL), 0);
    }
    assert_golden("2/disk-entries", &all);
}

static void open_golden_bundle(struct rig *rig, const char *name)
{
    static kiln_bundle bundle;
    bundle.path = scratch_printf("%s/%s", golden_folder, name);
    rig_open(rig, KILN_CACHE_OPTIONS(.bundles = &bundle, .bundle_count = 1));
    pin_rig(rig);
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
    assert_golden("2/bundle", &bytes);

    open_golden_bundle(&rig, "2/bundle");
    assert_both_are_found(&rig, false);
    rig_close(&rig);
}

TEST(bundle_of_version_1_serves_a_sealed_cache)
{
    struct rig rig;
    open_golden_bundle(&rig, "bundle");
    assert_both_are_found(&rig, true);
    rig_close(&rig);
}

/* The golden file has each entry after a line with its path. */
static void unpack_disk_entries(const char *name)
{
    struct buffer all = read_whole(scratch_printf("%s/%s", golden_folder, name));
    const char *end = all.data + all.size, *magic = "\n" ENTRY_MAGIC;
    size_t path_size = strcspn(all.data, "\n");
    for (const char *at = all.data, *next; at < end; at = next) {
        const char *entry = at + path_size + 1;
        next = memmem(entry, (size_t)(end - entry), magic, strlen(magic));
        next = next ? next - path_size : end;
        write_whole(scratch_write(scratch_printf("cache/%.*s", (int)path_size, at), ""), entry, (size_t)(next - entry));
    }
    buffer_free(&all);
}

TEST(disk_cache_of_version_1_verifies_and_is_pruned_but_never_serves)
{
    struct rig rig;
    struct buffer why = {0};
    rig_open(&rig, KILN_CACHE_OPTIONS(.directory = scratch_path("cache")));
    pin_rig(&rig);
    unpack_disk_entries("disk-entries");
    struct image_id program = rig_image_id(&rig, 7), link = link_image_id(&rig);
    assert_null(tiers_find(rig.tiers, &program, false, &why));
    assert_null(tiers_find(rig.tiers, &link, false, &why));
    buffer_free(&why);
    rig_close(&rig);

    setenv("KILN_CACHE_DIR", scratch_path("cache"), 1);
    assert_int_equal(run_command((const char *[]){"cache", "verify", NULL}), 0);
    assert_non_null(files_matching("cache/*/*")[2]);
    setenv("KILN_MAX_DISK", "1", 1);
    assert_int_equal(run_command((const char *[]){"cache", "prune", NULL}), 0);
    unsetenv("KILN_MAX_DISK");
    unsetenv("KILN_CACHE_DIR");
    assert_null(files_matching("cache/*/*")[0]);
}

static void print_hash(struct buffer *out, const char *what, struct hash hash)
{
    char text[HASH_TEXT_SIZE];
    hash_format(hash, text);
    buffer_printf(out, "%s %s\n", text, what);
}

/* With the stamps and the toolkit's facts that a real compile's would not have twice alike. */
TEST(manifest_its_order_and_its_digest_match_the_golden_file)
{
    struct dependency facts[] = {
        {ROOT_DIRECTORY + 1, DEPENDENCY_PRESENT, "b.h", {.hash = {0}}, 0, NULL},
        {ROOT_DIRECTORY, DEPENDENCY_PRESENT, "a.h", {.hash = {0}}, 0, NULL},
        {ROOT_DIRECTORY, DEPENDENCY_CONTENTS, "a.h", {.hash = {1, 2}, .stat_digest = 3}, 0, NULL},
        {ROOT_DIRECTORY, DEPENDENCY_SAME, "a.h", {.hash = {0}}, ROOT_BESIDE, "z.h"},
        {ROOT_DIRECTORY, DEPENDENCY_SAME, "a.h", {.hash = {0}}, ROOT_ABSOLUTE, "/z.h"},
        {ROOT_DIRECTORY, DEPENDENCY_DISTINCT, "a.h", {.hash = {0}}, 0, NULL},
        {ROOT_DIRECTORY, DEPENDENCY_DISTINCT, "a.h", {.hash = {0}}, 0, NULL},
        {ROOT_BESIDE, DEPENDENCY_SAME, "sub/.", {.hash = {0}}, ROOT_DIRECTORY, "."},
        {ROOT_SEARCH_PATH, DEPENDENCY_ABSENT, "stdint.h", {.hash = {0}}, 0, NULL},
        {ROOT_TOOLKIT, DEPENDENCY_CONTENTS, "cuda_fp16.h", {.hash = {4, 5}, .stat_digest = 6}, 0, NULL},
        {ROOT_STANDARD, DEPENDENCY_CONTENTS, "stdint.h", {.hash = {7, 8}, .stat_digest = 0}, 0, NULL},
        {ROOT_ABSOLUTE, DEPENDENCY_ABSENT, "/c.h", {.hash = {0}}, 0, NULL},
    };
    struct buffer bytes = {0};
    struct hash digest;
    manifest_write(facts, COUNT_OF(facts), &bytes);
    assert_true(manifest_digest(bytes.data, bytes.size, &digest));
    buffer_put_hash(&bytes, digest);
    assert_golden("manifest", &bytes);
}

static void print_keys(struct buffer *out, const char *what, const struct image_id *id, const struct buffer *manifest)
{
    struct pending_write pending;
    assert_true(pending_write_prepare(false, id, manifest, &image, &pending));
    buffer_printf(out, "%s %s %s %s\n", key_name(pending.index_key).text, key_name(pending.image_key).text,
                  key_name(index_claim_key(id)).text, what);
    pending_write_free(&pending);
}

TEST(kept_file_and_its_path_match_the_golden_file)
{
    kiln_cache *cache;
    struct buffer actual = {0};
    char text[70000];
    memset(text, 'k', sizeof text);
    assert_ok(kiln_cache_create(KILN_CACHE_OPTIONS(.directory = scratch_path("cache")), &cache));
    assert_ok(kiln_cache_keep_file(cache, "golden", 6, scratch_write_bytes("file", text, sizeof text)));
    kiln_cache_destroy(cache);

    const char *path = files_matching("cache/*/*.kept")[0];
    struct buffer bytes = read_whole(path);
    assert_memory_equal(bytes.data, text, sizeof text);
    buffer_printf(&actual, "%s\n", path + strlen(scratch_path("cache/")));
    buffer_append(&actual, bytes.data + sizeof text, bytes.size - sizeof text);
    buffer_free(&bytes);
    assert_golden("kept-file", &actual);
}

TEST(keys_match_the_golden_file)
{
    struct rig rig;
    struct buffer keys = {0};
    rig_open(&rig, KILN_CACHE_OPTIONS());
    pin_rig(&rig);
    print_hash(&keys, "source", source_hash(rig.source));
    struct image_id id = link_image_id(&rig);
    print_keys(&keys, "link", &id, &(struct buffer){0});
    id = rig_image_id(&rig, 7);
    print_keys(&keys, "instantiation", &id, &rig.manifest);
    id.name_count = 0;
    print_keys(&keys, "plain kernels", &id, &rig.manifest);
    id.output = OUTPUT_RELOCATABLE;
    print_keys(&keys, "relocatable", &id, &rig.manifest);
    id.output = OUTPUT_LTO_IR;
    print_keys(&keys, "LTO-IR", &id, &rig.manifest);
    id.arch = (struct arch){.sm = 100, .suffix = 'f', .ptx = true};
    print_keys(&keys, "LTO-IR for compute_100f", &id, &rig.manifest);
    rig_close(&rig);
    assert_golden("2/keys", &keys);
}

TEST(record_matches_the_golden_file)
{
    struct common common = {.options.record_path = scratch_path("record")};
    const char *option = "-DOPTION=3", *directory = "/opt/fixed", *kernel = "fill<7>";
    kiln_header_set *set;
    struct source *source;
    struct record *record;
    assert_ok(kiln_header_set_create(&(kiln_header){"set.h", "#define SET 4\n", 0}, 1, &set));
    assert_ok(source_create(
        &common, NULL,
        KILN_PROGRAM_DESC(.name = "k.cu", .source = KERNELS, .options = &option, .option_count = 1, .headers = &header,
                          .header_count = 1, .arch_options = &(kiln_arch_option){"sm_90", "-DNEW"},
                          .arch_option_count = 1, .header_sets = &set, .header_set_count = 1,
                          .fixed_directories = &directory, .fixed_directory_count = 1, .kernels = &kernel,
                          .kernel_count = 1, .flags = KILN_PROGRAM_ARCH_SPECIFIC),
        &source));
    const struct record_part parts[] = {{.source = source}, {.code = &image}};
    const kiln_link_desc *link =
        KILN_LINK_DESC(.name = "linked", .options = (const char *[]){"-O3"}, .option_count = 1, .flags = KILN_LINK_LTO);
    assert_ok(record_open(&common, &record));
    record_add(record, &(struct record_entry){"plain", parts, 1, NULL});
    record_add(record, &(struct record_entry){kernel, parts, 2, link});
    record_close(record);
    source_release(source);
    kiln_header_set_release(set);
    struct buffer bytes = read_whole(common.options.record_path);
    assert_golden("record", &bytes);
}

static void get_code(kiln_program *program, const char *name)
{
    kiln_kernel *kernel;
    assert_ok(kiln_kernel_get(program, name, &kernel));
    assert_ok(kiln_kernel_compile(kernel, "sm_80"));
    kiln_kernel_release(kernel);
}

/* An application of the first release, which made application.record; `kiln bundle` made application.bundle of that.
 * Neither is ever made again, so this function must not change. */
static void run_application(const kiln_cache_options *options)
{
    static const char ptx[] = ".version 7.0\n.target sm_75\n.address_size 64\n.visible .func idle() { ret; }\n";
    const char *source = "#include <stdint.h>\n#include <inline.h>\n#include <set.h>\n" KERNELS
                         "template <class T, int N> __global__ void put(T *p) { *p = N + INLINE + SET + NEW; }\n";
    kiln_fragment fragments[] = {{0}, {.data = ptx, .size = sizeof ptx - 1, .kind = KILN_CODE_PTX}};
    kiln_header_set *set;
    kiln_cache *cache;
    assert_ok(kiln_header_set_create(&(kiln_header){"set.h", "#define SET 4\n", 0}, 1, &set));
    assert_ok(kiln_cache_create(options, &cache));
    assert_ok(kiln_program_create(
        cache,
        KILN_PROGRAM_DESC(.source = source, .options = (const char *[]){"-O3 -std=c++17"}, .option_count = 1,
                          .headers = &header, .header_count = 1, .header_sets = &set, .header_set_count = 1,
                          .arch_options = &(kiln_arch_option){"sm_80", "-DNEW=5"}, .arch_option_count = 1,
                          .kernels = (const char *[]){"fill< 7 >"}, .kernel_count = 1),
        &fragments[0].program));
    get_code(fragments[0].program, "plain");
    get_code(fragments[0].program, "put<unsigned int, -(1 + 2)>");
    for (int lto = 0; lto < 2; lto++) {
        kiln_program *linked;
        assert_ok(kiln_program_link(cache,
                                    KILN_LINK_DESC(.fragments = fragments, .fragment_count = 2,
                                                   .options = (const char *[]){"-maxrregcount=64"}, .option_count = 1,
                                                   .flags = lto ? KILN_LINK_LTO : 0),
                                    &linked));
        get_code(linked, lto ? "fill<8>" : "plain");
        kiln_program_release(linked);
    }
    kiln_program_release(fragments[0].program);
    kiln_cache_destroy(cache);
    kiln_header_set_release(set);
}

static void run_application_from(const char *bundle)
{
    run_application(KILN_CACHE_OPTIONS(.directory = "", .nvrtc_path = scratch_path("no-toolkit"),
                                       .bundles = &(kiln_bundle){.path = bundle}, .bundle_count = 1));
}

TEST(first_releases_bundle_serves_a_host_with_no_compiler)
{
    run_application_from(scratch_printf("%s/application.bundle", golden_folder));
}

TEST(first_releases_record_builds_a_bundle_that_serves)
{
    const char *record = scratch_printf("%s/application.record", golden_folder), *bundle = scratch_path("app.bundle");
    assert_int_equal(run_command((const char *[]){"bundle", "--record", record, "--arch", "sm_80", "-o", bundle, NULL}),
                     0);
    run_application_from(bundle);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(disk_entries_and_their_paths_match_the_golden_file),
        SCRATCH_TEST(bundle_matches_the_golden_file_and_that_file_serves),
        SCRATCH_TEST(bundle_of_version_1_serves_a_sealed_cache),
        SCRATCH_TEST(disk_cache_of_version_1_verifies_and_is_pruned_but_never_serves),
        SCRATCH_TEST(manifest_its_order_and_its_digest_match_the_golden_file),
        SCRATCH_TEST(kept_file_and_its_path_match_the_golden_file),
        SCRATCH_TEST(keys_match_the_golden_file),
        SCRATCH_TEST(record_matches_the_golden_file),
        SCRATCH_TEST(first_releases_bundle_serves_a_host_with_no_compiler),
        SCRATCH_TEST(first_releases_record_builds_a_bundle_that_serves),
    };
    golden_folder = argc > 1 ? argv[1] : "golden";
    return cmocka_run_group_tests(tests, NULL, NULL);
}
