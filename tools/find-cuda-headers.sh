#!/bin/sh
# Prints the directory that holds the cuda.h of CUDA 12 or later, or fails.

try() {
    [ -n "$1" ] || return 0
    for headers in "$1/include" "$1/targets/$(uname -m)-linux/include" "$1/targets/sbsa-linux/include"; do
        if grep -Eqs '^#define CUDA_VERSION +(1[2-9]|[2-9][0-9])[0-9]{3}' "$headers/cuda.h"; then
            echo "$headers"
            exit 0
        fi
    done
}

try "${CUDA_HOME:-}"
try "${CUDA_PATH:-}"
nvcc=$(command -v nvcc) && try "$(dirname "$(dirname "$(readlink -f "$nvcc")")")"
try "${CONDA_PREFIX:-}"
for root in /usr/local/cuda /opt/cuda /usr/local/cuda-* /usr; do
    try "$root"
done
exit 1
