"""Launches the foreach functions of a `.cu` file like RenderScript kernels, with the file's variables."""

import weakref
from typing import Any, NoReturn, cast

from rsfront.abi import cu_interface, layouts
from rsfront.abi.variant_key import VariantKey
from rsfront.runtime.cu import program as cu_program
from rsfront.runtime.cu.pointers import LaunchScope
from rsfront.runtime.cu.variables import DeviceVariables, ModuleVariables
from rsfront.runtime.device.driver import CudaFunction, Gpu
from rsfront.runtime.dispatch import dispatcher
from rsfront.runtime.launch.aliasing import ObjectAccess
from rsfront.runtime.launch.request import LaunchRequest
from rsfront.runtime.memory.borrowed_arrays import get_identity
from rsfront.runtime.script import program


def _list_accesses(request: LaunchRequest | None) -> list[ObjectAccess]:
    """Lists the arguments, for alias checks against the arrays that the file's variables point to."""
    accesses = []
    for number, buffer in (request.arguments | request.snapshots).items() if request else ():
        is_output, storage = number == layouts.OUTPUT, buffer.storage
        accesses.append(
            ObjectAccess(
                number,
                storage,
                "output" if is_output else "input",
                not is_output,
                is_output,
                get_identity(storage),
            )
        )
    return accesses


class _ForeachFunction:
    """Wraps a CudaFunction, and synchronizes the variables of its module before each launch."""

    def __init__(
        self,
        function: CudaFunction,
        name: str,
        module_variables: ModuleVariables,
        variables: DeviceVariables,
        loader: "ForeachLoader",
    ) -> None:
        self._function, self._name, self._module_variables, self._variables = (
            function,
            name,
            module_variables,
            variables,
        )
        self._loader: ForeachLoader = weakref.proxy(loader)
        self._gpu = function.module.gpu

    def launch(self, *arguments: Any) -> None:
        accesses = _list_accesses(self._loader.request)
        with self._variables.lock, LaunchScope(self._gpu, None, accesses) as scope:
            self._variables.prepare_launch(self._module_variables, scope)
            self._loader.has_bound_arrays = scope.access_count > len(accesses)
            self._gpu.unchecked_kernels.add(self._name)
            self._function.launch(*arguments)

    def launch_in_current_context(
        self, grid: tuple[int, ...], block: tuple[int, ...], parameters: memoryview
    ) -> None:
        if not self._variables.is_prepared(self._module_variables):
            return self.launch(grid, block, bytes(parameters))
        self._gpu.unchecked_kernels.add(self._name)
        self._function.launch_in_current_context(grid, block, parameters)


class ForeachLoader:
    """Loads the wrapper kernels of one instance. They are not shared, because CUDA modules hold variables."""

    def __init__(
        self,
        file: cu_program.CuProgram,
        arch: str,
        exports: cu_interface.CuExports,
        variables: DeviceVariables,
    ) -> None:
        self._file, self._arch, self._exports, self._variables = file, arch, exports, variables
        self.request: LaunchRequest | None = None  # the launch in progress, unless it runs a cached plan
        self.has_bound_arrays = False  # a variable pointed to an array during the latest launch

    def create_program(self) -> program.CompiledProgram:
        interface = self._file.get_foreach_interface(self._arch)
        return program.CompiledProgram(
            self._file.cache_key, self._reject_analysis, interface, self._load_wrapper
        )

    def _load_wrapper(self, key: VariantKey, gpu: Gpu) -> program.LoadedCudaCode:
        code, symbols = self._file.get_foreach_code(self._arch, key)
        name = next(function.name for function in self._exports.foreach if function.kernel.slot == key.slot)
        loaded = program.LoadedCudaCode(code, gpu)
        assert loaded.function
        module_variables = ModuleVariables(loaded.function.module, symbols, self._exports.variables)
        loaded.function = cast(
            CudaFunction, _ForeachFunction(loaded.function, name, module_variables, self._variables, self)
        )
        return loaded

    def _reject_analysis(self, clamp: bool) -> NoReturn:
        """Fusion and Dask need the effects of a kernel, which are unknown for C++."""
        raise TypeError(
            f"{self._exports.file} is CUDA C++, so its functions cannot be fused or run on Dask arrays"
        )


class ForeachDispatcher(dispatcher.Dispatcher):
    """Makes each request available to `_ForeachFunction`, which checks it against the bound variables."""

    def __init__(self, loader: ForeachLoader, device: str) -> None:
        super().__init__(loader.create_program(), device)
        self._loader = loader

    def run_request(self, request: LaunchRequest) -> None:
        try:
            self._loader.request = request
            super().run_request(request)
        finally:
            self._loader.request = None
        if self.gpu_executor and self._loader.has_bound_arrays:
            self.gpu_executor.last_launch = (
                None  # prevents caching, since a cached plan does not check the variables
            )
