"""`rsfront.fuse`. The function is traced on every call, and execution plans are cached by trace."""

import functools
import threading
import types
import weakref
from collections import defaultdict
from collections.abc import Callable, Hashable
from typing import Any

from rsfront.errors import TraceError
from rsfront.fusion.plan import FusionPlan
from rsfront.fusion.proxies import TraceValue, map_leaves
from rsfront.fusion.trace import Trace, TraceStep
from rsfront.runtime.allocation import Allocation
from rsfront.runtime.launch.trace_context import active_traces, trace_context
from rsfront.runtime.memory.buffer import AllocationType, Buffer
from rsfront.runtime.memory.dask_arrays import is_dask_array
from rsfront.runtime.memory.storage import make_array_allocator

_MAX_PLANS = 16
_MAX_SIGNATURES = 1024
_EARLY_RUN_NOTE = "These run before the function continues, because the last may access an untraced array"


class _ScratchPool:
    """A pool of buffers for intermediate results. A buffer is free once its Allocation is unreferenced."""

    def __init__(self) -> None:
        self._buffers: dict[AllocationType, dict[Buffer, weakref.ref[Allocation]]] = defaultdict(dict)
        self._used_layouts: set[AllocationType] = set()

    def acquire_buffer(self, layout: AllocationType) -> Allocation:
        owners = self._buffers[layout]
        free_buffer = next((buffer for buffer, owner in owners.items() if owner() is None), None)
        allocation = (
            Allocation._from_buffer(free_buffer) if free_buffer else Allocation._create_output(layout, True)
        )
        owners[allocation._buffer] = weakref.ref(allocation)
        self._used_layouts.add(layout)
        return allocation

    def free_unused_buffers(self) -> None:
        """Frees the buffers whose layout the latest call did not use."""
        for layout in self._buffers.keys() - self._used_layouts:
            del self._buffers[layout]
        self._used_layouts.clear()


class _PlanExecutor:
    """Executes a plan on the arrays of one trace."""

    def __init__(self, trace: Trace, scratch: _ScratchPool) -> None:
        self._steps = trace.steps
        self._scratch = scratch
        self._arrays = {value.number: value.data for value in trace.values if value.data is not None}

    def resolve_values(self, tree: Any) -> Any:
        return map_leaves(
            lambda item: self._arrays[item.number] if isinstance(item, TraceValue) else item, tree
        )

    def _get_output(self, step: TraceStep, overwrites_output: bool) -> Any:
        if step.target:
            return self._arrays[step.target.number]
        value = step.result
        if not (value and value.array_type and value.layout):
            return None
        array: Any
        if overwrites_output and not value.preserves_type:
            array = self._scratch.acquire_buffer(AllocationType(*value.layout))
        elif value.array_type.element or not value.preserves_type:
            array = Allocation._create_output(AllocationType(*value.layout), overwrites_output)
        else:
            array = make_array_allocator(
                value.array_type.shape, value.array_type.dtype, not overwrites_output
            )()
        self._arrays[value.number] = array
        return array

    def _run_step(self, step: TraceStep) -> None:
        result = step.run(self.resolve_values, self._get_output(step, step.overwrites_output))
        if step.result and not step.result.array_type:
            self._arrays[step.result.number] = result

    def execute_plan(self, plan: FusionPlan) -> None:
        steps, arrays = self._steps, self._arrays
        try:
            for action in plan.actions:
                group = action.group
                if action.step is None:
                    assert group
                    group.kernel.launch_kernel(
                        [arrays[value] for value in group.inputs],
                        [self._get_output(steps[index], True) for index in group.outputs],
                    )
                    group.kernel.release_arrays()
                elif group and (source := steps[action.step].dispatcher):
                    group.kernel.capture_globals(group.steps.index(action.step), source)
                else:
                    self._run_step(steps[action.step])
                for value in action.dead_values:
                    arrays.pop(value, None)
        except BaseException:
            for group in plan.groups:
                group.kernel.release_arrays()
            raise


class FusedFunction[**P, R]:
    """The result of `fuse`: a callable that runs the kernel and intrinsic calls of a function fused."""

    def __init__(self, function: Callable[P, R]) -> None:
        if not callable(function):
            raise TypeError(f"fuse: function has type {type(function).__name__}, but must be callable")
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._lock = threading.RLock()
        self._signatures: dict[Hashable, Any] = {}
        self._plans: dict[Hashable, FusionPlan] = {}
        self._latest_plans: list[FusionPlan] = []
        self._scratch = _ScratchPool()

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> tuple[Any, ...]:
        return fuse, (self._function,)

    def _get_plan(self, trace: Trace, results: list[TraceValue]) -> FusionPlan:
        returned = tuple([value.number for value in results])
        key = tuple([step.key for step in trace.steps]), returned
        plan = self._plans.get(key)
        if plan is None:
            if len(self._plans) == _MAX_PLANS:
                del self._plans[next(iter(self._plans))]
            plan = self._plans[key] = FusionPlan(trace.steps, returned)
        return plan

    def _trace_call(self, args: Any, kwargs: Any, may_run: bool) -> tuple[Trace, Any, list[FusionPlan]]:
        """The last plan returned is for the pending steps. If `may_run`, the others have been executed."""
        plans = []

        def run_steps(trace: Trace, live_values: list[TraceValue]) -> bool:
            plans.append(self._get_plan(trace, live_values))
            if may_run:
                executor = _PlanExecutor(trace, self._scratch)
                executor.execute_plan(plans[-1])
                for value in live_values:
                    value.data = executor.resolve_values(value)
            return may_run

        if len(self._signatures) > _MAX_SIGNATURES:
            self._signatures.clear()
        trace, outer_trace = Trace(self._signatures, run_steps), trace_context.trace
        active_traces.append(None)
        try:
            trace_context.trace = trace
            args, kwargs = trace.wrap_arguments(self._function, (args, kwargs))
            results, values = trace.unwrap_placeholders(self._function(*args, **kwargs))
        finally:
            trace_context.trace = outer_trace
            trace.close()
            active_traces.pop()
        trace.pending_reads.check_and_clear()
        return trace, results, [*plans, self._get_plan(trace, values)]

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        # A nested call becomes part of the outer trace. Dask builds its own task graph.
        if trace_context.get_trace() or any(map(is_dask_array, (*args, *kwargs.values()))):
            return self._function(*args, **kwargs)
        with self._lock:
            trace, results, self._latest_plans = self._trace_call(args, kwargs, may_run=True)
            executor = _PlanExecutor(trace, self._scratch)
            executor.execute_plan(self._latest_plans[-1])
            self._scratch.free_unused_buffers()
            result: R = executor.resolve_values(results)
        return result

    def explain(self, *args: Any, **kwargs: Any) -> str:
        """Returns which steps fuse, and why the others do not.

        With arguments, it traces that call without running it. Otherwise it describes the latest call.
        """
        with self._lock:
            plans = self._trace_call(args, kwargs, may_run=False)[2] if args or kwargs else self._latest_plans
        if not plans:
            raise TraceError("the fused function has not been called yet, so explain() needs its arguments")
        lines = [line for plan in plans[:-1] for line in (*plan.explanation, _EARLY_RUN_NOTE)]
        return "\n".join(lines + plans[-1].explanation)


def fuse[**P, R](function: Callable[P, R]) -> FusedFunction[P, R]:
    """Returns a function with the same results that runs adjacent stages as one kernel. Also a decorator.

    The kernels, intrinsics, invokables and assignments to globals in `function` take effect after it returns,
    or as soon as one of them writes an array that `function` can reach other than through its arguments.
    """
    return FusedFunction(function)
