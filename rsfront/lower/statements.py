"""Lowers statements and function bodies to IR.

The IR has no jumps, so `break`, `continue` and `return` each set a flag. Subsequent statements are guarded
by `if not flag` or, directly inside a loop, by an IR `break`. LLVM and NVRTC turn the flags back into
branches; in vectorized CPU code they become lane masks.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial, reduce

from rsfront.abi import layouts
from rsfront.ir import nodes, thread_state
from rsfront.ir.builder import Var
from rsfront.ir.nodes import BOOL, FALSE, I32, I64, TRUE, Fault, Value, constant, i32, i64
from rsfront.ir.opcodes import Opcode
from rsfront.language.types import VOID, Type
from rsfront.lower import arithmetic, lvalues, scalarization
from rsfront.lower.calls import CallLowering
from rsfront.lower.context import LoweringContext, raise_error
from rsfront.lower.goto_elimination import eliminate_gotos
from rsfront.lower.scalarization import Address, RValue, is_aggregate, to_ir_types
from rsfront.lower.variable_uses import VariableUses
from rsfront.syntax import tree
from rsfront.syntax.tree import Statement, VariableDecl

_MAX_ARRAY_LENGTH = 1 << 28


@dataclass(eq=False)
class _JumpTarget:
    flag: Var
    loop_depth: int  # the number of loops that enclose the destination


class FunctionLowering(CallLowering):
    def __init__(self, context: LoweringContext, function: tree.FunctionDecl, in_library: bool) -> None:
        super().__init__(context, None if in_library else function.name)
        self._function = function
        self._usage = VariableUses()
        self._usage.collect_uses(function.body)
        self._loop_depth = 0
        self._return = self._break = self._continue = self._new_target()
        self._pending: list[_JumpTarget] = []  # possibly taken jumps that have not reached their target
        self._loop_exits: set[_JumpTarget] = set()  # jumps that may have left the innermost loop

    def lower_body(self) -> nodes.Region:
        """An aggregate result is written through a hidden first parameter, like LLVM's `sret`."""
        b, function = self.b, self._function
        result = function.type.result
        self._result: lvalues.LValue
        if is_aggregate(result):
            self._result = lvalues.MemoryLValue(Address(b.add_param(I32), b.add_param(I64)), result)
        else:
            self._result = self._new_vars(result)
        for parameter in function.parameters:
            self._bind_variable(parameter, [b.add_param(type) for type in to_ir_types(parameter.type)])
        if function.type.variadic:
            self.varargs = Address(b.add_param(I32), b.add_param(I64))
        body = function.body
        assert body is not None
        if self._usage.needs_goto_elimination:
            body, goto_target = eliminate_gotos(body)
            self._hoist_variables([goto_target, *self._usage.declared])
        top = thread_state.load_word(b, "stack_top") if self._usage.has_variable_arrays else None
        self._stack_top = b.new_var(I64, top)  # the end of the last variable-length array in scope
        self._lower_sequence(body.statements)
        if top:
            thread_state.store_word(b, "stack_top", top)
        values = () if is_aggregate(result) else self._result.emit_load(b)
        # A returned pointer to a local dangles, so it gets an invalid object number.
        return b.finish_region(
            [i32(layouts.TABLE_LENGTH) if isinstance(v, nodes.Slot) else v for v in values]
        )

    # Variables

    def _new_vars(self, type: Type) -> lvalues.VarLValue:
        return lvalues.VarLValue([self.b.new_var(part) for part in to_ir_types(type)])

    def _needs_memory(self, variable: VariableDecl) -> bool:
        return is_aggregate(variable.type) or variable in self._usage.addressed

    def _allocate_variable(self, variable: VariableDecl) -> lvalues.LValue:
        if not variable.type.size and is_aggregate(variable.type):
            lvalue: lvalues.LValue = self._new_vars(variable.type)  # a variable-length array's address
        elif self._needs_memory(variable):
            lvalue = lvalues.MemoryLValue(self.new_object(variable.name, variable.type), variable.type)
        else:
            lvalue = self._new_vars(variable.type)
        self.locals[variable] = lvalue
        return lvalue

    def _bind_variable(self, variable: VariableDecl, value: RValue) -> None:
        if self._needs_memory(variable) or variable in self._usage.assigned:
            self._allocate_variable(variable).emit_store(self.b, value)
        else:
            self.locals[variable] = lvalues.ConstLValue(value)

    def _hoist_variables(self, variables: Iterable[VariableDecl]) -> None:
        """Allocates variables early, because a jump may bypass their declarations."""
        for variable in variables:
            if (
                variable not in self.locals
                and not variable.has_static_storage
                and not self.context.get_static(variable)
            ):
                self._allocate_variable(variable)

    def _lower_declaration(self, variable: VariableDecl) -> None:
        if variable.has_static_storage or self.context.get_static(variable):
            return
        type, initializer = variable.type, variable.initializer
        hoisted = self.locals.get(variable)
        if not type.size and is_aggregate(type):
            addr = self._allocate_vla(variable)
            (hoisted or self._allocate_variable(variable)).emit_store(self.b, addr)
        elif hoisted:
            if isinstance(initializer, tree.StringLiteral):
                hoisted.emit_store(self.b, self.new_temporary("text", type, initializer))
            elif initializer:
                hoisted.emit_store(self.b, self.lower_expr(initializer))
            elif isinstance(hoisted, lvalues.MemoryLValue):
                self.b.emit_op(Opcode.CLEAR, [hoisted.address.object])
            else:
                hoisted.emit_store(self.b, [constant(part, 0) for part in to_ir_types(type)])
        elif self._needs_memory(variable):
            self._allocate_variable(variable)
            if initializer:
                self.emit_init(
                    self.lower_address(tree.Name(type, variable.span, variable)), type, initializer
                )
        else:
            self._allocate_variable(variable)  # its own initializer may refer to it
            if initializer:
                self._bind_variable(variable, self.lower_expr(initializer))

    def _allocate_vla(self, variable: VariableDecl) -> Address:
        size = self.emit_sizeof(variable.type)
        b = self.set_location(variable.span)
        if size.const is not None and 0 <= size.const <= _MAX_ARRAY_LENGTH:
            return scalarization.new_zeroed_local(b, variable.name, size.const)
        # Release the arrays that are out of scope, however their scope was exited.
        thread_state.store_word(b, "stack_top", b.read_var(self._stack_top))
        addr = Address(b.emit_op(Opcode.RESERVE, [size], [I32])[0], i64(0))
        self._stack_top = Var(I64)
        b.write_var(self._stack_top, thread_state.load_word(b, "stack_top"))
        return addr

    def _set_lengths(self, node: tree.ArrayBounds) -> None:
        for array, bound in node.bounds:
            length = self.lower_index(bound)
            limit = i64(_MAX_ARRAY_LENGTH)
            self.set_location(bound.span).emit_check(
                self.b.ule(length, limit), Fault("length"), length, limit
            )
            # After goto elimination, this region does not dominate the uses of the length.
            storage = lvalues.VarLValue([Var(I64)]) if self._usage.needs_goto_elimination else None
            if storage:
                storage.emit_store(self.b, [length])
            self.lengths[array] = storage or lvalues.ConstLValue([length])

    # Control flow

    def _new_target(self) -> _JumpTarget:
        return _JumpTarget(self.b.new_var(BOOL), self._loop_depth)

    def _emit_jump(self, target: _JumpTarget) -> None:
        self.b.write_var(target.flag, TRUE)
        if target not in self._pending:
            self._pending.append(target)

    def _is_any_taken(self, targets: Iterable[_JumpTarget]) -> Value:
        return reduce(self.b.or_, (self.b.read_var(target.flag) for target in targets), FALSE)

    def _lower_guarded(self, statements: Sequence[Statement]) -> list[_JumpTarget]:
        """Lowers statements that run only if no jump is pending, and returns the jumps that they take."""
        outer_pending, self._pending = self._pending, []
        self._lower_sequence(statements)
        taken = self._pending
        self._pending = outer_pending + [target for target in taken if target not in outer_pending]
        return taken

    def _lower_nested(self, *statements: Statement | None) -> None:
        self._lower_guarded([statement for statement in statements if statement])

    def _lower_sequence(self, statements: Sequence[Statement]) -> None:
        b = self.b
        for index, statement in enumerate(statements, 1):
            self._lower_statement(statement)
            if b.can_break:
                self._emit_loop_exit()
            if self._pending and index < len(statements):
                b.if_(
                    b.not_(self._is_any_taken(self._pending)),
                    partial(self._lower_nested, *statements[index:]),
                )
                return

    def _emit_loop_exit(self) -> None:
        leaving = [target for target in self._pending if target.loop_depth < self._loop_depth]
        self.b.break_if(self._is_any_taken(leaving))
        for target in leaving:
            self._pending.remove(target)
            self._loop_exits.add(target)
            self.b.write_var(target.flag, FALSE)

    def _lower_statement(self, node: Statement) -> None:
        match node:
            case tree.ExprStatement():
                self.lower_expr(node.value)
            case tree.DeclareStatement():
                self._lower_declaration(node.variable)
            case tree.If():
                condition = self.lower_condition(node.condition)
                arms = partial(self._lower_nested, node.then), partial(self._lower_nested, node.otherwise)
                self.set_location(node.span).if_(condition, *arms)
            case tree.Block() | tree.Loop() | tree.Switch():
                self._lower_scoped(node)
            case tree.Return():
                value = self.lower_expr(node.value) if node.value else ()
                if node.value and self._function.type.result is not VOID:
                    self._result.emit_store(self.set_location(node.span), value)
                self._emit_jump(self._return)
            case tree.Break():
                self._emit_jump(self._break)
            case tree.Continue():
                self._emit_jump(self._continue)
            case tree.ArrayBounds():
                self._set_lengths(node)
            case tree.Goto() | tree.Case():
                # Outside statement expressions, `eliminate_gotos` has removed these.
                what = "`goto`" if isinstance(node, tree.Goto) else "a `case` inside another statement"
                raise_error("unsupported", f"in a statement expression, {what} cannot run", node.span)
            case _:
                assert isinstance(node, tree.LabelStatement), node

    def _lower_scoped(self, node: tree.Block | tree.Loop | tree.Switch) -> None:
        stack_top = self._stack_top
        if isinstance(node, tree.Block):
            self._lower_nested(*node.statements)
        elif isinstance(node, tree.Loop):
            self._lower_loop(node)
        else:
            self._lower_switch(node)
        self._stack_top = stack_top

    def _lower_loop(self, node: tree.Loop) -> None:
        b = self.b
        outer = self._break, self._continue, self._loop_exits
        self._break = own_break = self._new_target()
        self._loop_exits = set()

        def emit_test() -> None:
            if node.condition:
                b.break_if(b.not_(self.lower_condition(node.condition)))

        def emit_iteration() -> None:
            self._continue = own_continue = self._new_target()
            # Both flags are false here. Writing that keeps them from becoming loop-carried values.
            for target in (self._return, own_break):
                b.write_var(target.flag, FALSE)
            if node.test_first:
                emit_test()
            self._lower_nested(node.body)
            self._emit_loop_exit()
            self._pending = [target for target in self._pending if target is not own_continue]
            if node.step:
                self.lower_expr(node.step)
            if not node.test_first:
                emit_test()

        self._loop_depth += 1
        self.set_location(node.span).emit_loop(emit_iteration)
        self._loop_depth -= 1
        self._pending += self._loop_exits - {own_break}
        self._break, self._continue, self._loop_exits = outer

    def _lower_switch(self, node: tree.Switch) -> None:
        b = self.b
        value, scalar = self.lower_expr(node.value)[0], scalarization.get_lanes(node.value.type)[0]
        self._hoist_variables(
            inner.variable for inner in node.body.statements if isinstance(inner, tree.DeclareStatement)
        )

        def match_case(case: tree.Case) -> Value:
            assert case.values
            first, last = (constant(value.type, bound) for bound in case.values)
            if first is last:
                return b.eq(value, first)
            above_first = arithmetic.emit_compare(b, "<=", scalar, first, value)
            return b.and_(above_first, arithmetic.emit_compare(b, "<=", scalar, value, last))

        labels = [case for case in node.body.statements if isinstance(case, tree.Case) and case.values]
        cases = {case: match_case(case) for case in labels}
        default = b.not_(reduce(b.or_, cases.values(), FALSE))
        outer_break = self._break
        entered = FALSE
        group: list[Statement] = []

        def lower_group() -> RValue:
            """Returns whether control falls through to the next group."""
            self._break = own_break = self._new_target()
            taken = self._lower_guarded(group)
            self._pending = [target for target in self._pending if target is not own_break]
            return [b.not_(self._is_any_taken(taken))]

        for statement in [*node.body.statements, tree.Case(node.span, None)]:
            if not isinstance(statement, tree.Case):
                group.append(statement)
                continue
            if group:
                entered, group = b.if_(entered, lower_group, lambda: [FALSE])[0], []
            entered = b.or_(entered, cases.get(statement, default))
        self._break = outer_break

    def lower_block_value(self, expr: tree.StatementExpr) -> RValue:
        statements, stack_top = expr.block.statements, self._stack_top
        last = statements[-1] if statements else None
        if not isinstance(last, tree.ExprStatement):
            last = None
        if self._lower_guarded(statements[:-1] if last else statements):
            raise_error("unsupported", "a jump out of a statement expression cannot run", expr.span)
        value = self.lower_expr(last.value) if last else ()
        self._stack_top = stack_top
        return value
