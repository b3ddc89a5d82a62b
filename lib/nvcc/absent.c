/* Puts dummies in host signatures for the types and the default arguments that are left out. */
#include "nvcc/code.h"

static bool starts_absent_type(const struct code_token *token)
{
    static const char types[] =
        "vector string wstring basic_* list deque map multimap set multiset queue priority_queue stack unordered_* "
        "valarray shared_ptr unique_ptr weak_ptr function ostream istream iostream fstream ifstream ofstream "
        "stringstream istringstream ostringstream mt19937* default_random_engine random_device thread mutex future "
        "uniform_* normal_distribution regex any exception runtime_error filesystem device_vector host_vector ";
    if (!token->word || token->word->definitions)
        return false;
    bool is_qualified = token[1].mark == 'S' && token[2].word;
    if (is_qualified && (code_token_is(token, "std") || code_token_is(token, "thrust")))
        return word_list_has(types, token[2].word->text, token[2].word->hh.keylen);
    if (token->word->names_other || token->is_local)
        return false;
    if (is_qualified && word_list_has("at c10 torch pybind11 ", token->word->text, token->word->hh.keylen))
        return true;
    return (token[1].word || code_token_has_mark(token + 1, "<&*S")) &&
           word_list_has(types, token->word->text, token->word->hh.keylen);
}

static size_t find_absent_type(const struct declaration *declaration, size_t at, size_t end)
{
    const struct code_token *tokens = declaration->tokens;
    while (at < end && (tokens[at].blank || at == declaration->name || !starts_absent_type(&tokens[at]) ||
                        (at > declaration->start && code_token_has_mark(&tokens[at - 1], "S."))))
        at++;
    return at;
}

struct word *code_absent_type(const struct declaration *declaration, size_t end)
{
    const struct code_token *token = &declaration->tokens[find_absent_type(declaration, declaration->start, end)];
    return token == &declaration->tokens[end] ? NULL : token[1].mark == 'S' ? token[2].word : token->word;
}

static void replace_default_arguments(struct declaration *function)
{
    struct code_token *tokens = function->tokens;
    size_t close = tokens[function->parameters].partner, value = 0;
    for (size_t at = function->parameters + 1; at <= close;) {
        if (value && (at == close || tokens[at].mark == ',')) {
            code_tokens_blank(tokens, value, at, "__kiln_default ");
            value = 0;
        } else if (!value && tokens[at].mark == '=') {
            value = at + 1;
        }
        bool has_angles = at < close && tokens[at].mark == '<' && tokens[at - 1].word && tokens[at + 1].mark != '<';
        at = has_angles ? code_skip_angles(tokens, at, close) : tokens[at].partner + 1;
    }
}

/* One spelling gives one type, so that overloads stay apart and an override still matches. */
static size_t replace_type(struct code *code, struct code_token *tokens, size_t start, size_t limit)
{
    size_t end = start;
    do {
        end += end == start ? 1 : 2;
        if (end < limit && tokens[end].mark == '<')
            end = code_skip_angles(tokens, end, limit);
    } while (end + 1 < limit && tokens[end].mark == 'S' && tokens[end + 1].word);

    unsigned spelling = 0;
    for (const struct code_token *token = &tokens[start]; token < &tokens[end]; token++)
        if (token->mark != 'S' && !code_token_is(token, "std"))
            spelling = spelling * 31 + (token->word ? token->word->hh.hashv : (unsigned char)*token->start);
    /* An incomplete type can have a default argument only by reference. */
    bool has_default = tokens[end + (tokens[end].word != NULL)].mark == '=';
    if (start > 0 && code_token_is(&tokens[start - 1], "typename"))
        start--;
    const char *before = tokens[start].before ? tokens[start].before : "";
    code_tokens_blank(tokens, start, end,
                      arena_printf(code->arena, "%s__kiln_absent(%u) %s", before, spelling, has_default ? "&" : ""));
    return end;
}

void code_replace_absent(struct code *code, struct declaration *declaration)
{
    const struct code_token *first = &declaration->tokens[declaration->specifiers];
    if (code_token_is(first, "using") && (!first[1].word || first[2].mark != '='))
        return;
    if (declaration->parameters)
        replace_default_arguments(declaration);
    size_t end = declaration->body;
    for (size_t at = declaration->specifiers; (at = find_absent_type(declaration, at, end)) < end;)
        at = replace_type(code, declaration->tokens, at, end);
}
