#include "store/index.h"

#include "compile/findings.h"
#include "headers/manifest.h"
#include "headers/manifest_check.h"
#include "image/image_table.h"
#include "store/variants.h"

#include <string.h>

enum { INDEX_MAX_BYTES = 2 << 20 };

static struct key index_key(const struct image_id *id, bool portable)
{
    struct hasher hasher;
    hasher_start(&hasher, id->source ? "program" : "link");
    hasher_number(&hasher, FORMAT_VERSION);
    hasher_hash(&hasher, id->older_hash ? *id->older_hash : id->source ? source_hash(id->source) : id->link);
    hasher_string(&hasher, arch_name(id->arch).text);
    hasher_number(&hasher, id->output);
    if (!portable) {
        hasher_number(&hasher, CODE_VERSION);
        hasher_hash(&hasher, id->source ? id->toolkit->compiler_id : id->toolkit->linker_id);
    }
    return (struct key){hasher_finish(&hasher), ENTRY_INDEX};
}

static struct key image_key(struct key index, struct hash digest, const struct image_id *id)
{
    struct hasher hasher;
    hasher_start(&hasher, "image");
    hasher_hash(&hasher, index.hash);
    hasher_hash(&hasher, digest);
    hasher_strings(&hasher, id->names, id->name_count);
    return (struct key){hasher_finish(&hasher), ENTRY_IMAGE};
}

static struct key batch_key(struct key image)
{
    struct hasher hasher;
    hasher_start(&hasher, "checked batch");
    hasher_hash(&hasher, image.hash);
    return (struct key){hasher_finish(&hasher), ENTRY_IMAGE};
}

/* The body of an entry that points to another. No image is this short. */
struct batch_pointer {
    struct hash key;   /* of the entry that holds the image */
    struct hash bytes; /* of that entry's body */
};

static bool can_be_batched(const struct image_id *id)
{
    return id->source && id->output == OUTPUT_MODULE && id->name_count == 1;
}

static bool is_batch(const struct image_id *id, const struct image *image)
{
    return can_be_batched(id) && image->name_count > 1;
}

bool index_points_to_first(const struct image_id *id, const struct image *image)
{
    return is_batch(id, image) && strcmp(image->names[0].expression, id->names[0]) != 0;
}

struct key index_claim_key(const struct image_id *id)
{
    return (struct key){image_key(index_key(id, false), (struct hash){0}, id).hash, ENTRY_CLAIM};
}

/* Later outcomes say more about a miss than earlier ones. */
enum outcome { NO_PROGRAM, STALE, NO_NAMES, UNREADABLE, DAMAGED, FOUND };

struct index_search {
    struct store *store;
    const struct image_id *id;
    enum outcome outcome;
    struct buffer difference; /* from the newest manifest that does not hold */
    struct image *image;
};

static void reach(struct index_search *search, enum outcome outcome)
{
    if (outcome > search->outcome)
        search->outcome = outcome;
}

/* Reads an entry's body, which lives in bytes. The outcome is `absent` if there is no entry. */
static enum outcome fetch(struct store *store, struct key key, enum outcome absent, struct buffer *bytes,
                          struct reader *body)
{
    const enum outcome outcomes[] = {
        [READ_OK] = FOUND, [READ_ABSENT] = absent, [READ_DAMAGED] = DAMAGED, [READ_FAILED] = UNREADABLE};
    return outcomes[store_read(store, key, bytes, body)];
}

/* A batch that another kernel has already brought into memory is not kept twice. */
static enum outcome decode(struct index_search *search, struct reader body)
{
    struct image_table *images = search->store->images;
    struct reader bytes = body;
    if (image_decode(&body, &search->image) != KILN_OK)
        return DAMAGED;
    if (search->id->output == OUTPUT_MODULE && uses_bring_up_to_date(&search->image) != KILN_OK) {
        image_release(search->image);
        search->image = NULL;
        return UNREADABLE;
    }
    if (images && is_batch(search->id, search->image))
        search->image = image_table_add(images, hash_bytes(bytes.data, bytes.size), search->image);
    return FOUND;
}

static enum outcome read_image(struct index_search *search, struct key key, enum outcome absent)
{
    struct buffer bytes = {0};
    struct reader body;
    enum outcome outcome = fetch(search->store, key, absent, &bytes, &body);
    if (outcome == FOUND)
        outcome = decode(search, body);
    buffer_free(&bytes);
    return outcome;
}

