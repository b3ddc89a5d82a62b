#!/usr/bin/env bash
# Runs the tests of the compiler and of sources against the oldest NVRTC that kiln supports and against the newest.
# Usage: tools/test-nvrtc-versions.sh [BUILD_DIRECTORY], with the tests built there.
# The toolkits go into .deps/, from conda-forge if micromamba is installed and otherwise from NVIDIA's wheels.
set -euo pipefail
# shellcheck source=tools/setup.sh
source "$(dirname "$0")/setup.sh"

build=${1:-build}

# A new NVRTC may come out before its linker and headers,
# so the newest is tested alone as well as the newest complete toolkit.
declare -A conda_packages=(
    [12.0]="cuda-version=12.0 cuda-nvrtc libnvjitlink cuda-cudart-dev cuda-cccl"
    [13]="cuda-version=13 cuda-nvrtc libnvjitlink cuda-cudart-dev cuda-cccl"
    [13-alone]="cuda-nvrtc=13")
declare -A wheels=(
    [12.0]="nvidia-cuda-nvrtc-cu12==12.0.* nvidia-nvjitlink-cu12==12.0.* nvidia-cuda-runtime-cu12==12.0.*
        nvidia-cuda-nvcc-cu12==12.0.* nvidia-cuda-cccl-cu12==12.0.*"
    [13]="cuda-toolkit[nvrtc,nvjitlink,cudart,crt,cccl]==13.*"
    [13-alone]="nvidia-cuda-nvrtc==13.*")

# The package lists are split into words, and are not patterns.
set -f

install_toolkit() {
    local version=$1 root=$2
    [[ -e $root/installed ]] && return
    rm -rf "$root"
    # shellcheck disable=SC2086
    if command -v micromamba >/dev/null; then
        conda_install "$root" ${conda_packages[$version]}
    else
        say "Installing with pip into $root: ${wheels[$version]}"
        pip_install --no-compile --target "$root" ${wheels[$version]}
    fi
    touch "$root/installed"
}

log=$build/meson-logs/nvrtc-versions.json
mkdir -p "$build/meson-logs"
: >"$log"
status=0

run_suites() {
    KILN_NVRTC=$1 meson test -C "$build" --no-rebuild --print-errorlogs --logbase nvrtc-version "${@:2}" || status=1
    cat "$build/meson-logs/nvrtc-version.json" >>"$log"
}

for version in 12.0 13 13-alone; do
    root=$deps/nvrtc-$version
    install_toolkit $version "$root"
    say "Testing with $(find "$root" -type f -name 'libnvrtc.so.*' -print -quit)"
    run_suites "$root" --suite any_nvrtc
    if [[ $version == *-alone ]]; then
        run_suites "$root" cuda_carried_headers
    else
        run_suites "$root" --suite any_toolkit --no-suite slow
    fi
done
python3 tools/count-tests.py "$log" && ((status == 0))
