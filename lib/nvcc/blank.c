/* Marks the host code that device code does not reach, and the bodies of the host functions that it does. */
#include "nvcc/code.h"

enum { MAX_DECLARATORS_SIZE = 96 };

/* The name goes on hiding what it hid, or a kernel would silently get a variable from an outer scope. */
static void leave_placeholder(struct code *code, struct declaration *declaration, struct word *name)
{
    struct code_token *at = &declaration->tokens[declaration->name];
    for (; at->word != name && at < declaration->tokens + declaration->name + MAX_DECLARATORS_SIZE &&
           at + 1 < declaration->tokens + declaration->end;)
        at++;
    if (name->reach != REACH_DEVICE || declaration->is_qualified)
        return;
    if (declaration->owner && name->used_as_member)
        at->before = arena_printf(code->arena, "static_assert(false, \"%s is a host variable\");", name->text);
    else if (declaration->owner)
        at->before = arena_printf(code->arena, "static void %s() = delete;", name->text);
    else if (declaration->in_namespace && name->names_other)
        at->before = arena_printf(code->arena, "namespace %s {}", name->text);
}

/* A host function keeps its signature, so that overloads and detection idioms find what they find under nvcc. */
static void mark_function(struct code *code, struct declaration *declaration)
{
    struct code_token *tokens = declaration->tokens;
    if (declaration->reach == REACH_SIGNATURE && declaration->body < declaration->end) {
        code_tokens_blank(tokens, declaration->body, declaration->end, ";");
        declaration->brace = declaration->body = declaration->end;
    }
    if (declaration_is_device(declaration))
        return;
    for (size_t at = declaration->specifiers; at < declaration->body; at++)
        tokens[at].blank |= tokens[at].word && tokens[at].word->traits & TRAIT_HOST;
    if (declaration->is_defaulted)
        return;

    bool is_host = declaration_is_host_function(code, declaration);
    bool keeps_body = !is_host || declaration_deduces_its_type(declaration);
    const char **before = &tokens[declaration->specifiers].before;
    *before = arena_printf(code->arena, "%s %s", keeps_body ? "__device__" : "__kiln_host", *before ? *before : "");
    if (is_host && keeps_body) {
        tokens[declaration->brace + 1].before = "__kiln_host_body ";
    } else if (is_host && declaration->body < declaration->end) {
        code_tokens_blank(tokens, declaration->body, declaration->end, NULL);
        tokens[declaration->end - 1].before = ";";
    } else if (declaration->brace + 1 < declaration->end && !code->relaxed_constexpr && !code->default_device) {
        tokens[declaration->brace + 1].before = "__kiln_constexpr ";
    }
}

/* It runs to the end of the file, so leaving it out would take every later kernel along. */
static void refuse_if_open(struct declaration *declaration)
{
    struct code_token *tokens = declaration->tokens;
    long depth = 0;
    for (size_t at = declaration->start; at < declaration->end; at++)
        depth += code_token_has_mark(&tokens[at], "([{") - code_token_has_mark(&tokens[at], ")]}");
    if (depth > 0)
        code_tokens_blank(tokens, declaration->start, declaration->end,
                          "static_assert(false, \"kiln finds no end to this declaration: close its brackets, outside "
                          "any #if or macro\");");
}

static void mark(struct code *code, struct declaration *list)
{
    for (struct declaration *declaration = list; declaration; declaration = declaration->next) {
        struct code_token *tokens = declaration->tokens;
        size_t last = declaration->end - 1;
        if (declaration->reach == REACH_NONE) {
            code_tokens_blank(tokens, declaration->start, declaration->end, NULL);
            if (declaration_is_host_variable(code, declaration))
                code_visit_names(code, declaration, leave_placeholder);
        } else if (declaration->kind == DECLARES_FUNCTION) {
            mark_function(code, declaration);
        } else if (declaration->reach == REACH_SIGNATURE) {
            code_tokens_blank(tokens, declaration->body, last, NULL);
            if (declaration->traits & TRAIT_ALIAS)
                code_replace_absent(code, declaration);
        } else if (declaration->brace < last) {
            mark(code, declaration->members);
            size_t variable = declaration_trailing_variable(code, declaration);
            if (variable)
                code_tokens_blank(tokens, variable, last, NULL);
        }
        if (!declaration->owner && tokens[last].blank)
            refuse_if_open(declaration);
    }
}

void code_blank_host_code(struct code *code)
{
    mark(code, code->declarations);
    code_keep_addresses(code);
}
