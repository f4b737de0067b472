"""Reads the kernels, device variables and types that a `.cu` file exports from clang's declarations."""

import itertools
import re
from collections.abc import Iterable
from typing import NamedTuple

from rsfront.abi import cu_interface
from rsfront.diagnostics.diagnostic import Diagnostic, Label, Span
from rsfront.frontend.clang import bindings as clang
from rsfront.frontend.clang import c_types, comments, cursor_kinds, cursors
from rsfront.frontend.clang.bindings import Cursor
from rsfront.frontend.clang.raw_diagnostics import ClangDiagnostic
from rsfront.frontend.clang.source_locations import BUILTIN, SourceManager
from rsfront.frontend.cuda import cxx_kinds
from rsfront.frontend.cuda.c_types import (
    CxxTypeConverter,
    find_invalid_declaration,
    find_unsupported_part,
    format_type,
    is_deeply_const,
)
from rsfront.frontend.cuda.declaration_splitter import DeclarationSlice, SliceIndex, skip_angle_brackets
from rsfront.frontend.lexer import strip_comments
from rsfront.language.types import FunctionType, Pointer, Record, Scalar, Type
from rsfront.syntax import tree

PROBE_NAME = "__rs_probe"  # a generated variable, which makes clang instantiate the requested template
_IGNORED_KINDS = {*cxx_kinds.PREPROCESSING, cxx_kinds.ACCESS_SPECIFIER, cxx_kinds.BASE}
_DEVICE_ATTRIBUTES = {cxx_kinds.DEVICE, cxx_kinds.CONSTANT}


def get_qualified_name(cursor: Cursor) -> str:
    names = [cursors.get_name(cursor)]
    while (cursor := clang.getCursorSemanticParent(cursor)).kind in cxx_kinds.SCOPES:
        names += [cursors.get_name(cursor)] * (cursor.kind == cxx_kinds.NAMESPACE)
    return "::".join(filter(None, reversed(names)))


def _get_child_kinds(cursor: Cursor) -> set[int]:
    return {child.kind for child in cursors.list_children(cursor)}


def _list_parameters(function: Cursor) -> list[Cursor]:
    if function.kind == cxx_kinds.FUNCTION_TEMPLATE:
        return [child for child in cursors.list_children(function) if child.kind == cursor_kinds.PARAMETER]
    return [clang.getArgument(function, index) for index in range(clang.getNumArguments(function))]


def _find_referenced_function(probe: Cursor) -> Cursor | None:
    pending = [probe] if not clang.isInvalidDeclaration(probe) else []
    while pending:
        cursor = pending.pop()
        referenced: Cursor = clang.getCursorReferenced(cursor)
        if cursor.kind == cursor_kinds.NAME and referenced.kind == cursor_kinds.FUNCTION:
            return referenced
        pending += cursors.list_children(cursor)
    return None


class OmittedKernel(NamedTuple):
    """A kernel that is not exported, with the warning that gives the reason."""

    warning: Diagnostic
    is_defined: bool


