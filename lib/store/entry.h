/* The entries that stores hold. docs/internals/formats.md gives their bytes. */
#pragma once

#include "base/buffer.h"

/* Part of every key and every stored file. It goes up whenever a key or a stored byte changes its meaning. */
enum { FORMAT_VERSION = 1 };

/* It goes up whenever a program comes to mean other code. A bundle has it in its header, and other stores in each key.
 */
enum { CODE_VERSION = 2 };

#define ENTRY_MAGIC "kiln-ent"

enum { MAX_ENTRY_SIZE = 512 << 20 };

enum entry_kind {
    ENTRY_INDEX = 1, /* the manifests under which a program has been built; or what a tuning found */
    ENTRY_IMAGE = 2,
    ENTRY_CLAIM = 3, /* names a claim, and has no bytes */
    ENTRY_KEPT = 4,  /* a caller's file, which only the disk holds; see disk/kept.h */
};

struct key {
    struct hash hash;
    enum entry_kind kind;
};

/* 32 hexadecimal digits, a dot and the kind. */
struct key_name {
    char text[HASH_TEXT_SIZE + sizeof ".index" - 1];
};

struct key_name key_name(struct key key);
/* Reads the name at the start of text, and returns what follows it; NULL if there is none. */
const char *key_parse(const char *text, struct key *out);

static inline bool key_equal(struct key a, struct key b)
{
    return hash_equal(a.hash, b.hash) && a.kind == b.kind;
}

/* Says what an entry is for, in listings. No lookup depends on it. */
struct caption {
    const char *program, *arch, *names;
};

void caption_encode(const struct caption *caption, struct buffer *out);
struct caption caption_decode(struct reader *reader);

struct entry {
    struct key key;
    struct caption caption;
    const void *body;
    size_t body_size;
};

/* out starts empty. */
void entry_encode(const struct entry *entry, struct buffer *out);
/* False unless the bytes are a whole entry of this version under this key. *out points into them. */
bool entry_decode(struct key key, const void *data, size_t size, struct entry *out);

/* Appends the checksum of all that the buffer holds from start on. */
void checksum_append(struct buffer *buffer, size_t start);
/* Whether the bytes end with the checksum of the rest, which *out then reads. */
bool checksum_strip(const void *data, size_t size, struct reader *out);
