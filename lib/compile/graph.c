#include "compile/graph.h"

struct edge {
    struct node *other;
    unsigned passes;
    struct edge *next;
};

struct node *graph_node(struct graph *graph, size_t scope, struct ptx_text name)
{
    struct node_key key = {hash_bytes(name.at, ptx_size(name)), scope};
    struct node *node;
    HASH_FIND(hh, graph->nodes, &key, sizeof key, node);
    if (node)
        return node;
    if (!(node = arena_allocate(&graph->arena, sizeof *node)))
        return &graph->spare;
    node->key = key;
    HASH_ADD(hh, graph->nodes, key, sizeof key, node);
    graph->arena.failed |= !HASH_ADDED(node);
    return node;
}

struct node *graph_joint(struct graph *graph, struct ptx_text part)
{
    return graph_node(graph, (uintptr_t)part.at, (struct ptx_text){part.at, part.at});
}

void graph_mark(struct graph *graph, struct node *node, unsigned marks)
{
    if (!(marks & ~node->marks))
        return;
    node->marks |= marks;
    if (!node->is_queued)
        LL_PREPEND2(graph->queue, node, next_queued);
    node->is_queued = true;
}

void graph_connect(struct graph *graph, struct node *to, struct node *from, unsigned passes)
{
    struct edge *edges = passes ? arena_allocate(&graph->arena, 2 * sizeof *edges) : NULL;
    if (!edges)
        return;
    edges[0] = (struct edge){from, passes & graph->backwards, to->sources};
    edges[1] = (struct edge){to, passes & ~graph->backwards, from->sinks};
    to->sources = &edges[0];
    from->sinks = &edges[1];
    graph_mark(graph, from, to->marks & edges[0].passes);
    graph_mark(graph, to, from->marks & edges[1].passes);
}

void graph_spread(struct graph *graph)
{
    for (struct node *node; (node = graph->queue);) {
        graph->queue = node->next_queued;
        node->is_queued = false;
        for (const struct edge *edge = node->sources; edge; edge = edge->next)
            graph_mark(graph, edge->other, node->marks & edge->passes);
        for (const struct edge *edge = node->sinks; edge; edge = edge->next)
            graph_mark(graph, edge->other, node->marks & edge->passes);
    }
}

void graph_list_variables(const struct graph *graph, unsigned required, struct buffer *items)
{
    for (const struct node *node = graph->nodes; node; node = node->hh.next)
        if (node->symbol && node->symbol->is_variable && (!required || (node->marks & required)))
            buffer_printf(items, "%c%.*s ", '0' + (node->marks & graph->backwards), (int)ptx_size(node->symbol->name),
                          node->symbol->name.at);
}

kiln_status graph_finish(struct graph *graph)
{
    kiln_status status = arena_status(&graph->arena);
    HASH_CLEAR(hh, graph->nodes);
    arena_free(&graph->arena);
    return status;
}
