/* Writing a bundle: a store in memory that collects entries, and then lays them out. */
#include "bundle_writer.h"

#include "base/table.h"
#include "headers/manifest.h"
#include "store/bundle.h"
#include "store/variants.h"

#include <stdlib.h>
#include <string.h>

/* A batch gives many entries one image, which is kept once. */
struct body {
    struct hash checksum;
    uint64_t offset; /* 0 until it has been laid out */
    size_t size;
    UT_hash_handle hh;
    char data[];
};

struct item {
    struct bundle_row row; /* first, so that items sort as rows do */
    struct buffer caption;
    struct body *body;
    UT_hash_handle hh;
};

/* One manifest of one program. An index is written once, at the end, and not again for each manifest that it gains. */
struct variant {
    struct {
        struct hash index, digest;
    } key;
    struct buffer manifest;
    struct source *source;
    UT_hash_handle hh;
};

struct bundle_writer {
    struct store store;
    _Atomic uint64_t bytes;
    pthread_mutex_t lock; /* guards all below, while images are being added */
    struct item *items;
    struct body *bodies;
    struct variant *variants;
    bool failed;
};

static struct item *find_item(const struct bundle_writer *writer, struct key key)
{
    struct item *item;
    HASH_FIND(hh, writer->items, &key.hash, sizeof key.hash, item);
    return item;
}

static struct item *add_item(struct bundle_writer *writer, struct key key)
{
    struct item *item = calloc(1, sizeof *item);
    if (!item)
        return NULL;
    item->row = (struct bundle_row){.key = key.hash, .kind = key.kind};
    HASH_ADD(hh, writer->items, row.key, sizeof key.hash, item);
    if (HASH_ADDED(item))
        return item;
    free(item);
    return NULL;
}

static struct body *share_body(struct bundle_writer *writer, const void *data, size_t size)
{
    struct hash checksum = hash_bytes(data, size);
    struct body *body;
    HASH_FIND(hh, writer->bodies, &checksum, sizeof checksum, body);
    if (body || !(body = malloc(sizeof *body + size)))
        return body;
    *body = (struct body){.checksum = checksum, .size = size};
    memcpy(body->data, data, size);
    HASH_ADD(hh, writer->bodies, checksum, sizeof checksum, body);
    if (HASH_ADDED(body))
        return body;
    free(body);
    return NULL;
}

static bool writer_get(struct store *store, struct key key, struct buffer *out)
{
    struct bundle_writer *writer = (struct bundle_writer *)store;
    const struct item *item = find_item(writer, key);
    if (item)
        entry_encode(&(struct entry){key, {"", "", ""}, item->body->data, item->body->size}, out);
    writer->failed |= out->failed;
    return item && !out->failed;
}

static bool writer_put(struct store *store, struct key key, const struct buffer *bytes)
{
    struct bundle_writer *writer = (struct bundle_writer *)store;
    struct entry entry;
    if (!entry_decode(key, bytes->data, bytes->size, &entry))
        return false;
    struct body *body = share_body(writer, entry.body, entry.body_size);
    struct item *item = find_item(writer, key);
    if (!body || (!item && !(item = add_item(writer, key))))
        return false;
    item->body = body;
    buffer_truncate(&item->caption, 0);
    caption_encode(&entry.caption, &item->caption);
    return !item->caption.failed;
}

kiln_status bundle_writer_create(struct bundle_writer **out)
{
    struct bundle_writer *writer = *out = malloc(sizeof *writer);
    if (!writer)
        return FAIL_NO_MEMORY();
    *writer = (struct bundle_writer){
        .store = {.portable = true, .bytes = &writer->bytes, .get = writer_get, .put = writer_put},
        .lock = PTHREAD_MUTEX_INITIALIZER};
    return KILN_OK;
}

void bundle_writer_destroy(struct bundle_writer *writer_or_null)
{
    if (!writer_or_null)
        return;
    struct item *item = writer_or_null->items;
    struct body *body = writer_or_null->bodies;
    struct variant *variant = writer_or_null->variants;
    HASH_CLEAR(hh, writer_or_null->variants);
    HASH_CLEAR(hh, writer_or_null->items);
    HASH_CLEAR(hh, writer_or_null->bodies);
    for (struct item *next; item; item = next) {
        next = item->hh.next;
        buffer_free(&item->caption);
        free(item);
    }
    for (struct body *next; body; body = next) {
        next = body->hh.next;
        free(body);
    }
    for (struct variant *next; variant; variant = next) {
        next = variant->hh.next;
        buffer_free(&variant->manifest);
        source_release(variant->source);
        free(variant);
    }
    pthread_mutex_destroy(&writer_or_null->lock);
    free(writer_or_null);
}

