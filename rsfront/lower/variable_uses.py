"""Syntactic analysis of which variables are assigned, declared or have their address taken."""

from dataclasses import dataclass, field

from rsfront.language.types import Array, Pointer, VariableArray, Vector, is_handle
from rsfront.syntax import tree
from rsfront.syntax.tree import Expr, FunctionDecl, VariableDecl
from rsfront.syntax.walk import Node, walk_tree


def get_decayed_array(expr: Expr) -> Expr | None:
    """Returns the array if `expr` is an array-to-pointer conversion."""
    if isinstance(expr, tree.Cast) and isinstance(expr.operand.type, Array | VariableArray):
        return expr.operand
    return None


def get_base_variable(expr: Expr) -> VariableDecl | None:
    """Returns the variable that contains the lvalue `expr`, or None if it is accessed through a pointer."""
    match expr:
        case tree.Name():
            return expr.variable
        case tree.Member() | tree.Swizzle():
            return get_base_variable(expr.base)
        case tree.SubscriptExpr() if isinstance(expr.base.type, Vector):
            return get_base_variable(expr.base)
        case tree.SubscriptExpr() if array := get_decayed_array(expr.base):
            return get_base_variable(array)
    return None


@dataclass
class VariableUses:
    assigned: set[VariableDecl | None] = field(default_factory=set)
    addressed: set[VariableDecl | None] = field(default_factory=set)
    written_through: set[VariableDecl] = field(default_factory=set)  # pointers, as in `p[i] = 0`
    declared: list[VariableDecl] = field(default_factory=list)
    strings: list[bytes] = field(default_factory=list)
    calls: list[tree.CallExpr] = field(default_factory=list)
    addressed_functions: list[FunctionDecl] = field(default_factory=list)  # functions whose address is taken
    needs_goto_elimination: bool = False  # it has a goto, or a case inside another statement
    has_variable_arrays: bool = False

    def collect_uses(self, root: Node | None) -> None:
        handled: set[Node] = set()  # nodes already accounted for by their parent
        for node in walk_tree(root):
            match node:
                case tree.Name() | tree.Literal() | tree.BinaryExpr():
                    pass  # fast path for the most common nodes
                case tree.Cast():
                    if node not in handled and (array := get_decayed_array(node)):
                        self.addressed.add(get_base_variable(array))
                case tree.Assign() | tree.IncrementExpr():
                    self.assigned.add(variable := get_base_variable(node.target))
                    if variable is None:
                        names = (inner for inner in walk_tree(node.target) if isinstance(inner, tree.Name))
                        self.written_through.update(n.variable for n in names if isinstance(n.type, Pointer))
                case tree.SubscriptExpr():
                    handled.add(node.base)
                case tree.CallExpr():
                    self.calls.append(node)
                    handled.add(node.callee)
                case tree.UnaryExpr(op="&"):
                    self.addressed.add(get_base_variable(node.operand))
                case tree.Member() if is_handle(node.base.type):
                    self.addressed.add(get_base_variable(node.base))  # accessing `p` requires memory
                case tree.DeclareStatement():
                    self.declared.append(node.variable)
                case tree.StringLiteral():
                    self.strings.append(node.value)
                case tree.FunctionName() if node not in handled:
                    self.addressed_functions.append(node.function)
                case tree.Switch():
                    handled.update(node.body.statements)
                case tree.Goto() | tree.Case() if isinstance(node, tree.Goto) or node not in handled:
                    self.needs_goto_elimination = True
                case tree.ArrayBounds():
                    self.has_variable_arrays = True

    def may_change(self, variable: VariableDecl) -> bool:
        return variable in self.assigned or (variable in self.addressed and not variable.const)
