#include "image/demangle.h"

#include <setjmp.h>
#include <stdlib.h>

/* The demangler keeps about 70 bytes on the stack for each character, and refuses more than this itself. */
enum { MAX_SYMBOL_SIZE = 1024, MAX_TEXT_SIZE = 1 << 16 };

/* GCC's demangler, which meson.build takes from libsupc++.a. It allocates nothing, and gives 0 on success. */
__attribute__((visibility("hidden"))) int gcc_demangle(const char *symbol, void (*put)(const char *, size_t, void *),
                                                       void *user);

struct sink {
    struct buffer *out;
    size_t size;
    jmp_buf too_long;
};

/* Back references let a short symbol double its text again and again. */
static void put(const char *text, size_t size, void *user)
{
    struct sink *sink = user;
    if ((sink->size += size) > MAX_TEXT_SIZE)
        longjmp(sink->too_long, 1);
    buffer_append(sink->out, text, size);
}

static bool run(const char *symbol, struct sink *sink)
{
    if (setjmp(sink->too_long))
        return false;
    return gcc_demangle(symbol, put, sink) == 0;
}

/* The mark is "__nv_static_", a length, and that many characters between two underscores. */
const char *symbol_without_file(const char *symbol)
{
    static const char mark[] = "__nv_static_";
    char *file;
    if (!string_starts_with(symbol, mark))
        return symbol;
    unsigned long size = strtoul(symbol + strlen(mark), &file, 10);
    return size < strlen(file) && strlen(file + size) > 2 ? file + size + 2 : symbol;
}

bool demangle(const char *symbol, struct buffer *out)
{
    size_t start = out->size;
    symbol = symbol_without_file(symbol);
    if (!string_starts_with(symbol, "_Z") || strlen(symbol) > MAX_SYMBOL_SIZE)
        return false;
    if (run(symbol, &(struct sink){.out = out}) && !out->failed)
        return true;
    buffer_truncate(out, start);
    return false;
}

const char *demangled_opening(const char *text, const char *close)
{
    for (int depth = 0; close >= text; close--) {
        depth += (*close == ')') - (*close == '(');
        if (depth == 0)
            return *close == '(' ? close : NULL;
    }
    return NULL;
}

/* The length of a scope that nobody writes: an unnamed namespace, or the one that stands for `static`. */
static size_t hidden_scope(const char *text)
{
    static const char unnamed[] = "(anonymous namespace)::";
    if (string_starts_with(text, unnamed))
        return strlen(unnamed);
    const char *end = string_starts_with(text, "_INTERNAL_") ? strstr(text, "::") : NULL;
    return end ? (size_t)(end + 2 - text) : 0;
}

static void append_visible(const char *at, const char *end, struct buffer *out)
{
    while (at < end) {
        size_t hidden = hidden_scope(at);
        buffer_append(out, at, hidden ? 0 : 1);
        at += hidden ? hidden : 1;
    }
}

static bool demangle_part(const char *symbol, bool only_name, struct buffer *out)
{
    struct buffer whole = {0};
    bool done = demangle(symbol, &whole);
    if (done) {
        const char *end = whole.data + whole.size;
        const char *parameters = only_name ? demangled_opening(whole.data, end - 1) : NULL;
        size_t skipped = only_name && string_starts_with(whole.data, "void ") ? strlen("void ") : 0;
        append_visible(whole.data + skipped, parameters ? parameters : end, out);
    }
    out->failed |= whole.failed;
    buffer_free(&whole);
    return done;
}

bool demangle_name(const char *symbol, struct buffer *out)
{
    return demangle_part(symbol, true, out);
}

bool demangle_visible(const char *symbol, struct buffer *out)
{
    return demangle_part(symbol, false, out);
}
