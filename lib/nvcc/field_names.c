/* Lists what the fields of the kernels' structs may be called. The probe asks the compiler about each name, so one too
 * many costs only time. It starts from the kernels' heads and the variables' types, and follows each word that names a
 * type. */
#include "nvcc/code.h"

enum { MAX_NAMES = 1024, MAX_ROUNDS = 12 };

struct field_search {
    struct code *code;
    struct buffer *out;
    size_t count;
    bool has_grown, is_wanted, has_private;
};

static void add_name(struct field_search *search, const char *text, size_t size)
{
    struct word *word = code_word(search->code, text, size);
    if (!word || word->is_field || word->definitions || word->traits & (TRAIT_KEYWORD | TRAIT_ATTRIBUTE) ||
        search->count == MAX_NAMES)
        return;
    word->is_field = true;
    search->count++;
    buffer_printf(search->out, "%s ", word->text);
}

/* The libraries' headers are not read. */
static void add_names_of_library(struct field_search *search, const struct word *type)
{
    static const char *const rows[][2] = {{"dim3 ", "x y z "}, {"array ", "__elems_ "}, {"pair ", "first second "}};
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        for (const char *at = word_is_in(type, rows[i][0]) ? rows[i][1] : ""; *at; at = strchr(at, ' ') + 1)
            add_name(search, at, strcspn(at, " "));
}

static bool is_mark_in(struct token token, const char *marks)
{
    return token.kind == TOKEN_MARK && strchr(marks, *token.start);
}

/* A pointer to a pointer, to an array or to a template's class is worth asking about, with no names at all. */
static void seek_words(struct field_search *search, const char *text)
{
    struct token last = {TOKEN_END, "", ""};
    for (struct token token = token_at(text); token.kind != TOKEN_END; token = token_after(token)) {
        size_t size = (size_t)(token.end - token.start);
        struct word *word = token.kind == TOKEN_WORD ? code_word(search->code, token.start, size) : NULL;
        search->is_wanted |= (token_is(token, "*") && is_mark_in(last, "*>(")) || token_is(token, "[");
        last = word_is_in(word, "const volatile __restrict* ") ? last : token;
        if (word && !word->is_sought) {
            word->is_sought = search->has_grown = true;
            add_names_of_library(search, word);
        }
    }
}

/* Each word that ends a declarator, outside values, bounds and a template's arguments. */
static void add_declarators(struct field_search *search, const char *text)
{
    long depth = 0;
    bool in_value = false;
    struct token last = {TOKEN_END, "", ""};
    for (struct token token = token_at(text); token.kind != TOKEN_END; last = token, token = token_after(token)) {
        struct token next = token_after(token);
        bool is_within_pointer = depth == 1 && token_is(last, "*") && is_mark_in(next, ")[");
        bool ends =
            is_mark_in(next, ";,[={") || token_is(next, "__attribute__") || (token_is(next, ":") && next.end[0] != ':');
        if (token.kind == TOKEN_WORD && !in_value && (is_within_pointer || (depth == 0 && ends)))
            add_name(search, token.start, (size_t)(token.end - token.start));
        depth += is_mark_in(token, in_value ? "([{" : "([{<") - is_mark_in(token, in_value ? ")]}" : ")]}>");
        in_value = depth == 0 && is_mark_in(token, "=,;") ? token_is(token, "=") : in_value;
    }
}

static void read_type(struct field_search *search, struct declaration *type);

static void read_member(struct field_search *search, struct declaration *member)
{
    struct code *code = search->code;
    bool has_body = member->kind == DECLARES_TYPE && member->brace < member->end;
    size_t start = has_body ? member->tokens[member->brace].partner + 1 : member->start;
    if (member->kind == DECLARES_FUNCTION || member->kind == DECLARES_ASSERTION ||
        member->traits & (TRAIT_STATIC | TRAIT_FRIEND))
        return;
    if (has_body)
        read_type(search, member);
    const char *text = start < member->end ? attributes_expand(code, member->tokens, start, member->end) : "";
    seek_words(search, text);
    if (!(member->traits & TRAIT_ALIAS))
        add_declarators(search, text);
}

static void read_type(struct field_search *search, struct declaration *type)
{
    type->gave_fields = search->is_wanted = true;
    seek_words(search, attributes_expand(search->code, type->tokens, type->start, type->brace));
    if (type->traits & TRAIT_ENUM)
        return;
    for (size_t at = type->specifiers; at < type->end && type->members; at++)
        search->has_private |= word_is_in(type->tokens[at].word, at < type->brace ? "class " : "private protected ");
    for (struct declaration *member = type->members; member; member = member->next)
        read_member(search, member);
}

static void note_if_sought(struct code *code, struct declaration *type, struct word *name)
{
    (void)code;
    type->is_sought |= name->is_sought;
}

/* A macro may define any type, or any kernel. */
static void read_macro(struct field_search *search, struct declaration *macro)
{
    const char *text = attributes_expand(search->code, macro->tokens, macro->start, macro->end);
    for (const char *at = text; macro->traits & TRAIT_KERNEL && (at = strstr(at, "__global__")); at++) {
        const char *head = arena_copy(search->code->arena, at, strcspn(at, "{;"));
        seek_words(search, head ? head : "");
    }
    for (const char *at = text; (at = strstr(at, "struct")) && (at = strchr(at, '{')); at++) {
        const char *body = arena_copy(search->code->arena, at + 1, strcspn(at + 1, "}"));
        seek_words(search, body ? body : "");
        add_declarators(search, body ? body : "");
    }
}

static void start_from_heads(struct field_search *search)
{
    struct code *code = search->code;
    for (const char *at = code->request->names; (at = strchr(at, '<')); at++)
        search->is_wanted |= at[1 + strcspn(at + 1, "<*\n")] > '\n';
    seek_words(search, code->request->names);
    for (struct declaration *each = code->declarations; each; each = each->next) {
        const struct word *name = declaration_name(each);
        if (each->is_users && each->kind == DECLARES_UNKNOWN && each->traits & (TRAIT_KERNEL | TRAIT_CLASS))
            read_macro(search, each);
        else if (each->kind == DECLARES_FUNCTION && each->traits & TRAIT_KERNEL &&
                 (!code_token_is(&each->tokens[each->start], "template") || (name && name->is_sought)))
            seek_words(search, attributes_expand(code, each->tokens, each->start, each->brace));
        else if (each->is_users && each->kind == DECLARES_TYPE && each->traits & TRAIT_DEVICE)
            each->is_sought = search->has_grown = true;
        else if (each->is_users && each->kind == DECLARES_VARIABLE && each->traits & TRAIT_DEVICE &&
                 each->name < each->end && each->tokens[each->name - (each->name > 0)].mark != '*')
            seek_words(search, attributes_expand(code, each->tokens, each->specifiers, each->name));
    }
}

void code_write_field_names(struct code *code, struct buffer *out)
{
    struct field_search search = {.code = code, .out = out};
    start_from_heads(&search);
    for (int round = 0; round < MAX_ROUNDS && search.has_grown && !code->arena->failed; round++) {
        search.has_grown = false;
        for (struct declaration *each = code->declarations; each; each = each->next) {
            if (each->kind != DECLARES_TYPE || each->gave_fields || !each->is_users)
                continue;
            code_visit_names(code, each, note_if_sought);
            if (each->is_sought)
                read_type(&search, each);
        }
    }
    if (search.is_wanted || search.count > 0)
        buffer_printf(out, "%s", search.has_private ? "-" : "+");
}
