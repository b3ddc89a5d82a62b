/* Which type a program uses for each dtype, and what it means by int64_t and its kin. */
#include "nvcc/code.h"

#include <limits.h>
#include <stdio.h>

/* How much a mention of a type says. */
enum weight {
    NOT_NAMED,
    NAMED,
    NAMED_IN_OVERLOAD,
    NAMED_IN_SPECIALISATION, /* so passing another type would silently choose other code */
};

struct evidence {
    enum weight usual, rival;
    char spelling[MAX_TYPE_SPELLING]; /* the rival's */
    bool is_absent, is_torchs, has_several;
};

/* The integers are by their number of longs, less one. */
struct findings {
    struct code *code;
    struct own_types *types;
    enum weight integers[2][2];                                   /* signed, unsigned */
    enum weight plain_char, signed_char, pairs[2], other_vectors; /* the pairs are float2 and double2 */
    struct evidence of[TYPE_ALIAS_COUNT];
    bool uses_torchs_traits; /* which are specialised for PyTorch's types alone */
};

static const struct {
    const char *dtype, *usual, *rivals, *torchs;
} families[] = {
    {"kiln::float16", "__half half nv_half __nv_half ", "Half half_t float16 ", "c10::Half"},
    {"kiln::bfloat16", "__nv_bfloat16 nv_bfloat16 ", "BFloat16 bfloat16_t bfloat16 ", "c10::BFloat16"},
    {"kiln::float8_e4m3fn", "__nv_fp8_e4m3 ", "Float8_e4m3fn float_e4m3_t ", "c10::Float8_e4m3fn"},
    {"kiln::float8_e5m2", "__nv_fp8_e5m2 ", "Float8_e5m2 float_e5m2_t ", "c10::Float8_e5m2"},
    {"kiln::complex32", "", "complex ", "c10::complex<c10::Half>"},
    {"kiln::complex64", "", "complex cuComplex cuFloatComplex cufftComplex ", "c10::complex<float>"},
    {"kiln::complex128", "", "complex cuDoubleComplex cufftDoubleComplex ", "c10::complex<double>"},
};

static struct own_type *own(struct own_types *types, const char *name)
{
    return &types->of[type_alias_find(name, strlen(name))];
}

static void set_spelling(struct own_type *type, const char *spelling)
{
    snprintf(type->spelling, sizeof type->spelling, "%s", spelling);
}

static void raise_to(enum weight *weight, enum weight least)
{
    *weight = *weight < least ? least : *weight;
}

/* ---- Gathering ---- */

static void note_integer(struct findings *findings, const char *type, enum weight weight)
{
    const char *first = strstr(type, "long");
    if (strcmp(type, "char") == 0 || strcmp(type, "signed char") == 0)
        raise_to(type[0] == 'c' ? &findings->plain_char : &findings->signed_char, weight);
    if (first)
        raise_to(&findings->integers[type[0] == 'u'][strlen(first) > strlen("long")], weight);
}

static bool is_class(const struct code *code, const struct word *word)
{
    for (const struct declaration *each = code->declarations; each; each = each->next)
        if (declaration_name(each) == word && each->traits & TRAIT_CLASS && !(each->traits & TRAIT_ALIAS))
            return true;
    return false;
}

static void note_rival(struct findings *findings, const char *dtype, const struct code_token *tokens, size_t at,
                       enum weight weight)
{
    const struct word *word = tokens[at].word;
    int index = type_alias_find(dtype, strlen(dtype));
    struct evidence *evidence = &findings->of[index];
    size_t first = at;
    while (first >= 2 && tokens[first - 1].mark == 'S' && code_token_is_name(&tokens[first - 2]))
        first -= 2;
    const char *name = code_tokens_text(findings->code, tokens, first, at + 1);
    bool is_template = strcmp(word->text, "complex") == 0;
    if (is_template && strcmp(name, "cuda::std::complex") == 0)
        raise_to(&evidence->usual, weight);
    /* Only a complex number's library is plain from any mention. */
    if ((is_template && (tokens[at + 1].mark != '<' || strcmp(name, "cuda::std::complex") == 0)) ||
        tokens[at].is_local || word->definitions ||
        weight < (is_template && first < at ? NAMED
                  : is_template             ? NAMED_IN_OVERLOAD
                                            : NAMED_IN_SPECIALISATION))
        return;

    char spelling[MAX_TYPE_SPELLING];
    snprintf(spelling, sizeof spelling, "%s%s", name, is_template ? strchr(type_aliases[index].for_nvcc, '<') : "");
    if (weight < evidence->rival ||
        (weight == evidence->rival && (first == at || strcmp(spelling, evidence->spelling) == 0)) ||
        (word->is_declared && !is_class(findings->code, word)))
        return;
    bool is_torchs = word_is_in(tokens[first].word, "at c10 torch ") || (first == at && word->text[0] < 'a');
    evidence->has_several = weight == evidence->rival && strchr(evidence->spelling, ':') &&
                            (evidence->has_several || !is_torchs || !evidence->is_absent);
    evidence->is_absent = word->is_declared ? first == at && !word->is_global && !is_template : is_torchs;
    evidence->is_torchs = is_torchs && !word->is_declared;
    evidence->rival = weight;
    memcpy(evidence->spelling, spelling, sizeof spelling);
}

