/* Linking fragments of every kind, the same in a worker and in this process. */
#include "rigs/compiler/rig.h"

#include "cuda/nvjitlink.h"

#include <elf.h>

#define ENGINE                                                                                                         \
    "extern __device__ int user(int);\n"                                                                               \
    "template <class T> __device__ T table[4];\n"                                                                      \
    "template <class T> __global__ void apply(T *p) { *p = user(*p); }\n"
#define USER "__device__ int user(int x) { return x + 4321; }\n"

/* nvJitLink leaks after a failed link. kiln's private copy of it has a path under /proc. */
const char *__lsan_default_suppressions(void); // NOLINT(bugprone-reserved-identifier)
const char *__lsan_default_suppressions(void)  // NOLINT(bugprone-reserved-identifier)
{
    return "leak:libnvJitLink.so\nleak:^/proc/*/fd/";
}

static struct image *made[8];
static size_t made_count;

static int teardown(void **state)
{
    while (made_count > 0)
        image_release(made[--made_count]);
    return rig_teardown(state);
}

static struct image *fragment_for(struct arch arch, enum output output, const char *text)
{
    assert_ok(compile((struct compile_request){.input = &(struct compile_input){.name = "part.cu", .text = text},
                                               .arch = arch,
                                               .output = output,
                                               .names = (const char *[]){"apply<int>", "&table<int>"},
                                               .name_count = strstr(text, "apply") ? 2 : 0}));
    assert_non_null(rig.result.image);
    return made[made_count++] = image_retain(rig.result.image);
}

static struct image *fragment(enum output output, const char *text)
{
    return fragment_for(SM_80, output, text);
}

static struct image *bytes(uint32_t kind, const void *data, size_t size)
{
    assert_ok(image_create(&(struct image){.kind = kind, .code = data, .code_size = size}, &made[made_count]));
    return made[made_count++];
}

/* Links all that was made. */
static const struct image *link_all(struct link_request request)
{
    skip_without_linker();
    request.toolkit = rig.toolkit;
    request.name = "linked";
    request.inputs = made;
    request.input_count = made_count;
    if (!request.arch.sm)
        request.arch = SM_80;
    compile_result_free(&rig.result);
    assert_ok(dispatch_link(rig.dispatcher, &request, &rig.result));
    return rig.result.image;
}

TEST(a_linker_older_than_nvrtc_is_named_when_a_link_fails)
{
    struct nvjitlink linker;
    skip_without_linker();
    fragment(OUTPUT_LTO_IR, ENGINE);
    assert_null(link_all((struct link_request){.lto = true}));
    assert_null(strstr(buffer_text(&rig.result.log), "is older than"));

    assert_ok(nvjitlink_load(rig.toolkit, NULL, &linker));
    rig.toolkit->version = linker.version + 10;
    rig_restart();
    rig.common.options.flags = KILN_CACHE_IN_PROCESS; /* a worker would see that NVRTC is not of that version */
    assert_null(link_all((struct link_request){.lto = true}));
    assert_contains(buffer_text(&rig.result.log), "is older than NVRTC");
}

static bool defines(const struct image *cubin, const char *name)
{
    const char *base = cubin->code;
    const Elf64_Ehdr *header = cubin->code;
    const Elf64_Shdr *sections = (const Elf64_Shdr *)(base + header->e_shoff);
    for (const Elf64_Shdr *section = sections; section < sections + header->e_shnum; section++) {
        const Elf64_Sym *symbols = (const Elf64_Sym *)(base + section->sh_offset);
        for (size_t i = 0; section->sh_type == SHT_SYMTAB && i < section->sh_size / sizeof *symbols; i++) {
            if (symbols[i].st_shndx && !strcmp(base + sections[section->sh_link].sh_offset + symbols[i].st_name, name))
                return true;
        }
    }
    return false;
}

static void assert_links(bool lto)
{
    const struct image *image = link_all((struct link_request){.lto = lto});
    assert_string_equal(buffer_text(&rig.result.log), "");
    assert_int_equal(image->kind, KILN_CODE_CUBIN);
    assert_int_equal(image->name_count, 2);
    assert_string_equal(image->names[0].symbol, "_Z5applyIiEvPT_");
    assert_true(defines(image, image->names[0].symbol));
    assert_true(defines(image, image->names[1].symbol));
}

