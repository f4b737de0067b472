"""Minimal mocks of other libraries' arrays and streams."""

import ctypes

import numpy as np

from rsfront.runtime.device import dlpack


class MockDeviceArray:
    """A GPU copy of a NumPy array, or a view of one."""

    def __init__(self, gpu, base, view=lambda array: array, *, memory=None, stream=None, read_only=False):
        self.gpu, self.base, self.stream, self.read_only = gpu, np.array(base), stream, read_only
        self.view = view
        self.memory = memory or gpu.allocate_memory(self.base.nbytes)
        if memory is None:
            gpu.copy_to_device(self.memory.address, self.base.view(np.uint8))

    def make_view(self, view):
        return type(self)(self.gpu, self.base, view, memory=self.memory)

    def read(self):
        """The whole base array, including what is outside the view."""
        self.gpu.copy_to_host(self.base.view(np.uint8), self.memory.address)
        return self.base.copy()

    def get_interface(self):
        view = self.view(self.base)
        address = self.memory.address + view.ctypes.data - self.base.ctypes.data
        return view.__array_interface__ | {"data": (address, self.read_only), "stream": self.stream}


class InterfaceArray(MockDeviceArray):
    @property
    def __cuda_array_interface__(self):
        return self.get_interface()


class DLPackArray(MockDeviceArray):
    def __dlpack_device__(self):
        return 2, self.gpu.index

    def __dlpack__(self, *, stream=None, max_version=None):
        self.consumer_stream = stream
        return dlpack.export_capsule(self.get_interface(), self.gpu.index, self, max_version)


class HostTensor:
    """A host tensor with the pre-1.0 DLPack protocol."""

    def __init__(self, array):
        self.array = array

    def __dlpack_device__(self):
        return 1, 0

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


class MockStream:
    """A non-blocking stream with some work on it."""

    def __init__(self, gpu):
        self.driver, self.pointer, scratch = (
            ctypes.CDLL("libcuda.so.1"),
            ctypes.c_void_p(),
            gpu.allocate_memory(4),
        )

        def create_stream():
            assert self.driver.cuStreamCreate(ctypes.byref(self.pointer), 1) == 0
            address, size = ctypes.c_uint64(scratch.address), ctypes.c_size_t(4)
            assert self.driver.cuMemsetD8Async(address, 0, size, self.pointer) == 0

        gpu._call_in_context("creating a stream", create_stream)
        self.handle = self.pointer.value

    def get_launch_ordering(self):
        """(The last launch waited for this stream, this stream waits for the default one). Emulator only."""
        before = self.driver.emulatorLaunchWasAfter(self.pointer)
        return bool(before), bool(self.driver.emulatorStreamIsAfter(self.pointer, None))
