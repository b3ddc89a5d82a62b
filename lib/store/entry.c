#include "store/entry.h"

#include "base/table.h"

#include <string.h>

static const char entry_magic[8] = ENTRY_MAGIC;
static const char *const suffixes[] = {
    [ENTRY_INDEX] = ".index", [ENTRY_IMAGE] = ".image", [ENTRY_CLAIM] = ".claim", [ENTRY_KEPT] = ".kept"};

struct key_name key_name(struct key key)
{
    struct key_name name;
    hash_format(key.hash, name.text);
    stpcpy(name.text + HASH_TEXT_SIZE - 1, suffixes[key.kind]);
    return name;
}

static uint64_t parse_half(const char *digits)
{
    uint64_t number = 0;
    for (int i = 0; i < 16; i++)
        number = number << 4 | (uint64_t)(digits[i] <= '9' ? digits[i] - '0' : digits[i] - 'a' + 10);
    return number;
}

const char *key_parse(const char *text, struct key *out)
{
    if (strspn(text, "0123456789abcdef") != HASH_TEXT_SIZE - 1)
        return NULL;
    const char *suffix = text + HASH_TEXT_SIZE - 1;
    for (size_t kind = ENTRY_INDEX; kind < COUNT_OF(suffixes); kind++) {
        size_t length = strlen(suffixes[kind]);
        if (strncmp(suffix, suffixes[kind], length) == 0) {
            *out = (struct key){{.high = parse_half(text), .low = parse_half(text + 16)}, (enum entry_kind)kind};
            return suffix + length;
        }
    }
    return NULL;
}

void caption_encode(const struct caption *caption, struct buffer *out)
{
    buffer_put_string(out, caption->program);
    buffer_put_string(out, caption->arch);
    buffer_put_string(out, caption->names);
}

struct caption caption_decode(struct reader *reader)
{
    struct caption caption;
    caption.program = reader_string(reader);
    caption.arch = reader_string(reader);
    caption.names = reader_string(reader);
    return caption;
}

void checksum_append(struct buffer *buffer, size_t start)
{
    if (!buffer->failed)
        buffer_put_hash(buffer, hash_bytes(buffer_text(buffer) + start, buffer->size - start));
}

bool checksum_strip(const void *data, size_t size, struct reader *out)
{
    struct hash stored;
    if (size < sizeof stored)
        return false;
    *out = (struct reader){.data = data, .size = size - sizeof stored};
    memcpy(&stored, out->data + out->size, sizeof stored);
    return hash_equal(stored, hash_bytes(out->data, out->size));
}

void entry_encode(const struct entry *entry, struct buffer *out)
{
    buffer_append(out, entry_magic, sizeof entry_magic);
    buffer_put_u32(out, FORMAT_VERSION);
    buffer_put_u32(out, entry->key.kind);
    buffer_put_hash(out, entry->key.hash);
    caption_encode(&entry->caption, out);
    buffer_put_bytes(out, entry->body, entry->body_size);
    checksum_append(out, 0);
}

bool entry_decode(struct key key, const void *data, size_t size, struct entry *out)
{
    struct reader reader;
    if (!checksum_strip(data, size, &reader))
        return false;
    const void *magic = reader_take(&reader, sizeof entry_magic);
    if (!magic || memcmp(magic, entry_magic, sizeof entry_magic) != 0 || reader_u32(&reader) != FORMAT_VERSION ||
        reader_u32(&reader) != key.kind || !hash_equal(reader_hash(&reader), key.hash))
        return false;
    out->key = key;
    out->caption = caption_decode(&reader);
    out->body = reader_bytes(&reader, &out->body_size);
    return !reader.failed && reader.size == 0;
}