/* Takes the manifest and the source, which leaves only the image to be written. */
static bool take_variant(struct bundle_writer *writer, struct pending_write *pending)
{
    ASSERT_LOCKED(&writer->lock);
    struct variant taken = {
        .key.index = pending->index_key.hash, .manifest = pending->manifest, .source = pending->source};
    struct variant *variant;
    manifest_digest(taken.manifest.data, taken.manifest.size, &taken.key.digest);
    HASH_FIND(hh, writer->variants, &taken.key, sizeof taken.key, variant);
    if (variant) {
        source_release(pending->source);
        pending->source = NULL;
        return true;
    }
    variant = malloc(sizeof *variant);
    if (!variant)
        return false;
    *variant = taken;
    HASH_ADD(hh, writer->variants, key, sizeof variant->key, variant);
    if (!HASH_ADDED(variant)) {
        free(variant);
        return false;
    }
    pending->manifest = (struct buffer){0};
    pending->source = NULL;
    return true;
}

void bundle_writer_add(void *user, const struct image_id *id, const struct buffer *manifest, const struct image *image)
{
    struct bundle_writer *writer = user;
    struct pending_write pending;
    bool prepared = pending_write_prepare(true, id, manifest, image, &pending);
    mutex_lock(&writer->lock);
    if (!prepared || (pending.source && !take_variant(writer, &pending)) ||
        !pending_write_store(&pending, &writer->store))
        writer->failed = true;
    mutex_unlock(&writer->lock);
    pending_write_free(&pending);
}

void bundle_writer_add_tuned(void *user, struct hash key, struct reader body)
{
    struct bundle_writer *writer = user;
    struct buffer copy = {0};
    buffer_append(&copy, body.data, body.size);
    mutex_lock(&writer->lock);
    writer->failed |= !store_write_index(&writer->store, (struct key){key, ENTRY_INDEX}, &copy);
    mutex_unlock(&writer->lock);
    buffer_free(&copy);
}

static int compare_variants(const struct variant *a, const struct variant *b)
{
    return memcmp(&a->key, &b->key, sizeof a->key);
}

static struct reader manifest_of(const struct variant *variant)
{
    return (struct reader){.data = variant->manifest.data, .size = variant->manifest.size};
}

/* Writes the index of the first variant's program, and a tree too if the index is long. Returns the next program's. */
static struct variant *write_index(struct bundle_writer *writer, struct variant *first)
{
    struct key key = {first->key.index, ENTRY_INDEX};
    struct buffer body = {0};
    struct variant *end = first;
    size_t count = 0;
    for (; end && hash_equal(end->key.index, key.hash); end = end->hh.next, count++)
        buffer_put_bytes(&body, end->manifest.data, end->manifest.size);
    writer->failed |= !store_write_index(&writer->store, key, &body);
    buffer_free(&body);
    /* A variant that the tree fails to take is still found, through the index. */
    for (struct variant *variant = first; count > INDEX_MAX_MANIFESTS && variant != end; variant = variant->hh.next)
        variants_add(&writer->store, key, variant->source, manifest_of(variant), manifest_of(first));
    return end;
}

static void append_bodies(struct bundle_writer *writer, struct buffer *out)
{
    for (struct body *body = writer->bodies; body; body = body->hh.next)
        body->offset = 0;
    for (struct item *item = writer->items; item; item = item->hh.next) {
        struct body *body = item->body;
        if (!body->offset) {
            body->offset = out->size;
            buffer_append(out, body->data, body->size);
        }
        item->row.offset = body->offset;
        item->row.size = (uint32_t)body->size;
        item->row.checksum = body->checksum;
    }
}

static void fill_table(const struct bundle_writer *writer, size_t captions_size, struct buffer *out)
{
    struct bundle_header *header = (struct bundle_header *)out->data;
    struct bundle_row *rows = (struct bundle_row *)(header + 1);
    uint32_t count = 0;
    for (const struct item *item = writer->items; item; item = item->hh.next)
        rows[count++] = item->row;
    *header = (struct bundle_header){.magic = BUNDLE_MAGIC,
                                     .version = CODE_VERSION,
                                     .row_count = count,
                                     .size = out->size,
                                     .captions_size = captions_size,
                                     .rows_checksum = hash_bytes(rows, count * sizeof *rows),
                                     .captions_checksum = hash_bytes(rows + count, captions_size)};
    header->checksum = hash_bytes(header, offsetof(struct bundle_header, checksum));
}

kiln_status bundle_writer_finish(struct bundle_writer *writer, struct buffer *out)
{
    HASH_SORT(writer->variants, compare_variants);
    for (struct variant *variant = writer->variants; variant;)
        variant = write_index(writer, variant);
    if (writer->failed)
        return FAIL(KILN_ERROR_NO_MEMORY, "cannot add an image to the bundle: it is too large, or memory ran out");
    HASH_SORT(writer->items, bundle_row_compare);
    size_t table_size = sizeof(struct bundle_header) + HASH_COUNT(writer->items) * sizeof(struct bundle_row);
    buffer_extend(out, table_size);
    for (const struct item *item = writer->items; item; item = item->hh.next)
        buffer_append(out, item->caption.data, item->caption.size);
    size_t captions_size = out->size - table_size;
    append_bodies(writer, out);
    TRY(buffer_status(out));
    fill_table(writer, captions_size, out);
    return KILN_OK;
}
