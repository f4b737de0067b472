"""Launches one `__global__` function.

`KernelLauncher.launch_checked` is the slow path, which validates every argument. The fast path is a generated
function that accepts scalars, and device arrays and launch configurations that the slow path has validated.
"""

from __future__ import annotations

import contextlib
import functools
import re
import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rsfront.abi import cu_interface
from rsfront.backends.cuda.cu_compiler import CuImage
from rsfront.language.type_layout import pack_parameters
from rsfront.language.types import Array, Pointer, Scalar, Type
from rsfront.runtime.allocation import Allocation
from rsfront.runtime.cu.launch_config import LaunchConfig, LaunchConfigResolver, normalize_sizes
from rsfront.runtime.cu.marshalling import PointerArgument, pack_value
from rsfront.runtime.cu.pointers import LaunchScope
from rsfront.runtime.cu.variables import DeviceVariables, ModuleVariables
from rsfront.runtime.device.driver import Gpu
from rsfront.runtime.device.import_array import DeviceArray
from rsfront.runtime.elements import Element
from rsfront.runtime.memory.storage import Storage
from rsfront.runtime.script import marshalling

_MAX_CACHE_ENTRIES = 256  # launch configurations per kernel, and external arrays per pointer
_REAL_CLASSES = frozenset({float, int, np.float32, np.float64})

# The template's own names start with two underscores, so they cannot collide with a parameter's.
_FAST_PATH_TEMPLATE = """
def launch({parameters}*, grid=None, block=None, threads=None, shared=0, stream=None):
    try:
        __shape = __shapes[
            grid if grid is None or grid.__class__ is __int else __normalize(grid),
            block if block is None or block.__class__ is __int else __normalize(block),
            threads if threads is None or threads.__class__ is __int else __normalize(threads),
            shared if shared.__class__ is __int else __normalize(shared),
        ]
        __data = __pack({packed}) if stream is None and __ready(__copies){tests} else None
    except __Unusual:
        __data = None
    if __data is None:
        return __checked(({parameters}), grid, block, threads, shared, stream)
    __mark(__name)
    __start(__shape[0], __shape[1], __data, __shape[2])
"""


class _PointerCache:
    """The arrays that one pointer parameter accepts on the fast path."""

    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        self._is_written = True
        self._element: Element | None = None
        self._interfaces: dict[int, dict[str, Any]] = {}  # of other libraries' arrays, by address
        self._bounds: dict[int, tuple[int, int]] = {}  # of the same arrays

    def record_argument(self, reference: PointerArgument, peers: Sequence[_PointerCache]) -> None:
        """Cache a validated argument. `peers` are the caches of all the kernel's parameters."""
        _, pointer, argument, array = reference
        self._is_written = not pointer.const
        # For a pointer to a vector, validity also depends on the shape, unless the element is that vector.
        if isinstance(array, Allocation) and (array.element.lanes or not isinstance(pointer.target, Array)):
            self._element = array.element
        elif isinstance(array, DeviceArray) and array.stream is None and array.owner is argument:
            if len(self._interfaces) >= _MAX_CACHE_ENTRIES:
                self._interfaces.clear()
                self._bounds.clear()
            for peer in peers:
                if peer is not self:
                    peer._evict_partial_overlaps(array.bounds)
            self._bounds[array.address] = array.bounds
            self._interfaces[array.address] = dict(array.owner.__cuda_array_interface__)

    def _evict_partial_overlaps(self, bounds: tuple[int, int]) -> None:
        """Only the slow path checks for overlap, so no two cached arrays may partially overlap."""
        for address, (start, end) in list(self._bounds.items()):
            if (start, end) != bounds and start < bounds[1] and bounds[0] < end:
                self._interfaces.pop(address, None)
                self._bounds.pop(address, None)

    def get_address(self, argument: Any) -> int:
        """Raises KeyError or AttributeError on a cache miss."""
        if argument.__class__ is Allocation:
            buffer = argument._buffer
            storage: Storage = buffer.storage
            if buffer.element is not self._element or storage.is_shared:
                raise KeyError
            if storage.error_sources:
                storage.raise_pending_errors()
            return storage.get_device_address(self._gpu, self._is_written)
        if argument is None:
            return 0
        interface = argument.__cuda_array_interface__
        address: int = interface["data"][0]
        if self._interfaces[address] != interface:
            raise KeyError
        return address


def _describe_argument(name: str, parameter: cu_interface.CuParameterDecl) -> str:
    """Handle types are aliases of `ulong`, which is all that an error message would otherwise show."""
    handle_type = re.search(r"cuda(Texture|Surface)Object_t", parameter.type_spelling)
    return f"argument '{name}' ({handle_type[0]})" if handle_type else f"argument '{name}'"


