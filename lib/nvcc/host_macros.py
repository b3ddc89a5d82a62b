#!/usr/bin/env python3
"""Keeps the names of the macros that the host's headers define.

host_macros.py --list > host_macros.txt    asks this machine's nvcc and g++
host_macros.py OUTPUT host_macros.txt      writes the tables of host_macros.c

Each line of the list has some headers, a colon, and macros that each of them defines.
"""

import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

HEADER_NAMES = """
    algorithm any array atomic bit bitset cassert ccomplex cctype cerrno cfenv cfloat charconv chrono cinttypes
    ciso646 climits clocale cmath codecvt compare complex concepts condition_variable csetjmp csignal cstdalign
    cstdarg cstdbool cstddef cstdint cstdio cstdlib cstring ctgmath ctime cuchar cwchar cwctype deque exception
    execution filesystem forward_list fstream functional future initializer_list iomanip ios iosfwd iostream istream
    iterator limits list locale map memory memory_resource mutex new numbers numeric optional ostream queue random
    ranges ratio regex set shared_mutex source_location span sstream stack stdexcept streambuf string string_view
    system_error thread tuple type_traits typeindex typeinfo unordered_map unordered_set utility valarray variant
    vector version alloca.h assert.h byteswap.h complex.h ctype.h cxxabi.h dirent.h dlfcn.h endian.h err.h errno.h
    error.h execinfo.h fcntl.h features.h fenv.h float.h getopt.h glob.h inttypes.h iso646.h libgen.h limits.h
    locale.h malloc.h math.h memory.h netdb.h omp.h poll.h pthread.h pwd.h sched.h semaphore.h setjmp.h signal.h
    spawn.h stdalign.h stdarg.h stdbool.h stddef.h stdint.h stdio.h stdlib.h string.h strings.h syslog.h termios.h
    time.h uchar.h unistd.h wchar.h arpa/inet.h netinet/in.h netinet/tcp.h linux/limits.h sys/cdefs.h sys/file.h
    sys/ioctl.h sys/ipc.h sys/mman.h sys/param.h sys/resource.h sys/select.h sys/shm.h sys/socket.h sys/stat.h
    sys/sysinfo.h sys/time.h sys/timeb.h sys/times.h sys/types.h sys/uio.h sys/un.h sys/utsname.h sys/wait.h"""
HEADERS = HEADER_NAMES.split()

# NVRTC has its own of the first kinds. Nobody tests the rest: guards, and the libraries' inner workings.
LEFT_OUT = re.compile(
    r"""__cpp_(?!lib_).*|__cplusplus|__EXCEPTIONS|__LP64__|__STDC(|_HOSTED)__|__STDCPP_DEFAULT.*|NULL|assert|alloca|va_.*
    |_.*_(H|H_|TCC|defined|defined__|DEFINED|DECLARED)|_GLIBCXX(?!_RELEASE|_USE_CXX11_ABI).*|_PSTL.*|__glibcxx.*|__gthr.*
    |__(FLT\d|DEC\d).*|__.*_T_TYPE|__(DECL|attr|nonnull|fortif|glibc_|HAVE_|MATH).*|_?_[a-z]*_[a-z_]*[a-z]""",
    re.VERBOSE,
)


def defined_by(command: list[str], text: str) -> set[str]:
    """Less those of the toolkit's own headers and options."""
    output = subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout
    names: set[str] = set()
    is_hosts = True
    for line in output.splitlines():
        if marker := re.match(r'# \d+ "(.*?)"', line):
            is_hosts = "cuda" not in marker[1] and marker[1] != "<command-line>"
        elif (macro := re.match(r"#(define|undef) (\w+)", line)) and is_hosts:
            names = names | {macro[2]} if macro[1] == "define" else names - {macro[2]}
    return {name for name in names if not LEFT_OUT.fullmatch(name) or name.startswith("__cpp_lib_")}


def list_macros() -> None:
    baseline = defined_by(["nvcc", "-E", "-Xcompiler", "-dD", "-x", "cu", "/dev/null"], "")
    sources: dict[str, list[str]] = defaultdict(list, {name: ["nvcc"] for name in baseline})
    for header in HEADERS:
        macros: set[str] = set()
        for standard in "-std=gnu++17", "-std=gnu++20":
            found = defined_by(["g++", "-E", "-dD", standard, "-x", "c++", "-"], f"#include <{header}>\n")
            macros |= {name for name in found if standard.endswith("17") or name.startswith("__cpp_lib_")}
        for name in macros - baseline:
            sources[name].append(header)
    groups: dict[str, list[str]] = defaultdict(list, {" ".join(HEADERS): []})
    for name, headers in sorted(sources.items()):
        groups[" ".join(headers)].append(name)
    for headers_text, names in sorted(groups.items()):
        print(f"{headers_text}: {' '.join(names)}".rstrip())


def write_tables(output: Path, listing: Path) -> None:
    groups = [[part.split() for part in line.split(":")] for line in listing.read_text(encoding="ascii").splitlines()]
    headers = sorted({header for group, _ in groups for header in group})
    sets = [sum(1 << headers.index(header) for header in group) for group, _ in groups]
    macros = sorted((name, index) for index, (_, names) in enumerate(groups) for name in names)
    lines = ["static const char host_headers[][24] = {", *(f'"{header}",' for header in headers), "};"]
    lines += ["static const uint64_t header_sets[][MAX_HOST_HEADERS / 64] = {"]
    lines += ["{" + ", ".join(f"{bits >> at & 2**64 - 1}U" for at in range(0, 256, 64)) + "}," for bits in sets]
    lines += ["};", "static const char macro_names[] =", *(f'"{name}\\0"' for name, _ in macros), ";"]
    lines += ["static const struct host_macro host_macros[] = {"]
    offset = 0
    for name, index in macros:
        lines.append(f"{{{offset}, {index}}},")
        offset += len(name) + 1
    output.write_text("\n".join([*lines, "};\n"]), encoding="ascii")


if sys.argv[1] == "--list":
    list_macros()
else:
    write_tables(Path(sys.argv[1]), Path(sys.argv[2]))
