/* What NVRTC reads before a program, and after it. A program gets only what it could use, so a small one stays quick.
 */
#include "nvcc/code.h"

#include "nvcc/stand_ins.h"
#include "stdlib/standard.h"

struct preamble {
    struct code *code;
    struct buffer defines, headers, parts; /* headers: their names, each followed by a space */
    bool as_nvcc;
    /* It may use what kiln cannot see. Programs with one heavy header should also share its precompiled form. */
    bool wants_all;
};

static void add_header(struct preamble *preamble, const char *name)
{
    if (!word_list_has(buffer_text(&preamble->headers), name, strlen(name)))
        buffer_printf(&preamble->headers, "%s ", name);
}

static void add_part(struct preamble *preamble, const char *name, bool is_wanted)
{
    if (is_wanted)
        buffer_printf(&preamble->parts, "#define __KILN_WITH_%s\n", name);
}

static bool uses_any(const struct code *code, const char *list)
{
    for (const struct word *word = code->words; word; word = word->hh.next)
        if (word->is_used && !word->is_declared && word_is_in(word, list))
            return true;
    return false;
}

static bool is_programs(const struct code *code, const char *text)
{
    const struct word *word = code_find_word(code, text);
    return word && (word->is_declared || word->is_users_macro);
}

/* ---- The C headers ---- */

static bool is_own(const struct word *word)
{
    return word->is_global && !word->names_device_function && !word->names_host_function;
}

/* Whether the header would clash with one of the program's declarations. */
static bool has_own_name_of(const struct code *code, const char *header)
{
    for (const struct word *word = code->words; word; word = word->hh.next) {
        const struct standard_name *name = is_own(word) || word->is_assigned ? standard_name_find(word->text) : NULL;
        if (name && (is_own(word) || name->is_macro) && strcmp(name->header, header) == 0)
            return true;
    }
    return false;
}

static bool wants_macro(struct preamble *preamble, struct word *word, const char *header)
{
    struct code *code = preamble->code;
    struct word untouched = {.text = word->text, .hh.keylen = word->hh.keylen};
    /* nvcc has read it, and so a later #include must not define it again. */
    if (preamble->as_nvcc && macro_state_now(code, &untouched, true).kind == MACRO_DEFINED)
        return !word->is_assigned;
    return !word->is_users_macro && !word->is_declared && !word->is_assigned && !word->names_other &&
           word_list_has("limits.h stdint.h float.h math.h stddef.h inttypes.h ", header, strlen(header));
}

/* A program for NVRTC gets only a type or a macro that it could not compile without. */
static bool wants_name(struct preamble *preamble, struct word *word, const struct standard_name *name)
{
    const struct code *code = preamble->code;
    bool is_type = word->text[word->hh.keylen - 1] == 't' && strchr(word->text, '_');
    if (name->is_macro ? !wants_macro(preamble, word, name->header) : is_own(word) || word->is_users_macro)
        return false;
    if (preamble->as_nvcc)
        return true;
    bool is_system_type = strcmp(name->header, "__system_types") == 0;
    return word->reach == REACH_DEVICE && !word->is_declared && (name->is_macro || is_type || is_system_type) &&
           (!(code->includes_library || code->includes_unread) || is_system_type || word_is_in(word, "M_* ")) &&
           !has_own_name_of(code, name->header);
}

static void choose_c_headers(struct preamble *preamble)
{
    static const char *const unasked[] = {"stddef.h", "__signed_integers", "__system_types", "limits.h", "stdint.h",
                                          "math.h",   "stdlib.h",          "string.h",       "stdio.h",  "time.h",
                                          "ctype.h"};
    for (size_t i = 0; i < COUNT_OF(unasked) && preamble->wants_all; i++)
        if (!has_own_name_of(preamble->code, unasked[i]))
            add_header(preamble, unasked[i]);
    for (struct word *word = preamble->code->words; word; word = word->hh.next) {
        const struct standard_name *name = word->is_used ? standard_name_find(word->text) : NULL;
        if (name && wants_name(preamble, word, name))
            add_header(preamble, name->header);
    }
}

/* ---- The C++ headers ---- */

