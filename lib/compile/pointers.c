/* Finds in PTX which of a kernel's parameters are read through, and which are written through.
 *
 * Marks flow back from each address to all that it is computed from. Only the kernel's own body is read, and only its
 * values of 64 bits: one that is stored, passed to a function or cut in halves has escaped. */
#include "compile/findings.h"

#include "compile/steering.h"
#include "image/pointer_uses.h"

#include <limits.h>
#include <stdlib.h>

enum {
    OF_AN_INDEX = POINTER_READ | POINTER_WRITTEN | POINTER_ESCAPES | POINTER_MEASURED,
    EVERY_USE = OF_AN_INDEX | POINTER_LEADS_ON | POINTER_STEERS,
    IS_BASE = 1 << 6, /* of an address that is written, or of one where that is read */
    IS_LISTED = 1 << 7,
    IS_ADDRESS = 1 << 8, /* or is part of one without being scaled */
    /* These flow forwards. */
    IS_STEERED = 1 << 9, /* it comes from a pointer with POINTER_STEERS */
    OF_A_PARAMETER = 1 << 10,
    OF_FIRST_LOAD = 1 << 11, /* loads take the bits from here up in turn */
    LOAD_BITS = 20,
    OF_A_LOAD = ((1 << LOAD_BITS) - 1) * OF_FIRST_LOAD,
    ORIGIN = OF_A_PARAMETER | OF_A_LOAD,
    STEERING = POINTER_STEERS | IS_STEERED,
    WHOLE = -1,
    WORD = 8
};

/* The symbol of a parameter's node, and of one that holds an address at a fixed place in it. */
struct parameter_address {
    struct ptx_symbol symbol;
    size_t parameter;
    long offset;
};

struct parameter_part {
    size_t parameter;
    long offset;
    struct node *node;
    struct parameter_part *next;
};

struct load {
    struct node *result;
    struct ptx_text address;
    unsigned origin;
    struct load *next;
};

struct comparison {
    struct node *left, *right;
    struct comparison *next;
};

struct pointing {
    struct graph graph;
    struct steering steering;
    struct parameter_part *places;
    struct load *loads; /* of 64 bits */
    size_t load_count;
    struct comparison *comparisons;
};

static struct node *node_for(struct pointing *pointing, struct ptx_text name)
{
    return graph_node(&pointing->graph, 0, name);
}

static const struct parameter_address *address_in(const struct node *node)
{
    return (const struct parameter_address *)node->symbol;
}

static void set_address(struct pointing *pointing, struct node *node, size_t parameter, long offset)
{
    struct parameter_address *address = arena_allocate(&pointing->graph.arena, sizeof *address);
    if (address)
        *address = (struct parameter_address){.parameter = parameter, .offset = offset};
    node->symbol = address ? &address->symbol : NULL;
}

static struct node *place_node(struct pointing *pointing, size_t parameter, long offset)
{
    struct graph *graph = &pointing->graph;
    struct node *node = graph_node(graph, parameter + 1, (struct ptx_text){(char *)&offset, (char *)(&offset + 1)});
    struct parameter_part *place = node->marks ? NULL : arena_allocate(&graph->arena, sizeof *place);
    if (place) {
        *place = (struct parameter_part){parameter, offset, node, pointing->places};
        pointing->places = place;
        node->marks = IS_LISTED;
    }
    return node;
}

static void mark_all(struct pointing *pointing, struct ptx_text names, unsigned marks)
{
    FOR_EACH_PTX_NAME (names, name)
        graph_mark(&pointing->graph, node_for(pointing, name), marks);
}

static bool may_be_variable(struct pointing *pointing, struct ptx_text name)
{
    return !ptx_starts_with(name, "%") && !node_for(pointing, name)->symbol;
}

/* A register that is given another value no longer stands for a parameter alone. */
static struct node *result_node(struct pointing *pointing, struct ptx_text name)
{
    struct node *node = node_for(pointing, name);
    graph_mark(&pointing->graph, node, node->symbol ? POINTER_ESCAPES : 0);
    return node;
}

