/* One call of NVRTC, on the calling thread. */
#include "compile/compilers.h"

#include "compile/batch_check.h"
#include "compile/field_probe.h"
#include "compile/findings.h"
#include "compile/pch_heap.h"
#include "compile/probe.h"
#include "image/parameters.h"
#include "text/directives.h"
#include "text/nvrtc_log.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_OWN_OPTIONS = 16, MAX_ARCHS = 128 };

struct nvrtc_call {
    const struct nvrtc *nvrtc;
    const struct compile_request *request;
    struct compile_result *result;
    struct arch arch;
    nvrtc_program program;
    struct file_hooks hooks;
    struct probe probe;
    bool probe_harms;
};

static kiln_status check(const struct nvrtc_call *t, int result)
{
    if (result == NVRTC_OK)
        return KILN_OK;
    return FAIL(result == NVRTC_NO_MEMORY ? KILN_ERROR_NO_MEMORY : KILN_ERROR_COMPILE, "NVRTC failed on %s: %s\n%s",
                t->request->input->name, t->nvrtc->error_string(result), buffer_text(&t->result->log));
}

/* A device that NVRTC does not know gets PTX for the newest before it. False, with a log, if it is older than all. */
static bool choose_arch(struct nvrtc_call *t)
{
    struct arch wanted = t->arch = t->request->arch;
    uint32_t version = t->request->toolkit->version;
    int count = 0, known[MAX_ARCHS], best = 0;
    if (t->nvrtc->arch_count(&count) != NVRTC_OK || count < 1 || count > MAX_ARCHS ||
        t->nvrtc->archs(known) != NVRTC_OK)
        return true;
    for (int i = 0; i < count; i++) {
        if (known[i] <= wanted.sm && known[i] > best)
            best = known[i];
    }
    if (best == 0) {
        t->result->bad_option = true;
        buffer_printf(
            &t->result->log, "sm_%u is too old for NVRTC %u.%u, whose oldest architecture is sm_%d; %s\n", wanted.sm,
            VERSION_PARTS(version), known[0],
            wanted.sm >= OLDEST_SM_OF_NVRTC_12
                ? "install the NVRTC of CUDA 12, such as the wheel nvidia-cuda-nvrtc-cu12, and name it in KILN_NVRTC"
                : "kiln needs a newer GPU");
    } else if (best != wanted.sm) {
        t->arch = (struct arch){.sm = (uint16_t)best, .suffix = 'f', .ptx = true};
        if (wanted.suffix != 'f' || version < NVRTC_WITH_FAMILIES || !arch_serves(t->arch, wanted))
            t->arch.suffix = 0;
    }
    return best != 0;
}

static int is_cancelled(void *request, void *unused)
{
    (void)unused;
    const atomic_bool *cancelled = ((const struct compile_request *)request)->cancelled;
    return cancelled && *cancelled;
}

static kiln_status create_program(struct nvrtc_call *t)
{
    const struct compile_input *input = t->request->input;
    struct buffer named = {0};
    const char *text = t->request->pch.role == PCH_NONE ? input->text : t->request->pch.text;
    /* Where NVRTC knows the text by a made-up path, a #line gives it its name back. */
    if (input->path && t->request->pch.role == PCH_NONE)
        directives_put_line(&named, 1, input->name);
    if (named.size > 0 || t->probe.count > 0)
        buffer_append(&named, text, strlen(text));
    if (t->probe.count > 0)
        buffer_append(&named, t->probe.text.data, t->probe.text.size);
    const char **texts = named.failed ? NULL : calloc(2 * input->header_count + 1, sizeof *texts);
    if (!texts) {
        buffer_free(&named);
        return FAIL_NO_MEMORY();
    }
    const char **names = texts + input->header_count;
    for (size_t i = 0; i < input->header_count; i++) {
        texts[i] = input->headers[i].text;
        names[i] = input->headers[i].name;
    }
    int result = t->nvrtc->create(&t->program, named.data ? named.data : text, t->hooks.main_path,
                                  (int)input->header_count, texts, names);
    buffer_free(&named);
    free(texts);
    for (size_t i = 0; i < t->request->name_count && result == NVRTC_OK; i++)
        result = t->nvrtc->add_name(t->program, t->request->names[i]);
    FOR_EACH_QUESTION (&t->probe, key, expression)
        if (result == NVRTC_OK)
            result = t->nvrtc->add_name(t->program, expression);
    if (result == NVRTC_OK && t->nvrtc->set_flow_callback)
        result = t->nvrtc->set_flow_callback(t->program, is_cancelled, (void *)t->request);
    return check(t, result);
}

