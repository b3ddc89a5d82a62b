/* nvcc's front end is in GNU mode, and NVRTC's cannot be. This imitates what a few tokens can, and has the rest refused
 * by name. include/__nvcc/gnu.cuh has what a macro can. */
#include "nvcc/code.h"

#include "options/options.h"

/* ---- Expressions ---- */

static bool starts_operand(const struct code_token *tokens, size_t at)
{
    return at == 0 || code_token_is(&tokens[at - 1], "return") ||
           (code_token_has_mark(&tokens[at - 1], "=(,?:{") && !(at > 1 && code_token_is(&tokens[at - 2], "operator")));
}

static bool holds_statement(const struct code_token *tokens, size_t brace)
{
    for (size_t at = brace + 1; at < tokens[brace].partner; at = tokens[at].partner + 1)
        if (tokens[at].mark == ';')
            return true;
    return false;
}

static void mend_parenthesis(struct code_token *tokens, size_t at)
{
    struct code_token *token = &tokens[at];
    bool follows_macro =
        at > 0 && token[-1].word && token[-1].word->definitions && !code_token_has_trait(token - 1, TRAIT_KEYWORD);
    if (token[1].mark == '{' && token[1].partner + 1 == token->partner && holds_statement(tokens, at + 1) &&
        !follows_macro && (at == 0 || !token[-1].word || word_is_in(token[-1].word, "return __extension__ ")) &&
        token[1].branch == tokens[token->partner].branch)
        code_tokens_replace(tokens, at + 1, token->partner, REFUSAL("statement_expression"));

    /* A compound literal, as in (float2){1, 2}. */
    size_t name = at + 1 + code_token_is(token + 1, "struct");
    if (token->partner == name + 1 && code_token_is_name(&tokens[name]) && tokens[name + 2].mark == '{' &&
        starts_operand(tokens, at) && !holds_statement(tokens, name + 2)) {
        code_tokens_replace(tokens, at, name, " ");
        tokens[name + 1].replacement = " ";
    }
}

/* In device code, a lambda is the device's without saying so. */
static void mend_lambda(struct code_token *tokens, size_t open, size_t count)
{
    size_t at = tokens[open].partner + 1, end = at;
    if (tokens[open + 1].mark == '[' ||
        (open > 0 && (code_token_has_mark(&tokens[open - 1], "[])") ||
                      (tokens[open - 1].word && !code_token_is(&tokens[open - 1], "return")))))
        return;
    while (end < count && code_token_has_trait(&tokens[end], TRAIT_DEVICE | TRAIT_HOST))
        end++;
    if (end == count || code_token_has_mark(&tokens[end], "({<"))
        code_tokens_replace(tokens, at, end, " ");
}

static bool is_flexible_array(const struct code_token *tokens, size_t at)
{
    if (at < 2 || tokens[at + 1].mark != ']' || tokens[at + 2].mark != ';' || tokens[at + 3].mark != '}' ||
        !tokens[at - 1].word)
        return false;
    for (; at > 0 && !code_token_has_mark(&tokens[at - 1], ";{}"); at--)
        if (word_is_in(tokens[at - 1].word, "extern static typedef using ") ||
            code_token_has_trait(&tokens[at - 1], TRAIT_DEVICE))
            return false;
    return true;
}

static const char *without_escape_e(struct code *code, const struct code_token *literal)
{
    struct buffer text = {0};
    for (const char *at = literal->start; at < literal->end; at++) {
        bool escapes = *at == '\\' && at + 1 < literal->end;
        if (escapes && at[1] == 'e')
            buffer_append(&text, "\\033", 4);
        else if (!escapes || at[1] != '\n')
            buffer_append(&text, at, 1 + escapes);
        at += escapes;
    }
    return arena_take(code->arena, &text);
}

static void mend_tokens(struct code *code, struct code_token *tokens, size_t count, void *unused)
{
    bool lacks_designators =
        options_standard(code->request->options) != 0 && options_standard(code->request->options) < 202002;
    (void)unused;
    for (size_t at = 0; at < count; at++) {
        struct code_token *token = &tokens[at];
        size_t size = (size_t)(token->end - token->start), left = count - at;
        if (token->blank || token->replacement)
            continue;
        if (token->mark == '(')
            mend_parenthesis(tokens, at);
        if (token->mark == '[')
            mend_lambda(tokens, at, count);
        if (token->mark == '[' && left > 3 && is_flexible_array(tokens, at))
            token->replacement = "[" REFUSAL("flexible_array");
        if (token->mark == '?' && token[1].mark == ':')
            token->replacement = "? " REFUSAL("omitted_operand");
        if (lacks_designators && token->mark == '{' && left > 3 && *token[1].start == '.' && token[2].word &&
            token[3].mark == '=' && token[1].branch == tokens[token->partner].branch)
            code_tokens_replace(tokens, at + 1, token->partner, REFUSAL("designator"));
        if (code->dialect == DIALECT_NVCC && strchr("'\"", *token->start) && memmem(token->start, size, "\\e", 2))
            token->replacement = without_escape_e(code, token);
    }
}

/* ---- Directives ---- */

