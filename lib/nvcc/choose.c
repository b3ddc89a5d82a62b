/* Finds what device code reaches. docs/internals/dialects.md has the rules. */
#include "nvcc/code.h"

enum {
    MAX_PASTED_SIZE = 96,
    PASTING_ROUNDS = 3,
    /* A macro with one of these may declare something that device code needs. */
    LASTING = TRAIT_CONST | TRAIT_CONSTEXPR | TRAIT_CLASS | TRAIT_ENUM | TRAIT_ALIAS | TRAIT_STRUCTURE | TRAIT_DEVICE,
};

/* A library may ask a user's class for these, where no text of the user's does. */
#define ASKED_BY_LIBRARIES "begin end size data get swap"

/* ---- Kinds of declaration ---- */

bool declaration_is_device(const struct declaration *declaration)
{
    const struct word *name = declaration_name(declaration);
    if (declaration->traits & TRAIT_DEVICE)
        return true;
    /* These need not repeat the execution space of what they define. */
    return declaration->kind == DECLARES_FUNCTION && name && name->names_device_function &&
           !(declaration->traits & TRAIT_HOST) &&
           (declaration->is_special ||
            (!name->names_host_function && (declaration->is_instantiation || declaration->is_qualified)));
}

bool declaration_is_host_function(const struct code *code, const struct declaration *declaration)
{
    return declaration->kind == DECLARES_FUNCTION && !declaration_is_device(declaration) &&
           !(declaration->traits & TRAIT_CONSTEXPR) && (!code->default_device || declaration->traits & TRAIT_HOST);
}

bool declaration_deduces_its_type(const struct declaration *function)
{
    bool deduces = false;
    for (size_t at = function->specifiers; at < function->body; at++) {
        const struct code_token *token = &function->tokens[at];
        deduces |= at < function->name && code_token_is(token, "auto");
        deduces &= !(token->mark == '.' && *token->start == '-');
    }
    return deduces && function->brace + 1 < function->end;
}

bool declaration_is_host_variable(const struct code *code, const struct declaration *declaration)
{
    return declaration->kind == DECLARES_VARIABLE && declaration_name(declaration) && !code->default_device &&
           !(declaration->traits & (TRAIT_DEVICE | TRAIT_CONST | TRAIT_CONSTEXPR)) &&
           (!declaration->owner || declaration->traits & TRAIT_STATIC);
}

/* ---- Reaching ---- */

static void enqueue(struct code *code, struct word *word)
{
    if (!word->queued)
        LL_PREPEND2(code->queue, word, next_queued);
    word->queued = true;
}

static void reach_word(struct code *code, struct word *word, enum reach reach, bool called, bool is_free)
{
    if (word->reach < reach || (called && !word->called) || (is_free && word->free_reach < reach))
        enqueue(code, word);
    word->free_reach = is_free && word->free_reach < reach ? reach : word->free_reach;
    word->reach = word->reach < reach ? reach : word->reach;
    word->called |= called;
}

/* PyTorch's macros list all its types, and need none to be complete. */
static void reach_listed(struct code *code, const struct code_token *tokens, size_t at, size_t end, enum reach outer,
                         bool is_torchs_macro)
{
    for (size_t expression_end = 0; at < end; at++) {
        const struct code_token *token = &tokens[at];
        /* What decltype, sizeof and their kin ask about may choose a specialisation, or an overload. */
        if (at >= expression_end && token->word && token->word->traits & TRAIT_ATTRIBUTE)
            expression_end = token[1].partner;
        enum reach reach = at < expression_end ? REACH_DEVICE : outer;
        char before = (char)(at > 0 ? token[-1].mark : ' '), after = token[1].mark;
        code->pastes |= token->mark == '#' && after == '#';
        if (!token->word || token->blank)
            continue;
        token->word->used_as_member |= before == '.' || before == 'S';
        token->word->is_from_std |=
            before == 'S' && at > 1 && code_token_is(token - 2, "std") && !(at > 3 && code_token_is(token - 4, "cuda"));
        /* The last word of a macro, or an argument of one, may be called from elsewhere. */
        bool called = reach == REACH_DEVICE && (after == '(' || after == '<' || after == ' ' || before == 'S');
        if (is_torchs_macro && token->word->names_torch_class && !code->torch.all_types)
            reach_word(code, token->word, REACH_SIGNATURE, false, true);
        else
            reach_word(code, token->word, after == 'S' ? REACH_DEVICE : reach, called, !token->is_local);
    }
}

