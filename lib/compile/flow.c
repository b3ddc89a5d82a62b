#include "compile/flow.h"

#include "compile/graph.h"
#include "image/globals.h"
#include "text/word_list.h"

#include <stdlib.h>

enum {
    BACKWARDS = GLOBAL_WRITTEN | GLOBAL_CALLED,
    IS_GIVEN = 1 << 4, /* it comes from an argument or a variable, so another kernel may have made it, or may see it */
    IS_CODE = 1 << 5,  /* it leads to a function of this module */
    IS_OWN = 1 << 6,   /* it is an address in this module's data */
    FORWARDS = IS_GIVEN | IS_CODE | IS_OWN,
    /* A memcpy, or the assignment of a struct, may move an address in pieces of under 64 bits. */
    IS_CODE_PIECE = 1 << 7,   /* it is IS_CODE, or was cut or loaded from what is */
    IS_LOADED_PIECE = 1 << 8, /* it has bits that were loaded as a narrow integer */
    PIECES = IS_CODE_PIECE | IS_LOADED_PIECE,
    EVERY_MARK = BACKWARDS | FORWARDS | PIECES,
    MAX_LISTED = 64,
};

/* With no address, it surely goes where other kernels can see it. */
struct flow_store {
    struct node *address, *value;
    struct flow_store *next;
};

struct flow {
    struct graph graph;
    struct ptx_module *module;
    size_t visit;
    bool is_relocatable, has_indirect_call;
    unsigned traits;
    struct buffer unread; /* of functions */
    struct node memory;
    struct node handed_out;                            /* to code that is not here */
    struct node targets, passed[MAX_LISTED], returned; /* of all indirect calls */
    struct flow_store *stores;
    struct buffer comparisons; /* for each, a node that has the marks of both sides */

    const struct ptx_symbol *function; /* that is being read */
    size_t blocks;
};

/* ---- Names ---- */

static void reach(struct flow *flow, struct ptx_symbol *function)
{
    if (function->visit != flow->visit && function->body.at)
        buffer_append(&flow->unread, &function, sizeof function);
    function->visit = flow->visit;
}

static struct node *node_for(struct flow *flow, struct ptx_text name)
{
    struct ptx_symbol *symbol = ptx_module_find(flow->module, name);
    if (!symbol)
        return graph_node(&flow->graph, ptx_is_of_call(name) ? flow->blocks : (uintptr_t)flow->function, name);
    struct node *node = graph_node(&flow->graph, 0, name);
    node->symbol = symbol;
    if (symbol->is_kernel)
        flow_add_root(flow, symbol);
    else
        graph_mark(&flow->graph, node,
                   (symbol->is_variable ? IS_OWN : 0) |
                       (!symbol->is_variable || symbol->holds_code ? IS_CODE | IS_CODE_PIECE : IS_GIVEN));
    return node;
}

static void note_store(struct flow *flow, struct node *address_or_null, struct node *value)
{
    struct flow_store *store = arena_allocate(&flow->graph.arena, sizeof *store);
    if (!store)
        return;
    *store = (struct flow_store){address_or_null, value, flow->stores};
    flow->stores = store;
}

/* ---- Calls ---- */

/* Those past the last that there is room for share its place. */
static struct node *passed_at(struct flow *flow, size_t index)
{
    return &flow->passed[index < MAX_LISTED ? index : MAX_LISTED - 1];
}

static void admit_indirect_calls(struct flow *flow)
{
    for (struct ptx_symbol *each = flow->has_indirect_call ? NULL : flow->module->symbols; each; each = each->hh.next) {
        size_t index = 0;
        if (!each->is_taken || each->is_kernel)
            continue;
        flow->traits |= each->body.at ? 0 : KERNEL_CALLS_OUT;
        reach(flow, each);
        FOR_EACH_PTX_NAME (each->parameters, name)
            graph_connect(&flow->graph, graph_node(&flow->graph, (uintptr_t)each, name), passed_at(flow, index++),
                          EVERY_MARK);
        FOR_EACH_PTX_NAME (each->result, name)
            graph_connect(&flow->graph, &flow->returned, graph_node(&flow->graph, (uintptr_t)each, name), EVERY_MARK);
    }
    flow->has_indirect_call = true;
}

