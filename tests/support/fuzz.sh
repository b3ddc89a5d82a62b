#!/bin/sh
# Usage: fuzz.sh PROGRAM SEEDS. Fuzzes for $FUZZ_SECONDS, and leaves what it finds beside the program.
set -eu
mkdir -p "$1.corpus"
# libFuzzer's own status for a finding is 77, which Meson reads as a skip.
"$1" -max_total_time="${FUZZ_SECONDS:-10}" -timeout=30 -artifact_prefix="$1-" "$1.corpus" "$2" || exit 1
echo "1 passed, 0 failed, 0 skipped"
