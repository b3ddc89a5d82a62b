#!/bin/bash
# Builds tempting.cu with nvcc, and its host half with g++, and compares what they print. Usage: judge.sh CUTTER
set -euo pipefail
here=$(dirname "$0")
nvcc=$(command -v "${KILN_TEST_NVCC:-nvcc}") || { echo "skipped: there is no nvcc"; exit 77; }
include=$(dirname "$(realpath "$nvcc")")/../include
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT

cc -c -I"$include" "$here/runtime.c" -o "$work/runtime.o"
"$nvcc" -w -std=c++17 --expt-relaxed-constexpr --extended-lambda -cudart none -include "$here/prelude.h" \
    "$here/tempting.cu" "$work/runtime.o" -o "$work/theirs"

g++ -E -xc++ '-D__forceinline__=inline __attribute__((always_inline))' '-D__align__(n)=__attribute__((aligned(n)))' \
    "$here/tempting.cu" | "$1" >"$work/half.ii"
g++ -E -xc++ -std=c++17 -I"$include" "$here/prelude.h" | cat - "$work/half.ii" >"$work/whole.ii"
g++ -std=c++17 -O2 "$work/whole.ii" -o "$work/ours"

"$work/theirs" >"$work/theirs.txt"
"$work/ours" | diff "$work/theirs.txt" -
grep -q 'launch 31,1' "$work/theirs.txt"
