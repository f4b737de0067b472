"""Lowers expressions to IR. Subclasses lower calls and statements."""

from abc import ABC, abstractmethod
from dataclasses import replace

from rsfront.diagnostics.diagnostic import Span
from rsfront.ir.builder import Builder
from rsfront.ir.nodes import FALSE, I32, I64, TRUE, Access, Fault, Site, Value, constant, i32, i64
from rsfront.ir.opcodes import Opcode
from rsfront.language import types
from rsfront.language.types import Array, FunctionType, Opaque, Pointer, Scalar, Type, VariableArray, Vector
from rsfront.lower import arithmetic, lvalues, scalarization
from rsfront.lower.context import LoweringContext, raise_error
from rsfront.lower.lvalues import LValue
from rsfront.lower.scalarization import Address, RValue, get_lanes, is_aggregate, to_ir_type
from rsfront.syntax import tree
from rsfront.syntax.tree import Expr


class ExpressionLowering(ABC):
    def __init__(self, context: LoweringContext, name: str | None) -> None:
        self.context = context
        self.function_name = name  # None in the library, whose faults are reported at the call site
        self.b = Builder(context.statics)
        self.locals: dict[tree.VariableDecl, LValue] = {}
        self.lengths: dict[VariableArray, LValue] = {}

    @abstractmethod
    def lower_call(self, call: tree.CallExpr) -> RValue: ...

    @abstractmethod
    def lower_block_value(self, expr: tree.StatementExpr) -> RValue: ...

    def set_location(self, span: Span) -> Builder:
        """Sets the source location of subsequent operations to `span`, and returns the builder."""
        self.b.site = Site(span, self.function_name) if self.function_name else None
        return self.b

    def lower_expr(self, e: Expr) -> RValue:
        if isinstance(e.type, Opaque) and e.type is not types.VOID:
            raise_error(
                "unsupported", f"values of type `{e.type}` cannot run", e.span, "use `double` or `long`"
            )
        b = self.b
        match e:
            case tree.Literal():
                scalar = get_lanes(e.type)[0]
                value = constant(to_ir_type(scalar), e.value)
                return [arithmetic.fit_to_type(b, value, scalar)]
            case tree.Cast():
                return self._lower_cast(e)
            case tree.BinaryExpr():
                return self._lower_binary(e)
            case tree.CallExpr():
                return self.lower_call(e)
            case tree.UnaryExpr() if e.op != "*":
                return self._lower_unary(e)
            case tree.Assign():
                return self._lower_assign(e)
            case tree.IncrementExpr():
                return self._lower_increment(e)
            case tree.Conditional():
                return self._lower_conditional(e)
            case tree.FunctionName():
                return i32(0), i64(self.context.usage.addressed_functions.index(e.function) + 1)
            case tree.UnaryExpr() if isinstance(e.type, FunctionType):
                return self.lower_expr(e.operand)
            case tree.InitializerList():
                return self._lower_braces(e)
            case tree.CompoundLiteral() if not is_aggregate(e.type):
                return self.lower_expr(e.value)
            case tree.SizeOf():
                return [self.emit_sizeof(e.operand_type)]
            case tree.StatementExpr():
                return self.lower_block_value(e)
            case tree.Unsupported():
                raise_error("unsupported", f"{e.description} cannot run", e.span)
        lvalue = self.lower_lvalue(e)
        return () if e.type is types.VOID else lvalue.emit_load(self.set_location(e.span))

    def lower_condition(self, e: Expr) -> Value:
        if isinstance(e, tree.Cast) and e.provisional:
            e = e.operand
        value = self.lower_expr(e)
        if isinstance(e.type, Pointer):
            return self.b.or_(*(arithmetic.is_true(self.b, part) for part in value))
        return arithmetic.is_true(self.b, value[0])

    def lower_index(self, e: Expr) -> Value:
        return self.b.cast_int(self.lower_expr(e)[0], I64, get_lanes(e.type)[0].kind == "i")

    def emit_sizeof(self, type: Type) -> Value:
        if isinstance(type, VariableArray):
            return self.b.mul(self.lengths[type].emit_load(self.b)[0], self.emit_sizeof(type.element))
        if isinstance(type, Array):
            return self.b.mul(i64(type.length or 0), self.emit_sizeof(type.element))
        return i64(type.size)

    # Lvalues

    def lower_lvalue(self, e: Expr) -> LValue:
        b = self.b
        match e:
            case tree.Name():
                return self._lower_variable(e)
            case tree.Swizzle():
                return lvalues.SwizzleLValue(self.lower_lvalue(e.base), e.lanes)
            case tree.Member():
                return lvalues.make_member(
                    self.lower_address(e.base).add_offset(b, e.field.offset), e.type, e.field.bits
                )
            case tree.UnaryExpr(op="*"):
                return lvalues.MemoryLValue(Address(*self.lower_expr(e.operand)), e.type)
            case tree.SubscriptExpr(base=Expr(type=Vector(width=width))):
                vector, lane = self.lower_lvalue(e.base), self.lower_index(e.index)
                self.set_location(e.span).emit_check(b.ult(lane, i64(width)), Fault("lane"), lane, i64(width))
                return lvalues.IndexedLaneLValue(vector, lane)
            case tree.SubscriptExpr():
                return lvalues.MemoryLValue(
                    self._emit_gep(self.lower_expr(e.base), e.type, self.lower_index(e.index)), e.type
                )
            case tree.StringLiteral():
                object_number = self.context.get_static(e.value)
                addr = (
                    Address(i32(object_number), i64(0))
                    if object_number
                    else self.new_temporary("text", e.type, e)
                )
                return lvalues.MemoryLValue(addr, e.type)
            case tree.CompoundLiteral():
                return lvalues.MemoryLValue(self.new_temporary("literal", e.type, e.value), e.type)
        return lvalues.ConstLValue(self.lower_expr(e))

    def _lower_variable(self, e: tree.Name) -> LValue:
        variable = e.variable
        if lvalue := self.locals.get(variable):
            return lvalue
        if object_number := self.context.get_static(variable):
            is_bound = (
                isinstance(variable.type, Pointer)
                and self.context.statics.objects[object_number].holds_handle
            )
            lvalue_class = lvalues.BoundPointerLValue if is_bound else lvalues.MemoryLValue
            return lvalue_class(Address(i32(object_number), i64(0)), variable.type)
        if variable.initializer is None:
            raise_error("unsupported", f"`{variable.name}` is declared but never defined", e.span)
        # A constant from the prelude or the library, which has no storage among the script's globals.
        if is_aggregate(variable.type):
            return lvalues.MemoryLValue(
                self.new_temporary(variable.name, variable.type, variable.initializer), e.type
            )
        return lvalues.ConstLValue(self.lower_expr(variable.initializer))

    def lower_address(self, e: Expr) -> Address:
        lvalue = self.lower_lvalue(e)
        if isinstance(lvalue, lvalues.MemoryLValue):
            return lvalue.address
        if is_aggregate(e.type):
            return Address(*lvalue.emit_load(self.b))
        addr = self.new_object("temporary", e.type)
        scalarization.store_value(self.b, addr, e.type, lvalue.emit_load(self.b))
        return addr

    def new_object(self, name: str, type: Type) -> Address:
        return scalarization.new_zeroed_local(self.b, name, type.size)

    def new_temporary(self, name: str, type: Type, initializer: Expr) -> Address:
        addr = self.new_object(name, type)
        self.emit_init(addr, type, initializer)
        return addr

    def emit_init(self, addr: Address, type: Type, e: Expr) -> None:
        """Stores the initializer `e` to `addr`, which must already be zeroed."""
        b = self.b
        if isinstance(e, tree.InitializerList):
            for item in e.items:
                inner = addr.add_offset(b, item.offset)
                if item.bits:
                    lvalues.make_member(inner, item.value.type, item.bits).emit_store(
                        b, self.lower_expr(item.value)
                    )
                else:
                    self.emit_init(inner, item.value.type, item.value)
        elif isinstance(e, tree.StringLiteral):
            for index, byte in enumerate(e.value[: type.size]):
                b.store(*addr.add_offset(b, index), [i32(byte)], Access(I32, 1))
        elif isinstance(e, tree.CompoundLiteral):
            self.emit_init(addr, type, e.value)
        else:
            value = self.lower_expr(e)
            scalarization.store_value(self.set_location(e.span), addr, type, value)

    def _lower_braces(self, e: tree.InitializerList) -> RValue:
        if not isinstance(e.type, Vector) or not all(isinstance(item.value.type, Scalar) for item in e.items):
            return scalarization.load_value(self.b, self.new_temporary("list", e.type, e), e.type)
        lanes = {item.offset // e.type.element.size: self.lower_expr(item.value)[0] for item in e.items}
        return [lanes.get(lane, constant(to_ir_type(e.type.element), 0)) for lane in range(e.type.width)]

    # Operators

    def _lower_cast(self, e: tree.Cast) -> RValue:
        b, source, target = self.b, e.operand.type, e.type
        if isinstance(source, Array | VariableArray):
            addr = self.lower_address(e.operand)
            return () if target is types.VOID else addr
        if target is types.BOOL:
            return [b.cast_int(self.lower_condition(e.operand), I32)]
        if (
            isinstance(e.operand, tree.CallExpr)
            and isinstance(source, Pointer)
            and isinstance(target, Pointer)
        ):
            callee = e.operand.direct_callee
            if callee and callee.name == "rsGetElementAt":
                return self.lower_call(replace(e.operand, type=target))  # the type predicts the cell size
        value = self.lower_expr(e.operand)
        match source, target:
            case _, types.VOID:
                return ()
            case Scalar(), Scalar() | Vector():
                element, width = get_lanes(target)
                return [arithmetic.convert_scalar(b, value[0], source, element)] * width
            case Scalar(), Pointer():
                return scalarization.from_word(b, arithmetic.convert_scalar(b, value[0], source, types.LONG))
            case Pointer(), Scalar():
                return [arithmetic.convert_scalar(b, scalarization.to_word(b, value), types.ULONG, target)]
        if source == target or isinstance(target, Pointer):
            return value
        # The remaining casts reinterpret bits: a vector to an integer of its size, or a member to its union.
        addr = self.new_object("bits", max(source, target, key=lambda type: type.size))
        scalarization.store_value(b, addr, source, value)
        return scalarization.load_value(b, addr, target)

    def _to_c_bools(self, conditions: list[Value], type: Type) -> RValue:
        """Converts conditions to C values: true is 1 for a scalar, and -1 for a vector lane."""
        lane_type = to_ir_type(get_lanes(type)[0])
        if isinstance(type, Vector):
            return [
                self.b.select(lane, constant(lane_type, -1), constant(lane_type, 0)) for lane in conditions
            ]
        return [self.b.cast_int(lane, lane_type) for lane in conditions]

    def _lower_unary(self, e: tree.UnaryExpr) -> RValue:
        b = self.b
        if e.op == "&":
            is_function = isinstance(e.operand.type, FunctionType)
            return self.lower_expr(e.operand) if is_function else self.lower_address(e.operand)
        if e.op == "!" and not isinstance(e.type, Vector):
            return self._to_c_bools([b.not_(self.lower_condition(e.operand))], e.type)
        value = self.lower_expr(e.operand)
        if e.op == "!":
            return self._to_c_bools([b.not_(arithmetic.is_true(b, lane)) for lane in value], e.type)
        scalar = get_lanes(e.type)[0]
        if e.op == "~":
            return [arithmetic.emit_binary(b, "^", scalar, lane, constant(lane.type, -1)) for lane in value]
        return [arithmetic.emit_negation(b, scalar, lane) for lane in value] if e.op == "-" else value

    def _lower_binary(self, e: tree.BinaryExpr) -> RValue:
        b = self.b
        if e.op == ",":
            self.lower_expr(e.left)
            return self.lower_expr(e.right)
        if e.op in ("&&", "||") and not isinstance(e.type, Vector):
            first = self.lower_condition(e.left)
            if e.op == "&&":
                conditions = b.if_(first, lambda: [self.lower_condition(e.right)], lambda: [FALSE])
            else:
                conditions = b.if_(first, lambda: [TRUE], lambda: [self.lower_condition(e.right)])
            return self._to_c_bools(list(conditions), e.type)
        if isinstance(e.left.type, Pointer) or isinstance(e.right.type, Pointer):
            return self._lower_pointer_binary(e)
        x, y = self.lower_expr(e.left), self.lower_expr(e.right)
        if e.op in ("&&", "||"):
            opcode = Opcode.AND if e.op == "&&" else Opcode.OR
            operands = ((arithmetic.is_true(b, i), arithmetic.is_true(b, j)) for i, j in _zip_lanes(x, y))
            lanes = [b.emit_arith(opcode, *pair) for pair in operands]
            return self._to_c_bools(lanes, e.type)
        if e.op in arithmetic.COMPARISONS:
            scalar = get_lanes(e.left.type)[0]
            return self._to_c_bools(
                [arithmetic.emit_compare(b, e.op, scalar, i, j) for i, j in _zip_lanes(x, y)], e.type
            )
        return self._emit_binary(e.op, get_lanes(e.type)[0], x, y)

    def _emit_binary(self, operator: str, scalar: Scalar, x: RValue, y: RValue) -> RValue:
        relaxed = self.context.script.relaxed and self.function_name is not None
        return [arithmetic.emit_binary(self.b, operator, scalar, i, j, relaxed) for i, j in _zip_lanes(x, y)]

    def _get_stride(self, target: Type) -> Value:
        return i64(1) if target is types.VOID else self.emit_sizeof(target)

    def _emit_gep(self, pointer: RValue, target: Type, count: Value, operator: str = "+") -> Address:
        offset = self.b.mul(count, self._get_stride(target))
        return Address(pointer[0], (self.b.add if operator == "+" else self.b.sub)(pointer[1], offset))

    def _lower_pointer_binary(self, e: tree.BinaryExpr) -> RValue:
        b = self.b
        if isinstance(e.type, Pointer):
            pointer, count = (e.left, e.right) if isinstance(e.left.type, Pointer) else (e.right, e.left)
            return self._emit_gep(self.lower_expr(pointer), e.type.target, self.lower_index(count), e.op)
        (obj, offset), (other_obj, other_offset) = self.lower_expr(e.left), self.lower_expr(e.right)
        if e.op == "-":
            assert isinstance(e.left.type, Pointer)
            return [
                b.emit_arith(Opcode.SDIV, b.sub(offset, other_offset), self._get_stride(e.left.type.target))
            ]
        by_offset = arithmetic.emit_compare(b, e.op, types.LONG, offset, other_offset)
        by_object = arithmetic.emit_compare(b, e.op, types.UINT, obj, other_obj)
        return self._to_c_bools([b.select(b.eq(obj, other_obj), by_offset, by_object)], e.type)

    def _emit_update(
        self, operator: str, type: Type, old: RValue, operand_type: Type, operand: RValue
    ) -> RValue:
        """The value that `old OP= operand` stores."""
        b = self.b
        operand_scalar = get_lanes(operand_type)[0]
        if isinstance(type, Pointer):
            return self._emit_gep(
                old, type.target, b.cast_int(operand[0], I64, operand_scalar.kind == "i"), operator
            )
        if isinstance(type, Vector):
            return self._emit_binary(operator, type.element, old, operand)
        assert isinstance(type, Scalar)
        # Clang has converted the operand to the computation type, except for a shift.
        op_type = arithmetic.promote_type(type if operator in ("<<", ">>") else operand_scalar)
        result = self._emit_binary(
            operator, op_type, [arithmetic.convert_scalar(b, old[0], type, op_type)], operand
        )
        return [arithmetic.convert_scalar(b, result[0], op_type, type)]

    def _write_lvalue(self, lvalue: LValue, value: RValue) -> RValue:
        lvalue.emit_store(self.b, value)
        return (
            [lvalue.truncate_value(self.b, value[0])] if isinstance(lvalue, lvalues.BitFieldLValue) else value
        )

    def _lower_assign(self, e: tree.Assign) -> RValue:
        value = self.lower_expr(e.value)
        lvalue = self.lower_lvalue(e.target)
        b = self.set_location(e.target.span)
        if e.op:
            value = self._emit_update(e.op, e.target.type, lvalue.emit_load(b), e.value.type, value)
        return self._write_lvalue(lvalue, value)

    def _lower_increment(self, e: tree.IncrementExpr) -> RValue:
        lvalue, type = self.lower_lvalue(e.target), e.target.type
        old = lvalue.emit_load(self.set_location(e.target.span))
        op_type = types.INT if isinstance(type, Pointer) else arithmetic.promote_type(get_lanes(type)[0])
        amount = constant(to_ir_type(op_type), e.amount)
        new = self._write_lvalue(lvalue, self._emit_update("+", type, old, op_type, [amount]))
        return old if e.postfix else new

    def _lower_conditional(self, e: tree.Conditional) -> RValue:
        b = self.b
        if isinstance(e.condition.type, Vector):
            tests = [b.slt(lane, constant(lane.type, 0)) for lane in self.lower_expr(e.condition)]
            choices = _zip_lanes(self.lower_expr(e.then), self.lower_expr(e.otherwise))
            return [b.select(test, *choices[lane % len(choices)]) for lane, test in enumerate(tests)]
        condition = self.lower_condition(e.condition)
        if is_aggregate(e.type):
            # Copy the selected operand, so that neither operand's address escapes.
            addr = self.new_object("chosen", e.type)
            b.if_(
                condition,
                lambda: self.emit_init(addr, e.type, e.then),
                lambda: self.emit_init(addr, e.type, e.otherwise),
            )
            return addr
        count = len(scalarization.to_ir_types(e.type))
        return b.if_(
            condition, lambda: self.lower_expr(e.then)[:count], lambda: self.lower_expr(e.otherwise)[:count]
        )


def _zip_lanes(x: RValue, y: RValue) -> list[tuple[Value, Value]]:
    """Pairs corresponding lanes, broadcasting a scalar operand."""
    return [(x[lane % len(x)], y[lane % len(y)]) for lane in range(max(len(x), len(y)))]