TEST(a_template_kernel_survives_lto)
{
    fragment(OUTPUT_LTO_IR, ENGINE);
    fragment(OUTPUT_LTO_IR, USER);
    assert_links(true);
    assert_false(defines(rig.result.image, "_Z4useri"));
    assert_int_equal(COUNTER(&rig.common, links), 1);
}

TEST(relocatable_cubins_link_plainly)
{
    fragment(OUTPUT_RELOCATABLE, ENGINE);
    fragment(OUTPUT_RELOCATABLE, USER);
    assert_links(false);
    assert_true(defines(rig.result.image, "_Z4useri"));
}

TEST(ptx_links_with_a_cubin)
{
    fragment(OUTPUT_RELOCATABLE, ENGINE);
    fragment_for((struct arch){.sm = 75, .ptx = true}, OUTPUT_RELOCATABLE, USER);
    assert_links(false);
}

TEST(a_cubin_links_with_lto_ir)
{
    fragment(OUTPUT_LTO_IR, ENGINE);
    fragment(OUTPUT_RELOCATABLE, USER);
    assert_links(true);
}

TEST(lto_ir_can_serve_a_kernel_in_a_cubin)
{
    fragment(OUTPUT_RELOCATABLE, ENGINE);
    fragment(OUTPUT_LTO_IR, USER);
    assert_links(true);
}

/* A container's header, and that of its one cubin. */
static void wrap_last_in_fatbin(void)
{
    struct image *cubin = made[--made_count];
    struct buffer fatbin = {0};
    uint32_t size = ((uint32_t)cubin->code_size + 7) & ~7u;
    const uint32_t headers[20] = {0xBA55ED50, 0x00100001, 64 + size,  0,  0x01010002, 64, size, 0,
                                  0,          0,          0x00010007, 80, 0,          0,  0x11};
    buffer_append(&fatbin, headers, sizeof headers);
    buffer_append(&fatbin, cubin->code, cubin->code_size);
    buffer_append(&fatbin, &(uint64_t){0}, size - cubin->code_size);
    bytes(KILN_CODE_FATBIN, fatbin.data, fatbin.size);
    buffer_free(&fatbin);
    image_release(cubin);
}

TEST(a_fatbin_links)
{
    fragment(OUTPUT_RELOCATABLE, ENGINE);
    fragment(OUTPUT_RELOCATABLE, USER);
    wrap_last_in_fatbin();
    assert_links(false);
}

static void assert_private_names_stay_apart(enum output output)
{
    const char *own =
        "namespace { __device__ int count; }\nstatic __device__ __noinline__ int next() { return count++; }\n";
    fragment(output, scratch_printf("%s__device__ int first() { return next(); }\n" ENGINE, own));
    fragment(output,
             scratch_printf("%s__device__ int first();\n__device__ int user(int) { return next() + first(); }", own));
    assert_links(output == OUTPUT_LTO_IR);
}

TEST(fragments_of_one_name_keep_their_private_names_apart)
{
    assert_private_names_stay_apart(OUTPUT_RELOCATABLE);
}

TEST(fragments_of_one_name_keep_their_private_names_apart_under_lto)
{
    assert_private_names_stay_apart(OUTPUT_LTO_IR);
}

TEST(an_architecture_newer_than_nvrtc_links_to_ptx_with_lto)
{
    const struct arch future = {.sm = 990};
    fragment_for(future, OUTPUT_LTO_IR, ENGINE);
    fragment_for(future, OUTPUT_LTO_IR, USER);
    const struct image *image = link_all((struct link_request){.arch = future, .lto = true});
    assert_string_equal(buffer_text(&rig.result.log), "");
    assert_int_equal(image->kind, KILN_CODE_PTX);
    assert_contains(image->code, "4321");
}

TEST(a_plain_link_cannot_make_ptx)
{
    fragment(OUTPUT_RELOCATABLE, USER);
    assert_null(link_all((struct link_request){.arch = {.sm = 80, .ptx = true}}));
    assert_contains(rig.result.log.data, "KILN_LINK_LTO");
}

TEST(a_missing_function_is_named)
{
    fragment(OUTPUT_RELOCATABLE, ENGINE);
    assert_null(link_all((struct link_request){0}));
    /* Old linkers only print the name, which a worker overhears. */
    assert_contains(rig.result.log.data, rig_flags && rig.toolkit->version < 13000 ? "rejected" : "_Z4useri");
}

