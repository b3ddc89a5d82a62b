#include "text/text.h"

#include "base/bounds.h"
#include "text/encoding.h"

#include <string.h>

kiln_status text_refuse_size(const char *name)
{
    return FAIL(KILN_ERROR_LIMIT, "%s is larger than the limit of %d MiB for a source or a header", name, MAX_TEXT_MIB);
}

kiln_status text_take(struct text *text, const char *name, struct buffer *bytes)
{
    *text = (struct text){.clean = *bytes};
    *bytes = (struct buffer){0};
    buffer_extend(&text->clean, 0);
    TRY(buffer_status(&text->clean));
    TRY(encoding_clean(name, &text->clean));
    text->hash = hash_bytes(text->clean.data, text->clean.size);
    return KILN_OK;
}

kiln_status text_copy(struct text *text, const char *name, const char *data, size_t size)
{
    if (size == 0)
        size = strnlen(data, MAX_TEXT_SIZE + 1);
    if (size > MAX_TEXT_SIZE)
        return text_refuse_size(name);
    struct buffer bytes = {0};
    buffer_append(&bytes, data, size);
    return text_take(text, name, &bytes);
}

void text_free(struct text *text)
{
    buffer_free(&text->clean);
    *text = (struct text){0};
}
