#include "nvcc/spelling.h"

#include "base/table.h"
#include "text/kernel_name.h"
#include "text/lexer.h"
#include "text/word_list.h"

#include <stdio.h>

/* ---- Integer types ---- */

bool integer_words_add(struct integer_words *words, const char *word, size_t size)
{
    if (!word_list_has("signed unsigned char short int long ", word, size))
        return false;
    words->has_any = true;
    words->longs += word[0] == 'l' && words->longs < 2;
    words->is_unsigned |= word[0] == 'u';
    words->is_signed |= word[0] == 's' && word[1] == 'i';
    words->is_short |= word[0] == 's' && word[1] == 'h';
    words->is_char |= word[0] == 'c';
    return true;
}

const char *integer_words_spell(struct integer_words words)
{
    static const char *const spellings[] = {"unsigned int", "unsigned long", "unsigned long long", "unsigned short",
                                            "unsigned char"};
    const char *spelling = spellings[words.is_char ? 4 : words.is_short ? 3 : words.longs];
    if (!words.has_any)
        return NULL;
    return words.is_unsigned                  ? spelling
           : words.is_char && words.is_signed ? "signed char"
                                              : spelling + strlen("unsigned ");
}

/* ---- The types that depend on the program ---- */

#define IN_BOTH(name, type)                                                                                            \
    {                                                                                                                  \
        name, type, type                                                                                               \
    }
#define SIGNED_64(name)                                                                                                \
    {                                                                                                                  \
        name, "long", "long long"                                                                                      \
    }
#define UNSIGNED_64(name)                                                                                              \
    {                                                                                                                  \
        name, "unsigned long", "unsigned long long"                                                                    \
    }

/* clang-format off */
const struct type_alias type_aliases[] = {
    IN_BOTH("int8_t", "signed char"), IN_BOTH("uint8_t", "unsigned char"),
    IN_BOTH("int16_t", "short"), IN_BOTH("uint16_t", "unsigned short"),
    IN_BOTH("int32_t", "int"), IN_BOTH("uint32_t", "unsigned int"),
    SIGNED_64("int64_t"), UNSIGNED_64("uint64_t"), SIGNED_64("intptr_t"), UNSIGNED_64("uintptr_t"),
    SIGNED_64("intmax_t"), UNSIGNED_64("uintmax_t"),
    IN_BOTH("ptrdiff_t", "long"), IN_BOTH("size_t", "unsigned long"), IN_BOTH("ssize_t", "long"),
    IN_BOTH("ushort", "unsigned short"), IN_BOTH("uint", "unsigned int"), IN_BOTH("ulong", "unsigned long"),
    IN_BOTH("half", "__half"), IN_BOTH("half2", "__half2"),
    IN_BOTH("nv_bfloat16", "__nv_bfloat16"), IN_BOTH("nv_bfloat162", "__nv_bfloat162"),

    IN_BOTH("kiln::int8", "signed char"), SIGNED_64("kiln::int64"), UNSIGNED_64("kiln::uint64"),
    IN_BOTH("kiln::size", "unsigned long"),
    IN_BOTH("kiln::float16", "__half"), IN_BOTH("kiln::bfloat16", "__nv_bfloat16"),
    IN_BOTH("kiln::float8_e4m3fn", "__nv_fp8_e4m3"), IN_BOTH("kiln::float8_e5m2", "__nv_fp8_e5m2"),
    IN_BOTH("kiln::float8_e8m0fnu", "__nv_fp8_e8m0"),
    IN_BOTH("kiln::complex32", "cuda::std::complex<__half>"), IN_BOTH("kiln::complex64", "cuda::std::complex<float>"),
    IN_BOTH("kiln::complex128", "cuda::std::complex<double>"),
};
/* clang-format on */

int type_alias_find(const char *name, size_t size)
{
    for (int i = 0; i < TYPE_ALIAS_COUNT; i++)
        if (strncmp(type_aliases[i].name, name, size) == 0 && !type_aliases[i].name[size])
            return i;
    return -1;
}

const char *integer_of_host(const char *name)
{
    int index = type_alias_find(name, strlen(name));
    return index >= 0 && type_aliases[index].for_nvcc[0] != '_' ? type_aliases[index].for_nvcc : NULL;
}

