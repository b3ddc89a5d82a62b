/* What the steps of a reading share. reading.c runs them, in the order in which they are declared here. */
#pragma once

#include "base/table.h"
#include "nvcc/host_macros.h"
#include "nvcc/reading_types.h"
#include "text/lexer.h"
#include "text/word_list.h"

/* What a word says of the declaration that it is in. A macro has the traits of all its definitions. */
enum trait {
    TRAIT_DEVICE = 1 << 0,
    TRAIT_HOST = 1 << 1,
    TRAIT_CONST = 1 << 2,
    TRAIT_CONSTEXPR = 1 << 3,
    TRAIT_CLASS = 1 << 4,
    TRAIT_ENUM = 1 << 5,
    TRAIT_ALIAS = 1 << 6,
    TRAIT_STATIC = 1 << 7,
    TRAIT_VIRTUAL = 1 << 8,
    TRAIT_FRIEND = 1 << 9,
    TRAIT_KERNEL = 1 << 10,
    TRAIT_ATTRIBUTE = 1 << 11, /* the parentheses after it are not a function's */
    TRAIT_STRUCTURE = 1 << 12, /* a pragma, a namespace, or a bracket that is left open or closed */
    /* A macro gets these from within brackets too. */
    TRAIT_HIDDEN = 1 << 13, /* a header that is left out might define it */
    TRAIT_LAYOUT = 1 << 14, /* it may name an attribute that changes a layout */
    TRAIT_PRAGMA = 1 << 15,
    /* A macro does not get these from the words in it. */
    TRAIT_KEYWORD = 1 << 16,
    TRAIT_STATEMENT = 1 << 17, /* a macro that needs no semicolon after it */
    TRAIT_RENAMED = 1 << 18,   /* in the user's files it starts with _K, and so can differ from NVIDIA's */
};

enum reach {
    REACH_NONE,
    REACH_SIGNATURE, /* only the signature of a host function needs it, so a class may be incomplete */
    REACH_DEVICE,
};

/* What the walk knows of a macro at one point of the program. */
struct macro_state {
    enum { MACRO_UNTOUCHED, MACRO_UNDEFINED, MACRO_DEFINED, MACRO_MAYBE } kind;
    const struct directive *definition; /* NULL if it is not known */
    const struct word *doubt;           /* it rests on this macro, which NVRTC cannot know either; or NULL */
};

#define FLOATING_TYPE "float or double"

/* A spelling, in whichever scope. */
struct word {
    const char *text;
    unsigned traits;
    bool has_traits; /* those of its definitions have been added */
    struct directive *definitions;
    struct trigger *triggers;

    struct macro_state state;
    struct pushed_macro *pushed;
    bool is_guard, is_expanding;
    bool is_used;        /* in what the compiler reads of the user's files */
    bool is_users_macro; /* those files, or an option, define or undefine it */
    bool is_from_option;
    bool is_assigned; /* an "=" follows it somewhere, so it is no macro */

    /* In some declaration. */
    bool names_type, names_other, names_template, names_device_function, names_host_function, names_kernel;
    bool is_declared;     /* by the user's files, at namespace scope */
    bool is_global;       /* and outside every namespace */
    const char *alias_of; /* the integer type or the FLOATING_TYPE that they make it; "" for several; or NULL */
    const struct code_token *scope, *scope_end; /* of the latest local of this name */
    bool is_type_parameter;                     /* that local */
    unsigned pointees;                          /* these two are long_long.c's */
    const struct declaration *only_function;
    enum reach reach;
    enum reach free_reach; /* other than as a local or a member */
    bool called, used_as_member, is_from_std, queued;
    bool is_sought, is_field;                               /* these two are field_names.c's */
    size_t mentions;                                        /* idle_kernels.c's */
    enum { HELPER_NONE, HELPER_SOLE, HELPER_OTHER } helper; /* these three are shared_calls.c's */
    unsigned times_named;
    bool is_parameter;
    bool names_namespace; /* host_unnamed.c's */
    bool names_torch_class;
    struct word *next_queued;
    UT_hash_handle hh;
};

