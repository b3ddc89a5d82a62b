/* The options that nvcc forwards to its tools: -Xptxas, -Xcudafe and -Xcompiler. */
#include "options/option_steps.h"

#include "base/bounds.h"
#include "base/file.h"
#include "base/path.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

/* Passes "--apply-controls=path" with an absolute path, and adds the file's contents to the key. */
static kiln_status pass_controls(struct option_parser *parser, struct option option)
{
    char *setting = option.value, *equals = strchr(setting, '='), *path;
    if (!equals || !equals[1])
        return FAIL(KILN_ERROR_INVALID, "the option %.200s needs a file", setting);
    *equals = '\0';
    TRY(path_absolute(parser->arena, option_unquote(equals + 1), &path));
    struct buffer contents = {0};
    int error = file_read(AT_FDCWD, path, MAX_TEXT_SIZE, &contents, NULL);
    buffer_put_hash(&contents, parser->out->files);
    parser->out->files = hash_bytes(buffer_text(&contents), contents.size);
    error = !error && contents.failed ? ENOMEM : error;
    buffer_free(&contents);
    if (error)
        return FAIL(error == ENOMEM ? KILN_ERROR_NO_MEMORY : KILN_ERROR_INVALID,
                    "cannot read %s, the file of %.200s: %s", path, setting, error_text(error));
    parser_add_canonical(parser, arena_printf(parser->arena, "%s=%s=\"%s\"", option.name, setting, path));
    option.value = arena_printf(parser->arena, "%s=%s", setting, path);
    TRY(arena_status(parser->arena));
    return parser_pass(parser, &option);
}

static kiln_status pass_whole(struct option_parser *parser, const struct option *option)
{
    parser_add_canonical(parser, parser_spell(parser, option));
    return parser_pass(parser, option);
}

/* nvcc cuts the value at commas and spaces. NVRTC hands it to ptxas as one word. */
kiln_status parser_pass_to_ptxas(struct option_parser *parser, const struct option *option)
{
    char *rest = arena_string(parser->arena, option->value);
    TRY(arena_status(parser->arena));
    bool may_change = rest[strcspn(rest, ",\"'" OPTION_SPACE)] || strstr(rest, "-apply-controls");
    size_t first = parser->passed.size;
    if (!may_change)
        return pass_whole(parser, option);
    for (struct option one = *option; (one.value = option_take_inner(&rest));) {
        char *after_name = one.value + strcspn(one.value, "=," OPTION_SPACE);
        if (*after_name && (after_name > one.value + 2 || *after_name == ','))
            *after_name = '=';
        bool names_controls = option_starts_with(one.value, "--apply-controls -apply-controls ");
        TRY(names_controls ? pass_controls(parser, one) : pass_whole(parser, &one));
    }
    parser_note_whole(parser, first, arena_printf(parser->arena, "--ptxas-options=%s", option->value));
    return KILN_OK;
}

/* Of the front end's own options, NVRTC has public names for those about diagnostics. */
kiln_status parser_pass_to_front_end(struct option_parser *parser, const struct option *option)
{
    char *rest = arena_string(parser->arena, option->value);
    TRY(arena_status(parser->arena));
    for (char *inner; (inner = option_take_inner(&rest));) {
        size_t size;
        const struct option_rule *rule = option_rule_find(inner, &size);
        if (strcmp(inner, "--display_error_number") == 0)
            TRY(parser_drop_idle(parser, option));
        else if (!rule || strncmp(inner, "--diag_", 7) != 0 || inner[size] != '=' || strpbrk(inner, OPTION_SPACE))
            return option_refuse(option, "could hide from kiln what a compile reads; remove it");
        else if (option_identifier_size(inner + size + 1))
            TRY(parser_drop(parser, option, "NVRTC knows diagnostics only by number"));
        else
            TRY(parser_pass(parser, &(struct option){.rule = rule, .name = inner, .value = inner + size + 1}));
    }
    return KILN_OK;
}

/* If the host compiler's word starts an option that names a header or a directory, notes that and skips its name. */
static char *await_host_path(struct option_parser *parser, char *word)
{
    static const char *const names[][2] = {
        {"--include-directory-after", "-isystem"},
        {"--include-directory", "-I"},
        {"-isystem", "-isystem"},
        {"-idirafter", "-isystem"},
        {"-iquote", "-isystem"},
        {"--include", "-include"},
        {"-include", "-include"},
        {"--imacros", "-include"},
        {"-imacros", "-include"},
    };
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        size_t size = strlen(names[i][0]), ignored;
        if (strncmp(word, names[i][0], size) == 0) {
            parser->awaited = option_rule_find(names[i][1], &ignored);
            return word + size + (word[size] == '=');
        }
    }
    return word;
}

static kiln_status check_host_option(const char *word)
{
    if (option_starts_with(
            word,
            "-fshort- -fpack-struct -fno-signed-char -m32 -mx32 -mlong-double-64 -mlong-double-128 -mms-bitfields "))
        return FAIL(KILN_ERROR_INVALID,
                    "the host compiler's option %.200s gives the host's types other sizes or ranges than the device's; "
                    "remove it",
                    word);
    if (option_starts_with(word, "@ -specs --specs -undef -ansi -trigraphs ") ||
        (option_starts_with(word, "-finput-charset -fexec-charset ") && !strcasestr(word, "=utf-8")))
        return FAIL(KILN_ERROR_INVALID,
                    "the host compiler's option %.200s can change how nvcc preprocesses device code, and no host "
                    "compiler runs; remove it",
                    word);
    return KILN_OK;
}

/* nvcc preprocesses device code with the host's compiler, so some of its options reach that code. */
/* A record must keep the options that set a macro. */
static void note_host_macros(struct option_parser *parser, const char *word)
{
    const char *standard = option_starts_with(word, "-std= --std= ") ? strstr(word, "++") : NULL;
    if (!standard && !(word[0] == '-' && option_effect(word)))
        return;
    parser->host_standard = standard ? standard + strlen("++") : parser->host_standard;
    parser_note_macros(parser, word);
    parser_add_canonical(parser, arena_printf(parser->arena, "-Xcompiler=%s", word));
}

kiln_status parser_read_host_options(struct option_parser *parser, const struct option *option)
{
    char *rest = arena_string(parser->arena, option->value);
    TRY(arena_status(parser->arena));
    for (char *word; (word = strsep(&rest, "\"'," OPTION_SPACE));) {
        if (option_starts_with(word, "-D -U -I -funsigned-char --define-macro --undefine-macro "))
            return option_refuse(option,
                                 "would change device code, but no host compiler runs; pass -D, -U and -I directly");
        TRY(check_host_option(word));
        note_host_macros(parser, word);

        word = parser->awaited ? word : await_host_path(parser, word);
        if (parser->awaited && word[0] && strcmp(word, "-Xpreprocessor") != 0) {
            const char *names = parser->awaited->names;
            struct option path = {
                .rule = parser->awaited, .name = arena_copy(parser->arena, names, strcspn(names, " ")), .value = word};
            parser->awaited = NULL;
            TRY(arena_status(parser->arena));
            TRY(parser_add_path(parser, &path, word));
            parser->out->forwarded_directory_count += path.rule->action != OPTION_FORCED_INCLUDE;
        }
    }
    return parser_drop(parser, option, "no host compiler runs");
}
