/* What every layer of one cache shares: its settings, its counters and its log. */
#pragma once

#include "base/error.h"

#include <stdatomic.h>
#include <stdbool.h>

struct common {
    /* With the environment and the defaults applied. Paths are absolute, and NULL when off; max_compiles may be 0. */
    kiln_cache_options options;
    const char **environment; /* as it was when the cache was created; see base/environment.h */
    atomic_uint seal;         /* a KILN_SEAL_ value */
    bool waits_for_pch;       /* a build ends only once the precompiled header that it started is on disk */
    atomic_uint oldest_sm;    /* of the devices seen and the architectures asked for so far; 0 if there are none */
    atomic_bool warned_of_directory;
    _Atomic uint64_t counters[sizeof(kiln_stats) / sizeof(uint64_t)];
};

/* The atomic behind a field of kiln_stats: COUNTER(common, compiles)++. */
#define COUNTER(common, field) ((common)->counters[offsetof(kiln_stats, field) / sizeof(uint64_t)])

/* Calls the application, so never with a lock held. It leaves the thread's error message alone. */
PRINTF_LIKE(3) void common_log(const struct common *common, int level, const char *format, ...);
