#include "text/declarations.h"

#include "text/word_list.h"

static size_t size_of(struct token token)
{
    return (size_t)(token.end - token.start);
}

static bool is_one_of(struct token token, const char *const *words)
{
    while (*words && !token_is(token, *words))
        words++;
    return *words != NULL;
}

struct token code_at(const char *position)
{
    struct token token = token_at(position);
    for (bool in_directive = false; token.kind != TOKEN_END; token = token_after(token)) {
        in_directive = token.kind != TOKEN_NEWLINE && (in_directive || token_is(token, "#") || token_is(token, "%:"));
        if (!in_directive && token.kind != TOKEN_NEWLINE)
            break;
    }
    return token;
}

static struct token take(struct kernel_scan *scan)
{
    struct token token = code_at(scan->at);
    scan->at = token.end;
    return token;
}

static bool ends_declarator(struct token token)
{
    return token.kind == TOKEN_END || token_is(token, ";") || token_is(token, "{") || token_is(token, "}");
}

/* ---- Kernels ---- */

/* Follows `namespace`, or the string of a linkage. Both may also start what is no block. */
static void enter_block(struct kernel_scan *scan, const char *head)
{
    size_t outer = scan->scope.size;
    struct token token = code_at(scan->at);
    for (; token.kind == TOKEN_WORD || token_is(token, ":"); token = code_at(token.end))
        if (token.kind == TOKEN_WORD && !token_is(token, "inline"))
            buffer_printf(&scan->scope, "%.*s::", (int)size_of(token), token.start);
    if (token_is(token, "{") && scan->depth < MAX_NAMESPACE_DEPTH) {
        scan->heads[scan->depth] = (struct token){TOKEN_MARK, head, token.end};
        scan->outer_size[scan->depth++] = outer;
        scan->at = token.end;
    } else {
        buffer_truncate(&scan->scope, outer);
    }
}

/* Follows __global__, and stops before the body. The name is the last word before a parenthesis that could be one,
 * since a macro for an attribute may come first. */
static bool read_definition(struct kernel_scan *scan)
{
    static const char *const not_names[] = {"decltype", "noexcept", "requires", "throw", "sizeof", NULL};
    struct token before = {TOKEN_END, "", ""}, last = before, token;
    bool found = false;
    int depth = 0;
    for (token = code_at(scan->at); token.kind != TOKEN_END && (depth > 0 || !ends_declarator(token));
         token = code_at(token.end)) {
        if (depth == 0 && token_is(token, "(")) {
            if (last.kind != TOKEN_WORD || token_is(before, ":")) {
                found = false;
            } else if (!is_one_of(last, not_names) && !string_starts_with(last.start, "__")) {
                scan->name = last;
                found = true;
            }
        }
        depth += token_is(token, "(") - token_is(token, ")");
        before = last;
        last = token;
        scan->at = token.end;
    }
    return found && token_is(token, "{");
}

/* Whether the token, which was just taken, opens or closes a block, or lies in a body. */
static bool follow_blocks(struct kernel_scan *scan, struct token token)
{
    if (token_is(token, "{"))
        scan->braces++;
    else if (scan->braces > 0)
        scan->braces -= token_is(token, "}");
    else if (token_is(token, "}") && scan->depth > 0)
        buffer_truncate(&scan->scope, scan->outer_size[--scan->depth]);
    else if (token_is(token, "namespace") || (token.start[0] == '"' && token_is(code_at(token.end), "{")))
        enter_block(scan, token.start);
    else
        return false;
    return true;
}

bool kernel_scan_next(struct kernel_scan *scan)
{
    scan->is_template = false;
    for (struct token token = take(scan); token.kind != TOKEN_END; token = take(scan)) {
        if (!follow_blocks(scan, token) && token_is(token, "__global__") && read_definition(scan))
            return true;
        scan->is_template = token_is(token, "template") || (scan->is_template && !ends_declarator(token));
    }
    return false;
}

/* ---- Variables ---- */

