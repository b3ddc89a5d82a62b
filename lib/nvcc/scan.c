/* Cuts a file into tokens and directives, and finds what its macros stand for. */
#include "nvcc/code.h"

enum { MAX_MACRO_DEPTH = 256 };

/* ---- Words ---- */

struct word *code_word(struct code *code, const char *text, size_t size)
{
    struct word *word;
    HASH_FIND(hh, code->words, text, size, word);
    if (word)
        return word;
    if (!(word = arena_allocate(code->arena, sizeof *word)) || !(word->text = arena_copy(code->arena, text, size)))
        return NULL;
    HASH_ADD_KEYPTR(hh, code->words, word->text, size, word);
    code->arena->failed |= !HASH_ADDED(word);
    return HASH_ADDED(word) ? word : NULL;
}

struct word *code_find_text(const struct code *code, const char *text, size_t size)
{
    struct word *word;
    HASH_FIND(hh, code->words, text, size, word);
    return word;
}

struct word *code_find_word(const struct code *code, const char *text)
{
    return code_find_text(code, text, strlen(text));
}

void code_learn_keywords(struct code *code)
{
    enum { K = TRAIT_KEYWORD };
    static const struct {
        unsigned traits;
        const char *words;
    } keywords[] = {
        {K | TRAIT_DEVICE | TRAIT_KERNEL, "__global__ CUTLASS_GLOBAL "},
        {K | TRAIT_DEVICE, "__device__ __constant__ __managed__ __shared__ "},
        {K | TRAIT_HOST, "__host__ CUTE_HOST CUTLASS_HOST _CCCL_HOST "},
        {K | TRAIT_CONST, "const __const__ __const "},
        {K | TRAIT_CONSTEXPR, "constexpr consteval CUTE_INLINE_CONSTANT CUTLASS_CONSTEXPR_IF_CXX17 "},
        {K | TRAIT_CLASS, "struct class union "},
        {K | TRAIT_ENUM, "enum "},
        {K | TRAIT_ALIAS, "typedef using "},
        {K | TRAIT_STATIC, "static "},
        {K | TRAIT_VIRTUAL, "virtual override "},
        {K | TRAIT_FRIEND, "friend "},
        {K | TRAIT_STRUCTURE, "namespace "},
        {K | TRAIT_STRUCTURE | TRAIT_PRAGMA, "_Pragma "},
        {K | TRAIT_ATTRIBUTE | TRAIT_LAYOUT, "alignas __align__ __builtin_align__ CUTE_ALIGNAS "},
        {K | TRAIT_ATTRIBUTE, "__attribute__ __attribute __declspec __launch_bounds__ __maxnreg__ __cluster_dims__ "
                              "decltype __typeof__ __typeof noexcept throw requires explicit sizeof "},
        {K,
         "extern inline __inline__ __inline __forceinline__ __noinline__ volatile mutable thread_local signed unsigned "
         "void bool char short int long float double auto template typename operator final public protected private "
         "try __restrict__ __restrict __extension__ "},
        {TRAIT_LAYOUT, "packed __packed__ aligned __aligned__ no_unique_address __no_unique_address__ "},

        /* The macros of the libraries that kiln does not read. */
        {K | TRAIT_DEVICE,
         "CUTLASS_DEVICE CUTLASS_HOST_DEVICE CUTE_DEVICE CUTE_HOST_DEVICE CUTE_HOST_RTC _CCCL_DEVICE "
         "_CCCL_HOST_DEVICE _CCCL_API _CCCL_DEVICE_API _CCCL_TRIVIAL_API _CCCL_NODEBUG_API "
         "_LIBCUDACXX_HIDE_FROM_ABI _LIBCUDACXX_INLINE_VISIBILITY _CG_QUALIFIER _CG_STATIC_QUALIFIER "},
        {K | TRAIT_STRUCTURE | TRAIT_STATEMENT,
         "THRUST_NAMESPACE_BEGIN THRUST_NAMESPACE_END CUB_NAMESPACE_BEGIN CUB_NAMESPACE_END _CG_BEGIN_NAMESPACE "
         "_CG_END_NAMESPACE _LIBCUDACXX_BEGIN_NAMESPACE_STD _LIBCUDACXX_END_NAMESPACE_STD "
         "_CCCL_BEGIN_NAMESPACE_CUDA_STD "
         "_CCCL_END_NAMESPACE_CUDA_STD _LIBCUDACXX_BEGIN_NAMESPACE_CUDA _LIBCUDACXX_END_NAMESPACE_CUDA "
         "_CCCL_BEGIN_NAMESPACE_CUDA _CCCL_END_NAMESPACE_CUDA _CCCL_EXEC_CHECK_DISABLE "},
    };
    for (size_t i = 0; i < COUNT_OF(keywords); i++) {
        for (const char *at = keywords[i].words; *at; at = strchr(at, ' ') + 1) {
            struct word *word = code_word(code, at, strcspn(at, " "));
            if (word)
                word->traits = keywords[i].traits;
        }
    }
}

