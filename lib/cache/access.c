#include "cache/access.h"

#include "cache/lifetime.h"
#include "cache/program.h"
#include "context/transfer.h"
#include "image/equivalent.h"
#include "image/symbols.h"

/* One turn at a program's variables in one context. */
struct visit {
    kiln_program *program;
    struct module *module;
    struct target *target;
    struct turn turn;
    bool has_waited; /* for all that may use the variables */
};

static kiln_program *program_of(const struct module *module)
{
    return unit_of_owner(module->owner)->program;
}

/* No compile has said what an instantiation's name means, unless the description lists it. */
static kiln_status find_symbol(const kiln_program *program, const struct image *image, const char *name,
                               const char **symbol)
{
    kiln_status status = program_find_symbol(program, image, SYMBOL_VARIABLE, name, symbol);
    if (status != KILN_ERROR_NOT_FOUND || !strchr(name, '<'))
        return status;
    TRY(image_find_ready_symbol(image, SYMBOL_VARIABLE, name, symbol));
    /* Another module may have the one that is meant. */
    return equivalents_differ_in_longs(name, *symbol)
               ? FAIL(KILN_ERROR_NOT_FOUND, "there is no variable \"%s\" in this module", name)
               : KILN_OK;
}

kiln_status access_look_up(const kiln_program *program, const struct image *image, const char *name,
                           struct image_variable *out)
{
    const char *symbol;
    TRY(find_symbol(program, image, name, &symbol));
    TRY(global_describe(image, symbol, &out->global));
    return variable_type_read(image, symbol, &out->type);
}

/* ---- Writing every copy ---- */

/* Holds the modules that have storage for it, and lists their copies. */
static kiln_status hold_copies(struct variable *variable, struct buffer *copies)
{
    TRY(variable_set(variable));
    for (struct copy *copy = variable->copies; copy; copy = copy->is_constant ? copy->next : NULL) {
        buffer_append(copies, &copy, sizeof copy);
        TRY(buffer_status(copies));
        unit_hold(unit_of_owner(module_of_globals(copy->module)->owner));
    }
    return KILN_OK;
}

static kiln_status write_copies(struct target *target, struct copy *const *copies, size_t count,
                                const struct write_request *request)
{
    struct buffer list = {0};
    kiln_status status = KILN_OK;
    for (size_t i = 0; i < count && status == KILN_OK; i++) {
        struct memory_move transfer = {.from = (uintptr_t)request->data, .size = request->size};
        status = copy_address(&target->devices->driver, copies[i], &transfer.to);
        buffer_append(&list, &transfer, sizeof transfer);
    }
    if (status == KILN_OK)
        status = list.failed ? FAIL_NO_MEMORY() : transfers_run(target, (const struct memory_move *)list.data, count);
    buffer_free(&list);
    return status;
}

/* Does nothing if the variable is not in this context, or has had the write of this serial. 0 is none. */
static kiln_status write_variable(struct visit *visit, struct hash key, const struct write_request *request,
                                  uint64_t serial, bool *is_there)
{
    kiln_cache *cache = visit->program->cache;
    struct buffer held = {0};

    cache_lock(cache);
    struct variable *variable = variable_find(&visit->program->globals, key, visit->turn.context);
    bool is_due = variable && (serial == 0 || serial > variable->applied);
    kiln_status status = is_due ? hold_copies(variable, &held) : KILN_OK;
    bool must_wait = is_due && !visit->has_waited && variable_may_be_in_use(variable);
    mutex_unlock(&cache->lock);
    *is_there = variable != NULL;
    if (!is_due)
        return KILN_OK;

    struct copy **copies = (struct copy **)held.data;
    size_t count = held.size / sizeof *copies;
    if (status == KILN_OK && must_wait)
        status = transfers_wait(visit->target, true);
    visit->has_waited |= must_wait;
    if (status == KILN_OK)
        status = write_copies(visit->target, copies, count, request);

    cache_lock(cache);
    if (status == KILN_OK && serial > 0)
        variable->applied = serial;
    for (size_t i = 0; i < count; i++)
        unit_release(unit_of_owner(module_of_globals(copies[i]->module)->owner));
    cache_unlock(cache);
    buffer_free(&held);
    return status;
}

/* ---- Catching up ---- */

/* An #if may have left the variable out, and then nothing reads it. But if one of that name is in another scope, the
 * text was misread, and that one was meant. */
static kiln_status check_absent(const struct image *image, const char *name)
{
    FOR_EACH_SYMBOL (&image->symbols[SYMBOL_VARIABLE], symbol, qualified)
        if (strcmp(variable_base_name(qualified), variable_base_name(name)) == 0)
            return FAIL(KILN_ERROR_NOT_FOUND, "there is no variable \"%s\", but there is %s", name, qualified);
    return KILN_OK;
}

