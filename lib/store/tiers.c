#include "store/tiers.h"

#include "store/uploads.h"

#include <stdlib.h>

#define UPLOAD_GRACE (2 * SECOND)

struct tier {
    struct store *store;
    struct leases leases;
    struct uploads uploads;
};

struct tiers {
    struct env *env;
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

static void add_tier(struct tiers *tiers, struct store *store)
{
    struct tier *tier = &tiers->tier[tiers->count++];
    tier->store = store;
    leases_init(&tier->leases, store);
    uploads_init(&tier->uploads, tiers->env, store);
}

static kiln_status add_store(struct tiers *tiers, kiln_status (*create)(struct env *, struct store **))
{
    struct store *store;
    TRY(create(tiers->env, &store));
    add_tier(tiers, store);
    return KILN_OK;
}

static kiln_status add_stores(struct tiers *tiers)
{
    const kiln_cache_options *options = &tiers->env->options;
    for (size_t i = 0; i < options->bundle_count; i++) {
        struct store *store;
        TRY(bundle_store_create(tiers->env, &options->bundles[i], &store));
        add_tier(tiers, store);
    }
    if (options->directory)
        TRY(add_store(tiers, disk_store_create));
    if (options->remote)
        TRY(add_store(tiers, remote_store_create));
    if (options->store)
        TRY(add_store(tiers, application_store_create));
    return KILN_OK;
}

kiln_status tiers_create(struct env *env, struct tiers **out)
{
    enum { OTHER_STORES = 3 };
    size_t bundle_count = env->options.bundle_count;
    struct tiers *tiers = calloc(1, sizeof *tiers + (bundle_count + OTHER_STORES) * sizeof(struct tier));
    *out = NULL;
    if (!tiers)
        return FAIL_NO_MEMORY();
    tiers->env = env;
    tiers->bundle_count = bundle_count;
    kiln_status status = add_stores(tiers);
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
    uint64_t deadline = clock_now() + UPLOAD_GRACE;
    for (size_t i = 0; i < tiers->count; i++)
        uploads_set_deadline(&tiers->tier[i].uploads, deadline);
    for (size_t i = 0; i < tiers->count; i++) {
        struct tier *tier = &tiers->tier[i];
        uploads_destroy(&tier->uploads);
        leases_destroy(&tier->leases);
        tier->store->destroy(tier->store);
    }
    free(tiers);
}

void tiers_observe(struct tiers *tiers, tiers_observer *observer, void *user)
{
    tiers->observer = observer;
    tiers->observer_user = user;
}

static void save_in(struct tier *tier, const struct query *query, const struct buffer *manifest,
                    const struct image *image)
{
    struct deposit deposit;
    if (!deposit_prepare(tier->store->portable, query, manifest, image, &deposit))
        env_log(tier->uploads.env, KILN_LOG_WARNING, "%s is not saved in %s: it is too large, or memory ran out",
                query->label, tier->store->name);
    else if (tier->store->slow)
        uploads_add_deposit(&tier->uploads, &deposit);
    else
        deposit_write(&deposit, tier->store);
    deposit_free(&deposit);
}

static void save_before(struct tiers *tiers, size_t end, const struct query *query, const struct buffer *manifest,
                        const struct image *image)
{
    for (size_t i = 0; i < end; i++)
        if (tiers->tier[i].store->put)
            save_in(&tiers->tier[i], query, manifest, image);
    if (tiers->observer)
        tiers->observer(tiers->observer_user, query, manifest, image);
}

void tiers_save(struct tiers *tiers, const struct query *query, const struct buffer *manifest,
                const struct image *image)
{
    if (query->toolkit)
        save_before(tiers, tiers->count, query, manifest, image);
}

static struct image *find_in(struct tiers *tiers, size_t position, const struct query *query, struct buffer *why)
{
    struct store *store = tiers->tier[position].store;
    struct buffer manifest = {0};
    struct image *image = lookup_image(store, query, &manifest, why);
    if (image) {
        ++*store->hits;
        env_log(tiers->env, KILN_LOG_DEBUG, "found %s for %s in %s", query->label, arch_name(query->arch).text,
                store->name);
        save_before(tiers, position, query, &manifest, image);
    }
    buffer_free(&manifest);
    return image;
}

static struct image *find_in_bundles(struct tiers *tiers, const struct query *query, struct buffer *why)
{
    struct image *image = NULL;
    for (size_t i = 0; i < tiers->bundle_count && !image; i++)
        image = find_in(tiers, i, query, why);
    return image;
}

/* Cubins pass neither to nor from these. */
static bool is_tegra(struct arch arch)
{
    return arch.sm == 53 || arch.sm == 62 || arch.sm == 72 || arch.sm == 87 || arch.sm == 101;
}

/* Steps through the other code that runs where `wanted` does, best first: earlier cubins of its generation, then PTX.
 */
static bool next_substitute(struct arch wanted, struct arch *arch)
{
    enum { OLDEST_SM = 50 };
    if (!arch->ptx && (arch->sm % 10 == 0 || wanted.suffix || is_tegra(wanted)))
        *arch = (struct arch){.sm = wanted.sm, .suffix = wanted.suffix, .ptx = true};
    else if (wanted.suffix || arch->sm <= OLDEST_SM)
        return false;
    else
        arch->sm--;
    return true;
}

static struct image *find_substitute(struct tiers *tiers, const struct query *query)
{
    struct query substitute = *query;
    struct buffer ignored = {0};
    struct image *image = NULL;
    while (!image && next_substitute(query->arch, &substitute.arch)) {
        if (substitute.arch.ptx || !is_tegra(substitute.arch))
            image = find_in_bundles(tiers, &substitute, &ignored);
        buffer_truncate(&ignored, 0);
    }
    buffer_free(&ignored);
    return image;
}

struct image *tiers_find(struct tiers *tiers, const struct query *query, bool again, struct buffer *why)
{
    bool can_build = query->toolkit && (query->source || query->toolkit->linker_path);
    struct image *image = find_in_bundles(tiers, query, why);
    if (!image && !can_build && tiers->bundle_count)
        image = find_substitute(tiers, query);
    if (!image && !again && tiers->bundle_count)
        COUNTER(tiers->env, bundle_misses)++;

    for (size_t i = tiers->bundle_count; i < tiers->count && query->toolkit && !image; i++) {
        struct store *store = tiers->tier[i].store;
        /* A repeat waits for a claim's holder, and must not hammer a store that has no claims. */
        if (again && !store->claim)
            continue;
        image = find_in(tiers, i, query, why);
        if (!image && !again)
            ++*store->misses;
    }
    if (!image && !why->size)
        buffer_printf(why, "%s", query->toolkit ? "no store is in use" : "no bundle is in use");
    return image;
}

bool tiers_claim(struct tiers *tiers, const struct query *query, struct claim **claim_out)
{
    *claim_out = NULL;
    if (!query->toolkit || tiers->count == tiers->bundle_count)
        return true;
    struct claim *claim = calloc(1, sizeof *claim + tiers->count * sizeof(struct lease *));
    if (!claim)
        return true;
    claim->count = tiers->count;
    struct key key = claim_key(query);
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

void tiers_release(struct tiers *tiers, struct claim *claim_or_null)
{
    for (size_t i = 0; claim_or_null && i < claim_or_null->count; i++) {
        struct lease *lease = claim_or_null->leases[i];
        if (lease && tiers->tier[i].store->slow)
            uploads_add_release(&tiers->tier[i].uploads, lease);
        else if (lease)
            lease_release(lease);
    }
    free(claim_or_null);
}
