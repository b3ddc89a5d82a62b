/* What the notes say that a kernel does through its parameters. tune/guarding.c has what follows from that. */
#include "rigs/compiler/rig.h"

#include "image/pointer_uses.h"

enum { READ = POINTER_READ, WRITTEN = POINTER_WRITTEN, ESCAPES = POINTER_ESCAPES, MEASURED = POINTER_MEASURED };

static const char *note_for(const char *body)
{
    const char *note;
    assert_compiles(scratch_printf("struct Pair { int n; float *a; const float *b; };\n"
                                   "__constant__ float *targets[4];\n"
                                   "__device__ __noinline__ void poke(const float *p) { *(float *)p = 1; }\n"
                                   "extern \"C\" __global__ void k(const float *p, float *q, long *at, Pair pair) {\n"
                                   "    [[maybe_unused]] int i = threadIdx.x; %s }",
                                   body));
    assert_ok(pointer_uses_find(rig.result.image, "k", &note));
    assert_non_null(note);
    return note;
}

TEST(each_pointer_has_the_uses_that_the_code_makes_of_it)
{
    static const struct {
        const char *body;
        unsigned p, q;
    } cases[] = {
        {"", 0, 0},
        {"q[i] = p[at[i]];", READ, WRITTEN},
        {"q[at[i]] += __ldg(p);", READ, READ | WRITTEN},
        {"((float *)p)[i] = *q;", WRITTEN, READ},
        {"*(i ? (float *)p : q) = 1;", WRITTEN, WRITTEN},
        {"for (; i < pair.n; i += 32, p += 7, q += 9) *(float4 *)q = *(const float4 *)p;", READ, WRITTEN},
        {"if ((unsigned long)p % 16 == 0 && q) q[-*at] = p[-at[1]];", READ, WRITTEN},
        {"for (; q != p; q++) *q *= 2;", MEASURED, READ | WRITTEN | MEASURED},
        {"*at = p - q;", ESCAPES, ESCAPES | MEASURED},
        {"atomicAdd(q + i, *p);", READ, READ | WRITTEN},
        {"asm volatile(\"cp.async.ca.shared.global [%0], [%1], 4;\" :: \"r\"(i), \"l\"(p + i));", READ, 0},
        {"asm volatile(\"{ .reg .b64 t; add.u64 t, %0, 8; st.u32 [t], 1; }\" :: \"l\"(p));", WRITTEN, 0},
        {"atomicCAS((int *)q, -1, i);", 0, READ | WRITTEN},
        {"poke(p);", ESCAPES, 0},
        {"*at = (long)p;", ESCAPES, 0},
        {"*(float *)__shfl_sync(~0u, (unsigned long long)(p + i), 1) = 1;", ESCAPES, 0},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *note = note_for(cases[i].body);
        if (pointer_uses_at(note, 0, 0) != cases[i].p || pointer_uses_at(note, 1, 0) != cases[i].q)
            fail_msg("%s has the note %s", cases[i].body, note);
    }
}

TEST(the_fields_of_a_struct_are_told_apart_unless_its_address_is_used)
{
    const char *note = note_for("if (i < pair.n) pair.a[i] = pair.b[i];");
    assert_int_equal(pointer_uses_at(note, 3, 8), WRITTEN);
    assert_int_equal(pointer_uses_at(note, 3, 16), READ);
    note = note_for("asm volatile(\"{ .reg .b64 at, next, to; mov.b64 at, k_param_3; add.s64 next, at, 4;\\n\"\n"
                    "\"ld.param.u64 to, [next+4]; st.u32 [to], 1; }\" ::: \"memory\");");
    assert_int_equal(pointer_uses_at(note, 3, 8), WRITTEN);
    assert_int_equal(pointer_uses_at(note, 3, 16), 0);
    note = note_for("*(&pair.a)[i] = 1;");
    assert_true(pointer_uses_at(note, 3, 8) & pointer_uses_at(note, 3, 16) & ESCAPES);
}

