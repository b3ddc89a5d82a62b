#include "tune/data.h"

#include "cache/objects.h"
#include "tune/compare.h"

#include <stdlib.h>

enum { CHUNK_BYTES = 8 << 20 };

/* A stretch of the caller's memory, and its first contents. */
struct saved {
    uint64_t address, size;
    unsigned long long copy; /* 0 until it is saved */
    bool is_on_host;         /* the copy, since the device had no room */
};

struct guarded {
    const kiln_buffer *given;
    struct saved saved;
    char *expected; /* NULL until it is known, and for scratch */
    struct tolerance tolerance;
    bool is_unchanged, held_the_answer; /* what is expected is what it held: exactly, or nearly and not all zero */
    bool is_on_trial, is_cleared;       /* whether clearing it is harmless is yet to be seen; or it is */
};

struct data {
    const struct target *target;
    const struct driver *driver;
    char *chunk;
    struct buffer variables; /* a struct saved for each */
    bool has_expectations, has_passed;
    bool has_reference;
    bool is_dirty; /* a restore has failed */
    size_t count;
    struct guarded buffers[];
};

#define FOR_EACH_BUFFER(data, name)                                                                                    \
    for (struct guarded *name = (data)->buffers; name < (data)->buffers + (data)->count; name++)

/* ---- Copies ---- */

static kiln_status copy(const struct data *data, uint64_t to, uint64_t from, size_t size)
{
    return DRIVER_CALL(data->driver, cuMemcpyAsync, to, from, size, data->target->stream);
}

static kiln_status download(const struct data *data, void *to, uint64_t from, size_t size)
{
    TRY(copy(data, (uintptr_t)to, from, size));
    return DRIVER_CALL(data->driver, cuStreamSynchronize, data->target->stream);
}

static void discard(const struct data *data, struct saved *saved)
{
    if (saved->copy && saved->is_on_host) {
        data->driver->cuStreamSynchronize(data->target->stream);
        free((void *)(uintptr_t)saved->copy);
    } else if (saved->copy) {
        data->driver->cuMemFreeAsync(saved->copy, data->target->stream);
    }
    saved->copy = 0;
}

static kiln_status save(const struct data *data, struct saved *saved)
{
    unsigned long long room = 0;
    kiln_status status = DRIVER_CALL(data->driver, cuMemAllocAsync, &room, saved->size, data->target->stream);
    saved->is_on_host = status == KILN_ERROR_NO_MEMORY;
    if (!saved->is_on_host)
        TRY(status);
    saved->copy = saved->is_on_host ? (uintptr_t)malloc(saved->size) : room;
    status = saved->copy ? copy(data, saved->copy, saved->address, saved->size) : FAIL_NO_MEMORY();
    if (status != KILN_OK)
        discard(data, saved);
    return status;
}

static kiln_status put_back(const struct data *data, const struct saved *saved)
{
    return saved->copy ? copy(data, saved->address, saved->copy, saved->size) : KILN_OK;
}

kiln_status data_restore(struct data *data)
{
    data->is_dirty = true;
    for (size_t at = 0; at < data->variables.size; at += sizeof(struct saved))
        TRY(put_back(data, (const struct saved *)(data->variables.data + at)));
    FOR_EACH_BUFFER (data, buffer)
        TRY(put_back(data, &buffer->saved));
    data->is_dirty = false;
    return KILN_OK;
}

/* ---- What is expected ---- */

static size_t chunk_at(const struct guarded *buffer, size_t at)
{
    return buffer->saved.size - at < CHUNK_BYTES ? buffer->saved.size - at : CHUNK_BYTES;
}

/* *offset is that of the first wrong element, which is then in the chunk; or else the size. */
static kiln_status find_difference(const struct data *data, const struct guarded *buffer, uint64_t from, size_t *offset)
{
    for (size_t at = 0; at < buffer->saved.size; at += CHUNK_BYTES) {
        size_t size = chunk_at(buffer, at);
        TRY(download(data, data->chunk, from + at, size));
        *offset = at + compare_elements(buffer->tolerance, data->chunk, buffer->expected + at, size);
        if (*offset < at + size)
            break;
    }
    return KILN_OK;
}

