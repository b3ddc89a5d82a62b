/* Opening a cache, from its settings. */
#pragma once

#include "base/error.h"
#include "cache/objects.h"

/* ---- settings.c ---- */

/* The settings start zeroed, own their strings, and are freed after a failure too. */
kiln_status settings_read(const kiln_cache_options *given_or_null, kiln_cache_options *settings);
void settings_free(kiln_cache_options *settings);

/* These two have no field among the options. */
kiln_status settings_read_seal(uint32_t *mode);
const char *settings_warm_path(void); /* or NULL */

/* ---- cache.c ---- */

/* kiln_cache_create, but for $KILN_WARM and $KILN_SEAL. */
kiln_status cache_create(const kiln_cache_options *options_or_null, kiln_cache **out);
