#include "store/tiers.h"

#include "image/image_table.h"
#include "store/bundle.h"
#include "store/older_bundle.h"
#include "store/store_kinds.h"
#include "store/uploads.h"

#include <stdlib.h>

struct tier {
    struct store *store;
    struct older_bundle *older; /* NULL, unless the store is one */
    struct leases leases;
    struct uploads uploads;
};

struct tiers {
    struct common *common;
    struct image_table *images;
    tiers_observer *observer;
    void *observer_user;
    size_t bundle_count, count; /* the bundles come first */
    struct tier tier[];
};

/* A lease from each tier, or NULL. */
struct claim {
    size_t count;
    struct lease *leases[];
};

/* In the order that they are asked. */
static kiln_status create_stores(struct tiers *tiers)
{
    struct common *common = tiers->common;
    const kiln_cache_options *options = &common->options;
    struct tier *next = tiers->tier;
    TRY(image_table_create(&tiers->images));
    for (size_t i = 0; i < options->bundle_count; i++, next++) {
        TRY(bundle_store_create(common, &options->bundles[i], &next->store));
        TRY(older_bundle_open((struct bundle *)next->store, &next->older));
    }
    if (options->directory)
        TRY(disk_store_create(common, &next++->store));
    if (options->remote)
        TRY(remote_store_create(common, &next++->store));
    if (options->store)
        TRY(callbacks_store_create(common, &next++->store));
    return KILN_OK;
}

kiln_status tiers_create(struct common *common, struct tiers **out)
{
    enum { OTHER_STORES = 3 };
    size_t bundle_count = common->options.bundle_count, capacity = bundle_count + OTHER_STORES;
    struct tiers *tiers = calloc(1, sizeof *tiers + capacity * sizeof(struct tier));
    *out = NULL;
    if (!tiers)
        return FAIL_NO_MEMORY();
    tiers->common = common;
    tiers->bundle_count = bundle_count;
    kiln_status status = create_stores(tiers);
    for (; tiers->count < capacity && tiers->tier[tiers->count].store; tiers->count++) {
        struct tier *tier = &tiers->tier[tiers->count];
        tier->store->images = tiers->images;
        leases_init(&tier->leases, tier->store);
        uploads_init(&tier->uploads, common, tier->store);
    }
    if (status == KILN_OK)
        *out = tiers;
    else
        tiers_destroy(tiers);
    return status;
}

void tiers_destroy(struct tiers *tiers)
{
    if (!tiers)
        return;
    uint64_t deadline = clock_now() + store_timing.upload_grace;
    for (size_t i = 0; i < tiers->count; i++)
        uploads_set_deadline(&tiers->tier[i].uploads, deadline);
    for (size_t i = 0; i < tiers->count; i++) {
        struct tier *tier = &tiers->tier[i];
        uploads_destroy(&tier->uploads);
        leases_destroy(&tier->leases);
        older_bundle_close(tier->older);
        tier->store->destroy(tier->store);
    }
    image_table_release(tiers->images);
    free(tiers);
}

void tiers_observe(struct tiers *tiers, tiers_observer *observer, void *user)
{
    tiers->observer = observer;
    tiers->observer_user = user;
}

static void save_in(struct tier *tier, const struct image_id *id, const struct buffer *manifest,
                    const struct image *image)
{
    struct pending_write pending;
    if (!pending_write_prepare(tier->store->portable, id, manifest, image, &pending))
        common_log(tier->uploads.common, KILN_LOG_WARNING, "%s is not saved in %s: it is too large, or memory ran out",
                   id->label, tier->store->name);
    else if (tier->store->slow)
        uploads_add_write(&tier->uploads, &pending);
    else
        pending_write_store(&pending, tier->store);
    pending_write_free(&pending);
}

/* Saves in each writable store that is asked before the one at `end`. */
static void save_before(struct tiers *tiers, size_t end, const struct image_id *id, const struct buffer *manifest,
                        const struct image *image)
{
    for (size_t i = 0; i < end; i++)
        if (tiers->tier[i].store->put)
            save_in(&tiers->tier[i], id, manifest, image);
    if (tiers->observer)
        tiers->observer(tiers->observer_user, id, manifest, image);
}

