/* A cache's stores, asked in turn: bundles, the disk, the remote server and the application's own.
 *
 * A store that fails is a miss and a logged warning, never an error. All calls are thread-safe, and all but
 * tiers_create, tiers_observe, tiers_destroy and a tuning's are made from kiln's own threads, with no lock held.
 * They keep the stores' counters. */
#pragma once

#include "store/index.h"

struct tiers;
struct claim;

/* Fails only for bad settings, such as a malformed URL or a bundle that cannot be opened. common outlives the tiers. */
kiln_status tiers_create(struct common *common, struct tiers **out);
/* Gives uploads a bounded time to finish. Every claim has been released. */
void tiers_destroy(struct tiers *tiers);

/* Returns a new reference, and copies a hit into the earlier stores; or NULL, and `why` says what was absent or
 * different. `again` marks a repeat of a lookup that missed, which is not counted as another miss. */
struct image *tiers_find(struct tiers *tiers, const struct image_id *id, bool again, struct buffer *why);
/* The same, in the bundles of older_bundle.h alone. */
struct image *tiers_find_older(struct tiers *tiers, const struct image_id *id);

/* manifest is from source_conclude, or empty for a link. The disk has it on return; slower stores get it later. */
void tiers_save(struct tiers *tiers, const struct image_id *id, const struct buffer *manifest,
                const struct image *image);

/* Tries to become the one process that builds this image, and never waits. False while another process has
 * the claim and keeps renewing it: look again shortly. True otherwise, with *claim NULL if there is nothing to release.
 */
bool tiers_claim(struct tiers *tiers, const struct image_id *id, struct claim **claim);
/* Whether the last holder died or was stopped, and so never learned whether the image can be built and saved. */
bool tiers_took_over(const struct claim *claim_or_null);
/* Others see the release only after what was saved before it. */
void tiers_release(struct tiers *tiers, struct claim *claim_or_null);

/* What a tuning found is filed as an index is, so that every release prunes and checks it. Any thread may call these.
 * The first asks each store in turn until `accept` takes a body, and copies that into the earlier stores. */
bool tiers_find_tuned(struct tiers *tiers, struct hash key, bool (*accept)(void *user, struct reader body), void *user);
void tiers_save_tuned(struct tiers *tiers, struct hash key, struct reader body);

/* Hears of every image that is found or saved, on the thread that did so. Set it before the first lookup. */
typedef void tiers_observer(void *user, const struct image_id *id, const struct buffer *manifest,
                            const struct image *image);
void tiers_observe(struct tiers *tiers, tiers_observer *observer, void *user);
