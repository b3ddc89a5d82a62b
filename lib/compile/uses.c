/* Within a function, each name is a node, with an edge to each name that its value is ever computed from. A store marks
 * its operands as written, and an indirect call its target as called. The marks then flow along the edges, and some
 * reach a variable. The order of the instructions is ignored, which can only mark too much. */
#include "compile/uses.h"

#include "base/arena.h"
#include "base/table.h"
#include "image/globals.h"
#include "image/ptx.h"

#include <ctype.h>

struct ptx_text {
    const char *at, *end;
};

struct node {
    struct ptx_text name;
    unsigned flags;
    bool is_variable, is_function, is_queued;
    struct edge *sources;
    struct node *next_queued;
    UT_hash_handle hh;
};

struct edge {
    struct node *source;
    unsigned passes; /* the flags that flow along it */
    struct edge *next;
};

struct graph {
    struct arena arena;
    struct node *nodes, *queue;
};

struct analysis {
    struct graph module; /* its variables and functions */
    bool has_variables, is_relocatable;
    struct buffer common, *notes;
};

/* ---- Words ---- */

static bool is_in_word(char c)
{
    return isalnum((unsigned char)c) || (c && strchr("_$%.:", c));
}

static size_t size_of(struct ptx_text span)
{
    return (size_t)(span.end - span.at);
}

static bool starts_with(struct ptx_text span, const char *prefix)
{
    return size_of(span) >= strlen(prefix) && memcmp(span.at, prefix, strlen(prefix)) == 0;
}

static void skip_line(struct ptx_text *text)
{
    const char *end = memchr(text->at, '\n', size_of(*text));
    text->at = end ? end : text->end;
}

