# shellcheck shell=bash
# A compiler and a sysroot for glibc 2.28, the oldest that kiln supports. They go into .deps/, from conda-forge.
# shellcheck source=tools/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/setup.sh"

root=$deps/glibc-2.28
target=x86_64-conda-linux-gnu
sysroot=$root/$target/sysroot

has_old_glibc() { [[ -e $sysroot/usr/include/utlist.h && -e $root/lib/pkgconfig/libssl.pc ]]; }

can_use_old_glibc() {
    [[ $(uname -m) == x86_64 ]] && { has_old_glibc || command -v micromamba >/dev/null; }
}

# Makes Meson build with them.
use_old_glibc() {
    if ! has_old_glibc; then
        conda_install "$root" sysroot_linux-64=2.28 gcc_impl_linux-64=14 cmocka xxhash libhiredis openssl=3
        # conda-forge has no uthash, which is only headers.
        local uthash
        uthash=$(echo | cc -M -include uthash.h -xc - | grep -o '[^ ]*/uthash.h')
        cp "${uthash%/*}"/ut{hash,list}.h "$sysroot/usr/include"
    fi
    export CC=$root/bin/$target-gcc PKG_CONFIG_LIBDIR=$root/lib/pkgconfig
}

# Usage: need_conda_python VERSION, such as 3.12 or 3.14t. Sets conda_python to the interpreter.
need_conda_python() {
    local package=python=$1
    [[ $1 != *t ]] || package=python-freethreading=${1%t}
    conda_python=$deps/python-$1/bin/python
    [[ -x $conda_python ]] || conda_install "$deps/python-$1" "$package"
}