/* All of a program without host code is compiled, reached or not. */
static void note_std(struct code *code, struct code_token *tokens, size_t count, void *opens)
{
    for (size_t at = 2; at < count; at++) {
        if (!code->has_host_code && tokens[at].word && tokens[at - 1].mark == 'S' &&
            code_token_is(&tokens[at - 2], "std") && !(at >= 4 && code_token_is(&tokens[at - 4], "cuda")))
            tokens[at].word->is_from_std = true;
        if (code_token_is(&tokens[at], "std") && code_token_is(&tokens[at - 1], "namespace") &&
            code_token_is(&tokens[at - 2], "using"))
            *(bool *)opens = true;
    }
}

/* PyTorch's headers include nearly all of the C++ library. Each of these uses only what it or an earlier one declares.
 */
static const char *first_header_with(const struct word *word)
{
    static const char *const headers[] = {"type_traits", "limits",    "utility", "tuple",    "array",  "functional",
                                          "iterator",    "algorithm", "numeric", "optional", "memory", "string_view",
                                          "variant",     "bitset",    "atomic",  "complex"};
    size_t size = word->hh.keylen;
    /* A macro pastes these endings on. */
    if (size > 2 && word->text[size - 2] == '_' && strchr("tv", word->text[size - 1]))
        size -= 2;
    for (size_t i = 0; i < COUNT_OF(headers); i++)
        for (struct token token = token_at(standard_find(headers[i])->text); token.kind != TOKEN_END;
             token = token_after(token))
            if ((size_t)(token.end - token.start) == size && memcmp(token.start, word->text, size) == 0)
                return headers[i];
    return "type_traits";
}

static const char *header_with(const struct code *code, const struct word *word)
{
    static const struct {
        const char *header, *words;
    } headers[] = {{"", "move forward initializer_list "},
                   {"stddef.h", "size_t ptrdiff_t "},
                   {"stdio.h", "printf "},
                   {"stdlib.h", "malloc free abs "},
                   {"string.h", "memcpy memset "},
                   {"time.h", "clock clock_t "},
                   {"cstddef", "byte "},
                   {"limits", "numeric_limits "},
                   {"utility", "pair make_pair swap index_sequence make_index_sequence integer_sequence "},
                   {"algorithm", "min max "},
                   {"array", "array "},
                   {"tuple", "tuple make_tuple tie "}};
    /* The whole of <algorithm> takes a second to parse. */
    if (code->includes_torch && word_is_in(word, "min max clamp min_element max_element lower_bound upper_bound "))
        return "__basic_algorithms";
    for (size_t i = 0; i < COUNT_OF(headers); i++)
        if (word_is_in(word, headers[i].words))
            return headers[i].header;
    const struct standard_name *name = standard_name_find(word->text);
    if (name)
        return name->header;
    if (word->text[word->hh.keylen - 1] == 'f' && !strchr(word->text, '_'))
        return "math.h";
    /* Of complex, PyTorch's signatures need only the declaration that torch.c gives. */
    return code->includes_torch && (word->reach == REACH_DEVICE || !word->names_torch_class) ? first_header_with(word)
                                                                                             : "type_traits";
}

/* nvcc's own includes bring these in, and so do the host's containers. Returns whether the program could clash with a
 * name that std does not yet have. */
static bool choose_cpp_headers(struct preamble *preamble)
{
    struct code *code = preamble->code;
    bool uses_namespace = false, adds_to_std = false;
    code_visit_tokens(code, note_std, &uses_namespace);
    for (const struct declaration *each = code->declarations; each; each = each->next) {
        struct word *name = each->in_std && !each->is_special && !each->is_torchs ? declaration_name(each) : NULL;
        if (name && each->kind != DECLARES_FUNCTION)
            name->is_from_std = false;
        adds_to_std |= name != NULL;
        /* What specialises a template of std's needs it. */
        if (each->in_std && each->is_special && each->name != SIZE_MAX && !each->tokens[each->start].blank &&
            !declaration_name(each)->is_declared)
            declaration_name(each)->is_from_std = true;
    }
    /* CUTLASS takes the standard headers that came before it for granted. */
    if (preamble->as_nvcc && (code->includes_cutlass || (uses_namespace && code_reaches(code, "std"))))
        add_header(preamble, "type_traits");
    for (const struct word *word = code->words; word && preamble->as_nvcc; word = word->hh.next)
        if (word->is_from_std && header_with(code, word)[0])
            add_header(preamble, header_with(code, word));
    if (preamble->as_nvcc && code->includes_torch && uses_namespace && code_reaches(code, "std"))
        for (const struct word *word = code->words; word; word = word->hh.next)
            if (word->free_reach == REACH_DEVICE &&
                word_is_in(word, "numeric_limits min max clamp swap pair tuple array "))
                add_header(preamble, header_with(code, word));
    return uses_namespace || adds_to_std;
}