void tiers_save(struct tiers *tiers, const struct image_id *id, const struct buffer *manifest,
                const struct image *image)
{
    ASSERT_NO_LOCKS();
    if (id->toolkit)
        save_before(tiers, tiers->count, id, manifest, image);
}

/* The entry of a batch's later kernel only points to the first one's, so that one is copied too. */
static void copy_before(struct tiers *tiers, size_t end, const struct image_id *id, const struct buffer *manifest,
                        const struct image *image)
{
    if (index_points_to_first(id, image)) {
        struct image_id first = *id;
        first.names = &image->names[0].expression;
        for (size_t i = tiers->bundle_count; i < end; i++)
            if (tiers->tier[i].store->put)
                save_in(&tiers->tier[i], &first, manifest, image);
    }
    save_before(tiers, end, id, manifest, image);
}

static struct image *find_in(struct tiers *tiers, size_t position, const struct image_id *id, struct buffer *why)
{
    struct store *store = tiers->tier[position].store;
    struct buffer manifest = {0};
    struct image *image = index_find_image(store, id, &manifest, why);
    if (image) {
        ++*store->hits;
        common_log(tiers->common, KILN_LOG_DEBUG, "found %s for %s in %s", id->label, arch_name(id->arch).text,
                   store->name);
        copy_before(tiers, position, id, &manifest, image);
    }
    buffer_free(&manifest);
    return image;
}

static struct image *find_in_bundles(struct tiers *tiers, const struct image_id *id, struct buffer *why)
{
    struct image *image = NULL;
    for (size_t i = 0; i < tiers->bundle_count && !image; i++)
        image = tiers->tier[i].older ? NULL : find_in(tiers, i, id, why);
    return image;
}

/* Their code goes into no other store, and so not into a bundle that is being made. */
static struct image *find_in_older_bundles(struct tiers *tiers, const struct image_id *id, struct buffer *why)
{
    struct image *image = NULL;
    for (size_t i = 0; i < tiers->bundle_count && !image && !tiers->observer; i++)
        image = tiers->tier[i].older ? older_bundle_find(tiers->tier[i].older, id, why) : NULL;
    return image;
}

typedef struct image *bundle_search(struct tiers *tiers, const struct image_id *id, struct buffer *why);

/* Other code that runs where the wanted does, best first: cubins before PTX, and then the newest. */
static struct image *find_substitute(struct tiers *tiers, const struct image_id *id, bundle_search *search)
{
    enum { OLDEST_SM = 50 };
    const char suffixes[] = {id->arch.suffix, 'f'};
    size_t suffix_count = id->arch.suffix ? 1 : 2;
    struct image_id substitute = *id;
    struct buffer ignored = {0};
    struct image *image = NULL;
    for (int ptx = 0; ptx < 2; ptx++) {
        for (uint16_t sm = id->arch.sm; sm >= OLDEST_SM; sm--) {
            for (size_t i = 0; i < suffix_count && !image; i++) {
                substitute.arch = (struct arch){sm, suffixes[i], ptx};
                if (arch_serves(substitute.arch, id->arch) && !arch_equal(substitute.arch, id->arch))
                    image = search(tiers, &substitute, &ignored);
                buffer_truncate(&ignored, 0);
            }
        }
    }
    buffer_free(&ignored);
    return image;
}

static struct image *search_bundles(struct tiers *tiers, const struct image_id *id, bundle_search *search,
                                    struct buffer *why)
{
    bool can_build = id->toolkit && (id->source || id->toolkit->linker_path);
    struct image *image = id->avoid_bundles ? NULL : search(tiers, id, why);
    return image || can_build || !tiers->bundle_count ? image : find_substitute(tiers, id, search);
}

struct image *tiers_find_older(struct tiers *tiers, const struct image_id *id)
{
    struct buffer ignored = {0};
    struct image *image = search_bundles(tiers, id, find_in_older_bundles, &ignored);
    buffer_free(&ignored);
    return image;
}

struct image *tiers_find(struct tiers *tiers, const struct image_id *id, bool again, struct buffer *why)
{
    ASSERT_NO_LOCKS();
    struct image *image = search_bundles(tiers, id, find_in_bundles, why);
    image = image ? image : search_bundles(tiers, id, find_in_older_bundles, why);
    if (!image && !again && tiers->bundle_count)
        COUNTER(tiers->common, bundle_misses)++;

