"""The base class of transformations. It copies a function through the builder, which simplifies it."""

from collections.abc import Callable, Iterable
from functools import partial

from rsfront.ir.builder import Builder, Values
from rsfront.ir.fold import assume_condition
from rsfront.ir.nodes import Function, Op, Region, Site, Statics, Value, find_reachable
from rsfront.ir.opcodes import Opcode


class Rewriter:
    """A single-use function copier. A pass overrides `rewrite_op`, `rewrite_loop` or `rewrite_body`."""

    def __init__(self, statics: Statics) -> None:
        self.b = Builder(statics)
        self.value_map: dict[Value, Value] = {}  # from original values to their replacements
        self.callees: dict[Function, Function] = {}
        self._break_values: list[list[Values]] = []  # for each open loop, the results of its breaks

    def rewrite_body(self, function: Function) -> Region:
        params = [self.b.add_param(param.type) for param in function.body.params]
        return self.b.finish_region(self.rewrite_region(function.body, params))

    def rewrite_function(self, function: Function) -> Function:
        """Returns a rewritten copy of `function` alone. `rewrite_call_graph` also copies the callees."""
        return Function(function.name, function.result_types, self.rewrite_body(function))

    def map_values(self, values: Iterable[Value]) -> list[Value]:
        value_map = self.value_map
        return [value_map.get(value, value) for value in values]

    def rewrite_region(self, region: Region, params: Values = ()) -> Values:
        self.value_map.update(zip(region.params, params))
        for op in region.ops:
            self.copy_op(op)
        return self.map_values(region.yields)

    def copy_op(self, op: Op) -> None:
        self.b.site = self.map_site(op)
        self.value_map.update(zip(op.results, self.rewrite_op(op, self.map_values(op.args))))

    def map_site(self, op: Op) -> Site | None:
        return op.site

    def rewrite_op(self, op: Op, args: Values) -> Values:
        """Emits the replacement for `op` and returns its results. `args` are the remapped operands."""
        b, opcode = self.b, op.opcode
        if opcode.is_pure:
            if opcode is Opcode.FIELD:
                return [b.get_field(args[0], op.symbol)]
            return [b.emit_pure(opcode, op.results[0].type, tuple(args), op.attr)]
        if opcode is Opcode.LOAD:
            return b.load(args[0], args[1], op.access)
        if opcode is Opcode.IF:
            return b.if_(args[0], *(partial(self.rewrite_region, arm) for arm in op.regions))
        if opcode is Opcode.LOOP:
            return self.rewrite_loop(op, args)
        if opcode is Opcode.BREAK:
            results = [assume_condition(args[0], True, value) for value in args[1:]]
            self._break_values[-1].append(results)
            b.break_if(args[0], results)
            return ()
        if opcode is Opcode.CHECK:
            b.emit_check(args[0], op.fault, *args[1:])
            return ()
        attr = self.callees.get(op.callee, op.callee) if opcode is Opcode.CALL else op.attr
        return b.emit_op(opcode, args, [result.type for result in op.results], attr)

    def rewrite_loop(self, op: Op, initial: Values) -> Values:
        """Also removes loop-invariant parameters, and forwards results that are defined outside the loop."""
        body = op.regions[0]
        changing = [
            i for i, next in enumerate(body.yields) if next is not body.params[i] and next is not op.args[i]
        ]

        def emit_iteration(*params: Value) -> Values:
            current = list(initial)
            for index, param in zip(changing, params):
                current[index] = param
            next_values = self.rewrite_region(body, current)
            for condition in self.map_values(inner.args[0] for inner in op.breaks):
                next_values = [assume_condition(condition, False, value) for value in next_values]
            return [next_values[index] for index in changing]

        self._break_values.append([])
        types = [result.type for result in op.results]
        results = list(self.b.emit_loop(emit_iteration, [initial[i] for i in changing], types, op.loop_kind))
        for index, values in enumerate(zip(*self._break_values.pop())):
            if len(set(values)) == 1 and values[0].depth <= self.b.depth:
                results[index] = values[0]
        return results


def rewrite_call_graph(root: Function, make_rewriter: Callable[[Function], Rewriter]) -> Function:
    """Returns a rewritten copy of `root` and its transitive callees."""
    copies = {function: Function(function.name, function.result_types) for function in find_reachable(root)}
    for function, copy in copies.items():
        rewriter = make_rewriter(function)
        rewriter.callees = copies
        copy.body = rewriter.rewrite_body(function)
    return copies[root]
