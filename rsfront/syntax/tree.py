"""The typed syntax tree.

Every conversion that C implies is a `Cast`, except two: reading an lvalue has no node, and the left
side of a compound assignment keeps its own type. Parentheses are dropped, `p->m` is `(*p).m`, and
enumerators, characters, `offsetof` and `sizeof` of a fixed type are `Literal`s.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from rsfront.diagnostics.diagnostic import Diagnostic, SourceFile, Span
from rsfront.language.types import Field, FunctionType, Record, Type, VariableArray

# Declarations. Each entity is one object, however often it is declared.


@dataclass(eq=False)
class VariableDecl:
    """A global, a local or a parameter."""

    name: str
    type: Type  # an array parameter has its pointer type
    span: Span  # of the name
    has_static_storage: bool = False  # a global or a static local
    external: bool = False  # a global that is not `static`
    const: bool = False
    initializer: Expr | None = field(default=None, repr=False)
    doc: str = ""
    invalid: bool = False  # clang rejected the declaration, so `type` is unreliable
    defined: bool = True  # False if every declaration is `extern`
    # For parameters only:
    extent: Span | None = None  # the type and the name
    type_spelling: str = ""  # with typedef names and qualifiers
    written_as_array: bool = False


@dataclass(eq=False)
class FunctionDecl:
    """A function of the script, or a builtin that it references."""

    name: str
    type: FunctionType
    parameters: list[VariableDecl]
    span: Span  # of the name, in the definition if there is one
    external: bool = False
    has_kernel_attribute: bool = False
    builtin: bool = False  # declared by the prelude
    doc: str = ""
    decode_body: Callable[[], Block] | None = field(default=None, repr=False)  # None if never defined
    invalid: bool = False  # clang rejected the declaration, so its types are unreliable

    @cached_property
    def body(self) -> Block | None:
        """Decoded lazily, because a script calls few of the library's functions."""
        return self.decode_body() if self.decode_body else None


class PragmaToken(NamedTuple):
    text: str
    span: Span


class Pragma(NamedTuple):
    tokens: tuple[PragmaToken, ...]  # after `#pragma`, unexpanded
    span: Span | None = None  # set even if there are no tokens


@dataclass(eq=False)
class TranslationUnit:
    """One script with its includes. Lists are in source order and exclude the prelude."""

    files: list[SourceFile]  # the script, then each user file that it included
    level: int  # the target API level
    variables: list[VariableDecl] = field(default_factory=list)  # at file scope
    functions: list[FunctionDecl] = field(default_factory=list)
    records: list[Record] = field(default_factory=list)
    typedefs: dict[str, Type] = field(default_factory=dict)
    pragmas: list[Pragma] = field(default_factory=list)
    diagnostics: list[Diagnostic] = field(default_factory=list)  # from the front end
    # The name of each struct, union and field in user files, including local and incomplete ones.
    locations: dict[Record | Field, Span] = field(default_factory=dict)
    unknown_warnings: list[str] = field(default_factory=list)  # the -W names that clang does not know
    has_double_overloads: bool = False  # the script uses `double`, and has no explicit API level
    is_rejected: bool = False  # parsing was abandoned, so only `diagnostics` is meaningful


# Expressions


@dataclass(eq=False, repr=False, slots=True)
class Expr:
    type: Type
    span: Span

    def __repr__(self) -> str:
        return f"<{self.__class__.__name__} {self.span.text!r}: {self.type}>"


@dataclass(eq=False, repr=False, slots=True)
class Literal(Expr):
    value: int | float


@dataclass(eq=False, repr=False, slots=True)
class StringLiteral(Expr):
    value: bytes  # without the final NUL; the type is the array


@dataclass(eq=False, repr=False, slots=True)
class Name(Expr):
    variable: VariableDecl


@dataclass(eq=False, repr=False, slots=True)
class FunctionName(Expr):
    function: FunctionDecl


@dataclass(eq=False, repr=False, slots=True)
class Cast(Expr):
    """A type conversion, including a splat and the decay of an array or a function."""

    operand: Expr
    explicit: bool = False
    provisional: bool = False  # the operand is a `double` that clang gave this type: see double_retyping.py


@dataclass(eq=False, repr=False, slots=True)
class UnaryExpr(Expr):
    op: str  # + - ~ ! & *
    operand: Expr


@dataclass(eq=False, repr=False, slots=True)
class IncrementExpr(Expr):
    """`++` or `--`."""

    target: Expr
    amount: int  # 1 or -1
    postfix: bool


