/* The application's own store, through its callbacks. */
#include "store/store_kinds.h"

#include <stdlib.h>

struct callbacks_store {
    struct store store;
    const kiln_store *callbacks;
};

static void deliver(void *sink, const void *data, size_t size)
{
    struct buffer *out = sink;
    buffer_truncate(out, 0);
    if (data && size <= MAX_ENTRY_SIZE)
        buffer_append(out, data, size);
}

static bool callbacks_get(struct store *store, struct key key, struct buffer *out)
{
    const kiln_store *callbacks = ((struct callbacks_store *)store)->callbacks;
    if (callbacks->get)
        callbacks->get(callbacks->user, key_name(key).text, deliver, out);
    return out->data && !out->failed;
}

static bool callbacks_put(struct store *store, struct key key, const struct buffer *entry)
{
    const kiln_store *callbacks = ((struct callbacks_store *)store)->callbacks;
    callbacks->put(callbacks->user, key_name(key).text, entry->data, entry->size);
    return true;
}

static void callbacks_destroy(struct store *store)
{
    free(store);
}

kiln_status callbacks_store_create(struct common *common, struct store **out)
{
    struct callbacks_store *application = malloc(sizeof *application);
    if (!application)
        return FAIL_NO_MEMORY();
    application->callbacks = common->options.store;
    application->store = (struct store){.name = "the application's store",
                                        .slow = true,
                                        STORE_COUNTERS(common, store),
                                        .get = callbacks_get,
                                        .put = application->callbacks->put ? callbacks_put : NULL,
                                        .destroy = callbacks_destroy};
    *out = &application->store;
    return KILN_OK;
}