void own_types_init(struct own_types *types, bool as_nvcc)
{
    *types = (struct own_types){0};
    for (size_t i = 0; i < TYPE_ALIAS_COUNT; i++)
        snprintf(types->of[i].spelling, MAX_TYPE_SPELLING, "%s",
                 as_nvcc ? type_aliases[i].for_nvcc : type_aliases[i].for_nvrtc);
}

/* ---- Names ---- */

/* A name with its scopes, or else one token. */
static struct token qualified_at(const char *position)
{
    struct token first = token_at(position), last = first;
    if (string_starts_with(first.start, "::"))
        last = token_at(first.start + 2);
    while (last.kind == TOKEN_WORD && string_starts_with(last.end, "::") && token_at(last.end + 2).kind == TOKEN_WORD)
        last = token_at(last.end + 2);
    return last.kind == TOKEN_WORD ? (struct token){TOKEN_WORD, first.start, last.end} : first;
}

/* *has_scope says that it was reached through a namespace of the standard library. */
static int alias_at(struct token name, const char *whole, bool *has_scope)
{
    static const char *const scopes[] = {"::", "cuda::std::", "std::"};
    const char *start = name.start;
    if (name.kind != TOKEN_WORD || start == whole || strchr(">).", start[-1]) || *name.end == '<')
        return -1;
    *has_scope = false;
    for (size_t i = 0; i < COUNT_OF(scopes); i++) {
        *has_scope |= i > 0 && string_starts_with(start, scopes[i]);
        start += string_starts_with(start, scopes[i]) ? strlen(scopes[i]) : 0;
    }
    return start < name.end ? type_alias_find(start, (size_t)(name.end - start)) : -1;
}

bool spelling_needs_types(const char *name)
{
    bool has_scope;
    for (struct token token = qualified_at(name); token.kind != TOKEN_END; token = qualified_at(token.end))
        if (alias_at(token, name, &has_scope) >= 0)
            return true;
    return false;
}

/* Extends the token over an integer's keywords. Returns the type that it spells, or NULL to leave it. */
static const char *spell_type(struct token *token, const char *name, const struct own_types *types, kiln_status *status)
{
    struct integer_words words = {0};
    bool has_scope;
    for (struct token next = *token;
         next.kind == TOKEN_WORD && integer_words_add(&words, next.start, (size_t)(next.end - next.start));
         next = token_after(next))
        token->end = next.end;
    if (words.has_any)
        return token_after(*token).kind == TOKEN_WORD && !token_is(token_after(*token), "const")
                   ? NULL
                   : integer_words_spell(words);
    int index = alias_at(*token, name, &has_scope);
    const struct own_type *own = index >= 0 ? &types->of[index] : NULL;
    if (own && own->is_refused)
        *status = FAIL(KILN_ERROR_INVALID,
                       "kiln cannot choose a type for %s in %s, since the program tells %s from other types. Give the "
                       "type as C++ in its place, such as \"%s\"",
                       type_aliases[index].name + strlen("kiln::"), name, own->spelling, type_aliases[index].for_nvcc);
    /* A program's own int64_t is not std's. */
    if (!own || !own->spelling[0] ||
        (has_scope && strcmp(own->spelling, type_aliases[index].for_nvcc) != 0 &&
         strcmp(own->spelling, type_aliases[index].for_nvrtc) != 0))
        return NULL;
    return own->spelling;
}

kiln_status spelling_resolve(const char *name, const struct own_types *types, struct buffer *out)
{
    struct buffer text = {0};
    const char *done = name;
    kiln_status status = KILN_OK;
    for (struct token token = qualified_at(name); token.kind != TOKEN_END && status == KILN_OK;
         token = qualified_at(token.end)) {
        const char *type = spell_type(&token, name, types, &status);
        /* A cast such as unsigned(1) takes only one word. */
        if (type && !(strchr(type, ' ') && *token.end && strchr("({", *token.end) && token.end[1] != '*')) {
            buffer_printf(&text, "%.*s%s", (int)(token.start - done), done, type);
            done = token.end;
        }
    }
    buffer_printf(&text, "%s", done);
    status = status == KILN_OK ? buffer_status(&text) : status;
    status = status == KILN_OK ? kernel_name_expression(text.data, out) : status;
    buffer_free(&text);
    return status;
}
