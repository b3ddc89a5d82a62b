/* Finds in a compile's PTX which variables each kernel reaches, and what it does with them. */
#include "compile/findings.h"

#include "compile/flow.h"
#include "image/globals.h"

/* Most kernels use no variable and call nothing. */
static bool is_self_contained(const struct ptx_module *module, const struct ptx_symbol *kernel)
{
    FOR_EACH_PTX_NAME (kernel->body, word)
        if (ptx_module_find(module, word) || ptx_starts_with(word, "call"))
            return false;
    return true;
}

/* With no kernel, it is for all the functions that another fragment can call. */
static kiln_status write_note(struct ptx_module *module, struct ptx_symbol *kernel_or_null, size_t visit,
                              bool is_relocatable, struct buffer *notes)
{
    struct flow *flow = flow_create(module, visit, is_relocatable);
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
    kiln_status status = flow_finish(flow, notes);
    buffer_append(notes, "", 1);
    return status;
}

/* A variable whose address another starts with can be reached from anywhere. One that starts with a function's is noted
 * even if no kernel uses it, since the host may read it for them. */
static void write_common_note(const struct ptx_module *module, struct buffer *notes)
{
    buffer_printf(notes, USES_PREFIX "%c", '\0');
    for (const struct ptx_symbol *each = module->symbols; each; each = each->hh.next)
        if ((each->holds_code || each->is_pointed_to) && *each->name.at != '$')
            buffer_printf(notes, "%c%.*s ", '0' + (each->holds_code ? GLOBAL_HOLDS_CODE : GLOBAL_WRITTEN),
                          (int)ptx_size(each->name), each->name.at);
    buffer_append(notes, "", 1);
}

static kiln_status write_notes(struct ptx_module *module, bool is_relocatable, struct buffer *notes)
{
    size_t visit = 0;
    for (struct ptx_symbol *each = module->symbols; each; each = each->hh.next)
        if (each->is_kernel && each->body.at && !is_self_contained(module, each))
            TRY(write_note(module, each, ++visit, is_relocatable, notes));
    if (is_relocatable)
        TRY(write_note(module, NULL, ++visit, true, notes));
    write_common_note(module, notes);
    return buffer_status(notes);
}

kiln_status uses_find(const char *ptx, bool is_relocatable, struct buffer *notes)
{
    struct ptx_module module;
    kiln_status status = ptx_module_read(ptx, &module);
    if (status == KILN_OK)
        status = write_notes(&module, is_relocatable, notes);
    ptx_module_free(&module);
    return status;
}
