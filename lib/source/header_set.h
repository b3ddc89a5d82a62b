/* In-memory headers: cleaned and hashed once, and immutable. */
#pragma once

#include "base/arena.h"
#include "base/table.h"
#include "text/text.h"

#include <stdatomic.h>

struct memory_header {
    const char *name; /* collapsed */
    struct text text;
    UT_hash_handle hh;
};

struct kiln_header_set {
    atomic_size_t references;
    struct hash hash; /* whatever the order that the headers came in */
    struct memory_header *table;
    uint64_t folders;     /* a bit for the first folder of each name; several may share one */
    kiln_header *headers; /* the clean ones */
    size_t count, footprint;
    struct arena arena;
};

kiln_header_set *header_set_retain(kiln_header_set *set);
const struct memory_header *header_set_find(const kiln_header_set *set, const char *collapsed_name);
/* For a folder with its slash. It may be true by chance, but is never false by chance. */
bool header_set_has_folder(const kiln_header_set *set, const char *folder, size_t size);

/* What would make an equal set again, and a hash that covers it. */
const kiln_header *header_set_headers(const kiln_header_set *set, size_t *count);
struct hash header_set_hash(const kiln_header_set *set);
