/* Settles the directives: those that hang on something left out, and the includes that only host code needs. */
#include "nvcc/code.h"

#include "nvcc/stand_ins.h"
#include "stdlib/standard.h"

enum { MAX_INCLUDE_DEPTH = 200 };

/* ---- Includes ---- */

static bool uses_prefix(const struct code *code, const char *prefixes)
{
    for (const struct word *word = code->words; word; word = word->hh.next)
        if (word->is_used && !word->is_users_macro && word_is_in(word, prefixes))
            return true;
    return false;
}

/* Each of these takes about a second to parse, or cannot be parsed at all. */
static void drop_needless_includes(struct code *code)
{
    bool needs_cccl = code_reaches(code, "cuda") || uses_prefix(code, "CUB_* THRUST_* CCCL_* _CCCL_* ");
    for (const struct code_file *file = code->files; file; file = file->next) {
        for (struct directive *directive = file->directives; directive; directive = directive->next) {
            const char *name = directive->outside_name ? directive->outside_name : "";
            const char *space = string_starts_with(name, "cub/")      ? "cub"
                                : string_starts_with(name, "thrust/") ? "thrust"
                                                                      : NULL;
            bool is_cpp = standard_find(name) && !strchr(name, '.') &&
                          (name[0] != 'c' || word_list_has("chrono complex ", name, strlen(name)));
            if (space ? !code_reaches(code, space) && (!needs_cccl || stand_in_for_host(name))
                      : is_cpp && !code_reaches(code, "std"))
                directive->replacement = "";
        }
    }
}

/* ---- What a kernel depends on ---- */

static bool file_matters(struct code_file *file, unsigned depth);

static bool token_matters(const struct code_token *token)
{
    return !token->blank && !token->is_idle;
}

static bool directive_matters(const struct directive *directive, unsigned depth)
{
    const struct word *macro = directive->name.word;
    struct code_file *included = directive->included;
    if (macro)
        return macro->reach == REACH_DEVICE ||
               (!macro->is_guard && word_is_in(macro, "CUB_* CUTLASS_* CUTE_* CCCL_* THRUST_* __CUDA_* "));
    if (included) /* One that is read anyway is read only once. */
        return !(included->is_certain && (included->has_guard || included->once.state.kind == MACRO_DEFINED)) &&
               file_matters(included, depth + 1);
    if (directive->kind == DIRECTIVE_INCLUDE)
        return !directive->replacement && (!directive->outside_name || stand_in_is_library(directive->outside_name));
    return directive->kind == DIRECTIVE_PRAGMA && code_token_is(directive->tokens, "pack");
}

static bool file_matters(struct code_file *file, unsigned depth)
{
    if (file->weight != WEIGHT_UNKNOWN || depth > MAX_INCLUDE_DEPTH)
        return file->weight != WEIGHT_NONE;
    bool matters = false;
    file->weight = WEIGHT_NONE;
    for (size_t at = 0; at < file->count && !matters; at++)
        matters = token_matters(&file->tokens[at]);
    for (const struct directive *directive = file->directives; directive && !matters; directive = directive->next)
        matters = directive_matters(directive, depth);
    file->weight = matters ? WEIGHT_SOME : WEIGHT_NONE;
    return matters;
}

/* ---- Conditions ---- */

struct open_condition {
    struct directive *directive;
    size_t weight; /* how many things that matter came before it */
};

/* NVRTC refuses the call, and quotes the line, if it comes to evaluate the condition. With nothing at stake, any branch
 * will do. */
static void settle_doubt(struct code *code, struct directive *condition, bool matters)
{
    const char *keyword = condition->kind == DIRECTIVE_IF ? "if" : "elif";
    if (!matters)
        condition->replacement = arena_printf(code->arena, "#%s 0", keyword);
    else if (word_is_in(condition->doubt, code->request->options->unknown_macros))
        condition->replacement = arena_printf(
            code->arena, "#%s kiln(\"%s depends on an option for the host's compiler; give it with -D or -U\")",
            keyword, condition->doubt->text);
    else if (strchr(condition->doubt->text, '\\'))
        condition->replacement = arena_printf(code->arena, "#%s kiln(\"this depends on the host's headers\")", keyword);
    else
        condition->replacement =
            arena_printf(code->arena, "#%s kiln(\"%s depends on a host header or compiler, which is left out\")",
                         keyword, condition->doubt->text);
}

/* Returns how many of the conditions that it closes were in doubt. */
static size_t close_conditional(struct code *code, struct buffer *open, size_t weight)
{
    size_t doubts = 0;
    for (bool is_first = false; !is_first && open->size > 0;) {
        struct open_condition last;
        memcpy(&last, open->data + open->size - sizeof last, sizeof last);
        buffer_truncate(open, open->size - sizeof last);
        if (last.directive->doubt)
            settle_doubt(code, last.directive, weight > last.weight);
        doubts += last.directive->doubt != NULL;
        is_first = last.directive->kind == DIRECTIVE_IF;
    }
    return doubts;
}

static void hide_own_macros(struct directive *condition)
{
    for (struct code_token *token = condition->tokens; token < condition->tokens + condition->count; token++)
        if (token->was_undefined && !token->was_not)
            token->replacement = "__kiln_undefined";
}

static void settle_file(struct code *code, struct code_file *file)
{
    struct buffer open = {0};
    size_t weight = 0, at = 0, doubts = 0;
    for (struct directive *directive = file->directives; directive; directive = directive->next) {
        for (; at < directive->position; at++)
            weight += token_matters(&file->tokens[at]);
        if (doubts > 0)
            weight += directive_matters(directive, 0);
        /* A branch that kiln picks may be for another system. */
        if (doubts > 0 && (directive->kind == DIRECTIVE_ERROR ||
                           (directive->outside_name && !standard_find(directive->outside_name) &&
                            !stand_in_is_nvidias(directive->outside_name))))
            directive->replacement = "";
        if (directive_is_condition(directive)) {
            buffer_append(&open, &(struct open_condition){directive, weight}, sizeof(struct open_condition));
            doubts += directive->doubt != NULL;
            if (code->dialect == DIALECT_NVCC)
                hide_own_macros(directive);
        }
        if (directive->kind == DIRECTIVE_ENDIF)
            doubts -= close_conditional(code, &open, weight);
    }
    code->arena->failed |= open.failed;
    buffer_free(&open);
}

void code_settle_doubts(struct code *code)
{
    if (code->has_host_code)
        drop_needless_includes(code);
    for (struct code_file *file = code->files; file; file = file->next)
        if (file->found.is_users)
            settle_file(code, file);
}