class KernelLauncher:
    """Validates, packs and launches the calls of one overload or template instance."""

    def __init__(
        self,
        kernel: cu_interface.CuKernelDecl,
        image: CuImage,
        module_variables: ModuleVariables,
        variables: DeviceVariables,
    ) -> None:
        entry = image.binary.entries[kernel.mangled_name]
        self.kernel = kernel
        self.names = image.names[kernel.mangled_name]  # of the parameters, in Python
        self._module_variables, self._variables = module_variables, variables
        self._gpu = module_variables.module.gpu
        self._function = module_variables.module.get_function(entry.symbol)
        self._config_resolver = LaunchConfigResolver(kernel.name, entry, self._function, self._gpu)
        self._layout = pack_parameters(
            (name, parameter.type) for name, parameter in zip(self.names, kernel.parameters)
        )
        self._labels = list(map(_describe_argument, self.names, kernel.parameters))
        self._configs: dict[object, LaunchConfig] = {}
        self._pointer_caches = [_PointerCache(self._gpu) for _ in self.names]

    def pack_arguments(self, arguments: Sequence[Any]) -> tuple[bytearray, list[PointerArgument]]:
        data, references = bytearray(self._layout.size), []
        for field, label, value in zip(self._layout.fields, self._labels, arguments, strict=True):
            encoded, field_references = pack_value(field.type, value, label, self._gpu, field.offset)
            data[field.offset : field.offset + len(encoded)] = encoded
            references += field_references
        return data, references

    def launch_checked(
        self, arguments: Sequence[Any], grid: Any, block: Any, threads: Any, shared: Any, stream: Any
    ) -> None:
        data, references = self.pack_arguments(arguments)
        config = self._get_config(grid, block, threads, shared)
        if 0 in config[0]:
            return
        with self._variables.lock, LaunchScope(self._gpu, stream) as scope:
            self._variables.prepare_launch(self._module_variables, scope)
            for offset, pointer, _, array in references:
                marshalling.WORD.pack_into(data, offset, scope.get_address(array, pointer))
            self._gpu.unchecked_kernels.add(self.kernel.name)
            self._function.launch(config[0], config[1], bytes(data), config[2])
        by_offset = {reference.offset: reference for reference in references}
        for field, cache in zip(self._layout.fields, self._pointer_caches):
            if isinstance(field.type, Pointer):
                cache.record_argument(by_offset[field.offset], self._pointer_caches)

    def _get_config(self, *sizes: Any) -> LaunchConfig:
        with contextlib.suppress(KeyError, TypeError):
            return self._configs[tuple(map(normalize_sizes, sizes))]
        config = self._config_resolver.resolve_config(*sizes)
        if 0 not in config[0]:
            if len(self._configs) >= _MAX_CACHE_ENTRIES:
                self._configs.clear()
            self._configs[tuple(map(normalize_sizes, sizes))] = config
        return config

    def _make_encoder(self, type: Type) -> Callable[[Any], bytes]:
        def encode_argument(argument: Any) -> bytes:
            data, references = pack_value(type, argument, "", self._gpu)
            if references:
                raise KeyError
            return data

        return encode_argument

    def _get_converter(self, index: int, type: Type) -> tuple[str, Callable[[Any], object]]:
        """A parameter's `struct` format, and the function that converts an argument for that format."""
        if isinstance(type, Pointer):
            return "Q", self._pointer_caches[index].get_address
        return f"{type.size}s", self._make_encoder(type)

    def make_function(self) -> Callable[..., None]:
        """The kernel as a Python function, with its parameters' names and defaults."""
        namespace: dict[str, Any] = {
            "__shapes": self._configs,
            "__int": int,
            "__normalize": normalize_sizes,
            "__ready": self._variables.is_prepared,
            "__copies": self._module_variables,
            "__checked": self.launch_checked,
            "__mark": self._gpu.unchecked_kernels.add,
            "__name": self.kernel.name,
            "__start": self._function.launch,
            "__Unusual": (AttributeError, KeyError, OverflowError, TypeError, ValueError, struct.error),
            "__f": _REAL_CLASSES,
            "__isinstance": isinstance,
            "__integers": (int, np.integer),
            "__b": (bool,),
        }
        formats, packed, guards, end = ["<"], [], [], 0
        for index, field in enumerate(self._layout.fields):
            type, name = field.type, field.name
            formats.append(f"{field.offset - end}x")
            end = field.offset + type.size
            if isinstance(type, Scalar) and type.name != "bfloat16":
                # `struct` checks ranges, but accepts more classes than the slow path does.
                formats.append(marshalling.get_packer(type).format[1:])
                packed.append(name)
                if type.kind in "fb":
                    guards.append(f" and {name}.__class__ in __{type.kind}")
                else:
                    guards.append(f" and __isinstance({name}, __integers)")
            else:
                format_code, namespace[f"__convert{index}"] = self._get_converter(index, type)
                formats.append(format_code)
                packed.append(f"__convert{index}({name})")
        namespace["__pack"] = struct.Struct("".join(formats)).pack
        parameter_list = "".join(f"{name}, " for name in self.names)
        source = _FAST_PATH_TEMPLATE.format(
            parameters=parameter_list, packed=", ".join(packed), tests="".join(guards)
        )
        exec(_compile_source(source), namespace)
        function = namespace.pop("launch")
        function.__defaults__ = tuple(
            value for parameter in self.kernel.parameters for value in parameter.default
        )
        function.__qualname__ = function.__name__ = self.kernel.name
        function.__doc__ = f"{self.kernel}\n\n{self.kernel.doc}".strip()
        return function  # type: ignore[no-any-return]


@functools.lru_cache(maxsize=256)
def _compile_source(text: str) -> Any:
    return compile(text, "<rsfront launch>", "exec")
