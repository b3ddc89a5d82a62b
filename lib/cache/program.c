#include "cache/program.h"

#include "base/struct_size.h"
#include "cache/keys.h"
#include "cache/lifetime.h"
#include "cache/program_parts.h"
#include "headers/watch_steps.h"
#include "image/symbols.h"
#include "text/kernel_name.h"

#include <stdlib.h>
#include <string.h>

kiln_status program_allocate(kiln_cache *cache, kiln_program **out)
{
    *out = calloc(1, sizeof **out);
    if (!*out)
        return FAIL_NO_MEMORY();
    (*out)->cache = cache;
    (*out)->idle.is_program = true;
    return KILN_OK;
}

const kiln_program *program_with_templates(const kiln_program *program)
{
    if (program->source)
        return program;
    for (size_t i = 0; i < program->fragment_count; i++)
        if (program->fragments[i].program)
            return program->fragments[i].program;
    return NULL;
}

kiln_status program_spell(const kiln_program *program, const char *name, bool is_listed, struct buffer *out)
{
    const kiln_program *text = program_with_templates(program);
    struct buffer written = {0};
    struct program_traits traits;
    own_types_init(&traits.types, true);
    kiln_status status = is_listed ? kernel_name_expression(name, &written) : kernel_name_canonical(name, &written);
    if (status == KILN_OK && text && spelling_needs_types(written.data))
        status = user_files_find_traits(text->source, &traits);
    if (status == KILN_OK)
        status = spelling_resolve(written.data, &traits.types, out);
    buffer_free(&written);
    return status;
}

kiln_status program_find_symbol(const kiln_program *program, const struct image *image, enum symbol_kind kind,
                                const char *name, const char **symbol)
{
    return program_with_templates(program) ? image_find_symbol(image, kind, name, symbol)
                                           : image_find_ready_symbol(image, kind, name, symbol);
}

/* Gives the table's program of this identity, held: `made`, if there was none. NULL if memory ran out. */
static kiln_program *find_or_add(kiln_program *made)
{
    kiln_cache *cache = made->cache;
    kiln_program *program;

    cache_lock(cache);
    HASH_FIND(hh, cache->programs, &made->identity, sizeof made->identity, program);
    if (!program) {
        HASH_ADD(hh, cache->programs, identity, sizeof made->identity, made);
        program = HASH_ADDED(made) ? made : NULL;
    }
    if (program == made) {
        made->interned = true;
        made->serial = ++cache->last_serial;
        cache->program_count++;
        for (size_t i = 0; i < made->fragment_count; i++)
            if (made->fragments[i].program)
                program_hold(made->fragments[i].program);
    }
    if (program)
        program_hold(program);
    cache_unlock(cache);
    return program;
}

/* Those who hold the program keep its code, but nobody new gets it. */
static void retire(kiln_program *program)
{
    kiln_cache *cache = program->cache;
    common_log(&cache->common, KILN_LOG_INFO, "a header of %s has changed, so it is a new program", program->label);
    cache_lock(cache);
    if (program->interned)
        HASH_DEL(cache->programs, program);
    program->interned = false;
    keys_forget_outdated(program);
    program_release(program);
    cache_unlock(cache);
}

static bool is_same_code(const struct image *a, const struct image *b)
{
    return a == b || (a->kind == b->kind && a->code_size == b->code_size && !memcmp(a->code, b->code, a->code_size));
}

kiln_status program_keep_image(kiln_program *program, const struct image **image)
{
    struct kept_image *kept;
    mutex_lock(&program->cache->lock);
    LL_FOREACH (program->kept, kept)
        if (is_same_code(kept->image, *image))
            break;
    if (!kept && (kept = malloc(sizeof *kept))) {
        *kept = (struct kept_image){program->kept, image_retain((struct image *)*image)};
        program->kept = kept;
    }
    mutex_unlock(&program->cache->lock);
    if (!kept)
        return FAIL_NO_MEMORY();
    *image = kept->image;
    return KILN_OK;
}

kiln_status program_intern(kiln_program *made, kiln_program **out)
{
    kiln_program *program = find_or_add(made);
    /* Checking the headers reads the disk, so the lock is dropped for it, and another thread may get in between. */
    while (program && program != made && program->source && !source_is_current(program->source)) {
        retire(program);
        program = find_or_add(made);
    }
    if (program != made)
        program_free(made);
    *out = program;
    return program ? KILN_OK : FAIL_NO_MEMORY();
}

