"""Lowers one script to IR. Each function is lowered on first use."""

from collections.abc import Callable

from rsfront.ir import nodes
from rsfront.language.types import Type
from rsfront.lower import statics
from rsfront.lower.context import LoweringContext
from rsfront.lower.scalarization import is_aggregate, to_ir_types
from rsfront.lower.statements import FunctionLowering
from rsfront.lower.variable_uses import VariableUses
from rsfront.syntax.tree import FunctionDecl, VariableDecl
from rsfront.validate.exports import ValidatedScript

# Takes the script, the function, and whether the function belongs to the library.
type FunctionLoweringFactory = Callable[[LoweringContext, FunctionDecl, bool], FunctionLowering]


def find_script_uses(script: ValidatedScript) -> VariableUses:
    usage = VariableUses()
    for variable in script.unit.variables:
        usage.collect_uses(variable.initializer)
    for function in script.unit.functions:
        usage.collect_uses(function.body)
    return usage


class ScriptLowering:
    def __init__(
        self,
        script: ValidatedScript,
        clamp: bool = False,
        shared: nodes.Statics | None = None,
        function_lowering: FunctionLoweringFactory = FunctionLowering,
    ) -> None:
        """`shared` holds the statics of other scripts; this script's are laid out after them."""
        self.script = script
        self.clamp = clamp
        self._function_lowering = function_lowering
        self.usage = find_script_uses(script)
        self.statics = shared or nodes.Statics()
        self._object_numbers = statics.lay_out_statics(self.statics, script.unit.variables, self.usage)
        self.unnamed: dict[int, Type] = {}  # statics that are not variables, such as compound literals
        self._script_functions = set(script.unit.functions)
        self._functions: dict[FunctionDecl, nodes.Function] = {}
        self._uninitialized = {
            v for v in self._object_numbers if isinstance(v, VariableDecl) and v.initializer
        }
        for entity in self._object_numbers:
            self.get_static(entity)

    def get_static(self, entity: VariableDecl | bytes) -> int | None:
        object_number = self._object_numbers.get(entity)
        if isinstance(entity, VariableDecl) and entity in self._uninitialized:
            assert object_number
            self._uninitialized.remove(entity)
            static = self.statics.objects[object_number]
            # Loads of it must not be constant-folded until it is initialized.
            constant, static.is_constant = static.is_constant, False
            statics.StaticInitializer(self).evaluate_initializer(entity, object_number)
            static.is_constant = constant
        return object_number

    def add_static(self, name: str, type: Type) -> int:
        object_number = statics.add_static(self.statics, name, type.size)
        self.unnamed[object_number] = type
        return object_number

    def get_function(self, function: FunctionDecl) -> nodes.Function:
        if function not in self._functions:
            result = function.type.result
            lowered = nodes.Function(
                function.name, () if is_aggregate(result) else tuple(to_ir_types(result))
            )
            self._functions[function] = lowered  # before lowering, because it may be recursive
            try:
                lowered.body = self._function_lowering(
                    self, function, function not in self._script_functions
                ).lower_body()
            except BaseException:
                self._functions.clear()  # cached functions may call this one, which has no body
                raise
        return self._functions[function]
