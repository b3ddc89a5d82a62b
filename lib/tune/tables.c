#include "tune/tables.h"

enum { MOST_TABLE_BYTES = 64 << 20 };

static bool is_table(const struct reach *reach, size_t index, size_t offset)
{
    unsigned uses = pointer_uses_at(reach->uses, index, offset);
    bool holds_pointers = (reach_type_at(reach, index, offset) & KILN_TYPE_ELEMENT_MASK) == KILN_TYPE_ADDRESS;
    return (holds_pointers || (uses & POINTER_LEADS_ON)) &&
           !(uses & (POINTER_WRITTEN | POINTER_ESCAPES | POINTER_MEASURED));
}

static kiln_status fetch(struct tables *out, const struct data *data, const kiln_arg *arg, size_t offset)
{
    struct guarded *table = NULL;
    FOR_EACH_OUTPUT (data, buffer)
        if (!buffer->is_variable && buffer->saved.address == reach_word_at(arg->value, offset) &&
            buffer->saved.size > (table ? table->saved.size : 0))
            table = buffer;
    if (!table || table->saved.size > MOST_TABLE_BYTES)
        return KILN_OK;
    void *entries = arena_allocate(&out->arena, table->saved.size);
    TRY(arena_status(&out->arena));
    TRY(saved_download(data->inspection.target, entries, table->saved.address, table->saved.size));
    table->is_fetched = true;
    buffer_append(&out->uploads, &(kiln_upload){entries, table->saved.size, (char *)arg->value + offset},
                  sizeof(kiln_upload));
    return KILN_OK;
}

kiln_status tables_fetch(struct tables *out, const struct data *data, const struct reach *reach)
{
    const kiln_trial *trial = reach->trial;
    out->trial = *trial;
    out->extras = trial->extras ? *trial->extras : (kiln_launch_extras){.struct_size = sizeof out->extras};
    for (size_t i = 0; i < out->extras.upload_count; i++)
        buffer_append(&out->uploads, &out->extras.uploads[i], sizeof(kiln_upload));
    FOR_EACH_OUTPUT (data, buffer)
        buffer->is_fetched = false;
    for (size_t i = 0; i < trial->arg_count && reach->function->info.count == trial->arg_count; i++)
        for (size_t at = 0; at + sizeof(uint64_t) <= trial->args[i].size; at += sizeof(uint64_t))
            if (is_table(reach, i, at))
                TRY(fetch(out, data, &trial->args[i], at));
    out->extras.uploads = (const kiln_upload *)out->uploads.data;
    out->extras.upload_count = out->uploads.size / sizeof(kiln_upload);
    out->trial.extras = trial->extras || out->extras.upload_count ? &out->extras : NULL;
    return buffer_status(&out->uploads);
}

void tables_free(struct tables *tables)
{
    buffer_free(&tables->uploads);
    arena_free(&tables->arena);
}
