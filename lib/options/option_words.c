#include "options/option_words.h"

#include <string.h>

static const char *skip_space(const char *at)
{
    return at + strspn(at, OPTION_SPACE);
}

static bool is_letter(char c)
{
    return (unsigned char)((c | 0x20) - 'a') < 26;
}

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static bool is_one_of(char c, const char *set)
{
    return c && strchr(set, c);
}

size_t option_identifier_size(const char *text)
{
    size_t size = 0;
    while (is_letter(text[size]) || text[size] == '_' || (size > 0 && is_digit(text[size])))
        size++;
    return size;
}

/* The quote that closes the one at this position; or the position itself, if it opens nothing. */
static const char *skip_quoted(const char *at)
{
    const char *close = at;
    if (*at == '"' || *at == '\'')
        for (close++; *close && *close != *at; close++)
            close += close[0] == '\\' && close[1];
    return *close ? close : at;
}

/* As strcspn, but a separator in quotes does not count. */
static size_t size_before(const char *text, const char *separators)
{
    const char *at = text;
    while (*at && !strchr(separators, *at))
        at = skip_quoted(at) + 1;
    return (size_t)(at - text);
}

static const char *end_of_word(const char *at)
{
    return at + size_before(at, OPTION_SPACE);
}

static int nesting(char c)
{
    return is_one_of(c, "([{") - is_one_of(c, ")]}");
}

const char *option_find_comma(const char *text)
{
    for (int depth = 0; *text && (*text != ',' || depth > 0); text = skip_quoted(text) + 1) {
        depth += nesting(*text);
        text += text[0] == '\\' && text[1] == ',';
    }
    return text;
}

char *option_unquote(char *value)
{
    size_t size = strlen(value);
    if (size < 3 || !strchr("\"'", value[0]) || strchr(value + 1, value[0]) != value + size - 1)
        return value;
    value[size - 1] = '\0';
    return value + 1;
}

static char *skip_separators(char *at)
{
    return at + strspn(at, "," OPTION_SPACE);
}

char *option_take_inner(char **list)
{
    char *first = skip_separators(*list), *end;
    for (char *close; is_one_of(*first, "\"'") && (close = strchr(first + 1, *first));
         first = skip_separators(first + 1))
        *close = ' ';
    *list = first;
    do {
        end = *list + size_before(*list, "," OPTION_SPACE);
        *list = skip_separators(end);
    } while (**list && (**list != '-' || is_digit((*list)[1])));
    *end = '\0';
    return *first ? first : NULL;
}

/* ---- Where a macro ends ---- */

/* The end of a word, whose brackets may hold spaces. NULL if one stays open, as each does in "-DOPEN=( -DCLOSE=)". */
static const char *end_of_brackets(const char *start)
{
    int depth = 0;
    const char *at = start;
    for (; *at && (depth > 0 || !strchr(OPTION_SPACE, *at)); at = skip_quoted(at) + 1) {
        if (strchr(OPTION_SPACE, *at) && strncmp(at + 1, "-D", 2) == 0 && at[3 + option_identifier_size(at + 3)] == '=')
            return NULL;
        depth += nesting(*at);
    }
    return depth > 0 ? NULL : at;
}

/* Whether a word such as "-c" or "-c*2" could be subtracted from what precedes it. "-o k.o" and "-std=c++17" cannot. */
static bool could_be_term(const char *word)
{
    if (word[0] != '-')
        return false;
    const char *after = word + 1 + option_identifier_size(word + 1), *next = skip_space(after);
    if (after == word + 1 || (after[0] == '=' && after[1] != '='))
        return false;
    if (after == next)
        return !is_one_of(word[1], "DILU") || !is_one_of(word[2], "/.\"'");
    return !option_identifier_size(next) && !is_digit(*next) && !is_one_of(*next, ".\"'") &&
           (*next != '/' || strchr("( \t\r\n", next[1 + strspn(next + 1, "0123456789")]));
}

static bool is_open_ended(const struct option_rule *rule)
{
    return !rule || rule->form == FORM_LIBRARY || rule->form == FORM_NUMBERED;
}

/* Whether a term makes no sense as an option, after a macro whose replacement starts at body. */
static bool must_be_term(const char *body, const char *word)
{
    size_t size;
    const struct option_rule *rule = option_rule_find(word, &size);
    const char *after = word + 1 + option_identifier_size(word + 1), *next = skip_space(after);
    if (after == next && *after)
        return after[0] == '=' || (!rule && after[0] != '-' && !is_one_of(word[1], "WX"));
    if (is_one_of(*next, "+*/%?:<>&|^") || (*next == '-' && !is_letter(next[1]) && next[1] != '-'))
        return true;
    return is_open_ended(rule) && !is_digit(*body) && body < word - 1;
}