    for (size_t i = tiers->bundle_count; i < tiers->count && id->toolkit && !image; i++) {
        struct store *store = tiers->tier[i].store;
        /* A repeat polls for the result of another process's claim, so a store that has no claims is spared it. */
        if (again && !store->claim)
            continue;
        image = find_in(tiers, i, id, why);
        if (!image && !again)
            ++*store->misses;
    }
    if (!image && !why->size)
        buffer_printf(why, "%s", id->toolkit ? "no store is in use" : "no bundle is in use");
    return image;
}

static void save_tuned_before(struct tiers *tiers, size_t end, struct hash hash, struct reader body)
{
    for (struct tier *tier = tiers->tier + tiers->bundle_count; tier < tiers->tier + end; tier++) {
        struct pending_write pending = {.image_key = {hash, ENTRY_INDEX}};
        entry_encode(&(struct entry){pending.image_key, {"", "", ""}, body.data, body.size}, &pending.image_entry);
        if (tier->store->put && tier->store->slow)
            uploads_add_write(&tier->uploads, &pending);
        else if (tier->store->put)
            pending_write_store(&pending, tier->store);
        pending_write_free(&pending);
    }
}

void tiers_save_tuned(struct tiers *tiers, struct hash key, struct reader body)
{
    ASSERT_NO_LOCKS();
    save_tuned_before(tiers, tiers->count, key, body);
}

struct tuned_read {
    struct store *store;
    struct key key;
    struct buffer bytes;
    struct reader body; /* empty for a miss */
};

static void *read_tuned(void *argument)
{
    struct tuned_read *read = argument;
    store_read(read->store, read->key, &read->bytes, &read->body);
    return NULL;
}

bool tiers_find_tuned(struct tiers *tiers, struct hash key, bool (*accept)(void *user, struct reader body), void *user)
{
    bool found = false;
    ASSERT_NO_LOCKS();
    for (size_t i = 0; i < tiers->count && !found; i++) {
        struct tuned_read read = {.store = tiers->tier[i].store, .key = {key, ENTRY_INDEX}};
        pthread_t thread;
        /* A socket needs SIGPIPE blocked, and the application's store is promised one of kiln's threads. */
        if (!read.store->slow)
            read_tuned(&read);
        else if (thread_start(&thread, "kiln-tuned", read_tuned, &read) == KILN_OK)
            pthread_join(thread, NULL);
        found = read.body.size > 0 && accept(user, read.body);
        if (found)
            save_tuned_before(tiers, i, key, read.body);
        buffer_free(&read.bytes);
    }
    return found;
}

bool tiers_claim(struct tiers *tiers, const struct image_id *id, struct claim **claim_out)
{
    ASSERT_NO_LOCKS();
    *claim_out = NULL;
    if (!id->toolkit || tiers->count == tiers->bundle_count)
        return true;
    struct claim *claim = calloc(1, sizeof *claim + tiers->count * sizeof(struct lease *));
    if (!claim)
        return true;
    claim->count = tiers->count;
    struct key key = index_claim_key(id);
    for (size_t i = 0; i < tiers->count; i++) {
        struct tier *tier = &tiers->tier[i];
        if (tier->store->claim && lease_take(&tier->leases, key, &claim->leases[i]) == CLAIM_BUSY) {
            tiers_release(tiers, claim);
            return false;
        }
    }
    *claim_out = claim;
    return true;
}

bool tiers_took_over(const struct claim *claim_or_null)
{
    for (size_t i = 0; claim_or_null && i < claim_or_null->count; i++)
        if (claim_or_null->leases[i] && lease_was_taken_over(claim_or_null->leases[i]))
            return true;
    return false;
}

void tiers_release(struct tiers *tiers, struct claim *claim_or_null)
{
    ASSERT_NO_LOCKS();
    for (size_t i = 0; claim_or_null && i < claim_or_null->count; i++) {
        struct lease *lease = claim_or_null->leases[i];
        if (lease && tiers->tier[i].store->slow)
            uploads_add_release(&tiers->tier[i].uploads, lease);
        else if (lease)
            lease_release(lease);
    }
    free(claim_or_null);
}
