"""Runs the lints that need IR. Each has a syntactic prefilter, so most scripts are never lowered."""

__lazy_modules__ = ["rsfront.driver.lints.data_races", "rsfront.driver.lints.value_ranges"]

import contextlib

from rsfront.diagnostics.diagnostic import Diagnostic
from rsfront.diagnostics.errors import CompileError
from rsfront.driver.lints.data_races import lint_data_races
from rsfront.driver.lints.value_ranges import lint_value_ranges
from rsfront.language.types import Array, Pointer, Scalar, get_lane_type
from rsfront.lower.variable_uses import VariableUses, get_base_variable, get_decayed_array
from rsfront.support.recursion_limit import allow_deep_recursion
from rsfront.syntax import tree
from rsfront.syntax.walk import walk_tree
from rsfront.validate.exports import ValidatedScript


def run_ir_lints(script: ValidatedScript) -> list[Diagnostic]:
    """Ignores lowering errors, which module generation reports."""
    warnings = []
    with allow_deep_recursion():
        with contextlib.suppress(CompileError):
            if _may_race(script):
                warnings += lint_data_races(script)
        with contextlib.suppress(CompileError):
            if functions := list(filter(_may_have_range_error, script.unit.functions)):
                warnings += lint_value_ranges(script, functions)
    return warnings


def _find_accessed_handles(usage: VariableUses, accessor_prefix: str) -> set[tree.VariableDecl | None]:
    """Returns the globals that are passed to an accessor. None is a handle that could be any of them."""
    calls = (
        call
        for call in usage.calls
        if call.direct_callee and call.direct_callee.name.startswith(accessor_prefix)
    )
    variables = (get_base_variable(call.arguments[0]) for call in calls if call.arguments)
    return {variable if variable and variable.has_static_storage else None for variable in variables}


def _may_race(script: ValidatedScript) -> bool:
    """Returns whether a kernel, an accumulator or one of their callees may write more than its locals."""
    usage = VariableUses()
    worklist = [kernel.function for kernel in script.kernels]
    worklist += [reduction.accumulator for reduction in script.reductions]
    visited = set(worklist)
    while worklist:
        call_count, pointer_count = len(usage.calls), len(usage.addressed_functions)
        usage.collect_uses(worklist.pop().body)
        direct_callees = [call.direct_callee for call in usage.calls[call_count:] if call.direct_callee]
        new_callees = {*direct_callees, *usage.addressed_functions[pointer_count:]} - visited
        visited |= new_callees
        worklist += new_callees
    read, written = (_find_accessed_handles(usage, name) for name in ("rsGetElementAt", "rsSetElementAt"))
    modified = usage.assigned | usage.addressed
    return (
        any(variable and variable.has_static_storage and not variable.const for variable in modified)
        or any(variable.has_static_storage for variable in usage.written_through)
        or bool(read and written and (read & written or None in read | written))
    )


def _get_constrained_operand(node: object) -> tree.Expr | None:
    """Returns the array index, integer divisor or shift count of `node`, if it has one."""
    if (
        isinstance(node, tree.SubscriptExpr)
        and (array := get_decayed_array(node.base))
        and isinstance(array.type, Array)
    ):
        return node.index
    if isinstance(node, tree.BinaryExpr | tree.Assign) and node.op in ("/", "%", "<<", ">>"):
        rhs = node.right if isinstance(node, tree.BinaryExpr) else node.value
        scalar = get_lane_type(rhs.type)
        if isinstance(scalar, Scalar) and scalar.kind != "f" and not isinstance(node.type, Pointer):
            return rhs
    return None


def _may_have_range_error(function: tree.FunctionDecl) -> bool:
    """Skips operands that consist only of parameters, exported globals and loop counters."""
    if not function.body:
        return False
    counters = {
        getattr(node.target, "variable", None)
        for node in walk_tree(function.body)
        if isinstance(node, tree.IncrementExpr)
    }

    def is_unconstrained(variable: tree.VariableDecl) -> bool:
        is_set_by_host = variable.external and not variable.const
        return is_set_by_host or variable in counters or variable in function.parameters

    for operand in filter(None, map(_get_constrained_operand, walk_tree(function.body))):
        variables = [node.variable for node in walk_tree(operand) if isinstance(node, tree.Name)]
        has_literal = any(isinstance(node, tree.Literal) for node in walk_tree(operand))
        if variables and (has_literal or not all(map(is_unconstrained, variables))):
            return True
    return False
