#!/usr/bin/env bash
# Installs what is missing, builds kiln, and runs the tests. Arguments go to `meson test`, such as --suite store.
set -euo pipefail
# shellcheck source=tools/setup.sh
source "$(dirname "$0")/setup.sh"

need_test_tools
# A newer compiler's new warning should stop CI, and not a user.
configure build -Dtests=enabled -Dredis=enabled -Dwerror="$([[ ${CI:-} ]] && echo true || echo false)"
run_tests build "$@"
