/* Which of a kernel's values steer it: those that a branch, an address or a function that it calls depends on.
 * A kernel cannot fault or hang by a change in the others. */
#pragma once

#include "compile/graph.h"

enum { STEERS = 1 };

/* To memory that may be global. Either node is NULL if there is no such value. */
struct steering_access {
    struct ptx_text address;
    struct node *loaded, *stored;
    struct steering_access *next;
};

/* Start with graph.backwards set to STEERS. Whoever knows where the accesses lead joins stores to loads. */
struct steering {
    struct graph graph;
    struct steering_access *accesses;
    struct node own_memory; /* all that is shared or local */
    bool calls_out;         /* to a function, which may steer by anything that it can reach */
};

/* `before` is the text between the last instruction and this one. */
void steering_follow(struct steering *steering, struct ptx_text before, struct ptx_text opcode,
                     struct ptx_text operands);
