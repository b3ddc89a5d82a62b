#include "pch/pch.h"

#include "base/descriptor.h"
#include "pch/pch_layout.h"
#include "pch/pch_manifest.h"
#include "store/store.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

/* On Linux, nothing lies between these but what a process puts there. */
#define LOWEST_HEAP ((uint64_t)0x20 << 40)
#define HIGHEST_HEAP ((uint64_t)0x50 << 40)
#define HUGE_PAGE ((uint64_t)2 << 20)
/* Between NVRTC and the heap, so that a host which would put NVRTC a little lower can be told to aim higher. */
#define LEEWAY (32 * HUGE_PAGE)

enum { MAX_TRIES_WITH_FREE_MACROS = 3 };

void pch_init(struct pch *pch, struct common *common)
{
    *pch = (struct pch){.file = -1};
    pool_init(&pch->pool, common);
}

void pch_close_file(struct pch *pch)
{
    if (pch->file >= 0)
        close(pch->file);
    pch->file = -1;
}

void pch_destroy(struct pch *pch)
{
    pool_destroy(&pch->pool);
    pch_close_file(pch);
    pch_label_free(&pch->label);
}

/* ---- A new header ---- */

kiln_status pch_start_new(struct pch *pch, const struct pch_order *order)
{
    uint64_t heap = LOWEST_HEAP + unique_token().low % ((HIGHEST_HEAP - LOWEST_HEAP) / HUGE_PAGE) * HUGE_PAGE;
    /* A file in memory, which no killed process can leave behind. */
    pch->file = descriptor_lift(memfd_create("kiln-pch", MFD_CLOEXEC));
    if (pch->file < 0)
        return FAIL(KILN_ERROR_UNAVAILABLE, "cannot make a file in memory: %s", error_text(errno));
    pch->pool.pch = (struct pch_setup){pch->file, heap, heap - LEEWAY};
    TRY(pool_start(&pch->pool, order->toolkit, order->cancelled));

    uint64_t nvrtc = pch->pool.server.nvrtc_address;
    pch->label.key = order->key;
    pch->label.addresses = (struct pch_addresses){nvrtc ? heap : 0, nvrtc};
    return KILN_OK;
}

kiln_status pch_setting_create(const struct pch_order *order, struct pch_setting *out)
{
    *out = (struct pch_setting){0};
    TRY(watch_create(order->source, order->toolkit, &(struct watch_goal){0}, &out->watch));
    TRY(prepare_input(out->watch, &out->input));
    TRY(pch_prefixes_find(out->watch, &out->input, &out->prefixes));
    for (size_t i = 0; i < out->prefixes.count; i++)
        if (hash_equal(out->prefixes.list[i].key, order->prefix_key))
            out->prefix = &out->prefixes.list[i];
    return out->prefix ? KILN_OK : FAIL(KILN_ERROR_CANCELLED, "the source is now read otherwise");
}

void pch_setting_free(struct pch_setting *setting)
{
    pch_prefixes_free(&setting->prefixes);
    watch_free(setting->watch);
}

static kiln_status try_with(struct pch *pch, const struct pch_order *order, const struct pch_setting *setting,
                            uint64_t free_macros, struct compile_result *result)
{
    struct pch_layout layout;
    compile_result_free(result);
    *result = (struct compile_result){0};
    TRY(pch_lay_out(setting->prefix, free_macros, &setting->input, &layout));
    /* The header must not depend on the tails. */
    paths_forget(setting->watch);
    const struct compile_request request = {.toolkit = order->toolkit,
                                            .input = &layout.input,
                                            .watch = setting->watch,
                                            .arch = order->arch,
                                            .output = order->output,
                                            .pch = {.role = PCH_MAKE, .text = layout.start},
                                            .cancelled = order->cancelled};
    /* The worker is not kept: it holds the whole header in memory a second time. */
    return pool_compile(&pch->pool, &request, &(struct pool_policy){.max_idle = 0}, result);
}

/* Only the compiler can tell which macros the headers use. Each try that fails names some, and the last frees none. */
static kiln_status precompile(struct pch *pch, const struct pch_order *order, const struct pch_setting *setting,
                              struct compile_result *result)
{
    uint64_t free_macros = pch_macros_all(setting->prefix);
    for (int tries = 1;; tries++) {
        TRY(try_with(pch, order, setting, free_macros, result));
        uint64_t used = pch_macros_in_log(buffer_text(&result->log)) & free_macros;
        if (!used)
            break;
        free_macros = tries < MAX_TRIES_WITH_FREE_MACROS ? free_macros & ~used : 0;
    }
    if (!result->pch.served)
        return FAIL(KILN_ERROR_COMPILE, "NVRTC made none:\n%s", buffer_text(&result->log));
    if (!pch_manifest_write(setting->prefix, free_macros, &pch->label.manifest))
        return FAIL(KILN_ERROR_COMPILE, "its headers would not be read in the same way with one");

    pch->label.size = result->pch.size;
    pch->label.heap_size = result->pch.heap_size;
    pch->label.log = result->log;
    result->log = (struct buffer){0};
    return KILN_OK;
}

kiln_status pch_make(struct pch *pch, const struct pch_order *order)
{
    struct pch_setting setting;
    struct compile_result result = {0};
    kiln_status status = pch_setting_create(order, &setting);
    if (status == KILN_OK)
        status = precompile(pch, order, &setting, &result);
    compile_result_free(&result);
    pch_setting_free(&setting);
    return status;
}

/* ---- A header from the disk ---- */

kiln_status pch_start_kept(struct pch *pch, const struct toolkit *toolkit, const atomic_bool *cancelled)
{
    const struct pch_addresses wanted = pch->label.addresses;
    struct common *common = pch->pool.common;
    struct pch_setup setup = {pch->file, wanted.heap, wanted.heap - LEEWAY};
    /* Kernels and loaders align a library differently, so on another host the first try may be a little off. */
    for (int tries = 0; tries < 2; tries++) {
        pch->pool.pch = setup;
        TRY(pool_start(&pch->pool, toolkit, cancelled));
        uint64_t nvrtc = pch->pool.server.nvrtc_address;
        if (nvrtc == wanted.nvrtc)
            return KILN_OK;
        if (!nvrtc)
            return FAIL(KILN_ERROR_UNAVAILABLE, PCH_NOT_PLACED);
        setup.top += wanted.nvrtc - nvrtc;
        pool_destroy(&pch->pool);
        pool_init(&pch->pool, common);
    }
    return FAIL(KILN_ERROR_UNAVAILABLE, "it was made on a host that lays out memory differently");
}