static enum outcome read_batch(struct index_search *search, struct key key)
{
    struct image_table *images = search->store->images;
    struct buffer bytes = {0};
    struct reader body;
    struct batch_pointer pointer;
    enum outcome outcome = fetch(search->store, key, NO_NAMES, &bytes, &body);
    bool points = outcome == FOUND && body.size == sizeof pointer;
    if (points)
        memcpy(&pointer, body.data, sizeof pointer);
    else if (outcome == FOUND)
        pointer.bytes = hash_bytes(body.data, body.size);
    if (outcome == FOUND && !(images && (search->image = image_table_find(images, pointer.bytes))))
        outcome = points ? read_image(search, (struct key){pointer.key, ENTRY_IMAGE}, NO_NAMES) : decode(search, body);
    buffer_free(&bytes);
    return outcome;
}

static bool has_name(const struct image *image, const char *name)
{
    for (size_t i = 0; i < image->name_count; i++)
        if (strcmp(image->names[i].expression, name) == 0)
            return true;
    return false;
}

static enum outcome discard(struct index_search *search, enum outcome outcome)
{
    image_release(search->image);
    search->image = NULL;
    return outcome;
}

static void search_image(struct index_search *search, struct key key, enum outcome absent)
{
    const struct image_id *id = search->id;
    enum outcome outcome = read_image(search, key, absent);
    reach(search, outcome);
    if (outcome == FOUND || outcome == UNREADABLE || !can_be_batched(id))
        return;

    outcome = read_batch(search, batch_key(key));
    /* The first kernel may since have been built again, with other company. */
    if (outcome == FOUND && !has_name(search->image, id->names[0]))
        outcome = discard(search, NO_NAMES);
    reach(search, outcome);
}

static void search_manifest(struct index_search *search, struct key index, const char *manifest, size_t size)
{
    const struct image_id *id = search->id;
    struct buffer ignored = {0};
    struct hash digest;
    if (!manifest_adopt(id->source, id->toolkit, manifest, size,
                        search->difference.size ? &ignored : &search->difference))
        reach(search, STALE);
    else if (!manifest_digest(manifest, size, &digest))
        reach(search, DAMAGED);
    else
        search_image(search, image_key(index, digest, id), NO_NAMES);
    buffer_free(&ignored);
}

static void search_tree(struct index_search *search, struct key index, struct buffer *manifest_out)
{
    struct variant_walk walk = variants_walk(search->store, index, search->id->source);
    while (!search->image && variants_step(&walk))
        search_manifest(search, index, walk.manifest.data, walk.manifest.size);
    if (search->image)
        buffer_append(manifest_out, walk.manifest.data, walk.manifest.size);
    buffer_free(&walk.bytes);
}

static void search_index(struct index_search *search, struct key index, struct buffer *manifest_out)
{
    struct buffer bytes = {0};
    struct reader body;
    enum outcome outcome = fetch(search->store, index, NO_PROGRAM, &bytes, &body);
    if (outcome != FOUND)
        reach(search, outcome);
    while (body.size > 0 && !search->image) {
        size_t size;
        const char *manifest = reader_bytes(&body, &size);
        if (body.failed) {
            reach(search, DAMAGED);
            break;
        }
        search_manifest(search, index, manifest, size);
        if (search->image)
            buffer_append(manifest_out, manifest, size);
    }
    buffer_free(&bytes);
}

static void append_names(const struct image_id *id, struct buffer *out)
{
    for (size_t i = 0; i < id->name_count; i++)
        buffer_printf(out, "%s%s", i ? "; " : "", id->names[i]);
}

static void explain_miss(const struct index_search *search, struct buffer *why)
{
    const struct image_id *id = search->id;
    buffer_printf(why, "%s%s ", why->size ? "; " : "", search->store->name);
    switch (search->outcome) {
    case NO_PROGRAM:
        buffer_printf(why, "has no %s code for %s with %s%s", arch_name(id->arch).text, id->label,
                      id->source ? "this source and these options" : "these fragments and options",
                      search->store->portable ? "" : " from this compiler");
        break;
    case STALE:
        buffer_printf(why, "has %s, but %s", id->label, buffer_text(&search->difference));
        break;
    case NO_NAMES:
        buffer_printf(why, "has %s for %s, but not %s", id->label, arch_name(id->arch).text,
                      id->name_count ? "" : "its plain kernels");
        append_names(id, why);
        if (search->difference.size)
            buffer_printf(why, " (and since another build, %s)", search->difference.data);
        break;
    case UNREADABLE:
        buffer_printf(why, "could not be read");
        break;
    default:
        buffer_printf(why, "has a damaged entry for %s", id->label);
    }
}

struct image *index_find_image(struct store *store, const struct image_id *id, struct buffer *manifest,
                               struct buffer *why)
{
    struct index_search search = {.store = store, .id = id};
    struct key index = index_key(id, store->portable);
    if (!id->source) {
        search_image(&search, image_key(index, (struct hash){0}, id), NO_PROGRAM);
    } else if (store->portable) {
        /* A bundle's index has no bound, so it is read only if the tree has no answer. */
        search_tree(&search, index, manifest);
        if (!search.image)
            search_index(&search, index, manifest);
    } else {
        search_index(&search, index, manifest);
        if (search.outcome == STALE)
            search_tree(&search, index, manifest);
    }
    if (!search.image)
        explain_miss(&search, why);
    buffer_free(&search.difference);
    return search.image;
}

