/* The host half of a preprocessed file: its steps, and writing it out. docs/internals/dialects.md says what it holds.
 */
#include "nvcc/host_steps.h"

#include <stdlib.h>

/* ---- Reading ---- */

static void learn_qualifier(struct code *code, const char *text, unsigned traits)
{
    struct word *word = code_word(code, text, strlen(text));
    if (word)
        word->traits = TRAIT_KEYWORD | traits;
}

/* The later steps rest on every bracket having its own partner. */
static void check_brackets(struct host_half *half)
{
    const struct code_token *tokens = half->tokens;
    size_t depth = 0;
    for (size_t at = 0; at < half->file->count && !half->refused; at++) {
        const struct code_token *token = &tokens[at];
        const char *opener = token->mark ? strchr("([{", token->mark) : NULL;
        if (opener && tokens[token->partner].mark != (*opener == '(' ? ')' : *opener + 2))
            host_half_refuse(half, at, "this bracket is not closed");
        else if (!opener && code_token_has_mark(token, ")]}") && depth-- == 0)
            host_half_refuse(half, at, "this bracket closes nothing");
        else if (token->mark == '<' && (*token->end == '%' || (*token->end == ':' && token->end[1] != ':')))
            host_half_refuse(half, at, "a digraph is not supported");
        if (opener && !half->refused) {
            half->notes[token->partner].opener = at;
            depth++;
        }
    }
    for (size_t at = 0; at < half->file->count && depth > 0 && !half->refused; at++)
        if (tokens[at].partner == half->file->count - 1 && code_token_has_mark(&tokens[at], "([{"))
            host_half_refuse(half, at, "this bracket is not closed");
}

static bool read_text(struct host_half *half, const char *text)
{
    struct code *code = half->code;
    code_learn_keywords(code);
    learn_qualifier(code, "__grid_constant__", 0);
    learn_qualifier(code, "__block_size__", TRAIT_ATTRIBUTE);
    if (!(half->file = code_add_preprocessed(code, text)))
        return false;
    half->tokens = half->file->tokens;
    half->notes = arena_allocate(code->arena, (half->file->count + 1) * sizeof *half->notes);
    return half->notes;
}

static void parse(struct host_half *half)
{
    code_parse(half->code, half->file);
}

/* ---- Writing ---- */

static size_t count_newlines(const char *at, const char *end)
{
    size_t count = 0;
    for (; (at = memchr(at, '\n', (size_t)(end - at))); at++)
        count++;
    return count;
}

static void write_text(struct buffer *out, const char **done, const char *end, bool only_newlines)
{
    size_t size = only_newlines ? count_newlines(*done, end) : (size_t)(end - *done);
    char *added = buffer_extend(out, size);
    if (added && only_newlines)
        memset(added, '\n', size);
    else if (added)
        memcpy(added, *done, size);
    *done = end;
}

/* g++ refuses some of these where no loop follows. */
static bool is_for_a_loop(const struct directive *directive)
{
    const struct code_token *first = directive->tokens;
    return directive->kind == DIRECTIVE_PRAGMA && directive->count > 0 &&
           word_is_in(first[code_token_is(first, "GCC")].word, "unroll nounroll ivdep ");
}

static void write_half(const struct code_file *file, struct buffer *out)
{
    const struct directive *directive = file->directives;
    const char *done = file->found.text;
    for (size_t at = 0; at < file->count; at++) {
        const struct code_token *token = &file->tokens[at];
        bool is_within_removed = token->blank && at > 0 && token[-1].blank;
        for (; directive && directive->position == at; directive = directive->next) {
            write_text(out, &done, directive->start, is_within_removed);
            write_text(out, &done, directive->end, is_within_removed && is_for_a_loop(directive));
        }
        if (!token->blank && !token->before && !token->replacement)
            continue;
        write_text(out, &done, token->start, is_within_removed);
        if (token->before)
            buffer_append(out, token->before, strlen(token->before));
        if (token->replacement && !token->blank)
            buffer_append(out, token->replacement, strlen(token->replacement));
        write_text(out, &done, token->end, token->blank || token->replacement);
    }
    write_text(out, &done, done + strlen(done), false);
}

/* The place is the user's, by the last line marker before it. */
static kiln_status refuse(const struct code_file *file, const char *place, const char *cause)
{
    struct token name = {TOKEN_LITERAL, "\"<source>\"", NULL};
    const char *from = file->found.text;
    size_t line = 1;
    name.end = strchr(name.start, '\0');
    for (const struct directive *each = file->directives; each && each->end < place; each = each->next) {
        struct token number = token_is(each->keyword, "line") ? token_after(each->keyword) : each->keyword;
        if (*number.start < '0' || *number.start > '9')
            continue;
        struct token next = token_after(number);
        name = *next.start == '"' && next.end > next.start + 1 ? next : name;
        line = strtoul(number.start, NULL, 10) - 1;
        from = each->end;
    }
    return FAIL(KILN_ERROR_COMPILE, "%.*s:%zu: %s", (int)(name.end - name.start - 2), name.start + 1,
                line + count_newlines(from, place), cause);
}

static kiln_status make(struct code *code, const char *text, size_t size, struct buffer *out)
{
    struct host_half half = {.code = code};
    const char *copy = arena_copy(code->arena, text, size);
    if (!copy || !read_text(&half, copy))
        return FAIL_NO_MEMORY();
    if (strlen(copy) < size)
        return refuse(half.file, strchr(copy, '\0'), "a NUL character is not supported");

    static void (*const steps[])(struct host_half *) = {check_brackets, parse, host_half_cut_declarations,
                                                        host_half_remove_unnamed, host_half_rewrite_launches};
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        steps[i](&half);
        TRY(arena_status(code->arena));
        if (half.refused)
            return refuse(half.file, half.refused->start, half.cause);
    }
    write_half(half.file, out);
    return buffer_status(out);
}

kiln_status kiln_host_half(const char *text, size_t size, char **out)
{
    REQUIRE(out);
    *out = NULL;
    REQUIRE(text);
    struct arena arena = {0};
    struct code code = {.arena = &arena};
    struct buffer written = {0};
    kiln_status status = make(&code, text, size, &written);
    if (status == KILN_OK)
        *out = written.data;
    else
        buffer_free(&written);
    HASH_CLEAR(hh, code.words);
    arena_free(&arena);
    return status;
}
