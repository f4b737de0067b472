"""Generates the Python module of a validated script."""

from rsfront.diagnostics.diagnostic import Diagnostic
from rsfront.diagnostics.errors import CompileError
from rsfront.driver.lowering import build_script_module
from rsfront.frontend.bundle import create_bundle
from rsfront.ir.module import Module
from rsfront.language.options import Options
from rsfront.language.source_bundle import SourceBundle
from rsfront.reflect.module import render_module
from rsfront.support.recursion_limit import allow_deep_recursion
from rsfront.validate.exports import ValidatedScript


def generate_python_module(
    script: ValidatedScript, options: Options, source_bundle: SourceBundle | None = None
) -> tuple[str, Module]:
    """Returns the module's text and the script's IR. Raises CompileError for a script that cannot run."""
    if root := script.graphics_root:
        message = "a `root` that draws is part of the graphics API, which cannot run"
        raise CompileError([Diagnostic("graphics", "error", message, root.span)])
    with allow_deep_recursion():
        ir_module = build_script_module(script, debug=options.debug)
        for key in ir_module.launch_keys + ir_module.host_keys:
            ir_module.lower_variant(key)  # lowering reports the unsupported constructs
        interface = ir_module.build_interface()
    return render_module(interface, source_bundle or create_bundle(script.unit, options), options), ir_module
