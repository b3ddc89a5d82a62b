/* Removes the device functions that the host cannot name, since their signatures may have types that it lacks.
 * It goes by spelling, which errs towards keeping one. */
#include "nvcc/host_steps.h"

static void note_namespaces(const struct host_half *half)
{
    struct code_token *tokens = half->tokens;
    for (size_t at = 0; at < half->file->count; at++) {
        if (!code_token_has_trait(&tokens[at], TRAIT_STRUCTURE) || (at > 0 && code_token_is(&tokens[at - 1], "using")))
            continue;
        for (; (at = attributes_skip(tokens, at + 1, half->file->count)) < half->file->count &&
               (tokens[at].word || tokens[at].mark == 'S');)
            if (tokens[at].word)
                tokens[at].word->names_namespace = true;
    }
}

/* As in torch::sum or Class::sum. */
static bool is_in_other_scope(const struct code_token *tokens, size_t at)
{
    return at >= 2 && tokens[at - 1].mark == 'S' && code_token_is_name(&tokens[at - 2]) &&
           !tokens[at - 2].word->names_namespace && !word_is_in(tokens[at - 2].word, "return else do case ");
}

static void note_names(struct code *code, const struct declaration *declaration)
{
    const struct code_token *tokens = declaration->tokens;
    bool refers_to_another = declaration->is_special || declaration->is_instantiation || declaration->is_qualified;
    size_t own_name = declaration->kind == DECLARES_FUNCTION && !refers_to_another ? declaration->name : SIZE_MAX;
    for (size_t at = declaration->start; at < declaration->end; at++) {
        struct word *word = tokens[at].word;
        if (!word || !word->triggers || word->queued || tokens[at].blank || tokens[at].is_local || at == own_name ||
            is_in_other_scope(tokens, at))
            continue;
        word->queued = true;
        LL_PREPEND2(code->queue, word, next_queued);
    }
}

void host_half_remove_unnamed(struct host_half *half)
{
    struct code *code = half->code;
    note_namespaces(half);
    for (struct declaration *each = code->declarations; each; each = each->next) {
        struct trigger *trigger = each->reach == REACH_DEVICE ? arena_allocate(code->arena, sizeof *trigger) : NULL;
        code_mark_locals(each);
        if (trigger) {
            trigger->declaration = each;
            LL_PREPEND(declaration_name(each)->triggers, trigger);
        }
    }
    for (const struct declaration *each = code->declarations; each; each = each->next)
        if (each->reach != REACH_DEVICE)
            note_names(code, each);
    while (code->queue) {
        const struct word *word = code->queue;
        code->queue = word->next_queued;
        for (const struct trigger *trigger = word->triggers; trigger; trigger = trigger->next)
            note_names(code, trigger->declaration);
    }
    for (const struct declaration *each = code->declarations; each; each = each->next) {
        if (each->reach != REACH_DEVICE || declaration_name(each)->queued)
            continue;
        code_tokens_blank(half->tokens, each->start, each->end, NULL);
        if (each->body < each->end)
            half->tokens[each->body].before = NULL;
    }
}
