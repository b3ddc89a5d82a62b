#!/usr/bin/env bash
# Installs what is missing, builds kiln, and runs examples/quickstart.c.
set -euo pipefail
# shellcheck source=tools/setup.sh
source "$(dirname "$0")/setup.sh"

need_build_tools
options=()
[[ -f build/build.ninja ]] || options=(-Dtests=disabled)
configure build "${options[@]}"
ninja -C build examples/quickstart tools/command/kiln
say "Running examples/quickstart.c"
build/examples/quickstart
[[ $CUDA_HOME != "$deps"/* ]] || say "For your own programs to find this NVRTC: export KILN_NVRTC=${CUDA_HOME@Q}"
