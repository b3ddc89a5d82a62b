/* The input is tried as ready-made code, its text as a name in it, and its code as a module with no notes. */
#include "compile/findings.h"
#include "image/cubin_edit.h"
#include "image/ready.h"
#include "image/symbols.h"

#include <stdlib.h>

static void forget_variables(const struct image *image)
{
    struct buffer copy = {0};
    struct name_table symbols = {0};
    buffer_append(&copy, image->code, image->code_size);
    FOR_EACH_SYMBOL (&image->symbols[SYMBOL_VARIABLE], symbol, name)
        name_table_add(&symbols, symbol, name);
    if (!copy.failed && name_table_sort(&symbols) == KILN_OK)
        (void)cubin_forget(copy.data, copy.size, &symbols);
    buffer_free(&symbols.pairs);
    buffer_free(&copy);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct image *ready, *chosen;
    const char *symbol;
    if (ready_read(data, size, &ready) != KILN_OK)
        return 0;
    if (ready_choose(ready, (struct arch){.sm = 90}, &chosen) == KILN_OK) {
        if (chosen->kind != KILN_CODE_CUBIN && chosen->kind != KILN_CODE_PTX)
            abort();
        (void)image_find_ready_symbol(chosen, SYMBOL_KERNEL, "r<float, 256>", &symbol);
        (void)image_find_ready_symbol(chosen, SYMBOL_VARIABLE, chosen->code, &symbol);
        forget_variables(chosen);
        (void)uses_bring_up_to_date(&chosen);
        image_release(chosen);
    }
    image_release(ready);
    return 0;
}
