/* The input is tried as ready-made code, its text as a name in it, and its code as a module with no notes. */
#include "compile/findings.h"
#include "image/ready.h"
#include "image/symbols.h"

#include <stdlib.h>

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
        (void)uses_bring_up_to_date(&chosen);
        image_release(chosen);
    }
    image_release(ready);
    return 0;
}
