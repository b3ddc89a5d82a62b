#include "compile/batch_check.h"

#include "base/table.h"
#include "compile/findings.h"

#include <ctype.h>
#include <string.h>

/* ---- The request ---- */

enum { FIRST_SM_THAT_CALLS_BUILT_INS = 100 };

/* Whether an option begins with one of the names, which end with NULL. */
static bool has_option(const struct compile_input *input, const char *const *names)
{
    for (; *names; names++)
        for (const struct input_option *option = input->options; option < input->options + input->option_count;
             option++)
            if (option->text[0] == '-' && string_starts_with(option->text + strspn(option->text, "-"), *names))
                return true;
    return false;
}

static const char *const remark_options[] = {"opt-info", "optimization-info", NULL};
/* These change which optimisations run, or in what order. */
static const char *const pipeline_options[] = {
    "G", "device-debug", "Ofc", "Ofast-compile", "ewp", "extensible-whole", "Xnvvm", "split-compile", NULL};

/* NVRTC gives each name a line of its own, so a line number in a name depends on the names before it.
 * The reading looks for __LINE__. */
static bool uses_builtin_line(const char *text)
{
    return strstr(text, "__builtin_LINE");
}

enum split_reason batch_check_request(const struct compile_request *request)
{
    const struct compile_input *input = request->input;
    if (has_option(input, remark_options) || has_option(input, pipeline_options))
        return SPLIT_FOR_OPTION;
    if (input->is_stateful)
        return SPLIT_FOR_STATE;
    if (input->shared_call == SHARED_CALL)
        return SPLIT_FOR_CALL;
    if (input->shared_call == SHARED_HELPER ||
        (input->shared_call == SHARED_BUILT_IN && request->arch.sm >= FIRST_SM_THAT_CALLS_BUILT_INS))
        return SPLIT_FOR_HELPER;
    bool line_number = input->names_use_line || uses_builtin_line(input->text);
    for (size_t i = 0; i < input->option_count; i++)
        line_number |= uses_builtin_line(input->options[i].text);
    for (size_t i = 0; i < request->name_count; i++)
        line_number |= uses_builtin_line(request->names[i]);
    return line_number ? SPLIT_FOR_LINE_NUMBER : SPLIT_NOT_NEEDED;
}

/* ---- The PTX ---- */

struct span {
    const char *text;
    size_t size;
};

/* The module's variables in one state space. NVRTC declares them before the first kernel. */
struct space {
    size_t count;
    bool all_plain; /* each has a C name, so no instantiation brought it in */
    bool has_local; /* one is a function's static */
};

static bool is_name_character(char c)
{
    return isalnum((unsigned char)c) || c == '_' || c == '$';
}

static const char *next_line(const char *line)
{
    line += strcspn(line, "\n");
    return line + strspn(line, "\n\t ");
}

/* A declaration is directives and their numbers, then the name. */
static struct span declared_name(const char *line)
{
    while (line[0] == '.' || isdigit((unsigned char)line[0])) {
        line += strcspn(line, " \t\n");
        line += strspn(line, " \t");
    }
    return (struct span){line, strcspn(line, "([; \t\n")};
}

static bool declares(const char *line, const char *directive)
{
    return line[0] == '.' && memmem(line, (size_t)(declared_name(line).text - line), directive, strlen(directive));
}

static bool mentions(struct span code, struct span name)
{
    const char *end = code.text + code.size;
    for (const char *at = code.text + 1; (at = memmem(at, (size_t)(end - at), name.text, name.size)); at++)
        if (!is_name_character(at[-1]) && !strchr("%.", at[-1]) && !is_name_character(at[name.size]))
            return true;
    return false;
}

/* From a kernel's declaration to the next one's. */
static struct span kernel_at(const char *line)
{
    const char *end = next_line(line);
    while (*end && !declares(end, ".entry "))
        end = next_line(end);
    return (struct span){line, (size_t)(end - line)};
}

/* A kernel's code holds the offsets of the variables that it uses, among all those of their space. An instantiation
 * may bring variables in, which moves the others. The optimiser also folds a function's static that nobody writes. */