/* ---- The prelude ---- */

static void choose_redirections(struct preamble *preamble)
{
    for (const char *at = REDIRECTED_FUNCTIONS; *at; at = strchr(at, ' ') + 1) {
        const struct word *word = code_word(preamble->code, at, strcspn(at, " "));
        bool is_wanted = word && (word->is_used || (at[0] == 'p' && preamble->code->includes_library));
        if (is_wanted && !word->is_users_macro && !word->names_kernel && !has_own_name_of(preamble->code, "math.h")) {
            add_header(preamble, "math.h");
            add_part(preamble, word->text, true);
        }
    }
}

static void note_fixed_enum(struct code *code, struct code_token *tokens, size_t count, void *found)
{
    (void)code;
    for (size_t at = 0; at + 2 < count; at++)
        *(bool *)found |=
            code_token_is(&tokens[at], "enum") && tokens[at + 1 + code_token_is_name(&tokens[at + 1])].mark == ':';
}

static void note_launch(struct code *code, struct code_token *tokens, size_t count, void *found)
{
    (void)code;
    for (size_t at = 0; at + 2 < count; at++)
        *(bool *)found |= !tokens[at].blank && string_starts_with(tokens[at].start, "<<<");
}

static bool needs_runtime(const struct preamble *preamble)
{
    struct code *code = preamble->code;
    bool launches = false;
    code_visit_tokens(code, note_launch, &launches);
    if (launches || preamble->wants_all || uses_any(code, "cudaGridDependency* cudaTriggerProgrammatic* "))
        return true;
    return preamble->as_nvcc && (code->has_host_code ||
                                 uses_any(code, "cudaG* cudaS* cudaM* cudaD* cudaE* cudaL* cudaF* cudaP* CUDART_CB "));
}

static void choose_parts(struct preamble *preamble)
{
    struct code *code = preamble->code;
    bool has_long = code_uses(code, "template") || uses_any(code, "long int64_t uint64_t size_t intptr_t uintptr_t ");
    bool has_fixed_enums = false;
    add_part(preamble, "LAYOUT_CHECKS", code->checks_layouts);
    add_part(preamble, "PRAGMAS", code->has_pragma_macros);
    add_part(preamble, "GNU_HELPERS",
             uses_any(code, "__typeof* typeof __builtin_clz* __builtin_ctz* __builtin_popcount* __builtin_inf* "
                            "__builtin_huge_val* __builtin_nan* "));
    add_part(preamble, "RUNTIME", needs_runtime(preamble));
    if (!preamble->as_nvcc)
        return;
    add_part(preamble, "HOST_CODE", code->has_host_code);
    add_part(preamble, "ASSERT_FAIL", code_reaches(code, "__assert_fail") && !is_programs(code, "__assert_fail"));
    add_part(preamble, "NULL", code_uses(code, "NULL") && !is_programs(code, "NULL"));
    add_part(preamble, "LONG_ATOMICS",
             code->includes_library ||
                 (has_long &&
                  uses_any(code, "atomicAdd* atomicExch* atomicCAS* atomicM* atomicAnd* atomicOr* atomicXor* ")));
    add_part(preamble, "LONG_MIN_MAX",
             uses_any(code, "int64_t uint64_t ") && uses_any(code, "min max ") && !is_programs(code, "min") &&
                 !is_programs(code, "max"));
    if (uses_any(code, "underlying_type* __underlying_type to_underlying ")) {
        code_visit_tokens(code, note_fixed_enum, &has_fixed_enums);
        add_part(preamble, "UNDERLYING_TYPE", true);
        add_part(preamble, "FIXED_ENUMS", has_fixed_enums);
    }
    choose_redirections(preamble);
}

