"""CuPy, JAX, Numba and cuda.core, alone and together."""

import kiln_jit as kiln
import numpy as np
import pytest
from kiln_jit import _arrays

ONE = {"grid": 1, "block": 32}


@pytest.mark.parametrize("dtype", ["float16", "float32", "int32", "complex128"])
def test_cupy_dtypes(cupy, program, dtype):
    x, y = cupy.ones(32, dtype), cupy.ones(64, dtype)
    program.kernel("saxpy", x.dtype)(2, x, y[32:], 32, **ONE)
    assert y.tolist() == [1] * 32 + [3] * 32


def test_this_cupy_is_read_the_quick_way(cupy):
    assert "cupy" in _arrays._ways_to_read(cupy.ones(1))


def test_cupy_refusals(cupy, saxpy):
    y = cupy.ones(32, "float32")
    with pytest.raises(TypeError, match="cupy.ndarray of float64"):
        saxpy(2, cupy.ones(32), y, 32, **ONE)
    with pytest.raises(ValueError, match="strided"):
        saxpy(2, y[::2], y, 16, **ONE)
    saxpy(2, cupy.ones(0, "float32"), y, 0, **ONE, device=y.device)


def test_cupy_stream_is_followed(cupy, late_copy):
    x, y = cupy.ones(32, "float32"), cupy.zeros(32, "float32")
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        late_copy(x, y, **ONE)
        assert not stream.done
        assert y.tolist() == [1] * 32


def test_struct_and_constant(cupy, program):
    apply, x = program.kernel("apply"), cupy.ones(32, "float32")
    apply.variable("scale").write(np.float32(10))
    apply(np.array((2, 0.5), np.dtype([("slope", "f4"), ("offset", "f8")], align=True)), x, **ONE)
    assert x.tolist() == [25] * 32


def test_variable_takes_arrays_of_cupy_and_jax(cupy, jnp):
    table = kiln.Program("__constant__ float table[4];").variable("table")
    for values in cupy.arange(4, dtype="float32"), jnp.arange(4, dtype="float32") + 1:
        table.write(values)
        assert table.read().tolist() == values.tolist()


def test_two_libraries_on_different_streams(cupy, torch, late_copy):
    with cupy.cuda.Stream(non_blocking=True), torch.cuda.stream(torch.cuda.Stream()):
        first, second, third = torch.ones(32, device="cuda"), cupy.zeros(32, "float32"), torch.zeros(32, device="cuda")
        late_copy(first, second, **ONE)
        late_copy(second, third, **ONE)
        assert third.tolist() == second.tolist() == [1] * 32


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_jax_array_is_an_input(jnp, torch, program, dtype):
    x, y = jnp.arange(32, dtype=dtype), torch.ones(32, dtype=getattr(torch, dtype), device="cuda")
    program.kernel("saxpy", getattr(jnp, dtype))(2, x, y, 32, **ONE, device=x.device)
    assert y.tolist() == list(range(1, 64, 2))


def test_jax_array_that_is_still_being_computed_and_then_dropped(jnp, cupy, late_copy):
    matrix, y = jnp.ones((4096, 4096)), cupy.zeros(32, "float32")
    late_copy((matrix @ matrix)[0, :32], y, **ONE)
    assert jnp.full(32, 7.0).sum() == 7 * 32
    assert jnp.from_dlpack(y).tolist() == [4096] * 32


def test_jax_refusals(jnp, saxpy):
    import jax

    x = jnp.ones(32)
    with pytest.raises(ValueError, match="read-only"):
        saxpy(2, x, x, 32, **ONE)
    with pytest.raises(TypeError, match="host memory"):
        saxpy(2, jax.device_put(x, jax.devices("cpu")[0]), None, 0, **ONE)