static kiln_status apply(struct visit *visit, struct write *write)
{
    kiln_program *program = visit->program;
    const struct write_request *request = &write->request;
    struct image_variable found;
    bool is_there = false;

    kiln_status status = access_look_up(program, visit->module->image, request->name, &found);
    bool is_found = status == KILN_OK;
    if (is_found)
        status = write_check(request, found.type.word, found.global.size);
    else if (status == KILN_ERROR_NOT_FOUND)
        status = check_absent(visit->module->image, request->name);
    bool is_wrong = status != KILN_OK && status != KILN_ERROR_NO_MEMORY;
    if (status == KILN_OK && is_found)
        status = write_variable(visit, found.global.key, request, write->serial, &is_there);

    mutex_lock(&program->cache->lock);
    write->is_wrong |= is_wrong;
    if (status == KILN_OK && is_there && write->context != EVERY_CONTEXT)
        writes_remove(program, write);
    mutex_unlock(&program->cache->lock);
    return status == KILN_OK ? KILN_OK
                             : FAIL(status, "an earlier write cannot be carried out: %s", kiln_error_message());
}

static kiln_status catch_up(struct visit *visit)
{
    kiln_program *program = visit->program;
    struct module_globals *module = &visit->module->globals;
    struct buffer list = {0};
    struct write *write;

    mutex_lock(&program->cache->lock);
    uint64_t latest = program->globals.last_write;
    DL_FOREACH (program->writes, write) {
        if (write->serial > module->caught_up &&
            (write->context == EVERY_CONTEXT || write->context == module->context)) {
            buffer_append(&list, &write, sizeof write);
            write->references += !list.failed;
        }
    }
    mutex_unlock(&program->cache->lock);

    struct write **writes = (struct write **)list.data;
    size_t count = list.size / sizeof *writes;
    kiln_status status = buffer_status(&list);
    for (size_t i = 0; i < count && status == KILN_OK; i++)
        status = apply(visit, writes[i]);

    mutex_lock(&program->cache->lock);
    for (size_t i = 0; i < count; i++)
        write_release(program, writes[i]);
    if (status == KILN_OK)
        module->caught_up = latest;
    mutex_unlock(&program->cache->lock);
    buffer_free(&list);
    return status;
}

/* ---- Visits ---- */

/* Makes sure that the variable is in the context, if need be in this module, and that it stays. The module may have
 * passed over writes to it, while it was not there. */
static kiln_status take_variable(struct module_globals *module, const struct global *global)
{
    struct copy *copy, *source;
    const struct variable *variable = variable_find(module->program, global->key, module->context);
    if (variable && variable->size != global->size)
        return FAIL(KILN_ERROR_INVALID, "the program's modules have different variables of this name");
    if (!variable) {
        TRY(variable_join(module, global, false, &copy, &source));
        variable = copy->variable;
    }
    module->caught_up = 0;
    variable->copies->module->is_anchor = true;
    return KILN_OK;
}

/* visit_end follows, on every path. */
static kiln_status visit_begin(struct visit *visit, struct module *module, struct target *target,
                               const struct global *global_or_null)
{
    kiln_program *program = program_of(module);
    kiln_cache *cache = program->cache;
    *visit = (struct visit){program, module, target, {.context = module->key.context}, false};
    cache_lock(cache);
    turn_begin(&program->globals, &visit->turn, &cache->modules.loaded, &cache->lock);
    kiln_status status = global_or_null ? take_variable(&module->globals, global_or_null) : KILN_OK;
    mutex_unlock(&cache->lock);
    TRY(status);
    return target_enter(target);
}

static kiln_status visit_end(struct visit *visit, kiln_status status)
{
    kiln_cache *cache = visit->program->cache;
    cache_lock(cache);
    turn_end(&visit->program->globals, &visit->turn, &cache->modules.loaded);
    mutex_unlock(&cache->lock);
    return status;
}

/* A call that names a stream answers for the order of the others itself. */
static kiln_status wait_and_catch_up(struct visit *visit)
{
    TRY(transfers_wait(visit->target, !visit->target->stream));
    visit->has_waited = true;
    return catch_up(visit);
}

kiln_status access_write(struct module *module, struct target *target, const struct global *global,
                         const struct write_request *request)
{
    struct visit visit;
    bool is_there;
    kiln_status status = visit_begin(&visit, module, target, global);
    if (status == KILN_OK)
        status = wait_and_catch_up(&visit);
    if (status == KILN_OK)
        status = write_variable(&visit, global->key, request, 0, &is_there);
    return visit_end(&visit, status);
}

/* With the lock held. The host is about to see what this copy holds. */
static void note_shown(struct copy *copy)
{
    for (struct module_globals *each = copy->was_shown ? NULL : copy->module->program->modules; each; each = each->next)
        if (each->traits & KERNEL_CALLS_GIVEN_CODE)
            module_mark_functions(module_of_globals(each), NEEDS_CODE_CHECK);
    copy->was_shown = true;
}

