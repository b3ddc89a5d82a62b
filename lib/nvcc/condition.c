/* Evaluates an #if as far as it is the same for every toolkit and architecture.
 *
 * What is unknown here, NVRTC decides. What is in doubt, it cannot: a header or an option that kiln leaves out would
 * have. */
#include "nvcc/code.h"

#include "nvcc/stand_ins.h"
#include "stdlib/standard.h"

enum { MAX_NESTING = 256, OLDEST_CUDA_ARCH = 500, UNARY_RANK = 11 };

/* ---- Macros that the program has not touched ---- */

bool macro_may_be_nvidias(const struct word *word)
{
    return word_is_in(word, "CUDA* CU_* CUB_* CUTLASS* CUTE_* CURAND* CUBLAS* CUFFT* CUSPARSE* CUSOLVER* CUDNN* CCCL* "
                            "THRUST* LIBCU* NV* NCCL* NPP* cuda* NDEBUG assert NULL va_* alloca MIN MAX ") ||
           (word->text[0] == '_' && (word->text[1] == '_' || (word->text[1] >= 'A' && word->text[1] <= 'Z')));
}

static bool is_for_another_platform(const struct word *word)
{
    return word_is_in(word,
                      "_WIN* _MSC_* _MSVC_* _M_* _DEBUG __APPLE* __MACH__ __MINGW* __CYGWIN* __HIP* __HCC* __AMD* "
                      "__amdgcn* __gfx* __MUSA* __clang* __INTEL* __ICC __PGI* __NVCOMPILER* __OPENCL* __SYCL* "
                      "__METAL* __ANDROID__ __FreeBSD__ __OpenBSD__ __NetBSD__ __QNX* __arm__ __powerpc* __riscv* "
                      "__s390* __wasm* __EMSCRIPTEN__ __i386* __INTELLISENSE__ __GNUC__ __GNUG__ __NVCC__ __linux* "
                      "__unix* __x86_64* __amd64* __aarch64__ _OPENMP ");
}

/* Whether nvcc would have read a header that defines it, by now. */
static enum truth host_defines(const struct code *code, const struct host_macro *macro)
{
    enum truth truth = TRUTH_FALSE;
    for (size_t i = 0; i < MAX_HOST_HEADERS; i++) {
        const struct macro_state *header = &code->host_headers[i].state;
        if (header->kind == MACRO_DEFINED && host_macro_is_from(macro, i))
            return TRUTH_TRUE;
        if (header->kind == MACRO_MAYBE && host_macro_is_from(macro, i))
            truth = TRUTH_UNKNOWN;
    }
    return truth;
}

static bool is_hidden(const struct code *code, const struct word *word)
{
    for (size_t i = 0; i < code->hidden_count; i++)
        if (word_is_in(word, code->hidden[i]))
            return true;
    return code->includes_unlisted && !macro_may_be_nvidias(word);
}

static bool kiln_defines(const struct word *word)
{
    const struct standard_name *name = standard_name_find(word->text);
    return name && name->is_macro;
}

static struct macro_state state_from_outside(const struct code *code, const struct word *word, bool in_users_file)
{
    const struct macro_state undefined = {.kind = MACRO_UNDEFINED}, unknown = {.kind = MACRO_MAYBE};
    const struct macro_state doubtful = {.kind = MACRO_MAYBE, .doubt = in_users_file ? word : NULL};
    bool as_nvcc = code->dialect == DIALECT_NVCC && in_users_file;
    if (word->is_guard || is_for_another_platform(word))
        return undefined;
    if (word_is_in(word, code->request->options->unknown_macros))
        return doubtful;

