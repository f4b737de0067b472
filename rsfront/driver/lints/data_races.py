"""Warns about kernels that must run serially, because their work items share a global."""

from rsfront.diagnostics.diagnostic import Diagnostic, Label
from rsfront.driver.codegen import analyze_races
from rsfront.driver.lowering import build_script_module
from rsfront.validate.exports import ValidatedScript


def lint_data_races(script: ValidatedScript) -> list[Diagnostic]:
    module, warnings = build_script_module(script), []
    for key in module.launch_keys:
        race = next((race for race in analyze_races(module, key) if not race.only_across_rows), None)
        if race is None:
            continue
        if key.kind == "kernel":
            function = script.get_kernel(key.slot).function
        else:
            function = script.reductions[key.slot].accumulator
        sites = {"written here": race.write, "read here": race.read}
        if race.read and race.write and race.read.span == race.write.span:
            sites = {"read and written here": race.write}
        warnings.append(
            Diagnostic(
                "global-race",
                "warning",
                f"`{function.name}` runs one cell at a time, because its cells read and write `{race.name}`",
                function.span,
                tuple(Label(site.span, text) for text, site in sites.items() if site),
                "keep per-cell values in locals, and shared ones in an rsAtomic* call or a reduction",
            )
        )
    return warnings
