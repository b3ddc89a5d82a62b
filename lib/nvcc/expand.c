/* Expands macros in a short text: a condition, a header's name or a few attributes. */
#include "nvcc/code.h"

enum { MAX_DEPTH = 64, MAX_WORK = 1 << 16, MAX_ARGUMENTS = 32 };

struct expansion {
    struct code *code;
    definition_finder *find;
    void *user;
    size_t work; /* the bytes of all the texts so far */
};

struct stretch {
    const char *start, *end;
};

struct macro_call {
    const struct directive *definition;
    struct stretch arguments[MAX_ARGUMENTS];
    size_t count;
};

static void expand_text(struct expansion *expansion, struct stretch text, unsigned depth, struct buffer *out);

static bool is_within(struct token token, const char *end)
{
    return token.kind != TOKEN_END && token.start < end;
}

/* From the "(". Returns what follows the ")", or NULL. */
static const char *read_arguments(struct token token, const char *end, struct macro_call *call)
{
    const char *start = token.end;
    long depth = 0;
    for (token = token_after(token); is_within(token, end); token = token_after(token)) {
        if (depth == 0 && (token_is(token, ",") || token_is(token, ")"))) {
            if (call->count == MAX_ARGUMENTS)
                return NULL;
            call->arguments[call->count++] = (struct stretch){start, token.start};
            start = token.end;
        }
        depth += token_is(token, "(") - token_is(token, ")");
        if (depth < 0)
            return token.end;
    }
    return NULL;
}

/* Its start is NULL if the word is no parameter. */
static struct stretch argument_for(const struct macro_call *call, struct token word)
{
    const struct directive *definition = call->definition;
    size_t index = 0, size = (size_t)(word.end - word.start);
    if (!definition->parameters || word.kind != TOKEN_WORD)
        return (struct stretch){0};
    for (struct token token = token_at(definition->parameters); is_within(token, definition->body);
         token = token_after(token)) {
        bool is_named = (size_t)(token.end - token.start) == size && memcmp(token.start, word.start, size) == 0;
        bool takes_rest =
            is_named ? *token_after(token).start == '.' : *token.start == '.' && token_is(word, "__VA_ARGS__");
        if ((is_named || takes_rest) && index >= call->count)
            return (struct stretch){word.start, word.start};
        if (is_named || takes_rest)
            return (struct stretch){call->arguments[index].start,
                                    call->arguments[takes_rest ? call->count - 1 : index].end};
        index += token_is(token, ",");
    }
    return (struct stretch){0};
}

static void append_trimmed(struct stretch text, struct buffer *out)
{
    text.start += strspn(text.start, " \t");
    while (text.end > text.start && strchr(" \t", text.end[-1]))
        text.end--;
    if (text.end > text.start)
        buffer_append(out, text.start, (size_t)(text.end - text.start));
}

static bool is_paste(struct token token)
{
    return string_starts_with(token.start, "##");
}

static void substitute(struct expansion *expansion, const struct macro_call *call, unsigned depth, struct buffer *out)
{
    const struct directive *definition = call->definition;
    const char *done = NULL;
    bool joins = false;
    for (struct token token = token_at(definition->body); is_within(token, definition->end);
         token = token_after(token)) {
        if (is_paste(token)) {
            token.end++;
            joins = true;
            continue;
        }
        buffer_append(out, " ", done && !joins && token.start > done);
        struct stretch quoted = token_is(token, "#") ? argument_for(call, token_after(token)) : (struct stretch){0};
        struct stretch argument = argument_for(call, token);
        if (quoted.start) {
            token = token_after(token);
            buffer_append(out, "\"", 1);
            append_trimmed(quoted, out);
            buffer_append(out, "\"", 1);
        } else if (argument.start && !joins && !is_paste(token_after(token))) {
            expand_text(expansion, argument, depth + 1, out);
        } else {
            append_trimmed(argument.start ? argument : (struct stretch){token.start, token.end}, out);
        }
        done = token.end;
        joins = false;
    }
}

/* Returns what follows the use of the macro, or NULL if the word stays as it is. */
static const char *expand_word(struct expansion *expansion, struct token token, const char *end, unsigned depth,
                               struct buffer *out)
{
    struct word *word = code_word(expansion->code, token.start, (size_t)(token.end - token.start));
    if (!word || word->is_expanding || depth >= MAX_DEPTH || expansion->work >= MAX_WORK)
        return NULL;
    struct macro_call call = {.definition = expansion->find(expansion->code, word, expansion->user)};
    const char *rest = call.definition ? token.end : NULL;
    if (rest && call.definition->parameters)
        rest = token_is(token_after(token), "(") ? read_arguments(token_after(token), end, &call) : NULL;
    if (!rest || call.definition->end - call.definition->body >= MAX_WORK)
        return NULL;

    struct buffer body = {0};
    substitute(expansion, &call, depth, &body);
    expansion->work += body.size + 1;
    word->is_expanding = true;
    expand_text(expansion, (struct stretch){buffer_text(&body), buffer_text(&body) + body.size}, depth + 1, out);
    word->is_expanding = false;
    out->failed |= body.failed;
    buffer_free(&body);
    return rest;
}

/* The operand of "defined" or of __has_include is not expanded. */
static const char *end_of_operand(struct token token, const char *end)
{
    struct token next = token_after(token);
    if (!token_is(token, "defined") && !string_starts_with(token.start, "__has_"))
        return token.end;
    const char *rest = token_is(next, "(") ? read_arguments(next, end, &(struct macro_call){0}) : NULL;
    return rest ? rest : token_is(token, "defined") && is_within(next, end) ? next.end : token.end;
}

static void expand_text(struct expansion *expansion, struct stretch text, unsigned depth, struct buffer *out)
{
    const char *done = NULL;
    for (struct token token = token_at(text.start); is_within(token, text.end); token = token_at(done)) {
        buffer_append(out, " ", done && token.start > done);
        done = token.kind == TOKEN_WORD ? expand_word(expansion, token, text.end, depth, out) : NULL;
        if (done)
            continue;
        done = end_of_operand(token, text.end);
        expansion->work += (size_t)(done - token.start);
        buffer_append(out, token.start, (size_t)(done - token.start));
    }
}

void code_expand(struct code *code, const char *text, const char *end, definition_finder *find, void *user,
                 struct buffer *out)
{
    expand_text(&(struct expansion){code, find, user, 0}, (struct stretch){text, end}, 0, out);
    code->arena->failed |= out->failed;
}
