"""The bases of the classes that are generated from a `.cu` file."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NoReturn

import numpy as np

from rsfront.api.kernel import Kernel
from rsfront.api.script import BaseScript
from rsfront.runtime.cu import overloads
from rsfront.runtime.cu.instance import CuScriptState
from rsfront.runtime.cu.program import CuProgram
from rsfront.runtime.elements import get_dtype
from rsfront.runtime.launch.trace_context import active_traces, trace_context


class CuScript(BaseScript):
    """An instance of a `.cu` file on one GPU, with its own `__device__` and `__constant__` variables."""

    _program_: ClassVar[CuProgram]
    _instance_: CuScriptState

    def __init_subclass__(cls) -> None:
        if "_source_" in vars(cls):
            cls._program_ = CuProgram(cls._source_.bundle, cls._source_.options)

    def __init__(self, device: str | None = None) -> None:
        """`device` is "auto", "cuda" or "cuda:N"; the default is RSFRONT_DEVICE, or else "auto"."""
        vars(self)["_instance_"] = CuScriptState(self._program_, device)

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"{self._instance_.interface.file} keeps its state on a GPU, so it cannot be pickled")

    def __repr__(self) -> str:
        return f"<Script {self._instance_.interface.file} on cuda:{self._instance_.gpu.index}>"


@dataclass
class CuStructType:
    """The descriptor of an exported struct, which evaluates to its dtype."""

    name: str

    def __get__(self, script: CuScript | None, owner: type[CuScript]) -> np.dtype[np.void]:
        exports = script._instance_.interface if script else owner._program_.exports
        return get_dtype(exports.types[self.name])


def _order_after_trace(name: str, launch: Callable[..., None]) -> Callable[..., None]:
    """Returns `launch`, wrapped to run the pending steps first if a fused function is being traced."""
    if active_traces and (trace := trace_context.get_trace()):
        return functools.partial(trace.run_cu_call, name, launch)
    return launch


class _GlobalFunction:
    name: ClassVar[str]  # qualified with its namespaces

    def __init__(self, instance: CuScriptState) -> None:
        self._instance = instance

    def __repr__(self) -> str:
        return f"<kernel {self.name} of {self._instance.interface.file}>"


class Global(_GlobalFunction):
    """A `__global__` function that has no overloads."""

    def __init__(self, instance: CuScriptState) -> None:
        super().__init__(instance)
        self._function = instance.make_launchers(self.name)[0].make_function()

    @property
    def _launch(self) -> Callable[..., None]:
        return _order_after_trace(self.name, self._function) if active_traces else self._function


class Overloaded(_GlobalFunction):
    """A set of `__global__` functions with one name. The arguments of a call select the overload."""

    def __init__(self, instance: CuScriptState) -> None:
        super().__init__(instance)
        self._overloads = overloads.OverloadSet(self.name, instance.make_launchers(self.name))

    def _launch(self, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> None:
        _order_after_trace(self.name, self._launch_overload)(arguments, keywords)

    def _launch_overload(self, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> None:
        self._overloads.resolve_overload(arguments, keywords)(*arguments, **keywords)


class Template(Overloaded):
    """A `__global__` function template. A subscript instantiates it, as in `kernel[np.float32, 4]`."""

    def __init__(self, instance: CuScriptState) -> None:
        super().__init__(instance)

        @functools.cache
        def instantiate_template(name: str) -> Callable[..., None]:
            function = instance.instantiate_template(name).make_function()

            @functools.wraps(function)
            def launch_kernel(*arguments: Any, **keywords: Any) -> None:
                _order_after_trace(name, function)(*arguments, **keywords)

            return launch_kernel

        self._instantiate = instantiate_template

    def __getitem__(self, subscript: object) -> Callable[..., None]:
        """Returns an instantiation. The arguments are type names, dtypes, integers, bools or enumerators."""
        arguments = subscript if isinstance(subscript, tuple) else (subscript,)
        texts = (
            overloads.format_template_argument(argument, self._instance.interface) for argument in arguments
        )
        return self._instantiate(f"{self.name}<{', '.join(texts)}>")


class Foreach(Kernel):
    """An `RS_KERNEL` function, which is launched like a RenderScript kernel."""

    def __init__(self, instance: CuScriptState) -> None:
        # `__CUDA_ARCH__` may change the set of functions, and so their slots.
        kernel = instance.find_export([function.kernel for function in instance.interface.foreach], self.name)
        vars(self)["slot"] = kernel.slot
        super().__init__(instance.foreach_dispatcher)
