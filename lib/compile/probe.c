#include "compile/probe.h"

#include "compile/field_probe.h"
#include "image/resources.h"
#include "text/declarations.h"
#include "text/nvrtc_log.h"
#include "text/word_list.h"

/* Every name is a reserved one, out of the way of the program's macros. Facts are enumerators, since NVRTC would make a
 * variable of each static member. For the same reason a pointee is not measured if that could instantiate a template.
 * An older NVRTC cannot read a type's name as a constant, which must not be an error.
 * A type's facts are its size << 24 | its alignment << 2 | 1 for a signed enum, 2 for an unsigned, 3 for one of bool.
 */
static const char preamble[] =
    "\n\n#line 1 \"__kiln_probe\"\n"
    "template <class> struct __kiln_probe_start;\n" /* which completes no unfinished declaration */
    "#undef __underlying_type\n"
    "namespace __kiln_probe {\n"
    "typedef unsigned long long __kN;\n"
    "template <class, __kN...> struct __list;\n"
    "template <class __kT, bool = __is_enum(__kT)> struct __kEnum { enum : __kN { __kV = 0 }; };\n"
    "template <class __kT> struct __kEnum<__kT, true> { typedef __underlying_type(__kT) __kU;\n"
    "  enum : __kN { __kV = (__kU)2 == (__kU)1 ? 3 : (__kU)-1 < (__kU)1 ? 1 : 2 }; };\n"
    "template <class __kT, class = char> struct __kFacts { enum : __kN { __kV = 0 }; };\n"
    "template <class __kT> struct __kFacts<__kT, decltype((char)sizeof(__kT))> {\n"
    "  enum : __kN { __kV = (__kN)sizeof(__kT) << 24 | (__kN)alignof(__kT) << 2 | (__kN)__kEnum<__kT>::__kV }; };\n"
    "__device__ constexpr bool __kPlain(const char *__kS, int __kLeft) {\n"
    "  return !*__kS || (*__kS != '<' && __kLeft && __kPlain(__kS + 1, __kLeft - 1)); }\n"
    "template <class __kT> __device__ constexpr bool __kSafe() { return __kPlain(__PRETTY_FUNCTION__, 180); }\n"
    "template <class __kT, bool> struct __kIf { enum : __kN { __kV = 0 }; };\n"
    "template <class __kT> struct __kIf<__kT, true> : __kFacts<__kT> {};\n"
    "template <bool> struct __kOnly {};\n"
    "template <> struct __kOnly<true> { typedef char __kC; };\n"
    "template <class __kT, class = char> struct __kAt : __kIf<__kT, __is_enum(__kT)> {};\n"
    "template <class __kT> struct __kAt<__kT, typename __kOnly<__kSafe<__kT>()>::__kC> : __kFacts<__kT> {};\n"
    "template <class __kT> struct __kTo { enum : __kN { __kV = 0 }; };\n"
    "template <class __kT> struct __kTo<__kT *> : __kAt<__kT> {};\n"
    "template <class... __kT> __device__\n"
    "  __list<void(__kT...), __kFacts<__kT>::__kV..., __kTo<__kT>::__kV...> *__kOf(int, void (*)(__kT...));\n"
    "__device__ void __kOf(...);\n"
    "template <class __kT, __kN... __kE> struct __kShape { typedef void (*__kF)(__kT *, __list<void, __kE...> *); };\n"
    "template <class __kT> struct __kShape<__kT &> : __kShape<__kT> {};\n"
    "template <class __kT> struct __kShape<__kT[]> : __kShape<__kT> {};\n"
    "template <class __kT, decltype(sizeof 0) __kS, __kN... __kE> struct __kShape<__kT[__kS], __kE...>\n"
    "  : __kShape<__kT, __kE..., __kS> {};\n"
    "template <class> __global__ void __tell();\n"
    "}\n"
    /* NVRTC sorts the name expressions, and one that came before the caller's would change its __LINE__. */
    "namespace zzz__kiln_probe = __kiln_probe;\n";

static void ask(struct probe *probe, const char *prefix, const char *scope, const char *name, int name_size,
                const char *call)
{
    buffer_printf(&probe->questions, "%s%s%.*s%czzz__kiln_probe::__tell<decltype(%s)>%c", prefix, scope, name_size,
                  name, '\0', call, '\0');
    probe->count++;
}

static void ask_for_fields(struct probe *probe, const char *prefix, const char *scope, const char *name, int name_size,
                           const char *call)
{
    if (probe->fields == FIELDS_OF_NOTHING)
        return;
    buffer_printf(&probe->questions, "%s%s%.*s%czzz__kiln_probe::__tell<" FIELD_PROBE_TYPE ">%c", prefix, scope,
                  name_size, name, '\0', call, '\0');
    probe->count++;
}

