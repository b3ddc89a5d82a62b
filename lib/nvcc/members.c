/* Checks the members of a class whose layout attributes or a pragma change. The checks are macros of the prelude, put
 * after each member. NVRTC differs from the host in these ways:
 * - it packs a member whose class is not plain old data;
 * - it lets "aligned" lower a member's alignment; above that of #pragma pack, nvcc and the host disagree too;
 * - under #pragma pack, it moves a bit-field that would cross the end of its type;
 * - with both #pragma pack and "packed", it gives a bit-field or such a member another alignment;
 * - its std::array of no items is as large as one item;
 * - before C++20, it ignores [[no_unique_address]]. */
#include "nvcc/code.h"

/* One of the things that a member's declaration declares. The fields are indices of tokens. */
struct field {
    size_t start, end;
    size_t name;  /* SIZE_MAX for an unnamed bit-field */
    size_t colon; /* of a bit-field, or 0 */
    size_t value; /* where its initialiser starts, or else `end` */
    bool is_pointer;
};

struct member_check {
    struct code *code;
    const struct class_body *body;
    struct buffer checks;
    const char *previous_type; /* of the member before; NULL at the start of the class */
    const char *bits;          /* the widths of the bit-fields just before, as a sum; or NULL */
    bool starts_aligned;       /* the first of those does */
};

static struct field read_field(const struct code_token *tokens, size_t at, size_t end)
{
    struct field field = {.start = at, .name = SIZE_MAX};
    while (at < end && tokens[at].mark != ',') {
        const struct code_token *token = &tokens[at];
        size_t after = attributes_skip(tokens, at, end);
        bool in_head = !field.colon && !field.value;
        if (after == at && in_head) {
            field.name = code_token_is_name(token) ? at : field.name;
            field.is_pointer |= code_token_has_mark(token, "*&") ||
                                (token->mark == '(' && !code_token_has_trait(token - 1, TRAIT_ATTRIBUTE));
            field.colon = token->mark == ':' ? at : 0;
        }
        field.value = !field.value && code_token_has_mark(token, "={") ? at : field.value;
        after = after > at                      ? after
                : token->mark == '<' && in_head ? code_skip_angles(tokens, at, end)
                                                : token->partner + 1;
        at = after > at ? after : at + 1;
    }
    field.end = at < end ? at : end;
    field.value = field.value ? field.value : field.end;
    return field;
}

/* The tokens before the first name, less attributes. NULL if they are more than a type's name. */
static const char *read_type(struct code *code, const struct declaration *member, const struct field *first)
{
    const struct code_token *tokens = member->tokens;
    size_t end = first->name != SIZE_MAX ? first->name : first->colon;
    struct buffer type = {0};
    if (member->kind != DECLARES_VARIABLE || first->is_pointer)
        return NULL;
    for (size_t at = member->start; (at = attributes_skip(tokens, at, end)) < end;) {
        size_t next = tokens[at].mark == '<' ? code_skip_angles(tokens, at, end) : tokens[at].partner + 1;
        next = next > at ? next : at + 1;
        if (!code_token_is(&tokens[at], "mutable"))
            buffer_printf(&type, "%s ", code_tokens_text(code, tokens, at, next));
        at = next;
    }
    return arena_take(code->arena, &type);
}

static void check_bit_field(struct member_check *check, const struct field *field, const char *type,
                            struct attributes own)
{
    const struct code_token *tokens = check->body->tokens;
    size_t end = field->colon + 1;
    while (end < field->value && attributes_skip(tokens, end, field->value) == end)
        end = tokens[end].partner + 1;
    const char *width = code_tokens_text(check->code, tokens, field->colon + 1, end);
    /* In "Type : 3", the one name is the type's. */
    if (type && !type[0] && field->name != SIZE_MAX)
        type = tokens[field->name].word->text;
    bool is_packed = own.is_packed || check->body->attributes.is_packed || check->body->attributes.is_unsure;
    if (own.aligned_count > 0 || (check->body->pack && !type) || (check->body->pack > 1 && is_packed))
        buffer_printf(&check->checks, "static_assert(%s, \"\"); ", REFUSAL("bit_field"));
    if (!check->body->pack || !type)
        return;
    if (!check->bits)
        check->starts_aligned = !check->previous_type || strcmp(check->previous_type, type) == 0;
    const char *bits = check->bits ? check->bits : "0";
    buffer_printf(&check->checks, "__kiln_packed_bits(%u, %d, (%s), (%s), %s) ", check->body->pack,
                  check->starts_aligned, bits, width, type);
    char *after;
    unsigned long sum = strtoul(bits, &after, 10) + strtoul(width, NULL, 10);
    bool are_numbers = !*after && !width[strspn(width, "0123456789")];
    check->bits = are_numbers ? arena_printf(check->code->arena, "%lu", sum)
                              : arena_printf(check->code->arena, "%.4000s + (%s)", bits, width);
}

