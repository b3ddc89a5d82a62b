#include "pch/pch_manifest.h"

#include "pch/pch_layout.h"

static bool mentions(const struct watch *watch, const char *name)
{
    const struct options *options = &watch->roots.source->options;
    bool asks = false;
    for (const struct watched_path *path = watch->paths; path; path = path->hh.next)
        asks |= path->read && path->text && strstr(path->text, name);
    for (const struct text_part *part = watch->parts; part; part = part->next)
        asks |= part->was_read && strstr(part->text, name);
    for (size_t i = 0; i < options->passed_count; i++)
        asks |= strstr(options->passed[i].text, name) != NULL;
    return asks;
}

/* The text before the header's end is one level deeper than the user wrote it, and serves programs of other names. */
static bool asks_where_it_is(const struct watch *watch)
{
    return mentions(watch, "__INCLUDE_LEVEL__") || mentions(watch, "__BASE_FILE__");
}

bool pch_manifest_write(const struct pch_prefix *prefix, uint64_t free_macros, struct buffer *out)
{
    const struct watch *watch = prefix->watch;
    buffer_put_u64(out, free_macros);
    buffer_put_hash(out, pch_macros_hash(prefix, free_macros));
    for (const struct watched_path *path = watch->paths; path; path = path->hh.next) {
        if (path->answer.report_open && !(path->file && path->file->reader))
            continue;
        buffer_put_string(out, path->path);
        buffer_put_string(out, path->includer);
        buffer_put_u32(out, path->answer.kind);
        buffer_put_u64(out, path->answer.number);
        buffer_put_u32(out, path->read);
        if (path->read) {
            buffer_put_hash(out, path->state.contents.hash);
            buffer_put_u64(out, path->state.contents.stat_digest);
        }
    }
    return !out->failed && !watch->arena.failed && watch->failure == KILN_OK && !watch->bypassed &&
           !watch->has_new_exact_name && !watch->found_itself && !watch->pch_misled && !asks_where_it_is(watch);
}

uint64_t pch_manifest_free_macros(const struct buffer *manifest)
{
    return reader_u64(&(struct reader){manifest->data, manifest->size, false});
}

bool pch_manifest_replay(struct pch_prefix *prefix, const struct buffer *manifest)
{
    struct watch *watch = prefix->watch;
    struct reader reader = {manifest->data, manifest->size, false};
    uint64_t free_macros = reader_u64(&reader);
    struct hash values = pch_macros_hash(prefix, free_macros);
    if (!hash_equal(reader_hash(&reader), values) || (free_macros & ~pch_macros_all(prefix))) {
        prefix->values = values;
        return false;
    }
    watch->replay++;
    while (reader.size > 0) {
        const char *name = reader_string(&reader), *includer = reader_string(&reader);
        struct file_answer answer = {.kind = reader_u32(&reader)};
        struct contents contents = {0};
        answer.number = reader_u64(&reader);
        bool read = reader_u32(&reader);
        if (read) {
            contents.hash = reader_hash(&reader);
            contents.stat_digest = reader_u64(&reader);
        }

        struct watched_path *path = reader.failed || name[0] != '/' ? NULL : paths_find(watch, name, includer);
        if (!path)
            return false;
        path->answer.report_open = false;
        if (path->answer.kind != answer.kind || path->answer.number != answer.number)
            return false;
        if (read && !(answer.kind == FILE_PRESENT && paths_read(watch, path, DETAIL_HASH, &contents) &&
                      hash_equal(path->state.contents.hash, contents.hash)))
            return false;
        if (read) {
            path->file->replay = watch->replay;
            path->file->has_two_paths |= path != path->file->reader;
        }
    }
    return watch->uses_pch = true;
}

bool pch_manifest_leave(struct watch *watch)
{
    bool misled = watch->pch_misled;
    watch->uses_pch = watch->pch_misled = false;
    watch->parts = NULL;
    if (misled)
        watch->roots.source->misled_by_pch = true;
    return !misled;
}
