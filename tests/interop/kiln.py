"""As much of kiln.h as the tests need, through ctypes. $KILN_LIBRARY names the library."""

import ctypes
import os
from ctypes import byref, c_char_p, c_int32, c_size_t, c_uint32, c_uint64, c_void_p, sizeof

library = ctypes.CDLL(os.environ["KILN_LIBRARY"])
library.kiln_error_message.restype = c_char_p


class Error(Exception):
    pass


def call(name, *args):
    if status := getattr(library, name)(*args):
        raise Error(f"{name} gave {status}: {library.kiln_error_message().decode()}")


def create(name, *args):
    handle = c_void_p()
    call(name, *args, byref(handle))
    return handle


def sized(**fields):
    """The leading fields of a struct that starts with struct_size. Zeros stand for the rest, and may run past it."""

    class Sized(ctypes.Structure):
        _fields_ = [("struct_size", c_size_t), *fields.items(), ("rest", c_uint64 * 32)]

        def __init__(self, **values):
            super().__init__(struct_size=sizeof(self), **values)

    return Sized


class Target(ctypes.Structure):
    _fields_ = [("context", c_void_p), ("stream", c_void_p), ("device", c_int32), ("reserved", c_uint32 * 3)]


class Arg(ctypes.Structure):
    _fields_ = [("value", c_void_p), ("size", c_uint32), ("flags", c_uint32)]


Dim3 = c_uint32 * 3
CacheOptions = sized(directory=c_char_p, flags=c_uint32, default_device=c_int32)
ProgramDesc = sized(name=c_char_p, source=c_char_p)
LaunchConfig = sized(target=Target, grid=Dim3, block=Dim3, shared_bytes=c_uint32, flags=c_uint32)
Stats = sized(compiles=c_uint64, disk_hits=c_uint64, module_loads=c_uint64)
CompilerInfo = sized(nvrtc_path=c_char_p, nvrtc_version=c_uint32, workers=c_uint32)
CACHE_IN_PROCESS = 2
ARG_DEVICE_POINTER = 1


class Cache:
    def __init__(self, flags=0):
        self.handle = create("kiln_cache_create", byref(CacheOptions(directory=b"", flags=flags)))

    def destroy(self):
        library.kiln_cache_destroy(self.handle)
        self.handle = None

    def trim(self):
        call("kiln_cache_trim", self.handle)

    def stats(self):
        call("kiln_cache_stats", self.handle, byref(stats := Stats()))
        return stats

    def compiler(self):
        call("kiln_cache_compiler", self.handle, byref(info := CompilerInfo()))
        return info


class Kernel:
    def __init__(self, cache, source, name):
        program = create("kiln_program_create", cache.handle, byref(ProgramDesc(name=b"k.cu", source=source.encode())))
        try:
            self.handle = create("kiln_kernel_get", program, name.encode())
        finally:
            library.kiln_program_release(program)

    def release(self):
        library.kiln_kernel_release(self.handle)
        self.handle = None

    def launch(self, blocks, threads, *values, stream=None):
        """Takes ctypes values. A c_void_p is a device pointer."""
        args = (Arg * len(values))(
            *(Arg(ctypes.addressof(v), sizeof(v), ARG_DEVICE_POINTER * isinstance(v, c_void_p)) for v in values)
        )
        config = LaunchConfig(target=Target(stream=stream), grid=Dim3(blocks), block=Dim3(threads))
        call("kiln_launch", self.handle, byref(config), args, c_size_t(len(args)))
