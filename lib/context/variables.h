/* One set of globals for each program in each context. This is its bookkeeping, under the module table's lock.
 *
 * Every module that uses a variable has a *copy* on the variable's list, and the first is its *home*. For a __device__
 * variable the others borrow the home's storage. Each module has its own storage for a __constant__, so those are kept
 * equal. A variable that cannot be shared is *split*: its copies are apart, which is right only while nothing writes.
 * Copies that have storage of their own have other addresses, which is right only while those cannot meet.
 *
 * A module becomes an *anchor* once others rest on its storage, or that storage may have changed or be pointed to. It
 * then stays for as long as its program is held. */
#pragma once

#include "base/table.h"
#include "cuda/driver.h"
#include "image/globals.h"

#include <pthread.h>

/* Loads and writes of one program in one context take turns. */
struct turn {
    struct turn *next;
    cu_id context;
};

struct program_globals {
    struct variable *variables; /* the uthash table */
    struct module_globals *modules;
    struct turn *turns;
    uint64_t last_write;  /* the serial of the latest that cache/writes.h was given */
    atomic_size_t graphs; /* captured graphs that hold any of its kernels */
};

struct module_globals {
    struct program_globals *program; /* NULL in an orphan */
    cu_id context;
    cu_module handle;
    struct copy *_Atomic copies; /* whoever holds the module may walk these without the lock */
    uint64_t caught_up;          /* with the writes up to this serial */
    unsigned traits;             /* of the kernels that have been admitted */
    bool is_anchor;
    bool may_run;       /* one of its functions was made ready for launches */
    bool has_constants; /* that its kernels use */
    bool is_given_out;  /* it has those, and the caller may launch one of its functions unseen */
    struct module_globals *prev, *next;
};

struct copy {
    struct variable *variable;
    struct module_globals *module;
    const char *symbol;       /* in the module's image */
    _Atomic uint64_t address; /* 0 until it is needed */
    unsigned identity;        /* the GLOBAL_IDENTITY flags of the address that the module has for it */
    bool is_used;             /* by the module's kernels */
    bool was_shown;           /* the host has read it, or has its address */
    bool is_borrowed, is_constant;
    struct copy *next_of_module, *prev, *next;
};

struct variable {
    struct variable_key {
        struct hash name;
        cu_id context;
    } key;
    UT_hash_handle hh;
    uint64_t size, start;
    unsigned flags; /* of all that have joined it */
    struct copy *copies;
    uint64_t applied; /* the serial of the last write that it has had */
    bool is_split;
    bool is_set;         /* the host has written it, or has its address */
    bool is_exposed;     /* the latter */
    bool has_fixed_home; /* a __constant__'s home may move until something relies on it */
};

/* Waits on the condition, which ending a turn wakes. */
void turn_begin(struct program_globals *program, struct turn *turn, pthread_cond_t *condition, pthread_mutex_t *lock);
void turn_end(struct program_globals *program, struct turn *turn, pthread_cond_t *condition);

void module_globals_enter(struct module_globals *module, struct program_globals *program, cu_id context);
void module_globals_leave(struct module_globals *module);

struct variable *variable_find(const struct program_globals *program, struct hash name, cu_id context);

/* In a turn. *source is the copy whose storage the new one is to borrow, or whose value it is to take; or NULL. */
kiln_status variable_join(struct module_globals *module, const struct global *global, bool is_used, struct copy **out,
                          struct copy **source);
/* A kernel with these KERNEL_ flags is about to be used. Fails if a function's address could then cross modules. */
kiln_status module_globals_admit(struct module_globals *module, unsigned traits);
/* Before a launch: fails if any function's address that the host can have given it is another module's. */
kiln_status module_globals_check_code(struct module_globals *module);

/* In a turn, before the host writes it. Fails if it is split. */
kiln_status variable_set(struct variable *variable);
/* In a turn. Gives the copy whose address a caller who asked this module is to have. */
kiln_status variable_expose(struct variable *variable, const struct module_globals *asker, struct copy **out);
/* This module's own copy, if it holds functions' addresses for the host to pass to the module's kernels; or NULL. */
struct copy *variable_own_code(const struct variable *variable, const struct module_globals *asker_or_null);
kiln_status variable_check_whole(const struct variable *variable);
bool variable_may_be_in_use(const struct variable *variable);

/* The copy that this one must be set from before a launch, or NULL. A graph outlasts the present, so it gets one for
 * every __constant__ whose address may yet be taken. */
struct copy *copy_source_for_launch(struct copy *copy, bool is_captured);
/* Fails if a launch needs such a copy. From now on, none may come to. */
kiln_status module_globals_give_out(struct module_globals *module);

/* Without the lock, in the module's context, for a copy whose module is held or an anchor. */
kiln_status copy_address(const struct driver *driver, struct copy *copy, uint64_t *out);
