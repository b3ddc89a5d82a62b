#include "compile/flow.h"

#include "image/globals.h"
#include "text/word_list.h"

#include <stdlib.h>

enum {
    BACKWARDS = GLOBAL_WRITTEN | GLOBAL_CALLED,
    IS_GIVEN = 1 << 4, /* it comes from an argument or a variable, so another kernel may have made it, or may see it */
    IS_CODE = 1 << 5,  /* it leads to a function of this module */
    IS_OWN = 1 << 6,   /* it is an address in this module's data */
    FORWARDS = IS_GIVEN | IS_CODE | IS_OWN,
    EVERY_MARK = BACKWARDS | FORWARDS,
    MAX_LISTED = 64,
};

struct flow_node {
    struct flow_key {
        struct hash name;
        size_t scope;
    } key;
    const struct ptx_symbol *symbol; /* or NULL */
    unsigned marks;
    bool is_queued;
    struct flow_edge *sources, *sinks;
    struct flow_node *next_queued;
    UT_hash_handle hh;
};

struct flow_edge {
    struct flow_node *other;
    unsigned passes;
    struct flow_edge *next;
};

/* With no address, it surely goes where other kernels can see it. */
struct flow_store {
    struct flow_node *address, *value;
    struct flow_store *next;
};

struct flow {
    struct arena arena;
    struct ptx_module *module;
    size_t visit;
    bool is_relocatable, has_indirect_call;
    unsigned traits;
    struct buffer unread; /* of functions */
    struct flow_node *nodes, *queue;
    struct flow_node memory, spare; /* the second stands in after a failure, which is the arena's */
    struct flow_node targets, passed[MAX_LISTED], returned; /* of all indirect calls */
    struct flow_store *stores;

    const struct ptx_symbol *function; /* that is being read */
    size_t blocks;
};

/* ---- The graph ---- */

static void mark(struct flow *flow, struct flow_node *node, unsigned marks)
{
    if (!(marks & ~node->marks))
        return;
    node->marks |= marks;
    if (!node->is_queued)
        LL_PREPEND2(flow->queue, node, next_queued);
    node->is_queued = true;
}

static void connect(struct flow *flow, struct flow_node *to, struct flow_node *from, unsigned passes)
{
    struct flow_edge *edges = passes ? arena_allocate(&flow->arena, 2 * sizeof *edges) : NULL;
    if (!edges)
        return;
    edges[0] = (struct flow_edge){from, passes & BACKWARDS, to->sources};
    edges[1] = (struct flow_edge){to, passes & FORWARDS, from->sinks};
    to->sources = &edges[0];
    from->sinks = &edges[1];
}

static void spread(struct flow *flow)
{
    for (struct flow_node *node; (node = flow->queue);) {
        flow->queue = node->next_queued;
        node->is_queued = false;
        for (const struct flow_edge *edge = node->sources; edge; edge = edge->next)
            mark(flow, edge->other, node->marks & edge->passes);
        for (const struct flow_edge *edge = node->sinks; edge; edge = edge->next)
            mark(flow, edge->other, node->marks & edge->passes);
    }
}

static void reach(struct flow *flow, struct ptx_symbol *function)
{
    if (function->visit != flow->visit && function->body.at)
        buffer_append(&flow->unread, &function, sizeof function);
    function->visit = flow->visit;
}

static struct flow_node *node_in(struct flow *flow, size_t scope, struct ptx_text name)
{
    struct flow_key key = {hash_bytes(name.at, ptx_size(name)), scope};
    struct flow_node *node;
    HASH_FIND(hh, flow->nodes, &key, sizeof key, node);
    if (node)
        return node;
    if (!(node = arena_allocate(&flow->arena, sizeof *node)))
        return &flow->spare;
    node->key = key;
    HASH_ADD(hh, flow->nodes, key, sizeof key, node);
    flow->arena.failed |= !HASH_ADDED(node);
    return node;
}

