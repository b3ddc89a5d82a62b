#include "options/options.h"

#include "base/path.h"
#include "base/table.h"
#include "cuda/arch.h"
#include "options/option_steps.h"
#include "text/word_list.h"

#include <string.h>
#include <unistd.h>

/* ---- Macros ---- */

/* Whether nvcc, which cuts at each comma, would find a macro after each. */
static bool could_be_macro_list(const char *macro)
{
    const char *comma = option_find_comma(macro);
    for (const char *at = comma; *at; at = option_find_comma(at + 1)) {
        const char *end = at + 1 + option_identifier_size(at + 1);
        bool has_parameters = *end == '(' && strncmp(strchrnul(end, ')'), ")=", 2) == 0;
        if (end == at + 1 || (*end && *end != ',' && *end != '=' && !has_parameters))
            return false;
    }
    return *comma;
}

/* nvcc needs a backslash before a comma in a value, where C++ allows none. */
static void unescape_commas(char *macro)
{
    char *out = macro;
    for (const char *in = macro; *in; in++)
        if (in[0] != '\\' || in[1] != ',')
            *out++ = *in;
    *out = '\0';
}

/* Writes the text with something else for each comma at which nvcc would cut. */
static const char *replace_commas(struct arena *arena, const char *text, const char *replacement)
{
    struct buffer out = {0};
    for (const char *comma; *(comma = option_find_comma(text)); text = comma + 1)
        buffer_printf(&out, "%.*s%s", (int)(comma - text), text, replacement);
    buffer_printf(&out, "%s", text);
    text = arena_take(arena, &out);
    return text ? text : "";
}

static kiln_status pass_macro(struct option_parser *parser, const struct option *option, char *macro)
{
    if (strchr("-=0123456789", macro[0]))
        return FAIL(KILN_ERROR_INVALID, "the option %s needs a macro's name, not \"%.200s\"", option->name, macro);
    if (could_be_macro_list(macro))
        return FAIL(
            KILN_ERROR_INVALID,
            "the option -D%.200s is several macros for nvcc, and one for NVRTC. For several, write -D%.300s. For "
            "one whose value has a comma, write -D%.300s",
            macro, replace_commas(parser->arena, macro, " -D"), replace_commas(parser->arena, macro, "\\,"));
    const char *escape = strstr(macro, "\\,"), *whole = NULL;
    size_t first = parser->passed.size;
    if (escape && escape < macro + strcspn(macro, "\"'")) {
        whole = arena_printf(parser->arena, "%.2s%s", option->rule->names, macro);
        unescape_commas(macro);
    }
    TRY(parser_pass_text(parser, arena_printf(parser->arena, "%.2s%s", option->rule->names, macro)));
    parser_note_whole(parser, first, whole);
    return KILN_OK;
}

const char *options_spell_plainly(struct arena *arena, const char *recorded)
{
    const char *value = strchrnul(recorded, '=');
    bool is_macro = option_starts_with(recorded, "-D= --define-macro= ");
    if (!is_macro || value[1 + option_identifier_size(value + 1)] == ',' || !could_be_macro_list(value + 1))
        return recorded;
    return replace_commas(arena, recorded, "\\,");
}

/* NVRTC refuses a comma straight after a name, so "A,B=2" can only be nvcc's list. */
static kiln_status pass_macros(struct option_parser *parser, const struct option *option)
{
    char *macro = option_unquote(option->value);
    bool is_list = macro[option_identifier_size(macro)] == ',' && could_be_macro_list(macro);
    for (size_t size; is_list && macro[size = (size_t)(option_find_comma(macro) - macro)]; macro += size + 1) {
        macro[size] = '\0';
        TRY(pass_macro(parser, option, macro));
    }
    return pass_macro(parser, option, macro);
}

/* ---- Paths ---- */

/* A comma is part of a path for NVRTC, and parts two for nvcc. What exists decides; for a bare name, an extension. */
static bool is_path_list(struct option_parser *parser, const struct option *option)
{
    char *copy = arena_string(parser->arena, option->value);
    if (!copy || !strchr(copy, ','))
        return false;
    for (const char *path; (path = strsep(&copy, ","));)
        if (access(path, F_OK) == 0 || (option->rule->action == OPTION_FORCED_INCLUDE && copy &&
                                        strchr(path_base(path), '.') && access(option->value, F_OK) != 0))
            return true;
    return false;
}