static void follow_parameter(struct pointing *pointing, struct ptx_text opcode, struct ptx_text results,
                             struct ptx_text address)
{
    struct node *base = node_for(pointing, ptx_take_name(&address));
    long offset = ptx_starts_with(address, "+") ? strtol(address.at + 1, NULL, 0) : 0;
    if (base->symbol && offset >= -UINT16_MAX && offset <= UINT16_MAX)
        offset += address_in(base)->offset;
    if (!base->symbol || offset < 0 || offset > UINT16_MAX || ptx_has(opcode, "128")) {
        graph_mark(&pointing->graph, base, POINTER_ESCAPES);
        return;
    }
    long bits = opcode.end[-1] == '8' ? 8 : strtol(opcode.end - 2, NULL, 10);
    bool is_word = bits == 64 && offset % WORD == 0;
    FOR_EACH_PTX_NAME (results, name) {
        struct node *place = place_node(pointing, address_in(base)->parameter, offset / WORD * WORD);
        graph_connect(&pointing->graph, result_node(pointing, name), place, EVERY_USE | IS_STEERED);
        graph_mark(&pointing->graph, node_for(pointing, name), OF_A_PARAMETER);
        graph_mark(&pointing->graph, place, is_word ? 0 : POINTER_ESCAPES);
        offset += bits / CHAR_BIT;
    }
}

/* What an instruction does at its first address. It only reads at any other. */
static unsigned use_of_address(struct ptx_text opcode)
{
    if (ptx_starts_with(opcode, "ld") || ptx_starts_with(opcode, "wmma.load") || ptx_has(opcode, "prefetch"))
        return POINTER_READ;
    if (ptx_starts_with(opcode, "st") || ptx_starts_with(opcode, "wmma.store") || ptx_starts_with(opcode, "cp.async"))
        return POINTER_WRITTEN;
    bool updates = ptx_starts_with(opcode, "atom") || ptx_starts_with(opcode, "red") || ptx_starts_with(opcode, "cp.");
    return updates ? POINTER_READ | POINTER_WRITTEN : POINTER_ESCAPES;
}

static void follow_load(struct pointing *pointing, struct node *result, struct ptx_text address)
{
    struct load *load = arena_allocate(&pointing->graph.arena, sizeof *load);
    unsigned origin = (unsigned)OF_FIRST_LOAD << pointing->load_count++ % LOAD_BITS;
    graph_mark(&pointing->graph, result, origin);
    if (load) {
        *load = (struct load){result, address, origin, pointing->loads};
        pointing->loads = load;
    }
    FOR_EACH_PTX_NAME (address, name)
        graph_connect(&pointing->graph, result, node_for(pointing, name), IS_BASE);
    graph_connect(&pointing->graph, result, place_node(pointing, POINTERS_LOADED, 0), STEERING | POINTER_LEADS_ON);
}

/* Once IS_BASE has spread. */
static void mark_tables(struct pointing *pointing)
{
    for (struct load *load = pointing->loads; load; load = load->next) {
        if (!(load->result->marks & IS_BASE))
            continue;
        FOR_EACH_PTX_NAME (load->address, name) {
            graph_mark(&pointing->graph, node_for(pointing, name), POINTER_LEADS_ON);
            if (may_be_variable(pointing, name))
                graph_mark(&pointing->graph, place_node(pointing, POINTERS_OF_VARIABLES, 0), POINTER_LEADS_ON);
        }
    }
}

/* A loop from a loaded pointer to the same plus a length holds wherever that leads. One up to another pointer does not.
 */
static void mark_loaded_bounds(struct pointing *pointing)
{
    unsigned addresses = 0;
    for (const struct load *load = pointing->loads; load; load = load->next)
        addresses |= load->result->marks & IS_ADDRESS ? load->origin : 0;
    for (const struct comparison *each = pointing->comparisons; each; each = each->next) {
        unsigned left = each->left->marks, right = each->right->marks, either = left | right;
        bool are_apart = (left & ORIGIN) && (right & ORIGIN) && (either & OF_A_LOAD) && !(left & right & OF_A_LOAD);
        if (are_apart && (either & (addresses | IS_ADDRESS)))
            graph_mark(&pointing->graph, place_node(pointing, POINTERS_LOADED, 0), POINTER_MEASURED);
    }
}

static void join_variables(struct pointing *pointing, struct ptx_text address)
{
    FOR_EACH_PTX_NAME (address, name)
        if (may_be_variable(pointing, name))
            graph_connect(&pointing->graph, node_for(pointing, name), place_node(pointing, POINTERS_OF_VARIABLES, 0),
                          STEERING);
}

/* What is stored where the kernel finds values that steer it, steers it too. False once nothing more does. */
static bool spread_steering(struct pointing *pointing)
{
    bool has_grown = false;
    graph_spread(&pointing->steering.graph);
    for (const struct steering_access *access = pointing->steering.accesses; access; access = access->next)
        if (access->loaded && access->loaded->marks)
            mark_all(pointing, access->address, POINTER_STEERS);
    graph_spread(&pointing->graph);
    for (const struct parameter_part *place = pointing->places; place; place = place->next)
        graph_mark(&pointing->graph, place->node, place->node->marks & POINTER_STEERS ? IS_STEERED : 0);
    graph_spread(&pointing->graph);
    for (const struct steering_access *access = pointing->steering.accesses; access; access = access->next) {
        FOR_EACH_PTX_NAME (access->address, name) {
            if (access->stored && !access->stored->marks && (node_for(pointing, name)->marks & IS_STEERED)) {
                graph_mark(&pointing->steering.graph, access->stored, STEERS);
                has_grown = true;
            }
        }
    }
    return has_grown;
}