static kiln_status find_typical(const struct data *data, struct guarded *buffer, double *out)
{
    struct magnitudes *magnitudes = calloc(1, sizeof *magnitudes);
    kiln_status status = magnitudes ? KILN_OK : FAIL_NO_MEMORY();
    buffer->is_unchanged = true;
    for (size_t at = 0; at < buffer->saved.size && status == KILN_OK; at += CHUNK_BYTES) {
        size_t size = chunk_at(buffer, at);
        status = download(data, data->chunk, buffer->saved.copy + at, size);
        if (status != KILN_OK)
            break;
        buffer->is_unchanged &= memcmp(data->chunk, buffer->expected + at, size) == 0;
        magnitudes_add(magnitudes, buffer->given->type & KILN_TYPE_ELEMENT_MASK, data->chunk, buffer->expected + at,
                       size, buffer->saved.size);
    }
    *out = status == KILN_OK ? magnitudes_typical(magnitudes, buffer->is_unchanged) : 0;
    free(magnitudes);
    return status;
}

static kiln_status expect(const struct data *data, struct guarded *buffer, uint64_t from)
{
    double typical;
    size_t offset = 0;
    if (buffer->given->flags & KILN_BUFFER_SCRATCH)
        return KILN_OK;
    buffer->expected = malloc(buffer->saved.size);
    if (!buffer->expected)
        return FAIL_NO_MEMORY();
    TRY(download(data, buffer->expected, from, buffer->saved.size));
    TRY(find_typical(data, buffer, &typical));
    buffer->tolerance = tolerance_of(buffer->given, typical);
    TRY(find_difference(data, buffer, buffer->saved.copy, &offset));
    buffer->held_the_answer = offset == buffer->saved.size && typical > 0;
    return KILN_OK;
}

static kiln_status expect_what_is_there(struct data *data)
{
    FOR_EACH_BUFFER (data, buffer)
        if (buffer->saved.copy && !buffer->expected)
            TRY(expect(data, buffer, buffer->saved.address));
    data->has_expectations = true;
    return KILN_OK;
}

static void describe_difference(const struct data *data, const struct guarded *buffer, size_t offset,
                                struct buffer *why)
{
    uint32_t element = buffer->tolerance.element;
    buffer_printf(why, "element %zu of ", offset / number_size(element));
    if (buffer->given->name)
        buffer_printf(why, "%s is ", buffer->given->name);
    else
        buffer_printf(why, "buffer %td is ", buffer - data->buffers);
    describe_element(element, data->chunk + offset % CHUNK_BYTES, why);
    buffer_printf(why, ", but %s ",
                  buffer->given->reference || data->has_reference ? "the reference has" : "the first that ran gave");
    describe_element(element, buffer->expected + offset, why);
}

/* Zeros in an input of sizes or strides could send a kernel astray, so an integer must surely be an output. */
static void choose_what_to_clear(struct data *data)
{
    size_t compared = 0;
    FOR_EACH_BUFFER (data, buffer)
        compared += buffer->expected != NULL;
    FOR_EACH_BUFFER (data, buffer) {
        uint32_t element = buffer->tolerance.element;
        bool is_number = element >= KILN_TYPE_BOOL && element != KILN_TYPE_ADDRESS && element != KILN_TYPE_UINT64;
        bool is_floating = is_number && element >= KILN_TYPE_FLOAT16;
        buffer->is_on_trial =
            buffer->held_the_answer && is_number && (is_floating || buffer->given->reference || compared == 1);
    }
}

kiln_status data_check(struct data *data, struct buffer *why)
{
    FOR_EACH_BUFFER (data, buffer) {
        size_t offset = buffer->saved.size;
        if (buffer->expected)
            TRY(find_difference(data, buffer, buffer->saved.address, &offset));
        if (offset < buffer->saved.size) {
            describe_difference(data, buffer, offset, why);
            return buffer_status(why);
        }
    }
    if (data->has_passed)
        return KILN_OK;
    TRY(expect_what_is_there(data));
    data->has_passed = true;
    choose_what_to_clear(data);
    return KILN_OK;
}

