#include "rigs/compiler/pch_rig.h"

#include "cuda/nvrtc.h"

static kiln_cache *cache;
kiln_cache_options options;
const char *code, *log_text;
uint32_t first_type;

int pch_setup(void **state)
{
    options = (kiln_cache_options){.struct_size = sizeof options, .directory = "", .max_compiles = 2};
    int failed = rig_setup(state);
    scratch_write("include/ballast.h", scratch_printf("/*%1000000s*/\n", ""));
    return failed;
}

void end_cache(void)
{
    kiln_cache_destroy(cache);
    cache = NULL;
}

int pch_teardown(void **state)
{
    end_cache();
    return rig_teardown(state);
}

bool build(struct program program)
{
    static int serial;
    kiln_program *handle;
    kiln_kernel *kernel;
    kiln_code built = {.struct_size = sizeof built};
    if (rig.toolkit->version < NVRTC_WITH_PCH)
        skip();
    if (!cache)
        assert_ok(kiln_cache_create(&options, &cache));

    const char *source = scratch_printf("%s#include \"generated.h\"\n%s// %d %d\n",
                                        program.leading ? program.leading : "#include <value.h>\n",
                                        program.body ? program.body : BODY, getpid(), serial++);
    const char *given[] = {scratch_printf("-I%s", scratch_path("include")), program.option ? program.option : ""};
    const kiln_header generated = {"generated.h", program.generated ? program.generated : "\n", 0};
    assert_ok(kiln_program_create(cache,
                                  KILN_PROGRAM_DESC(.name = program.name ? program.name : "k.cu", .source = source,
                                                    .options = given, .option_count = 2, .headers = &generated,
                                                    .header_count = 1),
                                  &handle));
    uint64_t hits = stats_of(cache).pch_hits;
    assert_ok(kiln_kernel_get(handle, "k", &kernel));
    bool compiled = kiln_kernel_code(kernel, program.arch ? program.arch : "compute_80", &built) == KILN_OK;
    code = compiled ? scratch_printf("%s", (const char *)built.data) : NULL;
    first_type = built.parameter_count > 0 ? built.parameters[0].type : KILN_TYPE_UNKNOWN;
    log_text = scratch_printf("%s", compiled ? built.log : kiln_error_message());
    kiln_kernel_release(kernel);
    kiln_program_release(handle);
    return stats_of(cache).pch_hits > hits;
}

void warm_up(struct program program)
{
    for (int tries = 0; !build(program); tries++)
        assert_in_range(tries, 0, 200);
}

void write_heavy(const char *text)
{
    scratch_write("include/value.h", scratch_printf("#include \"ballast.h\"\n%s", text));
}

void write_value(int value)
{
    write_heavy("#include <inner.h>\n");
    scratch_write("include/inner.h", scratch_printf("#pragma once\nconstexpr int VALUE = %d;\n", value));
}

void assert_value(int value)
{
    assert_non_null(code);
    assert_contains(code, scratch_printf(" %d;", value));
}