/* The answer decides a layout, which members.c then checks. */
static void mend_has_attribute(struct code_token *tokens, size_t count)
{
    for (size_t at = 0; at + 3 < count; at++) {
        size_t close = tokens[at + 1].partner;
        if (tokens[at].word && tokens[at + 1].mark == '(' && code_token_has_trait(&tokens[close - 1], TRAIT_LAYOUT) &&
            strcasestr(tokens[at].word->text, "cpp_attribute") &&
            (close == at + 3 ? strstr(tokens[close - 1].word->text, "no_unique") != NULL
                             : word_is_in(tokens[at + 2].word, "gnu __gnu__ ")))
            code_tokens_replace(tokens, at, close + 1, close == at + 3 ? "201803L" : "1");
    }
}

static void mend_directives(struct code *code, const struct code_file *file)
{
    mend_has_attribute(file->tokens, file->count);
    for (struct directive *directive = file->directives; directive; directive = directive->next) {
        struct code_token *tokens = directive->tokens;
        mend_has_attribute(tokens, directive->count);
        if (directive->popped)
            pushed_macro_write_pop(code, directive);
        /* nvcc preprocesses in a pass of its own, and so reads such an expansion as a directive. */
        if (directive->kind == DIRECTIVE_DEFINE && !directive->parameters && tokens[0].mark == '#' &&
            code_token_is(&tokens[1], "pragma")) {
            const char *words = code_tokens_text(code, tokens, 2, directive->count);
            code_tokens_replace(tokens, 0, directive->count, arena_printf(code->arena, "__kiln_pragma(%s)", words));
            code->has_pragma_macros = true;
        }
    }
}

/* Each use can be numbered only if all stand in the open, in one file. Else NVRTC says that it lacks the macro. */
static void number_counters(struct code *code)
{
    const struct word *counter = code_find_word(code, "__COUNTER__");
    const struct code_file *only = NULL;
    for (const struct code_file *file = code->files; counter && file; file = file->next) {
        for (const struct directive *directive = file->directives; directive; directive = directive->next)
            for (size_t i = 0; i < directive->count; i++)
                if (directive->tokens[i].word == counter)
                    return;
        for (size_t at = 0; at < file->count; at++) {
            if (file->tokens[at].word == counter &&
                (!file->tokens[at].is_certain || (only && only != file) ||
                 (file != code->main && !file->has_guard && !file->once.state.kind)))
                return;
            only = file->tokens[at].word == counter ? file : only;
        }
    }
    for (size_t at = 0, next = 0; only && !counter->is_users_macro && at < only->count; at++)
        if (only->tokens[at].word == counter)
            only->tokens[at].replacement = arena_printf(code->arena, "%zu", next++);
}

/* ---- Constants ---- */

static bool is_floating(const struct word *word, unsigned depth)
{
    enum { MAX_DEPTH = 8 };
    const struct directive *macro = word ? word->definitions : NULL;
    if (macro && macro->count == 1 && depth < MAX_DEPTH)
        return is_floating(macro->tokens[0].word, depth + 1);
    return word_is_in(word, "float double float_t double_t ") ||
           (word && word->alias_of && strcmp(word->alias_of, FLOATING_TYPE) == 0);
}

/* GNU mode computes one const float from another, and takes one as the value of a device's variable. */
static void mend_constant(const struct declaration *declaration)
{
    struct code_token *tokens = declaration->tokens, *qualifier = NULL;
    bool has_type = false, has_value = false;
    if (declaration->kind != DECLARES_VARIABLE || declaration->name == SIZE_MAX || !declaration->is_users ||
        declaration->is_qualified ||
        (declaration->traits & (TRAIT_CONST | TRAIT_CONSTEXPR | TRAIT_DEVICE)) != TRAIT_CONST)
        return;
    for (size_t at = declaration->start; at < declaration->name; at++) {
        qualifier = code_token_is(&tokens[at], "const") ? &tokens[at] : qualifier;
        has_type |= is_floating(tokens[at].word, 0);
        if (!tokens[at].word || word_is_in(tokens[at].word, "extern volatile "))
            return;
    }
    for (size_t at = declaration->name; at < declaration->end; at++)
        has_value |= code_token_has_mark(&tokens[at], "={(");
    if (qualifier && has_type && has_value)
        qualifier->replacement = "constexpr";
}

/* A kernel that reads the version of the host's compiler would hold a guess. */
static void refuse_versions(struct code *code, struct code_token *tokens, size_t count, void *unused)
{
    (void)unused;
    for (struct code_token *token = tokens; token < tokens + count; token++)
        if (token->is_certain && !token->is_idle && code_token_has_trait(token, TRAIT_RENAMED) &&
            code->dialect == DIALECT_NVCC && word_is_in(token->word, "__GNUC_* __GNUG__ __GLIBC_MINOR__ "))
            token->replacement = REFUSAL("compiler_version");
}

void code_imitate_gnu(struct code *code)
{
    code_visit_tokens(code, mend_tokens, NULL);
    code_visit_tokens(code, refuse_versions, NULL);
    for (const struct code_file *file = code->files; file; file = file->next)
        if (file->found.is_users)
            mend_directives(code, file);
    number_counters(code);
    for (const struct declaration *declaration = code->declarations; declaration; declaration = declaration->next)
        mend_constant(declaration);
}