/* ---- Tokens ---- */

/* Extends the token over the second character of :: or ->, neither of which is what its parts are. */
static struct code_token make_token(struct code *code, struct token *token)
{
    struct code_token made = {.start = token->start, .mark = '0'};
    if (token->kind == TOKEN_WORD) {
        made.word = code_word(code, token->start, (size_t)(token->end - token->start));
        made.mark = 0;
    } else if (string_starts_with(token->start, "::") || string_starts_with(token->start, "->")) {
        made.mark = *token->start == ':' ? 'S' : '.';
        token->end++;
    } else if (token->kind == TOKEN_MARK) {
        made.mark = *token->start;
    }
    made.end = token->end;
    return made;
}

static void append_token(struct code *code, struct token *token, struct buffer *out)
{
    struct code_token made = make_token(code, token);
    buffer_append(out, &made, sizeof made);
}

static int bracket_step(char mark)
{
    return (mark == '(' || mark == '[' || mark == '{') - (mark == ')' || mark == ']' || mark == '}');
}

/* While a bracket is open, its partner is the bracket around it. */
static void pair_brackets(struct code_token *tokens, size_t count)
{
    size_t open = count;
    tokens[count] = (struct code_token){.mark = ' ', .partner = count};
    for (size_t i = 0; i < count; i++) {
        int step = bracket_step(tokens[i].mark);
        tokens[i].partner = step > 0 ? open : i;
        if (step > 0) {
            open = i;
        } else if (step < 0 && open < count) {
            size_t outer = tokens[open].partner;
            tokens[open].partner = i;
            open = outer;
        }
    }
    for (size_t outer; open < count; open = outer) {
        outer = tokens[open].partner;
        tokens[open].partner = count - 1;
    }
}

/* The steps look a little past the last token. */
static struct code_token *take_tokens(struct code *code, struct buffer *buffer, size_t *count)
{
    size_t made = buffer->size / sizeof(struct code_token);
    buffer_append(buffer, &(struct code_token){.mark = ' ', .partner = made}, sizeof(struct code_token));
    code->arena->failed |= buffer->failed;
    struct code_token *tokens = arena_copy(code->arena, buffer->data, buffer->size);
    buffer_truncate(buffer, 0);
    *count = code->arena->failed ? 0 : made;
    return tokens;
}

/* ---- Directives ---- */

struct scan {
    struct code *code;
    struct code_file *file;
    struct buffer tokens, of_directive;
    struct directive **last;
    struct directive *open; /* the latest condition of the innermost #if; meanwhile its partner is the one around it */
};

