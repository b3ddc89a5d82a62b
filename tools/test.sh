#!/usr/bin/env bash
# Installs what is missing, builds kiln, and runs the tests. Arguments go to `meson test`, such as --suite store.
set -euo pipefail
# shellcheck source=tools/setup.sh
source "$(dirname "$0")/setup.sh"

build_tests build
run_tests build "$@"
