#include "text/encoding.h"

#include "text/lexer.h"

#include <errno.h>
#include <iconv.h>
#include <string.h>

#define UTF8_MARK "\xef\xbb\xbf"
enum { DOS_END_OF_FILE = 0x1a };

static bool is_plain_ascii(const struct buffer *text)
{
    const uint64_t ones = UINT64_MAX / 0xff;
    uint64_t high = 0;
    size_t i = 0;
    for (uint64_t word; i + sizeof word <= text->size; i += sizeof word) {
        memcpy(&word, text->data + i, sizeof word);
        high |= word | (word - ones); /* a zero byte borrows */
    }
    for (; i < text->size; i++)
        high |= text->data[i] ? (unsigned char)text->data[i] : 0x80;
    return !(high & ones * 0x80) && !memchr(text->data, '\r', text->size) &&
           text->data[text->size - 1] != DOS_END_OF_FILE;
}

static bool starts_with_bytes(const struct buffer *text, const char *bytes, size_t size)
{
    return text->size >= size && memcmp(text->data, bytes, size) == 0;
}

/* iconv takes the byte order from the mark. */
static const char *wide_encoding_of(const struct buffer *text)
{
    if (starts_with_bytes(text, "\xff\xfe\0\0", 4) || starts_with_bytes(text, "\0\0\xfe\xff", 4))
        return "UTF-32";
    return starts_with_bytes(text, "\xff\xfe", 2) || starts_with_bytes(text, "\xfe\xff", 2) ? "UTF-16" : NULL;
}

static kiln_status convert_wide(const char *name, const char *encoding, struct buffer *text)
{
    struct buffer narrow = {0};
    size_t unread = text->size, room = 2 * text->size;
    iconv_t converter = iconv_open("UTF-8", encoding);
    if (converter == (iconv_t)-1)
        return FAIL(errno == ENOMEM ? KILN_ERROR_NO_MEMORY : KILN_ERROR_UNAVAILABLE,
                    "%s: the C library cannot read %s; save it as UTF-8", name, encoding);
    char *in = text->data, *out = buffer_extend(&narrow, room);
    bool is_whole = out && iconv(converter, &in, &unread, &out, &room) != (size_t)-1;
    iconv_close(converter);
    if (!out)
        return FAIL_NO_MEMORY();
    size_t stopped_at = text->size - unread;
    buffer_truncate(&narrow, narrow.size - room);
    buffer_free(text);
    *text = narrow;
    return is_whole ? KILN_OK
                    : FAIL(KILN_ERROR_INVALID, "%s: it begins as %s, but is not that at byte %zu; save it as UTF-8",
                           name, encoding, stopped_at);
}

/* Makes each line end an LF. Marks in mid-text come from joining files. */
static void tidy_lines(struct buffer *text)
{
    char *out = text->data, previous = '\n';
    for (const char *in = text->data, *end = in + text->size; in < end;) {
        if ((previous == '\n' || previous == '\r') && string_starts_with(in, UTF8_MARK)) {
            in += strlen(UTF8_MARK);
            continue;
        }
        char byte = *in++;
        if (byte != '\n' || previous != '\r')
            *out++ = (char)(byte == '\r' ? '\n' : byte);
        previous = byte;
    }
    while (out > text->data && (out[-1] == '\0' || out[-1] == DOS_END_OF_FILE))
        out--;
    buffer_truncate(text, (size_t)(out - text->data));
}

/* Of the character at a place in NUL-terminated text; 0 if NVRTC would not take it for UTF-8. */
static size_t utf8_size(const char *place)
{
    static const uint32_t smallest[] = {0, 0x80, 0x800, 0x10000};
    const unsigned char *at = (const unsigned char *)place;
    int tail = *at >= 0xf0 ? 3 : *at >= 0xe0 ? 2 : *at >= 0xc0;
    if (tail == 0 || *at >= 0xf8)
        return *at < 0x80;
    uint32_t code = *at & 0x3fu >> tail;
    for (int i = 1; i <= tail; i++) {
        if (at[i] >> 6 != 2)
            return 0;
        code = code << 6 | (at[i] & 0x3f);
    }
    return code < smallest[tail] || (code >= 0xd800 && code < 0xe000) || code > 0x10ffff ? 0 : (size_t)tail + 1;
}

