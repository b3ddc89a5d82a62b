#!/usr/bin/env bash
# kiln.h keeps its ABI, and the check that says so notices each kind of break.
cd "$(dirname "$0")/../.." || exit
source tests/support/cases.sh

check_after() {
    sed "$1" include/kiln.h >"$scratch/kiln.h"
    if cmp include/kiln.h "$scratch/kiln.h"; then exit 1; fi
    tools/check-abi.py "$scratch/kiln.h" >"$scratch/report"
}

allows() { check_after "$1"; }

refuses() {
    if check_after "$1"; then exit 1; fi
    grep "$2" "$scratch/report"
}

run_case tools/check-abi.py
run_case allows 's/^} kiln_stats;/uint64_t more; &/'
run_case allows 's/^#define KILN_FOREVER/enum { KILN_MORE = 1 }; KILN_API void kiln_more(void);\n&/'
run_case refuses 's/^} kiln_stats;/uint32_t more; &/' 'padding in kiln_stats'
run_case refuses 's/^} kiln_arg;/uint64_t more; &/' 'struct kiln_arg'
run_case refuses 's/uint64_t disk_hits;/uint64_t more; &/' 'kiln_stats.disk_hits'
run_case refuses 's/int32_t device;/uint32_t device;/' 'kiln_target.device'
run_case refuses 's/uint32_t timeout_ms)/uint64_t timeout_ms)/' 'function kiln_build_wait'
run_case refuses '/kiln_cache_trim(/d' 'function kiln_cache_trim'
run_case refuses 's/void \*user, int level/int level, void *user/' 'typedef kiln_log_callback'
run_case refuses 's/KILN_ERROR_LIMIT = 10/KILN_ERROR_LIMIT = 11/' 'constant KILN_ERROR_LIMIT'
run_case refuses 's/0x4B000000/0x4C000000/' 'macro KILN_DEVICE'
finish
