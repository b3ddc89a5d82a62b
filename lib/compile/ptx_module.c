#include "compile/ptx_module.h"

#include "image/ptx.h"
#include "text/word_list.h"

#include <ctype.h>

/* ---- Words ---- */

static bool is_in_word(char c)
{
    return isalnum((unsigned char)c) || (c && strchr("_$%.:", c));
}

static void skip_line(struct ptx_text *text)
{
    const char *end = memchr(text->at, '\n', ptx_size(*text));
    text->at = end ? end : text->end;
}

struct ptx_text ptx_take(struct ptx_text *text)
{
    if (!text->at) /* a part that is absent, such as a declaration's body */
        return *text;
    for (; text->at < text->end; text->at += text->at < text->end) {
        if (*text->at == '/' && ptx_starts_with(*text, "//"))
            skip_line(text);
        else if (!isspace((unsigned char)*text->at))
            break;
    }
    struct ptx_text word = {text->at, text->at + (text->at < text->end)};
    while (word.end < text->end && is_in_word(*word.at) && is_in_word(*word.end))
        word.end++;
    text->at = word.end;
    return word;
}

bool ptx_is_name(struct ptx_text word)
{
    return ptx_size(word) > 0 && is_in_word(*word.at) && !isdigit((unsigned char)*word.at) && !strchr(".:", *word.at);
}

struct ptx_text ptx_take_name(struct ptx_text *text)
{
    struct ptx_text word = ptx_take(text);
    while (ptx_size(word) > 0 && !ptx_is_name(word))
        word = ptx_take(text);
    return word;
}

bool ptx_is_of_call(struct ptx_text name)
{
    return (ptx_starts_with(name, "param") || ptx_starts_with(name, "retval")) && !ptx_has(name, "_");
}

/* ---- Instructions ---- */

/* Passes over labels, predicates and directives. */
bool ptx_take_instruction(struct ptx_text *body, struct ptx_text *opcode, struct ptx_text *operands, size_t *blocks)
{
    for (struct ptx_text word; ptx_size(word = ptx_take(body)) > 0;) {
        *blocks += *word.at == '{';
        if (ptx_starts_with(word, ".loc") && ptx_size(word) == strlen(".loc")) {
            skip_line(body);
        } else if (*word.at == '@') {
            ptx_take_name(body);
        } else if (is_in_word(*word.at) && word.end[-1] != ':') {
            *operands = (struct ptx_text){body->at, body->at};
            struct ptx_text next = ptx_take(body);
            if (ptx_size(next) == 1 && *next.at == ':')
                continue;
            for (; ptx_size(next) > 0 && *next.at != ';'; next = ptx_take(body))
                operands->end = next.end;
            *opcode = word;
            if (ptx_is_name(word) && ptx_size(word) > 1)
                return true;
        }
    }
    return false;
}

struct ptx_text ptx_take_operand(struct ptx_text *operands)
{
    struct ptx_text first = {operands->at, operands->at};
    bool in_list = false;
    for (struct ptx_text word; ptx_size(word = ptx_take(operands)) > 0 && (in_list || *word.at != ',');
         first.end = word.end)
        in_list = *word.at == '{' || (in_list && *word.at != '}');
    return first;
}

bool ptx_is_wide(struct ptx_text opcode)
{
    return (memcmp(opcode.end - 2, "64", 2) == 0 && opcode.end[-3] != 'f') || ptx_has(opcode, "128") ||
           ptx_has(opcode, ".wide");
}

struct ptx_call ptx_read_call(struct ptx_text operands)
{
    struct ptx_call call = {.target = ptx_take(&operands)};
    if (ptx_starts_with(call.target, "(")) {
        call.result = ptx_take(&operands);
        call.target = ptx_take_name(&operands);
    }
    const char *end = memchr(operands.at, ')', ptx_size(operands));
    call.arguments = (struct ptx_text){operands.at, end ? end : operands.at};
    return call;
}

bool ptx_is_system_call(struct ptx_text target)
{
    return word_list_has("malloc __nv_aligned_device_malloc free vprintf __assertfail ", target.at, ptx_size(target));
}

/* ---- Symbols ---- */

struct ptx_symbol *ptx_module_find(const struct ptx_module *module, struct ptx_text name)
{
    struct ptx_symbol *symbol = NULL;
    if (*name.at != '%')
        HASH_FIND(hh, module->symbols, name.at, ptx_size(name), symbol);
    return symbol;
}

