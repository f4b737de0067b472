"""Records a function's launches, invocations and assignments as steps, to be executed later in order."""

import functools
import weakref
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rsfront.abi import layouts
from rsfront.abi.compiled_code import AccessSet, KernelInfo
from rsfront.abi.interface import ExportedGlobal
from rsfront.abi.kernel_signature import Signature
from rsfront.abi.variant_key import VariantKey
from rsfront.errors import TraceError
from rsfront.fusion.escape_analysis import find_escaping_arrays, may_alias
from rsfront.fusion.proxies import ArrayType, Placeholder, TraceValue, map_leaves
from rsfront.fusion.untraced import PendingReads, find_untraced_arrays, is_array, list_leaves
from rsfront.language.types import Pointer
from rsfront.runtime.allocation import Allocation
from rsfront.runtime.dispatch.dispatcher import Dispatcher
from rsfront.runtime.dispatch.launchers import ReductionLauncher, ScriptKernelLauncher
from rsfront.runtime.elements import get_element
from rsfront.runtime.launch.trace_context import trace_context
from rsfront.runtime.memory import host_arrays
from rsfront.runtime.memory.buffer import Shape
from rsfront.runtime.script import marshalling

ValueResolver = Callable[[Any], Any]  # replaces each TraceValue with its data


@dataclass(slots=True)
class TraceStep:
    """One recorded operation. It is a stage, which can be fused, if `dispatcher` is set."""

    name: str  # empty for a step that `explain` omits
    run: Callable[[ValueResolver, Any], Any]  # the second argument is the output array, if any
    uses: Sequence[TraceValue] = ()
    result: TraceValue | None = None  # the value that it defines
    target: TraceValue | None = None  # or the existing array that it writes to
    overwrites_output: bool = True  # it writes every cell of that output
    may_scatter: bool = False  # it may write to other arrays too
    fusion_blocker: str = ""  # why it cannot be a stage of a fused kernel
    # For a stage:
    dispatcher: Dispatcher | None = None
    slot: int = 0
    shape: Shape = ()
    reinterpreted_inputs: Sequence[
        TraceValue
    ] = ()  # inputs that it reads with another layout than they were produced with

    @property
    def key(self) -> Hashable:
        """Equal for steps that the planner does not distinguish."""
        dispatcher, uses = self.dispatcher, tuple([value.number for value in self.uses])
        code = dispatcher and (dispatcher.program, dispatcher.clamp, dispatcher.device, self.slot, self.shape)
        numbers = self.result and self.result.number, self.target and self.target.number
        reinterpreted = tuple([value.number for value in self.reinterpreted_inputs])
        return self.name, self.fusion_blocker, self.may_scatter, code, uses, numbers, reinterpreted


def _may_scatter(effects: KernelInfo) -> bool:
    writes_arguments = any(
        layouts.FIRST_INPUT <= number <= layouts.USER_DATA for number in effects.writes.objects
    )
    return (
        writes_arguments
        or effects.uses_host_callbacks
        or effects.writes.may_access_any
        or bool(effects.writes.via_statics)
    )


def _find_fusion_blocker(effects: KernelInfo, has_output: bool) -> str:
    reasons = {
        "it calls runtime services": effects.uses_host_callbacks,
        "it writes to arrays other than its output": _may_scatter(effects),
        "it logs or sends messages": layouts.LOG in effects.writes.objects,
        "it writes globals": any(number >= layouts.FIRST_STATIC for number in effects.writes.objects),
        "it has no output": not has_output,
        "its pointers may reach other cells": effects.may_leave_cell,
        "it reads through a pointer or handle that is computed at run time": effects.reads.may_access_any,
        "it uses random numbers, which each launch reseeds": effects.uses_random,
    }
    return next((reason for reason, applies in reasons.items() if applies), "")


