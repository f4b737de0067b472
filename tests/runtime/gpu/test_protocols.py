"""Edge cases of DLPack and the CUDA array interface. Offsets and constants are from dlpack.h 1.1."""

import contextlib
import ctypes
import sys
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest
from cuda_emulator.external_arrays import DLPackArray, HostTensor, InterfaceArray, MockStream
from cuda_emulator.harness import require_emulator
from numpy.testing import assert_array_equal

import rsfront
from rsfront import Allocation
from rsfront.runtime.device import import_array

VALUES = np.arange(8, dtype=np.float32)
FIELDS = {
    "major": (0, ctypes.c_uint32),
    "flags": (24, ctypes.c_uint64),
    "data": (32, ctypes.c_uint64),
    "device_type": (40, ctypes.c_int32),
    "device_id": (44, ctypes.c_int32),
    "code": (52, ctypes.c_uint8),
    "bits": (53, ctypes.c_uint8),
    "lanes": (54, ctypes.c_uint16),
    "strides": (64, ctypes.c_uint64),
    "byte_offset": (72, ctypes.c_uint64),
}
IS_COPIED = 2


def get_capsule_field(capsule, name):
    prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    start = prototype(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor_versioned")
    return FIELDS[name][1].from_address(start + FIELDS[name][0])


def patch_capsule_fields(array, **changes):
    def export_capsule(**options):
        capsule = array.__dlpack__(**options)
        for name, value in changes.items():
            get_capsule_field(capsule, name).value = value
        return capsule

    return SimpleNamespace(__dlpack__=export_capsule, __dlpack_device__=array.__dlpack_device__)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("protocols") / "test.rs"
    path.write_text("#pragma version(1)\nfloat RS_KERNEL twice(float v) { return 2 * v; }")
    return path


@pytest.fixture
def twice(path, device):
    return rsfront.load(path, device).twice


def test_unknown_major_version_is_rejected():
    with pytest.raises(BufferError, match="data uses DLPack version 2"):
        Allocation(patch_capsule_fields(VALUES, major=2))


@pytest.mark.parametrize(
    ("changes", "name"),
    [({"code": 6, "bits": 1}, "bool1"), ({"code": 0, "bits": 4}, "int4"), ({"lanes": 4}, "float32x4")],
)
def test_packed_types_are_rejected(changes, name):
    with pytest.raises(TypeError, match=f"data has dtype {name}, which is not a supported element type"):
        Allocation(patch_capsule_fields(VALUES, **changes))


def test_byte_offset_and_null_strides():
    array = patch_capsule_fields(VALUES[:6].reshape(2, 3), byte_offset=8, strides=0)
    assert Allocation(array).numpy().tolist() == [[2, 3, 4], [5, 6, 7]]


def test_copied_tensor_is_read_only(twice):
    array = patch_capsule_fields(VALUES.copy(), flags=IS_COPIED)
    assert_array_equal(twice(array), 2 * VALUES)
    with pytest.raises(ValueError, match="out is read-only"):
        twice(VALUES, out=array)


def test_unversioned_capsule_keeps_host_array_read_only(twice):
    class Immutable(HostTensor, bytes):
        pass

    with pytest.raises(ValueError, match="out is read-only"):
        twice(VALUES, out=Immutable(VALUES.copy()))


def test_unversioned_capsule_keeps_gpu_array_read_only(twice, cuda):
    array = DLPackArray(cuda, VALUES)
    immutable = SimpleNamespace(
        __dlpack__=lambda stream: array.__dlpack__(stream=stream),
        __dlpack_device__=array.__dlpack_device__,
        __cuda_array_interface__={"data": (array.memory.address, True), "version": 2},
    )
    assert_array_equal(twice(immutable).numpy(), 2 * VALUES)
    with pytest.raises(ValueError, match="out is read-only"):
        twice(VALUES, out=immutable)


def test_exported_copy_sets_is_copied_flag(twice):
    array = twice(Allocation(VALUES))
    is_on_gpu = array.__dlpack_device__() == (2, 0)
    for options, is_copy in [({}, False), ({"copy": True}, True), ({"dl_device": (1, 0)}, is_on_gpu)]:
        capsule = array.__dlpack__(max_version=(1, 0), **options)
        assert get_capsule_field(capsule, "flags").value == IS_COPIED * is_copy


def test_empty_tensor_has_null_address(twice):
    capsule = twice(Allocation(VALUES[:0])).__dlpack__(max_version=(1, 0))
    assert get_capsule_field(capsule, "data").value == 0
    assert np.from_dlpack(Allocation(VALUES[:0])).shape == (0,)


def test_failed_export_does_not_mark_storage_shared():
    array = Allocation(np.zeros(2, [("a", "f4"), ("b", "i4")]))
    with pytest.raises(BufferError, match="DLPack has no type"):
        array.__dlpack__()
    assert not array._buffer.storage.is_shared


def test_bfloat16_round_trips_on_host():
    array = Allocation(VALUES.astype(ml_dtypes.bfloat16))
    capsule = array.__dlpack__(max_version=(1, 0))
    assert (get_capsule_field(capsule, "code").value, get_capsule_field(capsule, "bits").value) == (4, 16)
    assert Allocation(patch_capsule_fields(array)).numpy().tolist() == VALUES.tolist()


@pytest.mark.parametrize("array_class", [InterfaceArray, DLPackArray])
def test_bfloat16_is_imported_from_gpu(cuda, array_class):
    assert (
        Allocation(array_class(cuda, VALUES.astype(ml_dtypes.bfloat16))).numpy().tolist() == VALUES.tolist()
    )


def test_managed_memory_device_is_found_by_address(cuda):
    assert (
        import_array.import_device_array(
            patch_capsule_fields(DLPackArray(cuda, VALUES), device_type=13, device_id=99), ""
        ).gpu
        is cuda
    )


def test_capsule_is_released_after_synchronizing(path, cuda, monkeypatch):
    twice, events = rsfront.load(path, "cuda").twice, []

    class Watched(DLPackArray):
        def __del__(self):
            events.append("deleter")

    base = DLPackArray(cuda, VALUES)
    array = SimpleNamespace(
        __dlpack__=lambda **options: Watched(cuda, VALUES, memory=base.memory).__dlpack__(**options),
        __dlpack_device__=base.__dlpack_device__,
    )
    monkeypatch.setattr(cuda, "synchronize", lambda: events.append("wait"))
    for _ in range(4):  # later calls use the cached plan
        events.clear()
        assert_array_equal(twice(array).numpy(), 2 * VALUES)
        assert events[-2:] == ["wait", "deleter"]


def test_launch_is_ordered_with_torch_current_stream(path, cuda, monkeypatch):
    require_emulator(cuda)

    class Tensor(DLPackArray):
        device, layout = "cuda:0", "strided"
        is_conj = is_neg = staticmethod(lambda: False)

    current = SimpleNamespace(cuda_stream=0)
    streams = SimpleNamespace(device=contextlib.nullcontext, current_stream=lambda device: current)
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(Tensor=Tensor, cuda=streams, strided="strided"))
    twice, array = rsfront.load(path, "cuda").twice, Tensor(cuda, VALUES)
    for _ in range(3):
        twice(array)
    stream = MockStream(cuda)
    current.cuda_stream = stream.handle
    twice(array)
    assert stream.get_launch_ordering() == (True, True)