static bool has_word(struct token token, const char *list)
{
    return token.kind == TOKEN_WORD && word_list_has(list, token.start, size_of(token));
}

static bool has_mark(struct token token, const char *marks)
{
    return token.kind == TOKEN_MARK && strchr(marks, *token.start);
}

/* The token after this one, or after the bracket that closes it. */
static struct token step(struct token token)
{
    long depth = 0;
    do {
        depth += has_mark(token, "([{") - has_mark(token, ")]}");
        token = code_at(token.end);
    } while (depth > 0 && token.kind != TOKEN_END);
    return token;
}

static struct token skip_attributes(struct token token)
{
    while (has_word(token, "__attribute__ __align__ alignas __declspec ") ||
           (has_mark(token, "[") && has_mark(code_at(token.end), "[")))
        token = step(token.kind == TOKEN_WORD ? code_at(token.end) : token);
    return token;
}

/* Parameters do not start with a number. */
static bool starts_value(struct token token)
{
    struct token first = code_at(token.end);
    return has_mark(token, "(") &&
           (first.kind == TOKEN_LITERAL || (*first.start >= '0' && *first.start <= '9') || has_mark(first, "-"));
}

/* Reads on from the start of a declaration, or from a comma in it, up to a name. It stays where it is if none comes. */
static bool read_declarator(struct variable_scan *variables, bool is_first)
{
    struct kernel_scan *scan = &variables->scan;
    struct token start = code_at(scan->at), last = start;
    bool is_device = !is_first, is_plain = is_first;
    long angles = 0;
    scan->is_template = token_is(start, "template");
    for (struct token token = skip_attributes(start), next; !ends_declarator(token); last = token, token = next) {
        next = skip_attributes(step(token));
        /* As in "float (*rows)[4]". */
        if (is_device && angles == 0 && has_mark(token, "(") && has_mark(code_at(token.end), "*") &&
            has_mark(next, "([")) {
            scan->name = code_at(code_at(token.end).end);
            scan->at = next.start;
            variables->type = is_first ? (struct token){TOKEN_WORD, start.start, token.start} : variables->type;
            variables->is_plain = false;
            return scan->name.kind == TOKEN_WORD && has_mark(code_at(scan->name.end), ")[");
        }
        if (has_word(token, "__shared__ namespace typedef using operator ") || (angles == 0 && has_mark(token, "(=")))
            return false;
        is_device |= has_word(token, "__device__ __constant__ __managed__ ");
        is_plain &= !has_mark(token, "*&");
        angles += has_mark(token, "<") - has_mark(token, ">");
        if (is_device && angles == 0 && token.kind == TOKEN_WORD && (has_mark(next, "[=;,{") || starts_value(next)) &&
            !has_word(last, "struct class union enum ") && !has_mark(last, ":")) {
            scan->name = token;
            scan->at = token.end;
            variables->type = is_first ? (struct token){TOKEN_WORD, start.start, token.start} : variables->type;
            variables->is_plain = is_plain;
            return true;
        }
    }
    return false;
}

/* A comma among a template's arguments cannot be told from one that ends the declarator. */
static bool read_next_in_list(struct variable_scan *variables)
{
    struct token token = code_at(variables->scan.at);
    while (token.kind != TOKEN_END && !has_mark(token, ",;<}"))
        token = step(token);
    variables->scan.at = has_mark(token, ",") ? token.end : token.start;
    return has_mark(token, ",") && read_declarator(variables, false);
}

bool variable_scan_next(struct variable_scan *variables)
{
    struct kernel_scan *scan = &variables->scan;
    bool is_at_start = !variables->is_in_list;
    if (variables->is_in_list && read_next_in_list(variables))
        return true;
    for (;;) {
        variables->is_in_list = is_at_start && read_declarator(variables, true);
        if (variables->is_in_list)
            return true;
        struct token token = take(scan);
        if (token.kind == TOKEN_END)
            return false;
        is_at_start = (follow_blocks(scan, token) || token_is(token, ";")) && scan->braces == 0;
    }
}
