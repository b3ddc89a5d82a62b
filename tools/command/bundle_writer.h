/* Writing a bundle from the images that a cache finds or builds. */
#pragma once

#include "store/tiers.h"

struct bundle_writer;

kiln_status bundle_writer_create(struct bundle_writer **out);
void bundle_writer_destroy(struct bundle_writer *writer_or_null);
/* Thread-safe. The user is the writer. A failure is reported by bundle_writer_finish. */
tiers_observer bundle_writer_add;
/* Likewise, for what a tuning found. It replaces any earlier body under the key. */
void bundle_writer_add_tuned(void *writer, struct hash key, struct reader body);
/* Equal images, added in any order, give equal bytes. */
kiln_status bundle_writer_finish(struct bundle_writer *writer, struct buffer *out);