static kiln_status guard(struct data *data, struct guarded *buffer)
{
    if (buffer->saved.copy || buffer->saved.size == 0 || (buffer->given->flags & KILN_BUFFER_READ_ONLY))
        return KILN_OK;
    TRY(save(data, &buffer->saved));
    if (buffer->given->reference)
        TRY(expect(data, buffer, (uintptr_t)buffer->given->reference));
    else if (data->has_expectations)
        TRY(expect(data, buffer, buffer->saved.address));
    buffer->held_the_answer &= !data->has_passed;
    return KILN_OK;
}

kiln_status data_save_all(struct data *data)
{
    FOR_EACH_BUFFER (data, buffer)
        TRY(guard(data, buffer));
    return KILN_OK;
}

kiln_status data_take_reference(struct data *data)
{
    data->has_reference = true;
    TRY(expect_what_is_there(data));
    /* An input is saved again only if a kernel may write it. */
    FOR_EACH_BUFFER (data, buffer) {
        if (!buffer->is_unchanged || buffer->given->reference)
            continue;
        discard(data, &buffer->saved);
        free(buffer->expected);
        *buffer = (struct guarded){.given = buffer->given, .saved = buffer->saved};
    }
    return KILN_OK;
}

static struct guarded *next_on_trial(struct data *data)
{
    FOR_EACH_BUFFER (data, buffer)
        if (buffer->is_on_trial)
            return buffer;
    return NULL;
}

bool data_wants_clearing_tried(struct data *data)
{
    return next_on_trial(data) != NULL;
}

kiln_status data_clear(struct data *data)
{
    const struct guarded *tried = next_on_trial(data);
    FOR_EACH_BUFFER (data, buffer)
        if (buffer->is_cleared || buffer == tried)
            TRY(DRIVER_CALL(data->driver, cuMemsetD8Async, buffer->saved.address, 0, buffer->saved.size,
                            data->target->stream));
    return KILN_OK;
}

void data_settle_clearing(struct data *data, bool is_harmless)
{
    struct guarded *tried = next_on_trial(data);
    tried->is_on_trial = false;
    tried->is_cleared = is_harmless;
}

/* ---- What a launch may write ---- */

/* A pointer may lie just past the end. */
static bool leads_into(const struct guarded *buffer, uint64_t pointer)
{
    return pointer - buffer->saved.address <= buffer->saved.size;
}

static uint64_t word_at(const kiln_arg *arg, size_t offset)
{
    uint64_t word;
    memcpy(&word, (const char *)arg->value + offset, sizeof word);
    return word;
}

static bool is_uploaded(const kiln_trial *trial, const kiln_arg *arg)
{
    for (size_t i = 0; trial->extras && i < trial->extras->upload_count; i++)
        if (trial->extras->uploads[i].address == arg->value)
            return true;
    return false;
}

/* Whether its type shows that it leads to no other memory than what it points to. */
static bool is_plain(uint32_t type)
{
    uint32_t element = type & KILN_TYPE_ELEMENT_MASK;
    return element >= KILN_TYPE_BOOL && element != KILN_TYPE_ADDRESS;
}

static bool is_only_read(const struct guarded *buffer, const struct function *function, const kiln_trial *trial)
{
    bool is_read = false;
    if (buffer->given->reference || function->info.count != trial->arg_count ||
        (trial->extras && (trial->extras->copy_count || trial->extras->upload_count)))
        return false;
    for (size_t i = 0; i < trial->arg_count; i++) {
        const kiln_arg *arg = &trial->args[i];
        uint32_t type = function->info.slots[i].type;
        if (arg->size < sizeof(uint64_t))
            continue;
        if (!is_plain(type))
            return false;
        for (size_t at = 0; at + sizeof(uint64_t) <= arg->size; at += sizeof(uint64_t)) {
            bool leads = leads_into(buffer, word_at(arg, at));
            if (leads && !(type & KILN_TYPE_CONST))
                return false;
            is_read |= leads;
        }
    }
    return is_read;
}

