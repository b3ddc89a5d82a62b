/* Names of PTX as nodes, with marks that flow along the edges between them. */
#pragma once

#include "compile/ptx_module.h"

struct node {
    struct node_key {
        struct hash name;
        size_t scope;
    } key;
    const struct ptx_symbol *symbol; /* or NULL */
    unsigned marks;
    bool is_queued;
    struct edge *sources, *sinks;
    struct alias *alias; /* see aliases.h; or NULL */
    struct node *next_queued;
    UT_hash_handle hh;
};

/* Start with `backwards` alone set. */
struct graph {
    unsigned backwards; /* the marks that flow from a value to its sources; the others flow to its sinks */
    struct arena arena;
    struct node *nodes, *queue;
    struct node spare; /* stands in after a failure, which is the arena's */
};

/* Adds it if it is new. The name is not kept. */
struct node *graph_node(struct graph *graph, size_t scope, struct ptx_text name);
/* A node of no name, which belongs to this part of an instruction. */
struct node *graph_joint(struct graph *graph, struct ptx_text part);
void graph_connect(struct graph *graph, struct node *to, struct node *from, unsigned passes);
void graph_mark(struct graph *graph, struct node *node, unsigned marks);
/* Lets the marks flow as far as they can. */
void graph_spread(struct graph *graph);
/* Appends an item of a note for each variable that has one of these marks, or for all if none is required. */
void graph_list_variables(const struct graph *graph, unsigned required, struct buffer *items);
/* Frees it, and says whether memory ever ran out. */
kiln_status graph_finish(struct graph *graph);
