// main.c, through kiln.hpp.
#include <kiln.hpp>

#include <cstdio>

int main()
try {
    auto options = kiln::sized<kiln_cache_options>();
    options.directory = "";
    options.log_level = KILN_LOG_WARNING;
    auto desc = kiln::sized<kiln_program_desc>();
    desc.source = "template <typename T> __global__ void fill(T *out) { *out = 1; }";
    auto code = kiln::sized<kiln_code>();
    auto info = kiln::sized<kiln_compiler_info>();

    kiln::cache cache;
    kiln::program program;
    kiln::kernel kernel;
    kiln::check(kiln_cache_create(&options, cache.out()));
    kiln::check(kiln_program_create(cache, &desc, program.out()));
    kiln::check(kiln_kernel_get(program, kiln::name("fill", kiln::type<float>).c_str(), kernel.out()));
    kiln::check(kiln_kernel_code(kernel, "sm_80", &code));
    kiln::check(kiln_cache_compiler(cache, &info));
    std::printf("compiled %s %s\n", code.symbol, info.workers ? "in a worker" : "in this process");
} catch (const std::exception &error) {
    std::puts(error.what());
    return 1;
}
