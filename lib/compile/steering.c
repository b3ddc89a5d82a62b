#include "compile/steering.h"

static struct node *value_of(struct steering *steering, struct ptx_text name)
{
    return graph_node(&steering->graph, 0, name);
}

static void steer_by(struct steering *steering, struct ptx_text names)
{
    FOR_EACH_PTX_NAME (names, name)
        graph_mark(&steering->graph, value_of(steering, name), STEERS);
}

/* A node that stands for all of an operand's values, as they are set or as they are used. */
static struct node *gather(struct steering *steering, struct ptx_text names, bool are_set)
{
    struct node *joint = graph_joint(&steering->graph, names);
    FOR_EACH_PTX_NAME (names, name) {
        struct node *value = value_of(steering, name);
        graph_connect(&steering->graph, are_set ? value : joint, are_set ? joint : value, STEERS);
    }
    return joint;
}

static void add_access(struct steering *steering, struct ptx_text address, struct node *loaded, struct node *stored)
{
    struct steering_access *access = arena_allocate(&steering->graph.arena, sizeof *access);
    if (access) {
        *access = (struct steering_access){address, loaded, stored, steering->accesses};
        steering->accesses = access;
    }
}

/* Its results come before its first address, and what it stores after. A copy has a second address instead. */
static void follow_access(struct steering *steering, struct ptx_text opcode, struct ptx_text operands)
{
    struct ptx_text results = {operands.at, operands.at}, address = ptx_take_operand(&operands);
    if (!ptx_has(address, "[")) {
        results = address;
        address = ptx_take_operand(&operands);
    }
    struct node *loaded = ptx_size(results) > 0 ? gather(steering, results, true) : NULL;
    struct node *stored = ptx_size(operands) > 0 ? gather(steering, operands, false) : NULL;
    bool is_own = ptx_has(opcode, ".shared") || ptx_has(opcode, ".local"), is_global = ptx_has(opcode, ".global");
    steer_by(steering, address);
    if (ptx_has(operands, "[")) {
        steer_by(steering, operands);
        struct ptx_text source = ptx_take_operand(&operands);
        add_access(steering, source, &steering->own_memory, NULL);
        add_access(steering, address, NULL, &steering->own_memory);
        return;
    }
    if (ptx_has(opcode, ".param") && stored)
        graph_mark(&steering->graph, stored, STEERS);
    if (ptx_has(opcode, ".param") || ptx_has(opcode, ".const"))
        return;
    if (loaded && !is_global)
        graph_connect(&steering->graph, loaded, &steering->own_memory, STEERS);
    if (stored && !is_global)
        graph_connect(&steering->graph, &steering->own_memory, stored, STEERS);
    if (!is_own)
        add_access(steering, address, loaded, stored);
}

void steering_follow(struct steering *steering, struct ptx_text before, struct ptx_text opcode,
                     struct ptx_text operands)
{
    const char *guard = memrchr(before.at, '@', ptx_size(before));
    if (guard)
        steer_by(steering, (struct ptx_text){guard, before.end});
    if (ptx_has(operands, "[")) {
        follow_access(steering, opcode, operands);
    } else if (ptx_starts_with(opcode, "call") || ptx_starts_with(opcode, "brx")) {
        steer_by(steering, operands);
        steering->calls_out |= *opcode.at == 'c' && !ptx_is_system_call(ptx_read_call(operands).target);
    } else {
        struct node *results = gather(steering, ptx_take_operand(&operands), true);
        FOR_EACH_PTX_NAME (operands, name)
            graph_connect(&steering->graph, results, value_of(steering, name), STEERS);
        /* It is given the place of its operands as a number. */
        if (ptx_starts_with(opcode, "wgmma"))
            graph_connect(&steering->graph, results, &steering->own_memory, STEERS);
    }
}