static enum directive_kind kind_of(struct token keyword)
{
    static const char *const keywords[] = {
        [DIRECTIVE_IF] = "if ifdef ifndef ", [DIRECTIVE_ELSE] = "else elif elifdef elifndef ",
        [DIRECTIVE_ENDIF] = "endif ",        [DIRECTIVE_DEFINE] = "define ",
        [DIRECTIVE_UNDEF] = "undef ",        [DIRECTIVE_INCLUDE] = "include include_next ",
        [DIRECTIVE_PRAGMA] = "pragma ",      [DIRECTIVE_ERROR] = "error "};
    for (enum directive_kind kind = DIRECTIVE_IF; kind <= DIRECTIVE_ERROR; kind++)
        if (word_list_has(keywords[kind], keyword.start, (size_t)(keyword.end - keyword.start)))
            return kind;
    return DIRECTIVE_OTHER;
}

/* These two return the last token that they have used. A header's name may hold what looks like a comment. */
static struct token skip_header_name(struct token keyword)
{
    struct token token = token_after(keyword);
    const char *end = *token.start == '<' ? token.start + strcspn(token.start, ">\n") : NULL;
    if (*token.start == '"' || (end && *end == '>'))
        return (struct token){TOKEN_LITERAL, token.start, end ? end + 1 : token.end};
    return keyword;
}

static struct token scan_macro_name(struct scan *scan, struct directive *directive)
{
    struct token token = token_after(directive->keyword);
    if (token.kind != TOKEN_WORD) {
        directive->kind = DIRECTIVE_OTHER;
        return directive->keyword;
    }
    directive->name = make_token(scan->code, &token);
    directive->parameters = *token.end == '(' ? token.end + 1 : NULL;
    while (directive->parameters && *token.start != ')' && !token_ends_line(token_after(token)))
        token = token_after(token);
    directive->body = token.end;
    return token;
}

static void link_condition(struct scan *scan, struct directive *directive)
{
    struct directive *outer = scan->open;
    if (directive->kind != DIRECTIVE_IF && !scan->open) {
        directive->kind = DIRECTIVE_OTHER;
        return;
    }
    if (directive->kind != DIRECTIVE_IF) {
        outer = scan->open->partner;
        scan->open->partner = directive;
    }
    directive->partner = directive->kind == DIRECTIVE_ENDIF ? NULL : outer;
    scan->open = directive->kind == DIRECTIVE_ENDIF ? outer : directive;
}

/* Returns the end of its line. */
static struct token scan_directive(struct scan *scan, struct token hash)
{
    struct token keyword = token_after(hash), token = token_ends_line(keyword) ? hash : keyword;
    struct directive *directive = arena_allocate(scan->code->arena, sizeof *directive);
    if (!directive)
        return keyword;
    *directive = (struct directive){.kind = kind_of(keyword),
                                    .keyword = keyword,
                                    .start = hash.start,
                                    .body = token.end,
                                    .position = scan->tokens.size / sizeof(struct code_token),
                                    .file = scan->file};
    if (directive->kind == DIRECTIVE_INCLUDE)
        token = skip_header_name(keyword);
    else if (directive->kind == DIRECTIVE_DEFINE || directive->kind == DIRECTIVE_UNDEF)
        token = scan_macro_name(scan, directive);
    else if (directive->kind >= DIRECTIVE_IF && directive->kind <= DIRECTIVE_ENDIF)
        link_condition(scan, directive);
    for (token = token_after(token); !token_ends_line(token); token = token_after(token))
        append_token(scan->code, &token, &scan->of_directive);
    directive->tokens = take_tokens(scan->code, &scan->of_directive, &directive->count);
    directive->end = token.start;
    if (!scan->code->arena->failed)
        pair_brackets(directive->tokens, directive->count);

    *scan->last = directive;
    scan->last = &directive->next;
    scan->file->directive_count++;
    return token;
}

/* No other header defines an include guard, whatever its name suggests. */
static void find_guard(struct code_file *file)
{
    const struct directive *test = file->directives;
    while (test && test->kind == DIRECTIVE_PRAGMA)
        test = test->next;
    if (!test || test->position > 0 || !token_is(test->keyword, "ifndef") || !test->next || !test->partner)
        return;
    struct word *guard = test->tokens[0].word;
    file->has_guard = guard && test->next->name.word == guard && test->next->count <= 1 && !test->partner->next &&
                      test->partner->position == file->count && test->next->next != test->partner;
    if (file->has_guard)
        guard->is_guard = true;
}

