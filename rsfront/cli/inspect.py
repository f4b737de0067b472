"""`rsfront inspect`: prints a script's exports, or the code that is generated for it."""

__lazy_modules__ = ["rsfront.cli.inspect_cu"]

import argparse
import json
from collections.abc import Iterator
from typing import Any

from rsfront.abi.interface import ExportedKernel, ExportedParameter, ExportedReduction
from rsfront.abi.kernel_signature import Signature
from rsfront.abi.variant_key import VariantKey
from rsfront.backends.cpu import jit, target
from rsfront.cli import inspect_cuda, source_options
from rsfront.cli.inspect_cu import inspect_cu_file
from rsfront.cli.reporting import UsageError
from rsfront.diagnostics.errors import CompileError
from rsfront.diagnostics.render_text import escape_unprintable, format_suggestion
from rsfront.driver import codegen
from rsfront.driver.lowering import build_script_module
from rsfront.driver.optimization_report import report_vectorization
from rsfront.ir.module import Module
from rsfront.ir.printer import format_program
from rsfront.language import api_levels
from rsfront.language.cuda_toolkit import DEFAULT_ARCH
from rsfront.language.file_names import is_cu
from rsfront.support.recursion_limit import allow_deep_recursion


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help="a script")
    add("--format", choices=["text", "json"], default="text")
    add("--emit", choices=["ir", "cuda", "ptx", "llvm", "asm"], help="print generated code instead")
    add("--only", metavar="NAME", help="with --emit: only this kernel, reduction or invokable")
    add(
        "--arch",
        metavar="sm_NN",
        help=f"list the kernels' resource usage on this GPU; for ptx, {DEFAULT_ARCH} by default",
    )
    add("--cpu", choices=list(target.NAMED_TARGETS), help="for llvm and asm: a processor other than this one")
    source_options.add_source_flags(parser)


def run_command(args: argparse.Namespace) -> int:
    if args.only is not None and not args.emit:
        raise UsageError("--only requires --emit")
    if is_cu(args.file):
        inspect_cu_file(args)
        return 0
    script = source_options.require_valid_script(args, args.file)
    with allow_deep_recursion():
        module = build_script_module(script, debug=args.debug)
        if args.emit:
            print("\n".join(_generate_code(module, args)), end="")
        elif args.format == "json":
            print(json.dumps(_describe_exports(module, args.arch), indent=2))
        else:
            print(
                "\n".join(
                    map(escape_unprintable, _format_exports(_describe_exports(module, args.arch), args.arch))
                )
            )
    return 0


def _list_entry_points(module: Module) -> dict[VariantKey, str]:
    keys = module.launch_keys + [key for key in module.host_keys if key.kind != "finalize"]
    return {key: module.get_entry_point(key).name for key in keys}


def _generate_code(module: Module, args: argparse.Namespace) -> Iterator[str]:
    entry_points = _list_entry_points(module)
    if args.only and args.only not in entry_points.values():
        raise UsageError(
            f"{args.file} exports no `{args.only}`{format_suggestion(args.only, entry_points.values())}"
        )
    cpu_target = target.NAMED_TARGETS[args.cpu] if args.cpu else target.select_target()
    for key, name in entry_points.items():
        if args.only not in (None, name):
            continue
        if args.emit == "ir":
            yield f"; {name}\n{format_program(codegen.build_inlined_ir(module, key))}"
        elif args.emit == "llvm":
            yield f"; {name}\n{codegen.emit_for_cpu(module, key, cpu_target).text}"
        elif args.emit == "asm":
            emitted = codegen.emit_for_cpu(module, key, cpu_target)
            yield f"# {name}\n{jit.compile_assembly(emitted.text, cpu_target, emitted.code.lanes)}"
        elif not key.is_launch or not (cuda := inspect_cuda.emit_default_variant(module, key)).text:
            yield f"// {name} runs on the host\n"
        elif args.emit == "cuda":
            yield f"// {name}\n{cuda.text}"
        else:
            ptx = codegen.run_nvrtc(cuda.text, args.arch or DEFAULT_ARCH).ptx
            yield f"// {name}\n{inspect_cuda.interleave_source(module, ptx) if args.debug else ptx}"


def _describe_parameters(parameters: list[ExportedParameter]) -> list[dict[str, str]]:
    return [{"name": parameter.name, "type": str(parameter.type)} for parameter in parameters]


def _describe_kernel(
    module: Module, kernel: ExportedKernel | ExportedReduction, arch: str | None
) -> dict[str, Any]:
    result = kernel.output if isinstance(kernel, ExportedKernel) else kernel.result
    try:
        report = report_vectorization(module.script, kernel.name)
    except CompileError as error:
        report = [f"cannot run: {error.diagnostics[0].message}"]
    return {
        "name": kernel.name,
        "slot": kernel.slot,
        "signature": kernel.signature,
        "inputs": _describe_parameters(kernel.inputs),
        "output": str(result) if result else None,
        "block_size": kernel.block_size,
        "cpu": report,
        **({"cuda": inspect_cuda.get_resource_usage(module, kernel, arch)} if arch else {}),
    }


def _describe_exports(module: Module, arch: str | None) -> dict[str, Any]:
    interface = module.build_interface()
    return {
        "file": interface.file,
        "api_level": api_levels.to_flag_value(interface.level),
        "precision": "relaxed" if interface.relaxed else "full",
        "kernels": [_describe_kernel(module, kernel, arch) for kernel in interface.kernels],
        "variables": [
            {"name": variable.name, "slot": slot, "type": str(variable.type), "const": variable.const}
            for slot, variable in enumerate(interface.variables)
        ],
        "invokables": [
            {
                "name": invokable.name,
                "slot": invokable.slot,
                "parameters": _describe_parameters(invokable.parameters),
            }
            for invokable in interface.invokables
        ],
        "reductions": [_describe_kernel(module, reduction, arch) for reduction in interface.reductions],
    }


def _format_exports(exports: dict[str, Any], arch: str | None) -> Iterator[str]:
    def format_parameters(parameters: list[dict[str, str]]) -> str:
        return ", ".join(f"{parameter['type']} {parameter['name']}" for parameter in parameters)

    yield f"{exports['file']}: API level {exports['api_level']}, {exports['precision']} precision"
    for kind in ("kernel", "reduction"):
        for export in exports[f"{kind}s"]:
            bits = ", ".join(str(bit.name).lower() for bit in Signature(export["signature"]))
            call = f"{export['name']}({format_parameters(export['inputs'])})"
            yield f"{kind} {export['slot']}: {call} -> {export['output'] or 'void'}"
            yield f"  signature 0x{export['signature']:02X} ({bits})"
            yield from (f"  {line}" for line in export["cpu"])
    for export in exports["variables"]:
        yield f"variable {export['slot']}: {'const ' * export['const']}{export['type']} {export['name']}"
    for export in exports["invokables"]:
        yield f"invokable {export['slot']}: {export['name']}({format_parameters(export['parameters'])})"
    if arch:
        yield ""
        yield from inspect_cuda.format_resource_table(exports["kernels"] + exports["reductions"], arch)
