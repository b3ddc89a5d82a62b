/* A request in, an image out: in a worker process, or on the calling thread.
 *
 * The calls block, and are made from kiln's own threads, up to dispatch_capacity + 1 at once.
 * They keep the compiles, links, pch_hits, compile_ns and link_ns counters, and mark their NVTX ranges. */
#pragma once

#include "compile/request.h"
#include "pch/pch_demand.h"

struct dispatcher;

/* Starts and loads nothing yet. common outlives the compiler. */
kiln_status dispatch_create(struct common *common, struct dispatcher **out);
/* No call may be in progress. Nothing that the compiler started is left afterwards. */
void dispatch_destroy(struct dispatcher *dispatcher);

/* How many compiles are worth running at once; at least 1. It may read files the first time. */
unsigned dispatch_capacity(struct dispatcher *dispatcher);

/* Starts the workers' server if need be, and says whether compiles go there. A compiler sees one toolkit only. */
bool dispatch_uses_workers(struct dispatcher *dispatcher, const struct toolkit *toolkit);
/* Why not. The text lives as long as the dispatcher. */
const char *dispatch_in_process_reason(struct dispatcher *dispatcher);

/* Whether a compile of this source would probably start from a precompiled header. It may look at the disk. */
bool dispatch_has_pch(struct dispatcher *dispatcher, struct source *source, const struct toolkit *toolkit,
                      struct arch arch);

/* KILN_OK means that the compiler gave its verdict, for or against, which the same input will always get.
 * Any other status is a transient failure: a crash, the time limit, a cancellation or a lack of resources.
 * The result starts zeroed, and is freed in either case. The demand changes only when a precompiled header is made. */
kiln_status dispatch_compile(struct dispatcher *dispatcher, const struct compile_request *request,
                             enum pch_demand demand, struct compile_result *result);

/* As dispatch_compile. The image carries the lowered names and the logs of all the inputs. */
kiln_status dispatch_link(struct dispatcher *dispatcher, const struct link_request *request,
                          struct compile_result *result);
