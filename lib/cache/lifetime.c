#include "cache/lifetime.h"

#include "cache/kept_attributes.h"
#include "cache/kernel_facts.h"
#include "cache/keys.h"
#include "cache/opening.h"
#include "cache/writes.h"

#include <stdlib.h>

/* A program that was never built is so small that the budget alone would keep hundreds of thousands. */
enum { BUDGET_PER_IDLE = 8192, MIN_IDLE_LIMIT = 1024 };
enum { MAX_PASSED_OVER = 16 };

/* Those of a program's kernels and units. */
#define TABLES_SIZE (2 * (sizeof(UT_hash_table) + HASH_INITIAL_NUM_BUCKETS * sizeof(UT_hash_bucket)))

/* ---- Holding ---- */

static void join_idle(kiln_cache *cache, struct idle *idle)
{
    ASSERT(!idle->prev);
    DL_APPEND(cache->idle, idle);
    cache->idle_count++;
}

static void leave_idle(kiln_cache *cache, struct idle *idle)
{
    if (!idle->prev)
        return;
    DL_DELETE(cache->idle, idle);
    cache->idle_count--;
    idle->prev = idle->next = NULL;
}

/* A source grows as its builds read headers. */
static void recharge(kiln_program *program)
{
    size_t size = sizeof *program + TABLES_SIZE + (program->source ? source_footprint(program->source) : 0);
    for (size_t i = 0; i < program->fragment_count; i++)
        size += sizeof(struct fragment) + (program->fragments[i].code ? program->fragments[i].code->footprint : 0);
    size += program->ready ? program->ready->footprint : 0;
    for (const struct kept_image *kept = program->kept; kept; kept = kept->next)
        size += kept->image->footprint;
    if (size != program->charged)
        COUNTER(&program->cache->common, memory_bytes) += size - program->charged;
    program->charged = size;
}

void program_hold(kiln_program *program)
{
    ASSERT_LOCKED(&program->cache->lock);
    if (program->holders++ == 0) {
        leave_idle(program->cache, &program->idle);
        recharge(program);
    }
}

/* Counts the holds that were taken through its keys. The entry opens again if there were any. */
static void count_program_hits(kiln_program *program)
{
    size_t holds = program->entry ? hit_entry_close(program->entry) : 0;
    if (holds == 0)
        return;
    program_hold(program);
    program->holders += holds - 1;
    hit_entry_open(program->entry);
}

static void pin(struct unit *unit)
{
    leave_idle(unit->program->cache, &unit->idle);
    module_owner_pin(&unit->owner, true);
    LL_PREPEND2(unit->program->pinned, unit, next_pinned);
}

static void unpin_all(kiln_program *program)
{
    for (struct unit *unit; (unit = program->pinned);) {
        program->pinned = unit->next_pinned;
        module_owner_pin(&unit->owner, false);
        join_idle(program->cache, &unit->idle);
    }
}

void program_release(kiln_program *program)
{
    ASSERT_LOCKED(&program->cache->lock);
    if (program->holders == 0)
        count_program_hits(program);
    ASSERT(program->holders > 0);
    if (--program->holders == 0) {
        unpin_all(program);
        join_idle(program->cache, &program->idle);
        recharge(program);
    }
}

void unit_hold(struct unit *unit)
{
    ASSERT_LOCKED(&unit->program->cache->lock);
    if (unit->owner.holders == 0) {
        leave_idle(unit->program->cache, &unit->idle);
        program_hold(unit->program);
        unit->recipe->is_idle = false;
    }
    module_owner_hold(&unit->owner);
}

/* A unit joins the idle list before its program does, and so is evicted first. */
void unit_release(struct unit *unit)
{
    ASSERT_LOCKED(&unit->program->cache->lock);
    module_owner_release(&unit->owner);
    if (unit->owner.holders == 0) {
        unit->recipe->is_idle = true;
        if (!unit->owner.is_pinned)
            join_idle(unit->program->cache, &unit->idle);
        program_release(unit->program);
    }
}

static void count_holds(kiln_kernel *kernel, size_t count)
{
    ASSERT_LOCKED(&kernel->cache->lock);
    if (kernel->holders == 0 && count > 0)
        unit_hold(kernel->unit);
    kernel->holders += count;
}

