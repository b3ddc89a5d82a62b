/* The PTX of a compile, or of a link's fragments, cut into its variables and functions. */
#pragma once

#include "base/arena.h"
#include "base/table.h"

struct ptx_text {
    const char *at, *end;
};

struct ptx_symbol {
    struct ptx_text name;
    bool is_variable, is_constant, is_kernel;
    bool is_visible;                          /* to other fragments of a link */
    bool is_ambiguous;                        /* a static function of several fragments; it is given no body */
    bool calls_out;                           /* a kernel that flow.h has seen reach a function with no body */
    bool is_taken;                            /* a function whose address is used */
    bool holds_code;                          /* a variable whose first value leads to a function */
    bool holds_addresses;                     /* of other variables, in its first value */
    bool points_to_constant;                  /* one of those is __constant__ */
    bool is_pointed_to;                       /* by another variable's first value */
    struct ptx_text result, parameters, body; /* of a function; the body's `at` is NULL if it is defined elsewhere */
    struct ptx_text first_value;
    size_t visit; /* for whoever walks the functions */
    UT_hash_handle hh;
};

struct ptx_module {
    struct arena arena;
    struct ptx_symbol *symbols;
    bool is_partial; /* the link has other code too */
    bool has_clash;  /* some function is ambiguous */
};

/* It points into the text. Free it on failure too. */
kiln_status ptx_module_read(const char *ptx, struct ptx_module *out);
void ptx_module_free(struct ptx_module *module);
struct ptx_symbol *ptx_module_find(const struct ptx_module *module, struct ptx_text name);

/* A word, or one mark. It is empty at the end. */
struct ptx_text ptx_take(struct ptx_text *text);
bool ptx_is_name(struct ptx_text word);
/* Passes over all else. */
struct ptx_text ptx_take_name(struct ptx_text *text);
/* Each call has a block of its own, in which it uses these same names for its arguments and its result. */
bool ptx_is_of_call(struct ptx_text name);

/* Takes the next instruction of a body, and counts each block that opens on the way. False at the end. */
bool ptx_take_instruction(struct ptx_text *body, struct ptx_text *opcode, struct ptx_text *operands, size_t *blocks);

/* It may be a list or an address. */
struct ptx_text ptx_take_operand(struct ptx_text *operands);
/* Whether its values have room for an address. */
bool ptx_is_wide(struct ptx_text opcode);

struct ptx_call {
    struct ptx_text result; /* its `at` is NULL if there is none */
    struct ptx_text target, arguments;
};

struct ptx_call ptx_read_call(struct ptx_text operands);
/* Whether it is one of the driver's functions, which keep none of their arguments. */
bool ptx_is_system_call(struct ptx_text target);

static inline size_t ptx_size(struct ptx_text text)
{
    return (size_t)(text.end - text.at);
}

static inline bool ptx_starts_with(struct ptx_text text, const char *prefix)
{
    return ptx_size(text) >= strlen(prefix) && memcmp(text.at, prefix, strlen(prefix)) == 0;
}

static inline bool ptx_has(struct ptx_text text, const char *part)
{
    return text.at && memmem(text.at, ptx_size(text), part, strlen(part)) != NULL;
}

#define FOR_EACH_PTX_NAME(text, word)                                                                                  \
    for (struct ptx_text rest_ = (text), word; ptx_size(word = ptx_take(&rest_)) > 0;)                                 \
        if (ptx_is_name(word))
