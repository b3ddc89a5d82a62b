#include "image/equivalent.h"

#include "base/table.h"
#include "image/demangle.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>

/* How much a form leaves out. Each includes those before it. */
enum leeway { EXACT, ANY_NUMBER, ANY_LONG, ANY_VERSION };

enum { IS_INT = 1, IS_UNSIGNED = 2, IS_SIGNED = 4, IS_CHAR = 8, IS_SHORT = 16, IS_LONG = 32, IS_LONG_LONG = 64 };

static const struct {
    const char *word;
    unsigned traits;
} integers[] = {
    {"int", IS_INT},
    {"unsigned", IS_UNSIGNED},
    {"signed", IS_SIGNED},
    {"char", IS_CHAR},
    {"short", IS_SHORT},
    {"long", IS_LONG},
    {"int8_t", IS_SIGNED | IS_CHAR},
    {"uint8_t", IS_UNSIGNED | IS_CHAR},
    {"int16_t", IS_SHORT},
    {"uint16_t", IS_UNSIGNED | IS_SHORT},
    {"int32_t", IS_INT},
    {"uint32_t", IS_UNSIGNED},
    {"int64_t", IS_LONG},
    {"uint64_t", IS_UNSIGNED | IS_LONG},
    {"ptrdiff_t", IS_LONG},
    {"size_t", IS_UNSIGNED | IS_LONG},
    {"intptr_t", IS_LONG},
    {"uintptr_t", IS_UNSIGNED | IS_LONG},
};

static const char *const typedefs[][2] = {
    {"half", "__half"}, {"half2", "__half2"}, {"nv_bfloat16", "__nv_bfloat16"}, {"nv_bfloat162", "__nv_bfloat162"}};

/* Those of libcu++ and libstdc++, of CUB and Thrust, and the usual ones. */
static const char *const versions[] = {"__[0-9]*",         "__cxx11", "_V_[0-9]*",
                                       "[A-Z]*_[0-9]*_NS", "v[0-9]",  "v[0-9][0-9_]*"};

/* A form is a name's tokens, each followed by a space. */
struct form {
    struct buffer *out;
    enum leeway leeway;
    unsigned integer; /* the traits of a type whose words are being read */
    uint64_t consts;  /* a bit for each depth of <>, the lowest for this one: a const waits for the end of its type */
};

static size_t word_size(const char *text)
{
    return strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_$");
}

static bool is_word(const char *text, size_t size, const char *word)
{
    return size == strlen(word) && memcmp(text, word, size) == 0;
}

static unsigned integer_traits(const char *text)
{
    for (size_t i = 0, size = word_size(text); i < COUNT_OF(integers); i++)
        if (is_word(text, size, integers[i].word))
            return integers[i].traits;
    return 0;
}

static bool is_version(const char *text, size_t size)
{
    char word[128];
    snprintf(word, sizeof word, "%.*s", (int)size, text);
    for (size_t i = 0; i < COUNT_OF(versions); i++)
        if (string_starts_with(text + size, "::") && fnmatch(versions[i], word, 0) == 0)
            return true;
    return false;
}

static void end_integer(struct form *form)
{
    unsigned idle = IS_INT | (form->integer & IS_CHAR ? 0 : IS_SIGNED) | (form->leeway >= ANY_LONG ? IS_LONG_LONG : 0);
    if (form->integer)
        buffer_printf(form->out, "int:%x ", form->integer & ~idle);
    form->integer = 0;
}

/* Each of these reads one token, or more, and gives what follows. */

static const char *add_number(struct form *form, const char *text)
{
    char *suffix;
    const char *end = text + word_size(text);
    buffer_printf(form->out, "%llu", strtoull(text, &suffix, 0));
    for (; suffix < end; suffix++)
        if (form->leeway < ANY_NUMBER || !strchr("uUlL", *suffix))
            buffer_printf(form->out, "%c", *suffix | ('a' ^ 'A'));
    buffer_append(form->out, " ", 1);
    return end;
}

static const char *add_word(struct form *form, const char *text)
{
    size_t size = word_size(text);
    const char *end = text + size, *word = NULL;
    unsigned traits = integer_traits(text);
    if (traits) {
        form->integer |= traits | (form->integer & traits & IS_LONG ? IS_LONG_LONG : 0);
        return end;
    }
    if (is_word(text, size, "const")) {
        form->consts |= 1;
        return end;
    }
    size_t scope = string_starts_with(text, "std::") ? 5 : string_starts_with(text, "cuda::std::") ? 11 : 0;
    if (scope && integer_traits(text + scope))
        return text + scope;
    if (form->leeway >= ANY_VERSION && is_version(text, size))
        return end + 2;

    for (size_t i = 0; i < COUNT_OF(typedefs); i++)
        word = is_word(text, size, typedefs[i][0]) ? typedefs[i][1] : word;
    if (form->leeway >= ANY_NUMBER)
        word = is_word(text, size, "true") ? "1" : is_word(text, size, "false") ? "0" : word;
    end_integer(form);
    buffer_printf(form->out, "%.*s ", (int)(word ? strlen(word) : size), word ? word : text);
    return end;
}

