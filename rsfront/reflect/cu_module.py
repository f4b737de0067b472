"""Generates the Python module of a `.cu` file, sharing naming and formatting with `reflect.module`."""

import functools
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import NamedTuple

import jinja2

from rsfront.abi import cu_interface
from rsfront.language.options import Options
from rsfront.language.source_bundle import SourceBundle
from rsfront.language.types import Array, Pointer, Type
from rsfront.reflect.annotations import format_array_annotation, format_value_annotations
from rsfront.reflect.launches import build_kernel_class
from rsfront.reflect.module import format_launcher, format_variable, get_environment
from rsfront.reflect.names import Namer, make_class_name
from rsfront.version import MODULE_FORMAT

_MODULE_NAMES = ("enum", "object", "generated_cu", "_program_")
_RESERVED_PARAMETERS = ("self", "grid", "block", "threads", "shared", "stream")
_ENUM_NAMES = ("name", "value", "mro", *dir(int))
# For each optional import, a pattern that matches the generated lines that use it.
_IMPORT_PATTERNS = {
    "enum": r"^    class \w+\(enum\.",
    "Unpack": r"^ +\*\*options: Unpack",
    "overload": r"^    @overload",
    "np": r"generated\w*\.\w+\[np\.",
    "rsfront": r"rsfront\.Allocation",
}


class _PythonParameter(NamedTuple):
    name: str
    annotation: str
    default: str  # including " = ", or empty


def assign_parameter_names(kernel: cu_interface.CuKernelDecl) -> list[str]:
    namer = Namer((parameter.name for parameter in kernel.parameters), _RESERVED_PARAMETERS)
    return [namer(parameter.name or "value") for parameter in kernel.parameters]


def _format_annotations(type: Type) -> tuple[str, str]:
    if not isinstance(type, Pointer):
        return format_value_annotations(type)
    target = type.target
    while isinstance(target, Array) and not isinstance(target, cu_interface.CudaVector):
        target = target.element
    lane = (
        "np.uint64"
        if isinstance(target, Pointer)
        else "".join(re.findall(r"np\.\w+", format_array_annotation(target)))
    )
    if str(target) in ("float2", "double2"):
        lane += f" | np.complex{target.size * 8}"
    return "object", f"generated_cu.Pointer[{lane}]" if lane and target.size else "generated_cu.AnyPointer"


def _format_default(parameter: cu_interface.CuParameterDecl) -> str:
    return "".join(
        f' = float("{value}")' if str(value) in ("inf", "-inf", "nan") else f" = {value}"
        for value in parameter.default
    )


def _list_parameters(kernel: cu_interface.CuKernelDecl) -> tuple[_PythonParameter, ...]:
    named = zip(assign_parameter_names(kernel), kernel.parameters)
    return tuple(
        _PythonParameter(name, _format_annotations(parameter.type)[1], _format_default(parameter))
        for name, parameter in named
    )


def _list_doc_paragraphs(family: cu_interface.CuKernelFamily) -> list[str]:
    docs = dict.fromkeys(
        [*(overload.doc for overload in family.templates), *(overload.doc for overload in family.kernels)]
    )
    return [
        *docs,
        *(f"`{overload.declaration}`" for overload in family.templates),
        *(f"`{overload}`" for overload in family.kernels),
    ]


def _get_doc(launch: cu_interface.CuKernelFamily | cu_interface.CuForeachDecl) -> str:
    if isinstance(launch, cu_interface.CuForeachDecl):
        return launch.kernel.doc
    return (launch.templates or launch.kernels)[0].doc


def assign_python_names(qualified: list[str]) -> list[str]:
    """Uses the unqualified name if it is unique, and otherwise the qualified name with `_` for `::`."""
    short_names = [name.rpartition("::")[2] for name in qualified]
    counts = Counter(short_names)
    preferred = [
        short if counts[short] == 1 else name.replace("::", "_")
        for short, name in zip(short_names, qualified)
    ]
    return list(map(Namer(preferred, _MODULE_NAMES), preferred))


def _list_enumerators(enumeration: cu_interface.CuEnumType) -> Iterable[tuple[str, int]]:
    # `enum` reserves names such as `_A_`.
    preferred = [
        name.lstrip("_") or "value" if name[0] == name[-1] == "_" else name for name in enumeration.members
    ]
    return zip(map(Namer(preferred, _ENUM_NAMES), preferred), enumeration.members.values())


@functools.cache
def _load_template() -> jinja2.Template:
    get_environment().filters.update(
        arguments=_list_parameters,
        unique_signatures=lambda signatures: list(dict.fromkeys(signatures)),
        enumerators=_list_enumerators,
    )
    return get_environment().get_template("cu.py.j2")


def render_module(exports: cu_interface.CuExports, bundle: SourceBundle, options: Options) -> str:
    launches: list[cu_interface.CuKernelFamily | cu_interface.CuForeachDecl] = [
        *exports.families,
        *exports.foreach,
    ]
    variables = [export for export in exports.variables if export.exported]
    named: list[cu_interface.CuKernelFamily | cu_interface.CuForeachDecl | cu_interface.CuVariableDecl] = [
        *launches,
        *variables,
    ]
    names = assign_python_names([*(export.name for export in named), *exports.types])
    names_by_key = dict(zip([*map(id, named), *exports.types], names))
    class_namer = Namer((), ("_SOURCE", *names))
    classes = {id(export): class_namer(make_class_name(names_by_key[id(export)])) for export in launches}
    members = [
        format_variable(export, names_by_key[id(export)], _format_annotations(export.type))
        for export in variables
    ]
    members += [
        format_launcher(names_by_key[id(export)], classes[id(export)], _get_doc(export))
        for export in launches
    ]
    render = functools.partial(
        _load_template().render,
        exports=exports,
        file=PurePosixPath(bundle.main).name,
        bundle=bundle,
        options=options,
        format=MODULE_FORMAT,
        foreach=[
            build_kernel_class(
                export.kernel, classes[id(export)], takes_halo=False, base="generated_cu.Foreach"
            )
            for export in exports.foreach
        ],
        members=members,
        name_of=names_by_key.get,
        class_of=lambda launch: classes[id(launch)],
        descriptions=_list_doc_paragraphs,
    )
    draft = render(uses=(), bundle=SourceBundle("", {}))
    return render(
        uses={name for name, pattern in _IMPORT_PATTERNS.items() if re.search(pattern, draft, re.MULTILINE)}
    )
