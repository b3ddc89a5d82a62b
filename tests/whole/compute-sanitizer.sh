#!/usr/bin/env bash
# Usage: compute-sanitizer.sh BUILD_DIRECTORY [TEST...]. Runs the suite on the GPU under compute-sanitizer's memcheck.
set -uo pipefail
# shellcheck source=tests/support/cases.sh
source "$(dirname "$0")/../support/cases.sh"

build=${1:?name the build directory}
shift
(($#)) || set -- context/{architectures,lifetimes,quiet,targets} cache/{budgets,linked,ready} \
    run/{attributes,background,graphs,launch,typed,warm}

if ! sanitizer=$(PATH=$PATH:${CUDA_HOME:-/usr/local/cuda}/bin command -v compute-sanitizer); then
    echo "compute-sanitizer is not on PATH or under CUDA_HOME" >&2
    exit 2
fi

# The tests that make the driver fail on purpose see the variable, and skip.
is_clean() {
    UNDER_COMPUTE_SANITIZER=1 KILN_CACHE_DIR='' "$sanitizer" --tool memcheck \
        --error-exitcode 99 --target-processes application-only "$build/tests/$1" 2>&1 | tee "$scratch/output"
    grep -q 'on the real driver' "$scratch/output"
    grep -q 'ERROR SUMMARY: 0 errors' "$scratch/output"
}

for test; do
    run_case is_clean "$test"
done
finish