static bool uses_variable_that_others_affect(const char *ptx, struct span kernels, const char *directive)
{
    struct space space = {.all_plain = true};
    for (const char *line = ptx; line < kernels.text; line = next_line(line)) {
        if (!declares(line, directive))
            continue;
        const char *name = declared_name(line).text;
        space.count++;
        space.all_plain &= isalpha((unsigned char)name[0]) != 0;
        space.has_local |= string_starts_with(name, "_ZZ");
    }
    if (space.all_plain || (space.count == 1 && !space.has_local))
        return false;
    for (const char *line = ptx; line < kernels.text; line = next_line(line))
        if (declares(line, directive) && mentions(kernels, declared_name(line)))
            return true;
    return false;
}

/* A static of the kernel _Z1kILi1EEvPi is named _ZZ1kILi1EEvPiE1s. A kernel with a C name is in every batch alike. */
static bool is_own_variable(struct span kernel, const char *variable)
{
    return string_starts_with(variable, "_ZZ") &&
           (!string_starts_with(kernel.text, "_Z") || strncmp(variable + 3, kernel.text + 2, kernel.size - 2) == 0);
}

/* Static shared memory must be declared in the kernel itself. One dynamic array pads every kernel's static part, and
 * takes its alignment from any one instantiation, so all kernels must use it, and nothing else. */
static bool has_shared_memory_in_common(const char *ptx, struct span kernels)
{
    struct span dynamic = {0};
    for (const char *line = ptx; line < kernels.text; line = next_line(line)) {
        if (!declares(line, ".shared "))
            continue;
        if (dynamic.text || !string_starts_with(line, ".extern .shared .align 16 "))
            return true;
        dynamic = declared_name(line);
    }
    for (struct span kernel = kernel_at(kernels.text); *kernel.text; kernel = kernel_at(kernel.text + kernel.size)) {
        struct span name = declared_name(kernel.text);
        if (dynamic.text && !mentions(kernel, dynamic))
            return true;
        for (const char *line = kernel.text; line < kernel.text + kernel.size; line = next_line(line))
            if (declares(line, ".shared ") && (dynamic.text || !is_own_variable(name, declared_name(line).text)))
                return true;
    }
    return false;
}

static enum split_reason check_ptx(const char *ptx)
{
    struct span kernels = {0};
    for (const char *line = ptx; *line; line = next_line(line)) {
        if (declares(line, ".func"))
            return SPLIT_FOR_CALL;
        if (!kernels.text && declares(line, ".entry "))
            kernels = (struct span){line, strlen(line)};
    }
    if (strstr(ptx, ".callprototype"))
        return SPLIT_FOR_CALL;
    if (!kernels.text)
        return SPLIT_NOT_NEEDED;
    if (has_shared_memory_in_common(ptx, kernels))
        return SPLIT_FOR_SHARED_MEMORY;
    if (uses_variable_that_others_affect(ptx, kernels, ".global ") ||
        uses_variable_that_others_affect(ptx, kernels, ".const "))
        return SPLIT_FOR_VARIABLE;
    return SPLIT_NOT_NEEDED;
}

kiln_status batch_check_output(const struct compile_request *request, struct arch built_for, const char *ptx,
                               struct compile_result *result)
{
    bool shares_helper = true;
    if (!has_option(request->input, remark_options))
        TRY(inlining_take_remarks(&result->log, &shares_helper));
    if (!ptx[0])
        return KILN_OK;
    result->must_split = built_for.ptx ? SPLIT_FOR_PTX : check_ptx(ptx);
    if (!result->must_split && shares_helper)
        result->must_split = SPLIT_FOR_HELPER;
    return KILN_OK;
}

const char *split_reason_text(enum split_reason reason)
{
    static const char *const texts[] = {
        [SPLIT_FOR_PTX] = "the driver would reject all of their PTX for an error in one",
        [SPLIT_FOR_OPTION] = "an option changes how NVRTC optimises",
        [SPLIT_FOR_LINE_NUMBER] = "a name may depend on __LINE__",
        [SPLIT_FOR_STATE] = "a class defines a friend, through which one instantiation can change the next",
        [SPLIT_FOR_CALL] = "a function was not inlined",
        [SPLIT_FOR_HELPER] = "they call the same device function",
        [SPLIT_FOR_SHARED_MEMORY] = "their shared memory is laid out together",
        [SPLIT_FOR_VARIABLE] = "they use a variable that another instantiation can move or change",
    };
    return reason > SPLIT_NOT_NEEDED && reason < COUNT_OF(texts) ? texts[reason] : "";
}
