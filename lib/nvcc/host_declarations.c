/* What the host keeps of kernels, device functions and device variables. */
#include "nvcc/host_steps.h"

enum space {
    SPACE_KERNEL = 1 << 0,
    SPACE_DEVICE = 1 << 1,
    SPACE_HOST = 1 << 2,
    SPACE_CONSTANT = 1 << 3,
    SPACE_SHARED = 1 << 4,
    SPACE_MANAGED = 1 << 5,
};

static unsigned space_of(const struct code_token *token)
{
    static const char *const words[] = {"__global__",   "__device__", "__host__",
                                        "__constant__", "__shared__", "__managed__"};
    for (unsigned i = 0; i < COUNT_OF(words) && code_token_has_trait(token, TRAIT_DEVICE | TRAIT_HOST); i++)
        if (code_token_is(token, words[i]))
            return 1U << i;
    return 0;
}

/* What a declaration says outside all brackets, before its body or its value. */
struct head {
    size_t end;
    size_t kernel_word;
    unsigned spaces;
    bool is_constexpr, is_extern;
};

static struct head read_head(const struct declaration *declaration)
{
    const struct code_token *tokens = declaration->tokens;
    bool is_function = declaration->kind == DECLARES_FUNCTION;
    size_t at = declaration->start, end = is_function ? declaration->body : declaration->end;
    struct head head = {0};
    for (; at < end && (is_function || at < declaration->specifiers || tokens[at].mark != '=');
         at = tokens[at].partner + 1) {
        unsigned space = space_of(&tokens[at]);
        head.spaces |= space;
        head.kernel_word = space == SPACE_KERNEL ? at : head.kernel_word;
        head.is_constexpr |= code_token_has_trait(&tokens[at], TRAIT_CONSTEXPR);
        head.is_extern |= code_token_is(&tokens[at], "extern");
    }
    head.end = at < end ? at : end;
    return head;
}

static void remove_spaces(const struct declaration *declaration, const struct head *head)
{
    struct code_token *tokens = declaration->tokens;
    for (size_t at = declaration->start; at < head->end; at = tokens[at].partner + 1)
        tokens[at].blank |= space_of(&tokens[at]) != 0;
}

/* ---- Functions ---- */

static bool has_body(const struct declaration *function)
{
    return function->brace < function->end;
}

static bool has_empty_body(const struct declaration *function)
{
    size_t at = function->brace + 1;
    while (function->tokens[at].mark == ';')
        at++;
    return at + 1 == function->end;
}

static bool has_no_parameters(const struct code_token *open)
{
    return open[1].mark == ')' || (code_token_is(open + 1, "void") && open[2].mark == ')');
}

static void make_stub(struct host_half *half, const struct declaration *kernel, const struct head *head)
{
    struct code_token *tokens = half->tokens;
    struct buffer body = {0};
    size_t close = tokens[kernel->parameters].partner, count = 0;
    buffer_printf(&body, "{ static const void *__kiln_stub; ::__kiln::launch(__kiln_stub");
    for (size_t at = kernel->parameters + 1; at < close && !has_no_parameters(&tokens[kernel->parameters]); count++) {
        struct declarator parameter = declarator_read(tokens, at, close, false);
        if (parameter.is_unsure) {
            host_half_refuse(half, at, "kiln cannot tell the name of this parameter of a kernel");
            break;
        }
        const char *name = parameter.has_name ? code_tokens_text(half->code, tokens, parameter.name, parameter.name + 1)
                                              : arena_printf(half->code->arena, "__kiln_parameter_%zu", count);
        if (!parameter.has_name)
            code_token_put_before(half->code, &tokens[parameter.name], name);
        buffer_printf(&body, ", %s%s", name ? name : "", parameter.is_pack ? "..." : "");
        at = parameter.end + 1;
    }
    buffer_printf(&body, "); }");
    bool replaces = space_of(&tokens[head->kernel_word]);
    tokens[head->kernel_word].before = replaces ? "__attribute__((noipa, used))" : "__attribute__((noipa, used)) ";
    code_tokens_blank(tokens, kernel->body, kernel->end, arena_take(half->code->arena, &body));
}