static const char *add_mark(struct form *form, const char *text, const char *start)
{
    /* The demangler writes an enumerator, a char or a short as a number with a cast. */
    const char *close = *text == '(' && form->leeway >= ANY_NUMBER ? strchr(text, ')') : NULL;
    if (close && close[1] && strchr("-0123456789", close[1]))
        return close + 1;
    if (text[0] == '\'' && text[1] && text[2] == '\'') {
        buffer_printf(form->out, form->leeway >= ANY_NUMBER ? "%d " : "'%d' ", text[1]);
        return text + 3;
    }
    if (string_starts_with(text, "::") && (text == start || strchr("<, &", text[-1])))
        return text + 2;

    end_integer(form);
    if ((form->consts & 1) && !strchr("<:", *text)) {
        buffer_printf(form->out, "const ");
        form->consts ^= 1;
    }
    form->consts = *text == '<' ? form->consts << 1 : *text == '>' ? form->consts >> 1 : form->consts;
    buffer_printf(form->out, "%c ", *text);
    return text + 1;
}

static void form_of_name(const char *name, enum leeway leeway, struct buffer *out)
{
    struct form form = {.out = out, .leeway = leeway};
    for (const char *at = name; *(at += strspn(at, " "));)
        at = *at >= '0' && *at <= '9' ? add_number(&form, at)
             : word_size(at)          ? add_word(&form, at)
                                      : add_mark(&form, at, name);
    end_integer(&form);
}

static void form_of_symbol(const char *symbol, enum leeway leeway, struct buffer *out)
{
    struct buffer name = {0};
    if (demangle_name(symbol, &name))
        form_of_name(buffer_text(&name), leeway, out);
    out->failed |= name.failed;
    buffer_free(&name);
}

kiln_status equivalents_create(const struct symbol_table *table, struct equivalents **out)
{
    struct equivalents *index = calloc(1, sizeof *index);
    if (!index)
        return FAIL_NO_MEMORY();
    FOR_EACH_SYMBOL (table, symbol, qualified) {
        form_of_symbol(symbol, ANY_VERSION, &index->forms);
        buffer_append(&index->forms, "", 1);
    }
    const char *form = buffer_text(&index->forms);
    FOR_EACH_SYMBOL (table, symbol, qualified) {
        if (index->forms.failed)
            break;
        name_table_add(&index->by_form, form, symbol);
        form += strlen(form) + 1;
    }
    kiln_status status = index->forms.failed ? FAIL_NO_MEMORY() : name_table_sort(&index->by_form);
    if (status == KILN_OK)
        *out = index;
    else
        equivalents_free(index);
    return status;
}

void equivalents_free(struct equivalents *index_or_null)
{
    if (!index_or_null)
        return;
    buffer_free(&index_or_null->forms);
    buffer_free(&index_or_null->by_form.pairs);
    free(index_or_null);
}

kiln_status equivalents_find(const struct equivalents *index, const char *name, struct buffer *symbols)
{
    struct buffer wanted = {0}, form = {0};
    const struct name_pair *candidates = NULL;
    form_of_name(name, ANY_VERSION, &wanted);
    size_t count = wanted.size ? name_table_find(&index->by_form, wanted.data, &candidates) : 0;
    for (enum leeway leeway = EXACT; leeway <= ANY_VERSION && symbols->size == 0; leeway++) {
        buffer_truncate(&wanted, 0);
        form_of_name(name, leeway < ANY_VERSION ? leeway : ANY_LONG, &wanted); /* a version that it names counts */
        for (size_t i = 0; i < count; i++) {
            buffer_truncate(&form, 0);
            form_of_symbol(candidates[i].value, leeway, &form);
            if (strcmp(buffer_text(&form), buffer_text(&wanted)) == 0)
                buffer_append(symbols, &candidates[i].value, sizeof candidates[i].value);
        }
    }
    symbols->failed |= wanted.failed || form.failed;
    buffer_free(&wanted);
    buffer_free(&form);
    return buffer_status(symbols);
}

static bool fits(const char *name, const char *symbol, enum leeway leeway)
{
    struct buffer wanted = {0}, form = {0};
    form_of_name(name, leeway, &wanted);
    form_of_symbol(symbol, leeway, &form);
    bool is_equal = strcmp(buffer_text(&form), buffer_text(&wanted)) == 0;
    buffer_free(&wanted);
    buffer_free(&form);
    return is_equal;
}

bool equivalents_differ_in_longs(const char *name, const char *symbol)
{
    return fits(name, symbol, ANY_LONG) && !fits(name, symbol, ANY_NUMBER);
}
