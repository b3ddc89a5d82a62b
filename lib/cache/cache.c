/* A cache's start and end, and the public calls on it that build nothing. */
#include "cache/opening.h"

#include "base/environment.h"
#include "base/nvtx.h"
#include "base/struct_size.h"
#include "cache/lifetime.h"
#include "context/modules.h"
#include "store/disk/kept.h"
#include "store/record.h"

#include <dlfcn.h>
#include <stdlib.h>

const char *kiln_version(void)
{
    return KILN_VERSION;
}

static kiln_status cache_open(kiln_cache *cache, const kiln_cache_options *options)
{
    cache->common.environment = environment_copy();
    if (!cache->common.environment)
        return FAIL_NO_MEMORY();
    nvtx_start();
    TRY(settings_read(options, &cache->common.options));
    TRY(header_cache_create(&cache->headers));
    TRY(record_open(&cache->common, &cache->record));
    TRY(scheduler_create(&cache->common, &cache->scheduler));
    devices_init(&cache->devices, &cache->common);
    modules_init(&cache->modules, &cache->common, &cache->devices, &cache->lock, unit_owner_close);
    return KILN_OK;
}

kiln_status cache_create(const kiln_cache_options *options, kiln_cache **out)
{
    TRY(fork_watch());
    kiln_cache *cache = aligned_alloc(_Alignof(kiln_cache), sizeof *cache);
    if (!cache)
        return FAIL_NO_MEMORY();
    *cache = (kiln_cache){.generation = fork_generation, .hits.lock = &cache->lock, .keys.lock = &cache->lock};
    pthread_mutex_init(&cache->lock, NULL);
    pthread_mutex_init(&cache->kept_attributes_lock, NULL);

    kiln_status status = cache_open(cache, options);
    if (status == KILN_OK) {
        *out = cache;
    } else {
        record_close(cache->record);
        cache_free(cache);
    }
    return status;
}

/* The driver calls into this library when a graph goes, which may be after the application's dlclose. */
static void stay_loaded(void)
{
    Dl_info self;
    if (dladdr((void *)stay_loaded, &self))
        (void)dlopen(self.dli_fname, RTLD_NOW | RTLD_NOLOAD | RTLD_NODELETE);
}

void kiln_cache_destroy(kiln_cache *cache)
{
    DEFER_CANCELLATION();
    if (!cache || cache_is_inherited(cache))
        return;
    cache->destroyed = true;
    scheduler_destroy(cache->scheduler);
    record_close(cache->record);
    modules_finish(&cache->modules);
    devices_finish(&cache->devices);
    if (cache->was_captured)
        stay_loaded();

    cache_lock(cache);
    for (kiln_kernel *kernel = cache->warmed, *next; kernel; kernel = next) {
        next = kernel->next_warmed;
        kernel_release(kernel);
    }
    cache->closed = true;
    cache_unlock(cache);
}

kiln_status kiln_cache_stats(kiln_cache *cache, kiln_stats *stats)
{
    uint64_t values[COUNT_OF(cache->common.counters)];
    TRY(cache_check(cache));
    for (size_t i = 0; i < COUNT_OF(values); i++)
        values[i] = cache->common.counters[i];
    return struct_size_write(stats, values, sizeof values, "kiln_stats");
}

kiln_status kiln_cache_compiler(kiln_cache *cache, kiln_compiler_info *info)
{
    DEFER_CANCELLATION();
    kiln_compiler_info found = {0};
    TRY(cache_check(cache));
    TRY(scheduler_describe(cache->scheduler, &found));
    return struct_size_write(info, &found, sizeof found, "kiln_compiler_info");
}

kiln_status kiln_cache_seal(kiln_cache *cache, uint32_t mode)
{
    TRY(cache_check(cache));
    if (mode > KILN_SEAL_REFUSE)
        return FAIL(KILN_ERROR_INVALID, "the seal's mode is %u; use a KILN_SEAL_ value", mode);
    cache->common.seal = mode;
    return KILN_OK;
}

kiln_status kiln_cache_trim(kiln_cache *cache)
{
    TRY(cache_check(cache));
    cache_lock(cache);
    cache_evict_all(cache);
    cache_unlock(cache);
    modules_trim(&cache->modules);
    return KILN_OK;
}

kiln_status kiln_cache_forget_context(kiln_cache *cache, struct CUctx_st *context)
{
    TRY(cache_check(cache));
    REQUIRE(context);
    modules_forget_context(&cache->modules, context);
    return KILN_OK;
}

kiln_status kiln_cache_keep_file(kiln_cache *cache, const void *key, size_t key_size, const char *path)
{
    DEFER_CANCELLATION();
    TRY(cache_check(cache));
    REQUIRE(key);
    REQUIRE(path);
    return kept_save(&cache->common, key, key_size, path);
}

kiln_status kiln_cache_open_file(kiln_cache *cache, const void *key, size_t key_size, int *fd, uint64_t *size)
{
    DEFER_CANCELLATION();
    REQUIRE(fd);
    *fd = -1;
    TRY(cache_check(cache));
    REQUIRE(key);
    REQUIRE(size);
    *fd = kept_open(&cache->common, key, key_size, size);
    return KILN_OK;
}
