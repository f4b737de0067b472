"""Partitions the steps of a trace into fused kernels.

A stage writes only its own output cells, so it can be deferred, with a copy of its globals, until a step
needs its result in memory or may overwrite its inputs. The deferred stages then run as one kernel.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from rsfront.fusion.program import MAX_ARRAYS, FusedKernel, StageSpec
from rsfront.fusion.trace import TraceStep

_CALLER = -1  # the step index that represents the caller, as a user of a value


@dataclass(eq=False)
class FusionGroup:
    """The stages of one fused kernel. Steps and values are identified by their indices."""

    steps: list[int]
    inputs: list[int]
    outputs: list[int]  # the steps whose results are stored to memory
    end_reason: str = ""
    stages: tuple[StageSpec, ...] = ()
    device: str = ""

    @cached_property
    def kernel(self) -> FusedKernel:
        outputs = tuple(len(self.inputs) + self.steps.index(step) for step in self.outputs)
        return FusedKernel(self.stages, len(self.inputs), outputs, self.device)


@dataclass
class PlanAction:
    """Runs a step unfused (no `group`), launches a group (no `step`), or captures a stage's globals."""

    step: int | None
    group: FusionGroup | None = None
    dead_values: list[int] = field(default_factory=list)  # the values whose last use this is


class FusionPlan:
    """Refers to steps only by index, so that it applies to every trace with the same step keys."""

    def __init__(self, steps: Sequence[TraceStep], returned: Iterable[int]) -> None:
        planner = _FusionPlanner(steps, returned)
        self.actions = planner.actions
        self.groups = [action.group for action in self.actions if action.group and action.step is None]
        self.explanation = planner.describe_actions()


