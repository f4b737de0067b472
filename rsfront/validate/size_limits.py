"""Enforces the limits on code size after inlining, on nesting depth across calls, and on static data."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from rsfront.language import limits
from rsfront.support.recursion_limit import MAX_DEPTH
from rsfront.syntax import tree
from rsfront.syntax.tree import FunctionDecl
from rsfront.syntax.walk import Node, list_children
from rsfront.validate.context import RuleReport


class _CodeSize(NamedTuple):
    """The size of a function and its callees, in syntax nodes."""

    inlined: int = 0  # with a copy of each function for each call
    longest_chain: int = 0  # along the largest call chain; an upper bound on the depth


class _DepthLimitError(Exception):
    pass


def check_code_size(
    report: RuleReport, kernels: Iterable[FunctionDecl], invoked: Iterable[FunctionDecl]
) -> None:
    """Check the depth of every entry point, and the inlined size of `kernels`, which inline every call."""
    graph, kernels = _CallGraph(report), list(kernels)
    for function in (*kernels, *invoked):
        try:
            size = graph.measure_size(function, 0)
            if size.longest_chain > MAX_DEPTH and graph.measure_depth(function, 0) > MAX_DEPTH:
                raise _DepthLimitError
        except _DepthLimitError:
            message = f"`{function.name}` and its callees are nested more than {MAX_DEPTH} levels deep"
            help = "each call and each early exit adds to the depth; use loops, a `switch` or a table"
            return report.add_error("too-deep", function.span, message, help)
        if size.inlined - report.node_counts[function] > limits.MAX_INLINED_NODES and function in kernels:
            message = (
                f"inlining adds more than {limits.MAX_INLINED_NODES:,} syntax nodes to `{function.name}`"
            )
            help = "every call in a kernel is inlined; make repeated calls from a loop"
            report.add_error("too-large", function.span, message, help)


class _CallGraph:
    """Memoized size and depth queries. A recursive call counts as zero, since it is never inlined."""

    def __init__(self, report: RuleReport) -> None:
        self._node_counts = report.node_counts
        self._callees: dict[object, list[FunctionDecl]] = defaultdict(list)
        for owner, name in report.get_nodes(tree.FunctionName):
            if not name.function.builtin:
                self._callees[owner].append(name.function)
        self._code_sizes: dict[FunctionDecl, _CodeSize] = {}
        self._depths: dict[FunctionDecl, int] = {}

    def measure_size(self, function: FunctionDecl, call_depth: int) -> _CodeSize:
        if call_depth > MAX_DEPTH:
            raise _DepthLimitError
        if function not in self._code_sizes:
            self._code_sizes[function] = _CodeSize()
            callees = [self.measure_size(callee, call_depth + 1) for callee in self._callees[function]]
            size = self._node_counts.get(function, 0)
            self._code_sizes[function] = _CodeSize(
                size + sum(child.inlined for child in callees),
                size + max((child.longest_chain for child in callees), default=0),
            )
        return self._code_sizes[function]

    def measure_depth(self, function: FunctionDecl, base_depth: int) -> int:
        if function not in self._depths:
            self._depths[function] = 0
            if function.body:
                self._depths[function] = self._measure_node_depth(function.body, base_depth)[0]
        return self._depths[function]

    def _measure_node_depth(self, node: Node, base_depth: int) -> tuple[int, bool]:
        """Return the depth, and whether `node` may exit early: lowering nests later statements inside it."""
        if base_depth > MAX_DEPTH:
            raise _DepthLimitError
        if isinstance(node, tree.FunctionName):
            return self.measure_depth(node.function, base_depth + 1), False
        max_depth = exit_count = 0
        may_exit = isinstance(node, tree.Return | tree.Break | tree.Continue | tree.Goto)
        for child in list_children(node):
            if isinstance(child, tree.Case):
                exit_count = 0
            depth, child_may_exit = self._measure_node_depth(child, base_depth + 1)
            max_depth = max(max_depth, depth + exit_count)
            exit_count += child_may_exit and isinstance(node, tree.Block)
            may_exit |= child_may_exit
        return max_depth + 1, may_exit


def check_static_data(report: RuleReport) -> None:
    declared = (node.variable for _, node in report.get_nodes(tree.DeclareStatement))
    objects = [(v.type, v.span) for v in (*report.unit.variables, *declared) if v.has_static_storage]
    objects += [
        (literal.type, literal.span)
        for owner, literal in report.get_nodes(tree.CompoundLiteral)
        if isinstance(owner, tree.VariableDecl)
    ]
    total = 0
    for type, span in objects:
        total += type.size
        if total > limits.MAX_STATIC_BYTES:
            message = f"the script's static data exceeds {limits.MAX_STATIC_BYTES >> 30} GiB here"
            return report.add_error("too-large", span, message, "keep large data in an `rs_allocation`")
