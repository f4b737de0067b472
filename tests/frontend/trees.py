"""Helpers that parse a snippet and format its syntax tree on one line."""

from pathlib import Path

from rsfront.frontend.renderscript.parse import parse_script
from rsfront.language.options import Options
from rsfront.syntax import tree

SCRIPT = Path("script.rs")


def parse_snippet(source, level=24, **options):
    data = source if isinstance(source, bytes) else source.encode()
    return parse_script(SCRIPT, Options(**options), level=level, contents={SCRIPT.absolute(): data})


def parse_valid(source, level=24, **options):
    unit = parse_snippet(source, level, **options)
    assert [d.message for d in unit.diagnostics if d.severity == "error"] == []
    return unit


def get_text(span):
    return span.file.data[span.start : span.end].decode()


def format_body(source):
    """The statements of the last function."""
    return " ".join(map(format_node, parse_valid(source).functions[-1].body.statements))


def format_node(node):
    match node:
        case None:
            return "-"
        case tree.Literal():
            return f"{node.value}:{node.type}"
        case tree.StringLiteral():
            return f"{node.value!r}:{node.type}"
        case tree.Name():
            return node.variable.name
        case tree.FunctionName():
            return node.function.name
        case tree.Cast():
            return (
                f"({node.type}){format_node(node.operand)}"
                if node.explicit
                else f"<{node.type}>{format_node(node.operand)}"
            )
        case tree.UnaryExpr():
            return f"({node.op}{format_node(node.operand)})"
        case tree.IncrementExpr():
            op = "++" if node.amount == 1 else "--"
            return format_node(node.target) + op if node.postfix else op + format_node(node.target)
        case tree.BinaryExpr():
            return f"({format_node(node.left)} {node.op} {format_node(node.right)})"
        case tree.Assign():
            return f"({format_node(node.target)} {node.op}= {format_node(node.value)})"
        case tree.Conditional():
            return (
                f"({format_node(node.condition)} ? {format_node(node.then)} : {format_node(node.otherwise)})"
            )
        case tree.CallExpr():
            return f"{format_node(node.callee)}({', '.join(map(format_node, node.arguments))})"
        case tree.Member():
            return f"{format_node(node.base)}.{node.field.name}@{node.field.offset}"
        case tree.Swizzle():
            return f"{format_node(node.base)}.{''.join(map(str, node.lanes))}"
        case tree.SubscriptExpr():
            return f"{format_node(node.base)}[{format_node(node.index)}]"
        case tree.InitializerList():
            items = (f"{i.offset}{i.bits or ''}={format_node(i.value)}" for i in node.items)
            return f"{{{', '.join(items)}}}"
        case tree.CompoundLiteral():
            return f"({node.type}){format_node(node.value)}"
        case tree.SizeOf():
            return f"sizeof({node.operand_type})"
        case tree.StatementExpr():
            return f"({format_node(node.block)})"
        case tree.Unsupported():
            return f"unsupported({node.description})"
        case tree.Block():
            return f"{{{' '.join(map(format_node, node.statements))}}}"
        case tree.DeclareStatement(variable=variable):
            value = f" = {format_node(variable.initializer)}" if variable.initializer else ""
            return f"{'static ' * variable.has_static_storage}{variable.type} {variable.name}{value};"
        case tree.ArrayBounds():
            return f"lengths({', '.join(format_node(length) for _, length in node.bounds)});"
        case tree.ExprStatement():
            return f"{format_node(node.value)};"
        case tree.If():
            return (
                f"if {format_node(node.condition)} {format_node(node.then)} "
                f"else {format_node(node.otherwise)}"
            )
        case tree.Loop():
            keyword = "loop" if node.test_first else "do"
            return (
                f"{keyword}({format_node(node.condition)}; {format_node(node.step)}) {format_node(node.body)}"
            )
        case tree.Switch():
            return f"switch {format_node(node.value)} {format_node(node.body)}"
        case tree.Case():
            return f"case{node.values}:" if node.values else "default:"
        case tree.LabelStatement():
            return f"{node.name}:"
        case tree.Goto():
            return f"goto {node.label};"
        case tree.Return():
            return f"return {format_node(node.value)};"
    return f"{type(node).__name__.lower()};"
