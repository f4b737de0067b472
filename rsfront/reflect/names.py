"""Maps the names of a script's exports and parameters to valid, unique Python identifiers."""

import keyword
import unicodedata
from collections.abc import Iterable
from typing import Any

from rsfront.abi.interface import ExportedParameter, ScriptInterface
from rsfront.language.types import Type

# Names that the generated code uses in scopes that also hold the script's names.
_MODULE_NAMES = ("generated", "np", "rsfront", "bool", "int", "float", "_source_", "_instance_")


class Namer:
    """Allocates unique Python identifiers. A keyword or a collision gets a trailing underscore."""

    def __init__(self, preferred: Iterable[str], reserved: Iterable[str] = ()) -> None:
        self._preferred = set(preferred)
        self._used = {*_MODULE_NAMES, *reserved}

    def __call__(self, name: str) -> str:
        # Python applies NFKC to identifiers, rejects `$`, and mangles or reserves those that start with `__`.
        result = "".join(c if f"_{c}".isidentifier() else "_" for c in unicodedata.normalize("NFKC", name))
        result = "_" + result.lstrip("_") if result.startswith("__") or not result.isidentifier() else result
        while (
            keyword.iskeyword(result)
            or result in self._used
            or (result != name and result in self._preferred)
        ):
            result += "_"
        self._used.add(result)
        return result


def name_parameters(
    parameters: list[ExportedParameter], reserved: Iterable[str] = ()
) -> list[tuple[str, Type]]:
    namer = Namer((parameter.name for parameter in parameters), ("self", *reserved))
    return [(namer(parameter.name or "value"), parameter.type) for parameter in parameters]


def make_class_name(attribute: str) -> str:
    return "_" + "".join(word[:1].upper() + word[1:] for word in attribute.split("_"))


def assign_python_names(interface: ScriptInterface) -> dict[int, str]:
    """Returns the attribute name of each export, keyed by `id(export)`."""
    exports: list[Any] = [*interface.variables, *interface.kernels, *interface.invokables]
    exports += [*interface.reductions, *interface.structs]
    namer = Namer(export.name for export in exports)
    return {id(export): namer(export.name) for export in exports}
