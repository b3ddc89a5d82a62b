#include "base/hash.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* The analyser cannot follow xxHash's internals, so it sees only the declarations. */
#ifdef __clang_analyzer__
#define XXH_STATIC_LINKING_ONLY
#else
#define XXH_INLINE_ALL
#endif
#include <xxhash.h>

_Static_assert(sizeof(XXH3_state_t) <= sizeof(struct hasher), "struct hasher is too small for this xxHash");
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "keys and stored formats are little-endian");

static struct hash from_xxh(XXH128_hash_t hash)
{
    return (struct hash){hash.low64, hash.high64};
}

struct hash hash_bytes(const void *data, size_t size)
{
    return from_xxh(XXH3_128bits(data, size));
}

void hash_format(struct hash hash, char text[HASH_TEXT_SIZE])
{
    snprintf(text, HASH_TEXT_SIZE, "%016" PRIx64 "%016" PRIx64, hash.high, hash.low);
}

static void update(struct hasher *hasher, const void *data, size_t size)
{
    if (size > 0)
        XXH3_128bits_update((XXH3_state_t *)hasher, data, size);
}

void hasher_start(struct hasher *hasher, const char *domain)
{
    XXH3_128bits_reset((XXH3_state_t *)hasher);
    hasher_string(hasher, domain);
}

void hasher_bytes(struct hasher *hasher, const void *data, size_t size)
{
    hasher_number(hasher, size);
    update(hasher, data, size);
}

void hasher_string(struct hasher *hasher, const char *text)
{
    hasher_bytes(hasher, text, strlen(text));
}

void hasher_strings(struct hasher *hasher, const char *const *texts, size_t count)
{
    hasher_number(hasher, count);
    for (size_t i = 0; i < count; i++)
        hasher_string(hasher, texts[i]);
}

void hasher_number(struct hasher *hasher, uint64_t number)
{
    update(hasher, &number, sizeof number);
}

void hasher_hash(struct hasher *hasher, struct hash hash)
{
    update(hasher, &hash, sizeof hash);
}

struct hash hasher_finish(const struct hasher *hasher)
{
    return from_xxh(XXH3_128bits_digest((const XXH3_state_t *)hasher));
}
