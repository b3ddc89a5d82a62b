/* The table of loaded modules, keyed by (owner's hash, context id). This is its bookkeeping, with no driver calls.
 *
 * The lock is the cache's, since holding a kernel is what keeps its modules. */
#pragma once

#include "base/common.h"
#include "base/table.h"
#include "context/function.h"
#include "context/load_failure.h"
#include "context/variables.h"

/* A unit, as this layer sees it: it has one module in each context.
 * No two owners that exist at once have the same hash. */
struct module_owner {
    struct hash hash;
    const char *label;
    struct program_globals *globals;
    bool has_one_kernel;  /* its image may have others, which it never launches */
    bool is_pinned;       /* its modules stay off the idle lists, though it has no holders */
    size_t holders;       /* only modules without any are evicted */
    atomic_size_t graphs; /* how many of the holders are captured graphs, which may outlive the cache */
    struct module *modules;
    struct load_failure *failures;
};

/* An owner without holders may still be in use, by holds that took no lock. This is asked before one of its modules is
 * evicted. True means that it is not in use, and stays so until the lock is dropped. Otherwise it now has holders or
 * is pinned, or was spared as recently used, and its modules went to the back. */
typedef bool module_owner_closer(struct module_owner *owner, bool spare_if_used);

struct module_table {
    struct common *common;
    struct devices *devices;
    pthread_mutex_t *lock;
    module_owner_closer *close_owner;
    pthread_cond_t loaded;
    struct module *modules;           /* the uthash table */
    struct context_modules *contexts; /* those with modules, least recently loaded into first */
};

/* The modules that are loaded in one context. */
struct context_modules {
    struct context_modules *prev, *next;
    struct module_context module_context; /* the handle may dangle, so it is compared and never used */
    struct module *modules;
    struct module *idle; /* those whose owners have no holders: orphans, then least recently used first */
    size_t count, owned_count;
};

enum module_state { MODULE_LOADING, MODULE_READY, MODULE_UNLOADING };

/* While it is loading or unloading, a module belongs to one thread, and keeps its context_modules alive. */
struct module {
    struct module_key {
        struct hash owner;
        cu_id context;
    } key;
    UT_hash_handle hh; /* in the table while it has an owner */
    enum module_state state;
    struct module_globals globals; /* with its handle */
    size_t size;
    struct context_modules *context;
    struct module_owner *owner; /* NULL in an orphan: its owner was freed, so it only waits to be unloaded */
    const struct image *image;  /* the owner's */
    struct function *functions;
    struct module *prev, *next, *idle_prev, *idle_next, *owner_prev, *owner_next;
};

static inline struct module *module_of_globals(struct module_globals *globals)
{
    return (struct module *)((char *)globals - offsetof(struct module, globals));
}

/* ---- With the lock held ---- */

void module_owner_hold(struct module_owner *owner);
void module_owner_release(struct module_owner *owner);
void module_owner_pin(struct module_owner *owner, bool is_pinned);
bool module_owner_has_anchor(const struct module_owner *owner);
/* The owner is about to be freed, after its function lists. Its modules go at the next chance. */
void module_owner_finish(struct module_table *table, struct module_owner *owner);
void function_list_finish(struct function_list *list);

/* For a program that nobody holds: its modules that have variables all go at the next chance, and their values too. */
void module_table_drop_globals(struct module_table *table, struct program_globals *globals);
/* Sets NEEDS_ bits in each of its functions. */
void module_mark_functions(const struct module *module, unsigned char needs);

/* Takes out the modules of the context that has, or had, this address. */
void module_table_forget(struct module_table *table, cu_context address);

struct module *module_find(struct module_table *table, const struct module_owner *owner, cu_id context);
kiln_status module_add(struct module_table *table, struct module_owner *owner,
                       const struct module_context *module_context, struct module **out);
void module_set_loaded(struct module_table *table, struct module *module, const struct image *image);
/* Takes over the info, on failure too. */
kiln_status module_add_function(struct module *module, struct function_list *list, struct function_info *info,
                                struct function **out);

/* Takes a ready module from its owner and puts it on a list, linked by idle_next, of modules to unload. */
void module_begin_unload(struct module_table *table, struct module *module, struct module **unloading);
/* Makes it an orphan that is first in line to be unloaded, as after an unload that failed. */
void module_cancel_unload(struct module *module);
void module_remove(struct module_table *table, struct module *module);