TEST(memory_that_holds_an_address_which_is_written_through_leads_on)
{
    static const struct {
        const char *body;
        bool at, variables;
    } cases[] = {
        {"((float *)at[i])[1] = 1;", true, false},
        {"atomicAdd((float *)(at[i] + 4 * i), 1);", true, false},
        {"**(float **)at[i] = 1;", true, false},
        {"longlong2 two = ((longlong2 *)at)[i]; *(float *)two.y = two.x;", true, false},
        {"targets[i][0] = *at;", false, true},
        {"*targets[2] = 1;", false, true},
        {"q[at[i]] = 1;", false, false},
        {"q[i] = *(float *)at[i] + *targets[i];", false, false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *note = note_for(cases[i].body);
        bool at = pointer_uses_at(note, 2, 0) & POINTER_LEADS_ON;
        bool variables = pointer_uses_at(note, POINTERS_OF_VARIABLES, 0) & POINTER_LEADS_ON;
        if (at != cases[i].at || variables != cases[i].variables)
            fail_msg("%s has the note %s", cases[i].body, note);
    }
}

TEST(memory_steers_a_kernel_if_a_branch_or_an_address_depends_on_it)
{
    static const struct {
        const char *body;
        bool p, q, loaded;
    } cases[] = {
        {"if (i < pair.n) q[i] = fmaxf(2 * q[i] + p[i], 0);", false, false, false},
        {"q[i] += ((const int *)p)[i] ? q[at[i]] : 1;", true, false, false},
        {"q[(int)p[i]] += 1;", true, false, false},
        {"if (q[i] <= 0) __trap();", false, true, false},
        {"float v = q[i]; while (v < *p) v *= 2; q[i] = v;", true, true, false},
        {"while (atomicCAS((int *)q, 0, 1)) continue;", false, true, false},
        {"__shared__ float s[64]; s[i] = p[i]; __syncthreads(); q[i] += s[i + 1];", false, false, false},
        {"__shared__ float s[64]; s[i] = p[i]; __syncthreads(); if (s[i + 1] < 0) __trap(); q[i]++;", true, false,
         false},
        {"q[i] = p[i]; __syncthreads(); if (q[i + 1] < 0) __trap();", true, true, false},
        {"q[i] += p[i]; if (atomicAdd((int *)at, 1) == pair.n) *q = 0;", false, false, false},
        {"__shared__ float s[64]; asm volatile(\"cp.async.ca.shared.global [%0], [%1], 4;\" :: \"r\"(i), \"l\"(p + i));"
         "if (s[i] < 0) __trap(); s[i + 1] = 0;",
         true, false, false},
        {"((float *)at[i])[i] += p[i];", false, false, false},
        {"if (*targets[i] < 0) __trap(); q[i]++;", false, false, true},
        {"poke(pair.b); q[i]++;", false, false, true},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *note = note_for(cases[i].body);
        bool p = pointer_uses_at(note, 0, 0) & POINTER_STEERS, q = pointer_uses_at(note, 1, 0) & POINTER_STEERS;
        bool loaded = pointer_uses_at(note, POINTERS_LOADED, 0) & POINTER_STEERS;
        if (p != cases[i].p || q != cases[i].q || loaded != cases[i].loaded)
            fail_msg("%s has the note %s", cases[i].body, note);
    }
}

TEST(a_loaded_pointer_is_measured_only_against_one_from_elsewhere)
{
    static const struct {
        const char *body;
        bool is_measured;
    } cases[] = {
        {"for (float *x = (float *)at[0] + i; x < (float *)at[1]; x += 32) *x *= 2;", true},
        {"for (q += i; q < targets[0]; q += 32) *q *= 2;", true},
        {"for (long j = i; j < targets[1] - targets[0]; j += 32) *q += targets[0][j];", true},
        {"for (float *x = targets[i], *end = x + pair.n * *at; x < end; x += *at) *x *= 2;", false},
        {"if (at[i] < at[0]) q[at[i]] = 1;", false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *note = note_for(cases[i].body);
        if (!(pointer_uses_at(note, POINTERS_LOADED, 0) & MEASURED) == cases[i].is_measured)
            fail_msg("%s has the note %s", cases[i].body, note);
    }
}

TEST(anything_may_be_done_by_code_that_was_not_read)
{
    const char *note;
    assert_compiles(KERNEL);
    assert_ok(pointer_uses_find(rig.result.image, "other", &note));
    assert_int_equal(pointer_uses_at(note, 0, 0), ESCAPES);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(each_pointer_has_the_uses_that_the_code_makes_of_it),
        RIG_TEST(the_fields_of_a_struct_are_told_apart_unless_its_address_is_used),
        RIG_TEST(memory_that_holds_an_address_which_is_written_through_leads_on),
        RIG_TEST(memory_steers_a_kernel_if_a_branch_or_an_address_depends_on_it),
        RIG_TEST(a_loaded_pointer_is_measured_only_against_one_from_elsewhere),
        RIG_TEST(anything_may_be_done_by_code_that_was_not_read),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
