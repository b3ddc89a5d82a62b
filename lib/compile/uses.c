/* Finds in PTX which variables each kernel reaches, and what it does with them. */
#include "compile/findings.h"

#include "compile/cubin_calls.h"
#include "compile/flow.h"
#include "compile/identity.h"
#include "image/code_spots.h"
#include "image/globals.h"

/* Most kernels use no variable and call nothing. */
static bool is_self_contained(const struct ptx_module *module, const struct ptx_symbol *kernel)
{
    FOR_EACH_PTX_NAME (kernel->body, word)
        if (ptx_module_find(module, word) || ptx_starts_with(word, "call"))
            return false;
    return true;
}

/* Other than a string. */
static bool names_variable(const char *items)
{
    for (const char *end; (end = strchr(items, ' ')); items = end + 1)
        if (!strchr("$" TRAITS_SYMBOL, items[1]))
            return true;
    return false;
}

/* With no kernel, it is for all the functions that another fragment can call. */
static kiln_status write_note(struct ptx_module *module, struct ptx_symbol *kernel_or_null, size_t *visit,
                              bool is_relocatable, struct buffer *notes)
{
    struct flow *flow = flow_create(module, ++*visit, is_relocatable);
    struct ptx_text name = kernel_or_null ? kernel_or_null->name : (struct ptx_text){0};
    if (!flow)
        return FAIL_NO_MEMORY();
    if (kernel_or_null)
        flow_add_root(flow, kernel_or_null);
    for (struct ptx_symbol *each = kernel_or_null ? NULL : module->symbols; each; each = each->hh.next)
        if (each->body.at && !each->is_kernel && (each->is_visible || each->is_taken))
            flow_add_root(flow, each);
    if (kernel_or_null)
        buffer_printf(notes, USES_PREFIX "%.*s%c", (int)ptx_size(name), name.at, '\0');
    else
        buffer_printf(notes, USES_PREFIX FUNCTIONS_SYMBOL "%c", '\0');
    size_t start = notes->size;
    unsigned traits;
    TRY(flow_finish(flow, notes, &traits));
    TRY(buffer_status(notes));
    if (kernel_or_null)
        kernel_or_null->calls_out = traits & KERNEL_CALLS_OUT;
    if (!is_relocatable && names_variable(buffer_text(notes) + start))
        TRY(identity_find(module, kernel_or_null, ++*visit, notes));
    buffer_append(notes, "", 1);
    return KILN_OK;
}

/* A variable whose address another starts with can be reached from anywhere. One that starts with a function's is noted
 * even if no kernel uses it, since the host may read it for them. One that starts with a __constant__'s must have the
 * same home as that. */
static unsigned common_flags(const struct ptx_symbol *symbol)
{
    if (symbol->holds_code)
        return GLOBAL_HOLDS_CODE;
    return (symbol->is_pointed_to ? GLOBAL_WRITTEN | GLOBAL_POINTED_TO : 0) |
           (symbol->points_to_constant && !symbol->is_constant ? GLOBAL_POINTED_TO : 0);
}

static void write_common_note(const struct ptx_module *module, const char *name, struct buffer *notes)
{
    buffer_printf(notes, USES_PREFIX "%s%c", name, '\0');
    for (const struct ptx_symbol *each = module->symbols; each; each = each->hh.next)
        if (common_flags(each) && *each->name.at != '$')
            buffer_printf(notes, "%c%.*s ", '0' + common_flags(each), (int)ptx_size(each->name), each->name.at);
    buffer_append(notes, "", 1);
}

static kiln_status write_notes(struct ptx_module *module, bool is_relocatable, bool is_whole, struct buffer *notes)
{
    size_t visit = 0;
    for (struct ptx_symbol *each = module->symbols; each; each = each->hh.next)
        if (each->is_kernel && each->body.at && !is_self_contained(module, each))
            TRY(write_note(module, each, &visit, is_relocatable, notes));
    if (is_relocatable)
        TRY(write_note(module, NULL, &visit, true, notes));
    else
        buffer_printf(notes, USES_PREFIX IDENTITY_SYMBOL "%c%c", '\0', '\0');
    write_common_note(module, is_whole ? "" : PARTIAL_SYMBOL, notes);
    return buffer_status(notes);
}

