"""A thread-safe wrapper around PyCUDA that cannot abort the process. All work goes to the default stream.

PyCUDA aborts if a thread ends with a context pushed, and aborts or leaks if one of its objects is collected
without one. So a context is pushed only for the duration of a call, and each Gpu, which is never destroyed,
owns every PyCUDA object. The finalizers of DeviceMemory and CudaModule only queue a release with the Gpu.
"""

__lazy_modules__ = ["rsfront.runtime.device.memory_pool"]

import atexit
import contextlib
import ctypes
import functools
import operator
import threading
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from rsfront.errors import DeviceError, KernelError
from rsfront.runtime.device import probe, staging
from rsfront.runtime.device.memory_pool import MemoryPool
from rsfront.runtime.device.probe import FORK_ERROR_MESSAGE, import_bindings
from rsfront.support.fork_safety import ChildReset, register_child_reset

DEFAULT_STREAM = 1  # the legacy default stream's handle, in the driver and in both array protocols

_STICKY_ERRORS = (226, 700, 702, 710, *range(714, 720), 721)  # the context is unusable after these

_gpus: dict[int, "Gpu"] = {}
_open_lock = threading.RLock()
_is_forked = False


def get_unavailable_reason() -> str | None:
    """What CUDA lacks on this machine and how to get it, or None if a GPU is ready."""
    return FORK_ERROR_MESSAGE if _is_forked else probe.probe_cuda()


def is_disabled_by_fork() -> bool:
    """Whether CUDA is unavailable because this process was forked after its parent initialized CUDA."""
    return get_unavailable_reason() == FORK_ERROR_MESSAGE


def _get_error_string(status: int) -> str:
    bindings = import_bindings()
    _, text = bindings.cuGetErrorString(bindings.CUresult(status))
    return text.decode() if text else f"error {status:d}"


def open_gpu(index: int = 0) -> "Gpu":
    """The process's one Gpu for this device. It uses the primary context, as PyTorch and CuPy do."""
    index = operator.index(index)
    with _open_lock:
        if reason := get_unavailable_reason():
            raise DeviceError(reason)
        if index not in _gpus:
            import pycuda.driver as cuda  # noqa: PLC0415

            try:
                count = cuda.Device.count()
                if not 0 <= index < count:
                    raise DeviceError(f"there is no GPU {index}: this machine has {count}, numbered from 0")
                _gpus[index] = Gpu(cuda, index)
            except cuda.Error as error:
                raise DeviceError(f"GPU {index} could not be opened: {error}") from None
        return _gpus[index]


def get_first_open_gpu() -> "Gpu | None":
    """The first GPU that this process opened, if any. Does not initialize CUDA."""
    return None if _is_forked else next(iter(_gpus.values()), None)


def find_gpu_by_address(address: int) -> "Gpu | None":
    """The GPU whose memory contains `address`, if any."""
    if reason := get_unavailable_reason():
        raise DeviceError(reason)
    bindings = import_bindings()
    attribute = bindings.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
    status, index = bindings.cuPointerGetAttribute(attribute, address)
    return None if status else open_gpu(index)