/* "auto &" and "auto *" cannot become void, as nvcc has a plain "auto" do. */
static bool deduces_no_void(const struct declaration *function)
{
    const struct code_token *tokens = function->tokens;
    bool found = false;
    for (size_t at = function->specifiers; at < function->body; at = tokens[at].partner + 1) {
        size_t next = at + 1;
        if (!code_token_is(&tokens[at], "auto"))
            continue;
        while (word_is_in(tokens[next].word, "const volatile "))
            next++;
        found |= code_token_has_mark(&tokens[next], "*&") || code_token_is(&tokens[at - (at > 0)], "operator");
    }
    return found;
}

static bool is_deduction_guide(const struct declaration *function)
{
    const struct code_token *after = &function->tokens[function->tokens[function->parameters].partner + 1];
    return !has_body(function) && after->mark == '.' && after[1].word == declaration_name(function);
}

/* Whether only its own name can lead to it. */
static bool is_free_function(const struct declaration *function)
{
    return !function->is_operator && !function->is_qualified && function->name != SIZE_MAX &&
           (function->name + 1 == function->parameters || function->tokens[function->name + 1].mark == '<') &&
           !is_deduction_guide(function);
}

/* A constructor's initialisers are device code, and it may not compile without them. So it is only declared.
 * An empty body stays, since the twin of a device variable runs its constructor and destructor. */
static void cut_device_function(struct host_half *half, struct declaration *function, bool is_member)
{
    struct code_token *tokens = half->tokens;
    if (!is_member && is_free_function(function))
        function->reach = REACH_DEVICE;
    if (!has_body(function))
        return;
    if (tokens[function->body].mark == ':' || deduces_no_void(function)) {
        if (!is_member && function->is_qualified)
            code_tokens_blank(tokens, function->start, function->end, NULL);
        else
            code_tokens_blank(tokens, function->body, function->end, ";");
    } else if (!has_empty_body(function)) {
        code_tokens_blank(tokens, function->body, function->end, "{ __builtin_trap(); }");
    }
}

/* Stands for the functions of this name that have so many parameters. NULL after a failure. */
static struct word *overloads_of(struct host_half *half, const struct declaration *function)
{
    const struct code_token *tokens = half->tokens;
    size_t close = tokens[function->parameters].partner, count = 0, name = function->name;
    for (size_t at = function->parameters + 1; at < close && !has_no_parameters(&tokens[function->parameters]); count++)
        at = declarator_read(tokens, at, close, false).end + 1;
    name -= name > 0 && tokens[name - 1].mark == '~';
    struct buffer key = {0};
    for (; name < function->parameters; name++)
        buffer_append(&key, tokens[name].start, (size_t)(tokens[name].end - tokens[name].start));
    buffer_printf(&key, " %zu", count);
    struct word *word = key.failed ? NULL : code_word(half->code, key.data, key.size);
    half->code->arena->failed |= key.failed;
    buffer_free(&key);
    return word;
}

/* A definition that says only __device__ is the host's too, if another declaration says __host__. */
static void note_host_prototypes(struct host_half *half, const struct declaration *list)
{
    for (const struct declaration *each = list; each; each = each->next) {
        bool is_prototype = each->kind == DECLARES_FUNCTION && !has_body(each) && !each->is_defaulted;
        struct word *overloads = is_prototype && read_head(each).spaces & SPACE_HOST ? overloads_of(half, each) : NULL;
        if (overloads)
            overloads->names_host_function = true;
        note_host_prototypes(half, each->members);
    }
}

static bool is_declared_for_host(struct host_half *half, const struct declaration *function)
{
    const struct word *overloads = overloads_of(half, function);
    return overloads && overloads->names_host_function;
}

static void note_templates(const struct declaration *list)
{
    for (const struct declaration *each = list; each; each = each->next) {
        struct word *name = declaration_name(each);
        if (!name || each->kind != DECLARES_FUNCTION || !declaration_is_template(each) || each->is_special ||
            each->is_instantiation)
            continue;
        bool is_kernel = read_head(each).spaces & SPACE_KERNEL;
        name->names_kernel |= is_kernel;
        name->names_other |= !is_kernel;
    }
}

