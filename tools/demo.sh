#!/usr/bin/env bash
# Installs what is missing, builds kiln, and runs examples/quickstart.c.
set -euo pipefail
# shellcheck source=tools/setup.sh
source "$(dirname "$0")/setup.sh"

need_build_tools
configure build-demo -Dtests=disabled
ninja -C build-demo
say "Running examples/quickstart.c"
build-demo/examples/quickstart