void kernel_hold(kiln_kernel *kernel)
{
    count_holds(kernel, 1);
}

static void kernel_free(kiln_kernel *kernel);

void kernel_release(kiln_kernel *kernel)
{
    struct unit *unit = kernel->unit;
    ASSERT_LOCKED(&kernel->cache->lock);
    /* The caller searched the entry's stripes, but other threads kept the holds one step ahead of it. */
    if (kernel->holders == 0 && kernel->entry) {
        count_holds(kernel, hit_entry_close(kernel->entry));
        hit_entry_open(kernel->entry);
    }
    ASSERT(kernel->holders > 0);
    if (--kernel->holders > 0)
        return;
    /* Wrong names would otherwise pile up under a unit that is never evicted. */
    if (!kernel->found_in_image)
        kernel_free(kernel);
    unit_release(unit);
}

/* ---- Freeing ---- */

static void kernel_free(kiln_kernel *kernel)
{
    struct unit *unit = kernel->unit;
    ASSERT_LOCKED(&kernel->cache->lock);
    ASSERT(kernel->holders == 0);
    if (kernel->entry)
        hit_table_remove(&kernel->cache->hits, kernel->entry);
    function_list_finish(&kernel->functions);
    kernel_facts_free_all(kernel->facts);
    HASH_DEL(unit->program->kernels, kernel);
    DL_DELETE(unit->kernels, kernel);
    COUNTER(&kernel->cache->common, memory_bytes) -= kernel->size;
    free(kernel);
}

void unit_free(struct unit *unit)
{
    ASSERT(unit->owner.holders == 0 && !unit->owner.modules && !unit->kernels);
    for (size_t i = 0; i < unit->input_count; i++)
        unit_release(unit->inputs[i]);
    recipe_release(unit->recipe);
    free(unit);
}

void program_free(kiln_program *program)
{
    ASSERT(program->holders == 0 && !program->units && !program->kernels);
    for (size_t i = 0; i < program->fragment_count; i++)
        image_release(program->fragments[i].code);
    for (size_t i = 0; i < program->listed_count; i++)
        free((void *)program->listed[i]);
    if (program->source)
        source_release(program->source);
    image_release(program->ready);
    for (struct kept_image *kept = program->kept, *next; kept; kept = next) {
        next = kept->next;
        image_release(kept->image);
        free(kept);
    }
    writes_free(program);
    free(program->ready_name);
    free(program->fragments);
    free((void *)program->link.name);
    free((void *)program->link.options);
    free(program->listed);
    buffer_free(&program->listed_table.pairs);
    for (struct listing *listing = program->listings, *next; listing; listing = next) {
        next = listing->next;
        buffer_free(&listing->text);
        buffer_free(&listing->names);
        free(listing);
    }
    free(program);
}

void cache_free(kiln_cache *cache)
{
    ASSERT(cache->program_count == 0);
    header_cache_destroy(cache->headers);
    hit_table_finish(&cache->hits);
    hit_table_finish(&cache->keys);
    kept_attributes_free(cache);
    settings_free(&cache->common.options);
    free(cache->common.environment);
    pthread_mutex_destroy(&cache->lock);
    free(cache);
}

/* ---- Evicting ---- */

/* True if the idle unit is not in use, and cannot be got without the lock. If not, it is held or at the back of every
 * idle list. */
static bool close_kernels(struct unit *unit, bool spare_if_used)
{
    kiln_kernel *kernel;
    bool used = false;
    ASSERT_LOCKED(&unit->program->cache->lock);
    ASSERT(unit->owner.holders == 0);
    DL_FOREACH (unit->kernels, kernel)
        if (spare_if_used && kernel->entry)
            used |= hit_entry_take_used(kernel->entry);
    if (used) {
        unit_hold(unit);
        unit_release(unit);
        return false;
    }

    DL_FOREACH (unit->kernels, kernel)
        if (kernel->entry)
            count_holds(kernel, hit_entry_close(kernel->entry));
    if (unit->owner.holders == 0)
        return true;
    DL_FOREACH (unit->kernels, kernel)
        if (kernel->entry)
            hit_entry_open(kernel->entry);
    return false;
}

static bool close_whole_program(kiln_program *program)
{
    if (program->holders == 0)
        count_program_hits(program);
    for (struct unit *unit = program->units; unit && program->holders == 0; unit = unit->hh.next)
        close_kernels(unit, false);
    return program->holders == 0;
}

