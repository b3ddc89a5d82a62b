/* Turns callee<<<configuration>>>(arguments) into calls. */
#include "nvcc/host_steps.h"

static const size_t NOWHERE = SIZE_MAX;

static bool opens_launch(const struct code_token *tokens, size_t at)
{
    return tokens[at].mark == '<' && tokens[at + 1].mark == '<' && tokens[at + 2].mark == '<' &&
           !(at > 0 && code_token_is(&tokens[at - 1], "operator"));
}

static bool touches(const struct code_token *token, const char *marks_of_next)
{
    return code_token_has_mark(token + 1, marks_of_next) && token[1].start == token->end;
}

static bool may_open_arguments(const struct code_token *token)
{
    return token->mark == '<' && token[-1].word && !touches(token, "<=");
}

/* ---- The callee, from its end ---- */

static bool is_operand_name(const struct code_token *token)
{
    return code_token_is_name(token) &&
           !word_is_in(token->word, "if else for while do switch case return co_return co_yield and or not ");
}

/* The "<" for the ">" at `at`. No launch is compared with, so a "<" before the name is the real one. */
static size_t find_open_angle(const struct host_half *half, size_t at)
{
    const struct code_token *tokens = half->tokens;
    for (size_t depth = 0; at > 0 && !code_token_has_mark(&tokens[at], ";{(["); at--) {
        const struct code_token *token = &tokens[at];
        if (code_token_has_mark(token, ")]}"))
            at = half->notes[at].opener;
        else if (token->mark == '>' && !touches(token, "="))
            depth++;
        else if (may_open_arguments(token) && (depth -= depth > 0) == 0 && (at < 2 || token[-2].mark != '<'))
            return at;
        if (at == 0)
            break;
    }
    return NOWHERE;
}

/* Whether the token can end what a "(" or a "[" after it applies to. */
static bool ends_operand(const struct host_half *half, size_t at)
{
    const struct code_token *tokens = half->tokens;
    size_t open = half->notes[at].opener;
    if (tokens[at].mark == ')')
        return open == 0 || !word_is_in(tokens[open - 1].word, "if for while switch constexpr ");
    if (tokens[at].mark == ']')
        return tokens[open + 1].mark != '[';
    if (tokens[at].mark == '}')
        return tokens[at + 1].mark == '[' || tokens[at + 2].mark == ')';
    return tokens[at].mark == '>' || is_operand_name(&tokens[at]);
}

static bool ends_scope(const struct host_half *half, size_t at)
{
    const struct code_token *tokens = half->tokens;
    size_t open = half->notes[at].opener;
    return tokens[at].mark == '>' || is_operand_name(&tokens[at]) ||
           (tokens[at].mark == ')' && open > 0 && code_token_is(&tokens[open - 1], "decltype"));
}

/* The first token of the postfix expression that ends before `at`. */
static size_t find_callee(const struct host_half *half, size_t at)
{
    const struct code_token *tokens = half->tokens;
    while (at > 0) {
        const struct code_token *last = &tokens[at - 1];
        if (code_token_has_mark(last, ")]}")) {
            at = half->notes[at - 1].opener;
            bool is_braced = last->mark == '}';
            if (at > 0 && (is_braced || ends_operand(half, at - 1) || code_token_is(&tokens[at - 1], "decltype")))
                continue;
            return last->mark == ')' ? at : NOWHERE;
        }
        if (last->mark == '>' && (at = find_open_angle(half, at - 1)) == NOWHERE)
            break;
        if (!is_operand_name(&tokens[--at]) && !code_token_is(&tokens[at], "decltype"))
            break;
        at -= at > 0 && code_token_is(&tokens[at - 1], "template");
        if (at == 0 || !code_token_has_mark(&tokens[at - 1], "S."))
            return at;
        if (tokens[--at].mark == 'S' && (at == 0 || !ends_scope(half, at - 1)))
            return at;
    }
    return NOWHERE;
}

/* ---- The configuration ---- */

/* The first of the three ">" that end it. Those of f<A<B<int>>>(x) look the same, and so does a "<" that compares. */
static size_t find_close(const struct host_half *half, size_t at)
{
    const struct code_token *tokens = half->tokens;
    size_t found = NOWHERE, angles = 0;
    for (; at < half->file->count && !code_token_has_mark(&tokens[at], ";)]}") && !opens_launch(tokens, at);
         at = tokens[at].partner + 1) {
        const struct code_token *token = &tokens[at];
        angles += may_open_arguments(token);
        if (token->mark != '>' || touches(token, "="))
            continue;
        if (token[1].mark == '>' && token[2].mark == '>' && token[3].mark == '(') {
            found = at;
            if (angles == 0)
                break;
        }
        angles -= angles > 0;
    }
    return found;
}

/* It is written again after the configuration, on one line. */
static bool can_move(const struct code_token *tokens, size_t at, size_t end)
{
    for (; at < end; at++)
        if (tokens[at].blank || tokens[at].before ||
            memchr(tokens[at].start, '\n', (size_t)(tokens[at].end - tokens[at].start)))
            return false;
    return true;
}

static bool rewrite_launch(struct host_half *half, size_t open)
{
    struct code_token *tokens = half->tokens;
    size_t callee = find_callee(half, open), close = find_close(half, open + 3);
    if (callee == NOWHERE || !can_move(tokens, callee, open)) {
        host_half_refuse(half, open, "kiln cannot tell which kernel this launches");
        return false;
    }
    if (close == NOWHERE) {
        host_half_refuse(half, open, "this <<< has no >>> with arguments after it");
        return false;
    }
    const char *call =
        arena_printf(half->code->arena, ") ? (void)0 : %s", code_tokens_text(half->code, tokens, callee, open));
    code_tokens_blank(tokens, callee, open + 3, "(::__kiln::push(");
    code_tokens_blank(tokens, close, close + 3, call);
    tokens[tokens[close + 3].partner].replacement = "))";
    return true;
}

void host_half_rewrite_launches(struct host_half *half)
{
    for (size_t at = 0; at < half->file->count; at++)
        if (!half->tokens[at].blank && opens_launch(half->tokens, at) && !rewrite_launch(half, at))
            return;
}