TEST(a_function_defined_twice_is_named)
{
    fragment(OUTPUT_RELOCATABLE, ENGINE USER);
    fragment(OUTPUT_RELOCATABLE, USER);
    assert_null(link_all((struct link_request){0}));
    assert_contains(rig.result.log.data, "_Z4useri");
}

TEST(a_worker_also_catches_a_second_definition_in_ptx)
{
    if (rig_flags)
        skip();
    fragment(OUTPUT_RELOCATABLE, ENGINE USER);
    fragment_for((struct arch){.sm = 80, .ptx = true}, OUTPUT_RELOCATABLE, USER);
    assert_null(link_all((struct link_request){0}));
    assert_contains(rig.result.log.data, "_Z4useri");
}

TEST(fragments_may_share_templates_and_library_calls)
{
    const char *common =
        "template <class T> __device__ __noinline__ T wave(T x) { printf(\"x\"); return sin(x) / x; }\n"
        "template <class T> __device__ T shared_value;\n";
    fragment(
        OUTPUT_RELOCATABLE,
        scratch_printf("%s__device__ double f(double x) { return wave(x) + shared_value<int>; }\n" ENGINE, common));
    fragment(OUTPUT_RELOCATABLE,
             scratch_printf("%s__device__ int user(int x) { return wave(1.0 * x) + shared_value<int>; }\n", common));
    assert_links(false);
}

TEST(a_damaged_fragment_is_named)
{
    fragment(OUTPUT_RELOCATABLE, ENGINE);
    const char *ptx = ".version 8.0\n.target sm_80\n.address_size 64\nnonsense\n";
    bytes(KILN_CODE_PTX, ptx, strlen(ptx));
    assert_null(link_all((struct link_request){0}));
    assert_contains(rig.result.log.data, "fragment 1");
}

TEST(a_bad_option_is_named)
{
    fragment(OUTPUT_RELOCATABLE, ENGINE USER);
    assert_null(link_all((struct link_request){.options = (const char *[]){"-no-such-thing"}, .option_count = 1}));
    assert_true(rig.result.bad_option);
    assert_contains(rig.result.log.data, "-no-such-thing");
}

TEST(the_inputs_warnings_reach_the_result)
{
    fragment(OUTPUT_RELOCATABLE, ENGINE "__device__ int user(int x) { int idle; return x; }");
    assert_contains(link_all((struct link_request){0})->log, "\"idle\"");
}

TEST(without_nvjitlink_the_message_says_what_to_install)
{
    struct toolkit bare = *rig.toolkit;
    bare.linker_path = NULL;
    assert_fails(dispatch_link(rig.dispatcher, &(struct link_request){.toolkit = &bare, .name = "linked"}, &rig.result),
                 KILN_ERROR_UNAVAILABLE, "linking needs libnvJitLink.so");
}

#define LINK_TEST(name) cmocka_unit_test_setup_teardown(name, rig_setup, teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        LINK_TEST(a_template_kernel_survives_lto),
        LINK_TEST(relocatable_cubins_link_plainly),
        LINK_TEST(ptx_links_with_a_cubin),
        LINK_TEST(a_cubin_links_with_lto_ir),
        LINK_TEST(lto_ir_can_serve_a_kernel_in_a_cubin),
        LINK_TEST(a_fatbin_links),
        LINK_TEST(fragments_of_one_name_keep_their_private_names_apart),
        LINK_TEST(fragments_of_one_name_keep_their_private_names_apart_under_lto),
        LINK_TEST(an_architecture_newer_than_nvrtc_links_to_ptx_with_lto),
        LINK_TEST(a_plain_link_cannot_make_ptx),
        LINK_TEST(a_missing_function_is_named),
        LINK_TEST(a_function_defined_twice_is_named),
        LINK_TEST(a_worker_also_catches_a_second_definition_in_ptx),
        LINK_TEST(fragments_may_share_templates_and_library_calls),
        LINK_TEST(a_damaged_fragment_is_named),
        LINK_TEST(a_bad_option_is_named),
        LINK_TEST(the_inputs_warnings_reach_the_result),
        LINK_TEST(without_nvjitlink_the_message_says_what_to_install),
        LINK_TEST(a_linker_older_than_nvrtc_is_named_when_a_link_fails),
    };
    int failed = cmocka_run_group_tests_name("in workers", tests, NULL, NULL);
    rig_flags = KILN_CACHE_IN_PROCESS;
    return failed + cmocka_run_group_tests_name("in this process", tests, NULL, NULL);
}
