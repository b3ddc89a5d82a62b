/* Cuts a file into declarations, and tells what each declares. */
#include "nvcc/code.h"

enum { MAX_CLASS_DEPTH = 64 };

/* The tokens that declarations are cut from. The token at `limit` can be looked at. */
struct scope {
    struct code *code;
    struct code_token *tokens;
    size_t limit;
    struct declaration *owner;
    unsigned depth;
};

static void parse_scope(const struct scope *scope, size_t at, struct declaration **list);

/* The index after a token, or after the bracket that closes it. */
static size_t step(const struct code_token *tokens, size_t at, size_t limit)
{
    return at < limit && tokens[at].partner < limit ? tokens[at].partner + 1 : limit;
}

/* A "<" that compares must not swallow the next declaration. */
size_t code_skip_angles(const struct code_token *tokens, size_t at, size_t limit)
{
    for (size_t depth = 0; at < limit; at = step(tokens, at, limit)) {
        const struct code_token *token = &tokens[at];
        if (token->mark == ';' ||
            (token->mark == '{' && (token[-1].mark == ')' || word_is_in(token[-1].word, "const noexcept "))) ||
            (token->word && token->word->traits & TRAIT_DEVICE))
            return at;
        bool compares = token[1].mark == '=' && token[1].start == token->end;
        depth += token->mark == '<' && at > 0 && token[-1].word && token[1].mark != '<' && !compares;
        if (token->mark == '>' && !compares && depth-- <= 1)
            return at + 1;
    }
    return limit;
}

/* ---- One declaration ---- */

/* Where a "<" among them compares, as in enable_if<N < 4>, they are taken to end at the last ">". */
static size_t skip_arguments(const struct scope *scope, size_t at)
{
    const struct code_token *tokens = scope->tokens;
    size_t end = code_skip_angles(tokens, at, scope->limit), last = end;
    if (tokens[end - 1].mark == '>')
        return end;
    for (; at < end; at = step(tokens, at, end))
        last = tokens[at].mark == '>' ? at + 1 : last;
    return last;
}

static size_t parse_preamble(const struct scope *scope, struct declaration *made)
{
    const struct code_token *tokens = scope->tokens;
    size_t at = made->start;
    while (at + 1 < scope->limit) {
        if (code_token_is(&tokens[at], "template")) {
            made->is_instantiation = tokens[at + 1].mark != '<';
            made->is_special = tokens[at + 2].mark == '>';
            at = made->is_instantiation ? at + 1 : skip_arguments(scope, at + 1);
        } else if (code_token_is(&tokens[at], "extern") && tokens[at + 1].mark == '0') {
            at += 2;
        } else if (tokens[at].mark == '[' ||
                   (code_token_is(&tokens[at], "extern") && code_token_is(&tokens[at + 1], "template"))) {
            at = step(tokens, at, scope->limit);
        } else {
            break;
        }
    }
    return at;
}

/* A macro that is a declaration by itself, or several. Returns whether there is one. */
static bool parse_lone_macro(const struct scope *scope, struct declaration *made)
{
    bool with_torch = scope->code->torch.headers;
    size_t start = with_torch ? parse_preamble(scope, &(struct declaration){.start = made->start}) : made->start;
    if (!code_token_has_trait(&scope->tokens[start], TRAIT_STATEMENT))
        start = made->start;
    const struct code_token *tokens = scope->tokens, *first = &tokens[start];
    if (!first->word)
        return false;
    bool has_arguments = first[1].mark == '(';
    size_t end = step(tokens, start + has_arguments, scope->limit);
    bool is_constructor =
        scope->owner && scope->owner->name != SIZE_MAX && tokens[scope->owner->name].word == first->word;
    /* With no type before it, it cannot be a function. */
    bool is_call = has_arguments && code_token_is_name(first) && !is_constructor && !code_token_is(first, "main") &&
                   (tokens[end].mark == ';' || (!first->word->definitions && !scope->owner && tokens[end].word));
    /* As in FOR_EACH_TYPE(INSTANTIATE). */
    is_call |= has_arguments && first->word->definitions && first[2].word && first[2].word->traits & TRAIT_STATEMENT;
    /* PyTorch's pragmas for other compilers come to nothing. */
    is_call |= with_torch && has_arguments && first->word->definitions && first->word->definitions->count == 0 &&
               first->word->traits == (TRAIT_ATTRIBUTE | TRAIT_HIDDEN);
    if (!is_call && !(first->word->traits & TRAIT_STATEMENT) && !code_token_is(first, "_Pragma"))
        return false;

    made->kind = code_token_is(first, "static_assert") ? DECLARES_ASSERTION : DECLARES_UNKNOWN;
    made->end = end + (end < scope->limit && tokens[end].mark == ';');
    made->traits = first->word->traits;
    if (!first->word->definitions && !(made->traits & TRAIT_HIDDEN))
        made->traits |= TRAIT_STRUCTURE;
    for (size_t at = start + 2; at < end; at = step(tokens, at, end))
        made->traits |= tokens[at].word ? tokens[at].word->traits : 0;
    return true;
}

