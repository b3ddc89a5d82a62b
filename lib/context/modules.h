/* Loading and unloading modules. Both wait for the device, so they happen only inside a call that asked for them.
 *
 * These calls take the table's lock, and drop it around every driver call. */
#pragma once

#include "context/module_table.h"

void modules_init(struct module_table *table, struct common *common, struct devices *devices, pthread_mutex_t *lock,
                  module_owner_closer *close_owner);
/* Unloads all that it safely can, but for what graphs hold, and empties the table. */
void modules_finish(struct module_table *table);
/* The same, for modules that nobody holds. */
void modules_trim(struct module_table *table);
/* Takes a context's modules out of the table, and unloads nothing: they go with the context. */
void modules_forget_context(struct module_table *table, cu_context context);

struct load_request {
    struct module_owner *owner; /* held by the caller */
    struct function_list *functions;
    const struct image *image;
    const char *symbol;
    bool may_load; /* otherwise KILN_PENDING, unless the module is there */
    bool may_wait; /* otherwise a recent failure is given again, with no new try */
    bool refused;  /* set if the driver will never load this image */
};

/* Gives the owner's module in this context: one that is loaded, that another thread was loading, or a new one. The
 * target is entered. */
kiln_status modules_load(struct module_table *table, struct target *target, const struct module_context *module_context,
                         struct load_request *request, struct module **out);
/* Adds the kernel's function in this context to its list. If the module is not there, one thread loads it. */
kiln_status modules_bind(struct module_table *table, struct target *target, const struct module_context *module_context,
                         struct load_request *request, struct function **out);