static void note_word(struct findings *findings, const struct code_token *tokens, size_t at, enum weight weight)
{
    const struct word *word = tokens[at].word;
    int index = type_alias_find(word->text, word->hh.keylen);
    /* Most programs have a size_t, and mean nothing by it. */
    if (index >= 0 && (weight == NAMED_IN_SPECIALISATION || !word_is_in(word, "size_t ptrdiff_t ssize_t ")))
        note_integer(findings, findings->types->of[index].spelling, weight);
    else if (index < 0 && word->alias_of)
        note_integer(findings, word->alias_of, weight);
    if (word_is_in(word, "float2 double2 "))
        raise_to(&findings->pairs[word->text[0] == 'd'], weight);
    if (word_is_in(word, "float3 float4 double4* int2 int4 uint2 uint4 half2 __half2 "))
        raise_to(&findings->other_vectors, weight);
    findings->uses_torchs_traits |= !word->is_declared && !word->definitions &&
                                    word_is_in(word, "acc_type opmath_type OpMathType gpuAtomic* fastAtomicAdd ");
    bool is_own_half = word_is_in(word, "half ") && word->is_declared && is_class(findings->code, word);
    if (is_own_half)
        note_rival(findings, "kiln::float16", tokens, at, NAMED_IN_SPECIALISATION);
    for (size_t i = 0; i < COUNT_OF(families) && !is_own_half; i++) {
        if (word_is_in(word, families[i].usual))
            raise_to(&findings->of[type_alias_find(families[i].dtype, strlen(families[i].dtype))].usual, weight);
        if (word_is_in(word, families[i].rivals))
            note_rival(findings, families[i].dtype, tokens, at, weight);
    }
}

static void note_tokens(struct findings *findings, const struct code_token *tokens, size_t at, size_t end,
                        enum weight usual)
{
    for (size_t comparison_end = 0; at < end; at++) {
        enum weight weight = at < comparison_end ? NAMED_IN_SPECIALISATION : usual;
        struct integer_words words = {0};
        while (at < end && tokens[at].word &&
               integer_words_add(&words, tokens[at].word->text, tokens[at].word->hh.keylen))
            at++;
        if (words.has_any && !code_token_is(&tokens[at], "double"))
            note_integer(findings, integer_words_spell(words), weight);
        if (at == end || !code_token_is_name(&tokens[at]))
            continue;
        if (at >= comparison_end && tokens[at + 1].mark == '<' && word_is_in(tokens[at].word, "is_same* same_as "))
            comparison_end = code_skip_angles(tokens, at + 1, end);
        note_word(findings, tokens, at, weight);
    }
}

static void note_declarations(struct findings *findings, const struct declaration *list)
{
    for (const struct declaration *each = list; each; each = each->next) {
        const struct word *name = declaration_name(each);
        bool specialises = (each->is_special && name && name->reach == REACH_DEVICE) || each->kind == DECLARES_UNKNOWN;
        bool overloads = each->kind == DECLARES_FUNCTION && !(each->traits & TRAIT_KERNEL);
        if (each->reach != REACH_DEVICE && !(specialises && each->kind == DECLARES_TYPE))
            continue;
        if (each->kind == DECLARES_FUNCTION && declaration_is_host_function(findings->code, each))
            continue;
        size_t arguments = each->is_special && name ? each->name : each->start;
        size_t head_end = each->is_special && name && each->tokens[arguments + 1].mark == '<'
                              ? code_skip_angles(each->tokens, arguments + 1, each->body)
                              : each->body;
        note_tokens(findings, each->tokens, arguments, head_end,
                    specialises ? NAMED_IN_SPECIALISATION
                    : overloads ? NAMED_IN_OVERLOAD
                                : NAMED);
        note_tokens(findings, each->tokens, head_end, each->members ? each->brace : each->end, NAMED);
        note_declarations(findings, each->members);
    }
}

static void note_macros(struct findings *findings)
{
    for (const struct word *word = findings->code->words; word; word = word->hh.next) {
        for (const struct directive *macro = word->reach == REACH_DEVICE ? word->definitions : NULL; macro;
             macro = macro->next_definition) {
            bool specialises =
                macro->count > 2 && code_token_is(macro->tokens, "template") && macro->tokens[2].mark == '>';
            if (macro->file != findings->code->builtins)
                note_tokens(findings, macro->tokens, 0, macro->count, specialises ? NAMED_IN_SPECIALISATION : NAMED);
        }
    }
}

/* ---- Choosing ---- */

static bool rival_wins(enum weight usual, enum weight rival)
{
    return rival == NAMED_IN_SPECIALISATION ? usual < rival : usual == NOT_NAMED && rival > NOT_NAMED;
}

