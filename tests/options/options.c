/* What options mean: how strings are cut, what is passed on, and what is refused. */
#include "rigs/source/build.h"

#include "source/source.h"

#include <string.h>
#include <unistd.h>

#define PLAIN "#define VALUE 1" KERNEL

struct reading {
    const char *passed; /* with a bar after each option, directory and forced header */
    struct hash hash;
};

/* Also checks that a record would replay the same program. */
static struct reading read_options(const kiln_program_desc *desc)
{
    struct common common = {0};
    struct source *source, *again;
    assert_ok(source_create(&common, NULL, desc, &source));
    assert_ok(source_create(&common, NULL, source_description(source), &again));
    assert_true(hash_equal(source_identity(source), source_identity(again)));
    struct reading reading = {"", source_hash(source)};
    const struct options *options = source_options(source);
    for (size_t i = 0; i < options->passed_count; i++)
        reading.passed = scratch_printf("%s%s|", reading.passed, options->passed[i].text);
    for (size_t i = 0; i < options->directory_count; i++)
        reading.passed = scratch_printf("%s%s|", reading.passed, options->directories[i]);
    for (size_t i = 0; i < options->forced_count; i++)
        reading.passed = scratch_printf("%s%s|", reading.passed, options->forced[i]);
    source_release(again);
    source_release(source);
    return reading;
}

#define READ(text, ...) read_options(KILN_PROGRAM_DESC(.source = (text), OPTIONS(__VA_ARGS__)))
#define assert_translated(expected, ...) assert_string_equal(READ("", __VA_ARGS__).passed, expected)
#define BUILD(text, ...) build(KILN_PROGRAM_DESC(.source = (text), OPTIONS(__VA_ARGS__)))
#define assert_option_refused(part, text, ...) assert_refused(BUILD(text, __VA_ARGS__), KILN_ERROR_INVALID, part)

TEST(an_nvcc_line_works_as_separate_words_or_as_one_string)
{
    const char *source = "#include <v.h>\n#define VALUE V + X + (__cplusplus == 201703L)" KERNEL;
    const char *directory = scratch_path("my headers");
    scratch_write("my headers/v.h", "#define V 300\n");
    assert_built(build(KILN_PROGRAM_DESC(.source = source,
                                         OPTIONS("-O3", "-g", "-std=c++14", "-isystem", directory, "-arch=native", "",
                                                 "--expt-relaxed-constexpr", "-D", "X=20", "--use-fast-math", "-std",
                                                 "c++17", "-Xcompiler", "-fPIC,-Wall", "-Xptxas", "-O3", "-Xcudafe",
                                                 "--diag_suppress=177", "-gencode", "arch=compute_70,code=sm_70"))),
                 321, 1);
    assert_contains(logged(), "dropped the option -O3");
    const char *line = scratch_printf("-O2 -isystem %s -DX=20 -use_fast_math --std=gnu++17 -Xptxas=-O3 "
                                      "--expt-relaxed-constexpr -diag-suppress 177 -c -o k.o",
                                      directory);
    assert_built(build(KILN_PROGRAM_DESC(.source = source, OPTIONS(line))), 321, 0);
}

TEST(a_value_may_hold_spaces)
{
    assert_translated("-DX=1|-DY=2|", "-DX=1 -DY=2");
    assert_translated("-DT=unsigned int|-DN=a -b|-DM=4 -1|", " -DT=unsigned int  -DN=a -b", "-DM=4 -1");
    assert_translated("-DS=\"a -O3 b\"|-DF(a, b)=a|-UZ|", "-DS=\"a -O3 b\" --define-macro 'F(a, b)=a' -U Z");
    assert_translated("--maxrregcount=64|--newer=1|-G|", "-maxrregcount 32 -maxrregcount=64 --newer=1 --device-debug");
}

TEST(no_option_is_swallowed_by_the_one_before_it)
{
    assert_translated("-DX=1|--newer|-DY=2|-newer|", "-DX=1 --newer -DY=2 -newer");
    assert_translated("--newer|-newer|--newest|/a - b|",
                      "-I/a - b --newer -L/lib -newer -Xcompiler -Wall -funroll --newest");
    assert_translated("-DX|-DY|", "-rdc", "-DX", "-Werror -DY -rdc true -Werror all-warnings -rdc");
}

