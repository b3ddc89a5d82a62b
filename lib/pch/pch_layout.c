#include "pch/pch_layout.h"

#include "base/path.h"

/* A free macro stands for a call of one of these with too few arguments. That is an error wherever it is expanded, even
 * to be made a string or pasted. Whether it is defined can still be asked. */
#define TRAP "__kiln_trap_"
#define TRAP_DEFINITION "(a, b) @"
#define UNLIKELY_NUMBER "1802071150"

struct macro {
    const char *name, *value; /* the value runs to the end of its option or directive */
    size_t name_size, value_size;
    const struct input_option *option; /* or else: */
    const struct landmark *landmark;
};

struct macros {
    const struct macro *list;
    size_t count;
};

/* ---- Macros ---- */

/* Up to that line of the file, after those that led to the file. */
static void list_defined(const struct pch_text *file, const struct landmark *end, struct buffer *out)
{
    if (file->includer)
        list_defined(file->includer, file->included, out);
    for (const struct landmark *at = file->landmarks; end && at < end; at++) {
        const char *value = at->is_include ? NULL : at->name + at->name_size;
        if (value)
            buffer_append(
                out,
                &(struct macro){at->name, value, at->name_size, (size_t)(file->text + at->end - 1 - value), NULL, at},
                sizeof(struct macro));
    }
}

static struct macros macros_of(const struct pch_prefix *prefix)
{
    const struct options *options = &prefix->watch->roots.source->options;
    struct buffer list = {0};
    for (const struct input_option *option = options->passed; option < options->passed + options->passed_count;
         option++) {
        size_t size = pch_macro_in_option(option);
        const char *name = option->text + strlen("-D");
        if (size)
            buffer_append(&list, &(struct macro){name, name + size + 1, size, strlen(name + size + 1), option, NULL},
                          sizeof(struct macro));
    }
    list_defined(prefix->file, prefix->include, &list);
    size_t count = list.size / sizeof(struct macro);
    const struct macro *macros = arena_take(&prefix->watch->arena, &list);
    return (struct macros){macros, macros ? count : 0};
}

static bool is_free(uint64_t free_macros, size_t index)
{
    return index < MAX_FREE_MACROS && (free_macros >> index & 1);
}

uint64_t pch_macros_all(const struct pch_prefix *prefix)
{
    struct macros macros = macros_of(prefix);
    uint64_t all = 0;
    for (size_t i = 0; i < macros.count && i < MAX_FREE_MACROS; i++) {
        const struct macro *macro = &macros.list[i];
        size_t namesakes = 0;
        for (const struct macro *other = macros.list; other < macros.list + macros.count; other++)
            namesakes +=
                other->name_size == macro->name_size && memcmp(other->name, macro->name, macro->name_size) == 0;
        all |= (uint64_t)(namesakes == 1) << i;
    }
    return all;
}

uint64_t pch_macros_in_log(const char *log)
{
    uint64_t found = 0;
    for (const char *at = log; (at = strstr(at, TRAP)); at++)
        found |= UINT64_C(1) << strtoul(at + strlen(TRAP), NULL, 10) % MAX_FREE_MACROS;
    return found;
}

struct hash pch_macros_hash(const struct pch_prefix *prefix, uint64_t free_macros)
{
    struct macros macros = macros_of(prefix);
    struct hasher hasher;
    hasher_start(&hasher, "pch macros");
    hasher_number(&hasher, macros.count);
    for (size_t i = 0; i < macros.count; i++)
        hasher_bytes(&hasher, macros.list[i].value, is_free(free_macros, i) ? 0 : macros.list[i].value_size);
    return hasher_finish(&hasher);
}

/* ---- The layout ---- */

struct arrangement {
    struct watch *watch;
    struct macros macros;
    uint64_t free_macros;
};

static const struct input_option *set_traps_in_options(const struct arrangement *layout,
                                                       const struct compile_input *input, size_t *count)
{
    struct arena *arena = &layout->watch->arena;
    struct buffer list = {0};
    buffer_append(&list, input->options, input->option_count * sizeof *input->options);
    for (size_t i = 0; i < layout->macros.count; i++) {
        const struct macro *macro = &layout->macros.list[i];
        if (!is_free(layout->free_macros, i))
            continue;
        struct input_option *options = (struct input_option *)list.data;
        for (size_t j = 0; macro->option && !list.failed && j < input->option_count; j++)
            if (options[j].text == macro->option->text)
                options[j].text = arena_printf(arena, "-D%.*s=" TRAP "%zu(1)", (int)macro->name_size, macro->name, i);
        buffer_append(&list, &(struct input_option){.text = arena_printf(arena, "-D" TRAP "%zu(a,b)=@", i)},
                      sizeof *options);
    }
    *count = list.size / sizeof *input->options;
    return arena_take(arena, &list);
}

/* A header that undefined or redefined a free macro has made it its own. */
static void append_check_of_traps(const struct arrangement *layout, struct buffer *out)
{
    for (size_t i = 0; i < layout->macros.count; i++)
        if (is_free(layout->free_macros, i))
            buffer_printf(out,
                          "#undef " TRAP "%zu\n#define " TRAP "%zu(a) " UNLIKELY_NUMBER "\n"
                          "#if %.*s != " UNLIKELY_NUMBER " /* " TRAP "%zu */\n#error " TRAP "%zu\n#endif\n"
                          "#undef " TRAP "%zu\n#define " TRAP "%zu" TRAP_DEFINITION "\n",
                          i, i, (int)layout->macros.list[i].name_size, layout->macros.list[i].name, i, i, i, i);
}