def test_numba(numba, saxpy, late_copy):
    x, y = numba.to_device(np.arange(32, dtype="float32")), numba.to_device(np.ones(32, "float32"))
    saxpy(2, x, y, 32, **ONE)
    assert y.copy_to_host().tolist() == list(range(1, 64, 2))
    with pytest.raises(ValueError, match="strided"):
        saxpy(2, x[::2], y, 16, **ONE)

    stream = numba.stream()
    z = numba.device_array(32, "float32", stream=stream)
    late_copy(x, z, **ONE)
    assert z.copy_to_host(stream=stream).shape == (32,)
    late_copy(z, y, **ONE, stream=stream)
    stream.synchronize()
    assert y.copy_to_host().tolist() == list(range(32))


def test_streams_of_cuda_core_and_cupy(cuda_core, cupy, late_copy):
    device = cuda_core.Device()
    device.set_current()
    ours, theirs = device.create_stream(), cupy.cuda.Stream(non_blocking=True)
    x = cupy.ones(32, "float32")
    for stream, handle in (ours, int(ours.handle)), (ours.handle, int(ours.handle)), (theirs, theirs.ptr):
        late_copy(x, x, **ONE, stream=stream, device=device)
        assert cupy.cuda.runtime.streamQuery(handle) != 0
        device.sync()


def test_cupy_memory_texture_and_surface(cupy):
    texture, runtime = cupy.cuda.texture, cupy.cuda.runtime
    program = kiln.Program("""
        __global__ void put(cudaSurfaceObject_t to) { surf2Dwrite(float(threadIdx.x), to, 4 * threadIdx.x, 0); }
        __global__ void get(cudaTextureObject_t x, float *y) { y[threadIdx.x] = tex2D<float>(x, threadIdx.x, 0); }
    """)
    channel = texture.ChannelFormatDescriptor(32, 0, 0, 0, runtime.cudaChannelFormatKindFloat)
    array = texture.CUDAarray(channel, 32, 1, flags=runtime.cudaArraySurfaceLoadStore)
    resource = texture.ResourceDescriptor(runtime.cudaResourceTypeArray, cuArr=array)
    reading = texture.TextureDescriptor((runtime.cudaAddressModeClamp,) * 2, runtime.cudaFilterModePoint)
    surface, sampled = texture.SurfaceObject(resource), texture.TextureObject(resource, reading)
    y = cupy.zeros(32, "float32")
    program.kernel("put")(surface, **ONE)
    program.kernel("get")(sampled, y.data, **ONE)
    assert y.tolist() == list(range(32))


def test_buffer_and_tensor_map_of_cuda_core(cuda_core, cupy, saxpy):
    device = cuda_core.Device()
    device.set_current()
    buffer, y = device.allocate(128, stream=device.default_stream), cupy.ones(32, "float32")
    cupy.cuda.runtime.memcpy(int(buffer.handle), y.data.ptr, 128, cupy.cuda.runtime.memcpyDeviceToDevice)
    saxpy(2, buffer, y, 32, **ONE)
    assert y.tolist() == [3] * 32
    if device.compute_capability < (9, 0):
        pytest.skip("this GPU has no tensor maps")
    from cuda.core.utils import StridedMemoryView

    source = """
        struct alignas(64) Map { unsigned long long words[16]; };
        __global__ void first_word(const __grid_constant__ Map map, unsigned long long *out) { *out = map.words[0]; }
    """
    out, view = cupy.zeros(1, "uint64"), StridedMemoryView.from_any_interface(y, stream_ptr=-1)
    kiln.Program(source).kernel("first_word")(view.as_tensor_map(box_dim=(32,)), out, grid=1, block=1)
    assert out.item() == y.data.ptr


def test_pinned_tensor_is_ready_when_the_call_returns(torch, late_copy):
    x, y = torch.ones(32, device="cuda"), torch.zeros(32).pin_memory()
    late_copy(x, y, **ONE)
    assert y.tolist() == [1] * 32


def test_raw_addresses_follow_the_current_stream(torch, late_copy):
    with torch.cuda.stream(torch.cuda.Stream()):
        x, y = torch.ones(32, device="cuda"), torch.zeros(32, device="cuda")
        late_copy(x.data_ptr(), y.data_ptr(), **ONE)
        assert y.tolist() == [1] * 32