/* Each call has a block of its own, in which it uses the same names as every other. */
static struct flow_node *node_for(struct flow *flow, struct ptx_text name)
{
    struct ptx_symbol *symbol = ptx_module_find(flow->module, name);
    bool is_of_call = ptx_starts_with(name, "param") || ptx_starts_with(name, "retval");
    if (!symbol)
        return node_in(
            flow, is_of_call && !memchr(name.at, '_', ptx_size(name)) ? flow->blocks : (uintptr_t)flow->function, name);
    struct flow_node *node = node_in(flow, 0, name);
    node->symbol = symbol;
    if (symbol->is_kernel)
        flow_add_root(flow, symbol);
    else
        mark(flow, node, !symbol->is_variable ? IS_CODE : IS_OWN | (symbol->holds_code ? IS_CODE : IS_GIVEN));
    return node;
}

static void note_store(struct flow *flow, struct flow_node *address_or_null, struct flow_node *value)
{
    struct flow_store *store = arena_allocate(&flow->arena, sizeof *store);
    if (!store)
        return;
    *store = (struct flow_store){address_or_null, value, flow->stores};
    flow->stores = store;
}

/* ---- Calls ---- */

/* Those past the last that there is room for share its place. */
static struct flow_node *passed_at(struct flow *flow, size_t index)
{
    return &flow->passed[index < MAX_LISTED ? index : MAX_LISTED - 1];
}

static void admit_indirect_calls(struct flow *flow)
{
    for (struct ptx_symbol *each = flow->has_indirect_call ? NULL : flow->module->symbols; each; each = each->hh.next) {
        size_t index = 0;
        if (!each->is_taken || each->is_kernel)
            continue;
        reach(flow, each);
        FOR_EACH_PTX_NAME (each->parameters, name)
            connect(flow, node_in(flow, (uintptr_t)each, name), passed_at(flow, index++), EVERY_MARK);
        FOR_EACH_PTX_NAME (each->result, name)
            connect(flow, &flow->returned, node_in(flow, (uintptr_t)each, name), EVERY_MARK);
    }
    flow->has_indirect_call = true;
}

struct ptx_call {
    struct flow_node *result; /* or the spare */
    struct ptx_text target, arguments;
};

static struct ptx_call read_call(struct flow *flow, struct ptx_text operands)
{
    struct ptx_call call = {.result = &flow->spare};
    struct ptx_text word = ptx_take(&operands);
    if (ptx_starts_with(word, "(")) {
        call.result = node_for(flow, ptx_take(&operands));
        while (ptx_size(word) > 0 && !ptx_is_name(word))
            word = ptx_take(&operands);
    }
    const char *end = memchr(operands.at, ')', ptx_size(operands));
    call.target = word;
    call.arguments = (struct ptx_text){operands.at, end ? end : operands.at};
    return call;
}

static void call_known(struct flow *flow, const struct ptx_call *call, struct ptx_symbol *callee)
{
    struct ptx_text parameters = callee->parameters, parameter;
    reach(flow, callee);
    FOR_EACH_PTX_NAME (call->arguments, argument) {
        do
            parameter = ptx_take(&parameters);
        while (ptx_size(parameter) > 0 && !ptx_is_name(parameter));
        connect(flow, node_in(flow, (uintptr_t)callee, parameter), node_for(flow, argument), EVERY_MARK);
    }
    FOR_EACH_PTX_NAME (callee->result, name)
        connect(flow, call->result, node_in(flow, (uintptr_t)callee, name), EVERY_MARK);
}

/* It may do anything with its arguments, and with the memory that they lead to. */
static void call_out(struct flow *flow, const struct ptx_call *call)
{
    flow->traits |= KERNEL_CALLS_OUT;
    mark(flow, call->result, IS_GIVEN);
    mark(flow, &flow->memory, GLOBAL_WRITTEN);
    FOR_EACH_PTX_NAME (call->arguments, argument)
        mark(flow, node_for(flow, argument), GLOBAL_WRITTEN);
}

static void call_indirectly(struct flow *flow, const struct ptx_call *call)
{
    size_t index = 0;
    admit_indirect_calls(flow);
    connect(flow, &flow->targets, node_for(flow, call->target), GLOBAL_CALLED | IS_GIVEN);
    mark(flow, &flow->targets, GLOBAL_CALLED);
    connect(flow, call->result, &flow->returned, EVERY_MARK);
    FOR_EACH_PTX_NAME (call->arguments, argument)
        connect(flow, passed_at(flow, index++), node_for(flow, argument), EVERY_MARK);
    /* The function may be another fragment's. */
    flow->traits |= flow->is_relocatable ? KERNEL_CALLS_OUT : 0;
}

