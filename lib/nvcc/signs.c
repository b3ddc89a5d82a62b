/* What a program shows of itself: which compiler it was written for, and what its code depends on. */
#include "nvcc/code.h"

#include "nvcc/spelling.h"
#include "stdlib/standard.h"

/* ---- Its own names ---- */

/* For "typedef TYPE name;" and "using name = TYPE;". */
static void note_alias(const struct declaration *alias)
{
    const struct code_token *tokens = alias->tokens;
    struct word *name = declaration_name(alias);
    struct integer_words words = {0};
    const char *type = NULL;
    for (size_t at = alias->specifiers; at + 1 < alias->end; at++) {
        const struct word *word = tokens[at].word;
        if (at == alias->name || tokens[at].mark == '=' || word_is_in(word, "typedef using "))
            continue;
        if (word_is_in(word, "float double "))
            type = FLOATING_TYPE;
        else if (word && word->alias_of && word != name)
            type = word->alias_of;
        else if (!word || !integer_words_add(&words, word->text, word->hh.keylen))
            return;
    }
    type = type ? type : integer_words_spell(words);
    if (type)
        name->alias_of = !name->alias_of || strcmp(name->alias_of, type) == 0 ? type : "";
}

static void note_assigned(struct code *code, struct code_token *tokens, size_t count, void *unused)
{
    (void)code, (void)unused;
    for (size_t at = 0; at + 2 < count; at++)
        if (tokens[at].word && tokens[at + 1].mark == '=' && tokens[at + 2].mark != '=')
            tokens[at].word->is_assigned = true;
}

void code_note_own_names(struct code *code)
{
    /* The list runs backwards, and one alias may rest on another. */
    enum { ROUNDS = 3 };
    for (int round = 0; round < ROUNDS; round++)
        for (const struct declaration *each = code->declarations; each; each = each->next)
            if (each->is_users && each->traits & TRAIT_ALIAS && each->name != SIZE_MAX && each->brace == each->end &&
                !each->is_qualified)
                note_alias(each);
    code_visit_tokens(code, note_assigned, NULL);
}

/* ---- Which compiler it was written for ---- */

/* A macro that kiln does not know may stand for an execution space. */
static bool has_sure_specifiers(const struct code *code, const struct declaration *declaration)
{
    for (size_t at = declaration->specifiers; at <= declaration->name; at++) {
        const struct code_token *token = &declaration->tokens[at];
        bool is_followed = at + 1 < declaration->name && token[1].word;
        if (!token->is_certain ||
            (is_followed && code_token_is_name(token) && !token->word->definitions && !token->word->is_declared &&
             (code->includes_unread || macro_may_be_nvidias(token->word))))
            return false;
    }
    return true;
}

/* Only what is sure to be read counts, since the dialect must be the same for every architecture. */
static bool surely_has_host_code(const struct code *code, const struct declaration *list)
{
    for (const struct declaration *each = list; each; each = each->next) {
        const struct word *name = declaration_name(each);
        bool is_sure = name && has_sure_specifiers(code, each);
        bool is_function = each->kind == DECLARES_FUNCTION && !each->is_defaulted && !declaration_is_device(each) &&
                           each->brace < each->end;
        if (is_sure && is_function && (!code->default_device || (!each->owner && word_is_in(name, "main "))))
            return true;
        if (is_sure && declaration_is_host_variable(code, each))
            return true;
        if (surely_has_host_code(code, each->members))
            return true;
    }
    return false;
}

static bool nvcc_reads(const struct code *code, const struct word *macro_or_null, const char *name)
{
    const struct host_macro *macro = macro_or_null && macro_or_null->is_users_macro ? NULL : host_macro_find(name);
    for (size_t i = 0; macro && i < MAX_HOST_HEADERS; i++)
        if (host_macro_is_from(macro, i) &&
            (code->host_headers[i].state.kind != MACRO_UNTOUCHED || (int)i == host_header_find(HOST_BASELINE)))
            return true;
    return false;
}

static bool nvcc_refuses_word(const struct code *code, const struct word *word)
{
    const struct standard_name *standard = standard_name_find(word->text);
    const char *type = integer_of_host(word->text);
    if (standard && standard->is_macro)
        return (word->is_assigned || (word->is_declared && !word->names_device_function)) &&
               nvcc_reads(code, word, word->text);
    if (!word->is_global || !word->names_type)
        return false;
    /* <stdint.h> is not among the headers that nvcc reads unasked. */
    if (type)
        return word->alias_of && strcmp(word->alias_of, type) != 0 &&
               (!standard || strcmp(standard->header, "stdint.h") != 0 || nvcc_reads(code, NULL, "INT32_MAX"));
    return word_is_in(word, "FILE div_t ldiv_t lldiv_t max_align_t ") ||
           (word->alias_of && word_is_in(word, "time_t ") && strcmp(word->alias_of, "long") != 0);
}

