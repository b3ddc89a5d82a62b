#include "cache/kernel.h"

#include "cache/lifetime.h"
#include "cache/program.h"
#include "cache/program_parts.h"
#include "context/modules.h"
#include "store/record.h"

#include <stdlib.h>
#include <string.h>

/* ---- Handles ---- */

static kiln_status add_kernel(struct unit *unit, const char *spelling, const char *name, kiln_kernel **out)
{
    kiln_program *program = unit->program;
    size_t length = strlen(spelling), alignment = _Alignof(kiln_kernel);
    size_t size = (sizeof(kiln_kernel) + length + strlen(name) + 2 + alignment - 1) / alignment * alignment;
    kiln_kernel *kernel = aligned_alloc(alignment, size);
    if (!kernel)
        return FAIL_NO_MEMORY();
    *kernel = (kiln_kernel){.cache = program->cache, .unit = unit, .size = size};
    kernel->name = memcpy(stpcpy(kernel->spelling, spelling) + 1, name, strlen(name) + 1);

    HASH_ADD_KEYPTR(hh, program->kernels, kernel->spelling, length, kernel);
    if (!HASH_ADDED(kernel)) {
        free(kernel);
        return FAIL_NO_MEMORY();
    }
    DL_APPEND(unit->kernels, kernel);
    COUNTER(&program->cache->common, memory_bytes) += size;
    *out = kernel;
    return KILN_OK;
}

static kiln_status create_kernel(kiln_program *program, const char *spelling, const char *name, kiln_kernel **out)
{
    struct unit *unit;
    bool is_lto_ir = strcmp(name, FRAGMENT_LTO_IR) == 0;
    if (program->source && (is_lto_ir || strcmp(name, FRAGMENT_CUBIN) == 0 || strcmp(name, FRAGMENT_PTX) == 0))
        TRY(unit_get_fragment(program, is_lto_ir ? OUTPUT_LTO_IR : OUTPUT_RELOCATABLE, &unit));
    else
        TRY(unit_get(program, name, &unit));
    kiln_status status = add_kernel(unit, spelling, name, out);
    if (status == KILN_OK)
        kernel_hold(*out);
    unit_release(unit);
    return status;
}

/* Programs' serials differ, and so do their products with an odd number. */
static struct hash hit_key(const kiln_program *program, const char *spelling)
{
    struct hash key = hash_bytes(spelling, strlen(spelling));
    key.low ^= program->serial * 0x9e3779b97f4a7c15U;
    return key;
}

/* If memory runs out here, the kernel is only slower to get, and the next get tries again. */
static void allow_hits(kiln_kernel *kernel)
{
    kiln_cache *cache = kernel->cache;
    ASSERT(kernel->found_in_image);
    if (!kernel->entry) {
        kernel->entry = hit_table_add(&cache->hits, hit_key(kernel->unit->program, kernel->spelling), kernel);
        if (!kernel->entry)
            return;
        kernel->size += HIT_ENTRY_BYTES;
        COUNTER(&cache->common, memory_bytes) += HIT_ENTRY_BYTES;
    }
    hit_entry_open(kernel->entry);
}

/* With no name, a spelling that is new gives NULL. */
static kiln_status get_under_lock(kiln_program *program, const char *spelling, const char *name_or_null,
                                  kiln_kernel **out)
{
    kiln_status status = KILN_OK;
    size_t length = strlen(spelling);
    cache_lock(program->cache);
    HASH_FIND(hh, program->kernels, spelling, length, *out);
    if (*out) {
        kernel_hold(*out);
        if ((*out)->found_in_image)
            allow_hits(*out);
    } else if (name_or_null) {
        status = create_kernel(program, spelling, name_or_null, out);
    }
    cache_unlock(program->cache);
    return status;
}

__attribute__((noinline)) static kiln_status get_slowly(kiln_program *program, const char *spelling, kiln_kernel **out)
{
    TRY(get_under_lock(program, spelling, NULL, out));
    if (*out)
        return KILN_OK;
    struct buffer name = {0};
    kiln_status status = program_spell(program, spelling, false, &name);
    if (status == KILN_OK)
        status = get_under_lock(program, spelling, name.data, out);
    buffer_free(&name);
    return status;
}