class _LaunchSignature:
    """The output type and effects of a launch with these argument types. Raises for invalid arguments."""

    def __init__(
        self,
        kernel: ScriptKernelLauncher,
        inputs: Sequence[ArrayType],
        out: ArrayType | None,
        ranges: Sequence[Any],
        shape: Any,
    ) -> None:
        empty_inputs, program = (
            [array_type.create_empty() for array_type in inputs],
            kernel._dispatcher.program,
        )
        request, output, _ = kernel._arguments.build_kernel(
            empty_inputs, out and out.create_empty(), ranges, shape, None
        )
        argument_layouts = {
            number: (buffer.element, buffer.shape) for number, buffer in request.arguments.items()
        }
        self.input_layouts = [
            argument_layouts[layouts.FIRST_INPUT + position] for position in range(len(inputs))
        ]
        self.output_layout = argument_layouts.get(layouts.OUTPUT)
        self.output_type = None if output is None else ArrayType.from_array(output, "out")
        if self.output_layout and not out and any(array_type.is_external for array_type in inputs):
            self.output_type = ArrayType(
                self.output_layout[1], self.output_layout[0].dtype, self.output_layout[0]
            )
        self.name = f"{kernel._export.name} ({program.interface.file})"
        self.overwrites_output = bool(kernel._export.signature & Signature.KERNEL) and request.is_full_range
        self.effects = program.get_effects(VariantKey("kernel", kernel._export.slot))
        self.may_scatter = _may_scatter(self.effects)
        self.fusion_blocker = _find_fusion_blocker(self.effects, output is not None)
        if not self.fusion_blocker and kernel._export.signature & Signature.USER_DATA:
            self.fusion_blocker = "it takes user data"
        if not (self.fusion_blocker or request.is_full_range):
            self.fusion_blocker = "it visits only a range of cells"
        if not (self.fusion_blocker or self.overwrites_output or out is None):
            self.fusion_blocker = "it may leave part of out= unchanged"


def _is_traceable(item: Any) -> bool:
    if isinstance(item, np.ndarray):
        return item.ndim > 0
    return isinstance(item, Allocation) or hasattr(item, "__cuda_array_interface__")


def _is_reinterpreted(value: TraceValue, layout: Any) -> bool:
    """A NumPy array's lane axis can be reinterpreted as a dimension, and four lanes as three."""
    return bool(
        value.layout and not (value.layout[1] == layout[1] and value.layout[0].has_same_layout(layout[0]))
    )