/* A word, or one mark. It is empty at the end. */
static struct ptx_text take(struct ptx_text *text)
{
    for (; text->at < text->end; text->at += text->at < text->end) {
        if (starts_with(*text, "//"))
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

static bool is_name(struct ptx_text word)
{
    return size_of(word) > 0 && is_in_word(*word.at) && !isdigit((unsigned char)*word.at) && !strchr(".:", *word.at);
}

/* ---- The graph ---- */

static struct node *find(const struct graph *graph, struct ptx_text name)
{
    struct node *node;
    HASH_FIND(hh, graph->nodes, name.at, size_of(name), node);
    return node;
}

/* NULL after a failure, which is the arena's. */
static struct node *node_for(struct graph *graph, struct ptx_text name)
{
    struct node *node = find(graph, name);
    if (node || !(node = arena_allocate(&graph->arena, sizeof *node)))
        return node;
    node->name = name;
    HASH_ADD_KEYPTR(hh, graph->nodes, name.at, size_of(name), node);
    graph->arena.failed |= !HASH_ADDED(node);
    return node;
}

static void mark(struct graph *graph, struct node *node_or_null, unsigned flags)
{
    struct node *node = node_or_null;
    if (!node || !(flags & ~node->flags))
        return;
    node->flags |= flags;
    if (!node->is_queued)
        LL_PREPEND2(graph->queue, node, next_queued);
    node->is_queued = true;
}

static void connect(struct graph *graph, struct ptx_text to, struct ptx_text from, unsigned passes)
{
    struct node *node = node_for(graph, to), *source = node_for(graph, from);
    struct edge *edge = arena_allocate(&graph->arena, sizeof *edge);
    if (node && source && edge) {
        *edge = (struct edge){source, passes, node->sources};
        node->sources = edge;
    }
}

static void spread(struct graph *graph)
{
    for (struct node *node; (node = graph->queue);) {
        graph->queue = node->next_queued;
        node->is_queued = false;
        for (const struct edge *edge = node->sources; edge; edge = edge->next)
            mark(graph, edge->source, node->flags & edge->passes);
    }
}

static kiln_status graph_finish(struct graph *graph)
{
    kiln_status status = arena_status(&graph->arena);
    HASH_CLEAR(hh, graph->nodes);
    arena_free(&graph->arena);
    return status;
}

/* ---- Functions ---- */

/* What is loaded is not the variable's address, but may be a function's. An index into a table of functions is
 * multiplied or shifted on its way, and so is not taken for one. */
static unsigned flags_passed_by(struct ptx_text opcode)
{
    bool is_wide = memcmp(opcode.end - 2, "64", 2) == 0;
    if (starts_with(opcode, "ld.") || starts_with(opcode, "ldu."))
        return is_wide ? GLOBAL_CALLED : 0;
    if (starts_with(opcode, "setp.") || starts_with(opcode, "prefetch"))
        return 0;
    bool keeps_address = starts_with(opcode, "mov.") || starts_with(opcode, "add.") || starts_with(opcode, "cvta.") ||
                         starts_with(opcode, "selp.");
    return GLOBAL_WRITTEN | (is_wide && keeps_address ? GLOBAL_CALLED : 0);
}

/* The results are the first operand, which may be a list. */
static void connect_operands(struct graph *graph, struct ptx_text operands, unsigned passes)
{
    enum { MAX_RESULTS = 8 };
    struct ptx_text results[MAX_RESULTS], word;
    size_t count = 0;
    bool is_result = true, in_list = false;
    while (size_of(word = take(&operands)) > 0) {
        in_list = *word.at == '{' || (in_list && *word.at != '}');
        is_result &= in_list || *word.at != ',';
        if (!is_name(word))
            continue;
        if (is_result && count < MAX_RESULTS)
            results[count++] = word;
        else if (is_result || count == MAX_RESULTS)
            mark(graph, node_for(graph, word), passes & GLOBAL_WRITTEN);
        else
            for (size_t i = 0; i < count; i++)
                connect(graph, results[i], word, passes);
    }
}

static void read_instruction(struct graph *graph, struct ptx_text opcode, struct ptx_text operands)
{
    unsigned passes = flags_passed_by(opcode);
    bool is_call = starts_with(opcode, "call");
    bool may_store = (passes & GLOBAL_WRITTEN) && memchr(operands.at, '[', size_of(operands));
    for (struct ptx_text rest = operands, word; size_of(word = take(&rest)) > 0;)
        if (is_name(word))
            mark(graph, node_for(graph, word), is_call ? GLOBAL_CALLED : may_store ? GLOBAL_WRITTEN : 0);
    if (passes && !is_call && !may_store)
        connect_operands(graph, operands, passes);
}

static void read_body(struct graph *graph, struct ptx_text body)
{
    for (struct ptx_text word; size_of(word = take(&body)) > 0;) {
        if (starts_with(word, ".loc") && size_of(word) == strlen(".loc")) {
            skip_line(&body);
        } else if (*word.at == '@') {
            while (size_of(word) > 0 && !is_name(word))
                word = take(&body);
        } else if (is_in_word(*word.at) && word.end[-1] != ':') {
            struct ptx_text operands = {body.at, body.at}, next = take(&body);
            if (size_of(next) == 1 && *next.at == ':')
                continue;
            for (; size_of(next) > 0 && *next.at != ';'; next = take(&body))
                operands.end = next.end;
            if (is_name(word) && size_of(word) > 1)
                read_instruction(graph, word, operands);
        }
    }
}

static bool mentions_variable(const struct analysis *analysis, struct ptx_text text)
{
    for (struct ptx_text word; size_of(word = take(&text)) > 0;) {
        const struct node *node = is_name(word) && *word.at != '%' ? find(&analysis->module, word) : NULL;
        if (node && node->is_variable)
            return true;
    }
    return false;
}

static void put_item(struct buffer *out, struct ptx_text name, unsigned flags)
{
    buffer_printf(out, "%u%.*s ", flags, (int)size_of(name), name.at);
}

static kiln_status read_function(struct analysis *analysis, struct ptx_text name, bool is_kernel, struct ptx_text body)
{
    struct graph graph = {0};
    if (!analysis->has_variables || !mentions_variable(analysis, body))
        return KILN_OK;
    read_body(&graph, body);
    spread(&graph);

    bool has_own_note = is_kernel && !analysis->is_relocatable;
    if (has_own_note)
        buffer_printf(analysis->notes, USES_PREFIX "%.*s%c", (int)size_of(name), name.at, '\0');
    for (const struct node *node = graph.nodes; node; node = node->hh.next) {
        const struct node *declared = find(&analysis->module, node->name);
        if (declared && declared->is_variable)
            put_item(has_own_note ? analysis->notes : &analysis->common, node->name, node->flags | declared->flags);
    }
    buffer_append(analysis->notes, "", has_own_note);
    return graph_finish(&graph);
}

/* ---- The module ---- */

/* A variable whose address another starts with can be reached from anywhere. One that starts with a function's is
 * noted even if no kernel uses it, since the host may read it for them. */
static void read_initialiser(struct analysis *analysis, struct node *variable, struct ptx_text text)
{
    for (struct ptx_text word; size_of(word = take(&text)) > 0;) {
        const struct node *named = is_name(word) ? find(&analysis->module, word) : NULL;
        if (!named)
            continue;
        variable->flags |= named->is_function ? GLOBAL_HOLDS_CODE : named->flags;
        if (named->is_variable && *word.at != '$')
            put_item(&analysis->common, word, named->flags ? named->flags : GLOBAL_WRITTEN);
    }
    if (variable->flags)
        put_item(&analysis->common, variable->name, variable->flags);
}

struct ptx_declaration {
    bool is_variable, is_function, is_kernel;
    struct node *node; /* once its name has come */
};

static void read_head(struct analysis *analysis, const struct ptx_scan *scan, struct ptx_declaration *declaration)
{
    struct ptx_text word = {scan->word, scan->word + scan->size};
    declaration->is_variable |= ptx_word_is(scan, ".global") || ptx_word_is(scan, ".const");
    declaration->is_kernel |= ptx_word_is(scan, ".entry");
    declaration->is_function |= declaration->is_kernel || ptx_word_is(scan, ".func");
    if (!is_name(word) || !(declaration->is_variable || declaration->is_function) ||
        !(declaration->node = node_for(&analysis->module, word)))
        return;
    declaration->node->is_variable = declaration->is_variable;
    declaration->node->is_function = declaration->is_function;
    analysis->has_variables |= declaration->is_variable;
}

static kiln_status read_module(struct analysis *analysis, const char *ptx)
{
    struct ptx_declaration declaration = {0};
    const char *before = ptx; /* the end of the word before this one */
    for (struct ptx_scan scan = {.at = ptx}; ptx_next(&scan); before = scan.at) {
        struct node *node = declaration.node;
        if (!node) {
            read_head(analysis, &scan, &declaration);
        } else if (node->is_variable && ptx_word_is(&scan, ";")) {
            read_initialiser(analysis, node, (struct ptx_text){node->name.end, scan.word});
            declaration = (struct ptx_declaration){0};
        } else if (node->is_function && (ptx_word_is(&scan, ";") || ptx_word_is(&scan, "}"))) {
            TRY(read_function(analysis, node->name, declaration.is_kernel, (struct ptx_text){before, scan.word}));
            declaration = (struct ptx_declaration){0};
        }
    }
    buffer_printf(analysis->notes, USES_PREFIX "%c%s%c", '\0', buffer_text(&analysis->common), '\0');
    TRY(buffer_status(&analysis->common));
    return buffer_status(analysis->notes);
}

kiln_status uses_find(const char *ptx, bool is_relocatable, struct buffer *notes)
{
    struct analysis analysis = {.is_relocatable = is_relocatable, .notes = notes};
    kiln_status status = read_module(&analysis, ptx), finished = graph_finish(&analysis.module);
    buffer_free(&analysis.common);
    return status == KILN_OK ? finished : status;
}
