/* One call of nvJitLink, on the calling thread. */
#include "compile/compilers.h"

#include "compile/cubin_calls.h"
#include "compile/findings.h"
#include "image/elf.h"
#include "image/ready.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_OWN_OPTIONS = 4 };

struct linking {
    const struct nvjitlink *linker;
    const struct link_request *request;
    struct compile_result *result;
    struct arch arch;
    nvjitlink_job job;
    bool is_for_notes;  /* it makes PTX, of the LTO-IR alone */
    char (*labels)[32]; /* for the inputs; the job keeps pointers to them */
};

/* LTO-IR for a device newer than NVRTC was made for an older architecture, and so the result is PTX for that one. */
static struct arch output_arch(const struct link_request *request)
{
    for (size_t i = 0; i < request->input_count; i++) {
        if (request->inputs[i]->kind == KILN_CODE_LTO_IR && request->inputs[i]->arch.ptx)
            return request->inputs[i]->arch;
    }
    return request->arch;
}

/* The newest linkers report every step, which would pass for a warning. */
static size_t drop_progress_lines(char *text)
{
    char *kept = text;
    for (const char *line = text, *next; *line; line = next) {
        next = strchrnul(line, '\n');
        next += *next == '\n';
        if (strncmp(line, "INFO: ", 6) != 0)
            kept = (char *)memmove(kept, line, (size_t)(next - line)) + (next - line);
    }
    return (size_t)(kept - text);
}

static void append_log(struct linking *l, const struct nvjitlink_output *output)
{
    struct buffer *log = &l->result->log;
    size_t size = 0, start = log->size;
    if (!l->job || output->size(l->job, &size) != NVJITLINK_OK || size == 0)
        return;
    char *text = buffer_extend(log, size);
    if (!text)
        return;
    memset(text, 0, size); /* 12.0 writes no NUL */
    buffer_truncate(log, start + (output->get(l->job, text) == NVJITLINK_OK ? drop_progress_lines(text) : 0));
}

static bool reject(struct linking *l, const char *what, int error)
{
    append_log(l, &l->linker->errors);
    buffer_printf(&l->result->log, "\nnvJitLink rejected %s for %s, with error %d\n", what, arch_name(l->arch).text,
                  error);
    if (nvjitlink_warn_if_older(l->linker, l->request->toolkit, &l->result->log))
        buffer_printf(&l->result->log, "\n");
    return false;
}

static bool create_job(struct linking *l, const char **options)
{
    char arch[32];
    uint32_t count = 0;
    snprintf(arch, sizeof arch, "-arch=%s", arch_name(l->arch).text);
    /* The linker's own cache initialises CUDA. Versions that have none refuse the option, and 12.0 crashes in
     * destroying a job whose refused option came after -lto. */
    options[count++] = "-no-cache";
    for (size_t i = 0; i < l->request->option_count; i++)
        if (!string_starts_with(l->request->options[i], "-arch="))
            options[count++] = l->request->options[i];
    options[count++] = arch;
    if (l->request->lto)
        options[count++] = "-lto";
    if (l->arch.ptx)
        options[count++] = "-ptx";
    int error = l->linker->create(&l->job, count, options);
    if (error == NVJITLINK_BAD_OPTION) {
        if (l->job)
            l->linker->destroy(&l->job);
        l->job = NULL;
        error = l->linker->create(&l->job, count - 1, options + 1);
    }
    l->result->bad_option = error != NVJITLINK_OK;
    return error == NVJITLINK_OK || reject(l, "the options or the architecture", error);
}

static bool link_inputs(struct linking *l)
{
    for (size_t i = 0; i < l->request->input_count; i++) {
        const struct image *input = l->request->inputs[i];
        char *name = l->labels[i];
        if (l->is_for_notes && input->kind != KILN_CODE_LTO_IR)
            continue;
        snprintf(name, sizeof l->labels[i], "fragment %zu", i);
        size_t size = input->code_size + (input->kind == KILN_CODE_PTX);
        bool is_archive = input->kind == KILN_CODE_LIBRARY && ready_is_archive(input->code, input->code_size);
        if (ready_is_left_out_of_links(input))
            buffer_printf(&l->result->log,
                          "warning: %s has no relocatable code, so the linker leaves it out; compile it with "
                          "-rdc=true%s\n",
                          name, input->kind == KILN_CODE_CUBIN ? ", or run it alone as kiln_program_desc.code" : "");
        int error = l->linker->add(l->job, is_archive ? NVJITLINK_ARCHIVE : (int)input->kind, input->code, size, name);
        if (error != NVJITLINK_OK)
            return reject(l, name, error);
    }
    int error = l->linker->complete(l->job);
    return error == NVJITLINK_OK || reject(l, "the fragments", error);
}

