#include "context/variables.h"

#include <stdlib.h>

#define REMEDY "list the instantiations that use it in the program's kernels, so that they are in one module"

/* ---- Turns ---- */

void turn_begin(struct program_globals *program, struct turn *turn, pthread_cond_t *condition, pthread_mutex_t *lock)
{
    for (const struct turn *other = program->turns; other;) {
        bool is_rival = other->context == turn->context;
        if (is_rival)
            pthread_cond_wait(condition, lock);
        other = is_rival ? program->turns : other->next;
    }
    LL_PREPEND(program->turns, turn);
}

void turn_end(struct program_globals *program, struct turn *turn, pthread_cond_t *condition)
{
    LL_DELETE(program->turns, turn);
    pthread_cond_broadcast(condition);
}

/* ---- Modules ---- */

void module_globals_enter(struct module_globals *module, struct program_globals *program, cu_id context)
{
    module->program = program;
    module->context = context;
    DL_PREPEND(program->modules, module);
}

void module_globals_leave(struct module_globals *module)
{
    for (struct copy *copy = module->copies, *next; copy; copy = next) {
        struct variable *variable = copy->variable;
        next = copy->next_of_module;
        DL_DELETE(variable->copies, copy);
        free(copy);
        if (!variable->copies) {
            HASH_DEL(module->program->variables, variable); /* NOLINT(clang-analyzer-*): it cannot follow uthash */
            free(variable);
        }
    }
    DL_DELETE(module->program->modules, module);
    module->copies = NULL;
    module->program = NULL;
    module->is_anchor = false;
}

/* ---- Joining ---- */

struct variable *variable_find(const struct program_globals *program, struct hash name, cu_id context)
{
    struct variable_key key = {name, context};
    struct variable *variable;
    HASH_FIND(hh, program->variables, &key, sizeof key, variable);
    return variable;
}

static kiln_status refuse(const char *symbol, const char *reason)
{
    struct buffer name = {0};
    global_append_name(symbol, &name);
    error_set("the variable %s %s", buffer_text(&name), reason);
    buffer_free(&name);
    return KILN_ERROR_LIMIT;
}

static kiln_status refuse_split(const char *symbol, unsigned flags)
{
    if (flags & (GLOBAL_CALLED | GLOBAL_HOLDS_CODE))
        return refuse(symbol, "leads to a function's address, which means nothing in another module, so it cannot be "
                              "both changed and shared; " REMEDY);
    return refuse(symbol, "has the name of another one, in another fragment or in older code, so it cannot be both "
                          "changed and shared; rename it, or " REMEDY);
}

static bool can_share(const struct variable *variable, const struct global *global)
{
    bool starts_alike = !variable->start || !global->start || variable->start == global->start;
    return !variable->is_split && variable->size == global->size && starts_alike &&
           !((variable->flags ^ global->flags) & GLOBAL_CONSTANT) &&
           !((variable->flags | global->flags) & (GLOBAL_CALLED | GLOBAL_HOLDS_CODE | GLOBAL_REPEATED));
}

/* Without notes, a table of functions is taken for constant, and one of two variables with a name for written. */
static bool may_change(const struct variable *variable, unsigned flags)
{
    return variable->is_set || (flags & GLOBAL_WRITTEN) || ((flags & GLOBAL_UNSEEN) && (flags & GLOBAL_REPEATED));
}

/* Whether the first address may get out, to where it is compared with the second. For all that is known, hidden code
 * does that with every variable. So it is suspected only beside a kernel that is seen to take part. */
static bool may_reach(unsigned first, unsigned second)
{
    return (first & (GLOBAL_LENT | GLOBAL_POINTED_TO | GLOBAL_HIDDEN)) && (second & (GLOBAL_LENT | GLOBAL_COMPARED));
}

/* Fails if an address with these flags could meet that of any copy but this one. */
static kiln_status check_identity(const struct variable *variable, const struct copy *own_or_null, unsigned identity)
{
    bool is_seen = (identity | variable->flags) & (GLOBAL_LENT | GLOBAL_COMPARED);
    for (const struct copy *copy = is_seen ? variable->copies : NULL; copy; copy = copy->next)
        if (copy != own_or_null && !copy->is_borrowed &&
            (may_reach(identity, copy->identity) || may_reach(copy->identity, identity)))
            return refuse(copy->symbol,
                          copy->is_constant
                              ? "is __constant__, so it has another address in each module, and a pointer to it may "
                                "pass from one to another and compare unequal; make it __device__, or " REMEDY
                                ". If a link has a cubin or a library, PTX in its place may do"
                              : "has another address in each module, and a pointer to it may pass from one to another "
                                "and compare unequal; " REMEDY);
    return KILN_OK;
}

