#include "jobs/dispatch.h"

#include "base/nvtx.h"
#include "base/thread.h"
#include "compile/exit_guard.h"
#include "compile/in_process.h"
#include "pch/pch_layout.h"
#include "pch/pch_manifest.h"
#include "pch/pch_thread.h"
#include "pch/pch_use.h"
#include "workers/capacity.h"

#include <stdlib.h>
#include <string.h>

/* Only one thread of a process parses at a time, so more would only wait, where they cannot be cancelled. */
enum { MAX_USEFUL_THREADS = 4 };

struct dispatcher {
    struct common *common;
    atomic_uint capacity; /* 0 until it is known */
    struct pool pool;
    struct pch_table pchs;
};

kiln_status dispatch_create(struct common *common, struct dispatcher **out)
{
    struct dispatcher *dispatcher = *out = calloc(1, sizeof *dispatcher);
    if (!dispatcher)
        return FAIL_NO_MEMORY();
    dispatcher->common = common;
    dispatcher->capacity = common->options.max_compiles;
    if (common->options.flags & KILN_CACHE_IN_PROCESS)
        exit_guard_watch_exit();
    pool_init(&dispatcher->pool, common);
    pch_table_init(&dispatcher->pchs, common);
    return KILN_OK;
}

void dispatch_destroy(struct dispatcher *dispatcher)
{
    if (!dispatcher)
        return;
    pch_thread_stop(&dispatcher->pchs);
    pch_table_destroy(&dispatcher->pchs);
    pool_destroy(&dispatcher->pool);
    free(dispatcher);
}

static bool wants_workers(const struct dispatcher *dispatcher)
{
    return !(dispatcher->common->options.flags & KILN_CACHE_IN_PROCESS) || !in_process_is_usable();
}

unsigned dispatch_capacity(struct dispatcher *dispatcher)
{
    if (dispatcher->capacity == 0) {
        unsigned capacity = machine_capacity();
        dispatcher->capacity =
            wants_workers(dispatcher) || capacity < MAX_USEFUL_THREADS ? capacity : MAX_USEFUL_THREADS;
    }
    return dispatcher->capacity;
}

static kiln_status choose_place(struct dispatcher *dispatcher, const struct toolkit *toolkit,
                                const atomic_bool *cancelled, bool *in_worker)
{
    if (cancelled && *cancelled)
        return FAIL(KILN_ERROR_CANCELLED, "the build was cancelled");
    kiln_status status =
        wants_workers(dispatcher) ? pool_start(&dispatcher->pool, toolkit, cancelled) : KILN_ERROR_UNAVAILABLE;
    *in_worker = status != KILN_ERROR_UNAVAILABLE;
    return *in_worker ? status : KILN_OK;
}

bool dispatch_uses_workers(struct dispatcher *dispatcher, const struct toolkit *toolkit)
{
    bool in_worker = false;
    choose_place(dispatcher, toolkit, NULL, &in_worker);
    return in_worker;
}

const char *dispatch_in_process_reason(struct dispatcher *dispatcher)
{
    const char *refusal = pool_last_refusal(&dispatcher->pool);
    return refusal ? refusal : "KILN_CACHE_IN_PROCESS or KILN_IN_PROCESS asks for it";
}

bool dispatch_has_pch(struct dispatcher *dispatcher, struct source *source, const struct toolkit *toolkit,
                      struct arch arch)
{
    return pch_exists_for(&dispatcher->pchs, source, toolkit, arch);
}

static kiln_status compile_with_header(struct pch_use *use, const struct pool_policy *policy,
                                       struct compile_result *result, enum pch_outcome *outcome)
{
    struct compile_request request;
    kiln_status status = pch_use_request(use, &request);
    if (status == KILN_OK)
        status = pool_compile(&use->header->pool, &request, policy, result);
    /* A trap is met after the header only where #pragma pop_macro has brought it back. */
    if (pch_manifest_leave(request.watch) && status == KILN_OK && !pch_macros_in_log(buffer_text(&result->log)))
        *outcome = result->pch.served ? PCH_SERVED : PCH_REFUSED;
    if (*outcome != PCH_SERVED && status != KILN_ERROR_CANCELLED)
        common_log(use->table->common, KILN_LOG_DEBUG, "the compile of %s with its precompiled header is void:\n%s",
                   use->request->input->name, status == KILN_OK ? buffer_text(&result->log) : kiln_error_message());
    return status;
}

kiln_status dispatch_compile(struct dispatcher *dispatcher, const struct compile_request *request,
                             enum pch_demand demand, struct compile_result *result)
{
    struct pch_use use = {
        .table = &dispatcher->pchs, .request = request, .demand = demand, .capacity = dispatch_capacity(dispatcher)};
    const struct pool_policy policy = {use.capacity, pch_use_tick, &use};
    enum pch_outcome outcome = PCH_UNTRIED;
    bool may_use_header = wants_workers(dispatcher), in_worker = true;
    kiln_status status = KILN_OK;
    uint64_t start = clock_now();
    nvtx_begin("compile", request->input->name);

    if (may_use_header)
        pch_use_begin(&use);
    if (use.header) {
        COUNTER(dispatcher->common, compiles)++;
        status = compile_with_header(&use, &policy, result, &outcome);
    }
    /* Whatever goes wrong with a header, a plain compile has the last word. */
    if (outcome != PCH_SERVED && status != KILN_ERROR_CANCELLED && status != KILN_ERROR_LIMIT) {
        compile_result_free(result);
        status = choose_place(dispatcher, request->toolkit, request->cancelled, &in_worker);
        COUNTER(dispatcher->common, compiles) += status == KILN_OK && !use.header;
        if (status == KILN_OK)
            status = in_worker ? pool_compile(&dispatcher->pool, request, &policy, result)
                               : in_process_compile(request, result);
    }

    nvtx_end();
    COUNTER(dispatcher->common, compile_ns) += clock_now() - start;
    COUNTER(dispatcher->common, pch_hits) += outcome == PCH_SERVED;
    if (!in_worker)
        pch_use_explain(dispatcher->common, request, "it is compiled in this process, and not by a worker");
    if (may_use_header)
        pch_use_end(&use, outcome, in_worker && status == KILN_OK && result->image);
    return status;
}

kiln_status dispatch_link(struct dispatcher *dispatcher, const struct link_request *request,
                          struct compile_result *result)
{
    bool in_worker;
    uint64_t start = clock_now();
    TRY(choose_place(dispatcher, request->toolkit, request->cancelled, &in_worker));
    COUNTER(dispatcher->common, links)++;
    nvtx_begin("link", request->name);
    const struct pool_policy policy = {.max_idle = dispatch_capacity(dispatcher)};
    kiln_status status =
        in_worker ? pool_link(&dispatcher->pool, request, &policy, result) : in_process_link(request, result);
    nvtx_end();
    COUNTER(dispatcher->common, link_ns) += clock_now() - start;
    return status;
}
