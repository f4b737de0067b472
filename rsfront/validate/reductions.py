"""Rules for the functions that a reduce pragma names."""

from collections.abc import Sequence

from rsfront.abi.kernel_signature import Signature
from rsfront.diagnostics.diagnostic import Label, Span
from rsfront.language import types
from rsfront.language.types import BOOL, VOID, Array, Pointer, Record, Scalar, Type, Vector, is_matrix
from rsfront.syntax.tree import FunctionDecl, VariableDecl
from rsfront.validate import special_parameters
from rsfront.validate.context import RuleReport
from rsfront.validate.exportable import export_type, reject_nested_pointer
from rsfront.validate.exports import SpecialParameters, ValidatedReduction, get_value_type
from rsfront.validate.pragmas import REDUCER_ROLES, ReducePragma
from rsfront.validate.type_predicates import find_handle, is_complete, quote_type

# The result type and pointer parameters of each role. A is the state type and R the reduction's result type.
_PROTOTYPES: dict[str, tuple[Type, tuple[str, ...]]] = {
    "initializer": (VOID, ("A *state",)),
    "accumulator": (VOID, ("A *state",)),
    "combiner": (VOID, ("A *state", "const A *other")),
    "outconverter": (VOID, ("R *result", "const A *state")),
    "halter": (BOOL, ("const A *state",)),
}


def check_reductions(report: RuleReport, pragmas: Sequence[ReducePragma]) -> tuple[ValidatedReduction, ...]:
    """Return the valid reductions in slot order."""
    reductions = [_ReductionChecker(report, pragma).check_reduction(i) for i, pragma in enumerate(pragmas)]
    return tuple(filter(None, reductions))


