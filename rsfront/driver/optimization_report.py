"""Reports on the optimizer's results, for `rsfront inspect` and editor hovers."""

from functools import reduce

from rsfront.backends.cpu import target
from rsfront.backends.cpu.remarks import collect_remarks
from rsfront.driver import codegen
from rsfront.driver.lowering import LoweringHooks, build_script_module
from rsfront.ir.opcodes import Opcode
from rsfront.language.types import Scalar
from rsfront.lower.scalarization import RValue
from rsfront.lower.statements import FunctionLowering
from rsfront.passes.analysis.interval_arithmetic import join_ranges
from rsfront.passes.analysis.value_ranges import find_operand_ranges
from rsfront.support.recursion_limit import allow_deep_recursion
from rsfront.syntax import tree
from rsfront.validate.exports import ValidatedScript


def report_vectorization(script: ValidatedScript, name: str) -> list[str]:
    """Returns the lane count of the kernel or reduction `name` on this CPU, then its optimization remarks."""
    with allow_deep_recursion():
        module = build_script_module(script)
        key = next(key for key in module.launch_keys if module.get_entry_point(key).name == name)
        emitted = codegen.emit_for_cpu(module, key, target.select_target())
        if emitted.code.lanes == 1:
            return [f"1 lane: {emitted.scalar_reason or 'RSFRONT_CPU=scalar'}"]
        return [f"{emitted.code.lanes} lanes", *collect_remarks(emitted.entry)]


def compute_integer_range(script: ValidatedScript, variable: tree.VariableDecl) -> tuple[int, int] | None:
    """Returns the minimum and maximum of an integer variable over all its reads."""
    type = variable.type
    if not isinstance(type, Scalar) or type.kind == "f":
        return None

    class ObservingLowering(FunctionLowering):
        def lower_expr(self, expr: tree.Expr) -> RValue:
            components = super().lower_expr(expr)
            if isinstance(expr, tree.Name) and expr.variable is variable:
                self.b.emit_op(Opcode.OBSERVE, components)
            return components

    with allow_deep_recursion():
        module = build_script_module(script, hooks=LoweringHooks(function_lowering=ObservingLowering))
        observed_ranges = [
            ranges[0]
            for key in module.launch_keys + module.host_keys
            for op, ranges in find_operand_ranges(codegen.build_unoptimized_ir(module, key)).items()
            if op.opcode is Opcode.OBSERVE
        ]
    if not observed_ranges:
        return None
    low, high = map(int, reduce(join_ranges, observed_ranges))
    type_min, type_max = type.limits
    # IR ranges are signed, so an unsigned variable whose range has negative values can have any value.
    return (max(low, type_min), min(high, type_max)) if type.kind == "i" or low >= 0 else type.limits
