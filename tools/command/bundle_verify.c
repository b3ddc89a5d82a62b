#include "bundle_verify.h"

#include "image/image.h"

/* Until all of it is known to be in order, a lookup may not find the row that was checked. */
static kiln_status verify_table(const struct bundle *bundle, const struct bundle_row *rows)
{
    for (const struct bundle_row *row = rows; row < rows + bundle->header.row_count; row++)
        if ((row->kind != ENTRY_INDEX && row->kind != ENTRY_IMAGE) ||
            (row > rows && bundle_row_compare(row - 1, row) >= 0))
            return bundle_fail_damaged(bundle, "its table is malformed");
    return KILN_OK;
}

static kiln_status verify_row(const struct bundle *bundle, const struct bundle_row *row)
{
    struct buffer body = {0};
    struct image *image = NULL;
    kiln_status status = bundle_read(bundle, row->offset, row->size, row->checksum, &body);
    if (status == KILN_OK && row->kind == ENTRY_IMAGE &&
        image_decode(&(struct reader){.data = body.data, .size = body.size}, &image) != KILN_OK)
        status = FAIL(KILN_ERROR_INVALID, "cannot read an image in %s: %s", bundle->name, kiln_error_message());
    image_release(image);
    buffer_free(&body);
    return status;
}

kiln_status bundle_verify(const struct bundle *bundle, void (*visit)(void *user, const struct bundle_item *item),
                          void *user)
{
    const struct bundle_header *header = &bundle->header;
    const struct bundle_row *rows = (const struct bundle_row *)bundle->rows.data;
    struct buffer captions = {0};
    TRY(verify_table(bundle, rows));
    kiln_status status = bundle_read_captions(bundle, &captions);
    struct reader reader = {.data = captions.data, .size = captions.size};
    for (size_t i = 0; i < header->row_count && status == KILN_OK; i++) {
        struct bundle_item item = {{rows[i].key, rows[i].kind}, caption_decode(&reader), rows[i].size};
        status = reader.failed ? bundle_fail_damaged(bundle, "a caption is missing") : verify_row(bundle, &rows[i]);
        if (status == KILN_OK)
            visit(user, &item);
    }
    buffer_free(&captions);
    return status;
}
