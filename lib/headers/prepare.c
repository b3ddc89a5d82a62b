/* What NVRTC is given for a source. */
#include "headers/watch_steps.h"

#include "base/path.h"
#include "headers/paths.h"
#include "nvcc/stand_ins.h"
#include "source/dump.h"
#include "stdlib/standard.h"

#include <unistd.h>

/* The lists of an input, while they grow. */
struct input_lists {
    struct watch *watch;
    struct buffer headers, options;
};

static void add_header(struct input_lists *lists, const char *name, const char *text)
{
    buffer_append(&lists->headers, &(struct input_header){name, text}, sizeof(struct input_header));
}

#define ADD_OPTION(lists, ...)                                                                                         \
    buffer_append(&(lists)->options,                                                                                   \
                  &(struct input_option){.text = arena_printf(&(lists)->watch->arena, __VA_ARGS__)},                   \
                  sizeof(struct input_option))

/* The order of these directories is the search order. Manifests rest on it, so a change needs a new version of them. */
static kiln_status list_made_up_paths(struct input_lists *lists)
{
    struct watch *watch = lists->watch;
    const struct options *options = &watch->roots.source->options;

    ADD_OPTION(lists, "-I" MEMORY_PATH);
    for (size_t i = 0; i < options->directory_count; i++)
        ADD_OPTION(lists, "-I" MADE_UP_PATH "%zu", ROOT_DIRECTORY + i);
    ADD_OPTION(lists, "-I" MADE_UP_PATH "%d", ROOT_STANDARD);

    for (size_t i = 0; i < options->forced_count; i++) {
        const char *forced = options->forced[i];
        const struct watched_path *file = paths_find_forced(watch, i);
        bool found = file && file->file && (forced[0] == '/' || paths_can_include(watch, forced, true));
        TRY(arena_status(&watch->arena));
        if (watch->failure != KILN_OK)
            return FAIL(watch->failure, "%s", watch->failure_message);
        if (!found)
            return FAIL(KILN_ERROR_INVALID,
                        "cannot find %s, which the option -include names; a file in the working directory needs ./",
                        forced);
        ADD_OPTION(lists, "--pre-include=%s", file->path);
    }

    const struct buffer *names = &watch->exact_names;
    for (const char *name = names->data; name && name < names->data + names->size; name += strlen(name) + 1)
        add_header(lists, arena_string(&watch->arena, name),
                   arena_printf(&watch->arena, "#include \"" MADE_UP_PATH "%d/%s\"\n", ROOT_BESIDE, name));
    return KILN_OK;
}

/* NVRTC reads the headers on disk for itself, so all must be right as they stand. */
static kiln_status check_blind(const struct watch *watch)
{
    bool needs_watch = watch->reading.has_host_code;
    for (size_t i = 1; i < watch->reading.file_count; i++)
        needs_watch |= watch->reading.files[i].text != NULL;
    if (needs_watch)
        return FAIL(KILN_ERROR_UNAVAILABLE,
                    "its headers cannot be read as nvcc reads them, as kiln cannot see which files %s reads",
                    watch->roots.toolkit->nvrtc_path);
    return KILN_OK;
}