/* A string that starts with the macro is one option for NVRTC, so a cut there is the more doubtful. */
static enum option_cut cut_after_macro(const char *body, const char *end, bool starts_string)
{
    size_t size;
    const char *word = skip_space(end);
    if (!could_be_term(word))
        return CUT_IS_PLAIN;
    const struct option_rule *rule = option_rule_find(word, &size);
    bool one_letter = option_identifier_size(word + 1) == 1;
    bool is_formula = body + strcspn(body, "+-*/%?") + 1 < end && !is_one_of(*body, "\"'-");
    bool plainly_an_option = size > strlen("-shared") || is_one_of(word[1], "OWXf") ||
                             (is_one_of(word[1], "DU") && word[2] >= 'A' && word[2] <= 'Z');
    if (rule && (is_open_ended(rule) || (starts_string && (one_letter || (is_formula && !plainly_an_option)))))
        return CUT_IS_DOUBTFUL;
    /* In a line for nvcc, as in "-O3 -DN=4 -g", no compiler would read on. */
    return rule && !starts_string && !is_formula ? CUT_IS_PLAIN : CUT_DEPENDS_ON_NAME;
}

/* ---- Where any value ends ---- */

/* Paths, macros and other tools' options may hold spaces, but must not swallow an option that kiln does not know. */
static bool continues_value(const struct option_rule *rule, const char *word)
{
    size_t size;
    if (!rule || !*word)
        return false;
    const struct option_rule *next = option_rule_find(word, &size);
    bool lacks_library = next && next->form == FORM_LIBRARY && size == 2 && !is_letter(*skip_space(word + 2));
    if (next && !lacks_library)
        return false;
    bool long_option = strncmp(word, "--", 2) == 0 && is_letter(word[2]);
    if (rule->form == FORM_ATTACHED || rule->action == OPTION_FORCED_INCLUDE)
        return !long_option && !(word[0] == '-' && is_letter(word[1]) && size > 2);
    if (rule->form == FORM_VALUE && rule->action == OPTION_IDLE)
        return word[0] != '-';
    return rule->action == OPTION_PASS || rule->action == OPTION_PTXAS ||
           (rule->action == OPTION_HOST_COMPILER && !long_option);
}

static const char *end_of_macro(const char *start, bool starts_string, struct option *option)
{
    const char *body = NULL, *end = start;
    bool may_close = true; /* saves searching the rest of the string again for each word */
    for (const char *word = start;; word = skip_space(end)) {
        if (word > start && !continues_value(option->rule, word) &&
            !(body && could_be_term(word) && must_be_term(body, word)))
            break;
        end = may_close ? end_of_brackets(word) : NULL;
        may_close = end != NULL;
        end = end ? end : end_of_word(word);
        const char *equals = body ? NULL : memchr(word, '=', (size_t)(end - word));
        body = equals ? equals + 1 : body;
    }
    option->cut = body ? cut_after_macro(body, end, starts_string) : CUT_IS_PLAIN;
    return end;
}

static const char *end_of_value(const char *start, bool starts_string, struct option *option)
{
    const char *end = end_of_word(start);
    while (continues_value(option->rule, skip_space(end)))
        end = end_of_word(skip_space(end));

    /* A shell makes one string of -Xptxas "-v -O0". Those levels are nvcc's too, which kiln drops. */
    const char *next = skip_space(end);
    if (option->rule && option->rule->action == OPTION_PTXAS && starts_string && strncmp(next, "-O", 2) == 0 &&
        is_one_of(next[2], "012"))
        option->cut = CUT_IS_DOUBTFUL;
    return end;
}

static void take_value(struct option_reader *reader, bool starts_string, struct option *option)
{
    const char *start = reader->at;
    starts_string |= start == skip_space(reader->string);
    reader->at = option->rule && option->rule->action == OPTION_MACRO ? end_of_macro(start, starts_string, option)
                                                                      : end_of_value(start, starts_string, option);
    option->value = arena_copy(reader->arena, start, (size_t)(reader->at - start));
    const char *next = skip_space(reader->at);
    if (option->cut != CUT_IS_PLAIN)
        option->next_word = arena_copy(reader->arena, next, (size_t)(end_of_word(next) - next));
}

bool option_reader_advance(struct option_reader *reader)
{
    while (!*(reader->at = skip_space(reader->at)) && reader->later_count > 0) {
        reader->at = reader->string = *reader->later++;
        reader->later_count--;
    }
    return *reader->at;
}

static bool expects_value(struct option_reader *reader, const struct option *option)
{
    const struct option_rule *rule = option->rule;
    if (rule && (rule->form == FORM_OPTIONAL || strcmp(option->name, "-l") == 0))
        return option_reader_advance(reader) && *reader->at != '-';
    return rule && (rule->form == FORM_VALUE || rule->form == FORM_ATTACHED);
}

kiln_status option_reader_take(struct option_reader *reader, struct option *option)
{
    size_t size;
    bool starts_string = reader->at == skip_space(reader->string);
    *option = (struct option){.rule = option_rule_find(reader->at, &size)};
    if (*reader->at != '-')
        return FAIL(KILN_ERROR_INVALID, "\"%.200s\" is not a compiler option: an option starts with a dash",
                    reader->at);
    option->name = arena_copy(reader->arena, reader->at, size);
    TRY(arena_status(reader->arena));
    reader->at += size;

    bool joined = *reader->at == '=', needs_value = expects_value(reader, option);
    reader->at += joined;
    if (needs_value && (joined ? strchr(OPTION_SPACE, *reader->at) != NULL : !option_reader_advance(reader)))
        return FAIL(KILN_ERROR_INVALID, "the option %s needs a value", option->name);
    if (joined || needs_value)
        take_value(reader, starts_string, option);
    return arena_status(reader->arena);
}
