/* What the host tells a kernel. Both compile this file. */
#pragma once

#include <stdint.h>

enum { MAX_STEPS = 96, MAX_DEPTH = 16, MAX_COLUMNS = 16, MAX_LITERALS = 32 };

/* A warp works on one tile at a time. Device buffers are padded to whole tiles, so no load needs a bounds check. */
enum { WARP = 32, THREAD_ROWS = 4, TILE_ROWS = WARP * THREAD_ROWS, BLOCK_THREADS = 256 };

/* The narrow types exist only in columns: loading widens them. */
enum type { TYPE_BOOL, TYPE_DATE, TYPE_INT, TYPE_FLOAT, TYPE_INT32, TYPE_FLOAT32, TYPE_UNSUPPORTED };

/* clang-format off */
enum op {
    OP_COLUMN, OP_NULLABLE_COLUMN, OP_LITERAL,                                   /* push a value */
    OP_NEGATE, OP_NOT, OP_IS_NULL,                                               /* change the top one */
    OP_ADD, OP_SUBTRACT, OP_MULTIPLY, OP_DIVIDE, OP_AND, OP_OR, OP_WHERE,        /* make two into one */
    OP_LESS, OP_LESS_EQUAL, OP_GREATER, OP_GREATER_EQUAL, OP_EQUAL, OP_NOT_EQUAL,
    OP_STORE, OP_SUM, OP_COUNT,                                                  /* end the query */
};
/* clang-format on */

/* A step of a stack machine is one integer, so that it can be a template argument as well as data.
 * depth: where its result goes on the stack. slot: which column or literal. left, right: its operands' types. */
#define STEP(op, depth, slot, left, right)                                                                             \
    ((uint32_t)((op) << 24 | (depth) << 16 | (slot) << 8 | (left) << 4 | (right)))
#define STEP_OP(step) ((step) >> 24)
#define STEP_DEPTH(step) ((step) >> 16 & 0xff)
#define STEP_SLOT(step) ((step) >> 8 & 0xff)
#define STEP_LEFT(step) ((step) >> 4 & 0xf)
#define STEP_RIGHT(step) ((step) >> 0 & 0xf)

struct vector {
    void *values;
    uint32_t *valid; /* a bit for each row; NULL when no row is null */
};

union literal {
    int64_t integer;
    double real;
};

struct total {
    uint64_t count, integer;
    double real;
};

struct plan {
    int64_t rows;
    uint32_t step_count;
    uint32_t steps[MAX_STEPS]; /* the query's shape */
    struct vector columns[MAX_COLUMNS];
    union literal literals[MAX_LITERALS];
    struct vector output; /* of a projection */
    struct total *totals; /* of an aggregate: one for each block */
};
