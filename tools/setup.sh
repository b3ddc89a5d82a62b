# shellcheck shell=bash
# What demo.sh, test.sh and .ci/run share. Each step looks before it installs, so it needs no network a second time.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
deps=$PWD/.deps
PATH=$deps/venv/bin:$PATH

say() { printf '==> %s\n' "$*"; }
die() {
    printf 'error: %s\n' "$*" >&2
    exit 1
}

# ---- Debian's packages ----

links() { echo 'int main() {}' | "$@" -o /dev/null -; }

# Asks for the thing itself, so that a copy from elsewhere will do.
have_package() {
    case $1 in
    gcc) links cc -xc ;;
    libc6-dev) links cc -xc -include stdio.h ;;
    g++) links c++ -xc++ ;;
    ninja-build) command -v ninja ;;
    xz-utils) command -v xz ;;
    python3-venv) python3 -c 'import ensurepip, venv' ;;
    python3-dev) test -e "$(python3 -c 'import sysconfig; print(sysconfig.get_path("include"))')/Python.h" ;;
    ca-certificates) test -s /etc/ssl/certs/ca-certificates.crt ;;
    uthash-dev) links cc -xc -include uthash.h ;;
    libxxhash-dev) pkg-config libxxhash ;;
    libcmocka-dev) pkg-config cmocka ;;
    libssl-dev) pkg-config libssl ;;
    libhiredis-dev) pkg-config hiredis ;;
    libclang-rt-14-dev) links clang-14 -xc -fsanitize=address ;;
    *) command -v "$1" ;;
    esac >/dev/null 2>&1
}

