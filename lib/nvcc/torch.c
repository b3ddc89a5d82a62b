/* What device code gets of PyTorch's headers. They are read only for a program that can need them, and only what it
 * reaches is kept of them. stand_ins.c has their names. */
#include "nvcc/code.h"

#include "nvcc/stand_ins.h"
#include "options/options.h"
#include "stdlib/standard.h"

enum { OLDEST_STANDARD = 201703 };

#define NAMESPACES "at c10 torch "
#define MACROS "TORCH_* AT_* C10_* CUDA_KERNEL_* CUDA_MAX_THREADS_* CUDA_THREADS_PER_* "

/* ---- Whether to read them ---- */

static void note_opening(struct code *code, struct code_token *tokens, size_t count, void *found)
{
    (void)code;
    for (size_t at = 1; at < count; at++)
        *(bool *)found |= code_token_is(&tokens[at - 1], "namespace") && word_is_in(tokens[at].word, NAMESPACES);
}

static bool names_namespace(struct code *code)
{
    bool found = false;
    code_visit_tokens(code, note_opening, &found);
    for (const struct word *word = code->words; word; word = word->hh.next)
        found |= word->free_reach != REACH_NONE && word_is_in(word, NAMESPACES);
    return found;
}

/* One that stands alone, or before a kernel, is not reached unless its definition is known. */
static bool uses_macro(const struct code *code)
{
    for (const struct word *word = code->words; word; word = word->hh.next)
        if (word->is_used && !word->is_users_macro && word_is_in(word, MACROS) &&
            (word->reach != REACH_NONE ||
             (word_is_in(word, "C10_* AT_FORALL_* ") && !word_is_in(word, "C10_CUDA_* C10_THROW_* "))))
            return true;
    for (const struct code_file *file = code->files; file; file = file->next)
        for (const struct directive *directive = file->directives; directive; directive = directive->next)
            if (word_is_in(directive->doubt, MACROS))
                return true;
    return false;
}

static bool lacks_driver_types(const struct code *code)
{
    const struct word *version = code_find_word(code, "CUDA_VERSION");
    if (version && version->definitions)
        return false;
    for (const struct word *word = code->words; word; word = word->hh.next)
        if (word->reach != REACH_NONE && word_is_in(word, "CUtensorMap* CUdeviceptr cuuint* "))
            return true;
    return version && version->is_used;
}

/* What NVIDIA's headers paste does not count. */
static bool pastes_names(const struct code *code)
{
    for (const struct word *word = code->words; word; word = word->hh.next)
        for (const struct directive *macro = word->reach ? word->definitions : NULL; macro;
             macro = macro->next_definition)
            for (size_t at = 0; at < macro->count && macro->file->found.is_users; at++)
                if (macro->tokens[at].mark == '#' && macro->tokens[at + 1].mark == '#')
                    return true;
    return false;
}

/* These have overloads for both of CUDA's 16-bit types, and a float converts to either. */
static bool calls_for_halves(const struct code *code)
{
    for (const struct word *word = code->words; word; word = word->hh.next)
        if (word->called && !word_is_in(word, "__half* __high* __hilo* __host__ ") &&
            word_is_in(word, "__h* h2* hceil hcos hexp* hfloor hlog* hrcp hrint hrsqrt hsin hsqrt htanh* htrunc "))
            return true;
    return false;
}