static void ask_about_kernel(struct probe *probe, const char *scope, const char *name, int name_size, const char *call)
{
    ask(probe, SIGNATURE_PREFIX, scope, name, name_size, call);
    ask_for_fields(probe, FIELDS_PREFIX, scope, name, name_size, call);
}

/* An #if may have left the kernel out, and it may be overloaded. Neither must be an error, so the name always has one
 * harmless meaning, and is looked at only while a template's arguments are substituted. */
static void ask_about_definition(struct probe *probe, const struct kernel_scan *scan, struct buffer *call)
{
    const char *scope = buffer_text(&scan->scope), *name = scan->name.start;
    int size = (int)(scan->name.end - name);
    size_t number = probe->count, depth = 0;
    for (const char *at = scope; *at; at = strchr(at, ':') + 2, depth++)
        buffer_printf(&probe->text, "namespace %.*s { ", (int)strcspn(at, ":"), at);
    buffer_printf(&probe->text,
                  "namespace __kiln_probe_else%zu { __device__ int %.*s(::__kiln_probe::__list<void> *); } "
                  "namespace __kiln_probe%zu { using namespace __kiln_probe_else%zu; __device__ void __kAsk(...); "
                  "template <class __kT> __device__ auto __kAsk(__kT __kX) "
                  "-> decltype(::__kiln_probe::__kOf(__kX, %.*s)); }",
                  number, size, name, number, number, size, name);
    for (; depth > 0; depth--)
        buffer_append(&probe->text, "}", 1);
    buffer_append(&probe->text, "\n", 1);
    buffer_truncate(call, 0);
    buffer_printf(call, "%s__kiln_probe%zu::__kAsk(0)", scope, number);
    ask_about_kernel(probe, scope, name, size, buffer_text(call));
}

static void ask_about_text(struct probe *probe, const char *text, struct buffer *call)
{
    struct kernel_scan scan = {.at = strstr(text, "__global__") ? text : ""};
    while (kernel_scan_next(&scan) && !scan.scope.failed)
        if (!scan.is_template)
            ask_about_definition(probe, &scan, call);
    probe->text.failed |= scan.scope.failed;
    buffer_free(&scan.scope);
}

/* A qualified name finds the decoy only if an #if has left the variable out. */
static void ask_about_variable(struct probe *probe, const struct kernel_scan *scan, bool wants_fields,
                               struct buffer *call)
{
    const char *scope = buffer_text(&scan->scope), *name = scan->name.start;
    int size = (int)(scan->name.end - name);
    size_t depth = 0;
    for (const struct token *head = scan->heads; head < scan->heads + scan->depth; head++) {
        bool is_namespace = *head->start != '"';
        buffer_append(&probe->text, head->start, is_namespace ? (size_t)(head->end - head->start) : 0);
        depth += is_namespace;
    }
    buffer_printf(&probe->text,
                  " namespace __kiln_probe_else { __device__ void %.*s(); } using namespace __kiln_probe_else; ", size,
                  name);
    for (; depth > 0; depth--)
        buffer_append(&probe->text, "}", 1);
    buffer_append(&probe->text, "\n", 1);
    buffer_truncate(call, 0);
    buffer_printf(call, "__kiln_probe::__kOf(0, __kiln_probe::__kShape<decltype((::%s%.*s))>::__kF())", scope, size,
                  name);
    ask(probe, TYPE_PREFIX, scope, name, size, buffer_text(call));
    if (wants_fields && probe->fields > FIELDS_OF_NOTHING) {
        ask_for_fields(probe, LAYOUT_PREFIX, scope, name, size, buffer_text(call));
        probe->fields = FIELDS_OF_VARIABLES_TOO;
    }
}

/* The decoy would make the variable's name ambiguous there. */
static bool is_in_names(const struct compile_request *request, struct token name)
{
    size_t size = (size_t)(name.end - name.start);
    for (size_t i = 0; i < request->name_count; i++)
        for (struct token token = token_at(request->names[i]); token.kind != TOKEN_END; token = token_after(token))
            if ((size_t)(token.end - token.start) == size && memcmp(token.start, name.start, size) == 0)
                return true;
    return false;
}

/* The one that stands so many from its end, of which the last is 0. */
static bool ends_with_one_of(struct token type, int skipped, const char *words)
{
    struct token last[2] = {{TOKEN_END, "", ""}, {TOKEN_END, "", ""}};
    for (struct token token = token_at(type.start); token.start < type.end; token = token_after(token)) {
        last[1] = last[0];
        last[0] = token;
    }
    return word_list_has(words, last[skipped].start, (size_t)(last[skipped].end - last[skipped].start));
}

/* The outline has __unnamed in the place of a body. NVRTC lets no kernel's name hold a type that has none. */
static bool is_unnamed(struct token type)
{
    return ends_with_one_of(type, 0, "__unnamed ") && ends_with_one_of(type, 1, "struct class union enum ");
}