need_packages() {
    local package missing=() apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
    for package; do
        have_package "$package" || missing+=("$package")
    done
    ((${#missing[@]})) || return 0

    command -v apt-get >/dev/null || die "install what Debian calls ${missing[*]}, then run this again"
    if ((EUID != 0)); then
        command -v sudo >/dev/null || die "as root, run: apt-get install ${missing[*]}"
        apt=(sudo "${apt[@]}")
    fi
    say "Installing with apt-get: ${missing[*]}"
    "${apt[@]}" update || say "Some package lists could not be updated; trying with the rest"
    "${apt[@]}" install -y --no-install-recommends "${missing[@]}" >/dev/null || die "could not install ${missing[*]}"
}

# ---- Python's packages ----

pip_install() {
    if [[ ! -x $deps/venv/bin/pip ]]; then
        need_packages python3-venv ca-certificates
        python3 -m venv --system-site-packages "$deps/venv"
        hash -r
    fi
    "$deps/venv/bin/pip" install --quiet --disable-pip-version-check "$@" || die "pip could not install $*"
}

# Each is NAME or NAME==VERSION.
need_python_packages() {
    local package missing=()
    for package; do
        python3 - "$package" 2>/dev/null <<'PYTHON' || missing+=("$package")
import importlib.metadata, sys
name, _, version = sys.argv[1].partition("==")
sys.exit(version not in ("", importlib.metadata.version(name)))
PYTHON
    done
    ((${#missing[@]})) || return 0
    say "Installing with pip into .deps/venv: ${missing[*]}"
    pip_install "${missing[@]}"
}

# ---- conda-forge's packages ----

# Usage: conda_install DIRECTORY PACKAGE... Replaces the directory. It needs micromamba, which is never installed here.
conda_install() {
    say "Installing with micromamba into $1: ${*:2}"
    rm -rf "$1"
    micromamba create --yes --quiet --override-channels --channel conda-forge --prefix "$@" ||
        die "micromamba could not install ${*:2}"
}

# ---- CUDA ----

cuda_12=(nvidia-cuda-nvrtc-cu12==12.9.86 nvidia-nvjitlink-cu12==12.9.86 nvidia-cuda-runtime-cu12==12.9.79
    nvidia-cuda-nvcc-cu12==12.9.86 nvidia-cuda-cccl-cu12==12.9.27 nvidia-curand-cu12==10.3.10.19
    nvidia-nvtx-cu12==12.9.79)
cuda_13=(nvidia-cuda-nvrtc==13.0.88 nvidia-nvjitlink==13.0.88 nvidia-cuda-runtime==13.0.96
    nvidia-cuda-crt==13.0.88 nvidia-cuda-cccl==13.0.85 nvidia-curand==10.4.0.35 nvidia-nvtx==13.0.85)

# Prints the newest major version of CUDA whose code every GPU here can run, or nothing when there is no GPU.
gpu_cuda_major() {
    python3 - 2>/dev/null <<'PYTHON' || true
from ctypes import CDLL, byref, c_int
driver = CDLL("libcuda.so.1")
def ask(function, *args):
    value = c_int()
    assert function(byref(value), *args) == 0
    return value.value
def architecture(device):
    return 10 * ask(driver.cuDeviceGetAttribute, 75, device) + ask(driver.cuDeviceGetAttribute, 76, device)
assert driver.cuInit(0) == 0
oldest = min(map(architecture, range(ask(driver.cuDeviceGetCount))))
major = ask(driver.cuDriverGetVersion) // 1000
print(major if oldest >= 75 else min(major, 12))  # CUDA 13 dropped Volta and all before it
PYTHON
}

# Whether the toolkit with these headers has all that kiln uses, and is no newer than the given major version.
toolkit_serves() {
    local headers=$1 version library
    version=$(sed -n 's/^#define CUDA_VERSION  *//p' "$headers/cuda.h")
    ((version / 1000 <= $2)) || return
    [[ -e $headers/crt/host_defines.h && -e $headers/curand_kernel.h ]] || return
    [[ -e $headers/cub || -e $headers/cccl/cub ]] || return
    for library in nvrtc nvJitLink; do
        compgen -G "$headers/../lib*/lib$library.so.*" || compgen -G "$headers/../lib/*/lib$library.so.*" || return
    done >/dev/null
}

# Lays NVIDIA's wheels out as one toolkit.
fetch_toolkit() {
    local root=$deps/cuda$1 wheels=("${cuda_13[@]}")
    (($1 == 12)) && wheels=("${cuda_12[@]}")
    say "No toolkit here will do. Installing with pip into .deps/cuda$1: ${wheels[*]}"
    rm -rf "$root.part"
    pip_install --no-deps --no-compile --target "$root.part/wheels" "${wheels[@]}"
    cp -alf "$root.part"/wheels/nvidia/*/{include,lib} "$root.part"
    rm -rf "$root.part/wheels" "$root.part"/lib/{libcurand*,*.alt.*}
    mv "$root.part" "$root"
}

# Sets toolkit_headers and CUDA_HOME; and gpu_major, which is empty where there is no GPU.
need_toolkit() {
    gpu_major=$(gpu_cuda_major)
    local newest=${gpu_major:-99}
    ((newest >= 12)) || die "kiln needs a driver for CUDA 12 or later (525 or later); this one is for CUDA $newest"
    if ! toolkit_headers=$(sh tools/find-cuda-headers.sh) || ! toolkit_serves "$toolkit_headers" "$newest"; then
        local major=$((newest == 12 ? 12 : 13))
        [[ -d $deps/cuda$major ]] || fetch_toolkit $major
        toolkit_headers=$deps/cuda$major/include
    fi
    export CUDA_HOME=${toolkit_headers%/include}
    unset CONDA_PREFIX # or kiln would take its NVRTC first, which may be too new for the driver
}

# Only its headers are used, so it comes without the packages that it depends on.
need_cutlass() {
    [[ ! -d $deps/cutlass ]] || return 0
    say "Installing with pip into .deps/cutlass: nvidia-cutlass"
    rm -rf "$deps/cutlass.part"
    pip_install --no-deps --no-compile --target "$deps/cutlass.part" nvidia-cutlass==4.2.0.0
    mv "$deps/cutlass.part" "$deps/cutlass"
}

# ---- Building ----

need_build_tools() {
    need_packages gcc libc6-dev meson ninja-build pkg-config python3 uthash-dev libxxhash-dev libhiredis-dev libssl-dev "$@"
    need_toolkit
}

# Usage: configure DIRECTORY [MESON OPTIONS]
configure() {
    local directory=$1 command=(setup) log
    shift
    # Meson remembers which packages were missing.
    [[ ! -f $directory/build.ninja ]] || command=(configure --clearcache)
    say "Building in $directory, with the toolkit in $CUDA_HOME"
    log=$({ meson "${command[@]}" "$directory" -Dtoolkit_headers="$toolkit_headers" "$@" &&
        ninja -C "$directory" build.ninja; } 2>&1) || die "$log"
}

# As configure, with all that the tests need. A newer compiler's new warning should stop CI, and not a user.
configure_tests() {
    need_build_tools g++ libcmocka-dev redis-server python3-dev
    need_python_packages numpy pyarrow pytest
    need_cutlass
    configure "$@" -Dtests=enabled -Dredis=enabled -Dwerror="$([[ ${CI:-} ]] && echo true || echo false)"
}

build_tests() {
    configure_tests "$@"
    ninja -C "$1" -j "$(nproc)" || {
        echo "0 passed, 1 failed, 0 skipped"
        exit 1
    }
}

# Many tests spend their time waiting for another process, which would leave a core idle.
export MESON_TESTTHREADS=${MESON_TESTTHREADS:-$(($(nproc) + 2))}
test_launcher=()

# Usage: run_tests DIRECTORY [OPTIONS OF meson test]. Ends with the count of test cases.
run_tests() {
    local directory=$1 log=$1/meson-logs/testlog.json status=0
    shift
    rm -f "$log"
    "${test_launcher[@]}" meson test -C "$directory" --print-errorlogs "$@" || status=$?
    [[ $gpu_major ]] || say "No GPU here: the tests on the real driver were skipped"
    python3 tools/count-tests.py "$log" && ((status == 0))
}
