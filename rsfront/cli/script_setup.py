"""`--set` and `--call`: assignments and calls that precede each launch. All are validated up front."""

import ast
import math
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from rsfront.abi.interface import ScriptInterface
from rsfront.cli.images.cells import DEFAULT_ELEMENT, convert_to_cells
from rsfront.cli.images.decoding import read_file
from rsfront.cli.images.model import DecodedImage, InputData
from rsfront.cli.reporting import CommandError, UsageError
from rsfront.diagnostics.render_text import format_suggestion
from rsfront.language.types import Pointer, Record, Type
from rsfront.runtime.allocation import Allocation
from rsfront.runtime.dispatch.dispatcher import Dispatcher
from rsfront.runtime.elements import Element, get_element
from rsfront.runtime.memory.storage import Array
from rsfront.runtime.script import marshalling

INPUT_PLACEHOLDER, OUTPUT_PLACEHOLDER = "{input}", "{output}"
_NAMED_VALUES = {"true": True, "false": False, "inf": math.inf, "nan": math.nan}


class _NamedExport(Protocol):
    name: str


def find_export[Export: _NamedExport](name: str, exports: Iterable[Export], noun: str, file: str) -> Export:
    by_name = {export.name: export for export in reversed(list(exports))}
    if name not in by_name:
        hint = f"It has: {', '.join(reversed(by_name))}." if by_name else "It has none."
        raise UsageError(f"{file} has no {noun} `{name}`{format_suggestion(name, by_name)}", hint)
    return by_name[name]


def is_bindable(type: Type) -> bool:
    return isinstance(type, Pointer) or (isinstance(type, Record) and type.name == "rs_allocation")


class FileBinding(NamedTuple):
    """Binds a file, INPUT or OUTPUT to an allocation or a pointer."""

    source: str
    element: Element | None


class PlaceholderValues:
    """The values of the placeholders in one launch."""

    def __init__(
        self, shape: tuple[int, ...], input: InputData | None, *, allow_loss: bool, may_omit_alpha: bool
    ) -> None:
        self.shape = shape
        self.input = input
        self.allow_loss = allow_loss
        self.may_omit_alpha = may_omit_alpha  # of `input`
        self.output: Allocation | None = None


def _evaluate_literal(node: ast.expr, shape: tuple[int, ...]) -> Any:
    width, height, *_ = *reversed(shape), 1, 1
    match node:
        case ast.Set([ast.Name("width" | "height" as name)]):
            return width if name == "width" else height
        case ast.Name(name) if name in _NAMED_VALUES:
            return _NAMED_VALUES[name]
        case ast.UnaryOp(ast.USub(), operand):
            return -_evaluate_literal(operand, shape)
        case ast.Tuple(items) | ast.List(items):
            return [_evaluate_literal(item, shape) for item in items]
    return ast.literal_eval(node)