static bool read_code(struct linking *l, struct buffer *code)
{
    const struct nvjitlink_output *output = l->arch.ptx ? &l->linker->ptx : &l->linker->cubin;
    size_t size = 0;
    int error = output->size(l->job, &size);
    if (error == NVJITLINK_OK && size > 0 && buffer_extend(code, size))
        error = output->get(l->job, code->data);
    if (error != NVJITLINK_OK || size == 0)
        return reject(l, "the kind of output", error);
    if (l->arch.ptx)
        buffer_truncate(code, strlen(buffer_text(code)));
    append_log(l, &l->linker->errors);
    append_log(l, &l->linker->notes);
    return true;
}

/* ---- What the kernels use ---- */

static bool tells_uses(const struct image *input)
{
    return name_table_find(&input->by_expression, USES_PREFIX, NULL) > 0;
}

/* NULL if there is none. */
static const char *ptx_of(const struct image *input)
{
    const struct name_pair *note;
    if (input->kind == KILN_CODE_PTX)
        return input->code;
    return name_table_find(&input->by_expression, PTX_NOTE, &note) ? note->value : NULL;
}

/* A function must be left out of line for its address to be taken, unless that is only in a virtual table. The other
 * banks of constants are the compiler's. Any other variable can be given one address without asking what is done with
 * it. */
static bool has_address_of_its_own(const struct elf *elf, const Elf64_Sym *symbol, const char *name)
{
    Elf64_Shdr section;
    if (symbol_is_function(symbol))
        return !string_starts_with(name, "__") && !strstr(name, "$__");
    const char *place = symbol_is_variable(symbol) ? elf_section(elf, symbol->st_shndx, &section) : NULL;
    return place && (symbol_is_virtual_table(name) || strcmp(place, ".nv.constant3") == 0);
}

static bool has_own_addresses(const struct buffer *cubin)
{
    struct elf elf;
    Elf64_Sym symbol;
    const char *name;
    for (size_t i = 0; (i > 0 || elf_open(&elf, cubin->data, cubin->size)) && elf_symbol(&elf, i, &symbol, &name); i++)
        if (name && has_address_of_its_own(&elf, &symbol, name))
            return true;
    return false;
}

/* LTO-IR tells nothing, and its PTX takes a second link. If that fails, this appends nothing. */
static bool append_ptx_of_lto_ir(const struct linking *l, const char **options, struct buffer *out)
{
    struct compile_result result = {0};
    struct linking second = {l->linker, l->request, &result, l->arch, .is_for_notes = true, .labels = l->labels};
    struct buffer ptx = {0};
    second.arch.ptx = true;
    bool linked = create_job(&second, options) && link_inputs(&second) && read_code(&second, &ptx);
    if (linked)
        buffer_printf(out, "%s\n", buffer_text(&ptx));
    out->failed |= ptx.failed;
    if (second.job)
        l->linker->destroy(&second.job);
    compile_result_free(&result);
    buffer_free(&ptx);
    return linked;
}

/* The fragments' own notes do not follow an address from one to another. They will do where there is none to follow,
 * and must where they come with no PTX. */
static bool can_keep_notes(const struct link_request *request, const struct buffer *code)
{
    bool all_have_ptx = true, any_has_variable = false;
    for (size_t i = 0; i < request->input_count; i++) {
        if (!tells_uses(request->inputs[i]))
            return false;
        all_have_ptx &= ptx_of(request->inputs[i]) != NULL;
        any_has_variable |= uses_name_variable(request->inputs[i]);
    }
    return !all_have_ptx || (!any_has_variable && !cubin_calls_use_addresses(code->data, code->size));
}

