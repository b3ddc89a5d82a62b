#!/usr/bin/env bash
# Each promise in docs/internals/promises.md names tests, and each of those is defined and run.
set -uo pipefail
cd "$(dirname "$0")/../.." || exit
# shellcheck source=tests/support/cases.sh
source tests/support/cases.sh

promises() {
    sed -n '/^| promise |/,/^$/p' docs/internals/promises.md | grep -vE '^(\| promise |\| --- |$)'
}

every_promise_names_a_test() {
    promises >"$scratch/promises"
    test -s "$scratch/promises"
    test -z "$(grep -vE "\| \`\w+\`(<br>\`\w+\`)* \|$" "$scratch/promises")"
}

# A cmocka case is run if its name comes up twice in one file: where it is defined, and in the list.
every_named_test_exists() {
    grep -rowE --include='*.c' --include='*.cpp' '[a-z0-9]+(_[a-z0-9]+){2,}' tests | sort | uniq -d | cut -d: -f2 | sort -u >"$scratch/run"
    promises | cut -d'|' -f3 | sed 's/<br>//g' | grep -oE '\w+' | sort -u >"$scratch/named"
    test -z "$(comm -13 "$scratch/run" "$scratch/named")"
}

run_case every_promise_names_a_test
run_case every_named_test_exists
finish
