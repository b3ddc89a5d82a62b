/* Gives each class the layout that the host gives it, or makes it an error. NVRTC's differs in these ways:
 * it ignores an attribute after the body, and one in [[gnu::...]]; it lets "aligned" lower an alignment; and
 * members.c has the rest. */
#include "nvcc/code.h"

enum { MAX_PACKS = 32, MAX_INCLUDE_DEPTH = 200 };

/* ---- #pragma pack ---- */

struct packing {
    unsigned now, depth, outer[MAX_PACKS];
};

/* A number that a macro hides is taken for 1, which is the strictest. */
static void follow_pack(struct packing *packing, const char *text)
{
    for (const char *at = text; (at = strstr(at, "pack"));) {
        struct token token = token_at(at += strlen("pack"));
        if (!token_is(token, "("))
            continue;
        bool resets = true;
        for (token = token_after(token); token.kind != TOKEN_END && !token_is(token, ")"); token = token_after(token)) {
            if (token_is(token, "push") && packing->depth < MAX_PACKS)
                packing->outer[packing->depth++] = packing->now;
            else if (token_is(token, "pop") && packing->depth > 0)
                packing->now = packing->outer[--packing->depth];
            else if (token.kind == TOKEN_LITERAL)
                packing->now = (unsigned)strtoul(token.start, NULL, 0);
            else if (token.kind == TOKEN_WORD && resets && !token_is(token, "pop"))
                packing->now = 1;
            resets = false;
        }
        packing->now = resets ? 0 : packing->now;
    }
}

/* ---- One class ---- */

struct class_head {
    size_t keyword, attributes_end, name, base, brace; /* the name is SIZE_MAX, and the base 0, if there is none */
    bool takes_attributes;
};

static bool read_head(const struct code_token *tokens, size_t count, size_t keyword, struct class_head *head)
{
    const struct word *word = tokens[keyword].word;
    bool is_macro = !(word->traits & TRAIT_KEYWORD), has_arguments = is_macro && tokens[keyword + 1].mark == '(';
    size_t at = (has_arguments ? tokens[keyword + 1].partner : keyword) + 1, names = 0;
    at += word->traits & TRAIT_ENUM && at < count && code_token_has_trait(&tokens[at], TRAIT_CLASS);
    at = attributes_skip(tokens, at, count);
    *head =
        (struct class_head){keyword, at, SIZE_MAX, .takes_attributes = !is_macro || code_token_is_name(&tokens[at])};
    while (at < count && !code_token_has_mark(&tokens[at], "{:")) {
        const struct code_token *token = &tokens[at];
        if (!token->word && !code_token_has_mark(token, "S#<0"))
            return false;
        if (token->word && code_token_is_name(token) && !token->word->definitions) {
            names += !code_token_has_mark(token - 1, "S#");
            head->name = at;
        }
        bool is_call = token->word && token->word->definitions && token[1].mark == '(';
        at = token->mark == '<' ? code_skip_angles(tokens, at, count) : (is_call ? token[1].partner : at) + 1;
        if (token == &tokens[at] || (code_token_has_trait(token, TRAIT_KEYWORD) && !code_token_is(token, "final")))
            return false;
    }
    head->base = tokens[at].mark == ':' ? at : 0;
    while (head->base && at < count && !code_token_has_mark(&tokens[at], "{;}"))
        at = tokens[at].partner + 1;
    head->brace = at;
    return at < count && tokens[at].mark == '{' && names < 2 && !tokens[at].blank;
}

static void refuse(struct code *code, struct code_token *token, const char *refusal)
{
    code_token_put_before(code, token, arena_printf(code->arena, "__attribute__((aligned(%s)))", refusal));
}

static bool changes_layout(struct attributes attributes)
{
    return attributes.is_packed || attributes.aligned_count > 0 || attributes.is_unsure;
}

static struct attributes joined(struct attributes a, struct attributes b)
{
    a.is_packed |= b.is_packed;
    a.has_alignas |= b.has_alignas;
    a.is_unsure |= b.is_unsure;
    a.aligned_count += b.aligned_count;
    a.alignment = b.alignment ? b.alignment : a.alignment;
    return a;
}

/* These two return the attributes that they have moved. */
static struct attributes move_to_head(struct code *code, struct code_token *tokens, const struct class_head *head)
{
    size_t start = tokens[head->brace].partner + 1, end = attributes_skip(tokens, start, SIZE_MAX);
    struct attributes trailing = attributes_in(code, tokens, start, end);
    bool can_move = head->takes_attributes && !trailing.has_alignas && !trailing.has_brackets;
    for (size_t at = start; at < end; at++)
        can_move &= tokens[at].branch == tokens[head->attributes_end].branch;
    if (!changes_layout(trailing))
        return (struct attributes){0};
    if (can_move)
        code_token_put_before(code, &tokens[head->attributes_end], code_tokens_text(code, tokens, start, end));
    else
        refuse(code, &tokens[start], REFUSAL("attribute_after_class"));
    code_tokens_replace(tokens, start, end, " ");
    return trailing;
}

