/* Joins each load from a launch's own memory to the stores whose values it may read.
 *
 * That memory is made of *objects*: a function's frame, a parameter, a shared variable. A node may lead to a few
 * *places*, each an object and an offset. Past those few it forgets the offsets, and then the objects, so the work is
 * linear. */
#pragma once

#include "compile/graph.h"

#define ANY_OFFSET INT64_MIN

/* Start with the first two set. */
struct aliases {
    struct graph *graph;
    unsigned passes; /* the marks that survive in memory */
    struct alias *queue;
    struct node stored_anywhere, stored_somewhere;
};

struct memory_access {
    struct node *address, *value;
    int64_t offset;
    bool is_store;
    bool is_narrow; /* it is taken for part of an address only where its place is known exactly */
};

/* The node is the address of an object, for which any node can stand. */
void aliases_point(struct aliases *aliases, struct node *node, const struct node *object);
/* `to` may be `from` plus the shift, which may be ANY_OFFSET. */
void aliases_derive(struct aliases *aliases, struct node *to, struct node *from, int64_t shift);
void aliases_access(struct aliases *aliases, const struct memory_access *access);

/* After all of those, adds the edges to the graph. */
void aliases_solve(struct aliases *aliases);
bool aliases_has_place(const struct node *node);
