#include "pch/pch_maker.h"

#include "base/clock.h"
#include "pch/pch_prefix.h"

#include <poll.h>

/* The process that has the claim may be stopped. */
#define CLAIM_WAIT_LIMIT (60 * SECOND)

static void say_why_not_kept(const struct pch_making *making, const struct common *common, const char *reason)
{
    common_log(common, KILN_LOG_INFO, "the precompiled header of %s cannot be kept for other processes: %s",
               source_description(making->order.source)->name, reason);
}

/* Whoever had the claim before may have left the header. */
static bool claim_or_load(struct pch_making *making, struct pch *pch)
{
    const struct pch_order *order = &making->order;
    const struct common *common = pch->pool.common;
    uint64_t deadline = clock_now() + CLAIM_WAIT_LIMIT;
    kiln_status status;
    while ((status = pch_disk_claim(common, order->key, &making->claim)) == KILN_PENDING && !*order->cancelled &&
           clock_now() < deadline) {
        making->keeping = KEEPING_NOT_HERE;
        poll(NULL, 0, 2 * TICK_MS);
    }
    if (status != KILN_OK && !*order->cancelled)
        say_why_not_kept(making, common,
                         status == KILN_PENDING ? "another process is stuck on it" : kiln_error_message());

    struct pch_setting setting = {0};
    bool loaded = status == KILN_OK && pch_setting_create(order, &setting) == KILN_OK &&
                  pch_disk_load(pch, order, setting.prefix);
    pch_setting_free(&setting);
    if (loaded)
        pch_disk_release(&making->claim);
    return loaded;
}

static kiln_status make(struct pch_making *making, struct pch *pch)
{
    const struct common *common = pch->pool.common;
    kiln_status status = pch_start_new(pch, &making->order);
    if (status == KILN_OK && making->claim.lock >= 0 && !pch->label.addresses.heap)
        say_why_not_kept(making, common, PCH_NOT_PLACED);
    if (status != KILN_OK || !pch->label.addresses.heap)
        pch_disk_release(&making->claim);
    TRY(status);
    making->keeping = making->claim.lock >= 0 ? KEEPING_HERE : KEEPING_NOT_HERE;

    common_log(common, KILN_LOG_DEBUG, "precompiling the headers of %s",
               source_description(making->order.source)->name);
    TRY(pch_make(pch, &making->order));
    if (pch->label.size > making->max_size)
        return FAIL(KILN_ERROR_LIMIT,
                    "it takes %llu MiB, which is more than max_pch_bytes or KILN_MAX_PCH, or a quarter of the memory",
                    (unsigned long long)pch->label.size >> 20);
    return KILN_OK;
}

kiln_status pch_maker_get(struct pch_making *making, struct pch *pch)
{
    const struct common *common = pch->pool.common;
    if (common->options.directory && claim_or_load(making, pch))
        return KILN_OK;
    /* That may be why the header on disk did not load. */
    if (*making->order.cancelled)
        return FAIL(KILN_ERROR_CANCELLED, "the header is no longer wanted");
    kiln_status status = make(making, pch);
    if (status != KILN_OK && status != KILN_ERROR_CANCELLED)
        common_log(common, KILN_LOG_INFO, "%s gets no precompiled header: %s",
                   source_description(making->order.source)->name, kiln_error_message());
    return status;
}

void pch_maker_finish(struct pch_making *making, struct pch *pch)
{
    kiln_status status = making->claim.lock >= 0 ? pch_disk_save(&making->claim, &making->order, pch) : KILN_OK;
    pch_disk_release(&making->claim);
    if (pch && status != KILN_OK && status != KILN_ERROR_CANCELLED)
        say_why_not_kept(making, pch->pool.common, kiln_error_message());
    if (pch)
        pch_close_file(pch);
}