TEST(a_cmake_line_leaves_only_what_changes_device_code)
{
    assert_translated("-DNDEBUG|--std=c++17|--diag-suppress=177|",
                      "-forward-unknown-to-host-compiler -O3 -DNDEBUG -Wno-deprecated-declarations -std=c++17 "
                      "--generate-code=arch=compute_80,code=[compute_80,sm_80] -Werror=all-warnings -t0 -march=native "
                      "-Xcudafe --diag_suppress=set_but_not_used -Xcudafe --diag_suppress=177 --compress-mode size "
                      "-static-global-template-stub=false -Xfatbin -compress-all -MD -MT k.o -MF k.o.d -x cu -c");
}

TEST(options_that_kiln_owns_are_dropped_and_logged)
{
    assert_built(build(KILN_PROGRAM_DESC(.source = PLAIN)), 1, 1);
    const char *owned[] = {"--pch", "--use-pch=x.pch", "-pch-dir=/tmp", "--no-cache",
                           "-dlto", "-rdc=true",       "-arch=sm_75"};
    for (size_t i = 0; i < sizeof owned / sizeof *owned; i++) {
        assert_built(build(KILN_PROGRAM_DESC(.source = PLAIN, OPTIONS(owned[i]))), 1, 0);
        assert_contains(logged(), scratch_printf("dropped the option %s", owned[i]));
    }
}

TEST(a_bad_option_is_refused_by_name)
{
    const char *bad[] = {
        "--frobnicate",         "--optix-ir",       "-E",   "k.cu", "-I", "--std=", "-arch=sm_80a", "-Xcudafe=-H",
        "-Xcompiler=-Wall,-DX", "--options-file=x", "-D=1", "-D"};
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++) {
        struct built built = build(KILN_PROGRAM_DESC(.source = PLAIN, OPTIONS("-O3", bad[i])));
        assert_int_not_equal(built.status, KILN_OK);
        assert_contains(built.message, scratch_printf("%.*s", (int)strcspn(bad[i], "="), bad[i]));
    }
}

TEST(ptxas_reads_no_file_of_options_whose_edits_would_go_unseen)
{
    const char *path = scratch_write("ptxas.txt", "-O0\n");
    const char *ways[] = {"-Xptxas --options-file=", "-Xptxas=-v,-optf=", "--ptxas-options=-optf "};
    for (size_t i = 0; i < sizeof ways / sizeof *ways; i++)
        assert_refused(build(KILN_PROGRAM_DESC(.source = PLAIN, OPTIONS(scratch_printf("%s%s", ways[i], path)))),
                       KILN_ERROR_INVALID, "cannot track");
}

static const char *arch_for(const kiln_program_desc *desc, const char *device)
{
    struct common common = {0};
    struct source *source;
    struct arch arch;
    assert_ok(arch_parse(device, &arch));
    assert_ok(source_create(&common, NULL, desc, &source));
    struct arch_name name = arch_name(source_arch(source, arch));
    source_release(source);
    return scratch_printf("%s", name.text);
}

TEST(an_arch_option_only_asks_for_a_suffix)
{
    const kiln_program_desc *specific[] = {
        KILN_PROGRAM_DESC(.source = "", .flags = KILN_PROGRAM_ARCH_SPECIFIC),
        KILN_PROGRAM_DESC(.source = "", OPTIONS("-arch", "sm_100a")),
        KILN_PROGRAM_DESC(.source = "", OPTIONS("-gencode=arch=compute_90a,code=sm_90a"))};
    for (size_t i = 0; i < 3; i++) {
        assert_string_equal(arch_for(specific[i], "sm_89"), "sm_89");
        assert_string_equal(arch_for(specific[i], "sm_90"), "sm_90a");
        assert_string_equal(arch_for(specific[i], "sm_100f"), "sm_100f");
    }
    const kiln_program_desc *family = KILN_PROGRAM_DESC(.source = "", OPTIONS("-arch=sm_100f"));
    assert_string_equal(arch_for(family, "sm_90"), "sm_90");
    assert_string_equal(arch_for(family, "sm_120"), "sm_120f");
    assert_string_equal(arch_for(KILN_PROGRAM_DESC(.source = "", OPTIONS("-arch=sm_80")), "sm_90"), "sm_90");
}