/* From the end of a function's parameters. */
static void parse_function_tail(const struct scope *scope, struct declaration *made, size_t at)
{
    const struct code_token *tokens = scope->tokens;
    made->kind = DECLARES_FUNCTION;
    made->parameters = at;
    for (; at < scope->limit && tokens[at].mark != ';'; at = step(tokens, at, scope->limit)) {
        const struct code_token *token = &tokens[at];
        if (token->word && !made->body)
            made->traits |= token->word->traits & (TRAIT_VIRTUAL | TRAIT_DEVICE);
        if (token->mark == '=' && (code_token_is(token + 1, "default") || code_token_is(token + 1, "delete")))
            made->is_defaulted = true;
        bool is_initialiser = made->body && (token[-1].word || token[-1].mark == '>');
        if (!made->body && (token->mark == ':' || token->mark == '{'))
            made->body = at;
        if (token->mark == '{' && !is_initialiser) {
            made->brace = at;
            made->end = step(tokens, at, scope->limit);
            while (made->end < scope->limit && code_token_is(&tokens[made->end], "catch"))
                made->end = step(tokens, step(tokens, made->end + 1, scope->limit), scope->limit);
            return;
        }
    }
    made->end = step(tokens, at, scope->limit);
}

/* Returns the index of the parameters. */
static size_t skip_operator(const struct scope *scope, size_t at)
{
    const struct code_token *tokens = scope->tokens;
    at = step(tokens, at + 1, scope->limit);
    while (at < scope->limit && tokens[at].mark != '(' && tokens[at].mark != ';')
        at = step(tokens, at, scope->limit);
    return at;
}

static void parse_class_body(const struct scope *scope, struct declaration *made, size_t brace)
{
    made->kind = DECLARES_TYPE;
    made->brace = brace;
    made->body = made->body ? made->body : brace;
    size_t close = step(scope->tokens, brace, scope->limit) - 1;
    if (!(made->traits & TRAIT_ENUM) && scope->depth < MAX_CLASS_DEPTH)
        parse_scope(&(struct scope){scope->code, scope->tokens, close, made, scope->depth + 1}, brace + 1,
                    &made->members);
}

/* The index of the name in "T (*name)(int)", "T (*const name[4])(int)" or "T (Class::*name)[2]"; or 0. */
static size_t pointer_name(const struct code_token *tokens, size_t open)
{
    size_t close = tokens[open].partner, at = open + 1;
    if (tokens[open].mark != '(' || tokens[close].mark != ')' || !code_token_has_mark(&tokens[close + 1], "(["))
        return 0;
    while (at + 1 < close && tokens[at].word && tokens[at + 1].mark == 'S')
        at += 2;
    if (!code_token_has_mark(&tokens[at], "*&"))
        return 0;
    while (at < close &&
           (tokens[at].mark == '*' || tokens[at].mark == '&' || code_token_has_trait(&tokens[at], TRAIT_KEYWORD)))
        at++;
    return at < close && code_token_is_name(&tokens[at]) && code_token_has_mark(&tokens[at + 1], ")[") ? at : 0;
}

static bool holds_parameters(const struct code_token *parenthesis)
{
    return !parenthesis[1].mark || strchr(").[S", parenthesis[1].mark);
}