static void mark_steering(struct pointing *pointing)
{
    for (const struct steering_access *access = pointing->steering.accesses; access; access = access->next)
        join_variables(pointing, access->address);
    if (pointing->steering.calls_out)
        graph_mark(&pointing->graph, place_node(pointing, POINTERS_LOADED, 0), POINTER_STEERS);
    while (spread_steering(pointing) && !pointing->graph.arena.failed && !pointing->steering.graph.arena.failed)
        continue;
}

static void follow_access(struct pointing *pointing, struct ptx_text opcode, struct ptx_text operands)
{
    bool has_had_address = false;
    struct ptx_text results = {operands.at, operands.at};
    for (struct ptx_text operand; ptx_size(operand = ptx_take_operand(&operands)) > 0;) {
        if (ptx_has(operand, "[")) {
            unsigned use = has_had_address ? POINTER_READ : use_of_address(opcode);
            mark_all(pointing, operand, use | IS_ADDRESS | (use & POINTER_WRITTEN ? IS_BASE : 0));
            FOR_EACH_PTX_NAME (results, name)
                follow_load(pointing, result_node(pointing, name), operand);
            results.end = results.at;
            has_had_address = true;
        } else if (has_had_address) {
            mark_all(pointing, operand, POINTER_ESCAPES);
        } else if (ptx_is_wide(opcode)) {
            results.end = operand.end;
        }
    }
}

/* The fields of a large struct are read through its address, or through that plus a number. */
static void follow_address(struct pointing *pointing, struct ptx_text opcode, struct node *to, struct ptx_text sources)
{
    struct ptx_text first = ptx_take_operand(&sources), second = ptx_take_operand(&sources),
                    name = ptx_take_name(&first);
    bool is_copy = ptx_starts_with(opcode, "mov.") && !ptx_starts_with(name, "%") && !ptx_has(first, "+");
    bool is_sum =
        ptx_starts_with(opcode, "add.") && ptx_size(second) > 0 && ptx_size(second) < 6 && !ptx_has(second, "%");
    const struct parameter_address *from =
        (is_copy || is_sum) && ptx_size(name) > 0 ? address_in(node_for(pointing, name)) : NULL;
    char *end = NULL;
    long added = from && is_sum ? strtol(second.at, &end, 0) : 0;
    if (from && (is_copy || end == second.end) && from->offset + added >= 0 && from->offset + added <= UINT16_MAX)
        set_address(pointing, to, from->parameter, from->offset + added);
}

/* Those of an instruction's sources that it scales or widens, and that are therefore no addresses. */
static struct ptx_text take_indices(struct ptx_text opcode, struct ptx_text *sources)
{
    static const char *const scaling[] = {"mul.", "shl.", "shr.", "div.", "rem.", "bfe.", "cvt."};
    struct ptx_text indices = {sources->at, sources->at};
    if (ptx_starts_with(opcode, "mad.")) {
        ptx_take_operand(sources);
        ptx_take_operand(sources);
    }
    for (size_t i = 0; i < COUNT_OF(scaling); i++)
        sources->at = ptx_starts_with(opcode, scaling[i]) ? sources->end : sources->at;
    indices.end = sources->at;
    return indices;
}

static void follow_arithmetic(struct pointing *pointing, struct ptx_text opcode, struct ptx_text result,
                              struct ptx_text sources)
{
    bool narrows = ptx_has(result, "{") || (ptx_starts_with(opcode, "cvt.") && !ptx_has(opcode, "64."));
    if (narrows) {
        mark_all(pointing, sources, POINTER_ESCAPES);
        return;
    }
    struct node *to = result_node(pointing, ptx_take_name(&result));
    if (!to->sources)
        follow_address(pointing, opcode, to, sources);
    struct ptx_text indices = take_indices(opcode, &sources);
    FOR_EACH_PTX_NAME (indices, name)
        graph_connect(&pointing->graph, to, node_for(pointing, name), OF_AN_INDEX);
    FOR_EACH_PTX_NAME (sources, name) {
        graph_connect(&pointing->graph, to, node_for(pointing, name),
                      EVERY_USE | IS_BASE | IS_ADDRESS | IS_STEERED | ORIGIN);
        if (may_be_variable(pointing, name))
            graph_connect(&pointing->graph, to, place_node(pointing, POINTERS_OF_VARIABLES, 0),
                          POINTER_LEADS_ON | STEERING);
    }
}

