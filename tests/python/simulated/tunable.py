"""A kernel with scripted times and outputs, and a tuner for it. Child processes import this too."""

import ctypes

import kiln_jit as kiln
import numpy as np
import sim

SOURCE = """
struct Holder { float *x; const float *y; };
struct Several { float *xs[2]; };
struct alignas(64) CUtensorMap_st { unsigned long long opaque[16]; };
template <int N> __global__ void scripted_add(float *x, int n, int stride) { static_assert(N != 13, "unlucky"); ++*x; }
__global__ void scripted_add_within(Holder holder, int n, int stride) {}
__global__ void scripted_add_to_first(Several several, int n, int stride) { *several.xs[0] = *several.xs[1]; }
__global__ void scripted_add_via(float *x, int n, int stride, const long *table) { ++*x, ++*(float *)*table; }
__global__ void scripted_add_quads(float4 *x, int n, int stride) {}
__global__ void scripted_add_beside(float *x, int n, int stride, float *other) {}
__global__ void scripted_add_both(float *x, int n, int stride, float *other) { ++*x, ++*other; }
__global__ void scripted_add_mapped(float *x, int n, int stride, const __grid_constant__ CUtensorMap_st map) {}
__global__ void scripted_two(float *const *xs, int n, int stride) {}
"""
TIMES = {32: 30, 64: 10, 128: 20}


def script(times=TIMES, amounts=None):
    """Each is by the threads of a block. The kernel adds its amount, which is 1 unless it is given, to n elements."""
    for threads, microseconds in times.items():
        sim.view.view_script(threads, ctypes.c_double(microseconds), ctypes.c_float((amounts or {}).get(threads, 1)))


def memory(array):
    """The simulated device's memory is the host's."""
    return np.ctypeslib.as_array((ctypes.c_float * 32).from_address(array.address))


def zeros(kind=sim.InterfaceArray, **keywords):
    array = kind(**keywords)
    memory(array)[:] = 0
    return array


def tuner_for(program, name="scripted_add<1>", **changes):
    usual = {
        "space": {"threads": list(TIMES)},
        "kernel": lambda c, *_: program.kernel(name),
        "launch": lambda c, *_: {"grid": 1, "block": c.threads},
        "key": lambda x, n, *_: n.bit_length(),
    }
    return kiln.Tuner(**{**usual, **changes})


def tuner_in(directory=None, changes=None, **settings):
    program = kiln.Program(SOURCE, cache=kiln.Cache(directory, **settings))
    return program.cache, tuner_for(program, **(changes or {}))
