/* The host's dealings with a program's variables in one context. context/variables.h has the model.
 *
 * These calls take the cache's lock. The caller holds the program, and any module or function that it passes. */
#pragma once

#include "cache/writes.h"
#include "context/target.h"

/* A variable, as one image has it. */
struct image_variable {
    struct global global;
    struct variable_type type;
};

/* The name is as program_spell gives it. KILN_ERROR_NOT_FOUND lists those that there are. */
kiln_status access_look_up(const kiln_program *program, const struct image *image, const char *name,
                           struct image_variable *out);

/* The target is the module's context. Each of these first applies the writes that the program kept for it. */

kiln_status access_write(struct module *module, struct target *target, const struct global *global,
                         const struct write_request *request);
/* With is_for_module, a function's address comes as this module has it. */
kiln_status access_read(struct module *module, struct target *target, const struct global *global, bool is_for_module,
                        void *data, size_t size);
kiln_status access_expose(struct module *module, struct target *target, const struct global *global, uint64_t *address);
kiln_status access_catch_up(struct module *module, struct target *target, const struct global *global_or_null);

/* Waits for the target, which is entered, if its work may use the variable. */
kiln_status access_wait(kiln_program *program, struct target *target, const struct global *global);

/* For NEEDS_WRITES, NEEDS_GIVING_OUT, NEEDS_CODE_CHECK, and NEEDS_CONSTANTS or a capture. */
kiln_status access_make_ready(struct function *function, struct target *target);
kiln_status access_give_out(struct function *function);
kiln_status access_check_code(struct function *function);
kiln_status access_copy_constants(const struct function *function, const struct target *target, bool is_captured);