/* PACK(struct A {...}), where the macro puts attributes after its argument, is common in portable headers. */
static struct attributes move_from_macro(struct code *code, struct code_token *tokens, const struct class_head *head)
{
    size_t open = head->keyword - (head->keyword > 0 && code_token_is(&tokens[head->keyword - 1], "typedef"));
    if (open-- < 2 || tokens[open].mark != '(' || tokens[open].partner != tokens[head->brace].partner + 1 ||
        !code_token_has_trait(&tokens[open - 1], TRAIT_LAYOUT) || !tokens[open - 1].word->definitions)
        return (struct attributes){0};
    const struct directive *macro = tokens[open - 1].word->definitions;
    if (macro->next_definition || macro->count < 2 || !code_token_is_name(macro->tokens) ||
        attributes_skip(macro->tokens, 1, macro->count) != macro->count) {
        refuse(code, &tokens[head->attributes_end], REFUSAL("attribute_after_class"));
        return (struct attributes){0};
    }
    code_token_put_before(code, &tokens[head->attributes_end], code_tokens_text(code, macro->tokens, 1, macro->count));
    code_tokens_replace(tokens, open - 1, open + 1, " ");
    tokens[tokens[open].partner].replacement = " ";
    return attributes_in(code, macro->tokens, 1, macro->count);
}

/* nvcc packs a base class, and the host does not. */
static void check_bases(struct code *code, struct code_token *tokens, const struct class_head *head)
{
    for (size_t at = head->base + 1, start = at; at <= head->brace;) {
        if (at == start && word_is_in(tokens[at].word, "public private protected virtual "))
            start++;
        if (at == head->brace || tokens[at].mark == ',') {
            code_token_put_before(
                code, &tokens[tokens[head->brace].partner],
                arena_printf(code->arena, "__kiln_packed_base(%s)", code_tokens_text(code, tokens, start, at)));
            start = at + 1;
        }
        size_t next = tokens[at].mark == '<' ? code_skip_angles(tokens, at, head->brace) : tokens[at].partner + 1;
        at = next > at ? next : at + 1;
    }
    code->checks_layouts = true;
}

static void put_first(struct code *code, struct code_token *tokens, const struct class_head *head, const char *text)
{
    bool is_macro = !code_token_has_trait(&tokens[head->keyword], TRAIT_KEYWORD);
    struct code_token *token = &tokens[is_macro ? head->attributes_end : head->keyword + 1];
    token->before = arena_printf(code->arena, " %s %s", text ? text : "", token->before ? token->before : "");
}

static void mend_class(struct code *code, struct code_token *tokens, const struct class_head *head, unsigned pack)
{
    struct class_body body = {tokens, head->name, head->brace,
                              attributes_in(code, tokens, head->keyword, head->attributes_end), pack};
    body.attributes = joined(body.attributes, move_to_head(code, tokens, head));
    body.attributes = joined(body.attributes, move_from_macro(code, tokens, head));
    const struct attributes *found = &body.attributes;
    struct code_token *place = &tokens[head->attributes_end];
    code->has_layout_attributes |= changes_layout(*found) || pack;
    if (code_token_has_trait(&tokens[head->keyword], TRAIT_ENUM))
        return;

    size_t alignas_count = 0;
    for (size_t at = head->keyword; at < head->attributes_end; at++)
        alignas_count += code_token_is(&tokens[at], "alignas");
    /* Of several, the host takes the last and NVRTC the largest. An alignas that comes first may not lower the
     * alignment. */
    if (found->aligned_count + alignas_count > 1)
        refuse(code, place, REFUSAL("several_alignments"));
    else if (found->alignment && !found->has_alignas && head->takes_attributes)
        put_first(code, tokens, head, arena_printf(code->arena, "alignas(%s)", found->alignment));
    if (found->is_packed && head->base)
        check_bases(code, tokens, head);
    members_mend(code, &body);
}

/* ---- Tokens ---- */

/* The end of a class whose head is elsewhere, as in a macro. */
static void refuse_if_after_class(struct code *code, struct code_token *tokens, size_t at, size_t count, bool is_open)
{
    const struct code_token *token = &tokens[at];
    bool is_macro = token->word && token->word->definitions && token->word->traits & TRAIT_STRUCTURE &&
                    token->word->definitions->count > 0 &&
                    token->word->definitions->tokens[token->word->definitions->count - 1].mark == '}';
    size_t start = (is_macro && token[1].mark == '(' ? token[1].partner : at) + 1;
    if ((token->mark != '}' && !is_macro) || start >= count || tokens[start].replacement || tokens[start].blank)
        return;
    size_t end = attributes_skip(tokens, start, count);
    bool ends_there = tokens[end].mark == ';' || end == count || (tokens[end].word && tokens[end + 1].mark == ';');
    if (end > start && (ends_there || !is_open) && changes_layout(attributes_in(code, tokens, start, end)))
        refuse(code, &tokens[start], REFUSAL("attribute_after_class"));
}

