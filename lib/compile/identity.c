#include "compile/identity.h"

#include "compile/aliases.h"
#include "image/globals.h"
#include "text/word_list.h"

#include <ctype.h>
#include <stdlib.h>

enum {
    BACKWARDS = GLOBAL_LENT | GLOBAL_COMPARED,
    IS_OWN = 1 << 8,      /* it is the address of one of the module's variables */
    IS_GENERIC = 1 << 9,  /* and no mere offset among the constants */
    IS_NEGATED = 1 << 10, /* so that adding it subtracts */
    IS_GIVEN = 1 << 11,   /* it may be an address that was made outside this launch */
    IS_UNREAD = 1 << 12,  /* it leads to a variable whose contents are not followed */
    OWN_MARKS = IS_OWN | IS_GENERIC,
    EVERY_MARK = BACKWARDS | OWN_MARKS | IS_NEGATED | IS_GIVEN | IS_UNREAD,
    MAX_LISTED = 64,
    MAX_ALIGNMENT = 4096,
};

/* An instruction whose meaning depends on which of its operands are addresses. */
struct step {
    enum step_kind { STEP_SUM, STEP_DIFFERENCE, STEP_COMPARISON, STEP_LOAD, STEP_STORE, STEP_HANDING_OUT } kind;
    struct node *result, *first, *second; /* a load or a store has its value, and then its address */
};

struct search {
    struct graph graph;
    struct aliases aliases;
    struct ptx_module *module;
    size_t visit, blocks;
    struct buffer unread, steps;
    const struct ptx_symbol *reading;
    bool has_indirect_call;
    struct node passed[MAX_LISTED], returned; /* the objects of all indirect calls */
};

#define FOR_EACH_STEP(search, step)                                                                                    \
    for (struct step *step = (struct step *)(search)->steps.data;                                                      \
         step && (char *)step < (search)->steps.data + (search)->steps.size; step++)

/* ---- Names ---- */

/* A function's parameters and its result are objects, which its callers fill and read. */
static struct node *object_in(struct search *search, const struct ptx_symbol *function, struct ptx_text name)
{
    struct node *node = graph_node(&search->graph, (uintptr_t)function, name);
    aliases_point(&search->aliases, node, node);
    return node;
}

static void reach(struct search *search, struct ptx_symbol *symbol)
{
    if (symbol->visit == search->visit)
        return;
    symbol->visit = search->visit;
    buffer_append(&search->unread, &symbol, sizeof symbol);
    FOR_EACH_PTX_NAME (symbol->parameters, name)
        graph_mark(&search->graph, object_in(search, symbol, name), symbol->is_kernel ? IS_GIVEN : 0);
    FOR_EACH_PTX_NAME (symbol->result, name)
        object_in(search, symbol, name);
}

static struct node *node_for(struct search *search, struct ptx_text name)
{
    struct ptx_symbol *symbol = ptx_module_find(search->module, name);
    size_t scope = symbol ? 0 : ptx_is_of_call(name) ? search->blocks : (uintptr_t)search->reading;
    struct node *node = graph_node(&search->graph, scope, name);
    if (symbol) {
        node->symbol = symbol;
        if (symbol->is_variable)
            graph_mark(&search->graph, node, symbol->is_constant ? IS_OWN : OWN_MARKS);
        if (symbol->is_kernel || (symbol->is_constant && symbol->holds_addresses))
            reach(search, symbol);
        else
            graph_mark(&search->graph, node, IS_UNREAD);
    } else if (*name.at != '%' && !ptx_is_of_call(name) && !aliases_has_place(node)) {
        bool is_frame = ptx_starts_with(name, "__local_depot");
        aliases_point(&search->aliases, node, is_frame ? node : graph_node(&search->graph, 0, name));
    }
    return node;
}

static void add_step(struct search *search, enum step_kind kind, struct node *result, struct node *first,
                     struct node *second)
{
    buffer_append(&search->steps, &(struct step){kind, result, first, second}, sizeof(struct step));
}

static void copy(struct search *search, struct node *to, struct node *from, int64_t shift)
{
    graph_connect(&search->graph, to, from, EVERY_MARK);
    aliases_derive(&search->aliases, to, from, shift);
}

/* ---- Calls ---- */

static struct node *passed_at(struct search *search, size_t index)
{
    return &search->passed[index < MAX_LISTED ? index : MAX_LISTED - 1];
}

static void admit_indirect_calls(struct search *search)
{
    struct ptx_symbol *each = search->has_indirect_call ? NULL : search->module->symbols;
    for (; each; each = each->hh.next) {
        size_t index = 0;
        if (!each->is_taken || each->is_kernel)
            continue;
        reach(search, each);
        FOR_EACH_PTX_NAME (each->parameters, name)
            aliases_point(&search->aliases, object_in(search, each, name), passed_at(search, index++));
        FOR_EACH_PTX_NAME (each->result, name)
            aliases_point(&search->aliases, object_in(search, each, name), &search->returned);
    }
    search->has_indirect_call = true;
}

