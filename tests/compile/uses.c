/* What the notes say that a kernel does with addresses. context/addresses.c has what follows from that. */
#include "rigs/compiler/rig.h"

#include "compile/findings.h"
#include "image/globals.h"

#define HELPERS                                                                                                        \
    "#define CALLED __device__ __noinline__\n"                                                                         \
    "typedef const long *P;\n"                                                                                         \
    "struct Span { P data; long size; __device__ P begin() const { return data; }\n"                                   \
    "              __device__ P end() const { return data + size; }\n"                                                 \
    "              __device__ long operator[](long i) const { return data[i]; } };\n"                                  \
    "__constant__ long other[8];\n"                                                                                    \
    "__device__ P kept;\n"                                                                                             \
    "CALLED long sum(P p, P end) { long s = 0; for (; p != end; p++) s += *p; return s; }\n"                           \
    "CALLED long by_value(Span s) { return s[0] + s.size; }\n"                                                         \
    "CALLED void by_reference(const Span &s, long *o) { o[0] = s.size; for (long x : s) o[1] += x; }\n"                \
    "CALLED Span span_of(P p, long n) { return {p, n}; }\n"                                                            \
    "CALLED P find(P p, P end, long x) { while (p < end) { P m = p + (end - p) / 2;\n"                                 \
    "                                    if (*m < x) p = m + 1; else end = m; } return p; }\n"                         \
    "CALLED void keep(P p) { kept = p; }\n"                                                                            \
    "CALLED bool same(P a, P b) { return a == b; }\n"                                                                  \
    "__device__ long first(P p) { return p[0]; }\n"                                                                    \
    "__device__ long number(P p) { return (long)p; }\n"                                                                \
    "__device__ long second(P p) { return p[1]; }\n"

static const char *const declarations[] = {"__constant__ long table[8];",
                                           "__device__ const long table[8] = {1, 2, 3, 5, 8, 13, 21, 34};"};

static unsigned flags_of(const struct image *image, const char *kernel, const char *variable)
{
    struct buffer list = {0};
    unsigned flags = 0;
    assert_ok(globals_list(image, kernel, &list));
    for (size_t i = 0; i < list.size / sizeof(struct global); i++)
        if (strcmp(((struct global *)list.data)[i].symbol, variable) == 0)
            flags = ((struct global *)list.data)[i].flags;
    buffer_free(&list);
    return flags;
}

static const struct image *compiled(const char *text, const char *option, struct arch arch)
{
    assert_ok(compile((struct compile_request){
        .input =
            &(struct compile_input){
                .name = "k.cu", .text = text, .options = &(struct input_option){.text = option}, .option_count = 1},
        .arch = arch}));
    if (!rig.result.image)
        fail_msg("%s", buffer_text(&rig.result.log));
    return rig.result.image;
}

/* For either kind of table, with and without the optimiser. */
static void check_bodies(const char *const *bodies, size_t count, unsigned expected)
{
    size_t wrong = 0;
    for (size_t way = 0; way < 4; way++) {
        struct buffer text = {0};
        buffer_printf(&text, "%s\n" HELPERS, declarations[way % 2]);
        for (size_t i = 0; i < count; i++)
            buffer_printf(&text, "extern \"C\" __global__ void k%zu(long *o, P p, long n, Span s) { %s }\n", i,
                          bodies[i]);
        const struct image *image =
            compiled(text.data, way < 2 ? "-DPLAIN" : "-G", (struct arch){.sm = 80, .ptx = true});
        buffer_free(&text);
        for (size_t i = 0; i < count; i++) {
            unsigned flags = flags_of(image, scratch_printf("k%zu", i), "table") & GLOBAL_IDENTITY;
            if (flags != expected)
                print_error("%s%s gives %#x for %s\n", way < 2 ? "" : "with -G, ", bodies[i], flags,
                            declarations[way % 2]);
            wrong += flags != expected;
        }
    }
    assert_int_equal(wrong, 0);
}