class Gpu:
    """One device; see `open_gpu`. Driver failures raise DeviceError, and exhausted memory MemoryError."""

    def __init__(self, cuda: Any, index: int) -> None:
        device = cuda.Device(index)
        self.index = index
        self.name: str = device.name()
        self.arch = "sm_{}{}".format(*device.compute_capability())
        self.multiprocessor_count: int = device.get_attribute(cuda.device_attribute.MULTIPROCESSOR_COUNT)
        threads_per_sm = device.get_attribute(cuda.device_attribute.MAX_THREADS_PER_MULTIPROCESSOR)
        self.max_resident_threads: int = self.multiprocessor_count * threads_per_sm
        self.total_memory: int = device.total_memory()

        # The `.cu` kernels launched since the last synchronization. Only they can make illegal accesses.
        self.unchecked_kernels: set[str] = set()

        self._cuda = cuda
        self._context = device.retain_primary_context()
        self._push = self._context.push
        self._pop = cuda.Context.pop
        self._lock = threading.RLock()
        self._event: Any = None
        self._staging: staging.StagingBuffers | None = None
        self._pool = MemoryPool(cuda, self.total_memory)
        self._modules: dict[int, tuple[Any, dict[str, Any]]] = {}  # each with its kernels, by name
        self._released_modules: deque[int] = deque()
        # Never collected: neither a forked child nor a dying interpreter may run PyCUDA's destructors.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))

    def __repr__(self) -> str:
        return f"<Gpu {self.index}: {self.name}>"

    def get_attribute(self, name: str) -> int:
        """A device attribute, by its name in the driver, such as MAX_GRID_DIM_X."""
        return _query_attribute(self, name)

    def allocate_memory(self, size: int) -> "DeviceMemory":
        """Uninitialized memory, aligned to 256 bytes. Even an empty block has a unique address."""
        size = operator.index(size)
        if size < 0:
            raise ValueError(f"cannot allocate {size} bytes")
        if not _is_forked:
            with self._lock:
                if address := self._pool.pop_idle_block(size):
                    return DeviceMemory(self, address, size)
        action = f"allocating {size:,} bytes"
        if size > self.total_memory:
            raise MemoryError(f"{action} on GPU {self.index} failed: it has {self.total_memory:,} in total")
        address = self._call_in_context(action, self._retry_if_out_of_memory, self._pool.allocate_block, size)
        return DeviceMemory(self, address, size)

    def copy_to_device(self, address: int, host_buffer: Any) -> None:
        """Copy a C-contiguous buffer to the device. The buffer may be changed as soon as this returns."""
        view = _as_contiguous_view(host_buffer)
        if view.nbytes > staging.CHUNK_BYTES:
            self._call_in_context(
                "copying from the host",
                lambda: self._get_staging_buffers().copy_to_device(int(address), view),
            )
        elif view.nbytes:
            self._call_in_context("copying from the host", self._cuda.memcpy_htod, int(address), view)

    def copy_to_host(self, host_buffer: Any, address: int) -> None:
        """Wait for earlier work, then fill a C-contiguous buffer from the device."""
        view = _as_contiguous_view(host_buffer)
        if view.readonly:
            raise ValueError("host_buffer is read-only, but must be writable")
        if view.nbytes > staging.CHUNK_BYTES:
            self._call_in_context(
                "copying to the host", lambda: self._get_staging_buffers().copy_to_host(view, int(address))
            )
            self.unchecked_kernels.clear()
        elif view.nbytes:
            self._call_in_context("copying to the host", self._cuda.memcpy_dtoh, view, int(address))
            self.unchecked_kernels.clear()
        else:
            self.synchronize()

    def copy_on_device(self, dst: int, src: int, size: int) -> None:
        """Copy between two ranges of device memory that do not overlap."""
        if size:
            self._call_in_context("copying", self._cuda.memcpy_dtod, int(dst), int(src), int(size))

    def fill_memory(self, address: int, byte: int, size: int) -> None:
        if size:
            self._call_in_context("filling memory", self._cuda.memset_d8, int(address), int(byte), int(size))

    def synchronize(self) -> None:
        self._call_in_context("waiting for work", self._cuda.Context.synchronize)
        self.unchecked_kernels.clear()

    def order_streams(self, producer: int | None, consumer: int | None) -> None:
        """Make later work on stream `consumer` wait for the work now on `producer`. None is the default."""
        if producer != consumer:
            self._call_in_context("ordering streams", self._wait_on_event, producer, consumer)

    @contextlib.contextmanager
    def order_with_stream(self, stream: int | None) -> Iterator[None]:
        """Order the work queued in the `with` block after the work now on `stream`, and before its next."""
        self.order_streams(stream, None)
        try:
            yield
        finally:
            self.order_streams(None, stream)

    def reserve_stack(self, bytes_per_thread: int) -> None:
        """Raise the stack size limit, for recursive kernels. The limit is never lowered."""
        context, limit = self._cuda.Context, self._cuda.limit.STACK_SIZE

        def raise_limit() -> None:
            if context.get_limit(limit) < bytes_per_thread:
                self._retry_if_out_of_memory(context.set_limit, limit, int(bytes_per_thread))

        self._call_in_context(f"reserving {bytes_per_thread:,} bytes of stack per thread", raise_limit)

    def load_module(self, cubin: bytes) -> "CudaModule":
        """Load a cubin. Each load has its own copy of the cubin's variables."""

        def load_cubin() -> int:
            if self._released_modules:
                self._unload_released_modules()
            module = self._retry_if_out_of_memory(self._cuda.module_from_buffer, cubin)
            self._modules[id(module)] = module, {}
            return id(module)

        return CudaModule(self, self._call_in_context("loading a module", load_cubin))

    def _set_default_context(self) -> None:
        """Make GPU 0's context current on a thread that has none, as the CUDA runtime does.

        Another GPU's context would change which device PyTorch and CuPy use by default.
        """
        bindings = import_bindings()
        status, context = bindings.cuCtxGetCurrent()
        if self.index == 0 and not status and not int(context):
            bindings.cuCtxSetCurrent(self._context.handle)

    def _call_in_context(self, action: str, function: Callable[..., Any], *arguments: object) -> Any:
        """Call into PyCUDA with the context pushed."""
        if _is_forked:
            raise DeviceError(FORK_ERROR_MESSAGE)
        with self._lock:
            try:
                # KeyboardInterrupt can follow any call, so the push is in the `try` and the pop comes first.
                is_pushed = True
                try:
                    try:
                        self._push()
                    except self._cuda.Error:
                        is_pushed = False
                        raise
                    return function(*arguments)
                finally:
                    if is_pushed:
                        self._pop()
            except self._cuda.Error as error:
                fault = next(
                    (text for text in map(_get_error_string, _STICKY_ERRORS) if text in str(error)), None
                )
                if self.unchecked_kernels and fault:
                    names = " or ".join(sorted(self.unchecked_kernels))
                    raise KernelError(
                        f"the kernel {names} failed on GPU {self.index}: {fault}. "
                        "This process's CUDA context is lost, so only a new process can use the GPU"
                    ) from None
                error_class = MemoryError if isinstance(error, self._cuda.MemoryError) else DeviceError
                raise error_class(f"{action} on GPU {self.index} failed: {error}") from None

    # The methods below run inside `_call_in_context`.

    def _get_staging_buffers(self) -> staging.StagingBuffers:
        self._staging = self._staging or staging.StagingBuffers(self._cuda)
        return self._staging

    def _wait_on_event(self, producer: int | None, consumer: int | None) -> None:
        """PyCUDA accepts only its own streams. A wait captures the event's state, so one event suffices."""
        bindings, status = import_bindings(), 0
        if self._event is None:
            status, self._event = bindings.cuEventCreate(bindings.CUevent_flags.CU_EVENT_DISABLE_TIMING)
        if status := (
            status
            or bindings.cuEventRecord(self._event, producer)[0]
            or bindings.cuStreamWaitEvent(consumer, self._event, 0)[0]
        ):
            raise DeviceError(f"ordering streams on GPU {self.index} failed: {_get_error_string(status)}")

    def _retry_if_out_of_memory(self, function: Callable[..., Any], *arguments: object) -> Any:
        try:
            return function(*arguments)
        except self._cuda.MemoryError:
            self._pool.free_idle_blocks()
            self._unload_released_modules()
        return function(*arguments)

    def _unload_released_modules(self) -> None:
        self._cuda.Context.synchronize()
        while self._released_modules:
            # PyCUDA's kernels keep their module alive, and an uncollected CudaFunction may share this dict.
            self._modules.pop(self._released_modules.popleft())[1].clear()


