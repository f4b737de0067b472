"""Lowers direct calls, indirect calls and calls to builtins."""

from collections.abc import Sequence
from functools import partial, reduce

from rsfront.ir.nodes import FALSE, I64, Fault, constant, i32, i64
from rsfront.ir.opcodes import Opcode
from rsfront.language import types
from rsfront.language.types import Array, FunctionType, Pointer, Scalar, Type, Vector
from rsfront.lower import arithmetic, library, primitives, scalarization
from rsfront.lower.context import raise_error
from rsfront.lower.expressions import ExpressionLowering
from rsfront.lower.scalarization import Address, RValue, get_lanes, is_aggregate, to_ir_types
from rsfront.syntax import tree
from rsfront.syntax.tree import Expr, FunctionDecl

# A builtin with one of these prefixes may fall back to the full-precision version.
_APPROXIMATE_PREFIXES = ("native_", "half_", "fast_")
_ARGUMENT_ALIGN = 8  # must match `va_arg`


def _strip_casts(expr: Expr) -> Expr:
    while isinstance(expr, tree.Cast) or (isinstance(expr, tree.UnaryExpr) and expr.op == "&"):
        expr = expr.operand
    return expr


class CallLowering(ExpressionLowering):
    varargs: Address | None = None  # set in a variadic function

    def lower_call(self, call: tree.CallExpr) -> RValue:
        function, arguments = call.direct_callee, call.arguments
        if function is None:
            return self._lower_indirect_call(call)
        if function.decode_body:
            return self._emit_direct_call(function, self._lower_arguments(call, function))
        if function.name == "__rs_extra_arguments":
            message = "`va_start` requires a function with a `...` parameter"
            return self.varargs or raise_error("unsupported", message, call.span)
        if not function.builtin and self.function_name and not function.name.startswith("__builtin_"):
            message = f"`{function.name}` is called but never defined"
            raise_error(
                "undefined-function", message, call.callee.span, "define it in this script or a header"
            )
        if function.name.startswith("rsg"):
            raise_error(
                "graphics", f"`{function.name}` is part of the graphics API, which cannot run", call.span
            )
        if function.name.startswith("rsForEach") and isinstance(
            _strip_casts(arguments[0]), tree.FunctionName
        ):
            return self._lower_launch(call, has_options=function.name != "rsForEach")
        tag = ""
        if (
            function.name.startswith("__")
            and arguments
            and isinstance(text := _strip_casts(arguments[0]), tree.StringLiteral)
        ):
            tag, arguments = text.value.decode(), arguments[1:]
        values = [self.lower_expr(argument) for argument in arguments]
        self.set_location(call.span)
        if function.name == "printf":
            return self._lower_printf(arguments, values)
        name = function.name.replace("__builtin_", "__gnu_")  # clang reserves that prefix
        result = self._lower_builtin(name, call.type, [a.type for a in arguments], values, tag)
        if result is None:
            raise_error("unsupported", f"the builtin `{function.name}` cannot run", call.span)
        return result

    def _lower_arguments(self, call: tree.CallExpr, function: FunctionDecl) -> list[RValue]:
        """Also converts arguments to the parameter types, which clang omits if there is no prototype."""
        if (actual := len(call.arguments)) < (expected := len(function.parameters)):
            raise_error(
                "unsupported", f"`{function.name}` needs {expected} arguments, got {actual}", call.span
            )
        values = [
            self.lower_expr(tree.Cast(parameter.type, argument.span, argument))
            if isinstance(argument.type, Scalar) and argument.type is not parameter.type
            else self.lower_expr(argument)
            for parameter, argument in zip(function.parameters, call.arguments)
        ]
        varargs = self._pack_varargs(call.arguments[len(values) :])
        self.set_location(call.span)
        return [*values, varargs] if function.type.variadic else values

    def _pack_varargs(self, arguments: list[Expr]) -> Address:
        if not arguments:
            return Address(i32(0), i64(0))
        sizes = [argument.type.size + -argument.type.size % _ARGUMENT_ALIGN for argument in arguments]
        start = addr = self.new_object("arguments", Array(types.UCHAR, sum(sizes)))
        for argument, size in zip(arguments, sizes):
            scalarization.store_value(self.b, addr, argument.type, self.lower_expr(argument))
            addr = addr.add_offset(self.b, size)
        return start

    def _emit_direct_call(self, function: FunctionDecl, args: Sequence[RValue]) -> RValue:
        callee = self.context.get_function(function)
        result = function.type.result
        sret = self.new_object("result", result) if is_aggregate(result) else ()
        operands = [*sret, *(part for arg in args for part in arg)]
        return self.b.emit_op(Opcode.CALL, operands, callee.result_types, callee) or sret

    def _lower_indirect_call(self, call: tree.CallExpr) -> RValue:
        """A function pointer is a 1-based index into the script's address-taken functions."""
        b = self.b
        pointer = call.callee.type
        signature = pointer.target if isinstance(pointer, Pointer) else pointer
        assert isinstance(signature, FunctionType)
        function_index = self.lower_expr(call.callee)[1]
        count = len(signature.parameters) if signature.variadic and signature.parameters else None
        fixed_args = call.arguments[:count]
        args = [self.lower_expr(argument) for argument in fixed_args]
        arg_types = [argument.type for argument in fixed_args]
        varargs = self._pack_varargs(call.arguments[len(fixed_args) :])
        targets = {
            function: b.eq(function_index, i64(self.context.usage.addressed_functions.index(function) + 1))
            for function in self.context.usage.addressed_functions
            if function.type.result == signature.result
            and list(map(to_ir_types, function.type.parameters)) == list(map(to_ir_types, arg_types))
        }
        is_valid = reduce(b.or_, targets.values(), FALSE)
        self.set_location(call.span).emit_check(is_valid, Fault("function"), function_index)

        sret = self.new_object("result", call.type) if is_aggregate(call.type) else None
        result: RValue = () if sret else [constant(type, 0) for type in to_ir_types(call.type)]

        def call_target(function: FunctionDecl) -> RValue:
            if function.decode_body:
                value = self._emit_direct_call(function, [*args, varargs] if function.type.variadic else args)
            elif (builtin := self._lower_builtin(function.name, call.type, arg_types, args)) is not None:
                value = builtin
            else:
                raise_error("undefined-function", f"`{function.name}` is called but never defined", call.span)
            if sret:
                scalarization.store_value(b, sret, call.type, value)
            return () if sret else value

        for function, is_target in targets.items():
            result = b.if_(is_target, partial(call_target, function), partial(list, result))
        return sret or result

    def _lower_builtin(
        self, name: str, result: Type, arg_types: list[Type], args: list[RValue], tag: str = ""
    ) -> RValue | None:
        """Derives overloads that the library omits by scalarization or half promotion. None if undefined."""
        if primitive := primitives.find_primitive(name):
            return primitive(
                primitives.PrimitiveCall(self.b, self.context, name, result, arg_types, args, tag)
            )
        if function := library.find_definition(name, arg_types):
            return self._emit_direct_call(function, args)
        is_geometric = name.endswith(("length", "distance", "normalize", "dot", "cross"))
        if is_geometric or not isinstance(result, Vector):
            value = self._promote_half(name, result, arg_types, args)
        else:
            value = self._scalarize_call(name, result, arg_types, args)
        if value is None and name.startswith(_APPROXIMATE_PREFIXES):
            return self._lower_builtin(name.partition("_")[2], result, arg_types, args)
        return value

    def _scalarize_call(
        self, name: str, result: Vector, arg_types: list[Type], args: list[RValue]
    ) -> RValue | None:
        def extract_lane(type: Type, arg: RValue, lane: int) -> tuple[Type, RValue]:
            if isinstance(type, Pointer):
                element = get_lanes(type.target)[0]
                # A null pointer must stay null, because some builtins test for it.
                step = self.b.select(arithmetic.is_true(self.b, arg[0]), i64(lane * element.size), i64(0))
                return Pointer(element), Address(*arg).add_offset(self.b, step)
            return get_lanes(type)[0], [arg[lane % len(arg)]]

        lanes = []
        for lane in range(result.width):
            scalars = [extract_lane(type, arg, lane) for type, arg in zip(arg_types, args)]
            value = self._lower_builtin(
                name, result.element, [t for t, _ in scalars], [a for _, a in scalars]
            )
            if value is None:
                return None
            lanes.append(value[0])
        return lanes

    def _promote_half(
        self, name: str, result: Type, arg_types: list[Type], args: list[RValue]
    ) -> RValue | None:
        """Calls the float overload. A half is already represented as f32, so only the result is rounded."""

        def promote_half(type: Type) -> Type:
            if isinstance(type, Vector) and type.element is types.HALF:
                return Vector(types.FLOAT, type.width)
            return types.FLOAT if type is types.HALF else type

        promoted = list(map(promote_half, arg_types))
        value = (
            self._lower_builtin(name, promote_half(result), promoted, args) if promoted != arg_types else None
        )
        return value and [arithmetic.fit_to_type(self.b, lane, get_lanes(result)[0]) for lane in value]

    def _lower_launch(self, call: tree.CallExpr, has_options: bool) -> RValue:
        kernel_name = _strip_casts(call.arguments[0])
        assert isinstance(kernel_name, tree.FunctionName)
        kernels = self.context.script.kernels
        slot = next(kernel.slot for kernel in kernels if kernel.function is kernel_name.function)
        pointers = [self.lower_expr(argument) for argument in call.arguments[1:]]
        if not has_options:
            pointers.insert(0, [i32(0)])
        words = [scalarization.to_word(self.b, pointer) for pointer in pointers]
        self.set_location(call.span).emit_op(Opcode.HOST_CALL, [i64(slot), *words], [I64], "launch")
        return ()

    def _lower_printf(self, arguments: list[Expr], values: list[RValue]) -> RValue:
        for argument, value in zip(arguments, values):
            type = argument.type
            if isinstance(type, Pointer):
                is_text = type.target in (types.CHAR, types.UCHAR)
                type = Pointer(types.CHAR if is_text else types.VOID)
            if self._lower_builtin("__log", types.VOID, [type], [value]) is None:
                raise_error(
                    "unsupported", f"`printf` cannot print a `{type}`", argument.span, "use `rsDebug`"
                )
        self._lower_builtin("__log_printf", types.VOID, [], [])
        return [i32(0)]
