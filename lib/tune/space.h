/* A tuning's description, and its configurations by number. The last axis varies fastest. */
#pragma once

#include "base/buffer.h"

/* A space of up to this size is listed whole. A larger one is only ever sampled. */
enum { MAX_LISTED = 4096 };

/* Checks all of the description but its target. *size counts the configurations, whatever the constraints. */
kiln_status space_check(const kiln_tune_desc *desc, uint64_t *size);

void space_choice(const kiln_tune_desc *desc, uint64_t index, uint32_t *choice);
/* For messages: "items=4, threads=256". */
void space_describe(const kiln_tune_desc *desc, const uint32_t *choice, struct buffer *out);

struct hash space_hash(const kiln_tune_desc *desc);
/* The same in any space that has these values, in any order. */
struct hash space_hash_choice(const kiln_tune_desc *desc, const uint32_t *choice);

/* A step that visits each configuration once, modulo the size, and spreads its first visits evenly. */
uint64_t space_stride(uint64_t size);
/* Steps through those that are a power of two away on one axis, the nearest first. *cursor starts at 0. */
bool space_next_neighbour(const kiln_tune_desc *desc, uint64_t index, size_t *cursor, uint64_t *out);
