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
bool pch_disk_load(struct pch *pch, const struct pch_order *order, struct watch *watch);

/* For a header that was loaded, but that NVRTC would not use. */
void pch_disk_reject(const struct pch *pch);

/* Marks these very headers as compiled. True if a process had done so before that time, on the wall clock. */
bool pch_disk_was_seen(const struct common *common, struct hash headers, uint64_t before);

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
