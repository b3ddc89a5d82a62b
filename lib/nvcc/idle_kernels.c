/* Keeps an instantiation's compile from generating the code of the plain kernels, which have a module of their own.
 *
 * Such a kernel is left declared, and its body goes to an inline function that nothing calls. NVRTC still parses that,
 * so the errors, the warnings and the variables are those of the text as it stands. */
#include "nvcc/code.h"

#include <ctype.h>
#include <stdlib.h>

#define GRID_CONSTANT "__grid_constant__"

enum { MAX_PASTED_SIZE = 256, MAX_MACRO_TOKENS = 256 };

static void mention(struct code *code, const char *text, size_t size)
{
    struct word *word = code_find_text(code, text, size);
    if (word)
        word->mentions++;
}

/* Inline assembly names a kernel by its symbol, where a C++ name follows its length. */
static void count_symbols(struct code *code, const struct code_token *literal)
{
    for (const char *at = literal->start, *end; at < literal->end; at = end + 1) {
        for (end = at; end < literal->end && (isalnum((unsigned char)*end) || *end == '_');)
            end++;
        mention(code, at, (size_t)(end - at));
        for (const char *part = at; string_starts_with(at, "_Z") && part < end; part++) {
            char *name;
            size_t size = isdigit((unsigned char)*part) ? strtoul(part, &name, 10) : 0;
            if (size > 0 && size <= (size_t)(end - name)) {
                mention(code, name, size);
                part = name + size - 1;
            }
        }
    }
}

static void count_tokens(struct code *code, const struct code_token *tokens, size_t count, bool has_assembly)
{
    for (const struct code_token *token = tokens; token < tokens + count; token++) {
        if (token->word && !token->blank)
            token->word->mentions++;
        else if (token->mark == '0' && !token->blank && has_assembly)
            count_symbols(code, token);
    }
}

/* Counts all but the kernels' own declarations. */
static void count_mentions(struct code *code)
{
    bool has_assembly = code_uses(code, "asm") || code_uses(code, "__asm__") || code_uses(code, "__asm");
    for (const struct code_file *file = code->files; file; file = file->next) {
        count_tokens(code, file->tokens, file->count, has_assembly);
        for (const struct directive *directive = file->directives; directive; directive = directive->next)
            count_tokens(code, directive->tokens, directive->count, has_assembly);
    }
    for (struct token token = token_at(code->request->names); token.kind != TOKEN_END; token = token_after(token))
        mention(code, token.start, (size_t)(token.end - token.start));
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
        start = code_find_text(code, name->text, size);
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

/* Its head reads "... name(parameters) {", whatever the conditions and the macros, and can be repeated on one line:
 * it has no default argument. Its body does not ask for its name. */
static bool can_be_moved(const struct declaration *kernel)
{
    const struct code_token *tokens = kernel->tokens;
    size_t budget = MAX_MACRO_TOKENS;
    if (kernel->name + 1 != kernel->parameters || tokens[kernel->parameters].partner + 1 != kernel->brace ||
        kernel->is_qualified || tokens[kernel->name].word->definitions)
        return false;
    for (size_t at = kernel->start; at < kernel->brace; at++)
        if (tokens[at].branch != tokens[kernel->brace].branch || tokens[at].blank ||
            (at > kernel->parameters && tokens[at].mark == '=') ||
            memchr(tokens[at].start, '\n', (size_t)(tokens[at].end - tokens[at].start)))
            return false;
    for (size_t at = kernel->brace; at < kernel->end; at++)
        if (word_is_in(tokens[at].word, "__func__ __FUNCTION__ __PRETTY_FUNCTION__ __builtin_FUNCTION "))
            return false;
    return !may_hide(tokens + kernel->start, kernel->brace - kernel->start, false, &budget);
}

static void move_body(struct code *code, const struct declaration *kernel)
{
    struct buffer head = {0};
    buffer_printf(&head,
                  "__attribute__((__unused__)); __device__ inline __attribute__((__unused__)) void __kiln_%s_%zu",
                  declaration_name(kernel)->text, kernel->name);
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
            each->brace < each->end && name && !name->mentions && !may_be_pasted(code, name) && can_be_moved(each))
            move_body(code, each);
    }
}
