#include "pch/pch_prefix.h"

#include "headers/paths.h"
#include "text/directives.h"

static struct hash hash_surroundings(const struct watch *watch)
{
    const struct source *source = watch->roots.source;
    const struct toolkit *toolkit = watch->roots.toolkit;
    const struct options *options = &source->options;
    const struct reading *reading = &watch->reading;
    struct hasher hasher;
    hasher_start(&hasher, "pch prefix 2");
    hasher_hash(&hasher, toolkit->compiler_id);
    hasher_strings(&hasher, (const char *const *)toolkit->include_directories, toolkit->include_directory_count);
    options_hash_passed(options, &hasher);
    hasher_number(&hasher, source->common->options.dump_directory != NULL);
    hasher_number(&hasher, options->directory_count);
    hasher_strings(&hasher, options->forced, options->forced_count);
    hasher_bytes(&hasher, buffer_text(&watch->exact_names), watch->exact_names.size);
    hasher_string(&hasher, reading->preamble);
    hasher_number(&hasher, 2 * reading->needs_default_device + reading->needs_int128);
    return hasher_finish(&hasher);
}

/* How many files NVRTC reads before the text. */
static size_t count_forced(const struct watch *watch)
{
    return watch->roots.source->options.forced_count + (watch->reading.preamble[0] != '\0');
}

kiln_status pch_prefixes_find(const struct watch *watch, struct pch_prefixes *out)
{
    const struct source *source = watch->roots.source;
    const char *text = watch->reading.files[0].text;
    size_t forced = count_forced(watch);
    *out = (struct pch_prefixes){0};
    directives_find_leading_includes(text ? text : source->text.clean.data, &out->includes);
    TRY(buffer_status(&out->includes));
    const struct leading_include *includes = (const struct leading_include *)out->includes.data;
    size_t count = out->includes.size / sizeof *includes;
    if ((count == 0 && forced == 0) || source->misled_by_pch)
        return KILN_OK;
    if (!(out->list = calloc(count + 1, sizeof *out->list)))
        return FAIL_NO_MEMORY();

    struct hash parts[2] = {hash_surroundings(watch)};
    if (forced > 0)
        out->list[out->count++].key = hash_bytes(parts, sizeof parts);
    for (size_t i = 0; i < count; i++) {
        parts[1] = includes[i].directives;
        if (includes[i].end)
            out->list[out->count++] = (struct pch_prefix){includes[i].end, hash_bytes(parts, sizeof parts), 0, 0, {0}};
    }
    return KILN_OK;
}

void pch_prefixes_free(struct pch_prefixes *prefixes)
{
    free(prefixes->list);
    buffer_free(&prefixes->includes);
}

/* ---- Weights ---- */

/* The first include from `next` on that could have led to the path: one that spells it, or else one that a macro names.
 * Those before it were skipped, or had been read already. */
static size_t find_include(const struct leading_include *includes, size_t next, size_t count, const char *path)
{
    size_t size = strlen(path), from_macro = count;
    for (size_t i = next; i < count; i++) {
        const struct leading_include *include = &includes[i];
        if (!include->name && from_macro == count)
            from_macro = i;
        if (include->name && include->name_size <= size &&
            memcmp(path + size - include->name_size, include->name, include->name_size) == 0)
            return i;
    }
    return from_macro;
}

static uint64_t size_of(const struct watched_path *path)
{
    return path->state.entry ? path->state.size : path->size;
}

uint64_t pch_bytes_read(const struct watch *watch)
{
    uint64_t bytes = 0;
    for (const struct watched_file *file = watch->files; file; file = file->hh.next)
        bytes += file->reader ? size_of(file->reader) : 0;
    return bytes;
}

void pch_prefixes_weigh(struct pch_prefixes *prefixes, const struct watch *watch)
{
    const struct leading_include *includes = (const struct leading_include *)prefixes->includes.data;
    size_t count = prefixes->includes.size / sizeof *includes;
    size_t forced = count_forced(watch), next = 0, current = 0;
    bool in_forced = forced > 0;

    for (size_t i = 0; i < prefixes->count; i++)
        prefixes->list[i] = (struct pch_prefix){prefixes->list[i].size, prefixes->list[i].key, 0, 0, {0}};

    for (const struct watched_file *file = watch->files; file && current < prefixes->count; file = file->hh.next) {
        const struct watched_path *path = file->reader;
        if (!path)
            continue;
        if (!path->includer[0] && forced > 0) {
            forced--;
        } else if (!path->includer[0]) {
            size_t found = find_include(includes, next, count, path->path);
            for (current += in_forced, in_forced = false; next < found; next++)
                current += includes[next].end > 0;
        }
        if (current < prefixes->count) {
            struct pch_prefix *prefix = &prefixes->list[current];
            prefix->own_bytes += size_of(path);
            prefix->headers.low += path->state.contents.hash.low;
            prefix->headers.high += file->inode;
        }
    }

    prefixes->passed = current;
    struct pch_prefix sum = {0};
    for (struct pch_prefix *prefix = prefixes->list; prefix < prefixes->list + prefixes->count; prefix++) {
        prefix->bytes = sum.bytes + prefix->own_bytes;
        prefix->headers = (struct hash){sum.headers.low + prefix->headers.low, sum.headers.high + prefix->headers.high};
        sum = *prefix;
    }
}

/* ---- A precompiled header's manifest ---- */

bool pch_manifest_write(const struct watch *watch, struct buffer *out)
{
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
           !watch->has_new_exact_name && !watch->found_itself;
}

bool pch_manifest_replay(struct watch *watch, const struct buffer *manifest)
{
    struct reader reader = {manifest->data, manifest->size, false};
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
    if (misled)
        watch->roots.source->misled_by_pch = true;
    return !misled;
}
