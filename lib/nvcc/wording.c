#include "nvcc/wording.h"

#include "base/table.h"
#include "text/nvrtc_log.h"

/* The prelude has these three. The first is in the warning that NVRTC gives where device code uses a host function. */
#define HOST_FUNCTION_MARK "it is a host function"
/* Nothing defines this function. Device code calls it if it runs a constexpr host function without leave. */
#define NOT_RELAXED_MARK "__kiln_needs_relaxed_constexpr"
/* Nor this one, which a host function calls if it has kept its body. */
#define HOST_BODY_MARK "__kiln_calls_host_function"

/* ---- Calls of host functions ---- */

/* NVRTC can only warn where a host function is used. It is ptxas that fails, and that names no line. */
static void reword_host_calls(struct buffer *log)
{
    static const char tail[] = LOG_DEPRECATED(HOST_FUNCTION_MARK);
    struct buffer out = {0};
    for (const char *line = buffer_text(log), *end; *line; line = end) {
        size_t size = strcspn(line, "\n"), next_size = line[size] ? strcspn(line + size + 1, "\n") + 1 : 0;
        const char *mark = memmem(line, size, tail, strlen(tail));
        if (memmem(line + size, next_size, LOG_CONTINUATION, strlen(LOG_CONTINUATION)) &&
            memmem(line + size, next_size, tail, strlen(tail))) {
            mark = line + size;
            size += next_size;
        }
        const char *start = mark ? memmem(line, (size_t)(mark - line), LOG_WARNING, strlen(LOG_WARNING)) : NULL;
        const char *subject = start ? memchr(start + 2, ':', (size_t)(mark - start - 2)) : NULL;
        end = line + size + (line[size] == '\n');
        if (subject)
            buffer_printf(&out, "%.*s): error%.*s is a host function, which device code cannot call\n",
                          (int)(start - line), line, (int)(mark - subject), subject);
        else if (memmem(line, size, NOT_RELAXED_MARK, strlen(NOT_RELAXED_MARK)))
            buffer_printf(
                &out, "error: device code calls a constexpr host function; add the option --expt-relaxed-constexpr\n");
        else if (memmem(line, size, HOST_BODY_MARK, strlen(HOST_BODY_MARK)))
            buffer_printf(&out, "error: device code calls a host function whose return type is auto\n");
        else
            buffer_append(&out, line, (size_t)(end - line));
    }
    buffer_free(log);
    *log = out;
}

/* The warning may be for a use that makes no code, as in sizeof. PTX shows that, by declaring no such function. */
static bool ptx_may_call(const char *ptx, const char *warning)
{
    const char *name = strstr(warning, LOG_FUNCTION), *end = name ? strchr(name, '"') + 1 : NULL;
    for (name = end; end && *end && !strchr("(<\"", *end); end++)
        name = strchr(":~", *end) ? end + 1 : name;
    bool is_plain = name && name < end && !string_starts_with(name, "operator") && *end != '<';
    for (const char *at = ptx; (at = strstr(at, ".extern .func")); at++)
        if (memmem(at, strcspn(at, ";"), is_plain ? name : "_Z", is_plain ? (size_t)(end - name) : 2) &&
            !memmem(at, strcspn(at, ";"), " vprintf", strlen(" vprintf")))
            return true;
    return false;
}

bool wording_finds_host_call(const void *code, size_t size, struct buffer *log)
{
    static const char *const marks[] = {NOT_RELAXED_MARK, HOST_BODY_MARK};
    for (size_t i = 0; i < COUNT_OF(marks); i++) {
        if (memmem(code, size, marks[i], strlen(marks[i]))) {
            buffer_printf(log, "%s\n", marks[i]);
            return true;
        }
    }
    bool is_ptx = strnlen(code, size) == size;
    for (const char *text = buffer_text(log), *mark = text; (mark = strstr(mark, HOST_FUNCTION_MARK)); mark++) {
        const char *line = memrchr(text, '\n', (size_t)(mark - text));
        line = line ? line : text;
        if (!is_ptx ||
            ptx_may_call(code, memmem(line, (size_t)(mark - line), LOG_FUNCTION, strlen(LOG_FUNCTION)) ? line : ""))
            return true;
    }
    return false;
}

/* ---- Constructs that are refused by name ---- */

