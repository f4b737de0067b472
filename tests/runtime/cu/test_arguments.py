"""The arguments that a `__global__` function accepts and rejects."""

import ml_dtypes
import numpy as np
import pytest

import rsfront
from rsfront import Allocation
from rsfront.runtime.device.driver import Gpu

ONE_THREAD = {"threads": 1, "block": 1}
ADD = "__global__ void add(const int *a, int *b) { b[threadIdx.x] += a ? a[threadIdx.x] : 100; }"


class ExternalArray:
    """Another library's array."""

    def __init__(self, gpu, array, offset=0, **overrides):
        self.memory, self.prototype = gpu.allocate_memory(array.nbytes + offset), array
        self.address = self.memory.address + offset
        gpu.copy_to_device(self.address, array)
        interface = {
            "shape": array.shape,
            "typestr": array.dtype.str,
            "data": (self.address, False),
            "version": 3,
        }
        self.__cuda_array_interface__ = interface | overrides

    def to_numpy(self):
        self.memory.gpu.copy_to_host(array := np.empty_like(self.prototype), self.address)
        return array


def test_scalars_of_every_type_are_marshalled(load_cu_source):
    module = load_cu_source("""
        #include <cstdint>
        #include <cuda_bf16.h>
        #include <cuda_fp16.h>
        enum class Mode : int8_t { Low = -3, High = 9 };
        __global__ void take(double *out, bool a, int8_t b, double c, uint16_t d, half e, std::int64_t f,
                             __nv_bfloat16 g, Mode h, float3 i, uchar2 j, double2 k, size_t l) {
          double all[] = {double(a), double(b), c, double(d), float(e), double(f), float(g), double(h),
                          i.z, double(j.y), k.y, double(l)};
          for (int n = 0; n < 12; n++) out[n] = all[n];
        }""")
    arguments = [
        True,
        -128,
        0.1,
        65535,
        1.5,
        -(2**40),
        2.0**100,
        module.Mode.Low,
        (1, 2, 3),
        [4, 255],
        np.ones(2),
        2**63,
    ]
    expected = [1, -128, 0.1, 65535, 1.5, -(2**40), 2.0**100, -3, 3, 255, 1, 2.0**63]
    for _ in range(2):  # the second call takes the fast path
        out = Allocation.zeros(12, "double")
        module.take(out, *arguments, **ONE_THREAD)
        assert out.numpy().tolist() == expected
    for index, value, error, message in [
        (0, 2, ValueError, "'a' is 2"),
        (0, "yes", TypeError, "'a' is a str"),
        (1, 128, ValueError, "'b' is 128, but a char holds only -128 to 127"),
        (1, 1.0, TypeError, "'b' is a float, but needs an integer"),
        (2, np.complex128(1), TypeError, "'c' is a complex"),
        (3, -1, ValueError, "'d' is -1"),
        (4, 1e5, ValueError, "'e' is 100000.0, which is too large for a half"),
        (6, 1e39, ValueError, "too large for a bfloat16"),
        (7, 200, ValueError, "'h' is 200"),
        (8, (1, 2, 3, 4), ValueError, "'i' has 4 items, but needs 3: its type is float3"),
        (9, (0, 256), ValueError, r"'j'\[1\] is 256"),
    ]:
        with pytest.raises(error, match=message):
            module.take(out, *arguments[:index], value, *arguments[index + 1 :], **ONE_THREAD)


def test_keyword_arguments_defaults_and_reserved_names(load_cu_source):
    module = load_cu_source("""
        __global__ void k(int *out, int in, int block, int, float scale = 2.5f, int *more = nullptr) {
          *out = (in - block) * scale + (more ? 1 : 0); }""")
    out = np.zeros(1, np.int32)
    module.k(block_=1, in_=5, value=0, out=out, **ONE_THREAD)
    assert out[0] == 10
    with pytest.raises(TypeError, match="missing 1 required positional argument: 'value'"):
        module.k(out, 1, 2, **ONE_THREAD)


def test_pointers_accept_every_array_kind(load_cu_source, cuda):
    module, a = load_cu_source(ADD), np.arange(4, dtype=np.int32)
    kinds = [
        (np.copy, np.copy),
        (Allocation, Allocation.numpy),
        (lambda v: ExternalArray(cuda, v), ExternalArray.to_numpy),
    ]
    for make_a, _ in kinds:
        for make_b, read in kinds:
            b = make_b(a * 10)
            module.add(make_a(a), b, grid=1, block=4)
            module.add(None, b, grid=1, block=4)
            assert read(b).tolist() == [100, 111, 122, 133]


def test_external_array_is_revalidated_after_change(load_cu_source, cuda):
    module, b = load_cu_source(ADD), ExternalArray(cuda, np.zeros(2, np.int32))
    for _ in range(3):
        module.add(None, b, **ONE_THREAD)
    assert b.to_numpy()[0] == 300
    b.__cuda_array_interface__["typestr"] = "<f4"
    with pytest.raises(TypeError, match="has dtype float32"):
        module.add(None, b, **ONE_THREAD)


def test_fast_path_rejects_invalid_pointer_arguments(load_cu_source):
    module, valid = load_cu_source(ADD), Allocation.zeros(4, "int")
    module.add(valid, valid, **ONE_THREAD)
    for invalid, message in [
        (Allocation.zeros(4, "float"), "has dtype float32"),
        (1 << 40, "is an int"),
        ([1], "is a list"),
    ]:
        with pytest.raises(TypeError, match=f"argument 'b' {message}"):
            module.add(valid, invalid, **ONE_THREAD)


def test_allocation_modified_on_host_is_uploaded_again(load_cu_source):
    module, a, b = load_cu_source(ADD), Allocation.zeros(1, "int"), Allocation.zeros(1, "int")
    for value in (1, 20, 300):
        a[0] = value
        module.add(a, b, **ONE_THREAD)
    assert b[0] == 321