/* Each module would stay for a hidden __constant__, where only the home does for any other. */
static bool may_be_pointed_into(unsigned flags)
{
    return (flags & GLOBAL_LENT) || ((flags & GLOBAL_HIDDEN) && (flags & GLOBAL_CONST) && !(flags & GLOBAL_CONSTANT));
}

static struct variable *add_variable(struct module_globals *module, const struct global *global)
{
    struct variable *variable = malloc(sizeof *variable);
    if (!variable)
        return NULL;
    *variable = (struct variable){.key = {global->key, module->context}, .size = global->size, .start = global->start};
    HASH_ADD(hh, module->program->variables, key, sizeof variable->key, variable);
    if (HASH_ADDED(variable))
        return variable;
    free(variable);
    return NULL;
}

kiln_status variable_join(struct module_globals *module, const struct global *global, bool is_used, struct copy **out,
                          struct copy **source)
{
    struct variable *variable = variable_find(module->program, global->key, module->context);
    bool is_shared = variable && can_share(variable, global), is_constant = global->flags & GLOBAL_CONSTANT;
    if (variable && !is_shared && may_change(variable, variable->flags | global->flags))
        return refuse_split(global->symbol, variable->flags | global->flags);
    unsigned identity = global->flags & GLOBAL_IDENTITY & (variable ? ~(unsigned)GLOBAL_POINTED_TO : ~0u);
    if (variable && (!is_shared || is_constant))
        TRY(check_identity(variable, NULL, identity));

    struct copy *copy = *out = malloc(sizeof *copy), *home = variable ? variable->copies : NULL;
    if (!copy || (!variable && !(variable = add_variable(module, global)))) {
        free(copy);
        return FAIL_NO_MEMORY();
    }
    *copy = (struct copy){.variable = variable,
                          .module = module,
                          .symbol = global->symbol,
                          .identity = identity,
                          .is_used = is_used,
                          .is_borrowed = is_shared && !is_constant,
                          .is_constant = is_constant,
                          .next_of_module = module->copies};
    module->copies = copy;
    module->has_constants |= is_used && is_constant;
    DL_APPEND(variable->copies, copy);
    variable->flags |= global->flags;
    variable->is_split |= home && !is_shared;
    variable->has_fixed_home |= (identity & GLOBAL_POINTED_TO) != 0;
    module->is_anchor |= !copy->is_borrowed && may_be_pointed_into(global->flags);

    *source = is_shared && (!is_constant || variable->is_set) ? home : NULL;
    if (*source)
        (*source)->module->is_anchor = true;
    return KILN_OK;
}

static bool would_mix_code(const struct module_globals *module, unsigned traits)
{
    unsigned rivals = (traits & KERNEL_STORES_CODE ? KERNEL_CALLS_GIVEN_CODE : 0) |
                      (traits & KERNEL_CALLS_GIVEN_CODE ? KERNEL_STORES_CODE : 0);
    const struct module_globals *other = rivals ? module->program->modules : NULL;
    while (other && (other == module || other->context != module->context || !(other->traits & rivals)))
        other = other->next;
    return other != NULL;
}

kiln_status module_globals_admit(struct module_globals *module, unsigned traits)
{
    if (would_mix_code(module, traits))
        return FAIL(KILN_ERROR_LIMIT,
                    "%s, and a kernel in another module of the program %s. A function's address means nothing in "
                    "another module, as in an object with virtual functions; list the instantiations in the program's "
                    "kernels, so that they are in one",
                    traits & KERNEL_CALLS_GIVEN_CODE ? "it calls or compares an address that it is given"
                                                     : "it stores a function's address",
                    traits & KERNEL_CALLS_GIVEN_CODE ? "stores a function's address"
                                                     : "calls or compares an address that it is given");
    module->traits |= traits;
    module->is_anchor |= (traits & KERNEL_LENDS) != 0;
    for (const struct copy *copy = traits & KERNEL_WRITES ? module->copies : NULL; copy; copy = copy->next_of_module)
        module->is_anchor |= !copy->is_borrowed && (copy->variable->flags & (GLOBAL_WRITTEN | GLOBAL_UNSEEN));
    return KILN_OK;
}

static bool gave_code(const struct module_globals *module)
{
    const struct copy *copy = module->copies;
    while (copy && !(copy->was_shown && (copy->variable->flags & GLOBAL_HOLDS_CODE)))
        copy = copy->next_of_module;
    return copy != NULL;
}