static const struct {
    const char *name, *sentence;
} refusals[] = {
    {"statement_expression", "NVRTC has no statement expressions, as in ({ ... }); write a lambda or a function"},
    {"flexible_array", "NVRTC has no flexible array members; give the array a size"},
    {"omitted_operand", "NVRTC has no ?: without its middle operand; write that out"},
    {"designator", "NVRTC has designated initialisers only from -std=c++20 on"},
    {"vector_size", "NVRTC has no attribute vector_size; use a type such as float4"},
    {"compiler_version", "kiln cannot know the version of the host's compiler or C library"},
    {"attribute_after_class", "NVRTC would ignore this attribute, and lay the class out otherwise than the host does; "
                              "put it straight after the word struct"},
    {"several_alignments", "the host and NVRTC choose differently among several alignments; give only one"},
    {"bit_field", "NVRTC would place this bit-field otherwise than the host does"},
};

static void reword_refusals(struct buffer *log)
{
    static const char start[] = LOG_UNDEFINED("__kiln_refuses_");
    struct buffer out = {0};
    const char *rest = buffer_text(log);
    for (const char *found; (found = strstr(rest, start)); rest = strchrnul(found, '\n')) {
        size_t i = 0;
        while (i < COUNT_OF(refusals) && !string_starts_with(found + strlen(start), refusals[i].name))
            i++;
        buffer_append(&out, rest, (size_t)((i < COUNT_OF(refusals) ? found : strchrnul(found, '\n')) - rest));
        buffer_printf(&out, "%s", i < COUNT_OF(refusals) ? refusals[i].sentence : "");
    }
    buffer_append(&out, rest, strlen(rest));
    out.failed |= log->failed;
    buffer_free(log);
    *log = out;
}

/* doubts.c puts its sentence in a condition. NVRTC has two errors for that, each with the line and a caret. */
static void reword_doubts(struct buffer *log)
{
    static const char mark[] = "if kiln(\"";
    struct buffer out = {0};
    const char *rest = buffer_text(log);
    for (const char *error; (error = strstr(rest, LOG_ERROR ": "));) {
        const char *quoted = strchrnul(error, '\n'), *quoted_end = strchrnul(quoted + (*quoted != '\0'), '\n');
        const char *sentence = memmem(quoted, (size_t)(quoted_end - quoted), mark, strlen(mark));
        const char *start = memrchr(rest, '\n', (size_t)(error - rest)), *caret = strchr(quoted_end, '^');
        if (!sentence || !caret) {
            buffer_append(&out, rest, (size_t)(quoted - rest));
            rest = quoted;
            continue;
        }
        sentence += strlen(mark);
        if (string_starts_with(error, LOG_CALL_IN_CONDITION))
            buffer_printf(&out, "%.*s): error: %.*s", (int)(error - rest), rest, (int)strcspn(sentence, "\""),
                          sentence);
        else if (start)
            buffer_append(&out, rest, (size_t)(start - rest) - (start > rest && start[-1] == '\n'));
        rest = caret + 1;
    }
    buffer_append(&out, rest, strlen(rest));
    out.failed |= log->failed;
    buffer_free(log);
    *log = out;
}

static const struct {
    const char *sign, *other_sign, *advice;
} notes[] = {
    {LOG_OF_CUB_DEVICE_CLASS,
     "CUB's Device classes launch kernels. Within a kernel, use CUB's Block and Warp classes."},
    {LOG_OF_SMALL_ALIGNMENT,
     "The host ignores an alignment that is too small, and NVRTC would not. Raise it, or leave it out."},
    {LOG_OF_LONG_POINTER,
     "int64_t is long, as under nvcc. If this source is for NVRTC and needs long long, set KILN_PROGRAM_AS_NVRTC."},
    {LOG_OF_HOST_FUNCTION,
     "kiln leaves out host code, but not where a macro or one of NVIDIA's headers declares it, nor in NVRTC's "
     "dialect. To have nvcc's dialect, set KILN_PROGRAM_AS_NVCC."},
    /* NVRTC 12.0 does not quote the line that has the sentence of doubts.c. */
    {LOG_OF_CALL_IN_CONDITION,
     "That #if depends on a host header, compiler or option, which is left out; give it with -D or -U."},
};

void wording_explain_failure(struct buffer *log, bool lacks_torch)
{
    if (!nvrtc_log_places_error(buffer_text(log)))
        reword_host_calls(log);
    reword_refusals(log);
    reword_doubts(log);
    for (size_t i = 0; i < COUNT_OF(notes); i++)
        if (strstr(buffer_text(log), notes[i].sign) && strstr(buffer_text(log), notes[i].other_sign))
            buffer_printf(log, "%s\n", notes[i].advice);
    if (lacks_torch)
        buffer_printf(log, "PyTorch's types and macros need C++17 and PyTorch's headers, and kiln lacks one of these. "
                           "Install PyTorch, or name its folder torch/include with -I.\n");
}
