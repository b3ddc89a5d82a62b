/* Uses kiln from outside its tree: compiles a kernel, and wants that done in a worker. */
#include <kiln.h>

#include <stdio.h>

/* kiln has functions with these names too, and they must not meet. */
int source_create(void);
int file_read(void);

int source_create(void)
{
    return 0;
}

int file_read(void)
{
    return 0;
}

int main(void)
{
    kiln_cache *cache = NULL;
    kiln_program *program = NULL;
    kiln_kernel *kernel = NULL;
    kiln_code code = {.struct_size = sizeof code};
    kiln_compiler_info info = {.struct_size = sizeof info};
    const char *source = "template <typename T> __global__ void fill(T *out) { *out = 1; }";

    int failed = kiln_cache_create(KILN_CACHE_OPTIONS(.directory = "", .log_level = KILN_LOG_WARNING), &cache) ||
                 kiln_program_create(cache, KILN_PROGRAM_DESC(.source = source), &program) ||
                 kiln_kernel_get(program, "fill<float>", &kernel) || kiln_kernel_code(kernel, "sm_80", &code) ||
                 kiln_cache_compiler(cache, &info);
    if (failed)
        puts(kiln_error_message());
    else
        printf("compiled %s %s\n", code.symbol, info.workers ? "in a worker" : "in this process");

    kiln_kernel_release(kernel);
    kiln_program_release(program);
    kiln_cache_destroy(cache);
    return failed;
}
