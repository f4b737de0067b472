"""The state of one loaded `.cu` file: its CUDA modules on one GPU, and its variables."""

import functools
import os
from collections.abc import Iterable
from typing import Any

from rsfront.abi import cu_interface
from rsfront.abi.interface import ExportedKernel
from rsfront.errors import DeviceError
from rsfront.runtime.cu import foreach
from rsfront.runtime.cu.launch import KernelLauncher
from rsfront.runtime.cu.program import CuProgram
from rsfront.runtime.cu.variables import DeviceVariables, ModuleVariables
from rsfront.runtime.device import device_selection, driver
from rsfront.runtime.dispatch import dispatcher
from rsfront.runtime.memory.storage import invalidate_plans
from rsfront.runtime.script import marshalling


def _select_gpu(device: str | None, file_name: str) -> driver.Gpu:
    if gpu := device_selection.select_device(device):
        return gpu
    if (device or os.environ.get("RSFRONT_DEVICE")) == "cpu":
        setting_name = "device" if device else "RSFRONT_DEVICE"
        raise DeviceError(
            f"{setting_name} is 'cpu', but {file_name} is CUDA C++, which runs only on an NVIDIA GPU"
        )
    raise DeviceError(
        f"{file_name} is CUDA C++, which runs only on an NVIDIA GPU, but {driver.get_unavailable_reason()}"
    )


class CuScriptState:
    def __init__(self, program: CuProgram, device: str | None) -> None:
        self.program = program
        file = program.bundle.main.rpartition("/")[2]
        self.gpu = gpu = _select_gpu(device, file)
        self._image = image = program.get_image(gpu.arch)
        self.interface = image.exports
        self._module_variables = ModuleVariables(
            gpu.load_module(image.binary.cubin), image.binary.variables, self.interface.variables
        )
        self.variables = DeviceVariables(gpu, self.interface.variables, self._module_variables)

    def find_export[Named: (cu_interface.CuKernelFamily, cu_interface.CuVariableDecl, ExportedKernel)](
        self, exports: Iterable[Named], name: str
    ) -> Named:
        """Raises AttributeError if `__CUDA_ARCH__` hides, on this GPU, a name of the generated module."""
        for export in exports:
            if export.name == name:
                return export
        raise AttributeError(f"{name!r} is not defined for this GPU's architecture, {self.gpu.arch}")

    @functools.cached_property
    def foreach_dispatcher(self) -> dispatcher.Dispatcher:
        """The dispatcher that launches the foreach functions."""
        program = foreach.ForeachLoader(self.program, self.gpu.arch, self.interface, self.variables)
        return foreach.ForeachDispatcher(program, f"cuda:{self.gpu.index}")

    def make_launchers(self, name: str) -> list[KernelLauncher]:
        """A launcher for each overload or explicit instantiation that is called `name`."""
        family = self.find_export(self.interface.families, name)
        return [
            KernelLauncher(kernel, self._image, self._module_variables, self.variables)
            for kernel in family.kernels
        ]

    def instantiate_template(self, instance: str) -> KernelLauncher:
        image = self.program.get_image(self.gpu.arch, instance)
        module_variables = ModuleVariables(
            self.gpu.load_module(image.binary.cubin), image.binary.variables, self.interface.variables
        )
        return KernelLauncher(image.kernels[0], image, module_variables, self.variables)

    def get_global(self, name: str) -> Any:
        with self.variables.lock:
            return self.variables.get_value(self.find_export(self.interface.variables, name))

    def set_global(self, name: str, value: Any) -> None:
        with self.variables.lock:
            variable = self.find_export(self.interface.variables, name)
            if marshalling.holds_references(variable.type):
                invalidate_plans()
            self.variables.set_value(variable, value)
