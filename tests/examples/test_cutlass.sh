#!/bin/sh
# Usage: test_cutlass.sh compile KILN_COMMAND, or test_cutlass.sh run TMA_EXAMPLE.
# Skips without the nvidia-cutlass package.
root=$(cd "$(dirname "$0")/../.." && pwd)
source=$root/examples/tma/transpose.cu
if ! include=$(PYTHONPATH=${PYTHONPATH:+$PYTHONPATH:}$root/.deps/cutlass python3 -c '
from importlib.metadata import distribution
print(distribution("nvidia-cutlass").locate_file("cutlass_library/source/include"))' 2>/dev/null); then
    echo "Skipped: the Python package nvidia-cutlass is not installed"
    exit 77
fi

if [ "$1" = run ]; then
    "$2" "$source" "$include"
else
    "$2" compile "$source" --kernel transpose --arch sm_90a -- "-I$include" &&
        "$2" compile "$root/tests/stdlib/kernels/cutlass_gemm.cu" --kernel 'cutlass::device_kernel<Gemm>' \
            --arch sm_90a --emit ptx -o - -- "-I$include" --expt-relaxed-constexpr | grep -q wgmma.mma_async
fi
case $? in
0) echo "1 passed, 0 failed, 0 skipped" ;;
77) exit 77 ;;
*)
    echo "0 passed, 1 failed, 0 skipped"
    exit 1
    ;;
esac
