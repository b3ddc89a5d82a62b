#include "image/fatbin.h"

#include <dlfcn.h>

/* NVIDIA does not publish this layout. It is as fatbinary writes it, and tests/cache/ready.c holds it to that. */
struct fatbin_header {
    uint32_t magic;
    uint16_t version, header_size;
    uint64_t size;
};

struct fatbin_entry_header {
    uint16_t kind, version;
    uint32_t header_size;
    uint64_t size;
    uint32_t packed_size, options;
    uint16_t minor, major;
    uint32_t sm, name, name_size;
    uint64_t flags, reserved, unpacked_size;
};

enum { HOLDS_PTX = 1, HOLDS_CUBIN = 2, HOLDS_JOINED_CUBINS = 0x100, MAX_UNPACKED_SIZE = 1 << 30 };
enum { PACKED_LZ4 = 0x2000, PACKED_ZSTD = 0x8000, SUFFIX_A = 0x100000, SUFFIX_F = 0x200000 };

/* Reads a header that may be longer than what is known of it, and gives the bytes after it. */
static struct reader take_body(struct reader *rest, size_t known_size, size_t header_size, uint64_t size)
{
    rest->failed |= header_size < known_size;
    reader_take(rest, header_size);
    const char *body = reader_take(rest, size);
    return (struct reader){.data = body, .size = body ? size : 0, .failed = !body};
}

static void peek(const struct reader *rest, void *out, size_t size)
{
    memset(out, 0, size);
    if (rest->size >= size)
        memcpy(out, rest->data, size);
}

static void take_entry(struct reader *rest, struct buffer *entries)
{
    struct fatbin_entry_header header;
    peek(rest, &header, sizeof header);
    struct reader body = take_body(rest, sizeof header, header.header_size, header.size);
    bool is_packed = header.flags & (PACKED_LZ4 | PACKED_ZSTD);
    rest->failed |= is_packed && header.packed_size > body.size;
    struct fatbin_entry entry = {.arch = {.sm = (uint16_t)header.sm, .ptx = header.kind == HOLDS_PTX},
                                 .data = body.data,
                                 .size = is_packed ? header.packed_size : body.size,
                                 .flags = header.flags,
                                 .unpacked_size = header.unpacked_size,
                                 .is_joined = header.kind == HOLDS_JOINED_CUBINS};
    if (header.flags & (SUFFIX_A | SUFFIX_F))
        entry.arch.suffix = header.flags & SUFFIX_A ? 'a' : 'f';
    if (header.kind == HOLDS_PTX || header.kind == HOLDS_CUBIN || entry.is_joined)
        buffer_append(entries, &entry, sizeof entry);
}

kiln_status fatbin_list(const void *data, size_t size, struct buffer *entries)
{
    struct reader rest = {.data = data, .size = size};
    struct fatbin_header header;
    peek(&rest, &header, sizeof header);
    struct reader body = take_body(&rest, sizeof header, header.header_size, header.size);
    while (body.size > 0 && !body.failed)
        take_entry(&body, entries);
    if (body.failed)
        return FAIL(KILN_ERROR_INVALID, "the fatbin is cut short or damaged: its entries do not fit its %zu bytes",
                    size);
    if (memmem(rest.data, rest.size, FATBIN_MAGIC, strlen(FATBIN_MAGIC)))
        return FAIL(KILN_ERROR_INVALID, "it is several fatbins, one after another; make a program of each");
    return buffer_status(entries);
}

kiln_status fatbin_unpack(const struct fatbin_entry *entry, struct buffer *out)
{
    if (!(entry->flags & (PACKED_LZ4 | PACKED_ZSTD))) {
        buffer_append(out, entry->data, entry->size);
        return buffer_status(out);
    }
    if (entry->unpacked_size > MAX_UNPACKED_SIZE || entry->size > MAX_UNPACKED_SIZE)
        return FAIL(KILN_ERROR_LIMIT, "the fatbin is damaged, or its code for %s is over 1 GiB",
                    arch_name(entry->arch).text);
    if (!buffer_extend(out, entry->unpacked_size))
        return FAIL_NO_MEMORY();

    bool is_zstd = entry->flags & PACKED_ZSTD;
    const char *name = is_zstd ? "libzstd.so.1" : "liblz4.so.1";
    void *library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    size_t (*zstd)(void *, size_t, const void *, size_t) =
        library && is_zstd ? dlsym(library, "ZSTD_decompress") : NULL;
    int (*lz4)(const char *, char *, int, int) = library && !is_zstd ? dlsym(library, "LZ4_decompress_safe") : NULL;
    size_t size = zstd  ? zstd(out->data, out->size, entry->data, entry->size)
                  : lz4 ? (size_t)lz4(entry->data, out->data, (int)entry->size, (int)out->size)
                        : 0;
    if (library)
        dlclose(library);
    if (!zstd && !lz4)
        return FAIL(KILN_ERROR_UNAVAILABLE,
                    "the fatbin is compressed, and %s cannot be loaded; install it, or give nvcc --no-compress", name);
    if (size != out->size)
        return FAIL(KILN_ERROR_INVALID, "the fatbin is damaged: its code for %s does not decompress",
                    arch_name(entry->arch).text);
    return KILN_OK;
}
