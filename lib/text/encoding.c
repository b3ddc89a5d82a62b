#include "text/encoding.h"

#include "text/lexer.h"

#include <string.h>

enum { BYTE_ORDER_MARK = 0xfeff, REPLACEMENT = 0xfffd, DOS_END_OF_FILE = 0x1a };

struct decoder {
    const unsigned char *next, *end;
    unsigned width; /* of a code unit */
    bool big_endian;
};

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

static uint32_t unit_at(const struct decoder *decoder, const unsigned char *bytes)
{
    uint32_t unit = 0;
    for (unsigned i = 0; i < decoder->width; i++)
        unit = unit << 8 | bytes[decoder->big_endian ? i : decoder->width - 1 - i];
    return unit;
}

/* Without a mark, source code gives itself away by starting with two ASCII characters. */
static bool starts_like_text(const struct decoder *decoder)
{
    size_t size = (size_t)(decoder->end - decoder->next);
    uint32_t first = size >= decoder->width ? unit_at(decoder, decoder->next) : 0;
    uint32_t second = size >= 2 * decoder->width ? unit_at(decoder, decoder->next + decoder->width) : 0;
    return first == BYTE_ORDER_MARK || (first > 0 && first < 0x80 && second > 0 && second < 0x80);
}

static struct decoder detect(const struct buffer *text)
{
    const unsigned char *start = (const unsigned char *)text->data, *end = start + text->size;
    for (unsigned form = 0; form < 4; form++) {
        struct decoder wide = {start, end, form < 2 ? 4 : 2, form % 2};
        if (starts_like_text(&wide))
            return wide;
    }
    return (struct decoder){start, end, 1, false};
}

static bool is_surrogate(uint32_t code)
{
    return code >= 0xd800 && code < 0xe000;
}

static uint32_t decode_wide(struct decoder *decoder)
{
    uint32_t code = unit_at(decoder, decoder->next);
    decoder->next += decoder->width;
    if (code >> 10 == 0xd800 >> 10 && decoder->end - decoder->next >= decoder->width) {
        uint32_t low = unit_at(decoder, decoder->next);
        if (low >> 10 == 0xdc00 >> 10) {
            decoder->next += decoder->width;
            return 0x10000 + ((code & 0x3ff) << 10 | (low & 0x3ff));
        }
    }
    return is_surrogate(code) || code > 0x10ffff ? REPLACEMENT : code;
}

/* A byte that starts no UTF-8 sequence stands for itself, so a file that two editors have saved reads too. */
static uint32_t decode_narrow(struct decoder *decoder)
{
    static const uint32_t smallest[] = {0, 0x80, 0x800, 0x10000};
    uint32_t lead = *decoder->next++;
    int tail = lead >= 0xf0 ? 3 : lead >= 0xe0 ? 2 : lead >= 0xc0;
    if (tail == 0 || lead >= 0xf8 || decoder->end - decoder->next < tail)
        return lead;
    uint32_t code = lead & 0x3fu >> tail;
    for (int i = 0; i < tail; i++) {
        if (decoder->next[i] >> 6 != 2)
            return lead;
        code = code << 6 | (decoder->next[i] & 0x3f);
    }
    if (code < smallest[tail] || is_surrogate(code) || code > 0x10ffff)
        return lead;
    decoder->next += tail;
    return code;
}

static char *encode(char *out, uint32_t code)
{
    int tail = code >= 0x10000 ? 3 : code >= 0x800 ? 2 : code >= 0x80;
    *out++ = (char)(tail ? 0xff80u >> tail | code >> 6 * tail : code);
    while (tail-- > 0)
        *out++ = (char)(0x80 | (code >> 6 * tail & 0x3f));
    return out;
}

/* Marks in mid-text come from joining files. Returns the end of the output, at most twice the input's size away.
 * Bytes that are not UTF-8 stay as they are, and set *has_legacy. */
static char *transcode(struct decoder decoder, char *out, bool *has_legacy)
{
    for (uint32_t previous = '\n'; decoder.end - decoder.next >= decoder.width;) {
        const unsigned char *start = decoder.next;
        uint32_t code = decoder.width == 1 ? decode_narrow(&decoder) : decode_wide(&decoder);
        if (code == BYTE_ORDER_MARK && (previous == '\n' || previous == '\r'))
            continue;
        if (code >= 0x80 && decoder.next == start + 1) {
            *out++ = (char)code;
            *has_legacy = true;
        } else if (code != '\n' || previous != '\r') {
            out = encode(out, code == '\r' ? '\n' : code);
        }
        previous = code;
    }
    return out;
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
    struct decoder decoder = {(const unsigned char *)start, (const unsigned char *)end, 1, false};
    for (char bytes[4]; decoder.next < decoder.end;)
        buffer_append(out, bytes, (size_t)(encode(bytes, decode_narrow(&decoder)) - bytes));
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

static kiln_status convert_legacy(const char *name, struct buffer *text)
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
    return FAIL(KILN_ERROR_INVALID,
                "%s(%zu): a NUL character, so this is not source text; save it as UTF-8, or if it is compiled, give it "
                "as code or in a .cubin or .fatbin file",
                name, line_of(text->data, text->data + size));
}

kiln_status encoding_clean(const char *name, struct buffer *text)
{
    if (text->size == 0 || is_plain_ascii(text))
        return KILN_OK;
    struct buffer clean = {0};
    bool has_legacy = false;
    if (!buffer_extend(&clean, 2 * text->size))
        return FAIL_NO_MEMORY();
    char *end = transcode(detect(text), clean.data, &has_legacy);
    while (end > clean.data && (end[-1] == '\0' || end[-1] == DOS_END_OF_FILE))
        end--;
    buffer_truncate(&clean, (size_t)(end - clean.data));
    kiln_status status = refuse_nul(name, &clean);
    if (status == KILN_OK && has_legacy)
        status = convert_legacy(name, &clean);
    buffer_free(text);
    *text = clean;
    return status;
}