static void define_builtins(struct preamble *preamble)
{
    const struct code_file *builtins = preamble->code->builtins;
    for (const struct directive *directive = builtins->directives; directive; directive = directive->next) {
        const struct word *word = directive->name.word;
        if (directive->kind != DIRECTIVE_DEFINE || !word->is_used || word->is_declared || word->is_assigned ||
            word->is_from_option)
            continue;
        code_write_definition(directive, &preamble->defines);
        /* The list is in an order in which one macro uses only later ones. */
        for (size_t i = 0; i < directive->count; i++)
            if (directive->tokens[i].word)
                directive->tokens[i].word->is_used = true;
    }
}

/* What kiln's standard headers must know of the program. */
static void configure_headers(struct preamble *preamble, bool opens_std, struct reading *out)
{
    const struct code *code = preamble->code;
    buffer_printf(&preamble->defines, "%s%s%s", out->has_host_integers ? "#define __KILN_HOST_INTEGERS\n" : "",
                  opens_std ? "#define __KILN_OPENS_STD\n" : "",
                  code->includes_library || code->includes_unread ? "#define __KILN_WITH_LIBRARY\n" : "");
    if (code->includes_torch)
        buffer_printf(&preamble->defines, "%s%s",
                      torch_needs_cuda_header(code, "cuda_fp16.h") ? "" : "#define __KILN_WITHOUT_FP16\n",
                      torch_needs_cuda_header(code, "cuda_bf16.h") ? "" : "#define __KILN_WITHOUT_BF16\n");
    for (const struct word *word = code->words; word; word = word->hh.next)
        if (is_own(word) && word_is_in(word, "max_align_t float_t double_t div_t ldiv_t lldiv_t time_t "))
            buffer_printf(&preamble->defines, "#define __KILN_OWN_%s\n", word->text);
}

/* The prelude rests on the C headers, and changes what the C++ ones see. */
static void write_includes(struct preamble *preamble, bool for_c)
{
    for (const char *at = buffer_text(&preamble->headers); *at; at = strchr(at, ' ') + 1)
        if ((at[0] == '_' || at[strcspn(at, ". ")] == '.') == for_c)
            buffer_printf(&preamble->defines, "#include <" STANDARD_FOLDER "/%.*s>\n", (int)strcspn(at, " "), at);
}

void code_write_preamble(struct code *code, struct reading *out)
{
    bool as_nvcc = code->dialect == DIALECT_NVCC, is_raw = code->dialect == DIALECT_RAW;
    struct preamble preamble = {code, .as_nvcc = as_nvcc,
                                .wants_all =
                                    as_nvcc && (code->includes_library || code->includes_unread || code->pastes)};
    struct buffer *text = &preamble.defines;
    out->has_host_integers =
        as_nvcc || (!is_raw && uses_any(code, "int_fast16_t int_fast32_t uint_fast16_t uint_fast32_t ") &&
                    !has_own_name_of(code, "stdint.h"));
    out->needs_int128 = as_nvcc || (!is_raw && code_reaches(code, "__int128"));
    buffer_printf(text, "%s", as_nvcc ? "#define __KILN_AS_NVCC 1\n" : "");
    if (!is_raw) {
        define_builtins(&preamble);
        choose_c_headers(&preamble);
        choose_parts(&preamble);
    }
    bool opens_std = choose_cpp_headers(&preamble);
    if (as_nvcc || out->has_host_integers || preamble.headers.size > 0 || code->includes_standard ||
        code->includes_unread)
        configure_headers(&preamble, opens_std, out);

    write_includes(&preamble, true);
    if (preamble.parts.size > 0)
        buffer_printf(text, "%s#include <" STANDARD_FOLDER "/" PRELUDE_NAME ">\n", preamble.parts.data);
    write_includes(&preamble, false);
    code->arena->failed |= preamble.headers.failed || preamble.parts.failed;
    buffer_free(&preamble.headers);
    buffer_free(&preamble.parts);
    out->preamble = arena_take(code->arena, text);
}

/* ---- The ending ---- */

