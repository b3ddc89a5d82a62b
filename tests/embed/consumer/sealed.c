/* Usage: sealed FILE. Gets its kernel from an embedded bundle, with no compiler. */
#include <fill_bundle.h>

int main(int argc, char **argv)
{
    kiln_cache *cache = NULL;
    kiln_program *program = NULL;
    kiln_kernel *kernel = NULL;
    const kiln_cache_options *options =
        KILN_CACHE_OPTIONS(.directory = "", .nvrtc_path = "/nonexistent", .bundles = &fill_bundle, .bundle_count = 1);
    int failed = kiln_cache_create(options, &cache) ||
                 kiln_program_create(cache, KILN_PROGRAM_DESC(.path = argv[argc - 1]), &program) ||
                 kiln_kernel_get(program, "fill<float>", &kernel) || kiln_kernel_compile(kernel, "sm_80");
    kiln_kernel_release(kernel);
    kiln_program_release(program);
    kiln_cache_destroy(cache);
    return failed;
}
