/* What can be done with one option: pass it on, add its path, drop it or refuse it. Private to options_parse. */
#include "options/option_steps.h"

#include "base/path.h"

#include <string.h>

bool option_starts_with(const char *text, const char *prefixes)
{
    for (const char *at = prefixes; *at; at = strchr(at, ' ') + 1)
        if (strncmp(text, at, strcspn(at, " ")) == 0)
            return true;
    return false;
}

const char *parser_spell(struct option_parser *parser, const struct option *option)
{
    const char *text = option->value ? arena_printf(parser->arena, "%s=%s", option->name, option->value) : option->name;
    return text ? text : "";
}

void parser_add_canonical(struct option_parser *parser, const char *text)
{
    if (parser->min_sm == 0)
        buffer_append(&parser->canonical, &text, sizeof text);
}

kiln_status option_refuse(const struct option *option, const char *reason)
{
    return FAIL(KILN_ERROR_INVALID, "the option %s%s%.200s %s", option->name, option->value ? "=" : "",
                option->value ? option->value : "", reason);
}

kiln_status parser_pass_text(struct option_parser *parser, const char *text)
{
    TRY(arena_status(parser->arena));
    struct input_option option = {.text = text, .min_sm = parser->min_sm};
    buffer_append(&parser->passed, &option, sizeof option);
    return buffer_status(&parser->passed);
}

static void forget_earlier(struct option_parser *parser, const char *name, size_t size)
{
    struct input_option *passed = (struct input_option *)parser->passed.data;
    size_t kept = 0;
    for (size_t i = 0; i < parser->passed.size / sizeof *passed; i++)
        if (passed[i].min_sm < parser->min_sm || strcspn(passed[i].text, "=") != size ||
            strncmp(passed[i].text, name, size) != 0)
            passed[kept++] = passed[i];
    buffer_truncate(&parser->passed, kept * sizeof *passed);
}

kiln_status parser_pass(struct option_parser *parser, const struct option *option)
{
    const char *name = option->rule ? option->rule->names : option->name;
    size_t size = strcspn(name, " ");
    if (option->value && option_names_a_file(option->value))
        return option_refuse(option, "has ptxas read a file that kiln cannot track; pass the options in it directly");
    if (option->rule && option->rule->action != OPTION_PASS && option->rule->action != OPTION_PTXAS)
        forget_earlier(parser, name, size);
    if (parser->min_sm == 0 && (strncmp(name, "-G ", 3) == 0 || strncmp(name, "-lineinfo ", 10) == 0))
        parser->out->line_info = true;
    return parser_pass_text(parser, arena_printf(parser->arena, "%.*s%s%s", (int)size, name, option->value ? "=" : "",
                                                 option->value ? option->value : ""));
}

kiln_status parser_add_path(struct option_parser *parser, const struct option *option, char *path)
{
    enum option_action action = option->rule->action;
    struct buffer *list = action == OPTION_DIRECTORY          ? &parser->directories
                          : action == OPTION_SYSTEM_DIRECTORY ? &parser->system_directories
                                                              : &parser->forced;
    if (parser->min_sm > 0)
        return option_refuse(option, "changes where headers are found, so it cannot depend on the architecture");
    if (strpbrk(path, "\r\n\"\\"))
        return option_refuse(option, "has a line end, a quote or a backslash in its path");
    bool is_name = list == &parser->forced && path[0] != '/' && !path_below(path, ".") && !path_below(path, "..");
    if (!is_name)
        TRY(path_absolute(parser->arena, path, &path));
    parser_add_canonical(parser, arena_printf(parser->arena, "%s=\"%s\"", option->name, path));
    buffer_append(list, &path, sizeof path);
    return buffer_status(list);
}

void parser_note_whole(struct option_parser *parser, size_t first, const char *whole)
{
    struct input_option *passed = (struct input_option *)parser->passed.data;
    for (size_t i = first / sizeof *passed; i < parser->passed.size / sizeof *passed; i++, whole = "")
        passed[i].whole = whole;
}

void parser_note_macros(struct option_parser *parser, const char *spelling)
{
    const struct option_effect *effect = option_effect(spelling);
    if (effect && effect->directives && parser->min_sm == 0)
        buffer_printf(&parser->macros, "%s", effect->directives);
    else if (effect && !strstr(buffer_text(&parser->unknown_macros), effect->macros))
        buffer_printf(&parser->unknown_macros, "%s", effect->macros);
}

kiln_status parser_drop(struct option_parser *parser, const struct option *option, const char *reason)
{
    const char *spelling = parser_spell(parser, option);
    common_log(parser->common, KILN_LOG_INFO, "dropped the option %s: %s", spelling, reason);
    parser_note_macros(parser, spelling);
    return KILN_OK;
}

/* A few of these have values that would matter. */
kiln_status parser_drop_idle(struct option_parser *parser, const struct option *option)
{
    const char *spelling = parser_spell(parser, option), *bare = spelling + strspn(spelling, "-");
    if (option_starts_with(bare, "m=32 machine=32 "))
        return option_refuse(option, "asks for 32-bit pointers, and device code has 64-bit ones; remove it");
    if (option_starts_with(bare, "x= ") && !option_starts_with(bare, "x=cu "))
        return option_refuse(option, "asks for another language, and every source is compiled as CUDA C++; remove it");
    if (option_starts_with(bare, "Xnvlink nvlink-options ") &&
        (strstr(bare, "Xptxas") || strstr(bare, "Xnvvm") || option_names_a_file(bare)))
        return option_refuse(option, "changes the code of a device link; give it to kiln_program_link instead");
    return parser_drop(parser, option, "it changes nothing in device code");
}