static void follow_call(struct flow *flow, struct ptx_text operands)
{
    struct ptx_call call = read_call(flow, operands);
    struct ptx_symbol *callee = ptx_is_name(call.target) ? ptx_module_find(flow->module, call.target) : NULL;
    if (!callee)
        call_indirectly(flow, &call);
    else if (callee->body.at)
        call_known(flow, &call, callee);
    else if (word_list_has("malloc __nv_aligned_device_malloc ", call.target.at, ptx_size(call.target)))
        connect(flow, call.result, &flow->memory, GLOBAL_WRITTEN | IS_CODE | IS_OWN);
    else if (!word_list_has("free vprintf __assertfail ", call.target.at, ptx_size(call.target)))
        call_out(flow, &call);
}

/* ---- Other instructions ---- */

static bool has_part(struct ptx_text opcode, const char *part)
{
    return memmem(opcode.at, ptx_size(opcode), part, strlen(part)) != NULL;
}

static bool is_wide(struct ptx_text opcode)
{
    return (memcmp(opcode.end - 2, "64", 2) == 0 && opcode.end[-3] != 'f') || has_part(opcode, "128") ||
           has_part(opcode, ".wide");
}

/* An index is multiplied or shifted on its way into an address, and so is not taken for one. */
static unsigned passed_by_arithmetic(struct ptx_text opcode)
{
    size_t stem = strcspn(opcode.at, ". \t\n;");
    if (word_list_has("setp prefetch prefetchu ", opcode.at, stem))
        return 0;
    return is_wide(opcode) && !word_list_has("mul shl shr cvt div rem ", opcode.at, stem) ? EVERY_MARK : GLOBAL_WRITTEN;
}

/* The first operand, which may be a list or an address. It is taken from the text. */
static struct ptx_text take_first(struct ptx_text *operands)
{
    struct ptx_text first = {operands->at, operands->at};
    bool in_list = false;
    for (struct ptx_text word; ptx_size(word = ptx_take(operands)) > 0 && (in_list || *word.at != ',');
         first.end = word.end)
        in_list = *word.at == '{' || (in_list && *word.at != '}');
    return first;
}

/* A node in between keeps the edges as few as the names. */
static void connect_all(struct flow *flow, struct ptx_text results, struct ptx_text sources, unsigned passes)
{
    struct flow_node *between = node_in(flow, (uintptr_t)results.at, (struct ptx_text){results.at, results.at});
    FOR_EACH_PTX_NAME (results, name)
        connect(flow, node_for(flow, name), between, passes);
    FOR_EACH_PTX_NAME (sources, name)
        connect(flow, between, node_for(flow, name), passes);
}

static void follow_load(struct flow *flow, struct ptx_text opcode, struct ptx_text results, struct ptx_text address)
{
    connect_all(flow, results, address, is_wide(opcode) ? GLOBAL_CALLED | IS_GIVEN | IS_CODE : 0);
    if (is_wide(opcode) && !has_part(opcode, ".global") && !has_part(opcode, ".const"))
        FOR_EACH_PTX_NAME (results, name)
            connect(flow, node_for(flow, name), &flow->memory, GLOBAL_WRITTEN | FORWARDS);
}

static void follow_store(struct flow *flow, struct ptx_text opcode, struct ptx_text address, struct ptx_text values)
{
    bool is_global = has_part(opcode, ".global"), is_own = has_part(opcode, ".local") || has_part(opcode, ".shared");
    struct flow_node *place = &flow->spare;
    FOR_EACH_PTX_NAME (address, name)
        mark(flow, place = node_for(flow, name), GLOBAL_WRITTEN);
    FOR_EACH_PTX_NAME (values, name) {
        struct flow_node *value = node_for(flow, name);
        mark(flow, value, is_wide(opcode) ? 0 : GLOBAL_WRITTEN);
        connect(flow, &flow->memory, value, is_global ? 0 : GLOBAL_WRITTEN | FORWARDS);
        if (!is_own && is_wide(opcode))
            note_store(flow, is_global ? NULL : place, value);
    }
}

