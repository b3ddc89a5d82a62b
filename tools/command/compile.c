/* kiln compile */
#include "subcommands.h"

#include "cache/objects.h"
#include "fatal.h"
#include "kernel_report.h"
#include "output.h"
#include "plan.h"

#include <stdlib.h>
#include <string.h>

static bool writes_to_stdout(const struct arguments *arguments)
{
    return arguments->output && strcmp(arguments->output, "-") == 0;
}

static void check_arguments(const struct arguments *arguments)
{
    if (arguments->files.count != 1)
        die(EXIT_USAGE, "compile takes one source file, and was given %zu", arguments->files.count);
    if (arguments->emit && strcmp(arguments->emit, "cubin") != 0 && strcmp(arguments->emit, "ptx") != 0)
        die(EXIT_USAGE, "--emit takes cubin or ptx, and not \"%s\"", arguments->emit);
    if (writes_to_stdout(arguments) && (arguments->json || arguments->details))
        die(EXIT_USAGE, "-o - and %s cannot both have standard output", arguments->json ? "--json" : "--details");
}

static void require_kind(const struct plan *plan, const char *emit)
{
    for (size_t arch = 0; arch < plan->arch_count; arch++)
        if (strcmp(code_kind_name(plan_code(plan, 0, arch)), emit) != 0)
            die(EXIT_FAILURE, "only PTX can be had for %s here; use a newer NVRTC, or --emit ptx",
                plan->archs[arch].text);
}

/* With several architectures, out.cubin becomes out.sm_90.cubin. */
static void write_code(const struct plan *plan, size_t arch, const char *output)
{
    const char *dot = strrchr(output, '.'), *extension = dot && !strchr(dot, '/') ? dot : strchr(output, '\0');
    struct buffer path = {0};
    buffer_printf(&path, "%.*s.%s%s", (int)(extension - output), output, plan->archs[arch].text, extension);
    must(buffer_status(&path));
    kiln_code code = plan_code(plan, 0, arch);
    write_output(plan->arch_count > 1 ? path.data : output, code.data, code.size);
    buffer_free(&path);
}

int run_compile(const struct arguments *arguments)
{
    struct plan plan;
    check_arguments(arguments);
    plan_start(&plan, arguments, KILN_CACHE_OPTIONS());
    /* This command is run to fill the cache, as in a Dockerfile. */
    plan.cache->common.waits_for_pch = true;
    if (writes_to_stdout(arguments) && plan.arch_count > 1)
        die(EXIT_USAGE, "-o - takes the code of one architecture only");
    if (arguments->kernels.count == 0)
        plan_add_whole_file(&plan, arguments);
    else
        plan_add_files(&plan, arguments, arguments->output && arguments->kernels.count > 1);

    bool succeeded = plan_build(&plan, true);
    if (succeeded && arguments->emit)
        require_kind(&plan, arguments->emit);
    for (size_t arch = 0; succeeded && arguments->output && arch < plan.arch_count; arch++)
        write_code(&plan, arch, arguments->output);
    if (arguments->json)
        kernel_report_json(&plan, succeeded);
    else if (succeeded && !writes_to_stdout(arguments))
        kernel_report_text(&plan, arguments->details);
    plan_finish(&plan);
    return succeeded ? EXIT_SUCCESS : EXIT_FAILURE;
}