static void choose_integer(const struct findings *findings, struct own_type *type, const char *usual)
{
    bool is_unsigned = usual[0] == 'u', is_long_long = strstr(usual, "long long") != NULL;
    const enum weight *weights = findings->integers[is_unsigned];
    bool has_rival = weights[!is_long_long] > NAMED && rival_wins(weights[is_long_long], weights[!is_long_long]);
    struct integer_words words = {1 + (is_long_long != has_rival), .has_any = true, .is_unsigned = is_unsigned};
    set_spelling(type, integer_words_spell(words));
}

/* The host has one type for size_t and uint64_t, and a program for NVRTC has two. */
static void choose_size(const struct findings *findings, struct own_type *type)
{
    const enum weight *weights = findings->integers[true];
    const char *for_uint64 = own(findings->types, "kiln::uint64")->spelling;
    bool has_two = strcmp(own(findings->types, "uint64_t")->spelling, "unsigned long long") == 0;
    type->is_refused = has_two && weights[0] == NAMED_IN_SPECIALISATION && weights[1] == NAMED_IN_SPECIALISATION;
    set_spelling(type, type->is_refused                     ? "size_t and uint64_t"
                       : has_two && weights[1] == NOT_NAMED ? "unsigned long"
                                                            : for_uint64);
}

/* A float2 may be a complex number or two real ones, and its operators differ. Beside other vectors it is no complex.
 */
static void refuse_pair(const struct findings *findings, const char *dtype, bool is_double)
{
    int index = type_alias_find(dtype, strlen(dtype));
    if (findings->pairs[is_double] < NAMED_IN_SPECIALISATION || findings->other_vectors == NAMED_IN_SPECIALISATION ||
        findings->of[index].usual > NOT_NAMED || findings->of[index].rival > NOT_NAMED)
        return;
    set_spelling(&findings->types->of[index], is_double ? "double2" : "float2");
    findings->types->of[index].is_refused = true;
}

static void choose_torchs(const struct findings *findings)
{
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        const struct evidence *evidence = &findings->of[type_alias_find(families[i].dtype, strlen(families[i].dtype))];
        if (rival_wins(evidence->usual, evidence->rival)
                ? evidence->is_torchs && !evidence->has_several
                : findings->uses_torchs_traits && evidence->usual < NAMED_IN_OVERLOAD) {
            set_spelling(own(findings->types, families[i].dtype), families[i].torchs);
            own(findings->types, families[i].dtype)->is_refused = false;
        }
    }
}

static const char *programs_integer(const struct findings *findings, const char *name, const char *must_have)
{
    const struct word *word = code_find_word(findings->code, name);
    const struct type_alias *alias = &type_aliases[type_alias_find(name, strlen(name))];
    if (word && word->alias_of && strstr(word->alias_of, must_have))
        return word->alias_of;
    return findings->code->dialect == DIALECT_NVCC ? alias->for_nvcc : alias->for_nvrtc;
}

void code_find_own_types(struct code *code, struct own_types *out)
{
    struct findings findings = {.code = code, .types = out};
    own_types_init(out, code->dialect == DIALECT_NVCC);
    for (size_t i = 0; i < TYPE_ALIAS_COUNT; i++) {
        const struct word *word = code_find_word(code, type_aliases[i].name);
        bool is_plain = word && word->is_global && word->alias_of && strcmp(word->alias_of, FLOATING_TYPE) != 0;
        if (word && (word->is_declared || word->is_users_macro))
            set_spelling(&out->of[i], is_plain && !word->is_users_macro ? word->alias_of : "");
    }
    note_declarations(&findings, code->declarations);
    note_macros(&findings);

    set_spelling(own(out, "kiln::int8"), programs_integer(&findings, "int8_t", "char"));
    if (CHAR_MIN < 0 && findings.plain_char == NAMED_IN_SPECIALISATION &&
        findings.signed_char < NAMED_IN_SPECIALISATION)
        set_spelling(own(out, "kiln::int8"), "char");
    refuse_pair(&findings, "kiln::complex64", false);
    refuse_pair(&findings, "kiln::complex128", true);
    choose_integer(&findings, own(out, "kiln::int64"), programs_integer(&findings, "int64_t", "long"));
    choose_integer(&findings, own(out, "kiln::uint64"), programs_integer(&findings, "uint64_t", "unsigned long"));
    choose_size(&findings, own(out, "kiln::size"));
    for (size_t i = 0; i < TYPE_ALIAS_COUNT; i++) {
        const struct evidence *evidence = &findings.of[i];
        if (rival_wins(evidence->usual, evidence->rival)) {
            set_spelling(&out->of[i], evidence->spelling);
            out->of[i].is_refused = evidence->is_absent || evidence->has_several;
        }
    }
    if (code->includes_torch && code->dialect == DIALECT_NVCC)
        choose_torchs(&findings);
}