static bool is_listed(struct data *data, uint64_t pointer)
{
    FOR_EACH_BUFFER (data, buffer)
        if (leads_into(buffer, pointer))
            return true;
    return pointer == 0;
}

static kiln_status check_all_listed(struct data *data, const struct function *function, const kiln_trial *trial)
{
    for (size_t i = 0; i < trial->arg_count; i++) {
        const kiln_arg *arg = &trial->args[i];
        uint32_t type = i < function->info.count ? function->info.slots[i].type : KILN_TYPE_UNKNOWN;
        bool is_pointer = type ? type & KILN_TYPE_POINTER : arg->flags & (KILN_TYPE_POINTER | KILN_ARG_DEVICE_POINTER);
        if (is_pointer && !((type ? type : arg->flags) & KILN_TYPE_CONST) && arg->size == sizeof(uint64_t) &&
            !is_uploaded(trial, arg) && !is_listed(data, word_at(arg, 0)))
            return FAIL(KILN_ERROR_INVALID,
                        "the kernel may write through argument %zu, which lies in none of the tuning's buffers, and "
                        "so could not be restored",
                        i);
    }
    for (size_t i = 0; trial->extras && i < trial->extras->copy_count; i++)
        if (trial->extras->copies[i].size && !is_listed(data, (uintptr_t)trial->extras->copies[i].to))
            return FAIL(KILN_ERROR_INVALID, "copy %zu goes to none of the tuning's buffers", i);
    return KILN_OK;
}

static kiln_status save_variables(struct data *data, kiln_cache *cache, const struct function *function)
{
    for (struct copy *each = function->module->globals.copies; each; each = each->next_of_module) {
        mutex_lock(&cache->lock);
        unsigned flags = each->variable->flags;
        struct saved saved = {.size = each->variable->size};
        mutex_unlock(&cache->lock);
        if (!(flags & (GLOBAL_WRITTEN | GLOBAL_UNSEEN)) || (flags & (GLOBAL_CONSTANT | GLOBAL_CONST)) || !saved.size)
            continue;
        TRY(copy_address(data->driver, each, &saved.address));
        struct saved *kept = buffer_extend(&data->variables, sizeof saved);
        if (!kept)
            return FAIL_NO_MEMORY();
        *kept = saved;
        TRY(save(data, kept));
    }
    return KILN_OK;
}

kiln_status data_begin(struct data *data, kiln_cache *cache, const struct function *function, const kiln_trial *trial)
{
    TRY(check_all_listed(data, function, trial));
    FOR_EACH_BUFFER (data, buffer)
        if (!buffer->saved.copy && !is_only_read(buffer, function, trial))
            TRY(guard(data, buffer));
    return save_variables(data, cache, function);
}

void data_end(struct data *data)
{
    /* Leaving the data changed is the worst outcome, so a failure gets a second try. */
    if (data->is_dirty)
        (void)data_restore(data);
    for (size_t at = 0; at < data->variables.size; at += sizeof(struct saved))
        discard(data, (struct saved *)(data->variables.data + at));
    buffer_free(&data->variables);
}

kiln_status data_create(const struct target *target, const kiln_tune_desc *desc, struct data **out)
{
    struct data *data = *out = calloc(1, sizeof *data + desc->buffer_count * sizeof(struct guarded));
    if (!data)
        return FAIL_NO_MEMORY();
    data->target = target;
    data->driver = &target->devices->driver;
    data->count = desc->buffer_count;
    for (size_t i = 0; i < data->count; i++) {
        const kiln_buffer *given = &desc->buffers[i];
        data->buffers[i] =
            (struct guarded){.given = given, .saved = {.address = (uintptr_t)given->address, .size = given->size}};
    }
    data->chunk = malloc(CHUNK_BYTES);
    return data->chunk ? KILN_OK : FAIL_NO_MEMORY();
}

void data_destroy(struct data *data_or_null)
{
    if (!data_or_null)
        return;
    FOR_EACH_BUFFER (data_or_null, buffer) {
        discard(data_or_null, &buffer->saved);
        free(buffer->expected);
    }
    free(data_or_null->chunk);
    free(data_or_null);
}