/* NVRTC reads the disk for itself. What is not on disk goes to it by name, and so would win over any file. */
static kiln_status list_real_paths(struct input_lists *lists)
{
    struct watch *watch = lists->watch;
    const struct source *source = watch->roots.source;
    const struct options *options = &source->options;

    TRY(check_blind(watch));
    add_header(lists, PREAMBLE_NAME, watch->reading.preamble);
    add_header(lists, STANDARD_FOLDER "/" PRELUDE_NAME, stand_in_header(PRELUDE_NAME)->text);
    if (watch->reading.has_host_integers)
        add_header(lists, "cuda/std/cstdint", stand_in_header("__nvcc/cstdint")->text);
    for (size_t i = 0; i < options->directory_count; i++)
        ADD_OPTION(lists, "-I%s", options->directories[i]);
    for (size_t i = 0; i < options->forced_count; i++)
        ADD_OPTION(lists, "--pre-include=%s", options->forced[i]);

    for (size_t i = 0; i < source->set_count; i++) {
        for (const struct memory_header *header = source->sets[i]->table; header; header = header->hh.next)
            if (source_find_header(source, header->name) == header)
                add_header(lists, header->name, header->text.clean.data);
    }
    for (const struct standard_header *header = standard_headers; header->name; header++) {
        struct located found = {.exists = source_find_header(source, header->name)};
        for (uint32_t i = 0; i < options->directory_count && !found.exists; i++)
            TRY(roots_look(&watch->roots, ROOT_DIRECTORY + i, header->name, DETAIL_PRESENCE, NULL, &found));
        const char *own_name = arena_printf(&watch->arena, STANDARD_FOLDER "/%s", header->name);
        add_header(lists, own_name, header->text);
        if (!found.exists)
            add_header(lists, header->name, arena_printf(&watch->arena, "#include <%s>\n", own_name));
    }
    return KILN_OK;
}

static kiln_status apply_reading(struct input_lists *lists, struct compile_input *out)
{
    struct watch *watch = lists->watch;
    const struct reading *reading = &watch->reading;
    TRY(user_files_read(watch));
    out->text = reading->files[0].text ? reading->files[0].text : out->text;
    out->text = reading->ending[0] ? arena_printf(&watch->arena, "%s%s", out->text, reading->ending) : out->text;
    out->outline = reading->outline;
    out->field_names = reading->field_names;
    out->is_stateful = reading->is_stateful;
    out->names_use_line = reading->names_use_line;
    out->shared_call = reading->shared_call;
    if (reading->needs_default_device)
        ADD_OPTION(lists, "-default-device");
    if (reading->needs_int128)
        ADD_OPTION(lists, "--device-int128");
    if (watch->blind)
        ADD_OPTION(lists, "--pre-include=" PREAMBLE_NAME);
    else if (reading->preamble[0])
        ADD_OPTION(lists, "--pre-include=" MADE_UP_PATH "%d/" PREAMBLE_NAME, ROOT_STANDARD);
    return arena_status(&watch->arena);
}

kiln_status prepare_input(struct watch *watch, struct compile_input *out)
{
    const struct source *source = watch->roots.source;
    const struct toolkit *toolkit = watch->roots.toolkit;
    struct arena *arena = &watch->arena;
    struct input_lists lists = {.watch = watch};

    *out = (struct compile_input){.name = dump_name(source, arena, source->desc.name, &source->text),
                                  .text = source->text.clean.data,
                                  .seed = source->hash,
                                  .watched = !watch->blind};
    TRY(arena_status(arena));
    kiln_status status = apply_reading(&lists, out);
    if (status != KILN_OK) {
        buffer_free(&lists.options);
        return status;
    }
    /* NVRTC looks for a quoted name beside this path, and would else look in the working directory. */
    if (watch->blind && source->desc.path)
        out->path = source->desc.path;
    else if (watch->reading.ending[0] || source_may_include(source))
        out->path = arena_printf(arena, MADE_UP_PATH "%d/%s", ROOT_BESIDE, path_base(out->name));

    for (size_t i = 0; i < source->options.passed_count; i++)
        buffer_append(&lists.options, &source->options.passed[i], sizeof(struct input_option));
    if (source->common->options.dump_directory && !source->options.line_info)
        ADD_OPTION(&lists, "-lineinfo");
    status = watch->blind ? list_real_paths(&lists) : list_made_up_paths(&lists);
    for (size_t i = 0; i < toolkit->include_directory_count; i++)
        ADD_OPTION(&lists, "-I%s", toolkit->include_directories[i]);

    out->header_count = lists.headers.size / sizeof *out->headers;
    out->headers = arena_take(arena, &lists.headers);
    out->option_count = lists.options.size / sizeof *out->options;
    out->options = arena_take(arena, &lists.options);
    return status == KILN_OK ? arena_status(arena) : status;
}