kiln_status module_globals_check_code(struct module_globals *module)
{
    if (gave_code(module))
        return KILN_OK;
    for (const struct module_globals *other = module->program->modules; other; other = other->next)
        if (other->context == module->context && gave_code(other))
            return FAIL(KILN_ERROR_LIMIT,
                        "it calls through an address that it is given, and the host has read a function's address from "
                        "another module of the program, where alone it means anything; read it from this kernel's "
                        "variable, or list the instantiations in the program's kernels, with any of a variable "
                        "template as &name<...>");
    return KILN_OK;
}

/* ---- The host's access ---- */

kiln_status variable_check_whole(const struct variable *variable)
{
    return variable->is_split ? refuse_split(variable->copies->symbol, variable->flags) : KILN_OK;
}

kiln_status variable_set(struct variable *variable)
{
    TRY(variable_check_whole(variable));
    variable->is_set = variable->copies->module->is_anchor = true;
    return KILN_OK;
}

bool variable_may_be_in_use(const struct variable *variable)
{
    const struct copy *copy = variable->copies;
    while (copy && !(copy->is_used && copy->module->may_run))
        copy = copy->next;
    return copy || variable->is_exposed;
}

/* The copies are equal, so any will do. */
static void fix_home(struct variable *variable, struct copy *wish_or_null)
{
    if (!variable->has_fixed_home && wish_or_null) {
        DL_DELETE(variable->copies, wish_or_null);
        DL_PREPEND(variable->copies, wish_or_null);
    }
    variable->has_fixed_home = variable->copies->module->is_anchor = true;
}

struct copy *variable_own_code(const struct variable *variable, const struct module_globals *asker)
{
    bool holds_code = (variable->flags & GLOBAL_HOLDS_CODE) && !(variable->flags & GLOBAL_CALLED);
    struct copy *own = holds_code ? variable->copies : NULL;
    while (own && !(own->module == asker && own->is_used && !own->is_borrowed))
        own = own->next;
    if (own)
        own->module->is_anchor = true;
    return own;
}

kiln_status variable_expose(struct variable *variable, const struct module_globals *asker, struct copy **out)
{
    struct copy *own = NULL, *particular = NULL; /* about its address */
    bool is_unseen_elsewhere = false;
    struct copy *copy = variable->copies; /* a variable has at least one */
    do {
        own = copy->module == asker && copy->is_used ? copy : own;
        particular = copy->identity & (GLOBAL_LENT | GLOBAL_COMPARED) ? copy : particular;
        is_unseen_elsewhere |= copy != variable->copies && copy->is_used && copy->module->is_given_out;
    } while ((copy = copy->next));
    if ((*out = variable_own_code(variable, asker)))
        return KILN_OK;
    TRY(variable_check_whole(variable));
    if (variable->copies->is_constant) {
        struct copy *wish = particular ? particular : own;
        TRY(check_identity(variable, variable->has_fixed_home ? variable->copies : wish, GLOBAL_POINTED_TO));
        if (is_unseen_elsewhere && !(variable->flags & GLOBAL_CONST))
            return refuse(variable->copies->symbol,
                          "is __constant__, so each module has a copy. A write to its address would not reach a "
                          "function that kiln_kernel_function has given out; use kiln_program_write");
        fix_home(variable, wish);
        variable->copies->identity |= GLOBAL_POINTED_TO;
    }
    variable->is_exposed = true;
    *out = variable->copies;
    return variable_set(variable);
}

/* ---- Launches ---- */

static bool may_fall_behind(const struct copy *copy)
{
    return copy->is_constant && copy->is_used && !copy->variable->is_split && !(copy->variable->flags & GLOBAL_CONST);
}

struct copy *copy_source_for_launch(struct copy *copy, bool is_captured)
{
    struct variable *variable = copy->variable;
    if (!may_fall_behind(copy) || !(is_captured || variable->is_exposed))
        return NULL;
    fix_home(variable, copy);
    return variable->copies == copy ? NULL : variable->copies;
}

kiln_status module_globals_give_out(struct module_globals *module)
{
    for (struct copy *copy = module->copies; copy; copy = copy->next_of_module) {
        if (copy_source_for_launch(copy, false))
            return refuse(copy->symbol, "is __constant__, and its address has been taken in another module, so only "
                                        "kiln_launch can bring this kernel's copy up to date; use that, or set the "
                                        "variable with kiln_program_write");
        if (may_fall_behind(copy))
            fix_home(copy->variable, copy);
    }
    module->is_given_out = true;
    return KILN_OK;
}

kiln_status copy_address(const struct driver *driver, struct copy *copy, uint64_t *out)
{
    unsigned long long address = copy->address;
    if (!address)
        TRY(DRIVER_CALL(driver, cuModuleGetGlobal, &address, NULL, copy->module->handle, copy->symbol));
    copy->address = *out = address;
    return KILN_OK;
}
