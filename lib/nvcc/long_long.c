/* Finds code that takes int64_t for long long, as NVRTC lets it and nvcc does not.
 *
 * It goes by spelling, so a name counts only if all its declarations agree. What it misses is a compile error. */
#include "nvcc/code.h"

/* What a declaration's pointer points to. A word has the bits of all its declarations. */
enum { TO_INT64 = 1, TO_LONG_LONG = 2, TO_OTHER = 4 };

#define QUALIFIERS "const volatile __restrict* "

static bool differ(unsigned a, unsigned b)
{
    return (a | b) == (TO_INT64 | TO_LONG_LONG) && (a ^ b) == (TO_INT64 | TO_LONG_LONG);
}

/* For the type that ends before that index. 0 if no type does. */
static unsigned pointee_before(const struct code_token *tokens, size_t end)
{
    size_t stars = 0, longs = 0;
    for (; end > 0 && (tokens[end - 1].mark == '*' || word_is_in(tokens[end - 1].word, QUALIFIERS)); end--)
        stars += tokens[end - 1].mark == '*';
    if (end == 0 ||
        (tokens[end - 1].word ? word_is_in(tokens[end - 1].word, "return else ") : tokens[end - 1].mark != '>'))
        return 0;
    const struct word *last = tokens[end - 1].word;
    for (; end > 0 && word_is_in(tokens[end - 1].word, "long int signed unsigned "); end--)
        longs += code_token_is(&tokens[end - 1], "long");
    bool is_int64 = last && word_is_in(last, "int64_t uint64_t ") && !last->is_declared && !last->is_users_macro;
    return stars != 1 ? TO_OTHER : longs == 2 ? TO_LONG_LONG : is_int64 ? TO_INT64 : TO_OTHER;
}

static void note_pointers(struct code *code, struct code_token *tokens, size_t count, void *unused)
{
    (void)code, (void)unused;
    for (size_t at = 1; at < count; at++) {
        if (!code_token_is_name(&tokens[at]))
            continue;
        unsigned pointee = pointee_before(tokens, at);
        /* An array, a function, a reference, or a later name of one declaration. */
        bool is_other = pointee ? code_token_has_mark(&tokens[at + 1], "[(")
                                : (tokens[at - 1].mark == '&' && at > 1 && tokens[at - 2].word) ||
                                      (tokens[at - 1].mark == '*' && at > 1 && tokens[at - 2].mark == ',' &&
                                       tokens[at + 1].mark == '=');
        tokens[at].word->pointees |= is_other ? TO_OTHER : pointee;
    }
}

/* For "p", "p + i", "&p[i]" and "(T *)p". 0 for any other expression. */
static unsigned pointee_of(const struct code_token *tokens, size_t at)
{
    if (tokens[at].mark == '(' && tokens[at].partner > at + 1) {
        const struct code_token *operand = &tokens[tokens[at].partner + 1];
        bool is_cast = operand[-2].mark == '*' && operand->word && code_token_has_mark(operand + 1, ",);");
        return is_cast ? pointee_before(tokens, tokens[at].partner) : 0;
    }
    bool is_address = tokens[at].mark == '&';
    const struct code_token *name = &tokens[at + is_address];
    if (!code_token_is_name(name) || name->word->definitions || (is_address && name[1].mark != '['))
        return 0;
    const struct code_token *after = is_address ? &tokens[name[1].partner + 1] : name + 1;
    return code_token_has_mark(after, ",);") || (after->mark == '+' && after[1].mark != '+') ? name->word->pointees : 0;
}

static size_t next_in_list(const struct code_token *tokens, size_t at, size_t close)
{
    while (at < close && tokens[at].mark != ',')
        at = tokens[at].mark == '<' ? close : tokens[at].partner + 1;
    return at + 1;
}

static bool passes_another(const struct declaration *function, const struct code_token *tokens, size_t open)
{
    const struct code_token *own = function->tokens;
    size_t parameter = function->parameters + 1, end = own[function->parameters].partner, close = tokens[open].partner;
    for (size_t at = open + 1; at < close && parameter < end; at = next_in_list(tokens, at, close)) {
        parameter = next_in_list(own, parameter, end);
        if (parameter - 1 <= end && code_token_is_name(&own[parameter - 2]) &&
            differ(pointee_before(own, parameter - 2), pointee_of(tokens, at)))
            return true;
    }
    return false;
}

static bool mixes_in(const struct declaration *function)
{
    const struct code_token *tokens = function->tokens;
    for (size_t at = function->brace + 1; at + 2 < function->end; at++) {
        const struct word *word = tokens[at].word;
        if (!code_token_is_name(&tokens[at]) || !tokens[at].is_certain || word->definitions)
            continue;
        if (tokens[at + 1].mark == '=' && differ(pointee_before(tokens, at), pointee_of(tokens, at + 2)))
            return true;
        if (tokens[at + 1].mark == '(' && word->only_function && !tokens[at].is_local &&
            !code_token_has_mark(&tokens[at - 1], ".S") && passes_another(word->only_function, tokens, at + 1))
            return true;
    }
    return false;
}

static void note_functions(struct declaration *list, bool is_first_pass)
{
    for (struct declaration *each = list; each; each = each->next) {
        struct word *name = each->kind == DECLARES_FUNCTION ? declaration_name(each) : NULL;
        if (name && is_first_pass)
            name->only_function = each;
        else if (name && (name->only_function != each || each->owner || word_is_in(name, "atomic* __* ")))
            name->only_function = NULL;
        note_functions(each->members, is_first_pass);
    }
}

bool code_mixes_long_long(struct code *code)
{
    if (!code_uses(code, "long") || !(code_uses(code, "int64_t") || code_uses(code, "uint64_t")))
        return false;
    code_visit_tokens(code, note_pointers, NULL);
    note_functions(code->declarations, true);
    note_functions(code->declarations, false);
    for (const struct declaration *each = code->declarations; each; each = each->next)
        if (each->kind == DECLARES_FUNCTION && each->is_users && mixes_in(each))
            return true;
    return false;
}
