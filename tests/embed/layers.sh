#!/usr/bin/env bash
# tools/check-layers.py notices each kind of fault, in a small tree made here.
cd "$(dirname "$0")/../.." || exit
source tests/support/cases.sh

tree=$scratch/tree

# Usage: check_with [FILE TEXT]. Appends the text to the file in a sound tree of two layers.
check_with() {
    rm -rf "$tree"
    mkdir -p "$tree"/{docs,lib/high,lib/low,lib/unlisted,python/kiln_jit}
    printf "| \`lib/%s/\` | a job |\n" high low >"$tree/docs/architecture.md"
    printf '/* A job. */\nvoid top(void);\nstruct thing {\n};\n' >"$tree/lib/high/top.h"
    printf '#include "low/first.h"\nvoid top(void)\n{\n    first();\n}\n' >"$tree/lib/high/top.c"
    printf '/* A job. */\nvoid first(void);\n' >"$tree/lib/low/first.h"
    printf 'void first(void)\n{\n    second();\n}\n' >"$tree/lib/low/first.c"
    printf '/* A job. */\nvoid second(void)\n{\n    /* top(); */\n}\n' >"$tree/lib/low/second.c"
    echo 'from ._b import b' >"$tree/python/kiln_jit/_a.py"
    (($# == 0)) || printf '%b\n' "$2" >>"$tree/lib/$1"
    tools/check-layers.py "$tree" 2>"$scratch/report"
}

refuses() {
    if check_with "$1" "$2"; then exit 1; fi
    grep "$3" "$scratch/report"
}

run_case check_with
run_case check_with low/third.c '/* A job. */\nstatic void top(void)\n{\n    top();\n}'
run_case refuses low/third.c '#include "high/top.h"' 'includes high/top.h, which is in a layer above'
run_case refuses low/third.c 'void third(void)\n{\n    top();\n}' 'uses top, which is in a layer above'
run_case refuses low/second.c '#include "low/first.h"' 'a cycle: .*includes low/first.h'
run_case refuses low/second.c 'void again(void)\n{\n    first();\n}' 'a cycle: .*uses first'
run_case refuses loose.c '' 'lies loose'
run_case refuses unlisted/third.c '' 'the table in docs/architecture.md lacks'
run_case refuses low/top.c '' 'the file name top is used twice'
run_case refuses low/first.h 'struct thing {\n};' 'struct thing is used twice'
run_case refuses low/first.h 'void second(void);' 'declares what lib/low/second.c defines'
run_case refuses low/third.c '' 'tells its job'
run_case refuses ../python/kiln_jit/_b.py 'def b():\n    from . import _a' 'a cycle: .*imports _a'
run_case refuses ../python/core.c '#include "low/first.h"' 'which is not in kiln.h'
finish