class ExportReader:
    """Fills `exports`, and records which declaration slices are kernels and device variables."""

    def __init__(
        self,
        sources: SourceManager,
        slices: SliceIndex,
        reports: list[ClangDiagnostic],
        unit: tree.TranslationUnit,
    ) -> None:
        self.exports = cu_interface.CuExports(unit.files[0].name)
        self.types = CxxTypeConverter(sources)
        self.kernels: set[DeclarationSlice] = set()
        self.variables: set[DeclarationSlice] = set()
        self.rejected: set[DeclarationSlice] = set()  # must be stripped from the device code too
        self.omitted_kernels: list[OmittedKernel] = []
        self.needs_nvidia_headers = False  # a declaration might become valid with NVIDIA's headers
        self.instance: cu_interface.CuKernelDecl | str = (
            ""  # the requested template instance, or an error message
        )
        self.locations: dict[str, Span] = {}  # of kernels, by mangled name and by name
        self._sources, self._slices, self._unit = sources, slices, unit
        self._errors = [report for report in reports if report.is_error]
        self._families: dict[str, cu_interface.CuKernelFamily] = {}
        self._declarations: list[tuple[Cursor, DeclarationSlice]] = []
        self._probe: Cursor | None = None
        self._seen: set[int] = set()

    def attach_cursors(self, children: Iterable[Cursor], depth: int = 0) -> None:
        """Attach each cursor to the declaration slice that contains it."""
        for cursor in children:
            if cursor.kind in _IGNORED_KINDS:
                continue
            span = self._sources.get_name_span(cursor)
            if span.file is BUILTIN:
                self._probe = cursor if cursors.get_name(cursor) == PROBE_NAME else self._probe
            elif cursor.kind in cxx_kinds.SCOPES and not _is_variable_template(cursor):
                self.attach_cursors(cursors.list_children(cursor), depth)
            elif len(enclosing := self._slices.find_enclosing(span)) > depth:
                enclosing[depth].cursors.append(cursor)
                if depth == 0:
                    self._declarations.append((cursor, enclosing[0]))
                if cursor.kind in cxx_kinds.CLASSES:
                    self.attach_cursors(cursors.list_children(cursor), depth + 1)

    def read_exports(self, has_probe: bool) -> None:
        """Export the kernels and device variables. Requires `attach_cursors` to have run."""
        # Definitions first, since they have the parameter names that the bodies use.
        for cursor, decl in sorted(self._declarations, key=lambda pair: "{" not in pair[1].expansion):
            if cursor.kind in (cursor_kinds.FUNCTION, cxx_kinds.FUNCTION_TEMPLATE):
                attributes = _get_child_kinds(cursor)
                if cxx_kinds.GLOBAL in attributes:
                    self._export_kernel(cursor, decl)
                elif cxx_kinds.ANNOTATION in attributes and "RS_KERNEL" in decl.expansion:
                    self._export_foreach(cursor, decl)
        for cursor, decl in self._declarations:
            if cursor.kind == cursor_kinds.VARIABLE and _get_child_kinds(cursor) & _DEVICE_ATTRIBUTES:
                self._export_variable(cursor, decl)
        if has_probe:
            self.instance = self._decode_instance(self._probe)
        for decl in self._slices.slices:
            if (
                "__global__" in decl.outline_expansion
                and not decl.members
                and decl not in self.kernels | self.rejected
            ):
                self._omit_unparsed(decl)
        self.exports.families = [
            family for family in self._families.values() if family.kernels or family.templates
        ]

    def export_types(self, live: set[DeclarationSlice]) -> None:
        """Export the structs and enumerations that are in `live` or in the main file."""
        main = self._unit.files[0]
        for cursor, decl in self._declarations:
            is_type = cursor.kind in (*cxx_kinds.RECORDS, cursor_kinds.ENUM, *cxx_kinds.ALIASES)
            if is_type and (decl in live or decl.span.file is main) and not find_invalid_declaration(cursor):
                type = self.types.convert_type(clang.getCursorType(cursor))
                is_concrete = cursors.get_name(cursor) and "template" not in decl.tokens[0].text
                if (
                    is_concrete
                    and isinstance(type, Record | cu_interface.CuEnumType)
                    and not find_unsupported_part(type)
                ):
                    self.exports.types[get_qualified_name(cursor)] = type

    def _mark_seen(self, cursor: Cursor) -> bool:
        key = clang.getCanonicalCursor(cursor).decl
        is_new = key not in self._seen
        self._seen.add(key)
        return is_new

    def _read_doc(self, cursor: Cursor) -> str:
        docs = (
            comments.read_doc_comment(c, self._sources.get_name_span(c), self._sources)
            for c in (cursor, clang.getCanonicalCursor(cursor))
        )
        return next(filter(None, docs), "")

    def _warn_omitted(self, name: str, span: Span, reason: str, *labels: Label) -> Diagnostic:
        message = f"`{name}` is left out, because {reason}"
        help = "`rsfront explain not-reflected` lists what a kernel cannot have"
        if "could not be read" in reason or "defined" in reason:
            help = "define what is missing in the file, in a header found with -I, or as a macro with -D"
        warning = Diagnostic("not-reflected", "warning", message, span, labels, help)
        self._unit.diagnostics.append(warning)
        return warning

    def _omit_kernel(
        self, name: str, span: Span, reason: str, *labels: Label, is_defined: bool = True
    ) -> None:
        self.omitted_kernels.append(
            OmittedKernel(self._warn_omitted(name, span, reason, *labels), is_defined)
        )

    def _explain_invalid(self, function: Cursor) -> tuple[str, list[Label]] | None:
        invalid = next(filter(None, map(find_invalid_declaration, _list_parameters(function))), None)
        if invalid is None and not clang.isInvalidDeclaration(function):
            return None
        self.needs_nvidia_headers = True
        extent = self._sources.get_extent(invalid or function)
        enclosing = self._slices.find_enclosing(extent)
        for span in (extent, *(decl.span for decl in enclosing)):
            if error := next((report for report in self._errors if span.contains_span(report.span)), None):
                return f"its declaration could not be read: {error.text}", [Label(error.span, "here")]
        return "its declaration could not be read", []

    def _export_kernel(self, cursor: Cursor, decl: DeclarationSlice) -> None:
        name, span = get_qualified_name(cursor), self._sources.get_name_span(cursor)
        is_defined = "{" in decl.expansion or clang.getNumTemplateArguments(cursor) > 0
        family = self._families.setdefault(name, cu_interface.CuKernelFamily(name))
        self.locations.setdefault(name, span)
        failure = self._explain_invalid(cursor)
        if "< < <" in " ".join(token.text for token in decl.tokens):
            failure = "it launches other kernels, which needs CUDA's device runtime", []
        if failure:
            self.rejected.add(decl)
            if is_defined:
                self._omit_kernel(name, span, failure[0], *failure[1])
            return
        self.kernels.add(decl)
        if not self._mark_seen(cursor):
            return
        if not is_defined:
            self._omit_kernel(name, span, "it is declared but not defined", is_defined=False)
        elif cursor.kind == cxx_kinds.FUNCTION_TEMPLATE:
            end = next((token.start for token in decl.tokens if token.text == "{"), decl.span.end)
            heading = strip_comments(decl.span.file.data[decl.span.start : end]).decode(errors="replace")
            family.templates.append(
                cu_interface.CuTemplateDecl(name, self._read_doc(cursor), " ".join(heading.split()))
            )
        elif isinstance(kernel := self._decode_kernel(cursor), str):
            self._omit_kernel(name + _format_template_arguments(cursor), span, kernel)
        else:
            family.kernels.append(kernel)

    def _decode_kernel(self, cursor: Cursor) -> cu_interface.CuKernelDecl | str:
        """The kernel, or the reason that Python cannot call it."""
        parameters = []
        signature = clang.getCanonicalType(clang.getCursorType(cursor))
        default_sources = declared = _list_parameters(cursor)
        # Clang instantiates default arguments only at a call, so read them from the template.
        if (template := clang.getSpecializedTemplate(cursor)).kind == cxx_kinds.FUNCTION_TEMPLATE:
            default_sources = (
                _list_parameters(template) if len(_list_parameters(template)) == len(declared) else declared
            )
        for index, parameter_cursor in enumerate(declared):
            type, parameter_name = (
                self.types.convert_type(clang.getArgType(signature, index)),
                cursors.get_name(parameter_cursor),
            )
            if reason := find_unsupported_part(type):
                self.needs_nvidia_headers |= "could not be read" in reason
                return f"its parameter `{parameter_name or index + 1}` involves {reason}"
            type_spelling = format_type(clang.getCursorType(parameter_cursor)).replace("*__restrict", "*")
            parameters.append(
                cu_interface.CuParameterDecl(
                    parameter_name,
                    type,
                    type_spelling,
                    _evaluate_default(default_sources[index], type, self._sources),
                )
            )
        # Only the last parameters can have defaults in Python.
        for parameter, following in reversed(list(itertools.pairwise(parameters))):
            parameter.default = following.default and parameter.default
        mangled = clang.take_text(clang.getMangling(cursor))
        self.locations[mangled] = self._sources.get_name_span(cursor)
        name = get_qualified_name(cursor) + _format_template_arguments(cursor)
        return cu_interface.CuKernelDecl(
            name, self._read_doc(cursor), parameters, _format_address(cursor, name), mangled
        )

    def _decode_instance(self, probe: Cursor | None) -> cu_interface.CuKernelDecl | str:
        function = probe and _find_referenced_function(probe)
        if function and cxx_kinds.GLOBAL in _get_child_kinds(function):
            return self._decode_kernel(function)
        self.needs_nvidia_headers = True
        errors = [
            report
            for report in self._errors
            if report.span.file is BUILTIN and "not found" not in report.text
        ]
        notes = [
            note.message for report in errors[-1:] for note in report.notes if "candidate" in note.message
        ]
        return "; ".join(notes or [report.text for report in errors[-1:]]) or "it names no kernel"

    def _omit_unparsed(self, decl: DeclarationSlice) -> None:
        """Omit a kernel that clang did not recognize. If it is malformed, NVRTC reports the error."""
        if "template" in decl.expansion and "{" not in decl.expansion:  # an explicit instantiation
            return
        # If its first parameter has an unknown type, clang parses it as a variable.
        (self.rejected if decl.cursors else self.kernels).add(decl)
        self.needs_nvidia_headers = True
        errors = [
            report
            for report in self._errors
            if decl.span.contains_span(report.span) and "'void'" not in report.text
        ]
        reason = "its declaration could not be read" + "".join(f": {report.text}" for report in errors[:1])
        called = [a for a, b in zip(decl.outline, decl.outline[1:]) if b == "(" and not a.startswith("__")]
        first = decl.span._replace(end=decl.tokens[0].end)
        self._omit_kernel(
            called[0] if called else "a kernel", first, reason, is_defined="{" in decl.expansion
        )

    def omit_possible_kernels(self, has_skipped_headers: bool) -> None:
        """Report functions that may be kernels behind an undefined macro, as in `KERNEL void k() {}`."""
        # A skipped header, or the file that includes a `.cuh`, may declare a host function's result type.
        requires_void = has_skipped_headers or self.exports.file.lower().endswith(".cuh")
        for decl in self._slices.slices:
            if "(" not in decl.outline or decl.members:
                continue
            head = decl.outline[: decl.outline.index("(")]
            if not head or "=" in head or (requires_void and "void" not in head):
                continue
            end = next(token.start for token in decl.tokens if token.text == "(")
            for error in self._errors:
                # CUDA's host API, such as `cudaError_t`, needs no `#include`.
                if decl.span._replace(end=end).contains_span(error.span) and error.span.text[:4] != "cuda":
                    reason = f"its declaration could not be read: {error.text}"
                    self._omit_kernel(head[-1], error.span, reason, is_defined="{" in decl.expansion)
                    break

    def _export_variable(self, cursor: Cursor, decl: DeclarationSlice) -> None:
        if "extern" in decl.outline and not clang.isCursorDefinition(cursor):
            return
        # Clang parses a function whose first parameter has an unknown type as a variable.
        is_called = (cursors.get_name(cursor), "(") in itertools.pairwise(decl.outline)
        if is_called and any(decl.span.contains_span(report.span) for report in self._errors):
            return
        name, declared = get_qualified_name(cursor), clang.getCursorType(cursor)
        if find_invalid_declaration(cursor):
            self.needs_nvidia_headers = True
            self._warn_omitted(name, self._sources.get_name_span(cursor), "its type could not be read")
        elif self._mark_seen(cursor):
            type = self.types.convert_type(declared)
            self.variables.add(decl)
            variable = cu_interface.CuVariableDecl(
                name, type, is_deeply_const(declared), self._read_doc(cursor), not find_unsupported_part(type)
            )
            self.exports.variables.append(variable)

    def _export_foreach(self, cursor: Cursor, decl: DeclarationSlice) -> None:
        name, span = get_qualified_name(cursor), self._sources.get_name_span(cursor)
        self.kernels.add(decl)
        if not self._mark_seen(cursor):
            return
        self.locations[name] = span
        failure = self._explain_invalid(cursor)
        if failure or cursor.kind == cxx_kinds.FUNCTION_TEMPLATE or "{" not in decl.expansion:
            reason, labels = failure or ("a foreach function must be defined, and cannot be a template", [])
            self._omit_kernel(name, span, reason, *labels, is_defined="{" in decl.expansion)
            return
        parameters = [
            tree.VariableDecl(
                cursors.get_name(parameter),
                self.types.convert_parameter_type(type := clang.getCursorType(parameter)),
                self._sources.get_name_span(parameter),
                const=c_types.is_const(type),
                extent=self._sources.get_extent(parameter),
                type_spelling=format_type(type),
            )
            for parameter in _list_parameters(cursor)
        ]
        result = self.types.convert_type(clang.getResultType(clang.getCursorType(cursor)))
        signature = FunctionType(result, tuple(parameter.type for parameter in parameters))
        self._unit.functions.append(
            tree.FunctionDecl(
                name, signature, parameters, span, True, has_kernel_attribute=True, doc=self._read_doc(cursor)
            )
        )