    const struct host_macro *macro = as_nvcc ? host_macro_find(word->text) : NULL;
    enum truth on_host = macro ? host_defines(code, macro) : TRUTH_FALSE;
    if (kiln_defines(word) && on_host == TRUTH_TRUE)
        return (struct macro_state){.kind = MACRO_DEFINED};
    if (kiln_defines(word))
        return macro && on_host == TRUTH_FALSE && !code->includes_library && !code->includes_unread ? undefined
                                                                                                    : unknown;
    if (on_host != TRUTH_FALSE ||
        (as_nvcc && (is_hidden(code, word) || word_is_in(word, "__COUNTER__ __has_feature __has_extension "))))
        return doubtful;
    return code->includes_unread || (!macro && macro_may_be_nvidias(word)) ? unknown : undefined;
}

struct macro_state macro_state_now(struct code *code, struct word *word, bool in_users_file)
{
    if (word->traits & TRAIT_RENAMED && !in_users_file)
        return (struct macro_state){.kind = MACRO_MAYBE};
    if (word->state.kind == MACRO_UNTOUCHED)
        return state_from_outside(code, word, in_users_file);
    return word->state;
}

/* ---- Expressions ---- */

struct value {
    int64_t number; /* if it is unknown, the least that it can be; or 0 */
    bool is_known, is_unsigned;
    const struct word *doubt;
};

struct evaluation {
    struct code *code;
    const struct directive *condition;
    struct token token;
    unsigned nesting;
    bool failed;
    unsigned age;               /* of the host's compiler and C library: see `versions` */
    const struct word *version; /* one of those that the condition uses */
};

/* The usual, the oldest and the newest. A condition must come out the same for all three. */
static const struct {
    const char *name;
    int64_t values[3];
} versions[] = {{"__GNUC__", {12, 8, 16}},     {"__GNUG__", {12, 8, 16}},          {"_GLIBCXX_RELEASE", {12, 8, 16}},
                {"__GNUC_MINOR__", {2, 1, 5}}, {"__GNUC_PATCHLEVEL__", {0, 0, 1}}, {"__GLIBC_MINOR__", {36, 28, 44}}};

static const int64_t *versions_of(const struct code *code, const struct word *word)
{
    for (size_t i = 0; i < COUNT_OF(versions); i++)
        if (word->state.definition && word->state.definition->file == code->builtins &&
            strcmp(word->text, versions[i].name) == 0)
            return versions[i].values;
    return NULL;
}

static struct value known(int64_t number)
{
    return (struct value){.number = number, .is_known = true};
}

static enum truth truth_of(struct value value)
{
    return value.number != 0 ? TRUTH_TRUE : value.is_known ? TRUTH_FALSE : TRUTH_UNKNOWN;
}

static struct value unknown_from(struct value a, struct value b)
{
    return (struct value){.doubt = a.doubt ? a.doubt : b.doubt};
}

static bool take(struct evaluation *e, const char *text)
{
    bool is_word = e->token.kind == TOKEN_WORD;
    if (is_word ? !token_is(e->token, text) : !string_starts_with(e->token.start, text))
        return false;
    e->token = token_at(e->token.start + strlen(text));
    return true;
}

static struct word *take_word(struct evaluation *e)
{
    struct token token = e->token;
    struct word *word =
        token.kind == TOKEN_WORD ? code_word(e->code, token.start, (size_t)(token.end - token.start)) : NULL;
    e->failed |= !word;
    e->token = token_after(token);
    return word;
}

static struct macro_state state_in(const struct evaluation *e, struct word *word)
{
    struct macro_state state = macro_state_now(e->code, word, e->condition->file->found.is_users);
    /* PyTorch's headers for the device rest on none of those that are left out. */
    if (e->condition->file->found.is_torchs && word->state.kind == MACRO_UNTOUCHED && state.kind == MACRO_MAYBE)
        return (struct macro_state){.kind = macro_may_be_nvidias(word) ? MACRO_MAYBE : MACRO_UNDEFINED};
    return state;
}