/* Code that is not read may keep or compare whatever its arguments lead to. */
static void hand_out(struct search *search, struct ptx_text arguments)
{
    struct node *all = graph_joint(&search->graph, arguments);
    aliases_access(&search->aliases, &(struct memory_access){.address = all, .value = all, .offset = ANY_OFFSET});
    FOR_EACH_PTX_NAME (arguments, argument) {
        struct node *node = node_for(search, argument);
        aliases_point(&search->aliases, node, node);
        aliases_derive(&search->aliases, all, node, 0);
    }
    add_step(search, STEP_HANDING_OUT, NULL, all, all);
}

static void follow_call(struct search *search, struct ptx_text operands)
{
    struct ptx_call call = ptx_read_call(operands);
    struct ptx_symbol *callee = ptx_is_name(call.target) ? ptx_module_find(search->module, call.target) : NULL;
    struct node *result = call.result.at ? node_for(search, call.result) : &search->graph.spare;
    size_t index = 0;
    if (callee ? !callee->body.at && !ptx_is_system_call(call.target) : search->module->is_partial)
        hand_out(search, call.arguments);
    if (!callee) {
        admit_indirect_calls(search);
        aliases_point(&search->aliases, result, &search->returned);
        FOR_EACH_PTX_NAME (call.arguments, argument)
            aliases_point(&search->aliases, node_for(search, argument), passed_at(search, index++));
    } else if (callee->body.at) {
        struct ptx_text parameters = callee->parameters;
        reach(search, callee);
        FOR_EACH_PTX_NAME (call.arguments, argument)
            aliases_point(&search->aliases, node_for(search, argument),
                          object_in(search, callee, ptx_take_name(&parameters)));
        FOR_EACH_PTX_NAME (callee->result, name)
            aliases_point(&search->aliases, result, object_in(search, callee, name));
    } else if (call.result.at) {
        graph_mark(&search->graph, result, IS_GIVEN);
    }
}

/* ---- Memory ---- */

/* What follows the first name in "[name+8]" or "name, -8". */
static int64_t number_after_name(struct ptx_text text)
{
    ptx_take_name(&text);
    const char *at = text.at + strspn(text.at, "+, \t");
    return at < text.end ? strtoll(at, NULL, 0) : 0;
}

static void follow_access(struct search *search, struct ptx_text opcode, struct ptx_text address,
                          struct ptx_text values)
{
    struct ptx_text rest = address, base = ptx_take_name(&rest);
    struct memory_access access = {.address = ptx_size(base) ? node_for(search, base) : &search->graph.spare,
                                   .offset = number_after_name(address),
                                   .is_store = ptx_starts_with(opcode, "st."),
                                   .is_narrow = !ptx_is_wide(opcode)};
    bool is_own = ptx_has(opcode, ".local") || ptx_has(opcode, ".shared") || ptx_has(opcode, ".param");
    const char *bits = opcode.end;
    while (isdigit((unsigned char)bits[-1]))
        bits--;
    uint64_t size = strtoul(bits, NULL, 10) / 8;
    while (ptx_size(values) > 0) {
        struct ptx_text word = ptx_take(&values);
        if (ptx_starts_with(word, ","))
            access.offset = (int64_t)((uint64_t)access.offset + size);
        if (!ptx_is_name(word))
            continue;
        access.value = node_for(search, word);
        if (!ptx_has(opcode, ".global"))
            aliases_access(&search->aliases, &access);
        /* The compiler may load only the half of an address that it needs. */
        if (access.is_store ? !is_own : !access.is_narrow || (size == 4 && !ptx_starts_with(word, "%rd")))
            add_step(search, access.is_store ? STEP_STORE : STEP_LOAD, NULL, access.value, access.address);
    }
}

static void follow_atomic(struct search *search, struct ptx_text opcode, struct ptx_text first, struct ptx_text rest)
{
    if (ptx_starts_with(opcode, "atom.")) {
        FOR_EACH_PTX_NAME (first, name)
            graph_mark(&search->graph, node_for(search, name), IS_GIVEN);
        ptx_take_operand(&rest);
    }
    FOR_EACH_PTX_NAME (rest, name)
        add_step(search, STEP_STORE, NULL, node_for(search, name), &search->graph.spare);
}