# Calls `self._release()` with no Python frame. A signal handler can run in such a frame, and an exception
# from a finalizer, KeyboardInterrupt included, is discarded.
_FRAMELESS_FINALIZER = property(operator.attrgetter("_release"))


class DeviceMemory:
    """A block of device memory. It returns to its Gpu's pool when it is garbage-collected."""

    __slots__ = ("__weakref__", "_release", "address", "gpu", "size")
    __del__ = _FRAMELESS_FINALIZER

    def __init__(self, gpu: Gpu, address: int, size: int) -> None:
        self.gpu = gpu
        self.address = address
        self.size = size
        self._release = functools.partial(gpu._pool.released.append, (address, size, False))

    def mark_exported(self) -> None:
        """Another library may use the block on any stream, even after its release."""
        self._release = functools.partial(self.gpu._pool.released.append, (self.address, self.size, True))

    def __reduce__(self) -> str:
        raise TypeError("device memory has one owner, and cannot be copied or pickled")


class CudaModule:
    """A loaded cubin. It stays loaded while this object or one of its CudaFunctions is alive."""

    __del__ = _FRAMELESS_FINALIZER

    def __init__(self, gpu: Gpu, key: int) -> None:
        self.gpu = gpu
        self._key = key
        self._release = functools.partial(gpu._released_modules.append, key)

    def __reduce__(self) -> str:
        raise TypeError("a loaded module has one owner, and cannot be copied or pickled")

    def get_function(self, name: str) -> "CudaFunction":
        def find_kernel() -> dict[str, Any]:
            module, kernels = self.gpu._modules[self._key]
            if name not in kernels:
                kernels[name] = module.get_function(name)
            return kernels

        return CudaFunction(self, name, self.gpu._call_in_context(f"finding the kernel {name}", find_kernel))

    def get_global(self, name: str) -> tuple[int, int]:
        """The address and size of a __device__ or __constant__ variable."""
        module, _ = self.gpu._modules[self._key]
        address, size = self.gpu._call_in_context(f"finding the variable {name}", module.get_global, name)
        return int(address), size