static struct value is_defined(const struct evaluation *e, struct word *word_or_null)
{
    struct macro_state state = word_or_null ? state_in(e, word_or_null) : (struct macro_state){.kind = MACRO_MAYBE};
    return state.kind == MACRO_MAYBE ? (struct value){.doubt = state.doubt} : known(state.kind == MACRO_DEFINED);
}

/* The host has its C and C++ libraries. Whether it has any other header that kiln stands in for, nobody can tell. */
static struct value has_include(struct evaluation *e, const char *operand)
{
    const char *name = operand + strspn(operand, " \t");
    if (e->code->dialect != DIALECT_NVCC || !e->condition->file->found.is_users || (*name != '<' && *name != '"'))
        return (struct value){0};
    struct word *header = code_word(e->code, name + 1, strcspn(name + 1, ">\""));
    if (!header || host_header_find(header->text) >= 0 ||
        !(stand_in_for_host(header->text) || standard_find(header->text)))
        return (struct value){0};
    const struct reading_request *request = e->code->request;
    bool is_there = request->find(request->user, header->text, *name == '"', e->condition->file->found.path).text;
    return is_there ? known(1) : (struct value){.doubt = header};
}

/* From after the "(". What kiln cannot expand has the doubt of any word in it. */
static struct value skip_call(struct evaluation *e, struct value value)
{
    for (long depth = 1; depth > 0 && !e->failed; e->token = token_after(e->token)) {
        depth += token_is(e->token, "(") - token_is(e->token, ")");
        e->failed |= e->token.kind == TOKEN_END;
        struct word *word = e->token.kind == TOKEN_WORD && !value.doubt
                                ? code_word(e->code, e->token.start, (size_t)(e->token.end - e->token.start))
                                : NULL;
        value.doubt = word ? state_in(e, word).doubt : value.doubt;
    }
    return value;
}

static struct value read_word(struct evaluation *e)
{
    struct word *word = take_word(e);
    if (!word)
        return (struct value){0};
    if (strcmp(word->text, "defined") == 0) {
        bool has_bracket = take(e, "(");
        struct value value = is_defined(e, take_word(e));
        e->failed |= has_bracket && !take(e, ")");
        return value;
    }
    struct macro_state state = state_in(e, word);
    if (string_starts_with(word->text, "__has_") && token_is(e->token, "(")) {
        struct value value =
            string_starts_with(word->text, "__has_include") ? has_include(e, e->token.end) : (struct value){0};
        take(e, "(");
        skip_call(e, value);
        return value;
    }
    if (take(e, "("))
        return skip_call(e, (struct value){.doubt = state.doubt});
    if (word_is_in(word, "true false "))
        return known(word->text[0] == 't');
    if (state.definition && versions_of(e->code, word)) {
        e->version = word;
        return known(versions_of(e->code, word)[e->age]);
    }
    if (state.kind == MACRO_DEFINED && strcmp(word->text, "__CUDA_ARCH__") == 0)
        return (struct value){.number = OLDEST_CUDA_ARCH};
    return state.kind == MACRO_UNDEFINED ? known(0) : (struct value){.doubt = state.doubt};
}

static struct value read_number(struct evaluation *e)
{
    char *suffix;
    struct token token = e->token;
    uint64_t number = strtoull(token.start, &suffix, 0);
    e->token = token_after(token);
    if (suffix + strspn(suffix, "uUlL") != token.end || number > INT64_MAX)
        return (struct value){0};
    return (struct value){.number = (int64_t)number,
                          .is_known = true,
                          .is_unsigned = strcspn(suffix, "uU") < (size_t)(token.end - suffix)};
}

static struct value read_expression(struct evaluation *e, int least_rank);

