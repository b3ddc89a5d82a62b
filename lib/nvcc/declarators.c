/* Finds the name in a declarator, or the place for one, without knowing which words are types. */
#include "nvcc/host_steps.h"

enum { MAX_COMPARISONS = 16 };

static bool is_type_keyword(const struct code_token *token)
{
    return word_is_in(token->word, "void bool char short int long float double signed unsigned auto wchar_t char8_t "
                                   "char16_t char32_t __int128 __signed__ _Complex __complex__ ");
}

static bool is_plain_name(const struct code_token *token)
{
    return code_token_is_name(token) && !word_is_in(token->word, "register constinit __volatile __volatile__ ");
}

/* The index after a name with its scopes and their arguments. In "A::*", that of the star. */
static size_t skip_name(const struct code_token *tokens, size_t at, size_t limit)
{
    for (at += tokens[at].mark == 'S'; at < limit && tokens[at].word; at++) {
        at += code_token_is(&tokens[at], "template") + 1;
        if (at < limit && tokens[at].mark == '<')
            at = code_skip_angles(tokens, at, limit);
        if (at >= limit || tokens[at].mark != 'S')
            break;
    }
    return at < limit ? at : limit;
}

/* Whether the parenthesis is around a part of the declarator, and not around a function's parameters. */
static bool groups(const struct code_token *tokens, size_t open)
{
    size_t at = attributes_skip(tokens, open + 1, tokens[open].partner);
    size_t after = skip_name(tokens, at, tokens[open].partner);
    return code_token_has_mark(&tokens[after], "*&") && (after == at || tokens[after - 1].mark == 'S');
}

/* Returns the index after the name. */
static size_t find_name(const struct code_token *tokens, size_t at, size_t limit, bool has_type, struct declarator *out)
{
    while ((at = attributes_skip(tokens, at, limit)) < limit) {
        const struct code_token *token = &tokens[at];
        if (word_is_in(token->word, "decltype typeof __typeof __typeof__ __decltype ") && token[1].mark == '(') {
            at = token[1].partner + 1;
            at = tokens[at].mark == 'S' ? skip_name(tokens, at, limit) : at;
            has_type = true;
        } else if (is_type_keyword(token)) {
            at++;
            has_type = true;
        } else if (is_plain_name(token) || token->mark == 'S') {
            size_t after = skip_name(tokens, at, limit);
            if (has_type && tokens[after - 1].mark != 'S') {
                out->name = after - 1;
                out->has_name = true;
                out->is_unsure |= after > at + 1;
                return after;
            }
            at = after;
            has_type = true;
        } else if (token->word || code_token_has_mark(token, "*&.") || (token->mark == '(' && groups(tokens, at))) {
            out->is_pack |= token->mark == '.';
            at++;
        } else {
            out->is_unsure |= token->mark == '(' && (token[1].mark == '(' || is_plain_name(token + 1));
            break;
        }
    }
    return out->name = at;
}

static bool assigns(const struct code_token *token)
{
    return token->mark == '=' && token[1].mark != '=' && !code_token_has_mark(token - 1, "=!<") &&
           !(token[-1].mark == '>' && token[-1].end == token->start);
}

/* In a value, a "<" compares if nothing closes it before the next value. Each such costs a search, so few are taken. */
static size_t skip_value(const struct code_token *tokens, size_t at, size_t limit, struct declarator *out)
{
    while (at < limit && !code_token_has_mark(&tokens[at], ",="))
        at = tokens[at].partner + 1;
    if (at >= limit || tokens[at].mark == ',')
        return at < limit ? at : limit;
    size_t bound = ++at;
    while (bound < limit && !assigns(&tokens[bound]))
        bound = tokens[bound].partner + 1;
    for (unsigned comparisons = 0; at < limit && tokens[at].mark != ',';) {
        const struct code_token *token = &tokens[at];
        size_t next = token->partner + 1;
        if (token->mark == '<' && token[-1].word && !code_token_has_mark(token + 1, "<=") && !out->is_unsure) {
            size_t after = code_skip_angles(tokens, at, bound);
            if (after > at && tokens[after - 1].mark == '>')
                next = after;
            else
                out->is_unsure = ++comparisons > MAX_COMPARISONS;
        }
        at = next;
    }
    return at < limit ? at : limit;
}

struct declarator declarator_read(const struct code_token *tokens, size_t at, size_t limit, bool has_type)
{
    struct declarator made = {0};
    at = find_name(tokens, at, limit, has_type, &made);
    /* After a name, a parenthesis holds a variable's value, or else the parameters of a parameter. */
    bool is_called = made.has_name && at < limit && tokens[at].mark == '(';
    while (!is_called && at < limit && !code_token_has_mark(&tokens[at], ",={"))
        at = tokens[at].partner + 1;
    made.value = at < limit ? at : limit;
    made.end = skip_value(tokens, made.value, limit, &made);
    return made;
}
