#!/usr/bin/env bash
# What the C++ headers refuse at compile time, they refuse with advice.
cd "$(dirname "$0")/../.." || exit
source tests/support/cases.sh

compile() {
    echo "void use(kiln_kernel *kernel) { (void)kernel; (void)$1; }" |
        c++ -std=c++17 -Iinclude -include kiln_jit.hpp -Wall -Wextra -pedantic -Werror -fsyntax-only "${@:2}" -xc++ -
}

refuses() {
    if compile "${@:2}" 2>"$scratch/errors"; then exit 1; fi
    grep "$1" "$scratch/errors"
}

run_case refuses 'pass a device pointer' 'kiln::launch(kernel, {}, std::string())'
run_case refuses 'pass a device pointer' 'kiln::launch(kernel, {}, "text")'
run_case refuses 'kiln::name takes' 'kiln::name("k", 1.5)'
run_case refuses 'kiln::name takes' 'kiln::name("k", nullptr)'
run_case refuses 'without RTTI' 'kiln::name("k", kiln::type<int>)' -fno-rtti
run_case compile 'kiln::launch(kernel, {}, kiln::name("k", "int", 2, 3ul, true).size())' -fno-rtti -fno-exceptions
run_case refuses 'pass a device pointer' 'kiln::jit::kernel()({1, 1}, std::vector<float>())'
run_case refuses 'with its count' 'kiln::jit::program().write("table", (float *)nullptr)'
run_case refuses 'holds bytes' 'kiln::jit::program().write("table", std::vector<std::string>())'
run_case refuses 'sizes are integers' 'kiln::jit::kernel()({1.5, 1})'
run_case compile 'kiln::jit::program().kernel("k", "int", 2)({1, 1}, 1.0f)' -std=c++20 -fno-rtti -fno-exceptions
finish
