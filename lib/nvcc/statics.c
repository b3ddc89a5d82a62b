/* Keeps the static locals of device functions in memory.
 *
 * NVRTC takes each compile for the whole program. If no kernel in it writes the static local of an inline function or
 * of a template, it folds the reads, and if none reads it, it drops the writes. But kernels of other compiles share the
 * variable, so it is marked as used. */
#include "nvcc/code.h"

/* Goes by what precedes the value. In a function, parentheses after the name hold a value too. */
static bool is_writable_variable(struct code *code, const struct code_token *tokens, size_t at, size_t end,
                                 bool in_function)
{
    size_t start = at;
    bool is_const = false;
    while (at < end && !code_token_has_mark(&tokens[at], ";={[")) {
        const struct code_token *token = &tokens[at];
        if (code_token_has_trait(token, TRAIT_CONSTEXPR) || code_token_is(token, "static") != (at == start))
            return false;
        if (token->mark == '(' && !code_token_has_trait(token - 1, TRAIT_ATTRIBUTE) && token[1].mark != '*') {
            if (!in_function || tokens[token->partner + 1].mark != ';')
                return false;
            break;
        }
        is_const = token->mark != '*' && (is_const || code_token_has_trait(token, TRAIT_CONST));
        at = token->mark == '<' ? code_skip_angles(tokens, at, end) : token->partner + 1;
    }
    return at < end && !is_const && !strstr(attributes_expand(code, tokens, start, at), "__shared__");
}

static void mark_range(struct code *code, struct code_token *tokens, size_t at, size_t end, bool in_function)
{
    for (; at < end; at++)
        if (!tokens[at].blank && !tokens[at].replacement && code_token_is(&tokens[at], "static") &&
            is_writable_variable(code, tokens, at, end, in_function))
            tokens[at].replacement = "static __attribute__((used))";
}

static void mark_functions(struct code *code, const struct declaration *declaration)
{
    for (; declaration; declaration = declaration->next) {
        /* A kernel's own are in no other kernel's code. */
        if (declaration->kind == DECLARES_FUNCTION && !(declaration->traits & TRAIT_KERNEL) &&
            (declaration->owner || declaration->is_users))
            mark_range(code, declaration->tokens, declaration->brace, declaration->end, true);
        else if (declaration->owner || declaration->is_users)
            mark_functions(code, declaration->members);
    }
}

void code_keep_statics(struct code *code)
{
    mark_functions(code, code->declarations);
    for (const struct code_file *file = code->files; file; file = file->next)
        for (const struct directive *macro = file->directives; macro && file->found.is_users; macro = macro->next)
            if (macro->kind == DIRECTIVE_DEFINE)
                mark_range(code, macro->tokens, 0, macro->count, false);
}
