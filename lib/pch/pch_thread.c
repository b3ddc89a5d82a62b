#include "pch/pch_thread.h"

#include "base/thread.h"

#include <stdlib.h>

static void *run_maker(void *argument)
{
    struct pch_thread *maker = argument;
    struct pch_table *table = maker->table;
    struct pch_entry *entry = pch_entry_create(table);
    kiln_status status = entry ? pch_maker_get(&maker->making, &entry->pch) : KILN_ERROR_NO_MEMORY;

    mutex_lock(&table->lock);
    if (status == KILN_OK)
        pch_table_add(table, entry);
    else if (status != KILN_ERROR_CANCELLED)
        pch_table_note(table, maker->making.order.key)->failures += status == KILN_ERROR_LIMIT ? PCH_MAX_FAILURES : 1;
    maker->ended = clock_now();
    pthread_cond_broadcast(&table->changed);
    pch_table_unlock(table);

    pch_maker_finish(&maker->making, status == KILN_OK ? &entry->pch : NULL);
    if (status != KILN_OK && entry)
        pch_entry_free(entry);
    source_release(maker->making.order.source);

    mutex_lock(&table->lock);
    if (status == KILN_OK)
        entry->users--;
    maker->finished = true;
    pthread_cond_broadcast(&table->changed);
    pch_table_unlock(table);
    return NULL;
}

void pch_thread_join(struct pch_thread *maker_or_null)
{
    ASSERT_NO_LOCKS();
    if (maker_or_null)
        pthread_join(maker_or_null->thread, NULL);
    free(maker_or_null);
}

bool pch_thread_start(struct pch_table *table, struct pch_order order, struct pch_thread **replaced)
{
    struct pch_thread *maker = malloc(sizeof *maker);
    if (!maker)
        return false;
    order.cancelled = &maker->cancelled;
    *maker = (struct pch_thread){.table = table,
                                 .making = {order, pch_table_budget(table), KEEPING_UNDECIDED, {-1, -1}},
                                 .started = clock_now()};
    source_retain(order.source);
    if (thread_start(&maker->thread, "kiln-pch", run_maker, maker) != KILN_OK) {
        source_release(order.source);
        free(maker);
        return false;
    }
    *replaced = table->thread;
    table->thread = maker;
    return true;
}

void pch_thread_stop(struct pch_table *table)
{
    if (table->thread)
        table->thread->cancelled = true;
    pch_thread_join(table->thread);
}