kiln_status kiln_kernel_get(kiln_program *program, const char *name, kiln_kernel **out)
{
    REQUIRE(out);
    *out = NULL;
    REQUIRE(program);
    REQUIRE(name);
    TRY(cache_check(program->cache));
    *out = hit_table_get(&program->cache->hits, hit_key(program, name));
    return *out ? KILN_OK : get_slowly(program, name, out);
}

const char *kiln_kernel_spelling(const kiln_kernel *kernel)
{
    return kernel ? kernel->name : "";
}

void kiln_kernel_retain(kiln_kernel *kernel)
{
    if (!kernel || cache_is_inherited(kernel->cache))
        return;
    cache_lock(kernel->cache);
    kernel_hold(kernel);
    mutex_unlock(&kernel->cache->lock);
}

void kernel_keep_warm(kiln_kernel *kernel)
{
    cache_lock(kernel->cache);
    if (!kernel->is_warmed) {
        kernel_hold(kernel);
        LL_PREPEND2(kernel->cache->warmed, kernel, next_warmed);
    }
    kernel->is_warmed = true;
    mutex_unlock(&kernel->cache->lock);
}

void kiln_kernel_release(kiln_kernel *kernel)
{
    if (!kernel || cache_is_inherited(kernel->cache))
        return;
    struct hit_entry *entry = kernel->entry;
    if (entry && hit_entry_release(entry))
        return;
    kiln_cache *cache = kernel->cache;
    cache_lock(cache);
    kernel_release(kernel);
    cache_unlock(cache);
}

/* ---- Images ---- */

kiln_status kernel_blame(const kiln_kernel *kernel, kiln_status status)
{
    if (status != KILN_OK)
        error_set("%s of %s: %s", kernel->spelling, kernel->unit->program->label, kiln_error_message());
    return status;
}

kiln_status kernel_blame_refusal(const kiln_kernel *kernel, kiln_status status)
{
    return status == KILN_ERROR_UNAVAILABLE && kernel->cache->common.seal ? kernel_blame(kernel, status) : status;
}

struct arch kernel_arch(const kiln_kernel *kernel, struct arch arch)
{
    const kiln_program *program = kernel->unit->program;
    arch.ptx |= kernel_is_fragment(kernel) && strcmp(kernel->name, FRAGMENT_PTX) == 0;
    if (program->source)
        return source_arch(program->source, arch);
    for (size_t i = 0; i < program->fragment_count; i++)
        if (program->fragments[i].program)
            arch = source_arch(program->fragments[i].program->source, arch);
    return arch_with_suffix(arch, program->link_suffix);
}

void kernel_record(kiln_kernel *kernel)
{
    if (!kernel->cache->record || atomic_exchange(&kernel->is_recorded, true))
        return;
    const kiln_program *program = kernel->unit->program;
    size_t count = program->fragment_count ? program->fragment_count : 1;
    struct record_part *parts = calloc(count, sizeof *parts);
    if (!parts) {
        common_log(&kernel->cache->common, KILN_LOG_WARNING, "cannot record %s: out of host memory", kernel->name);
        return;
    }
    parts[0] = (struct record_part){program->source, program->ready, program->ready_name};
    for (size_t i = 0; i < program->fragment_count; i++) {
        const struct fragment *fragment = &program->fragments[i];
        parts[i] = (struct record_part){fragment->program ? fragment->program->source : NULL, fragment->code, NULL};
    }
    record_add(kernel->cache->record,
               &(struct record_entry){kernel->name, parts, count, program->fragments ? &program->link : NULL});
    free(parts);
}

/* An image has only what was instantiated, so the templates come from the text. */
static kiln_status explain_missing(const kiln_program *program, const struct image *image, kiln_status status)
{
    const kiln_program *text = program_with_templates(program);
    struct buffer templates = {0};
    if (text && status == KILN_ERROR_NOT_FOUND) {
        source_list_kernels(text->source, true, &templates);
        buffer_printf(&templates, "\nFor another name that C++ gives one of them, as through an inline namespace or a "
                                  "macro, list it in kiln_program_desc.kernels.");
    }
    if (program->fragments && image->log[0])
        buffer_printf(&templates, "\nThe link's log:\n%s", image->log);
    error_set("%s: %s%s", program->label, kiln_error_message(), buffer_text(&templates));
    buffer_free(&templates);
    return status;
}

