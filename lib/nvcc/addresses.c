/* Keeps the instantiations that only host code asks for.
 *
 * A generated file may have no kernel but the one whose address it takes, and be loaded without a name. */
#include "nvcc/code.h"

/* Returns the index after "kernel<...>", or 0. */
static size_t end_of_instantiation(const struct declaration *function, size_t at)
{
    const struct code_token *tokens = function->tokens;
    if (!tokens[at].word || !tokens[at].word->names_kernel || tokens[at + 1].mark != '<' ||
        tokens[at + 2].mark == '<' || code_token_has_mark(&tokens[at - 1], "S."))
        return 0;
    size_t end = code_skip_angles(tokens, at + 1, function->end);
    return tokens[end - 1].mark == '>' && tokens[end].mark != '<' && tokens[end - 1].is_certain ? end : 0;
}

void code_visit_instantiations(struct code *code, instantiation_visitor *visitor)
{
    if (code->request->names[0])
        return;
    for (const struct declaration *each = code->declarations; each; each = each->next)
        if (each->traits & TRAIT_KERNEL && (each->specifiers == each->start || !declaration_is_template(each)))
            return;
    for (const struct declaration *each = code->declarations; each; each = each->next) {
        if (each->kind != DECLARES_FUNCTION || each->traits & TRAIT_DEVICE || each->reach != REACH_NONE ||
            each->is_qualified || declaration_is_template(each))
            continue;
        for (size_t at = each->brace + 1, end; at < each->end; at++)
            if ((end = end_of_instantiation(each, at)))
                visitor(code, each, at, end);
    }
}

static bool is_argument_name(const struct code_token *token)
{
    return token->word && !code_token_has_trait(token, TRAIT_KEYWORD) && !word_is_in(token->word, "true false ");
}

/* Each name in it must be the program's, or a device library's. Another may come from a header that is left out. */
bool instantiation_is_wanted(const struct code_token *tokens, size_t at, size_t end)
{
    bool is_in_known_scope = false;
    if (tokens[at - 1].mark != '&')
        return false;
    for (size_t i = at + 2; i < end; i++) {
        const struct word *word = tokens[i].word;
        if (!is_argument_name(&tokens[i]))
            continue;
        is_in_known_scope = (is_in_known_scope && tokens[i - 1].mark == 'S') || word->names_other ||
                            word_is_in(word, "cute cutlass cub cuda ") || integer_of_host(word->text);
        if (tokens[i].is_local || word->names_host_function || (!is_in_known_scope && tokens[i + 1].mark != 'S'))
            return false;
    }
    return true;
}

/* Only if it names the same kernel anywhere in its namespace. */
static void keep(struct code *code, const struct declaration *function, size_t at, size_t end)
{
    struct code_token *tokens = function->tokens;
    for (size_t i = at + 2; i < end; i++)
        if (is_argument_name(&tokens[i]) && (tokens[i].is_local || tokens[i].word->reach != REACH_DEVICE))
            return;
    code_token_put_before(code, &tokens[function->end - 1],
                          arena_printf(code->arena, "static __device__ inline void __kiln_keep%u() { (void)&%s; }",
                                       code->kept_addresses++, code_tokens_text(code, tokens, at, end)));
}

void code_keep_addresses(struct code *code)
{
    code_visit_instantiations(code, keep);
}
