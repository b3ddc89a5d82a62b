/* The inside of a source, for this folder and headers/ only. */
#pragma once

#include "options/options.h"
#include "source/header_set.h"
#include "source/seen_files.h"
#include "text/parameter_names.h"

/* The headers that are checked only once, for all the sources of a cache. */
struct header_cache {
    struct seen_files toolkit, fixed;
};

struct source {
    atomic_size_t references;
    const struct common *common;
    struct header_cache *shared;
    bool owns_shared;

    struct arena arena;
    kiln_program_desc desc;
    struct text text;
    struct options options;
    const char *directory;       /* of the source's file, or NULL */
    kiln_header_set **sets;      /* in search order; the description's own headers are the first */
    size_t set_count, footprint; /* the footprint is without the files */
    struct hash hash, identity;

    struct seen_files files, raw_files;
    atomic_size_t names_footprint; /* of parameter_names */
    atomic_bool needs_carried_headers;
    atomic_bool untracked;     /* some build depends on more than those */
    atomic_bool misled_by_pch; /* see pch_manifest_leave */

    pthread_mutex_t lock;      /* guards those below, and is never held across I/O */
    struct buffer adopted;     /* the hashes of the manifests that were found to hold */
    struct buffer exact_names; /* what builds have found out for headers/paths.c */
    struct buffer traits;      /* for headers/user_files.c, once they are known */
    struct buffer outline;     /* set with them, and never changed after */
    struct buffer last_names;  /* of the latest build, for its precompiled header */
    bool last_wanted_only_names;
    struct parameter_names parameter_names; /* of its kernels, from when one is first needed */
    bool has_parameter_names;
};

/* The in-memory header of that name, from the first set that has one; or NULL. */
static inline const struct memory_header *source_find_header(const struct source *source, const char *collapsed_name)
{
    const struct memory_header *header = NULL;
    for (size_t i = 0; i < source->set_count && !header; i++)
        header = header_set_find(source->sets[i], collapsed_name);
    return header;
}