static void reach_tokens(struct code *code, const struct code_token *tokens, size_t at, size_t end, enum reach outer)
{
    reach_listed(code, tokens, at, end, outer, false);
}

static void reach_instantiation(struct code *code, const struct declaration *function, size_t at, size_t end)
{
    if (instantiation_is_wanted(function->tokens, at, end))
        reach_tokens(code, function->tokens, at, end, REACH_DEVICE);
}

static void keep(struct code *code, struct declaration *declaration, enum reach reach);

/* Layout, triviality and conversions hang on these, so a class never loses them. */
static bool shapes_its_class(const struct code *code, const struct declaration *member)
{
    /* A library may ask for any nested type or constant, but can do nothing with one that needs the host's library. */
    bool has_field = member->kind == DECLARES_TYPE && !(member->traits & TRAIT_ALIAS)
                         ? member->tokens[member->brace].partner + 2 != member->end
                         : !(member->traits & (TRAIT_ALIAS | TRAIT_STATIC));
    if (member->kind != DECLARES_FUNCTION)
        return !declaration_is_host_variable(code, member) &&
               (has_field || member->kind == DECLARES_UNKNOWN || !declaration_name(member) ||
                !code_absent_type(member, member->end));
    return declaration_is_device(member) || member->is_operator || member->traits & (TRAIT_VIRTUAL | TRAIT_CONSTEXPR) ||
           declaration_name(member) == declaration_name(member->owner) || declaration_name(member)->definitions;
}

static void add_trigger(struct code *code, struct declaration *declaration, struct word *word)
{
    struct trigger *trigger = arena_allocate(code->arena, sizeof *trigger);
    if (!trigger)
        return;
    trigger->declaration = declaration;
    LL_PREPEND(word->triggers, trigger);
}

static void keep_class(struct code *code, struct declaration *declaration)
{
    size_t end = declaration->end;
    for (struct declaration *member = declaration->members; member; member = member->next) {
        reach_tokens(code, declaration->tokens, member->end, end, REACH_DEVICE);
        end = member->start;
        if (shapes_its_class(code, member) || declaration_name(member)->reach == REACH_DEVICE)
            keep(code, member, REACH_DEVICE);
        else
            add_trigger(code, member, declaration_name(member));
        if (member->kind == DECLARES_TYPE && member->reach == REACH_NONE &&
            declaration_name(member)->reach != REACH_NONE)
            keep(code, member, declaration_name(member)->reach);
    }
    bool needs_its_class = declaration->kind == DECLARES_FUNCTION && declaration->is_qualified;
    size_t body =
        declaration->is_special && !needs_its_class && declaration->body < end ? declaration->body : declaration->start;
    reach_tokens(code, declaration->tokens, declaration->start, body, REACH_SIGNATURE);
    reach_tokens(code, declaration->tokens, body, end, REACH_DEVICE);
    /* A specialised function's body may need its result and its parameters complete, without naming their types. */
    if (declaration->kind == DECLARES_FUNCTION && declaration_is_device(declaration) && body > declaration->start) {
        reach_tokens(code, declaration->tokens, declaration->start, declaration->name, REACH_DEVICE);
        reach_tokens(code, declaration->tokens, declaration->parameters, body, REACH_DEVICE);
    }
}

static bool can_be_incomplete(const struct declaration *declaration)
{
    return declaration->kind == DECLARES_TYPE && declaration_name(declaration) && !declaration->is_qualified &&
           (declaration->traits & (TRAIT_CLASS | TRAIT_ENUM | TRAIT_ALIAS | TRAIT_CONST | TRAIT_CONSTEXPR)) ==
               TRAIT_CLASS;
}

