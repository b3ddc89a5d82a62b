/* Precompiled headers that outlive the process: finding one in the cache directory, and keeping a new one there.
 *
 * Trouble with the disk fails nothing. It only means that there is no header, and the log says why. */
#pragma once

#include "pch/pch.h"

/* The headers on disk, for the caller to free. */
struct buffer pch_disk_list(const struct common *common);
/* Whether one of them has this key. Neither it nor its files are checked. */
bool pch_disk_is_listed(const struct buffer *list, struct hash key);

/* Looks for a header whose files are as the watch sees them, checks all its bytes, and starts its server.
 * True is also that of pch_manifest_replay. */
bool pch_disk_load(struct pch *pch, const struct pch_order *order, struct pch_prefix *prefix);

/* For a header that was loaded, but that NVRTC would not use. */
void pch_disk_reject(const struct pch *pch);

/* On the wall clock; both 0 if it never was. */
struct pch_seen {
    uint64_t first, last;
};

/* Marks the hash as seen now, and gives when it was before. */
struct pch_seen pch_disk_mark_seen(const struct common *common, struct hash hash);
uint64_t pch_disk_last_seen(const struct common *common, struct hash hash);

/* Whether one more header fits, at the cost of none that has been used since that time. Sources that take turns would
 * else each evict the header that is wanted next. */
bool pch_disk_has_room(const struct common *common, uint64_t since);

/* The right to make one key's header, which keeps other processes from making it too. */
struct pch_claim {
    int folder, lock;
};

/* Fails, with a message, if a header could not be kept anyway. KILN_PENDING: another process has the claim. */
kiln_status pch_disk_claim(const struct common *common, struct hash key, struct pch_claim *claim);
/* Writes the header, and makes room for it. With NULL, or if that fails, marks the key so that for a day no process
 * waits for another try. */
kiln_status pch_disk_save(const struct pch_claim *claim, const struct pch_order *order, struct pch *pch_or_null);
void pch_disk_release(struct pch_claim *claim);