/* Seeds the names of internal symbols: the same on every host, and different for fragments that are linked together. */
static uint32_t seed_of(const struct compile_input *input)
{
    struct hasher hasher;
    hasher_start(&hasher, "seed");
    hasher_string(&hasher, input->text);
    hasher_hash(&hasher, input->seed);
    return (uint32_t)hasher_finish(&hasher).low >> 1;
}

/* NVRTC refuses most options that are given twice. */
static void add_unless_given(const char **options, int *count, const char *option)
{
    const char *name = option + strspn(option, "-");
    for (int i = 0; i < *count; i++) {
        if (strncmp(options[i] + strspn(options[i], "-"), name, strcspn(name, "=")) == 0)
            return;
    }
    options[(*count)++] = option;
}

/* NVRTC 13 goes on applying --restrict to every later compile of the process, unless it is turned off. */
static void undo_earlier_restrict(const char **options, int *count)
{
    static const char *const off[] = {"-Xnvvm=-Xopt", "-Xnvvm=-nvptx-kernel-params-restrict=0", "-Xnvvm=-Xllc",
                                      "-Xnvvm=-nvptx-kernel-params-restrict=0"};
    static atomic_bool was_given;
    for (int i = 0; i < *count; i++) {
        if (strcmp(options[i] + strspn(options[i], "-"), "restrict") == 0) {
            was_given = true;
            return;
        }
    }
    for (size_t i = 0; was_given && i < sizeof off / sizeof off[0]; i++)
        options[(*count)++] = off[i];
}

struct own_options {
    char arch[32], seed[32];
};

static void add_own_options(const struct nvrtc_call *t, struct own_options *own, const char **options, int *count)
{
    const struct compile_request *request = t->request;
    snprintf(own->arch, sizeof own->arch, "-arch=%s", arch_name(t->arch).text);
    snprintf(own->seed, sizeof own->seed, "--frandom-seed=%u", seed_of(request->input));

    undo_earlier_restrict(options, count);
    options[(*count)++] = own->arch;
    add_unless_given(options, count, "-modify-stack-limit=false");
    if (request->output != OUTPUT_MODULE)
        add_unless_given(options, count, request->output == OUTPUT_LTO_IR ? "-dlto" : "-rdc=true");
    if (request->batch)
        options[(*count)++] = BATCH_CHECK_OPTION;
    /* NVRTC's own cache initialises CUDA. */
    if (request->toolkit->version >= NVRTC_WITH_NO_CACHE)
        add_unless_given(options, count, "--no-cache");
    if (request->toolkit->version >= NVRTC_WITH_SEED)
        add_unless_given(options, count, own->seed);
    if (request->pch.role != PCH_NONE) {
        options[(*count)++] = request->pch.role == PCH_MAKE ? "--create-pch=" PCH_PATH : "--use-pch=" PCH_PATH;
        options[(*count)++] = "--pch-messages=false";
        /* Else the header's templates miss the overloads and specialisations that follow it. */
        options[(*count)++] = "--instantiate-templates-in-pch=false";
    }
}

/* *verdict gets NVRTC's own result. */
static kiln_status run_compiler(struct nvrtc_call *t, int *verdict)
{
    const struct compile_input *input = t->request->input;
    const char **options = calloc(input->option_count + MAX_OWN_OPTIONS, sizeof *options);
    struct own_options own;
    int count = 0;
    if (!options)
        return FAIL_NO_MEMORY();
    if (input->watched)
        options[count++] = "--pre-include=" CANARY_PATH;
    for (size_t i = 0; i < input->option_count; i++) {
        if (input->options[i].min_sm <= t->arch.sm)
            options[count++] = input->options[i].text;
    }
    add_own_options(t, &own, options, &count);
    if (input->watched)
        file_hooks_begin(&t->hooks);
    *verdict = t->nvrtc->compile(t->program, count, options);
    file_hooks_end(&t->hooks);
    free(options);
    return t->hooks.failed ? FAIL_NO_MEMORY() : KILN_OK;
}

static kiln_status read_output(struct nvrtc_call *t, const struct nvrtc_output *output, bool text, struct buffer *out)
{
    size_t size = 0;
    TRY(check(t, output->size(t->program, &size)));
    char *data = buffer_extend(out, size);
    TRY(buffer_status(out));
    TRY(check(t, size ? output->get(t->program, data) : NVRTC_OK));
    if (text)
        buffer_truncate(out, strlen(out->data));
    return KILN_OK;
}

/* With the warnings of the precompiled header, and with the text's name in place of its made-up path. */
static kiln_status read_log(struct nvrtc_call *t)
{
    const struct compile_input *input = t->request->input;
    struct buffer raw = {0}, *log = &t->result->log;
    kiln_status status = read_output(t, &t->nvrtc->log, true, &raw);
    const char *rest = buffer_text(&raw);
    buffer_printf(log, "%s", t->request->pch.log ? t->request->pch.log : "");
    for (const char *path; input->path && (path = strstr(rest, input->path)); rest = path + strlen(input->path)) {
        buffer_append(log, rest, (size_t)(path - rest));
        buffer_append(log, input->name, strlen(input->name));
    }
    buffer_append(log, rest, strlen(rest));
    buffer_free(&raw);
    return status == KILN_OK ? buffer_status(log) : status;
}