static void keep(struct code *code, struct declaration *declaration, enum reach reach)
{
    const struct code_token *tokens = declaration->tokens;
    if (declaration->reach >= reach)
        return;
    bool is_alias = declaration->traits & TRAIT_ALIAS && declaration->brace == declaration->end;
    if (reach == REACH_SIGNATURE && !is_alias && !can_be_incomplete(declaration))
        reach = REACH_DEVICE;
    if (declaration->reach >= reach || declaration_is_host_variable(code, declaration))
        return;
    declaration->reach = reach;

    if (declaration_is_host_function(code, declaration) && !declaration_deduces_its_type(declaration)) {
        if (code->has_host_code)
            code_replace_absent(code, declaration);
        reach_tokens(code, tokens, declaration->start, declaration->body, REACH_SIGNATURE);
        /* What overrides it need not say so. */
        if (declaration->traits & TRAIT_VIRTUAL && declaration_name(declaration))
            reach_word(code, declaration_name(declaration), REACH_DEVICE, false, false);
    } else if (reach == REACH_SIGNATURE) {
        reach_tokens(code, tokens, declaration->start, declaration->body, REACH_SIGNATURE);
    } else {
        keep_class(code, declaration);
    }
}

/* A function about a class that nothing uses keeps its signature, since a using-declaration may name it. */
static void keep_torchs(struct code *code, struct declaration *declaration)
{
    enum reach reach = torch_reach_of(code, declaration);
    if (reach <= declaration->reach)
        return;
    if (reach == REACH_SIGNATURE && declaration->kind == DECLARES_FUNCTION &&
        !declaration_is_host_function(code, declaration)) {
        declaration->reach = reach;
        reach_listed(code, declaration->tokens, declaration->start, declaration->body, reach, true);
    } else {
        keep(code, declaration, reach);
    }
}

static void follow_queue(struct code *code)
{
    while (code->queue) {
        struct word *word = code->queue;
        code->queue = word->next_queued;
        word->queued = false;
        for (const struct directive *macro = word->definitions; macro; macro = macro->next_definition)
            reach_listed(code, macro->tokens, 0, macro->count, word->reach, macro->file->found.is_torchs);
        for (const struct trigger *trigger = word->triggers; trigger; trigger = trigger->next) {
            struct declaration *declaration = trigger->declaration;
            if (declaration->is_torchs) {
                keep_torchs(code, declaration);
                continue;
            }
            if (declaration->needs_type && (declaration->needs_type->free_reach != REACH_DEVICE ||
                                            declaration_name(declaration)->reach == REACH_NONE))
                continue;
            bool is_for_signatures = declaration->kind == DECLARES_TYPE || declaration->kind == DECLARES_VARIABLE;
            bool is_hidden_by_locals = is_for_signatures && !declaration->owner && !declaration->is_qualified;
            enum reach reach = is_hidden_by_locals ? word->free_reach : word->reach;
            if (declaration->needs_call ? word->called : reach == REACH_DEVICE || is_for_signatures)
                keep(code, declaration, reach);
        }
    }
}

static bool is_reached(struct code *code, const char *text, size_t size)
{
    const struct word *word = code_find_text(code, text, size);
    return word && word->reach == REACH_DEVICE;
}

static void reach_pasted_names(struct code *code)
{
    for (struct word *word = code->words; word; word = word->hh.next) {
        size_t size = word->triggers || word->definitions ? word->hh.keylen : 0;
        for (size_t cut = 1; cut < size && size <= MAX_PASTED_SIZE && word->free_reach != REACH_DEVICE; cut++)
            if (is_reached(code, word->text, cut) && (is_reached(code, word->text + cut, size - cut) ||
                                                      cut + strspn(word->text + cut, "0123456789") == size))
                reach_word(code, word, REACH_DEVICE, true, true);
    }
}

/* ---- Where to start ---- */

static void note_name(struct code *code, struct declaration *declaration, struct word *name)
{
    if (declaration->kind == DECLARES_FUNCTION && declaration->traits & TRAIT_DEVICE)
        name->names_device_function = true;
    else if (declaration->kind == DECLARES_FUNCTION && !declaration->is_qualified && !declaration->is_special)
        name->names_host_function |= !declaration->is_instantiation;
    name->names_kernel |= declaration->kind == DECLARES_FUNCTION && declaration->traits & TRAIT_KERNEL;
    if (declaration->owner || (declaration->is_torchs && declaration->kind == DECLARES_UNKNOWN))
        return;
    bool is_using =
        declaration->traits & TRAIT_ALIAS && declaration->is_qualified && name == declaration_name(declaration);
    if (declaration->is_users && !declaration->is_special && !is_using &&
        (declaration->traits & TRAIT_ALIAS || !declaration->is_qualified)) {
        name->is_declared = true;
        name->is_global |= !declaration->in_namespace;
    }
    if (declaration_is_host_variable(code, declaration))
        return;
    name->names_other = true;
    name->names_type |= declaration->kind == DECLARES_TYPE && !declaration->is_special;
    name->names_template |= !declaration->is_special;
}

