#include "compile/cubin_calls.h"

#include "compile/graph.h"
#include "compile/instructions.h"
#include "image/code_spots.h"
#include "image/cubin_info.h"
#include "image/globals.h"

/* The marks are the KERNEL_ flags of all that a function reaches, and then those of the part that is not seen. */
enum {
    TAKES = KERNEL_STORES_CODE | KERNEL_LENDS,
    CALLS = KERNEL_CALLS_GIVEN_CODE,
    POINTS = KERNEL_POINTS_TO_CONSTANT,
    UNSEEN_SHIFT = 8,
    REACHED = TAKES | CALLS | POINTS,
    EVERY_MARK = REACHED | REACHED << UNSEEN_SHIFT,
};

struct cubin_reading {
    struct elf elf;
    const struct ptx_module *seen;
    bool is_link; /* that is being made, and not code from an older bundle */
    struct graph graph;
    struct node taken;     /* calls every function whose address is taken */
    unsigned common_marks; /* of every function */
    bool has_indirect_call;
};

static struct node *node_at(struct cubin_reading *reading, size_t index, const char *kind)
{
    return graph_node(&reading->graph, index, (struct ptx_text){kind, kind + strlen(kind)});
}

static struct node *symbol_node(struct cubin_reading *reading, size_t index)
{
    return node_at(reading, index, "symbol");
}

static struct node *section_node(struct cubin_reading *reading, size_t index)
{
    return node_at(reading, index, "section");
}

static bool is_seen(const struct cubin_reading *reading, const char *name)
{
    const struct ptx_symbol *symbol = ptx_module_find(reading->seen, (struct ptx_text){name, name + strlen(name)});
    return symbol && (symbol->body.at || symbol->holds_code);
}

/* No PTX shows what becomes of the address of a function that is not seen, or of one from such a table. */
static unsigned taking_of(const struct cubin_reading *reading, const char *name)
{
    return is_seen(reading, name) ? TAKES : TAKES | TAKES << UNSEEN_SHIFT;
}

/* ---- Code that was linked, or compiled for a debugger, has a graph of its calls ---- */

/* The section is pairs of numbers. A pair of 0 and one of these starts a list, and each other starts with a symbol. */
enum { LIST_OF_CALLS = -1, LIST_OF_TAKEN = -2, LIST_OF_INDIRECT_CALLERS = -3, LIST_OF_TAKINGS = -4 };

/* A kernel's address, which a launch takes, does not count. */
static bool is_function(const struct cubin_reading *reading, size_t index)
{
    Elf64_Sym symbol;
    const char *name;
    return elf_symbol(&reading->elf, index, &symbol, &name) && symbol_is_function(&symbol);
}

static void read_call_graph(struct cubin_reading *reading)
{
    struct graph *graph = &reading->graph;
    struct reader section = cubin_info_open(&reading->elf, ".nv.callgraph");
    for (int32_t list = 0; section.size > 0 && !section.failed;) {
        uint32_t first = reader_u32(&section), second = reader_u32(&section);
        struct node *function = symbol_node(reading, first);
        if (first == 0) {
            list = (int32_t)second;
        } else if (list == LIST_OF_CALLS) {
            graph_connect(graph, function, symbol_node(reading, second), EVERY_MARK);
        } else if (list == LIST_OF_TAKEN && is_function(reading, first)) {
            graph_connect(graph, &reading->taken, function, EVERY_MARK);
        } else if (list == LIST_OF_INDIRECT_CALLERS) {
            graph_connect(graph, function, &reading->taken, EVERY_MARK);
            graph_mark(graph, function, CALLS);
        } else if (list == LIST_OF_TAKINGS && is_function(reading, second)) {
            graph_mark(graph, function, TAKES);
        } else if (list == LIST_OF_TAKINGS) {
            graph_connect(graph, function, symbol_node(reading, second), POINTS | POINTS << UNSEEN_SHIFT);
        }
    }
}

bool cubin_calls_use_addresses(const void *cubin, size_t size)
{
    struct elf elf;
    struct reader section = elf_open(&elf, cubin, size) ? cubin_info_open(&elf, ".nv.callgraph") : (struct reader){0};
    for (int32_t list = 0; section.size > 0 && !section.failed;) {
        uint32_t first = reader_u32(&section), second = reader_u32(&section);
        list = first == 0 ? (int32_t)second : list;
        if (first != 0 && list != LIST_OF_CALLS)
            return true;
    }
    return false;
}

/* That graph leaves out what a function takes from another fragment's table. No relocation tells who reads a
 * __constant__, so any function may. */
static kiln_status mark_tables(struct cubin_reading *reading)
{
    struct buffer spots = {0};
    Elf64_Sym symbol;
    const char *name;
    kiln_status status = code_spots_find(&reading->elf, &spots);
    for (size_t i = 0; status == KILN_OK && spots.size > 0 && elf_symbol(&reading->elf, i, &symbol, &name); i++) {
        struct symbol_place place = symbol_place_in(&reading->elf, &symbol);
        if (!name || !symbol_is_variable(&symbol) || !code_spots_within(&spots, &place))
            continue;
        unsigned marks = taking_of(reading, name);
        graph_mark(&reading->graph, symbol_node(reading, i), marks);
        reading->common_marks |= place.is_constant ? marks : 0;
    }
    buffer_free(&spots);
    return status;
}