struct code_token {
    const char *start, *end;
    struct word *word; /* or NULL */
    char mark;         /* its punctuation; 'S' for ::, '0' for a literal, 0 for a word, ' ' for what does not count */
    bool blank;        /* it is host code, and is written as spaces */
    bool is_idle;      /* no kernel depends on it */
    bool is_certain;   /* the compiler reads it, whatever the architecture */
    bool is_local;
    bool was_undefined, was_not; /* in a condition: what the walk found of a macro that kiln's headers define */
    unsigned branch;             /* numbers the side of the innermost #if that it is on */
    size_t partner;     /* of an opening bracket: the closing one, or the last token. Of any other token: itself. */
    const char *before; /* text to put in, or NULL */
    const char *replacement; /* or NULL */
};

enum directive_kind {
    DIRECTIVE_OTHER,
    DIRECTIVE_IF,
    DIRECTIVE_ELSE,
    DIRECTIVE_ENDIF,
    DIRECTIVE_DEFINE,
    DIRECTIVE_UNDEF,
    DIRECTIVE_INCLUDE,
    DIRECTIVE_PRAGMA,
    DIRECTIVE_ERROR,
};

struct directive {
    enum directive_kind kind;
    struct token keyword;
    const char *start, *end;
    const char *body;          /* what follows the keyword, or a macro's name and parameters */
    size_t position;           /* how many tokens of code precede it */
    struct code_token *tokens; /* of the body */
    size_t count;
    struct code_token name;    /* of a macro; its word is NULL in any other directive */
    const char *parameters;    /* after their "(", or NULL */
    struct directive *partner; /* of a condition: the next one of its #if, or the #endif; NULL if there is none */
    struct code_file *file;

    /* From the walk. */
    bool is_live, is_certain;    /* the compiler may read it; it is sure to */
    bool may_hold, surely_holds; /* the same of a condition's branch */
    const struct word *doubt;    /* of a condition; see struct macro_state */
    struct code_file *included;  /* or NULL */
    struct word *popped;         /* by a #pragma pop_macro; or NULL */
    struct macro_state restored;
    const char *outside_name; /* of an included header that kiln does not read; or NULL */

    const char *replacement; /* or NULL */
    struct directive *next, *next_definition;
};

struct code_file {
    struct found_header found;
    struct code_token *tokens; /* outside directives; one that does not count follows the last */
    size_t count;
    struct directive *directives;
    size_t directive_count;
    struct word once; /* is defined once its #pragma once has been read */
    bool has_guard, was_walked, is_certain, was_mended;
    enum { WEIGHT_UNKNOWN, WEIGHT_NONE, WEIGHT_SOME } weight; /* whether a kernel depends on it */
    struct code_file *next;
    UT_hash_handle hh;
};

enum declaration_kind {
    DECLARES_VARIABLE,
    DECLARES_FUNCTION,
    DECLARES_TYPE,      /* or an alias */
    DECLARES_ASSERTION, /* static_assert */
    DECLARES_UNKNOWN,   /* a macro that stands alone, or a using-directive */
};

/* Its fields are indices of tokens. */
struct declaration {
    enum declaration_kind kind;
    struct code_token *tokens;
    size_t start, end;
    size_t specifiers; /* past any template header, linkage and leading attributes */
    size_t name;       /* the first that it declares; SIZE_MAX if there is none */
    size_t parameters; /* a function's "(", or 0 */
    size_t body;       /* a function's "{" or ":", or a class's ":" or "{"; `end` if there is none */
    size_t brace;      /* the "{" of that body */
    unsigned traits;
    bool is_operator, is_qualified, is_special, is_instantiation, is_defaulted, in_namespace, in_std;
    bool is_users, is_torchs;                   /* never both */
    struct declaration *owner, *members, *next; /* each list has the last one first */

    bool is_sought, gave_fields; /* these two are field_names.c's */
    enum reach reach;
    bool needs_call;               /* a mere mention of its name does not keep it */
    const struct word *needs_type; /* of a specialisation: the host type that it is for, or NULL */
};

/* A declaration that is kept once the word is reached. */
struct trigger {
    struct declaration *declaration;
    struct trigger *next;
};

enum { MAX_HIDDEN_LISTS = 32 };

