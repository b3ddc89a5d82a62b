/* Where the addresses in a kernel's code may come from, and go.
 *
 * Each name is a node, with an edge from each name that its value is ever computed from. All memory that lasts no
 * longer than the launch is one node. Marks then flow along the edges, some forwards and some back. The order of the
 * instructions is ignored, which can only mark too much. */
#pragma once

#include "compile/ptx_module.h"

struct flow;

/* NULL if memory ran out. `visit` differs from that of each earlier flow in the module. */
struct flow *flow_create(struct ptx_module *module, size_t visit, bool is_relocatable);
/* Follows a function whose arguments come from outside, and all that it calls. */
void flow_add_root(struct flow *flow, struct ptx_symbol *function);
/* Appends the items of a note, as image/globals.h describes them, gives its KERNEL_ flags, and frees the flow. */
kiln_status flow_finish(struct flow *flow, struct buffer *items, unsigned *traits);
