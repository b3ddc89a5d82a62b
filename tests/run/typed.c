/* Launches whose arguments carry their types. */
#include "rigs/driver/rig.h"

static kiln_status put(kiln_kernel *kernel, kiln_arg out, kiln_arg value)
{
    return kiln_launch(kernel, &CONFIG(.grid.x = 1, .block.x = 1), (kiln_arg[]){out, value}, 2);
}

#define PUT(kernel, out, value) put(kernel, (kiln_arg)KILN_TYPED(out), (kiln_arg)KILN_TYPED(value))

TEST(arguments_that_fit_are_launched)
{
    kiln_kernel *kernel = tagged(100, "put");
    int *out = cell_in(primary), value = 1;
    void *untyped = out;
    CUdeviceptr address = (CUdeviceptr)out;
    const unsigned other_sign = 2;
    struct {
        int only;
    } wrapped = {3};

    assert_ok(PUT(kernel, out, value));
    assert_int_equal(read_cell(primary, out), 101);
    assert_ok(PUT(kernel, untyped, other_sign));
    assert_int_equal(read_cell(primary, out), 102);
    assert_ok(PUT(kernel, address, wrapped));
    assert_int_equal(read_cell(primary, out), 103);
}

TEST(a_pointer_of_any_type_chooses_the_context_unless_it_may_be_anywhere)
{
    CUcontext other = new_context(0);
    kiln_kernel *kernel = tagged(100, "put");
    int *out = cell_in(other), value = 1;
    struct opaque *unnamed = (struct opaque *)out;
    assert_ok(PUT(kernel, out, value));
    assert_int_equal(read_cell(other, out), 101);

    const kiln_launch_config here = CONFIG(.grid.x = 1, .block.x = 1, .target.context = primary);
    assert_status(kiln_launch(kernel, &here, (kiln_arg[]){KILN_TYPED(unnamed), KILN_TYPED(value)}, 2),
                  KILN_ERROR_CONTEXT);
    kiln_kernel *ignore = kernel_of(KILN_PROGRAM_DESC(.source = "__global__ void ignore(int *) {}"), "ignore");
    assert_ok(kiln_launch(ignore, &here, (kiln_arg[]){KILN_ANYWHERE(out)}, 1));
}

/* The first round loads the kernel, and the second finds it loaded. */
TEST(arguments_of_another_type_are_refused)
{
    int *out = cell_in(primary), value = 1, **indirect = NULL;
    float real = 1;
    double *doubles = NULL;
    const int *read_only = out;
    long long number = 0;
    const char *const names[] = {"put", "put", "add<1>", "add<1>"};
    for (size_t i = 0; i < 4; i++) {
        kiln_kernel *kernel = tagged(100, names[i]);
        assert_fails(PUT(kernel, out, real), KILN_ERROR_INVALID,
                     "argument 1 has the type float, but the kernel's parameter has int");
        assert_contains(kiln_error_message(), names[i]);
        assert_fails(PUT(kernel, doubles, value), KILN_ERROR_INVALID, "double *, but the kernel's parameter has int *");
        assert_fails(PUT(kernel, read_only, value), KILN_ERROR_INVALID, "const int *, but");
        assert_fails(PUT(kernel, indirect, value), KILN_ERROR_INVALID, "pointer *, but");
        assert_fails(PUT(kernel, number, value), KILN_ERROR_INVALID, "argument 0");
        assert_fails(put(kernel, (kiln_arg){&out, sizeof out, 1U << 30}, (kiln_arg)KILN_TYPED(value)),
                     KILN_ERROR_INVALID, "unknown flags");
        assert_ok(put(kernel, (kiln_arg)KILN_ARG(read_only), (kiln_arg)KILN_ARG(real)));
    }
}

TEST(the_cubin_tells_the_same_resources_as_the_driver)
{
    skip_unless(!sim);
    kiln_kernel *kernel =
        kernel_of(KILN_PROGRAM_DESC(.source = "__global__ void k(int *p, int n) {\n"
                                              "    __shared__ int s[100]; int l[500];\n"
                                              "    for (int i = 0; i < n; i++) l[i] = p[i] * i;\n"
                                              "    l[*p] = 1; s[n] = l[n]; __syncthreads(); *p = s[threadIdx.x]; }\n"),
                  "k");
    kiln_code code = {.struct_size = sizeof code};
    int value;
    assert_ok(kiln_kernel_code(kernel, NULL, &code));
    assert_ok(kiln_kernel_attribute(kernel, NULL, CU_FUNC_ATTRIBUTE_NUM_REGS, &value));
    assert_int_equal(value, code.registers);
    assert_ok(kiln_kernel_attribute(kernel, NULL, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, &value));
    assert_int_equal(value, code.local_bytes);
    assert_ok(kiln_kernel_attribute(kernel, NULL, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, &value));
    assert_int_equal(value, code.shared_bytes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(arguments_that_fit_are_launched),
        RIG_TEST(a_pointer_of_any_type_chooses_the_context_unless_it_may_be_anywhere),
        RIG_TEST(arguments_of_another_type_are_refused),
        RIG_TEST(the_cubin_tells_the_same_resources_as_the_driver),
    };
    return RIG_RUN(tests);
}
