"""Decodes clang's declarations into a `TranslationUnit`."""

import functools
import threading

from rsfront.diagnostics.diagnostic import Diagnostic
from rsfront.frontend.clang import bindings as clang
from rsfront.frontend.clang import comments, cursor_kinds, cursors
from rsfront.frontend.clang.bindings import Cursor
from rsfront.frontend.clang.c_types import is_const
from rsfront.frontend.clang.source_locations import BUILTIN, SourceManager
from rsfront.frontend.renderscript.double_overloads import DoubleResolver
from rsfront.frontend.renderscript.double_retyping import is_provisional
from rsfront.frontend.renderscript.expressions import INVALID_EXPRESSION
from rsfront.frontend.renderscript.statements import StatementDecoder
from rsfront.language import limits, types
from rsfront.language.types import FunctionType
from rsfront.support.recursion_limit import MAX_DEPTH, allow_deep_recursion
from rsfront.syntax import tree
from rsfront.syntax.tree import FunctionDecl, Statement, TranslationUnit, VariableDecl

_EXTERNAL_LINKAGE = 4
_AUTO_TYPE = 118  # CXType_Auto
_KERNEL_SPELLINGS = ("kernel", "__kernel__")


def _return_body(body: tree.Block) -> tree.Block:
    return body


class DeclarationDecoder(StatementDecoder):
    """Fills a unit. Bodies are decoded lazily by `Function.body`, which keeps clang's AST alive."""

    def __init__(
        self,
        sources: SourceManager,
        unit: TranslationUnit,
        *,
        is_library: bool,
        doubles: DoubleResolver | None = None,
    ) -> None:
        super().__init__(sources, doubles)
        self._unit = unit
        self._is_library = is_library
        self._entities: dict[int, VariableDecl | FunctionDecl | int] = {}  # by each declaration's node
        self._lock = threading.RLock()

    def decode_unit(self) -> None:
        """Decode the file-scope declarations of the user files."""
        unit = self._unit
        variables: dict[VariableDecl, None] = {}
        functions: dict[FunctionDecl, None] = {}
        with allow_deep_recursion():
            for cursor in cursors.list_children(clang.getTranslationUnitCursor(self.sources.ast.handle)):
                if self.sources.resolve_location(clang.getCursorLocation(cursor).raw)[0] is BUILTIN:
                    continue
                if cursor.kind == cursor_kinds.FUNCTION:
                    function = self._decode_function(cursor)
                    if clang.isCursorDefinition(cursor):
                        functions.pop(function, None)  # the definition determines the order
                        functions[function] = None
                    elif not function.builtin:
                        functions.setdefault(function)
                elif cursor.kind == cursor_kinds.VARIABLE:
                    variables.setdefault(self._decode_global(cursor))
                elif cursor.kind == cursor_kinds.TYPEDEF:
                    unit.typedefs[cursors.get_name(cursor)] = self.types.convert_type(
                        clang.getCursorType(cursor)
                    )
                elif cursor.kind in (cursor_kinds.STRUCT, cursor_kinds.UNION):
                    self.types.convert_type(clang.getCursorType(cursor))
                self._check_types(cursor)
        unit.variables, unit.functions, unit.records = list(variables), list(functions), self.types.records
        unit.locations = self.types.locations

    def decode_bodies(self) -> None:
        """Decode all bodies eagerly, so that clang's AST can be freed."""
        for function in list(self._entities.values()):
            if isinstance(function, FunctionDecl) and (body := function.body):
                function.decode_body = functools.partial(_return_body, body)

    def get_entity(self, declaration: Cursor) -> VariableDecl | FunctionDecl | int | None:
        entity = self._entities.get(declaration.decl) if declaration.kind <= cursor_kinds.PARAMETER else None
        if entity is not None:
            return entity
        if declaration.kind == cursor_kinds.FUNCTION:
            return self._get_function(declaration)
        if declaration.kind in (cursor_kinds.VARIABLE, cursor_kinds.PARAMETER):
            return self._get_variable(declaration)
        if declaration.kind != cursor_kinds.ENUMERATOR:
            return None
        signed = self.types.convert_type(clang.getCursorType(declaration)) in (types.INT, types.LONG)
        get_value = clang.getEnumConstantDeclValue if signed else clang.getEnumConstantDeclUnsignedValue
        value: int = get_value(declaration)
        self._entities[declaration.decl] = value
        return value

    def _load_subtree(self, cursor: Cursor) -> Cursor | None:
        try:
            return cursors.load_subtree(cursor)
        except cursors.NestingTooDeepError as error:
            self._report_too_deep(error.leaf)
            return None

    def _check_types(self, declaration: Cursor) -> None:
        if self._unit.is_rejected or not (self.types.is_too_deep or self.types.is_too_large):
            return
        self._unit.is_rejected = True
        if self.types.is_too_deep:
            return self._report_too_deep(declaration)
        message = f"a type here has more than {limits.MAX_TYPE_MEMBERS:,} components, including nested ones"
        span, help = self.sources.get_name_span(declaration), "use an array for repeated fields"
        self._unit.diagnostics.append(Diagnostic("too-large", "error", message, span, help=help))

    def _report_too_deep(self, cursor: Cursor) -> None:
        message = f"this is nested more than {MAX_DEPTH} levels deep"
        help = "each operator of a chain and each `else if` is a level; split it up"
        self._unit.diagnostics.append(
            Diagnostic("too-deep", "error", message, self.sources.get_name_span(cursor), help=help)
        )

    # Variables

    def _get_variable(self, cursor: Cursor) -> VariableDecl:
        if cursor.kind == cursor_kinds.PARAMETER:
            return self._decode_parameter(cursor)
        is_static = bool(clang.hasVarDeclGlobalStorage(cursor))
        canonical = clang.getCanonicalCursor(cursor) if is_static else cursor
        variable = self._entities.get(canonical.decl)
        if not isinstance(variable, VariableDecl):
            type = clang.getCursorType(cursor)
            variable = self._entities[canonical.decl] = VariableDecl(
                cursors.get_name(cursor),
                self.types.convert_type(type),
                self.sources.get_name_span(cursor),
                has_static_storage=is_static,
                external=is_static and clang.getCursorLinkage(cursor) == _EXTERNAL_LINKAGE,
                const=is_const(type),
                defined=not (is_static and clang.hasVarDeclExternalStorage(cursor)),
                invalid=bool(clang.isInvalidDeclaration(cursor)),
            )
            if variable.span.file is BUILTIN:
                self._decode_global_initializer(variable, cursor)
        self._entities[cursor.decl] = variable
        return variable

    def _decode_parameter(self, cursor: Cursor) -> VariableDecl:
        declared_type = clang.getCursorType(cursor)
        type = self.types.convert_parameter_type(declared_type)
        parameter = self._entities[cursor.decl] = VariableDecl(
            cursors.get_name(cursor),
            type,
            self.sources.get_name_span(cursor),
            const=type is self.types.convert_type(declared_type) and is_const(declared_type),
            invalid=bool(clang.isInvalidDeclaration(cursor)),
        )
        if not self._is_library and parameter.span.file is not BUILTIN:
            extent = self._get_span(cursor)  # an invalid parameter may have no start location
            parameter.extent = None if extent.file is BUILTIN else extent
            parameter.type_spelling = clang.take_text(clang.getTypeSpelling(declared_type))
            parameter.written_as_array = isinstance(
                self.types.convert_type(declared_type), types.Array | types.VariableArray
            )
        return parameter

    def _decode_global_initializer(self, variable: VariableDecl, cursor: Cursor) -> None:
        """For a file-scope declaration, whose subtree is not loaded yet."""
        value = clang.getVarDeclInitializer(cursor)
        if value.kind not in cursor_kinds.EXPRESSIONS:
            return
        if self._load_subtree(value):
            variable.initializer = self.decode_initializer(value, variable.type)
        else:
            variable.initializer = tree.Unsupported(variable.type, variable.span, INVALID_EXPRESSION)

    def _decode_global(self, cursor: Cursor) -> VariableDecl:
        variable = self._get_variable(cursor)
        span = self.sources.get_name_span(cursor)
        if variable.initializer is None:  # a later declaration may complete the type
            variable.type = self.types.convert_type(clang.getCursorType(cursor))
            self._decode_global_initializer(variable, cursor)
            if variable.initializer or not (variable.defined or clang.hasVarDeclExternalStorage(cursor)):
                variable.span, variable.defined = span, True
        if not self._is_library:
            variable.doc = comments.read_doc_comment(cursor, span, self.sources) or variable.doc
        return variable

    def decode_declaration(self, declaration: Cursor) -> list[Statement]:
        if declaration.kind == cursor_kinds.TYPEDEF:
            return self._emit_array_bounds(
                self.types.convert_type(clang.getCursorType(declaration)), declaration
            )
        if declaration.kind != cursor_kinds.VARIABLE:
            return []
        variable = self._get_variable(declaration)
        if variable.has_static_storage and clang.hasVarDeclExternalStorage(declaration):
            return []
        statements = self._emit_array_bounds(variable.type, declaration)
        # Array bounds are children too, so the last child need not be an initializer.
        children = declaration.children
        if children and children[-1].kind in cursor_kinds.EXPRESSIONS:
            value = clang.getVarDeclInitializer(declaration)
            if value.kind in cursor_kinds.EXPRESSIONS:
                variable.initializer = self.decode_initializer(children[-1], variable.type)
        self._check_inferred_type(variable, declaration)
        return [*statements, tree.DeclareStatement(variable.span, variable)]

    def _check_inferred_type(self, variable: VariableDecl, declaration: Cursor) -> None:
        """`typeof` and `__auto_type` take clang's type for a maths call, which is not `double`."""
        if not self.doubles or not isinstance(variable.type, types.Scalar):
            return
        if variable.initializer and clang.getCursorType(declaration).kind == _AUTO_TYPE:
            is_narrowed = is_provisional(variable.initializer)
        else:
            operands = declaration.children[:-1] if variable.initializer else declaration.children
            is_narrowed = any(map(self.is_mistyped, operands))
        if is_narrowed:
            message = (
                f"`{variable.name}` is inferred to be `{variable.type}`, but the maths call gives `double`"
            )
            self.doubles.warn_of_narrowing(variable.span, message, f"declare `{variable.name}` as `double`")

    def _emit_array_bounds(self, type: types.Type, declaration: Cursor) -> list[Statement]:
        bounds = self.decode_array_bounds(type, declaration)
        return [tree.ArrayBounds(self.sources.get_name_span(declaration), bounds)] if bounds else []

    # Functions

    def _get_function(self, cursor: Cursor) -> FunctionDecl:
        canonical = clang.getCanonicalCursor(cursor)
        function = self._entities.get(canonical.decl)
        if not isinstance(function, FunctionDecl):
            function = self._entities[canonical.decl] = self._create_function(cursor, canonical)
        self._entities[cursor.decl] = function
        return function

    def _create_function(self, cursor: Cursor, canonical: Cursor) -> FunctionDecl:
        definition = clang.getCursorDefinition(cursor)
        defined = definition.kind == cursor_kinds.FUNCTION
        if defined:
            cursor = definition
        name, span = cursors.get_name(cursor), self.sources.get_name_span(cursor)
        count = clang.getNumArguments(cursor)
        parameters = [self._decode_parameter(clang.getArgument(cursor, i)) for i in range(count)]
        type = self.types.convert_type(clang.getCursorType(cursor))
        if not isinstance(type, FunctionType):
            type = FunctionType(types.INT, ())
        # In clang's type, K&R parameters are promoted and variable-length bounds are lost.
        type = FunctionType(type.result, tuple(parameter.type for parameter in parameters), type.variadic)
        in_prelude = self.sources.resolve_location(clang.getCursorLocation(canonical).raw)[0] is BUILTIN
        return FunctionDecl(
            name,
            type,
            parameters,
            span,
            external=clang.getCursorLinkage(cursor) == _EXTERNAL_LINKAGE,
            builtin=in_prelude and (self._is_library or not defined),
            decode_body=functools.partial(self._decode_body, cursor) if defined else None,
            invalid=bool(clang.isInvalidDeclaration(cursor)),
        )

    def _decode_function(self, cursor: Cursor) -> FunctionDecl:
        function = self._get_function(cursor)
        if not self._is_library:
            function.doc = (
                comments.read_doc_comment(cursor, self.sources.get_name_span(cursor), self.sources)
                or function.doc
            )
            if clang.hasAttrs(cursor) and any(map(self._is_kernel_attribute, cursors.list_children(cursor))):
                function.has_kernel_attribute = True
        return function

    def _is_kernel_attribute(self, cursor: Cursor) -> bool:
        if cursor.kind != cursor_kinds.UNEXPOSED_ATTRIBUTE:
            return False
        return self.sources.ast.get_spelled_token(clang.getCursorLocation(cursor).raw)[0] in _KERNEL_SPELLINGS

    def _decode_body(self, definition: Cursor) -> tree.Block:
        with self._lock, allow_deep_recursion():
            if not self._load_subtree(definition) or not (children := definition.children):
                return tree.Block(self.sources.get_name_span(definition), [])
            bounds: list[Statement] = []
            for child in children:
                if child.kind == cursor_kinds.PARAMETER and self.types.bounds:
                    type = self.types.convert_type(clang.getCursorType(child))
                    bounds += self._emit_array_bounds(type, child)
            body = self.decode_block(children[-1])
            body.statements[:0] = bounds
            self._check_types(definition)
            return body
