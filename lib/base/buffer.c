#include "base/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool grow(struct buffer *buffer, size_t needed)
{
    size_t capacity = buffer->capacity ? buffer->capacity * 2 : 64;
    if (capacity < needed)
        capacity = needed;
    char *data = realloc(buffer->data, capacity);
    if (!data)
        return false;
    buffer->data = data;
    buffer->capacity = capacity;
    return true;
}

void *buffer_extend(struct buffer *buffer, size_t size)
{
    size_t start = buffer->size;
    if (buffer->failed || size > SIZE_MAX / 4 ||
        ((!buffer->data || start + size >= buffer->capacity) && !grow(buffer, start + size + 1))) {
        buffer->failed = true;
        return NULL;
    }
    buffer->size += size;
    buffer->data[buffer->size] = '\0';
    return buffer->data + start;
}

void buffer_append(struct buffer *buffer, const void *data, size_t size)
{
    void *end = buffer_extend(buffer, size);
    if (end && size > 0)
        memcpy(end, data, size);
}

static void buffer_vprintf(struct buffer *buffer, const char *format, va_list args)
{
    va_list measured;
    va_copy(measured, args);
    size_t length = (size_t)vsnprintf(NULL, 0, format, measured);
    va_end(measured);
    char *end = buffer_extend(buffer, length);
    if (end)
        vsnprintf(end, length + 1, format, args);
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    buffer_vprintf(buffer, format, args);
    va_end(args);
}

void buffer_truncate(struct buffer *buffer, size_t size)
{
    if (size < buffer->size) {
        buffer->size = size;
        buffer->data[size] = '\0';
    }
}

const char *buffer_text(const struct buffer *buffer)
{
    return buffer->data ? buffer->data : "";
}

kiln_status buffer_status(const struct buffer *buffer)
{
    return buffer->failed ? FAIL_NO_MEMORY() : KILN_OK;
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}

void buffer_put_u32(struct buffer *buffer, uint32_t number)
{
    buffer_append(buffer, &number, sizeof number);
}

void buffer_put_u64(struct buffer *buffer, uint64_t number)
{
    buffer_append(buffer, &number, sizeof number);
}

void buffer_put_hash(struct buffer *buffer, struct hash hash)
{
    buffer_append(buffer, &hash, sizeof hash);
}

void buffer_put_bytes(struct buffer *buffer, const void *data, size_t size)
{
    if (size > UINT32_MAX)
        buffer->failed = true;
    buffer_put_u32(buffer, (uint32_t)size);
    buffer_append(buffer, data, size);
    buffer_append(buffer, "", 1);
}

void buffer_put_string(struct buffer *buffer, const char *text)
{
    buffer_put_bytes(buffer, text, strlen(text));
}

const void *reader_take(struct reader *reader, size_t size)
{
    if (reader->failed || !reader->data || size > reader->size) {
        reader->failed = true;
        return NULL;
    }
    const char *start = reader->data;
    reader->data += size;
    reader->size -= size;
    return start;
}

static void read_into(struct reader *reader, void *out, size_t size)
{
    const void *bytes = reader_take(reader, size);
    if (bytes)
        memcpy(out, bytes, size);
}

uint32_t reader_u32(struct reader *reader)
{
    uint32_t number = 0;
    read_into(reader, &number, sizeof number);
    return number;
}

uint64_t reader_u64(struct reader *reader)
{
    uint64_t number = 0;
    read_into(reader, &number, sizeof number);
    return number;
}

struct hash reader_hash(struct reader *reader)
{
    struct hash hash = {0};
    read_into(reader, &hash, sizeof hash);
    return hash;
}

const char *reader_bytes(struct reader *reader, size_t *size)
{
    *size = reader_u32(reader);
    const char *bytes = reader_take(reader, *size + 1);
    if (bytes && bytes[*size] == '\0')
        return bytes;
    reader->failed = true;
    *size = 0;
    return "";
}

const char *reader_string(struct reader *reader)
{
    size_t size;
    return reader_bytes(reader, &size);
}

uint32_t reader_count(struct reader *reader, size_t item_size)
{
    uint32_t count = reader_u32(reader);
    if (count <= reader->size / item_size)
        return count;
    reader->failed = true;
    return 0;
}

char *string_printf(const char *format, ...)
{
    struct buffer text = {0};
    va_list args;
    va_start(args, format);
    buffer_vprintf(&text, format, args);
    va_end(args);
    return text.data;
}

const char **strings_copy(const char *const *texts, size_t count)
{
    size_t size = (count + 1) * sizeof(char *);
    for (size_t i = 0; i < count; i++)
        size += strlen(texts[i]) + 1;
    const char **copy = malloc(size);
    if (!copy)
        return NULL;
    char *next = (char *)(copy + count + 1);
    for (size_t i = 0; i < count; i++) {
        copy[i] = next;
        next = stpcpy(next, texts[i]) + 1;
    }
    copy[count] = NULL;
    return copy;
}