TEST(address_that_only_leads_to_the_contents_does_not_matter)
{
    static const char *const bodies[] = {
        "*o = table[n] + table[7 - n];",
        "*o = sum(table, table + n);",
        "for (P q = table + n; q < table + 8; q++) *o++ = *q;",
        "for (P q = table + 8 - n; q != table; q--) *o++ = q[-1];",
        "*o = by_value({table, n});",
        "by_reference({table, n}, o);",
        "Span t = span_of(table, n); o[0] = t.size; o[1] = t[n];",
        "*o = find(table, table + 8, n) - table;",
        "o[find(table, table + 8, n) - table] = n;",
        "P all[] = {table, other, p, s.data}; *o = all[n][n];",
        "__shared__ P q; __shared__ long a[4]; q = n ? table : p; a[n] = n; __syncthreads(); *o = q[n] + a[1];",
        "Span t{table, n}; auto get = [&](long i) { return t[i] + n; }; *o = get(n);",
        "Span t{table, n}; int a[32]; for (int i = 0; i < 32; i++) a[i] = p[i]; by_reference(t, o); *o = a[n];",
        "*o = (unsigned long)(table + n) % 16 == 0;",
        "*o = same(table + n, table + 2);",
        "printf(\"%p\", table);",
        "*(P *)o = p + table[n];",
        "const char *end = (const char *)(table + p[0]); *o = *(end - *(int *)o);",
        "for (const char *c = (const char *)table + (int)n; c != (const char *)(table + *p); c++) *o++ = *c;",
    };
    check_bodies(bodies, COUNT_OF(bodies), 0);
}

TEST(address_that_is_left_for_others_is_lent)
{
    static const char *const bodies[] = {
        "*(P *)o = table;",
        "*o = (long)&table[n];",
        "kept = n ? table : p;",
        "keep(table + 1);",
        "*(Span *)o = span_of(table, n);",
        "*(P *)o = find(table, table + 8, n);",
        "P all[] = {table, other, p, s.data}; *(P *)o = all[n];",
        "__shared__ P chosen[2]; chosen[n] = table; __syncthreads(); kept = chosen[0];",
        "atomicExch((unsigned long long *)o, (unsigned long long)table);",
        "*(int *)o = (int)(long)table;",
        "long (*f)(P) = n ? first : n > *o ? second : number; *o = f(table);",
        "*(Span **)o = new Span{table, n};",
    };
    check_bodies(bodies, COUNT_OF(bodies), GLOBAL_LENT);
}

TEST(address_that_meets_a_given_one_is_compared)
{
    static const char *const bodies[] = {
        "*o = p == table;",
        "*o = kept != table + n;",
        "*o = p >= table && p < table + 8;",
        "*o = p - table;",
        "*(int *)o = (int)((const char *)p - (const char *)table);",
        "*o = s.data + n == table;",
        "*o = *(P *)o == table;",
        "*o = same(table, p);",
        "*o = sum(p, table + 8);",
        "o[p - table - 1] = 1;",
        "Span t = span_of(table, n); *o = t.end() == s.end();",
    };
    check_bodies(bodies, COUNT_OF(bodies), GLOBAL_COMPARED);
}

TEST(address_is_followed_through_the_first_value_of_a_constant)
{
    const struct image *image = compiled("__constant__ int a[4], b[4]; struct Row { const int *data; long size; };\n"
                                         "__constant__ Row rows[] = {{a, 4}, {b, 4}};\n"
                                         "extern \"C\" __global__ void read(long *o, int i) {\n"
                                         "    *o = rows[0].size + rows[i].data[i]; }\n"
                                         "extern \"C\" __global__ void lend(const int **o) { *o = rows[1].data; }\n",
                                         "-DPLAIN", SM_80);
    assert_int_equal(flags_of(image, "read", "b") & GLOBAL_IDENTITY, GLOBAL_POINTED_TO);
    assert_int_equal(flags_of(image, "lend", "a") & GLOBAL_IDENTITY, GLOBAL_POINTED_TO);
    assert_int_equal(flags_of(image, "lend", "b") & GLOBAL_IDENTITY, GLOBAL_POINTED_TO | GLOBAL_LENT);
}

/* ---- Code with no notes ---- */

