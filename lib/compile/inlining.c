/* Reading NVRTC's remarks on inlining, for the check of a batch.
 *
 * NVRTC inlines in two rounds, and between them it optimises each remaining function for all its callers at once: an
 * argument that is the same constant in every call becomes that constant. So a helper that two kernels call can change
 * their code, though the PTX shows no trace of it. The remarks name every helper, and who called it. */
#include "compile/findings.h"

#include "base/table.h"
#include "text/nvrtc_log.h"

#include <stdlib.h>
#include <string.h>

/* The functions of a module and the calls between them, before any inlining. Names point into the log. */
struct device_function {
    const char *name;
    size_t name_size;
    struct call *calls;
    bool is_called;
    bool was_put_off;                     /* to the second round */
    const struct device_function *kernel; /* the first that was found to reach it */
    bool is_shared;                       /* a second one does too */
    UT_hash_handle hh;
};

struct call {
    struct device_function *callee;
    struct call *next;
};

struct call_graph {
    struct device_function *functions;
    bool has_unknown_remark;
};

static kiln_status find_or_add(struct call_graph *graph, const char *name, size_t size, struct device_function **out)
{
    struct device_function *function;
    HASH_FIND(hh, graph->functions, name, size, function);
    if (!function) {
        if (!(function = malloc(sizeof *function)))
            return FAIL_NO_MEMORY();
        *function = (struct device_function){.name = name, .name_size = size};
        HASH_ADD_KEYPTR(hh, graph->functions, name, size, function);
        if (!HASH_ADDED(function)) {
            free(function);
            return FAIL_NO_MEMORY();
        }
    }
    *out = function;
    return KILN_OK;
}

/* Notes one line of these forms. From sm_100 on, the names are in single quotes.
 *
 *     remark: k.cu:3:34: CALLEE inlined into CALLER with cost=always
 *     remark: k.cu:3:34: CALLEE will not be inlined into CALLER
 *     remark: k.cu:3:34: CALLEE not inlined into CALLER because ...
 */
static kiln_status add_remark(struct call_graph *graph, const char *line, size_t size)
{
    static const char verb[] = LOG_INLINED;
    const char *verb_at = memmem(line, size, verb, strlen(verb));
    const char *colon = verb_at ? memrchr(line, ':', (size_t)(verb_at - line)) : NULL;
    if (!colon) {
        graph->has_unknown_remark = true;
        return KILN_OK;
    }
    const char *callee_name = colon + strspn(colon, ": '"), *caller_name = verb_at + strlen(verb);
    caller_name += caller_name[0] == '\'';
    struct device_function *callee, *caller;
    TRY(find_or_add(graph, callee_name, strcspn(callee_name, "' \n"), &callee));
    TRY(find_or_add(graph, caller_name, strcspn(caller_name, "' \n"), &caller));
    callee->is_called = true;
    callee->was_put_off |= callee_name + strcspn(callee_name, " \n") != verb_at;

    struct call *call;
    LL_SEARCH_SCALAR(caller->calls, call, callee, callee);
    if (!call) {
        if (!(call = malloc(sizeof *call)))
            return FAIL_NO_MEMORY();
        call->callee = callee;
        LL_PREPEND(caller->calls, call);
    }
    return KILN_OK;
}

/* Each function is entered at most twice: for its first kernel, and for its second. */
static void reach_from(struct device_function *function, const struct device_function *kernel)
{
    if (function->kernel == kernel || function->is_shared)
        return;
    function->is_shared = function->kernel != NULL;
    function->kernel = kernel;
    for (struct call *call = function->calls; call; call = call->next)
        reach_from(call->callee, kernel);
}

static bool has_prefix(const struct device_function *function, const char *prefix)
{
    return strncmp(function->name, prefix, strlen(prefix)) == 0;
}

static bool is_named(const struct device_function *function, const char *name)
{
    return function->name_size == strlen(name) && has_prefix(function, name);
}

static bool has_part(const struct device_function *function, const char *part)
{
    return memmem(function->name, function->name_size, part, strlen(part)) != NULL;
}

/* The first round treats each caller alike, whoever else calls the function. But a remark does not say which round
 * it is from, and a call through a pointer misses the first without a word. So only CUB and libcu++, which call
 * directly, are believed. The first round puts off what has no side effect. Of those, CUB's own and the casts of
 * libcu++ are let through, and placement new, which only returns its argument: tests/jobs/random_batches.c holds that
 * they change nothing. */
static bool may_be_shared(const struct device_function *function)
{
    bool is_cub = has_prefix(function, "_ZN3cub") || has_prefix(function, "_ZNK3cub");
    bool is_libcudacxx =
        has_prefix(function, "_ZN4cuda") || has_prefix(function, "_ZNK4cuda") ||
        (has_prefix(function, "_ZN") && has_part(function, "_INTERNAL_") && has_part(function, "4cuda3ptx"));
    bool is_cast = has_part(function, "7forwardI") || has_part(function, "4moveI");
    return is_cub || is_named(function, "_ZnwmPv") || has_part(function, "__cccl_default_is_constant_evaluated") ||
           (is_libcudacxx && (!function->was_put_off || is_cast));
}

static bool has_shared_helper(struct call_graph *graph)
{
    for (struct device_function *function = graph->functions; function; function = function->hh.next)
        if (!function->is_called)
            reach_from(function, function);
    for (const struct device_function *function = graph->functions; function; function = function->hh.next)
        if (function->is_shared && !may_be_shared(function))
            return true;
    return graph->has_unknown_remark;
}

static void free_graph(struct call_graph *graph)
{
    struct device_function *function = graph->functions, *next;
    HASH_CLEAR(hh, graph->functions);
    for (; function; function = next) {
        struct call *call, *next_call;
        LL_FOREACH_SAFE (function->calls, call, next_call)
            free(call);
        next = function->hh.next;
        free(function);
    }
}

kiln_status inlining_take_remarks(struct buffer *log, bool *shares_helper)
{
    static const char remark[] = LOG_REMARK;
    struct call_graph graph = {0};
    struct buffer rest = {0};
    kiln_status status = KILN_OK;

    for (const char *line = buffer_text(log), *next; *line && status == KILN_OK; line = next) {
        size_t size = strcspn(line, "\n");
        next = line + size + strspn(line + size, "\n");
        if (strncmp(line, remark, strlen(remark)) == 0)
            status = add_remark(&graph, line, size);
        else
            buffer_append(&rest, line, (size_t)(next - line));
    }
    *shares_helper = has_shared_helper(&graph);
    free_graph(&graph);
    buffer_free(log);
    *log = rest;
    return status == KILN_OK ? buffer_status(log) : status;
}