struct torch_needs torch_find_needs(struct code *code)
{
    const struct reading_request *request = code->request;
    struct torch_needs needs = {0};
    if (code->dialect != DIALECT_NVCC || !code->includes_torch)
        return needs;
    needs.is_opaque = code->includes_library || code->includes_unread || pastes_names(code);
    needs.halves = needs.is_opaque || calls_for_halves(code);
    needs.driver_types = lacks_driver_types(code);
    if (!code->includes_torchs_for_device && !needs.driver_types && !names_namespace(code) && !uses_macro(code))
        return needs;
    long standard = options_standard(request->options);
    needs.headers = (standard == 0 || standard >= OLDEST_STANDARD) &&
                    request->find_torchs(request->user, "c10/macros/Macros.h").text != NULL;
    needs.is_missing = !needs.headers;
    for (const struct word *word = code->words; word; word = word->hh.next) {
        needs.spaces |= needs.is_missing && word->reach != REACH_NONE && !word->is_users_macro &&
                        word_is_in(word, "C10_HOST_DEVICE C10_DEVICE ");
        needs.all_types |= word->is_used && word_is_in(word, "AT_FORALL_* ScalarTypeToCPPType* ");
    }
    return needs;
}

/* ---- What to keep of them ---- */

void torch_note_classes(struct code *code)
{
    for (const struct declaration *each = code->declarations; each; each = each->next)
        if (each->is_torchs && each->kind == DECLARES_TYPE && !each->is_special && each->brace < each->end &&
            declaration_name(each) && (each->traits & (TRAIT_CLASS | TRAIT_ENUM)) == TRAIT_CLASS)
            declaration_name(each)->names_torch_class = true;
}

/* These are the class of a member, the arguments of a specialisation, and the types of the parameters. */
struct word *torch_next_subject(const struct declaration *declaration, size_t *at)
{
    const struct code_token *tokens = declaration->tokens;
    bool is_function = declaration->kind == DECLARES_FUNCTION;
    if (declaration->name == SIZE_MAX || !(is_function || declaration->is_special))
        return NULL;
    size_t end = is_function ? tokens[declaration->parameters].partner : declaration->body;
    if (*at == 0)
        *at = declaration->is_qualified ? declaration->specifiers : declaration->name;
    while (*at < end) {
        struct word *word = tokens[(*at)++].word;
        if (word && word->names_torch_class)
            return word;
    }
    return NULL;
}

static enum reach reach_of_name(const struct code *code, const struct declaration *declaration)
{
    const struct word *name = declaration_name(declaration);
    if (!name || declaration->kind == DECLARES_ASSERTION || word_is_in(name, "hash "))
        return REACH_NONE;
    /* A library may use what specialises a template of std's. */
    if (declaration->in_std && declaration->is_special && code->includes_library)
        return REACH_DEVICE;
    /* A using-declaration goes with the functions that it names. */
    if (declaration->kind == DECLARES_FUNCTION || (declaration->is_qualified && !name->names_torch_class))
        return name->free_reach == REACH_DEVICE ? REACH_DEVICE : REACH_NONE;
    return name->free_reach;
}

enum reach torch_reach_of(const struct code *code, const struct declaration *declaration)
{
    bool has_subject = false, lacks_subject = false;
    size_t at = 0;
    for (const struct word *subject; (subject = torch_next_subject(declaration, &at));) {
        has_subject = true;
        lacks_subject |= subject->free_reach != REACH_DEVICE;
    }
    if (declaration->is_operator || (declaration->kind == DECLARES_FUNCTION && declaration->is_qualified))
        return has_subject && !lacks_subject && declaration->traits & (TRAIT_DEVICE | TRAIT_CONSTEXPR) ? REACH_DEVICE
                                                                                                       : REACH_NONE;
    enum reach reach = reach_of_name(code, declaration);
    if (declaration->kind == DECLARES_FUNCTION)
        return reach != REACH_NONE && lacks_subject ? REACH_SIGNATURE : reach;
    return declaration->is_special && (lacks_subject || reach != REACH_DEVICE) ? REACH_NONE : reach;
}

/* ---- What they include ---- */

/* The preamble has those of the C++ library that the kept code names. */
static bool is_left_to_preamble(const char *name)
{
    return standard_find(name) && !strchr(name, '.') && name[0] != 'c' && strcmp(name, "type_traits") != 0;
}