/* Ready-made PTX is read too, but is not trusted to show every use of a variable. */
static kiln_status find_uses(const struct linking *l, const char **options, const struct buffer *code,
                             struct buffer *notes)
{
    struct buffer ptx = {0};
    bool is_whole = true, has_lto_ir = false;
    if (l->arch.ptx)
        return uses_find(code->data, false, notes);
    for (size_t i = 0; i < l->request->input_count; i++) {
        const struct image *input = l->request->inputs[i];
        has_lto_ir |= input->kind == KILN_CODE_LTO_IR;
        is_whole &= input->kind == KILN_CODE_LTO_IR || (ptx_of(input) && tells_uses(input));
        if (ptx_of(input))
            buffer_printf(&ptx, "%s\n", ptx_of(input));
    }
    if (has_lto_ir)
        is_whole &= has_own_addresses(code) && append_ptx_of_lto_ir(l, options, &ptx);
    enum coverage coverage = is_whole ? COVERS_ALL : has_lto_ir ? COVERS_PART_BEFORE_LTO : COVERS_PART;
    kiln_status status = ptx.failed ? FAIL_NO_MEMORY() : uses_find_in_link(code, buffer_text(&ptx), coverage, notes);
    buffer_free(&ptx);
    return status;
}

/* ---- The whole ---- */

static void gather_names(const struct link_request *request, bool with_uses, struct buffer *names)
{
    for (size_t i = 0; i < request->input_count; i++) {
        const struct image *input = request->inputs[i];
        for (size_t j = 0; j < image_names_and_notes(input); j++) {
            const char *key = input->names[j].expression;
            if (strcmp(key, PTX_NOTE) != 0 && (with_uses || !string_starts_with(key, USES_PREFIX)))
                buffer_append(names, &input->names[j], sizeof *input->names);
        }
    }
}

static kiln_status make_image(struct linking *l, const char **options, const struct buffer *code)
{
    struct buffer names = {0}, notes = {0};
    struct image contents = {.kind = l->arch.ptx ? KILN_CODE_PTX : KILN_CODE_CUBIN,
                             .arch = l->arch,
                             .code = code->data,
                             .code_size = code->size,
                             .log = l->result->log.data};
    bool keeps_notes = !l->arch.ptx && can_keep_notes(l->request, code);
    gather_names(l->request, keeps_notes, &names);
    kiln_status status = keeps_notes ? KILN_OK : find_uses(l, options, code, &notes);
    if (status == KILN_OK)
        status = uses_make_image(contents, &names, &notes, &l->result->image);
    buffer_free(&names);
    buffer_free(&notes);
    return status;
}

static kiln_status run(struct linking *l, const char **options, struct buffer *code)
{
    struct buffer *log = &l->result->log;
    const char *duplicate;
    for (size_t i = 0; i < l->request->input_count; i++)
        buffer_printf(log, "%s", l->request->inputs[i]->log);
    if (l->arch.ptx && !l->request->lto) {
        l->result->bad_option = true;
        buffer_printf(log, "a plain link cannot make PTX; name a real architecture, or set KILN_LINK_LTO\n");
        return buffer_status(log);
    }
    TRY(find_duplicate(l->request, &duplicate));
    if (duplicate) {
        buffer_printf(log, "error: more than one fragment defines %s; keep one, or make it inline\n", duplicate);
        return buffer_status(log);
    }
    bool linked = create_job(l, options) && link_inputs(l) && read_code(l, code);
    TRY(buffer_status(log));
    TRY(buffer_status(code));
    return linked ? make_image(l, options, code) : KILN_OK;
}

kiln_status run_nvjitlink(const struct nvjitlink *linker, const struct link_request *request,
                          struct compile_result *result)
{
    struct linking l = {.linker = linker, .request = request, .result = result, .arch = output_arch(request)};
    struct buffer code = {0};
    const char **options = calloc(request->option_count + MAX_OWN_OPTIONS, sizeof *options);
    l.labels = calloc(request->input_count + 1, sizeof *l.labels);
    kiln_status status = options && l.labels ? run(&l, options, &code) : FAIL_NO_MEMORY();
    if (l.job)
        linker->destroy(&l.job);
    buffer_free(&code);
    free(l.labels);
    free(options);
    return status;
}
