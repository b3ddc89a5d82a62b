/* XXH3, 128 bits. It guards against accidents, not attackers. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct hash {
    uint64_t low, high;
};

enum { HASH_TEXT_SIZE = 33 };

struct hash hash_bytes(const void *data, size_t size);
void hash_format(struct hash hash, char text[HASH_TEXT_SIZE]);

static inline bool hash_equal(struct hash a, struct hash b)
{
    return a.low == b.low && a.high == b.high;
}

/* Hashes a sequence of fields. Each is length-prefixed, so that no two sequences give the same input. */
struct hasher {
    _Alignas(64) unsigned char state[640];
};

/* domain names what is being hashed, which keeps different kinds of key apart. */
void hasher_start(struct hasher *hasher, const char *domain);
void hasher_bytes(struct hasher *hasher, const void *data, size_t size);
void hasher_string(struct hasher *hasher, const char *text);
void hasher_strings(struct hasher *hasher, const char *const *texts, size_t count);
void hasher_number(struct hasher *hasher, uint64_t number);
void hasher_hash(struct hasher *hasher, struct hash hash);
struct hash hasher_finish(const struct hasher *hasher);
