"""`rsfront inspect` for a `.cu` file: its signatures and registers, or its device code."""

__lazy_modules__ = ["rsfront.driver.cu.codegen"]

import argparse
import json
import re
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from rsfront.abi import cu_interface
from rsfront.abi.variant_key import VariantKey
from rsfront.backends.cuda import nvrtc
from rsfront.cli import source_options
from rsfront.cli.reporting import UsageError, print_diagnostics
from rsfront.diagnostics.render_text import escape_unprintable, format_suggestion
from rsfront.driver.cu import check
from rsfront.driver.cu.codegen import compile_wrapper_kernel
from rsfront.language.cuda_toolkit import DEFAULT_ARCH


def inspect_cu_file(args: argparse.Namespace) -> None:
    if args.emit not in (None, "cuda", "ptx"):
        raise UsageError(f"{args.file} is CUDA C++, so --emit can be cuda or ptx, but not {args.emit}")
    result = source_options.check_source(args, args.file)
    assert isinstance(result, check.CuCheckResult)
    diagnostics = source_options.merge_diagnostics(args, [source_options.summarize_result(result)])
    result.require_exports()  # raises CompileError if the file has errors
    print_diagnostics(diagnostics)
    if args.emit:
        print(_generate_code(result, args))
    elif args.format == "json":
        print(json.dumps(_describe_exports(result), indent=2))
    else:
        print("\n".join(map(escape_unprintable, _format_exports(_describe_exports(result)))))


def _generate_code(result: check.CuCheckResult, args: argparse.Namespace) -> str:
    parsed, code, binary = result.parsed, result.parsed.code, result.binary
    functions = {foreach.kernel.name: foreach for foreach in parsed.exports.foreach}
    if args.emit == "ptx" or args.only:
        nvrtc.get_version()  # raises if NVRTC is not installed
    if args.only:
        if args.only not in functions:
            hint = format_suggestion(args.only, functions)
            raise UsageError(f"--only takes a foreach function, and {args.file} has no `{args.only}`{hint}")
        key = VariantKey("kernel", functions[args.only].kernel.slot)
        _, code, binary = compile_wrapper_kernel(parsed, key, args.arch or DEFAULT_ARCH)
    assert code
    if args.emit == "ptx" and binary:
        return binary.ptx
    text = "\n".join([code.text, *code.headers.values()]).encode(errors="replace").decode()
    return re.sub(r"[ \t\r]*\n(\s*\n)?", lambda match: "\n\n" if match[1] else "\n", text)


def _describe_kernel(kernel: cu_interface.CuKernelDecl, result: check.CuCheckResult) -> dict[str, Any]:
    description = {
        "name": kernel.name,
        "signature": str(kernel),
        "parameters": [
            {"name": parameter.name, "type": parameter.type_spelling} for parameter in kernel.parameters
        ],
    }
    if not result.binary:
        return description
    entry = result.binary.entries[kernel.mangled_name]
    return (
        description | {"symbol": entry.symbol, "launch_bound": entry.launch_bound} | asdict(entry.resources)
    )


def _describe_exports(result: check.CuCheckResult) -> dict[str, Any]:
    exports = result.require_exports()
    return {
        "file": exports.file,
        "global_kernels": [_describe_kernel(export, result) for export in exports.kernels],
        "templates": [
            {"name": export.name, "signature": export.declaration}
            for family in exports.families
            for export in family.templates
        ],
        "kernels": [
            {
                "name": export.name,
                "slot": export.kernel.slot,
                "signature": export.kernel.signature,
                "inputs": [
                    {"name": parameter.name, "type": str(parameter.type)}
                    for parameter in export.kernel.inputs
                ],
                "output": export.kernel.output and str(export.kernel.output),
            }
            for export in exports.foreach
        ],
        "variables": [
            {"name": export.name, "type": str(export.type), "const": export.const}
            for export in exports.variables
            if export.exported
        ],
        "invokables": [],
        "reductions": [],
    }


def _format_exports(exports: dict[str, Any]) -> Iterator[str]:
    yield f"{exports['file']}: CUDA C++"
    for export in exports["global_kernels"]:
        yield f"__global__ {export['signature']}"
        if "registers" in export:
            bound = f", at most {export['launch_bound']} threads" * bool(export["launch_bound"])
            yield "  {registers} registers, {shared} bytes shared, {local} local".format(**export) + bound
    yield from (export["signature"] for export in exports["templates"])
    for export in exports["kernels"]:
        inputs = ", ".join(f"{parameter['type']} {parameter['name']}" for parameter in export["inputs"])
        yield f"kernel {export['slot']}: {export['name']}({inputs}) -> {export['output'] or 'void'}"
        yield f"  signature 0x{export['signature']:02X}"
    for export in exports["variables"]:
        yield f"variable {'const ' * export['const']}{export['type']} {export['name']}"
