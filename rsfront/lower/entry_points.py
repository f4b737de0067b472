"""Builds entry points, which load arguments from the reserved objects and call a script function."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from rsfront.abi import layouts
from rsfront.ir import nodes
from rsfront.ir.builder import Builder
from rsfront.ir.kernel_body import KernelBody
from rsfront.ir.nodes import I32, I64, Site, Value, i32, i64
from rsfront.ir.opcodes import Opcode
from rsfront.language.type_layout import get_cell_size, pack_parameters
from rsfront.language.types import VOID, Pointer, Type
from rsfront.lower import scalarization
from rsfront.lower.scalarization import Address, RValue, is_aggregate
from rsfront.lower.script import ScriptLowering
from rsfront.syntax.tree import FunctionDecl, VariableDecl
from rsfront.validate.exports import SpecialParameters, ValidatedKernel, ValidatedReduction


@dataclass
class EntryPointBuilder:
    lowering: ScriptLowering
    packed: frozenset[int] = frozenset()  # the arguments whose 3-vectors have no fourth lane in memory

    def _emit_call(self, b: Builder, function: FunctionDecl, args: Sequence[RValue]) -> RValue:
        callee = self.lowering.get_function(function)
        b.site = None
        return b.emit_op(Opcode.CALL, [part for arg in args for part in arg], callee.result_types, callee)

    def _build_function(
        self, name: str, types: Sequence[nodes.Ty], body: Callable[..., object]
    ) -> nodes.Function:
        b = Builder(self.lowering.statics)
        body(b, *[b.add_param(type) for type in types])
        return nodes.Function(name, body=b.finish_region())

    def locate_cell(self, b: Builder, object_number: int, type: Type, index: Value) -> Address:
        if type is VOID:
            size = b.cast_int(b.get_field(i32(object_number), "cell"), I64)
        else:
            size = i64(get_cell_size(type, object_number in self.packed))
        return Address(i32(object_number), b.mul(index, size))

    def _load_input(self, b: Builder, position: int, parameter: VariableDecl, index: Value) -> RValue:
        object_number, type = layouts.FIRST_INPUT + position, parameter.type
        if isinstance(type, Pointer):
            return self.locate_cell(b, object_number, type.target, index)
        addr = self.locate_cell(b, object_number, type, index)
        if not is_aggregate(type):
            return scalarization.load_value(
                b, addr, type, checked=False, padded=object_number not in self.packed
            )
        copy = scalarization.new_local(parameter.name, type.size)
        scalarization.copy_aggregate(b, copy, addr, type, checked=False)
        return copy

    def _bind_arguments(
        self,
        b: Builder,
        inputs: Sequence[VariableDecl],
        specials: SpecialParameters,
        coordinates: Sequence[Value],
    ) -> dict[VariableDecl | None, RValue]:
        x, y, z, index = coordinates
        bindings: dict[VariableDecl | None, RValue] = {specials.x: [x], specials.y: [y], specials.z: [z]}
        bindings[specials.context] = Address(i32(0), i64(0))
        return bindings | {
            input: self._load_input(b, position, input, index) for position, input in enumerate(inputs)
        }

    def emit_work_item(self, b: Builder, kernel: ValidatedKernel, position: Sequence[Value]) -> None:
        """Emits one work item of `kernel`. `position` is x, y, z and the linear index."""
        function = kernel.function
        result = function.type.result
        b.site = site = Site(function.span, function.name)
        index = position[-1]
        bindings = self._bind_arguments(b, kernel.inputs, kernel.specials, position)
        bindings[kernel.user_data] = Address(i32(layouts.USER_DATA), i64(0))
        if kernel.output and isinstance(kernel.output.type, Pointer):
            bindings[kernel.output] = self.locate_cell(b, layouts.OUTPUT, kernel.output.type.target, index)
        sret = [scalarization.new_zeroed_local(b, "result", result.size)] if is_aggregate(result) else []
        value = self._emit_call(
            b, function, sret + [bindings[parameter] for parameter in function.parameters]
        )
        if result is not VOID:
            b.site = site
            addr = self.locate_cell(b, layouts.OUTPUT, result, index)
            padded = layouts.OUTPUT not in self.packed
            scalarization.store_value(
                b, addr, result, sret[0] if sret else value, checked=False, padded=padded
            )

    def build_kernel(self, kernel: ValidatedKernel) -> KernelBody:
        def emit_body(b: Builder, _: Value, *position: Value) -> None:
            self.emit_work_item(b, kernel, position)

        return KernelBody(
            kernel.function.name, self._build_function("cell", KernelBody.WORK_ITEM_PARAMETERS, emit_body)
        )

    def _build_initializer(self, reduction: ValidatedReduction) -> nodes.Function:
        def emit_body(b: Builder, state: Value) -> None:
            if reduction.initializer:
                self._emit_call(b, reduction.initializer, [Address(state, i64(0))])

        return self._build_function("start", [I32], emit_body)

    def _build_reduction(self, reduction: ValidatedReduction, emit_body: Callable[..., object]) -> KernelBody:
        def emit_save(b: Builder, state: Value, index: Value) -> None:
            target = self.locate_cell(b, layouts.OUTPUT, reduction.state, index)
            value = scalarization.load_value(b, Address(state, i64(0)), reduction.state)
            scalarization.store_value(b, target, reduction.state, value, checked=False)

        def emit_merge(b: Builder, state: Value, other: Value) -> None:
            self._emit_merge(b, reduction, state, Address(other, i64(0)))

        return KernelBody(
            reduction.name,
            self._build_function("cell", KernelBody.WORK_ITEM_PARAMETERS, emit_body),
            reduction.state.size,
            self._build_initializer(reduction),
            self._build_function("save", [I32, I64], emit_save),
            self._build_function("merge", [I32, I32], emit_merge),
        )

    def build_accumulate(self, reduction: ValidatedReduction) -> KernelBody:
        """Builds the phase that accumulates input cells into one partial result per lane or thread."""

        def emit_body(b: Builder, state: Value, *position: Value) -> None:
            accumulator = reduction.accumulator
            b.site = Site(accumulator.span, accumulator.name)
            bindings = self._bind_arguments(b, reduction.inputs, reduction.specials, position)
            args = [bindings[param] for param in accumulator.parameters[1:]]
            self._emit_call(b, accumulator, [Address(state, i64(0)), *args])

        return self._build_reduction(reduction, emit_body)

    def _merge_input(self, b: Builder, reduction: ValidatedReduction, state: Value, index: Value) -> None:
        self._emit_merge(
            b, reduction, state, self.locate_cell(b, layouts.FIRST_INPUT, reduction.state, index)
        )

    def _emit_merge(self, b: Builder, reduction: ValidatedReduction, state: Value, other: RValue) -> None:
        if not reduction.combiner:
            other = scalarization.load_value(b, Address(*other), reduction.state, checked=False)
        self._emit_call(b, reduction.combiner or reduction.accumulator, [Address(state, i64(0)), other])

    def build_combine(self, reduction: ValidatedReduction) -> KernelBody:
        """Builds the phase that combines partial results into fewer."""
        return self._build_reduction(
            reduction, lambda b, state, *position: self._merge_input(b, reduction, state, position[-1])
        )

    def build_finalize(self, reduction: ValidatedReduction) -> nodes.Function:
        """Builds the host function that combines the partial results and applies the outconverter."""

        def emit_body(b: Builder) -> None:
            state = scalarization.new_zeroed_local(b, "accumulator", reduction.state.size)
            b.emit_op(Opcode.CALL, [state.object], (), self._build_initializer(reduction))
            count = b.cast_int(b.get_field(i32(layouts.FIRST_INPUT), "x"), I64)
            b.emit_for(i64(0), count, lambda index: self._merge_input(b, reduction, state.object, index))
            result = Address(i32(layouts.OUTPUT), i64(0))
            if reduction.outconverter:
                self._emit_call(b, reduction.outconverter, [result, state])
            else:
                scalarization.store_value(
                    b, result, reduction.state, scalarization.load_value(b, state, reduction.state)
                )

        return self._build_function(reduction.name, [], emit_body)

    def build_invoke(self, function: FunctionDecl) -> nodes.Function:
        def emit_body(b: Builder) -> None:
            packed = pack_parameters([(parameter.name, parameter.type) for parameter in function.parameters])
            fields = [
                (Address(i32(layouts.USER_DATA), i64(field.offset)), field.type) for field in packed.fields
            ]
            self._emit_call(
                b, function, [scalarization.load_value(b, addr, type, checked=False) for addr, type in fields]
            )

        return self._build_function(function.name, [], emit_body)
