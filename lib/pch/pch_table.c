#include "pch/pch_table.h"

#include "base/table.h"
#include "base/thread.h"
#include "pch/pch_disk.h"
#include "pch/pch_manifest.h"
#include "workers/capacity.h"

struct hash pch_key(const struct pch_prefix *prefix, struct arch arch, enum output output)
{
    struct hasher hasher;
    hasher_start(&hasher, "pch");
    hasher_hash(&hasher, prefix->key);
    hasher_string(&hasher, arch_name(arch).text);
    hasher_number(&hasher, output);
    return hasher_finish(&hasher);
}

struct pch_note *pch_table_note(struct pch_table *table, struct hash key)
{
    ASSERT_LOCKED(&table->lock);
    /* With one place for each, two keys of one source could wipe each other's notes in every compile. */
    enum { PLACES = 16 };
    struct pch_note *note = &table->notes[key.low % PCH_NOTE_COUNT];
    for (size_t i = 1; i < PLACES && !hash_equal(note->key, key); i++) {
        struct pch_note *other = &table->notes[(key.low + i) % PCH_NOTE_COUNT];
        note = hash_equal(other->key, key) || other->turn < note->turn ? other : note;
    }
    if (!hash_equal(note->key, key))
        *note = (struct pch_note){.key = key};
    note->turn = ++table->turns;
    return note;
}

void pch_entry_free(struct pch_entry *entry)
{
    ASSERT_NO_LOCKS();
    pch_destroy(&entry->pch);
    free(entry);
}

void pch_table_drop(struct pch_table *table, struct pch_entry *entry)
{
    ASSERT_LOCKED(&table->lock);
    table->bytes -= entry->dropped ? 0 : entry->pch.label.size;
    entry->dropped = true;
}

void pch_table_unlock(struct pch_table *table)
{
    struct pch_entry *entry, *next, *unused = NULL;
    DL_FOREACH_SAFE (table->entries, entry, next) {
        if (entry->dropped && entry->users == 0) {
            DL_DELETE(table->entries, entry);
            LL_PREPEND(unused, entry);
        }
    }
    mutex_unlock(&table->lock);
    LL_FOREACH_SAFE (unused, entry, next)
        pch_entry_free(entry);
}

/* Making one takes about twice its size for a while, beside the compiles themselves. */
uint64_t pch_table_budget(struct pch_table *table)
{
    if (table->memory == 0)
        table->memory = machine_resources().memory;
    uint64_t limit = table->common->options.max_pch_bytes;
    return limit < table->memory / 4 ? limit : table->memory / 4;
}

struct pch_entry *pch_entry_create(struct pch_table *table)
{
    struct pch_entry *entry = calloc(1, sizeof *entry);
    if (entry)
        pch_init(&entry->pch, table->common);
    return entry;
}

bool pch_table_has_room(struct pch_table *table, uint64_t since)
{
    ASSERT_LOCKED(&table->lock);
    uint64_t in_use = 0, largest = 0;
    for (const struct pch_entry *entry = table->entries; entry; entry = entry->next) {
        in_use += !entry->dropped && entry->last_used > since ? entry->pch.label.size : 0;
        largest = entry->pch.label.size > largest ? entry->pch.label.size : largest;
    }
    return in_use + largest <= pch_table_budget(table);
}

void pch_table_add(struct pch_table *table, struct pch_entry *entry)
{
    ASSERT_LOCKED(&table->lock);
    entry->users = 1;
    entry->last_used = clock_now();
    DL_PREPEND(table->entries, entry);
    table->bytes += entry->pch.label.size;
    table->unused_count++;
    for (struct pch_entry *oldest = entry->prev; oldest != entry && table->bytes > pch_table_budget(table);
         oldest = oldest->prev)
        pch_table_drop(table, oldest);
}

void pch_table_init(struct pch_table *table, struct common *common)
{
    *table = (struct pch_table){.common = common, .lock = PTHREAD_MUTEX_INITIALIZER, .created = clock_wall()};
    condition_init(&table->changed);
}

void pch_table_destroy(struct pch_table *table)
{
    struct pch_entry *entry, *next;
    DL_FOREACH_SAFE (table->entries, entry, next)
        pch_entry_free(entry);
    free(table->notes);
    pthread_cond_destroy(&table->changed);
    pthread_mutex_destroy(&table->lock);
}

void pch_table_await_change(struct pch_table *table)
{
    condition_wait_until(&table->changed, &table->lock, clock_now() + TICK_MS * MILLISECOND);
}

struct pch_entry *pch_table_find(struct pch_table *table, struct hash key, struct pch_prefix *prefix)
{
    for (struct pch_entry *entry = table->entries; entry; entry = entry->next) {
        if (entry->dropped || !hash_equal(entry->pch.label.key, key))
            continue;
        entry->users++;
        mutex_unlock(&table->lock);
        /* A server that has been idle for long ends by itself. */
        bool has_server = pool_is_running(&entry->pch.pool);
        bool is_current = has_server && pch_manifest_replay(prefix, &entry->pch.label.manifest);
        mutex_lock(&table->lock);
        if (is_current)
            return entry;
        entry->users--;
        if (!has_server)
            pch_table_drop(table, entry);
    }
    return NULL;
}

struct pch_entry *pch_table_load(struct pch_table *table, const struct pch_order *order, struct pch_prefix *prefix)
{
    while (table->loading && !(order->cancelled && *order->cancelled))
        pch_table_await_change(table);
    if (table->loading)
        return NULL;

    table->loading = true;
    struct pch_entry *entry = pch_table_find(table, order->key, prefix);
    if (!entry) {
        mutex_unlock(&table->lock);
        entry = pch_entry_create(table);
        if (entry && !pch_disk_load(&entry->pch, order, prefix)) {
            pch_entry_free(entry);
            entry = NULL;
        }
        mutex_lock(&table->lock);
        if (entry)
            pch_table_add(table, entry);
    }
    table->loading = false;
    pthread_cond_broadcast(&table->changed);
    return entry;
}
