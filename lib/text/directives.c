#include "text/directives.h"

#include "text/lexer.h"

#include <stdlib.h>
#include <string.h>

struct landmark_scan {
    const char *text;
    struct landmarks found;
    struct hasher hasher;
    const char *counted; /* the place that `line` is of */
    size_t line, directive_count, conditionals;
    long brackets;
    bool may_be_guard, is_in_guard, has_code, is_in_declaration, is_over;
};

static size_t line_at(struct landmark_scan *scan, const char *place)
{
    for (; scan->counted < place; scan->counted++)
        scan->line += *scan->counted == '\n';
    return scan->line;
}

static bool is_certain(const struct landmark_scan *scan)
{
    return scan->conditionals == scan->is_in_guard;
}

/* If a header's name starts at the token, notes it and extends the token over it: it may hold what looks like a
 * comment. */
static void take_header_name(struct token *token, struct landmark *include)
{
    if (*token->start != '<' && *token->start != '"')
        return;
    const char *name = token->start + 1;
    size_t size = strcspn(name, *token->start == '<' ? ">\n" : "\"\n");
    if (name[size] == '\n' || !name[size])
        return;
    include->name = name;
    include->name_size = size;
    include->is_quoted = *token->start == '"';
    token->end = name + size + 1;
}

static void follow_conditionals(struct landmark_scan *scan, struct token keyword)
{
    bool is_first = scan->directive_count == 0 && !scan->has_code;
    scan->is_in_guard |= scan->may_be_guard && token_is(keyword, "define");
    scan->may_be_guard = is_first && token_is(keyword, "ifndef");
    if (scan->conditionals == 1 && (token_is(keyword, "endif") || strncmp(keyword.start, "el", 2) == 0))
        scan->is_in_guard = false;
    scan->conditionals += strncmp(keyword.start, "if", 2) == 0;
    scan->conditionals -= scan->conditionals > 0 && token_is(keyword, "endif");
}

/* kiln's own #line has a number alone. After any other, the lines cannot be told. */
static void follow_line(struct landmark_scan *scan, struct token number, struct token end)
{
    scan->is_over = !is_certain(scan) || number.kind != TOKEN_LITERAL || token_after(number).start != end.start;
    line_at(scan, end.end);
    scan->line = strtoul(number.start, NULL, 10);
}

static void follow_pragma(struct landmark_scan *scan, struct token word)
{
    scan->is_over = scan->found.has_stop = token_is(word, "nv_hdrstop");
    if (token_is(word, "once") && is_certain(scan) && scan->found.list.size == 0)
        scan->found.is_once = true;
    else
        scan->found.is_unusual |= token_is(word, "once");
}

/* Returns the token that ends its line. */
static struct token scan_directive(struct landmark_scan *scan, struct token mark)
{
    struct token keyword = token_after(mark), first = token_ends_line(keyword) ? keyword : token_after(keyword);
    struct landmark landmark = {.is_include = token_is(keyword, "include"), .line = line_at(scan, mark.start)};
    struct token end = first;
    if (landmark.is_include)
        take_header_name(&end, &landmark);
    while (!token_ends_line(end))
        end = token_after(end);

    /* What looks like a guard may be a default for an option's macro, which has the say. */
    bool may_open_guard = scan->may_be_guard;
    follow_conditionals(scan, keyword);
    if (token_is(keyword, "pragma"))
        follow_pragma(scan, first);
    if (token_is(keyword, "line") || keyword.kind == TOKEN_LITERAL)
        follow_line(scan, first, end);
    bool is_value = token_is(keyword, "define") && first.kind == TOKEN_WORD &&
                    (*first.end == ' ' || *first.end == '\t') && !token_ends_line(token_after(first)) &&
                    is_certain(scan) && !may_open_guard;
    hasher_bytes(&scan->hasher, keyword.start, (size_t)((is_value ? first.end : end.start) - keyword.start));
    hasher_number(&scan->hasher, is_value);
    /* Where macros are expanded, one may stand for __LINE__. */
    if (token_is(keyword, "if") || token_is(keyword, "elif") || (landmark.is_include && !landmark.name))
        hasher_number(&scan->hasher, landmark.line);
    scan->directive_count += !token_is(keyword, "pragma");
    if (!landmark.is_include && !is_value)
        return end;