/* Such as an atomic operation or a bulk copy. */
static void follow_other_access(struct flow *flow, struct ptx_text opcode, struct ptx_text first, struct ptx_text rest)
{
    FOR_EACH_PTX_NAME (((struct ptx_text){first.at, rest.end}), name)
        mark(flow, node_for(flow, name), GLOBAL_WRITTEN);
    if (!ptx_starts_with(opcode, "atom.") || !is_wide(opcode))
        return;
    connect_all(flow, first, take_first(&rest), GLOBAL_CALLED | IS_GIVEN | IS_CODE);
    FOR_EACH_PTX_NAME (rest, name)
        note_store(flow, NULL, node_for(flow, name));
}

static void follow_instruction(struct flow *flow, struct ptx_text opcode, struct ptx_text operands)
{
    struct ptx_text rest = operands, first = take_first(&rest);
    bool is_load = ptx_starts_with(opcode, "ld.") || ptx_starts_with(opcode, "ldu.");
    if (ptx_starts_with(opcode, "call"))
        follow_call(flow, operands);
    else if (has_part(opcode, ".param") && (is_load || ptx_starts_with(opcode, "st.")))
        connect_all(flow, first, rest, is_wide(opcode) ? EVERY_MARK : GLOBAL_WRITTEN);
    else if (is_load)
        follow_load(flow, opcode, first, rest);
    else if (ptx_starts_with(opcode, "st."))
        follow_store(flow, opcode, first, rest);
    else if (passed_by_arithmetic(opcode) && memchr(operands.at, '[', ptx_size(operands)))
        follow_other_access(flow, opcode, first, rest);
    else
        connect_all(flow, first, rest, passed_by_arithmetic(opcode));
}

/* ---- The whole ---- */

struct flow *flow_create(struct ptx_module *module, size_t visit, bool is_relocatable)
{
    struct flow *flow = calloc(1, sizeof *flow);
    if (flow) {
        flow->module = module;
        flow->visit = visit;
        flow->is_relocatable = is_relocatable;
    }
    return flow;
}

void flow_add_root(struct flow *flow, struct ptx_symbol *function)
{
    flow->traits |= function->body.at ? 0 : KERNEL_CALLS_OUT;
    reach(flow, function);
    FOR_EACH_PTX_NAME (function->parameters, name)
        mark(flow, node_in(flow, (uintptr_t)function, name), IS_GIVEN);
    FOR_EACH_PTX_NAME (function->result, name)
        mark(flow, node_in(flow, (uintptr_t)function, name), GLOBAL_WRITTEN);
}

static void read_functions(struct flow *flow)
{
    for (size_t at = 0; at < flow->unread.size; at += sizeof flow->function) {
        struct ptx_text opcode, operands, body;
        memcpy(&flow->function, flow->unread.data + at, sizeof flow->function);
        for (body = flow->function->body; ptx_take_instruction(&body, &opcode, &operands, &flow->blocks);)
            follow_instruction(flow, opcode, operands);
    }
}

/* Whoever finds an address later may write through it. */
static void judge_stores(struct flow *flow)
{
    for (const struct flow_store *store = flow->stores; store; store = store->next) {
        if (store->address && !(store->address->marks & IS_GIVEN))
            continue;
        mark(flow, store->value, GLOBAL_WRITTEN);
        flow->traits |= (store->value->marks & IS_CODE ? KERNEL_STORES_CODE : 0) |
                        (store->value->marks & (IS_CODE | IS_OWN) ? KERNEL_LENDS : 0);
    }
}

kiln_status flow_finish(struct flow *flow, struct buffer *items)
{
    read_functions(flow);
    spread(flow);
    judge_stores(flow);
    spread(flow);
    flow->traits |= flow->targets.marks & IS_GIVEN ? KERNEL_CALLS_GIVEN_CODE : 0;
    if (flow->traits)
        buffer_printf(items, "%c" TRAITS_SYMBOL " ", '0' + flow->traits);
    for (const struct flow_node *node = flow->nodes; node; node = node->hh.next)
        if (node->symbol && node->symbol->is_variable)
            buffer_printf(items, "%c%.*s ", '0' + (node->marks & BACKWARDS), (int)ptx_size(node->symbol->name),
                          node->symbol->name.at);

    kiln_status status = flow->unread.failed ? FAIL_NO_MEMORY() : arena_status(&flow->arena);
    HASH_CLEAR(hh, flow->nodes);
    buffer_free(&flow->unread);
    arena_free(&flow->arena);
    free(flow);
    return status;
}
