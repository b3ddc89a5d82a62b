#include "cache/replay.h"

#include "base/file.h"
#include "cache/objects.h"
#include "options/options.h"
#include "store/recorded.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>

/* A chunk, and what has been made from it. */
struct replay_item {
    struct record_chunk chunk;
    kiln_header_set *set;
    kiln_program *program;
    UT_hash_handle hh;
};

struct replay {
    kiln_cache *cache;
    const char *path;
    struct replay_item *items;
};

static kiln_status index_chunks(struct replay *replay, struct reader record)
{
    size_t skipped = 0;
    for (struct record_chunk chunk; record_chunk_next(&record, &chunk, &skipped);) {
        struct replay_item *item;
        HASH_FIND(hh, replay->items, &chunk.id, sizeof chunk.id, item);
        if (item)
            continue;
        item = calloc(1, sizeof *item);
        if (!item)
            return FAIL_NO_MEMORY();
        item->chunk = chunk;
        HASH_ADD(hh, replay->items, chunk.id, sizeof chunk.id, item);
        if (!HASH_ADDED(item)) {
            free(item);
            return FAIL_NO_MEMORY();
        }
    }
    if (skipped)
        common_log(&replay->cache->common, KILN_LOG_WARNING,
                   "%zu bytes of %s are damaged or from another version, and were skipped", skipped, replay->path);
    return KILN_OK;
}

static kiln_status find_item(const struct replay *replay, struct hash id, struct replay_item **out)
{
    HASH_FIND(hh, replay->items, &id, sizeof id, *out);
    return *out ? KILN_OK : FAIL(KILN_ERROR_INVALID, "it has lost a part that a kernel needs; record the run again");
}

static kiln_status create_as_recorded(kiln_cache *cache, kiln_program_desc desc, kiln_program **out)
{
    struct arena arena = {0};
    const char **options = arena_allocate(&arena, desc.option_count * sizeof *options);
    for (size_t i = 0; options && i < desc.option_count; i++)
        options[i] = options_spell_plainly(&arena, desc.options[i]);
    desc.options = options;
    kiln_status status = arena.failed ? FAIL_NO_MEMORY() : kiln_program_create(cache, &desc, out);
    arena_free(&arena);
    return status;
}

/* The results of these two belong to their items. */

static kiln_status make_header_set(const struct replay *replay, struct hash id, kiln_header_set **out)
{
    struct replay_item *item;
    kiln_header *headers = NULL;
    size_t count;
    TRY(find_item(replay, id, &item));
    kiln_status status = item->set ? KILN_OK : recorded_headers_decode(item->chunk.body, &headers, &count);
    if (status == KILN_OK && !item->set)
        status = kiln_header_set_create(headers, count, &item->set);
    free(headers);
    *out = item->set;
    return status;
}

static kiln_status make_program(const struct replay *replay, struct replay_item *item)
{
    struct recorded_program recorded;
    if (item->program)
        return KILN_OK;
    kiln_status status = item->chunk.kind == CHUNK_READY ? recorded_ready_decode(item->chunk.body, &recorded)
                                                         : recorded_program_decode(item->chunk.body, &recorded);
    kiln_header_set **sets = calloc(recorded.set_count + 1, sizeof *sets);
    if (!sets)
        status = FAIL_NO_MEMORY();
    for (size_t i = 0; i < recorded.set_count && status == KILN_OK; i++)
        status = make_header_set(replay, recorded.set_ids[i], &sets[i]);
    recorded.desc.header_sets = sets;
    recorded.desc.header_set_count = recorded.set_count;
    if (status == KILN_OK)
        status = create_as_recorded(replay->cache, recorded.desc, &item->program);
    recorded_program_free(&recorded);
    free(sets);
    return status;
}

static kiln_status make_part(const struct replay *replay, struct hash id, kiln_fragment *out)
{
    struct replay_item *item;
    TRY(find_item(replay, id, &item));
    if (item->chunk.kind == CHUNK_CODE)
        return recorded_code_decode(item->chunk.body, out);
    TRY(make_program(replay, item));
    *out = (kiln_fragment){.program = item->program};
    return KILN_OK;
}