/* Reads as far as a function's parameters, a class's body, an initialiser or the end, and returns that index. */
static size_t parse_head(const struct scope *scope, struct declaration *made, size_t *name_count)
{
    const struct code_token *tokens = scope->tokens;
    size_t at = made->specifiers;
    bool is_pointer = false; /* to a function, whose parameters follow */
    while (at < scope->limit && !(tokens[at].mark && strchr(";={,", tokens[at].mark))) {
        const struct code_token *token = &tokens[at];
        unsigned traits = token->word ? token->word->traits : 0;
        size_t next = step(tokens, at, scope->limit);
        made->traits |= traits;
        if (token->mark == '*')
            made->traits &= ~(unsigned)TRAIT_CONST;
        if (token->mark == ':' && made->traits & (TRAIT_CLASS | TRAIT_ENUM)) {
            for (made->body = at; at < scope->limit && tokens[at].mark != '{' && tokens[at].mark != ';';)
                at = tokens[at].mark == '<' ? code_skip_angles(tokens, at, scope->limit)
                                            : step(tokens, at, scope->limit);
            return at;
        }
        if (traits & TRAIT_ATTRIBUTE && token[1].mark == '(') {
            next = step(tokens, next, scope->limit);
        } else if (code_token_is_name(token) || code_token_is(token, "operator")) {
            made->name = at;
            made->is_qualified =
                at > made->start && (token[-1].mark == 'S' || (token[-1].mark == '~' && scope->depth == 0));
            *name_count += !made->is_qualified && !token->word->definitions;
            if ((made->is_operator = code_token_is(token, "operator")))
                return skip_operator(scope, at);
            if (token[1].mark == '<')
                next = skip_arguments(scope, next);
        } else if (pointer_name(tokens, at)) {
            made->name = pointer_name(tokens, at);
            is_pointer = true;
        } else if (token->mark == '(' && !is_pointer && made->name != SIZE_MAX && holds_parameters(token) &&
                   !(made->traits & TRAIT_ALIAS) && tokens[next].mark != '(') {
            return at;
        }
        at = next;
    }
    return at;
}

static void parse_declaration(const struct scope *scope, struct declaration *made)
{
    const struct code_token *tokens = scope->tokens;
    size_t name_count = 0;
    made->specifiers = parse_preamble(scope, made);
    size_t at = parse_head(scope, made, &name_count);
    bool is_class = made->traits & (TRAIT_CLASS | TRAIT_ENUM), has_name = made->name != SIZE_MAX;

    if (at < scope->limit && tokens[at].mark == '(') {
        parse_function_tail(scope, made, at);
        return;
    }
    if (is_class && at < scope->limit && tokens[at].mark == '{' &&
        (name_count < 2 || made->body || tokens[at].partner > at + 1))
        parse_class_body(scope, made, at);
    else if (made->traits & (TRAIT_ALIAS | TRAIT_STRUCTURE | TRAIT_FRIEND) || (is_class && name_count < 2) ||
             code_token_is(&tokens[made->specifiers], "concept"))
        made->kind = DECLARES_TYPE;
    if (made->traits & TRAIT_ALIAS && made->traits & TRAIT_STRUCTURE)
        made->kind = DECLARES_UNKNOWN;
    made->is_special |= has_name && made->specifiers > made->start && tokens[made->name + 1].mark == '<';

    /* Device code that a missing semicolon has run into stays, for NVRTC to explain. */
    for (bool has_value = false; at < scope->limit && tokens[at].mark != ';'; at = step(tokens, at, scope->limit)) {
        has_value |= tokens[at].mark == '=';
        if (tokens[at].word && !(has_value && tokens[at - 1].mark == ']'))
            made->traits |= tokens[at].word->traits & TRAIT_DEVICE;
        /* The body of a function whose head was not understood. */
        if (made->kind == DECLARES_VARIABLE && !has_value && tokens[at].mark == '{' && at > made->start &&
            tokens[at - 1].mark == ')' && !code_token_has_mark(&tokens[step(tokens, at, scope->limit)], ";,"))
            break;
    }
    made->end = step(tokens, at, scope->limit);
}

/* ---- A scope ---- */

/* Where the outermost namespace ends, and where it does if it is std. */
struct namespaces {
    size_t end, end_of_std;
};

/* Returns the index after what only opens, closes or labels a scope; or `at` if a declaration starts there. */
static size_t skip_structure(const struct scope *scope, size_t at, struct namespaces *open)
{
    const struct code_token *tokens = scope->tokens, *token = &tokens[at];
    if (token->mark == '}' || token->mark == ';' || token->mark == ' ')
        return at + 1;
    if (scope->owner)
        return token->word && token->word->traits & TRAIT_KEYWORD && token[1].mark == ':' && token->start[0] == 'p'
                   ? at + 2
                   : at;

    size_t end = at + code_token_is(token, "inline");
    if (code_token_is(&tokens[end], "namespace"))
        while (end < scope->limit && !(tokens[end].mark && strchr("{=;", tokens[end].mark)))
            end = step(tokens, end, scope->limit);
    else if (code_token_is(token, "extern") && token[1].mark == '0')
        end = at + 2;
    if (end == at || tokens[end].mark != '{')
        return at;
    if (!code_token_is(token, "extern") && at >= open->end)
        *open = (struct namespaces){tokens[end].partner,
                                    end == at + 2 && code_token_is(token + 1, "std") ? tokens[end].partner : 0};
    return end + 1;
}