/* Or the spare. */
static struct node *result_of(struct flow *flow, const struct ptx_call *call)
{
    return call->result.at ? node_for(flow, call->result) : &flow->graph.spare;
}

static void call_known(struct flow *flow, const struct ptx_call *call, struct ptx_symbol *callee)
{
    struct ptx_text parameters = callee->parameters;
    reach(flow, callee);
    FOR_EACH_PTX_NAME (call->arguments, argument) {
        struct ptx_text parameter = ptx_take_name(&parameters);
        graph_connect(&flow->graph, graph_node(&flow->graph, (uintptr_t)callee, parameter), node_for(flow, argument),
                      EVERY_MARK);
    }
    FOR_EACH_PTX_NAME (callee->result, name)
        graph_connect(&flow->graph, result_of(flow, call), graph_node(&flow->graph, (uintptr_t)callee, name),
                      EVERY_MARK);
}

/* It may do anything with its arguments, and with the memory that they lead to. */
static void call_out(struct flow *flow, const struct ptx_call *call)
{
    flow->traits |= KERNEL_CALLS_OUT;
    graph_mark(&flow->graph, result_of(flow, call), IS_GIVEN);
    graph_mark(&flow->graph, &flow->memory, GLOBAL_WRITTEN);
    FOR_EACH_PTX_NAME (call->arguments, argument) {
        graph_mark(&flow->graph, node_for(flow, argument), GLOBAL_WRITTEN);
        graph_connect(&flow->graph, &flow->handed_out, node_for(flow, argument), IS_CODE);
    }
    graph_connect(&flow->graph, &flow->handed_out, &flow->memory, IS_CODE);
}

static void call_indirectly(struct flow *flow, const struct ptx_call *call)
{
    size_t index = 0;
    admit_indirect_calls(flow);
    graph_connect(&flow->graph, &flow->targets, node_for(flow, call->target),
                  GLOBAL_CALLED | IS_GIVEN | IS_LOADED_PIECE);
    graph_mark(&flow->graph, &flow->targets, GLOBAL_CALLED);
    graph_connect(&flow->graph, result_of(flow, call), &flow->returned, EVERY_MARK);
    FOR_EACH_PTX_NAME (call->arguments, argument)
        graph_connect(&flow->graph, passed_at(flow, index++), node_for(flow, argument), EVERY_MARK);
    /* The function may be another fragment's. */
    flow->traits |= flow->is_relocatable ? KERNEL_CALLS_OUT : 0;
}

static void follow_call(struct flow *flow, struct ptx_text operands)
{
    struct ptx_call call = ptx_read_call(operands);
    struct ptx_symbol *callee = ptx_is_name(call.target) ? ptx_module_find(flow->module, call.target) : NULL;
    if (!callee)
        call_indirectly(flow, &call);
    else if (callee->body.at)
        call_known(flow, &call, callee);
    else if (word_list_has("malloc __nv_aligned_device_malloc ", call.target.at, ptx_size(call.target)))
        graph_connect(&flow->graph, result_of(flow, &call), &flow->memory, GLOBAL_WRITTEN | IS_CODE | IS_OWN);
    else if (!ptx_is_system_call(call.target))
        call_out(flow, &call);
}

/* ---- Other instructions ---- */

static bool is_of_integers(struct ptx_text opcode)
{
    return !ptx_has(opcode, ".f") && !ptx_has(opcode, ".bf16");
}

