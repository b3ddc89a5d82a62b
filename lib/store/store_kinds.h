/* Opening each kind of store that can be written. */
#pragma once

#include "store/store.h"

/* ---- disk/disk.c ---- */

/* Does not touch the disk yet. */
kiln_status disk_store_create(struct common *common, struct store **out);

/* ---- redis/remote.c ---- */

/* Does not contact the server yet. Fails if the URL is malformed, or if kiln was built without hiredis. */
kiln_status remote_store_create(struct common *common, struct store **out);

/* ---- callbacks.c ---- */

kiln_status callbacks_store_create(struct common *common, struct store **out);
