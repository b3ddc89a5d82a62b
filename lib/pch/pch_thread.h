/* The thread that gets a precompiled header in the background, and adds it to the table. */
#pragma once

#include "pch/pch_maker.h"
#include "pch/pch_table.h"

struct pch_thread {
    struct pch_table *table;
    pthread_t thread;
    struct pch_making making;
    uint64_t started, ended; /* the latter is 0 until the header is ready, or has failed */
    bool finished;           /* with the disk too */
    struct hash burst;       /* tells which burst it was started for; or 0 */
    atomic_bool cancelled;
};

/* With the lock held, once the table's last thread has finished. The caller joins *replaced, without the lock. */
bool pch_thread_start(struct pch_table *table, struct pch_order order, struct pch_thread **replaced);
void pch_thread_join(struct pch_thread *maker_or_null);
void pch_thread_stop(struct pch_table *table);
