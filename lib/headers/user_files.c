/* Finds a program's own files for a reading, and has the watch serve what the reading makes of them. */
#include "headers/watch_steps.h"

#include "base/path.h"
#include "cuda/toolkit_names.h"
#include "headers/manifest.h"
#include "nvcc/reading.h"
#include "nvcc/stand_ins.h"
#include "source/dump.h"

/* ---- Finding ---- */

/* The user may have a mma.h of their own, or else may have named a copy of the toolkit's directory. */
static bool is_nvidias(struct watch *watch, const struct watched_path *path, const char *name)
{
    struct located marker;
    if (stand_in_is_library(name) || path_below(name, "nv"))
        return true;
    if (!toolkit_owns_name(name))
        return false;
    if (path->in_memory)
        return source_find_header(watch->roots.source, "driver_types.h");
    return path->root == ROOT_TOOLKIT ||
           (roots_look(&watch->roots, path->root, "driver_types.h", DETAIL_PRESENCE, NULL, &marker) == KILN_OK &&
            marker.exists);
}

static struct found_header describe(struct watch *watch, struct watched_path *path_or_null)
{
    struct watched_path *path = path_or_null;
    if (!path || path->answer.kind != FILE_PRESENT || path->stand_in)
        return (struct found_header){0};
    /* What has no name is a line of kiln's that includes another file. */
    const char *name = path->in_memory ? path->in_memory->name : path->name;
    bool is_users = !name || !is_nvidias(watch, path, name);
    if ((path->name && path->root == ROOT_STANDARD) ||
        (!is_users && !(watch->has_dialect && watch->dialect == DIALECT_NVCC && stand_in_is_host_interface(name))))
        return (struct found_header){0};
    if (!paths_read(watch, path, DETAIL_TEXT, NULL))
        return (struct found_header){0};
    return (struct found_header){path->text, path->path, path->file, name ? path : NULL, is_users, path->is_torchs};
}

static struct found_header find_header(void *user, const char *name, bool quoted, const char *includer)
{
    struct watch *watch = user;
    const struct stand_in *stand_in = stand_in_for_host(name);
    if (stand_in_is_library(name) || watch->failure != KILN_OK ||
        (stand_in && stand_in->always && !stand_in_is_torchs(name) && !source_find_header(watch->roots.source, name)))
        return (struct found_header){0};
    struct watched_path *path = watch->has_dialect ? paths_search(watch, name, quoted, includer)
                                                   : paths_search_callers(watch, name, quoted, includer);
    struct found_header found = describe(watch, path && path->is_torchs ? NULL : path);
    /* The compile may never come to a file that cannot be read. If it does, it fails there. */
    if (watch->failure == KILN_ERROR_INVALID)
        watch->failure = KILN_OK;
    return found;
}

static struct found_header find_torchs(void *user, const char *name)
{
    struct watch *watch = user;
    struct watched_path *path = watch->failure == KILN_OK ? paths_search(watch, name, false, MADE_UP_PATH) : NULL;
    return describe(watch, path && path->is_torchs ? path : NULL);
}

static kiln_status make_request(struct watch *watch, struct reading_request *out)
{
    const struct source *source = watch->roots.source;
    const struct buffer *missed = &watch->missed_paths;
    struct buffer first = {0};
    for (size_t i = 0; i < source->options.forced_count; i++) {
        struct found_header found = describe(watch, paths_find_forced(watch, i));
        buffer_append(&first, &found, sizeof found);
    }
    for (size_t at = 0; at < missed->size; at += strlen(missed->data + at) + 1) {
        struct found_header found = describe(watch, paths_find(watch, missed->data + at, missed->data + at));
        buffer_append(&first, &found, sizeof found);
    }
    size_t count = first.size / sizeof(struct found_header);
    const struct found_header *headers = arena_take(&watch->arena, &first);
    const char *path = arena_printf(&watch->arena, MADE_UP_PATH "%d/", ROOT_BESIDE);
    TRY(arena_status(&watch->arena));
    *out = (struct reading_request){.options = &source->options,
                                    .names = buffer_text(&watch->names),
                                    .wants_only_names = watch->wants_only_names,
                                    .main = {.text = source->text.clean.data, .path = path, .is_users = true},
                                    .forced = headers,
                                    .forced_count = source->options.forced_count,
                                    .missed = headers + source->options.forced_count,
                                    .missed_count = count - source->options.forced_count,
                                    .find = find_header,
                                    .find_torchs = find_torchs,
                                    .user = watch};
    TRY(buffer_status(&watch->names));
    return buffer_status(missed);
}