/* A function may be declared before it is defined. NULL after a failure, which is the arena's. */
static struct ptx_symbol *add_symbol(struct ptx_module *module, const struct ptx_symbol *head)
{
    struct ptx_symbol *symbol = ptx_module_find(module, head->name);
    if (!symbol && (symbol = arena_allocate(&module->arena, sizeof *symbol))) {
        *symbol = *head;
        HASH_ADD_KEYPTR(hh, module->symbols, symbol->name.at, ptx_size(symbol->name), symbol);
        module->arena.failed |= !HASH_ADDED(symbol);
    }
    return symbol;
}

static void read_first_value(struct ptx_module *module, struct ptx_symbol *variable, struct ptx_text value)
{
    FOR_EACH_PTX_NAME (value, word) {
        struct ptx_symbol *named = ptx_module_find(module, word);
        if (!named)
            continue;
        variable->holds_code |= !named->is_variable || named->holds_code;
        named->is_taken = !named->is_variable;
        named->is_pointed_to = named->is_variable;
        variable->holds_addresses |= named->is_variable;
        variable->points_to_constant |= named->is_constant;
        variable->first_value = value;
    }
}

/* The text is all that lies between the end of the last word and this one, which may end a list or a body. */
static void read_rest(struct ptx_module *module, const struct ptx_scan *scan, struct ptx_text text,
                      struct ptx_symbol *head)
{
    bool has_body = !head->is_variable && ptx_word_is(scan, "}");
    if (ptx_word_is(scan, ")") && !head->parameters.at)
        head->parameters = text;
    if (!has_body && !ptx_word_is(scan, ";"))
        return;
    struct ptx_symbol *symbol = add_symbol(module, head);
    if (symbol && head->is_variable)
        read_first_value(module, symbol, (struct ptx_text){head->name.end, scan->word});
    if (symbol && has_body) {
        /* The compiler's own functions are the same in all fragments. */
        symbol->is_ambiguous |= symbol->body.at && !head->is_visible && !ptx_starts_with(head->name, "__");
        module->has_clash |= symbol->is_ambiguous;
        symbol->result = head->result;
        symbol->parameters = head->parameters;
        symbol->body = symbol->is_ambiguous ? (struct ptx_text){0} : text;
    }
    *head = (struct ptx_symbol){0};
}

static void read_symbols(struct ptx_module *module, const char *ptx)
{
    struct ptx_symbol head = {0};
    bool is_wanted = false;
    const char *before = ptx;
    for (struct ptx_scan scan = {.at = ptx}; ptx_next(&scan); before = scan.at) {
        struct ptx_text word = {scan.word, scan.word + scan.size}, passed = {before, scan.word};
        if (head.name.at) {
            read_rest(module, &scan, passed, &head);
        } else if (ptx_is_name(word)) {
            head = is_wanted ? head : (struct ptx_symbol){0};
            head.name = is_wanted ? word : head.name;
            is_wanted = false;
        } else {
            head.is_variable |= ptx_word_is(&scan, ".global") || ptx_word_is(&scan, ".const");
            head.is_constant |= ptx_word_is(&scan, ".const");
            head.is_kernel |= ptx_word_is(&scan, ".entry");
            head.is_visible |= ptx_word_is(&scan, ".visible") || ptx_word_is(&scan, ".weak");
            head.result = ptx_word_is(&scan, ")") ? passed : head.result;
            is_wanted |= head.is_variable || head.is_kernel || ptx_word_is(&scan, ".func");
        }
    }
}

static void note_taken(struct ptx_module *module, struct ptx_text body)
{
    struct ptx_text opcode, operands;
    for (size_t blocks = 0; ptx_take_instruction(&body, &opcode, &operands, &blocks);) {
        if (!ptx_starts_with(opcode, "mov."))
            continue;
        FOR_EACH_PTX_NAME (operands, word) {
            struct ptx_symbol *named = ptx_module_find(module, word);
            if (named && !named->is_variable)
                named->is_taken = true;
        }
    }
}

kiln_status ptx_module_read(const char *ptx, struct ptx_module *out)
{
    *out = (struct ptx_module){0};
    read_symbols(out, ptx);
    /* Without an indirect call, it does not matter whose address is taken. */
    for (struct ptx_symbol *each = strstr(ptx, ".callprototype") ? out->symbols : NULL; each; each = each->hh.next)
        note_taken(out, each->body);
    return arena_status(&out->arena);
}

void ptx_module_free(struct ptx_module *module)
{
    HASH_CLEAR(hh, module->symbols);
    arena_free(&module->arena);
}