static void note_names(struct code *code, struct declaration *list)
{
    for (struct declaration *declaration = list; declaration; declaration = declaration->next) {
        code_visit_names(code, declaration, note_name);
        note_names(code, declaration->members);
    }
}

/* For what is found through the types in it, and not by its name. Returns whether it has any of the program's. */
static bool trigger_by_types(struct code *code, struct declaration *declaration)
{
    bool found = false;
    for (size_t at = declaration->start; at < declaration->body; at++) {
        struct word *word = declaration->tokens[at].word;
        if (word && (word->names_type || (declaration->kind == DECLARES_ASSERTION && word->names_other))) {
            add_trigger(code, declaration, word);
            found = true;
        }
    }
    return found;
}

/* Returns whether the declaration is needed whatever is reached. If it is not, this says what would make it so. */
static bool is_root(struct code *code, struct declaration *declaration)
{
    struct word *name = declaration_name(declaration);
    if (declaration->kind == DECLARES_UNKNOWN)
        return declaration->traits & LASTING || (code->default_device && !(declaration->traits & TRAIT_HIDDEN));
    /* NVIDIA's device libraries, which are not searched, use the types of its other headers. */
    if (declaration_is_device(declaration) || (!declaration->is_users && declaration->kind == DECLARES_TYPE))
        return true;
    if (declaration_is_host_function(code, declaration) &&
        (declaration->is_qualified || declaration->is_special || declaration->is_instantiation))
        return false;
    if (declaration->is_instantiation && declaration->kind == DECLARES_TYPE && name && !name->names_template)
        return false;
    if (declaration->kind == DECLARES_ASSERTION || declaration->is_operator)
        return !trigger_by_types(code, declaration);
    if (declaration->kind == DECLARES_FUNCTION && declaration->traits & TRAIT_CONSTEXPR)
        trigger_by_types(code, declaration);

    /* A variable of the kernel's may have the name of a host function. */
    declaration->needs_call = declaration_is_host_function(code, declaration) && name && !name->names_device_function;
    code_visit_names(code, declaration, add_trigger);
    /* Device code cannot use a specialisation for a host type without naming that type. */
    struct word *type = declaration->is_special && declaration->kind == DECLARES_TYPE && name && name->names_template
                            ? code_absent_type(declaration, declaration->body)
                            : NULL;
    /* One of PyTorch's constants or aliases is not the only name of what it stands for. */
    if (type && code->torch.headers && !type->names_torch_class && (type->names_other || word_is_in(type, "k* ")))
        type = NULL;
    if (type && strcmp(type->text, "basic_string") == 0)
        type = code_word(code, "string", strlen("string"));
    /* Nor a class that is defined outside the one that it is nested in, without that one. */
    struct word *outer = declaration->is_qualified && declaration->kind == DECLARES_TYPE &&
                                 declaration->brace < declaration->end && declaration->name >= 2
                             ? declaration->tokens[declaration->name - 2].word
                             : NULL;
    type = outer && outer->names_type ? outer : type;
    if ((declaration->needs_type = type))
        add_trigger(code, declaration, type);
    /* A library may use what specialises its template. Hashing is for the host's containers. */
    return declaration->is_special && name && !name->names_template && strcmp(name->text, "hash") != 0;
}

/* Of PyTorch's declarations, only those are always kept whose names kiln cannot see. */
static void offer_torchs(struct code *code, struct declaration *declaration)
{
    size_t at = 0;
    if (declaration->kind != DECLARES_UNKNOWN) {
        code_visit_names(code, declaration, add_trigger);
        for (struct word *subject; (subject = torch_next_subject(declaration, &at));)
            add_trigger(code, declaration, subject);
    } else if (declaration->traits & LASTING) {
        declaration->reach = REACH_DEVICE;
        if (!code_token_is(&declaration->tokens[declaration->start], "using"))
            reach_listed(code, declaration->tokens, declaration->start, declaration->end, REACH_DEVICE, true);
    }
}

