/* Foresees the calls for which a batch would be thrown away; see docs/internals/batching.md.
 *
 * It goes only by what the body of a kernel plainly does. An oversight costs a compile, and a false alarm a batch. */
#include "nvcc/code.h"

#define NEVER_INLINED "printf malloc free "
#define GROUPS "this_thread_block this_grid this_cluster tiled_partition coalesced_threads "
#define BUILT_IN                                                                                                       \
    "min max fminf fmaxf fabsf fmaf sqrtf rsqrtf expf __expf logf powf sinf cosf tanhf atomicAdd __shfl* __ldg "

static void note_functions(struct code *code)
{
    for (const struct declaration *each = code->declarations; each; each = each->next) {
        struct word *name = declaration_name(each);
        if (name && each->kind == DECLARES_FUNCTION && each->is_users && declaration_is_device(each)) {
            bool is_plain = !declaration_is_template(each) && !(each->traits & (TRAIT_CONSTEXPR | TRAIT_KERNEL));
            name->helper = is_plain && name->helper == HELPER_NONE ? HELPER_SOLE : HELPER_OTHER;
        }
    }
    for (struct token token = token_at(code->request->names); token.kind != TOKEN_END; token = token_after(token)) {
        struct word *word = code_find_text(code, token.start, (size_t)(token.end - token.start));
        if (word)
            word->times_named++;
    }
}

static void mark_parameters(const struct declaration *kernel, bool is_parameter)
{
    const struct code_token *tokens = kernel->tokens;
    for (size_t at = kernel->parameters + 1; at < tokens[kernel->parameters].partner; at++)
        if (code_token_is_name(&tokens[at]) && code_token_has_mark(&tokens[at + 1], ",)"))
            tokens[at].word->is_parameter = is_parameter;
}

/* Whether what is in these parentheses is known only when the kernel runs. */
static bool is_dynamic(const struct code_token *tokens, size_t open)
{
    for (size_t at = open; at < tokens[open].partner; at++)
        if (tokens[at].word && (tokens[at].word->is_parameter || word_is_in(tokens[at].word, "threadIdx blockIdx ")))
            return true;
    return false;
}

static size_t end_of_statement(const struct code_token *tokens, size_t at, size_t end)
{
    while (at < end && !code_token_has_mark(&tokens[at], ";{"))
        at = tokens[at].partner + 1;
    return at < end ? tokens[at].partner : end;
}

static enum shared_call classify(const struct code *code, const struct code_token *tokens, size_t at)
{
    const struct word *name = tokens[at].word;
    if (tokens[at - 1].mark == '.' || tokens[at].is_local || name->is_users_macro)
        return SHARED_NONE;
    if (name->helper == HELPER_SOLE || word_is_in(name, GROUPS))
        return SHARED_HELPER;
    if (name->is_declared || tokens[at - 1].mark == 'S')
        return SHARED_NONE;
    const struct word *ndebug = code_token_is(&tokens[at], "assert") ? code_find_word(code, "NDEBUG") : NULL;
    bool asserts = code_token_is(&tokens[at], "assert") && !(ndebug && ndebug->is_users_macro);
    if (word_is_in(name, NEVER_INLINED) || (asserts && is_dynamic(tokens, at + 1)))
        return SHARED_CALL;
    return word_is_in(name, BUILT_IN) ? SHARED_BUILT_IN : SHARED_NONE;
}

static enum shared_call find_in_body(const struct code *code, const struct declaration *kernel)
{
    const struct code_token *tokens = kernel->tokens;
    enum shared_call worst = SHARED_NONE;
    for (size_t at = kernel->brace + 1; at + 1 < kernel->end; at++) {
        bool is_called = tokens[at + 1].mark == '(';
        if (word_is_in(tokens[at].word, "else switch ") ||
            (code_token_is(&tokens[at], "if") && !(is_called && is_dynamic(tokens, at + 1)))) {
            at = end_of_statement(tokens, at, kernel->end);
        } else if (tokens[at].word && tokens[at].is_certain && is_called) {
            enum shared_call found = classify(code, tokens, at);
            worst = found > worst ? found : worst;
        }
    }
    return worst;
}

enum shared_call code_find_shared_call(struct code *code)
{
    enum shared_call worst = SHARED_NONE;
    if (!code->request->names[0])
        return SHARED_NONE;
    note_functions(code);
    for (const struct declaration *each = code->declarations; each; each = each->next) {
        const struct word *name = declaration_name(each);
        if (each->kind != DECLARES_FUNCTION || !(each->traits & TRAIT_KERNEL) || !name || name->times_named < 2 ||
            each->is_special || !declaration_is_template(each))
            continue;
        mark_parameters(each, true);
        enum shared_call found = find_in_body(code, each);
        mark_parameters(each, false);
        worst = found > worst ? found : worst;
    }
    return worst;
}