/* An index is multiplied or shifted on its way into an address, and so is not taken for one. */
static unsigned passed_by_arithmetic(struct ptx_text opcode)
{
    size_t stem = strcspn(opcode.at, ". \t\n;");
    if (word_list_has("setp prefetch prefetchu ", opcode.at, stem))
        return 0;
    if (ptx_is_wide(opcode) && !word_list_has("mul shl shr cvt div rem ", opcode.at, stem))
        return EVERY_MARK;
    if (is_of_integers(opcode) && word_list_has("mov selp cvt shr and or prmt bfe bfi ", opcode.at, stem))
        return GLOBAL_WRITTEN | PIECES;
    return GLOBAL_WRITTEN | (ptx_starts_with(opcode, "shl.") ? IS_LOADED_PIECE : 0);
}

/* A node in between keeps the edges as few as the names. */
static void connect_all(struct flow *flow, struct ptx_text results, struct ptx_text sources, unsigned passes)
{
    struct node *between = graph_joint(&flow->graph, results);
    FOR_EACH_PTX_NAME (results, name)
        graph_connect(&flow->graph, node_for(flow, name), between, passes);
    FOR_EACH_PTX_NAME (sources, name)
        graph_connect(&flow->graph, between, node_for(flow, name), passes);
}

static void follow_load(struct flow *flow, struct ptx_text opcode, struct ptx_text results, struct ptx_text address)
{
    bool is_wide = ptx_is_wide(opcode), is_piece = !is_wide && is_of_integers(opcode);
    bool is_of_copy = is_piece && (opcode.end[-1] == '8' || ptx_has(opcode, ".v2") || ptx_has(opcode, ".v4"));
    unsigned from_memory = is_wide ? GLOBAL_WRITTEN | FORWARDS : is_of_copy ? IS_CODE_PIECE : 0;
    connect_all(flow, results, address,
                (is_wide ? GLOBAL_CALLED | IS_GIVEN | IS_CODE : 0) | (is_wide || is_piece ? IS_CODE_PIECE : 0));
    FOR_EACH_PTX_NAME (results, name) {
        graph_mark(&flow->graph, node_for(flow, name), is_piece ? IS_LOADED_PIECE : 0);
        if (from_memory && !ptx_has(opcode, ".global") && !ptx_has(opcode, ".const"))
            graph_connect(&flow->graph, node_for(flow, name), &flow->memory, from_memory);
    }
}

static void follow_store(struct flow *flow, struct ptx_text opcode, struct ptx_text address, struct ptx_text values)
{
    bool is_global = ptx_has(opcode, ".global"), is_own = ptx_has(opcode, ".local") || ptx_has(opcode, ".shared");
    struct node *place = &flow->graph.spare;
    FOR_EACH_PTX_NAME (address, name)
        graph_mark(&flow->graph, place = node_for(flow, name), GLOBAL_WRITTEN);
    FOR_EACH_PTX_NAME (values, name) {
        struct node *value = node_for(flow, name);
        graph_mark(&flow->graph, value, ptx_is_wide(opcode) ? 0 : GLOBAL_WRITTEN);
        graph_connect(&flow->graph, &flow->memory, value, is_global ? 0 : GLOBAL_WRITTEN | FORWARDS | IS_CODE_PIECE);
        if (!is_own && is_of_integers(opcode))
            note_store(flow, is_global ? NULL : place, value);
    }
}

/* Such as an atomic operation or a bulk copy. */
static void follow_other_access(struct flow *flow, struct ptx_text opcode, struct ptx_text first, struct ptx_text rest)
{
    FOR_EACH_PTX_NAME (((struct ptx_text){first.at, rest.end}), name)
        graph_mark(&flow->graph, node_for(flow, name), GLOBAL_WRITTEN);
    if (!ptx_starts_with(opcode, "atom.") || !ptx_is_wide(opcode))
        return;
    connect_all(flow, first, ptx_take_operand(&rest), GLOBAL_CALLED | IS_GIVEN | IS_CODE);
    FOR_EACH_PTX_NAME (rest, name)
        note_store(flow, NULL, node_for(flow, name));
}