def test_const_data_is_not_copied_back(load_cu_source):
    module = load_cu_source("__global__ void k(const int *a) { *const_cast<int *>(a) = 5; }")
    a = np.zeros(1, np.int32)
    module.k(a, **ONE_THREAD)
    assert a[0] == 0


def test_read_only_array_can_be_read_but_not_written(load_cu_source):
    module = load_cu_source("__global__ void copy(int *from, int *to) { *to = *from; }")
    read_only, writable = np.frombuffer(bytes(4), np.int32), np.ones(1, np.int32)
    with pytest.raises(ValueError, match="argument 'to', but that array is read-only"):
        module.copy(writable, read_only, **ONE_THREAD)
    module.copy(read_only, writable, **ONE_THREAD)
    assert writable[0] == 0


def test_one_array_passed_twice_is_one_buffer(load_cu_source):
    module = load_cu_source("__global__ void k(int *a, int *b) { a[0] = a == b; b[1] = 7; }")
    base = np.zeros(8, np.int32)
    module.k(base[::2], base[::2], **ONE_THREAD)
    assert base[:4].tolist() == [1, 0, 7, 0]
    module.k(base[::2], base[1::2], **ONE_THREAD)
    assert base[:4].tolist() == [0, 0, 7, 7]
    with pytest.raises(ValueError, match="argument 'b' shares some of its memory with argument 'a'"):
        module.k(base[1:], base[:-1], **ONE_THREAD)


def test_vector_arrays_are_unpadded(load_cu_source):
    module = load_cu_source(
        """__global__ void k(const float3 *v, const float2 *z, float *out) { *out = v[1].z + z[1].y; }"""
    )
    v, out = np.arange(6, dtype=np.float32).reshape(2, 3), np.zeros(1, np.float32)
    for vectors in (v, v.ravel(), Allocation(v, "float")):
        module.k(vectors, np.complex64([0, 10j]), out, **ONE_THREAD)
        assert out[0] == 15
    with pytest.raises(ValueError, match=r"'v' has shape \(3, 4\), but needs a last axis of 3"):
        module.k(np.zeros((3, 4), np.float32), None, out, **ONE_THREAD)
    with pytest.raises(TypeError, match="padded to four lanes"):
        module.k(Allocation(v, "float3"), None, out, **ONE_THREAD)


def test_half_and_bfloat16_arrays(load_cu_source):
    module = load_cu_source("""#include <cuda_bf16.h>
        __global__ void k(const half *a, nv_bfloat16 *b) { b[threadIdx.x] = float(a[threadIdx.x]) * 2; }""")
    a, b = np.float16([1.5, -3]), Allocation(np.zeros(2, ml_dtypes.bfloat16))
    module.k(a, b, grid=1, block=2)
    assert b.numpy().tolist() == [3, -6]
    with pytest.raises(TypeError, match="has dtype float16, but needs bfloat16"):
        module.k(a, a, grid=1, block=2)


def test_structs_hold_pointers_unions_and_bases(load_cu_source):
    module = load_cu_source("""
        struct Shape { int width; };
        struct Matrix : Shape { float *cells; union { int whole; float real; } fill; };
        __global__ void fill(Matrix m) { m.cells[m.width] = m.fill.real; }""")
    array = np.zeros(4, np.float32)
    module.fill({"width": 2, "cells": array, "fill": {"real": 1.5}}, **ONE_THREAD)
    assert array.tolist() == [0, 0, 1.5, 0]
    with pytest.raises(TypeError, match=r"argument 'm'.cells has dtype int32"):
        module.fill((2, np.zeros(4, np.int32), {"whole": 1}), **ONE_THREAD)


def test_strided_misaligned_or_mistyped_external_array_is_rejected(load_cu_source, cuda):
    module, a = load_cu_source("__global__ void k(float4 *p) {}"), np.zeros((2, 4), np.float32)
    for array, error, message in [
        (ExternalArray(cuda, a, strides=(4, 8)), ValueError, "needs to be C-contiguous"),
        (ExternalArray(cuda, a, offset=4), ValueError, "needs a multiple of 16"),
        (ExternalArray(cuda, a.astype("f8")), TypeError, "has dtype float64"),
    ]:
        with pytest.raises(error, match=f"argument 'p' .*{message}"):
            module.k(array, **ONE_THREAD)


def test_launch_is_ordered_with_stream_argument(load_cu_source, monkeypatch):
    module, b, orders = load_cu_source(ADD), Allocation.zeros(1, "int"), []
    module.add(None, b, **ONE_THREAD)
    monkeypatch.setattr(Gpu, "order_streams", lambda gpu, *streams: orders.append((*streams, int(b[0]))))
    module.add(None, b, **ONE_THREAD, stream=4096)
    assert orders == [(4096, None, 100), (None, 4096, 200)]


def test_cpu_device_is_rejected(write_source):
    with pytest.raises(
        rsfront.DeviceError, match=r"device is 'cpu', but test.cu is CUDA C\+\+, which runs only"
    ):
        rsfront.load(write_source(ADD), "cpu")


def test_partial_overlap_is_rejected_after_each_array_was_accepted(load_cu_source, cuda):
    add = load_cu_source(ADD).add
    first, second, other = (ExternalArray(cuda, np.zeros(4, np.int32)) for _ in range(3))
    second.__cuda_array_interface__ |= {"data": (first.address + 4, False), "shape": (3,)}
    add(first, other, **ONE_THREAD)
    add(other, second, **ONE_THREAD)
    with pytest.raises(ValueError, match="shares some of its memory"):
        add(first, second, **ONE_THREAD)
