#!/usr/bin/env bash
# Makes a release of the last commit, installs it, moves it, and uses it as docs/start/install.md says.
cd "$(dirname "$0")/../.." || exit
source tests/support/cases.sh

checkout=$PWD
prefix="$scratch/moved/prefix"
export PKG_CONFIG_PATH=$prefix/lib/pkgconfig
cp -r tests/embed/consumer "$scratch"
cd "$scratch" || exit

compiles_in_a_worker() {
    [[ $("$@") == "compiled _Z4fillIfEvPT_ in a worker" ]]
}

# Usage: follow_manual HEADING PREFIX. Runs the shell commands under that heading.
follow_manual() {
    local commands
    # shellcheck disable=SC2016 # the backticks are Markdown
    commands=$(sed -n "/^## $1/,/^## /p" "$checkout/docs/start/install.md" | sed -nE '/^`{3}sh/,/^`{3}$/{/^`/!p}')
    [[ $commands ]]
    eval "${commands//\/opt\/kiln/$2}"
}

# The demo has been run first, so build/ is taken.
tarball_installs_and_moves() {
    git clone --quiet "$checkout" clone
    meson setup clone/build clone -Dtests=disabled
    meson dist -C clone/build --no-tests
    tar xf clone/build/meson-dist/kiln-*.tar.xz
    (
        cd kiln-*/ || exit
        meson setup build -Dtests=disabled -Dprefix="$scratch/elsewhere"
        CFLAGS='-Werror -flto' follow_manual Installing "$scratch/prefix"
    )
    mkdir moved
    mv prefix moved
    rm -rf clone kiln-*/
}

shared_library_is_versioned() {
    [[ $(readlink "$prefix/lib/libkiln.so.0") == libkiln.so.$(pkg-config --modversion kiln) ]]
    readelf -d "$prefix/lib/libkiln.so" | grep 'SONAME.*\[libkiln.so.0\]'
}

libraries_export_the_header_and_no_more() {
    sed -nE 's/^KILN_API .*[ *](kiln_\w+)\(.*/\1/p' "$prefix/include/kiln.h" | sort >declared
    nm -D --defined-only "$prefix/lib/libkiln.so" | awk 'NF == 3 { print $3 }' | sort | diff declared -
    nm -g --defined-only "$prefix/lib/libkiln.a" | awk 'NF == 3 { print $3 }' | sort | diff declared -
}

library_holds_no_code_that_aborts() {
    nm -D --undefined-only "$prefix/lib/libkiln.so" >imports
    if grep -Ew 'abort|__assert_fail|exit' imports; then exit 1; fi
}

nothing_links_or_installs_a_cuda_library() {
    find "$prefix" -type f -executable -exec readelf -d {} + | grep NEEDED >needs
    find "$prefix" -printf '%f\n' >>needs
    if grep -Ei 'lib(cu|nv)' needs; then exit 1; fi
}

command_compiles() {
    echo '__global__ void k() {}' >k.cu
    KILN_CACHE_DIR='' KILN_LOG=warning "$prefix/bin/kiln" compile k.cu --kernel k --arch sm_80 -o k.cubin 2>messages
    [[ -s k.cubin ]]
    if grep -i worker messages; then exit 1; fi
}

pkg_config_links_the_shared_library() {
    read -ra flags < <(pkg-config --cflags --libs kiln)
    cc -std=c99 -pedantic -Wall -Wextra -Werror consumer/main.c "${flags[@]}" -o shared
    LD_LIBRARY_PATH=$prefix/lib compiles_in_a_worker ./shared
}

pkg_config_links_the_static_library() {
    read -ra flags < <(pkg-config --cflags --libs --static kiln)
    cc consumer/main.c "${flags[@]/#-lkiln/-l:libkiln.a}" -o static
    KILN_WORKER=$(pkg-config --variable=worker kiln) compiles_in_a_worker ./static
    ./static | grep 'compiled .* in this process'
}