static kiln_status report_on_pch(struct nvrtc_call *t, int verdict)
{
    struct pch_report *report = &t->result->pch;
    if (t->request->pch.role == PCH_USE) {
        /* If NVRTC cannot use the header, it starts from the top. A catastrophe may be the header's doing. */
        report->served =
            !t->hooks.read_canary && (verdict == NVRTC_OK || !nvrtc_log_is_catastrophe(buffer_text(&t->result->log)));
        return KILN_OK;
    }
    int status = t->nvrtc->pch_status(t->program);
    size_t heap_size = t->request->pch.heap_size;
    if (status == NVRTC_PCH_HEAP_EXHAUSTED)
        TRY(check(t, t->nvrtc->pch_heap_required(t->program, &heap_size)));
    *report = (struct pch_report){.served = status == NVRTC_OK, .heap_size = heap_size};
    return KILN_OK;
}

static void add_name(struct buffer *names, const char *expression, const char *symbol)
{
    buffer_append(names, &(struct lowered_name){expression, symbol}, sizeof(struct lowered_name));
}

static kiln_status list_names(struct nvrtc_call *t, struct buffer *notes, struct buffer *names)
{
    const char *symbol;
    for (size_t i = 0; i < t->request->name_count; i++) {
        TRY(check(t, t->nvrtc->lowered_name(t->program, t->request->names[i], &symbol)));
        add_name(names, t->request->names[i], symbol);
    }
    FOR_EACH_QUESTION (&t->probe, key, expression) {
        if (t->nvrtc->lowered_name(t->program, expression, &symbol) != NVRTC_OK || !parameters_is_signature(symbol))
            continue;
        buffer_append(notes, key, strlen(key) + 1);
        if (string_starts_with(key, FIELDS_PREFIX) || string_starts_with(key, LAYOUT_PREFIX))
            field_probe_note(symbol, t->request->input->field_names, notes);
        else
            buffer_printf(notes, "%s", symbol);
        buffer_append(notes, "", 1);
    }
    TRY(buffer_status(notes));
    for (const char *key = buffer_text(notes); *key; key = symbol + strlen(symbol) + 1)
        add_name(names, key, symbol = key + strlen(key) + 1);
    return buffer_status(names);
}

/* LTO-IR comes with no PTX. */
static kiln_status find_uses(struct nvrtc_call *t, uint32_t kind, const struct buffer *code, struct buffer *uses)
{
    struct buffer own = {0};
    kiln_status status = kind == KILN_CODE_CUBIN ? read_output(t, &t->nvrtc->ptx, true, &own) : KILN_OK;
    const struct buffer *ptx = kind == KILN_CODE_PTX ? code : &own;
    if (status == KILN_OK && ptx->size > 0)
        status = uses_find(ptx->data, t->request->output != OUTPUT_MODULE, uses);
    if (own.size > 0 && t->request->output != OUTPUT_MODULE)
        buffer_printf(uses, PTX_NOTE "%c%s%c", '\0', own.data, '\0');
    buffer_free(&own);
    return status;
}

static kiln_status make_image(struct nvrtc_call *t, uint32_t kind, const struct buffer *code)
{
    struct buffer notes = {0}, names = {0};
    kiln_status status = find_uses(t, kind, code, &notes);
    if (status == KILN_OK)
        status = list_names(t, &notes, &names);
    if (status == KILN_OK)
        status = image_create(&(struct image){.kind = kind,
                                              .arch = t->arch,
                                              .code = code->data,
                                              .code_size = code->size,
                                              .log = t->result->log.data,
                                              .names = (const struct lowered_name *)names.data,
                                              .name_count = names.size / sizeof(struct lowered_name)},
                              &t->result->image);
    buffer_free(&notes);
    buffer_free(&names);
    return status;
}

static kiln_status collect_image(struct nvrtc_call *t)
{
    bool lto = t->request->output == OUTPUT_LTO_IR, ptx = !lto && t->arch.ptx;
    struct buffer code = {0};
    kiln_status status = read_output(t, lto ? &t->nvrtc->lto_ir : ptx ? &t->nvrtc->ptx : &t->nvrtc->cubin, ptx, &code);
    if (status == KILN_OK && code.size == 0) {
        t->result->bad_option = true;
        buffer_printf(&t->result->log, "NVRTC made no code; remove the option that changes its kind of output\n");
        status = buffer_status(&t->result->log);
    } else if (status == KILN_OK) {
        status = make_image(t, lto ? KILN_CODE_LTO_IR : ptx ? KILN_CODE_PTX : KILN_CODE_CUBIN, &code);
    }
    buffer_free(&code);
    return status;
}

