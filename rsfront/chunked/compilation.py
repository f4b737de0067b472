"""Builds the IR module that runs one chunk of a launch.

The launch keeps its full size and visits a range of it, so coordinates, dimensions, random numbers and
faults are those of the whole array. Only addresses differ: they are relative to the chunk, whose position is
in an extra static. A window is the block of a bound Dask array that covers the chunk and its halo.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from rsfront.chunked.geometry import CHUNK_FIELDS, WINDOW_FIELDS
from rsfront.driver.lowering import LoweringHooks, build_script_module
from rsfront.ir.builder import Builder
from rsfront.ir.kernel_body import KernelBody
from rsfront.ir.module import Module
from rsfront.ir.nodes import I32, I64, Access, Fault, Function, Statics, Value, i32, i64
from rsfront.ir.opcodes import Opcode
from rsfront.language.types import INT, Array, Type, Vector
from rsfront.lower import allocation_access
from rsfront.lower.context import LoweringContext
from rsfront.lower.scalarization import RValue
from rsfront.lower.statements import FunctionLowering
from rsfront.syntax import tree
from rsfront.validate.exports import ValidatedScript

_READ_ACCESSORS = ("rsGetElementAt_", "rsAllocationVLoadX_")
_METADATA_NAME = "the chunk"


def _load_metadata(b: Builder, index: int) -> Value:
    number = next(n for n, static in reversed(b.statics.objects.items()) if static.name == _METADATA_NAME)
    return b.load(i32(number), i64(4 * index), Access(I32, 4))[0]


class _WindowLowering(FunctionLowering):
    """Redirects the reads and size queries of a handle to its window, if it has one."""

    def __init__(
        self, window_count: int, context: LoweringContext, function: tree.FunctionDecl, in_library: bool
    ) -> None:
        super().__init__(context, function, in_library)
        self._window_count = window_count

    def _load_window_field(self, handle: Value, name: str) -> Value:
        """The result is 0 if `handle` is not a window."""
        b, result = self.b, i32(0)
        for window in range(self._window_count):
            start = len(CHUNK_FIELDS) + window * len(WINDOW_FIELDS)
            is_match = b.eq(handle, _load_metadata(b, start))
            result = b.select(is_match, _load_metadata(b, start + WINDOW_FIELDS.index(name)), result)
        return result

    def _lower_builtin(
        self, name: str, result: Type, types: list[Type], args: list[RValue], field: str = ""
    ) -> RValue | None:
        b, lower_default = self.b, partial(super()._lower_builtin, name, result, types, args, field)
        is_size_query = name == "__field" and field in ("x", "y", "z")
        needs_address = name == "rsGetElementAt" or (name, field) == ("__field", "texture")
        if not (is_size_query or needs_address or name.startswith(_READ_ACCESSORS)):
            return lower_default()
        handle, *coordinates = (arg[0] for arg in args)
        is_window = b.ne(self._load_window_field(handle, "rank"), i32(0))
        if needs_address:
            b.emit_check(b.not_(is_window), Fault("window"), i32(0), i32(0), handle)
            return lower_default()
        if is_size_query:
            return b.if_(
                is_window,
                lambda: [b.cast_int(self._load_window_field(handle, f"size_{field}"), I64)],
                lower_default,
            )
        read_window = partial(self._read_window, handle, coordinates, result, "VLoad" in name)
        return b.if_(is_window, read_window, lower_default)

    def _read_window(
        self, handle: Value, coordinates: Sequence[Value], type: Type, spans_cells: bool
    ) -> RValue:
        b, local_coordinates = self.b, []
        is_valid = b.eq(self._load_window_field(handle, "rank"), i32(len(coordinates)))
        if not (spans_cells and isinstance(type, Vector)):
            is_valid = b.and_(is_valid, b.eq(b.get_field(handle, "cell"), i32(type.size)))
        b.emit_check(is_valid, Fault("window"), i32(0), i32(0), handle)
        for axis, index in zip("xyz", coordinates):
            size = self._load_window_field(handle, f"size_{axis}")
            if self.context.clamp:
                index = b.smax(b.smin(index, b.sub(size, i32(1))), i32(0))
            else:
                b.emit_check(b.ult(index, size), Fault(axis), index, size, handle)
            local_coordinates.append(b.sub(index, self._load_window_field(handle, f"start_{axis}")))
            is_in_window = b.ult(local_coordinates[-1], b.get_field(handle, axis))
            b.emit_check(is_in_window, Fault(f"halo_{axis}"), index, i32(0), handle)
        return allocation_access.load_cell(b, handle, local_coordinates, type, spans_cells, False)


def _lower_with_chunk_index(
    lower: Callable[[frozenset[int]], KernelBody | Function], statics: Statics, packed: frozenset[int]
) -> KernelBody:
    """Wraps the work item, so that it indexes its inputs and output relative to the chunk."""
    body, b = lower(packed), Builder(statics)
    assert isinstance(body, KernelBody)
    state, *coordinates, _ = map(b.add_param, KernelBody.WORK_ITEM_PARAMETERS)
    *starts, width, height = (_load_metadata(b, index) for index in range(len(CHUNK_FIELDS)))
    x, y, z = (b.cast_int(b.sub(coordinate, start), I64) for coordinate, start in zip(coordinates, starts))
    row = b.add(b.mul(z, b.cast_int(height, I64)), y)
    b.emit_op(
        Opcode.CALL, [state, *coordinates, b.add(b.mul(row, b.cast_int(width, I64)), x)], (), body.work_item
    )
    return replace(body, work_item=Function("cell", body=b.finish_region()))


def build_chunk_module(script: ValidatedScript, clamp: bool, debug: bool, window_count: int) -> Module:
    """Reductions omit their outconverter, which runs after the chunks have been combined."""
    reductions = tuple(replace(reduction, outconverter=None) for reduction in script.reductions)
    hooks = LoweringHooks(
        function_lowering=partial(_WindowLowering, window_count) if window_count else FunctionLowering,
        extra_statics=[(_METADATA_NAME, Array(INT, len(CHUNK_FIELDS) + window_count * len(WINDOW_FIELDS)))],
    )
    module = build_script_module(replace(script, reductions=reductions), clamp, debug, hooks)
    entry_points = dict(module.entry_points)
    for key in module.launch_keys:
        lower = partial(_lower_with_chunk_index, entry_points[key].lower, module.statics)
        entry_points[key] = replace(entry_points[key], lower=lower)
    return replace(module, entry_points=entry_points)
