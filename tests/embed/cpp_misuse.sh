#!/usr/bin/env bash
# What kiln.hpp refuses at compile time, it refuses with advice.
cd "$(dirname "$0")/../.." || exit
source tests/support/cases.sh

compile() {
    echo "void use(kiln::kernel &kernel) { (void)kernel; (void)$1; }" |
        c++ -std=c++17 -Iinclude -include kiln.hpp -Wall -Wextra -pedantic -Werror -fsyntax-only "${@:2}" -xc++ -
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
finish
