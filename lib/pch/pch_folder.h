/* The folder of the cache directory that holds one user's precompiled headers.
 *
 * A header is an image of the compiler's memory, so only its owner ever uses it, even where the directory is shared.
 * Calls return 0 or an errno value, and set no message. */
#pragma once

#include "store/disk/prune.h"

/* A file's name is a hash, and then one of these. */
#define PCH_SUFFIX_SEEN ".seen"     /* a process compiled these very headers, and may have ended before it kept them */
#define PCH_SUFFIX_FAILED ".failed" /* a header for this key could not be made or kept; it counts for a day */
#define PCH_SUFFIX_CLAIM ".claim"   /* locked by the process that is making the header */

struct pch_name {
    char text[64];
};

struct pch_listed {
    struct pch_name name;
    bool is_header;
    uint64_t size;
    int64_t used; /* nanoseconds since 1970 */
};

/* How much the headers on disk may take in all. */
uint64_t pch_folder_limit(const kiln_cache_options *options);

/* Fails with DIRECTORY_UNTRUSTED if it is not this user's alone. The caller closes it. */
int pch_folder_open(const kiln_cache_options *options, bool create, int *folder);

/* Appends a struct pch_listed for each of kiln's files, most recently used first. */
int pch_folder_list(int folder, bool headers_only, struct buffer *out);

uint64_t pch_listed_bytes(const struct buffer *list);

/* Removes what is out of date, and then the least recently used headers until the rest fit. */
int pch_folder_prune(int folder, uint64_t limit, struct pruning *out);

bool pch_name_has_key(const struct pch_name *name, struct hash key);
struct pch_name pch_mark_name(struct hash hash, const char *suffix);
/* A name for a new header, and the one to write it under. */
void pch_new_names(struct hash key, struct pch_name *final, struct pch_name *temporary);
