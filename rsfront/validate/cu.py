"""Validates the `RS_KERNEL` functions of a `.cu` file against the rules for RenderScript kernels."""

from dataclasses import replace

from rsfront.abi import interface
from rsfront.abi.cu_interface import CuForeachDecl
from rsfront.diagnostics.diagnostic import Diagnostic
from rsfront.language import api_levels
from rsfront.language.options import Options
from rsfront.syntax.tree import TranslationUnit
from rsfront.validate.block_sizes import resolve_block_sizes
from rsfront.validate.context import RuleReport
from rsfront.validate.kernels import check_kernels
from rsfront.validate.pragmas import parse_pragmas


def validate_foreach(unit: TranslationUnit, options: Options) -> tuple[list[CuForeachDecl], list[Diagnostic]]:
    """Return the functions in slot order, and all the unit's diagnostics."""
    if options.target_api is not None:
        unit.level = api_levels.resolve_level(options.target_api)
    report = RuleReport(unit, options)
    pragmas = parse_pragmas(report)
    kernels = check_kernels(report, unit.functions)
    names = {kernel.function: kernel.function.name.rpartition("::")[2] for kernel in kernels}
    sizes = resolve_block_sizes(report, pragmas.block_sizes, list(names.values()))
    declarations = []
    for kernel in kernels:
        function, output = kernel.function, kernel.output_type
        inputs = [interface.ExportedParameter(item.name, item.type) for item in kernel.inputs]
        name, signature = names[function], int(kernel.signature)
        exported = interface.ExportedKernel(name, kernel.slot, signature, function.doc, inputs, output, None)
        specials = [name for name, parameter in kernel.specials._asdict().items() if parameter]
        declarations.append(CuForeachDecl(exported, function.name, specials, sizes.get(name)))
    # Function bodies were not parsed, so a fix could not rename the uses of a parameter.
    return declarations, [replace(item, fix=None) for item in report.diagnostics]