static void append_values(const struct arrangement *layout, struct buffer *out)
{
    for (size_t i = 0; i < layout->macros.count; i++) {
        const struct macro *macro = &layout->macros.list[i];
        if (is_free(layout->free_macros, i))
            buffer_printf(out, "#undef %.*s\n#define %.*s %.*s\n", (int)macro->name_size, macro->name,
                          (int)macro->name_size, macro->name, (int)macro->value_size, macro->value);
    }
}

/* Gives the part, with its text taken from the buffer; or NULL. */
static struct text_part *add_part(struct watch *watch, const struct pch_text *file, const char *role,
                                  struct buffer *text)
{
    struct arena *arena = &watch->arena;
    struct text_part *part = arena_allocate(arena, sizeof *part);
    const char *directory =
        file->includer ? path_directory(arena, file->path) : arena_printf(arena, MADE_UP_PATH "%d", ROOT_BESIDE);
    const char *bytes = arena_take(arena, text);
    if (arena->failed)
        return NULL;
    *part = (struct text_part){.next = watch->parts, .text = bytes, .whole = file->path};
    part->path = arena_printf(arena, "%s/.kiln-%s-%s", directory, role, path_base(file->path));
    return part->path ? watch->parts = part : NULL;
}

/* The file up to `end`, which is a line of it. An inner head takes the place of that line. */
static struct text_part *add_head(const struct arrangement *layout, const struct pch_text *file,
                                  const struct landmark *end, const struct text_part *inner_or_null)
{
    struct buffer text = {0};
    size_t done = 0;
    directives_put_line(&text, 1, file->shown);
    for (size_t i = 0; i < layout->macros.count; i++) {
        const struct macro *macro = &layout->macros.list[i];
        if (!is_free(layout->free_macros, i) || macro->landmark < file->landmarks || macro->landmark >= end)
            continue;
        buffer_append(&text, file->text + done, macro->landmark->start - done);
        buffer_printf(&text, "#define %.*s " TRAP "%zu(1)\n#line %zu\n", (int)macro->name_size, macro->name, i,
                      macro->landmark->next_line);
        done = macro->landmark->end;
    }
    buffer_append(&text, file->text + done, !end ? 0 : (inner_or_null ? end->start : end->end) - done);
    if (inner_or_null)
        buffer_printf(&text, "#include \"%s\"\n", inner_or_null->path);
    if (end && end->is_in_guard)
        buffer_printf(&text, "#else\n#error its guard was defined before\n#endif\n");
    if (!file->includer)
        append_check_of_traps(layout, &text);
    return add_part(layout->watch, file, "head", &text);
}

/* An inner tail is included from its includer's, so that __INCLUDE_LEVEL__ stays as it was. */
static void append_tail(const struct pch_text *file, const struct landmark *end, const struct text_part *inner_or_null,
                        struct buffer *out)
{
    const char *tail = file->text + (end ? end->end : 0);
    if (inner_or_null)
        buffer_printf(out, "#include \"%s\"\n", inner_or_null->path);
    buffer_printf(out, "%s", end && end->is_in_guard ? "#if 1\n" : "");
    directives_put_line(out, end ? end->next_line : 1, file->shown);
    buffer_append(out, tail, strlen(tail));
}

/* The build depends on the file as if NVRTC had found and read it. */
static const struct watched_path *find_again(struct watch *watch, const struct pch_text *file)
{
    const struct pch_text *includer = file->includer;
    const char *name = arena_copy(&watch->arena, file->included->name, file->included->name_size);
    const char *beside =
        includer->includer ? includer->path : arena_printf(&watch->arena, MADE_UP_PATH "%d/", ROOT_BESIDE);
    struct watched_path *path =
        name && beside ? paths_search_callers(watch, name, file->included->is_quoted, beside) : NULL;
    if (path)
        path->includer = includer->path;
    return path && paths_read(watch, path, DETAIL_TEXT, NULL) ? path : NULL;
}

kiln_status pch_lay_out(const struct pch_prefix *prefix, uint64_t free_macros, const struct compile_input *input,
                        struct pch_layout *out)
{
    struct watch *watch = prefix->watch;
    const struct arrangement layout = {watch, macros_of(prefix), free_macros};
    const struct pch_text *file = prefix->file;
    const struct landmark *end = prefix->include;
    struct text_part *head = NULL, *tail = NULL;
    struct buffer rest = {0};

    watch->parts = NULL;
    /* NVRTC precompiles nothing past a #line. */
    directives_put_line(&rest, 1, input->name);
    append_values(&layout, &rest);
    for (; (head = add_head(&layout, file, end, head)) && file->includer; end = file->included, file = file->includer) {
        struct buffer text = {0};
        const struct watched_path *path = find_again(watch, file);
        append_tail(file, end, tail, &text);
        tail = add_part(watch, file, "tail", &text);
        if (!path || !tail)
            break;
        head->id = path->file->id;
        head->is_once = file->is_once;
    }
    append_tail(file, end, tail, &rest);

    out->input = *input;
    out->input.options = set_traps_in_options(&layout, input, &out->input.option_count);
    out->start = head ? arena_printf(&watch->arena, "#include \"%s\"\n", head->path) : NULL;
    out->whole = out->start ? arena_printf(&watch->arena, "%s%s", out->start, buffer_text(&rest)) : NULL;
    watch->arena.failed |= rest.failed;
    buffer_free(&rest);
    TRY(arena_status(&watch->arena));
    return file->includer ? FAIL(KILN_ERROR_COMPILE, "%s cannot be read again", file->shown) : KILN_OK;
}
