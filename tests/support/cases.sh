# shellcheck shell=bash
# Test cases in shell: each is a command that stops at its first error, and whose output shows only if it fails.

passed=0 failed=0
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

run_case() {
    (
        set -eux -o pipefail
        "$@"
    ) >"$scratch/case.log" 2>&1
    # shellcheck disable=SC2181 # as a condition, the case would run on after an error
    if (($? == 0)); then
        echo "ok      $*"
        passed=$((passed + 1))
    else
        cat "$scratch/case.log"
        echo "FAILED  $*"
        failed=$((failed + 1))
    fi
}

finish() {
    echo "$passed passed, $failed failed, 0 skipped"
    ((failed == 0))
}
