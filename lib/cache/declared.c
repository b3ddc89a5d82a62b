#include "cache/declared.h"

#include "cache/program.h"
#include "cache/writes.h"
#include "headers/watch_steps.h"
#include "image/types.h"
#include "text/declarations.h"
#include "text/word_list.h"

#include <stdlib.h>

static bool is_in(struct token token, const char *list)
{
    return word_list_has(list, token.start, (size_t)(token.end - token.start));
}

/* As the start of a template's argument, whose spelling the program can settle. Returns KILN_TYPE_CONST or 0. */
static uint32_t write_type(struct token type, struct buffer *out)
{
    uint32_t constness = 0;
    long depth = 0;
    buffer_printf(out, "v<");
    for (struct token token = token_at(type.start); token.start < type.end; token = token_after(token)) {
        depth += token_is(token, "(");
        if (depth == 0 && is_in(token, "const constexpr "))
            constness = KILN_TYPE_CONST;
        else if (depth == 0 && token.kind != TOKEN_LITERAL &&
                 !is_in(token, "static extern inline volatile alignas __device__ __constant__ __managed__ __align__ "
                               "__attribute__ "))
            buffer_printf(out, "%s%.*s", token.kind == TOKEN_WORD ? " " : "", (int)(token.end - token.start),
                          token.start);
        depth -= token_is(token, ")");
    }
    return constness;
}

/* 0 unless each bound is a plain number. */
static uint64_t count_elements(struct token name)
{
    uint64_t count = 1;
    for (struct token token = token_after(name); token_is(token, "["); token = token_after(token)) {
        char *end;
        uint64_t bound = strtoull(token.end, &end, 0);
        token = token_at(end);
        if (!token_is(token, "]") || __builtin_mul_overflow(count, bound, &count) || count > UINT32_MAX)
            return 0;
    }
    return count;
}

static bool is_same(struct token a, struct token b)
{
    return a.end - a.start == b.end - b.start && memcmp(a.start, b.start, (size_t)(a.end - a.start)) == 0;
}

/* Takes the header off a template's type. If what is left ends with the first parameter, the name's first argument
 * stands for that. False for a type that has any other parameter in it. */
static bool pass_template_header(struct token *type, const char *name, struct token *argument)
{
    struct token first = token_after(token_after(token_after(token_at(type->start)))), token = first, last = first;
    for (long depth = 1; depth > 0 && token.start < type->end; token = token_after(token))
        depth += token_is(token, "<") - token_is(token, ">");
    for (type->start = token.start; token.start < type->end; token = token_after(token))
        last = token;
    if (!is_same(last, first))
        return is_in(last, "bool char short int long unsigned float double ");
    type->end = last.start;
    argument->start = strchr(name, '<') + 1;
    argument->end = argument->start + strcspn(argument->start, ",<>");
    return *argument->end != '<';
}

static size_t count_parameters(struct token type)
{
    size_t count = 1;
    struct token token = token_after(token_after(token_at(type.start)));
    for (long depth = 1; depth > 0 && token.start < type.end; token = token_after(token)) {
        depth += token_is(token, "<") - token_is(token, ">");
        count += depth == 1 && token_is(token, ",");
    }
    return count;
}

/* A typedef, an enumerator, an expression, a default or a comment is gone from the name that a module has for it. */
static bool has_literal_arguments(const char *name, size_t parameter_count)
{
    size_t count = 1;
    struct token token = token_at(strchr(name, '<') + 1);
    if (token_is(token, ">"))
        return false;
    for (; token.kind != TOKEN_END && !token_is(token, ">"); token = token_after(token)) {
        count += token_is(token, ",");
        if (strspn(token.start, "0123456789") < (size_t)(token.end - token.start) &&
            !is_in(token, ", bool char short int long signed unsigned float double true false "))
            return false;
    }
    return count == parameter_count && !strchr(name, '/');
}

static kiln_status read_declaration(const kiln_program *program, const struct variable_scan *found, const char *name,
                                    struct declared *out)
{
    struct buffer written = {0}, spelt = {0}, spelling = {0};
    kiln_parameter element = {0};
    struct token type = found->type, argument = {TOKEN_END, "", ""};
    *out = (struct declared){
        .exists = true, .is_vague = found->scan.is_template && !has_literal_arguments(name, count_parameters(type))};
    if (!found->is_plain || (found->scan.is_template && !pass_template_header(&type, name, &argument)))
        return KILN_OK;
    uint32_t constness = write_type(type, &written);
    buffer_printf(&written, " %.*s>", (int)(argument.end - argument.start), argument.start);
    kiln_status status = written.failed ? FAIL_NO_MEMORY() : program_spell(program, written.data, false, &spelt);
    if (status == KILN_OK)
        type_read(spelt.data + strlen("v<"), spelt.size - strlen("v<>"), &element, &spelling);
    out->type = element.type | constness;
    out->element_size = element.size;
    out->size = element.size * count_elements(found->scan.name);
    buffer_free(&written);
    buffer_free(&spelt);
    buffer_free(&spelling);
    return status == KILN_ERROR_NO_MEMORY ? status : KILN_OK;
}

static bool is_named(const struct kernel_scan *scan, const char *name)
{
    size_t size = (size_t)(scan->name.end - scan->name.start);
    if (!string_starts_with(name, buffer_text(&scan->scope)))
        return false;
    name += scan->scope.size;
    return strncmp(name, scan->name.start, size) == 0 && name[size] == (scan->is_template ? '<' : '\0');
}

/* The outline has no values, so there the name with arguments declares a specialisation, which may have any type. */
static bool is_specialised(const char *outline, const char *name)
{
    const char *base = variable_base_name(name);
    struct token wanted = {TOKEN_WORD, base, base + strcspn(base, "<")};
    for (struct token token = token_at(outline); token.kind != TOKEN_END; token = token_after(token))
        if (is_same(token, wanted) && token_is(token_after(token), "<"))
            return true;
    return false;
}

/* The arms of an #if may declare it in different ways. */
static kiln_status search(const kiln_program *program, const char *name, struct declared *out)
{
    struct variable_scan found = {0};
    struct declared one;
    kiln_status status = user_files_find_outline(program->source, &found.scan.at);
    bool may_differ = status == KILN_OK && strchr(name, '<') && is_specialised(found.scan.at, name);
    while (status == KILN_OK && variable_scan_next(&found)) {
        if (!is_named(&found.scan, name) || (status = read_declaration(program, &found, name, &one)) != KILN_OK)
            continue;
        if (may_differ)
            one = (struct declared){.exists = true, .is_vague = one.is_vague};
        one.type = !out->exists || out->type == one.type ? one.type : 0;
        one.size = !out->exists || out->size == one.size ? one.size : 0;
        one.is_vague |= out->is_vague;
        *out = one;
    }
    status = status == KILN_OK ? buffer_status(&found.scan.scope) : status;
    buffer_free(&found.scan.scope);
    TRY(status);
    struct program_traits traits = {0};
    if (strchr(name, '<'))
        TRY(user_files_find_traits(program->source, &traits));
    out->is_vague |= traits.renames_builtin_types;
    return KILN_OK;
}

kiln_status declared_find(const kiln_program *program, const char *name, struct declared *out)
{
    *out = (struct declared){0};
    if (program->source)
        return search(program, name, out);
    for (size_t i = 0; i < program->fragment_count; i++)
        if (program->fragments[i].program && program->fragments[i].program->source)
            TRY(search(program->fragments[i].program, name, out));
    return KILN_OK;
}