/* Each module's copy of a __constant__ starts with that module's addresses. */
static void follow_first_value(struct search *search, const struct ptx_symbol *variable)
{
    struct memory_access access = {.address = node_for(search, variable->name), .is_store = true};
    int64_t size = ptx_has(variable->first_value, "0xFF(") ? 1 : 8;
    aliases_point(&search->aliases, access.address, access.address);
    for (struct ptx_text rest = variable->first_value, word; ptx_size(word = ptx_take(&rest)) > 0;) {
        access.offset += *word.at == ',' ? size : 0;
        if (!ptx_is_name(word) || !ptx_module_find(search->module, word))
            continue;
        access.value = graph_node(&search->graph, (uintptr_t)variable, word);
        copy(search, access.value, node_for(search, word), ANY_OFFSET);
        graph_mark(&search->graph, access.value, IS_GENERIC);
        aliases_access(&search->aliases, &access);
    }
}

/* ---- Arithmetic ---- */

static bool is_one_of(struct ptx_text opcode, const char *stems)
{
    return word_list_has(stems, opcode.at, strcspn(opcode.at, ". \t\n;"));
}

/* With one name among its sources. Testing an address's alignment does not tell which it is. */
static void follow_unary(struct search *search, struct ptx_text opcode, struct node *result, struct ptx_text sources)
{
    struct ptx_text rest = sources, name = ptx_take_name(&rest);
    int64_t number = number_after_name(sources);
    bool comes_first = ptx_take(&sources).at == name.at;
    if (is_one_of(opcode, "and ") && number >= 0 && number < MAX_ALIGNMENT)
        return;
    if (is_one_of(opcode, comes_first ? "neg not " : "sub "))
        graph_mark(&search->graph, result, IS_NEGATED);
    copy(search, result, node_for(search, name), is_one_of(opcode, "add or ") && comes_first ? number : ANY_OFFSET);
}

static void follow_binary(struct search *search, struct ptx_text opcode, struct node *result, struct node *first,
                          struct node *second)
{
    enum step_kind kind = is_one_of(opcode, "sub subc xor ") ? STEP_DIFFERENCE : STEP_SUM;
    add_step(search, kind, result, first, second);
    aliases_derive(&search->aliases, result, first, ANY_OFFSET);
    if (kind == STEP_DIFFERENCE)
        return;
    aliases_derive(&search->aliases, result, second, ANY_OFFSET);
    graph_connect(&search->graph, result, first, OWN_MARKS | IS_UNREAD);
    graph_connect(&search->graph, result, second, OWN_MARKS | IS_UNREAD);
}

static void follow_move(struct search *search, struct ptx_text opcode, struct ptx_text results, struct ptx_text sources)
{
    bool widens = ptx_starts_with(opcode, "cvt.s64") || ptx_starts_with(opcode, "cvt.u64");
    /* A node in between keeps the edges as few as the names. */
    struct node *between = graph_joint(&search->graph, results);
    graph_mark(&search->graph, between, ptx_starts_with(opcode, "cvta.const") ? IS_GENERIC : 0);
    FOR_EACH_PTX_NAME (results, name)
        copy(search, node_for(search, name), between, 0);
    FOR_EACH_PTX_NAME (sources, name) {
        graph_connect(&search->graph, between, node_for(search, name), EVERY_MARK & ~(widens ? IS_GIVEN : 0));
        aliases_derive(&search->aliases, between, node_for(search, name), 0);
    }
}

/* What is multiplied, or shifted to the left, is an index. */
static void follow_arithmetic(struct search *search, struct ptx_text opcode, struct ptx_text results,
                              struct ptx_text sources)
{
    struct ptx_text rest = sources, result = ptx_take_name(&results);
    struct ptx_text first = ptx_take_name(&rest), second = ptx_take_name(&rest);
    if (!ptx_size(result) || !ptx_size(first) || ptx_has(opcode, ".f") || ptx_has(opcode, ".pred"))
        return;
    if (is_one_of(opcode, "setp set ") && ptx_size(second)) {
        add_step(search, STEP_COMPARISON, NULL, node_for(search, first), node_for(search, second));
    } else if (is_one_of(opcode, "mad ")) {
        ptx_take_operand(&sources);
        ptx_take_operand(&sources);
        FOR_EACH_PTX_NAME (sources, name)
            copy(search, node_for(search, result), node_for(search, name), ANY_OFFSET);
    } else if (is_one_of(opcode, "add addc sub subc and or xor neg not shr bfe ")) {
        if (ptx_size(second))
            follow_binary(search, opcode, node_for(search, result), node_for(search, first), node_for(search, second));
        else
            follow_unary(search, opcode, node_for(search, result), sources);
    }
}

