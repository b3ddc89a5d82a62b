/* Tells parameters, locals and fields from the names that they hide. */
#include "nvcc/code.h"

enum { MAX_SCOPE_DEPTH = 64 };

static bool is_in_scope(const struct code_token *token)
{
    return (uintptr_t)token >= (uintptr_t)token->word->scope && (uintptr_t)token < (uintptr_t)token->word->scope_end;
}

/* An arrow may also come before a return type. */
static bool is_member(const struct code_token *name)
{
    return name[-1].mark == '.' &&
           (*name[-1].start == '.' || (code_token_is_name(name - 2) && !name[-2].word->definitions));
}

static void open_scope(struct word *word, const struct code_token *start, const struct code_token *end, bool is_type)
{
    word->scope = start;
    word->scope_end = end;
    word->is_type_parameter = is_type;
}

static bool declares_type_parameter(const struct code_token *first, const struct code_token *name)
{
    return name - first > 2 && word_is_in(name[-1].word, "class typename ") && code_token_has_mark(name - 2, "<,") &&
           code_token_has_mark(name + 1, ",>=");
}

/* Two names in a row are a declaration. With a * or an & between them, the first must be known for a type. */
static bool declares_variable(const struct code_token *first, const struct code_token *name)
{
    if (name == first || !code_token_has_mark(name + 1, "=;,)[({:>"))
        return false;
    const struct code_token *type = name - 1;
    bool might_compute = false;
    for (; type > first && (code_token_has_mark(type, "*&") || word_is_in(type->word, "const __restrict* ")); type--)
        might_compute |= type->mark != 0;
    if (word_is_in(type->word, "void bool char short int long float double unsigned auto size_t "))
        return true;
    if (!code_token_is_name(type) || type->word->definitions ||
        word_is_in(type->word, "return else do case new delete goto and or not xor "))
        return false;
    return !might_compute || (is_in_scope(type) ? type->word->is_type_parameter : type->word->names_type);
}

/* What is declared before any bracket, or among a function's parameters, lasts as long as the declaration. */
static void mark_range(const struct declaration *declaration, size_t end)
{
    struct code_token *tokens = declaration->tokens, *first = &tokens[declaration->start];
    size_t ends[MAX_SCOPE_DEPTH] = {declaration->end}, depth = 0;
    for (size_t at = declaration->start; at < end; at++) {
        struct code_token *token = &tokens[at];
        while (depth > 0 && at >= ends[depth])
            depth--;
        if (token->partner > at && ++depth == MAX_SCOPE_DEPTH)
            return;
        if (token->partner > at) {
            const struct code_token *next = &tokens[token->partner + 1];
            bool has_block = token->mark == '(' && next->mark == '{';
            ends[depth] = at == declaration->parameters ? declaration->end : has_block ? next->partner : token->partner;
        }
        if (!code_token_is_name(token) || (token > first && token[-1].mark == 'S') ||
            (token[1].mark == 'S' && !token->word->is_type_parameter))
            continue;
        bool is_type = declares_type_parameter(first, token);
        /* One that is within an #if may not be there. */
        if (!is_in_scope(token) && token->branch == tokens[declaration->end - 1].branch && at != declaration->name &&
            (is_type || declares_variable(first, token)))
            open_scope(token->word, token, &tokens[ends[depth]], is_type);
        token->is_local = is_in_scope(token) || (token > first + 1 && is_member(token));
    }
}

void code_mark_locals(struct declaration *declaration)
{
    struct code_token *tokens = declaration->tokens;
    mark_range(declaration, declaration->members ? declaration->brace : declaration->end);
    for (const struct declaration *member = declaration->members; member; member = member->next)
        if (member->kind == DECLARES_VARIABLE && member->name != SIZE_MAX &&
            tokens[member->name].branch == tokens[declaration->end - 1].branch &&
            declares_variable(&tokens[member->start], &tokens[member->name]))
            open_scope(tokens[member->name].word, &tokens[declaration->brace], &tokens[declaration->end], false);
    for (struct declaration *member = declaration->members; member; member = member->next)
        code_mark_locals(member);
}