static void check_field(struct member_check *check, const struct field *field, const char *type, struct attributes own)
{
    const struct class_body *body = check->body;
    const char *name = body->tokens[field->name].word->text;
    bool may_be_packed = body->attributes.is_packed || body->attributes.is_unsure;
    if (type && strstr(type, "array") && !strstr(type, "cuda"))
        buffer_printf(&check->checks, "__kiln_has_items(%s) ", name);
    if (own.may_overlap)
        buffer_printf(&check->checks, "__kiln_overlapping(%s) ", name);
    if (own.aligned_count > 1)
        buffer_printf(&check->checks, "static_assert(%s, \"\"); ", REFUSAL("several_alignments"));
    if (body->pack && (own.aligned_count > 0 || own.has_alignas || own.is_unsure))
        buffer_printf(&check->checks, "__kiln_aligned_at_most(%u, %s, (%s)) ", body->pack, name,
                      own.alignment       ? own.alignment
                      : own.aligned_count ? "16"
                                          : "0");
    else if (own.aligned_count > 0 && !own.is_packed && !may_be_packed)
        buffer_printf(&check->checks, "__kiln_aligned_enough(%s) ", name);
    if (!may_be_packed || own.is_packed || field->is_pointer)
        return;
    buffer_printf(&check->checks, body->pack ? "__kiln_packed_twice(%s) " : "__kiln_packed_member(%s) ", name);
    if (type && !body->pack && body->attributes.is_packed && !own.aligned_count && !own.has_alignas && !own.is_unsure)
        code_token_put_before(check->code, &body->tokens[field->value],
                              arena_printf(check->code->arena, "__kiln_unless_plain(%s)", type));
}

static void check_member(struct member_check *check, const struct declaration *member)
{
    const struct code_token *tokens = member->tokens;
    bool has_body = member->kind == DECLARES_TYPE && member->brace < member->end;
    if ((member->kind != DECLARES_VARIABLE && !has_body) || tokens[member->start].blank ||
        member->traits & (TRAIT_STATIC | TRAIT_ALIAS | TRAIT_FRIEND) || tokens[member->end - 1].mark != ';')
        return;
    size_t end = member->end - 1,
           at = has_body ? attributes_skip(tokens, tokens[member->brace].partner + 1, end) : member->start;
    struct field field = read_field(tokens, at, end);
    const char *type = read_type(check->code, member, &field);
    size_t shared_end = has_body ? at : field.name != SIZE_MAX ? field.name : field.colon;
    for (; field.start < end; field = read_field(tokens, field.end + 1, end)) {
        struct attributes shared = attributes_in(check->code, tokens, at, shared_end);
        struct attributes own =
            attributes_in(check->code, tokens, field.start > shared_end ? field.start : shared_end, field.value);
        own.is_packed |= shared.is_packed;
        own.may_overlap |= shared.may_overlap;
        own.has_alignas |= shared.has_alignas;
        own.is_unsure |= shared.is_unsure;
        own.aligned_count += shared.aligned_count;
        own.alignment = own.alignment ? own.alignment : shared.alignment;
        if (field.colon)
            check_bit_field(check, &field, type, own);
        else if (field.name != SIZE_MAX && !tokens[field.name].word->definitions && tokens[field.name - 1].mark != '#')
            check_field(check, &field, type, own);
        check->bits = field.colon ? check->bits : NULL;
        check->previous_type = type && !field.is_pointer ? type : "";
    }
}

void members_mend(struct code *code, const struct class_body *body)
{
    struct code_token *tokens = body->tokens, *close = &tokens[tokens[body->brace].partner];
    bool may_differ = body->pack || body->attributes.is_packed || body->attributes.is_unsure;
    for (const struct code_token *token = &tokens[body->brace + 1]; token < close && !may_differ;
         token = token->mark == '{' ? &tokens[token->partner + 1] : token + 1)
        may_differ = code_token_has_trait(token, TRAIT_LAYOUT) ||
                     (code_token_is(token, "array") && token[1].mark == '<' && !token->word->is_declared);
    if (!may_differ || close->mark != '}')
        return;

    struct declaration *members = NULL;
    for (struct declaration *member = code_parse_members(code, tokens, body->name, body->brace), *next; member;
         member = next) {
        next = member->next;
        LL_PREPEND(members, member);
    }
    struct member_check check = {.code = code, .body = body};
    for (const struct declaration *member = members; member; member = member->next) {
        check_member(&check, member);
        if (check.checks.size > 0) {
            tokens[member->end - 1].replacement = arena_printf(code->arena, "; %s", check.checks.data);
            buffer_truncate(&check.checks, 0);
            code->checks_layouts = code->has_layout_attributes = true;
        }
    }
    code->arena->failed |= check.checks.failed;
    buffer_free(&check.checks);
}
