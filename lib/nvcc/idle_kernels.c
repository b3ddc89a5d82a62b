/* Keeps an instantiation's compile from generating the code of the plain kernels, which have a module of their own.
 *
 * Such a kernel is left declared, and its body goes to an inline function that nothing calls. NVRTC still parses that,
 * so the errors, the warnings and the variables are those of the text as it stands. */
#include "nvcc/code.h"

#define GRID_CONSTANT "__grid_constant__"

enum { MAX_PASTED_SIZE = 256, MAX_MACRO_TOKENS = 256 };

static void count_tokens(const struct code_token *tokens, size_t count)
{
    for (size_t at = 0; at < count; at++)
        if (tokens[at].word && !tokens[at].blank)
            tokens[at].word->mentions++;
}

/* Counts all but the kernels' own declarations. */
static void count_mentions(struct code *code)
{
    for (const struct code_file *file = code->files; file; file = file->next) {
        count_tokens(file->tokens, file->count);
        for (const struct directive *directive = file->directives; directive; directive = directive->next)
            count_tokens(directive->tokens, directive->count);
    }
    for (struct token token = token_at(code->request->names); token.kind != TOKEN_END; token = token_after(token)) {
        struct word *word = code_word(code, token.start, (size_t)(token.end - token.start));
        if (word)
            word->mentions++;
    }
    for (const struct declaration *each = code->declarations; each; each = each->next)
        if (each->kind == DECLARES_FUNCTION && each->traits & TRAIT_KERNEL && declaration_name(each) &&
            !each->tokens[each->name].blank)
            declaration_name(each)->mentions--;
}

/* A pasted name starts with a word of the program. */
static bool may_be_pasted(const struct code *code, const struct word *name)
{
    const struct word *start = NULL;
    if (!code->pastes || name->hh.keylen > MAX_PASTED_SIZE)
        return code->pastes;
    for (size_t size = 1; size < name->hh.keylen && !(start && start->mentions); size++)
        HASH_FIND(hh, code->words, name->text, size, start);
    return start && start->mentions;
}

/* Whether the tokens, or any definition of a macro among them, may make a template or hold a __grid_constant__. */
static bool may_hide(const struct code_token *tokens, size_t count, bool in_macro, size_t *budget)
{
    for (const struct code_token *token = tokens; token < tokens + count; token++) {
        if (in_macro && (*budget)-- == 0)
            return true;
        if (!token->word || (!in_macro && code_token_is(token, GRID_CONSTANT)))
            continue;
        if (code_token_is(token, "template") || strcasestr(token->word->text, "grid_const"))
            return true;
        for (const struct directive *macro = token->word->definitions; macro; macro = macro->next_definition)
            if (may_hide(macro->tokens, macro->count, true, budget))
                return true;
    }
    return false;
}

/* Its head reads "... name(parameters) {", whatever the conditions and the macros. */
static bool has_plain_head(const struct declaration *kernel)
{
    const struct code_token *tokens = kernel->tokens;
    size_t budget = MAX_MACRO_TOKENS;
    if (kernel->name + 1 != kernel->parameters || tokens[kernel->parameters].partner + 1 != kernel->brace ||
        kernel->is_qualified || tokens[kernel->name].word->definitions)
        return false;
    for (size_t at = kernel->start; at < kernel->brace; at++)
        if (tokens[at].branch != tokens[kernel->brace].branch || tokens[at].blank)
            return false;
    return !may_hide(tokens + kernel->start, kernel->brace - kernel->start, false, &budget);
}

static void move_body(struct code *code, const struct declaration *kernel)
{
    struct buffer head = {0};
    buffer_printf(&head, "__attribute__((unused)); __device__ inline __attribute__((unused)) void __kiln_idle_%s",
                  declaration_name(kernel)->text);
    /* Only a kernel may have a __grid_constant__. */
    for (size_t at = kernel->parameters, end; at < kernel->brace; at = end + 1) {
        for (end = at; end < kernel->brace && !code_token_is(&kernel->tokens[end], GRID_CONSTANT);)
            end++;
        buffer_printf(&head, " %s", code_tokens_text(code, kernel->tokens, at, end));
    }
    code_token_put_before(code, &kernel->tokens[kernel->brace], arena_take(code->arena, &head));
}

void code_idle_plain_kernels(struct code *code)
{
    count_mentions(code);
    for (const struct declaration *each = code->declarations; each; each = each->next) {
        const struct word *name = declaration_name(each);
        if (each->kind == DECLARES_FUNCTION && each->traits & TRAIT_KERNEL && each->is_users &&
            each->brace < each->end && name && !name->mentions && !may_be_pasted(code, name) && has_plain_head(each))
            move_body(code, each);
    }
}