bool torch_includes_on_demand(const char *name)
{
    return is_left_to_preamble(name) ||
           word_list_has("complex thrust/complex.h cuda_fp16.h cuda_bf16.h ", name, strlen(name));
}

static bool is_from_header(const struct word *word, bool for_bfloat)
{
    const char *text = word->text;
    if (word->is_used && word_is_in(word, for_bfloat ? "__CUDA_BF16* __BF16* " : "__CUDA_FP16* __FP16* "))
        return true;
    if (word->free_reach == REACH_NONE)
        return false;
    if (!word_is_in(word, "__* nv_* make_* CUDART_* half half2 "))
        return false;
    return for_bfloat ? strstr(text, "bfloat") || strstr(text, "BF16") : strstr(text, "half") || strstr(text, "FP16");
}

bool torch_needs_cuda_header(const struct code *code, const char *name)
{
    bool is_needed = code->torch.halves;
    for (const struct word *word = code->words; word && !is_needed; word = word->hh.next)
        is_needed = is_from_header(word, strcmp(name, "cuda_bf16.h") == 0);
    return is_needed;
}

static void note_open_std(struct code *code, struct code_token *tokens, size_t count, void *found)
{
    (void)code;
    for (size_t at = 1; at < count; at++)
        *(bool *)found |=
            !tokens[at].blank && code_token_is(&tokens[at], "std") && code_token_is(&tokens[at - 1], "namespace");
}

/* Each of these takes a second to parse, and is mostly there for the launcher. */
static void drop_users_includes(struct code *code)
{
    bool opens_std = false;
    code_visit_tokens(code, note_open_std, &opens_std);
    for (const struct code_file *file = code->files; file && !opens_std; file = file->next)
        for (struct directive *each = file->directives; each; each = each->next)
            if (each->outside_name && word_list_has("algorithm functional numeric utility tuple memory ",
                                                    each->outside_name, strlen(each->outside_name)))
                each->replacement = "";
}

/* NULL if the header stays. */
static const char *in_place_of(const struct code *code, const char *name, bool has_complex)
{
    if (strcmp(name, "complex") == 0)
        return has_complex ? NULL : "namespace std { template <class> class complex; }";
    if (strcmp(name, "thrust/complex.h") == 0)
        return has_complex ? NULL : "";
    return is_left_to_preamble(name) || !torch_needs_cuda_header(code, name) ? "" : NULL;
}

/* NVRTC warns of a visibility, and refuses a static member, which PyTorch has only for decltype to ask about. */
static void mend_macro(const struct code *code, struct directive *macro)
{
    struct code_token *tokens = macro->tokens;
    for (size_t at = 0; at + 3 < macro->count; at++) {
        if (word_is_in(tokens[at].word, "visibility __visibility__ ") && tokens[at + 1].mark == '(')
            code_tokens_replace(tokens, at, tokens[at + 1].partner + 1, " ");
        if (code_token_is(&tokens[at], "static") && code_token_is_name(&tokens[at + 1]) && tokens[at + 3].mark == ';')
            code_tokens_replace(tokens, at, code->torch.all_types ? at + 1 : at + 4, " ");
    }
}

void torch_settle_directives(struct code *code)
{
    const struct word *complex = code_find_word(code, "complex");
    bool has_complex = complex && complex->names_torch_class && complex->free_reach == REACH_DEVICE;
    if (code->includes_torch && code->dialect == DIALECT_NVCC && !code->torch.is_opaque)
        drop_users_includes(code);
    code->needs_default_device |= has_complex;
    code->includes_library |= has_complex;
    for (const struct code_file *file = code->files; file; file = file->next) {
        for (struct directive *each = file->found.is_torchs ? file->directives : NULL; each; each = each->next) {
            if (each->kind == DIRECTIVE_DEFINE)
                mend_macro(code, each);
            if (each->outside_name && torch_includes_on_demand(each->outside_name))
                each->replacement = in_place_of(code, each->outside_name, has_complex);
        }
    }
}