TEST(arch_options_apply_from_their_architecture_up)
{
    kiln_program *program;
    kiln_cache *cache = open_cache(NULL);
    const kiln_arch_option options[] = {{"sm_80", "-DA=1 -DB=20"}, {"sm_90", "-DC=300"}};
    assert_ok(
        kiln_program_create(cache,
                            KILN_PROGRAM_DESC(.source = "#if C\n#define VALUE A + B + C\n#elif A\n#define VALUE A + B\n"
                                                        "#else\n#define VALUE 7\n#endif" KERNEL,
                                              .arch_options = options, .arch_option_count = 2),
                            &program));
    assert_value(build_kernel(cache, program, "k", "compute_75"), 7);
    assert_value(build_kernel(cache, program, "k", "compute_80"), 21);
    assert_value(build_kernel(cache, program, "k", "compute_90"), 321);
    kiln_program_release(program);
    kiln_cache_destroy(cache);
}

TEST(a_macro_keeps_what_cannot_be_another_option)
{
    const char *whole[] = {"-DGAP(hi,lo)=(hi -lo)",
                           "-DV=f(a -c, b[i -t]) + 1",
                           "-DV=hi -lo",
                           "-DV=1 -l",
                           "-DV=a -t1",
                           "-DV=x ? -c : c",
                           "-DV=9 -c*2",
                           "-DV=a -x + 1",
                           "-DV=a -c==0",
                           "-DV=a -g - 1",
                           "-DV=\"(\""};
    for (size_t i = 0; i < sizeof whole / sizeof *whole; i++)
        assert_translated(scratch_printf("%s|-DY|", whole[i]), scratch_printf("%s -DY", whole[i]));
    assert_translated("-DX=1|/3rd|/a -l|", "-DX=1 -I /3rd", "-I/a -l");
    assert_translated("-DOPEN=(|-DCLOSE=)|", "-DOPEN=( -O3 -DCLOSE=)");
    assert_translated("-DV=a*b -c|", "-D'V=a*b -c'");
}

TEST(a_macro_is_never_cut_in_silence)
{
    const char *terms[] = {"-c", "-x", "-t", "-g", "-v", "-m", "-o", "-w", "-G", "-t0", "-keep", "-Delta", "-Len"};
    for (size_t i = 0; i < sizeof terms / sizeof *terms; i++) {
        const char *option = scratch_printf("-DV=a*b %s", terms[i]);
        assert_option_refused(scratch_printf("\"%s\" could be two options", option), PLAIN, option);
    }
    assert_option_refused("pass \"-DV=a*b\" and \"-c\" as separate strings", PLAIN, "-DV=a*b -c");
    assert_option_refused("write -D'V=a*b -c'", PLAIN, "-DV=a*b -c");
    assert_option_refused("two options", PLAIN, "-DV=64 -len");
    assert_option_refused("two options", "const int DIM = 1;\n" PLAIN, "-DV=64 -DIM");
    assert_option_refused("two options", "const int c = 1;\n" PLAIN, "-O3 -DV=a*2 -c");
    assert_true(hash_equal(READ("", "-DV=a*b", "-c").hash, READ("", "-DV=a*b").hash));
}

TEST(ordinary_options_have_one_reading)
{
    const char *plain[] = {
        "-DX=1 -DY=2",         "-DA=1 -DB",    "-DITEM=half -DFAST",     "-DN=2*3 -O3",
        "-DN=4 -lineinfo",     "-DN=4 -o k.o", "-DN=a/b -I/usr/include", "-DN=4 -Iinclude",
        "-DN=4 -lcufft",       "-DX -c",       "-DX=1 -I /3rd",          "-DX=a -l cuda",
        "-O3 -DN=4 -c -o k.o", "-DLIST=1,2,3", "-DITEM=pair<int,int>",   "-DITEM=tuple<int,int,int>",
        "-DV=f(a,b)",          "-DS=\"a,b\"",  "-Xptxas=-v -O3",         "-Xcompiler -fPIC,-Wall,-O3 -rdc=true -x cu"};
    for (size_t i = 0; i < sizeof plain / sizeof *plain; i++)
        assert_value(BUILD("// nvcc -O3 -DFAST -c\n" PLAIN, plain[i]), 1);
}