/* As close_kernels, but the unit may also be pinned. */
static bool close_unit(struct unit *unit, bool spare_if_used)
{
    kiln_program *program = unit->program;
    if (!close_kernels(unit, spare_if_used))
        return false;
    if (!module_owner_has_anchor(&unit->owner))
        return true;
    if (!close_whole_program(program)) {
        pin(unit);
        return false;
    }
    module_table_drop_globals(&program->cache->modules, &program->globals);
    return true;
}

bool unit_owner_close(struct module_owner *owner, bool spare_if_used)
{
    return close_unit(unit_of_owner(owner), spare_if_used);
}

static void evict_unit(kiln_cache *cache, struct unit *unit)
{
    kiln_kernel *kernel, *next;
    leave_idle(cache, &unit->idle);
    DL_FOREACH_SAFE (unit->kernels, kernel, next)
        kernel_free(kernel);
    module_owner_finish(&cache->modules, &unit->owner);
    HASH_DEL(unit->program->units, unit);
    COUNTER(&cache->common, memory_bytes) -= sizeof *unit;
    unit_free(unit);
}

/* As close_kernels. */
static bool close_program(kiln_program *program, bool spare_if_used)
{
    if (spare_if_used && program->entry && hit_entry_take_used(program->entry)) {
        program_hold(program);
        program_release(program);
        return false;
    }
    count_program_hits(program);
    return program->holders == 0;
}

static void evict_program(kiln_cache *cache, kiln_program *program)
{
    leave_idle(cache, &program->idle);
    keys_finish(program);
    if (program->interned)
        HASH_DEL(cache->programs, program);
    for (size_t i = 0; i < program->fragment_count; i++)
        if (program->fragments[i].program)
            program_release(program->fragments[i].program);
    COUNTER(&cache->common, memory_bytes) -= program->charged;
    cache->program_count--;
    program_free(program);
}

/* Evicts what is first on the idle list, unless it proves to be in use. False if it has to stay, and went to the back:
 * a program that has units, or a unit that is still building, so that whoever asks for it next joins that build. */
static bool evict_first(kiln_cache *cache, bool spare_if_used)
{
    struct idle *idle = cache->idle;
    if (idle->is_program ? ((kiln_program *)idle)->units != NULL : ((struct unit *)idle)->recipe->attempts > 0) {
        leave_idle(cache, idle);
        join_idle(cache, idle);
        return false;
    }
    if (idle->is_program && close_program((kiln_program *)idle, spare_if_used))
        evict_program(cache, (kiln_program *)idle);
    else if (!idle->is_program && close_unit((struct unit *)idle, spare_if_used))
        evict_unit(cache, (struct unit *)idle);
    else
        return true;
    COUNTER(&cache->common, memory_evictions)++;
    return true;
}

void cache_evict_all(kiln_cache *cache)
{
    ASSERT_LOCKED(&cache->lock);
    for (size_t stayed = 0; cache->idle && stayed < cache->idle_count;)
        stayed = evict_first(cache, false) ? 0 : stayed + 1;
}

/* Every miss comes here, so it must not walk past thousands of queued builds. Hits go on meanwhile, so it spares what
 * was used for only one turn of the list. */
static void keep_to_budget(kiln_cache *cache)
{
    uint64_t budget = cache->common.options.max_memory_bytes, max_idle = MIN_IDLE_LIMIT + budget / BUDGET_PER_IDLE;
    size_t passed_over = 0, tried = 0, one_turn = cache->idle_count;
    while (cache->idle && passed_over < MAX_PASSED_OVER &&
           (COUNTER(&cache->common, memory_bytes) > budget || cache->idle_count > max_idle))
        passed_over += !evict_first(cache, tried++ < one_turn);
}

/* ---- The lock ---- */

void cache_lock(kiln_cache *cache)
{
    ASSERT_NO_LOCKS();
    mutex_lock(&cache->lock);
}

void cache_unlock(kiln_cache *cache)
{
    if (cache->closed)
        cache_evict_all(cache);
    else
        keep_to_budget(cache);
    bool finished = cache->closed && cache->program_count == 0;
    mutex_unlock(&cache->lock);
    if (finished)
        cache_free(cache);
}
