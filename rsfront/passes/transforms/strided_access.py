"""Rewrites a kernel's argument accesses to use strides, so that non-contiguous arrays need no copy."""

from rsfront.abi.variant_key import StridedArgument
from rsfront.ir.builder import Values
from rsfront.ir.nodes import I64, Function, Op, Statics, Value, find_reachable, i64
from rsfront.ir.opcodes import Opcode
from rsfront.passes.rewriter import Rewriter


def apply_strides(work_item: Function, statics: Statics, strided: tuple[StridedArgument, ...]) -> Function:
    """Requires an inlined kernel that takes and returns its cells by value."""
    objects = {argument.number for argument in strided}
    callee_ops = (op for function in find_reachable(work_item)[1:] for op in function.body.walk())
    is_used_by_callee = any(op.opcode.is_object_access and op.args[0].const in objects for op in callee_ops)
    assert not is_used_by_callee, f"a callee accesses one of the strided objects {objects}"
    return _StridedAccessRewriter(statics, work_item, strided).rewrite_function(work_item)


class _StridedAccessRewriter(Rewriter):
    def __init__(self, statics: Statics, work_item: Function, strided: tuple[StridedArgument, ...]) -> None:
        super().__init__(statics)
        self._work_item_params = work_item.body.params[1:]
        self._strided = strided
        self._by_object = {argument.number: (position, argument) for position, argument in enumerate(strided)}

    def _get_stride(self, position: int, name: str) -> Value:
        known = dict(self._strided[position].constant_strides).get(name)
        symbol = f"strides[{position}].{name}"
        return self.b.emit_pure(Opcode.LAUNCH, I64, (), symbol) if known is None else i64(known)

    def rewrite_op(self, op: Op, args: Values) -> Values:
        if op.opcode not in (Opcode.LOAD, Opcode.STORE) or args[0].const not in self._by_object:
            return super().rewrite_op(op, args)
        b, access, (position, argument) = self.b, op.access, self._by_object[args[0].const]
        *coordinates, index = self.map_values(self._work_item_params)
        start = self._get_stride(position, "origin")
        for axis, offset in zip("xyz", coordinates):
            start = b.add(start, b.mul(b.cast_int(offset, I64), self._get_stride(position, axis)))
        cell_offset = b.sub(args[1], b.mul(index, i64(argument.cell_size)))
        if not argument.has_lane_stride:
            return super().rewrite_op(op, [args[0], b.add(start, cell_offset), *args[2:]])
        results: list[Value] = []
        for component in range(access.count):
            lane = b.add(b.udiv(cell_offset, i64(access.size)), i64(component))
            offset = b.add(start, b.mul(lane, self._get_stride(position, "lane")))
            types = [result.type for result in op.results[:1]]
            operands = [args[0], offset, *args[2 + component : 3 + component]]
            results += b.emit_op(op.opcode, operands, types, access._replace(count=1))
        return results