def _is_variable_template(cursor: Cursor) -> bool:
    return cursor.kind == cxx_kinds.UNEXPOSED_DECLARATION and bool(cursors.get_name(cursor))


def _format_address(function: Cursor, name: str) -> str:
    """The address of a kernel. The cast selects one overload, and makes NVRTC verify clang's types."""
    type = format_type(clang.getCanonicalType(clang.getCursorType(function)))
    return f"static_cast<{type.replace('(', '(*)(', 1)}>(&{name})"


def _evaluate_default(
    parameter: Cursor, type: Type, sources: SourceManager
) -> tuple[int | float | None, ...]:
    initializer = clang.getVarDeclInitializer(parameter)
    if initializer.kind not in cursor_kinds.EXPRESSIONS:
        return ()
    if isinstance(type, Pointer):
        return (None,) if sources.get_extent(initializer).text in ("nullptr", "NULL", "0") else ()
    value = (
        cursors.evaluate_constant(initializer, unsigned=type.kind == "u")
        if isinstance(type, Scalar)
        else None
    )
    return () if value is None else (bool(value) if str(type) == "bool" else value,)


def _format_template_arguments(function: Cursor) -> str:
    """A template instance's `<...>`, with every name qualified. Empty for an ordinary function."""
    if clang.getNumTemplateArguments(function) <= 0:
        return ""
    text = clang.take_text(clang.getCursorPrettyPrinted(function, None))
    text = text.replace("(anonymous namespace)::", "")
    start = re.search(rf"\b{re.escape(cursors.get_name(function))}(?=<)", text)
    assert start
    characters = list(text[start.end() :])
    del characters[skip_angle_brackets(characters, 0) :]
    # Clang wraps a parameter pack in its own angle brackets.
    while pack := re.search(r"(?<=[< ])<", "".join(characters)):
        del characters[skip_angle_brackets(characters, pack.start()) - 1], characters[pack.start()]
    return re.sub(r", *>", ">", "".join(characters))
