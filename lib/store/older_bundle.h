/* Bundles from before the present CODE_VERSION, whose code may mean something else than a compile would give now.
 *
 * One serves, whole, where there is no compiler or the cache is sealed. Elsewhere it is passed over, with one warning.
 */
#pragma once

#include "store/bundle.h"
#include "store/index.h"

struct older_bundle;

/* *out is NULL for a bundle of the present version. The bundle outlives *out. */
kiln_status older_bundle_open(struct bundle *bundle, struct older_bundle **out);
void older_bundle_close(struct older_bundle *older_or_null);

/* A new reference, which knows its kernels by the id's names; or NULL, and `why` has grown by the reason. */
struct image *older_bundle_find(struct older_bundle *older, const struct image_id *id, struct buffer *why);