/* ---- Reading ---- */

/* *reason is set, and the reading made, if the program shows that it was written for NVRTC. */
static kiln_status settle_dialect(struct watch *watch, const char **reason, struct reading *reading_or_null)
{
    uint64_t flags = watch->roots.source->desc.flags;
    struct reading_request request;
    *reason = NULL;
    if (watch->has_dialect)
        return KILN_OK;
    if (!(flags & (KILN_PROGRAM_AS_NVCC | KILN_PROGRAM_AS_NVRTC))) {
        TRY(make_request(watch, &request));
        TRY(reading_try_as_nvrtc(&request, &watch->arena, reason, reading_or_null));
        TRY(dependencies_note_paths(watch));
        if (!*reason || !reading_or_null)
            paths_forget(watch);
    }
    watch->dialect = flags & KILN_PROGRAM_AS_NVRTC ? DIALECT_RAW : *reason ? DIALECT_NVRTC : DIALECT_NVCC;
    watch->has_dialect = true;
    return KILN_OK;
}

static struct hash digest_of(const struct reading *reading)
{
    struct hasher hasher;
    hasher_start(&hasher, "reading");
    hasher_strings(&hasher, (const char *[]){reading->preamble, reading->ending}, 2);
    hasher_number(&hasher, reading->needs_default_device + 2 * reading->needs_int128 + 4 * reading->is_stateful);
    for (size_t i = 0; i < reading->file_count; i++)
        if (reading->files[i].text)
            hasher_string(&hasher, reading->files[i].text);
    return hasher_finish(&hasher);
}

static void serve_files(struct watch *watch)
{
    for (size_t i = 1; i < watch->reading.file_count; i++) {
        const struct read_file *file = &watch->reading.files[i];
        struct served_text *served = arena_allocate(&watch->arena, sizeof *served);
        if (!served)
            return;
        *served = (struct served_text){.id = ((const struct watched_path *)file->handle)->file->id, .text = file->text};
        HASH_ADD(hh, watch->served, id, sizeof served->id, served);
        watch->arena.failed |= !HASH_ADDED(served);
    }
}

static void note_circumstances(struct watch *watch)
{
    dependencies_note_circumstance(watch, READING_NAME);
    if (watch->reading.lacks_torch)
        dependencies_note_absence(watch, ROOT_TOOLKIT, TORCH_MARKER);
    if (watch->reading.uses_file_names)
        dependencies_note_circumstance(watch, FILE_NAMES_NAME);
    for (const char *at = watch->reading.option_macros; *at; at = strchr(at, ' ') + 1)
        dependencies_note_circumstance(
            watch, arena_printf(&watch->arena, OPTION_MACRO_NAME "%.*s", (int)strcspn(at, " "), at));
}

/* The search counts as a call of NVRTC: the build depends on it, and the next one starts afresh. */
static kiln_status adopt(struct watch *watch, const struct reading *reading)
{
    watch->reading = *reading;
    watch->reading_digest = digest_of(reading);
    serve_files(watch);
    note_circumstances(watch);
    paths_forget(watch);
    return arena_status(&watch->arena);
}

static kiln_status read_files(struct watch *watch)
{
    struct reading_request request;
    struct reading reading = {0};
    paths_forget(watch);
    HASH_CLEAR(hh, watch->served);
    TRY(make_request(watch, &request));
    TRY(reading_make(&request, watch->dialect, &watch->arena, &reading));
    TRY(dependencies_note_paths(watch));
    return adopt(watch, &reading);
}

static void show_what_went(const struct watch *watch)
{
    const struct source *source = watch->roots.source;
    for (size_t i = 0; i < watch->reading.file_count; i++) {
        const struct read_file *file = &watch->reading.files[i];
        const char *shown = i == 0 ? source->desc.name : ((const struct watched_path *)file->handle)->shown;
        bool is_torchs = i > 0 && ((const struct watched_path *)file->handle)->is_torchs;
        if (shown && !is_torchs && file->text && file->lines[0]) {
            common_log(source->common, KILN_LOG_INFO, "left out as host code: %s, lines %s", shown, file->lines);
            dump_without_host_code(source, shown, file->text);
        }
    }
}