kiln_status uses_find(const char *ptx, bool is_relocatable, struct buffer *notes)
{
    struct ptx_module module;
    kiln_status status = ptx_module_read(ptx, &module);
    if (status == KILN_OK)
        status = write_notes(&module, is_relocatable, true, notes);
    for (const struct ptx_symbol *each = module.symbols; each && status == KILN_OK; each = each->hh.next)
        if (each->is_kernel && each->body.at)
            status = pointers_note(each, notes);
    ptx_module_free(&module);
    return status;
}

/* ---- Links ---- */

static kiln_status note_link(const struct buffer *cubin, const char *ptx, enum coverage coverage, struct buffer *notes)
{
    struct ptx_module module;
    kiln_status status = ptx_module_read(ptx, &module);
    bool is_whole = coverage == COVERS_ALL && module.symbols && !module.has_clash;
    module.is_partial = !is_whole;
    if (status == KILN_OK)
        status = write_notes(&module, false, is_whole, notes);
    for (struct ptx_symbol *each = coverage == COVERS_PART_BEFORE_LTO ? module.symbols : NULL; each;
         each = each->hh.next)
        each->body = each->calls_out ? (struct ptx_text){0} : each->body;
    if (status == KILN_OK && !is_whole)
        status = cubin_calls_note(cubin->data, cubin->size, &module, notes);
    ptx_module_free(&module);
    return status;
}

/* A kernel may read a pointer from a variable that only ready-made code defines. */
kiln_status uses_find_in_link(const struct buffer *cubin, const char *ptx, enum coverage coverage, struct buffer *notes)
{
    struct buffer all = {0};
    struct elf elf;
    if (coverage == COVERS_ALL || !elf_open(&elf, cubin->data, cubin->size))
        return note_link(cubin, ptx, coverage, notes);
    kiln_status status = code_spots_declare_pointers(&elf, &all);
    buffer_printf(&all, "%s", ptx);
    if (status == KILN_OK && (status = buffer_status(&all)) == KILN_OK)
        status = note_link(cubin, buffer_text(&all), coverage, notes);
    buffer_free(&all);
    return status;
}

bool uses_name_variable(const struct image *image)
{
    for (size_t i = image->name_count; i < image_names_and_notes(image); i++)
        if (string_starts_with(image->names[i].expression, USES_PREFIX) && names_variable(image->names[i].symbol))
            return true;
    return false;
}

/* ---- Images ---- */

kiln_status uses_make_image(struct image contents, struct buffer *names, const struct buffer *notes, struct image **out)
{
    for (const char *key = buffer_text(notes), *text; *key; key = text + strlen(text) + 1)
        buffer_append(names, &(struct lowered_name){key, text = key + strlen(key) + 1}, sizeof(struct lowered_name));
    TRY(buffer_status(names));
    contents.names = (const struct lowered_name *)names->data;
    contents.name_count = names->size / sizeof *contents.names;
    return image_create(&contents, out);
}

static kiln_status replace_notes(const struct image *image, const struct buffer *notes, struct image **out)
{
    struct buffer names = {0};
    struct image contents = {.kind = image->kind,
                             .arch = image->arch,
                             .code = image->code,
                             .code_size = image->code_size,
                             .log = image->log};
    for (size_t i = 0; i < image_names_and_notes(image); i++)
        if (!string_starts_with(image->names[i].expression, USES_PREFIX) &&
            !string_starts_with(image->names[i].expression, POINTERS_PREFIX))
            buffer_append(&names, &image->names[i], sizeof *image->names);
    kiln_status status = uses_make_image(contents, &names, notes, out);
    buffer_free(&names);
    return status;
}

kiln_status uses_bring_up_to_date(struct image **image)
{
    struct image *old = *image;
    struct buffer notes = {0};
    kiln_status status = KILN_OK;
    if (name_table_find(&old->by_expression, USES_PREFIX IDENTITY_SYMBOL, NULL))
        return KILN_OK;
    if (old->kind == KILN_CODE_PTX)
        status = uses_find(old->code, false, &notes);
    else if (old->kind == KILN_CODE_CUBIN && !name_table_find(&old->by_expression, USES_PREFIX, NULL))
        status = cubin_calls_note(old->code, old->code_size, NULL, &notes);
    if (status == KILN_OK && notes.size > 0 && (status = replace_notes(old, &notes, image)) == KILN_OK)
        image_release(old);
    buffer_free(&notes);
    return status;
}