static void add_comparison(struct pointing *pointing, struct ptx_text left, struct ptx_text right)
{
    struct comparison *added = arena_allocate(&pointing->graph.arena, sizeof *added);
    if (!added)
        return;
    *added = (struct comparison){node_for(pointing, ptx_take_name(&left)), node_for(pointing, ptx_take_name(&right)),
                                 pointing->comparisons};
    pointing->comparisons = added;
}

/* A comparison with a number, such as null, holds wherever the pointer leads. */
static void follow_measuring(struct pointing *pointing, struct ptx_text opcode, struct ptx_text sources)
{
    struct ptx_text left = ptx_take_operand(&sources), right = ptx_take_operand(&sources);
    bool compares =
        ptx_starts_with(opcode, "setp.") || ptx_starts_with(opcode, "min.") || ptx_starts_with(opcode, "max.");
    bool has_two = ptx_has(left, "%") && ptx_has(right, "%");
    if (has_two && (compares || ptx_starts_with(opcode, "sub.")))
        add_comparison(pointing, left, right);
    if (compares && has_two)
        mark_all(pointing, (struct ptx_text){left.at, right.end}, POINTER_MEASURED);
    else if (ptx_starts_with(opcode, "sub."))
        mark_all(pointing, right, POINTER_MEASURED);
    else if (ptx_starts_with(opcode, "neg.") || ptx_starts_with(opcode, "not."))
        mark_all(pointing, left, POINTER_MEASURED);
}

static void follow_instruction(struct pointing *pointing, struct ptx_text opcode, struct ptx_text operands)
{
    struct ptx_text rest = operands;
    if (ptx_starts_with(opcode, "ld.param")) {
        struct ptx_text results = ptx_take_operand(&rest);
        follow_parameter(pointing, opcode, results, rest);
    } else if (memchr(operands.at, '[', ptx_size(operands))) {
        follow_access(pointing, opcode, operands);
    } else if (ptx_starts_with(opcode, "call")) {
        mark_all(pointing, operands, POINTER_ESCAPES);
        graph_mark(&pointing->graph, place_node(pointing, POINTERS_OF_VARIABLES, 0), POINTER_ESCAPES);
    } else if (ptx_is_wide(opcode)) {
        struct ptx_text result = ptx_take_operand(&rest);
        follow_measuring(pointing, opcode, rest);
        if (!ptx_starts_with(opcode, "setp"))
            follow_arithmetic(pointing, opcode, result, rest);
    }
}

static void add_parameters(struct pointing *pointing, struct ptx_text parameters)
{
    size_t count = 0;
    FOR_EACH_PTX_NAME (parameters, name) {
        struct node *node = node_for(pointing, name);
        set_address(pointing, node, count, 0);
        graph_connect(&pointing->graph, node, place_node(pointing, count++, WHOLE), EVERY_USE);
    }
}

kiln_status pointers_note(const struct ptx_symbol *kernel, struct buffer *notes)
{
    struct pointing pointing = {.graph.backwards = EVERY_USE | IS_BASE | IS_ADDRESS,
                                .steering.graph.backwards = STEERS};
    struct ptx_text body = kernel->body, opcode, operands;
    add_parameters(&pointing, kernel->parameters);
    const char *last = body.at;
    for (size_t blocks = 0; ptx_take_instruction(&body, &opcode, &operands, &blocks); last = body.at) {
        follow_instruction(&pointing, opcode, operands);
        steering_follow(&pointing.steering, (struct ptx_text){last, opcode.at}, opcode, operands);
    }
    graph_spread(&pointing.graph);
    mark_tables(&pointing);
    mark_loaded_bounds(&pointing);
    mark_steering(&pointing);

    buffer_printf(notes, POINTERS_PREFIX "%.*s%c", (int)ptx_size(kernel->name), kernel->name.at, '\0');
    for (const struct parameter_part *place = pointing.places; place; place = place->next) {
        unsigned marks = place->node->marks & EVERY_USE;
        /* What is read at a parameter's own address is not followed. */
        if (marks && place->offset == WHOLE)
            buffer_printf(notes, "%c%zu* ", '0' + POINTER_ESCAPES, place->parameter);
        else if (marks)
            buffer_printf(notes, "%c%zu+%ld ", '0' + marks, place->parameter, place->offset);
    }
    buffer_append(notes, "", 1);
    kiln_status status = graph_finish(&pointing.steering.graph);
    TRY(graph_finish(&pointing.graph));
    TRY(status);
    return buffer_status(notes);
}
