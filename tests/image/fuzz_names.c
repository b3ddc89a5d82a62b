/* The parsers of kernel names and definitions, of symbols and parameters in a cubin or PTX, and of the compiler's log.
 */
#include "image/parameters.h"
#include "image/resources.h"
#include "image/symbols.h"
#include "text/kernel_name.h"
#include "text/nvrtc_log.h"
#include "text/parameter_names.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_name(const char *name)
{
    struct buffer once = {0}, twice = {0};
    if (kernel_name_canonical(name, &once) == KILN_OK && !kernel_name_is_plain(once.data) &&
        (kernel_name_canonical(once.data, &twice) != KILN_OK || strcmp(once.data, twice.data) != 0))
        abort();
    buffer_free(&once);
    buffer_free(&twice);
}

/* The bytes stand for the code, for a symbol, for a stored signature and for a source. */
static void read_parameters(const struct image *image)
{
    struct parameters parameters;
    struct parameter_names names = {0};
    struct image *signed_image;
    FOR_EACH_SYMBOL (&image->symbols[SYMBOL_KERNEL], symbol, qualified) {
        (void)resources_read(image, symbol);
        (void)parameters_read(image, symbol, &parameters);
        parameters_free(&parameters);
    }
    (void)parameters_read(image, image->code, &parameters);
    parameters_free(&parameters);

    struct lowered_name signature = {SIGNATURE_PREFIX "ns::k", image->code};
    if (image_create(&(struct image){.code = "", .names = &signature, .name_count = 1}, &signed_image) != KILN_OK)
        abort();
    (void)parameters_read(signed_image, "k", &parameters);
    parameters_free(&parameters);
    image_release(signed_image);

    if (parameter_names_add(&names, image->code) == KILN_OK)
        (void)parameter_names_find(&names, "ns::fill", 2);
    parameter_names_free(&names);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    for (uint32_t kind = KILN_CODE_CUBIN; kind <= KILN_CODE_PTX; kind++) {
        struct image *image;
        const char *symbol;
        if (image_create(&(struct image){.kind = kind, .code = data, .code_size = size}, &image) != KILN_OK)
            abort();
        (void)image_find_symbol(image, SYMBOL_KERNEL, "ns::fill", &symbol);
        (void)image_find_symbol(image, SYMBOL_VARIABLE, "ns::table", &symbol);
        check_name(image->code);
        read_parameters(image);
        (void)nvrtc_log_blames_name(image->code, "ns::fill<int>");
        (void)nvrtc_log_blames_source(image->code);
        (void)nvrtc_log_misses_template(image->code, "ns::fill<int>");
        image_release(image);
    }
    return 0;
}