static void follow_comparison(struct flow *flow, struct ptx_text sides)
{
    struct node *both = graph_joint(&flow->graph, sides);
    FOR_EACH_PTX_NAME (sides, name)
        graph_connect(&flow->graph, both, node_for(flow, name), IS_GIVEN | IS_CODE);
    buffer_append(&flow->comparisons, &both, sizeof both);
}

static void follow_instruction(struct flow *flow, struct ptx_text opcode, struct ptx_text operands)
{
    struct ptx_text rest = operands, first = ptx_take_operand(&rest);
    bool is_load = ptx_starts_with(opcode, "ld.") || ptx_starts_with(opcode, "ldu.");
    if (ptx_starts_with(opcode, "call"))
        follow_call(flow, operands);
    else if (ptx_has(opcode, ".param") && (is_load || ptx_starts_with(opcode, "st.")))
        connect_all(flow, first, rest, ptx_is_wide(opcode) ? EVERY_MARK : GLOBAL_WRITTEN | PIECES);
    else if (is_load)
        follow_load(flow, opcode, first, rest);
    else if (ptx_starts_with(opcode, "st."))
        follow_store(flow, opcode, first, rest);
    else if (ptx_starts_with(opcode, "setp.") && ptx_is_wide(opcode))
        follow_comparison(flow, rest);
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
        flow->graph.backwards = BACKWARDS;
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
        graph_mark(&flow->graph, graph_node(&flow->graph, (uintptr_t)function, name), IS_GIVEN);
    FOR_EACH_PTX_NAME (function->result, name)
        graph_mark(&flow->graph, graph_node(&flow->graph, (uintptr_t)function, name), GLOBAL_WRITTEN);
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
        graph_mark(&flow->graph, store->value, GLOBAL_WRITTEN);
        flow->traits |= (store->value->marks & (IS_CODE | IS_CODE_PIECE) ? KERNEL_STORES_CODE | KERNEL_LENDS : 0) |
                        (store->value->marks & IS_OWN ? KERNEL_LENDS : 0);
    }
}

/* To ask whether a given address is some function's needs it to mean the same here, as a call does. */
static void judge_comparisons(struct flow *flow)
{
    struct node *const *nodes = (struct node *const *)flow->comparisons.data;
    for (size_t i = 0; i < flow->comparisons.size / sizeof *nodes; i++)
        if ((nodes[i]->marks & IS_GIVEN) && (nodes[i]->marks & IS_CODE))
            flow->traits |= KERNEL_CALLS_GIVEN_CODE;
}

kiln_status flow_finish(struct flow *flow, struct buffer *items, unsigned *traits)
{
    read_functions(flow);
    graph_spread(&flow->graph);
    graph_mark(&flow->graph, &flow->memory, flow->memory.marks & IS_CODE_PIECE ? IS_CODE : 0);
    graph_spread(&flow->graph);
    judge_stores(flow);
    graph_spread(&flow->graph);
    judge_comparisons(flow);
    flow->traits |= flow->targets.marks & (IS_GIVEN | IS_LOADED_PIECE) ? KERNEL_CALLS_GIVEN_CODE : 0;
    /* What a fragment hands to another is judged when they are linked. */
    if (!flow->is_relocatable && (flow->handed_out.marks & IS_CODE))
        flow->traits |= KERNEL_STORES_CODE | KERNEL_LENDS;
    *traits = flow->traits;
    if (flow->traits)
        buffer_printf(items, "%c" TRAITS_SYMBOL " ", '0' + flow->traits);
    graph_list_variables(&flow->graph, 0, items);

    flow->graph.arena.failed |= flow->unread.failed || flow->comparisons.failed;
    kiln_status status = graph_finish(&flow->graph);
    buffer_free(&flow->unread);
    buffer_free(&flow->comparisons);
    free(flow);
    return status;
}