class _FusionPlanner:
    def __init__(self, steps: Sequence[TraceStep], returned: Iterable[int]) -> None:
        self._steps = steps
        self._users: dict[int, set[int]] = defaultdict(set, {value: {_CALLER} for value in returned})
        self._dead_stages = self._find_users()
        self._deferred: dict[int, PlanAction] = {}  # by step
        self._producers = {step.result.number: index for index, step in enumerate(steps) if step.result}
        self.actions: list[PlanAction] = []
        for index, step in enumerate(steps):
            if index not in self._dead_stages:
                (self._add_stage if step.dispatcher else self._add_unfused_step)(index, step)
        self._flush_stages(self._deferred, "")
        self._find_last_uses()

    def _list_accessed_values(self, index: int) -> list[int]:
        step = self._steps[index]
        return [value.number for value in (*step.uses, step.target) if value]

    def _find_users(self) -> list[int]:
        """Records the users of each value, and returns the dead stages."""
        dead_stages = []
        for index, step in reversed(list(enumerate(self._steps))):
            if step.dispatcher and step.result and not self._users[step.result.number]:
                dead_stages.append(index)
                continue
            for value in self._list_accessed_values(index):
                self._users[value].add(index)
        return dead_stages[::-1]

    def _find_deferred_dependencies(self, values: Iterable[int]) -> set[int]:
        """Returns the deferred stages that `values` depend on."""
        dependencies: set[int] = set()
        worklist = list(values)
        while worklist:
            producer = self._producers.get(worklist.pop(), _CALLER)
            if producer in self._deferred and producer not in dependencies:
                dependencies.add(producer)
                worklist += self._list_accessed_values(producer)
        return dependencies

    def _get_device(self, index: int) -> str:
        dispatcher = self._steps[index].dispatcher
        return dispatcher.device if dispatcher else ""

    def _add_stage(self, index: int, step: TraceStep) -> None:
        reinterpreted = self._find_deferred_dependencies(value.number for value in step.reinterpreted_inputs)
        self._flush_stages(reinterpreted, f"{step.name} reads its result as another element type")
        remote_values = [
            value.number
            for value in step.uses
            if self._get_device(self._producers.get(value.number, index)) != self._get_device(index)
        ]
        self._flush_stages(
            self._find_deferred_dependencies(remote_values), f"{step.name} is on another device"
        )
        if step.target:
            self._flush_stages(
                self._find_deferred_dependencies([step.target.number]), f"{step.name} writes to its result"
            )
        self._deferred[index] = action = PlanAction(index)
        self.actions.append(action)
        if step.target:
            self._flush_stages(self._deferred, f"{step.name} writes to an existing array")

    def _add_unfused_step(self, index: int, step: TraceStep) -> None:
        reason = f"{step.name} needs its result" if step.name else step.fusion_blocker
        self._flush_stages(self._find_deferred_dependencies(self._list_accessed_values(index)), reason)
        if step.may_scatter or step.target:
            self._flush_stages(self._deferred, f"{step.name} may write to what it reads")
        self.actions.append(PlanAction(index))

    def _flush_stages(self, indices: Iterable[int], reason: str) -> None:
        by_shape_and_device = defaultdict(list)
        for index in sorted(indices):
            by_shape_and_device[self._steps[index].shape, self._get_device(index)].append(index)
        # A stage that writes to an existing array was recorded last, and must run last.
        for remaining in sorted(by_shape_and_device.values(), key=max):
            while remaining:
                groups = (self._create_group(remaining[:length]) for length in range(len(remaining), 0, -1))
                group = next(
                    candidate
                    for candidate in groups
                    if len(candidate.inputs) + len(candidate.outputs) <= MAX_ARRAYS
                )
                remaining = remaining[len(group.steps) :]
                group.end_reason = f"a kernel can have at most {MAX_ARRAYS} arrays" if remaining else reason
                self._connect_stages(group)
                self.actions.append(PlanAction(None, group))

    def _create_group(self, indices: list[int]) -> FusionGroup:
        producers = {result.number: index for index in indices if (result := self._steps[index].result)}
        used = dict.fromkeys(value.number for index in indices for value in self._steps[index].uses)
        live_out = {index for value, index in producers.items() if not self._users[value].issubset(indices)}
        return FusionGroup(
            indices, [value for value in used if value not in producers], sorted({*live_out, indices[-1]})
        )

    def _connect_stages(self, group: FusionGroup) -> None:
        local_numbers = {value: local_number for local_number, value in enumerate(group.inputs)}
        for local_number, index in enumerate(group.steps, len(local_numbers)):
            step = self._steps[index]
            assert step.dispatcher
            inputs = tuple(local_numbers[value.number] for value in step.uses)
            group.stages += (StageSpec(step.dispatcher.program, step.dispatcher.clamp, step.slot, inputs),)
            group.device, self._deferred.pop(index).group = step.dispatcher.device, group
            if step.result:
                local_numbers[step.result.number] = local_number

    def _find_last_uses(self) -> None:
        live = {value for value, users in self._users.items() if _CALLER in users}
        for action in reversed(self.actions):
            if action.step is None and action.group:
                used = [*action.group.inputs, *self._list_accessed_values(action.group.steps[-1])]
            else:
                used = [] if action.group or action.step is None else self._list_accessed_values(action.step)
            action.dead_values = sorted(set(used) - live)
            live.update(used)

    def describe_actions(self) -> list[str]:
        lines = []
        for action in self.actions:
            if action.step is None and (group := action.group):
                names = " + ".join(self._steps[index].name for index in group.steps)
                outcome = "one kernel" if len(group.steps) > 1 else "alone"
                lines.append(
                    f"{names}: {outcome}" + f", ended because {group.end_reason}" * bool(group.end_reason)
                )
            elif action.step is not None and not action.group and (step := self._steps[action.step]).name:
                lines.append(f"{step.name}: not fused, because {step.fusion_blocker}")
        numbered = [f"{number}. {line}" for number, line in enumerate(lines, 1)]
        return numbered + [
            f"Not run, because nothing uses it: {self._steps[i].name}" for i in self._dead_stages
        ]