TEST(a_comma_in_a_macro_is_refused_if_nvcc_and_nvrtc_read_it_differently)
{
    assert_option_refused("write -DA=1 -DB=2. For one whose value has a comma, write -DA=1\\,B=2", PLAIN, "-DA=1,B=2");
    assert_option_refused("several macros for nvcc", PLAIN, "-DA=1,B");
    assert_translated("-DA|-DB=2|-DF(a,b)=a|-UC|-UD|", "-DA,B=2,F(a,b)=a -UC,D");
    assert_translated("-DL=a,b|-DS=\"\\\\,\"|", "-DL=a\\,b", "-DS=\"\\\\,\"");
}

TEST(nvccs_lists_are_cut)
{
    assert_translated("--ptxas-options=-O3|--ptxas-options=-v|", "-Xptxas", "-O3,-v");
    assert_translated("--ptxas-options=-v|--ptxas-options=-O0|", "-Xptxas='-v -O0'");
    assert_translated("--ptxas-options=-maxntid=32,1,1|--ptxas-options=--maxrregcount=32|--ptxas-options=-O 1|",
                      "-Xptxas=-maxntid=32,1,1,--maxrregcount,32", "-Xptxas=-O 1");
    assert_translated("--diag-suppress=177,20|--diag-suppress=550|",
                      "-Xcudafe --diag_suppress=177,20,--diag_suppress=550");
    assert_translated("a.h|b.h|", "-include a.h,b.h");
    assert_translated("", "-lfoo -l cuda -t16 -O4 -Wl,-rpath,/lib -dlink", "-Xlinker", "-rpath /lib");
    assert_string_equal(
        arch_for(KILN_PROGRAM_DESC(.source = "", OPTIONS("-gencode code=sm_90a,arch=compute_90a")), "sm_90"), "sm_90a");
}

TEST(a_comma_parts_two_directories_unless_it_is_in_the_name_of_one)
{
    scratch_write("a/h", "");
    scratch_write("a,b/h", "");
    const char *a = scratch_path("a"), *both = scratch_path("a,b");
    assert_translated(scratch_printf("%s|/absent|", a), scratch_printf("-I%s,/absent", a));
    assert_option_refused("both exist", PLAIN, scratch_printf("-I%s", both));
    assert_translated(scratch_printf("%s|", both), scratch_printf("-I\"%s\"", both));
    assert_translated(scratch_printf("%s,/absent|", a), scratch_printf("-I\"%s,/absent\"", a));
}

TEST(headers_that_the_host_compiler_would_read_reach_device_code)
{
    const char *ways[] = {"-Xcompiler -include,b.h",     "-Xcompiler=-Wall,--include=b.h",
                          "-Xcompiler -imacros,b.h",     "-Xcompiler -include -Xcompiler b.h",
                          "-Xcompiler -Wp,-include,b.h", "-Xcompiler '-fPIC -include b.h'"};
    for (size_t i = 0; i < sizeof ways / sizeof *ways; i++)
        assert_translated("b.h|", ways[i]);
    assert_translated("/a|/b|", "-Xcompiler -isystem,/b -I/a");
    assert_value(
        build(KILN_PROGRAM_DESC(.source = KERNEL, HEADERS(HEADER("b.h", "#define VALUE 2")), OPTIONS(ways[0]))), 2);
    assert_refused(build(KILN_PROGRAM_DESC(.source = PLAIN, OPTIONS("-Xcompiler -include"))), KILN_ERROR_INVALID,
                   "needs a path");
}

TEST(a_dropped_option_that_could_change_a_result_is_refused)
{
    const char *refused[][2] = {{"-Xcompiler -fshort-enums", "-fshort-enums"},
                                {"-Xcompiler -Wall,-fpack-struct=2", "-fpack-struct"},
                                {"-Xcompiler @more", "@more"},
                                {"-m 32", "32-bit"},
                                {"-x c++", "another language"}};
    for (size_t i = 0; i < sizeof refused / sizeof *refused; i++)
        assert_option_refused(refused[i][1], PLAIN, refused[i][0]);
}