/* What a look at the user's files alone shows that device code needs of PyTorch. */
struct torch_needs {
    bool headers, is_missing;
    bool spaces;       /* it is missing, and only its macros tell device code from host code */
    bool all_types;    /* it may name a type through one of PyTorch's macros */
    bool driver_types; /* it uses <cuda.h>, and leaves that for PyTorch to include */
    bool is_opaque;    /* it may use names that kiln cannot see */
    bool halves;       /* it may use CUDA's 16-bit types without naming them */
};

/* A program's files, as one dialect sees them. All lives in the arena, and a failure is the arena's. */
struct code {
    struct arena *arena;
    const struct reading_request *request;
    enum dialect dialect;
    bool relaxed_constexpr; /* device code may call a constexpr host function */
    bool default_device;    /* what has no execution space is device code, if device code names it */

    struct word *words, *queue;
    struct code_file *files, *by_identity, *main, *builtins;
    struct declaration *declarations; /* at namespace scope */

    /* What the walk has met so far. */
    struct word host_headers[MAX_HOST_HEADERS]; /* each is defined once nvcc would have read it */
    const char *hidden[MAX_HIDDEN_LISTS];       /* lists of the macros that other absent headers might define */
    size_t hidden_count;
    bool includes_unlisted; /* a host header whose macros kiln does not know */
    bool includes_unread;   /* one that may define anything, and that NVRTC will read */
    bool includes_standard, includes_library, includes_cutlass, needs_default_device;
    bool includes_host_header, surely_includes_host_header;
    bool includes_torch, includes_torchs_for_device;
    struct torch_needs torch;

    unsigned kept_addresses;
    bool pastes; /* device code uses a macro with ## */
    bool has_host_code, has_layout_attributes;
    bool checks_layouts, has_pragma_macros; /* the text needs those parts of the prelude */
};

/* ---- scan.c: words, tokens and directives ---- */

struct word *code_word(struct code *code, const char *text, size_t size);            /* NULL after a failure */
struct word *code_find_word(const struct code *code, const char *text);              /* NULL if the program lacks it */
struct word *code_find_text(const struct code *code, const char *text, size_t size); /* likewise */
void code_learn_keywords(struct code *code);
/* NULL after a failure. The text must outlive the code. */
struct code_file *code_add_file(struct code *code, const struct found_header *found);
/* Likewise, for a preprocessor's output, which needs no walk and no settling. */
struct code_file *code_add_preprocessed(struct code *code, const char *text);
/* After the walk: drops what the compiler skips, pairs the brackets, and finds the macros' traits. */
void code_settle_files(struct code *code);
/* Calls the visitor for the code of each of the user's files, and for the body of each of their macros. */
typedef void token_visitor(struct code *code, struct code_token *tokens, size_t count, void *user);
void code_visit_tokens(struct code *code, token_visitor *visitor, void *user);

/* ---- expand.c ---- */

typedef const struct directive *definition_finder(struct code *code, struct word *word, void *user);
/* Appends the text with those macros expanded whose definitions the finder gives. Past a bound, none is. */
void code_expand(struct code *code, const char *text, const char *end, definition_finder *find, void *user,
                 struct buffer *out);

/* ---- condition.c ---- */

enum truth { TRUTH_UNKNOWN, TRUTH_FALSE, TRUTH_TRUE };

struct macro_state macro_state_now(struct code *code, struct word *word, bool in_users_file);
/* By the macros as they are now. It notes any doubt in the directive. */
enum truth condition_evaluate(struct code *code, struct directive *condition);
/* The name of the header that an #include means now; NULL if kiln cannot tell. */
const char *condition_header_name(struct code *code, const struct directive *include, bool *quoted);
bool macro_may_be_nvidias(const struct word *word);

/* In nvcc's dialect, the prelude defines these as macros for functions with nvcc's overloads. */
#define REDIRECTED_FUNCTIONS "pow isnan isinf isfinite signbit "

/* ---- walk.c: follows the directives as a preprocessor would ---- */

void code_walk(struct code *code);

/* ---- pushed_macros.c ---- */

/* The macro that a #pragma pushes or pops; or NULL. */
struct word *pushed_macro_named(struct code *code, const struct directive *pragma);
/* Returns its state after that. */
struct macro_state pushed_macro_follow(struct code *code, struct directive *pragma, struct word *word);
void pushed_macro_write_pop(struct code *code, struct directive *pop);

/* ---- parse.c: cuts files into declarations ---- */

