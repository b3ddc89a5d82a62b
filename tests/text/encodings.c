/* Bytes that are not UTF-8. Each expected value is raw NVRTC's. */
#include "rigs/source/build.h"

#include "source/source.h"

static const char *storing(const char *value)
{
    return scratch_printf("#define VALUE %s" KERNEL, value);
}

TEST(a_byte_in_a_literal_keeps_its_value)
{
    const struct {
        const char *text;
        long value;
    } literals[] = {
        {"(unsigned char)'\xe9' + 1000 * (unsigned char)\"\x80\"[0]", 128233},
        {"sizeof \"\xe9\xc3\xa9\" + 10 * sizeof R\"(\"\xe9)\" /* \xff ' */", 34},
        {"(unsigned char)\"\xff\"[0] + 1000 * sizeof \"\\\\\xff\x31\"", 4255},
        {"L'\xe9' + 1000 * sizeof u8\"\xe9\" + 10000 * u\"\xff\"[0]", 2553233},
        {"sizeof u8\"\xff\" + 10 * sizeof LR\"(\xe9)\"", 83},
    };
    for (size_t i = 0; i < sizeof literals / sizeof *literals; i++)
        assert_value(build(KILN_PROGRAM_DESC(.source = storing(literals[i].text))), literals[i].value);
}

TEST(it_keeps_its_value_in_a_header_too)
{
    scratch_write("inc/f.h", "// \xff\r\n#define F 10 * sizeof \"\xe9\xe9\"\r\n");
    const char *source = "#include <m.h>\n#include <f.h>\n#define VALUE M + F" KERNEL;
    const kiln_program_desc *desc = KILN_PROGRAM_DESC(.source = source, OPTIONS(INCLUDE("inc")),
                                                      HEADERS(HEADER("m.h", "#define M sizeof \"\xe9\"")));
    assert_built(build(desc), 32, 1);
    assert_built(build(desc), 32, 0);
    scratch_write("inc/f.h", "// \xff\n#define F 10 * sizeof \"\xc3\xa9\xc3\xa9\"\n");
    assert_built(build(desc), 52, 1);
}

TEST(a_byte_that_cannot_be_kept_is_refused_by_line)
{
    assert_refused(build(KILN_PROGRAM_DESC(.name = "k.cu", .source = "\nauto s = R\"(\n\xff)\";")), KILN_ERROR_INVALID,
                   "k.cu(3)");
}

static struct hash hash_of(const char *text)
{
    struct common common = {0};
    struct source *source, *again;
    assert_ok(source_create(&common, NULL, KILN_PROGRAM_DESC(.source = text, HEADERS(HEADER("h.h", text))), &source));
    assert_ok(source_create(&common, NULL, source_description(source), &again));
    assert_true(hash_equal(source_hash(source), source_hash(again)));
    struct hash hash = source_hash(source);
    source_release(again);
    source_release(source);
    return hash;
}

TEST(only_a_byte_in_a_literal_changes_the_key)
{
    assert_true(hash_equal(hash_of("// \"\xe9\"\n#error l'\xe9t\xe9\n#include \"\xe9.h\""),
                           hash_of("// \"\u00e9\"\n#error l'\u00e9t\u00e9\n#include \"\u00e9.h\"")));
    struct hash converted = hash_of("\"\u00e9\u00ff\"");
    assert_false(hash_equal(hash_of("\"\xe9\xff\""), converted));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_byte_in_a_literal_keeps_its_value),
        SCRATCH_TEST(it_keeps_its_value_in_a_header_too),
        SCRATCH_TEST(a_byte_that_cannot_be_kept_is_refused_by_line),
        SCRATCH_TEST(only_a_byte_in_a_literal_changes_the_key),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
