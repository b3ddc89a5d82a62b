#!/usr/bin/env bash
# Usage: finding.sh KILN_COMMAND ANY_SHARED_LIBRARY. The library stands in for NVRTC, since finding loads nothing.
kiln=$(realpath "$1") library=$(realpath "$2")
cd "$(dirname "$0")/../.." || exit
source tests/support/cases.sh
unset KILN_NVRTC CONDA_PREFIX PYTHONPATH

write_nvrtc() {
    mkdir -p "$1/lib" "$1/include"
    cp "$library" "$1/lib/libnvrtc.so.13"
    touch "$1/lib/libnvrtc-builtins.so.13.19"
    echo '#define CUDART_VERSION 13190' >"$1/include/cuda_runtime_api.h"
}

wheels_are_found_under() {
    local site=$scratch/$1/lib/python3.12/site-packages
    write_nvrtc "$site/nvidia/cu13"
    mkdir "$site/nvidia_cuda_cccl-13.1.4.dist-info"
    CUDA_HOME='' CUDA_PATH='' VIRTUAL_ENV=$scratch/$1 "$kiln" doctor >"$scratch/report" || true
    grep -F "$site/nvidia/cu13/lib/libnvrtc.so.13" "$scratch/report"
    grep 'cccl wheel is of an older CUDA version' "$scratch/report"
}

scripts_run_with_the_toolkit_that_they_chose() {
    write_nvrtc "$scratch/conda"
    export CONDA_PREFIX=$scratch/conda
    source tools/setup.sh
    toolkit_serves() { true; }
    need_toolkit
    "$kiln" doctor >"$scratch/report" || true
    grep '^NVRTC' "$scratch/report" | grep -vF "$scratch/conda"
}

run_case wheels_are_found_under 'plain'
run_case wheels_are_found_under 'a [b] \c*?'
run_case scripts_run_with_the_toolkit_that_they_chose
finish
