"""Buffers an old-style kernel's output cell in a local, so that its per-channel stores merge into one."""

from rsfront.abi import layouts
from rsfront.ir.builder import Values
from rsfront.ir.fold import split_constant
from rsfront.ir.nodes import I32, Access, Function, Op, Region, Slot, Statics, Value, i32, i64
from rsfront.ir.opcodes import Opcode
from rsfront.passes.analysis.affine import split_scale
from rsfront.passes.analysis.effects import get_handle_global
from rsfront.passes.rewriter import Rewriter

_MAX_CELL_BYTES = 64


def _find_accessed_bytes(op: Op, index: Value, size: int) -> set[int] | None:
    """Returns the bytes that `op` accesses in the work item's cell, or None if it may access another cell."""
    variable, start = split_constant(op.args[1])
    is_own = (
        variable is not None and split_scale(variable) == (index, size) and op.opcode is not Opcode.ATOMIC
    )
    end = start + op.access.total_size
    return set(range(start, end)) if is_own and start >= 0 and end <= size else None


def _find_used_bytes(load: Op, accessed: set[int], used: set[Value]) -> set[int]:
    """Excludes unused lanes: `in->a` loads the whole vector but uses only one."""
    return {byte for byte in accessed if load.results[(byte - min(accessed)) // load.access.size] in used}


def _find_output_stores(body: Region, statics: Statics, size: int) -> list[Op] | None:
    """Returns None if a store may leave its cell, or an input byte is read after that byte is written."""
    written: set[int] = set()
    stores: list[Op] = []
    looping = body.find_ops_in_loops()
    used = body.find_used_values()
    for op in body.walk():
        if op.opcode in (Opcode.CALL, Opcode.HOST_CALL):
            return None
        if not op.opcode.is_object_access or isinstance(op.args[0], Slot):
            continue
        object_number, accessed = op.args[0].const, _find_accessed_bytes(op, body.params[-1], size)
        if object_number == layouts.OUTPUT:
            if accessed is None or (op.opcode is Opcode.STORE and op in looping):
                return None
            if op.opcode is Opcode.STORE:
                written |= accessed
                stores.append(op)
        elif object_number is None and not get_handle_global(op.args[0], statics):
            return None
        elif _is_input_access(op):
            is_stale = written and (accessed is None or _find_used_bytes(op, accessed, used) & written)
            if op.opcode is not Opcode.LOAD or is_stale:
                return None
    return stores


def _is_input_access(op: Op) -> bool:
    return op.opcode.is_object_access and op.args[0].const in range(layouts.FIRST_INPUT, layouts.USER_DATA)


def is_pointwise(work_item: Function, statics: Statics, size: int) -> bool:
    """Whether an old-style kernel gives the same result in place. `size` is that of an output cell."""
    body = work_item.body
    reads_own_cell = all(
        _find_accessed_bytes(op, body.params[-1], size) for op in body.walk() if _is_input_access(op)
    )
    return reads_own_cell and _find_output_stores(body, statics, size) is not None


def merge_output_stores(work_item: Function, statics: Statics, size: int) -> Function:
    """`work_item` must be inlined. No handle may alias the output, although an input may."""
    stores = _find_output_stores(work_item.body, statics, size) if size <= _MAX_CELL_BYTES else None
    if not any(op.access.total_size < size for op in stores or ()):
        return work_item
    return _OutputStoreMerger(statics, size).rewrite_function(work_item)


class _OutputStoreMerger(Rewriter):
    def __init__(self, statics: Statics, size: int) -> None:
        super().__init__(statics)
        self._local = Slot("output", size)

    def rewrite_body(self, function: Function) -> Region:
        b, body, size = self.b, function.body, self._local.size
        params = [b.add_param(param.type) for param in body.params]
        stores = [op for op in body.find_all(Opcode.STORE) if op.args[0].const == layouts.OUTPUT]
        unit = min(4, *(byte_count & -byte_count for op in stores for byte_count in (op.access.size, size)))
        access, address = Access(I32, unit, size // unit), (i32(layouts.OUTPUT), b.mul(params[-1], i64(size)))
        b.site = stores[0].site
        b.store(self._local, i64(0), b.load(*address, access), access)
        self.rewrite_region(body, params)
        b.site = stores[0].site
        b.store(*address, b.load(self._local, i64(0), access), access)
        return b.finish_region()

    def rewrite_op(self, op: Op, args: Values) -> Values:
        if op.opcode.is_object_access and args[0].const == layouts.OUTPUT:
            args = [self._local, i64(split_constant(op.args[1])[1]), *args[2:]]
        return super().rewrite_op(op, args)
