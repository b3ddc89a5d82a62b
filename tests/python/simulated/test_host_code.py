"""The private calls for a builder of host code."""

import ctypes
import os
import shutil
import subprocess

import kiln_jit as kiln
import pytest
from kiln_jit import _core


def test_host_half_gives_bytes_or_the_place_of_its_error():
    assert _core.host_half(b"__device__ void f() {}\nint \xff;") == b"\nint \xff;"
    with pytest.raises(kiln.CompileError, match=r"a\.cu:4: a __managed__ variable"):
        _core.host_half(b'# 4 "a.cu"\n__managed__ int m;')


@pytest.mark.skipif(not shutil.which("g++"), reason="there is no g++")
def test_kept_header_and_library_serve_through_their_descriptors(tmp_path):
    cache = kiln.Cache(tmp_path / "cache")

    def keep_and_open(name):
        key = b"\0" + name.encode()
        assert cache._open_file(key) is None
        cache._keep_file(key, tmp_path / name)
        fd, size = cache._open_file(key)
        assert os.pread(fd, size, 0) == (tmp_path / name).read_bytes()
        return fd, f"/proc/{os.getpid()}/fd/{fd}"

    (tmp_path / "a.h").write_text("#define VALUE 7\n")
    (tmp_path / "a.cpp").write_text('extern "C" int f() { return VALUE; }\n')
    subprocess.run(["g++", "-fPIC", "a.h", "-o", "a.gch"], cwd=tmp_path, check=True)
    header, path = keep_and_open("a.gch")
    (tmp_path / "kept.h.gch").symlink_to(path)
    subprocess.run(["g++", "-fPIC", "-shared", "-include", "kept.h", "a.cpp", "-o", "a.so"], cwd=tmp_path, check=True)
    library, path = keep_and_open("a.so")
    assert ctypes.CDLL(path).f() == 7
    os.close(header)
    os.close(library)