kiln_status kernel_find_symbol(kiln_kernel *kernel, const struct image *image, const char **symbol)
{
    *symbol = "";
    kiln_status status = kernel_is_fragment(kernel)
                             ? KILN_OK
                             : program_find_symbol(kernel->unit->program, image, SYMBOL_KERNEL, kernel->name, symbol);
    if (status != KILN_OK)
        return explain_missing(kernel->unit->program, image, status);
    kernel->found_in_image = true;
    if (!kernel->trials)
        kernel_record(kernel);
    /* The image may have passed the budget, and no hit will look. Unlocking does. */
    cache_lock(kernel->cache);
    allow_hits(kernel);
    cache_unlock(kernel->cache);
    return KILN_OK;
}

/* ---- Functions ---- */

typedef kiln_status image_getter(struct scheduler *scheduler, struct image_request request, const struct image **out);

static image_getter *getter_for(uint32_t flags)
{
    if (!(flags & (KILN_LAUNCH_NO_WAIT | KILN_LAUNCH_NO_LOAD)))
        return scheduler_get;
    return flags & BIND_AWAITS_STORES    ? scheduler_look_up
           : flags & BIND_STARTS_NOTHING ? scheduler_peek
                                         : scheduler_poll;
}

static kiln_status get_and_load(kiln_kernel *kernel, image_getter *get, struct arch arch, struct target *target,
                                const struct module_context *module_context, struct load_request *request,
                                struct function **out)
{
    kiln_cache *cache = kernel->cache;
    TRY(kernel_blame_refusal(kernel, get(cache->scheduler, kernel_request(kernel, arch), &request->image)));
    TRY(kernel_find_symbol(kernel, request->image, &request->symbol));

    /* The caller's hold may be a hit's, and a module must not be on an idle list while it loads. */
    cache_lock(cache);
    unit_hold(kernel->unit);
    cache_unlock(cache);
    kiln_status status = modules_bind(&cache->modules, target, module_context, request, out);
    cache_lock(cache);
    unit_release(kernel->unit);
    cache_unlock(cache);
    return kernel_blame(kernel, status);
}

kiln_status kernel_bind(kiln_kernel *kernel, struct target *target, uint32_t flags, struct function **out)
{
    kiln_cache *cache = kernel->cache;
    struct module_context module_context;
    struct arch arch;

    if (kernel_is_fragment(kernel))
        return FAIL(KILN_ERROR_NOT_FOUND, "%s is no kernel", kernel->name);
    /* A green context has no functions of its own, so its primary's may be there already. */
    TRY(target_find_module_context(target, &module_context));
    if ((!module_context.is_primary || module_context.id != target->id) && !cache->devices.served_secondary)
        cache->devices.served_secondary = true;
    *out = function_find(&kernel->functions, module_context.id);
    if (*out)
        return KILN_OK;

    struct load_request request = {.owner = &kernel->unit->owner,
                                   .functions = &kernel->functions,
                                   .may_load = !(flags & KILN_LAUNCH_NO_LOAD),
                                   .may_wait = !(flags & (KILN_LAUNCH_NO_WAIT | KILN_LAUNCH_NO_LOAD))};
    TRY(device_arch(&cache->devices, module_context.device, &arch));
    arch = kernel_arch(kernel, arch);
    kiln_status status = get_and_load(kernel, getter_for(flags), arch, target, &module_context, &request, out);
    if (!request.refused || !scheduler_replace_bundled(cache->scheduler, kernel->unit->recipe, arch, request.image))
        return status;
    common_log(&cache->common, KILN_LOG_WARNING, "passing over the bundles, since the driver refuses the code: %s",
               kiln_error_message());
    return get_and_load(kernel, getter_for(flags), arch, target, &module_context, &request, out);
}
