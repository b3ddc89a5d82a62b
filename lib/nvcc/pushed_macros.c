/* #pragma push_macro and pop_macro, which NVRTC ignores. A pop becomes the definition that it brings back. */
#include "nvcc/code.h"

struct pushed_macro {
    struct macro_state state;
    struct pushed_macro *next;
};

struct word *pushed_macro_named(struct code *code, const struct directive *pragma)
{
    const struct code_token *name = &pragma->tokens[2];
    if (code->dialect != DIALECT_NVCC || !pragma->file->found.is_users || pragma->count < 4 ||
        !word_is_in(pragma->tokens[0].word, "push_macro pop_macro ") || *name->start != '"' ||
        name->end - name->start < 3)
        return NULL;
    return code_word(code, name->start + 1, (size_t)(name->end - name->start) - 2);
}

struct macro_state pushed_macro_follow(struct code *code, struct directive *pragma, struct word *word)
{
    struct pushed_macro *top = word->pushed;
    pragma->replacement = "";
    if (code_token_is(pragma->tokens, "push_macro")) {
        top = arena_allocate(code->arena, sizeof *top);
        if (top)
            *top = (struct pushed_macro){word->state, word->pushed};
        word->pushed = top;
        return word->state;
    }
    if (!top)
        return word->state;
    word->pushed = top->next;
    bool was_other = pragma->popped &&
                     (pragma->restored.kind != top->state.kind || pragma->restored.definition != top->state.definition);
    pragma->popped = word;
    pragma->restored = was_other ? (struct macro_state){.kind = MACRO_MAYBE} : top->state;
    return top->state;
}

void pushed_macro_write_pop(struct code *code, struct directive *pop)
{
    struct word *word = pop->popped, untouched = {.text = word->text, .hh.keylen = word->hh.keylen};
    struct macro_state state =
        pop->restored.kind == MACRO_UNTOUCHED ? macro_state_now(code, &untouched, true) : pop->restored;
    bool is_lost = state.kind != MACRO_UNDEFINED && !state.definition;
    struct buffer text = {0};
    if (is_lost && word->is_users_macro && word->reach == REACH_DEVICE)
        buffer_printf(&text, "#error NVRTC has no pop_macro, and kiln cannot tell what %s was; define it again",
                      word->text);
    if (!is_lost)
        buffer_printf(&text, "#undef %s", word->text);
    if (state.definition) {
        buffer_printf(&text, "\n");
        code_write_definition(state.definition, &text);
    }
    pop->replacement = arena_take(code->arena, &text);
}