kiln_status user_files_read(struct watch *watch)
{
    const struct source *source = watch->roots.source;
    struct reading reading = {0};
    const char *reason;
    TRY(settle_dialect(watch, &reason, &reading));
    if (reason)
        common_log(source->common, KILN_LOG_INFO, "%s has NVRTC's dialect, since %s", source->desc.name, reason);
    TRY(reason ? adopt(watch, &reading) : read_files(watch));
    show_what_went(watch);
    return KILN_OK;
}

bool user_files_were_missed(struct watch *watch, bool was_accepted)
{
    struct buffer *missed = &watch->missed_paths;
    size_t before = missed->size;
    for (struct watched_path *path = watch->paths; path; path = path->hh.next) {
        if (!path->read || path->served || path != path->file->reader || roots_is_raw(&watch->roots, path->path))
            continue;
        /* One of NVIDIA's only ever loses host code, so it has none if NVRTC took it. */
        struct found_header found = describe(watch, path);
        if (found.handle && (found.is_users || !was_accepted))
            buffer_append(missed, path->path, strlen(path->path) + 1);
    }
    struct hash digest = watch->reading_digest;
    return missed->size > before && paths_note_status(watch, read_files(watch)) &&
           !hash_equal(digest, watch->reading_digest);
}

static struct hash hash_files(const struct watch *watch)
{
    const struct dependency *dependencies = (const struct dependency *)watch->dependencies.data;
    struct hasher hasher;
    hasher_start(&hasher, "user's files");
    for (size_t i = 0; i < watch->dependencies.size / sizeof *dependencies; i++) {
        if (dependencies[i].kind != DEPENDENCY_CONTENTS || !root_is_callers(dependencies[i].root))
            continue;
        hasher_string(&hasher, dependencies[i].name);
        hasher_hash(&hasher, dependencies[i].contents.hash);
    }
    return hasher_finish(&hasher);
}

static kiln_status find_traits(struct watch *watch, struct program_traits *out, struct buffer *outline)
{
    struct reading_request request;
    const char *reason;
    TRY(settle_dialect(watch, &reason, NULL));
    TRY(make_request(watch, &request));
    request.names = "";
    TRY(reading_find_traits(&request, watch->dialect, out, outline));
    TRY(dependencies_note_paths(watch));
    out->files = hash_files(watch);
    return KILN_OK;
}

kiln_status user_files_find_traits(struct source *source, struct program_traits *out)
{
    mutex_lock(&source->lock);
    bool is_known = source->traits.size == sizeof *out;
    if (is_known)
        memcpy(out, source->traits.data, sizeof *out);
    mutex_unlock(&source->lock);
    if (is_known)
        return KILN_OK;

    struct watch *watch;
    struct buffer outline = {0};
    TRY(watch_create(source, NULL, &(struct watch_goal){0}, &watch));
    kiln_status status = find_traits(watch, out, &outline);
    watch_free(watch);
    mutex_lock(&source->lock);
    if (status == KILN_OK && source->traits.size == 0) {
        buffer_append(&source->traits, out, sizeof *out);
        status = buffer_status(&source->traits);
        if (status == KILN_OK) {
            source->outline = outline;
            outline = (struct buffer){0};
        } else {
            buffer_free(&source->traits);
        }
    }
    mutex_unlock(&source->lock);
    buffer_free(&outline);
    return status;
}

kiln_status user_files_find_outline(struct source *source, const char **out)
{
    struct program_traits traits;
    TRY(user_files_find_traits(source, &traits));
    *out = buffer_text(&source->outline);
    return KILN_OK;
}

kiln_status user_files_hash(struct source *source, struct hash *out)
{
    struct program_traits traits = {0};
    struct hasher hasher;
    if (source_may_include(source))
        TRY(user_files_find_traits(source, &traits));
    hasher_start(&hasher, "text");
    hasher_hash(&hasher, source->text.hash);
    hasher_hash(&hasher, traits.files);
    *out = hasher_finish(&hasher);
    return KILN_OK;
}
