/* The precompiled headers that a cache has in memory, and notes on those that it might make. */
#pragma once

#include "pch/pch.h"

enum { PCH_NOTE_COUNT = 1024, PCH_MAX_FAILURES = 3 };

struct pch_entry {
    struct pch pch; /* several may have one key, if their headers differ */
    unsigned users;
    uint64_t last_used;
    bool was_used;
    bool dropped; /* nobody new gets it, and it is freed once its users have left */
    struct pch_entry *prev, *next;
};

/* What has happened under a key. A newer key may take its place. */
struct pch_note {
    struct hash key;
    unsigned times_seen, failures;
    uint64_t last_seen;
    uint64_t turn;     /* of the last time that it was asked for */
    uint64_t plain_ns; /* how long a compile took without a header; 0 until one has ended */
};

struct pch_table {
    struct common *common;
    pthread_mutex_t lock;      /* guards all below and the entries' own fields, and is never held across I/O */
    pthread_cond_t changed;    /* the thread has got on, or a load has ended */
    struct pch_entry *entries; /* most recently used first */
    struct pch_note *notes;
    uint64_t turns;
    struct pch_thread *thread; /* the last one; only one runs at a time */
    unsigned choosing;         /* compiles that are looking for a header, or waiting for one */
    unsigned compiling, unused_count;
    bool loading; /* one header at a time comes from the disk, so that a burst loads it once */
    uint64_t bytes;
    uint64_t created;        /* on the wall clock */
    _Atomic uint64_t memory; /* of the machine or the container; 0 until it is needed */
};

void pch_table_init(struct pch_table *table, struct common *common);
/* Once its thread has been stopped. */
void pch_table_destroy(struct pch_table *table);
uint64_t pch_table_budget(struct pch_table *table);

struct hash pch_key(const struct pch_prefix *prefix, struct arch arch, enum output output);
struct pch_entry *pch_entry_create(struct pch_table *table);
void pch_entry_free(struct pch_entry *entry);

/* ---- With the lock held ---- */

struct pch_note *pch_table_note(struct pch_table *table, struct hash key);
/* As pch_disk_has_room, in memory. */
bool pch_table_has_room(struct pch_table *table, uint64_t since);
/* The caller becomes the entry's first user. */
void pch_table_add(struct pch_table *table, struct pch_entry *entry);
void pch_table_drop(struct pch_table *table, struct pch_entry *entry);
/* Each gives an entry whose files are unchanged, with the caller as a user; or NULL. It lets the lock go meanwhile. */
struct pch_entry *pch_table_find(struct pch_table *table, struct hash key, struct pch_prefix *prefix);
struct pch_entry *pch_table_load(struct pch_table *table, const struct pch_order *order, struct pch_prefix *prefix);
/* For one tick at most. */
void pch_table_await_change(struct pch_table *table);
/* Also frees what was dropped and has no user. */
void pch_table_unlock(struct pch_table *table);
