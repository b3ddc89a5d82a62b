#include "kernel_report.h"

#include "fatal.h"
#include "image_listing.h"
#include "json.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

struct row {
    size_t number;
    const char *name, *arch;
    kiln_code code;
};

typedef void row_printer(const struct row *row);

const char *code_kind_name(kiln_code code)
{
    return code.kind == KILN_CODE_PTX ? "ptx" : "cubin";
}

static size_t list_whole(const struct plan *plan, size_t arch, const kiln_kernel_name **names)
{
    size_t count = 0;
    if (plan->whole)
        must(kiln_program_kernels(plan->whole, plan->archs[arch].text, names, &count));
    return count;
}

/* An #if can give each architecture its own kernels. */
static size_t print_listed_rows(const struct plan *plan, row_printer *print)
{
    size_t printed = 0;
    for (size_t arch = 0; arch < plan->arch_count; arch++) {
        const kiln_kernel_name *names;
        for (size_t i = 0, count = list_whole(plan, arch, &names); i < count; i++) {
            if (names[i].flags & KILN_KERNEL_TEMPLATE)
                continue;
            struct row row = {printed++, names[i].name, plan->archs[arch].text, {.struct_size = sizeof row.code}};
            kiln_kernel *kernel = plan_kernel_of_whole(plan, row.name, arch);
            must(kiln_kernel_code(kernel, row.arch, &row.code));
            print(&row);
            kiln_kernel_release(kernel);
        }
    }
    return printed;
}

static size_t print_rows(const struct plan *plan, row_printer *print)
{
    if (plan->whole)
        return print_listed_rows(plan, print);
    for (size_t i = 0; i < plan->kernel_count * plan->arch_count; i++) {
        size_t kernel = i / plan->arch_count, arch = i % plan->arch_count;
        print(&(struct row){i, plan->kernels[kernel].name, plan->archs[arch].text, plan_code(plan, kernel, arch)});
    }
    return plan->kernel_count * plan->arch_count;
}

static size_t print_templates(const struct plan *plan, row_printer *print)
{
    const kiln_kernel_name *names;
    size_t printed = 0;
    for (size_t i = 0, count = list_whole(plan, 0, &names); i < count; i++)
        if (names[i].flags & KILN_KERNEL_TEMPLATE)
            print(&(struct row){.number = printed++, .name = names[i].name});
    return printed;
}

/* ---- Text ---- */

static void print_line(const struct row *row)
{
    printf("%s for %s: %s in a %s %s\n", row->name, row->arch, row->code.symbol, size_text(row->code.size).text,
           code_kind_name(row->code));
}

static void print_parameter(const kiln_parameter *parameter)
{
    const char *spelling = parameter->spelling;
    if (spelling[0])
        printf("%s", spelling);
    else
        printf("<%" PRIu32 " bytes>", parameter->size);
    bool ends_in_star = spelling[0] && spelling[strlen(spelling) - 1] == '*';
    printf("%s%s", parameter->name[0] && !ends_in_star ? " " : "", parameter->name);
}

static void print_details(const struct row *row)
{
    const kiln_code *code = &row->code;
    print_line(row);
    printf("    (%s", code->parameters ? "" : "unknown parameters");
    for (size_t i = 0; code->parameters && i < code->parameter_count; i++) {
        printf("%s", i ? ", " : "");
        print_parameter(&code->parameters[i]);
    }
    printf(")\n");
    if (code->kind == KILN_CODE_CUBIN)
        printf("    %" PRIu64 " registers, %" PRIu64 " bytes of stack and spills, %" PRIu64
               " bytes of static shared memory\n",
               code->registers, code->local_bytes, code->shared_bytes);
}

static void print_template_line(const struct row *row)
{
    printf("%s<...> is a template; name an instantiation with --kernel\n", row->name);
}

void kernel_report_text(const struct plan *plan, bool details)
{
    size_t count = print_rows(plan, details ? print_details : print_line);
    if (count + print_templates(plan, print_template_line) == 0)
        printf("the file defines no kernels\n");
    kiln_stats stats = plan_stats(plan);
    printf("%" PRIu64 " compiled, %" PRIu64 " from the stores\n", stats.compiles,
           stats.bundle_hits + stats.disk_hits + stats.remote_hits);
}

/* ---- JSON ---- */

static void print_object(const struct row *row)
{
    const kiln_code *code = &row->code;
    printf("%s{\"size\": %zu", row->number ? ", " : "", code->size);
    print_json_field("name", row->name);
    print_json_field("arch", row->arch);
    print_json_field("symbol", code->symbol);
    print_json_field("kind", code_kind_name(*code));
    printf(", \"registers\": %" PRIu64 ", \"local_bytes\": %" PRIu64 ", \"shared_bytes\": %" PRIu64
           ", \"parameters\": %s",
           code->registers, code->local_bytes, code->shared_bytes, code->parameters ? "[" : "null");
    for (size_t i = 0; code->parameters && i < code->parameter_count; i++) {
        const kiln_parameter *parameter = &code->parameters[i];
        printf("%s{\"size\": %" PRIu32 ", \"alignment\": %" PRIu32, i ? ", " : "", parameter->size,
               parameter->alignment);
        print_json_field("name", parameter->name);
        print_json_field("type", parameter->spelling);
        printf("}");
    }
    printf("%s}", code->parameters ? "]" : "");
}

static void print_template_string(const struct row *row)
{
    printf("%s", row->number ? ", " : "");
    print_json_string(row->name);
}

void kernel_report_json(const struct plan *plan, bool succeeded)
{
    printf("{\"ok\": %s, \"kernels\": [", succeeded ? "true" : "false");
    if (succeeded)
        print_rows(plan, print_object);
    if (succeeded && plan->whole) {
        printf("], \"templates\": [");
        print_templates(plan, print_template_string);
    }
    kiln_stats stats = plan_stats(plan);
    printf("], ");
    print_json_counters(&stats);
    printf("}\n");
}