static void parse_scope(const struct scope *scope, size_t at, struct declaration **list)
{
    struct namespaces open = {0};
    while (at < scope->limit) {
        size_t next = skip_structure(scope, at, &open);
        if (next > at) {
            at = next;
            continue;
        }
        struct declaration *made = arena_allocate(scope->code->arena, sizeof *made);
        if (!made)
            return;
        *made = (struct declaration){.tokens = scope->tokens,
                                     .start = at,
                                     .specifiers = at,
                                     .name = SIZE_MAX,
                                     .owner = scope->owner,
                                     .in_namespace = at < open.end,
                                     .in_std = at < open.end_of_std};
        if (!parse_lone_macro(scope, made))
            parse_declaration(scope, made);
        made->body = made->brace ? made->body : made->end;
        made->brace = made->brace ? made->brace : made->end;
        LL_PREPEND(*list, made);
        at = made->end;
    }
}

void code_parse(struct code *code, const struct code_file *file)
{
    const struct declaration *earlier = code->declarations;
    parse_scope(&(struct scope){code, file->tokens, file->count, NULL, 0}, 0, &code->declarations);
    for (struct declaration *made = code->declarations; made != earlier; made = made->next) {
        made->is_torchs = file->found.is_torchs;
        made->is_users = file->found.is_users && !made->is_torchs;
    }
}

struct declaration *code_parse_members(struct code *code, struct code_token *tokens, size_t name, size_t brace)
{
    struct declaration owner = {.tokens = tokens, .name = name}, *members = NULL;
    parse_scope(&(struct scope){code, tokens, tokens[brace].partner, &owner, MAX_CLASS_DEPTH}, brace + 1, &members);
    for (struct declaration *member = members; member; member = member->next)
        member->owner = NULL;
    return members;
}

/* ---- Names ---- */

/* Visits the name in each declarator, or each enumerator, between two indices. */
static void visit_declarators(struct code *code, struct declaration *declaration, size_t at, size_t end,
                              name_visitor *visitor)
{
    const struct code_token *tokens = declaration->tokens;
    bool in_initialiser = false;
    while (at < end) {
        const struct code_token *token = &tokens[at];
        bool is_last = !token[1].word || token[1].word->traits & TRAIT_ATTRIBUTE;
        if (!in_initialiser && code_token_is_name(token) && is_last && !pointer_name(tokens, at + 1) &&
            !(token[1].mark && strchr("S*&<", token[1].mark)))
            visitor(code, declaration, token->word);
        in_initialiser = token->mark == '=' || (in_initialiser && token->mark != ',');
        /* A pointer to a function or an array has its name within parentheses. */
        bool enters = token->mark == '(' && tokens[step(tokens, at, end)].mark != ';' && !in_initialiser &&
                      !(at > declaration->start && token[-1].word && token[-1].word->traits & TRAIT_ATTRIBUTE) &&
                      tokens[step(tokens, at, end)].mark != ',' && !tokens[step(tokens, at, end)].word;
        at = token->mark == '<' && !in_initialiser ? code_skip_angles(tokens, at, end)
             : enters                              ? at + 1
                                                   : step(tokens, at, end);
    }
}

void code_visit_names(struct code *code, struct declaration *declaration, name_visitor *visitor)
{
    size_t after_body = step(declaration->tokens, declaration->brace, declaration->end);
    if (declaration->name != SIZE_MAX)
        visitor(code, declaration, declaration->tokens[declaration->name].word);
    if (declaration->kind != DECLARES_VARIABLE && declaration->kind != DECLARES_TYPE)
        return;
    if (declaration->brace == declaration->end)
        visit_declarators(code, declaration, declaration->specifiers, declaration->end, visitor);
    else if (declaration->traits & (TRAIT_ALIAS | TRAIT_CONST | TRAIT_CONSTEXPR))
        visit_declarators(code, declaration, after_body, declaration->end, visitor);
    if (declaration->traits & TRAIT_ENUM)
        visit_declarators(code, declaration, declaration->brace + 1, after_body - 1, visitor);
}