static const char *testing(const char *macro)
{
    return scratch_printf("#ifdef %s\n#define VALUE 1\n#else\n#define VALUE 2\n#endif" KERNEL, macro);
}

TEST(a_dropped_option_still_sets_its_macro)
{
    const char *macros[][2] = {{"--default-stream per-thread", "CUDA_API_PER_THREAD_DEFAULT_STREAM"},
                               {"-rdc=true", "__CUDACC_RDC__"},
                               {"-O3", "__OPTIMIZE__"},
                               {"-Xcompiler -fopenmp", "_OPENMP"},
                               {"--extended-lambda", "__CUDACC_EXTENDED_LAMBDA__"}};
    for (size_t i = 0; i < sizeof macros / sizeof *macros; i++) {
        assert_value(BUILD(testing(macros[i][1]), macros[i][0]), 1);
        assert_value(BUILD(testing(macros[i][1]), ""), 2);
    }
    assert_value(BUILD(testing("__OPTIMIZE__"), "-O0"), 2);
    assert_refused(BUILD(testing("__AVX2__"), "-Xcompiler -march=native"), KILN_ERROR_COMPILE, "give it with -D or -U");
}

TEST(a_file_of_controls_is_part_of_the_key)
{
    const char *path = scratch_write("k.acf", "one"), *option = scratch_printf("-Xptxas=-v,--apply-controls=%s", path);
    struct hash first = READ("", option).hash;
    scratch_write("k.acf", "two");
    assert_false(hash_equal(first, READ("", option).hash));
    assert_int_equal(unlink(path), 0);
    assert_refused(build(KILN_PROGRAM_DESC(.source = PLAIN, OPTIONS(option))), KILN_ERROR_INVALID, "No such file");
}

TEST(quotes_in_a_list_for_ptxas_group_options_or_keep_a_path_whole)
{
    const char *three = "--ptxas-options=-v|--ptxas-options=-O0|--ptxas-options=-warn-spills|";
    assert_translated(three, "-Xptxas \"-v -O0\" -warn-spills");
    assert_translated(three, "-Xptxas='-v,-O0',-warn-spills");
    assert_translated(three, "-Xptxas=\"'-v -O0' -warn-spills\"");
    assert_translated("--ptxas-options=-v|", "-Xptxas=\"'-v'\"");

    const char *path = scratch_write("tuned - copy,-2/k.acf", "one");
    assert_translated(scratch_printf("--ptxas-options=--apply-controls=%s|--ptxas-options=-v|", path),
                      scratch_printf("-Xptxas --apply-controls='%s',-v", path));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(an_nvcc_line_works_as_separate_words_or_as_one_string),
        SCRATCH_TEST(a_value_may_hold_spaces),
        SCRATCH_TEST(no_option_is_swallowed_by_the_one_before_it),
        SCRATCH_TEST(a_cmake_line_leaves_only_what_changes_device_code),
        SCRATCH_TEST(options_that_kiln_owns_are_dropped_and_logged),
        SCRATCH_TEST(a_bad_option_is_refused_by_name),
        SCRATCH_TEST(ptxas_reads_no_file_of_options_whose_edits_would_go_unseen),
        SCRATCH_TEST(an_arch_option_only_asks_for_a_suffix),
        SCRATCH_TEST(arch_options_apply_from_their_architecture_up),
        SCRATCH_TEST(a_macro_keeps_what_cannot_be_another_option),
        SCRATCH_TEST(a_macro_is_never_cut_in_silence),
        SCRATCH_TEST(ordinary_options_have_one_reading),
        SCRATCH_TEST(a_comma_in_a_macro_is_refused_if_nvcc_and_nvrtc_read_it_differently),
        SCRATCH_TEST(nvccs_lists_are_cut),
        SCRATCH_TEST(a_comma_parts_two_directories_unless_it_is_in_the_name_of_one),
        SCRATCH_TEST(headers_that_the_host_compiler_would_read_reach_device_code),
        SCRATCH_TEST(a_dropped_option_that_could_change_a_result_is_refused),
        SCRATCH_TEST(a_dropped_option_still_sets_its_macro),
        SCRATCH_TEST(a_file_of_controls_is_part_of_the_key),
        SCRATCH_TEST(quotes_in_a_list_for_ptxas_group_options_or_keep_a_path_whole),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