struct code_file *code_add_file(struct code *code, const struct found_header *found)
{
    struct code_file *file = arena_allocate(code->arena, sizeof *file);
    if (!file)
        return NULL;
    file->found = *found;
    struct scan scan = {.code = code, .file = file, .last = &file->directives};
    bool starts_line = true;
    for (struct token token = token_at(found->text); token.kind != TOKEN_END; token = token_after(token)) {
        if (starts_line && (token_is(token, "#") || token_is(token, "%:")))
            token = scan_directive(&scan, token);
        else if (token.kind != TOKEN_NEWLINE)
            append_token(code, &token, &scan.tokens);
        starts_line = token.kind == TOKEN_NEWLINE;
    }
    for (struct directive *outer; scan.open; scan.open = outer) {
        outer = scan.open->partner;
        scan.open->partner = NULL;
    }
    file->tokens = take_tokens(code, &scan.tokens, &file->count);
    buffer_free(&scan.tokens);
    buffer_free(&scan.of_directive);
    if (code->arena->failed)
        return NULL;
    find_guard(file);
    LL_PREPEND(code->files, file);
    return file;
}

struct code_file *code_add_preprocessed(struct code *code, const char *text)
{
    struct code_file *file = code_add_file(code, &(struct found_header){.text = text});
    if (file)
        pair_brackets(file->tokens, file->count);
    return file;
}

/* ---- What the compiler reads ---- */

struct branch {
    long depth; /* of brackets, at the #if */
    bool is_dead, is_certain;
    bool repeats; /* an earlier one left a bracket open or closed, and this one would do so again */
    bool outer_repeats;
    unsigned number;
};

struct sieve {
    struct buffer outer_branches;
    struct branch branch;
    long depth;
    unsigned branch_count;
};

static void follow_conditional(struct sieve *sieve, const struct directive *directive)
{
    struct branch *branch = &sieve->branch;
    struct buffer *outer = &sieve->outer_branches;
    if (directive->kind == DIRECTIVE_IF) {
        buffer_append(outer, branch, sizeof *branch);
        *branch = (struct branch){sieve->depth, .outer_repeats = branch->repeats};
    }
    if (outer->size == 0)
        return;
    struct branch around;
    memcpy(&around, outer->data + outer->size - sizeof around, sizeof around);
    if (directive->kind == DIRECTIVE_ENDIF) {
        *branch = around;
        buffer_truncate(outer, outer->size - sizeof around);
        return;
    }
    branch->number = directive->surely_holds && !directive->doubt ? around.number : ++sieve->branch_count;
    branch->is_dead = !directive->may_hold;
    branch->is_certain = directive->surely_holds;
    branch->repeats = branch->outer_repeats || sieve->depth != branch->depth;
}

static void note_used(const struct code_file *file, const struct code_token *tokens, size_t count)
{
    for (size_t i = 0; i < count && file->found.is_users; i++)
        if (tokens[i].word)
            tokens[i].word->is_used = true;
}

static void keep_directive(struct directive *directive)
{
    struct word *macro = directive->name.word;
    if (directive->kind == DIRECTIVE_DEFINE)
        LL_PREPEND2(macro->definitions, directive, next_definition);
    if (directive->kind != DIRECTIVE_ERROR && directive->kind != DIRECTIVE_OTHER)
        note_used(directive->file, directive->tokens, directive->count);
    note_used(directive->file, &directive->name, 1);
}