static void check_code_alone(const char *option, struct arch arch)
{
    static const struct {
        const char *name;
        unsigned needed, allowed;
    } kernels[] = {{"store", KERNEL_STORES_CODE, 0},
                   {"make", KERNEL_STORES_CODE, 0},
                   {"copy", KERNEL_STORES_CODE, 0},
                   {"call", KERNEL_CALLS_GIVEN_CODE, KERNEL_STORES_CODE},
                   {"ask", KERNEL_CALLS_GIVEN_CODE, KERNEL_STORES_CODE},
                   {"helped", 0, KERNEL_STORES_CODE},
                   {"plain", 0, 0}};
    const struct image *made = compiled(
        "struct B { __device__ virtual int f() { return 1; } }; typedef int (*op)();\n"
        "__device__ int seven() { return 7; } __device__ int eight() { return 8; }\n"
        "__device__ op ops[] = {seven, eight};\n"
        "__device__ __noinline__ int use(B *b) { return b->f(); }\n"
        "__device__ __noinline__ float half(float x, float y) { return x / y; }\n"
        "extern \"C\" { __global__ void store(op *o) { *o = seven; } __global__ void make(B **o) { *o = new B; }\n"
        "__global__ void copy(op *o, int i) { *o = ops[i]; }\n"
        "__global__ void call(op f, int *o) { *o = f(); } __global__ void ask(B *b, int *o) { *o = use(b); }\n"
        "__global__ void helped(float *o) { *o = half(o[0], o[1]); }\n"
        "__global__ void plain(float *o) { *o = o[0] / o[1]; printf(\"%f\", *o); } }",
        option, arch);
    struct image *image;
    assert_ok(
        image_create(&(struct image){.kind = made->kind, .code = made->code, .code_size = made->code_size}, &image));
    assert_ok(uses_bring_up_to_date(&image));
    for (size_t i = 0; i < COUNT_OF(kernels); i++) {
        unsigned traits;
        assert_ok(globals_kernel_traits(image, kernels[i].name, &traits));
        traits &= (KERNEL_STORES_CODE | KERNEL_CALLS_GIVEN_CODE) & ~kernels[i].allowed;
        if (traits != kernels[i].needed)
            fail_msg("%s has %#x for %s with %s", kernels[i].name, traits, arch_name(arch).text, option);
    }
    image_release(image);
}

static void check_for_each_kind_of_code(void (*check)(const char *option, struct arch arch))
{
    static const unsigned since[][2] = {{50, 12000}, {60, 12000}, {70, 12000},  {75, 12000},  {80, 12000},
                                        {89, 12000}, {90, 12000}, {100, 12080}, {120, 12080}, {110, 13000}};
    for (size_t i = 0; i < COUNT_OF(since) && rig.toolkit->version >= since[i][1]; i++)
        if (since[i][0] >= 75 || rig.toolkit->version < 13000)
            check("-DPLAIN", (struct arch){.sm = since[i][0]});
    check("-G", SM_80);
}

TEST(code_with_no_notes_shows_who_takes_and_who_calls_an_address)
{
    check_for_each_kind_of_code(check_code_alone);
    check_code_alone("-DPLAIN", (struct arch){.sm = 80, .ptx = true});
}

static void check_pointers_in_link(const char *option, struct arch arch)
{
    static const char *const pointing[] = {"keep", "keep_each", "compare", "subtract", "choose"};
    const struct image *made = compiled(
        "__constant__ int other[7], table[64]; typedef const int *P;\n"
        "extern \"C\" { __global__ void keep(P *o) { *o = table; }\n"
        "__global__ void keep_each(P *o) { o[threadIdx.x] = table + threadIdx.x; }\n"
        "__global__ void compare(P p, int *o) { *o = p == table; }\n"
        "__global__ void subtract(P *p, int *o) { *o = p[threadIdx.x] - table; }\n"
        "__global__ void choose(P *o, int i) { *o = i ? table : other; }\n"
        "__global__ void read(int *o) { o[blockIdx.x * blockDim.x] = table[threadIdx.x] + other[2] * gridDim.y; } }",
        option, arch);
    struct buffer names = {0}, notes = {0};
    struct image *image;
    assert_ok(uses_find_in_link(&(struct buffer){.data = (char *)made->code, .size = made->code_size}, "", COVERS_PART,
                                &notes));
    assert_ok(uses_make_image((struct image){.kind = made->kind, .code = made->code, .code_size = made->code_size},
                              &names, &notes, &image));
    for (size_t i = 0; i < COUNT_OF(pointing); i++)
        if ((flags_of(image, pointing[i], "table") & GLOBAL_IDENTITY) != (GLOBAL_LENT | GLOBAL_COMPARED))
            fail_msg("%s makes no pointer for %s with %s", pointing[i], arch_name(arch).text, option);
    /* Code for a debugger reads through pointers. */
    if (strcmp(option, "-G") != 0 && (flags_of(image, "read", "table") & GLOBAL_IDENTITY))
        fail_msg("read makes a pointer for %s", arch_name(arch).text);
    image_release(image);
    buffer_free(&names);
    buffer_free(&notes);
}

TEST(link_with_no_ptx_shows_who_makes_a_pointer_to_a_constant)
{
    check_for_each_kind_of_code(check_pointers_in_link);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(address_that_only_leads_to_the_contents_does_not_matter),
        RIG_TEST(address_that_is_left_for_others_is_lent),
        RIG_TEST(address_that_meets_a_given_one_is_compared),
        RIG_TEST(address_is_followed_through_the_first_value_of_a_constant),
        RIG_TEST(code_with_no_notes_shows_who_takes_and_who_calls_an_address),
        RIG_TEST(link_with_no_ptx_shows_who_makes_a_pointer_to_a_constant),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
