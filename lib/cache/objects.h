/* The structs behind the public handles.
 *
 *     cache -> programs, by identity -> units, by name -> kernels
 *
 * A unit is the kernels that compile to one image for each architecture, and load as one module in each context.
 *
 * cache->lock guards the tables, the counts of holders and the idle list here, and the module table too. It is held
 * only for bookkeeping, and never with another lock taken first. A launch of a loaded kernel takes no lock, since all
 * that it reads stays put while the kernel is held. Nor does getting a kernel that was built: see lifetime.h. */
#pragma once

#include "base/table.h"
#include "cache/hit_table.h"
#include "context/module_table.h"
#include "jobs/scheduler.h"

/* A place on the list of programs and units that nobody holds. */
struct idle {
    struct idle *prev, *next;
    bool is_program;
};

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): the gaps keep writers off the lines that hits read */
struct kiln_cache {
    unsigned generation; /* the fork_generation that it belongs to */
    atomic_bool destroyed, was_captured;
    struct devices devices;
    struct common common;
    struct scheduler *scheduler;
    struct record *record;
    struct header_cache *headers; /* what its programs share of the disk */

    _Alignas(64) struct hit_table hits;
    struct hit_table keys;             /* see keys.h */
    _Alignas(64) pthread_mutex_t lock; /* off the cache lines that a launch reads */
    struct module_table modules;
    kiln_program *programs;
    struct idle *idle; /* least recently used first */
    size_t idle_count;
    uint64_t last_serial;
    kiln_kernel *warmed;  /* held until the cache is destroyed */
    size_t program_count; /* a closed cache is freed with its last program */
    bool closed;
    atomic_bool is_timing; /* some tuning has a launch on a device; the others wait their turn */

    /* See kept_attributes.h. The lock is taken with no other, and is held while the driver takes the settings. */
    pthread_mutex_t kept_attributes_lock;
    struct kept_attributes *kept_attributes;
};

struct fragment {
    kiln_program *program; /* held; or else: */
    struct image *code;
};

struct listing {
    struct listing *next;
    struct buffer text, names; /* the kiln_kernel_names point into the text */
};

struct kept_image {
    struct kept_image *next;
    struct image *image;
};

struct kiln_program {
    struct idle idle;
    kiln_cache *cache;
    size_t holders; /* handles, held units, and the programs linked from it */
    struct hash identity;
    uint64_t serial; /* tells it from a later program of the same identity */
    bool interned;   /* it is in cache->programs */
    UT_hash_handle hh;
    size_t charged; /* its part of the memory_bytes counter */

    const char *label;
    struct source *source; /* or else ready-made code: */
    struct image *ready;
    char *ready_name;
    /* or else a link: */
    struct fragment *fragments;
    size_t fragment_count;
    kiln_link_desc link;
    char link_suffix;          /* that its -arch asks for */
    struct hash link_contents; /* unlike its identity, the same after the fragments were evicted */
    const char **listed;       /* the description's kernels, in canonical form */
    size_t listed_count;
    struct name_table listed_table; /* the same names, for searching */
    struct listing *listings;       /* see listing.h; under the lock */
    struct kept_image *kept;        /* see program_keep_image; under the lock */

    struct program_key *keys;
    struct hit_entry *_Atomic entry; /* set once, with the first key; it has holds too */

    kiln_kernel *kernels;
    struct unit *units;

    struct program_globals globals;
    struct write *writes; /* see writes.h */
    struct unit *pinned;  /* see lifetime.h */
};

struct unit {
    struct idle idle;
    kiln_program *program;
    struct module_owner owner;
    UT_hash_handle hh; /* by owner.hash */
    struct unit *next_pinned;
    struct recipe *recipe;
    kiln_kernel *kernels;
    size_t input_count;
    struct unit *inputs[]; /* a link's fragments, held */
};

struct kiln_kernel {
    kiln_cache *cache;
    struct function_list functions;
    const char *name; /* canonical */
    struct unit *unit;
    struct hit_entry *_Atomic entry; /* set once, after found_in_image */
    atomic_bool found_in_image;      /* so the name is right, and the kernel outlives its last holder */

    _Alignas(64) size_t holders; /* beside those in its entry; off the cache lines that a launch reads */
    UT_hash_handle hh;           /* by its spelling */
    kiln_kernel *prev, *next;
    struct kernel_facts *_Atomic facts; /* see kernel_facts.h */
    kiln_kernel *next_warmed;
    bool is_warmed;
    atomic_bool is_recorded; /* it is in the file that the cache records in */
    atomic_uint trials;      /* tunings that hold it, and meanwhile keep it out of that file */
    size_t size;
    char spelling[];
};

static inline struct unit *unit_of_owner(struct module_owner *owner)
{
    return (struct unit *)((char *)owner - offsetof(struct unit, owner));
}

static inline bool cache_is_inherited(const kiln_cache *cache)
{
    return cache->generation != atomic_load_explicit(&fork_generation, memory_order_relaxed);
}

static inline kiln_status cache_check(const kiln_cache *cache)
{
    if (!cache)
        return FAIL(KILN_ERROR_INVALID, "the cache is NULL");
    if (!cache_is_inherited(cache) && !cache->destroyed)
        return KILN_OK;
    return FAIL(KILN_ERROR_INVALID, cache->destroyed ? "the cache was destroyed, so its handles can only be released"
                                                     : "the cache was inherited through fork; create a new one here");
}
