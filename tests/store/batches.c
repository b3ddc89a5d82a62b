/* How the image of a batch is stored: once for all its kernels. */
#include "fixture.h"

#include "bundle_writer.h"

#include <string.h>
#include <unistd.h>

enum { COUNT = 8, CODE_SIZE = 100000 };

/* Of fill<first> and those after it. */
static struct image *batch_image(unsigned first, size_t count)
{
    static const char code[CODE_SIZE];
    struct lowered_name names[COUNT];
    struct image *image;
    for (size_t i = 0; i < count; i++)
        names[i] = (struct lowered_name){scratch_printf("fill<%zu>", first + i), scratch_printf("_Z4fill%zu", i)};
    assert_ok(image_create(
        &(struct image){
            .kind = KILN_CODE_CUBIN, .code = code, .code_size = CODE_SIZE, .names = names, .name_count = count},
        &image));
    return image;
}

static void save_batch(struct rig *rig, unsigned first, size_t count)
{
    struct image *image = batch_image(first, count);
    for (unsigned i = 0; i < count; i++) {
        struct image_id id = rig_image_id(rig, first + i);
        tiers_save(rig->tiers, &id, &rig->manifest, image);
    }
    image_release(image);
}

static struct image *find(struct rig *rig, unsigned number, bool has_compiler)
{
    struct buffer why = {0};
    struct image_id id = rig_image_id(rig, number);
    id.toolkit = has_compiler ? id.toolkit : NULL;
    struct image *image = tiers_find(rig->tiers, &id, false, &why);
    capture_log(NULL, KILN_LOG_INFO, buffer_text(&why));
    buffer_free(&why);
    return image;
}

/* The last kernel first, since its entry is not the one that holds the image. The images outlive the rig. */
static void assert_all_share_one_image_and_close(struct rig *rig, bool has_compiler)
{
    struct image *images[COUNT];
    for (unsigned i = COUNT; i-- > 0;) {
        assert_non_null(images[i] = find(rig, i, has_compiler));
        assert_ptr_equal(images[i], images[COUNT - 1]);
    }
    rig_close(rig);
    for (unsigned i = 0; i < COUNT; i++)
        image_release(images[i]);
}

TEST(batch_is_written_once_and_read_into_one_image)
{
    struct rig rig;
    rig_open(&rig, KILN_CACHE_OPTIONS(.directory = scratch_path("cache")));
    save_batch(&rig, 0, COUNT);
    assert_in_range(COUNTER(&rig.common, disk_bytes), CODE_SIZE, 3 * CODE_SIZE / 2);
    assert_int_equal(count_matching("cache/*/*.image"), COUNT);
    image_release(find(&rig, 3, true));
    assert_all_share_one_image_and_close(&rig, true);
    assert_in_range(COUNTER(&rig.common, disk_bytes), CODE_SIZE, 9 * CODE_SIZE / 2);
}

TEST(kernel_misses_once_its_batch_is_gone_or_replaced)
{
    struct rig rig;
    rig_open(&rig, KILN_CACHE_OPTIONS(.directory = scratch_path("cache")));
    save_batch(&rig, 0, COUNT);
    save_batch(&rig, 0, 2);
    assert_null(find(&rig, 5, true));
    for (const char **path = files_matching("cache/*/*.image"); *path; path++) {
        struct buffer entry = read_whole(*path);
        if (entry.size > CODE_SIZE)
            assert_int_equal(unlink(*path), 0);
        buffer_free(&entry);
    }
    assert_null(find(&rig, 1, true));
    rig_save(&rig, 1);
    assert_true(rig_find(&rig, 1));
    rig_close(&rig);
}

static void open_with_bundle(struct rig *rig)
{
    static kiln_bundle bundle;
    struct bundle_writer *writer;
    struct buffer bytes = {0};
    struct image *image = batch_image(0, COUNT);

    rig_open(rig, KILN_CACHE_OPTIONS(.directory = ""));
    assert_ok(bundle_writer_create(&writer));
    for (unsigned i = 0; i < COUNT; i++) {
        struct image_id id = rig_image_id(rig, i);
        bundle_writer_add(writer, &id, &rig->manifest, image);
    }
    assert_ok(bundle_writer_finish(writer, &bytes));
    bundle = (kiln_bundle){.path = scratch_path("k.bundle")};
    write_whole(bundle.path, bytes.data, bytes.size);
    buffer_free(&bytes);
    bundle_writer_destroy(writer);
    image_release(image);
    rig_close(rig);
    rig_open(rig, KILN_CACHE_OPTIONS(.directory = "", .bundles = &bundle, .bundle_count = 1));
}

TEST(batch_in_a_bundle_serves_every_host)
{
    struct rig rig;
    for (int has_compiler = 0; has_compiler < 2; has_compiler++) {
        open_with_bundle(&rig);
        assert_all_share_one_image_and_close(&rig, has_compiler);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(batch_is_written_once_and_read_into_one_image),
        SCRATCH_TEST(kernel_misses_once_its_batch_is_gone_or_replaced),
        SCRATCH_TEST(batch_in_a_bundle_serves_every_host),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