/* Programs for nvcc do supply what later standards have, such as the forms that end in _v and _t. */
static bool redefines_trait(const struct declaration *declaration)
{
    return declaration->in_std && declaration->kind == DECLARES_TYPE && !declaration->is_special &&
           (declaration->brace < declaration->end || declaration->traits & TRAIT_ALIAS) &&
           word_is_in(
               declaration_name(declaration),
               "is_same is_integral is_floating_point is_arithmetic is_signed is_unsigned is_pointer is_const is_void "
               "is_convertible is_base_of enable_if conditional integral_constant true_type false_type decay "
               "remove_reference remove_cv remove_const remove_pointer make_signed make_unsigned common_type "
               "numeric_limits pair ");
}

const char *code_sign_of_nvrtc(struct code *code)
{
    const char *sign = code->default_device ? "it has the option -default-device" : NULL;
    for (const struct word *word = code->words; word && !sign; word = word->hh.next) {
        if (word->is_used && word_is_in(word, "__CUDACC_RTC_* "))
            sign = "it tests __CUDACC_RTC__";
        else if (word->is_used && nvcc_refuses_word(code, word))
            sign = arena_printf(code->arena, "it declares %s for itself", word->text);
    }
    for (const struct declaration *each = code->declarations; each && !sign; each = each->next)
        if (redefines_trait(each))
            sign = arena_printf(code->arena, "it declares std::%s for itself", declaration_name(each)->text);
    if (!sign && !code->surely_includes_host_header && code_mixes_long_long(code))
        sign = "it takes int64_t for long long";
    return sign && !code->surely_includes_host_header && !surely_has_host_code(code, code->declarations) ? sign : NULL;
}

bool code_asks_for_compiler(const struct code *code)
{
    for (const struct word *word = code->words; word; word = word->hh.next)
        if (word->is_used &&
            word_is_in(word, "__CUDACC_RTC_* __NVCC__ __GNU* __GLIBC* __linux* __gnu_linux__ __unix* __ELF__ "
                             "__x86_64* __amd64* __aarch64__ __SSE* __SIZEOF_INT128__ _POSIX_* "))
            return true;
    return false;
}

/* ---- What its code depends on ---- */

/* A friend that a class template defines, and that is not about the class, comes to exist when the class is first
 * instantiated. That lets templates count. */
static bool injects_friend(const struct declaration *list)
{
    for (const struct declaration *each = list; each; each = each->next) {
        bool injects =
            each->owner && each->traits & TRAIT_FRIEND && each->kind == DECLARES_FUNCTION && each->brace < each->end;
        for (size_t at = each->parameters; injects && at < each->tokens[each->parameters].partner; at++)
            injects = each->tokens[at].word != declaration_name(each->owner) || !each->tokens[at].word ||
                      (each->tokens[at + 1].mark == '<' && !each->is_operator);
        if ((injects && each->reach == REACH_DEVICE) || injects_friend(each->members))
            return true;
    }
    return false;
}

bool code_is_stateful(const struct code *code)
{
    for (const struct word *word = code->words; word; word = word->hh.next) {
        for (const struct directive *macro = word->reach ? word->definitions : NULL; macro;
             macro = macro->next_definition) {
            bool has_friend = false, has_operator = false;
            for (size_t at = 0; at < macro->count; at++) {
                has_friend |= code_token_is(&macro->tokens[at], "friend");
                has_operator |= code_token_is(&macro->tokens[at], "operator");
            }
            if (has_friend && !has_operator)
                return true;
        }
    }
    return injects_friend(code->declarations);
}

enum { MAX_TOKENS_OF_A_NAME = 512 };

static bool leads_to_line(const struct word *word, size_t *budget)
{
    if (strcmp(word->text, "__LINE__") == 0)
        return true;
    for (const struct directive *macro = word->definitions; macro; macro = macro->next_definition)
        for (const struct code_token *token = macro->tokens; token < macro->tokens + macro->count; token++)
            if ((*budget)-- == 0 || (token->word && token->word != word && leads_to_line(token->word, budget)))
                return true;
    return false;
}

bool code_names_use_line(const struct code *code)
{
    for (struct token token = token_at(code->request->names); token.kind != TOKEN_END; token = token_after(token)) {
        const struct word *word = code_find_text(code, token.start, (size_t)(token.end - token.start));
        size_t budget = MAX_TOKENS_OF_A_NAME;
        if (word && leads_to_line(word, &budget))
            return true;
    }
    return false;
}

bool code_uses_file_names(const struct code *code)
{
    for (const struct word *word = code->words; word; word = word->hh.next)
        if (word->reach == REACH_DEVICE && !word->definitions &&
            (word_is_in(word, "__FILE__ __BASE_FILE__ __builtin_FILE source_location assert ") ||
             (macro_may_be_nvidias(word) && strstr(word->text, "ASSERT") && !strstr(word->text, "STATIC"))))
            return true;
    return false;
}
