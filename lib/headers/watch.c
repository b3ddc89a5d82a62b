#include "headers/watch.h"

#include "headers/paths.h"
#include "text/directives.h"

/* A precompiled header is made with no names, and should suit the build that asked for it. */
static void note_names(struct watch *watch, const struct watch_goal *goal)
{
    struct source *source = watch->roots.source;
    for (size_t i = 0; i < goal->name_count; i++)
        buffer_printf(&watch->names, "%s\n", goal->names[i]);
    mutex_lock(&source->lock);
    struct buffer *from = goal->names ? &watch->names : &source->last_names;
    struct buffer *to = goal->names ? &source->last_names : &watch->names;
    buffer_truncate(to, 0);
    buffer_append(to, buffer_text(from), from->size);
    if (goal->names)
        source->last_wanted_only_names = goal->wants_only_names;
    watch->wants_only_names = source->last_wanted_only_names;
    mutex_unlock(&source->lock);
}

kiln_status watch_create(struct source *source, const struct toolkit *toolkit_or_null, const struct watch_goal *goal,
                         struct watch **out)
{
    struct watch *watch = *out = calloc(1, sizeof *watch);
    if (!watch)
        return FAIL_NO_MEMORY();
    kiln_status status = roots_open(&watch->roots, source_retain(source), toolkit_or_null);
    mutex_lock(&source->lock);
    if (source->exact_names.size > 0)
        buffer_append(&watch->exact_names, source->exact_names.data, source->exact_names.size);
    mutex_unlock(&source->lock);
    note_names(watch, goal);
    if (status == KILN_OK)
        status = buffer_status(&watch->exact_names);
    if (status != KILN_OK) {
        watch_free(watch);
        *out = NULL;
    }
    return status;
}

void watch_free(struct watch *watch)
{
    if (!watch)
        return;
    paths_forget(watch);
    buffer_free(&watch->dependencies);
    buffer_free(&watch->exact_names);
    HASH_CLEAR(hh, watch->served);
    buffer_free(&watch->names);
    buffer_free(&watch->missed_paths);
    arena_free(&watch->arena);
    roots_close(&watch->roots);
    source_release(watch->roots.source);
    free(watch);
}

struct source *watch_source(const struct watch *watch)
{
    return watch->roots.source;
}

/* A precompiled header remembers #pragma once by path alone. So a file that it covers, reached by a new path, is served
 * as an #include of the old one, which NVRTC skips if the pragma holds. If it does not, the file gets the wrong
 * neighbours, and the result is void. A file that is merely guarded needs none of this. */
static bool forward_to_precompiled(struct watch *watch, struct watched_path *path, struct buffer *text)
{
    struct watched_file *file = path->file;
    /* A stand-in that only includes another file has no neighbours to mistake. */
    if (!watch->uses_pch || file->replay != watch->replay || (path->stand_in && !strcasestr(path->text, "once")))
        return false;
    if (path != file->reader && (strcasestr(path->text, "once") || !directives_start_with_if(path->text))) {
        buffer_printf(text, "#include \"%s\"\n", file->reader->path);
        return file->forwarded = true;
    }
    /* Within the header, the pragma may have come to hold under the other path. */
    watch->pch_misled |= file->forwarded || (file->has_two_paths && strcasestr(path->text, "once"));
    return false;
}

static struct text_part *find_part(const struct watch *watch, const char *path)
{
    struct text_part *part = watch->parts;
    while (part && strcmp(part->path, path) != 0)
        part = part->next;
    return part;
}

static struct file_answer serve_part(struct watch *watch, struct text_part *part, enum file_call call,
                                     struct buffer *text)
{
    if (call == FILE_READ) {
        part->was_read = true;
        buffer_append(text, part->text, strlen(part->text));
        paths_note_status(watch, buffer_status(text));
    }
    return (struct file_answer){.kind = FILE_PRESENT, .number = hash_bytes(part->path, strlen(part->path)).low};
}

/* NVRTC has met the file's #pragma once under a part's path, if at all. */
static bool was_read_in_parts(struct watch *watch, const struct watched_file *file)
{
    for (const struct text_part *part = watch->parts; part; part = part->next) {
        if (part->is_once && memcmp(&part->id, &file->id, sizeof file->id) == 0) {
            watch->pch_misled |= !part->was_read && !watch->uses_pch;
            return true;
        }
    }
    return false;
}

struct file_answer watch_answer(struct watch *watch, const struct file_question *question, struct buffer *text)
{
    const struct file_answer absent = {.kind = FILE_ABSENT};
    /* The manifest can cover such a file only by its bytes, which it does for one that an option names. */
    if (question->call == FILE_BYPASS && !roots_is_raw(&watch->roots, question->path)) {
        watch->bypassed = arena_string(&watch->arena, question->path);
        return absent;
    }

    struct text_part *part = find_part(watch, question->path), *includer = find_part(watch, question->includer);
    if (part)
        return serve_part(watch, part, question->call, text);

    struct watched_path *path = paths_find(watch, question->path, includer ? includer->whole : question->includer);
    if (!path)
        return absent;
    if (question->call != FILE_STAT)
        path->answer.report_open = false;
    if (question->call < FILE_READ || path->answer.kind != FILE_PRESENT)
        return path->answer;

    if (!paths_read(watch, path, DETAIL_TEXT, NULL))
        return absent;
    if (question->call == FILE_BYPASS)
        return path->answer;
    if (!was_read_in_parts(watch, path->file) && !forward_to_precompiled(watch, path, text)) {
        if (path->shown)
            directives_put_line(text, 1, path->shown);
        if (path->served && path->served->text)
            buffer_append(text, path->served->text, strlen(path->served->text));
        else
            buffer_append(text, path->text, path->size);
    }
    return paths_note_status(watch, buffer_status(text)) ? path->answer : absent;
}