static bool is_utf8(const char *text)
{
    for (size_t size; *text; text += size)
        if (!(size = utf8_size(text)))
            return false;
    return true;
}

static size_t line_of(const char *text, const char *position)
{
    size_t line = 1;
    for (; text < position; text++)
        line += *text == '\n';
    return line;
}

/* Appends the text as UTF-8, reading each byte that is not UTF-8 as Latin-1. */
static void append_as_utf8(const char *start, const char *end, struct buffer *out)
{
    for (size_t size; start < end; start += size ? size : 1) {
        unsigned char byte = (unsigned char)*start, latin1[] = {0xc0 | byte >> 6, byte & 0xbf};
        size = utf8_size(start);
        buffer_append(out, size ? (const void *)start : latin1, size ? size : sizeof latin1);
    }
}

/* A header's name is no literal. A quote that is never closed is an apostrophe in skipped text, or in an #error. */
static bool is_text_literal(struct token previous, struct token token)
{
    if (token.kind != TOKEN_LITERAL || token_is(previous, "include") || token_is(previous, "include_next"))
        return false;
    return token.end[-1] == (*token.start == '\'' ? '\'' : '"');
}

/* NVRTC takes the byte 0xFF for the end of the file, so that one is written as an escape. After the prefix u8, NVRTC
 * encodes each byte as a character. */
static kiln_status append_literal(const char *name, const char *text, struct token previous, struct token literal,
                                  struct buffer *out)
{
    bool is_raw = *literal.start != '"' && *literal.start != '\'', escaped = false;
    const char *escape = previous.end == literal.start && token_is(previous, "u8") ? "\\303\\277" : "\\377";
    for (const char *at = literal.start; at < literal.end; at++) {
        if ((unsigned char)*at != 0xff)
            buffer_append(out, at, 1);
        else if (!is_raw)
            buffer_printf(out, "%s", escape + escaped);
        else
            return FAIL(KILN_ERROR_INVALID,
                        "%s(%zu): NVRTC cannot read the byte 0xFF in a raw string; write \\xff in an ordinary one",
                        name, line_of(text, at));
        escaped = !escaped && *at == '\\';
    }
    return KILN_OK;
}

static kiln_status convert_outside_literals(const char *name, const struct buffer *text, struct buffer *out)
{
    const char *done = text->data;
    struct token previous = {TOKEN_END, "", ""};
    for (struct token token = token_at(done); token.kind != TOKEN_END; previous = token, token = token_after(token)) {
        if (is_text_literal(previous, token)) {
            append_as_utf8(done, token.start, out);
            TRY(append_literal(name, text->data, previous, token, out));
            done = token.end;
        }
    }
    append_as_utf8(done, text->data + text->size, out);
    return buffer_status(out);
}

static kiln_status convert_stray_bytes(const char *name, struct buffer *text)
{
    struct buffer converted = {0};
    kiln_status status = convert_outside_literals(name, text, &converted);
    buffer_free(text);
    *text = converted;
    return status;
}

static kiln_status refuse_nul(const char *name, const struct buffer *text)
{
    size_t size = strlen(text->data);
    if (size == text->size)
        return KILN_OK;
    return FAIL(
        KILN_ERROR_INVALID,
        "%s(%zu): a NUL character. If this is UTF-16 or UTF-32 with no byte order mark, save it as UTF-8. If it is "
        "compiled, give it as code or in a .cubin or .fatbin file",
        name, line_of(text->data, text->data + size));
}

kiln_status encoding_clean(const char *name, struct buffer *text)
{
    if (text->size == 0 || is_plain_ascii(text))
        return KILN_OK;
    const char *wide = wide_encoding_of(text);
    if (wide)
        TRY(convert_wide(name, wide, text));
    tidy_lines(text);
    TRY(refuse_nul(name, text));
    return is_utf8(text->data) ? KILN_OK : convert_stray_bytes(name, text);
}
