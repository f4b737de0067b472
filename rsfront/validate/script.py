"""Runs every validation rule on one script."""

from dataclasses import replace

from rsfront.diagnostics.diagnostic import Diagnostic, has_errors
from rsfront.language.options import Options
from rsfront.support.recursion_limit import allow_deep_recursion
from rsfront.syntax.tree import TranslationUnit
from rsfront.validate.block_sizes import resolve_block_sizes
from rsfront.validate.context import RuleReport
from rsfront.validate.exports import ValidatedScript
from rsfront.validate.filterscript import check_filterscript
from rsfront.validate.functions import check_functions
from rsfront.validate.general_rules import check_general_rules
from rsfront.validate.kernels import check_kernels
from rsfront.validate.launches import check_launches
from rsfront.validate.lints import run_lints
from rsfront.validate.pragmas import export_named_types, parse_pragmas, require_pragmas
from rsfront.validate.reductions import check_reductions
from rsfront.validate.size_limits import check_code_size, check_static_data
from rsfront.validate.variables import check_variables


@allow_deep_recursion()
def validate_script(
    unit: TranslationUnit, options: Options, *, despite_errors: bool = False
) -> tuple[ValidatedScript | None, list[Diagnostic]]:
    """Return the validated script, or None if it has errors, and its diagnostics before the -W flags apply.

    With `despite_errors`, an invalid script is returned too, for the language server. It must not be lowered.
    """
    clang_codes = {diagnostic.code for diagnostic in unit.diagnostics}
    if unit.is_rejected or "not-source" in clang_codes:
        return None, unit.diagnostics
    report = RuleReport(unit, options)
    name = unit.files[0].name.lower()
    is_filterscript = name.endswith(".fs")

    pragmas = parse_pragmas(report)
    # A header needs no pragmas, and a missing include may have contained the script's.
    if not name.endswith(".rsh") and "include-not-found" not in clang_codes:
        require_pragmas(report, pragmas)
    variables = check_variables(report)
    roles = check_functions(report, pragmas.reducers)
    kernels = check_kernels(report, roles.kernels)
    reductions = check_reductions(report, pragmas.reductions)
    marked = [function for function in unit.functions if function.has_kernel_attribute]
    kernel_names = [function.name for function in (*roles.kernels, *marked)] + pragmas.reduction_names
    sizes = resolve_block_sizes(report, pragmas.block_sizes, kernel_names)
    export_named_types(report, pragmas)
    check_launches(report)
    check_general_rules(report)
    if is_filterscript:
        check_filterscript(report)
    run_lints(report)
    if not has_errors(report.diagnostics):
        reducers = [function for function in unit.functions if function.name in pragmas.reducers]
        check_code_size(report, roles.kernels + reducers, [*roles.invokables, *filter(None, [roles.init])])
        check_static_data(report)

    if has_errors(report.diagnostics) and not despite_errors:
        return None, report.diagnostics
    script = ValidatedScript(
        unit=unit,
        relaxed=pragmas.relaxed or is_filterscript,
        kernels=tuple(replace(item, block_size=sizes.get(item.function.name)) for item in kernels),
        variables=variables,
        invokables=tuple(roles.invokables),
        reductions=tuple(replace(item, block_size=sizes.get(item.name)) for item in reductions),
        structs=tuple(report.structs),
        init=roles.init,
        graphics_root=roles.graphics_root,
        license=pragmas.license,
    )
    return script, report.diagnostics