static void follow_instruction(struct search *search, struct ptx_text opcode, struct ptx_text operands)
{
    struct ptx_text rest = operands, first = ptx_take_operand(&rest);
    if (ptx_starts_with(opcode, "call"))
        follow_call(search, operands);
    else if (ptx_starts_with(opcode, "ld.") || ptx_starts_with(opcode, "ldu."))
        follow_access(search, opcode, ptx_take_operand(&rest), first);
    else if (ptx_starts_with(opcode, "st."))
        follow_access(search, opcode, first, ptx_take_operand(&rest));
    else if (is_one_of(opcode, "atom red ") && ptx_is_wide(opcode))
        follow_atomic(search, opcode, first, rest);
    else if (is_one_of(opcode, "mov cvt cvta selp shfl prmt bfi min max mapa "))
        follow_move(search, opcode, first, rest);
    else
        follow_arithmetic(search, opcode, first, rest);
}

/* ---- Judging, once the marks tell which values are addresses ---- */

static bool has_all(const struct node *node, unsigned marks)
{
    return (node->marks & marks) == marks;
}

/* An address less a number is one too. An address less another is not. */
static void find_own_addresses(struct search *search)
{
    graph_spread(&search->graph);
    FOR_EACH_STEP(search, step)
    {
        if (step->kind == STEP_DIFFERENCE && !(step->second->marks & IS_OWN))
            graph_connect(&search->graph, step->result, step->first, EVERY_MARK);
        graph_spread(&search->graph);
    }
}

/* What is added to an address of the module's is a number, wherever it comes from. */
static void find_given_addresses(struct search *search)
{
    struct graph *graph = &search->graph;
    FOR_EACH_STEP(search, step)
    {
        struct node *first = step->first, *second = step->second;
        if (step->kind == STEP_SUM && (has_all(first, IS_OWN | IS_NEGATED) || has_all(second, IS_OWN | IS_NEGATED))) {
            step->kind = STEP_DIFFERENCE;
        } else if (step->kind == STEP_SUM) {
            graph_connect(graph, step->result, first, BACKWARDS | (second->marks & IS_OWN ? 0 : IS_GIVEN));
            graph_connect(graph, step->result, second, BACKWARDS | (first->marks & IS_OWN ? 0 : IS_GIVEN));
        } else if (step->kind == STEP_LOAD) {
            graph_connect(graph, first, second, IS_GIVEN);
            graph_mark(graph, first, aliases_has_place(second) && !(second->marks & IS_UNREAD) ? 0 : IS_GIVEN);
        }
    }
    graph_spread(graph);
}

static void mark_if_own(struct search *search, struct node *node, unsigned marks)
{
    graph_mark(&search->graph, node, has_all(node, OWN_MARKS) ? marks : 0);
}

static void judge(struct search *search)
{
    FOR_EACH_STEP(search, step)
    {
        struct node *first = step->first, *second = step->second;
        if (step->kind == STEP_STORE && ((second->marks & (IS_GIVEN | IS_OWN)) || !aliases_has_place(second)))
            mark_if_own(search, first, GLOBAL_LENT);
        if (step->kind == STEP_HANDING_OUT)
            mark_if_own(search, first, GLOBAL_LENT | GLOBAL_COMPARED);
        if (step->kind == STEP_DIFFERENCE || step->kind == STEP_COMPARISON) {
            mark_if_own(search, first, second->marks & IS_GIVEN ? GLOBAL_COMPARED : 0);
            mark_if_own(search, second, first->marks & IS_GIVEN ? GLOBAL_COMPARED : 0);
        }
    }
    graph_spread(&search->graph);
}

/* ---- The whole ---- */

static void read_all(struct search *search)
{
    for (size_t at = 0; at < search->unread.size; at += sizeof search->reading) {
        struct ptx_text opcode, operands, body;
        memcpy(&search->reading, search->unread.data + at, sizeof search->reading);
        if (search->reading->is_variable)
            follow_first_value(search, search->reading);
        for (body = search->reading->body; ptx_take_instruction(&body, &opcode, &operands, &search->blocks);)
            follow_instruction(search, opcode, operands);
    }
}

kiln_status identity_find(struct ptx_module *module, struct ptx_symbol *kernel, size_t visit, struct buffer *items)
{
    struct search *search = calloc(1, sizeof *search);
    if (!search)
        return FAIL_NO_MEMORY();
    search->graph.backwards = BACKWARDS;
    search->aliases = (struct aliases){.graph = &search->graph, .passes = EVERY_MARK & ~IS_NEGATED};
    search->module = module;
    search->visit = visit;

    reach(search, kernel);
    read_all(search);
    aliases_solve(&search->aliases);
    find_own_addresses(search);
    find_given_addresses(search);
    judge(search);
    graph_list_variables(&search->graph, BACKWARDS, items);

    search->graph.arena.failed |= search->unread.failed || search->steps.failed;
    kiln_status status = graph_finish(&search->graph);
    buffer_free(&search->unread);
    buffer_free(&search->steps);
    free(search);
    return status;
}
