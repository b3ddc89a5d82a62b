#!/usr/bin/env bash
# Builds kiln against glibc 2.28, the oldest that it supports, and runs the tests of the compiler and of sources on it.
# The sysroot and its compiler go into .deps/, from conda-forge. Without micromamba this reports a skip.
set -euo pipefail
# shellcheck source=tools/old-glibc.sh
source "$(dirname "$0")/old-glibc.sh"

if ! can_use_old_glibc; then
    say "Skipped: testing on glibc 2.28 needs micromamba, on x86-64"
    echo "0 passed, 0 failed, 1 skipped"
    exit
fi

need_build_tools g++
use_old_glibc

# Every program names the sysroot's loader, so the worker that a test starts runs on the old glibc too.
# An RPATH, unlike a RUNPATH, also serves the libraries that NVRTC needs.
configure build-glibc -Dtests=enabled -Dredis=enabled -Doptimization=1 -Ddebug=false \
    -Dc_args=-Wno-deprecated-declarations \
    -Dc_link_args="-Wl,--dynamic-linker=$sysroot/lib64/ld-linux-x86-64.so.2,--disable-new-dtags \
        -Wl,-rpath,$sysroot/lib64:$root/lib"
ninja -C build-glibc -j "$(nproc)" lib/libkiln.a tools/command/kiln tools/worker/kiln-worker

loaded=$(LD_TRACE_LOADED_OBJECTS=1 build-glibc/tools/worker/kiln-worker)
if grep / <<<"$loaded" | grep -vF "$sysroot/"; then
    die "the worker would load those, which are not from $sysroot"
fi

# iconv would look for its converters where the sysroot's own system has them.
test_launcher=(env GCONV_PATH="$sysroot/usr/lib64/gconv")
run_tests build-glibc --suite any_nvrtc --suite any_toolkit --no-suite slow