class _ReductionChecker:
    def __init__(self, report: RuleReport, pragma: ReducePragma) -> None:
        self.report = report
        self.pragma = pragma
        self.state: VariableDecl | None = None  # the first parameter seen to point to the state

    def add_error(self, code: str, role: str, span: Span, message: str, help: str, *labels: Label) -> None:
        role_label = Label(self.pragma.functions[role].span, f"the {role} of `{self.pragma.name.text}`")
        self.report.add_error(code, span, message, help, *labels, role_label)

    def format_prototype(self, role: str, name: str) -> str:
        """Format the expected prototype, with the state type if it is known and needs no declarator."""
        result, forms = _PROTOTYPES[role]
        parameters = ", ".join(forms) + ", T in" * (role == "accumulator")
        if self.state and isinstance(state := get_value_type(self.state), Scalar | Vector | Record):
            parameters = parameters.replace("A *", f"{state} *")
        return f"static {result} {name}({parameters})"

    def check_reduction(self, slot: int) -> ValidatedReduction | None:
        functions: dict[str, FunctionDecl] = {}
        for role in REDUCER_ROLES:
            function = self.find_function(role) if role in self.pragma.functions else None
            if function and self.check_signature(role, function):
                functions[role] = function
        if "accumulator" not in functions:
            return None
        accumulator = functions["accumulator"]
        inputs, specials = special_parameters.split_parameters(self.report, accumulator, skip=1)
        state = get_value_type(accumulator.parameters[0])
        if not self.check_state(accumulator, state):
            return None
        if self.check_inputs(accumulator, inputs) and "combiner" not in self.pragma.functions:
            self.check_can_combine(accumulator, state, inputs, specials)

        producer = "outconverter" if "outconverter" in self.pragma.functions else "accumulator"
        if producer not in functions:
            return None
        result = functions[producer].parameters[0]
        self.check_result(producer, result)
        return ValidatedReduction(
            name=self.pragma.name.text,
            slot=slot,
            signature=Signature.IN | special_parameters.get_signature(specials),
            accumulator=accumulator,
            initializer=functions.get("initializer"),
            combiner=functions.get("combiner"),
            outconverter=functions.get("outconverter"),
            halter=functions.get("halter"),
            state=state,
            result=get_value_type(result),
            inputs=tuple(inputs),
            specials=specials,
        )

    def find_function(self, role: str) -> FunctionDecl | None:
        name = self.pragma.functions[role]
        candidates = [function for function in self.report.unit.functions if function.name == name.text]
        if any(function.invalid for function in candidates):
            return None
        defined = [function for function in candidates if function.decode_body]
        if len(defined) == 1:
            return defined[0]
        if defined:
            labels = [Label(function.span, "defined here") for function in defined]
            message = f"the {role} `{name.text}` has {len(defined)} definitions"
            help = "give each overload its own name"
            self.report.add_error("reduce-function", name.span, message, help, *labels)
        elif self.report.parsed_cleanly:
            help = (
                f"define `{self.format_prototype(role, name.text)}`; macros are not expanded in this pragma"
            )
            self.report.add_error(
                "reduce-function", name.span, f"the {role} `{name.text}` is not defined", help
            )
        return None

    def check_signature(self, role: str, function: FunctionDecl) -> bool:
        """Check `function` against its role's prototype. Return whether its pointer parameters are usable."""
        result, forms = _PROTOTYPES[role]
        name, parameters = function.name, function.parameters
        help = f"write `{self.format_prototype(role, name)}`"

        def add_mismatch(problem: str, *labels: Label) -> bool:
            message = f"the {role} `{name}` {problem}"
            self.add_error("reduce-signature", role, function.span, message, help, *labels)
            return False

        if function.external:
            message = f"the {role} `{name}` must be `static`"
            static_help = "add `static`: the host launches the reduction, not its functions"
            self.add_error("reduce-not-static", role, function.span, message, static_help)
        if function.type.result != result:
            return add_mismatch(f"must return `{result}`, not {quote_type(function.type.result)}")
        if role == "accumulator":
            if len(parameters) < 2:
                return add_mismatch("must take the state and at least one input")
        elif len(parameters) != len(forms):
            count = "1 parameter" if len(forms) == 1 else f"{len(forms)} parameters"
            return add_mismatch(f"must take {count}, not {len(parameters)}")

        for parameter, form in zip(parameters, forms):
            label = Label(parameter.span, f"this is {quote_type(parameter.type)}")
            if not isinstance(parameter.type, Pointer):
                return add_mismatch(f"must take `{parameter.name}` by pointer", label)
            if role not in ("accumulator", "combiner") and special_parameters.has_special_name(parameter):
                return add_mismatch(f"cannot use the special name `{parameter.name}` for a parameter")
            if parameter.type.const != form.startswith("const"):
                message = f"`{parameter.name}` must {'not ' * parameter.type.const}point to `const`"
                self.add_error("reduce-signature", role, parameter.span, message, help)
            if "A" in form:
                self.state = self.state or parameter
                if get_value_type(parameter) != get_value_type(self.state):
                    first = Label(
                        self.state.span, f"the state is {quote_type(get_value_type(self.state))} here"
                    )
                    return add_mismatch("has a different state type", label, first)
        return True

    def check_state(self, accumulator: FunctionDecl, state: Type) -> bool:
        if isinstance(state, types.FunctionType) or not is_complete(state):
            problem, help = "has no size", "use a complete type, such as a scalar, a struct or a sized array"
        elif handle := find_handle(state):
            problem, help = f"contains the handle {quote_type(handle)}", "keep the handle in a global"
        else:
            return True
        message = f"the state of a reduction cannot be {quote_type(state)}, which {problem}"
        self.add_error("reduce-state", "accumulator", accumulator.span, message, help)
        return False

    def check_inputs(self, accumulator: FunctionDecl, inputs: Sequence[VariableDecl]) -> bool:
        if not inputs:
            message = f"the accumulator `{accumulator.name}` has no input"
            help = "`context`, `x`, `y` and `z` are special parameters; add an input before them"
            self.add_error("reduce-input", "accumulator", accumulator.span, message, help)
        return all([bool(inputs), *map(self.check_input, inputs)])

    def check_input(self, parameter: VariableDecl) -> bool:
        if isinstance(parameter.type, Pointer):
            problem, help = "be a pointer or an array", "take the cell by value"
        elif find_handle(parameter.type):
            problem, help = "contain a handle", "keep the handle in a global"
        else:
            return export_type(self.report, parameter.type, parameter.span, "an input of a reduction")
        message = f"the input `{parameter.name}` cannot {problem}"
        self.add_error("reduce-input", "accumulator", parameter.span, message, help)
        return False

    def check_can_combine(
        self,
        accumulator: FunctionDecl,
        state: Type,
        inputs: Sequence[VariableDecl],
        specials: SpecialParameters,
    ) -> None:
        """Without a combiner, the accumulator must accept a partial result as its input."""
        if len(inputs) > 1:
            reason = "has several inputs"
        elif specials != SpecialParameters():
            reason = "has special parameters"
        elif inputs[0].type != state:
            reason = f"takes {quote_type(inputs[0].type)} but its state is {quote_type(state)}"
        else:
            return
        message = f"`{self.pragma.name.text}` needs a combiner, because its accumulator {reason}"
        prototype = self.format_prototype("combiner", "combine")
        help = f"add `combiner(combine)` to the pragma, and define `{prototype}`"
        self.add_error("reduce-needs-combiner", "accumulator", accumulator.span, message, help)

    def check_result(self, role: str, parameter: VariableDecl) -> None:
        result, span = get_value_type(parameter), parameter.span
        workaround = "add an outconverter" if role == "accumulator" else ""
        if isinstance(result, Pointer):
            problem = "is a pointer"
        elif not is_complete(result):
            problem = "has no size"
        elif is_matrix(result.element if isinstance(result, Array) else result):
            problem = "is a matrix type"
        elif find_handle(result):
            problem = "contains a handle"
        else:
            if not reject_nested_pointer(self.report, result, span, "the result of a reduction"):
                export_type(self.report, result, span, f"the result of `{self.pragma.name.text}`", workaround)
            return
        help = "return a scalar, a vector, or a struct or array of those"
        help += f"; {workaround} to do so" if workaround else ""
        message = f"the result of a reduction cannot be {quote_type(result)}, which {problem}"
        self.add_error("reduce-result", role, span, message, help)
