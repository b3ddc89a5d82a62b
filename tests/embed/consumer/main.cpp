// main.c, through kiln_jit.hpp, with its kernel in an embedded header.
#include <kiln_jit.hpp>

#include <cstdio>
#include <kernel_headers.h>

int main()
try {
    kiln::jit::options options;
    options.directory = "";
    options.log_level = KILN_LOG_WARNING;
    kiln::jit::cache cache(options);

    kiln::jit::description description;
    description.source = "#include <ops/fill.cuh>";
    description.header_sets = {kiln::jit::header_set(kernel_headers)};
    auto kernel = kiln::jit::program(cache, description).kernel<float>("fill");
    std::printf("compiled %s %s\n", kernel.code("sm_80").symbol,
                cache.compiler().workers ? "in a worker" : "in this process");
} catch (const std::exception &error) {
    std::puts(error.what());
    return 1;
}
