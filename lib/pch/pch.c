#include "pch/pch.h"

#include "base/descriptor.h"
#include "pch/pch_prefix.h"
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

static kiln_status precompile(struct pch *pch, const struct pch_order *order, struct watch *watch,
                              struct compile_result *result)
{
    struct compile_input input;
    TRY(prepare_input(watch, &input));
    const struct compile_request request = {.toolkit = order->toolkit,
                                            .input = &input,
                                            .watch = watch,
                                            .arch = order->arch,
                                            .output = order->output,
                                            .pch = {.role = PCH_MAKE, .prefix_size = order->prefix_size},
                                            .cancelled = order->cancelled};
    /* The worker is not kept: it holds the whole header in memory a second time. */
    TRY(pool_compile(&pch->pool, &request, &(struct pool_policy){.max_idle = 0}, result));
    if (!result->pch.served)
        return FAIL(KILN_ERROR_COMPILE, "NVRTC made none:\n%s", buffer_text(&result->log));
    if (!pch_manifest_write(watch, &pch->label.manifest))
        return FAIL(KILN_ERROR_COMPILE, "a second compile was needed to find its headers");

    pch->label.size = result->pch.size;
    pch->label.heap_size = result->pch.heap_size;
    pch->label.log = result->log;
    result->log = (struct buffer){0};
    return KILN_OK;
}

kiln_status pch_make(struct pch *pch, const struct pch_order *order)
{
    struct watch *watch;
    struct compile_result result = {0};
    TRY(watch_create(order->source, order->toolkit, &(struct watch_goal){0}, &watch));
    kiln_status status = precompile(pch, order, watch, &result);
    compile_result_free(&result);
    watch_free(watch);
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
