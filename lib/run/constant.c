/* kiln_program_constant: the value is an argument of a kernel template that does nothing, so its symbol tells it. */
#include "base/struct_size.h"
#include "cache/kernel.h"
#include "cache/program.h"
#include "text/lexer.h"

#include <stdlib.h>

/* It goes between brackets, and must not close them. */
static kiln_status check_expression(const char *expression)
{
    long depth = 0;
    struct token token = token_at(expression);
    bool is_empty = token.kind == TOKEN_END;
    for (; token.kind != TOKEN_END && depth >= 0; token = token_after(token))
        depth += token_is(token, "(") - token_is(token, ")");
    if (is_empty || depth != 0 || strstr(expression, "//") || strstr(expression, "/*"))
        return FAIL(KILN_ERROR_INVALID, "\"%s\" is not one expression with matching parentheses and no comment",
                    expression);
    return KILN_OK;
}

/* nvcc/preamble.c declares the template. */
static kiln_status read_symbol(const char *symbol, kiln_constant *out)
{
    static const uint32_t types[] = {KILN_TYPE_UINT64, KILN_TYPE_INT64, KILN_TYPE_BOOL, KILN_TYPE_FLOAT64};
    const char *kind = strstr(symbol, "ILi"), *bits = strstr(symbol, "ELy");
    if (!kind || !bits || kind[3] < '0' || kind[3] > '3')
        return FAIL(KILN_ERROR_COMPILE, "the compiler gave a constant as %s, which kiln cannot read", symbol);
    uint64_t value = strtoull(bits + 3, NULL, 10);
    out->type = types[kind[3] - '0'];
    memcpy(out->type == KILN_TYPE_FLOAT64 ? (void *)&out->real : (void *)&out->integer, &value, sizeof value);
    return KILN_OK;
}

kiln_status kiln_program_constant(kiln_program *program, const char *arch, const char *expression, kiln_constant *out)
{
    kiln_code code = {.struct_size = sizeof code};
    kiln_constant found = {0};
    kiln_kernel *kernel;
    REQUIRE(program);
    REQUIRE(expression);
    REQUIRE(out);
    TRY(check_expression(expression));
    if (!program_with_templates(program))
        return FAIL(KILN_ERROR_INVALID, "%s has no source, so it cannot tell a constant", program->label);

    char *name = string_printf("__kiln_constant<__kiln_kind((%s)), __kiln_bits((%s))>", expression, expression);
    kiln_status status = name ? kiln_kernel_get(program, name, &kernel) : FAIL_NO_MEMORY();
    free(name);
    TRY(status);
    status = kiln_kernel_code(kernel, arch, &code);
    if (status == KILN_OK)
        status = read_symbol(code.symbol, &found);
    kiln_kernel_release(kernel);
    if (status != KILN_OK)
        return FAIL(status, "cannot tell the value of %s: %s", expression, kiln_error_message());
    return struct_size_write(out, &found, sizeof found, "kiln_constant");
}