static kiln_status check_batch(struct nvrtc_call *t, bool compiled)
{
    struct buffer ptx = {0};
    kiln_status status = compiled && t->request->batch ? read_output(t, &t->nvrtc->ptx, true, &ptx) : KILN_OK;
    if (status == KILN_OK)
        status = batch_check_output(t->request, t->arch, buffer_text(&ptx), t->result);
    buffer_free(&ptx);
    return status;
}

static kiln_status call_nvrtc(struct nvrtc_call *t, int *verdict)
{
    if (t->hooks.pch.heap)
        pch_heap_place(t->hooks.pch.heap, t->request->pch.heap_size, t->hooks.pch.file);
    if (t->request->pch.role != PCH_NONE)
        TRY(check(t, t->nvrtc->set_pch_heap_size(t->request->pch.heap_size)));
    TRY(create_program(t));
    TRY(run_compiler(t, verdict));
    if (is_cancelled((void *)t->request, NULL))
        return FAIL(KILN_ERROR_CANCELLED, "the build of %s was cancelled", t->request->input->name);
    return read_log(t);
}

static void start_again(struct nvrtc_call *t, const struct file_hooks *fresh)
{
    probe_free(&t->probe);
    t->nvrtc->destroy(&t->program);
    t->program = NULL;
    t->hooks = *fresh;
    buffer_truncate(&t->result->log, 0);
}

/* Where the probe may have had a part in the verdict or the log, a compile with less of it has the last word. */
static kiln_status call_with_probe(struct nvrtc_call *t, const char *overlooked, int *verdict)
{
    const struct file_hooks fresh = t->hooks;
    for (enum probe_fields most = FIELDS_OF_VARIABLES_TOO;; most--) {
        TRY(probe_prepare(t->request, overlooked, most, &t->probe));
        TRY(call_nvrtc(t, verdict));
        t->probe_harms =
            t->probe.count > 0 && probe_may_have_harmed(*verdict == NVRTC_OK, buffer_text(&t->result->log));
        if (!t->probe_harms)
            return KILN_OK;
        most = t->probe.fields;
        start_again(t, &fresh);
        if (most == FIELDS_OF_NOTHING)
            return call_nvrtc(t, verdict);
    }
}

static kiln_status run_once(struct nvrtc_call *t, const char *overlooked)
{
    int verdict;
    TRY(call_with_probe(t, overlooked, &verdict));
    TRY(check_batch(t, verdict == NVRTC_OK));
    if (t->request->pch.role != PCH_NONE)
        TRY(report_on_pch(t, verdict));
    t->result->unwatched =
        verdict == NVRTC_REJECTED && strstr(buffer_text(&t->result->log), LOG_MISSING_FILE(CANARY_PATH));
    t->result->bad_option = verdict == NVRTC_BAD_OPTION;
    if (verdict == NVRTC_BAD_OPTION || verdict == NVRTC_REJECTED)
        return KILN_OK;
    TRY(check(t, verdict));
    return collect_image(t);
}

/* The image may show kernels that the reading could not see, as from a macro with several definitions. Only the
 * module of the plain kernels has use for their types. */
static kiln_status run(struct nvrtc_call *t)
{
    const struct file_hooks fresh = t->hooks;
    struct buffer overlooked = {0};
    TRY(run_once(t, ""));
    if (!t->result->image || t->probe_harms || !t->request->has_plain_kernels || !probe_can_ask(t->request))
        return KILN_OK;
    kiln_status status = probe_list_overlooked(&t->probe, t->result->image, &overlooked);
    if (status == KILN_OK && overlooked.size > 0) {
        struct image *first = t->result->image;
        t->result->image = NULL;
        start_again(t, &fresh);
        status = run_once(t, overlooked.data);
        bool is_worse = t->result->image && t->probe_harms;
        image_release(is_worse ? t->result->image : first);
        t->result->image = is_worse ? first : t->result->image;
    }
    buffer_free(&overlooked);
    return status;
}

kiln_status run_nvrtc(const struct nvrtc *nvrtc, const struct compile_request *request, struct file_server server,
                      struct pch_place pch, struct compile_result *result)
{
    const struct compile_input *input = request->input;
    struct nvrtc_call t = {
        .hooks = {.server = server, .main_path = input->path ? input->path : input->name, .pch = pch},
        .nvrtc = nvrtc,
        .request = request,
        .result = result};
    kiln_status status = choose_arch(&t) ? run(&t) : buffer_status(&result->log);
    if (t.program)
        nvrtc->destroy(&t.program);
    probe_free(&t.probe);
    return status;
}
