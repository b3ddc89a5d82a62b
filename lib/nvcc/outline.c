/* Writes down what the program declares for the device, so that the probe can ask about it wherever it stands. */
#include "nvcc/code.h"

/* The probe finds these in the program's own text. */
static bool is_plainly_in_main(const struct code *code, const struct declaration *kernel)
{
    const struct word *name = declaration_name(kernel);
    if (kernel->tokens != code->main->tokens || kernel->in_namespace || !name || name->definitions)
        return false;
    for (size_t at = kernel->specifiers; at < kernel->name; at++)
        if (code_token_is(&kernel->tokens[at], "__global__"))
            return true;
    return false;
}

/* Of a variable, the head is enough, unless more names may follow its value. */
static size_t end_of_variable(const struct declaration *variable)
{
    size_t value = variable->end;
    for (size_t at = variable->specifiers; at < variable->end; at = variable->tokens[at].partner + 1) {
        if (variable->tokens[at].mark == ',' && value < at)
            return variable->end;
        if (code_token_has_mark(&variable->tokens[at], "={") && value > at)
            value = at;
    }
    return value;
}

static void write_declaration(struct code *code, const struct declaration *declaration, struct buffer *out)
{
    const struct code_token *tokens = declaration->tokens;
    bool is_template = code_token_is(&tokens[declaration->start], "template");
    if (declaration->kind == DECLARES_FUNCTION) {
        if (declaration->traits & TRAIT_KERNEL && !is_template && declaration->brace < declaration->end &&
            !is_plainly_in_main(code, declaration))
            buffer_printf(out, "%s {}\n", attributes_expand(code, tokens, declaration->start, declaration->brace));
    } else if (declaration->kind == DECLARES_UNKNOWN) {
        if (declaration->traits & (TRAIT_DEVICE | TRAIT_STRUCTURE))
            buffer_printf(out, "%s\n", attributes_expand(code, tokens, declaration->start, declaration->end));
    } else if (declaration->kind == DECLARES_TYPE && declaration->traits & TRAIT_DEVICE &&
               declaration->brace < declaration->end) {
        size_t after = tokens[declaration->brace].partner + 1;
        buffer_printf(out, "%s", attributes_expand(code, tokens, declaration->start, declaration->brace));
        buffer_printf(out, " __unnamed %s\n",
                      after < declaration->end ? attributes_expand(code, tokens, after, declaration->end) : ";");
    } else if (declaration->kind == DECLARES_VARIABLE && declaration->traits & TRAIT_DEVICE) {
        buffer_printf(out, "%s;\n", attributes_expand(code, tokens, declaration->start, end_of_variable(declaration)));
    }
}

/* What lies between the declarations opens and closes the namespaces. Returns the first declaration of another file. */
static struct declaration *const *write_file(struct code *code, const struct code_file *file,
                                             struct declaration *const *next, struct buffer *out)
{
    size_t done = 0;
    bool is_users = file->found.is_users && !file->found.is_torchs;
    for (; *next && (*next)->tokens == file->tokens; done = (*next++)->end) {
        if (done < (*next)->start && is_users)
            buffer_printf(out, "%s\n", attributes_expand(code, file->tokens, done, (*next)->start));
        if (is_users)
            write_declaration(code, *next, out);
    }
    if (done < file->count && is_users)
        buffer_printf(out, "%s\n", attributes_expand(code, file->tokens, done, file->count));
    return next;
}

void code_write_outline(struct code *code, struct buffer *out)
{
    size_t count;
    struct declaration *declaration;
    LL_COUNT(code->declarations, declaration, count);
    struct declaration **in_order = arena_allocate(code->arena, (count + 1) * sizeof *in_order);
    if (!in_order)
        return;
    LL_FOREACH (code->declarations, declaration)
        in_order[--count] = declaration;
    struct declaration *const *next = in_order;
    for (const struct code_file *file = code->files; file; file = file->next)
        next = write_file(code, file, next, out);
    if (!strstr(buffer_text(out), "__"))
        buffer_truncate(out, 0);
}