static const char *header_for_name(struct code *code, const char *names, struct token token)
{
    const struct word *word = code_word(code, token.start, (size_t)(token.end - token.start));
    const struct standard_name *standard = word ? standard_name_find(word->text) : NULL;
    size_t before = (size_t)(token.start - names);
    if (word_is_in(word, "complex ") && before >= strlen("std::") &&
        string_starts_with(token.start - strlen("std::"), "std::"))
        return before >= strlen("cuda::std::") && string_starts_with(token.start - strlen("cuda::std::"), "cuda::")
                   ? "cuda/std/complex"
               : word->is_declared ? NULL
                                   : "complex";
    if (!word || word->is_declared || word->is_users_macro)
        return NULL;
    if (standard && word_list_has("limits.h stdint.h __signed_integers ", standard->header, strlen(standard->header)))
        return has_own_name_of(code, "stdint.h") || has_own_name_of(code, "__signed_integers") ? NULL
                                                                                               : STANDARD_FOLDER
                   "/stdint.h";
    return word_is_in(word, "__half __half2 ")   ? "cuda_fp16.h"
           : word_is_in(word, "__nv_bfloat16* ") ? "cuda_bf16.h"
           : word_is_in(word, "__nv_fp8* ")      ? "cuda_fp8.h"
                                                 : NULL;
}

static bool could_upset_header(const struct word *word)
{
    return word->is_users_macro && word->state.definition && !macro_may_be_nvidias(word) && !word->is_guard;
}

/* After the text, the headers cannot change what it means. Its macros are put aside meanwhile. */
/* For run/constant.c. A number's kind is 1 if it is negative, 2 for a bool, and 3 if its bits are a double's. Not every
 * NVRTC has __builtin_bit_cast. */
static const char constant_template[] =
    "\n\n#define __kiln_f __device__ constexpr\n"
    "typedef unsigned long long __kiln_u;\n"
    "template <int, __kiln_u> __global__ void __kiln_constant() {}\n"
    "template <class __kT> __kiln_f int __kiln_kind(__kT __kV) { return (double)__kV < 0; }\n"
    "__kiln_f int __kiln_kind(bool) { return 2; }\n"
    "__kiln_f int __kiln_kind(float) { return 3; }\n"
    "__kiln_f int __kiln_kind(double) { return 3; }\n"
    "__kiln_f __kiln_u __kiln_pack(double __kV, __kiln_u __kE) { return\n"
    "  __kV >= 4294967296.0 ? __kiln_pack(__kV / 4294967296.0, __kE + 32) : __kV >= 2 ? __kiln_pack(__kV / 2, __kE + "
    "1) :\n"
    "  __kV * 4294967296.0 < 1 && __kE > 32 ? __kiln_pack(__kV * 4294967296.0, __kE - 32) :\n"
    "  __kV < 1 && __kE > 0 ? __kiln_pack(__kV * 2, __kE - 1) : (__kE << 52) + (__kiln_u)(__kV * 4503599627370496.0); "
    "}\n"
    "template <class __kT> __kiln_f __kiln_u __kiln_bits(__kT __kV) { return (__kiln_u)__kV; }\n"
    "__kiln_f __kiln_u __kiln_bits(double __kV) { return __kV != __kV ? 0x7ff8ull << 48 : __kV < 0 ?\n"
    "  1ull << 63 | __kiln_bits(-__kV) : __kV > 1.7976931348623157e308 ? 0x7ffull << 52 : __kiln_pack(__kV, 1022); }\n"
    "__kiln_f __kiln_u __kiln_bits(float __kV) { return __kiln_bits((double)__kV); }\n";

void code_write_ending(struct code *code, struct buffer *out)
{
    const char *names = code->request->names;
    struct buffer includes = {0};
    for (struct token token = token_at(names); token.kind != TOKEN_END; token = token_after(token)) {
        const char *header = token.kind == TOKEN_WORD ? header_for_name(code, names, token) : NULL;
        const char *line = header ? arena_printf(code->arena, "#include <%s>\n", header) : NULL;
        if (line && !strstr(buffer_text(&includes), line))
            buffer_printf(&includes, "%s", line);
    }
    if (includes.size > 0) {
        buffer_printf(out, "\n\n");
        for (const struct word *word = code->words; word; word = word->hh.next)
            if (could_upset_header(word))
                buffer_printf(out, "#undef %s\n", word->text);
        buffer_printf(out, "%s", includes.data);
        for (const struct word *word = code->words; word; word = word->hh.next) {
            if (could_upset_header(word)) {
                buffer_printf(out, "#undef %s\n", word->text);
                code_write_definition(word->state.definition, out);
            }
        }
    }
    if (strstr(names, "__kiln_constant<"))
        buffer_printf(out, "%s", constant_template);
    out->failed |= includes.failed;
    buffer_free(&includes);
}