static void reach_text(struct code *code, const char *text, bool is_free)
{
    for (struct token token = token_at(text); token.kind != TOKEN_END; token = token_after(token)) {
        struct word *word = code_word(code, token.start, (size_t)(token.end - token.start));
        if (word && token.kind == TOKEN_WORD)
            reach_word(code, word, REACH_DEVICE, *token.end == '(', is_free);
    }
}

/* ---- Whether there is any host code ---- */

size_t declaration_trailing_variable(const struct code *code, const struct declaration *declaration)
{
    const struct code_token *tokens = declaration->tokens;
    if (declaration->kind != DECLARES_TYPE || declaration->brace == declaration->end || declaration->owner ||
        code->default_device || declaration->traits & (TRAIT_ALIAS | TRAIT_DEVICE | TRAIT_CONST | TRAIT_CONSTEXPR))
        return 0;
    size_t at = tokens[declaration->brace].partner + 1, last = declaration->end - 1;
    while (at < last && code_token_has_trait(&tokens[at], TRAIT_ATTRIBUTE))
        at = (tokens[at + 1].mark == '(' ? tokens[at + 1].partner : at) + 1;
    return at < last && code_token_is_name(&tokens[at]) && !tokens[at].word->definitions ? at : 0;
}

static bool has_host_code(const struct code *code, const struct declaration *list)
{
    for (const struct declaration *declaration = list; declaration; declaration = declaration->next) {
        bool is_function = declaration->kind == DECLARES_FUNCTION && !declaration->is_defaulted;
        bool is_macro =
            declaration->kind == DECLARES_UNKNOWN && !declaration->owner && !(declaration->traits & LASTING);
        if ((is_function && !declaration_is_device(declaration) &&
             (!code->default_device || declaration->traits & TRAIT_HOST)) ||
            (is_macro && !code->default_device) || declaration_is_host_variable(code, declaration) ||
            declaration_trailing_variable(code, declaration) || has_host_code(code, declaration->members))
            return true;
    }
    return false;
}

static void mark_idle(struct declaration *list)
{
    for (struct declaration *declaration = list; declaration; declaration = declaration->next) {
        for (size_t at = declaration->start; at < declaration->end; at++)
            declaration->tokens[at].is_idle = declaration->reach != REACH_DEVICE;
        if (declaration->reach == REACH_DEVICE)
            mark_idle(declaration->members);
    }
}

void code_choose(struct code *code)
{
    note_names(code, code->declarations);
    torch_note_classes(code);
    code->has_host_code =
        code->dialect == DIALECT_NVCC && (code->includes_host_header || has_host_code(code, code->declarations));
    for (struct declaration *declaration = code->declarations; declaration; declaration = declaration->next)
        code_mark_locals(declaration);
    for (struct declaration *declaration = code->declarations; declaration; declaration = declaration->next)
        if (declaration->is_torchs)
            offer_torchs(code, declaration);
        else if (is_root(code, declaration))
            keep(code, declaration, REACH_DEVICE);
    reach_text(code, ASKED_BY_LIBRARIES, false);
    reach_text(code, code->request->names, true);
    if (code->has_host_code)
        code_visit_instantiations(code, reach_instantiation);
    for (const struct code_file *file = code->files; file; file = file->next)
        for (const struct directive *pragma = file->directives; pragma; pragma = pragma->next)
            if (pragma->kind == DIRECTIVE_PRAGMA && pragma->count > 0 && code_token_is(pragma->tokens, "unroll"))
                reach_tokens(code, pragma->tokens, 1, pragma->count, REACH_DEVICE);
    follow_queue(code);
    for (int round = 0; round < PASTING_ROUNDS && code->pastes; round++) {
        reach_pasted_names(code);
        follow_queue(code);
    }
    for (const struct code_file *file = code->files; file; file = file->next)
        for (size_t at = 0; at < file->count; at++)
            file->tokens[at].is_idle = true;
    mark_idle(code->declarations);
}
