/* Reading a bundle. A file is read and not mapped, so that overwriting it cannot crash the host with SIGBUS. */
#include "store/bundle.h"

#include "base/descriptor.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

_Static_assert(sizeof(struct bundle_header) == 80 && sizeof(struct bundle_row) == 48, "stored structs have no padding");

int bundle_row_compare(const void *left, const void *right)
{
    const struct bundle_row *a = left, *b = right;
    if (a->key.high != b->key.high)
        return a->key.high < b->key.high ? -1 : 1;
    if (a->key.low != b->key.low)
        return a->key.low < b->key.low ? -1 : 1;
    return (a->kind > b->kind) - (a->kind < b->kind);
}

kiln_status bundle_fail_damaged(const struct bundle *bundle, const char *how)
{
    return FAIL(KILN_ERROR_INVALID, "%s is damaged: %s; copy it or build it again", bundle->name, how);
}

static kiln_status fail_unreadable(const struct bundle *bundle)
{
    return FAIL(KILN_ERROR_INVALID, "cannot read %s: %s", bundle->name, error_text(errno));
}

static kiln_status read_at(const struct bundle *bundle, uint64_t offset, size_t size, char *out)
{
    if (bundle->data) {
        memcpy(out, bundle->data + offset, size);
        return KILN_OK;
    }
    for (size_t done = 0; done < size;) {
        ssize_t count = pread(bundle->fd, out + done, size - done, (off_t)(offset + done));
        if (count == 0)
            return bundle_fail_damaged(bundle, "it is cut short");
        if (count > 0)
            done += (size_t)count;
        else if (errno != EINTR)
            return fail_unreadable(bundle);
    }
    return KILN_OK;
}

kiln_status bundle_read(const struct bundle *bundle, uint64_t offset, uint64_t size, struct hash checksum,
                        struct buffer *out)
{
    if (offset > bundle->size || size > bundle->size - offset)
        return bundle_fail_damaged(bundle, "it points past its end");
    if (!buffer_extend(out, size))
        return FAIL_NO_MEMORY();
    TRY(read_at(bundle, offset, size, out->data));
    return hash_equal(hash_bytes(out->data, size), checksum) ? KILN_OK
                                                             : bundle_fail_damaged(bundle, "a checksum is wrong");
}

kiln_status bundle_read_captions(const struct bundle *bundle, struct buffer *out)
{
    const struct bundle_header *header = &bundle->header;
    return bundle_read(bundle, sizeof *header + bundle->rows.size, header->captions_size, header->captions_checksum,
                       out);
}

static kiln_status attach(struct bundle *bundle, const kiln_bundle *where)
{
    struct stat info;
    bundle->name = where->path ? string_printf("the bundle %s", where->path) : strdup("the bundle in memory");
    if (!bundle->name)
        return FAIL_NO_MEMORY();
    if (!where->path) {
        bundle->data = where->data;
        bundle->size = where->size;
        return where->data ? KILN_OK : FAIL(KILN_ERROR_INVALID, "a kiln_bundle has neither a path nor data");
    }
    bundle->fd = descriptor_lift(open(where->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
    if (bundle->fd < 0 || fstat(bundle->fd, &info) != 0)
        return fail_unreadable(bundle);
    bundle->size = (uint64_t)info.st_size;
    return S_ISREG(info.st_mode) ? KILN_OK : FAIL(KILN_ERROR_INVALID, "%s is not a regular file", bundle->name);
}

static kiln_status read_table(struct bundle *bundle)
{
    struct bundle_header *header = &bundle->header;
    struct reader ignored;
    TRY(read_at(bundle, 0, bundle->size < sizeof *header ? bundle->size : sizeof *header, (char *)header));
    if (memcmp(header->magic, BUNDLE_MAGIC, sizeof header->magic) != 0)
        return FAIL(KILN_ERROR_INVALID, "%s was not made by `kiln bundle`, or is damaged", bundle->name);
    if (header->version == 0 || header->version > CODE_VERSION)
        return FAIL(KILN_ERROR_INVALID, "%s has version %u, and this kiln reads up to version %d; build it again",
                    bundle->name, header->version, CODE_VERSION);
    if (!checksum_strip(header, sizeof *header, &ignored))
        return bundle_fail_damaged(bundle, "its header's checksum is wrong");
    /* A linker may pad the bytes that it embeds. */
    if (header->size > bundle->size || (header->size < bundle->size && !bundle->data))
        return bundle_fail_damaged(bundle,
                                   header->size > bundle->size ? "it is cut short" : "it has bytes past its end");
    return bundle_read(bundle, sizeof *header, (uint64_t)header->row_count * sizeof(struct bundle_row),
                       header->rows_checksum, &bundle->rows);
}

kiln_status bundle_open(const kiln_bundle *where, struct bundle **out)
{
    struct bundle *bundle = calloc(1, sizeof *bundle);
    *out = NULL;
    if (!bundle)
        return FAIL_NO_MEMORY();
    bundle->fd = -1;
    kiln_status status = attach(bundle, where);
    if (status == KILN_OK)
        status = read_table(bundle);
    if (status == KILN_OK)
        *out = bundle;
    else
        bundle_close(bundle);
    return status;
}

void bundle_close(struct bundle *bundle_or_null)
{
    if (!bundle_or_null)
        return;
    if (bundle_or_null->fd >= 0)
        close(bundle_or_null->fd);
    buffer_free(&bundle_or_null->rows);
    free(bundle_or_null->name);
    free(bundle_or_null);
}

static bool bundle_get(struct store *store, struct key key, struct buffer *out)
{
    struct bundle *bundle = (struct bundle *)store;
    struct bundle_row wanted = {.key = key.hash, .kind = key.kind};
    const struct bundle_row *row =
        bsearch(&wanted, bundle->rows.data, bundle->header.row_count, sizeof wanted, bundle_row_compare);
    if (!row)
        return false;
    struct buffer body = {0};
    kiln_status status = bundle_read(bundle, row->offset, row->size, row->checksum, &body);
    if (status == KILN_OK)
        entry_encode(&(struct entry){key, {"", "", ""}, body.data, body.size}, out);
    else if (!atomic_exchange(&bundle->warned, true))
        common_log(bundle->common, KILN_LOG_WARNING, "%s", kiln_error_message());
    buffer_free(&body);
    /* An entry with no bytes is reported as damaged, which says more than a miss would. */
    return !out->failed && status != KILN_ERROR_NO_MEMORY;
}

static void bundle_destroy(struct store *store)
{
    bundle_close((struct bundle *)store);
}

kiln_status bundle_store_create(struct common *common, const kiln_bundle *where, struct store **out)
{
    struct bundle *bundle;
    TRY(bundle_open(where, &bundle));
    bundle->common = common;
    bundle->store = (struct store){.name = bundle->name,
                                   .portable = true,
                                   STORE_COUNTERS(common, bundle),
                                   .get = bundle_get,
                                   .destroy = bundle_destroy};
    *out = &bundle->store;
    return KILN_OK;
}