    landmark.name = is_value ? first.start : landmark.name;
    landmark.name_size = is_value ? (size_t)(first.end - first.start) : landmark.name_size;
    landmark.is_certain =
        is_value || (is_certain(scan) && scan->brackets == 0 && !scan->is_in_declaration && end.kind == TOKEN_NEWLINE);
    landmark.is_in_guard = scan->is_in_guard;
    landmark.follows_code = scan->has_code;
    landmark.start = (size_t)(mark.start - scan->text);
    landmark.end = (size_t)(end.end - scan->text);
    landmark.next_line = line_at(scan, end.end);
    landmark.text = hasher_finish(&scan->hasher);
    buffer_append(&scan->found.list, &landmark, sizeof landmark);
    return end;
}

/* Its place counts too, since that goes into line information. Returns the token that ends the line. */
static struct token scan_code(struct landmark_scan *scan, const char *line_start, struct token token)
{
    hasher_number(&scan->hasher, line_at(scan, line_start));
    for (; !token_ends_line(token); token = token_after(token)) {
        scan->brackets += token.kind != TOKEN_MARK ? 0 : !!strchr("{([", *token.start) - !!strchr("})]", *token.start);
        scan->is_in_declaration = !token_is(token, ";") && !token_is(token, "}");
    }
    hasher_bytes(&scan->hasher, line_start, (size_t)(token.start - line_start));
    scan->has_code = true;
    scan->may_be_guard = false;
    return token;
}

static const char *last_place_of(const char *text, const char *word)
{
    const char *last = NULL;
    for (const char *at = text; (at = strstr(at, word)); at++)
        last = at;
    return last;
}

static bool has_pragma_once(const char *text)
{
    for (const char *at = text; (at = strstr(at, "ragma")); at++)
        if (memmem(at, strcspn(at, "\n"), "once", strlen("once")))
            return true;
    return false;
}

struct landmarks directives_find_landmarks(const char *text)
{
    struct landmark_scan scan = {.text = text, .counted = text, .line = 1};
    const char *at = text, *last = last_place_of(text, "include");
    hasher_start(&scan.hasher, "landmarks");
    while (last && at <= last && !scan.is_over) {
        struct token token = token_at(at);
        if (token_is(token, "#") || token_is(token, "%:"))
            token = scan_directive(&scan, token);
        else if (!token_ends_line(token))
            token = scan_code(&scan, at, token);
        scan.is_over |= token.kind == TOKEN_END;
        at = token.end;
    }
    scan.found.is_unusual |= has_pragma_once(at) || strstr(text, "_Pragma(\"once") || strstr(text, "include_next") ||
                             strstr(text, "system_header");
    return scan.found;
}

bool directives_start_with_if(const char *text)
{
    struct token token = token_at(text);
    while (token.kind == TOKEN_NEWLINE)
        token = token_after(token);
    return token_is(token, "#") && strncmp(token_after(token).start, "if", 2) == 0;
}

void directives_put_line(struct buffer *out, size_t line, const char *file_name)
{
    buffer_printf(out, "#line %zu \"", line);
    /* A path need not be UTF-8, and NVRTC takes a byte 0xFF for the end of the file. */
    for (const unsigned char *at = (const unsigned char *)file_name; *at; at++) {
        if (*at < ' ' || *at > '~' || *at == '"' || *at == '\\')
            buffer_printf(out, "\\%03o", *at);
        else
            buffer_append(out, at, 1);
    }
    buffer_printf(out, "\"\n");
}