void code_parse(struct code *code, const struct code_file *file);
/* For the class whose body starts at that brace, wherever it is. */
struct declaration *code_parse_members(struct code *code, struct code_token *tokens, size_t name, size_t brace);
typedef void name_visitor(struct code *code, struct declaration *declaration, struct word *name);
/* Calls the visitor for each name that the declaration brings into its scope. */
void code_visit_names(struct code *code, struct declaration *declaration, name_visitor *visitor);
/* The index after the ">" that closes the "<" at `at`. */
size_t code_skip_angles(const struct code_token *tokens, size_t at, size_t limit);

/* ---- locals.c: tells parameters, locals and fields from the names that they hide ---- */

void code_mark_locals(struct declaration *declaration);

/* ---- absent.c: the host's types in signatures ---- */

/* The first of them before that index, or NULL. */
struct word *code_absent_type(const struct declaration *declaration, size_t end);
/* Puts in dummies for them, and for default arguments. */
void code_replace_absent(struct code *code, struct declaration *declaration);

/* ---- addresses.c: the instantiations that only host code asks for ---- */

typedef void instantiation_visitor(struct code *code, const struct declaration *function, size_t at, size_t end);
void code_visit_instantiations(struct code *code, instantiation_visitor *visitor);
/* Whether device code should get what its arguments name. */
bool instantiation_is_wanted(const struct code_token *tokens, size_t at, size_t end);
void code_keep_addresses(struct code *code);

/* ---- choose.c: finds what device code reaches ---- */

void code_choose(struct code *code);
bool declaration_is_device(const struct declaration *declaration);
bool declaration_is_host_function(const struct code *code, const struct declaration *declaration);
bool declaration_is_host_variable(const struct code *code, const struct declaration *declaration);
bool declaration_deduces_its_type(const struct declaration *function);
/* In "struct A {...} a;", the index of the host's variable; or 0. */
size_t declaration_trailing_variable(const struct code *code, const struct declaration *declaration);

/* ---- torch.c: what device code gets of PyTorch's headers ---- */

struct torch_needs torch_find_needs(struct code *code);
/* Whether that header is read only if the choice shows a need for it, where one of PyTorch's includes it. */
bool torch_includes_on_demand(const char *name);
void torch_note_classes(struct code *code);
/* The next class of PyTorch's that a declaration of PyTorch's is about, from *at, which starts as 0; or NULL. */
struct word *torch_next_subject(const struct declaration *declaration, size_t *at);
/* How much of such a declaration is needed by now. */
enum reach torch_reach_of(const struct code *code, const struct declaration *declaration);
/* After the choice. */
void torch_settle_directives(struct code *code);
bool torch_needs_cuda_header(const struct code *code, const char *name);

/* ---- long_long.c ---- */

/* Whether it gives an int64_t * where a long long * is wanted, or the reverse. */
bool code_mixes_long_long(struct code *code);

/* ---- signs.c: what the code shows of itself ---- */

/* Notes the integer types that the program declares, and the names that it assigns. */
void code_note_own_names(struct code *code);
/* Why it was written for NVRTC, as the end of a sentence; or NULL. */
const char *code_sign_of_nvrtc(struct code *code);
bool code_asks_for_compiler(const struct code *code);
bool code_is_stateful(const struct code *code);
bool code_names_use_line(const struct code *code);
bool code_uses_file_names(const struct code *code);

/* ---- shared_calls.c ---- */

enum shared_call code_find_shared_call(struct code *code);

/* ---- own_types.c ---- */

void code_find_own_types(struct code *code, struct own_types *out);

/* ---- For the probe; see struct reading ---- */

void code_write_outline(struct code *code, struct buffer *out);     /* outline.c */
void code_write_field_names(struct code *code, struct buffer *out); /* field_names.c */

/* ---- These mark what is to be written otherwise ---- */

void code_blank_host_code(struct code *code);    /* blank.c */
void code_settle_doubts(struct code *code);      /* doubts.c */
void code_imitate_gnu(struct code *code);        /* gnu.c */
void code_mend_layouts(struct code *code);       /* classes.c */
void code_keep_statics(struct code *code);       /* statics.c */
void code_idle_plain_kernels(struct code *code); /* idle_kernels.c */