static kiln_status read_variable(struct visit *visit, const struct global *global, bool is_for_module,
                                 struct memory_move *transfer)
{
    kiln_cache *cache = visit->program->cache;
    TRY(wait_and_catch_up(visit));
    cache_lock(cache);
    const struct variable *variable = variable_find(&visit->program->globals, global->key, visit->turn.context);
    struct copy *own = variable_own_code(variable, is_for_module ? &visit->module->globals : NULL);
    struct copy *home = own ? own : variable->copies;
    kiln_status status = own ? KILN_OK : variable_check_whole(variable);
    if (status == KILN_OK)
        note_shown(home);
    mutex_unlock(&cache->lock);
    TRY(status);
    TRY(copy_address(&cache->devices.driver, home, &transfer->from));
    return transfers_run(visit->target, transfer, 1);
}

kiln_status access_read(struct module *module, struct target *target, const struct global *global, bool is_for_module,
                        void *data, size_t size)
{
    struct visit visit;
    kiln_status status = visit_begin(&visit, module, target, global);
    if (status == KILN_OK)
        status =
            read_variable(&visit, global, is_for_module, &(struct memory_move){.to = (uintptr_t)data, .size = size});
    return visit_end(&visit, status);
}

static kiln_status expose(struct visit *visit, const struct global *global, uint64_t *address)
{
    kiln_cache *cache = visit->program->cache;
    struct copy *given;
    TRY(catch_up(visit));
    cache_lock(cache);
    struct variable *variable = variable_find(&visit->program->globals, global->key, visit->turn.context);
    bool was_exposed = variable->is_exposed;
    kiln_status status = variable_expose(variable, &visit->module->globals, &given);
    if (status == KILN_OK)
        note_shown(given);
    for (struct copy *copy = variable->copies; copy && !was_exposed; copy = copy->next)
        if (copy_source_for_launch(copy, false))
            module_mark_functions(module_of_globals(copy->module), NEEDS_CONSTANTS);
    mutex_unlock(&cache->lock);
    TRY(status);
    return copy_address(&cache->devices.driver, given, address);
}

kiln_status access_expose(struct module *module, struct target *target, const struct global *global, uint64_t *address)
{
    DEFER_CANCELLATION();
    struct visit visit;
    kiln_status status = visit_begin(&visit, module, target, global);
    return visit_end(&visit, status == KILN_OK ? expose(&visit, global, address) : status);
}

kiln_status access_catch_up(struct module *module, struct target *target, const struct global *global_or_null)
{
    DEFER_CANCELLATION();
    struct visit visit;
    kiln_status status = visit_begin(&visit, module, target, global_or_null);
    return visit_end(&visit, status == KILN_OK ? catch_up(&visit) : status);
}

kiln_status access_wait(kiln_program *program, struct target *target, const struct global *global)
{
    cache_lock(program->cache);
    const struct variable *variable = variable_find(&program->globals, global->key, target->id);
    bool must_wait = variable && variable_may_be_in_use(variable);
    mutex_unlock(&program->cache->lock);
    return must_wait ? transfers_wait(target, true) : KILN_OK;
}

/* ---- Functions ---- */

static bool settle_needs(struct function *function)
{
    struct module_globals *module = &function->module->globals;
    if (module->caught_up != module->program->last_write)
        return false;
    for (struct copy *copy = module->copies; copy; copy = copy->next_of_module)
        if (copy_source_for_launch(copy, false))
            function->needs |= NEEDS_CONSTANTS;
    function->needs &= (unsigned char)~NEEDS_WRITES;
    module->may_run = true;
    return true;
}

kiln_status access_make_ready(struct function *function, struct target *target)
{
    kiln_cache *cache = program_of(function->module)->cache;
    for (;;) {
        cache_lock(cache);
        bool is_ready = settle_needs(function);
        mutex_unlock(&cache->lock);
        if (is_ready)
            return KILN_OK;
        TRY(access_catch_up(function->module, target, NULL));
    }
}

static kiln_status meet_need(struct function *function, unsigned char need,
                             kiln_status (*step)(struct module_globals *))
{
    kiln_cache *cache = program_of(function->module)->cache;
    cache_lock(cache);
    kiln_status status = step(&function->module->globals);
    if (status == KILN_OK)
        function->needs &= (unsigned char)~need;
    mutex_unlock(&cache->lock);
    return status;
}

kiln_status access_give_out(struct function *function)
{
    return meet_need(function, NEEDS_GIVING_OUT, module_globals_give_out);
}

kiln_status access_check_code(struct function *function)
{
    return meet_need(function, NEEDS_CODE_CHECK, module_globals_check_code);
}

kiln_status access_copy_constants(const struct function *function, const struct target *target, bool is_captured)
{
    kiln_cache *cache = program_of(function->module)->cache;
    const struct driver *driver = &cache->devices.driver;
    for (struct copy *copy = function->module->globals.copies; copy; copy = copy->next_of_module) {
        uint64_t to, from;
        if (!copy->is_constant)
            continue;
        cache_lock(cache);
        struct copy *source = copy_source_for_launch(copy, is_captured);
        mutex_unlock(&cache->lock);
        if (!source)
            continue;
        TRY(copy_address(driver, copy, &to));
        TRY(copy_address(driver, source, &from));
        TRY(DRIVER_CALL(driver, cuMemcpyAsync, to, from, copy->variable->size, target->stream));
    }
    return KILN_OK;
}