class Trace:
    def __init__(
        self, signatures: dict[Hashable, Any], run_steps: Callable[["Trace", list[TraceValue]], bool]
    ) -> None:
        """`signatures` is a cache that outlives the trace.

        `run_steps` plans the pending steps, and returns whether it ran them and stored the values' data.
        """
        self.placeholders: list[weakref.ref[Placeholder]] = []
        self.pending_reads = PendingReads()
        self._run_steps = run_steps
        self.steps: list[TraceStep] = []
        self.values: list[TraceValue] = []
        self.is_open = True
        self._signatures = signatures
        self._arguments: dict[int, Any] = {}  # the arrays that have placeholders, by id
        self._values_by_id: dict[int, TraceValue] = {}
        self._effects: list[tuple[Dispatcher, KernelInfo]] = []
        self._assigned: dict[tuple[Dispatcher, str], Callable[[], Any]] = {}

    def _create_value(self, name: str, array_type: ArrayType | None, layout: Any = None) -> TraceValue:
        self.values.append(value := TraceValue(len(self.values), name, array_type, layout))
        return value

    def get_value(self, item: Any, name: str) -> TraceValue:
        if isinstance(item, Placeholder):
            if item._trace is not self:
                item._raise_unsupported("pass on")
            return item._value
        if id(item) not in self._values_by_id:
            self._values_by_id[id(item)] = value = self._create_value(name, ArrayType.from_array(item, name))
            value.data = item
        return self._values_by_id[id(item)]

    def wrap_arguments(self, function: Callable[..., Any], arguments: Any) -> Any:
        """Replaces the arrays with placeholders, except those that `function` can reach by another name."""
        arrays: list[Any] = []
        other_arguments: list[Any] = []
        for leaf in list_leaves(arguments):
            (arrays if _is_traceable(leaf) else other_arguments).append(leaf)
        escaping = find_escaping_arrays(function, arrays, other_arguments)
        self._arguments = {id(array): array for array in arrays if id(array) not in escaping}

        def wrap_array(leaf: Any) -> Any:
            return (
                Placeholder(self, self.get_value(leaf, "an argument"))
                if id(leaf) in self._arguments
                else leaf
            )

        return map_leaves(wrap_array, arguments)

    def _get_array_value(self, item: Any, name: str) -> TraceValue:
        value = self.get_value(item, name)
        if value.array_type is None:
            raise TypeError(f"{name} is {value.name}, but needs to be an array")
        return value

    def unwrap_placeholders(self, tree: Any, preserves_type: bool = True) -> tuple[Any, list[TraceValue]]:
        """Returns a copy of `tree` with each placeholder replaced by its value, and those values."""
        values = []

        def unwrap_leaf(item: Any) -> Any:
            if not isinstance(item, Placeholder):
                return item
            values.append(value := self.get_value(item, ""))
            value.is_bound, value.preserves_type = True, value.preserves_type or preserves_type
            return value

        return map_leaves(unwrap_leaf, tree), values

    def _add_step(
        self, step: TraceStep, dispatcher: Dispatcher | None = None, effects: KernelInfo | None = None
    ) -> None:
        self.steps.append(step)
        if dispatcher and effects:
            self._effects.append((dispatcher, effects))

    def _find_bound_arrays(
        self, dispatcher: Dispatcher, accesses: AccessSet, uses_services: bool
    ) -> list[Any]:
        """Returns the untraced arrays that code can reach through globals, after the pending assignments."""
        is_unknown = uses_services or accesses.beyond_parameters
        if not (accesses.via_statics or is_unknown):
            return []
        assigned = {
            dispatcher.variables[name].number: read_value
            for (owner, name), read_value in self._assigned.items()
            if owner is dispatcher
        }
        with dispatcher.lock:
            table = dispatcher.table
            statics = table.handle_globals if is_unknown else set(accesses.via_statics)
            numbers = table.list_held_objects(statics - assigned.keys())
            bound = [table.entries[number].value for number in numbers if number in table.entries]
        return find_untraced_arrays([bound, [assigned[static]() for static in statics & assigned.keys()]])

    def _guard_untraced_arrays(
        self,
        inputs: Any,
        outputs: Any,
        dispatcher: Dispatcher | None = None,
        effects: Sequence[KernelInfo] = (),
    ) -> None:
        """Runs the pending steps now, if deferring the latest one would be visible to the function."""
        read, written = find_untraced_arrays(inputs), find_untraced_arrays(outputs)
        for item in effects:
            assert dispatcher
            read += self._find_bound_arrays(dispatcher, item.reads, item.uses_host_callbacks)
            written += self._find_bound_arrays(dispatcher, item.writes, item.uses_host_callbacks)
        if written or not all(self.pending_reads.add_array(item, self.steps[-1].name) for item in read):
            self._run_pending_steps()

    def _run_pending_steps(self) -> None:
        self.pending_reads.check_and_clear()
        placeholders = [
            placeholder for reference in self.placeholders if (placeholder := reference()) is not None
        ]
        live_values = [
            *{placeholder._value: None for placeholder in placeholders if placeholder._value.data is None}
        ]
        for value in live_values:
            value.preserves_type = True
        try:
            trace_context.trace = None
            has_run = self._run_steps(self, live_values)
        finally:
            trace_context.trace = self
            self.steps = []
        if has_run:
            self._effects.clear()
            self._assigned.clear()

    def may_change(self, array: Any) -> bool:
        """Returns whether a pending step may write to `array`."""
        targets = [step.target.data for step in self.steps if step.target]
        arrays = [
            target for target in targets if isinstance(target, np.ndarray) and isinstance(array, np.ndarray)
        ]
        is_target = any(target is array for target in targets) or any(
            np.may_share_memory(array, other) for other in arrays
        )
        return is_target or any(step.may_scatter for step in self.steps)

    def close(self) -> None:
        self.is_open = False
        self._assigned.clear()  # breaks a reference cycle that would keep arrays alive

    def _get_signature(self, kernel: ScriptKernelLauncher, *arguments: Any) -> _LaunchSignature:
        *_, ranges, shape = arguments
        if ranges != (None, None, None) or not (shape is None or type(shape) is tuple):
            return _LaunchSignature(kernel, *arguments)
        key = kernel._dispatcher.program, kernel._export.slot, arguments
        signature: _LaunchSignature | None = self._signatures.get(key)
        return signature or self._signatures.setdefault(key, _LaunchSignature(kernel, *arguments))

    def record_kernel(
        self,
        kernel: ScriptKernelLauncher,
        inputs: Sequence[Any],
        out: Any,
        ranges: Sequence[Any],
        shape: Any,
        user_data: Any,
    ) -> Any:
        inputs = kernel._arguments.convert_images(inputs)
        sources = [self._get_array_value(argument, "an input") for argument in inputs]
        target = None if out is None else self._get_array_value(out, "out")
        input_types = tuple([value.array_type for value in sources])
        signature = self._get_signature(kernel, input_types, target and target.array_type, ranges, shape)
        data, user_data_values = (None, []) if user_data is None else self.unwrap_placeholders(user_data)

        def run_kernel(resolve: ValueResolver, output: Any) -> None:
            kernel.__class__._launch(kernel, resolve(tuple(sources)), output, *ranges, shape, resolve(data))  # type: ignore[call-arg]

        step = TraceStep(
            signature.name,
            run_kernel,
            sources + user_data_values,
            None,
            None,
            signature.overwrites_output,
            signature.may_scatter,
            signature.fusion_blocker,
        )
        step.reinterpreted_inputs = [
            value
            for value, layout in zip(sources, signature.input_layouts)
            if _is_reinterpreted(value, layout)
        ]
        for value in step.reinterpreted_inputs:
            value.preserves_type = True
        # Overwriting all of an unaliased intermediate is equivalent to defining a new value.
        if target and (target.data is not None or target.is_bound or not signature.overwrites_output):
            step.target, target.preserves_type = (
                target,
                target.preserves_type or _is_reinterpreted(target, signature.output_layout),
            )
        elif signature.output_layout:
            step.result = self._create_value(
                f"the result of {kernel._export.name}", signature.output_type, signature.output_layout
            )
            out = Placeholder(self, step.result) if out is None else out
            out._value = step.result
        if signature.output_layout and not step.fusion_blocker:
            step.dispatcher, step.slot, step.shape = (
                kernel._dispatcher,
                kernel._export.slot,
                signature.output_layout[1],
            )
        self._add_step(step, kernel._dispatcher, signature.effects)
        result = Placeholder(self, target) if target and not isinstance(out, Placeholder) else out
        writes = signature.effects.writes
        argument = dict(enumerate(inputs, layouts.FIRST_INPUT)) | {layouts.USER_DATA: user_data}
        written = [array for number, array in argument.items() if number in writes.objects]
        outputs = out, written, user_data if writes.may_access_any else None
        self._guard_untraced_arrays((inputs, user_data), outputs, kernel._dispatcher, [signature.effects])
        return result

    def record_reduction(
        self, reduction: ReductionLauncher, inputs: Sequence[Any], ranges: Sequence[Any]
    ) -> Placeholder:
        inputs = reduction._arguments.convert_images(inputs)
        dispatcher, sources = (
            reduction._dispatcher,
            [self._get_array_value(argument, "an input") for argument in inputs],
        )
        request = reduction._arguments.build_reduction(
            [source.array_type and source.array_type.create_empty() for source in sources], ranges
        )
        for value, buffer in zip(sources, request.arguments.values()):
            value.preserves_type |= _is_reinterpreted(value, (buffer.element, buffer.shape))
        effects = [
            dispatcher.program.get_effects(VariantKey(kind, reduction._export.slot))
            for kind in ("accumulate", "finalize")
        ]
        result = self._create_value(f"the result of {reduction._export.name}", None)
        step = TraceStep(
            f"{reduction._export.name} ({dispatcher.interface.file})",
            lambda resolve, _: reduction._reduce(resolve(tuple(sources)), *ranges),
            sources,
            result,
            may_scatter=any(map(_may_scatter, effects)),
            fusion_blocker="it is a reduction",
        )
        self._add_step(step)
        self._effects += [(dispatcher, info) for info in effects]
        placeholder = Placeholder(self, result)
        self._guard_untraced_arrays(inputs, None, dispatcher, effects)
        return placeholder

    def record_invocation(self, dispatcher: Dispatcher, slot: int, arguments: Sequence[Any]) -> None:
        invokable, effects = (
            dispatcher.interface.invokables[slot],
            dispatcher.program.get_effects(VariantKey("invoke", slot)),
        )
        unwrapped, uses = self.unwrap_placeholders(arguments)
        step = TraceStep(
            f"{invokable.name} ({dispatcher.interface.file})",
            lambda resolve, _: dispatcher.call_invokable(slot, resolve(unwrapped)),
            uses,
            may_scatter=_may_scatter(effects),
            fusion_blocker="it is an invokable",
        )
        self._add_step(step, dispatcher, effects)
        self._guard_untraced_arrays(arguments, arguments if step.may_scatter else None, dispatcher, [effects])

    def record_assignment(self, dispatcher: Dispatcher, name: str, value: Any) -> None:
        variable = dispatcher.variables[name]
        if variable.number not in dispatcher.table.handle_globals:
            if isinstance(value, Placeholder) and value._value.data is not None:
                value = np.asarray(value)
            unwrapped, uses = self.unwrap_placeholders(value)
            if not uses:  # encoding now reports errors early, and takes a snapshot
                data = marshalling.encode_value(variable.type, value, name, dispatcher.handles.bind_object)
                look_up = dispatcher.handles.get_object
                self._assigned[dispatcher, name] = functools.partial(
                    marshalling.decode_value, variable.type, data, look_up
                )
                self._add_step(
                    TraceStep("", lambda *_: dispatcher.run_call(dispatcher.store_global, variable, data))
                )
                return
        else:
            unwrapped, uses = self.unwrap_placeholders(
                value, preserves_type=not _is_bound_with_same_element(variable, value)
            )
        self._assigned[dispatcher, name] = lambda: value
        fusion_blocker = f"it is assigned to '{name}' of {dispatcher.interface.file}"
        self._add_step(
            TraceStep(
                "",
                lambda resolve, _: dispatcher.set_global(name, resolve(unwrapped)),
                uses,
                fusion_blocker=fusion_blocker,
            )
        )

    def read_global(self, dispatcher: Dispatcher, name: str) -> Any:
        variable = dispatcher.variables[name]
        is_exposed = dispatcher.table.statics[variable.number].exposed
        for owner, effects in () if variable.const else self._effects:
            writes = effects.writes
            is_written = variable.number in writes.objects or (writes.may_access_any and is_exposed)
            if effects.uses_host_callbacks or (owner is dispatcher and is_written):
                raise TraceError(
                    f"a fused function cannot read '{name}' after calling {effects.name}, which may "
                    "change it but runs only after the function returns; read it outside the function"
                )
        value = self._assigned.get((dispatcher, name), lambda: dispatcher.get_global(name))()

        def wrap_alias(leaf: Any) -> Any:
            """Access to an argument through the global must not bypass its placeholder."""
            if is_array(leaf) and any(may_alias(leaf, array) for array in self._arguments.values()):
                return Placeholder(self, self.get_value(leaf, f"the argument that '{name}' is bound to"))
            return leaf

        return map_leaves(wrap_alias, value) if variable.number in dispatcher.table.handle_globals else value

    def run_cu_call(self, name: str, function: Callable[..., None], /, *args: Any, **kwargs: Any) -> None:
        """Runs the pending steps and then a call into a `.cu` file, which may access any array."""
        (args, kwargs), uses = self.unwrap_placeholders((args, kwargs))
        step = TraceStep(name, lambda resolve, _: function(*resolve(args), **resolve(kwargs)), uses)
        step.may_scatter, step.fusion_blocker = True, "it is CUDA C++"
        self._add_step(step)
        self._run_pending_steps()

    def record_intrinsic(
        self, function: Callable[..., Any], args: Any, options: dict[str, Any], fusion_blocker: str
    ) -> Any:
        """Records a multi-kernel intrinsic. A dry run over an empty range validates the arguments."""
        out = options.pop("out", None)
        target = None if out is None else self._get_array_value(out, "out")
        (args, options), uses = self.unwrap_placeholders((args, options), preserves_type=False)
        for value in [*uses, target] if target else uses:
            if value.array_type is None:
                Placeholder(self, value)._raise_unsupported(f"call {function.__name__} with")
            if value.layout and not value.array_type.element:
                value.preserves_type |= not host_arrays.infer_element(
                    value.array_type.create_empty()
                ).has_same_layout(value.layout[0])

        def get_dry_run_argument(item: Any) -> Any:
            if not isinstance(item, TraceValue) or item.array_type is None:
                return item
            return item.array_type.create_empty() if item.data is None else item.data

        try:
            trace_context.trace = None
            dry_run_options = options | {
                "x": (0, 0),
                "out": target and target.array_type and target.array_type.create_empty(),
            }
            dry_run_result = function(
                *map_leaves(get_dry_run_argument, args), **map_leaves(get_dry_run_argument, dry_run_options)
            )
        finally:
            trace_context.trace = self
        step = TraceStep(
            function.__name__,
            lambda resolve, output: function(*resolve(args), **resolve(options), out=output),
        )
        step.uses, step.target, step.fusion_blocker = uses, target, fusion_blocker
        step.overwrites_output = options.get("x") is None and options.get("y") is None
        if not target:
            element = (
                dry_run_result.element
                if isinstance(dry_run_result, Allocation)
                else host_arrays.infer_element(dry_run_result)
            )
            shape = (
                dry_run_result.shape
                if isinstance(dry_run_result, Allocation)
                else host_arrays.get_cell_shape(dry_run_result, element, "out")
            )
            step.result = self._create_value(
                f"the result of {step.name}", ArrayType.from_array(dry_run_result, "out"), (element, shape)
            )
        self._add_step(step)
        result = out if isinstance(out, Placeholder) else Placeholder(self, target or self.values[-1])
        self._guard_untraced_arrays((args, options), out)
        return result


def _is_bound_with_same_element(variable: ExportedGlobal, value: Any) -> bool:
    """Returns whether a NumPy array would be bound with the element type that it was produced with."""
    layout = value._value.layout if isinstance(value, Placeholder) else None
    types = [variable.type.target] if isinstance(variable.type, Pointer) else variable.read_as
    return bool(layout and len(types) == 1 and get_element(types[0]).has_same_layout(layout[0]))
