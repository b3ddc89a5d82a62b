/* Writes a file out with what the other steps have marked. Every line keeps its number. */
#include "nvcc/code.h"

struct writer {
    const struct code_file *file;
    const char *done; /* the text before this has been written */
    struct buffer text, lines;
    size_t line, first_lost, last_lost; /* the last two are 0 outside a run of lines that lost code */
};

static void write_up_to(struct writer *writer, const char *end, bool blank)
{
    char *out = buffer_extend(&writer->text, (size_t)(end - writer->done));
    for (const char *in = writer->done; out && in < end; in++) {
        writer->line += *in == '\n';
        *out++ = (char)(blank && *in != '\n' ? ' ' : *in);
    }
    writer->done = end;
}

static void end_run(struct writer *writer)
{
    if (writer->first_lost)
        buffer_printf(&writer->lines, "%s%zu", writer->lines.size ? ", " : "", writer->first_lost);
    if (writer->last_lost > writer->first_lost)
        buffer_printf(&writer->lines, "-%zu", writer->last_lost);
    writer->first_lost = writer->last_lost = 0;
}

static void write_blank(struct writer *writer, const char *end)
{
    writer->first_lost = writer->first_lost ? writer->first_lost : writer->line;
    write_up_to(writer, end, true);
    writer->last_lost = writer->line;
}

static bool is_renamed(const struct code_token *token)
{
    return code_token_has_trait(token, TRAIT_RENAMED);
}

/* Two characters take the place of two, so columns stay true. */
static void append_spelling(const struct code_token *token, struct buffer *out)
{
    size_t skipped = is_renamed(token) ? 2 : 0;
    if (token->replacement) {
        buffer_append(out, token->replacement, strlen(token->replacement));
        return;
    }
    buffer_append(out, "_K", skipped);
    buffer_append(out, token->start + skipped, (size_t)(token->end - token->start) - skipped);
}

static void write_token(struct writer *writer, const struct code_token *token)
{
    /* NVRTC would take the second half of extern "C"__global__ for the string's suffix. */
    bool follows_string = code_token_has_trait(token, TRAIT_KEYWORD) && token->start > writer->file->found.text &&
                          token->start[-1] == '"';
    if (!(follows_string || token->before || token->blank || token->replacement || is_renamed(token) ||
          writer->first_lost))
        return;
    write_up_to(writer, token->start, false);
    buffer_append(&writer->text, " ", follows_string);
    if (token->before)
        buffer_append(&writer->text, token->before, strlen(token->before));
    if (token->blank) {
        write_blank(writer, token->end);
        return;
    }
    if (writer->line > writer->last_lost)
        end_run(writer);
    if (token->replacement || (is_renamed(token) && writer->file->found.is_users)) {
        append_spelling(token, &writer->text);
        for (writer->done = token->start; writer->done < token->end; writer->done++)
            buffer_append(&writer->text, "\n", *writer->done == '\n');
    }
}

static void write_directive(struct writer *writer, const struct directive *directive)
{
    if (directive->replacement) {
        write_up_to(writer, directive->start, false);
        buffer_append(&writer->text, directive->replacement, strlen(directive->replacement));
        if (strchr(directive->replacement, '\n'))
            buffer_printf(&writer->text, "#line %zu", writer->line + 1);
        write_up_to(writer, directive->end, true);
        return;
    }
    bool has_lost_its_loop = directive->kind == DIRECTIVE_PRAGMA && directive->count > 0 &&
                             code_token_is(directive->tokens, "unroll") && directive->position < writer->file->count &&
                             writer->file->tokens[directive->position].blank;
    if (has_lost_its_loop) {
        write_up_to(writer, directive->start, false);
        write_up_to(writer, directive->end, true);
        return;
    }
    if (directive->name.word)
        write_token(writer, &directive->name);
    for (size_t i = 0; i < directive->count; i++)
        write_token(writer, &directive->tokens[i]);
}

const char *code_write_file(struct code *code, const struct code_file *file, const char **lines)
{
    struct writer writer = {.file = file, .done = file->found.text, .line = 1};
    const struct directive *directive = file->directives;
    for (size_t at = 0; at <= file->count; at++) {
        for (; directive && directive->position == at; directive = directive->next)
            write_directive(&writer, directive);
        if (at < file->count)
            write_token(&writer, &file->tokens[at]);
    }
    *lines = "";
    if (!writer.text.data && !writer.text.failed)
        return NULL;
    write_up_to(&writer, writer.done + strlen(writer.done), false);
    end_run(&writer);
    *lines = arena_take(code->arena, &writer.lines);
    if (writer.text.failed || strcmp(buffer_text(&writer.text), file->found.text) != 0)
        return arena_take(code->arena, &writer.text);
    buffer_free(&writer.text);
    return NULL;
}

static void append_tokens(const struct code_token *tokens, size_t at, size_t end, struct buffer *out)
{
    for (size_t first = at; at < end; at++) {
        buffer_append(out, " ", at > first && tokens[at].start != tokens[at - 1].end);
        append_spelling(&tokens[at], out);
    }
}

const char *code_tokens_text(struct code *code, const struct code_token *tokens, size_t at, size_t end)
{
    struct buffer text = {0};
    append_tokens(tokens, at, end, &text);
    const char *taken = arena_take(code->arena, &text);
    return taken ? taken : "";
}

void code_write_definition(const struct directive *definition, struct buffer *out)
{
    buffer_printf(out, "#define ");
    append_spelling(&definition->name, out);
    buffer_append(out, definition->name.end, (size_t)(definition->body - definition->name.end));
    buffer_append(out, " ", 1);
    append_tokens(definition->tokens, 0, definition->count, out);
    buffer_append(out, "\n", 1);
}