@dataclass(eq=False, repr=False, slots=True)
class BinaryExpr(Expr):
    op: str  # the C operator, including `&&`, `||` and `,`
    left: Expr
    right: Expr


@dataclass(eq=False, repr=False, slots=True)
class Assign(Expr):
    op: str  # empty for `=`; `+` for `+=`
    target: Expr
    value: Expr


@dataclass(eq=False, repr=False, slots=True)
class Conditional(Expr):
    condition: Expr
    then: Expr
    otherwise: Expr


@dataclass(eq=False, repr=False, slots=True)
class CallExpr(Expr):
    callee: Expr  # a bare FunctionName in a direct call, else a pointer to a function
    arguments: list[Expr]

    @property
    def direct_callee(self) -> FunctionDecl | None:
        """The called function, or None for an indirect call."""
        return self.callee.function if isinstance(self.callee, FunctionName) else None


@dataclass(eq=False, repr=False, slots=True)
class Member(Expr):
    base: Expr
    field: Field  # its offset is from the start of `base`, through any anonymous members


@dataclass(eq=False, repr=False, slots=True)
class Swizzle(Expr):
    base: Expr
    lanes: tuple[int, ...]  # `.hi` and `.odd` of a 3-vector name lane 3


@dataclass(eq=False, repr=False, slots=True)
class SubscriptExpr(Expr):
    base: Expr  # a pointer or a vector, whichever side it was written on
    index: Expr


@dataclass(eq=False, slots=True)
class InitializerItem:
    """One leaf of an initializer list, converted to the type of its subobject."""

    offset: int  # bytes from the start of the whole object
    value: Expr  # a StringLiteral fills a char array, and has that array's type
    bits: tuple[int, int] | None = None  # as in Field


@dataclass(eq=False, repr=False, slots=True)
class InitializerList(Expr):
    """An initializer list with designators, nesting and brace elision resolved. Other bytes are zero."""

    items: list[InitializerItem]


@dataclass(eq=False, repr=False, slots=True)
class CompoundLiteral(Expr):
    value: Expr


@dataclass(eq=False, repr=False, slots=True)
class SizeOf(Expr):
    """`sizeof` of a variable-length array type."""

    operand_type: Type


@dataclass(eq=False, repr=False, slots=True)
class StatementExpr(Expr):
    """A GNU statement expression, `({ ... })`, whose value is that of its last statement."""

    block: Block


@dataclass(eq=False, repr=False, slots=True)
class Unsupported(Expr):
    """An expression that rsfront cannot compile, or clang's placeholder for an invalid one."""

    description: str


# Statements


@dataclass(eq=False, repr=False, slots=True)
class Statement:
    span: Span

    def __repr__(self) -> str:
        return f"<{self.__class__.__name__} {self.span.text!r}>"


@dataclass(eq=False, repr=False, slots=True)
class Block(Statement):
    statements: list[Statement]


@dataclass(eq=False, repr=False, slots=True)
class DeclareStatement(Statement):
    """One local variable, static or not. `int a, b;` is two of these in the enclosing list."""

    variable: VariableDecl


@dataclass(eq=False, repr=False, slots=True)
class ArrayBounds(Statement):
    """Evaluates the variable-length array bounds of the following declaration, typedef or parameters."""

    bounds: list[tuple[VariableArray, Expr]]


@dataclass(eq=False, repr=False, slots=True)
class ExprStatement(Statement):
    value: Expr


@dataclass(eq=False, repr=False, slots=True)
class If(Statement):
    condition: Expr
    then: Statement
    otherwise: Statement | None


@dataclass(eq=False, repr=False, slots=True)
class Loop(Statement):
    """`for`, `while` or `do`. A `for` with an init clause is a `Block` of that clause and the `Loop`."""

    condition: Expr | None
    step: Expr | None
    body: Statement
    test_first: bool = True


@dataclass(eq=False, repr=False, slots=True)
class Switch(Statement):
    value: Expr
    body: Block


@dataclass(eq=False, repr=False, slots=True)
class Case(Statement):
    """A `case` or `default` label. The labeled statement is its next sibling, not its child."""

    values: tuple[int, int] | None  # the first and last value; None for `default`


@dataclass(eq=False, repr=False, slots=True)
class LabelStatement(Statement):
    """A `goto` target. The labeled statement is its next sibling."""

    name: str


@dataclass(eq=False, repr=False, slots=True)
class Goto(Statement):
    label: str


class Break(Statement):
    __slots__ = ()


class Continue(Statement):
    __slots__ = ()


@dataclass(eq=False, repr=False, slots=True)
class Return(Statement):
    value: Expr | None