/* A kernel's specialisation is a kernel, even if it does not say so. */
static void inherit_kernel(struct host_half *half, const struct declaration *function, struct head *head)
{
    const struct word *name = declaration_name(function);
    if (!function->is_special || !name || !name->names_kernel || !has_body(function))
        return;
    if (name->names_other || function->is_qualified)
        host_half_refuse(half, function->name, "kiln cannot tell whether this specialisation is a kernel");
    head->spaces = SPACE_KERNEL;
    head->kernel_word = function->name;
}

static void cut_function(struct host_half *half, struct declaration *function, const struct head *head, bool is_member)
{
    if (head->spaces & SPACE_KERNEL) {
        if (has_body(function))
            make_stub(half, function, head);
    } else if (head->spaces == SPACE_DEVICE && !head->is_constexpr &&
               (is_member || !is_declared_for_host(half, function))) {
        cut_device_function(half, function, is_member);
    } else if (head->spaces & SPACE_DEVICE && has_body(function)) {
        half->notes[function->body].end_of_device_code = function->end;
    }
}

/* ---- Variables ---- */

static void make_twins(struct host_half *half, const struct declaration *variable, const struct head *head)
{
    struct code_token *tokens = half->tokens;
    struct buffer marks = {0};
    bool has_type = variable->brace < variable->end;
    size_t end = variable->end - 1, at = has_type ? tokens[variable->brace].partner + 1 : variable->specifiers;
    buffer_printf(&marks, ";");
    for (; at < end; has_type = true) {
        struct declarator each = declarator_read(tokens, at, end, has_type);
        if (each.is_unsure || !each.has_name) {
            host_half_refuse(half, at,
                             each.has_name && tokens[each.name - 1].mark == 'S'
                                 ? "a device variable is defined outside its namespace or class"
                                 : "kiln cannot tell what this declares for the device");
            break;
        }
        if (!head->is_extern || each.value < each.end) {
            code_token_put_before(half->code, &tokens[each.value], "__attribute__((used))");
            buffer_printf(&marks, " static const char __kiln_%s_%s __attribute__((used)) = 0;",
                          head->spaces & SPACE_CONSTANT ? "constant" : "device", tokens[each.name].word->text);
        }
        at = each.end + 1;
    }
    tokens[end].replacement = arena_take(half->code->arena, &marks);
}

/* The parser takes a function whose head it does not understand for a variable. */
static bool is_whole_variable(const struct declaration *variable, const struct head *head)
{
    const struct code_token *tokens = variable->tokens;
    for (size_t at = variable->specifiers; at < head->end; at = tokens[at].partner + 1)
        if (at != variable->brace && tokens[at].mark == '{' &&
            !code_token_has_mark(&tokens[tokens[at].partner + 1], ";,"))
            return false;
    return tokens[variable->end - 1].mark == ';' && !(head->spaces & (SPACE_KERNEL | SPACE_HOST));
}

static void cut_variable(struct host_half *half, const struct declaration *variable, const struct head *head)
{
    if (head->spaces & SPACE_SHARED) {
        if (variable->brace == variable->end)
            code_tokens_blank(half->tokens, variable->start, variable->end, NULL);
    } else if (!declaration_is_template(variable)) {
        make_twins(half, variable, head);
    } else if (!head->is_constexpr) {
        host_half_refuse(half, variable->start, "a variable template on the device is not supported");
    }
}

/* ---- Any declaration ---- */

/* One that is not understood keeps its words, for the sweep to judge. */
static void cut_declaration(struct host_half *half, struct declaration *declaration, bool is_member)
{
    struct head head = read_head(declaration);
    if (!head.spaces && !is_member && declaration->kind == DECLARES_FUNCTION)
        inherit_kernel(half, declaration, &head);
    if (!head.spaces || head.spaces & SPACE_MANAGED)
        return;
    bool is_only_type = declaration->kind == DECLARES_TYPE &&
                        (declaration->traits & TRAIT_ALIAS || declaration->brace == declaration->end);
    if (declaration->kind == DECLARES_FUNCTION && !(head.spaces & (SPACE_CONSTANT | SPACE_SHARED)))
        cut_function(half, declaration, &head, is_member);
    else if (!is_whole_variable(declaration, &head) || (is_member && !is_only_type && !head.is_constexpr))
        return;
    else if (!is_member && !is_only_type)
        cut_variable(half, declaration, &head);
    remove_spaces(declaration, &head);
}

