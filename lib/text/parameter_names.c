#include "text/parameter_names.h"

#include "base/table.h"
#include "text/declarations.h"
#include "text/word_list.h"

struct definition {
    size_t text, count; /* the count is SIZE_MAX if the list cannot be read */
    const char *names;
    size_t size;
    struct definition *prev, *next;
};

struct named_kernel {
    struct definition *definitions; /* in the order of the texts */
    UT_hash_handle hh;
};

struct macro_name {
    UT_hash_handle hh;
};

static size_t size_of(struct token token)
{
    return (size_t)(token.end - token.start);
}

static bool is_one_of(struct token token, const char *list)
{
    return word_list_has(list, token.start, size_of(token));
}

static struct macro_name *find_macros(const char *text, struct arena *scratch)
{
    struct macro_name *macros = NULL, *macro;
    for (const char *at = text; (at = strstr(at, "define")); at++) {
        struct token name = token_at(at + strlen("define"));
        HASH_FIND(hh, macros, name.start, size_of(name), macro);
        if (macro || name.kind != TOKEN_WORD || !(macro = arena_allocate(scratch, sizeof *macro)))
            continue;
        HASH_ADD_KEYPTR(hh, macros, name.start, size_of(name), macro);
        scratch->failed |= !HASH_ADDED(macro);
    }
    return macros;
}

/* Reads one parameter up to its comma or parenthesis, which it leaves in *token. The name is a word that ends the
 * declarator and follows a type. False for a pack, and where a directive chooses among parameters. */
static bool read_parameter(struct token *token, struct token *name)
{
    static const char qualifiers[] = "const volatile struct class union enum typename ";
    static const char types[] = "bool char short int long float double signed unsigned ";
    bool has_type = false, after_scope = false, ended = false;
    int depth = 0, angles = 0;
    *name = (struct token){TOKEN_END, "", ""};
    for (; depth > 0 || !(token_is(*token, ")") || (angles == 0 && token_is(*token, ",")));
         *token = token_after(*token)) {
        if (token->kind == TOKEN_END || token_is(*token, "#") || string_starts_with(token->start, "..."))
            return false;
        ended |= depth == 0 && angles == 0 && (token_is(*token, "=") || (has_type && token_is(*token, "[")));
        if (!ended && token->kind != TOKEN_NEWLINE) {
            bool is_word = token->kind == TOKEN_WORD && depth == 0 && angles == 0 && !is_one_of(*token, qualifiers);
            bool is_reserved = string_starts_with(token->start, "__");
            bool is_name = is_word && has_type && !after_scope && !is_reserved && !is_one_of(*token, types);
            *name = is_name ? *token : (struct token){TOKEN_END, "", ""};
            has_type |= is_word && !token_is(*token, "__grid_constant__");
            after_scope = token_is(*token, ":");
            angles += depth == 0 ? token_is(*token, "<") - token_is(*token, ">") : 0;
        }
        depth += (token_is(*token, "(") || token_is(*token, "{")) - (token_is(*token, ")") || token_is(*token, "}"));
    }
    return true;
}

/* SIZE_MAX if the list cannot be read. */
static size_t read_names(const struct macro_name *macros, struct token kernel, struct buffer *out)
{
    struct token token = code_at(kernel.end), name;
    const struct macro_name *macro;
    size_t count = 0;
    for (; !token_is(token, ")"); count++) {
        token = token_after(token);
        if (!read_parameter(&token, &name))
            return SIZE_MAX;
        HASH_FIND(hh, macros, name.start, size_of(name), macro);
        buffer_append(out, name.start, name.kind == TOKEN_WORD && !macro ? size_of(name) : 0);
        buffer_append(out, "", 1);
    }
    return count;
}

static void add_definition(struct parameter_names *names, const char *name_or_null, const struct definition *found)
{
    struct definition *definition = name_or_null ? arena_copy(&names->arena, found, sizeof *found) : NULL;
    struct named_kernel *kernel;
    if (!definition)
        return;
    HASH_FIND_STR(names->kernels, name_or_null, kernel);
    if (!kernel && (kernel = arena_allocate(&names->arena, sizeof *kernel))) {
        HASH_ADD_KEYPTR(hh, names->kernels, name_or_null, strlen(name_or_null), kernel);
        names->arena.failed |= !HASH_ADDED(kernel);
    }
    if (kernel)
        DL_APPEND(kernel->definitions, definition);
}

kiln_status parameter_names_add(struct parameter_names *names, const char *text)
{
    if (!strstr(text, "__global__"))
        return KILN_OK;
    struct arena scratch = {0};
    struct kernel_scan scan = {.at = text};
    struct macro_name *macros = find_macros(text, &scratch);
    while (kernel_scan_next(&scan)) {
        struct buffer list = {0};
        struct definition found = {.text = names->text_count, .count = read_names(macros, scan.name, &list)};
        found.size = list.size;
        found.names = arena_take(&names->arena, &list);
        const char *name =
            arena_printf(&names->arena, "%s%.*s", buffer_text(&scan.scope), (int)size_of(scan.name), scan.name.start);
        add_definition(names, name, &found);
        /* An extern "C" kernel's name has no scope. */
        if (name && scan.scope.size > 0)
            add_definition(names, name + scan.scope.size, &found);
    }
    names->text_count++;
    names->arena.failed |= scratch.failed || scan.scope.failed;
    HASH_CLEAR(hh, macros);
    arena_free(&scratch);
    buffer_free(&scan.scope);
    return arena_status(&names->arena);
}

const char *parameter_names_find(const struct parameter_names *names, const char *kernel, size_t count)
{
    const struct named_kernel *found;
    HASH_FIND_STR(names->kernels, kernel, found);
    for (const struct definition *each = found && count > 0 ? found->definitions : NULL; each;) {
        const struct definition *first = NULL;
        bool agree = true;
        /* Overloads, or the arms of an #if, may name them otherwise. */
        for (size_t text = each->text; each && each->text == text; each = each->next) {
            first = !first && each->count == count ? each : first;
            agree &=
                each->count != SIZE_MAX &&
                (each->count != count || (each->size == first->size && !memcmp(each->names, first->names, each->size)));
        }
        if (first && agree)
            return first->names;
    }
    return NULL;
}

void parameter_names_free(struct parameter_names *names)
{
    HASH_CLEAR(hh, names->kernels);
    arena_free(&names->arena);
}
