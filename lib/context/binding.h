/* Loading an image so that it has the variables which its program already has in the context. */
#pragma once

#include "context/transfer.h"
#include "context/variables.h"

enum { LOAD_LOG_SIZE = 4096 };

/* All zero binds nothing. */
struct binding {
    struct buffer pairs; /* of copies: the module's own, and its source */
    struct buffer names, addresses;
    struct name_table borrowed;
    struct buffer cubin; /* as the driver is given it; its status says whether host memory ran out in a load */
};

/* With the lock held, and in a turn: the module joins each variable on the list of struct global. */
kiln_status binding_plan(struct binding *binding, struct module_globals *module, const struct buffer *globals);

/* The rest need the target entered, and no lock. */

kiln_status binding_find_addresses(struct binding *binding, const struct driver *driver);
/* Gives the driver's result. Only PTX has a log, from the driver's own compile. */
int binding_load(struct binding *binding, const struct driver *driver, const struct image *image, cu_module *handle,
                 char log[LOAD_LOG_SIZE]);
/* Once the module has its handle: gives its __constant__ variables the values that were set. */
kiln_status binding_copy_constants(const struct binding *binding, struct target *target);

void binding_free(struct binding *binding);