/* From "struct", "class" or "union". Returns the "{" of its body, or else where the search ended. */
static size_t find_class_body(const struct host_half *half, size_t at, size_t *name)
{
    const struct code_token *tokens = half->tokens;
    size_t limit = half->file->count;
    bool has_bases = false;
    for (at++; (at = attributes_skip(tokens, at, limit)) < limit;) {
        const struct code_token *token = &tokens[at];
        has_bases |= token->mark == ':';
        *name = !has_bases && code_token_is_name(token) ? at : *name;
        if (token->mark == '<' && token[-1].word) {
            size_t after = code_skip_angles(tokens, at, limit);
            at = after > at ? after : at + 1;
        } else if (token->word || token->mark == 'S' || (has_bases && !code_token_has_mark(token, "{};)"))) {
            at = token->partner + 1;
        } else {
            break;
        }
    }
    return at;
}

/* ---- The words that no declaration at namespace scope has claimed ---- */

static bool is_of_lambda(const struct host_half *half, size_t at)
{
    const struct code_token *tokens = half->tokens;
    at -= at > 0 && space_of(&tokens[at - 1]) == SPACE_HOST;
    return at > 0 && tokens[at - 1].mark == ']' && tokens[half->notes[at - 1].opener + 1].mark != '[';
}

static void remove_space(struct host_half *half, size_t at, bool in_device_code)
{
    struct code_token *token = &half->tokens[at];
    unsigned space = space_of(token);
    bool is_for_both =
        space == SPACE_DEVICE && ((at > 0 && space_of(token - 1) == SPACE_HOST) || space_of(token + 1) == SPACE_HOST);
    if (space == SPACE_MANAGED)
        host_half_refuse(half, at, "a __managed__ variable is not supported");
    else if (space == SPACE_DEVICE && !in_device_code && is_of_lambda(half, at))
        host_half_refuse(half, at, "a __device__ lambda in host code is not supported");
    else if (space == SPACE_KERNEL || (space != SPACE_HOST && !in_device_code && !is_for_both))
        host_half_refuse(half, at,
                         arena_printf(half->code->arena, "kiln cannot tell what this %s is for", token->word->text));
    token->blank = true;
}

/* A class may stand anywhere, so its members are cut as the sweep comes to it. */
static void sweep(struct host_half *half)
{
    struct code_token *tokens = half->tokens;
    size_t end_of_device_code = 0, end_of_class_head = 0;
    for (size_t at = 0; at < half->file->count; at++) {
        struct code_token *token = &tokens[at];
        if (at >= end_of_device_code)
            end_of_device_code = half->notes[at].end_of_device_code;
        if (token->blank || !code_token_has_trait(token, TRAIT_KEYWORD))
            continue;
        if (space_of(token)) {
            remove_space(half, at, at < end_of_device_code);
        } else if (token->word->traits & TRAIT_ATTRIBUTE && token[1].mark == '(' &&
                   word_is_in(token->word, "__launch_bounds__ __cluster_dims__ __maxnreg__ __block_size__ ")) {
            code_tokens_blank(tokens, at, token[1].partner + 1, token->before);
        } else if (code_token_is(token, "__grid_constant__")) {
            token->blank = true;
        } else if (token->word->traits & TRAIT_CLASS && at >= end_of_class_head) {
            size_t name = SIZE_MAX;
            end_of_class_head = find_class_body(half, at, &name);
            if (tokens[end_of_class_head].mark == '{' && !tokens[end_of_class_head].blank)
                for (struct declaration *member = code_parse_members(half->code, tokens, name, end_of_class_head);
                     member; member = member->next)
                    cut_declaration(half, member, true);
        }
    }
}

void host_half_cut_declarations(struct host_half *half)
{
    note_host_prototypes(half, half->code->declarations);
    note_templates(half->code->declarations);
    for (struct declaration *each = half->code->declarations; each; each = each->next)
        cut_declaration(half, each, false);
    sweep(half);
}