class CudaFunction:
    """A kernel of a loaded module."""

    def __init__(self, module: CudaModule, name: str, kernels: dict[str, Any]) -> None:
        self.module = module
        self.name = name
        self._kernels = kernels
        self._action = f"launching {name}"
        self._call_in_context = module.gpu._call_in_context
        self._shared_limit = 0

    def launch(
        self, grid: tuple[int, ...], block: tuple[int, ...], parameters: bytes, shared: int = 0
    ) -> None:
        """Queue the kernel and return; a fault in it is raised by a later call.

        `grid` and `block` hold one to three Python ints. `parameters` has C's struct layout, without
        trailing padding. `shared` is the dynamic shared memory in bytes, which may exceed 48 KiB.
        """
        if shared > self._shared_limit:
            action = f"reserving {shared:,} bytes of shared memory for {self.name}"
            self._call_in_context(action, self._raise_shared_limit, shared)
        # PyCUDA's public launch methods cost several times as much, and make a deprecated driver call.
        self._call_in_context(
            self._action, self._kernels[self.name]._launch_kernel, grid, block, parameters, shared, None
        )

    def launch_in_current_context(
        self, grid: tuple[int, ...], block: tuple[int, ...], parameters: memoryview
    ) -> None:
        """Launch without pushing the context, if it is current. The caller must rule out a forked child."""
        try:
            self._kernels[self.name]._launch_kernel(grid, block, parameters, 0, None)
        except self.module.gpu._cuda.Error:
            # The driver rejects a kernel whose context is not current.
            self.launch(grid, block, bytes(parameters))
            self.module.gpu._set_default_context()

    def get_max_threads(self) -> int:
        """The maximum threads per block, given the kernel's registers and launch bounds."""
        attribute = self.module.gpu._cuda.function_attribute.MAX_THREADS_PER_BLOCK
        return int(
            self._call_in_context(f"querying {self.name}", self._kernels[self.name].get_attribute, attribute)
        )

    def _raise_shared_limit(self, size: int) -> None:
        attribute = self.module.gpu._cuda.function_attribute.MAX_DYNAMIC_SHARED_SIZE_BYTES
        kernel = self._kernels[self.name]
        if size > kernel.get_attribute(attribute):
            kernel.set_attribute(attribute, size)
        self._shared_limit = size


@functools.cache
def _query_attribute(gpu: Gpu, name: str) -> int:
    bindings = import_bindings()
    attribute = getattr(bindings.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
    status, value = bindings.cuDeviceGetAttribute(attribute, gpu.index)
    if status:
        raise DeviceError(f"querying {name} of GPU {gpu.index} failed: {_get_error_string(status)}")
    return int(value)


def _as_contiguous_view(buffer: Any) -> memoryview:
    view = memoryview(buffer)
    # PyCUDA would accept Fortran order too, and so transpose the data.
    if not view.c_contiguous:
        raise ValueError(f"host_buffer has strides {view.strides}, but must be C-contiguous")
    return view


@atexit.register
def _block_threads_at_exit() -> None:
    """Python terminates daemon threads at any point, and PyCUDA aborts if that is inside one of its calls."""
    if not _is_forked:
        _open_lock.acquire()
        for gpu in _gpus.values():
            gpu._lock.acquire()


def _reset_after_fork() -> None:
    global _is_forked, _open_lock
    _is_forked = probe.is_initialized
    _open_lock = threading.RLock()


register_child_reset(ChildReset.GPU_DRIVER, _reset_after_fork)