/* An identifier that nothing declares. wording.c turns NVRTC's complaint into a sentence about the construct. */
#define REFUSAL(construct) "__kiln_refuses_" construct

/* ---- attributes.c ---- */

/* What some tokens say of a layout, through macros too. */
struct attributes {
    bool is_packed, may_overlap, has_alignas, has_brackets;
    unsigned aligned_count; /* of GNU's attribute */
    const char *alignment;  /* its argument, or NULL */
    bool is_unsure;         /* a macro among them has several definitions */
};

struct attributes attributes_in(struct code *code, const struct code_token *tokens, size_t at, size_t end);
/* The index after the attributes that start at `at`. */
size_t attributes_skip(const struct code_token *tokens, size_t at, size_t end);
/* The tokens, with each macro that has one definition expanded. */
const char *attributes_expand(struct code *code, const struct code_token *tokens, size_t at, size_t end);
/* Spells [[gnu::packed]] and its kin as NVRTC knows them. */
void attributes_respell(struct code *code, struct code_token *tokens, size_t count);

/* ---- members.c ---- */

struct class_body {
    struct code_token *tokens;
    size_t name, brace; /* the first may be SIZE_MAX */
    struct attributes attributes;
    unsigned pack; /* of the #pragma, or 0 */
};

/* Where NVRTC would place a member otherwise than the host does, this mends that or makes it an error. */
void members_mend(struct code *code, const struct class_body *body);

/* ---- write.c ---- */

/* The file as NVRTC is to read it, or NULL if that is as it stands. *lines lists those that lost host code. */
const char *code_write_file(struct code *code, const struct code_file *file, const char **lines);
void code_write_definition(const struct directive *definition, struct buffer *out);

/* ---- preamble.c: what goes before and after the program's text ---- */

void code_write_preamble(struct code *code, struct reading *out);
void code_write_ending(struct code *code, struct buffer *out);

/* ---- Small helpers ---- */

static inline bool word_is_in(const struct word *word_or_null, const char *list)
{
    return word_or_null && word_list_has(list, word_or_null->text, word_or_null->hh.keylen);
}

static inline bool code_reaches(const struct code *code, const char *text)
{
    const struct word *word = code_find_word(code, text);
    return word && word->reach != REACH_NONE;
}

static inline bool code_uses(const struct code *code, const char *text)
{
    const struct word *word = code_find_word(code, text);
    return word && word->is_used;
}

static inline struct word *declaration_name(const struct declaration *declaration)
{
    return declaration->name == SIZE_MAX ? NULL : declaration->tokens[declaration->name].word;
}

static inline bool directive_is_condition(const struct directive *directive)
{
    return directive->kind == DIRECTIVE_IF || directive->kind == DIRECTIVE_ELSE;
}

static inline bool code_token_is(const struct code_token *token, const char *text)
{
    return token->word && strcmp(token->word->text, text) == 0;
}

static inline bool declaration_is_template(const struct declaration *declaration)
{
    return code_token_is(&declaration->tokens[declaration->start], "template");
}

static inline bool code_token_has_mark(const struct code_token *token, const char *marks)
{
    return token->mark && strchr(marks, token->mark);
}

static inline bool code_token_has_trait(const struct code_token *token, unsigned traits)
{
    return token->word && token->word->traits & traits;
}

static inline bool code_token_is_name(const struct code_token *token)
{
    return token->word && !(token->word->traits & (TRAIT_KEYWORD | TRAIT_ATTRIBUTE));
}

static inline void code_tokens_blank(struct code_token *tokens, size_t at, size_t end, const char *replacement_or_null)
{
    if (at < end)
        tokens[at].before = replacement_or_null;
    for (; at < end; at++)
        tokens[at].blank = true;
}

static inline void code_tokens_replace(struct code_token *tokens, size_t at, size_t end, const char *text)
{
    for (; at < end; at++, text = " ")
        tokens[at].replacement = text;
}

/* After anything that is there already. */
static inline void code_token_put_before(struct code *code, struct code_token *token, const char *text_or_null)
{
    token->before =
        arena_printf(code->arena, "%s %s ", token->before ? token->before : "", text_or_null ? text_or_null : "");
}

/* The tokens on one line, as they will be written. "" after a failure. */
const char *code_tokens_text(struct code *code, const struct code_token *tokens, size_t at, size_t end);
