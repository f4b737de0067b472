"""Converts a launch on Dask arrays to a lazy result, or reports why it cannot be split into chunks."""

from collections.abc import Sequence
from typing import Any

from rsfront.abi import layouts
from rsfront.abi.compiled_code import KernelInfo
from rsfront.abi.interface import ExportedKernel, ExportedReduction
from rsfront.abi.kernel_signature import Signature
from rsfront.abi.variant_key import VariantKey
from rsfront.chunked.program import ChunkRunner
from rsfront.chunked.task_graph import ChunkGrid, defer_call, reject_out_argument
from rsfront.runtime.allocation import Allocation
from rsfront.runtime.dispatch.dispatcher import Dispatcher
from rsfront.runtime.elements import get_dtype, get_element
from rsfront.runtime.launch.arguments import parse_spans
from rsfront.runtime.launch.object_access import find_accessed_objects, writes_log
from rsfront.runtime.launch.request import LaunchRequest
from rsfront.runtime.memory import host_arrays
from rsfront.runtime.memory.buffer import MAX_AXIS_LENGTH, Shape, as_shape
from rsfront.runtime.memory.dask_arrays import is_dask_array, make_placeholder
from rsfront.runtime.script.source import Source

_COORDINATE_PARAMETERS = Signature.X | Signature.Y | Signature.Z | Signature.CONTEXT


class ChunkedLaunch:
    """A kernel or reduction call whose inputs or bound globals may be Dask arrays."""

    def __init__(
        self,
        source: Source,
        dispatcher: Dispatcher,
        export: ExportedKernel | ExportedReduction,
        inputs: Sequence[Any],
    ) -> None:
        self._dispatcher, self._export, self._inputs = dispatcher, export, list(inputs)
        self._source = source
        kinds = ("kernel",) if isinstance(export, ExportedKernel) else ("accumulate", "finalize")
        keys = [VariantKey(kind, export.slot) for kind in kinds]  # type: ignore[arg-type]
        self._effects = list(map(dispatcher.program.get_effects, keys))
        accessed = [
            find_accessed_objects(effects, LaunchRequest(key), dispatcher.table)
            for key, effects in zip(keys, self._effects)
        ]
        self._read_objects = {number for objects in accessed for number in objects}
        self._windows = {
            number: entry for number, (entry, _) in accessed[0].items() if is_dask_array(entry.value)
        }
        self.uses_dask_arrays = bool(self._windows) or any(map(is_dask_array, inputs))

    def _describe_object(self, number: int) -> str:
        table = self._dispatcher.table
        return next(
            (
                f"'{table.statics[static].name}'"
                for static in table.handle_globals
                if table.get_bound_object(static) == number
            ),
            "an array",
        )

    def _find_blocker(self, effects: KernelInfo) -> str:
        statics, writes = self._dispatcher.table.statics, effects.writes
        written = [
            statics[number].name for number in (*writes.objects, *writes.via_statics) if number in statics
        ]
        reasons = {
            f"it writes to {', '.join(map(repr, written))}, which each chunk has a copy of": bool(written),
            "it calls runtime services": effects.uses_host_callbacks,
            "it writes through a pointer": writes.may_access_any
            or any(layouts.FIRST_INPUT <= number <= layouts.USER_DATA for number in writes.objects),
            "its pointers may reach cells of other chunks": effects.may_leave_cell,
            "it reads through a pointer or handle that is computed at run time, and may refer to one": (
                effects.reads.may_access_any and bool(self._windows)
            ),
            "its messages would not reach on_message": writes_log(effects)
            and bool(self._dispatcher.on_message),
            "it has no output": isinstance(self._export, ExportedKernel) and not self._export.output,
        }
        return next((reason for reason, applies in reasons.items() if applies), "")

    def _resolve_shape(self, requested_shape: Any) -> Shape:
        shapes = {} if requested_shape is None else {"shape": as_shape(requested_shape)}
        for index, (parameter, array) in enumerate(zip(self._export.inputs, self._inputs)):
            name, element = f"argument '{parameter.name}'", get_element(parameter.type)
            if is_dask_array(array):
                shapes[name] = host_arrays.get_cell_shape(make_placeholder(array, name), element, name)
            else:
                host_array = (
                    array.numpy()
                    if isinstance(array, Allocation)
                    else host_arrays.as_array(array, name, element)
                )
                self._inputs[index] = host_array
                shapes[name] = host_arrays.get_cell_shape(host_array, element, name)
        shapes |= {
            self._describe_object(number): entry.buffer.shape
            for number, entry in self._windows.items()
            if entry.buffer
        }
        (first_name, shape), *others = shapes.items()
        for name, other_shape in others:
            if other_shape != shape:
                raise ValueError(
                    f"{name} has {other_shape} cells, but needs {shape}, "
                    f"like {first_name}, to share its chunks"
                )
        if not shape:
            raise ValueError(f"{first_name} has one cell and no axes, so it cannot be split into chunks")
        if max(shape) > MAX_AXIS_LENGTH and (
            self._export.signature & _COORDINATE_PARAMETERS or self._effects[0].uses_random
        ):
            raise ValueError(
                f"{first_name} has {shape} cells, but coordinates are limited to {MAX_AXIS_LENGTH:,} per axis"
            )
        return shape

    def _prepare_chunks(
        self, ranges: Sequence[Any], shape: Any, user_data: Any, halo: Any
    ) -> tuple[ChunkRunner, ChunkGrid, list[Any]]:
        dispatcher, export = self._dispatcher, self._export
        for reason in filter(None, map(self._find_blocker, self._effects)):
            raise TypeError(
                f"{export.name} of {dispatcher.interface.file} cannot run on a Dask array, because {reason}"
            )
        launch_shape, windows = self._resolve_shape(shape), [entry.value for entry in self._windows.values()]
        grid = ChunkGrid(
            next(filter(is_dask_array, [*self._inputs, *windows])),
            len(launch_shape),
            0 if halo is None else halo,
        )
        runner = ChunkRunner(
            self._source,
            dispatcher,
            export.slot,
            parse_spans(ranges, launch_shape),
            user_data,
            self._read_objects,
            list(self._windows),
        )
        for effects in self._effects:
            dispatcher.advance_seed(effects)
        return runner, grid, windows

    def map_kernel(self, out: Any, ranges: Sequence[Any], shape: Any, user_data: Any, halo: Any) -> Any:
        reject_out_argument(out)
        runner, grid, windows = self._prepare_chunks(ranges, shape, user_data, halo)
        assert isinstance(self._export, ExportedKernel) and self._export.output
        dtype = get_dtype(self._export.output)
        return grid.map_chunks(
            self._export.name, runner.run_kernel, self._inputs, windows, dtype.base, dtype.shape
        )

    def map_reduction(self, ranges: Sequence[Any], halo: Any) -> Any:
        export, (runner, grid, windows) = self._export, self._prepare_chunks(ranges, None, None, halo)
        assert isinstance(export, ExportedReduction)
        byte_dtype, result_dtype = get_element("uchar").dtype, get_dtype(export.result)
        accumulators = grid.map_chunks(
            export.name,
            runner.accumulate_chunk,
            self._inputs,
            windows,
            byte_dtype,
            (export.state_size,),
            True,
        )
        return defer_call(ChunkRunner.finalize_reduction, runner, accumulators, result_dtype)