static kiln_status list_kernels(kiln_program *program, const kiln_program_desc *desc)
{
    if (desc->kernel_count == 0)
        return KILN_OK;
    program->listed = calloc(desc->kernel_count, sizeof *program->listed);
    if (!program->listed)
        return FAIL_NO_MEMORY();
    for (size_t i = 0; i < desc->kernel_count; i++) {
        struct buffer name = {0};
        kiln_status status = program_spell(program, desc->kernels[i], true, &name);
        program->listed[program->listed_count++] = name.data;
        TRY(status);
        name_table_add(&program->listed_table, without_ampersand(name.data), NULL);
    }
    return name_table_sort(&program->listed_table);
}

static kiln_status describe(kiln_program *program, const kiln_program_desc *given)
{
    kiln_program_desc desc;
    TRY(struct_size_read(&desc, sizeof desc, given, SIZE_THROUGH(kiln_program_desc, header_count),
                         "kiln_program_desc"));
    if (desc_is_ready(&desc))
        return program_describe_ready(program, &desc);
    TRY(source_create(&program->cache->common, program->cache->headers, &desc, &program->source));
    program->identity = source_identity(program->source);
    program->label = source_description(program->source)->name;
    struct program_traits traits;
    if (source_options(program->source)->doubt_count > 0)
        TRY(user_files_find_traits(program->source, &traits));
    return list_kernels(program, &desc);
}

kiln_status kiln_program_create(kiln_cache *cache, const kiln_program_desc *desc, kiln_program **out)
{
    kiln_program *made;
    REQUIRE(out);
    *out = NULL;
    TRY(cache_check(cache));
    TRY(program_allocate(cache, &made));
    kiln_status status = describe(made, desc);
    if (status == KILN_OK)
        return program_intern(made, out);
    program_free(made);
    return status;
}

void kiln_program_release(kiln_program *program)
{
    if (!program || cache_is_inherited(program->cache))
        return;
    struct hit_entry *entry = program->entry;
    if (entry && hit_entry_release(entry))
        return;
    kiln_cache *cache = program->cache;
    cache_lock(cache);
    program_release(program);
    cache_unlock(cache);
}

kiln_status kiln_program_origin(kiln_program *program, kiln_origin *origin)
{
    DEFER_CANCELLATION();
    struct hash digest;
    kiln_origin found = {0};
    REQUIRE(program);
    REQUIRE(origin);
    TRY(cache_check(program->cache));
    if (program->fragments)
        return FAIL(KILN_ERROR_INVALID, "%s is a link; ask each of its fragments", program->label);
    if (program->source) {
        TRY(user_files_hash(program->source, &digest));
        found.options = source_description(program->source)->options;
        found.option_count = source_description(program->source)->option_count;
    } else {
        digest = hash_bytes(program->ready->code, program->ready->code_size);
    }
    found.digest[0] = digest.low;
    found.digest[1] = digest.high;
    return struct_size_write(origin, &found, sizeof found, "kiln_origin");
}

/* ---- The caller's keys ---- */

/* Elsewhere a size of 0 means that the text ends with a NUL. Taken as empty, all such keys would be one. */
static kiln_status check_key_size(size_t key_size)
{
    return key_size > 0 ? KILN_OK : FAIL(KILN_ERROR_INVALID, "key_size is 0; for a string, pass its length");
}

kiln_status kiln_program_set_key(kiln_program *program, const void *key, size_t key_size)
{
    REQUIRE(program);
    REQUIRE(key);
    TRY(check_key_size(key_size));
    TRY(cache_check(program->cache));
    struct hash hash = hash_bytes(key, key_size);
    cache_lock(program->cache);
    kiln_status status = keys_set(program, hash);
    cache_unlock(program->cache);
    return status;
}

__attribute__((noinline)) static kiln_status find_under_lock(kiln_cache *cache, struct hash hash, kiln_program **out)
{
    cache_lock(cache);
    *out = keys_find(cache, hash);
    if (*out)
        program_hold(*out);
    cache_unlock(cache);
    return *out ? KILN_OK : FAIL(KILN_ERROR_NOT_FOUND, "no program in the cache has this key");
}

kiln_status kiln_program_find(kiln_cache *cache, const void *key, size_t key_size, kiln_program **out)
{
    REQUIRE(out);
    *out = NULL;
    REQUIRE(key);
    TRY(check_key_size(key_size));
    TRY(cache_check(cache));
    struct hash hash = hash_bytes(key, key_size);
    *out = hit_table_get_target(&cache->keys, hash);
    return *out ? KILN_OK : find_under_lock(cache, hash, out);
}