static struct value read_operand(struct evaluation *e)
{
    if (take(e, "(")) {
        struct value value = read_expression(e, 0);
        e->failed |= !take(e, ")");
        return value;
    }
    if (take(e, "!") || take(e, "not")) {
        struct value value = read_expression(e, UNARY_RANK);
        return truth_of(value) == TRUTH_UNKNOWN ? value : known(truth_of(value) == TRUTH_FALSE);
    }
    char sign = *e->token.start;
    if (take(e, "-") || take(e, "+") || take(e, "~")) {
        struct value value = read_expression(e, UNARY_RANK);
        if (!value.is_known || value.is_unsigned)
            return unknown_from(value, value);
        return known(sign == '+' ? value.number : (int64_t)(~(uint64_t)value.number + (sign == '-')));
    }
    return e->token.kind == TOKEN_LITERAL ? read_number(e) : read_word(e);
}

/* Longer spellings come before their beginnings. `code` stands for the operator in `compute`. */
static const struct binary_operator {
    const char *text;
    int rank;
    char code;
} operators[] = {{"||", 1, 'o'}, {"or", 1, 'o'}, {"&&", 2, 'a'}, {"and", 2, 'a'}, {"|", 3, '|'},
                 {"^", 4, '^'},  {"&", 5, '&'},  {"==", 6, '='}, {"!=", 6, '!'},  {"<<", 8, 'L'},
                 {">>", 8, 'R'}, {"<=", 7, 'l'}, {">=", 7, 'g'}, {"<", 7, '<'},   {">", 7, '>'},
                 {"+", 9, '+'},  {"-", 9, '-'},  {"*", 10, '*'}, {"/", 10, '/'},  {"%", 10, '%'}};

static bool compute(char code, int64_t a, int64_t b, int64_t *out)
{
    enum { BITS = 63 };
    if ((strchr("/%", code) && b <= 0) || (strchr("LR", code) && (a < 0 || b < 0 || b >= BITS)))
        return false;
    /* clang-format off */
    switch (code) {
    case '+': return !__builtin_add_overflow(a, b, out);
    case '-': return !__builtin_sub_overflow(a, b, out);
    case '*': return !__builtin_mul_overflow(a, b, out);
    case 'L': return !__builtin_mul_overflow(a, (int64_t)1 << b, out);
    case 'R': *out = a >> b; break;
    case '/': *out = a / b; break;
    case '%': *out = a % b; break;
    case '|': *out = a | b; break;
    case '^': *out = a ^ b; break;
    case '&': *out = a & b; break;
    case '=': *out = a == b; break;
    case '!': *out = a != b; break;
    case '<': *out = a < b; break;
    case '>': *out = a > b; break;
    case 'l': *out = a <= b; break;
    default: *out = a >= b;
    }
    /* clang-format on */
    return true;
}

static struct value apply(const struct binary_operator *operation, struct value a, struct value b)
{
    if (operation->rank <= 2) {
        enum truth decisive = operation->code == 'o' ? TRUTH_TRUE : TRUTH_FALSE;
        if (truth_of(a) == decisive || truth_of(b) == decisive)
            return known(decisive == TRUTH_TRUE);
        return truth_of(a) && truth_of(b) ? known(decisive != TRUTH_TRUE) : unknown_from(a, b);
    }
    bool compares = operation->rank == 6 || operation->rank == 7;
    bool is_decided = b.is_known && (a.is_known || (compares && a.number > 0 && a.number > b.number));
    struct value result = {.is_known = true, .is_unsigned = a.is_unsigned || b.is_unsigned};
    if (!is_decided || !compute(operation->code, a.number, b.number, &result.number) ||
        (result.is_unsigned && (a.number < 0 || b.number < 0 || result.number < 0)))
        return unknown_from(a, b);
    result.is_unsigned &= !compares;
    return result;
}

static const struct binary_operator *take_operator(struct evaluation *e, int least_rank)
{
    for (const struct binary_operator *operation = operators; operation < operators + COUNT_OF(operators);
         operation++) {
        struct token before = e->token;
        if (!take(e, operation->text))
            continue;
        if (operation->rank >= least_rank)
            return operation;
        e->token = before;
        break;
    }
    return NULL;
}

