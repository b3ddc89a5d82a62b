#include "source/header_set.h"

#include "base/bounds.h"
#include "base/path.h"

static kiln_status check_header(const kiln_header *header, size_t index)
{
    if (!header->name || !header->name[0])
        return FAIL(KILN_ERROR_INVALID, "headers[%zu] has no name; give it the one that #include spells", index);
    if (strnlen(header->name, MAX_NAME_SIZE + 1) > MAX_NAME_SIZE)
        return FAIL(KILN_ERROR_LIMIT, "the name of headers[%zu] is longer than the limit of %d bytes", index,
                    MAX_NAME_SIZE);
    if (strpbrk(header->name, "\r\n\"") || header->name[0] == '<')
        return FAIL(KILN_ERROR_INVALID, "headers[%zu] is named %s; leave out quotes, brackets and line ends", index,
                    header->name);
    if (!header->text)
        return FAIL(KILN_ERROR_INVALID, "the text of the header %s is NULL; use \"\" for an empty one", header->name);
    return KILN_OK;
}

static struct hash add_to_sum(struct hash sum, const char *name, struct hash text)
{
    struct hasher hasher;
    hasher_start(&hasher, "header");
    hasher_string(&hasher, name);
    hasher_hash(&hasher, text);
    struct hash hash = hasher_finish(&hasher);
    return (struct hash){sum.low + hash.low, sum.high + hash.high};
}

static uint64_t folder_bit(const char *folder, size_t size)
{
    return UINT64_C(1) << hash_bytes(folder, size).low % 64;
}

static void count_in(kiln_header_set *set, const struct memory_header *header)
{
    set->hash = add_to_sum(set->hash, header->name, header->text.hash);
    set->headers[set->count++] = (kiln_header){header->name, header->text.clean.data, header->text.clean.size};
    set->footprint += header->text.clean.capacity;
    const char *slash = strchr(header->name, '/');
    if (slash)
        set->folders |= folder_bit(header->name, (size_t)(slash + 1 - header->name));
}

/* *added stays false for a harmless repeat. */
static kiln_status insert(kiln_header_set *set, struct memory_header *header, bool *added)
{
    const struct memory_header *earlier = header_set_find(set, header->name);
    if (earlier && !hash_equal(earlier->text.hash, header->text.hash))
        return FAIL(KILN_ERROR_INVALID, "two different headers are named %s; rename or remove one", header->name);
    if (earlier)
        return KILN_OK;
    HASH_ADD_KEYPTR(hh, set->table, header->name, strlen(header->name), header);
    *added = HASH_ADDED(header);
    return *added ? KILN_OK : FAIL_NO_MEMORY();
}

static kiln_status add_header(kiln_header_set *set, const kiln_header *given)
{
    struct memory_header *header = arena_allocate(&set->arena, sizeof *header);
    char *name = arena_string(&set->arena, given->name);
    TRY(arena_status(&set->arena));
    path_collapse(name);
    header->name = name;
    bool added = false;
    kiln_status status = text_copy(&header->text, given->name, given->text, given->text_size);
    if (status == KILN_OK)
        status = insert(set, header, &added);
    if (added)
        count_in(set, header);
    else
        text_free(&header->text);
    return status;
}

static kiln_status fill(kiln_header_set *set, const kiln_header *headers, size_t count)
{
    set->headers = arena_allocate(&set->arena, count * sizeof *set->headers);
    TRY(arena_status(&set->arena));
    for (size_t i = 0; i < count; i++) {
        TRY(check_header(&headers[i], i));
        TRY(add_header(set, &headers[i]));
    }
    set->footprint += sizeof *set + set->arena.size + HASH_OVERHEAD(hh, set->table);
    return KILN_OK;
}

kiln_status kiln_header_set_create(const kiln_header *headers, size_t count, kiln_header_set **out)
{
    if (!out)
        return FAIL(KILN_ERROR_INVALID, "kiln_header_set_create needs somewhere to put the set, but out is NULL");
    *out = NULL;
    if (count > MAX_HEADERS)
        return FAIL(KILN_ERROR_LIMIT, "%zu headers are more than the limit of %d", count, MAX_HEADERS);
    if (count > 0 && !headers)
        return FAIL(KILN_ERROR_INVALID, "headers is NULL, but its count is %zu", count);
    kiln_header_set *set = calloc(1, sizeof *set);
    if (!set)
        return FAIL_NO_MEMORY();
    set->references = 1;
    kiln_status status = fill(set, headers, count);
    if (status == KILN_OK)
        *out = set;
    else
        kiln_header_set_release(set);
    return status;
}

kiln_header_set *header_set_retain(kiln_header_set *set)
{
    set->references++;
    return set;
}

void kiln_header_set_release(kiln_header_set *set)
{
    if (!set || --set->references > 0)
        return;
    for (struct memory_header *header = set->table; header; header = header->hh.next)
        text_free(&header->text);
    HASH_CLEAR(hh, set->table);
    arena_free(&set->arena);
    free(set);
}

const struct memory_header *header_set_find(const kiln_header_set *set, const char *collapsed_name)
{
    struct memory_header *header;
    HASH_FIND_STR(set->table, collapsed_name, header);
    return header;
}

bool header_set_has_folder(const kiln_header_set *set, const char *folder, size_t size)
{
    return set->folders & folder_bit(folder, size);
}

const kiln_header *header_set_headers(const kiln_header_set *set, size_t *count)
{
    *count = set->count;
    return set->headers;
}

struct hash header_set_hash(const kiln_header_set *set)
{
    return set->hash;
}