static void drop_skipped(struct code *code, struct code_file *file)
{
    struct sieve sieve = {.branch.is_certain = file->is_certain};
    struct directive **link = &file->directives;
    size_t kept = 0;
    for (size_t at = 0; at <= file->count; at++) {
        while (*link && (*link)->position == at) {
            struct directive *directive = *link;
            if (!directive->is_live) {
                *link = directive->next;
                continue;
            }
            link = &directive->next;
            directive->position = kept;
            keep_directive(directive);
            if (directive->kind >= DIRECTIVE_IF && directive->kind <= DIRECTIVE_ENDIF)
                follow_conditional(&sieve, directive);
        }
        if (at == file->count || sieve.branch.is_dead)
            continue;
        struct code_token *token = &file->tokens[kept++];
        *token = file->tokens[at];
        token->branch = sieve.branch.number;
        token->is_certain = sieve.branch.is_certain;
        if (sieve.branch.repeats && token->mark)
            token->mark = ' ';
        sieve.depth += bracket_step(token->mark);
    }
    code->arena->failed |= sieve.outer_branches.failed;
    buffer_free(&sieve.outer_branches);
    file->count = kept;
    pair_brackets(file->tokens, kept);
    note_used(file, file->tokens, kept);
}

/* ---- Macros ---- */

static void find_traits(struct word *word, unsigned nesting);

/* What is within brackets says nothing of the declaration around them. */
static unsigned traits_of_definition(const struct directive *definition, unsigned nesting)
{
    const struct code_token *tokens = definition->tokens;
    if (definition->count == 0)
        return definition->parameters ? TRAIT_ATTRIBUTE : 0;
    unsigned traits = tokens[0].mark == '[' && tokens[1].mark == '[' ? TRAIT_ATTRIBUTE : 0;
    long depth = 0;
    bool ends_statement = false;
    /* As in PICK(__VA_ARGS__, OPEN_TWO, OPEN_ONE)(__VA_ARGS__). */
    bool picks_macro = definition->count > 1 && tokens[1].mark == '(' && tokens[tokens[1].partner + 1].mark == '(';
    for (const struct code_token *token = tokens; token < tokens + definition->count; token++) {
        if (token->word) {
            find_traits(token->word, nesting + 1);
            traits |= token->word->traits & (depth == 0 ? TRAIT_KEYWORD - 1 : TRAIT_KEYWORD - TRAIT_HIDDEN);
            if (picks_macro && depth == 1 && token->word->traits & TRAIT_STRUCTURE)
                traits |= token->word->traits & (TRAIT_STRUCTURE | TRAIT_STATEMENT);
        }
        if (depth == 0 && token->mark != '(')
            ends_statement = token->word ? token->word->traits & TRAIT_STATEMENT || code_token_is(token, "_Pragma")
                                         : token->mark == ';' || token->mark == '{';
        depth += bracket_step(token->mark);
    }
    return traits | (depth != 0 ? TRAIT_STRUCTURE | TRAIT_STATEMENT : 0) | (ends_statement ? TRAIT_STATEMENT : 0);
}

static void find_traits(struct word *word, unsigned nesting)
{
    if (word->has_traits || nesting > MAX_MACRO_DEPTH)
        return;
    word->has_traits = true;
    /* A header for both compilers may define __device__ away, for the other one. */
    if (word->traits & TRAIT_KEYWORD)
        return;
    for (const struct directive *definition = word->definitions; definition; definition = definition->next_definition)
        word->traits |= traits_of_definition(definition, nesting);
}

void code_settle_files(struct code *code)
{
    for (struct code_file *file = code->files; file; file = file->next)
        drop_skipped(code, file);
    for (struct word *word = code->words; word; word = word->hh.next)
        for (size_t i = 0; i < code->hidden_count && !(word->traits & TRAIT_KEYWORD); i++)
            word->traits |= word_is_in(word, code->hidden[i]) ? TRAIT_HIDDEN : 0;
    for (struct word *word = code->words; word; word = word->hh.next)
        find_traits(word, 0);
}

void code_visit_tokens(struct code *code, token_visitor *visitor, void *user)
{
    for (const struct code_file *file = code->files; file; file = file->next) {
        if (!file->found.is_users)
            continue;
        visitor(code, file->tokens, file->count, user);
        for (const struct directive *directive = file->directives; directive; directive = directive->next)
            if (directive->kind == DIRECTIVE_DEFINE)
                visitor(code, directive->tokens, directive->count, user);
    }
}
