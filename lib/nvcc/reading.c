/* The steps of a reading, in their order. */
#include "nvcc/reading.h"

#include "nvcc/code.h"
#include "options/option_table.h"
#include "options/options.h"

/* NULL after a failure. */
static struct code *analyse_with(const struct reading_request *request, enum dialect dialect, struct torch_needs torch,
                                 struct arena *arena)
{
    struct code *code = arena_allocate(arena, sizeof *code);
    if (!code)
        return NULL;
    code->arena = arena;
    code->request = request;
    code->dialect = dialect;
    code->torch = torch;
    code->relaxed_constexpr = options_have(request->options, RELAXED_CONSTEXPR_OPTION);
    code->default_device = options_have(request->options, DEFAULT_DEVICE_OPTION);
    code_learn_keywords(code);
    code_walk(code);
    if (!arena->failed)
        code_settle_files(code);
    for (const struct code_file *file = code->files; file && !arena->failed; file = file->next)
        code_parse(code, file);
    if (!arena->failed)
        code_choose(code);
    if (!arena->failed)
        code_note_own_names(code);
    return code;
}

static struct code *analyse(const struct reading_request *request, enum dialect dialect, struct arena *arena)
{
    return analyse_with(request, dialect, (struct torch_needs){0}, arena);
}

static kiln_status finish(struct code *code_or_null, struct arena *arena)
{
    kiln_status status = arena_status(arena);
    if (code_or_null)
        HASH_CLEAR(hh, code_or_null->words);
    arena_free(arena);
    return status;
}

/* A word after a macro's value was taken for an option. If the program has such a name, it may have been meant. */
static kiln_status check_options(const struct code *code)
{
    const struct options *options = code->request->options;
    for (size_t i = 0; i < options->doubt_count; i++)
        if (code_uses(code, options->doubts[i].name))
            return FAIL(KILN_ERROR_INVALID, "%s", options->doubts[i].message);
    return KILN_OK;
}

static bool renames_builtin_types(const struct code *code)
{
    static const char *const types[] = {"bool",   "char",     "short", "int",   "long",
                                        "signed", "unsigned", "float", "double"};
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        const struct word *word = code_find_word(code, types[i]);
        if (word && word->is_users_macro)
            return true;
    }
    return false;
}

kiln_status reading_find_traits(const struct reading_request *request, enum dialect dialect, struct program_traits *out,
                                struct buffer *outline)
{
    struct arena scratch = {0};
    struct code *code = analyse(request, dialect, &scratch);
    *out = (struct program_traits){.dialect = dialect};
    if (!scratch.failed) {
        code_write_outline(code, outline);
        code_find_own_types(code, &out->types);
        code_mend_layouts(code);
        out->asks_for_compiler = code_asks_for_compiler(code);
        out->has_layout_attributes = code->has_layout_attributes;
        out->renames_builtin_types = renames_builtin_types(code);
    }
    kiln_status status = scratch.failed ? KILN_OK : check_options(code);
    TRY(finish(code, &scratch));
    return status == KILN_OK ? buffer_status(outline) : status;
}

/* ---- For a compile ---- */

static void mark_changes(struct code *code)
{
    /* What the program declares for itself is not GCC's. */
    for (struct word *word = code->words; word; word = word->hh.next)
        word->traits &= word->is_declared ? ~(unsigned)TRAIT_RENAMED : ~0U;
    if (code->has_host_code)
        code_blank_host_code(code);
    torch_settle_directives(code);
    code_settle_doubts(code);
    code_mend_layouts(code);
    code_imitate_gnu(code);
    code_keep_statics(code);
    if (code->request->wants_only_names)
        code_idle_plain_kernels(code);
}

static void write_file(struct code *code, const struct code_file *file, struct arena *arena, struct buffer *out)
{
    const char *lines = "", *text = code->dialect == DIALECT_RAW ? NULL : code_write_file(code, file, &lines);
    struct read_file made = {file->found.handle, text ? arena_string(arena, text) : NULL,
                             arena_string(arena, lines ? lines : "")};
    buffer_append(out, &made, sizeof made);
}

static void write_reading(struct code *code, struct arena *arena, struct reading *out)
{
    struct buffer files = {0}, ending = {0}, macros = {0};
    write_file(code, code->main, arena, &files);
    for (const struct code_file *file = code->files; file; file = file->next)
        if (file->found.handle && file != code->main)
            write_file(code, file, arena, &files);
    out->file_count = files.size / sizeof *out->files;
    out->files = arena_take(arena, &files);

    for (const struct word *word = code->words; word && code->dialect != DIALECT_RAW; word = word->hh.next)
        if (word->is_used && !word->is_from_option && word->text[0] < 'a' && option_may_set_macro(word->text))
            buffer_printf(&macros, "%s ", word->text);
    out->option_macros = arena_take(arena, &macros);
    code_write_ending(code, &ending);
    out->ending = arena_take(arena, &ending);
    code_write_preamble(code, out);
    out->preamble = arena_string(arena, out->preamble ? out->preamble : "");

    out->needs_default_device = code->needs_default_device && !code->default_device && code->dialect != DIALECT_RAW;
    out->needs_int128 &= !options_have(code->request->options, INT128_OPTION);
    out->has_host_code = code->has_host_code;
    out->lacks_torch = code->torch.is_missing;
    out->is_stateful = code_is_stateful(code);
    out->shared_call = code_find_shared_call(code);
    out->names_use_line = code_names_use_line(code);
    out->uses_file_names = code_uses_file_names(code);
}

static void complete(struct code *code, struct arena *arena, struct reading *out)
{
    struct buffer outline = {0}, field_names = {0};
    if (!code->arena->failed)
        code_write_outline(code, &outline);
    if (!code->arena->failed)
        code_write_field_names(code, &field_names);
    out->outline = arena_take(arena, &outline);
    out->field_names = arena_take(arena, &field_names);
    if (!code->arena->failed && code->dialect != DIALECT_RAW)
        mark_changes(code);
    if (!code->arena->failed)
        write_reading(code, arena, out);
}

kiln_status reading_make(const struct reading_request *request, enum dialect dialect, struct arena *arena,
                         struct reading *out)
{
    struct arena scratch = {0};
    struct code *code = analyse(request, dialect, &scratch);
    if (code && !scratch.failed)
        code->torch = torch_find_needs(code);
    if (code && (code->torch.headers || code->torch.spaces)) {
        struct torch_needs needs = code->torch;
        TRY(finish(code, &scratch));
        scratch = (struct arena){0};
        code = analyse_with(request, dialect, needs, &scratch);
    }
    if (code)
        complete(code, arena, out);
    TRY(finish(code, &scratch));
    return arena_status(arena);
}

kiln_status reading_try_as_nvrtc(const struct reading_request *request, struct arena *arena, const char **reason,
                                 struct reading *out_or_null)
{
    struct arena scratch = {0};
    struct code *code = analyse(request, DIALECT_NVRTC, &scratch);
    const char *sign = scratch.failed ? NULL : code_sign_of_nvrtc(code);
    *reason = sign ? arena_string(arena, sign) : NULL;
    if (sign && out_or_null)
        complete(code, arena, out_or_null);
    TRY(finish(code, &scratch));
    return arena_status(arena);
}
