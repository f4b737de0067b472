"""The IR builder, which simplifies operations as it creates them.

It performs constant folding, common subexpression elimination (CSE), loop-invariant code motion and
if-conversion of cheap pure branches. It also constructs SSA form for mutable `Var`s.
"""

from collections.abc import Callable, Sequence

from rsfront.abi import layouts
from rsfront.ir.fold import FOLD_RULES
from rsfront.ir.nodes import (
    BOOL,
    FALSE,
    I32,
    I64,
    TRUE,
    Access,
    Attribute,
    Fault,
    LoopKind,
    Op,
    Region,
    Site,
    Slot,
    Statics,
    Ty,
    Value,
    constant,
    i32,
    i64,
)
from rsfront.ir.opcodes import Opcode
from rsfront.ir.operations import evaluate_op

Values = Sequence[Value]
RegionCallback = Callable[[], Values | None]

_MAX_SPECULATED_OPS = 12  # per arm, for if-conversion


class Var:
    """A mutable scalar, initially zero. Its scope is the region at `depth`."""

    __slots__ = ("depth", "type")

    def __init__(self, type: Ty, depth: int = 0) -> None:
        self.type = type
        self.depth = depth


class _RegionScope:
    def __init__(self, is_loop: bool = False) -> None:
        self.region = Region()
        self.is_loop = is_loop
        self.written: dict[Var, Value] = {}
        self.cse_keys: list[tuple[object, ...]] = []  # removed from the CSE table when the scope ends
        self.carried: dict[Var, Value] = {}  # a loop's parameter for each Var that it uses
        self.breaks: list[tuple[Op, dict[Var, Value]]] = []


def _define_binary(opcode: Opcode) -> Callable[["Builder", Value, Value], Value]:
    return lambda b, x, y: b.emit_pure(opcode, BOOL if opcode.is_comparison else y.type, (x, y))