static kiln_status add_paths(struct option_parser *parser, const struct option *option)
{
    char *rest = option_unquote(option->value);
    if (rest != option->value || !is_path_list(parser, option))
        return parser_add_path(parser, option, rest);
    if (access(rest, F_OK) == 0)
        return FAIL(
            KILN_ERROR_INVALID,
            "the option %s %.200s is one path for NVRTC and several for nvcc, and both exist. For one, put it in "
            "quotes. For several, give each an option of its own",
            option->name, rest);
    for (char *path; (path = strsep(&rest, ","));) {
        TRY(path[0] ? parser_add_path(parser, option, path) : KILN_OK);
        parser->out->forwarded_directory_count +=
            path[0] && path != option->value && option->rule->action != OPTION_FORCED_INCLUDE;
    }
    return KILN_OK;
}

/* ---- All options ---- */

static kiln_status pass_standard(struct option_parser *parser, struct option *option)
{
    /* NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): its rule demands a value */
    if (strncmp(option->value, "gnu++", 5) == 0) {
        option->value += 2;
        option->value[0] = 'c';
    }
    return parser_pass(parser, option);
}

static kiln_status read_arch_request(struct option_parser *parser, const struct option *option)
{
    const char *value = option_unquote(option->value);
    if (parser->min_sm > 0)
        return option_refuse(option, "chooses the architecture, so it cannot be among arch_options");
    if (strcmp(value, "native") == 0 || strcmp(value, "all") == 0 || strcmp(value, "all-major") == 0)
        return parser_drop(parser, option, "kiln builds for the device that runs the kernel");
    const char *named = strstr(value, "arch=");
    value = named ? named + strlen("arch=") : value + strspn(value, "[");
    const char *name = arena_copy(parser->arena, value, strcspn(value, ",]"));
    struct arch arch;
    TRY(arena_status(parser->arena));
    if (arch_parse(name, &arch) != KILN_OK)
        return FAIL(KILN_ERROR_INVALID, "the option %s: %s", option->name, kiln_error_message());
    if (!arch.suffix)
        return parser_drop(parser, option, "kiln builds for the device that runs the kernel");
    if (parser->out->suffix != 'a')
        parser->out->suffix = arch.suffix;
    return KILN_OK;
}

static kiln_status apply(struct option_parser *parser, struct option *option)
{
    enum option_action action = option->rule ? option->rule->action : OPTION_PASS;
    /* These three give canonical options of their own. */
    if (action == OPTION_DIRECTORY || action == OPTION_SYSTEM_DIRECTORY || action == OPTION_FORCED_INCLUDE)
        return add_paths(parser, option);
    if (action == OPTION_PTXAS)
        return parser_pass_to_ptxas(parser, option);
    if (action == OPTION_HOST_COMPILER)
        return parser_read_host_options(parser, option);

    parser_add_canonical(parser, parser_spell(parser, option));
    switch (action) {
    case OPTION_MACRO:
        return pass_macros(parser, option);
    case OPTION_STANDARD:
        return pass_standard(parser, option);
    case OPTION_FRONT_END:
        return parser_pass_to_front_end(parser, option);
    case OPTION_ARCH:
        return read_arch_request(parser, option);
    case OPTION_IDLE:
        return parser_drop_idle(parser, option);
    case OPTION_OWNED:
        return parser_drop(parser, option, "kiln chooses the kind of output and does its own caching");
    case OPTION_REFUSED:
        return option_refuse(option,
                             "gives no code that kiln can load, or reads files that kiln cannot track; remove it");
    default:
        return parser_pass(parser, option);
    }
}

static kiln_status check_cut(struct option_parser *parser, const struct option *option)
{
    const char *name = option->next_word + 1, *space = strlen(option->name) > 2 ? " " : "";
    struct option_doubt doubt = {
        arena_copy(parser->arena, name, option_identifier_size(name)),
        arena_printf(parser->arena,
                     "\"%s%s%.200s %.200s\" could be two options, or one whose value ends with %.200s. For two, pass "
                     "\"%s%s%.200s\" and \"%.200s\" as separate strings. For one, write %s%s'%.200s %.200s'",
                     option->name, space, option->value, option->next_word, option->next_word, option->name, space,
                     option->value, option->next_word, option->name, space, option->value, option->next_word)};
    TRY(arena_status(parser->arena));
    if (option->cut == CUT_IS_DOUBTFUL)
        return FAIL(KILN_ERROR_INVALID, "%s", doubt.message);
    buffer_append(&parser->doubts, &doubt, sizeof doubt);
    return KILN_OK;
}

