/* A compile's PTX, cut into its variables and functions. */
#pragma once

#include "base/arena.h"
#include "base/table.h"

struct ptx_text {
    const char *at, *end;
};

struct ptx_symbol {
    struct ptx_text name;
    bool is_variable, is_kernel;
    bool is_visible;                          /* to other fragments of a link */
    bool is_taken;                            /* a function whose address is used */
    bool holds_code;                          /* a variable whose first value leads to a function */
    bool is_pointed_to;                       /* by another variable's first value */
    struct ptx_text result, parameters, body; /* of a function; the body's `at` is NULL if it is defined elsewhere */
    size_t visit;                             /* for whoever walks the functions */
    UT_hash_handle hh;
};

struct ptx_module {
    struct arena arena;
    struct ptx_symbol *symbols;
};

/* It points into the text. Free it on failure too. */
kiln_status ptx_module_read(const char *ptx, struct ptx_module *out);
void ptx_module_free(struct ptx_module *module);
struct ptx_symbol *ptx_module_find(const struct ptx_module *module, struct ptx_text name);

/* A word, or one mark. It is empty at the end. */
struct ptx_text ptx_take(struct ptx_text *text);
bool ptx_is_name(struct ptx_text word);
/* Takes the next instruction of a body, and counts each block that opens on the way. False at the end. */
bool ptx_take_instruction(struct ptx_text *body, struct ptx_text *opcode, struct ptx_text *operands, size_t *blocks);

static inline size_t ptx_size(struct ptx_text text)
{
    return (size_t)(text.end - text.at);
}

static inline bool ptx_starts_with(struct ptx_text text, const char *prefix)
{
    return ptx_size(text) >= strlen(prefix) && memcmp(text.at, prefix, strlen(prefix)) == 0;
}

#define FOR_EACH_PTX_NAME(text, word)                                                                                  \
    for (struct ptx_text rest_ = (text), word; ptx_size(word = ptx_take(&rest_)) > 0;)                                 \
        if (ptx_is_name(word))