static struct value read_expression(struct evaluation *e, int least_rank)
{
    if ((e->failed |= ++e->nesting > MAX_NESTING))
        return (struct value){0};
    struct value value = read_operand(e);
    for (const struct binary_operator *operation; !e->failed && (operation = take_operator(e, least_rank));)
        value = apply(operation, value, read_expression(e, operation->rank + 1));
    if (least_rank == 0 && take(e, "?")) {
        struct value yes = read_expression(e, 0);
        e->failed |= !take(e, ":");
        struct value no = read_expression(e, 0);
        value = !truth_of(value)                ? unknown_from(value, unknown_from(yes, no))
                : truth_of(value) == TRUTH_TRUE ? yes
                                                : no;
    }
    e->nesting--;
    return value;
}

/* ---- Directives ---- */

static const struct directive *definition_now(struct code *code, struct word *word, void *directive)
{
    if (versions_of(code, word))
        return NULL;
    return macro_state_now(code, word, ((const struct directive *)directive)->file->found.is_users).definition;
}

static struct value evaluate_text(struct code *code, const struct directive *condition, const char *text)
{
    struct value values[COUNT_OF(versions[0].values)];
    for (unsigned age = 0; age < COUNT_OF(values); age++) {
        struct evaluation e = {.code = code, .condition = condition, .token = token_at(text), .age = age};
        values[age] = read_expression(&e, 0);
        if (e.failed || e.token.kind != TOKEN_END)
            return unknown_from(values[age], values[age]);
        if (!e.version)
            break;
        if (truth_of(values[age]) != truth_of(values[0]))
            return (struct value){.doubt = e.version};
    }
    return values[0];
}

/* kiln's headers define some macros that nvcc's would not have by now. See doubts.c. */
static void note_own_macros(struct code *code, struct directive *condition)
{
    for (struct code_token *token = condition->tokens; token < condition->tokens + condition->count; token++) {
        if (token->word && (kiln_defines(token->word) || word_is_in(token->word, REDIRECTED_FUNCTIONS))) {
            bool is_undefined =
                macro_state_now(code, token->word, condition->file->found.is_users).kind == MACRO_UNDEFINED;
            token->was_undefined |= is_undefined;
            token->was_not |= !is_undefined;
        }
    }
}

enum truth condition_evaluate(struct code *code, struct directive *condition)
{
    struct token keyword = condition->keyword;
    struct value value;
    if (token_is(keyword, "else"))
        return TRUTH_TRUE;
    note_own_macros(code, condition);
    if (token_is(keyword, "if") || token_is(keyword, "elif")) {
        struct buffer text = {0};
        code_expand(code, condition->body, condition->end, definition_now, condition, &text);
        value = evaluate_text(code, condition, buffer_text(&text));
        buffer_free(&text);
    } else {
        value = is_defined(&(struct evaluation){.code = code, .condition = condition}, condition->tokens[0].word);
        value.number ^= value.is_known && (token_is(keyword, "ifndef") || token_is(keyword, "elifndef"));
    }
    if (truth_of(value) == TRUTH_UNKNOWN && !condition->doubt)
        condition->doubt = value.doubt;
    return truth_of(value);
}

const char *condition_header_name(struct code *code, const struct directive *include, bool *quoted)
{
    struct buffer expanded = {0};
    const char *text = token_at(include->body).start, *name = NULL;
    if (*text != '<' && *text != '"') {
        code_expand(code, include->body, include->end, definition_now, (void *)include, &expanded);
        text = token_at(buffer_text(&expanded)).start;
    }
    *quoted = *text == '"';
    size_t size = *quoted || *text == '<' ? strcspn(text + 1, *quoted ? "\"\n" : ">\n") : 0;
    if (size > 0 && text[size + 1] && text[size + 1] != '\n')
        name = arena_copy(code->arena, text + 1, size);
    buffer_free(&expanded);
    return name;
}