static kiln_status parse_strings(struct option_parser *parser, const char *const *strings, size_t count)
{
    struct option_reader reader = {parser->arena, "", "", strings, count};
    while (option_reader_advance(&reader)) {
        struct option option;
        TRY(option_reader_take(&reader, &option));
        if (option.cut != CUT_IS_PLAIN)
            TRY(check_cut(parser, &option));
        TRY(apply(parser, &option));
    }
    if (parser->awaited)
        return FAIL(KILN_ERROR_INVALID, "-Xcompiler ends with an option that needs a path");
    return KILN_OK;
}

static kiln_status parse_all(struct option_parser *parser, const kiln_program_desc *desc)
{
    TRY(parse_strings(parser, desc->options, desc->option_count));
    for (size_t i = 0; i < desc->arch_option_count; i++) {
        struct arch arch;
        if (arch_parse(desc->arch_options[i].min_arch, &arch) != KILN_OK)
            return FAIL(KILN_ERROR_INVALID, "arch_options[%zu].min_arch: %s", i, kiln_error_message());
        parser->min_sm = arch.sm;
        TRY(parse_strings(parser, &desc->arch_options[i].option, 1));
    }
    return KILN_OK;
}

static kiln_status parse(struct option_parser *parser, const kiln_program_desc *desc)
{
    struct arena *arena = parser->arena;
    struct options *out = parser->out;
    *out = (struct options){.suffix = desc->flags & KILN_PROGRAM_ARCH_SPECIFIC ? 'a' : 0};
    kiln_status status = parse_all(parser, desc);
    if (parser->system_directories.size > 0)
        buffer_append(&parser->directories, parser->system_directories.data, parser->system_directories.size);
    buffer_free(&parser->system_directories);

    out->passed_count = parser->passed.size / sizeof *out->passed;
    out->passed = arena_take(arena, &parser->passed);
    out->directory_count = parser->directories.size / sizeof *out->directories;
    out->directories = arena_take(arena, &parser->directories);
    out->forced_count = parser->forced.size / sizeof *out->forced;
    out->forced = arena_take(arena, &parser->forced);
    out->canonical_count = parser->canonical.size / sizeof *out->canonical;
    out->canonical = arena_take(arena, &parser->canonical);
    out->doubt_count = parser->doubts.size / sizeof *out->doubts;
    out->doubts = arena_take(arena, &parser->doubts);
    if (parser->host_standard && out->passed &&
        strtol(parser->host_standard, NULL, 10) != options_standard(out) / 100 % 100)
        buffer_printf(&parser->unknown_macros, "__cplusplus ");
    out->macros = arena_take(arena, &parser->macros);
    out->unknown_macros = arena_take(arena, &parser->unknown_macros);
    return status == KILN_OK ? arena_status(arena) : status;
}

kiln_status options_parse(const struct common *common, const kiln_program_desc *desc, struct arena *arena,
                          struct options *out)
{
    return parse(&(struct option_parser){.common = common, .arena = arena, .out = out}, desc);
}

void options_hash_passed(const struct options *options, struct hasher *hasher)
{
    hasher_number(hasher, options->passed_count);
    for (size_t i = 0; i < options->passed_count; i++) {
        hasher_string(hasher, options->passed[i].text);
        hasher_number(hasher, options->passed[i].min_sm);
    }
    if (!hash_equal(options->files, (struct hash){0}))
        hasher_hash(hasher, options->files);
}

bool options_have(const struct options *options, const char *spellings)
{
    for (size_t i = 0; i < options->canonical_count; i++) {
        const char *name = options->canonical[i] + strspn(options->canonical[i], "-");
        if (word_list_has(spellings, name, strlen(name)))
            return true;
    }
    return false;
}

void options_hash_dropped(const struct options *options, struct hasher *hasher)
{
    hasher_string(hasher, options->macros);
    hasher_string(hasher, options->unknown_macros);
}

long options_standard(const struct options *options)
{
    static const long standards[] = {201103, 201402, 201703, 202002};
    long year = 17;
    for (size_t i = 0; i < options->passed_count; i++)
        if (string_starts_with(options->passed[i].text, "--std=c++"))
            year = options->passed[i].min_sm > 0 ? 0 : strtol(options->passed[i].text + strlen("--std=c++"), NULL, 10);
    for (size_t i = 0; i < COUNT_OF(standards); i++)
        if (standards[i] / 100 % 100 == year)
            return standards[i];
    return 0;
}