static void follow_relocations(struct cubin_reading *reading, const Elf64_Shdr *section)
{
    Elf64_Rel relocation;
    Elf64_Sym symbol;
    const char *name;
    for (size_t i = 0; elf_relocation(&reading->elf, section, i, &relocation); i++)
        if (elf_symbol(&reading->elf, ELF64_R_SYM(relocation.r_info), &symbol, &name) && symbol_is_variable(&symbol))
            graph_connect(&reading->graph, section_node(reading, section->sh_info),
                          symbol_node(reading, ELF64_R_SYM(relocation.r_info)), EVERY_MARK);
}

/* ---- Other code has each kernel's functions in the kernel's own section ---- */

/* Such a function is named "$KERNEL$FUNCTION". It is there because the kernel calls it or takes its address, and
 * nothing tells which. */
static bool is_copy_in_kernel(const Elf64_Sym *symbol, const char *name)
{
    return symbol_is_function(symbol) && name[0] == '$' && !strstr(name, "$__");
}

static void read_sections(struct cubin_reading *reading)
{
    Elf64_Shdr section;
    const char *name;
    for (size_t i = 0; (name = elf_section(&reading->elf, i, &section)); i++) {
        bool is_code = string_starts_with(name, ".text.");
        if (is_code && reading->is_link && instructions_point_to_constant(&reading->elf, &section))
            graph_mark(&reading->graph, section_node(reading, i), POINTS);
        if (is_code && instructions_call_through_address(&reading->elf, &section)) {
            graph_mark(&reading->graph, section_node(reading, i), CALLS);
            reading->has_indirect_call = true;
        } else if (string_starts_with(name, ".rel.text.") || string_starts_with(name, ".rela.text.")) {
            follow_relocations(reading, &section);
        }
    }
}

/* Where no kernel calls through an address, the functions of a virtual table may be left out. Nothing then tells which
 * kernel makes the objects. */
static void mark_virtual_tables(struct cubin_reading *reading)
{
    Elf64_Sym symbol;
    const char *name;
    for (size_t i = 0; !reading->has_indirect_call && elf_symbol(&reading->elf, i, &symbol, &name); i++)
        if (name && symbol_is_virtual_table(name) && symbol_is_variable(&symbol) && !is_seen(reading, name) &&
            !(symbol_node(reading, i)->marks & TAKES))
            reading->common_marks |= TAKES << UNSEEN_SHIFT;
}

/* ---- Pointers to a __constant__ ---- */

/* Any function that is not seen may find one in a __constant__ that starts with it. */
static unsigned finding_of_pointers(const struct ptx_module *seen)
{
    for (const struct ptx_symbol *each = seen->symbols; each; each = each->hh.next)
        if (each->is_constant && each->points_to_constant)
            return POINTS;
    return 0;
}

/* ---- The whole ---- */

static void join_sections(struct cubin_reading *reading)
{
    Elf64_Sym symbol;
    const char *name;
    for (size_t i = 0; elf_symbol(&reading->elf, i, &symbol, &name); i++) {
        if (!name || !(symbol_is_function(&symbol) || symbol_is_kernel(&symbol)))
            continue;
        struct node *section = section_node(reading, symbol.st_shndx);
        graph_connect(&reading->graph, symbol_node(reading, i), section, EVERY_MARK);
        if (is_copy_in_kernel(&symbol, name))
            graph_mark(&reading->graph, section, taking_of(reading, strrchr(name, '$') + 1));
    }
}

/* Nor is it seen what such a function does with those that it calls. */
static void mark_unseen(struct cubin_reading *reading)
{
    Elf64_Sym symbol;
    const char *name;
    unsigned finds = finding_of_pointers(reading->seen);
    graph_spread(&reading->graph);
    for (size_t i = 0; elf_symbol(&reading->elf, i, &symbol, &name); i++) {
        if (!name || ELF64_ST_TYPE(symbol.st_info) != STT_FUNC || is_seen(reading, name))
            continue;
        struct node *function = symbol_node(reading, i);
        /* It may take an address in order to compare it. */
        unsigned compares = reading->is_link && (function->marks & TAKES) ? CALLS : 0;
        graph_mark(&reading->graph, function, ((function->marks & REACHED) | finds | compares) << UNSEEN_SHIFT);
    }
    graph_spread(&reading->graph);
}

static void write_notes(struct cubin_reading *reading, struct buffer *notes)
{
    Elf64_Sym symbol;
    const char *name;
    for (size_t i = 0; elf_symbol(&reading->elf, i, &symbol, &name); i++) {
        if (!name || !symbol_is_kernel(&symbol))
            continue;
        unsigned traits = (symbol_node(reading, i)->marks | reading->common_marks) >> UNSEEN_SHIFT & REACHED;
        traits |= reading->is_link && !is_seen(reading, name) ? KERNEL_CALLS_OUT : 0;
        if (traits)
            buffer_printf(notes, USES_PREFIX "%s%c%c" TRAITS_SYMBOL " %c", name, '\0', '0' + traits, '\0');
    }
}

kiln_status cubin_calls_note(const void *cubin, size_t size, const struct ptx_module *seen_or_null,
                             struct buffer *notes)
{
    const struct ptx_module nothing = {0};
    struct cubin_reading reading = {.seen = seen_or_null ? seen_or_null : &nothing, .is_link = seen_or_null != NULL};
    if (!elf_open(&reading.elf, cubin, size))
        return KILN_OK;
    kiln_status status = mark_tables(&reading);
    read_call_graph(&reading);
    read_sections(&reading);
    mark_virtual_tables(&reading);
    join_sections(&reading);
    mark_unseen(&reading);
    write_notes(&reading, notes);
    TRY(graph_finish(&reading.graph));
    return status == KILN_OK ? buffer_status(notes) : status;
}
