"""Generates a script's Python module. `python_formatting` and `names` escape all text from the script.

Jinja compiles a template in every process that misses the cache, so the templates hold little logic.
"""

__lazy_modules__ = ["rsfront.abi"]  # `cu_interface` appears only in annotations

import functools
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import jinja2

from rsfront.abi import cu_interface
from rsfront.abi.interface import ExportedGlobal, ExportedKernel, ExportedReduction, ScriptInterface
from rsfront.language.options import Options
from rsfront.language.source_bundle import SourceBundle
from rsfront.reflect.annotations import format_array_annotation, format_value_annotations, may_hold_allocation
from rsfront.reflect.launches import build_kernel_class, build_reduction_class
from rsfront.reflect.names import Namer, assign_python_names, make_class_name, name_parameters
from rsfront.reflect.python_formatting import (
    format_call,
    format_docstring,
    format_file_entry,
    format_generic_call,
    format_literal,
)
from rsfront.version import MODULE_FORMAT


@functools.cache
def get_environment() -> jinja2.Environment:
    package = Path(__file__).parent.parent
    environment = jinja2.Environment(
        # Installed, the templates are inside the package; in a checkout they are beside it.
        loader=jinja2.FileSystemLoader([package / "templates", package.parent / "templates"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(
        docstring=format_docstring, quoted=format_literal, file_entry=format_file_entry
    )
    return environment


def _format_members(
    interface: ScriptInterface, names: dict[int, str], classes: dict[int, str]
) -> Iterator[list[str]]:
    """Yields the source lines of each attribute of `Script`."""
    for struct in interface.structs:
        assignment = format_call(
            [format_literal(struct.name)], f"{names[id(struct)]} = generated.StructType", 4
        )
        yield [assignment, format_docstring([f"The dtype of `{struct}`."], 4)]
    for variable in interface.variables:
        yield format_variable(variable, names[id(variable)], format_value_annotations(variable.type))
    launches: list[ExportedKernel | ExportedReduction] = [*interface.kernels, *interface.reductions]
    for launch in launches:
        yield format_launcher(names[id(launch)], classes[id(launch)], launch.doc)
    for invokable in interface.invokables:
        parameters = name_parameters(invokable.parameters)
        declarations = [f"{name}: {format_value_annotations(type)[1]}" for name, type in parameters]
        arguments = ["self", str(invokable.slot), *(name for name, _ in parameters)]
        yield [
            format_call(["self", *declarations], f"def {names[id(invokable)]}", 4, " -> None:"),
            "    " + format_docstring([invokable.doc or f"Calls the script's `{invokable.name}`."], 8),
            "    " + format_call(arguments, "generated.invoke", 8),
        ]


def format_variable(
    variable: ExportedGlobal | cu_interface.CuVariableDecl, name: str, types: tuple[str, str]
) -> list[str]:
    kind, type_arguments = ("Constant", types[:1]) if variable.const else ("Variable", types)
    return [
        format_generic_call(type_arguments, f"{name} = generated.{kind}", format_literal(variable.name), 4),
        format_docstring([variable.doc, f"`{'const ' * variable.const}{variable.type}`"], 4),
    ]


def format_launcher(name: str, launch_class: str, doc: str) -> list[str]:
    assignment = format_call([launch_class], f"{name} = generated.Launcher", 4)
    return [assignment, format_docstring([doc], 4)] if doc else [assignment]


def render_module(interface: ScriptInterface, bundle: SourceBundle, options: Options) -> str:
    names = assign_python_names(interface)
    launches: list[ExportedKernel | ExportedReduction] = [*interface.kernels, *interface.reductions]
    class_namer = Namer((), ("_SOURCE", *names.values()))
    classes = {id(launch): class_namer(make_class_name(names[id(launch)])) for launch in launches}
    takes_halo = any(may_hold_allocation(variable.type) for variable in interface.variables)
    # Import only what the annotations use.
    results = [*(v.type for v in interface.variables), *(r.result for r in interface.reductions)]
    elements = [parameter.type for launch in launches for parameter in launch.inputs]
    elements += (outputs := [kernel.output for kernel in interface.kernels if kernel.output])
    annotations = [format_value_annotations(type)[0] for type in results] + list(
        map(format_array_annotation, elements)
    )
    annotations += [
        format_value_annotations(p.type)[1] for export in interface.invokables for p in export.parameters
    ]
    template = get_environment().get_template("script.py.j2")
    return template.render(
        file=PurePosixPath(bundle.main).name,
        license=interface.license,
        bundle=bundle,
        options=options,
        format=MODULE_FORMAT,
        launches=[build_kernel_class(export, classes[id(export)], takes_halo) for export in interface.kernels]
        + [build_reduction_class(export, classes[id(export)], takes_halo) for export in interface.reductions],
        members=_format_members(interface, names, classes),
        uses_overloads=bool(outputs),
        uses_numpy=any("np." in text for text in annotations),
        uses_rsfront=bool(outputs) or any("rsfront." in text for text in annotations),
    )