static bool encode_image_entry(struct key key, const struct image_id *id, const struct image *image,
                               const struct key *first_or_null, struct buffer *out)
{
    struct buffer names = {0}, body = {0};
    struct arch_name arch = arch_name(id->arch);
    append_names(id, &names);
    image_encode(image, &body);
    if (first_or_null && !body.failed) {
        struct batch_pointer pointer = {first_or_null->hash, hash_bytes(body.data, body.size)};
        buffer_truncate(&body, 0);
        buffer_append(&body, &pointer, sizeof pointer);
    }
    entry_encode(&(struct entry){key, {id->label, arch.text, buffer_text(&names)}, body.data, body.size}, out);
    bool encoded = !names.failed && !body.failed && !out->failed && out->size <= MAX_ENTRY_SIZE;
    buffer_free(&names);
    buffer_free(&body);
    return encoded;
}

static bool copy_manifest(const struct buffer *manifest, bool portable, struct buffer *out, struct hash *digest)
{
    if (manifest->failed)
        return false;
    if (!portable)
        buffer_append(out, manifest->data, manifest->size);
    else if (!manifest_make_portable(manifest->data, manifest->size, out))
        return false;
    return !out->failed && manifest_digest(out->data, out->size, digest);
}

bool pending_write_prepare(bool portable, const struct image_id *id, const struct buffer *manifest,
                           const struct image *image, struct pending_write *out)
{
    struct hash digest = {0};
    *out = (struct pending_write){.index_key = index_key(id, portable),
                                  .source = id->source ? source_retain(id->source) : NULL};
    if (out->source && !copy_manifest(manifest, portable, &out->manifest, &digest))
        return false;
    out->image_key = image_key(out->index_key, digest, id);
    if (!is_batch(id, image))
        return encode_image_entry(out->image_key, id, image, NULL, &out->image_entry);

    struct image_id first = *id;
    first.names = &image->names[0].expression;
    struct key first_key = batch_key(image_key(out->index_key, digest, &first));
    bool points = !portable && index_points_to_first(id, image);
    out->image_key = batch_key(out->image_key);
    return encode_image_entry(out->image_key, id, image, points ? &first_key : NULL, &out->image_entry);
}

/* The new manifest, and then as many of the old ones as differ from it and fit. Returns the oldest that differs. */
static struct reader merge_index(const struct buffer *newest, struct reader old, struct buffer *out)
{
    struct hash newest_digest = {0}, digest;
    struct reader oldest = {0};
    manifest_digest(newest->data, newest->size, &newest_digest);
    buffer_put_bytes(out, newest->data, newest->size);
    for (int count = 1; old.size > 0 && !old.failed;) {
        size_t size;
        const char *manifest = reader_bytes(&old, &size);
        if (!manifest_digest(manifest, size, &digest) || hash_equal(digest, newest_digest))
            continue;
        oldest = (struct reader){.data = manifest, .size = size};
        if (count++ < INDEX_MAX_MANIFESTS && out->size + size <= INDEX_MAX_BYTES)
            buffer_put_bytes(out, manifest, size);
    }
    return oldest;
}

static bool update_index(const struct pending_write *pending, struct store *store)
{
    struct buffer old_bytes = {0}, body = {0};
    struct reader old, manifest = {.data = pending->manifest.data, .size = pending->manifest.size};
    store_read(store, pending->index_key, &old_bytes, &old);
    struct reader oldest = merge_index(&pending->manifest, old, &body);
    /* A slow store's entries may expire, and an index must last as long as its newest image. */
    bool done = !store->slow && old.size > 0 && body.size == old.size && memcmp(body.data, old.data, old.size) == 0;
    if (!done) {
        /* Most programs have one manifest, and need no tree. The second starts one, with the first as its root. */
        if (oldest.data)
            variants_add(store, pending->index_key, pending->source, manifest, oldest);
        done = store_write_index(store, pending->index_key, &body);
    }
    buffer_free(&old_bytes);
    buffer_free(&body);
    return done;
}

bool pending_write_store(const struct pending_write *pending, struct store *store)
{
    return store_write(store, pending->image_key, &pending->image_entry) &&
           (!pending->source || update_index(pending, store));
}

void pending_write_free(struct pending_write *pending)
{
    buffer_free(&pending->image_entry);
    buffer_free(&pending->manifest);
    source_release(pending->source);
}
