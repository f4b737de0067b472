"""One instance's `__device__` and `__constant__` variables.

Each template instance and foreach function is a separate CUDA module, with its own copy of the variables.
So the values are migrated to a module before it is launched.
"""

import threading
from collections.abc import Mapping, Sequence
from typing import Any

from rsfront.abi import cu_interface
from rsfront.runtime.cu.marshalling import PointerArgument, pack_value
from rsfront.runtime.cu.pointers import LaunchScope, check_pointer_argument
from rsfront.runtime.device.driver import CudaModule, Gpu
from rsfront.runtime.script import marshalling


class ModuleVariables:
    """The addresses and sizes of one module's copies of the variables."""

    def __init__(
        self, module: CudaModule, symbols: Mapping[str, str], variables: Sequence[cu_interface.CuVariableDecl]
    ) -> None:
        self.module = module
        self.regions = {variable.name: module.get_global(symbols[variable.name]) for variable in variables}
        # A pointer's static initializer is an address in this module, so it must not be migrated.
        self.initial_values = {
            variable.name: self.read_variable(variable.name)
            for variable in variables
            if marshalling.holds_references(variable.type)
        }

    def read_variable(self, name: str) -> bytes:
        address, size = self.regions[name]
        self.module.gpu.copy_to_host(data := bytearray(size), address)
        return bytes(data)


class DeviceVariables:
    """Tracks which module holds the current values, and which arrays are bound to pointers."""

    def __init__(
        self, gpu: Gpu, variables: Sequence[cu_interface.CuVariableDecl], current: ModuleVariables
    ) -> None:
        self.lock = threading.RLock()  # held from `prepare_launch` until the launch is queued
        self._gpu = gpu
        self._mutable_names = [variable.name for variable in variables if not variable.const]
        self._current = current
        self._bound: dict[str, list[PointerArgument]] = {}  # the arrays assigned to pointers, by variable
        self._written: dict[tuple[str, int], int] = {}  # the address last stored, by variable and offset

    def is_prepared(self, module_variables: ModuleVariables) -> bool:
        """Whether a launch can skip `prepare_launch`."""
        return not self._bound and (module_variables is self._current or not self._mutable_names)

    def prepare_launch(self, module_variables: ModuleVariables, scope: LaunchScope) -> None:
        if module_variables is not self._current:
            self._migrate_values(module_variables)
        for name, references in self._bound.items():
            for offset, pointer, argument, _ in references:
                array = check_pointer_argument(
                    argument, pointer, name, self._gpu
                )  # it may have changed since it was bound
                if (address := scope.get_address(array, pointer)) != self._written.get((name, offset)):
                    self._gpu.copy_to_device(
                        module_variables.regions[name][0] + offset, marshalling.WORD.pack(address)
                    )
                    self._written[name, offset] = address

    def _migrate_values(self, module_variables: ModuleVariables) -> None:
        old = self._current
        for name in self._mutable_names:
            address, size = module_variables.regions[name]
            if name in old.initial_values and old.read_variable(name) == old.initial_values[name]:
                self._gpu.copy_to_device(address, module_variables.initial_values[name])
            else:
                self._gpu.copy_on_device(address, old.regions[name][0], size)
        self._current = module_variables

    def get_value(self, variable: cu_interface.CuVariableDecl) -> Any:
        """A pointer is returned as the array that was assigned to it, or else as an address."""
        name, type = variable.name, variable.type
        data = bytearray(self._current.read_variable(name))
        arrays: dict[int, Any] = {0: None}
        for reference in self._bound.get(name, ()):
            (word,) = marshalling.WORD.unpack_from(data, reference.offset)
            if word == self._written.get((name, reference.offset), 0):
                arrays[len(arrays)] = reference.argument
                marshalling.WORD.pack_into(data, reference.offset, len(arrays) - 1)
        return marshalling.decode_value(type, bytes(data), lambda word: arrays.get(word, word))

    def set_value(self, variable: cu_interface.CuVariableDecl, value: Any) -> None:
        name = variable.name
        data, references = pack_value(variable.type, value, name, self._gpu)
        self._gpu.copy_to_device(self._current.regions[name][0], data)
        for old in self._bound.pop(name, ()):
            self._written.pop((name, old.offset), None)
        if references := [reference for reference in references if reference.array is not None]:
            self._bound[name] = references