struct class_scan {
    struct code *code;
    struct packing packing;
    unsigned depth;
};

/* One that packs outlasts the host code that it stands in. */
static void follow_pragma(struct class_scan *scan, struct code_token *tokens, size_t at)
{
    size_t end = (tokens[at + 1].mark == '(' ? tokens[at + 1].partner : at) + 1;
    struct packing before = scan->packing;
    follow_pack(&scan->packing, attributes_expand(scan->code, tokens, at, end));
    for (; at < end && (before.now != scan->packing.now || before.depth != scan->packing.depth); at++)
        tokens[at].blank = false;
}

static void mend_range(struct class_scan *scan, struct code_token *tokens, size_t at, size_t end, size_t count)
{
    struct code *code = scan->code;
    for (; at < end; at++) {
        struct code_token *token = &tokens[at];
        struct class_head head;
        if (code_token_has_trait(token, TRAIT_PRAGMA))
            follow_pragma(scan, tokens, at);
        if (token->blank)
            continue;
        if (code_token_has_trait(token, TRAIT_CLASS | TRAIT_ENUM) && !(at > 0 && code_token_is(token - 1, "enum")) &&
            read_head(tokens, count, at, &head))
            mend_class(code, tokens, &head, scan->packing.now);
        refuse_if_after_class(code, tokens, at, count, at > 0);
    }
}

static void mend_file(struct class_scan *scan, struct code_file *file)
{
    size_t at = 0;
    if (!file->found.is_users || (file->was_mended && file->count > 0) || scan->depth >= MAX_INCLUDE_DEPTH)
        return;
    bool is_first = !file->was_mended;
    file->was_mended = true;
    scan->depth++;
    for (const struct directive *directive = file->directives; directive; directive = directive->next) {
        mend_range(scan, file->tokens, at, directive->position, file->count);
        at = directive->position;
        if (directive->kind == DIRECTIVE_PRAGMA && code_token_is(directive->tokens, "pack"))
            follow_pack(&scan->packing, attributes_expand(scan->code, directive->tokens, 0, directive->count));
        if (directive->kind == DIRECTIVE_DEFINE && is_first) {
            mend_range(&(struct class_scan){.code = scan->code}, directive->tokens, 0, directive->count,
                       directive->count);
            attributes_respell(scan->code, directive->tokens, directive->count);
        }
        if (directive->included && (is_first || !directive->included->was_mended))
            mend_file(scan, directive->included);
    }
    mend_range(scan, file->tokens, at, file->count, file->count);
    attributes_respell(scan->code, file->tokens, file->count);
    scan->depth--;
}

/* ---- What only GCC would read ---- */

/* Outside a macro, or in one that device code uses. The walk keeps no tokens of a branch that is skipped. */
static bool branch_changes_layout(struct code *code, const struct directive *branch)
{
    bool counts = true;
    for (struct token token = token_at(branch->end); token.kind != TOKEN_END && token.start < branch->partner->start;
         token = token_after(token)) {
        struct token name = token_is(token, "define") ? token_after(token) : token;
        const struct word *word =
            name.kind == TOKEN_WORD ? code_word(code, name.start, (size_t)(name.end - name.start)) : NULL;
        counts = name.start > token.start ? word && word->reach == REACH_DEVICE : counts || token.kind == TOKEN_NEWLINE;
        if (counts && word_is_in(word, "packed __packed__ aligned __aligned__ __align__ alignas pack "))
            return true;
    }
    return false;
}

/* NVRTC's dialect has no __GNUC__. An attribute that hangs on it would apply on the host alone. */
static void refuse_if_only_for_gcc(struct code *code, struct directive *first)
{
    struct directive *skipped = NULL;
    for (struct directive *branch = first; branch->partner; branch = branch->partner) {
        if (branch->may_hold && branch_changes_layout(code, branch))
            return;
        bool is_for_gcc = false;
        for (size_t i = 0; i < branch->count; i++)
            is_for_gcc |= word_is_in(branch->tokens[i].word, "__GNUC__ __GNUG__ __NVCC__ __linux__ ");
        if (!branch->may_hold && is_for_gcc && branch_changes_layout(code, branch))
            skipped = branch;
    }
    if (skipped)
        first->replacement =
            "#if kiln(\"NVRTC's dialect skips an attribute here, and the host does not; give it to every "
            "compiler, or set KILN_PROGRAM_AS_NVCC\")";
}

void code_mend_layouts(struct code *code)
{
    for (struct code_file *file = code->files; file && code->dialect == DIALECT_NVRTC; file = file->next)
        for (struct directive *each = file->directives; each && file->found.is_users; each = each->next)
            if (each->kind == DIRECTIVE_IF && each->is_live)
                refuse_if_only_for_gcc(code, each);
    mend_file(&(struct class_scan){.code = code}, code->main);
    for (struct code_file *file = code->files; file; file = file->next)
        if (!file->was_mended)
            mend_file(&(struct class_scan){.code = code}, file);
}