manual_links_both_libraries() {
    unset PKG_CONFIG_PATH
    cp consumer/main.c engine.c
    follow_manual pkg-config "$prefix"
    compiles_in_a_worker ./engine
    follow_manual 'Static linking' "$prefix"
    compiles_in_a_worker out/engine
}

cmake_links_both_libraries() {
    cmake -S consumer -B cmake -G Ninja -DCMAKE_PREFIX_PATH="$prefix"
    cmake --build cmake
    compiles_in_a_worker cmake/shared
    compiles_in_a_worker cmake/alone/static
    cmake/sealed "$PWD/consumer/kernels/ops/fill.cuh"
}

embedded_tree_follows_its_files() {
    echo '// a new header' >consumer/kernels/ops/new.cuh
    cmake --build cmake
    grep 'a new header' cmake/shared
    echo '// an edit' >consumer/kernels/ops/new.cuh
    cmake --build cmake
    grep 'an edit' cmake/shared
}

static_link_into_a_library_exports_nothing() {
    cc -shared -fPIC -fvisibility=hidden -I"$prefix/include" consumer/main.c "$prefix/lib/libkiln.a" -pthread -ldl -o engine.so
    nm engine.so | grep kiln_launch
    if nm -D --defined-only engine.so | grep .; then exit 1; fi
}

cmake_fetches_from_a_git_url_and_installs() {
    cmake -S consumer -B fetched -G Ninja -DKILN_URL="file://$checkout" -DKILN_COMMIT="$(git -C "$checkout" rev-parse HEAD)" \
        -DKILN_MESON_OPTIONS=-Doptimization=0 -DCMAKE_INSTALL_LIBDIR=lib
    cmake --build fetched
    compiles_in_a_worker fetched/shared
    compiles_in_a_worker fetched/alone/static
    fetched/sealed "$PWD/consumer/kernels/ops/fill.cuh"
    cmake --install fetched --prefix fetched-prefix
    rm -rf fetched
    compiles_in_a_worker fetched-prefix/bin/shared
}

# The toolkit's headers are hidden from the build, and only the parent's own target is asked for.
subproject_builds_from_a_git_url() {
    mkdir -p consumer/subprojects
    printf '[wrap-git]\nurl = file://%s\nrevision = %s\n' "$checkout" "$(git -C "$checkout" rev-parse HEAD)" \
        >consumer/subprojects/kiln.wrap
    meson setup parent consumer --force-fallback-for=kiln -Dkiln:toolkit_headers=/nonexistent \
        -Dlibdir=lib -Dprefix="$scratch/parent-prefix"
    [[ ! -e parent/subprojects/kiln/tests && ! -e parent/subprojects/kiln/examples ]]
    ninja -C parent consumer
    compiles_in_a_worker parent/consumer
    ninja -C parent embedding
    compiles_in_a_worker parent/embedding
}

subproject_links_statically() {
    meson configure parent -Dkiln:default_library=static
    ninja -C parent consumer
    if readelf -d parent/consumer | grep libkiln; then exit 1; fi
    compiles_in_a_worker parent/consumer
}

subproject_installs_its_worker() {
    meson install -C parent
    rm -rf parent
    compiles_in_a_worker parent-prefix/bin/consumer
}

run_case tarball_installs_and_moves
run_case shared_library_is_versioned
run_case libraries_export_the_header_and_no_more
run_case library_holds_no_code_that_aborts
run_case nothing_links_or_installs_a_cuda_library
run_case command_compiles
run_case pkg_config_links_the_shared_library
run_case pkg_config_links_the_static_library
run_case manual_links_both_libraries
run_case cmake_links_both_libraries
run_case embedded_tree_follows_its_files
run_case static_link_into_a_library_exports_nothing
run_case cmake_fetches_from_a_git_url_and_installs
run_case subproject_builds_from_a_git_url
run_case subproject_links_statically
run_case subproject_installs_its_worker
finish