class Builder:
    """Builds one function body. Instruction shorthands such as `add` are named after their opcodes."""

    add, sub, mul = map(_define_binary, (Opcode.ADD, Opcode.SUB, Opcode.MUL))
    udiv, urem, shl, lshr = map(_define_binary, (Opcode.UDIV, Opcode.UREM, Opcode.SHL, Opcode.LSHR))
    and_, or_, xor = map(_define_binary, (Opcode.AND, Opcode.OR, Opcode.XOR))
    smin, smax, umin, umax = map(_define_binary, (Opcode.SMIN, Opcode.SMAX, Opcode.UMIN, Opcode.UMAX))
    fadd, fsub, fmul, flt = map(_define_binary, (Opcode.FADD, Opcode.FSUB, Opcode.FMUL, Opcode.FLT))
    eq, ne = map(_define_binary, (Opcode.EQ, Opcode.NE))
    slt, sle, ult, ule = map(_define_binary, (Opcode.SLT, Opcode.SLE, Opcode.ULT, Opcode.ULE))

    def __init__(self, statics: Statics) -> None:
        self.statics = statics
        self.site: Site | None = None  # the source location for new operations
        self._scopes = [_RegionScope()]
        self._loop_depths: list[int] = []  # one for each open loop
        self._cse_table: dict[tuple[object, ...], Value] = {}

    @property
    def depth(self) -> int:
        return len(self._scopes) - 1

    def add_param(self, type: Ty) -> Value:
        value = Value(type, depth=self.depth)
        self._scopes[-1].region.params.append(value)
        return value

    def finish_region(self, results: Values = ()) -> Region:
        region = self._scopes[0].region
        region.yields = list(results)
        return region

    # Pure operations

    def emit_arith(self, opcode: Opcode, *args: Value) -> Value:
        """Emits an arithmetic operation, inferring the result type from `args`."""
        return self.emit_pure(opcode, BOOL if opcode.is_comparison else args[-1].type, args)

    def emit_cast(self, opcode: Opcode, type: Ty, value: Value) -> Value:
        return self.emit_pure(opcode, type, (value,))

    def bitcast(self, type: Ty, value: Value) -> Value:
        return self.emit_pure(Opcode.BITCAST, type, (value,))

    def select(self, condition: Value, then: Value, otherwise: Value) -> Value:
        return self.emit_pure(Opcode.SELECT, then.type, (condition, then, otherwise))

    def not_(self, condition: Value) -> Value:
        return self.emit_pure(Opcode.XOR, BOOL, (condition, TRUE))

    def cast_int(self, value: Value, type: Ty, signed: bool = False) -> Value:
        """Extends or truncates an integer or bool to `type`."""
        if value.type is type:
            return value
        opcode = Opcode.TRUNC if value.type is I64 else Opcode.SEXT if signed else Opcode.ZEXT
        return self.emit_cast(opcode, type, value)

    def get_field(self, obj: Value, name: str) -> Value:
        if name == "size":
            if isinstance(obj, Slot):
                return i64(obj.size)
            if static := self.statics.objects.get(obj.const):
                return i64(static.size)
        return self.emit_pure(Opcode.FIELD, I32 if layouts.OBJECT.formats[name] == "i" else I64, (obj,), name)

    def get_launch_field(self, name: str) -> Value:
        return self.emit_pure(Opcode.LAUNCH, I32 if layouts.LAUNCH.formats[name] == "i" else I64, (), name)

    def get_thread_index(self, name: str) -> Value:
        return self.emit_pure(Opcode.THREAD, I32, (), name)

    def emit_pure(self, opcode: Opcode, type: Ty, args: tuple[Value, ...], attr: Attribute = None) -> Value:
        max_depth = 0
        has_variable = False
        for arg in args:
            if arg.const is None:
                has_variable = True
                max_depth = max(max_depth, arg.depth)
        if not has_variable and (folded := evaluate_op(opcode, type, args)):
            return folded
        if opcode.is_commutative and args[0].const is not None:
            args = (args[1], args[0])
        key = (opcode, type, args, attr)
        if existing := self._cse_table.get(key):
            return existing
        rule = FOLD_RULES.get(opcode)
        value = rule(self, opcode, type, *args) if rule else None
        # An open loop is not in its parent region yet, so appending there hoists the operation out of it.
        depth = next((loop - 1 for loop in self._loop_depths if loop > max_depth), self.depth)
        if value is None:
            op = Op(opcode, args, attr, self.site if self.statics.has_debug_info else None)
            value = Value(type, op, depth)
            op.results = (value,)
            self._scopes[depth].region.ops.append(op)
        self._cse_table[key] = value
        self._scopes[max(depth, value.depth)].cse_keys.append(key)
        return value

    # Operations with side effects

    def emit_op(
        self, opcode: Opcode, args: Values, types: Sequence[Ty] = (), attr: Attribute = None
    ) -> Values:
        return self._append_op(Op(opcode, tuple(args), attr, self.site), types).results

    def _append_op(self, op: Op, types: Sequence[Ty]) -> Op:
        op.results = tuple(Value(type, op, self.depth) for type in types)
        self._scopes[-1].region.ops.append(op)
        return op

    def emit_check(self, condition: Value, fault: Fault, *details: Value) -> None:
        """Faults unless `condition` is true. `details` is a prefix of (index, limit, object)."""
        key = (Opcode.CHECK, condition)
        if condition is not TRUE and key not in self._cse_table:
            self.emit_op(Opcode.CHECK, (condition, *details, *[i32(0)] * (3 - len(details))), attr=fault)
            self._cse_table[key] = condition
            self._scopes[-1].cse_keys.append(key)

    def load(self, obj: Value, offset: Value, access: Access) -> Values:
        static = self.statics.objects.get(obj.const)
        if static and static.is_constant and access.is_within(offset, static.size):
            return self.get_initial_values(obj.const, offset.const, access)
        return self.emit_op(Opcode.LOAD, (obj, offset), [access.type] * access.count, access)

    def get_initial_values(self, object_number: int, offset: int, access: Access) -> Values:
        """Returns the constants that a load from a static yields in a newly created script."""
        starts = access.get_offsets(self.statics.objects[object_number].offset + offset)
        words = [
            int.from_bytes(self.statics.image[start : start + access.size], "little") for start in starts
        ]
        word_type = I64 if access.type.bits == 64 else I32
        return [self.bitcast(access.type, constant(word_type, word)) for word in words]

    def store(self, obj: Value, offset: Value, values: Values, access: Access) -> None:
        self.emit_op(Opcode.STORE, (obj, offset, *values), attr=access)

    # Variables

    def new_var(self, type: Ty, value: Value | None = None) -> Var:
        var = Var(type, self.depth)
        if value:
            self.write_var(var, value)
        return var

    def write_var(self, var: Var, value: Value) -> None:
        self._scopes[-1].written[var] = value

    def read_var(self, var: Var) -> Value:
        for depth in range(self.depth, var.depth - 1, -1):
            scope = self._scopes[depth]
            if value := scope.written.get(var):
                return value
            if scope.is_loop and depth > var.depth:
                return self._carry_var(scope, depth, var)
        return constant(var.type, 0)

    @staticmethod
    def _carry_var(loop: _RegionScope, depth: int, var: Var) -> Value:
        if var not in loop.carried:
            loop.carried[var] = Value(var.type, depth=depth)
        return loop.carried[var]

    # Control flow

    def _build_region(self, scope: _RegionScope, build: RegionCallback) -> _RegionScope:
        self._scopes.append(scope)
        scope.region.yields = list(build() or ())
        self._scopes.pop()
        for key in scope.cse_keys:
            self._cse_table.pop(key, None)
        return scope

    def if_(self, condition: Value, then: RegionCallback, otherwise: RegionCallback = lambda: None) -> Values:
        """Emits a conditional, and returns the merged results of the `then` and `otherwise` callbacks."""
        if condition.const is not None:
            return (then if condition.const else otherwise)() or ()
        arms = self._build_region(_RegionScope(), then), self._build_region(_RegionScope(), otherwise)
        changed = [var for var in arms[0].written | arms[1].written if var.depth <= self.depth]
        if_true, if_false = (
            arm.region.yields + [arm.written.get(var) or self.read_var(var) for var in changed]
            for arm in arms
        )
        if all(_is_cheap_to_speculate(arm.region) for arm in arms) and not condition.match_op(Opcode.EXPECT):
            for op in arms[0].region.ops + arms[1].region.ops:
                self._speculate_op(op)
            merged = [self.select(condition, x, y) for x, y in zip(if_true, if_false, strict=True)]
        else:
            merged = list(self._emit_branch(condition, (arms[0].region, arms[1].region), if_true, if_false))
        count = len(merged) - len(changed)
        for var, value in zip(changed, merged[count:]):
            self.write_var(var, value)
        return merged[:count]

    def _speculate_op(self, op: Op) -> None:
        op.results[0].depth = self.depth
        self._scopes[-1].region.ops.append(op)
        key = (op.opcode, op.results[0].type, op.args, op.attr)
        self._cse_table.setdefault(key, op.results[0])
        self._scopes[-1].cse_keys.append(key)

    def _emit_branch(
        self, condition: Value, arms: tuple[Region, Region], if_true: Values, if_false: Values
    ) -> Values:
        pairs = list(zip(if_true, if_false, strict=True))
        merged = list(dict.fromkeys(pair for pair in pairs if max(pair[0].depth, pair[1].depth) > self.depth))
        arms[0].yields, arms[1].yields = [x for x, _ in merged], [y for _, y in merged]
        op = self._append_op(Op(Opcode.IF, (condition,), site=self.site), [x.type for x, _ in merged])
        op.regions = arms
        results = dict(zip(merged, op.results))
        return [results.get(pair) or self.select(condition, *pair) for pair in pairs]

    def emit_loop(
        self,
        body: Callable[..., Values | None],
        initial: Values = (),
        results: Sequence[Ty] = (),
        kind: LoopKind | None = None,
    ) -> Values:
        """`body` maps the loop-carried parameters to their next values. `Var`s are carried implicitly."""
        site = self.site
        scope = _RegionScope(is_loop=True)
        depth = self.depth + 1
        self._loop_depths.append(depth)
        self._build_region(scope, lambda: body(*[self.add_param(value.type) for value in initial]))
        self._loop_depths.pop()

        changed = [var for var in scope.written if var.depth < depth]
        for op, written in scope.breaks:
            op.args += tuple(written.get(var) or self._carry_var(scope, depth, var) for var in changed)
        region = scope.region
        region.params += scope.carried.values()
        region.yields += [scope.written.get(var, param) for var, param in scope.carried.items()]
        loop = Op(Opcode.LOOP, (*initial, *map(self.read_var, scope.carried)), kind, site)
        loop.regions = (region,)
        self._append_op(loop, [*results, *(var.type for var in changed)])
        for var, value in zip(changed, loop.results[len(results) :]):
            self.write_var(var, value)
        return loop.results[: len(results)]

    @property
    def can_break(self) -> bool:
        return self._scopes[-1].is_loop

    def break_if(self, condition: Value, results: Values = ()) -> None:
        if condition is not FALSE:
            scope = self._scopes[-1]
            op = self._append_op(Op(Opcode.BREAK, (condition, *results)), ())
            scope.breaks.append((op, dict(scope.written)))

    def emit_for(
        self,
        start: Value,
        end: Value,
        body: Callable[[Value], object],
        step: Value | None = None,
        kind: LoopKind | None = None,
    ) -> None:
        """Emits `for (i = start; i < end; i += step) body(i)`, with an unsigned comparison."""

        def emit_iteration(index: Value) -> Values:
            self.break_if(self.ule(end, index))
            body(index)
            return [self.add(index, step or constant(index.type, 1))]

        self.emit_loop(emit_iteration, [start], kind=kind)


def _is_cheap_to_speculate(region: Region) -> bool:
    return len(region.ops) <= _MAX_SPECULATED_OPS and all(
        op.opcode.is_pure and not op.opcode.is_division and op.opcode is not Opcode.FSQRT for op in region.ops
    )