static void ask_about_variables(struct probe *probe, const struct compile_request *request, bool wants_fields,
                                struct buffer *call)
{
    struct variable_scan variables = {.scan.at = request->input->outline};
    while (variable_scan_next(&variables) && !variables.scan.scope.failed)
        if (!variables.scan.is_template && !is_unnamed(variables.type) && !is_in_names(request, variables.scan.name))
            ask_about_variable(
                probe, &variables.scan,
                wants_fields && !ends_with_one_of(variables.type, 0, "bool char short int long unsigned float double "),
                call);
    probe->text.failed |= variables.scan.scope.failed;
    buffer_free(&variables.scan.scope);
}

/* These would mean something else the second time. */
static bool can_be_repeated(const char *name)
{
    return !strstr(name, "__LINE__") && !strstr(name, "__builtin_LINE") && !strstr(name, "__COUNTER__");
}

/* NVRTC 12 can put a probe's names into debug information. */
static bool would_change_code(const struct compile_request *request)
{
    for (size_t i = 0; request->toolkit->version < 13000 && i < request->input->option_count; i++) {
        const char *option = request->input->options[i].text;
        if (strcmp(option, "-G") == 0 || strcmp(option + strspn(option, "-"), "device-debug") == 0)
            return true;
    }
    return false;
}

bool probe_can_ask(const struct compile_request *request)
{
    return request->pch.role != PCH_MAKE && !would_change_code(request);
}

kiln_status probe_prepare(const struct compile_request *request, const char *overlooked, enum probe_fields most,
                          struct probe *out)
{
    struct buffer call = {0};
    *out = (struct probe){0};
    if (!probe_can_ask(request))
        return KILN_OK;

    buffer_append(&out->text, preamble, strlen(preamble));
    bool has_names = request->input->field_names && request->input->field_names[0];
    out->fields = most > FIELDS_OF_NOTHING && has_names ? FIELDS_OF_PARAMETERS : FIELDS_OF_NOTHING;
    if (out->fields > FIELDS_OF_NOTHING)
        field_probe_declare(request->input->field_names, &out->text);
    for (size_t i = 0; i < request->name_count; i++) {
        const char *name = request->names[i];
        buffer_truncate(&call, 0);
        buffer_printf(&call, "__kiln_probe::__kOf(0, %s)", name);
        if (can_be_repeated(name))
            ask_about_kernel(out, "", name, (int)strlen(name), buffer_text(&call));
    }
    if (request->has_plain_kernels) {
        ask_about_text(out, request->input->text, &call);
        ask_about_text(out, overlooked, &call);
        ask_about_text(out, request->input->outline ? request->input->outline : "", &call);
    }
    if (request->input->outline)
        ask_about_variables(out, request, most == FIELDS_OF_VARIABLES_TOO, &call);

    bool failed = call.failed || out->text.failed || out->questions.failed;
    buffer_free(&call);
    if (failed || out->count == 0)
        probe_free(out);
    return failed ? FAIL_NO_MEMORY() : KILN_OK;
}

/* A C++ kernel's symbol tells its parameters, so it needs no second compile. */
kiln_status probe_list_overlooked(const struct probe *probe, const struct image *image, struct buffer *out)
{
    struct name_table asked = {0};
    FOR_EACH_QUESTION (probe, key, expression) {
        const char *scope_end = strrchr(key, ':');
        if (string_starts_with(key, SIGNATURE_PREFIX))
            name_table_add(&asked, scope_end ? scope_end + 1 : without_ampersand(key + strlen(SIGNATURE_PREFIX)), key);
    }
    kiln_status status = name_table_sort(&asked);
    FOR_EACH_SYMBOL (&image->symbols[SYMBOL_KERNEL], symbol, qualified) {
        struct buffer sizes = {0};
        if (status == KILN_OK && strcmp(symbol, qualified) == 0 && !name_table_find(&asked, symbol, NULL) &&
            resources_list_parameters(image, symbol, &sizes) && sizes.size > 0)
            buffer_printf(out, "__global__ void %s() {}\n", symbol);
        out->failed |= sizes.failed;
        buffer_free(&sizes);
    }
    buffer_free(&asked.pairs);
    return status == KILN_OK ? buffer_status(out) : status;
}

void probe_free(struct probe *probe)
{
    buffer_free(&probe->text);
    buffer_free(&probe->questions);
    *probe = (struct probe){0};
}

/* A failure is the program's own only if the front end gave a place for it in the program's text. */
bool probe_may_have_harmed(bool compiled, const char *log)
{
    if (strstr(log, "__kiln_probe") || nvrtc_log_speaks_past_the_text(log))
        return true;
    return !compiled && !nvrtc_log_places_error(log);
}
