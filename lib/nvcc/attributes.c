/* Reads the attributes that change a layout, in any spelling. */
#include "nvcc/code.h"

static const struct directive *sole_definition(struct code *code, struct word *word, void *unused)
{
    const struct directive *definition = word->definitions;
    (void)code, (void)unused;
    if (!definition || definition->next_definition)
        return NULL;
    return definition->is_certain || !macro_may_be_nvidias(word) ? definition : NULL;
}

const char *attributes_expand(struct code *code, const struct code_token *tokens, size_t at, size_t end)
{
    const char *text = code_tokens_text(code, tokens, at, end);
    struct buffer expanded = {0};
    code_expand(code, text, text + strlen(text), sole_definition, NULL, &expanded);
    text = arena_take(code->arena, &expanded);
    return text ? text : "";
}

static bool is_attribute(struct token token, const char *name)
{
    size_t size = (size_t)(token.end - token.start), dashes = string_starts_with(token.start, "__") ? 2 : 0;
    return size == strlen(name) + 2 * dashes && string_starts_with(token.start + dashes, name);
}

static const char *argument_after(struct code *code, struct token name)
{
    struct token open = token_after(name), token = open;
    for (long depth = token_is(open, "("); depth > 0 && token.kind != TOKEN_END;) {
        token = token_after(token);
        depth += token_is(token, "(") - token_is(token, ")");
    }
    return token.start > open.start ? arena_copy(code->arena, open.end, (size_t)(token.start - open.end)) : NULL;
}

struct attributes attributes_in(struct code *code, const struct code_token *tokens, size_t at, size_t end)
{
    struct attributes found = {0};
    bool may_have_some = false, in_brackets = false, is_gnu = false;
    for (size_t i = at; i < end; i++)
        may_have_some |= code_token_has_trait(&tokens[i], TRAIT_LAYOUT);
    long depth = 0, list_depth = -1; /* of parentheses, and of those that hold the attributes' names */
    const char *text = may_have_some ? attributes_expand(code, tokens, at, end) : "";
    for (struct token token = token_at(text); token.kind != TOKEN_END; token = token_after(token)) {
        depth += token_is(token, "(") - token_is(token, ")");
        if (token_is(token, "__attribute__") || token_is(token, "__attribute")) {
            list_depth = depth + 2;
            is_gnu = true;
        } else if (token_is(token, "[") && token_is(token_after(token), "[")) {
            list_depth = depth;
            in_brackets = true;
            is_gnu = false;
        } else if (in_brackets ? token_is(token, "]") : token_is(token, ")") && depth < list_depth) {
            list_depth = -1;
            in_brackets = false;
        }
        if (token.kind != TOKEN_WORD)
            continue;
        const struct word *word = code_word(code, token.start, (size_t)(token.end - token.start));
        found.is_unsure |= word && word->definitions && word->traits & TRAIT_LAYOUT;
        found.has_alignas |= word_is_in(word, "alignas CUTE_ALIGNAS ");
        if (depth != list_depth)
            continue;
        bool packs = is_gnu && is_attribute(token, "packed"), aligns = is_gnu && is_attribute(token, "aligned");
        is_gnu |= is_attribute(token, "gnu");
        found.is_packed |= packs;
        found.aligned_count += aligns;
        found.alignment = aligns ? argument_after(code, token) : found.alignment;
        found.may_overlap |= in_brackets && is_attribute(token, "no_unique_address");
        found.has_brackets |= in_brackets && (packs || aligns);
    }
    return found;
}

static bool is_empty_macro(const struct word *word)
{
    const struct directive *definition = word ? word->definitions : NULL;
    while (definition && definition->count == 0)
        definition = definition->next_definition;
    return word && word->definitions && !definition;
}

size_t attributes_skip(const struct code_token *tokens, size_t at, size_t end)
{
    while (at < end) {
        const struct code_token *token = &tokens[at];
        const struct word *word = token->word;
        if (token->mark == '[' && token[1].mark == '[')
            at = token->partner + 1;
        else if ((code_token_has_trait(token, TRAIT_ATTRIBUTE) || is_empty_macro(word)) &&
                 !code_token_has_trait(token, TRAIT_CLASS | TRAIT_ENUM | TRAIT_STATEMENT) &&
                 !word_is_in(word, "decltype __typeof* noexcept throw requires explicit sizeof "))
            at = (token[1].mark == '(' &&
                          (!word->definitions || word->definitions->parameters || word->traits & TRAIT_KEYWORD)
                      ? token[1].partner
                      : at) +
                 1;
        else
            break;
    }
    return at < end ? at : end;
}

/* ---- [[gnu::...]] ---- */

static bool is_gnu_scope(const struct code_token *token)
{
    return word_is_in(token->word, "gnu __gnu__ ");
}

/* Returns the GNU attributes that change a layout, and takes them out of the list. */
static const char *take_from_list(struct code *code, struct code_token *tokens, size_t at, size_t end)
{
    bool all_are_gnu = code_token_is(&tokens[at], "using") && is_gnu_scope(&tokens[at + 1]);
    struct buffer taken = {0};
    for (at += all_are_gnu ? 3 : 0; at < end; at++) {
        size_t start = at, name = at + (is_gnu_scope(&tokens[at]) && tokens[at + 1].mark == 'S' ? 2 : 0);
        while (at < end && tokens[at].mark != ',')
            at = tokens[at].partner + 1;
        if (name < end && at <= end && (all_are_gnu || name > start) &&
            word_is_in(tokens[name].word,
                       "packed __packed__ aligned __aligned__ mode __mode__ vector_size __vector_size__ ")) {
            buffer_printf(&taken, "%s%s", taken.size ? ", " : "", code_tokens_text(code, tokens, name, at));
            code_tokens_replace(tokens, start, at, " ");
        }
    }
    return arena_take(code->arena, &taken);
}

void attributes_respell(struct code *code, struct code_token *tokens, size_t count)
{
    for (size_t at = 0; at + 1 < count; at++) {
        struct code_token *token = &tokens[at];
        if (word_is_in(token->word, "vector_size __vector_size__ ") && token[1].mark == '(' && at > 0 &&
            !token->is_idle &&
            (token[-1].mark == 'S' ? at > 1 && is_gnu_scope(token - 2)
                                   : at > 1 && token[-1].mark == '(' && token[-2].mark == '('))
            token->replacement = "aligned(" REFUSAL("vector_size") "), aligned";
    }
    for (size_t at = 0; at + 1 < count; at++) {
        size_t close = tokens[at + 1].partner;
        if (tokens[at].mark != '[' || tokens[at + 1].mark != '[' || tokens[at].blank || close + 1 >= count)
            continue;
        const char *taken = take_from_list(code, tokens, at + 2, close);
        if (taken && taken[0])
            tokens[close + 1].replacement = arena_printf(code->arena, "] __attribute__((%s)) ", taken);
        at = close;
    }
}
