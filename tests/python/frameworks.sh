#!/usr/bin/env bash
# Tests kiln-jit against the oldest and the newest PyTorch and JAX that it supports, as built for the CPU.
# Without micromamba this reports a skip.
# shellcheck source=tools/setup.sh
source "$(dirname "$0")/../../tools/setup.sh"
# shellcheck source=tests/support/cases.sh
source tests/support/cases.sh

if ! command -v micromamba >/dev/null; then
    say "Skipped: testing with PyTorch and JAX needs micromamba"
    echo "0 passed, 0 failed, 1 skipped"
    exit
fi

configure_tests build
ninja -C build tests/sim/libcuda.so.1 >/dev/null || die "the simulated driver did not build"

# Usage: passes_with NAME PYTHON PYTORCH JAX. PyPI's PyTorch would bring gigabytes of CUDA's libraries.
passes_with() {
    local python=$deps/frameworks-$1/bin/python
    "$python" -c 'import torch' || conda_install "$deps/frameworks-$1" "python=$2" pip "pytorch=$3=cpu_generic*"
    "$python" -m pip install --quiet "jax==$4" pytest ninja
    "$python" -m pip install --quiet --target "$scratch/$1" --config-settings=setup-args=-Doptimization=0 .
    PATH=${python%/*}:$PATH PYTHONPATH=$scratch/$1 KILN_DRIVER=$PWD/build/tests/sim/libcuda.so.1 KILN_CACHE_DIR='' \
        "$python" -m pytest tests/python/frameworks
}

run_case passes_with old 3.10 2.4.1 0.5.0
run_case passes_with new 3.12 2.13.0 0.12.2
finish