class ScriptSetup:
    """The parsed `--set` and `--call` arguments, which are applied to each new instance of the script."""

    def __init__(self, interface: ScriptInterface, settings: Sequence[str], calls: Sequence[str]) -> None:
        self._interface = interface
        self.files: dict[str, InputData] = {}
        self.bindings: list[FileBinding] = []
        self._settings: dict[str, Callable[[PlaceholderValues], Any]] = {}
        for text in settings:
            self.add_setting(text)
        self._calls = list(map(self._parse_call, calls))

    def uses_placeholder(self, placeholder: str) -> bool:
        return any(binding.source == placeholder for binding in self.bindings)

    def list_unset_allocations(self) -> list[str]:
        return [
            variable.name
            for variable in self._interface.variables
            if is_bindable(variable.type) and variable.name not in self._settings
        ]

    def add_setting(self, text: str) -> None:
        name, equals, value = text.partition("=")
        if not equals:
            raise UsageError(f"--set {text} needs to be NAME=VALUE")
        variable = find_export(name, self._interface.variables, "variable", self._interface.file)
        if variable.const:
            raise UsageError(f"`{name}` is const, so it cannot be set")
        self._settings[name] = self._parse_value(value, variable.type, name, variable.read_as)

    def _parse_call(self, text: str) -> tuple[int, list[Callable[[PlaceholderValues], Any]]]:
        name = text.partition("(")[0].strip()
        invokable = find_export(name, self._interface.invokables, "invokable", self._interface.file)
        match self._parse_expression("_" + (text.strip().removeprefix(name) or "()"), "--call " + text):
            case ast.Call(ast.Name(), argument_nodes, []) if len(argument_nodes) == len(invokable.parameters):
                texts = [
                    node.value
                    if isinstance(node, ast.Constant) and isinstance(node.value, str)
                    else ast.unparse(node)
                    for node in argument_nodes
                ]
                arguments = zip(texts, invokable.parameters, invokable.read_as)
                return invokable.slot, [
                    self._parse_value(text, parameter.type, parameter.name, read_as)
                    for text, parameter, read_as in arguments
                ]
        parameters = ", ".join(f"{parameter.type} {parameter.name}" for parameter in invokable.parameters)
        raise UsageError(f"--call {text} does not match {name}({parameters})")

    @staticmethod
    def _parse_expression(text: str, label: str) -> ast.expr:
        try:
            return ast.parse(text.strip(), mode="eval").body
        except (SyntaxError, ValueError, RecursionError):
            raise UsageError(f"cannot read {label}; write values as 2, -1.5, true or 1,2,3") from None

    def _load_file(self, name: str) -> InputData:
        try:
            return self.files.setdefault(name, read_file(Path(name)))
        except ValueError as error:
            raise CommandError(str(error)) from None

    def _parse_value(
        self, text: str, type: Type, name: str, read_as: Sequence[Type]
    ) -> Callable[[PlaceholderValues], Any]:
        if is_bindable(type):
            cell_type = (
                type.target if isinstance(type, Pointer) else read_as[0] if len(read_as) == 1 else None
            )
            binding = FileBinding(text, get_element(cell_type) if cell_type else None)
            self.bindings.append(binding)
            if text not in (INPUT_PLACEHOLDER, OUTPUT_PLACEHOLDER):
                self._load_file(text)
            return lambda placeholders: self._resolve_binding(binding, name, placeholders)
        node = None if text.lower().endswith(".npy") else self._parse_expression(text, f"{name}={text}")
        array = None if node else self._load_file(text)
        try:
            sample = _evaluate_literal(node, ()) if node else array
        except (ValueError, TypeError):
            raise UsageError(f"cannot read {name}={text}; write values as 2, -1.5, true or 1,2,3") from None
        try:
            marshalling.encode_value(type, sample, name, _reject_handle)
        except (ValueError, TypeError) as error:
            raise UsageError(str(error)) from None
        return lambda placeholders: _evaluate_literal(node, placeholders.shape) if node else array

    def _resolve_binding(
        self, binding: FileBinding, name: str, placeholders: PlaceholderValues
    ) -> Allocation | Array:
        if binding.source == OUTPUT_PLACEHOLDER:
            placeholders.output = placeholders.output or Allocation.zeros(
                placeholders.shape, binding.element or DEFAULT_ELEMENT
            )
            return placeholders.output
        data = placeholders.input if binding.source == INPUT_PLACEHOLDER else self.files[binding.source]
        if isinstance(data, DecodedImage):
            array = convert_to_cells(
                data,
                binding.element,
                f"`{name}`, set to {binding.source},",
                allow_loss=placeholders.allow_loss,
                may_omit_alpha=placeholders.may_omit_alpha and binding.source == INPUT_PLACEHOLDER,
            )
            return Allocation(array, binding.element or DEFAULT_ELEMENT)
        assert data is not None
        return data.copy()  # a launch must not see the writes of the previous one

    def apply_to_script(self, instance: Dispatcher, placeholders: PlaceholderValues) -> None:
        for name, value in self._settings.items():
            instance.set_global(name, value(placeholders))
        for slot, arguments in self._calls:
            instance.call_invokable(slot, [argument(placeholders) for argument in arguments])


def _reject_handle(value: Any, type: Type, name: str) -> int:
    raise TypeError(f"{name} is an {type}, which can be set only from Python")