static kiln_status make_link(const struct replay *replay, const struct recorded_kernel *kernel, kiln_program **out)
{
    kiln_link_desc link = kernel->link;
    kiln_fragment *fragments = calloc(kernel->part_count + 1, sizeof *fragments);
    kiln_status status = fragments ? KILN_OK : FAIL_NO_MEMORY();
    for (size_t i = 0; i < kernel->part_count && status == KILN_OK; i++)
        status = make_part(replay, kernel->part_ids[i], &fragments[i]);
    link.fragments = fragments;
    link.fragment_count = kernel->part_count;
    if (status == KILN_OK)
        status = kiln_program_link(replay->cache, &link, out);
    free(fragments);
    return status;
}

/* Sets *owner to the item that has the kernel's program. */
static kiln_status make_program_of(const struct replay *replay, const struct recorded_kernel *kernel,
                                   struct replay_item **owner)
{
    if (kernel->linked)
        return make_link(replay, kernel, &(*owner)->program);
    TRY(find_item(replay, kernel->part_ids[0], owner));
    return make_program(replay, *owner);
}

static kiln_status visit_kernel(const struct replay *replay, struct replay_item *item, replay_visitor *visit,
                                void *user)
{
    struct recorded_kernel kernel;
    kiln_status status = recorded_kernel_decode(item->chunk.body, &kernel);
    if (status == KILN_OK)
        status = make_program_of(replay, &kernel, &item);
    if (status != KILN_OK)
        error_set("cannot build the record %s: %s", replay->path, kiln_error_message());
    status = visit(user, kernel.name, status == KILN_OK ? item->program : NULL, status);
    recorded_kernel_free(&kernel);
    return status;
}

static void free_items(struct replay *replay)
{
    struct replay_item *item = replay->items;
    HASH_CLEAR(hh, replay->items);
    for (struct replay_item *next; item; item = next) {
        next = item->hh.next;
        kiln_program_release(item->program);
        kiln_header_set_release(item->set);
        free(item);
    }
}

static kiln_status read_record(const char *path, struct buffer *bytes)
{
    int error = file_read(AT_FDCWD, path, MAX_RECORD_SIZE, bytes, NULL);
    if (error)
        return FAIL(error == ENOMEM ? KILN_ERROR_NO_MEMORY : KILN_ERROR_INVALID, "cannot read the record %s: %s", path,
                    error == EINVAL ? "it is not a regular file" : error_text(error));
    if (!starts_as_record(bytes->data, bytes->size))
        return FAIL(KILN_ERROR_INVALID, "%s is not a record; make one by running the program with KILN_RECORD set",
                    path);
    return KILN_OK;
}

kiln_status replay_record(kiln_cache *cache, const char *path, replay_visitor *visit, void *user)
{
    struct replay replay = {.cache = cache, .path = path};
    struct buffer bytes = {0};
    kiln_status status = read_record(path, &bytes);
    if (status == KILN_OK)
        status = index_chunks(&replay, (struct reader){.data = bytes.data, .size = bytes.size});
    for (struct replay_item *item = replay.items; item && status == KILN_OK; item = item->hh.next)
        if (item->chunk.kind == CHUNK_KERNEL)
            status = visit_kernel(&replay, item, visit, user);
    free_items(&replay);
    buffer_free(&bytes);
    return status;
}

kiln_status replay_tuned(const char *path, void (*visit)(void *user, struct hash key, struct reader body), void *user)
{
    struct buffer bytes = {0};
    kiln_status status = read_record(path, &bytes);
    struct reader record = {.data = bytes.data, .size = bytes.size}, body;
    struct record_chunk chunk;
    struct hash key;
    for (size_t skipped = 0; status == KILN_OK && record_chunk_next(&record, &chunk, &skipped);)
        if (recorded_tuned_decode(&chunk, &key, &body))
            visit(user, key, body);
    buffer_free(&bytes);
    return status;
}
