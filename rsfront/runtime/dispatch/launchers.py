"""Launches one kernel or reduction of a script instance, and caches the plan of a launch that repeats."""

from __future__ import annotations

# Only a repeated launch needs these.
__lazy_modules__ = ["rsfront.runtime.dispatch.gpu_plan_cache", "rsfront.runtime.dispatch.native_dispatch"]

import functools
import weakref
from collections.abc import Callable
from typing import Any

from rsfront.abi.interface import ExportedKernel, ExportedReduction
from rsfront.runtime.dispatch import reductions
from rsfront.runtime.dispatch.dispatcher import Dispatcher
from rsfront.runtime.dispatch.gpu_plan_cache import GpuReductionPlan, make_gpu_plan
from rsfront.runtime.dispatch.native_dispatch import CpuReductionPlan, NativeDispatcher
from rsfront.runtime.launch.arguments import RequestBuilder
from rsfront.runtime.launch.request import LaunchRequest
from rsfront.runtime.script import marshalling


class BaseLauncher[Export: (ExportedKernel, ExportedReduction)]:
    """Its members are private, because the objects that users call are launchers."""

    def __init__(self, dispatcher: Dispatcher, export: Export) -> None:
        self._dispatcher = dispatcher
        self._export: Export = export
        self._arguments = RequestBuilder(dispatcher, export)
        self._last_launch: object = None

    def _record_launch(self, request: LaunchRequest) -> bool:
        """Returns whether to cache its plan: a launch that occurs twice in a row is likely to recur."""
        previous, self._last_launch = self._last_launch, (request.key, request.spans)
        return previous == self._last_launch and self._dispatcher.call_depth.value == 1


class ScriptKernelLauncher(BaseLauncher[ExportedKernel]):
    """A cached plan is installed as the instance attribute `_launch`. On a miss it calls the method."""

    def __init__(self, dispatcher: Dispatcher, export: ExportedKernel) -> None:
        super().__init__(dispatcher, export)
        self._cpu_cache: NativeDispatcher | None = None

    def _launch(
        self,
        inputs: tuple[Any, ...],
        out: Any,
        x: Any,
        y: Any,
        z: Any,
        shape: Any = None,
        user_data: Any = None,
    ) -> Any:
        return self._dispatcher.run_call(self._run_kernel, inputs, out, (x, y, z), shape, user_data)

    def _run_kernel(
        self, inputs: tuple[Any, ...], out: Any, ranges: tuple[Any, ...], shape: Any, user_data: Any
    ) -> Any:
        request, out, allocate_output = self._arguments.build_kernel(inputs, out, ranges, shape, user_data)
        if request.work_item_count:
            self._dispatcher.run_request(request)
            should_cache = self._record_launch(request)
            if should_cache and self._dispatcher.gpu_executor:
                fast_path = make_gpu_plan(
                    self._dispatcher, request, shape, allocate_output, self._bind_slow_path()
                )
                if fast_path:
                    self._launch = fast_path  # type: ignore[method-assign]
            elif should_cache:
                arrays = inputs if out is None else (*inputs, out)
                self._get_cpu_cache().record_plan(
                    request, arrays, (*ranges, shape, user_data), allocate_output
                )
        return out

    def _bind_slow_path(self) -> Callable[..., Any]:
        """The reference is weak, so that a script's memory is freed without the cycle collector."""
        return functools.partial(type(self)._launch, weakref.proxy(self))

    def _get_cpu_cache(self) -> NativeDispatcher:
        if self._cpu_cache is None:
            self._cpu_cache = NativeDispatcher(self._dispatcher, self._bind_slow_path())
            self._launch = self._cpu_cache.function  # type: ignore[method-assign]
        return self._cpu_cache


class ReductionLauncher(BaseLauncher[ExportedReduction]):
    def __init__(self, dispatcher: Dispatcher, export: ExportedReduction) -> None:
        super().__init__(dispatcher, export)
        self._cpu_cache: CpuReductionPlan | None = None
        self._gpu_cache: GpuReductionPlan | None = None

    def _try_cached_plan(self, inputs: tuple[Any, ...], x: Any, y: Any, z: Any) -> Any:
        """Returns the result as the only item of a sequence, or None if no cached plan applies."""
        if self._cpu_cache and (data := self._cpu_cache.try_launch(inputs, x, y, z)):
            return (marshalling.decode_value(self._export.result, data, self._dispatcher.handles.get_object),)
        return self._gpu_cache and self._gpu_cache.try_launch(inputs, x, y, z)

    def _reduce(self, inputs: tuple[Any, ...], x: Any, y: Any, z: Any) -> Any:
        return self._dispatcher.run_call(self._run_reduction, inputs, (x, y, z))

    def _run_reduction(self, inputs: tuple[Any, ...], ranges: tuple[Any, ...]) -> Any:
        request, record_plan = self._arguments.build_reduction(inputs, ranges), None
        should_cache = self._record_launch(request)
        if should_cache and self._dispatcher.gpu_executor:
            self._gpu_cache = GpuReductionPlan(self._dispatcher, self._export)
            record_plan = self._gpu_cache.record_plan
        elif should_cache:
            self._cpu_cache = self._cpu_cache or CpuReductionPlan(self._dispatcher)
            record_plan = functools.partial(self._cpu_cache.record_plan, inputs, ranges)
        return reductions.run_reduction(self._dispatcher, self._export, request, record_plan)
