/* kiln_cache_create: makes a cache, then warms and seals it as the environment says. */
#include "cache/opening.h"
#include "run/run.h"

kiln_status kiln_cache_create(const kiln_cache_options *options, kiln_cache **out)
{
    DEFER_CANCELLATION();
    kiln_cache *cache;
    uint32_t seal;
    REQUIRE(out);
    *out = NULL;
    TRY(settings_read_seal(&seal));
    TRY(cache_create(options, &cache));

    const char *record = settings_warm_path();
    if (record && warm_visible_devices(cache, record) == KILN_ERROR_CANCELLED) {
        kiln_cache_destroy(cache);
        return FAIL(KILN_ERROR_CANCELLED, "the warm-up that KILN_WARM asks for was interrupted");
    }
    cache->common.seal = seal;
    *out = cache;
    return KILN_OK;
}
