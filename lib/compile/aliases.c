#include "compile/aliases.h"

enum { MAX_EXACT_PLACES = 8, MAX_PLACES = 16, CELL_SIZE = 8 };

/* Beside its cells, an object has a node for what is stored at an unknown offset, and one for all that is stored. */
#define ANY_CELL INT64_MIN
#define ALL_CELLS INT64_MAX

struct object_place {
    const struct node *object; /* NULL for any */
    int64_t offset;
    bool is_followed;
    struct object_place *next;
};

struct derived {
    struct node *node;
    int64_t shift;
    struct derived *next;
};

struct listed_access {
    struct memory_access access;
    struct listed_access *next;
};

struct alias {
    struct object_place *places;
    struct derived *derived;
    struct listed_access *accesses;
    bool is_queued;
    struct alias *next_queued;
};

/* NULL after a failure, which is the arena's. */
static struct alias *alias_of(struct aliases *aliases, struct node *node)
{
    if (!node->alias)
        node->alias = arena_allocate(&aliases->graph->arena, sizeof *node->alias);
    return node->alias;
}

static int64_t shifted(int64_t offset, int64_t shift)
{
    int64_t sum;
    return offset == ANY_OFFSET || shift == ANY_OFFSET || __builtin_add_overflow(offset, shift, &sum) ? ANY_OFFSET
                                                                                                      : sum;
}

static void add_place(struct aliases *aliases, struct node *node, const struct node *object, int64_t offset)
{
    struct alias *alias = alias_of(aliases, node);
    struct object_place *place;
    size_t count = 0;
    for (place = alias ? alias->places : NULL; place; place = place->next, count++)
        if (!place->object || (place->object == object && (place->offset == offset || place->offset == ANY_OFFSET)))
            return;
    if (!alias || !(place = arena_allocate(&aliases->graph->arena, sizeof *place)))
        return;
    *place = (struct object_place){count < MAX_PLACES ? object : NULL, count < MAX_EXACT_PLACES ? offset : ANY_OFFSET,
                                   false, alias->places};
    alias->places = place;
    if (!alias->is_queued)
        LL_PREPEND2(aliases->queue, alias, next_queued);
    alias->is_queued = true;
}

void aliases_point(struct aliases *aliases, struct node *node, const struct node *object)
{
    add_place(aliases, node, object, 0);
}

void aliases_derive(struct aliases *aliases, struct node *to, struct node *from, int64_t shift)
{
    struct alias *alias = alias_of(aliases, from);
    struct derived *derived = arena_allocate(&aliases->graph->arena, sizeof *derived);
    if (!alias || !derived)
        return;
    *derived = (struct derived){to, shift, alias->derived};
    alias->derived = derived;
    for (const struct object_place *place = alias->places; place; place = place->next)
        add_place(aliases, to, place->object, shifted(place->offset, shift));
}

void aliases_access(struct aliases *aliases, const struct memory_access *access)
{
    struct alias *alias = alias_of(aliases, access->address);
    struct listed_access *listed = arena_allocate(&aliases->graph->arena, sizeof *listed);
    if (!alias || !listed)
        return;
    *listed = (struct listed_access){*access, alias->accesses};
    alias->accesses = listed;
}

bool aliases_has_place(const struct node *node)
{
    return node->alias && node->alias->places;
}

/* ---- Solving ---- */

static struct node *cell_of(struct aliases *aliases, const struct node *object, int64_t index)
{
    return graph_node(aliases->graph, (uintptr_t)object, (struct ptx_text){(char *)&index, (char *)(&index + 1)});
}

static void carry(struct aliases *aliases, struct node *to, struct node *from)
{
    graph_connect(aliases->graph, to, from, aliases->passes);
    aliases_derive(aliases, to, from, 0);
}

static void store(struct aliases *aliases, const struct node *object, int64_t cell, struct node *value)
{
    carry(aliases, &aliases->stored_somewhere, value);
    carry(aliases, object ? cell_of(aliases, object, cell) : &aliases->stored_anywhere, value);
    if (object)
        carry(aliases, cell_of(aliases, object, ALL_CELLS), value);
}

static void load(struct aliases *aliases, const struct node *object, int64_t cell, struct node *value)
{
    carry(aliases, value, object ? &aliases->stored_anywhere : &aliases->stored_somewhere);
    if (object)
        carry(aliases, value, cell_of(aliases, object, cell == ANY_CELL ? ALL_CELLS : ANY_CELL));
    if (object && cell != ANY_CELL)
        carry(aliases, value, cell_of(aliases, object, cell));
}

static void resolve(struct aliases *aliases, const struct memory_access *access, const struct object_place *place)
{
    int64_t offset = shifted(place->offset, access->offset),
            cell = offset == ANY_OFFSET ? ANY_CELL : offset / CELL_SIZE;
    if (!access->is_narrow)
        (access->is_store ? store : load)(aliases, place->object, cell, access->value);
    else if (place->object && cell != ANY_CELL && access->is_store)
        store(aliases, place->object, cell, access->value);
    else if (place->object && cell != ANY_CELL)
        carry(aliases, access->value, cell_of(aliases, place->object, cell));
}

void aliases_solve(struct aliases *aliases)
{
    for (struct alias *alias; (alias = aliases->queue);) {
        aliases->queue = alias->next_queued;
        alias->is_queued = false;
        for (struct object_place *place = alias->places; place; place = place->next) {
            if (place->is_followed)
                continue;
            place->is_followed = true;
            for (const struct derived *each = alias->derived; each; each = each->next)
                add_place(aliases, each->node, place->object, shifted(place->offset, each->shift));
            for (const struct listed_access *each = alias->accesses; each; each = each->next)
                resolve(aliases, &each->access, place);
        }
    }
}
